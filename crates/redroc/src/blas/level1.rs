//! Level 1: routines on vectors.
//!
//! rocBLAS ignores a lone vector whose increment is negative, so those routines walk it forwards.

use redroc_sys::rocblas::rocblas_handle;

use super::check::inexpressible;
use super::reduction::Extreme;
use super::vector::RawVector;
use super::{RocBlas, Scalar, Vector, VectorMut, raw};
use crate::Result;
use crate::hip::{DevicePtrMut, Pod};

type Reduction<T, R> = unsafe fn(rocblas_handle, i32, *const T, i32, *mut R) -> Result<()>;
type Product<T> = unsafe fn(rocblas_handle, i32, *const T, i32, *const T, i32, *mut T) -> Result<()>;

impl RocBlas {
    pub(super) fn reduce_one<T, R: Pod>(
        &self,
        f: Reduction<T, R>,
        x: &RawVector<T>,
        result: &mut impl DevicePtrMut<R>,
    ) -> Result<()> {
        // SAFETY: `x` lies within its buffer, and `reduce` gives room for one result.
        self.reduce([x.span; 2], result, |handle, result| unsafe { f(handle, x.len, x.data, x.inc.abs(), result) })
    }

    fn position<T: Scalar>(&self, extreme: Extreme, x: Vector<T>) -> Result<Option<usize>> {
        let found = self.fetch(|result| self.extreme_into(extreme, x, result))?;
        let x = x.raw("x")?;
        Ok((1..=x.len).contains(&found).then(|| if x.inc < 0 { x.len - found } else { found - 1 } as usize))
    }

    fn position_into<T: Scalar>(
        &self,
        extreme: Extreme,
        x: Vector<T>,
        result: &mut impl DevicePtrMut<i32>,
    ) -> Result<()> {
        if x.raw("x")?.inc < 0 {
            return Err(inexpressible("a position stays on the device only if `x` has a positive increment"));
        }
        self.extreme_into(extreme, x, result)
    }

    fn product<T: Scalar>(
        &self,
        f: Product<T>,
        x: Vector<T>,
        y: Vector<T>,
        result: &mut impl DevicePtrMut<T>,
    ) -> Result<()> {
        let x = x.raw("x")?;
        let y = y.sized("y", x.len)?;
        // SAFETY: both vectors have `x.len` elements, and `reduce` gives room for one result.
        self.reduce([x.span, y.span], result, |handle, result| unsafe {
            f(handle, x.len, x.data, x.inc, y.data, y.inc, result)
        })
    }
}

routine!(
    /// The position of the largest element, by |re| + |im|, or of the first NaN if there is one.
    impl<T: Scalar> Amax<T> for RocBlas {
        /// Waits for the index, counted from 0, or `None` if `x` is empty. Of equals, the first in memory wins.
        fn amax<'a>(&self, x: impl Into<Vector<'a, T>>) -> Result<Option<usize>> {
            self.position(Extreme::Largest, x.into())
        }

        /// Leaves BLAS's index, counted from 1 and 0 if `x` is empty, in a device buffer of one element.
        ///
        /// The increment must be positive.
        fn amax_one_based_into<'a>(
            &self,
            x: impl Into<Vector<'a, T>>,
            result: &mut impl DevicePtrMut<i32>,
        ) -> Result<()> {
            self.position_into(Extreme::Largest, x.into(), result)
        }
    }
);

routine!(
    /// The position of the smallest element, by |re| + |im|, or of the first NaN if there is one.
    impl<T: Scalar> Amin<T> for RocBlas {
        /// Waits for the index, counted from 0, or `None` if `x` is empty. Of equals, the first in memory wins.
        fn amin<'a>(&self, x: impl Into<Vector<'a, T>>) -> Result<Option<usize>> {
            self.position(Extreme::Least, x.into())
        }

        /// Leaves BLAS's index, counted from 1 and 0 if `x` is empty, in a device buffer of one element.
        ///
        /// The increment must be positive.
        fn amin_one_based_into<'a>(
            &self,
            x: impl Into<Vector<'a, T>>,
            result: &mut impl DevicePtrMut<i32>,
        ) -> Result<()> {
            self.position_into(Extreme::Least, x.into(), result)
        }
    }
);

