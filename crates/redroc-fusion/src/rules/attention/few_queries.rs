//! Attention for a few queries, as in decoding. Its kernel runs whatever elementwise steps make the scores.

use redroc::hip::DeviceAddress;
use redroc_ops::__fused::{self, HeadTensor};
use smallvec::smallvec;

use super::{Pattern, heads_of, rows_of};
use crate::graph::{Graph, Input, ValueId};
use crate::rules::chain::{Chain, Role};
use crate::rules::{Choice, Launch, pending};
use crate::strided::Cuts;

pub(crate) struct Attention<'g> {
    /// The last product, or its conversion.
    pub value: ValueId,
    pub kernel: __fused::Attention<'g>,
    #[cfg(feature = "tracing")]
    pub absorbed: Vec<ValueId>,
}

pub(super) fn choose<'g>(graph: &'g Graph, pattern: &Pattern) -> Option<Choice<'g>> {
    let [heads, queries, keys] = pattern.score_shape();
    let [q, k, v] = pattern.operands.each_ref().map(|operand| rows_of(graph, operand, true));
    let operands = [q?, k?, v?];
    let needed = pending(graph, operands.iter().map(|input| input.view.value));
    if !needed.is_empty() {
        return Some(Choice::Needs(needed));
    }

    let mut scores = Chain::new(graph, heads * queries * keys);
    let last_step = scores.add(pattern.scores, &Role::Scores(pattern.dots))?;
    if scores.given.is_empty() || last_step + 1 != scores.steps().len() {
        return None;
    }
    let needed = pending(graph, scores.sources());
    if !needed.is_empty() {
        return Some(Choice::Needs(needed));
    }

    let [outer, inner, sharers] = head_axes(pattern, &operands, scores.cuts())?;
    let strides =
        |input: &Input| input.view.strided.strides_over(&[outer, inner, sharers, input.shape[1], input.shape[2]]);
    let [q, k, v] = &operands;
    let [q_strides, k_strides, v_strides] = [strides(q)?, strides(k)?, strides(v)?];
    let (value, out_dtype) = pattern.output(graph);
    let kernel = __fused::Attention {
        q: head_tensor(graph, q, [0, 1, 2, 3].map(|axis| q_strides[axis])),
        k: head_tensor(graph, k, [0, 1, 3].map(|axis| k_strides[axis])),
        v: head_tensor(graph, v, [0, 1, 3].map(|axis| v_strides[axis])),
        scores: scores.program_over(smallvec![outer, inner, sharers, queries, keys], |_| DeviceAddress::NULL),
        score_dtype: pattern.scores.dtype,
        dtype: pattern.dtype,
        out_dtype,
    };
    let attention = Attention {
        value,
        kernel,
        #[cfg(feature = "tracing")]
        absorbed: pattern.absorbed(graph, value),
    };
    attention.kernel.is_supported().then_some(Choice::Launch(Launch::Attention(attention)))
}

/// Cuts the heads into an outer axis, an inner axis, and one along which the keys and the values repeat.
fn head_axes(pattern: &Pattern, operands: &[Input; 3], score_cuts: &Cuts) -> Option<[usize; 3]> {
    let mut shape = pattern.head_shape(operands, score_cuts)?;
    let repeats =
        |input: &Input| heads_of(input).is_some_and(|heads| heads.axes().last().is_some_and(|axis| axis.stride == 0));
    let sharers = if operands[1..].iter().all(repeats) { shape.pop()? } else { 1 };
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
