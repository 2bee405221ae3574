//! Converts every element type to and from `Complex64`, so that the maths libraries' tests need only one host reference
//! for all of them.

use num_complex::{Complex32, Complex64 as Z};
use redroc::hip::Pod;

/// An element type whose values are all exact in `Complex64`, which the tests call `Z`.
pub trait Wide: Pod {
    const IS_COMPLEX: bool;
    /// Rounds to this type. Real types drop the imaginary part.
    fn narrow(value: Z) -> Self;
    /// The same value, exactly.
    fn wide(self) -> Z;
}

/// Implements [`Wide`] for each row `type, is it complex, narrow, wide;`.
macro_rules! number {
    ($($type:ty, $complex:literal, $narrow:expr, $wide:expr;)*) => {$(
        impl Wide for $type {
            const IS_COMPLEX: bool = $complex;
            fn narrow(value: Z) -> Self {
                $narrow(value)
            }
            fn wide(self) -> Z {
                $wide(self)
            }
        }
    )*};
}

number! {
    f32, false, |z: Z| z.re as f32, |x| Z::from(f64::from(x));
    f64, false, |z: Z| z.re, Z::from;
    Complex32, true, |z: Z| Complex32::new(z.re as f32, z.im as f32), |x: Self| Z::new(x.re.into(), x.im.into());
    Z, true, Z::from, Z::from;
    half::f16, false, |z: Z| Self::from_f64(z.re), |x| Z::from(f64::from(x));
    half::bf16, false, |z: Z| Self::from_f64(z.re), |x| Z::from(f64::from(x));
    i8, false, |z: Z| z.re as i8, |x| Z::from(f64::from(x));
    i32, false, |z: Z| z.re as i32, |x| Z::from(f64::from(x));
}
