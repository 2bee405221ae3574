//! Tells `tracing` what has been fused into a launch. `redroc-ops` adds an event for each kernel within the span.

use crate::graph::{Definition, Graph, ValueId};
use crate::rules::Launch;

pub(super) fn span(graph: &Graph, launch: &Launch) -> tracing::Span {
    // The field is worked out only if the span is wanted.
    tracing::debug_span!(target: "redroc_fusion", "fused", operations = operations(graph, launch).join(", "))
}

/// The names of the recorded operations that the launch does the work of.
fn operations(graph: &Graph, launch: &Launch) -> Vec<&'static str> {
    let values: Vec<ValueId> = match launch {
        Launch::Attention(attention) => attention.absorbed.to_vec(),
        Launch::Flash(attention) => attention.absorbed.to_vec(),
        Launch::Convolution(convolution) => {
            let after = convolution.chain.absorbed().filter(|id| !convolution.chain.given.contains(id));
            return ["convolution"].into_iter().chain(names(graph, after.collect())).collect();
        }
        Launch::Products(products) => {
            products.input.absorbed().chain(products.parts.iter().flat_map(|part| part.chain.absorbed())).collect()
        }
        Launch::Writes(writes) => {
            let absorbed = writes.iter().flat_map(|write| &write.jobs).flat_map(|chain| chain.absorbed());
            absorbed.chain(writes.iter().map(|write| write.value)).collect()
        }
        Launch::Single(single) => vec![single.value],
    };
    names(graph, values)
}

/// In the order of recording.
fn names(graph: &Graph, mut values: Vec<ValueId>) -> Vec<&'static str> {
    values.sort_by_key(|&id| graph[id].birth);
    values.dedup();
    values.into_iter().filter_map(|id| graph.definition(id)).map(Definition::name).collect()
}
