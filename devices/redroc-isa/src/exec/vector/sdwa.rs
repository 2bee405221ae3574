//! Emulates SDWA (sub-dword addressing), by which a source or the destination is only a byte or a half of its register.
//!
//! `lower` puts two extra steps (*ops*) around the operation. [`extract`] widens the sources' parts into *temporaries*,
//! registers that only the emulator has, and the operation reads those in their place. The operation writes a whole
//! word to [`RESULT`], and [`insert`] moves that word's low bits to their part of the destination.

use crate::decode::{Operand, Role, SdwaPart, SdwaUnused};
use crate::exec::{Context, Op, OpResult};
use crate::wave::{DataType, TEMPORARIES, Wave, per_lane};

/// The temporary that takes the operation's result. The first two are the sources'.
pub(in crate::exec) const RESULT: Operand = TEMPORARIES[2];

/// Replaces a word's top `unused_bits` with copies of the bit below them.
#[inline(always)]
fn sign_extend(word: u32, unused_bits: u32) -> u32 {
    ((word << unused_bits) as i32 >> unused_bits) as u32
}

/// Moves each source that is only a part to its temporary, zero-extended or sign-extended.
pub(in crate::exec) fn extract(wave: &mut Wave, op: &Op, _: &mut Context) -> OpResult {
    let Some(sdwa) = op.modifiers.sdwa else { return Ok(()) };
    // The type decides the bits of a floating-point constant.
    let data_type = if op.opcode.name.ends_with("f16") { DataType::F16 } else { DataType::B32 };

    for (role, part) in [Role::A, Role::B].into_iter().zip(sdwa.sources) {
        if part == SdwaPart::Whole {
            continue;
        }
        let lowest_bit = part.lowest_bit();
        let unused_bits = 32 - part.bits();
        // Every part is sign-extended below, and this mask undoes that where zero extension is wanted.
        let kept_bits = if role.is_set_in(sdwa.sign_extend) { u32::MAX } else { u32::MAX >> unused_bits };
        for half in wave.halves() {
            // The whole of the source's first register (word 0) in this half's 32 lanes, with no modifiers.
            let words = wave.word(op.operand(role), 0, half, data_type);
            let extended = per_lane(|lane| sign_extend(words[lane] >> lowest_bit, unused_bits) & kept_bits);
            wave.set_word(TEMPORARIES[role as usize], 0, half, u32::MAX, &extended);
        }
    }
    Ok(())
}

/// Moves the result from its temporary to its part of the destination.
pub(in crate::exec) fn insert(wave: &mut Wave, op: &Op, _: &mut Context) -> OpResult {
    let Some(sdwa) = op.modifiers.sdwa else { return Ok(()) };
    let dst = op.operand(Role::Dst);
    let lowest_bit = sdwa.result.lowest_bit();
    let unused_bits = 32 - sdwa.result.bits();
    // `sdwa.unused` says what becomes of the destination's other bits. `SignExtend` fills those above the part with its
    // sign and clears those below, `Zero` clears all, and `Preserve` keeps them.
    let written_bits = match sdwa.unused {
        SdwaUnused::SignExtend => u32::MAX << lowest_bit,
        SdwaUnused::Zero | SdwaUnused::Preserve => u32::MAX >> unused_bits << lowest_bit,
    };
    let kept_bits = if sdwa.unused == SdwaUnused::Preserve { !written_bits } else { 0 };

    for half in wave.halves() {
        let result = wave.word(RESULT, 0, half, DataType::B32);
        let old = wave.word(dst, 0, half, DataType::B32);
        let merged = per_lane(|lane| {
            (sign_extend(result[lane], unused_bits) << lowest_bit) & written_bits | old[lane] & kept_bits
        });
        wave.set_word(dst, 0, half, wave.active_lanes(half), &merged);
    }
    Ok(())
}
