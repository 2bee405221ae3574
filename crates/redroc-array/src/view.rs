//! Makes views of GPU arrays: the same elements, sliced, permuted, reshaped or broadcast.
//!
//! Each method derives a new [`Layout`], and pairs it with the same buffer. Nothing here touches the GPU. The `into_`
//! forms replace the layout of the array itself, and so keep its kind of storage.

use ndarray::SliceInfoElem;
use redroc::Result;
use redroc_ops::Layout;

use crate::{ArrayBase, ArrayViewMut, Element, Storage, StorageMut, ensure, invalid};

/// # Views
///
/// Each gives an [`ArrayView`](crate::ArrayView), and copies nothing.
///
/// ```
/// # use redroc_array::{Array, s};
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let mut a = Array::arange(&stream, 0, 12, 1)?.into_shape([3, 4])?;
/// a.slice_mut(s![-1, ..])?.fill(0)?;
/// let corners = a.slice(s![..;2, ..;-3])?.t();
/// assert_eq!(corners.to_vec()?, [3, 0, 0, 0]);
/// # Ok::<(), redroc::Error>(())
/// ```
impl<T: Element, S: Storage<T>> ArrayBase<T, S> {
    /// The whole array.
    pub fn view(&self) -> ArrayBase<T, S::View<'_>> {
        self.view_with(self.layout.clone())
    }

    /// What [`s!`](crate::s) picks, as in `ndarray`: a range or an index for each axis, and any new axes.
    ///
    /// # Errors
    ///
    /// Fails unless `picks` has one range or index for each axis, each within its axis, and no step is 0.
    pub fn slice(&self, picks: impl AsRef<[SliceInfoElem]>) -> Result<ArrayBase<T, S::View<'_>>> {
        self.view().into_slice(picks)
    }

    /// The elements at one index of an axis, without that axis.
    ///
    /// # Errors
    ///
    /// Fails if there is no such axis, or if the index is past its end.
    pub fn index_axis(&self, axis: usize, index: usize) -> Result<ArrayBase<T, S::View<'_>>> {
        Ok(self.view_with(self.layout.index_axis(axis, index)?))
    }

    /// A view with a new axis of length 1, which becomes axis `axis`.
    ///
    /// # Errors
    ///
    /// Fails if `axis` is greater than the number of axes.
    #[doc(alias = "unsqueeze")]
    pub fn insert_axis(&self, axis: usize) -> Result<ArrayBase<T, S::View<'_>>> {
        Ok(self.view_with(self.layout.insert_axis(axis)?))
    }

    /// A view with the axes in reverse order.
    #[doc(alias = "transpose")]
    #[must_use]
    pub fn t(&self) -> ArrayBase<T, S::View<'_>> {
        let reversed = Vec::from_iter((0..self.ndim()).rev());
        self.permute(reversed).expect("each axis is listed once")
    }

    /// A view whose axis `i` is this array's axis `order[i]`.
    ///
    /// # Errors
    ///
    /// Fails unless `order` lists every axis exactly once.
    #[doc(alias = "permuted_axes")]
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<ArrayBase<T, S::View<'_>>> {
        self.view().into_permuted(order)
    }

    /// The same elements, in row-major order, in another shape.
    ///
    /// # Errors
    ///
    /// Fails if the shape has another number of elements, or if no strides can express the result. The latter never
    /// happens to a copy from [`to_owned`](Self::to_owned).
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<ArrayBase<T, S::View<'_>>> {
        self.view().into_shape(shape)
    }

    /// Repeated to fill a shape: last axes line up, and one of length 1 stretches.
    ///
    /// # Errors
    ///
    /// Fails if `shape` has fewer axes, differs along an axis whose length here is not 1, or has more than
    /// `isize::MAX` elements.
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<ArrayBase<T, S::View<'_>>> {
        Ok(self.view_with(self.layout.broadcast(shape.as_ref())?))
    }

    /// Like [`slice`](Self::slice), but an owned array stays owned, and a mutable view mutable.
    ///
    /// # Errors
    ///
    /// Fails as [`slice`](Self::slice) does.
    #[doc(alias = "slice_move")]
    pub fn into_slice(mut self, picks: impl AsRef<[SliceInfoElem]>) -> Result<Self> {
        self.layout = sliced(&self.layout, picks.as_ref())?;
        Ok(self)
    }

    /// Like [`permute`](Self::permute), but an owned array stays owned, and a mutable view mutable.
    ///
    /// # Errors
    ///
    /// Fails as [`permute`](Self::permute) does.
    pub fn into_permuted(mut self, order: impl AsRef<[usize]>) -> Result<Self> {
        self.layout = self.layout.permute(order.as_ref())?;
        Ok(self)
    }

    /// Like [`reshape`](Self::reshape), but an owned array stays owned, and a mutable view mutable.
    ///
    /// # Errors
    ///
    /// Fails as [`reshape`](Self::reshape) does.
    pub fn into_shape(mut self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        let old = self.shape();
        let strides = self.strides();
        self.layout = self.layout.reshape(shape)?.ok_or_else(|| {
            invalid(format_args!(
                "the shape {old:?} with strides {strides:?} cannot be seen as {shape:?}; copy it first with `to_owned`"
            ))
        })?;
        Ok(self)
    }

    /// A view of the same buffer under another layout.
    pub(crate) fn view_with(&self, layout: Layout) -> ArrayBase<T, S::View<'_>> {
        ArrayBase::new(self.buffer.lend(), layout, self.state.clone())
    }
}

