//! The four element types.

use std::fmt::Debug;

use num_complex::{Complex32, Complex64};

use crate::hip::Pod;

pub trait Sealed {}

/// The letter that BLAS gives a type.
#[derive(Clone, Copy)]
pub enum Letter {
    S,
    D,
    C,
    Z,
}

pub trait Element {
    const LETTER: Letter;
    const COMPLEX: bool = matches!(Self::LETTER, Letter::C | Letter::Z);

    fn __conjugate(self) -> Self;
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

macro_rules! scalar {
    ($type:ty, $real:ty, $letter:ident, $conjugate:expr) => {
        impl Element for $type {
            const LETTER: Letter = Letter::$letter;

            fn __conjugate(self) -> Self {
                $conjugate(&self)
            }
        }

        impl Scalar for $type {
            type Real = $real;
        }
    };
}

scalar!(f32, f32, S, f32::clone);
scalar!(f64, f64, D, f64::clone);
scalar!(Complex32, f32, C, Complex32::conj);
scalar!(Complex64, f64, Z, Complex64::conj);
