//! Tests the emulator's scalar instructions, which run once for the whole wave, against AMD's manuals.

pub mod alu;
pub mod control;
pub mod float;
pub mod mode;
