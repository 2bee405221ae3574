//! Fills GPU buffers with uniform, normal and log-normal random values.
//!
//! Each fill is one call to rocRAND's function for the [element type](super::element). The exceptions are normal and
//! log-normal fills from a quasi-random (Sobol) sequence, which go through [`quantile`](super::quantile) for accuracy.

use super::kind::Kind;
use super::quantile::Distribution;
use super::{NormalElement, RocRand, UniformElement};
use crate::hip::library::check::named;
use crate::hip::{DevicePtrMut, HipView};
use crate::{Error, Result};

impl RocRand {
    /// Fills integers with random bits, or floats with values spread evenly over (0, 1].
    ///
    /// For signed integers, fill `out.reinterpret_mut()`. A pseudo-random generator of 32-bit words (its raw uniform
    /// integers) makes a `u64` from two of them.
    ///
    /// # Errors
    ///
    /// If `out` holds `u64` and the generator is a 32-bit quasi-random one, and the
    /// [common errors](crate::rand#errors).
    pub fn fill_with_uniform<T: UniformElement>(&self, out: &mut impl DevicePtrMut<T>) -> Result<()> {
        named("fill_with_uniform", || {
            // `WIDE` is true only for `u64`, which rocRAND makes only from a generator of 64-bit words.
            let words_are_too_narrow = T::WIDE && !self.kind.has_64_bit_words();
            if !words_are_too_narrow {
                return self.generate_uniform(out.as_view());
            }
            match self.kind {
                Kind::Pseudo(_) => self.generate_uniform(out.as_view().reinterpret::<u32>()?),
                // Two 32-bit words would be separate coordinates or points, and not the halves of one value.
                Kind::Quasi(sequence) => Err(Error::invalid(format!(
                    "`out` holds `u64`, but {sequence:?} has only 32 bits; use a 64-bit sequence"
                ))),
            }
        })
    }

    /// Fills `out`, which must come from a mutable borrow, with rocRAND's uniform values.
    pub(super) fn generate_uniform<T: UniformElement>(&self, out: HipView<'_, T>) -> Result<()> {
        // The closure gets rocRAND's raw generator, and runs under the stream's lock.
        // SAFETY: `generate` gives sole use of the generator and orders `out` on its stream. The length is that of
        // `out`.
        self.generate(out, |generator, _| unsafe { T::uniform(generator, out.raw(), out.len()) })
    }

    /// Fills with normally distributed values of this mean and standard deviation.
    ///
    /// # Errors
    ///
    /// If `mean` or `std` is not finite or `std` is negative, and the [common errors](crate::rand#errors).
    pub fn fill_with_normal<T: NormalElement>(&self, out: &mut impl DevicePtrMut<T>, mean: T, std: T) -> Result<()> {
        named("fill_with_normal", || {
            check_moments(mean.into(), std.into())?;
            if self.kind.is_quasi() {
                let normal = Distribution { mean: mean.into(), std: std.into(), is_log_normal: false };
                return self.generate_quantiles(out, normal);
            }

            let out = out.as_view();
            // SAFETY: `generate` gives sole use of the generator and orders `out` on its stream. The length is that of
            // `out`.
            self.generate(out, |generator, _| unsafe { T::normal(generator, out.raw(), out.len(), mean, std) })
        })
    }

    /// Fills with values whose logarithms are normal, with this mean and standard deviation.
    ///
    /// # Errors
    ///
    /// As for [`fill_with_normal`](Self::fill_with_normal).
    pub fn fill_with_log_normal<T: NormalElement>(
        &self,
        out: &mut impl DevicePtrMut<T>,
        mean: T,
        std: T,
    ) -> Result<()> {
        named("fill_with_log_normal", || {
            check_moments(mean.into(), std.into())?;
            if self.kind.is_quasi() {
                let log_normal = Distribution { mean: mean.into(), std: std.into(), is_log_normal: true };
                return self.generate_quantiles(out, log_normal);
            }

            let out = out.as_view();
            // SAFETY: `generate` gives sole use of the generator and orders `out` on its stream. The length is that of
            // `out`.
            self.generate(out, |generator, _| unsafe { T::log_normal(generator, out.raw(), out.len(), mean, std) })
        })
    }
}

/// Checks the parameters of a normal distribution.
fn check_moments(mean: f64, std: f64) -> Result<()> {
    if !mean.is_finite() {
        return Err(Error::invalid(format!("`mean` is {mean}, but must be finite")));
    }
    if !(0.0..f64::INFINITY).contains(&std) {
        return Err(Error::invalid(format!("`std` is {std}, but must be finite and not negative")));
    }
    Ok(())
}
