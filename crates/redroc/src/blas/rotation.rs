//! Level 1: Givens rotations.

use bytemuck::Zeroable;

use super::{Real, RocBlas, Scalar, VectorMut, raw};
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
        fn rotg(&self, a: T, b: T) -> Result<(Rotation<T>, T)> {
            let (mut r, mut b, mut c, mut s) = (a, b, T::Real::zeroed(), T::zeroed());
            // SAFETY: in host pointer mode the four values are written before the call returns.
            self.run(&[], |handle| unsafe { raw::rotg(handle, &raw mut r, &raw mut b, &raw mut c, &raw mut s) })?;
            Ok((Rotation { c, s }, r))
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
            let ((mut weight1, scale1), (mut weight2, scale2)) = (moderate("d1", *d1)?, moderate("d2", *d2)?);
            let (mut x, y, mut parameters) = (*x1 * scale1, y1 * scale2, [T::zeroed(); 5]);
            // SAFETY: in host pointer mode the values, and five parameters, are written before the call returns.
            self.run(&[], |handle| unsafe {
                raw::rotmg::<T>(handle, &mut weight1, &mut weight2, &mut x, &y, parameters.as_mut_ptr())
            })?;
            (*d1, *d2, *x1) = (weight1, weight2, x);
            let ([flag, h11, h21, h12, h22], [zero, one, minus_one]) = (parameters, [0.0, 1.0, -1.0].map(T::from));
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

/// Splits a weight into one of moderate size and the root of the rest, which is a power of two.
///
/// rocBLAS would do so itself beyond 2^±24, but its matrix is wrong once it has rescaled twice.
fn moderate<T: Real>(name: &str, mut weight: T) -> Result<(T, T)> {
    if !(0.0..f64::INFINITY).contains(&weight.into()) {
        return Err(Error::invalid(format!("`{name}` must be finite and not negative, but is {weight:?}")));
    }
    let (limit, mut scale) = (f64::from(1 << 22), T::from(1.0));
    loop {
        let step: f32 = match weight.into() {
            size if size > limit => 4096.0,
            size if size > 0.0 && size < 1.0 / limit => 1.0 / 4096.0,
            _ => return Ok((weight, scale)),
        };
        (weight, scale) = (weight * T::from(1.0 / (step * step)), scale * T::from(step));
    }
}
