//! The uniform, normal and log-normal distributions.

use super::kind::Kind;
use super::quantile::Normal;
use super::{NormalElement, RocRand, UniformElement};
use crate::hip::library::check::named;
use crate::hip::{DevicePtrMut, HipView};
use crate::{Error, Result};

impl RocRand {
    /// Fills integers with random bits, or floats with values spread evenly over (0, 1].
    ///
    /// For signed integers, fill `out.reinterpret_mut()`. A pseudo-random generator of 32-bit words makes a
    /// `u64` from two of them; a 32-bit quasi-random one refuses.
    pub fn fill_with_uniform<T: UniformElement>(&self, out: &mut impl DevicePtrMut<T>) -> Result<()> {
        named("fill_with_uniform", || match self.kind {
            _ if !T::WIDE || self.kind.is_wide() => self.uniform(out.as_view()),
            Kind::Pseudo(_) => self.uniform(out.as_view().reinterpret::<u32>()?),
            Kind::Quasi(sequence) => Err(Error::invalid(format!(
                "`out` holds `u64`, but {sequence:?} has only 32 bits; use a 64-bit sequence"
            ))),
        })
    }

    /// `out` must come from a mutable borrow.
    pub(super) fn uniform<T: UniformElement>(&self, out: HipView<'_, T>) -> Result<()> {
        // SAFETY: `generate` lends the generator and claims `out`, whose own length is passed.
        self.generate(out, |raw, _| unsafe { T::uniform(raw, out.raw(), out.len()) })
    }

    /// Fills with normally distributed values of this mean and standard deviation.
    ///
    /// # Errors
    ///
    /// If either is not finite, `std` is negative, or `out` holds no whole number of quasi-random points.
    pub fn fill_with_normal<T: NormalElement>(&self, out: &mut impl DevicePtrMut<T>, mean: T, std: T) -> Result<()> {
        named("fill_with_normal", || {
            check_moments(mean.into(), std.into())?;
            if self.kind.is_quasi() {
                return self.quantiles(out, Normal { mean: mean.into(), std: std.into(), exponentiate: false });
            }
            let out = out.as_view();
            // SAFETY: `generate` lends the generator and claims `out`, whose own length is passed.
            self.generate(out, |raw, _| unsafe { T::normal(raw, out.raw(), out.len(), mean, std) })
        })
    }

    /// Fills with values whose logarithms are normal, with this mean and standard deviation.
    ///
    /// # Errors
    ///
    /// If either is not finite, `std` is negative, or `out` holds no whole number of quasi-random points.
    pub fn fill_with_log_normal<T: NormalElement>(
        &self,
        out: &mut impl DevicePtrMut<T>,
        mean: T,
        std: T,
    ) -> Result<()> {
        named("fill_with_log_normal", || {
            check_moments(mean.into(), std.into())?;
            if self.kind.is_quasi() {
                return self.quantiles(out, Normal { mean: mean.into(), std: std.into(), exponentiate: true });
            }
            let out = out.as_view();
            // SAFETY: `generate` lends the generator and claims `out`, whose own length is passed.
            self.generate(out, |raw, _| unsafe { T::log_normal(raw, out.raw(), out.len(), mean, std) })
        })
    }
}

fn check_moments(mean: f64, std: f64) -> Result<()> {
    if !mean.is_finite() {
        return Err(Error::invalid(format!("`mean` is {mean}, but must be finite")));
    }
    if !(0.0..f64::INFINITY).contains(&std) {
        return Err(Error::invalid(format!("`std` is {std}, but must be finite and not negative")));
    }
    Ok(())
}
