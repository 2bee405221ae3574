//! Prints GPU arrays in `ndarray`'s format.
//!
//! A large array is abridged, and only the elements that are shown leave the GPU. [`shown_axes`] decides which those
//! are, one strided copy fetches them, and [`write_nested`] prints them with brackets and ellipses.

use std::fmt;

use redroc::Result;
use redroc_ops::Layout;

use crate::{ArrayBase, Element, Storage};

/// An array with fewer elements than this is shown whole.
/// This limit and the two edges below are `ndarray`'s, so that both crates print the same text.
const ABRIDGE_FROM: usize = 500;
/// If cutting out the middle of long axes leaves more elements than this, the outer axes show only their first index.
/// The number is arbitrary. It bounds the text for an array of many short axes.
const MAX_SHOWN: usize = 10_000;
/// How many indices are shown at each end of a long axis, if it is one of the last two.
const INNER_EDGE: usize = 5;
/// The same for the other axes.
const OUTER_EDGE: usize = 3;

/// What is shown of an axis of `len` indices. `edge` indices are shown at its start. `ends` is 2 if as many are shown
/// at its end too, and otherwise 1.
#[derive(Clone, Copy)]
struct ShownAxis {
    len: usize,
    edge: usize,
    ends: usize,
}

impl ShownAxis {
    fn whole(len: usize) -> Self {
        Self { len, edge: len, ends: 1 }
    }

    /// Leaves out the middle of a long axis. `depth` counts from the last axis.
    fn abridged(len: usize, depth: usize) -> Self {
        let is_inner = depth < 2;
        let edge = if is_inner { INNER_EDGE } else { OUTER_EDGE };
        // These are the lengths up to which `ndarray` shows a whole axis.
        let longest_whole = if is_inner { 2 * edge + 1 } else { 2 * edge };
        if len <= longest_whole { Self::whole(len) } else { Self { len, edge, ends: 2 } }
    }

    /// The number of indices that are shown.
    fn count(&self) -> usize {
        self.edge * self.ends
    }
}

/// What to show of each axis of a shape that is not empty.
fn shown_axes(shape: &[usize], show_all: bool) -> Vec<ShownAxis> {
    if show_all {
        return shape.iter().copied().map(ShownAxis::whole).collect();
    }
    // The inner axes have the first claim on the budget.
    let mut budget = MAX_SHOWN;
    let mut shown = Vec::new();
    for (depth, &len) in shape.iter().rev().enumerate() {
        let mut axis = ShownAxis::abridged(len, depth);
        if axis.count() > budget {
            axis = ShownAxis { len, edge: 1, ends: 1 };
        }
        budget /= axis.count();
        shown.push(axis);
    }
    shown.reverse();
    shown
}

impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// Downloads the shown elements, in row-major order.
    ///
    /// Each axis becomes two, one that picks an end and one within that end, so a single view has them all.
    fn fetch_shown(&self, shown: &[ShownAxis]) -> Result<Vec<T>> {
        let mut shape = Vec::new();
        let mut strides = Vec::new();
        for (axis, &stride) in shown.iter().zip(self.strides()) {
            let to_far_end = (axis.len - axis.edge) as isize * stride;
            shape.extend([axis.ends, axis.edge]);
            strides.extend([to_far_end, stride]);
        }
        self.view_with(Layout::new(&shape, &strides, self.layout.offset())?).to_vec()
    }
}

/// Waits for the elements that it shows, and fetches no others.
///
/// From 500 elements on, the middle of each long axis is left out, unless the format is `{:#}`. Other
/// options apply to each element. If the GPU reports an error, that is shown in their place.
impl<T: Element, S: Storage<T>> fmt::Display for ArrayBase<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ndim = self.ndim();
        if self.is_empty() {
            return write!(f, "{}{}", "[".repeat(ndim), "]".repeat(ndim));
        }
        let shown = shown_axes(self.shape(), self.len() < ABRIDGE_FROM || f.alternate());
        match self.fetch_shown(&shown) {
            Ok(values) => write_nested(f, &shown, &values),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}

/// Writes the shown elements in nested brackets.
fn write_nested<T: Element>(f: &mut fmt::Formatter, shown: &[ShownAxis], values: &[T]) -> fmt::Result {
    let ndim = shown.len();
    // The current element's index among those that are shown.
    let mut index = vec![0; ndim];
    let mut brackets_to_open = ndim;
    for value in values {
        f.write_str(&"[".repeat(brackets_to_open))?;
        fmt::Display::fmt(value, f)?;

        // Advance the index like an odometer. Each axis that wraps round closes a bracket, to be opened again.
        brackets_to_open = 0;
        for (axis, shown) in shown.iter().enumerate().rev() {
            index[axis] += 1;
            // The indices at the axis's start are done. An ellipsis stands for those that are left out.
            if index[axis] == shown.edge && shown.edge < shown.len {
                write_separator(f, axis, ndim)?;
                f.write_str("...")?;
            }
            if index[axis] < shown.count() {
                write_separator(f, axis, ndim)?;
                break;
            }
            f.write_str("]")?;
            index[axis] = 0;
            brackets_to_open += 1;
        }
    }
    Ok(())
}

/// Writes what goes between two indices of an axis: a line break for each axis within it, and an indent.
fn write_separator(f: &mut fmt::Formatter, axis: usize, ndim: usize) -> fmt::Result {
    match ndim - 1 - axis {
        // No axis is within this one, so these are neighbours in a row.
        0 => f.write_str(", "),
        inner_axes => write!(f, ",{}{}", "\n".repeat(inner_axes), " ".repeat(axis + 1)),
    }
}
