//! Sub-word addressing: sources are a byte or half of their register, and so is the destination.

use crate::decode::{Role, Sdwa};
use crate::exec::{Memory, Op, Step};
use crate::wave::{Kind, TEMPORARIES, Wave, each};

/// The lowest bit of a part, and how many bits of a word it lacks.
fn place(part: u8) -> (u32, u32) {
    if part < 4 { (8 * u32::from(part), 24) } else { (16 * u32::from(part & 1), 16) }
}

/// Moves each source that is only a part to a temporary.
pub(in crate::exec) fn extract(wave: &mut Wave, op: &Op, _: &mut Memory) -> Step {
    let Some(sdwa) = op.modifiers.sdwa else { return Ok(()) };
    let kind = if op.opcode.name.ends_with("f16") { Kind::F16 } else { Kind::B32 };
    for (role, part) in [Role::A, Role::B].into_iter().zip(sdwa.sources).filter(|&(_, part)| part != Sdwa::WHOLE) {
        let (low, spare) = place(part);
        let kept = if role.of(sdwa.signed) { u32::MAX } else { u32::MAX >> spare };
        for half in wave.halves() {
            let words = wave.word(op.operand(role), 0, half, kind);
            let parts = each(|lane| ((words[lane] >> low << spare) as i32 >> spare) as u32 & kept);
            wave.set_word(TEMPORARIES[role as usize], 0, half, u32::MAX, &parts);
        }
    }
    Ok(())
}

/// Moves the result from its temporary to its part of the destination.
pub(in crate::exec) fn insert(wave: &mut Wave, op: &Op, _: &mut Memory) -> Step {
    const EXTEND: u8 = 1;
    const PRESERVE: u8 = 2;
    let Some(sdwa) = op.modifiers.sdwa else { return Ok(()) };
    let (low, spare) = place(sdwa.result);
    let dst = op.operand(Role::Dst);
    let written = if sdwa.rest == EXTEND { u32::MAX } else { u32::MAX >> spare } << low;
    let kept = if sdwa.rest == PRESERVE { !written } else { 0 };
    for half in wave.halves() {
        let [new, old] = [TEMPORARIES[2], dst].map(|operand| wave.word(operand, 0, half, Kind::B32));
        let merged = each(|lane| (((new[lane] << spare) as i32 >> spare) as u32) << low & written | old[lane] & kept);
        wave.set_word(dst, 0, half, wave.active(half), &merged);
    }
    Ok(())
}
