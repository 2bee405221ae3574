//! Tests the emulator's loads, stores and atomics against their definitions in AMD's manuals.
//!
//! A memory instruction is an [`access`], which says what a lane does at its address, and a way to form that address.
//! The tables of accesses are shared. Each of the other modules forms the addresses of one encoding.

mod access;
mod atomic;
pub mod buffer;
pub mod flat;
pub mod lds;
pub mod scalar;
pub mod transpose;
