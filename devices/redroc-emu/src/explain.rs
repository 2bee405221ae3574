//! Puts what a kernel did wrong into words.

use redroc_isa::{Cause, Fault, PRIVATE_APERTURE, SHARED_APERTURE};

use crate::loader::Image;
use crate::memory;

/// An instruction's place in its code object, and in the source if that is known.
fn code_place(image: &Image, pc: u64, instruction: Option<&str>) -> String {
    let offset = pc.wrapping_sub(image.base);
    let lines: String = image.source_lines(offset).iter().map(|line| format!("\n    at {line}")).collect();
    format!("at {offset:#x} in its code object{}{lines}", instruction.map_or(String::new(), |text| format!(": {text}")))
}

fn data_place(address: u64) -> String {
    match address & !0xffff_ffff {
        SHARED_APERTURE => format!("offset {} of shared memory", address - SHARED_APERTURE),
        PRIVATE_APERTURE => format!("offset {} of the thread's scratch memory", address - PRIVATE_APERTURE),
        _ => format!("{address:#x}; {}", memory::describe(address)),
    }
}

/// The cause, and then where, on lines of their own.
pub fn explain(fault: &Fault, image: &Image) -> String {
    let Fault { cause, pc, workgroup, thread, wave, lane, .. } = fault;
    let detail = match cause {
        Cause::OutOfBounds(access) | Cause::Straddle(access) | Cause::Misaligned(access) => {
            format!("\n  {}", memory::describe(access.address))
        }
        Cause::Uninitialised { origin, .. } => format!(
            "\n  the wave last loaded such data from {}\n  {}",
            data_place(origin.address),
            code_place(image, origin.pc, None)
        ),
        Cause::Overdue => "\n  `cargo redroc --time-limit SECONDS` sets the limit".into(),
        _ => String::new(),
    };
    let place = code_place(image, *pc, fault.instruction.as_deref());
    format!("{cause}{detail}\n  in workgroup {workgroup:?}, thread {thread:?} (wave {wave}, lane {lane}), {place}")
}
