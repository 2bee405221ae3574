//! Borrowed parts of GPU buffers, and the traits through which calls take any buffer.
//!
//! A [`HipView`] is a [`Span`] of bytes with an element type. Every way to make one checks its bounds, so unsafe code
//! may trust a view's length. [`HipViewMut`] wraps a view that came from a mutable borrow. Calls take
//! [`DevicePtr`] or [`DevicePtrMut`], and start by turning the buffer into a view.

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;

use super::block::Block;
use crate::hip::HipStream;
use crate::{Error, Result};

/// A raw address in GPU memory, for use beside other crates. A kernel takes it for a pointer.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceAddress(pub usize);

impl DeviceAddress {
    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// As the pointer that ROCm's C functions take.
    pub fn as_ptr<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

impl fmt::Debug for DeviceAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceAddress({:#x})", self.0)
    }
}

/// Bytes that are known to lie inside a *block*, the allocation behind a buffer.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(in crate::hip) block: &'a Arc<Block>,
    /// The address of the first byte, not an offset into the block.
    pub(in crate::hip) address: usize,
    pub(in crate::hip) bytes: usize,
}

impl Span<'_> {
    pub(in crate::hip) fn pointer(&self) -> *mut c_void {
        DeviceAddress(self.address).as_ptr()
    }
}

pub(super) mod sealed {
    /// Unsafe code trusts the lengths that buffers report, so only this crate's may be buffers.
    /// Without the parameter, another crate could fill it with a type of its own.
    pub trait Sealed<T> {}
    /// Likewise, only this crate says which buffers may be written.
    pub trait Writable {}
}

/// A buffer that a GPU can read: a [`HipSlice`](super::HipSlice), a view, or a
/// [`HipHostSlice`](super::HipHostSlice). It cannot be implemented outside this crate.
pub trait DevicePtr<T: Pod>: sealed::Sealed<T> {
    /// The whole buffer, as a view.
    fn as_view(&self) -> HipView<'_, T>;

    /// The buffer's address, for raw work on `stream`, which is first ordered after the buffer's
    /// earlier work.
    ///
    /// What is enqueued there before this crate next uses or drops the buffer counts as work on it.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    fn device_ptr(&self, stream: &Arc<HipStream>) -> Result<DeviceAddress> {
        let span = self.as_view().span;
        // This orders `stream` after other streams' work on the block, and makes it the block's last stream.
        let _queue = stream.claim(&[span.block])?;
        Ok(DeviceAddress(span.address))
    }
}

/// A buffer that a GPU may also write.
pub trait DevicePtrMut<T: Pod>: DevicePtr<T> + sealed::Writable {
    /// The whole buffer, as a mutable view.
    fn as_view_mut(&mut self) -> HipViewMut<'_, T> {
        HipViewMut(self.as_view())
    }
}

/// Part of a buffer, to read.
pub struct HipView<'a, T> {
    pub(crate) span: Span<'a>,
    len: usize,
    element: PhantomData<T>,
}

/// Part of a buffer, to read or write.
pub struct HipViewMut<'a, T>(pub(crate) HipView<'a, T>);

impl<'a, T: Pod> HipView<'a, T> {
    /// The same elements, to write. Internal: `redroc-ops` keeps its outputs as shared views.
    ///
    /// # Safety
    ///
    /// The view must come from a buffer that is borrowed exclusively for as long.
    #[doc(hidden)]
    pub unsafe fn __assume_exclusive(self) -> HipViewMut<'a, T> {
        HipViewMut(self)
    }

    /// A view of the first `len` elements of a block, which must hold that many.
    pub(super) fn whole(block: &'a Arc<Block>, len: usize) -> Self {
        Self { span: Span { block, address: block.address, bytes: len * size_of::<T>() }, len, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where it starts, for a look at its alignment. This orders nothing: for raw work on the
    /// elements, use [`DevicePtr::device_ptr`].
    pub fn address(&self) -> DeviceAddress {
        DeviceAddress(self.span.address)
    }

    /// A view of some of the elements.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the range is reversed or goes beyond the end.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<HipView<'a, T>> {
        // In `u128`, adding one to a bound cannot overflow.
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&start) => start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            return Err(Error::invalid(format!(
                "the range {start}..{end} is not within a buffer of {} elements",
                self.len
            )));
        }

        let address = self.span.address + start as usize * size_of::<T>();
        let len = (end - start) as usize;
        Ok(Self { span: Span { address, bytes: len * size_of::<T>(), ..self.span }, len, element: PhantomData })
    }

    /// The same bytes as elements of another type, whose size and alignment they must suit.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the bytes are not a whole number of `U`, if their
    /// address is not aligned for `U`, or if `U` has no size.
    #[doc(alias = "cast", alias = "transmute")]
    pub fn reinterpret<U: Pod>(&self) -> Result<HipView<'a, U>> {
        let Span { address, bytes, .. } = self.span;
        let size = size_of::<U>();
        if size == 0 || !bytes.is_multiple_of(size) || !address.is_multiple_of(align_of::<U>()) {
            let name = std::any::type_name::<U>();
            return Err(Error::invalid(format!("{bytes} bytes at {address:#x} are no whole, aligned run of `{name}`")));
        }
        Ok(HipView { span: self.span, len: bytes / size, element: PhantomData })
    }
}

