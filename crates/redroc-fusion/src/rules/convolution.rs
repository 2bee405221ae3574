//! The rule for a convolution, with the elementwise operations after it, such as a batch norm and an activation.
//!
//! A framework with no kernel for convolutions makes one of three operations. For groups, it does that for each one,
//! and concatenates the results:
//!
//! ```text
//! unfold  →  ·filtersᵀ  →  copy, with the channels before the positions  →  concatenation?
//! ```
//!
//! The last of these is the convolution's *result*. The others never get memory.

use redroc_ops::__fused;
use redroc_ops::Window;
use smallvec::{SmallVec, smallvec};

use super::chain::{Chain, Place, Role};
use super::{Choice, Launch, elementwise_readers, pending};
use crate::Kind;
use crate::graph::{Computed, Definition, Graph, Input, ValueId, View};
use crate::operation::is_common_float;
use crate::strided::{PerAxis, Strided};

/// A tensor with four axes in a value.
#[derive(Clone, PartialEq)]
pub(crate) struct Images {
    pub value: ValueId,
    pub offset: usize,
    pub shape: PerAxis,
    pub strides: PerAxis,
}

/// What a convolution reads, in the shapes that `redroc_ops::conv` takes.
#[derive(Clone, PartialEq)]
pub(crate) struct Operands {
    pub x: Images,
    pub weight: Images,
    pub window: Window,
    pub dtype: redroc_ops::DType,
    /// The positions in one image.
    positions: usize,
}

pub(crate) struct Convolution<'g> {
    pub operands: Operands,
    /// Is given the result, and stores it or what follows from it.
    pub chain: Chain<'g>,
}

/// The unfolding that a value is a pending product of.
fn unfolding(graph: &Graph, product: ValueId) -> Option<&Computed> {
    let patches =
        &graph.computed(product).filter(|computed| matches!(computed.kind, Kind::Product { .. }))?.inputs[0].view;
    let unfolding = graph.computed(patches.value).filter(|computed| matches!(computed.kind, Kind::Unfold(_)))?;
    (graph.is_whole(patches) && patches.dtype == unfolding.dtype && is_common_float(patches.dtype)).then_some(unfolding)
}

pub(super) fn is_product(graph: &Graph, id: ValueId) -> bool {
    unfolding(graph, id).is_some()
}

pub(super) fn is_result(graph: &Graph, id: ValueId) -> bool {
    Operands::of_result(graph, id).is_some()
}

/// The unfolding among the first three operations, if a value is one of them.
fn unfolding_behind(graph: &Graph, id: ValueId) -> Option<&Computed> {
    match graph.definition(id)? {
        Definition::Copy(product) => unfolding(graph, product.value),
        Definition::Computed(computed) if matches!(computed.kind, Kind::Unfold(_)) => Some(computed),
        _ => unfolding(graph, id),
    }
}

/// The images that a value is work on, if it reads only a part of them, as one group among many does.
pub(crate) fn images_of_group(graph: &Graph, id: ValueId) -> Option<ValueId> {
    let x = &unfolding_behind(graph, id)?.inputs[0].view;
    (x.strided.len() <= graph[x.value].bytes / (2 * x.dtype.size())).then_some(x.value)
}

/// The result of the convolution that a value is a step towards, or else the value.
pub(crate) fn result_of(graph: &Graph, id: ValueId) -> ValueId {
    let next_step = |&id: &ValueId| match graph[id].readers[..] {
        [reader] if unfolding_behind(graph, id).is_some() => Some(reader),
        _ => None,
    };
    let steps: SmallVec<[ValueId; 4]> = std::iter::successors(Some(id), next_step).take(4).collect();
    steps.into_iter().skip(1).rev().find(|&step| is_result(graph, step)).unwrap_or(id)
}

impl Operands {
    /// The convolution whose result a value is.
    fn of_result(graph: &Graph, id: ValueId) -> Option<Self> {
        let operands = match graph.definition(id)? {
            Definition::Copy(view) => Self::of_view(graph, view),
            // With one filter or one position, the product has the result's order.
            Definition::Computed(computed) if is_product(graph, id) => {
                let strided = Strided::dense(computed.shape.iter().product());
                Self::of_view(graph, &View { value: id, dtype: computed.dtype, strided })
            }
            Definition::Concatenation(concatenation) if concatenation.is_complete() => {
                let of_part = |part: &View| match graph.definition(part.value)? {
                    Definition::Copy(view) if graph.is_whole(part) && view.dtype == part.dtype => {
                        Self::of_view(graph, view)
                    }
                    _ => Self::of_view(graph, part),
                };
                let mut parts = concatenation.parts.iter().map(of_part);
                let first = parts.next()?.filter(|first| first.x.shape[0] == concatenation.rows)?;
                first.with_groups(parts)
            }
            _ => None,
        }?;
        __fused::Convolution::takes(&operands.x.shape, &operands.weight.shape, operands.window).then_some(operands)
    }

