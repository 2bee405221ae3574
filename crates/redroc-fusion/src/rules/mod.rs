//! The rewrite rules: which launch computes a pending value, and what else that launch takes on.
//!
//! Rules match operations and the strides of their operands, never a model or a size. [`choose`] tries them in order:
//!
//! | Module | Matches | Launch |
//! | --- | --- | --- |
//! | [`convolution`] | A product of patches, in any number of groups, with what is after it | One, after copies |
//! | [`attention`] | A product of a softmax of a product | One or two |
//! | [`product`] | Products of the same few rows, with what is before and after them | One |
//! | [`writes`] | Elementwise steps, small norms and rotations, concatenations and updates | One for several values |
//! | [`single`] | Anything | The operation's own |
//!
//! The first four build their programs with [`chain`]. All of them [see through](views) copies and repeats.

pub(crate) mod attention;
pub(crate) mod chain;
pub(crate) mod convolution;
pub(crate) mod product;
pub(crate) mod single;
mod views;
pub(crate) mod writes;

use smallvec::SmallVec;
pub(crate) use writes::with_companions;

use crate::Kind;
use crate::graph::{Graph, ValueId};
use crate::operation::FEW_ROWS;

/// The most elementwise steps that are followed from a value to its readers.
const MAX_CLIMB: usize = 12;

pub(crate) type Values = SmallVec<[ValueId; 4]>;

/// A launch whose sources are all stored.
#[allow(clippy::large_enum_variant, reason = "there is one at a time, on the stack")]
pub(crate) enum Launch<'g> {
    Attention(attention::few_queries::Attention<'g>),
    Flash(attention::many_queries::Attention),
    Convolution(convolution::Convolution<'g>),
    Products(product::Products<'g>),
    Writes(Vec<writes::Write<'g>>),
    Single(single::Single<'g>),
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time, on the stack")]
pub(crate) enum Choice<'g> {
    Launch(Launch<'g>),
    /// These older values must each take a step first.
    Needs(Values),
}

impl<'g> Choice<'g> {
    /// The launch, unless some of its sources are still pending.
    fn once_stored(
        graph: &Graph,
        sources: impl IntoIterator<Item = ValueId>,
        launch: impl FnOnce() -> Launch<'g>,
    ) -> Self {
        let needed = pending(graph, sources);
        if needed.is_empty() { Self::Launch(launch()) } else { Self::Needs(needed) }
    }
}

/// Those of the values that are not stored.
fn pending(graph: &Graph, values: impl IntoIterator<Item = ValueId>) -> Values {
    values.into_iter().filter(|&id| graph.is_pending(id)).collect()
}

/// The next thing to do for a pending value.
pub(crate) fn choose(graph: &Graph, id: ValueId) -> Choice<'_> {
    if let Some(choice) = convolution::choose(graph, id) {
        return choice;
    }
    match product_rows(graph, id) {
        Some(_) => attention::choose(graph, id).or_else(|| product::choose(graph, id)),
        None => writes::choose(graph, id),
    }
    .unwrap_or_else(|| single::choose(graph, id))
}

/// The rows of each matrix of a value that is a pending product.
fn product_rows(graph: &Graph, id: ValueId) -> Option<usize> {
    let computed = graph.computed(id)?;
    let is_product = matches!(computed.kind, Kind::Product { .. } | Kind::QuantizedProduct(_));
    is_product.then(|| computed.shape[computed.shape.len() - 2])
}

/// Whether a value is long work that no rule joins with later work, and so should start at once.
pub(crate) fn is_urgent(graph: &Graph, id: ValueId) -> bool {
    product_rows(graph, id).is_some_and(|rows| rows > FEW_ROWS) && !is_left_to_its_readers(graph, id)
}

/// Whether a product may be a part of a convolution, or of attention for many queries.
///
/// Neither is started when it is ripe. Attention may span more values than that allows for. What follows a convolution
/// is often still held then, by the statement that made it, and would have to be stored.
fn is_left_to_its_readers(graph: &Graph, id: ValueId) -> bool {
    let has_many_rows = product_rows(graph, id).is_some_and(|rows| rows > FEW_ROWS);
    convolution::is_product(graph, id)
        || (has_many_rows && (attention::may_be_first_product(graph, id) || attention::is_last_product(graph, id)))
}

/// What to compute now that a value is ripe, if anything.
///
/// Products set the pace. Lighter work is left to be absorbed or asked for by its readers, unless it has had none.
pub(crate) fn root_when_ripe(graph: &Graph, id: ValueId) -> Option<ValueId> {
    if product_rows(graph, id).is_some() && !is_left_to_its_readers(graph, id) {
        return Some(attention::last_product(graph, id).unwrap_or(id));
    }
    (graph.has_work(id) && !graph[id].was_read).then_some(id)
}

/// The latest elementwise operation that reads all of a value, in order.
fn elementwise_reader(graph: &Graph, id: ValueId) -> Option<ValueId> {
    graph[id].readers.iter().rev().copied().find(|&reader| {
        graph.computed(reader).is_some_and(|computed| {
            let reads_whole = computed.inputs.iter().any(|input| input.view.value == id && graph.is_whole(&input.view));
            matches!(computed.kind, Kind::Map(_)) && reads_whole
        })
    })
}

/// A value, its [elementwise reader](elementwise_reader), that one's, and so on.
fn elementwise_readers(graph: &Graph, id: ValueId) -> impl Iterator<Item = ValueId> {
    std::iter::successors(Some(id), |&id| elementwise_reader(graph, id)).take(MAX_CLIMB)
}

/// The end of the chain of elementwise operations that starts at a value.
pub(crate) fn last_elementwise_reader(graph: &Graph, id: ValueId) -> ValueId {
    elementwise_readers(graph, id).last().unwrap_or(id)
}

/// The value whose launch does the work of this one, if that is a step of a convolution or of attention.
pub(crate) fn end_of_pattern(graph: &Graph, id: ValueId) -> ValueId {
    let last_product = product_rows(graph, id).and_then(|_| attention::last_product(graph, id));
    last_product.unwrap_or_else(|| convolution::result_of(graph, id))
}
