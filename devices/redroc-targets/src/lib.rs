//! The one table of the AMD GPUs that redroc's emulator has.
//!
//! A [`Target`] is a processor, such as `gfx1100`, and [`TARGETS`] lists them. Several processors share an instruction
//! set, an [`Isa`], whose [`Features`] say how its instructions differ from those of the others. The command, the
//! emulator, its interpreter and the scan of AMD's libraries all read these.
//!
//! This crate is internal to redroc, and its API may change in any release.

#![allow(missing_docs, reason = "the crate is internal, and some names say all")]

mod isa;
mod target;

pub use isa::{Encodings, Features, Float8Formats, Isa, MatrixCores};
pub use target::{ComputeUnit, TARGETS, Target, elf_machine};
