//! Lane patterns: an instruction's first source comes from other lanes, and some lanes sit it out.

use crate::decode::{Dpp, EXEC, Operand, Role, Size};
use crate::exec::{Memory, Op, Step};
use crate::wave::{Kind, SAVED_EXEC, TEMPORARIES, Wave};

/// The lane that `lane` reads, if there is one.
#[inline(always)]
fn source(dpp: Dpp, lane: usize) -> Option<usize> {
    let control = match dpp {
        Dpp::Eight { selectors, .. } => return Some(lane & !7 | (selectors >> (3 * (lane & 7))) as usize & 7),
        Dpp::Row { control, .. } => usize::from(control),
    };
    let row = lane & !15;
    let place = lane & 15;
    match (control >> 4, control & 15) {
        (0x10, by) => (place + by < 16).then_some(lane + by),
        (0x11, by) => (place >= by).then(|| lane - by),
        (0x12, by) => Some(row | place.wrapping_sub(by) & 15),
        // By one lane across the whole wave: shift and rotate down, then up.
        (0x13, 0) => (lane < 63).then_some(lane + 1),
        (0x13, 4) => Some((lane + 1) % 64),
        (0x13, 8) => lane.checked_sub(1),
        (0x13, _) => Some((lane + 63) % 64),
        (0x14, 0) => Some(lane ^ 15),
        (0x14, 1) => Some(lane ^ 7),
        // The last lane of the row before, and of the half before.
        (0x14, 2) => row.checked_sub(1),
        (0x14, _) => (lane >= 32).then_some(31),
        (0x15, shared) => Some(row | shared),
        (0x16, mask) => Some(lane ^ mask),
        _ => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
    }
}

/// Moves the first source to a temporary, and leaves only the lanes that take part active.
pub(in crate::exec) fn gather(wave: &mut Wave, op: &Op, _: &mut Memory) -> Step {
    let Some(dpp) = op.modifiers.dpp else { return Ok(()) };
    let exec = wave.exec();
    let (Dpp::Eight { fetch_inactive, .. } | Dpp::Row { fetch_inactive, .. }) = dpp;
    let (rows, banks, zero_if_invalid) = match dpp {
        Dpp::Row { row_mask, bank_mask, zero_if_invalid, .. } => (row_mask, bank_mask, zero_if_invalid),
        Dpp::Eight { .. } => (15, 15, true),
    };
    let mut sources = [None; 64];
    let mut enabled = 0;
    for (lane, place) in sources[..wave.lanes()].iter_mut().enumerate() {
        *place = source(dpp, lane).filter(|source| fetch_inactive || exec >> source & 1 != 0).map(|lane| lane as u8);
        let unmasked = rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 != 0;
        enabled |= u64::from(unmasked && (zero_if_invalid || place.is_some())) << lane;
    }
    for word in 0..if op.sizes[Role::A as usize] == Size::Words(2) { 2 } else { 1 } {
        let values = wave.all_lanes(op.operand(Role::A), word);
        wave.set_lanes(TEMPORARIES[0], word, u64::MAX, |lane| {
            sources[lane].map_or(0, |lane| values[usize::from(lane)])
        });
    }
    wave.set_scalar(SAVED_EXEC, Kind::U64, wave.scalar(Operand::Scalar(EXEC), Kind::U64));
    wave.set_mask(Operand::Scalar(EXEC), exec & enabled);
    Ok(())
}

/// Where the value that a source had before [`gather`] is afterwards. Only `exec` has changed.
pub(in crate::exec) fn before_gather(source: Operand) -> Operand {
    match (source, SAVED_EXEC) {
        (Operand::Scalar(n), Operand::Scalar(saved)) if n == EXEC || n == EXEC + 1 => Operand::Scalar(saved + n - EXEC),
        _ => source,
    }
}

pub(in crate::exec) fn restore(wave: &mut Wave, _: &Op, _: &mut Memory) -> Step {
    wave.set_mask(Operand::Scalar(EXEC), wave.mask(SAVED_EXEC));
    Ok(())
}
