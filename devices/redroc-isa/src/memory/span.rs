//! The fast path of memory accesses, for 32 lanes whose addresses are one base plus a 32-bit offset each.
//!
//! Nearly all accesses have that form, and lie wholly inside one allocation or inside shared memory. One comparison of
//! all the offsets shows it, and gives a [`Span`]. Its bytes then move straight between memory and the registers.

use super::lanes::{columns, lane_bytes};
use super::window::Window;
use super::{Memory, untorn};
use crate::counts::Counts;
use crate::host::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{LANES, Lanes, per_lane, set_bits};

/// What the lanes' offsets are added to.
#[derive(Clone, Copy)]
pub(crate) struct Base {
    /// A flat address.
    pub address: u64,
    /// How many bytes from `address` on may be accessed, as far as a buffer descriptor says.
    pub len: u64,
}

/// Addresses that have been checked: `reach` bytes exist at `pointer` plus each offset.
pub(crate) struct Span<'a> {
    pointer: *mut u8,
    /// An inactive lane has the offset of an active one, so that a load can read all lanes without a test.
    offsets: Lanes,
    /// A bit for each active lane.
    mask: u32,
    reach: usize,
    /// For the statistics, the number of active lanes, or zero in shared memory.
    global_lanes: u64,
    /// The borrow also keeps `Memory` from dropping the region that `pointer` is in.
    counts: &'a mut Counts,
}

impl Memory<'_> {
    /// Checks that each lane of `mask` finds `reach` bytes at its offset from `base`, all in one region or in shared
    /// memory. `None` is no fault, and only means that the lanes must be checked one by one.
    #[inline(always)]
    pub fn span(&mut self, base: Base, offsets: &Lanes, mask: u32, reach: usize) -> Option<Span<'_>> {
        let first_offset = *offsets.get(mask.trailing_zeros() as usize)?;
        let window = self.window(base.address.checked_add(first_offset.into())?);
        let bounds = offsets_inside(window, base, reach)?;
        Some(Span {
            pointer: window.pointer.wrapping_add(base.address.wrapping_sub(window.start) as usize),
            offsets: offsets_within(offsets, mask, bounds)?,
            mask,
            reach,
            global_lanes: if window.start == SHARED_APERTURE { 0 } else { mask.count_ones().into() },
            counts: &mut self.counts,
        })
    }

    /// Like [`Self::span`], for a base that is `start` bytes into shared memory.
    #[inline(always)]
    pub fn shared_span(&mut self, start: u32, offsets: &Lanes, mask: u32, reach: usize) -> Option<Span<'_>> {
        let highest = self.shared.len.checked_sub(start.into())?.checked_sub(reach as u64)?;
        Some(Span {
            pointer: self.shared.pointer.wrapping_add(start as usize),
            offsets: offsets_within(offsets, mask, (0, highest as u32))?,
            mask,
            reach,
            global_lanes: 0,
            counts: &mut self.counts,
        })
    }
}

/// The offsets for a [`Span`], if `mask` has any lanes, and each of them has an offset from `lowest` to `highest`.
#[inline(always)]
fn offsets_within(offsets: &Lanes, mask: u32, (lowest, highest): (u32, u32)) -> Option<Lanes> {
    let offsets = match mask {
        0 => return None,
        u32::MAX => *offsets,
        _ => replace_inactive(offsets, mask, offsets[mask.trailing_zeros() as usize]),
    };
    // An offset below the lowest wraps round to a huge distance, so one comparison tests both ends.
    let mut farthest = 0;
    for offset in offsets {
        farthest = farthest.max(offset.wrapping_sub(lowest));
    }
    (farthest <= highest - lowest).then_some(offsets)
}

