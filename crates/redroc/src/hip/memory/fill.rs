//! Sets buffers to one value.
//!
//! HIP repeats a pattern of up to four bytes. A longer one is written once, and then doubled by
//! copies until it fills the buffer, so a fill of any type needs no kernel and can be captured.

use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::Pod;

use super::{Copy2d, DevicePtrMut, Rows};
use crate::Result;
use crate::hip::HipStream;

/// Where each copy starts and how much it takes, to grow `done` units into `total`.
fn doublings(done: usize, total: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = std::iter::successors(Some(done), |done| done.checked_mul(2)).take_while(move |&done| done < total);
    starts.map(move |done| (done, done.min(total - done)))
}

impl HipStream {
    /// Sets every byte to zero. It does not wait.
    pub fn memset_zeros<T: Pod>(self: &Arc<Self>, dst: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.fill(&mut dst.as_view_mut().reinterpret_mut::<u8>()?, 0)
    }

    /// Sets every element to `value`. It does not wait.
    pub fn fill<T: Pod>(self: &Arc<Self>, dst: &mut impl DevicePtrMut<T>, value: T) -> Result<()> {
        let len = dst.as_view().len();
        self.fill_2d(dst, Rows { width: len, height: 1, pitch: len }, value)
    }

    /// Sets every element of a rectangle to `value`. It does not wait.
    pub fn fill_2d<T: Pod>(self: &Arc<Self>, dst: &mut impl DevicePtrMut<T>, rows: Rows, value: T) -> Result<()> {
        let dst = dst.as_view();
        let Rows { width, height, pitch } = rows.in_bytes::<T>("fill_2d: `dst`", dst.len())?;
        if width == 0 {
            return Ok(());
        }
        dst.span.block.check_reachable(self.context())?;
        let _queue = self.claim(&[dst.span.block])?;
        self.context().bind_to_thread()?;

        let start = dst.span.pointer();
        // SAFETY: the rectangle was checked against the block, which is claimed.
        unsafe { self.fill_row(start, width, bytemuck::bytes_of(&value)) }?;
        doublings(1, height).try_for_each(|(done, height)| {
            // SAFETY: both sets of rows are inside the rectangle.
            unsafe {
                self.copy_rows(
                    start.wrapping_byte_add(done * pitch),
                    start,
                    Copy2d { width, height, src_pitch: pitch, dst_pitch: pitch },
                )
            }
        })
    }

    /// # Safety
    ///
    /// `dst` must hold `bytes`, a multiple of the pattern's length, and be claimed.
    unsafe fn fill_row(&self, dst: *mut c_void, bytes: usize, pattern: &[u8]) -> Result<()> {
        let fits = |unit: &usize| pattern.len().is_multiple_of(*unit) && dst.addr().is_multiple_of(*unit);
        let units = || [4, 2, 1].into_iter().filter(fits);
        if let Some(unit) = units().find(|&unit| pattern.chunks(unit).all(|part| part == &pattern[..unit])) {
            // SAFETY: the caller's promise.
            return unsafe { self.repeat(dst, &pattern[..unit], bytes / unit) };
        }
        let unit = units().next().unwrap_or(1);
        for (index, part) in pattern.chunks(unit).enumerate() {
            // SAFETY: this is inside the first element.
            unsafe { self.repeat(dst.wrapping_byte_add(index * unit), part, 1) }?;
        }
        // SAFETY: both ranges are inside the row.
        doublings(pattern.len(), bytes)
            .try_for_each(|(done, more)| unsafe { self.copy_bytes(dst.wrapping_byte_add(done), dst, more) })
    }

    /// # Safety
    ///
    /// `dst` must be aligned for `unit`, which has one, two or four bytes, and hold `count` of them.
    unsafe fn repeat(&self, dst: *mut c_void, unit: &[u8], count: usize) -> Result<()> {
        match *unit {
            // SAFETY: the caller's promise.
            [a, b, c, d] => unsafe {
                call!(hip::hipMemsetD32Async(dst, i32::from_ne_bytes([a, b, c, d]), count, self.as_raw()))
            },
            // SAFETY: as above.
            [a, b] => unsafe { call!(hip::hipMemsetD16Async(dst, u16::from_ne_bytes([a, b]), count, self.as_raw())) },
            // SAFETY: as above.
            _ => unsafe { call!(hip::hipMemsetD8Async(dst, unit[0], count, self.as_raw())) },
        }
    }
}
