//! The rule for attention with a few queries: a product, elementwise steps, a softmax, and another product.
//!
//! ```text
//! q·kᵀ  →  scale, cap, mask  →  softmax  →  conversion?  →  ·v  →  conversion?
//! ```
//!
//! A model repeats each head of keys and values for the heads of queries that share it, and often converts them to
//! `f32`. Both are seen through, so the kernel reads each key once, from where the cache has it.

use redroc::hip::DeviceAddress;
use redroc_ops::__fused::{self, HeadTensor};
use redroc_ops::DType;
use smallvec::smallvec;

use super::chain::{Chain, Role};
use super::{Choice, Launch, elementwise_readers, pending, views};
use crate::Kind;
use crate::graph::{Computed, Graph, Input, ValueId, View};
use crate::operation::{FEW_ROWS, is_common_float};
use crate::strided::{Cuts, PerAxis, Strided};

pub(crate) struct Attention<'g> {
    /// The last product, or its conversion.
    pub value: ValueId,
    pub kernel: __fused::Attention<'g>,
    /// The operations from the first product to the last.
    #[cfg(feature = "tracing")]
    pub absorbed: Vec<ValueId>,
}

fn dense_product(graph: &Graph, id: ValueId) -> Option<&Computed> {
    graph
        .computed(id)
        .filter(|computed| matches!(computed.kind, Kind::Product { .. }) && is_common_float(computed.dtype))
}

fn is_softmax(graph: &Graph, id: ValueId) -> bool {
    graph.computed(id).is_some_and(|computed| matches!(computed.kind, Kind::Softmax))
}

/// The product with the values, if `dots` looks like the product of queries and keys.
pub(super) fn last_product(graph: &Graph, dots: ValueId) -> Option<ValueId> {
    let readers_of = |id: ValueId| graph[id].readers.iter().copied();
    let softmax = elementwise_readers(graph, dots).flat_map(readers_of).find(|&reader| is_softmax(graph, reader))?;
    elementwise_readers(graph, softmax)
        .take(2)
        .flat_map(readers_of)
        .find(|&reader| dense_product(graph, reader).is_some())
}

/// The pending product that the scores come from, through elementwise steps.
fn first_product(graph: &Graph, scores: &View, steps_left: usize) -> Option<ValueId> {
    let computed = graph.computed(scores.value).filter(|_| graph.is_whole(scores))?;
    match computed.kind {
        Kind::Product { .. } => Some(scores.value),
        Kind::Map(_) if steps_left > 0 => {
            computed.inputs.iter().find_map(|input| first_product(graph, &input.view, steps_left - 1))
        }
        _ => None,
    }
}

/// Gives `None` unless `id` is the last product of an attention that the kernel can run.
pub(super) fn choose(graph: &Graph, id: ValueId) -> Option<Choice<'_>> {
    let product = dense_product(graph, id)?;
    let [weights, values] = &product.inputs[..] else { return None };
    let &[heads, queries, keys] = &weights.shape[..] else { return None };

    let unconverted = views::converted_from(graph, weights.view.value).unwrap_or(&weights.view);
    let softmax = graph.computed(unconverted.value).filter(|_| is_softmax(graph, unconverted.value))?;
    let is_rowwise = graph.is_whole(&weights.view) && graph.is_whole(unconverted) && softmax.shape[1] == keys;
    let keeps_types = graph.computed(weights.view.value)?.dtype == product.dtype && unconverted.dtype == softmax.dtype;
    if queries > FEW_ROWS || !is_rowwise || !keeps_types || !is_common_float(softmax.dtype) {
        return None;
    }

    let softmax_input = &softmax.inputs[0].view;
    let dots = first_product(graph, softmax_input, 6)?;
    let first = dense_product(graph, dots).filter(|first| first.shape == weights.shape)?;
    let operands =
        [rows_of(graph, &first.inputs[0])?, rows_of(graph, &transposed(&first.inputs[1]))?, rows_of(graph, values)?];
    let needed = pending(graph, operands.iter().map(|input| input.view.value));
    if !needed.is_empty() {
        return Some(Choice::Needs(needed));
    }

    let mut scores = Chain::new(graph, heads * queries * keys);
    let last_step = scores.add(softmax_input, &Role::Scores(dots))?;
    if scores.given.is_empty() || last_step + 1 != scores.steps().len() {
        return None;
    }
    let needed = pending(graph, scores.sources());
    if !needed.is_empty() {
        return Some(Choice::Needs(needed));
    }

    let [outer, inner, sharers] = head_axes(&operands, scores.cuts(), queries, keys)?;
    let strides =
        |input: &Input| input.view.strided.strides_over(&[outer, inner, sharers, input.shape[1], input.shape[2]]);
    let [q, k, v] = &operands;
    let [q_strides, k_strides, v_strides] = [strides(q)?, strides(k)?, strides(v)?];
    let (value, out_dtype) = output(graph, id, product.dtype);
    let kernel = __fused::Attention {
        q: head_tensor(graph, q, [0, 1, 2, 3].map(|axis| q_strides[axis])),
        k: head_tensor(graph, k, [0, 1, 3].map(|axis| k_strides[axis])),
        v: head_tensor(graph, v, [0, 1, 3].map(|axis| v_strides[axis])),
        scores: scores.program_over(smallvec![outer, inner, sharers, queries, keys], |_| DeviceAddress::NULL),
        score_dtype: softmax.dtype,
        dtype: product.dtype,
        out_dtype,
    };
    let attention = Attention {
        value,
        kernel,
        #[cfg(feature = "tracing")]
        absorbed: scores.absorbed().chain([unconverted.value, weights.view.value, id, value]).collect(),
    };
    attention.kernel.is_supported().then_some(Choice::Launch(Launch::Attention(attention)))
}

