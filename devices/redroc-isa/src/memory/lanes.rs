//! The addresses and the data of one emulated memory access by one *half* of a wave, which is 32 lanes.
//!
//! Registers keep data by word, and memory keeps it by lane. The functions here convert between the two:
//!
//! ```text
//! LaneData, as in registers            LaneBytes, as in memory
//! word 0:  a0 b0 c0 d0 …               lane a:  a0 a1 a2 a3
//! word 1:  a1 b1 c1 d1 …               lane b:  b0 b1 b2 b3
//! ```

use crate::fault::Access;
use crate::host::SHARED_APERTURE;
use crate::wave::{LANES, Lanes, Wave};

/// Up to four words for each lane, indexed by word and then by lane.
pub(crate) type LaneData = [Lanes; 4];

/// One lane's data. An access of fewer than 16 bytes uses the first bytes.
pub(crate) type LaneBytes = [u8; 16];

/// Where each lane of one half of a wave accesses memory.
#[derive(Clone, Copy)]
pub(crate) struct LaneAddresses {
    /// Flat addresses.
    pub addresses: Lanes<u64>,
    /// A bit for each lane that accesses anything.
    pub mask: u32,
    /// A bit for each of those lanes whose access is cut short by the bounds in a buffer descriptor.
    pub clipped: u32,
    /// For each clipped lane, how many bytes it does access.
    pub clipped_bytes: Lanes<u8>,
    /// The number that the half's first lane has in its wave.
    pub first_lane: usize,
    /// The number that the half's first thread has in its workgroup, which selects its scratch memory.
    pub first_thread: usize,
}

impl LaneAddresses {
    /// An access by the active lanes of one half.
    #[inline(always)]
    pub fn new(wave: &Wave, half: usize, addresses: Lanes<u64>) -> Self {
        Self {
            addresses,
            mask: wave.active_lanes(half),
            clipped: 0,
            clipped_bytes: [0; LANES],
            first_lane: LANES * half,
            first_thread: wave.index * wave.lane_count() + LANES * half,
        }
    }

    /// One access for the wave as a whole, which counts as lane 0's.
    pub fn single(wave: &Wave, address: u64) -> Self {
        Self { mask: 1, ..Self::new(wave, 0, [address; LANES]) }
    }

    /// The address of the lowest lane that accesses anything.
    #[inline(always)]
    pub fn first_address(&self) -> u64 {
        // With an empty mask the count is 32, which the remainder turns into lane 0.
        self.addresses[self.mask.trailing_zeros() as usize % LANES]
    }

    #[inline(always)]
    pub fn is_clipped(&self, lane: usize) -> bool {
        (self.clipped >> lane) & 1 != 0
    }

    /// For the statistics, how many bytes the access moves outside shared and scratch memory, going by its first lane.
    #[inline(always)]
    pub fn global_bytes(&self, bytes_per_lane: usize) -> u64 {
        // Shared and scratch memory have the addresses from `SHARED_APERTURE` up, above all of the host's.
        let is_global = self.first_address() < SHARED_APERTURE;
        u64::from(is_global) * u64::from(self.mask.count_ones()) * bytes_per_lane as u64
    }

    /// Describes one lane's access.
    pub fn access(&self, lane: usize, bytes: usize, write: bool) -> Access {
        Access { address: self.addresses[lane], bytes, write, lane: self.first_lane + lane }
    }
}

/// Gathers one lane's words of up to four registers.
#[inline(always)]
pub(crate) fn lane_bytes(data: &[Lanes], lane: usize) -> LaneBytes {
    let mut bytes = [0; 16];
    for (chunk, register) in bytes.as_chunks_mut().0.iter_mut().zip(data) {
        *chunk = register[lane].to_le_bytes();
    }
    bytes
}

/// Puts `BYTES` bytes in a lane's words, the last of them zero-extended.
#[inline(always)]
pub(crate) fn set_lane_bytes<const BYTES: usize>(data: &mut LaneData, lane: usize, bytes: LaneBytes) {
    for (word, &chunk) in bytes.as_chunks().0[..BYTES.div_ceil(4)].iter().enumerate() {
        data[word][lane] = u32::from_le_bytes(chunk);
    }
}

/// Does [`set_lane_bytes`] for every lane, four lanes at a time. `rows` has each lane's bytes.
#[inline(always)]
pub(crate) fn transpose<const BYTES: usize>(rows: &Lanes<LaneBytes>, data: &mut LaneData) {
    for (group, four_rows) in rows.as_chunks::<4>().0.iter().enumerate() {
        for (word, column) in columns(four_rows)[..BYTES.div_ceil(4)].iter().enumerate() {
            data[word].as_chunks_mut().0[group] = *column;
        }
    }
}

/// Transposes a 4×4 matrix of words, by interleaving first words and then pairs of words.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn columns(rows: &[LaneBytes; 4]) -> [[u32; 4]; 4] {
    use std::arch::x86_64::{__m128i, _mm_unpackhi_epi32, _mm_unpackhi_epi64, _mm_unpacklo_epi32, _mm_unpacklo_epi64};
    // SAFETY: every x86-64 has these instructions, and all three types are 64 bytes of any bits.
    unsafe {
        let [a, b, c, d] = std::mem::transmute::<[[u8; 16]; 4], [__m128i; 4]>(*rows);
        // `ab` is [a0 b0 a1 b1] and [a2 b2 a3 b3], and `cd` likewise. Joining their halves gives [a0 b0 c0 d0] and so
        // on.
        let ab = [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)];
        let cd = [_mm_unpacklo_epi32(c, d), _mm_unpackhi_epi32(c, d)];
        std::mem::transmute::<[__m128i; 4], [[u32; 4]; 4]>([
            _mm_unpacklo_epi64(ab[0], cd[0]),
            _mm_unpackhi_epi64(ab[0], cd[0]),
            _mm_unpacklo_epi64(ab[1], cd[1]),
            _mm_unpackhi_epi64(ab[1], cd[1]),
        ])
    }
}

/// Transposes a 4×4 matrix of words.
#[cfg(not(target_arch = "x86_64"))]
pub(super) fn columns(rows: &[LaneBytes; 4]) -> [[u32; 4]; 4] {
    std::array::from_fn(|word| rows.map(|row| u32::from_le_bytes(row.as_chunks().0[word])))
}
