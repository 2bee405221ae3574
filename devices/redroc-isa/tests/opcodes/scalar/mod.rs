//! This is part of the opcode tests, which check the AMD GPU emulator's instructions against AMD's manuals. This file
//! covers instructions that run once for the whole wave.

pub mod alu;
pub mod control;
pub mod mode;
