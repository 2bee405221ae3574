//! [`Transform`], the builder that describes a batch of Fourier transforms for rocFFT to plan.
//!
//! Its type parameters are the element types of the input and the output, so a plan accepts only the right buffers. The
//! rest is in a [`Description`], which is not generic, and from which `plan` and `distributed` make their plans.
//!
//! Axes are numbered as the caller writes them: axis 0 is the batch, and the last axis is the fastest. rocFFT lists
//! them the other way round, which [`Description::to_rocfft_axes`] converts to.

use std::marker::PhantomData;

use bytemuck::Pod;
use half::f16;
use num_complex::Complex;
use redroc_sys::rocfft::rocfft_precision;

use super::side::{PerSide, Side};
use crate::{Error, ErrorKind, Result};

/// rocFFT transforms up to three dimensions.
const MAX_RANK: usize = 3;

/// How far rounding may move the scale, in epsilons of the element type. Rounding to a normal number moves the scale by
/// at most half an epsilon, so only a scale that overflows or becomes subnormal can exceed this. The 4 is a margin, of
/// about the error of a transform itself.
const SCALE_TOLERANCE: f64 = 4.0;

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

/// The direction of a transform, and whether its signal is real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Forward,
    Inverse,
    RealForward,
    RealInverse,
}

impl Kind {
    pub fn is_real(self) -> bool {
        self.real_side().is_some()
    }

    /// The side (input or output) that holds real numbers, if either does.
    pub fn real_side(self) -> Option<Side> {
        match self {
            Self::RealForward => Some(Side::Input),
            Self::RealInverse => Some(Side::Output),
            Self::Forward | Self::Inverse => None,
        }
    }
}

/// A transform without its element types. Nothing in it has been checked until [`check`](Self::check) passes.
#[derive(Clone, Debug)]
pub(super) struct Description {
    pub kind: Kind,
    pub precision: rocfft_precision,
    /// The batch, then the lengths. For a real transform, these are the lengths of the real signal.
    pub shape: Vec<usize>,
    pub scale: f64,
    /// The strides that the caller set, if any.
    pub strides: PerSide<Option<Vec<usize>>>,
}

impl Description {
    /// The shape of the input or of the output.
    ///
    /// The spectrum of a real signal is conjugate-symmetric, so only n / 2 + 1 values are kept along its last axis.
    pub fn shape_of(&self, side: Side) -> Vec<usize> {
        let mut shape = self.shape.clone();
        let is_half_spectrum = self.kind.real_side() == Some(side.other());
        if is_half_spectrum
            && let [_batch, .., last] = &mut shape[..]
            && *last > 0
        {
            *last = *last / 2 + 1;
        }
        shape
    }

    /// The index of the fastest axis, which is also the number of lengths.
    pub fn last_axis(&self) -> usize {
        self.shape.len() - 1
    }

    /// Whether the caller set the strides of the input or of the output.
    pub fn has_strides(&self) -> bool {
        self.strides.input.is_some() || self.strides.output.is_some()
    }

    /// Checks the number of lengths, and the scale. `layout` checks the strides.
    pub fn check(&self) -> Result<()> {
        let rank = self.shape.len() - 1;
        if !(1..=MAX_RANK).contains(&rank) {
            return Err(Error::invalid(format!("`lengths` has {rank} entries, but a transform has 1, 2 or 3")));
        }
        if !self.scale.is_finite() {
            return Err(Error::invalid(format!("`scale` is {}, but must be finite", self.scale)));
        }
        self.check_scale_fits()
    }

    /// Refuses a scale that would overflow, or lose its digits to underflow, when rocFFT rounds it to the element type.
    fn check_scale_fits(&self) -> Result<()> {
        match self.precision {
            rocfft_precision::rocfft_precision_half => {
                self.check_rounded_scale("f16", f16::from_f64(self.scale).into(), f16::EPSILON.into())
            }
            rocfft_precision::rocfft_precision_single => {
                self.check_rounded_scale("f32", (self.scale as f32).into(), f32::EPSILON.into())
            }
            _ => Ok(()),
        }
    }

    /// Compares the scale with its `rounded` value in the type that has this `name` and `epsilon`.
    fn check_rounded_scale(&self, name: &str, rounded: f64, epsilon: f64) -> Result<()> {
        let scale = self.scale;
        if (rounded - scale).abs() <= SCALE_TOLERANCE * epsilon * scale.abs() {
            return Ok(());
        }
        let message = format!(
            "`scale` is {scale:e}, which rocFFT would round to {rounded:e} in {name}; \
             apply part of it to the data yourself, or use a wider type"
        );
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// Converts a value for each axis, such as a length or a stride, to the list that rocFFT takes: the fastest axis
    /// first and the batch last, without the axes that are not [passed on](Self::passes_axis).
    pub fn to_rocfft_axes(&self, values: &[usize]) -> Vec<usize> {
        (0..values.len()).rev().filter(|&axis| self.passes_axis(axis)).map(|axis| values[axis]).collect()
    }

    /// Whether rocFFT is told of an axis.
    ///
    /// An axis of length 1 changes nothing, and rocFFT would drop it from a plan but not from the plan's bricks (the
    /// boxes of the data that each GPU holds), so the two would disagree. So it is dropped here from both, unless
    /// rocFFT needs it: as the batch, as the axis that a real transform halves, or as the only length left.
    fn passes_axis(&self, axis: usize) -> bool {
        if axis == 0 || self.shape[axis] != 1 {
            return true;
        }
        let all_lengths_are_one = self.shape[1..].iter().all(|&length| length == 1);
        axis == self.last_axis() && (self.kind.is_real() || all_lengths_are_one)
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
    /// A forward complex transform: `X[k] = Σ x[j]·exp(−2πi·jk/n)` along each length `n`.
    pub fn forward(lengths: &[usize]) -> Self {
        Self::new::<T>(Kind::Forward, lengths)
    }

    /// An inverse complex transform: like the forward one, with `+2πi` in the exponent. It does not divide by `n`.
    pub fn inverse(lengths: &[usize]) -> Self {
        Self::new::<T>(Kind::Inverse, lengths)
    }
}

impl<T: Real> Transform<T, Complex<T>> {
    /// A forward transform of real data. Where the last length is `n`, the output's is `n / 2 + 1`.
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
        // The batch starts as 1.
        let shape = [&[1], lengths].concat();
        let description = Description { kind, precision: T::PRECISION, shape, scale: 1.0, strides: PerSide::default() };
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
        self.description.strides.input = Some(strides.to_vec());
        self
    }

    /// Like [`input_strides`](Self::input_strides), for the output.
    pub fn output_strides(mut self, strides: &[usize]) -> Self {
        self.description.strides.output = Some(strides.to_vec());
        self
    }

    /// The batch, then the input's lengths.
    pub fn input_shape(&self) -> Vec<usize> {
        self.description.shape_of(Side::Input)
    }

    /// The batch, then the output's lengths.
    pub fn output_shape(&self) -> Vec<usize> {
        self.description.shape_of(Side::Output)
    }
}
