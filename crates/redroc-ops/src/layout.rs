//! Where a tensor's elements lie in its buffer.

use std::ops::Range;

use redroc::Result;
use smallvec::{SmallVec, smallvec};

use crate::{ensure, invalid};

/// One value for each axis.
pub(crate) type PerAxis<T> = SmallVec<[T; 6]>;

/// A shape, with a stride for each axis and the offset of the first element, counted in elements.
///
/// Strides may be zero or negative. Every element's place is from 0 to `isize::MAX`.
///
/// ```
/// let columns = redroc_ops::Layout::contiguous(&[2, 3])?.permute(&[1, 0])?.slice(0, 1..3, -1)?;
/// assert_eq!((columns.shape(), columns.strides(), columns.offset()), (&[2, 2][..], &[-1, 3][..], 2));
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    offset: usize,
    len: usize,
    /// One past the last place.
    end: usize,
}

/// Zeros are left out of the check, so that any product of some of the lengths fits too.
fn count(shape: &[usize]) -> Result<usize> {
    let product = shape.iter().try_fold(1isize, |product, &len| product.checked_mul(len.max(1).try_into().ok()?));
    let product = product.ok_or_else(|| invalid(format_args!("the shape {shape:?} has too many elements")))?;
    Ok(if shape.contains(&0) { 0 } else { product as usize })
}

