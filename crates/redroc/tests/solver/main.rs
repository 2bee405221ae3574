//! rocSOLVER's safe API, through the real library. The same binary runs on every ROCm release.
//!
//! Results are checked by their residuals, which plain loops on the host compute in `f64`.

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
            super::$test::<$type>(&mut crate::rig::Rig::new());
        }
    )*};
}

mod failures;
mod handle;
mod host;
mod larger;
mod residuals;
mod rig;
mod shapes;
mod values;
