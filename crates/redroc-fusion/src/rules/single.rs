//! The rule of last resort: a value's operation runs by itself, on its own kernel.
//!
//! Those kernels take strided operands, so a copy still folds into its reader if the reader's axes stay whole.

use smallvec::SmallVec;

use super::{Choice, Launch, views};
use crate::Kind;
use crate::graph::{Computed, Graph, Input, ValueId, View};

/// An operation, with the inputs that it is to read.
pub(crate) struct Single<'g> {
    pub value: ValueId,
    pub computed: &'g Computed,
    pub inputs: SmallVec<[Input; 3]>,
}

/// `id` is the pending result of an operation.
pub(super) fn choose(graph: &Graph, id: ValueId) -> Choice<'_> {
    let computed = graph.computed(id).expect("the rule for writes takes every other definition");
    let inputs: SmallVec<[Input; 3]> =
        (0..computed.inputs.len()).map(|index| folded_input(graph, computed, index)).collect();
    let sources: SmallVec<[ValueId; 3]> = inputs.iter().map(|input| input.view.value).collect();
    Choice::once_stored(graph, sources, || Launch::Single(Single { value: id, computed, inputs }))
}

/// An input, behind as many pending copies as leave it as quick to read.
fn folded_input(graph: &Graph, computed: &Computed, index: usize) -> Input {
    let input = &computed.inputs[index];
    let are_blocks = matches!(computed.kind, Kind::QuantizedProduct(_)) && index == 1;
    if are_blocks || !graph.is_pending(input.view.value) {
        return input.clone();
    }

    let own_strides = input.strides();
    let suits = |view: &View| {
        let Some(strides) = view.strided.strides_over(&input.shape) else { return false };
        let stays_dense = own_strides.iter().zip(&strides).all(|(&own, &stride)| own != 1 || stride == 1);
        stays_dense && (!matches!(computed.kind, Kind::Product { .. }) || is_blas_matrix(&input.shape, &strides))
    };
    let view = views::deepest(&input.view, |view| views::behind_copy(graph, view), suits);
    Input { view: view.unwrap_or_else(|| input.view.clone()), shape: input.shape.clone() }
}

/// Whether each matrix of a batch has dense rows or dense columns, which do not overlap. BLAS takes no other.
fn is_blas_matrix(shape: &[usize], strides: &[usize]) -> bool {
    let is_dense_along = |dense: usize, other: usize| {
        (shape[dense] == 1 || strides[dense] == 1) && (shape[other] == 1 || strides[other] >= shape[dense])
    };
    is_dense_along(1, 2) || is_dense_along(2, 1)
}
