//! Puts what an emulated kernel did wrong into words, both for faults that stop it and for what `--check` finds.
//!
//! The interpreter knows only addresses. This adds what they mean: which allocation a data address is in or near,
//! and which source line an instruction came from.

use redroc_isa::{Cause, Fault, PRIVATE_APERTURE, SHARED_APERTURE};

use crate::loader::Image;
use crate::memory;

/// Shared and scratch memory each have a 4 GiB window (*aperture*) in a kernel's one flat address space. These bits of
/// an address are the offset within such a window.
const APERTURE_OFFSET_MASK: u64 = 0xffff_ffff;

/// The cause of a fault and then, on lines of their own, the data and the instruction that were involved.
pub fn explain(fault: &Fault, image: &Image) -> String {
    let Fault { cause, pc, workgroup, thread, wave, lane, .. } = fault;
    let detail = match cause {
        Cause::OutOfBounds(access) | Cause::Straddle(access) | Cause::Misaligned(access) => {
            format!("\n  {}", memory::describe(access.address))
        }
        Cause::Uninitialised { origin, .. } => format!(
            "\n  the wave last loaded such data from {}\n  {}",
            data_location(origin.address),
            code_location(image, origin.pc, None)
        ),
        Cause::Overdue => "\n  `cargo redroc --time-limit SECONDS` sets the limit".into(),
        _ => String::new(),
    };
    let location = code_location(image, *pc, fault.instruction.as_deref());
    format!("{cause}{detail}\n  in workgroup {workgroup:?}, thread {thread:?} (wave {wave}, lane {lane}), {location}")
}

/// Where an instruction is in its code object, and in the source if that is known.
fn code_location(image: &Image, pc: u64, instruction: Option<&str>) -> String {
    let offset = pc.wrapping_sub(image.base());
    let mut text = format!("at {offset:#x} in its code object");
    if let Some(instruction) = instruction {
        text += &format!(": {instruction}");
    }
    for line in image.source_lines(offset) {
        text += &format!("\n    at {line}");
    }
    text
}

/// Where a flat address leads: to shared memory, to scratch memory, or in or near an allocation.
fn data_location(address: u64) -> String {
    let offset = address & APERTURE_OFFSET_MASK;
    match address - offset {
        SHARED_APERTURE => format!("offset {offset} of shared memory"),
        PRIVATE_APERTURE => format!("offset {offset} of the thread's scratch memory"),
        _ => format!("{address:#x}; {}", memory::describe(address)),
    }
}
