//! The traits that cudarc's GPU buffers and their views share, and the [`Region`] of memory behind each.
//!
//! Copies, launches and matrix products are generic over these traits, and learn an address through
//! the sealed [`Located`](sealed::Located). `slice.rs` has the three types that implement them.

use std::marker::PhantomData;
use std::sync::Arc;

use redroc::hip::DeviceAddress;
use redroc_fusion::Use;

use super::{CudaStream, caller, sys};

/// The memory from the start of a buffer or a view to the end of its allocation.
#[derive(Clone, Copy)]
pub struct Region {
    /// A handle of the stream's queue, and no real address.
    pub(super) address: DeviceAddress,
    /// The bytes from `address` to the end of the allocation. Arguments are checked against this, and
    /// not against a view's length, because candle's strided copies read past the end of the view that they pass.
    pub(super) room: usize,
}

impl Region {
    /// The region of a *lost* buffer: one whose allocation failed in a call that cannot return an error.
    pub(super) const LOST: Self = Self { address: DeviceAddress::NULL, room: 0 };

    /// Checks that there is room for `len` elements. A buffer's own length always fits, unless the buffer is lost.
    #[inline]
    pub(super) fn check_holds<T>(self, len: usize) -> candle_kernels::Result<()> {
        if len * size_of::<T>() > self.room {
            return Err("the buffer has no memory, since allocating it failed".into());
        }
        Ok(())
    }
}

/// In cudarc, dropping this guard orders other streams after the work on a buffer. Here it does
/// nothing, since a GPU has only one stream.
#[derive(Debug, Default)]
pub struct SyncOnDrop<'a>(PhantomData<&'a ()>);

/// Unsafe code trusts the region that a buffer reports, so only this crate's types may be buffers.
pub(super) mod sealed {
    pub trait Located<T> {
        /// Where the elements are on the GPU. If they are still only on the host, this uploads them.
        fn region(&self) -> &super::Region;
    }

    pub trait Writable {
        /// Must be called before the GPU writes the elements. It discards any copy of them on the host.
        fn will_write(&mut self) {}
    }
}

/// A buffer or a view. It cannot be implemented outside this crate.
pub trait DeviceSlice<T>: sealed::Located<T> {
    /// The number of elements.
    fn len(&self) -> usize;

    /// Whether it has no elements.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The stream of the GPU that holds the elements.
    fn stream(&self) -> &Arc<CudaStream>;
}

/// A buffer that a GPU can read.
pub trait DevicePtr<T>: DeviceSlice<T> {
    /// The address of the first element, for work on `stream`.
    ///
    /// The buffer's pending work is launched, and it keeps this address from then on. Writes to it are no longer
    /// deferred.
    ///
    /// If the stream is another GPU's, or the buffer has no memory, the address is null, and the
    /// stream reports a [late error](super#late-errors).
    #[inline]
    #[track_caller]
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        (stream.address_or_null(self, exposure(Use::Unknown)), SyncOnDrop::default())
    }
}

/// A buffer that a GPU may also write.
pub trait DevicePtrMut<T>: DeviceSlice<T> + sealed::Writable {
    /// Like [`DevicePtr::device_ptr`], for work that writes.
    #[inline]
    #[track_caller]
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.will_write();
        (stream.address_or_null(self, exposure(Use::Write)), SyncOnDrop::default())
    }
}

/// What the caller does with a real address, or `None` if a handle will do for it.
#[inline]
#[track_caller]
fn exposure(intent: Use) -> Option<Use> {
    (!caller::is_candle()).then_some(intent)
}
