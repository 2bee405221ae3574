//! The kernels that `tests/kernels` launches, in modules of the same names.

#![no_std]
#![deny(unsafe_code)]
#![allow(missing_docs)]

/// Pads a function with code that never runs, 81 fences and 40 barriers, so that it stays out of line.
///
/// rustc ignores `#[inline(never)]` on these GPUs. A function is not inlined if it is cold, is called twice, and has
/// this much code.
///
/// `$never` must be false at run time, in a way that the compiler cannot see.
macro_rules! bulk {
    ($never:expr) => {
        if $never {
            bulk!(@thrice bulk!(@thrice bulk!(@thrice bulk!(@thrice grid::fence()))));
        }
    };
    (@thrice $step:expr) => {{
        $step;
        block::barrier();
        $step;
        $step;
    }};
}

pub mod cooperation;
#[forbid(unsafe_code)]
pub mod language;
pub mod manual;
pub mod maths;
pub mod miscompiles;
#[allow(unsafe_code)]
pub mod mismatches;
pub mod panics;
