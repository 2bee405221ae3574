//! Moves an emulated kernel's bytes to and from memory that other host threads use at the same time, without tearing
//! them.
//!
//! An access *tears* if another thread can see part of it. On hardware, an aligned 8-byte piece of an access never
//! tears, and RCCL's protocols rely on that. The compiler may split a plain copy into words, so each such piece is an
//! atomic move here.
//!
//! ```text
//! 16 bytes at 8n       |    8    |    8    |
//! 16 bytes at 8n + 4        |  4 |    8    |  4 |
//! ```
//!
//! With AVX, 8 or 16 bytes take one instruction, and no test of the address. That instruction is atomic if aligned.
//! Elsewhere the processor splits it only at the edge of a cache line, which is also the edge of a piece.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// How one piece of an access is moved.
#[derive(Clone, Copy)]
enum Piece {
    /// Eight aligned bytes.
    DoubleWord,
    /// Four aligned bytes.
    Word,
    /// An access of up to four bytes, which is a single move anyway, or bytes that are not aligned.
    Plain,
}

/// Calls `visit` with each piece of `len` bytes at `address`. With a constant length, no loop remains.
#[inline(always)]
fn for_each_piece(address: usize, len: usize, mut visit: impl FnMut(Piece, Range<usize>)) {
    if len <= 4 || !address.is_multiple_of(4) {
        visit(Piece::Plain, 0..len);
    } else if address.is_multiple_of(8) {
        for_each_aligned_piece(0..len, &mut visit);
    } else {
        visit(Piece::Word, 0..4);
        for_each_aligned_piece(4..len, &mut visit);
    }
}

/// Calls `visit` with each piece of `bytes`, whose first byte lies at a multiple of 8.
#[inline(always)]
fn for_each_aligned_piece(bytes: Range<usize>, visit: &mut impl FnMut(Piece, Range<usize>)) {
    let mut next = bytes.start;
    while next + 8 <= bytes.end {
        visit(Piece::DoubleWord, next..next + 8);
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
/// `bytes.len()` bytes at `from` must be readable and writable.
#[inline(always)]
pub(super) unsafe fn read(from: *mut u8, bytes: &mut [u8]) {
    #[cfg(all(target_arch = "x86_64", target_feature = "avx"))]
    if let Ok(bytes) = <&mut [u8; 16]>::try_from(&mut *bytes) {
        let vector: std::arch::x86_64::__m128i;
        // SAFETY: the instruction reads only the caller's 16 bytes, and both types are 16 bytes of any bits.
        unsafe {
            std::arch::asm!(
                "vmovdqu {}, [{}]",
                out(xmm_reg) vector,
                in(reg) from,
                options(nostack, preserves_flags, readonly),
            );
            *bytes = std::mem::transmute::<std::arch::x86_64::__m128i, [u8; 16]>(vector);
        }
        return;
    }
    #[cfg(all(target_arch = "x86_64", target_feature = "avx"))]
    if bytes.len() == 8 {
        let vector: std::arch::x86_64::__m128i;
        // SAFETY: the instruction reads only the caller's 8 bytes, and both types are 16 bytes of any bits.
        unsafe {
            std::arch::asm!(
                "vmovq {}, [{}]",
                out(xmm_reg) vector,
                in(reg) from,
                options(nostack, preserves_flags, readonly),
            );
            bytes.copy_from_slice(&std::mem::transmute::<std::arch::x86_64::__m128i, [u8; 16]>(vector)[..8]);
        }
        return;
    }
    for_each_piece(
        from.addr(),
        bytes.len(),
        #[inline(always)]
        |piece, range| {
            let source = from.wrapping_add(range.start);
            let part = &mut bytes[range];
            // SAFETY: the piece is among the caller's bytes, and `for_each_piece` has checked its alignment.
            unsafe {
                match piece {
                    Piece::DoubleWord => {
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
/// `bytes.len()` bytes at `to` must be readable and writable.
#[inline(always)]
pub(super) unsafe fn write(to: *mut u8, bytes: &[u8]) {
    #[cfg(all(target_arch = "x86_64", target_feature = "avx"))]
    if let Ok(bytes) = <[u8; 16]>::try_from(bytes) {
        // SAFETY: both types are 16 bytes of any bits, and the instruction writes only the caller's 16 bytes.
        unsafe {
            let vector = std::mem::transmute::<[u8; 16], std::arch::x86_64::__m128i>(bytes);
            std::arch::asm!("vmovdqu [{}], {}", in(reg) to, in(xmm_reg) vector, options(nostack, preserves_flags));
        }
        return;
    }
    #[cfg(all(target_arch = "x86_64", target_feature = "avx"))]
    if let Ok(bytes) = <[u8; 8]>::try_from(bytes) {
        let value = u64::from_ne_bytes(bytes);
        // SAFETY: the instruction writes only the caller's 8 bytes.
        unsafe { std::arch::asm!("mov [{}], {}", in(reg) to, in(reg) value, options(nostack, preserves_flags)) };
        return;
    }
    for_each_piece(
        to.addr(),
        bytes.len(),
        #[inline(always)]
        |piece, range| {
            let target = to.wrapping_add(range.start);
            let part = &bytes[range];
            // SAFETY: the piece is among the caller's bytes, and `for_each_piece` has checked its alignment.
            unsafe {
                match piece {
                    Piece::DoubleWord => {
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
