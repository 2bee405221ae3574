//! The rule for attention: a product, elementwise steps, a softmax, and another product.
//!
//! ```text
//! q·kᵀ  →  scale, cap, mask  →  softmax  →  conversion?  →  ·v  →  conversion?
//! ```
//!
//! This module finds that [`Pattern`]. [`few_queries`] and [`many_queries`] each describe one kernel for it.
//!
//! A model repeats each head of keys and values for the heads of queries that share it, and often converts them to
//! `f32`. Both are seen through, so the kernels read each key from where the cache has it.

pub(crate) mod few_queries;
pub(crate) mod many_queries;
mod softmax;

use redroc_ops::__fused::Flash;
use redroc_ops::DType;
use smallvec::smallvec;

use super::{Choice, elementwise_readers, views};
use crate::Kind;
use crate::graph::{Computed, Graph, Input, ValueId, View};
use crate::operation::{FEW_ROWS, is_common_float};
use crate::strided::{Cuts, PerAxis, Strided};

/// The most elementwise steps between the first product and the softmax.
const MAX_SCORE_STEPS: usize = 8;

/// The pending operations of one attention.
struct Pattern<'g> {
    /// The product of queries and keys.
    dots: ValueId,
    /// The softmax's input.
    scores: &'g View,
    /// The product with the values.
    last: ValueId,
    /// The type of the last product.
    dtype: DType,
    /// Whether both products allow their factors to be rounded.
    may_round: bool,
    /// The queries, the keys and the values, each as `[heads, rows, width]`.
    operands: [Input; 3],
}

fn dense_product(graph: &Graph, id: ValueId) -> Option<&Computed> {
    graph
        .computed(id)
        .filter(|computed| matches!(computed.kind, Kind::Product { .. }) && is_common_float(computed.dtype))
}

/// The product with the values, if `dots` looks like the product of queries and keys.
pub(super) fn last_product(graph: &Graph, dots: ValueId) -> Option<ValueId> {
    let readers_of = |id: ValueId| graph[id].readers.iter().copied();
    let softmax =
        elementwise_readers(graph, dots).flat_map(readers_of).find(|&id| softmax::input(graph, id).is_some())?;
    elementwise_readers(graph, softmax)
        .take(2)
        .flat_map(readers_of)
        .find(|&reader| dense_product(graph, reader).is_some())
}

/// Whether a product has the shape of one of queries and keys, so that later operations may show it to be one.
pub(super) fn may_be_first_product(graph: &Graph, id: ValueId) -> bool {
    dense_product(graph, id).is_some_and(|product| {
        let width = product.inputs[0].shape[2];
        Flash::is_preferred([product.shape[0], product.shape[1], product.shape[2]], [width, 1])
    })
}

pub(super) fn is_last_product(graph: &Graph, id: ValueId) -> bool {
    Pattern::ending_at(graph, id).is_some()
}

/// The pending product that the scores come from, through elementwise steps.
fn first_product(graph: &Graph, scores: &View, steps_left: usize) -> Option<ValueId> {
    let computed =
        graph.computed(scores.value).filter(|computed| graph.is_whole(scores) && computed.dtype == scores.dtype)?;
    match computed.kind {
        Kind::Product { .. } => Some(scores.value),
        Kind::Map(_) if steps_left > 0 => {
            computed.inputs.iter().find_map(|input| first_product(graph, &input.view, steps_left - 1))
        }
        _ => None,
    }
}

/// Gives `None` unless `id` is the last product of an attention that a kernel can run.
pub(super) fn choose(graph: &Graph, id: ValueId) -> Option<Choice<'_>> {
    let pattern = Pattern::ending_at(graph, id)?;
    let [_, queries, _] = pattern.score_shape();
    if queries <= FEW_ROWS { few_queries::choose(graph, &pattern) } else { many_queries::choose(graph, &pattern) }
}

