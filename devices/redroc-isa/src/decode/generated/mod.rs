//! The opcode tables, one for each instruction set.

pub mod gfx11;
pub mod gfx90a;
pub mod gfx942;