/// # Mutable views
impl<T: Element, S: StorageMut<T>> ArrayBase<T, S> {
    /// The whole array.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T> {
        self.view_mut_with(self.layout.clone())
    }

    /// Like [`slice`](Self::slice), to write.
    ///
    /// # Errors
    ///
    /// Fails as [`slice`](Self::slice) does.
    pub fn slice_mut(&mut self, picks: impl AsRef<[SliceInfoElem]>) -> Result<ArrayViewMut<'_, T>> {
        self.view_mut().into_slice(picks)
    }

    /// Like [`index_axis`](Self::index_axis), to write.
    ///
    /// # Errors
    ///
    /// Fails as [`index_axis`](Self::index_axis) does.
    pub fn index_axis_mut(&mut self, axis: usize, index: usize) -> Result<ArrayViewMut<'_, T>> {
        Ok(self.view_mut_with(self.layout.index_axis(axis, index)?))
    }

    /// A mutable view of the same buffer under another layout.
    pub(crate) fn view_mut_with(&mut self, layout: Layout) -> ArrayViewMut<'_, T> {
        ArrayBase::new(self.buffer.as_view_mut(), layout, self.state.clone())
    }
}

/// Applies the picks of an [`s!`](crate::s) to a layout.
fn sliced(whole: &Layout, picks: &[SliceInfoElem]) -> Result<Layout> {
    let shape = whole.shape();
    let picked_axes = picks.iter().filter(|pick| !pick.is_new_axis()).count();
    ensure!(
        picked_axes == shape.len(),
        "the slice has {picked_axes} axes, but the shape {shape:?} has {}",
        shape.len()
    );

    // Picks add and remove axes. Going from the last, the axes that are still to come keep their numbers.
    let mut layout = whole.clone();
    let mut axis = shape.len();
    for pick in picks.iter().rev() {
        if !pick.is_new_axis() {
            axis -= 1;
        }
        let outside = || invalid(format_args!("{pick} is not within axis {axis} of the shape {shape:?}"));
        layout = match *pick {
            SliceInfoElem::NewAxis => layout.insert_axis(axis)?,
            SliceInfoElem::Index(index) => {
                let len = shape[axis];
                let index = resolve_bound(index, len).filter(|&index| index < len).ok_or_else(outside)?;
                layout.index_axis(axis, index)?
            }
            SliceInfoElem::Slice { start, end, step } => {
                let len = shape[axis];
                let start = resolve_bound(start, len).ok_or_else(outside)?;
                let end = match end {
                    Some(end) => resolve_bound(end, len).ok_or_else(outside)?,
                    None => len,
                };
                // As in `ndarray`, a range that ends before it starts is empty.
                layout.slice(axis, start..end.max(start), step)?
            }
        };
    }
    Ok(layout)
}

/// The position in `0..=len` that an index stands for, if any. A negative index counts from the end.
fn resolve_bound(index: isize, len: usize) -> Option<usize> {
    let position = if index < 0 { len.checked_add_signed(index)? } else { index as usize };
    (position <= len).then_some(position)
}
