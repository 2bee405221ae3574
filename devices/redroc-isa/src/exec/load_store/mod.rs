//! Finds the *handler* of each load, store and atomic: the function that emulates it for a whole wave.
//!
//! The names of memory instructions are regular, so there is no list of them. [`handler`] splits a name into *parts* at
//! its underscores:
//!
//! ```text
//! ds  _ load _ 2addr_stride64 _ b32          global _ atomic _ min _ i64
//!       │      │                └ type                         │     └ type
//!       │      └ details                                       └ operation
//!       └ operation
//! ```
//!
//! The operation and the type's size choose a handler, and the details go into a [`Transfer`] that the handler reads.
//!
//! | Module | Has |
//! | --- | --- |
//! | `vector`, `scalar` | The handlers for vector and for scalar registers |
//! | `direct` | A fast path for the loads and stores of vector registers |
//! | `address`, `buffer` | How vector instructions form their addresses |
//! | `atomic` | What each atomic computes |
//! | `transpose` | The loads that transpose a matrix |
//! | `permute` | The shared memory instructions that touch no memory |
//! | `cost` | The cache lines and the bank conflicts of an access, for the statistics |

mod address;
mod atomic;
mod buffer;
mod cost;
mod direct;
mod permute;
mod scalar;
mod transpose;
mod vector;

pub(crate) use buffer::SCRATCH_DESCRIPTOR;
pub(crate) use cost::measure_access;

use super::Handler;
use crate::decode::Format;

/// What a memory instruction's name says.
#[derive(Clone, Copy, Default)]
pub(super) struct Transfer {
    /// The bytes that each lane moves at each address. It is zero for all but vector accesses.
    lane_bytes: u8,
    is_load: bool,
    /// A load of one or two bytes is sign-extended.
    is_signed: bool,
    /// `d16`: the data is the half of its register that starts at this bit.
    half_shift: Option<u32>,
    /// `addtid`: each lane's offset is four times its number, and comes from no register.
    offset_from_lane: bool,
    /// `2addr`: there are two addresses, whose offsets count in units of this many bytes.
    pair_unit: Option<i32>,
    /// A scalar access goes through a buffer descriptor.
    through_descriptor: bool,
    atomic: Option<atomic::AtomicFn>,
}

/// The handler of a memory instruction, by its name in RDNA 3's spelling, with the details that the handler needs.
/// `None` means that the emulator does not implement the instruction.
pub(super) fn handler(name: &str, format: Format) -> Option<(Handler, Transfer)> {
    if let Some(handler) = permute::handler(name) {
        return Some((handler, Transfer::default()));
    }

    // Make every operation a single part, and drop the parts that make no difference to the handler.
    let name = name.replace("pk_add", "pkadd").replace("cond_sub", "condsub").replace("sub_clamp", "csub");
    let name = name.replace("load_tr", "loadtr");
    // The first part is the address space, which `format` gives too. `rtn` (return the old value) shows in the
    // operands.
    let parts: Vec<&str> = name.split('_').skip(1).filter(|part| !["atomic", "rtn"].contains(part)).collect();
    let has = |part: &str| parts.contains(&part);
    // Accesses that convert by a descriptor's data format are not implemented, nor RDNA 1's that take their data from
    // shared memory.
    if has("format") || has("src2") {
        return None;
    }

    // `s_buffer_load_b32` has one more part before its operation.
    let operation = if parts[0] == "buffer" { parts[1] } else { parts[0] };
    let (type_letters, bits) = parts.iter().find_map(|part| parse_type(part))?;
    // A packed add names the type of one of its two 16-bit values.
    let bytes = if operation == "pkadd" { 4 } else { bits / 8 };
    let transfer = Transfer {
        lane_bytes: if format == Format::Smem { 0 } else { bytes as u8 },
        is_load: operation == "load",
        is_signed: type_letters == "i",
        half_shift: has("d16").then_some(if has("hi") { 16 } else { 0 }),
        offset_from_lane: has("addtid"),
        pair_unit: has("2addr").then_some(if has("stride64") { 64 * bytes } else { bytes }),
        through_descriptor: has("buffer"),
        atomic: atomic::function(operation, type_letters, bits),
    };
    Some((sized_handler(format, operation, bytes, &transfer)?, transfer))
}

/// If a part of a name is a type, such as `u16` or `b128`, splits it into its letters and its number of bits.
fn parse_type(part: &str) -> Option<(&str, i32)> {
    // These two also end in digits, but are no types.
    if matches!(part, "d16" | "stride64") {
        return None;
    }
    let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
    let bits = part[letters.len()..].parse().ok()?;
    Some((letters, bits))
}

/// Chooses among the handlers, each of which is compiled for every size that it has.
fn sized_handler(format: Format, operation: &str, bytes: i32, transfer: &Transfer) -> Option<Handler> {
    /// The instance of a generic handler for `bytes`, if that is one of the listed sizes.
    macro_rules! sized {
        ($module:ident::$function:ident, $($bytes:literal)*) => {
            match bytes {
                $($bytes => Some($module::$function::<$bytes>),)*
                _ => None,
            }
        };
    }

    // `Smem` is the format of scalar memory instructions.
    let is_scalar = format == Format::Smem;
    match operation {
        "loadtr" => sized!(transpose::load, 8 16),
        "load" if is_scalar && bytes < 4 => sized!(scalar::load_part, 1 2),
        "load" if is_scalar => Some(scalar::load),
        "load" => sized!(vector::load, 1 2 4 8 12 16),
        "store" if is_scalar => sized!(scalar::store, 4 8 16),
        "store" => sized!(vector::store, 1 2 4 8 12 16),
        _ if transfer.atomic.is_none() => None,
        _ if is_scalar => sized!(scalar::atomic, 4 8),
        _ => sized!(vector::atomic, 4 8),
    }
}