/// The lowest and the highest offset from `base` at which `reach` bytes lie inside `window`, if there are any.
#[inline(always)]
fn offsets_inside(window: Window, base: Base, reach: usize) -> Option<(u32, u32)> {
    // Each thread has its own copy of scratch memory, so its lanes have no common base.
    if window.start == PRIVATE_APERTURE {
        return None;
    }
    let end = (window.start + window.len).checked_sub(base.address)?.min(base.len);
    let highest = u32::try_from(end.checked_sub(reach as u64)?).unwrap_or(u32::MAX);
    let lowest = u32::try_from(window.start.saturating_sub(base.address)).ok()?;
    (lowest <= highest).then_some((lowest, highest))
}

#[inline(never)]
fn replace_inactive(offsets: &Lanes, mask: u32, replacement: u32) -> Lanes {
    per_lane(|lane| if (mask >> lane) & 1 != 0 { offsets[lane] } else { replacement })
}

impl Span<'_> {
    /// Loads `BYTES` bytes for each lane, from `displacement` bytes past its address, into the first of `registers`.
    /// Less than a word is zero-extended. Inactive lanes are overwritten too.
    #[inline(always)]
    pub fn load<const BYTES: usize>(&mut self, displacement: usize, registers: &mut [Lanes]) {
        assert!(displacement <= self.reach && BYTES <= self.reach - displacement);
        self.counts.bytes_read += self.global_lanes * BYTES as u64;
        // SAFETY: `reach` bytes exist at each offset, and the assertion keeps the access among them.
        unsafe { gather::<BYTES>(self.pointer.wrapping_add(displacement), &self.offsets, registers) };
    }

    /// Stores `BYTES` bytes from the first of `registers` for each active lane, lowest lane first, `displacement` bytes
    /// past its address.
    #[inline(always)]
    pub fn store<const BYTES: usize>(&mut self, displacement: usize, registers: &[Lanes]) {
        assert!(displacement <= self.reach && BYTES <= self.reach - displacement);
        self.counts.bytes_written += self.global_lanes * BYTES as u64;
        // SAFETY: `reach` bytes exist at each offset, and the assertion keeps the access among them.
        unsafe { scatter::<BYTES>(self.pointer.wrapping_add(displacement), &self.offsets, self.mask, registers) };
    }
}

/// This and [`scatter`] are not inlined. If they were, the compiler would keep each offset in a variable of its own.
///
/// # Safety
///
/// `BYTES` bytes at `pointer` plus each offset must be readable and writable.
#[inline(never)]
unsafe fn gather<const BYTES: usize>(pointer: *mut u8, offsets: &Lanes, registers: &mut [Lanes]) {
    let registers = &mut registers[..BYTES.div_ceil(4)];
    let read = |offset: u32| {
        let mut bytes = [0; 16];
        // SAFETY: the caller vouches for these bytes.
        unsafe { untorn::read(pointer.wrapping_add(offset as usize), &mut bytes[..BYTES]) };
        bytes
    };

    if BYTES <= 4 {
        for (word, &offset) in registers[0].iter_mut().zip(offsets) {
            *word = u128::from_le_bytes(read(offset)) as u32;
        }
        return;
    }
    // Memory has each lane's words together, and registers have each word's lanes together.
    for (group, &[a, b, c, d]) in offsets.as_chunks().0.iter().enumerate() {
        let words = columns(&[read(a), read(b), read(c), read(d)]);
        for (register, column) in registers.iter_mut().zip(words) {
            register.as_chunks_mut().0[group] = column;
        }
    }
}

/// # Safety
///
/// `BYTES` bytes at `pointer` plus each offset must be readable and writable.
#[inline(never)]
unsafe fn scatter<const BYTES: usize>(pointer: *mut u8, offsets: &Lanes, mask: u32, registers: &[Lanes]) {
    let registers = &registers[..BYTES.div_ceil(4)];
    let write = |lane: usize| {
        // SAFETY: the caller vouches for these bytes.
        unsafe { untorn::write(pointer.wrapping_add(offsets[lane] as usize), &lane_bytes(registers, lane)[..BYTES]) };
    };
    if mask == u32::MAX {
        (0..LANES).for_each(write);
    } else {
        // `% LANES` changes nothing, but spares the bounds checks.
        set_bits(mask.into()).for_each(|lane| write(lane % LANES));
    }
}
