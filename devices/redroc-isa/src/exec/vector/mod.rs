//! Finds the *handler* of each vector operation: the function that emulates it for a whole wave, in which each lane
//! works on its own registers.
//!
//! Each family of operations has a module with a `handler` function, which matches on names without their `v_`.
//! [`handler`] here asks each family in turn. Most operations are one line, written with `op!`:
//!
//! ```text
//! "add_nc_u32" => op!(|a: u32, b: u32| a.wrapping_add(b)),
//! ```
//!
//! `lanewise` reads the operands and writes the result for those. `dpp` (a source from another lane), `sdwa` (a byte or
//! half of a register) and `indexed` (register numbers offset at run time) are no families, but steps that `lower` puts
//! around an operation when it prepares a kernel.

/// Makes a handler from a function of one to three lane values.
///
/// The parameters are the sources A, B and C, and their types say how to read them; a `bool` is the lane's bit of a
/// mask. The result's type says what to write; see [`lanewise::LaneResult`]. With `mode =>` before it, the function can
/// use the wave's floating-point mode under that name.
macro_rules! op {
    ($($mode:ident =>)? |$a:ident: $ta:ty| $body:expr) => {
        op!($($mode =>)? |$a: $ta, _b: (), _c: ()| $body)
    };
    ($($mode:ident =>)? |$a:ident: $ta:ty, $b:ident: $tb:ty| $body:expr) => {
        op!($($mode =>)? |$a: $ta, $b: $tb, _c: ()| $body)
    };
    ($($mode:ident =>)? |$a:ident: $ta:ty, $b:ident: $tb:ty, $c:ident: $tc:ty| $body:expr) => {
        |wave, op, _| {
            $(let $mode = wave.mode;)?
            $crate::exec::vector::lanewise::map(wave, op, |$a: $ta, $b: $tb, $c: $tc| $body)
        }
    };
}

mod compare;
mod convert;
mod cross_lane;
mod divide;
mod dot;
pub(super) mod dpp;
mod eight_bit;
pub(super) mod extremes;
pub(super) mod float;
mod half_floats;
pub(super) mod indexed;
mod integer;
mod lanewise;
mod mfma;
mod packed;
pub(super) mod sdwa;
mod wmma;

pub(super) use lanewise::finish_float;

use super::Handler;

/// The handler of a vector operation, by its name in RDNA 3's spelling, without `v_`. `clamp` is the instruction's
/// modifier.
pub(super) fn handler(name: &str, clamp: bool) -> Option<Handler> {
    // These families need no other handler for `clamp`, since a floating-point result is clamped as it is written.
    let families = [
        // This comes first, since it has faster handlers for a few of the next family's operations.
        half_floats::handler,
        float::handler,
        convert::handler,
        compare::handler,
        packed::handler,
        dot::handler,
        wmma::handler,
        mfma::handler,
        eight_bit::handler,
    ];
    if let Some(handler) = families.iter().find_map(|family| family(name)) {
        return Some(handler);
    }

    // With `clamp`, an integer operation saturates, which takes a handler of its own. The moves have no such form.
    if clamp { integer::saturating_handler(name) } else { integer::handler(name).or_else(|| cross_lane::handler(name)) }
}
