//! Printing, in `ndarray`'s format.

use std::fmt;

use redroc::Result;
use redroc_ops::Layout;

use crate::{ArrayBase, Element, Storage};

/// An array with fewer elements is shown whole.
const MANY: usize = 500;
/// If cutting out the middle of long axes leaves more than this, the outer axes show only their start.
const MOST: usize = 10_000;

/// What is shown of an axis: `head` places at its start, and as many at its end if `ends` is 2.
#[derive(Clone, Copy)]
struct Shown {
    len: usize,
    head: usize,
    ends: usize,
}

impl Shown {
    fn of(shape: &[usize], whole: bool) -> Vec<Self> {
        let mut room = MOST;
        let shown = shape.iter().rev().enumerate().map(|(depth, &len)| {
            let (limit, edge) = if depth < 2 { (11, 5) } else { (6, 3) };
            let (head, ends) = if whole || len <= limit { (len, 1) } else { (edge, 2) };
            let (head, ends) = if whole || head * ends <= room { (head, ends) } else { (1, 1) };
            room /= head * ends;
            Self { len, head, ends }
        });
        let mut shown: Vec<_> = shown.collect();
        shown.reverse();
        shown
    }
}

impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// Each axis becomes two, one for its ends and one within them, so one copy gathers them all.
    fn fetch(&self, shown: &[Shown]) -> Result<Vec<T>> {
        let shape: Vec<_> = shown.iter().flat_map(|axis| [axis.ends, axis.head]).collect();
        let steps = |(axis, &stride): (&Shown, &isize)| [(axis.len - axis.head) as isize * stride, stride];
        let strides: Vec<_> = shown.iter().zip(self.strides()).flat_map(steps).collect();
        self.lend(Layout::new(&shape, &strides, self.layout.offset())?).to_vec()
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
        let shown = Shown::of(self.shape(), self.len() < MANY || f.alternate());
        let values = match self.fetch(&shown) {
            Ok(values) => values,
            Err(error) => return write!(f, "<{error}>"),
        };
        let separate = |f: &mut fmt::Formatter, axis: usize| match ndim - 1 - axis {
            0 => f.write_str(", "),
            within => write!(f, ",{}{}", "\n".repeat(within), " ".repeat(axis + 1)),
        };

        let mut index = vec![0; ndim];
        let mut to_open = ndim;
        for value in values {
            f.write_str(&"[".repeat(to_open))?;
            fmt::Display::fmt(&value, f)?;
            to_open = 0;
            for (axis, &Shown { len, head, ends }) in shown.iter().enumerate().rev() {
                index[axis] += 1;
                if index[axis] == head && head < len {
                    separate(f, axis)?;
                    f.write_str("...")?;
                }
                if index[axis] < head * ends {
                    separate(f, axis)?;
                    break;
                }
                f.write_str("]")?;
                (index[axis], to_open) = (0, to_open + 1);
            }
        }
        Ok(())
    }
}
