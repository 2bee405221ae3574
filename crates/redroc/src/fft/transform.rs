//! The description of a transform.

use std::marker::PhantomData;

use bytemuck::Pod;
use half::f16;
use num_complex::Complex;
use redroc_sys::rocfft::rocfft_precision;

use crate::{Error, ErrorKind, Result};

mod sealed {
    pub trait Sealed {
        const PRECISION: super::rocfft_precision;
    }
}

/// The precision of a transform: [`f16`](struct@f16), `f32` or `f64`. It cannot be implemented outside this crate.
pub trait Real: Pod + sealed::Sealed {}

macro_rules! real {
    ($($type:ty => $precision:ident),*) => {$(
        impl sealed::Sealed for $type {
            const PRECISION: rocfft_precision = rocfft_precision::$precision;
        }
        impl Real for $type {}
    )*};
}
real!(f16 => rocfft_precision_half, f32 => rocfft_precision_single, f64 => rocfft_precision_double);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Forward,
    Inverse,
    RealForward,
    RealInverse,
}

impl Kind {
    pub fn is_real(self) -> bool {
        matches!(self, Self::RealForward | Self::RealInverse)
    }
}

/// A transform without its element types. Arrays of two hold the input's value, then the output's.
#[derive(Clone, Debug)]
pub(super) struct Description {
    pub kind: Kind,
    pub precision: rocfft_precision,
    /// The batch, then the lengths.
    pub shape: Vec<usize>,
    pub scale: f64,
    pub strides: [Option<Vec<usize>>; 2],
}

impl Description {
    /// The shapes of the data. A real signal's spectrum is symmetric, so only half of it is kept.
    pub fn shapes(&self) -> [Vec<usize>; 2] {
        [Kind::RealInverse, Kind::RealForward].map(|halved| match &self.shape[..] {
            [outer @ .., last @ (1..)] if self.kind == halved && !outer.is_empty() => [outer, &[last / 2 + 1]].concat(),
            shape => shape.to_vec(),
        })
    }

    pub fn check(&self) -> Result<()> {
        let rank = self.shape.len() - 1;
        if !(1..=3).contains(&rank) {
            return Err(Error::invalid(format!("`lengths` has {rank} entries, but a transform has 1, 2 or 3")));
        }
        if !self.scale.is_finite() {
            return Err(Error::invalid(format!("`scale` is {}, but must be finite", self.scale)));
        }
        self.check_scale_fits()
    }

    /// rocFFT rounds the scale to the element type, in which it may overflow or lose its digits to underflow.
    fn check_scale_fits(&self) -> Result<()> {
        /// About the error of a transform itself, in epsilons.
        const SCALE_TOLERANCE: f64 = 4.0;

        let scale = self.scale;
        let (name, rounded, epsilon): (&str, f64, f64) = match self.precision {
            rocfft_precision::rocfft_precision_half => ("f16", f16::from_f64(scale).into(), f16::EPSILON.into()),
            rocfft_precision::rocfft_precision_single => ("f32", (scale as f32).into(), f32::EPSILON.into()),
            _ => return Ok(()),
        };
        if (rounded - scale).abs() <= SCALE_TOLERANCE * epsilon * scale.abs() {
            return Ok(());
        }
        let message = format!(
            "`scale` is {scale:e}, which rocFFT would round to {rounded:e} in {name}; \
             apply part of it to the data yourself, or use a wider type"
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// Keeps the values of the axes that rocFFT is told of, in its order: fastest first, the batch last.
    ///
    /// Axes of length 1 change nothing, and rocFFT would drop them from a plan but not from its bricks.
    pub fn reorder(&self, values: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let last = self.shape.len() - 1;
        let keeps_last = self.kind.is_real() || self.shape[1..].iter().all(|&length| length == 1);
        let is_kept = |axis| axis == 0 || self.shape[axis] != 1 || axis == last && keeps_last;
        let mut kept: Vec<_> = (0..).zip(values).filter(|&(axis, _)| is_kept(axis)).map(|(_, value)| value).collect();
        kept.reverse();
        kept
    }
}

/// A batch of Fourier transforms from elements of type `I` to elements of type `O`.
///
/// It has one, two or three lengths, slowest first, as for a nested Rust array. The *shape* of its
/// data is the batch followed by those lengths, and strides and bricks have an entry for each axis
/// of the shape. Nothing is checked until it is planned.
///
/// No transform is normalised: a forward and an inverse one multiply the data by the product of the
/// lengths, unless one has a [`scale`](Self::scale).
#[derive(Clone, Debug)]
#[must_use]
pub struct Transform<I, O> {
    pub(super) description: Description,
    elements: PhantomData<fn(I) -> O>,
}

impl<T: Real> Transform<Complex<T>, Complex<T>> {
    /// A complex transform with a negative exponent.
    pub fn forward(lengths: &[usize]) -> Self {
        Self::new::<T>(Kind::Forward, lengths)
    }

    /// A complex transform with a positive exponent.
    pub fn inverse(lengths: &[usize]) -> Self {
        Self::new::<T>(Kind::Inverse, lengths)
    }
}

impl<T: Real> Transform<T, Complex<T>> {
    /// A forward transform of real data. Where the last length is `n`, the output has `n / 2 + 1`.
    pub fn real_forward(lengths: &[usize]) -> Self {
        Self::new::<T>(Kind::RealForward, lengths)
    }
}

impl<T: Real> Transform<Complex<T>, T> {
    /// The inverse of [`real_forward`](Transform::real_forward). The lengths are those of the real output.
    ///
    /// The values are unspecified if the input is not the spectrum of any real data.
    pub fn real_inverse(lengths: &[usize]) -> Self {
        Self::new::<T>(Kind::RealInverse, lengths)
    }
}

impl<I, O> Transform<I, O> {
    fn new<T: Real>(kind: Kind, lengths: &[usize]) -> Self {
        let shape = [&[1], lengths].concat();
        let description = Description { kind, precision: T::PRECISION, shape, scale: 1.0, strides: [None, None] };
        Self { description, elements: PhantomData }
    }

    /// Does this many transforms at once, rather than one.
    pub fn batch(mut self, count: usize) -> Self {
        self.description.shape[0] = count;
        self
    }

    /// Multiplies the output by a finite factor, which the element type must hold to its usual precision.
    pub fn scale(mut self, factor: f64) -> Self {
        self.description.scale = factor;
        self
    }

    /// Sets the input's step, in elements, along each axis of its shape. The default is packed rows.
    ///
    /// The axes may be in any order in memory, but each must step over the whole of those that have
    /// smaller strides, so that no elements coincide.
    pub fn input_strides(mut self, strides: &[usize]) -> Self {
        self.description.strides[0] = Some(strides.to_vec());
        self
    }

    /// Like [`input_strides`](Self::input_strides), for the output.
    pub fn output_strides(mut self, strides: &[usize]) -> Self {
        self.description.strides[1] = Some(strides.to_vec());
        self
    }

    /// The batch, then the input's lengths.
    pub fn input_shape(&self) -> Vec<usize> {
        let [input, _] = self.description.shapes();
        input
    }

    /// The batch, then the output's lengths.
    pub fn output_shape(&self) -> Vec<usize> {
        let [_, output] = self.description.shapes();
        output
    }
}