fn transposed(matrices: &Input) -> Input {
    let swap = |per_axis: &[usize]| -> PerAxis { smallvec![per_axis[0], per_axis[2], per_axis[1]] };
    let shape = swap(&matrices.shape);
    let strided = Strided::with_shape(matrices.view.strided.offset, &shape, &swap(&matrices.strides()));
    Input { view: View { strided, ..matrices.view }, shape }
}

/// A batch of matrices with dense rows, from behind as many copies and conversions as leave it that.
fn rows_of(graph: &Graph, matrices: &Input) -> Option<Input> {
    let &[_, rows, width] = &matrices.shape[..] else { return None };
    let suits = |view: &View| {
        let matrix = view.strided.split(rows * width).and_then(|(_, matrix)| matrix.strides_over(&[rows, width]));
        matrix.is_some_and(|strides| strides[1] == 1)
    };
    let behind = |view: &View| views::behind_copy(graph, view).or_else(|| views::behind_widening(graph, view));
    Some(Input { view: views::deepest(&matrices.view, behind, suits)?, shape: matrices.shape.clone() })
}

/// Cuts the heads into an outer axis, an inner axis, and one along which the keys and the values repeat.
fn head_axes(operands: &[Input; 3], score_cuts: &Cuts, queries: usize, keys: usize) -> Option<[usize; 3]> {
    let heads_of = |input: &Input| Some(input.view.strided.split(input.shape[1] * input.shape[2])?.0);
    let [q, k, v] = [heads_of(&operands[0])?, heads_of(&operands[1])?, heads_of(&operands[2])?];

    let mut cuts = Cuts::new(operands[0].shape[0]);
    for heads in [&q, &k, &v] {
        cuts.add_those_of(heads)?;
    }
    for &size in score_cuts.sizes().iter().filter(|&&size| size != keys) {
        size.is_multiple_of(queries * keys).then(|| cuts.add(size / (queries * keys)))??;
    }

    let mut shape = cuts.shape();
    let repeats = |heads: &Strided| heads.axes().last().is_some_and(|axis| axis.stride == 0);
    let sharers = if repeats(&k) && repeats(&v) { shape.pop()? } else { 1 };
    match shape[..] {
        [] => Some([1, 1, sharers]),
        [inner] => Some([1, inner, sharers]),
        [outer, inner] => Some([outer, inner, sharers]),
        _ => None,
    }
}

fn head_tensor<const AXES: usize>(graph: &Graph, input: &Input, strides: [usize; AXES]) -> HeadTensor<AXES> {
    HeadTensor { address: graph.address_of(&input.view), dtype: input.view.dtype, width: input.shape[2], strides }
}

/// The value to store, and its type: the product's conversion if nothing else wants the product.
fn output(graph: &Graph, product: ValueId, dtype: DType) -> (ValueId, DType) {
    if let (0, &[reader]) = (graph[product].holders, &graph[product].readers[..])
        && views::converted_from(graph, reader).is_some_and(|view| graph.is_whole(view) && view.dtype == dtype)
        && let Some(conversion) = graph.computed(reader)
    {
        return (reader, conversion.dtype);
    }
    (product, dtype)
}
