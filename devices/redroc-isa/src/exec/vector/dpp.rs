//! Emulates DPP (data-parallel primitives), by which an instruction's first source comes from other lanes, and some
//! lanes sit it out.
//!
//! `lower` puts two ops around the operation. [`gather`] moves the first source between lanes, into a temporary that
//! the operation reads in its place, and narrows `exec`, the mask of active lanes, to the lanes that take part.
//! [`restore_exec`] undoes that narrowing. [`Dpp`] describes the patterns, in which a *row* is 16 lanes, and a *bank*
//! is a group of 4 in a row.

use crate::decode::{Dpp, EXEC, Operand, Role, RowPattern, Size};
use crate::exec::{Context, Op, OpResult};
use crate::wave::{DataType, SAVED_EXEC, TEMPORARIES, Wave};

/// The lane that `lane` reads, if the pattern gives it one.
#[inline(always)]
fn source_lane(dpp: Dpp, lane: usize) -> Option<usize> {
    let pattern = match dpp {
        // `lane & !7` is the first lane of the group of 8, and the lane's three bits of `selectors` pick within it.
        Dpp::Eight { selectors, .. } => return Some(lane & !7 | (selectors >> (3 * (lane & 7))) as usize & 7),
        Dpp::Row { pattern, .. } => pattern,
    };
    let row_start = lane & !15;
    let in_row = lane & 15;
    match pattern {
        // Two bits of `selectors` for each lane of a group of 4 pick within that group.
        RowPattern::QuadPermute(selectors) => Some(lane & !3 | (usize::from(selectors) >> (2 * (lane & 3))) & 3),
        // "Left" is towards lane 0, so a lane reads a higher one.
        RowPattern::ShiftLeft(by) => (in_row + usize::from(by) < 16).then_some(lane + usize::from(by)),
        RowPattern::ShiftRight(by) => (in_row >= usize::from(by)).then(|| lane - usize::from(by)),
        RowPattern::RotateRight(by) => Some(row_start | in_row.wrapping_sub(by.into()) & 15),
        // Reverses each row. `HalfMirror` reverses each group of 8.
        RowPattern::Mirror => Some(lane ^ 15),
        RowPattern::HalfMirror => Some(lane ^ 7),
        RowPattern::Share(shared) => Some(row_start | usize::from(shared)),
        RowPattern::XorMask(mask) => Some(lane ^ usize::from(mask)),
        RowPattern::WaveShiftLeft => (lane < 63).then_some(lane + 1),
        RowPattern::WaveRotateLeft => Some((lane + 1) % 64),
        RowPattern::WaveShiftRight => lane.checked_sub(1),
        RowPattern::WaveRotateRight => Some((lane + 63) % 64),
        // Each row reads the last lane of the row before it.
        RowPattern::Broadcast15 => row_start.checked_sub(1),
        RowPattern::Broadcast31 => (lane >= 32).then_some(31),
    }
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
    let is_readable = |source: &usize| fetch_inactive || (exec >> source) & 1 != 0;
    let mut sources = [None; 64];
    let mut taking_part = 0;
    for (lane, source) in sources[..wave.lane_count()].iter_mut().enumerate() {
        *source = source_lane(dpp, lane).filter(is_readable).map(|source| source as u8);
        let row = lane / 16;
        let bank = lane / 4 % 4;
        let is_enabled = (row_mask >> row) & (bank_mask >> bank) & 1 != 0;
        // A lane without a source reads zero if `zero_if_invalid`, and otherwise is not written at all.
        taking_part |= u64::from(is_enabled && (zero_if_invalid || source.is_some())) << lane;
    }

    let words = if op.size(Role::A) == Size::Words(2) { 2 } else { 1 };
    for word in 0..words {
        let values = wave.all_lanes(op.operand(Role::A), word);
        let gathered = |lane: usize| sources[lane].map_or(0, |source| values[usize::from(source)]);
        wave.set_lanes(TEMPORARIES[0], word, u64::MAX, gathered);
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
