//! Runs each opcode on the interpreter, which is the part of the emulator that executes AMD GPU machine code, and
//! compares the outcome with the definition in AMD's ISA manuals.
//!
//! A *case* tests one opcode on one target. It encodes an instruction, makes up a wave's registers and memory, and
//! works out in plain Rust what they must hold afterwards. The [`harness`] runs the machine code through the crate's
//! public interface and compares the whole state, so a stray write fails as a wrong result does.
//!
//! A *family* is a function that lists related cases, mostly from a table with a row for each opcode. Each family is
//! one test, and [`coverage`] counts the opcodes of the same families.
//!
//! - To add an opcode, add a row to the fitting table. Write it from the manual, not from the interpreter's handler.
//! - To add a target, add it to `Isa::ALL`, describe it in `harness/generation.rs`, and give it a limit in
//!   [`coverage`]. Each row applies to every target that has an opcode of that name.

mod coverage;
mod harness;
mod matrix;
mod memory;
mod numbers;
mod scalar;
mod vector;
mod waves;

/// Declares a test for each family, and the list that [`coverage`] counts, so that every counted family runs.
macro_rules! families {
    ($($test:ident => $family:path,)*) => {
        const FAMILIES: &[harness::Family] = &[$($family),*];

        $(#[test]
        fn $test() {
            harness::run_on_every_target($family);
        })*
    };
}

families! {
    scalar_arithmetic => scalar::alu::cases,
    scalar_control => scalar::control::cases,
    scalar_floats => scalar::float::cases,
    barriers => waves::barrier_cases,
    float_modes => scalar::mode::cases,
    vector_integers => vector::integer::cases,
    vector_floats => vector::float::cases,
    conversions => vector::convert::cases,
    integer_comparisons => vector::compare::integer_cases,
    float_comparisons => vector::compare::float_cases,
    division => vector::divide::cases,
    dot_products => vector::dot::cases,
    packed_arithmetic => vector::packed::cases,
    eight_bit_floats => vector::eight_bit::cases,
    dual_issue => vector::dual::cases,
    cross_lane_moves => vector::cross_lane::cases,
    register_moves => vector::moves::cases,
    wmma => matrix::wmma::cases,
    mfma => matrix::mfma::cases,
    lds => memory::lds::cases,
    flat_global_and_scratch_memory => memory::flat::cases,
    transposing_loads => memory::transpose::cases,
    buffers => memory::buffer::cases,
    scalar_memory => memory::scalar::cases,
}
