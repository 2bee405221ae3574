//! Decodes and executes AMD GPU machine code (RDNA 3 at both wave sizes, CDNA 2 and CDNA 3).
//!
//! ```
//! let instruction = redroc_isa::decode(redroc_isa::Isa::Gfx11, &[0x0600_0501])?;
//! assert_eq!(instruction.to_string(), "v_add_f32 v0, v1, v2");
//! # Ok::<(), redroc_isa::DecodeError>(())
//! ```
//!
//! A [`Runner`] executes the workgroups of a [`Dispatch`], a whole wave per step. Addresses are the
//! host's own, and each access is first checked against the regions that a [`Host`] vouches for.
//!
//! This crate is internal to redroc's emulator. It knows nothing of HSA, and depends on no other
//! redroc crate.

mod check;
mod code;
mod decode;
mod dispatch;
mod exec;
mod fault;
mod host;
mod run;
mod wave;

pub use code::Code;
pub use decode::{DecodeError, Decoded, Isa, decode};
pub use dispatch::{Counts, Dispatch, KernelDescriptor};
pub use fault::{Access, Cause, Fault, Origin, Rival, Sink};
pub use host::{Host, PRIVATE_APERTURE, Region, SHARED_APERTURE};
pub use run::Runner;
