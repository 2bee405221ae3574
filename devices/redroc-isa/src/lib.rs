//! Decodes and executes AMD GPU machine code (RDNA 3, both wave sizes).
//!
//! ```
//! let instruction = redroc_isa::decode(&[0x0600_0501])?;
//! assert_eq!(instruction.to_string(), "v_add_f32 v0, v1, v2");
//! # Ok::<(), redroc_isa::DecodeError>(())
//! ```
//!
//! A [`Runner`] executes the workgroups of a [`Dispatch`], a whole wave per step. Addresses are the
//! host's own, and each access is first checked against the regions that a [`Host`] vouches for.
//!
//! This crate is internal to redroc's emulator. It knows nothing of HSA, and depends on no other
//! redroc crate.

mod code;
mod decode;
mod dispatch;
mod exec;
mod fault;
mod host;
mod wave;

pub use code::Code;
pub use decode::{DecodeError, Decoded, decode};
pub use dispatch::{Dispatch, KernelDescriptor, Runner};
pub use fault::{Access, Cause, Fault};
pub use host::{Host, PRIVATE_APERTURE, Region, SHARED_APERTURE};
