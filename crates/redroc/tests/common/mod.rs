//! What the maths libraries' test programs share. Each program includes this folder with `#[path]`.
//!
//! A *sweep* runs routines on every kind of awkward data: extreme scales, NaNs, zeros and the like. It takes its inputs
//! from [`operands`], computes the expected results with [`exact`], and collects its failures in [`findings`].
//! [`number`] converts between element types, and [`handles`] has the checks that every library's handle must pass.

#![allow(dead_code, unused_macros, reason = "each program uses a part")]

pub mod exact;
pub mod findings;
pub mod handles;
pub mod number;
pub mod operands;

/// Makes a module of tests for each of the given generic functions. Each test passes its function a new `crate::Rig`,
/// which every test program defines to hold its library's handle and a seeded generator of inputs.
///
/// The tests have BLAS's letters: `s` for `f32`, `d` for `f64`, and `c` and `z` for their complex forms. After
/// `indexed:`, a function also takes a type of index, and the tests are `s32`, `s64` and so on.
macro_rules! for_each_type {
    (indexed: $($test:ident),* $(,)?) => {$(
        mod $test {
            use num_complex::{Complex32, Complex64};
            for_each_type!(@ $test: s32 <f32, i32>, d32 <f64, i32>, c32 <Complex32, i32>, z32 <Complex64, i32>);
            for_each_type!(@ $test: s64 <f32, i64>, d64 <f64, i64>, c64 <Complex32, i64>, z64 <Complex64, i64>);
        }
    )*};
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            for_each_type!(@ $test: s <f32>, d <f64>, c <num_complex::Complex32>, z <num_complex::Complex64>);
        }
    )*};
    // Used by the two rules above: one test for each name and its type arguments.
    (@ $test:ident: $($name:ident <$($type:ty),*>),*) => {$(
        #[test]
        fn $name() {
            super::$test::<$($type),*>(&mut crate::Rig::new());
        }
    )*};
}
