//! Loads, stores and atomics. Their names are regular, so each is put together from its name's parts.

mod address;
mod atomic;
mod permute;
mod space;
mod transfer;

pub(crate) use space::Memory;

use super::Handler;
use crate::decode::{Format, Instruction};

/// What a memory instruction's name says beyond its size.
#[derive(Clone, Copy, Default)]
pub(super) struct Transfer {
    signed: bool,
    /// The data is one half of its register, at this shift.
    half: Option<u32>,
    /// Each lane's address follows from its number.
    by_lane: bool,
    /// There are two addresses, whose offsets count in units of this many bytes.
    pair_unit: Option<i32>,
    atomic: Option<atomic::Change>,
}

pub(super) fn handler(instruction: &Instruction, transfer: &mut Transfer) -> Option<Handler> {
    let name = instruction.opcode.name;
    if let Some(handler) = permute::handler(name) {
        return Some(handler);
    }
    let parts: Vec<&str> = name.split('_').skip(1).filter(|part| !["atomic", "rtn"].contains(part)).collect();
    let has = |part: &str| parts.contains(&part);
    if instruction.opcode.format == Format::Smem {
        return Some(if has("buffer") { transfer::load_scalar_buffer } else { transfer::load_scalar });
    }

    // The type is the part that is one letter and a number of bits.
    let (letter, bits) = parts
        .iter()
        .filter(|&&part| part != "d16")
        .find_map(|part| Some((&part[..1], part[1..].parse::<i32>().ok()?)))?;
    let bytes = bits / 8;
    *transfer = Transfer {
        signed: letter == "i",
        half: has("d16").then_some(if has("hi") { 16 } else { 0 }),
        by_lane: has("addtid"),
        pair_unit: has("2addr").then_some(if has("stride64") { 64 * bytes } else { bytes }),
        atomic: atomic::change(parts[0], letter, bits),
    };
    macro_rules! sized {
        ($function:ident, $($bytes:literal)*) => {
            match bytes {
                $($bytes => Some(transfer::$function::<$bytes>),)*
                _ => None,
            }
        };
    }
    match parts[0] {
        "load" => sized!(load, 1 2 4 8 12 16),
        "store" => sized!(store, 1 2 4 8 12 16),
        _ => transfer.atomic.and(sized!(update, 4 8)),
    }
}
