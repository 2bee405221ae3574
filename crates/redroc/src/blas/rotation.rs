//! BLAS's Givens rotations, which zero one component of a pair.
//!
//! `rotg` finds a rotation and `rot` applies it to two vectors. `rotmg` and `rotm` do the same for *modified*
//! rotations, which keep a weight beside each vector so that they need no square root.
//!
//! The rotations are applied by rocBLAS, and found on the host. rocBLAS's own `rotg` and `rotmg` fail on very large or
//! small numbers. So [`givens`] replaces `rotg`, and the arguments of `rotmg` are scaled by powers of two, which is
//! exact.

use num_complex::Complex64;

use super::scalar::Element;
use super::{Real, RocBlas, Scalar, VectorMut, raw};
use crate::hip::library::scaling::{complex_times_power_of_two, exponent_of, largest_part, times_power_of_two};
use crate::{Error, Result};

/// The values of the flag that starts the five parameters of `rotm`, `[flag, h11, h21, h12, h22]`. The flag says which
/// entries of the matrix H are stored. The fourth value, −2, stands for the identity.
mod flag {
    /// All four entries are stored.
    pub const FULL: f32 = -1.0;
    /// h11 = h22 = 1.
    pub const UNIT_DIAGONAL: f32 = 0.0;
    /// h12 = 1 and h21 = −1.
    pub const UNIT_OFF_DIAGONAL: f32 = 1.0;
}

/// The plane rotation that takes (x, y) to (cx + sy, cy − conj(s)x).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rotation<T: Scalar> {
    /// The cosine.
    pub c: T::Real,
    /// The sine.
    pub s: T,
}

/// A modified Givens rotation: the 2×2 matrix that multiplies (x, y), by rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ModifiedRotation<T>(pub [[T; 2]; 2]);

// `routine!` declares each `impl` below as a public trait too, and starts each error with the method's name.
routine!(
    /// Applies a plane rotation.
    impl<T: Scalar> Rot<T> for RocBlas {
        /// Rotates each pair (xᵢ, yᵢ).
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length, and the
        /// [common errors](super#errors).
        fn rot<'a>(
            &self,
            x: impl Into<VectorMut<'a, T>>,
            y: impl Into<VectorMut<'a, T>>,
            rotation: Rotation<T>,
        ) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().raw_with_len("y", x.len)?;
            // `run` locks the stream, and orders the call after earlier work on the buffers whose `span`s are listed.
            // SAFETY: both vectors have `x.len` elements within their buffers.
            self.run(&[x.span, y.span], |handle| unsafe {
                raw::rot(handle, x.len, x.data, x.inc, y.data, y.inc, &rotation.c, &rotation.s)
            })
        }
    }
);

routine!(
    /// Finds a plane rotation.
    impl<T: Scalar> Rotg<T> for RocBlas {
        /// Returns the rotation that takes (a, b) to (r, 0), and r. It is computed on the host.
        ///
        /// A real r has the sign of whichever of `a` and `b` is larger in magnitude. A complex r has the phase of `a`.
        ///
        /// # Errors
        ///
        /// It does not fail. A NaN in the arguments gives NaNs.
        fn rotg(&self, a: T, b: T) -> Result<(Rotation<T>, T)> {
            // The host computes in `Complex64`: `__widen` converts any element type to it, and `__narrow` rounds back.
            let (rotation, r) = givens(a.__widen(), b.__widen(), T::COMPLEX);
            let c = T::Real::__narrow(rotation.c.into());
            let s = T::__narrow(rotation.s);
            Ok((Rotation { c, s }, T::__narrow(r)))
        }
    }
);

routine!(
    /// Applies a modified Givens rotation.
    impl<T: Real> Rotm<T> for RocBlas {
        /// Multiplies each pair (xᵢ, yᵢ) by the matrix.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length, and the
        /// [common errors](super#errors).
        fn rotm<'a>(
            &self,
            x: impl Into<VectorMut<'a, T>>,
            y: impl Into<VectorMut<'a, T>>,
            rotation: ModifiedRotation<T>,
        ) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().raw_with_len("y", x.len)?;
            let [[h11, h12], [h21, h22]] = rotation.0;
            let parameters = [T::from(flag::FULL), h11, h21, h12, h22];
            // SAFETY: both vectors have `x.len` elements within their buffers, and there are five parameters.
            self.run(&[x.span, y.span], |handle| unsafe {
                raw::rotm(handle, x.len, x.data, x.inc, y.data, y.inc, parameters.as_ptr())
            })
        }
    }
);

routine!(
    /// Finds a modified Givens rotation.
    impl<T: Real> Rotmg<T> for RocBlas {
        /// Returns the rotation that zeroes the second component of (√d1·x1, √d2·y1), and updates `d1`, `d2` and `x1`.
        /// It is computed on the host.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `d1` or `d2` is negative or not finite, and the
        /// [common errors](super#errors).
        fn rotmg(&self, d1: &mut T, d2: &mut T, x1: &mut T, y1: T) -> Result<ModifiedRotation<T>> {
            let first = WeightedComponent::new("d1", *d1, *x1)?;
            let second = WeightedComponent::new("d2", *d2, y1)?;

            // rocBLAS squares both components. The matrix depends only on their ratio, so both are divided by the power
            // of two that brings the larger to about 1. `None` orders below every `Some`.
            let common_exponent = first.exponent().max(second.exponent()).unwrap_or(0);
            let mut x = first.divided_by_power_of_two(common_exponent);
            let y = second.divided_by_power_of_two(common_exponent);

            let mut weight1 = first.weight;
            let mut weight2 = second.weight;
            // Room for `[flag, h11, h21, h12, h22]`.
            let mut parameters = [T::zeroed(); 5];
            // SAFETY: in host pointer mode the values, and five parameters, are written before the call returns.
            self.run(&[], |handle| unsafe {
                raw::rotmg::<T>(handle, &mut weight1, &mut weight2, &mut x, &y, parameters.as_mut_ptr())
            })?;
            *d1 = weight1;
            *d2 = weight2;
            *x1 = T::__narrow(times_power_of_two(x.into(), common_exponent).into());

            // rocBLAS's matrix is for the scaled components. The caller's are unscaled, so each column takes a scale.
            let matrix = matrix_from_parameters(parameters);
            Ok(ModifiedRotation(matrix.map(|[left, right]| [left * first.scale, right * second.scale])))
        }
    }
);

