//! Attention for many queries, as in a prompt, by flash attention.
//!
//! That kernel skips the blocks that a mask hides, so it must know what the steps to the scores mean. It takes these,
//! in this order, with a scaling or a conversion anywhere between:
//!
//! | Step | As models write it |
//! | --- | --- |
//! | A cap | `tanh` |
//! | Up to two masks | The sum with a tensor, or a choice between the score and one number |

use redroc_ops::__fused::{Flash, MAX_MASKS, Scoring};
use redroc_ops::{DType, Expr};
use smallvec::SmallVec;

use super::{MAX_SCORE_STEPS, Pattern, first_product, rows_of};
use crate::Kind;
use crate::graph::{Graph, Input, ValueId, View};
use crate::operation::is_common_float;
use crate::rules::{Choice, Launch, views};
use crate::strided::{Cuts, PerAxis};

/// The kernel's axes over the heads.
const HEAD_AXES: usize = 3;

pub(crate) struct Mask {
    /// It has an element for each score.
    pub view: View,
    /// What later scalings multiply its effect by.
    pub factor: f64,
    /// `None` if the mask is added.
    pub replacement: Option<Replacement>,
}

pub(crate) struct Replacement {
    /// Whether a score is replaced where the mask is not zero, or else where it is.
    pub where_set: bool,
    /// All its elements are one.
    pub score: View,
}

/// How dot products become scores.
pub(crate) struct Scores {
    pub scoring: Scoring,
    pub masks: SmallVec<[Mask; MAX_MASKS]>,
}

pub(crate) struct Attention {
    /// The last product, or its conversion.
    pub value: ValueId,
    pub dtype: DType,
    /// The queries, the keys and the values. Each can be given the shape of the heads in place of its first axis.
    pub operands: [Input; 3],
    pub may_round: bool,
    pub heads: PerAxis,
    pub scores: Scores,
    #[cfg(feature = "tracing")]
    pub absorbed: Vec<ValueId>,
}

pub(super) fn choose<'g>(graph: &'g Graph, pattern: &Pattern) -> Option<Choice<'g>> {
    let [heads, queries, keys] = pattern.score_shape();
    if !Flash::is_preferred([heads, queries, keys], [pattern.operands[0].shape[2], pattern.operands[2].shape[2]]) {
        return None;
    }
    let (value, dtype) = pattern.output(graph);
    let operands = operands(graph, pattern, dtype)?;
    let mut scores = Scores::of(graph, pattern.scores, pattern.dots)?;

    let mut cuts = Cuts::new(heads * queries * keys);
    cuts.add(keys)?;
    cuts.add(queries * keys)?;
    for mask in &mut scores.masks {
        let fits = |view: &View| {
            view.strided.split(queries * keys).is_some_and(|(_, head)| head.strides_over(&[queries, keys]).is_some())
        };
        mask.view = views::deepest(&mask.view, |view| views::behind_copy(graph, view), fits)?;
        cuts.add_those_of(&mask.view.strided)?;
    }
    let mut heads = pattern.head_shape(&operands, &cuts).filter(|shape| shape.len() <= HEAD_AXES)?;
    heads.resize(HEAD_AXES, 1);

    let mask_views =
        scores.masks.iter().flat_map(|mask| [Some(&mask.view), mask.replacement.as_ref().map(|own| &own.score)]);
    let sources =
        Vec::from_iter(operands.iter().map(|input| &input.view).chain(mask_views.flatten()).map(|view| view.value));
    let attention = Attention {
        value,
        dtype,
        operands,
        may_round: pattern.may_round,
        heads,
        scores,
        #[cfg(feature = "tracing")]
        absorbed: pattern.absorbed(graph, value),
    };
    Some(Choice::once_stored(graph, sources, || Launch::Flash(attention)))
}

/// The operands, in one type. The kernel rounds the softmax's weights to that type. So what was widened from 16 bits is
/// read as it was only if the result is narrowed to the same type again.
fn operands(graph: &Graph, pattern: &Pattern, result: DType) -> Option<[Input; 3]> {
    let see_through = |may_narrow: bool| {
        pattern
            .operands
            .each_ref()
            .map(|operand| rows_of(graph, operand, may_narrow).unwrap_or_else(|| operand.clone()))
    };
    let all_have = |operands: &[Input; 3], dtype: DType| operands.iter().all(|operand| operand.view.dtype == dtype);
    let narrowed = Some(see_through(true)).filter(|operands| all_have(operands, result));
    narrowed.or_else(|| Some(see_through(false)).filter(|operands| all_have(operands, operands[0].view.dtype)))
}

impl Scores {
    /// Follows the steps from the product `dots` to a view, if the kernel takes them.
    fn of(graph: &Graph, view: &View, dots: ValueId) -> Option<Self> {
        if view.value == dots {
            return Some(Self { scoring: Scoring { scale: 1.0, cap: None }, masks: SmallVec::new() });
        }
        let computed = graph.computed(view.value).filter(|computed| is_common_float(computed.dtype))?;
        let Kind::Map(expr) = &computed.kind else { return None };
        let leads_to_dots = |input: &Input| first_product(graph, &input.view, MAX_SCORE_STEPS) == Some(dots);
        let place = computed.inputs.iter().position(leads_to_dots)?;
        let earlier = Self::of(graph, &computed.inputs[place].view, dots)?;

        let [a, b, c] = [0, 1, 2].map(Expr::input);
        let is = |pattern: Expr| expr.__constants_if_like(&pattern).is_some();
        match &computed.inputs[..] {
            [_] if expr.__is_conversion() => Some(earlier),
            [_] if is(a.clone().tanh()) => earlier.capped(),
            [_] => {
                let affine = expr.__constants_if_like(&(a.clone() * 1 + 0));
                match affine.or_else(|| expr.__constants_if_like(&(a * 1)))?[..] {
                    [factor] | [factor, 0.0] => earlier.scaled(factor),
                    _ => None,
                }
            }
            [_, _] if is(a.clone() + b.clone()) => {
                let bias = &computed.inputs[1 - place].view;
                is_common_float(bias.dtype).then(|| earlier.masked(bias, None))?
            }
            [condition, _, _] if place > 0 && is(Expr::select(a, b, c)) => {
                let score = &computed.inputs[3 - place].view;
                let is_one_number = score.strided.axes().iter().all(|axis| axis.stride == 0);
                let replacement = Replacement { where_set: place == 2, score: score.clone() };
                let suits = is_one_number && is_common_float(score.dtype) && !condition.view.dtype.is_float();
                suits.then(|| earlier.masked(&condition.view, Some(replacement)))?
            }
            _ => None,
        }
    }

    fn scaled(mut self, factor: f64) -> Option<Self> {
        // The kernel's factors are `f32`, and it counts on a mask's −∞ staying so.
        if !(1e-9..1e9).contains(&factor.abs()) || (factor < 0.0 && !self.masks.is_empty()) {
            return None;
        }
        *self.scoring.cap.as_mut().unwrap_or(&mut self.scoring.scale) *= factor;
        for mask in &mut self.masks {
            mask.factor *= factor;
        }
        Some(self)
    }

    fn capped(mut self) -> Option<Self> {
        (self.masks.is_empty() && self.scoring.cap.replace(1.0).is_none()).then_some(self)
    }

    fn masked(mut self, view: &View, replacement: Option<Replacement>) -> Option<Self> {
        self.masks.push(Mask { view: view.clone(), factor: 1.0, replacement });
        (self.masks.len() <= MAX_MASKS).then_some(self)
    }
}
