//! Works out what a vector memory access would cost on hardware, for the statistics: the cache lines that it touches,
//! and its conflicts in the banks of shared memory.
//!
//! `run` calls [`measure_access`] before each op, if the launch asks for statistics. It forms the addresses a second
//! time, so that the handlers need to know nothing of it.
//!
//! Shared memory has banks, which hold its 4-byte words in rotation and each serve one word in a cycle. It takes a
//! wave's lanes in *phases*, each with as many lanes as could fill the banks once. A phase lasts as many cycles as its
//! busiest bank has different words to serve. AMD's Composable Kernel documents the phases of 16-byte accesses, and
//! AMD's SHARK project has measured those of reads on gfx942, gfx1100 and gfx1201. In each half of a wave, they are:
//!
//! | Bytes per lane | Lanes of each phase |
//! | --- | --- |
//! | Up to 4 | 0-31 |
//! | 8 | 0-15; 16-31 |
//! | 12 or 16 | 0-7; 8-15; 16-23; 24-31 |
//! | Reads of 12 or 16, except on RDNA 4 | 0-3 and 20-23; 4-7 and 16-19; 8-11 and 28-31; 12-15 and 24-27 |

use std::ops::Range;

use redroc_targets::ComputeUnit;

use super::address::lane_addresses;
use super::vector::offsets_and_data;
use crate::counts::Counts;
use crate::exec::{Context, Op};
use crate::host::SHARED_APERTURE;
use crate::memory::{APERTURE_OFFSET, LaneAddresses};
use crate::wave::{Wave, lanes_where, set_bits};

/// The bytes that a bank serves at once.
const WORD_BYTES: u64 = 4;

/// Adds an op's cost to the statistics, if it is a vector memory access.
#[inline]
pub(crate) fn measure_access(wave: &Wave, op: &Op, unit: &ComputeUnit, context: &mut Context) {
    if op.transfer.lane_bytes != 0 {
        measure(wave, op, unit, context);
    }
}

fn measure(wave: &Wave, op: &Op, unit: &ComputeUnit, context: &mut Context) {
    let bytes = usize::from(op.transfer.lane_bytes);
    let mut global_ranges = Vec::new();
    for half in wave.halves() {
        for (offset, _) in offsets_and_data(op) {
            // The op's own handler is about to report the same fault.
            let Ok(lanes) = lane_addresses(wave, op, half, offset, bytes, context) else { return };

            // One flat access can reach both kinds of memory. Scratch memory is above both, and is left out.
            let global = lanes.mask & lanes_where(|lane| lanes.addresses[lane] < SHARED_APERTURE);
            global_ranges.extend(set_bits(global.into()).map(|lane| byte_range(&lanes, lane, bytes)));
            let shared = lanes.mask & lanes_where(|lane| lanes.addresses[lane] & !APERTURE_OFFSET == SHARED_APERTURE);
            for phase in phases(op, unit).iter().map(|phase| phase & shared).filter(|&phase| phase != 0) {
                let cycles = phase_cycles(&lanes, phase, bytes, unit.shared_banks);
                context.memory.counts.bank_cycles += cycles;
                context.memory.counts.bank_conflicts += cycles - 1;
            }
        }
    }
    count_lines(&mut global_ranges, unit.cache_line_bytes.into(), &mut context.memory.counts);
}

/// The addresses that one lane accesses. A buffer's bounds may leave it fewer than `bytes`, but never none.
fn byte_range(lanes: &LaneAddresses, lane: usize, bytes: usize) -> Range<u64> {
    let bytes = if lanes.is_clipped(lane) { lanes.clipped_bytes[lane].into() } else { bytes as u64 };
    lanes.addresses[lane]..lanes.addresses[lane] + bytes
}

/// Counts the cache lines of one access by a whole wave. A byte or a line that several lanes want counts once.
fn count_lines(ranges: &mut [Range<u64>], line_bytes: u64, counts: &mut Counts) {
    ranges.sort_unstable_by_key(|range| range.start);
    let mut distinct_bytes = 0;
    // In this order, all that a range shares with earlier ones lies below these.
    let mut next_byte = 0;
    let mut next_line = 0;
    for range in ranges {
        distinct_bytes += range.end.saturating_sub(range.start.max(next_byte));
        next_byte = next_byte.max(range.end);
        let end_line = range.end.div_ceil(line_bytes);
        counts.lines_touched += end_line.saturating_sub((range.start / line_bytes).max(next_line));
        next_line = next_line.max(end_line);
    }
    counts.lines_needed += distinct_bytes.div_ceil(line_bytes);
}

/// A mask of the lanes in each phase of one half of a wave.
fn phases(op: &Op, unit: &ComputeUnit) -> &'static [u32] {
    match op.transfer.lane_bytes {
        ..=4 => &[u32::MAX],
        5..=8 => &[0x0000_ffff, 0xffff_0000],
        _ if op.transfer.is_load && unit.interleaves_wide_reads => {
            &[0x00f0_000f, 0x000f_00f0, 0xf000_0f00, 0x0f00_f000]
        }
        _ => &[0x0000_00ff, 0x0000_ff00, 0x00ff_0000, 0xff00_0000],
    }
}

/// The cycles that shared memory needs to serve the lanes of one phase, which has at least one.
fn phase_cycles(lanes: &LaneAddresses, phase: u32, bytes: usize, banks: u32) -> u64 {
    /// A phase asks for 32 words, or up to twice as many if its lanes are misaligned. No GPU has more banks than this.
    const MAX_WORDS: usize = 64;

    // Lanes that want the same word get it in the same cycle, so only different words count. Most banks are asked for
    // just one, and the list of the others stays short.
    let mut words_of_bank = [0u8; MAX_WORDS];
    let mut first_word_of_bank = [0; MAX_WORDS];
    let mut later_words = [0; MAX_WORDS];
    let mut later_count = 0;
    for lane in set_bits(phase.into()) {
        let range = byte_range(lanes, lane, bytes);
        // The cast drops the aperture.
        for word in (range.start / WORD_BYTES..range.end.div_ceil(WORD_BYTES)).map(|word| word as u32) {
            let bank = (word % banks) as usize;
            if words_of_bank[bank] == 0 {
                first_word_of_bank[bank] = word;
            } else if word == first_word_of_bank[bank] || later_words[..later_count].contains(&word) {
                continue;
            } else {
                later_words[later_count] = word;
                later_count += 1;
            }
            words_of_bank[bank] += 1;
        }
    }
    words_of_bank.into_iter().max().unwrap_or(1).into()
}