    /// The convolution of one group, if a view of its product has the result's order.
    fn of_view(graph: &Graph, view: &View) -> Option<Self> {
        let unfolding = unfolding(graph, view.value).filter(|unfolding| unfolding.dtype == view.dtype)?;
        let Kind::Unfold(window) = unfolding.kind else { return None };
        let &[batch, down, across, channels, taps_down, taps_across] = &unfolding.shape[..] else { return None };
        let weights = &graph.computed(view.value)?.inputs[1];
        let &[1, filter_len, filters] = &weights.shape[..] else { return None };

        let positions = down * across;
        let in_order = Strided::with_shape(0, &[batch, filters, positions], &[positions * filters, 1, filters]);
        if filter_len != channels * taps_down * taps_across || view.strided != in_order {
            return None;
        }
        let mut strides = weights.view.strided.strides_over(&[channels, taps_down, taps_across, filters])?;
        strides.rotate_right(1);
        let x = &unfolding.inputs[0];
        let images = |input: &Input, shape: PerAxis, strides: PerAxis| Images {
            value: input.view.value,
            offset: input.view.strided.offset,
            shape,
            strides,
        };
        Some(Self {
            x: images(x, x.shape.clone(), x.strides()),
            weight: images(weights, smallvec![filters, channels, taps_down, taps_across], strides),
            window,
            dtype: view.dtype,
            positions,
        })
    }

    /// Adds groups that are like this first one, and have the next channels and the next filters.
    fn with_groups(self, others: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let mut all = self.clone();
        for group in others {
            let group = group.filter(|group| group.window == self.window && group.dtype == self.dtype)?;
            all.x.extend(&self.x, &group.x, 1)?;
            all.weight.extend(&self.weight, &group.weight, 0)?;
        }
        Some(all)
    }

    /// The result's shape, with the positions as one axis.
    pub fn result_shape(&self) -> PerAxis {
        smallvec![self.x.shape[0], self.weight.shape[0], self.positions]
    }
}

impl Images {
    /// Takes `next` in along an axis, if it follows there and is like the `first` part.
    fn extend(&mut self, first: &Self, next: &Self, axis: usize) -> Option<()> {
        let distance = next.offset.checked_sub(self.offset)?;
        // An axis of length 1 has no stride yet.
        if self.shape[axis] == 1 {
            self.strides[axis] = distance;
        }
        let follows = distance == self.shape[axis] * self.strides[axis];
        self.shape[axis] += first.shape[axis];
        (follows && next.value == first.value && next.shape == first.shape && next.strides == first.strides)
            .then_some(())
    }
}

/// Gives `None` unless `id` is the result of a convolution that the kernels can run.
pub(super) fn choose(graph: &Graph, id: ValueId) -> Option<Choice<'_>> {
    let operands = Operands::of_result(graph, id)?;
    let needed = pending(graph, [operands.x.value, operands.weight.value]);
    if !needed.is_empty() {
        return Some(Choice::Needs(needed));
    }

    let shape = operands.result_shape();
    let all = Strided::dense(shape.iter().product());
    let ready_chain = |root: ValueId| {
        let dtype = graph.computed(root).map_or(operands.dtype, |computed| computed.dtype);
        let view = Some(View { value: root, dtype, strided: all.clone() }).filter(|view| graph.is_whole(view))?;
        let mut chain = Chain::over_axes(graph, &shape);
        let step = chain.add(&view, &Role::AfterConvolution(id, operands.dtype))?;
        chain.store(step, dtype, Place::New(root), all.clone())?;
        chain.store_what_is_wanted(root);
        (!chain.given.is_empty() && pending(graph, chain.sources()).is_empty()).then_some(chain)
    };
    let roots: SmallVec<[ValueId; 12]> = elementwise_readers(graph, id).collect();
    let chain = roots.into_iter().rev().find_map(ready_chain)?;
    Some(Choice::Launch(Launch::Convolution(Convolution { operands, chain })))
}
