//! This is part of the opcode tests, which check the AMD GPU emulator's instructions against AMD's manuals. This file
//! covers loads, stores and atomics.
//!
//! A memory instruction is an [`access`], which says what a lane does at its address, and a way to form that address.
//! The tables of accesses are shared. Each of the other modules forms the addresses of one encoding.

mod access;
mod atomic;
pub mod buffer;
pub mod flat;
pub mod lds;
pub mod scalar;
