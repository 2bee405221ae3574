//! Loads, stores and atomics. Their names are regular, so each is put together from its name's parts.

mod address;
mod atomic;
mod checked;
mod permute;
mod scalar;
mod shared;
mod space;
mod targets;
mod transfer;
mod untorn;

pub(crate) use address::SCRATCH_DESCRIPTOR;
pub(crate) use space::{Buffers, Memory};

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
    /// A scalar access goes through a buffer descriptor.
    through_descriptor: bool,
    atomic: Option<atomic::Change>,
}

pub(super) fn handler(name: &str, instruction: &Instruction, transfer: &mut Transfer) -> Option<Handler> {
    if let Some(handler) = permute::handler(name) {
        return Some(handler);
    }
    let name = name.replace("pk_add", "pkadd");
    let parts: Vec<&str> = name.split('_').skip(1).filter(|part| !["atomic", "rtn"].contains(part)).collect();
    let has = |part: &str| parts.contains(&part);
    let operation = parts[usize::from(parts[0] == "buffer")];

    // The type is the part that is letters and a number of bits.
    let (letters, bits) = parts.iter().filter(|&&part| part != "d16" && part != "stride64").find_map(|part| {
        let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
        Some((letters, part[letters.len()..].parse::<i32>().ok()?))
    })?;
    let bytes = if operation == "pkadd" { 4 } else { bits / 8 };
    *transfer = Transfer {
        signed: letters == "i",
        half: has("d16").then_some(if has("hi") { 16 } else { 0 }),
        by_lane: has("addtid"),
        pair_unit: has("2addr").then_some(if has("stride64") { 64 * bytes } else { bytes }),
        atomic: atomic::change(operation, letters, bits),
        through_descriptor: has("buffer"),
    };
    macro_rules! sized {
        ($module:ident::$function:ident, $($bytes:literal)*) => {
            match bytes {
                $($bytes => Some($module::$function::<$bytes>),)*
                _ => None,
            }
        };
    }
    let whole_shared_words = instruction.opcode.format == Format::Ds && bytes >= 4 && !transfer.by_lane;
    match (instruction.opcode.format == Format::Smem, operation) {
        _ if has("format") => None,
        (true, "load") => Some(scalar::load),
        (true, "store") => sized!(scalar::store, 4 8 16),
        (true, _) => transfer.atomic.and(sized!(scalar::update, 4 8)),
        (false, "load") if whole_shared_words => sized!(shared::load, 4 8 12 16),
        (false, "store") if whole_shared_words => sized!(shared::store, 4 8 12 16),
        (false, "load") => sized!(transfer::load, 1 2 4 8 12 16),
        (false, "store") => sized!(transfer::store, 1 2 4 8 12 16),
        (false, _) => transfer.atomic.and(sized!(transfer::update, 4 8)),
    }
}
