//! Describes where a tensor's elements lie in its buffer, by a shape, strides and an offset.
//!
//! The element at indices `i` has the *position* `offset + Σ i[axis] · strides[axis]`, counted in elements.
//! Every constructor checks that all positions lie in `0..isize::MAX`, so the rest of the crate can compute
//! offsets without checking for overflow. A `Tensor` then compares [`Layout::buffer_len`] with its buffer.
//! Slicing, permuting, broadcasting and reshaping only make a new layout, and move no data.

use std::ops::Range;

use redroc::Result;
use smallvec::{SmallVec, smallvec};

use crate::{ensure, invalid};

/// One value for each axis. Up to six, which is as many axes as one launch walks, need no allocation.
pub(crate) type PerAxis<T> = SmallVec<[T; 6]>;

/// A layout holds this many axes without an allocation. It is then small enough to be moved without a call, and a
/// framework makes and moves several for every operation.
const INLINE_AXES: usize = 4;
type Axes<T> = SmallVec<[T; INLINE_AXES]>;

/// Like `SmallVec::from_slice`, which calls `memcpy` however few the numbers are.
#[inline(always)]
fn axes_from<T: Copy + Default>(numbers: &[T]) -> Axes<T> {
    if numbers.len() > INLINE_AXES {
        return Axes::from_slice(numbers);
    }
    Axes::from_buf_and_len(std::array::from_fn(|axis| numbers.get(axis).copied().unwrap_or_default()), numbers.len())
}

/// A shape, with a stride for each axis and the offset of the first element, counted in elements.
///
/// Strides may be zero or negative. Every element's position in the buffer is from 0 to `isize::MAX`.
///
/// ```
/// let columns = redroc_ops::Layout::contiguous(&[2, 3])?.permute(&[1, 0])?.slice(0, 1..3, -1)?;
/// assert_eq!(columns.shape(), [2, 2]);
/// assert_eq!(columns.strides(), [-1, 3]);
/// assert_eq!(columns.offset(), 2);
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Axes<usize>,
    strides: Axes<isize>,
    offset: usize,
    len: usize,
    /// One past the highest position of any element.
    end: usize,
}

/// The number of elements in a shape, which must fit in `isize`.
///
/// The check counts an empty axis as 1, so that the product of any subset of the lengths fits too.
#[inline]
fn element_count(shape: &[usize]) -> Result<usize> {
    let mut product = 1isize;
    for &len in shape {
        let next = isize::try_from(len.max(1)).ok().and_then(|len| product.checked_mul(len));
        product = next.ok_or_else(|| invalid(format_args!("the shape {shape:?} has too many elements")))?;
    }
    Ok(if shape.contains(&0) { 0 } else { product as usize })
}

