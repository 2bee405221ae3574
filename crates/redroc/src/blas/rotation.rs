//! Level 1: Givens rotations.

use num_complex::Complex64;

use super::scalar::Element;
use super::{Real, RocBlas, Scalar, VectorMut, raw};
use crate::hip::library::scaling::{complex_times_power_of_two, exponent_of, largest_part, times_power_of_two};
use crate::{Error, Result};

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

routine!(
    /// Applies a plane rotation.
    impl<T: Scalar> Rot<T> for RocBlas {
        /// Rotates each pair (xᵢ, yᵢ).
        fn rot<'a>(
            &self,
            x: impl Into<VectorMut<'a, T>>,
            y: impl Into<VectorMut<'a, T>>,
            rotation: Rotation<T>,
        ) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().sized("y", x.len)?;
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
        /// The rotation that takes (a, b) to (r, 0), and r. It is worked out on the host.
        ///
        /// A real r has the sign of the larger of the two, and a complex one the phase of `a`.
        fn rotg(&self, a: T, b: T) -> Result<(Rotation<T>, T)> {
            let (rotation, r) = givens(a.__widen(), b.__widen(), T::COMPLEX);
            Ok((Rotation { c: T::Real::__narrow(rotation.c.into()), s: T::__narrow(rotation.s) }, T::__narrow(r)))
        }
    }
);

routine!(
    /// Applies a modified Givens rotation.
    impl<T: Real> Rotm<T> for RocBlas {
        /// Multiplies each pair (xᵢ, yᵢ) by the matrix.
        fn rotm<'a>(
            &self,
            x: impl Into<VectorMut<'a, T>>,
            y: impl Into<VectorMut<'a, T>>,
            rotation: ModifiedRotation<T>,
        ) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().sized("y", x.len)?;
            let [[h11, h12], [h21, h22]] = rotation.0;
            // The flag −1 says that all four entries are given.
            let parameters = [T::from(-1.0), h11, h21, h12, h22];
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
        /// The rotation that zeroes the second part of (√d1·x1, √d2·y1). It updates `d1`, `d2` and `x1`.
        ///
        /// It is worked out on the host. The weights must be finite and not negative.
        fn rotmg(&self, d1: &mut T, d2: &mut T, x1: &mut T, y1: T) -> Result<ModifiedRotation<T>> {
            let (mut weight1, scale1) = moderate("d1", *d1)?;
            let (mut weight2, scale2) = moderate("d2", *d2)?;
            // rocBLAS squares both. The matrix depends only on their ratio, so the larger is brought to about 1.
            let terms: [(f64, i32); 2] =
                [((*x1).into(), exponent_of(scale1.into())), (y1.into(), exponent_of(scale2.into()))];
            let weighty = terms
                .iter()
                .zip([weight1, weight2])
                .filter(|((value, _), weight)| *value != 0.0 && *weight != T::zeroed());
            let common = weighty.map(|((value, exponent), _)| exponent_of(*value) + exponent).max().unwrap_or(0);
            let scaled = |value: f64, exponent: i32| T::__narrow(times_power_of_two(value, exponent).into());
            let [mut x, y] = terms.map(|(value, exponent)| scaled(value, exponent - common));
            let mut parameters = [T::zeroed(); 5];
            // SAFETY: in host pointer mode the values, and five parameters, are written before the call returns.
            self.run(&[], |handle| unsafe {
                raw::rotmg::<T>(handle, &mut weight1, &mut weight2, &mut x, &y, parameters.as_mut_ptr())
            })?;
            (*d1, *d2, *x1) = (weight1, weight2, scaled(x.into(), common));
            let [flag, h11, h21, h12, h22] = parameters;
            let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(T::from);
            let matrix = match flag {
                _ if flag == minus_one => [[h11, h12], [h21, h22]],
                _ if flag == zero => [[one, h12], [h21, one]],
                _ if flag == one => [[h11, one], [minus_one, h22]],
                _ => [[one, zero], [zero, one]],
            };
            Ok(ModifiedRotation(matrix.map(|[first, second]| [first * scale1, second * scale2])))
        }
    }
);

/// The rotation and the r of `rotg`. rocBLAS's own overflows near the top of the range, and takes a complex NaN for zero.
fn givens(a: Complex64, b: Complex64, is_complex: bool) -> (Rotation<Complex64>, Complex64) {
    if a.is_nan() || b.is_nan() {
        let nan = Complex64::new(f64::NAN, f64::NAN);
        return (Rotation { c: f64::NAN, s: nan }, nan);
    }
    if a == Complex64::ZERO && is_complex {
        return (Rotation { c: 0.0, s: Complex64::ONE }, b);
    }
    if a == Complex64::ZERO && b == Complex64::ZERO {
        return (Rotation { c: 1.0, s: Complex64::ZERO }, a);
    }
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
    (Rotation { c, s: phase * scaled_b.conj() / norm }, complex_times_power_of_two(phase * norm, exponent))
}

/// Splits a weight into one of moderate size and the root of the rest, which is a power of two.
///
/// rocBLAS would do so itself beyond 2^±24, but its matrix is wrong once it has rescaled twice.
fn moderate<T: Real>(name: &str, mut weight: T) -> Result<(T, T)> {
    if !(0.0..f64::INFINITY).contains(&weight.into()) {
        return Err(Error::invalid(format!("`{name}` must be finite and not negative, but is {weight:?}")));
    }
    let limit = f64::from(1 << 22);
    let mut scale = T::from(1.0);
    loop {
        let step: f32 = match weight.into() {
            size if size > limit => 4096.0,
            size if size > 0.0 && size < 1.0 / limit => 1.0 / 4096.0,
            _ => return Ok((weight, scale)),
        };
        (weight, scale) = (weight * T::from(1.0 / (step * step)), scale * T::from(step));
    }
}
