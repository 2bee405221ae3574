//! Decodes and executes AMD GPU machine code (RDNA 3 at both wave sizes, CDNA 2 and CDNA 3).
//!
//! ```
//! let instruction = redroc_isa::decode(redroc_isa::Isa::Gfx11, &[0x0600_0501])?;
//! assert_eq!(instruction.to_string(), "v_add_f32 v0, v1, v2");
//! # Ok::<(), redroc_isa::DecodeError>(())
//! ```
//!
//! A [`Runner`] executes the workgroups of a [`Dispatch`], one instruction for a whole wave at a time. A kernel's
//! addresses are the host's own, and each access is first checked against the regions that a [`Host`] vouches for.
//!
//! This crate is internal to redroc's emulator. It knows nothing of HSA. How the instruction sets differ is in
//! `redroc-targets`, where a new GPU starts.
//!
//! # Layers
//!
//! A module uses only the modules below it in this table.
//!
//! | Module | Job |
//! | --- | --- |
//! | `run` | Runs workgroups, by taking turns between their waves. |
//! | `schedule` | Chooses the order and the length of those turns. |
//! | `occupancy` | Works out how many of a launch's waves a real GPU would hold at once. |
//! | `twin` | For the checker, repeats each op on a copy of the wave, to follow uninitialised data. |
//! | `launch` | Sets the registers that a wave starts with. |
//! | `dispatch` | Describes a kernel and a launch. |
//! | `code` | Translates machine code into blocks of ops on first use, and keeps them. |
//! | `exec` | Lowers an instruction to ops, and holds the handler of every operation. |
//! | `check` | Makes memory accesses when the checker is on, and records races, overruns and uninitialised data. |
//! | `memory` | Checks addresses, and moves bytes. It knows of neither instructions' meanings nor the checker. |
//! | `wave` | One wave's registers. |
//! | `host`, `fault`, `counts` | What the crate needs from its caller, and what it reports. |
//! | `decode` | Turns machine words into instructions, and prints them. It knows nothing of their meanings. |
//!
//! # Terms
//!
//! - A *half* is 32 lanes of a wave. A 32-lane wave has one half, and a 64-lane wave has two.
//! - A *word* is 32 bits, which AMD's manuals call a dword.
//! - An *op* is an instruction, or one step of an instruction, bound to the *handler* function that carries it out.
//! - *Shared memory* is a workgroup's LDS. *Scratch memory* is a thread's private memory, which holds its stack.

mod check;
mod code;
mod counts;
mod decode;
mod dispatch;
mod exec;
mod fault;
mod host;
mod launch;
mod memory;
mod occupancy;
mod run;
mod schedule;
mod twin;
mod wave;

pub use code::Code;
pub use counts::Counts;
pub use decode::{DecodeError, Decoded, decode};
pub use dispatch::{Dispatch, KernelDescriptor};
pub use exec::implemented;
pub use fault::{Access, Cause, Fault, Origin, Rival, Sink};
pub use host::{Host, PRIVATE_APERTURE, Region, SHARED_APERTURE};
pub use occupancy::{Limit, Occupancy};
pub use redroc_targets::Isa;
pub use run::Runner;
