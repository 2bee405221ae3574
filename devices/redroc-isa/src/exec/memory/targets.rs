//! The places that one half of a wave accesses at once.

use crate::fault::Access;
use crate::host::SHARED_APERTURE;
use crate::wave::{LANES, Lanes, Wave};

/// Up to four words for each lane.
pub(crate) type Data = [Lanes; 4];

#[derive(Clone, Copy)]
pub(super) struct Targets {
    pub addresses: Lanes<u64>,
    /// The lanes that access anything.
    pub mask: u32,
    /// Those of them whose buffer ends inside the access, and how many bytes each has left.
    pub clipped: u32,
    pub room: Lanes<u8>,
    pub first_lane: usize,
    pub first_thread: usize,
}

impl Targets {
    #[inline(always)]
    pub fn new(wave: &Wave, half: usize, addresses: Lanes<u64>) -> Self {
        Self {
            addresses,
            mask: wave.active(half),
            clipped: 0,
            room: [0; LANES],
            first_lane: LANES * half,
            first_thread: wave.index * wave.lanes() + LANES * half,
        }
    }

    /// One access for the wave as a whole.
    pub fn single(wave: &Wave, address: u64) -> Self {
        Self { mask: 1, ..Self::new(wave, 0, [address; LANES]) }
    }

    /// How many bytes it moves outside shared and scratch memory, going by its first lane.
    #[inline(always)]
    pub fn global_bytes(&self, bytes: usize) -> u64 {
        let global = self.addresses[self.mask.trailing_zeros() as usize % LANES] < SHARED_APERTURE;
        u64::from(global) * u64::from(self.mask.count_ones()) * bytes as u64
    }

    pub fn access(&self, lane: usize, bytes: usize, write: bool) -> Access {
        Access { address: self.addresses[lane], bytes, write, lane: self.first_lane + lane }
    }
}

/// A bit for each lane that passes a test.
#[inline(always)]
pub(super) fn lanes_where(test: impl Fn(usize) -> bool) -> u32 {
    let mut mask = 0;
    for lane in 0..LANES {
        mask |= u32::from(test(lane)) << lane;
    }
    mask
}

/// One lane's bytes of the data.
#[inline(always)]
pub(super) fn bytes_of(data: &Data, lane: usize) -> [u8; 16] {
    let mut bytes = [0; 16];
    for (word, place) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
        *place = data[word][lane].to_le_bytes();
    }
    bytes
}

/// Puts `BYTES` bytes in a lane's words, the last of them zero-extended.
#[inline(always)]
pub(super) fn set_bytes<const BYTES: usize>(data: &mut Data, lane: usize, bytes: [u8; 16]) {
    for (word, &bytes) in bytes.as_chunks().0[..BYTES.div_ceil(4)].iter().enumerate() {
        data[word][lane] = u32::from_le_bytes(bytes);
    }
}

/// Like [`set_bytes`] for every lane, four at a time.
#[inline(always)]
pub(super) fn transpose<const BYTES: usize>(rows: &Lanes<[u8; 16]>, data: &mut Data) {
    for (group, rows) in rows.as_chunks::<4>().0.iter().enumerate() {
        for (word, column) in columns(rows)[..BYTES.div_ceil(4)].iter().enumerate() {
            data[word].as_chunks_mut().0[group] = *column;
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn columns(rows: &[[u8; 16]; 4]) -> [[u32; 4]; 4] {
    use std::arch::x86_64::{__m128i, _mm_unpackhi_epi32, _mm_unpackhi_epi64, _mm_unpacklo_epi32, _mm_unpacklo_epi64};
    // SAFETY: every x86-64 has these instructions, and all three types are 64 bytes of any bits.
    unsafe {
        let [a, b, c, d] = std::mem::transmute::<[[u8; 16]; 4], [__m128i; 4]>(*rows);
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

#[cfg(not(target_arch = "x86_64"))]
fn columns(rows: &[[u8; 16]; 4]) -> [[u32; 4]; 4] {
    std::array::from_fn(|word| rows.map(|row| u32::from_le_bytes(row.as_chunks().0[word])))
}
