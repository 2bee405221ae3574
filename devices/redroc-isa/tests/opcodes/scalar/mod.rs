//! Instructions that run once for the whole wave.

pub mod alu;
pub mod control;
pub mod mode;
