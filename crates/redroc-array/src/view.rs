//! The same elements, seen another way. Nothing here touches the GPU.

use ndarray::SliceInfoElem;
use redroc::Result;
use redroc_ops::Layout;

use crate::{ArrayBase, ArrayViewMut, Element, Storage, StorageMut, invalid};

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
    /// All of it.
    pub fn view(&self) -> ArrayBase<T, S::View<'_>> {
        self.lend(self.layout.clone())
    }

    /// What [`s!`](crate::s) picks, as in `ndarray`: a range or an index for each axis, and any new axes.
    pub fn slice(&self, picks: impl AsRef<[SliceInfoElem]>) -> Result<ArrayBase<T, S::View<'_>>> {
        self.view().into_slice(picks)
    }

    /// The elements at one index of an axis, without that axis.
    pub fn index_axis(&self, axis: usize, index: usize) -> Result<ArrayBase<T, S::View<'_>>> {
        Ok(self.lend(self.layout.index_axis(axis, index)?))
    }

    /// With a new axis of length 1, which becomes axis `axis`.
    #[doc(alias = "unsqueeze")]
    pub fn insert_axis(&self, axis: usize) -> Result<ArrayBase<T, S::View<'_>>> {
        Ok(self.lend(self.layout.insert_axis(axis)?))
    }

    /// With its axes in reverse order.
    #[doc(alias = "transpose")]
    #[must_use]
    pub fn t(&self) -> ArrayBase<T, S::View<'_>> {
        self.permute(Vec::from_iter((0..self.ndim()).rev())).expect("each axis is listed once")
    }

    /// With its axis `order[i]` as axis `i`.
    #[doc(alias = "permuted_axes")]
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<ArrayBase<T, S::View<'_>>> {
        self.view().into_permuted(order)
    }

    /// The same elements, in row-major order, in another shape.
    ///
    /// It fails if no strides can express that. Those of [`to_owned`](Self::to_owned) always can.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<ArrayBase<T, S::View<'_>>> {
        self.view().into_shape(shape)
    }

    /// Repeated to fill a shape: last axes line up, and one of length 1 stretches.
    pub fn broadcast(&self, shape: impl AsRef<[usize]>) -> Result<ArrayBase<T, S::View<'_>>> {
        Ok(self.lend(self.layout.broadcast(shape.as_ref())?))
    }

    /// Like [`slice`](Self::slice), but an owned array stays owned, and a mutable view mutable.
    #[doc(alias = "slice_move")]
    pub fn into_slice(mut self, picks: impl AsRef<[SliceInfoElem]>) -> Result<Self> {
        self.layout = sliced(&self.layout, picks.as_ref())?;
        Ok(self)
    }

    /// Like [`permute`](Self::permute), but an owned array stays owned, and a mutable view mutable.
    pub fn into_permuted(mut self, order: impl AsRef<[usize]>) -> Result<Self> {
        self.layout = self.layout.permute(order.as_ref())?;
        Ok(self)
    }

    /// Like [`reshape`](Self::reshape), but an owned array stays owned, and a mutable view mutable.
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

    pub(crate) fn lend(&self, layout: Layout) -> ArrayBase<T, S::View<'_>> {
        ArrayBase::new(self.buffer.lend(), layout, self.home.clone())
    }
}

/// # Mutable views
impl<T: Element, S: StorageMut<T>> ArrayBase<T, S> {
    /// All of it.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, T> {
        self.lend_mut(self.layout.clone())
    }

    /// Like [`slice`](Self::slice), to write.
    pub fn slice_mut(&mut self, picks: impl AsRef<[SliceInfoElem]>) -> Result<ArrayViewMut<'_, T>> {
        self.view_mut().into_slice(picks)
    }

    /// Like [`index_axis`](Self::index_axis), to write.
    pub fn index_axis_mut(&mut self, axis: usize, index: usize) -> Result<ArrayViewMut<'_, T>> {
        Ok(self.lend_mut(self.layout.index_axis(axis, index)?))
    }

    pub(crate) fn lend_mut(&mut self, layout: Layout) -> ArrayViewMut<'_, T> {
        ArrayBase::new(self.buffer.as_view_mut(), layout, self.home.clone())
    }
}

fn sliced(whole: &Layout, picks: &[SliceInfoElem]) -> Result<Layout> {
    let shape = whole.shape();
    let count = picks.iter().filter(|pick| !pick.is_new_axis()).count();
    if count != shape.len() {
        return Err(invalid(format_args!("the slice has {count} axes, but the shape {shape:?} has {}", shape.len())));
    }
    // From the last axis, so that those still to come keep their numbers.
    let mut layout = whole.clone();
    let mut axis = count;
    for pick in picks.iter().rev() {
        axis -= usize::from(!pick.is_new_axis());
        // A negative index counts from the end.
        let place = |index: isize, room: usize| {
            let place = if index < 0 { shape[axis].checked_add_signed(index) } else { Some(index as usize) };
            let outside = || invalid(format_args!("{pick} is not within axis {axis} of the shape {shape:?}"));
            place.filter(|&place| place < shape[axis] + room).ok_or_else(outside)
        };
        layout = match *pick {
            SliceInfoElem::NewAxis => layout.insert_axis(axis),
            SliceInfoElem::Index(index) => layout.index_axis(axis, place(index, 0)?),
            SliceInfoElem::Slice { start, end, step } => {
                let start = place(start, 1)?;
                let end = end.map_or(Ok(shape[axis]), |end| place(end, 1))?;
                layout.slice(axis, start..end.max(start), step)
            }
        }?;
    }
    Ok(layout)
}