impl Layout {
    /// Row-major with no gaps, from the start of the buffer.
    ///
    /// # Errors
    ///
    /// Fails if the product of the lengths, leaving out any zeros, exceeds `isize::MAX`.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        let len = element_count(shape)?;
        let mut strides: Axes<isize> = axes_from(bytemuck::cast_slice(shape));
        let mut step = 1;
        // Each stride starts as its axis's length.
        for stride in strides.iter_mut().rev() {
            let len = std::mem::replace(stride, step);
            step *= len.max(1);
        }
        Ok(Self { shape: axes_from(shape), strides, offset: 0, len, end: len })
    }

    /// A layout with any strides and offset.
    ///
    /// # Errors
    ///
    /// Fails if `shape` and `strides` differ in length, if the shape is too large for
    /// [`contiguous`](Self::contiguous), or if an element's position is not in `0..isize::MAX`.
    #[inline]
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        ensure!(shape.len() == strides.len(), "the shape {shape:?} and the strides {strides:?} differ in length");
        let len = element_count(shape)?;
        let mut layout = Self { shape: axes_from(shape), strides: axes_from(strides), offset, len, end: 0 };
        if len == 0 {
            // There are no positions to check, so these are cleared: a layout derived from this one must not
            // compute with unchecked strides.
            layout.strides.fill(0);
            layout.offset = 0;
            return Ok(layout);
        }

        // The lengths add up to less than 2⁶³, so these sums fit in an `i128`.
        let mut lowest = offset as i128;
        let mut highest = offset as i128;
        for (&len, &stride) in shape.iter().zip(strides) {
            let span = (len as i128 - 1) * stride as i128;
            if stride < 0 {
                lowest += span;
            } else {
                highest += span;
            }
        }
        ensure!(
            lowest >= 0 && highest < isize::MAX as i128,
            "the shape {shape:?} with strides {strides:?} at offset {offset} reaches from {lowest} to {highest}, \
             which no buffer holds"
        );
        layout.end = highest as usize + 1;
        Ok(layout)
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The stride of each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the element whose indices are all zero.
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

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many elements a buffer must have to hold this layout: one past the highest position.
    #[inline]
    pub fn buffer_len(&self) -> usize {
        self.end
    }

    /// Whether the elements are row-major with no gaps, at any offset.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        if self.is_empty() {
            return true;
        }
        let mut expected_stride = 1;
        for (len, stride) in self.axes().rev() {
            // An axis of length 1 takes no step, so its stride may be anything.
            if len != 1 && stride != expected_stride {
                return false;
            }
            expected_stride *= len as isize;
        }
        true
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this layout.
    ///
    /// # Errors
    ///
    /// Fails unless `order` lists every axis exactly once.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        ensure!(
            order.len() == self.ndim() && self.axis_mask(order).is_ok(),
            "{order:?} is no order of the axes of the shape {:?}",
            self.shape()
        );
        let (shape, strides) = order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Ok(Self { shape, strides, ..*self })
    }

    /// Every `step`th element of a range along an axis. A negative step starts from the range's end.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, if the range is reversed or ends past the axis, or if `step` is 0.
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
        // A step that is never taken may be too large to multiply by.
        if shape[axis] > 1 {
            strides[axis] *= step;
        }
        let first_index = if range.is_empty() {
            0
        } else if step < 0 {
            range.end - 1
        } else {
            range.start
        };
        let offset = self.offset.wrapping_add_signed(first_index as isize * self.strides[axis]);
        Self::new(&shape, &strides, offset)
    }

    /// The elements at one index of an axis, without that axis.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, or if the index is past its end.
    pub fn index_axis(&self, axis: usize, index: usize) -> Result<Self> {
        let len = self.axis_len(axis)?;
        ensure!(index < len, "index {index} is not within axis {axis} of the shape {:?}", self.shape());
        let mut layout = self.slice(axis, index..index + 1, 1)?;
        layout.shape.remove(axis);
        layout.strides.remove(axis);
        Ok(layout)
    }

    /// Adds an axis of length 1, which becomes axis `axis`.
    ///
    /// # Errors
    ///
    /// Fails if `axis` is greater than the number of axes.
    pub fn insert_axis(&self, axis: usize) -> Result<Self> {
        ensure!(axis <= self.ndim(), "the shape {:?} has no place for a new axis {axis}", self.shape());
        let mut layout = self.clone();
        layout.shape.insert(axis, 1);
        layout.strides.insert(axis, 0);
        Ok(layout)
    }

    /// Repeats the elements to fill a shape, by NumPy's rule: the last axes line up, and an axis of length 1
    /// stretches.
    ///
    /// # Errors
    ///
    /// Fails if `shape` has fewer axes, differs along an axis whose length here is not 1, or is too large for
    /// [`contiguous`](Self::contiguous).
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        Self::new(shape, &self.broadcast_strides(shape)?, self.offset)
    }

    /// The same elements, in row-major order, in another shape. `None` if that needs a copy.
    ///
    /// # Errors
    ///
    /// Fails if `shape` has another number of elements, or is too large for [`contiguous`](Self::contiguous).
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        let mut strides = Self::contiguous(shape)?.strides;
        ensure!(
            element_count(shape)? == self.len,
            "the shapes {:?} and {shape:?} differ in their number of elements",
            self.shape()
        );
        if self.is_empty() {
            return Self::new(shape, &strides, self.offset).map(Some);
        }

        // From the innermost out, each new axis is cut from a run of evenly spaced elements. When the run's
        // length is no multiple of the new axis's, the next old axis must start a new run or continue this one.
        let mut old_axes = self.axes().rev().filter(|&(len, _)| len != 1);
        let mut run_len = 1usize;
        let mut run_stride = 1isize;
        for (axis, &len) in shape.iter().enumerate().rev() {
            while !run_len.is_multiple_of(len) {
                let Some((old_len, old_stride)) = old_axes.next() else { return Ok(None) };
                if run_len == 1 {
                    run_stride = old_stride;
                } else if run_stride.checked_mul(run_len as isize) != Some(old_stride) {
                    return Ok(None);
                }
                run_len *= old_len;
            }
            // `run_len` elements of the run are left, `run_stride` apart. This axis takes a factor of `len` from them.
            strides[axis] = run_stride;
            run_len /= len;
            // After a run's last axis this stride is never stepped along, so it may wrap.
            run_stride = run_stride.wrapping_mul(len as isize);
        }
        Self::new(shape, &strides, self.offset).map(Some)
    }

    /// Each axis's length and stride, from the outermost in.
    #[inline]
    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The length of an axis, or an error if there is no such axis.
    pub(crate) fn axis_len(&self, axis: usize) -> Result<usize> {
        let len = self.shape.get(axis).copied();
        len.ok_or_else(|| invalid(format_args!("the shape {:?} has no axis {axis}", self.shape())))
    }

    /// The stride of an axis, or 0 if its length is below 2. The stride of such an axis is unchecked, so arithmetic on
    /// it could overflow.
    pub(crate) fn effective_stride(&self, axis: usize) -> isize {
        if self.shape[axis] > 1 { self.strides[axis] } else { 0 }
    }

    /// For each axis, whether `axes` lists it. Fails if an axis does not exist or is listed twice.
    pub(crate) fn axis_mask(&self, axes: &[usize]) -> Result<PerAxis<bool>> {
        let mut is_listed: PerAxis<bool> = smallvec![false; self.ndim()];
        for &axis in axes {
            self.axis_len(axis)?;
            ensure!(!is_listed[axis], "axis {axis} is listed twice in {axes:?}");
            is_listed[axis] = true;
        }
        Ok(is_listed)
    }

    /// The strides of [`broadcast`](Self::broadcast): 0 along each new axis, and each axis of length 1.
    pub(crate) fn broadcast_strides(&self, shape: &[usize]) -> Result<PerAxis<isize>> {
        let mut lined_up = self.shape.iter().rev().zip(shape.iter().rev());
        ensure!(
            self.ndim() <= shape.len() && lined_up.all(|(&own, &wanted)| own == wanted || own == 1),
            "the shape {:?} cannot be broadcast to {shape:?}",
            self.shape()
        );
        let mut strides: PerAxis<isize> = smallvec![0; shape.len() - self.ndim()];
        strides.extend(self.axes().map(|(len, stride)| if len == 1 { 0 } else { stride }));
        Ok(strides)
    }

    /// Whether no two elements share a position, by a sufficient test: each stride must be greater than the
    /// span of all the axes with smaller strides.
    #[doc(hidden)]
    pub fn __is_disjoint(&self) -> bool {
        if self.is_contiguous() {
            return true;
        }
        let mut axes: PerAxis<_> = self.axes().filter(|&(len, _)| len > 1).collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride.unsigned_abs());
        let mut span = 0;
        for (len, stride) in axes {
            if stride.unsigned_abs() <= span {
                return false;
            }
            span += (len - 1) * stride.unsigned_abs();
        }
        true
    }
}
