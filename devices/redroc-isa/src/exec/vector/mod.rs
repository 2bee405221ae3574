//! Operations that each lane does on its own registers. Names come without their `v_`.

/// A handler from a function of one to three lane values, whose types say how to read the operands.
/// `mode =>` before it gives the function the wave's floating-point mode.
macro_rules! op {
    ($($mode:ident =>)? |$a:ident: $ta:ty| $body:expr) => { op!($($mode =>)? |$a: $ta, _b: (), _c: ()| $body) };
    ($($mode:ident =>)? |$a:ident: $ta:ty, $b:ident: $tb:ty| $body:expr) => { op!($($mode =>)? |$a: $ta, $b: $tb, _c: ()| $body) };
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
pub(super) mod dpp;
mod eight_bit;
mod float;
pub(super) mod indexed;
mod integer;
mod lanewise;
mod mfma;
mod packed;
pub(super) mod sdwa;
mod wmma;

use super::Handler;

pub(super) fn handler(name: &str, clamp: bool) -> Option<Handler> {
    // Clamping a floating-point result is the same step for all; for integers, each has its own form.
    let any_clamp = [
        float::handler,
        convert::handler,
        compare::handler,
        packed::handler,
        wmma::handler,
        mfma::handler,
        eight_bit::handler,
    ];
    let plain = || integer::handler(name).or_else(|| cross_lane::handler(name));
    any_clamp.iter().find_map(|family| family(name)).or_else(|| if clamp { integer::saturating(name) } else { plain() })
}
