//! The opcode tables, one for each instruction set.

pub mod gfx101;
pub mod gfx103;
pub mod gfx11;
pub mod gfx115;
pub mod gfx12;
pub mod gfx90a;
pub mod gfx942;
