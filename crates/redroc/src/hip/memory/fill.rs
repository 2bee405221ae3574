//! Sets every element of a buffer, or of a rectangle in it, to one value.
//!
//! HIP repeats a pattern of up to four bytes. A longer one is written once, and then doubled by
//! copies until it fills the row, so a fill of any type needs no kernel and can be captured:
//!
//! ```text
//! A......  →  AA.....  →  AAAA...  →  AAAAAAA
//! ```
//!
//! A rectangle's first row is doubled into its other rows in the same way.

use std::ffi::c_void;
use std::sync::Arc;

use bytemuck::Pod;

use super::{Copy2d, DevicePtrMut, Rows};
use crate::Result;
use crate::hip::HipStream;

/// The sizes in bytes that HIP can repeat, the widest first.
const MEMSET_WIDTHS: [usize; 3] = [4, 2, 1];

/// One copy from the start of a buffer to the end of what is filled so far.
struct Doubling {
    /// Where the copy goes, which is also how much is filled.
    offset: usize,
    len: usize,
}

/// The copies that grow `filled` bytes or rows into `total`.
fn doublings(filled: usize, total: usize) -> impl Iterator<Item = Doubling> {
    std::iter::successors(Some(filled), |offset| offset.checked_mul(2))
        .take_while(move |&offset| offset < total)
        .map(move |offset| Doubling { offset, len: offset.min(total - offset) })
}

impl HipStream {
    /// Sets every byte to zero. It does not wait.
    ///
    /// # Errors
    ///
    /// As for [`fill`](Self::fill).
    pub fn memset_zeros<T: Pod>(self: &Arc<Self>, dst: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.fill(&mut dst.as_view_mut().reinterpret_mut::<u8>()?, 0)
    }

    /// Sets every element to `value`. It does not wait.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the buffer is out of this GPU's reach, and the
    /// [common errors](crate::hip#common-errors).
    pub fn fill<T: Pod>(self: &Arc<Self>, dst: &mut impl DevicePtrMut<T>, value: T) -> Result<()> {
        let len = dst.as_view().len();
        self.fill_2d(dst, Rows { width: len, height: 1, pitch: len }, value)
    }

    /// Sets every element of a rectangle to `value`. It does not wait.
    ///
    /// # Errors
    ///
    /// As for [`fill`](Self::fill), and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the pitch is less
    /// than the width or the rectangle does not fit in the buffer.
    pub fn fill_2d<T: Pod>(self: &Arc<Self>, dst: &mut impl DevicePtrMut<T>, rows: Rows, value: T) -> Result<()> {
        let dst = dst.as_view();
        // This checks the bounds. `width` and `pitch` are now in bytes, and an empty rectangle has a width of 0.
        let Rows { width, height, pitch } = rows.in_bytes::<T>("fill_2d: `dst`", dst.len())?;
        if width == 0 {
            return Ok(());
        }
        dst.span.block.check_reachable(self.context())?;
        // Claiming the buffer's allocation orders the stream after other streams' work on it, and locks the stream.
        let _queue = self.claim(&[dst.span.block])?;
        self.context().bind_to_thread()?;

        let start = dst.span.pointer();
        // SAFETY: the rectangle was checked against the block, which is claimed.
        unsafe { self.fill_row(start, width, bytemuck::bytes_of(&value)) }?;
        // One row is filled so far.
        for Doubling { offset: first_row, len: row_count } in doublings(1, height) {
            let shape = Copy2d { width, height: row_count, src_pitch: pitch, dst_pitch: pitch };
            // SAFETY: both sets of rows are inside the rectangle.
            unsafe { self.copy_rows(start.wrapping_byte_add(first_row * pitch), start, shape) }?;
        }
        Ok(())
    }

    /// Fills `bytes` with copies of `pattern`.
    ///
    /// # Safety
    ///
    /// `dst` must hold `bytes`, a multiple of the pattern's length, and be claimed.
    unsafe fn fill_row(&self, dst: *mut c_void, bytes: usize, pattern: &[u8]) -> Result<()> {
        let is_usable = |&width: &usize| pattern.len().is_multiple_of(width) && dst.addr().is_multiple_of(width);
        let usable_widths = || MEMSET_WIDTHS.into_iter().filter(is_usable);

        // A pattern that itself repeats a short word, as zero does, takes a single call.
        let repeats_every = |&width: &usize| pattern.chunks(width).all(|word| word == &pattern[..width]);
        if let Some(width) = usable_widths().find(repeats_every) {
            // SAFETY: the caller's promise.
            return unsafe { self.memset(dst, &pattern[..width], bytes / width) };
        }

        // Otherwise the first element is written one word at a time, and then doubled along the row.
        let width = usable_widths().next().unwrap_or(1);
        for (index, word) in pattern.chunks(width).enumerate() {
            // SAFETY: this is inside the first element.
            unsafe { self.memset(dst.wrapping_byte_add(index * width), word, 1) }?;
        }
        for Doubling { offset, len } in doublings(pattern.len(), bytes) {
            // SAFETY: both ranges are inside the row.
            unsafe { self.copy_bytes(dst.wrapping_byte_add(offset), dst, len) }?;
        }
        Ok(())
    }

    /// Writes `word` `count` times.
    ///
    /// # Safety
    ///
    /// `dst` must be aligned for `word`, which has one, two or four bytes, and hold `count` of them.
    unsafe fn memset(&self, dst: *mut c_void, word: &[u8], count: usize) -> Result<()> {
        match *word {
            // SAFETY: the caller's promise.
            [a, b, c, d] => unsafe {
                call!(hip::hipMemsetD32Async(dst, i32::from_ne_bytes([a, b, c, d]), count, self.as_raw()))
            },
            // SAFETY: as above.
            [a, b] => unsafe { call!(hip::hipMemsetD16Async(dst, u16::from_ne_bytes([a, b]), count, self.as_raw())) },
            // SAFETY: as above.
            _ => unsafe { call!(hip::hipMemsetD8Async(dst, word[0], count, self.as_raw())) },
        }
    }
}
