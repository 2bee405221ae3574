//! Copies whole buffers to, from and between GPUs. In the names, `h` is the host and `d` the device, so `htod` is an
//! upload.
//!
//! A copy between two buffers is only enqueued, since both keep their memory until it is done. A copy to or from a
//! Rust slice waits before it returns, since nothing keeps the slice borrowed afterwards.

use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::Pod;
use redroc_sys::hip::hipMemcpyKind;

use super::host::host_vec;
use super::{Block, DevicePtr, DevicePtrMut, HipSlice};
use crate::hip::{HipStream, Pending};
use crate::{Error, Result};

fn check_lengths(call: &str, src_len: usize, dst_len: usize) -> Result<()> {
    if src_len == dst_len {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{call}: the source has {src_len} elements and the destination {dst_len}; slice the longer one"
    )))
}

impl HipStream {
    /// Copies host data into a new buffer. It returns once the copy is done.
    ///
    /// # Errors
    ///
    /// As for [`alloc_zeros`](Self::alloc_zeros) and [`synchronize`](Self::synchronize).
    pub fn clone_htod<T: Pod>(self: &Arc<Self>, src: &[T]) -> Result<HipSlice<T>> {
        let mut dst = self.uninitialised(src.len())?;
        self.memcpy_htod(src, &mut dst)?;
        Ok(dst)
    }

    /// Copies a buffer into a new vector, after the work on it so far.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the host has no room for the vector, and otherwise as for
    /// [`synchronize`](Self::synchronize).
    pub fn clone_dtoh<T: Pod>(self: &Arc<Self>, src: &impl DevicePtr<T>) -> Result<Vec<T>> {
        let mut dst = host_vec(src.as_view().len())?;
        self.memcpy_dtoh(src, &mut dst)?;
        Ok(dst)
    }

    /// Copies a buffer, of any GPU, into a new one on this stream's GPU. It does not wait.
    ///
    /// # Errors
    ///
    /// As for [`alloc_zeros`](Self::alloc_zeros).
    pub fn clone_dtod<T: Pod>(self: &Arc<Self>, src: &impl DevicePtr<T>) -> Result<HipSlice<T>> {
        let dst = self.uninitialised(src.as_view().len())?;
        // During a graph capture the copy is only recorded, so `initialise` then also zeroes the new buffer at once.
        self.initialise(dst, |dst| self.memcpy_dtod(src, dst))
    }

    /// Copies host data into a buffer of the same length. It returns once the copy is done.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the lengths differ, and otherwise as for
    /// [`synchronize`](Self::synchronize).
    pub fn memcpy_htod<T: Pod>(self: &Arc<Self>, src: &[T], dst: &mut impl DevicePtrMut<T>) -> Result<()> {
        let dst = dst.as_view();
        check_lengths("memcpy_htod", src.len(), dst.len())?;
        // SAFETY: both sides hold this many bytes, and the host's stay borrowed until the copy is done.
        self.copy_with_host(dst.span.block, || unsafe {
            self.copy_bytes(dst.span.pointer(), src.as_ptr().cast(), dst.span.bytes)
        })
    }

    /// Copies a buffer into a host slice of the same length. It returns once the copy is done.
    ///
    /// # Errors
    ///
    /// As for [`memcpy_htod`](Self::memcpy_htod).
    pub fn memcpy_dtoh<T: Pod>(self: &Arc<Self>, src: &impl DevicePtr<T>, dst: &mut [T]) -> Result<()> {
        let src = src.as_view();
        check_lengths("memcpy_dtoh", src.len(), dst.len())?;
        // SAFETY: as for `memcpy_htod`, and any bytes are a valid `T`.
        self.copy_with_host(src.span.block, || unsafe {
            self.copy_bytes(dst.as_mut_ptr().cast(), src.span.pointer(), src.span.bytes)
        })
    }

    /// Copies between two buffers of the same length. It does not wait.
    ///
    /// Either may be on another GPU, or be a [`HipHostSlice`](super::HipHostSlice).
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the lengths differ, and the
    /// [common errors](crate::hip#common-errors).
    pub fn memcpy_dtod<T: Pod>(
        self: &Arc<Self>,
        src: &impl DevicePtr<T>,
        dst: &mut impl DevicePtrMut<T>,
    ) -> Result<()> {
        let src = src.as_view();
        let dst = dst.as_view();
        check_lengths("memcpy_dtod", src.len(), dst.len())?;
        // Claiming the buffers' allocations orders the stream after other streams' work on them, and locks it.
        let _queue = self.claim(&[src.span.block, dst.span.block])?;
        // SAFETY: both blocks hold this many bytes, and are claimed.
        unsafe { self.copy_bytes(dst.span.pointer(), src.span.pointer(), dst.span.bytes) }
    }

    /// [`memcpy_dtod`](Self::memcpy_dtod), with a future for its end. This is how to upload or
    /// download without blocking: one side is a [`HipHostSlice`](super::HipHostSlice), whose memory
    /// outlasts the copy whatever becomes of the buffer or the future.
    ///
    /// # Errors
    ///
    /// As for `memcpy_dtod`, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while the stream is capturing.
    pub fn memcpy_async<T: Pod>(
        self: &Arc<Self>,
        src: &impl DevicePtr<T>,
        dst: &mut impl DevicePtrMut<T>,
    ) -> Result<Pending> {
        self.outside_capture("awaiting a copy", || {
            self.memcpy_dtod(src, dst)?;
            self.completion()
        })
    }

    /// Has `copy` enqueue a copy between a buffer's allocation and a Rust slice, under the stream's lock, and waits for
    /// it.
    pub(super) fn copy_with_host(
        self: &Arc<Self>,
        block: &Arc<Block>,
        copy: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let queue = self.claim(&[block])?;
        queue.refuse_in_capture("copying to or from ordinary host memory")?;
        let enqueued = copy();
        drop(queue);

        // The wait follows a failure too, in case part of the copy is under way. If another thread has begun a graph
        // capture since, this does not wait, and need not: a capture waits for the stream before it begins.
        self.wait_until_idle()?;
        enqueued?;
        // Reports an earlier kernel's or callback's panic, as `synchronize` would.
        self.take_failure()
    }

    /// Enqueues a copy. HIP tells from the addresses where each side is.
    ///
    /// # Safety
    ///
    /// Both sides must hold `bytes` until the copy is done, and this stream's lock must be held.
    pub(super) unsafe fn copy_bytes(&self, dst: *mut c_void, src: *const c_void, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        self.context().bind_to_thread()?;
        // SAFETY: the caller's promise.
        unsafe { call!(hip::hipMemcpyAsync(dst, src, bytes, hipMemcpyKind::hipMemcpyDefault, self.as_raw())) }
    }
}