routine!(
    /// The sum of magnitudes.
    impl<T: Scalar> Asum<T> for RocBlas {
        /// Waits for Σ |re xᵢ| + |im xᵢ|.
        fn asum<'a>(&self, x: impl Into<Vector<'a, T>>) -> Result<T::Real> {
            self.fetch(|result| self.reduce_one(raw::asum::<T>, &x.into().raw("x")?, result))
        }

        /// The same, left in a device buffer of one element, without waiting.
        fn asum_into<'a>(&self, x: impl Into<Vector<'a, T>>, result: &mut impl DevicePtrMut<T::Real>) -> Result<()> {
            self.reduce_one(raw::asum::<T>, &x.into().raw("x")?, result)
        }
    }
);

routine!(
    /// The Euclidean norm. It is right whenever the type can hold it, even if it cannot hold the squares.
    impl<T: Scalar> Nrm2<T> for RocBlas {
        /// Waits for √(Σ |xᵢ|²).
        fn nrm2<'a>(&self, x: impl Into<Vector<'a, T>>) -> Result<T::Real> {
            self.norm(x.into())
        }

        /// The same, left in a device buffer of one element, without waiting.
        fn nrm2_into<'a>(&self, x: impl Into<Vector<'a, T>>, result: &mut impl DevicePtrMut<T::Real>) -> Result<()> {
            self.norm_into(x.into(), result)
        }
    }
);

routine!(
    /// Dot products.
    impl<T: Scalar> Dot<T> for RocBlas {
        /// Waits for Σ xᵢ yᵢ.
        fn dot<'a>(&self, x: impl Into<Vector<'a, T>>, y: impl Into<Vector<'a, T>>) -> Result<T> {
            self.fetch(|result| self.product(raw::dot::<T>, x.into(), y.into(), result))
        }

        /// The same, left in a device buffer of one element, without waiting.
        fn dot_into<'a>(
            &self,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            result: &mut impl DevicePtrMut<T>,
        ) -> Result<()> {
            self.product(raw::dot::<T>, x.into(), y.into(), result)
        }

        /// Waits for Σ conj(xᵢ) yᵢ.
        fn dotc<'a>(&self, x: impl Into<Vector<'a, T>>, y: impl Into<Vector<'a, T>>) -> Result<T> {
            self.fetch(|result| self.product(raw::dotc::<T>, x.into(), y.into(), result))
        }

        /// The same, left in a device buffer of one element, without waiting.
        fn dotc_into<'a>(
            &self,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            result: &mut impl DevicePtrMut<T>,
        ) -> Result<()> {
            self.product(raw::dotc::<T>, x.into(), y.into(), result)
        }
    }
);

routine!(
    /// Adds a multiple of one vector to another.
    impl<T: Scalar> Axpy<T> for RocBlas {
        /// y ← αx + y.
        fn axpy<'a>(&self, alpha: T, x: impl Into<Vector<'a, T>>, y: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().sized("y", x.len)?;
            // SAFETY: both vectors have `x.len` elements within their buffers.
            self.run(&[x.span, y.span], |handle| unsafe {
                raw::axpy(handle, x.len, &alpha, x.data, x.inc, y.data, y.inc)
            })
        }
    }
);

routine!(
    /// Copies between strided vectors.
    impl<T: Scalar> CopyVector<T> for RocBlas {
        /// y ← x.
        fn copy<'a>(&self, x: impl Into<Vector<'a, T>>, y: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().sized("y", x.len)?;
            // SAFETY: both vectors have `x.len` elements within their buffers.
            self.run(&[x.span, y.span], |handle| unsafe { raw::copy(handle, x.len, x.data, x.inc, y.data, y.inc) })
        }
    }
);

routine!(
    /// Exchanges two vectors.
    impl<T: Scalar> Swap<T> for RocBlas {
        /// x ↔ y.
        fn swap<'a>(&self, x: impl Into<VectorMut<'a, T>>, y: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().sized("y", x.len)?;
            // SAFETY: both vectors have `x.len` elements within their buffers.
            self.run(&[x.span, y.span], |handle| unsafe { raw::swap(handle, x.len, x.data, x.inc, y.data, y.inc) })
        }
    }
);

routine!(
    /// Scales a vector.
    impl<T: Scalar> Scal<T> for RocBlas {
        /// x ← αx.
        fn scal<'a>(&self, alpha: T, x: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            // SAFETY: `x` lies within its buffer.
            self.run(&[x.span], |handle| unsafe { raw::scal(handle, x.len, &alpha, x.data, x.inc.abs()) })
        }

        /// x ← αx, for a real α.
        fn scal_real<'a>(&self, alpha: T::Real, x: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            // SAFETY: `x` lies within its buffer.
            self.run(&[x.span], |handle| unsafe { raw::scal_real(handle, x.len, &alpha, x.data, x.inc.abs()) })
        }
    }
);
