//! Moves bytes to and from memory that other threads use at the same time.
//!
//! On hardware, no other thread sees part of an aligned 8-byte piece of an access, and RCCL's protocols rely
//! on that. The compiler may split a plain copy into words, so each such piece is an atomic move here.
//!
//! ```text
//! 16 bytes at 8n       |    8    |    8    |
//! 16 bytes at 8n + 4        |  4 |    8    |  4 |
//! ```

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// How one piece of an access is moved.
#[derive(Clone, Copy)]
enum Piece {
    /// Eight aligned bytes.
    Double,
    /// Four aligned bytes.
    Word,
    /// An access of up to four bytes, which is a single move anyway, or bytes that are not aligned.
    Plain,
}

/// Calls `visit` with each piece of `len` bytes at `address`. With a constant length, no loop remains.
#[inline(always)]
fn each_piece(address: usize, len: usize, mut visit: impl FnMut(Piece, Range<usize>)) {
    if len <= 4 || !address.is_multiple_of(4) {
        visit(Piece::Plain, 0..len);
    } else if address.is_multiple_of(8) {
        each_aligned_piece(0..len, &mut visit);
    } else {
        visit(Piece::Word, 0..4);
        each_aligned_piece(4..len, &mut visit);
    }
}

/// For bytes that start at a multiple of 8.
#[inline(always)]
fn each_aligned_piece(bytes: Range<usize>, visit: &mut impl FnMut(Piece, Range<usize>)) {
    let mut next = bytes.start;
    while next + 8 <= bytes.end {
        visit(Piece::Double, next..next + 8);
        next += 8;
    }
    if next + 4 <= bytes.end {
        visit(Piece::Word, next..next + 4);
        next += 4;
    }
    if next < bytes.end {
        visit(Piece::Plain, next..bytes.end);
    }
}

/// Fills `bytes` from memory.
///
/// # Safety
///
/// That many bytes at `from` must be readable and writable.
#[inline(always)]
pub(super) unsafe fn read(from: *mut u8, bytes: &mut [u8]) {
    each_piece(
        from.addr(),
        bytes.len(),
        #[inline(always)]
        |piece, range| {
            let source = from.wrapping_add(range.start);
            let part = &mut bytes[range];
            // SAFETY: the piece is among the caller's bytes, and `each_piece` has checked its alignment.
            unsafe {
                match piece {
                    Piece::Double => {
                        part.copy_from_slice(&AtomicU64::from_ptr(source.cast()).load(Relaxed).to_ne_bytes())
                    }
                    Piece::Word => {
                        part.copy_from_slice(&AtomicU32::from_ptr(source.cast()).load(Relaxed).to_ne_bytes())
                    }
                    Piece::Plain => source.copy_to_nonoverlapping(part.as_mut_ptr(), part.len()),
                }
            }
        },
    );
}

/// Writes `bytes` to memory.
///
/// # Safety
///
/// That many bytes at `to` must be readable and writable.
#[inline(always)]
pub(super) unsafe fn write(to: *mut u8, bytes: &[u8]) {
    each_piece(
        to.addr(),
        bytes.len(),
        #[inline(always)]
        |piece, range| {
            let target = to.wrapping_add(range.start);
            let part = &bytes[range];
            // SAFETY: the piece is among the caller's bytes, and `each_piece` has checked its alignment.
            unsafe {
                match piece {
                    Piece::Double => {
                        AtomicU64::from_ptr(target.cast()).store(u64::from_ne_bytes(part.as_chunks().0[0]), Relaxed)
                    }
                    Piece::Word => {
                        AtomicU32::from_ptr(target.cast()).store(u32::from_ne_bytes(part.as_chunks().0[0]), Relaxed)
                    }
                    Piece::Plain => target.copy_from_nonoverlapping(part.as_ptr(), part.len()),
                }
            }
        },
    );
}
