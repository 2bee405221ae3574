//! The emulator's fast path for loads and stores, which moves data straight between memory and the registers.
//!
//! It takes one half of a wave (32 lanes), if the lanes' addresses are one base plus a vector register, and all lie in
//! bounds. Otherwise it changes nothing and returns `false`, and the general code in [`vector`] takes over. That is
//! always so under the optional checker, which must see every access.
//!
//! The functions are compiled apart for `SHARED` memory instructions. They are not inlined into the loop over the
//! halves, since the compiler would then do the preparations for every kind of address ahead of that loop.
//!
//! Source `A` is the address, and `B` and `C` are the data for the first and the second offset.

use super::{address, vector};
use crate::decode::{Operand, Role};
use crate::exec::{Context, Op};
use crate::memory::Span;
use crate::wave::{FIRST_STAGING, Wave, per_lane};

/// The distances in bytes from a lane's address to its two accesses, in a shared memory instruction that has two.
#[inline(always)]
fn pair_displacements<const BYTES: usize, const SHARED: bool>(op: &Op) -> Option<[usize; 2]> {
    // Such an instruction moves 4 or 8 bytes at each. Saying so lets the compiler drop the case for other sizes.
    let unit = op.transfer.pair_unit.filter(|_| SHARED && (BYTES == 4 || BYTES == 8))?;
    let [first, second] = op.offset_pair();
    Some([(unit * first) as u32 as usize, (unit * second) as u32 as usize])
}

/// Checks the addresses of all of the op's accesses.
#[inline(always)]
fn span<'a, const BYTES: usize, const SHARED: bool>(
    wave: &Wave,
    op: &Op,
    half: usize,
    context: &'a mut Context,
) -> Option<Span<'a>> {
    if context.checker.is_some() {
        return None;
    }
    let Operand::Vector(register) = op.operand(Role::A) else { return None };
    let address_registers = &wave.vectors[half & 1][register.into()..];
    let active = wave.active_lanes(half);
    if op.transfer.offset_from_lane {
        return None;
    }
    if !SHARED {
        let base = address::base(wave, op, address_registers, active)?;
        return context.memory.span(base, &address_registers[0], active, BYTES);
    }

    let (offset, reach) = match pair_displacements::<BYTES, SHARED>(op) {
        None => (op.immediate as u32, BYTES),
        Some([first, second]) => (0, first.max(second) + BYTES),
    };
    context.memory.shared_span(offset, &address_registers[0], active, reach)
}

#[inline(never)]
pub(super) fn load<const BYTES: usize, const SHARED: bool>(
    wave: &mut Wave,
    op: &Op,
    half: usize,
    context: &mut Context,
) -> bool {
    let dst @ Operand::Vector(first_register) = op.operand(Role::Dst) else { return false };
    let Some(mut span) = span::<BYTES, SHARED>(wave, op, half, context) else { return false };

    // The span overwrites whole registers. If the op does not, its data goes by way of the staging registers.
    let active = wave.active_lanes(half);
    let fills_registers = active == u32::MAX && BYTES >= 4;
    let target = if fills_registers { first_register.into() } else { FIRST_STAGING };
    let registers = &mut wave.vectors[half & 1][target..];
    let mut words = BYTES.div_ceil(4);
    match pair_displacements::<BYTES, SHARED>(op) {
        None => span.load::<BYTES>(0, registers),
        Some([first, second]) => {
            span.load::<BYTES>(first, registers);
            span.load::<BYTES>(second, &mut registers[words..]);
            words *= 2;
        }
    }

    if !fills_registers {
        for word in 0..words {
            let mut values = wave.vectors[half & 1][FIRST_STAGING + word];
            if BYTES < 4 {
                values = vector::extend_to_register::<BYTES>(wave, op, half, &values);
            }
            wave.set_word(dst, word, half, active, &values);
        }
    }
    true
}

#[inline(never)]
pub(super) fn store<const BYTES: usize, const SHARED: bool>(
    wave: &mut Wave,
    op: &Op,
    half: usize,
    context: &mut Context,
) -> bool {
    let Operand::Vector(data) = vector::stored_operand(op) else { return false };
    let Some(mut span) = span::<BYTES, SHARED>(wave, op, half, context) else { return false };

    let registers = &wave.vectors[half & 1];
    let data = &registers[data.into()..];
    match (pair_displacements::<BYTES, SHARED>(op), op.transfer.half_shift) {
        (Some([first, second]), _) => {
            let Operand::Vector(second_data) = op.operand(Role::C) else { return false };
            span.store::<BYTES>(first, data);
            span.store::<BYTES>(second, &registers[second_data.into()..]);
        }
        // A `d16` store takes its one or two bytes from this bit of the register on.
        (None, Some(shift)) if BYTES < 4 => span.store::<BYTES>(0, &[per_lane(|lane| data[0][lane] >> shift)]),
        (None, _) => span.store::<BYTES>(0, data),
    }
    true
}
