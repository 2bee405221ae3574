//! Emulates DPP (data-parallel primitives), by which an instruction's first source comes from other lanes, and some
//! lanes sit it out.
//!
//! `lower` puts two ops around the operation. [`gather`] moves the first source between lanes, into a temporary that
//! the operation reads in its place, and narrows `exec`, the mask of active lanes, to the lanes that take part.
//! [`restore_exec`] undoes that narrowing. [`Dpp`] describes the patterns, in which a *row* is 16 lanes, and a *bank*
//! is a group of 4 in a row.

use crate::decode::{Dpp, EXEC, Operand, Role, RowPattern, Size};
use crate::exec::{Context, Op, OpResult};
use crate::wave::{DataType, LANES, Lanes, SAVED_EXEC, TEMPORARIES, Wave, has_lane, lanes_where, per_lane};

/// In place of a lane's number, says that the pattern gives a lane no source.
const NO_SOURCE: u32 = 64;

/// For each lane of one half of the wave, the lane that it reads, or [`NO_SOURCE`].
#[inline(never)]
fn source_lanes(dpp: Dpp, half: usize) -> Lanes {
    /// Each pattern gets a loop of its own, which vectorises.
    #[inline(always)]
    fn each(half: usize, source: impl Fn(u32) -> Option<u32>) -> Lanes {
        per_lane(|lane| source((LANES * (half & 1) + lane) as u32).unwrap_or(NO_SOURCE))
    }

    let pattern = match dpp {
        // `lane & !7` is the first lane of the group of 8, and the lane's three bits of `selectors` pick within it.
        Dpp::Eight { selectors, .. } => {
            return each(half, |lane| Some(lane & !7 | (selectors >> (3 * (lane & 7))) & 7));
        }
        Dpp::Row { pattern, .. } => pattern,
    };
    // `lane & !15` is the first lane of the row, and `lane & 15` the place in it.
    match pattern {
        // Two bits of `selectors` for each lane of a group of 4 pick within that group.
        RowPattern::QuadPermute(selectors) => {
            each(half, |lane| Some(lane & !3 | (u32::from(selectors) >> (2 * (lane & 3))) & 3))
        }
        // "Left" is towards lane 0, so a lane reads a higher one.
        RowPattern::ShiftLeft(by) => {
            each(half, |lane| ((lane & 15) + u32::from(by) < 16).then(|| lane + u32::from(by)))
        }
        RowPattern::ShiftRight(by) => each(half, |lane| (lane & 15 >= by.into()).then(|| lane - u32::from(by))),
        RowPattern::RotateRight(by) => each(half, |lane| Some(lane & !15 | lane.wrapping_sub(by.into()) & 15)),
        // Reverses each row. `HalfMirror` reverses each group of 8.
        RowPattern::Mirror => each(half, |lane| Some(lane ^ 15)),
        RowPattern::HalfMirror => each(half, |lane| Some(lane ^ 7)),
        RowPattern::Share(shared) => each(half, |lane| Some(lane & !15 | u32::from(shared))),
        RowPattern::XorMask(mask) => each(half, |lane| Some(lane ^ u32::from(mask))),
        RowPattern::WaveShiftLeft => each(half, |lane| (lane < 63).then_some(lane + 1)),
        RowPattern::WaveRotateLeft => each(half, |lane| Some((lane + 1) % 64)),
        RowPattern::WaveShiftRight => each(half, |lane| lane.checked_sub(1)),
        RowPattern::WaveRotateRight => each(half, |lane| Some((lane + 63) % 64)),
        // Each row reads the last lane of the row before it.
        // In both broadcasts, the rows before the source read themselves. The manuals are silent, but rocWMMA's
        // tests expect it.
        RowPattern::Broadcast15 => each(half, |lane| Some(if lane >= 16 { (lane & !15) - 1 } else { lane })),
        RowPattern::Broadcast31 => each(half, |lane| Some(if lane >= 32 { 31 } else { lane })),
    }
}

/// A bit for each lane of one half whose row and bank are both in the instruction's masks.
fn enabled_lanes(row_mask: u8, bank_mask: u8, half: usize) -> u32 {
    let in_one_row: u32 = (0..4).map(|bank| (u32::from((bank_mask >> bank) & 1) * 0xf) << (4 * bank)).sum();
    (0..2).map(|row| (u32::from((row_mask >> (2 * half + row)) & 1) * in_one_row) << (16 * row)).sum()
}

/// Moves the first source (`Role::A`) to a temporary, and leaves only the lanes that take part active.
pub(in crate::exec) fn gather(wave: &mut Wave, op: &Op, _: &mut Context) -> OpResult {
    let Some(dpp) = op.modifiers.dpp else { return Ok(()) };
    let (Dpp::Eight { fetch_inactive, .. } | Dpp::Row { fetch_inactive, .. }) = dpp;
    let (row_mask, bank_mask, zero_if_invalid) = match dpp {
        Dpp::Row { row_mask, bank_mask, zero_if_invalid, .. } => (row_mask, bank_mask, zero_if_invalid),
        // DPP8 has no masks, so all rows and banks take part, and an inactive source reads as zero.
        Dpp::Eight { .. } => (0b1111, 0b1111, true),
    };

    let exec = wave.exec();
    // An inactive lane counts as no source, unless the instruction asks to fetch from inactive lanes.
    let readable = if fetch_inactive { u64::MAX } else { exec };
    let words = if op.size(Role::A) == Size::Words(2) { 2 } else { 1 };
    let mut taking_part = 0;
    for half in wave.halves() {
        let sources = source_lanes(dpp, half);
        // The source is never a temporary, so the first half's writes do not change what the second reads.
        for word in 0..words {
            let values = wave.gather(op.operand(Role::A), word, &sources, readable);
            wave.set_word(TEMPORARIES[0], word, half, u32::MAX, &values);
        }

        // A lane without a source reads zero if `zero_if_invalid`, and otherwise is not written at all.
        let with_value = if zero_if_invalid { u32::MAX } else { lanes_where(|lane| has_lane(readable, sources[lane])) };
        taking_part |= u64::from(enabled_lanes(row_mask, bank_mask, half) & with_value) << (LANES * half);
    }

    // Both registers are saved at either wave size, since another source may name `exec_hi`.
    let exec_pair = wave.scalar(Operand::Scalar(EXEC), DataType::U64);
    wave.set_scalar(Operand::Scalar(SAVED_EXEC), DataType::U64, exec_pair);
    wave.set_lane_mask(Operand::Scalar(EXEC), exec & taking_part);
    Ok(())
}

/// Where to find, after [`gather`], the value that another source had before it. Only `exec` has changed.
pub(in crate::exec) fn source_after_gather(source: Operand) -> Operand {
    match source {
        Operand::Scalar(register) if register == EXEC || register == EXEC + 1 => {
            Operand::Scalar(SAVED_EXEC + register - EXEC)
        }
        _ => source,
    }
}

/// Makes the lanes that were active before [`gather`] active again.
pub(in crate::exec) fn restore_exec(wave: &mut Wave, _: &Op, _: &mut Context) -> OpResult {
    wave.set_lane_mask(Operand::Scalar(EXEC), wave.lane_mask(Operand::Scalar(SAVED_EXEC)));
    Ok(())
}