impl<'g> Pattern<'g> {
    fn ending_at(graph: &'g Graph, last: ValueId) -> Option<Self> {
        let product = dense_product(graph, last)?;
        let [weights, values] = &product.inputs[..] else { return None };
        let unconverted = views::converted_from(graph, weights.view.value).unwrap_or(&weights.view);
        let (scores, row_len) = softmax::input(graph, unconverted.value)?;

        let is_rowwise = graph.is_whole(&weights.view) && graph.is_whole(unconverted) && row_len == weights.shape[2];
        let keeps_types =
            graph.computed(weights.view.value)?.dtype == product.dtype && unconverted.dtype == scores.dtype;
        if !is_rowwise || !keeps_types || !is_common_float(scores.dtype) {
            return None;
        }
        let dots = first_product(graph, scores, MAX_SCORE_STEPS)?;
        let first = dense_product(graph, dots).filter(|first| first.shape == weights.shape)?;
        let operands = [first.inputs[0].clone(), transposed(&first.inputs[1]), values.clone()];
        let may_round = [first, product].iter().all(|own| matches!(own.kind, Kind::Product { may_round: true, .. }));
        Some(Self { dots, scores, last, dtype: product.dtype, may_round, operands })
    }

    /// The heads, the queries and the keys.
    fn score_shape(&self) -> [usize; 3] {
        [self.operands[0].shape[0], self.operands[0].shape[1], self.operands[1].shape[1]]
    }

    /// The value to store, and its type: the last product's conversion if nothing else wants that product.
    fn output(&self, graph: &Graph) -> (ValueId, DType) {
        if let (0, &[reader]) = (graph[self.last].holders, &graph[self.last].readers[..])
            && views::converted_from(graph, reader).is_some_and(|view| graph.is_whole(view) && view.dtype == self.dtype)
            && let Some(conversion) = graph.computed(reader)
        {
            return (reader, conversion.dtype);
        }
        (self.last, self.dtype)
    }

    /// The operations from the first product to `output`.
    #[cfg(feature = "tracing")]
    fn absorbed(&self, graph: &Graph, output: ValueId) -> Vec<ValueId> {
        let mut values = vec![output];
        let mut next = 0;
        while let Some(&id) = values.get(next) {
            let sources = graph.definition(id).map(|definition| definition.sources()).unwrap_or_default();
            for source in sources {
                let is_between = graph.has_work(source) && graph[source].birth >= graph[self.dots].birth;
                if is_between && source != self.operands[2].view.value && !values.contains(&source) {
                    values.push(source);
                }
            }
            next += 1;
        }
        values
    }

    /// The axes that the heads must be cut into, for operands and scores with these cuts.
    fn head_shape(&self, operands: &[Input; 3], score_cuts: &Cuts) -> Option<PerAxis> {
        let [heads, queries, keys] = self.score_shape();
        let mut cuts = Cuts::new(heads);
        for operand in operands {
            cuts.add_those_of(&heads_of(operand)?)?;
        }
        for &size in score_cuts.sizes().iter().filter(|&&size| size != keys) {
            size.is_multiple_of(queries * keys).then(|| cuts.add(size / (queries * keys)))??;
        }
        Some(cuts.shape())
    }
}

/// Where each matrix of a batch starts.
fn heads_of(matrices: &Input) -> Option<Strided> {
    Some(matrices.view.strided.split(matrices.shape[1] * matrices.shape[2])?.0)
}

fn transposed(matrices: &Input) -> Input {
    let swap = |per_axis: &[usize]| -> PerAxis { smallvec![per_axis[0], per_axis[2], per_axis[1]] };
    let shape = swap(&matrices.shape);
    let strided = Strided::with_shape(matrices.view.strided.offset, &shape, &swap(&matrices.strides()));
    Input { view: View { strided, ..matrices.view }, shape }
}

/// A batch of matrices with dense rows, from behind as many copies as leave it that. It is also taken from behind a
/// conversion to `f32` if it `may_narrow`.
fn rows_of(graph: &Graph, matrices: &Input, may_narrow: bool) -> Option<Input> {
    let &[_, rows, width] = &matrices.shape[..] else { return None };
    let suits = |view: &View| {
        let matrix = view.strided.split(rows * width).and_then(|(_, matrix)| matrix.strides_over(&[rows, width]));
        matrix.is_some_and(|strides| strides[1] == 1)
    };
    let behind = |view: &View| {
        views::behind_copy(graph, view).or_else(|| views::behind_widening(graph, view).filter(|_| may_narrow))
    };
    Some(Input { view: views::deepest(&matrices.view, behind, suits)?, shape: matrices.shape.clone() })
}