/// Defines the methods that `HipSlice`, `HipHostSlice` and `HipViewMut` share, in terms of `DevicePtr::as_view`.
macro_rules! mutable_buffer_methods {
    () => {
        /// The number of elements.
        pub fn len(&self) -> usize {
            self.as_view().len()
        }

        /// Whether it has no elements.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// A view of some of the elements.
        ///
        /// # Errors
        ///
        /// As for [`HipView::slice`].
        pub fn slice(&self, range: impl std::ops::RangeBounds<usize>) -> Result<HipView<'_, T>> {
            self.as_view().slice(range)
        }

        /// A mutable view of some of the elements.
        ///
        /// # Errors
        ///
        /// As for [`HipView::slice`].
        pub fn slice_mut(&mut self, range: impl std::ops::RangeBounds<usize>) -> Result<HipViewMut<'_, T>> {
            self.slice(range).map(HipViewMut)
        }

        /// Mutable views of the elements before `middle`, and of the rest.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `middle` is greater than the length.
        pub fn split_at_mut(&mut self, middle: usize) -> Result<(HipViewMut<'_, T>, HipViewMut<'_, T>)> {
            Ok((HipViewMut(self.slice(..middle)?), HipViewMut(self.slice(middle..)?)))
        }

        /// The same bytes as elements of another type, whose size and alignment they must suit.
        ///
        /// # Errors
        ///
        /// As for [`HipView::reinterpret`].
        #[doc(alias = "cast", alias = "transmute")]
        pub fn reinterpret<U: Pod>(&self) -> Result<HipView<'_, U>> {
            self.as_view().reinterpret()
        }

        /// Like [`reinterpret`](Self::reinterpret), to write.
        ///
        /// # Errors
        ///
        /// As for [`HipView::reinterpret`].
        pub fn reinterpret_mut<U: Pod>(&mut self) -> Result<HipViewMut<'_, U>> {
            self.reinterpret().map(HipViewMut)
        }
    };
}
pub(super) use mutable_buffer_methods;

impl<T: Pod> HipViewMut<'_, T> {
    mutable_buffer_methods!();
}

impl<T> Clone for HipView<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for HipView<'_, T> {}
impl<T> sealed::Sealed<T> for HipView<'_, T> {}
impl<T> sealed::Sealed<T> for HipViewMut<'_, T> {}
impl<T> sealed::Writable for HipViewMut<'_, T> {}

impl<T: Pod> DevicePtr<T> for HipView<'_, T> {
    fn as_view(&self) -> HipView<'_, T> {
        *self
    }
}

impl<T: Pod> DevicePtr<T> for HipViewMut<'_, T> {
    fn as_view(&self) -> HipView<'_, T> {
        self.0
    }
}

impl<T: Pod> DevicePtrMut<T> for HipViewMut<'_, T> {}

impl<T> HipView<'_, T> {
    /// Formats the view for the `Debug` of the buffer type `name`.
    pub(super) fn debug(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{name}([{}; {}] at {:#x})", std::any::type_name::<T>(), self.len, self.span.address)
    }
}

impl<T> fmt::Debug for HipView<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.debug("HipView", f)
    }
}

impl<T> fmt::Debug for HipViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.debug("HipViewMut", f)
    }
}