impl Layout {
    /// Row-major with no gaps, from the start of the buffer.
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        let len: usize = count(shape)?;
        let mut strides: PerAxis<isize> = smallvec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
        }
        Ok(Self { shape: PerAxis::from_slice(shape), strides, offset: 0, len, end: len })
    }

    /// Any layout whose places are all from 0 to `isize::MAX`.
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        ensure!(shape.len() == strides.len(), "the shape {shape:?} and the strides {strides:?} differ in length");
        let len = count(shape)?;
        let mut layout =
            Self { shape: PerAxis::from_slice(shape), strides: PerAxis::from_slice(strides), offset, len, end: 0 };
        if len == 0 {
            // No element has a place, and layouts made from this one must not compute any.
            layout.strides.fill(0);
            layout.offset = 0;
            return Ok(layout);
        }
        // The lengths add up to less than 2⁶³, so these sums fit.
        let mut first = offset as i128;
        let mut last = offset as i128;
        for (&len, &stride) in shape.iter().zip(strides) {
            *(if stride < 0 { &mut first } else { &mut last }) += (len as i128 - 1) * stride as i128;
        }
        ensure!(
            first >= 0 && last < isize::MAX as i128,
            "the shape {shape:?} with strides {strides:?} at offset {offset} reaches from {first} to {last}, \
             which no buffer holds"
        );
        layout.end = last as usize + 1;
        Ok(layout)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The place of the element whose indices are all zero.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many elements a buffer needs to hold it.
    pub fn buffer_len(&self) -> usize {
        self.end
    }

    /// Whether the elements are row-major with no gaps. The offset may be any.
    pub fn is_contiguous(&self) -> bool {
        let step = |next: isize, (len, stride)| (len == 1 || stride == next).then(|| next * len as isize);
        self.is_empty() || self.axes().rev().try_fold(1, step).is_some()
    }

    /// With its axis `order[i]` as axis `i`.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        ensure!(
            order.len() == self.ndim() && self.mark(order).is_ok(),
            "{order:?} is no order of the axes of the shape {:?}",
            self.shape()
        );
        let (shape, strides) = order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Ok(Self { shape, strides, ..*self })
    }

    /// Every `step`th element of a range along an axis. A negative step starts from the range's end.
    pub fn slice(&self, axis: usize, range: Range<usize>, step: isize) -> Result<Self> {
        let len = self.axis_len(axis)?;
        ensure!(
            range.start <= range.end && range.end <= len,
            "the range {range:?} is not within axis {axis} of the shape {:?}",
            self.shape()
        );
        ensure!(step != 0, "a slice's step cannot be 0");
        let mut shape = self.shape.clone();
        let mut strides = self.strides.clone();
        shape[axis] = range.len().div_ceil(step.unsigned_abs());
        if shape[axis] > 1 {
            strides[axis] *= step;
        }
        let first = if range.is_empty() {
            0
        } else if step < 0 {
            range.end - 1
        } else {
            range.start
        };
        Self::new(&shape, &strides, self.offset.wrapping_add_signed(first as isize * self.strides[axis]))
    }

    /// The elements at one index of an axis, without that axis.
    pub fn index_axis(&self, axis: usize, index: usize) -> Result<Self> {
        ensure!(
            index < self.axis_len(axis)?,
            "index {index} is not within axis {axis} of the shape {:?}",
            self.shape()
        );
        let mut layout = self.slice(axis, index..index + 1, 1)?;
        layout.shape.remove(axis);
        layout.strides.remove(axis);
        Ok(layout)
    }

    /// With a new axis of length 1, which becomes axis `axis`.
    pub fn insert_axis(&self, axis: usize) -> Result<Self> {
        ensure!(axis <= self.ndim(), "the shape {:?} has no place for a new axis {axis}", self.shape());
        let mut layout = self.clone();
        layout.shape.insert(axis, 1);
        layout.strides.insert(axis, 0);
        Ok(layout)
    }

    /// Repeated to fill a shape, by NumPy's rule: last axes line up, and one of length 1 stretches.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        Self::new(shape, &self.broadcast_strides(shape)?, self.offset)
    }

    /// The same elements, in row-major order, in another shape. `None` if that needs a copy.
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut strides = Self::contiguous(shape)?.strides;
        ensure!(
            count(shape)? == self.len,
            "the shapes {:?} and {shape:?} differ in their number of elements",
            self.shape()
        );
        if !self.is_empty() {
            // From the innermost, each new axis is cut from a run of evenly spaced elements.
            let mut old = self.axes().rev().filter(|&(len, _)| len != 1);
            let mut run = 1usize;
            let mut step = 1isize;
            for (axis, &len) in shape.iter().enumerate().rev() {
                while !run.is_multiple_of(len) {
                    match old.next() {
                        Some((more, stride)) if run == 1 => (run, step) = (more, stride),
                        Some((more, stride)) if step.checked_mul(run as isize) == Some(stride) => run *= more,
                        _ => return Ok(None),
                    }
                }
                strides[axis] = step;
                (run, step) = (run / len, step.wrapping_mul(len as isize));
            }
        }
        Self::new(shape, &strides, self.offset).map(Some)
    }

    /// Each axis's length and stride.
    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub(crate) fn axis_len(&self, axis: usize) -> Result<usize> {
        let len = self.shape.get(axis).copied();
        len.ok_or_else(|| invalid(format_args!("the shape {:?} has no axis {axis}", self.shape())))
    }

    /// For each axis, whether it is listed. None may be listed twice.
    pub(crate) fn mark(&self, axes: &[usize]) -> Result<PerAxis<bool>> {
        let mut marks: PerAxis<bool> = smallvec![false; self.ndim()];
        for &axis in axes {
            self.axis_len(axis)?;
            ensure!(!std::mem::replace(&mut marks[axis], true), "axis {axis} is listed twice in {axes:?}");
        }
        Ok(marks)
    }

    pub(crate) fn broadcast_strides(&self, shape: &[usize]) -> Result<PerAxis<isize>> {
        let fits = |(&own, &wanted): (&usize, &usize)| own == wanted || own == 1;
        ensure!(
            self.ndim() <= shape.len() && self.shape.iter().rev().zip(shape.iter().rev()).all(fits),
            "the shape {:?} cannot be broadcast to {shape:?}",
            self.shape()
        );
        let mut strides: PerAxis<isize> = smallvec![0; shape.len() - self.ndim()];
        strides.extend(self.axes().map(|(len, stride)| if len == 1 { 0 } else { stride }));
        Ok(strides)
    }

    /// Whether each stride steps over all that the smaller ones reach, so that no place is used twice.
    pub(crate) fn is_disjoint(&self) -> bool {
        self.is_contiguous() || {
            let mut axes: PerAxis<_> = self.axes().filter(|&(len, _)| len > 1).collect();
            axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
            let step = |reach: usize, &(len, stride): &(usize, isize)| {
                (stride.unsigned_abs() > reach).then(|| reach + (len - 1) * stride.unsigned_abs())
            };
            axes.iter().try_fold(0, step).is_some()
        }
    }
}