/// One component √d·v of `rotmg`'s input, restated as √weight·(scale·v) with a weight near enough to 1.
///
/// rocBLAS would itself rescale a weight beyond 2^±24, but its matrix is wrong once it has rescaled twice.
struct WeightedComponent<T> {
    /// d / scale², which is zero or within 2^±22.
    weight: T,
    /// A power of two.
    scale: T,
    /// v, as the caller gave it.
    value: f64,
}

impl<T: Real> WeightedComponent<T> {
    /// A little inside the 2^24 at which rocBLAS would start to rescale.
    const MAX_WEIGHT: f64 = (1 << 22) as f64;
    /// The factor by which the scale changes at each step. The weight changes by its square, 2^24.
    const SCALE_STEP: f32 = 4096.0;

    /// Fails if `weight`, which is the argument `name`, is negative or not finite.
    fn new(name: &str, mut weight: T, value: T) -> Result<Self> {
        if !(0.0..f64::INFINITY).contains(&weight.into()) {
            return Err(Error::invalid(format!("`{name}` must be finite and not negative, but is {weight:?}")));
        }
        let mut scale = T::from(1.0);
        loop {
            let size: f64 = weight.into();
            let step = if size > Self::MAX_WEIGHT {
                Self::SCALE_STEP
            } else if size > 0.0 && size < 1.0 / Self::MAX_WEIGHT {
                1.0 / Self::SCALE_STEP
            } else {
                return Ok(Self { weight, scale, value: value.into() });
            };
            weight = weight * T::from(1.0 / (step * step));
            scale = scale * T::from(step);
        }
    }

    /// The binary exponent of scale·v, or `None` if the component is zero.
    fn exponent(&self) -> Option<i32> {
        if self.value == 0.0 || self.weight == T::zeroed() {
            return None;
        }
        Some(exponent_of(self.value) + exponent_of(self.scale.into()))
    }

    /// scale·v / 2^`exponent`, without forming scale·v, which may be out of range.
    fn divided_by_power_of_two(&self, exponent: i32) -> T {
        let shift = exponent_of(self.scale.into()) - exponent;
        T::__narrow(times_power_of_two(self.value, shift).into())
    }
}

/// The matrix, by rows, that `rotmg`'s five parameters stand for.
fn matrix_from_parameters<T: Real>([stored_entries, h11, h21, h12, h22]: [T; 5]) -> [[T; 2]; 2] {
    let zero = T::from(0.0);
    let one = T::from(1.0);
    if stored_entries == T::from(flag::FULL) {
        [[h11, h12], [h21, h22]]
    } else if stored_entries == T::from(flag::UNIT_DIAGONAL) {
        [[one, h12], [h21, one]]
    } else if stored_entries == T::from(flag::UNIT_OFF_DIAGONAL) {
        [[h11, one], [T::from(-1.0), h22]]
    } else {
        [[one, zero], [zero, one]]
    }
}

/// The rotation and the r of `rotg`. rocBLAS's own overflows near the top of the range, and takes a complex NaN for
/// zero.
///
/// With norm = √(|a|² + |b|²), r = phase·norm and s = phase·conj(b) / norm. The inputs are first divided by a power of
/// two that brings the larger to about 1, so that the norm stays in range.
fn givens(a: Complex64, b: Complex64, is_complex: bool) -> (Rotation<Complex64>, Complex64) {
    if a.is_nan() || b.is_nan() {
        let nan = Complex64::new(f64::NAN, f64::NAN);
        return (Rotation { c: f64::NAN, s: nan }, nan);
    }
    // A complex zero has no phase to give to r, so the rotation only exchanges the pair, and r is `b`.
    if a == Complex64::ZERO && is_complex {
        return (Rotation { c: 0.0, s: Complex64::ONE }, b);
    }
    if a == Complex64::ZERO && b == Complex64::ZERO {
        return (Rotation { c: 1.0, s: Complex64::ZERO }, a);
    }

    // `largest_part` is max(|re|, |im|), and `exponent_of` is ⌊log₂⌋ of a magnitude.
    let exponent = exponent_of(largest_part(a).max(largest_part(b)));
    let scaled_a = complex_times_power_of_two(a, -exponent);
    let scaled_b = complex_times_power_of_two(b, -exponent);
    let norm = scaled_a.norm().hypot(scaled_b.norm());

    let (c, phase) = if is_complex {
        // `a` may be too small to keep its phase at the scale of `b`.
        let direction = complex_times_power_of_two(a, -exponent_of(largest_part(a)));
        (scaled_a.norm() / norm, direction / direction.norm())
    } else {
        let sign = if a.re.abs() > b.re.abs() { a.re.signum() } else { b.re.signum() };
        (sign * scaled_a.re / norm, Complex64::from(sign))
    };
    let s = phase * scaled_b.conj() / norm;
    let r = complex_times_power_of_two(phase * norm, exponent);
    (Rotation { c, s }, r)
}
