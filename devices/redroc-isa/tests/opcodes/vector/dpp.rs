//! The model of DPP (data-parallel primitives) that the emulator is tested against: patterns by which an instruction
//! takes its first source from another lane.
//!
//! A *row* is 16 lanes, and a *bank* is four lanes of a row.
//!
//! `Dpp::random` picks a pattern, `word` encodes it, and `fetch` says what each lane must then read. A lane that is
//! *switched off* leaves its destination unchanged.

use crate::harness::{Random, State, Target};
use crate::numbers::bit;

/// The first control number of a kind of pattern, how many follow it, and the lane that a lane reads, if it exists.
/// The function is given the lane and the low byte of the control number.
type Pattern = (u32, usize, fn(usize, usize) -> Option<usize>);

const COMMON_PATTERNS: &[Pattern] = &[
    // quad_perm: two bits for each lane of a group of four pick within that group.
    (0x000, 256, |lane, selectors| Some(lane & !3 | (selectors >> (lane % 4 * 2)) & 3)),
    // row_shl: reads a higher lane of the row.
    (0x101, 15, |lane, low| (lane % 16 + low % 16 < 16).then(|| lane + low % 16)),
    // row_shr: reads a lower lane of the row.
    (0x111, 15, |lane, low| (lane % 16 >= low % 16).then(|| lane - low % 16)),
    // row_ror: the same, wrapping round.
    (0x121, 15, |lane, low| Some(lane & !15 | ((lane + 16 - low % 16) % 16))),
    // row_mirror: reverses the row.
    (0x140, 1, |lane, _| Some(lane ^ 15)),
    // row_half_mirror: reverses each group of eight.
    (0x141, 1, |lane, _| Some(lane ^ 7)),
    // row_share, which CDNA calls row_newbcast: all read one lane of the row.
    (0x150, 16, |lane, low| Some(lane & !15 | (low % 16))),
];

/// row_xmask: reads the lane whose number differs in these bits.
const RDNA_PATTERNS: &[Pattern] = &[(0x160, 16, |lane, low| Some(lane ^ (low % 16)))];

const CDNA_PATTERNS: &[Pattern] = &[
    // wave_shl: reads the next lane of the wave.
    (0x130, 1, |lane, _| (lane < 63).then_some(lane + 1)),
    // wave_rol: the same, wrapping round.
    (0x134, 1, |lane, _| Some((lane + 1) % 64)),
    // wave_shr: reads the previous lane of the wave.
    (0x138, 1, |lane, _| lane.checked_sub(1)),
    // wave_ror: the same, wrapping round.
    (0x13c, 1, |lane, _| Some((lane + 63) % 64)),
    // row_bcast:15 reads the last lane of the previous row. The first row reads itself, as rocWMMA's tests expect.
    (0x142, 1, |lane, _| (lane & !15).checked_sub(1).or(Some(lane))),
    // row_bcast:31: the same, with halves of the wave in place of rows.
    (0x143, 1, |lane, _| (lane & !31).checked_sub(1).or(Some(lane))),
];

#[derive(Clone, Copy)]
pub enum Dpp {
    Rows(RowPattern),
    /// RDNA's DPP8: three bits for each lane of a group of eight.
    Eight {
        selectors: u32,
        fetches_inactive: bool,
    },
}

#[derive(Clone, Copy)]
pub struct RowPattern {
    control: u32,
    source_lane: fn(usize, usize) -> Option<usize>,
    /// The rows, and the banks of each row, that are written.
    row_mask: u32,
    bank_mask: u32,
    /// `bound_ctrl`: a lane without a source reads zero, in place of being switched off.
    reads_zero: bool,
    /// RDNA's `fi`: a lane that is off still counts as a source.
    fetches_inactive: bool,
}

/// Where a lane gets its first source.
pub enum Fetch {
    Lane(usize),
    Zero,
    SwitchOff,
}

impl Dpp {
    /// Any of the target's patterns. With `keeps_lanes_on`, it is one that switches no lane off.
    pub fn random(target: Target, random: &mut Random, keeps_lanes_on: bool) -> Self {
        let crosses_rows = target.generation.dpp_crosses_rows;
        let fetches_inactive = !crosses_rows && random.flag();
        if !crosses_rows && random.one_in(6) {
            // 24 bits: three for each of the eight lanes.
            return Self::Eight { selectors: random.word() >> 8, fetches_inactive };
        }

        let own_patterns = match crosses_rows {
            true if keeps_lanes_on => &[],
            true => CDNA_PATTERNS,
            false => RDNA_PATTERNS,
        };
        let (first, count, source_lane) = random.pick(&[COMMON_PATTERNS, own_patterns].concat());
        let control = first + random.below(count) as u32;
        // All four rows or banks, or a random set. A random set always has the second row or bank (`| 2`), so that some
        // lanes are written.
        let mut mask = || if keeps_lanes_on || random.flag() { 15 } else { random.word() & 15 | 2 };
        let bank_mask = mask();
        let row_mask = mask();
        let reads_zero = keeps_lanes_on || random.flag();
        Self::Rows(RowPattern { control, source_lane, row_mask, bank_mask, reads_zero, fetches_inactive })
    }

    pub fn fetch(self, state: &State, lane: usize) -> Fetch {
        match self {
            Self::Eight { selectors, fetches_inactive } => {
                let from = lane & !7 | ((selectors >> (lane % 8 * 3)) & 7) as usize;
                if fetches_inactive || state.is_active(from) { Fetch::Lane(from) } else { Fetch::Zero }
            }
            Self::Rows(rows) if !bit(rows.row_mask.into(), lane / 16) => Fetch::SwitchOff,
            Self::Rows(rows) if !bit(rows.bank_mask.into(), lane / 4 % 4) => Fetch::SwitchOff,
            Self::Rows(rows) => match (rows.source_lane)(lane, rows.control as usize & 0xff) {
                Some(from) if rows.fetches_inactive || state.is_active(from) => Fetch::Lane(from),
                _ if rows.reads_zero => Fetch::Zero,
                _ => Fetch::SwitchOff,
            },
        }
    }

    /// The code in the first source's field that announces the DPP word.
    /// The numbers are from AMD's manuals: 250 is DPP, 233 is DPP8, and 234 is DPP8 with `fi`.
    pub fn operand_code(self) -> u32 {
        match self {
            Self::Rows(_) => 250,
            Self::Eight { fetches_inactive, .. } => 233 + u32::from(fetches_inactive),
        }
    }

    /// The DPP word, without the source's register in its low byte.
    pub fn word(self) -> u32 {
        match self {
            Self::Eight { selectors, .. } => selectors << 8,
            Self::Rows(rows) => {
                let flags = (u32::from(rows.fetches_inactive) << 18) | (u32::from(rows.reads_zero) << 19);
                (rows.control << 8) | flags | (rows.bank_mask << 24) | (rows.row_mask << 28)
            }
        }
    }
}
