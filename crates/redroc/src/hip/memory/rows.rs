//! Copies rectangles of elements between buffers, or between a buffer and the host.
//!
//! A rectangle starts at its buffer's first element. Its rows are `pitch` apart, and the last one needs no padding:
//!
//! ```text
//! |<----- pitch ----->|
//! |<- width ->|
//! #############........
//! #############........    height = 3
//! #############
//! ```
//!
//! The public types count elements. `in_bytes` checks one against its buffer and converts it to bytes for HIP.

use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::Pod;
use redroc_sys::hip::hipMemcpyKind;

use super::{DevicePtr, DevicePtrMut};
use crate::hip::HipStream;
use crate::{Error, Result};

/// A rectangle at the start of a buffer, in elements. Slice the buffer to move its corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rows {
    /// The elements in each row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// From the start of one row to the start of the next; at least `width`.
    pub pitch: usize,
}

/// A rectangle to copy, in elements, from the start of one buffer to the start of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Copy2d {
    /// The elements in each row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// From one row of the source to the next; at least `width`.
    pub src_pitch: usize,
    /// From one row of the destination to the next; at least `width`.
    pub dst_pitch: usize,
}

impl Rows {
    /// Checks that the rectangle lies in a buffer of `len` elements, and gives it in bytes. An empty rectangle becomes
    /// all zeros. Errors call the buffer `name`.
    pub(super) fn in_bytes<T>(self, name: &str, len: usize) -> Result<Self> {
        let Self { width, height, pitch } = self;
        if pitch < width {
            return Err(Error::invalid(format!("{name} has rows of {width} elements, but a pitch of only {pitch}")));
        }
        if width == 0 || height == 0 || size_of::<T>() == 0 {
            return Ok(Self { width: 0, height: 0, pitch: 0 });
        }
        let needed = (height as u128 - 1) * pitch as u128 + width as u128;
        if needed > len as u128 {
            return Err(Error::invalid(format!(
                "{name} holds {len} elements, but {height} rows of {width} with pitch {pitch} need {needed}"
            )));
        }

        // A single row's pitch is unused. It may be anything, so converting it could overflow.
        let pitch = if height == 1 { width } else { pitch };
        Ok(Self { width: width * size_of::<T>(), height, pitch: pitch * size_of::<T>() })
    }
}

impl Copy2d {
    /// Checks the rectangle against both buffers, and gives it in bytes. Errors start with the function's name, `call`.
    fn in_bytes<T>(self, call: &str, src_len: usize, dst_len: usize) -> Result<Self> {
        let side = |name: &str, pitch: usize, len: usize| {
            Rows { width: self.width, height: self.height, pitch }
                .in_bytes::<T>(name, len)
                .map_err(|error| error.prefixed(call))
        };
        let src = side("`src`", self.src_pitch, src_len)?;
        let dst = side("`dst`", self.dst_pitch, dst_len)?;
        Ok(Self { width: src.width, height: src.height, src_pitch: src.pitch, dst_pitch: dst.pitch })
    }
}

impl HipStream {
    /// Copies a rectangle between two buffers. It does not wait.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a pitch is less than the width, if the rectangle does
    /// not fit on either side, or if a buffer is out of this GPU's reach. Also the
    /// [common errors](crate::hip#common-errors).
    pub fn memcpy_2d_dtod<T: Pod>(
        self: &Arc<Self>,
        src: &impl DevicePtr<T>,
        dst: &mut impl DevicePtrMut<T>,
        shape: Copy2d,
    ) -> Result<()> {
        let src = src.as_view();
        let dst = dst.as_view();
        let shape = shape.in_bytes::<T>("memcpy_2d_dtod", src.len(), dst.len())?;
        let blocks = [src.span.block, dst.span.block];
        for block in blocks {
            block.check_reachable(self.context())?;
        }
        // Claiming the buffers' allocations orders the stream after other streams' work on them, and locks it.
        let _queue = self.claim(&blocks)?;
        // SAFETY: the rectangle was checked against both blocks, which are claimed.
        unsafe { self.copy_rows(dst.span.pointer(), src.span.pointer(), shape) }
    }

    /// Copies a rectangle from the host. It returns once the copy is done.
    ///
    /// # Errors
    ///
    /// As for [`memcpy_2d_dtod`](Self::memcpy_2d_dtod) and [`synchronize`](Self::synchronize).
    pub fn memcpy_2d_htod<T: Pod>(
        self: &Arc<Self>,
        src: &[T],
        dst: &mut impl DevicePtrMut<T>,
        shape: Copy2d,
    ) -> Result<()> {
        let dst = dst.as_view();
        let shape = shape.in_bytes::<T>("memcpy_2d_htod", src.len(), dst.len())?;
        dst.span.block.check_reachable(self.context())?;
        // `copy_with_host` claims the block, runs the closure, and waits for the stream. It fails during a graph
        // capture.
        // SAFETY: the rectangle was checked against both sides, and the host's stays borrowed.
        self.copy_with_host(dst.span.block, || unsafe {
            self.copy_rows(dst.span.pointer(), src.as_ptr().cast(), shape)
        })
    }

    /// Copies a rectangle to the host. It returns once the copy is done.
    ///
    /// # Errors
    ///
    /// As for [`memcpy_2d_dtod`](Self::memcpy_2d_dtod) and [`synchronize`](Self::synchronize).
    pub fn memcpy_2d_dtoh<T: Pod>(
        self: &Arc<Self>,
        src: &impl DevicePtr<T>,
        dst: &mut [T],
        shape: Copy2d,
    ) -> Result<()> {
        let src = src.as_view();
        let shape = shape.in_bytes::<T>("memcpy_2d_dtoh", src.len(), dst.len())?;
        src.span.block.check_reachable(self.context())?;
        // SAFETY: as for `memcpy_2d_htod`, and any bytes are a valid `T`.
        self.copy_with_host(src.span.block, || unsafe {
            self.copy_rows(dst.as_mut_ptr().cast(), src.span.pointer(), shape)
        })
    }

    /// Enqueues the copy of a rectangle.
    ///
    /// # Safety
    ///
    /// As for `copy_bytes`, with `shape` in bytes.
    pub(super) unsafe fn copy_rows(&self, dst: *mut c_void, src: *const c_void, shape: Copy2d) -> Result<()> {
        let Copy2d { width, height, src_pitch, dst_pitch } = shape;
        if height <= 1 || (src_pitch == width && dst_pitch == width) {
            // SAFETY: the rows are contiguous on both sides.
            return unsafe { self.copy_bytes(dst, src, width * height) };
        }
        self.context().bind_to_thread()?;
        // SAFETY: the caller's promise.
        unsafe {
            call!(hip::hipMemcpy2DAsync(
                dst,
                dst_pitch,
                src,
                src_pitch,
                width,
                height,
                hipMemcpyKind::hipMemcpyDefault,
                self.as_raw()
            ))
        }
    }
}
