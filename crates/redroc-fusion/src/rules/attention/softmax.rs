//! Recognises a softmax along rows: the operation of that name, or the five that some models write in its place.
//!
//! ```text
//! powers = exp(x − max(x))        softmax = powers / sum(powers)
//! ```

use redroc_ops::{Expr, Reduction};

use crate::Kind;
use crate::graph::{Graph, Input, ValueId, View};
use crate::rules::chain::spread_over_rows;

/// The input of a value that is a pending softmax, and the length of its rows.
pub(super) fn input(graph: &Graph, id: ValueId) -> Option<(&View, usize)> {
    let computed = graph.computed(id)?;
    match (&computed.kind, &computed.inputs[..]) {
        (Kind::Softmax, [x]) => Some((&x.view, computed.shape[1])),
        (Kind::Map(_), [_, divisor]) if matches!(graph.computed(divisor.view.value)?.kind, Kind::Reduce(_)) => {
            written_out(graph, id)
        }
        _ => None,
    }
}

fn written_out(graph: &Graph, id: ValueId) -> Option<(&View, usize)> {
    let dtype = graph.computed(id)?.dtype;
    // The inputs of a value that is this expression of whole values, and of their reductions, all of one type.
    let inputs_of = |id: ValueId, pattern: Expr| -> Option<&[Input]> {
        let computed = graph.computed(id).filter(|computed| computed.dtype == dtype)?;
        let Kind::Map(expr) = &computed.kind else { return None };
        expr.__constants_if_like(&pattern)?;
        let has_type = computed.inputs.iter().all(|input| input.view.dtype == dtype);
        (has_type && graph.is_whole(&computed.inputs[0].view)).then_some(&computed.inputs[..])
    };
    let [powers, total] = inputs_of(id, Expr::input(0) / Expr::input(1))? else { return None };
    let [difference] = inputs_of(powers.view.value, Expr::input(0).exp())? else { return None };
    let [x, highest] = inputs_of(difference.view.value, Expr::input(0) - Expr::input(1))? else { return None };

    let row_len = spread_reduction(graph, &total.view, Reduction::Sum, &powers.view)?;
    (spread_reduction(graph, &highest.view, Reduction::Max, &x.view)? == row_len).then_some((&x.view, row_len))
}

/// The length of the rows, if `spread` has each row's reduction of `x` at every element of that row.
fn spread_reduction(graph: &Graph, spread: &View, reduction: Reduction, x: &View) -> Option<usize> {
    let computed = graph.computed(spread.value)?;
    let rows: usize = computed.shape.iter().product();
    let row_len = x.strided.len() / rows;
    let reduces_x = matches!(computed.kind, Kind::Reduce(own) if own == reduction) && computed.inputs[0].view == *x;
    (reduces_x && spread.strided == spread_over_rows(rows, row_len)).then_some(row_len)
}
