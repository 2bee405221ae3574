//! rocBLAS's safe API, through the real library. The same binary runs on every ROCm release.
//!
//! Inputs are small integers, so most results are exact whatever the order of the sums.

/// Makes a test of a generic function for each of the four types.
macro_rules! for_each_type {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            for_each_type!(@ $test: s f32, d f64, c num_complex::Complex32, z num_complex::Complex64);
        }
    )*};
    (@ $test:ident: $($letter:ident $type:ty),*) => {$(
        #[test]
        fn $letter() {
            super::$test::<$type>(&mut crate::host::Rig::new());
        }
    )*};
}

mod gemm;
mod handle;
mod host;
mod large;
mod level1;
mod level2;
mod level3;
mod shapes;
