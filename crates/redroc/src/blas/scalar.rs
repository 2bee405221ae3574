//! The four element types of BLAS, behind the sealed traits [`Scalar`] and [`Real`].
//!
//! Each routine is written once, over `T: Scalar`. The hidden supertrait [`Element`] gives that generic code what it
//! needs: the type's [`Letter`], which picks the C function, and conversions to and from `Complex64`, in which all
//! arithmetic on the host is done.

use std::fmt::Debug;

use num_complex::{Complex32, Complex64};

use crate::hip::Pod;

/// Keeps other crates from implementing the routines' traits.
pub trait Sealed {}

/// The prefix that BLAS gives a routine for each element type, as in `sgemm` and `zgemm`.
#[derive(Clone, Copy)]
pub enum Letter {
    /// `f32`.
    S,
    /// `f64`.
    D,
    /// `Complex32`.
    C,
    /// `Complex64`.
    Z,
}

/// The private part of [`Scalar`]. Other crates cannot name it, but a `T: Scalar` bound brings its methods into scope
/// there, so their names start with `__` to stay clear of the user's own.
pub trait Element {
    const LETTER: Letter;
    const COMPLEX: bool = matches!(Self::LETTER, Letter::C | Letter::Z);

    /// The complex conjugate. A real number is its own.
    fn __conjugate(self) -> Self;
    /// Converts to `Complex64`, exactly.
    fn __widen(self) -> Complex64;
    /// Rounds a `Complex64` to this type. Real types drop the imaginary part.
    fn __narrow(value: Complex64) -> Self;
}

/// `f32`, `f64`, `Complex32` or `Complex64`.
pub trait Scalar: Element + Pod + Debug + PartialEq + Send + Sync {
    /// The type of its real part, and so of norms.
    type Real: Real;
}

/// `f32` or `f64`.
pub trait Real: Scalar<Real = Self> + From<f32> + Into<f64> + std::ops::Mul<Output = Self> {}

impl Real for f32 {}
impl Real for f64 {}

/// Implements [`Element`] and [`Scalar`] for a type, given its real type, its letter, and the three conversions.
macro_rules! scalar {
    ($type:ty, $real:ty, $letter:ident, $conjugate:expr, $widen:expr, $narrow:expr) => {
        impl Element for $type {
            const LETTER: Letter = Letter::$letter;

            fn __conjugate(self) -> Self {
                $conjugate(&self)
            }

            fn __widen(self) -> Complex64 {
                $widen(self)
            }

            fn __narrow(value: Complex64) -> Self {
                $narrow(value)
            }
        }

        impl Scalar for $type {
            type Real = $real;
        }
    };
}

// The columns: type, real type, letter, conjugate, conversion to `Complex64`, and conversion back.
scalar!(f32, f32, S, f32::clone, |x| Complex64::from(f64::from(x)), |z: Complex64| z.re as f32);
scalar!(f64, f64, D, f64::clone, Complex64::from, |z: Complex64| z.re);
scalar!(Complex32, f32, C, Complex32::conj, widen_complex, narrow_complex);
scalar!(Complex64, f64, Z, Complex64::conj, Complex64::from, Complex64::from);

fn widen_complex(z: Complex32) -> Complex64 {
    Complex64::new(z.re.into(), z.im.into())
}

fn narrow_complex(z: Complex64) -> Complex32 {
    Complex32::new(z.re as f32, z.im as f32)
}
