//! Finds where a view's elements really are, when its value is a copy that has not been made.

use redroc_ops::DType;

use crate::Kind;
use crate::graph::{Definition, Graph, View};
use crate::operation::is_common_float;

/// The same elements in the source of a pending copy, unless that source is a convolution's product.
pub(super) fn behind_copy(graph: &Graph, view: &View) -> Option<View> {
    let (Definition::Copy(source) | Definition::InRoom(source)) = graph.definition(view.value)? else { return None };
    if source.dtype.size() != view.dtype.size() || super::convolution::is_product(graph, source.value) {
        return None;
    }
    Some(View { value: source.value, dtype: view.dtype, strided: view.strided.through(&source.strided)? })
}

/// The input of a value that is a pending conversion from one common float to another.
pub(super) fn converted_from(graph: &Graph, id: crate::graph::ValueId) -> Option<&View> {
    let computed = graph.computed(id)?;
    let (Kind::Map(expr), [input]) = (&computed.kind, &computed.inputs[..]) else { return None };
    let is_between_floats = is_common_float(computed.dtype) && is_common_float(input.view.dtype);
    (expr.__is_conversion() && is_between_floats).then_some(&input.view)
}

/// The same numbers in the source of a pending conversion to `f32`, which is exact.
pub(super) fn behind_widening(graph: &Graph, view: &View) -> Option<View> {
    let source = converted_from(graph, view.value)?;
    if view.dtype != DType::F32 || graph.computed(view.value)?.dtype != DType::F32 {
        return None;
    }
    Some(View { strided: view.strided.through(&source.strided)?, ..*source })
}

/// Follows `behind` for as long as it leads anywhere, and gives the last view on the way that `suits` the reader.
pub(super) fn deepest(
    view: &View,
    behind: impl Fn(&View) -> Option<View>,
    suits: impl Fn(&View) -> bool,
) -> Option<View> {
    std::iter::successors(Some(view.clone()), behind).filter(suits).last()
}
