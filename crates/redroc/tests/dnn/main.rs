//! Tests `redroc::dnn`, the safe API over AMD's library of neural network layers, through the real MIOpen.
//!
//! Forward passes are compared with host loops in `f64`. A backward pass is given a random `dy`, and must give the
//! gradient of the scalar `forward(x) · dy`, which the host finds by finite differences of those loops. [`host`] has
//! the tensors, the tolerances and `Rig`, the fixture that every test uses. [`sweep`] repeats each routine on awkward
//! data: extreme scales, a large mean, constants, NaN and infinities.
//!
//! Each new size or setting may cost a compilation, so tests share them where they can.

/// Makes a test of a generic function for each of the listed types. The row `name: f32, f16;` gives the tests
/// `name::f32` and `name::f16`, each of which calls `name` with a new `Rig`.
macro_rules! for_types {
    ($($test:ident: $($type:ident),+;)*) => {$(
        mod $test {
            #[allow(unused_imports, reason = "not every test has both")]
            use half::{bf16, f16};
            $(
                #[test]
                fn $type() {
                    super::$test::<$type>(&mut crate::host::Rig::new());
                }
            )+
        }
    )*};
}

mod caches;
#[path = "../common/mod.rs"]
mod common;
mod convolution;
mod ctc;
mod elementwise;
mod handle;
mod host;
mod normalisation;
mod pooling;
mod refusals;
mod rnn;
mod shapes;
mod sweep;
mod tensors;
