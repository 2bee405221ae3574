//! BLAS level 1 with rocBLAS: routines on vectors. The rotations are in `rotation`.
//!
//! Each reduction comes in two forms. A method such as `dot` waits and returns the value, and its `_into` form leaves
//! the value in device memory. `amax`, `amin` and `nrm2` are implemented in `reduction`.
//!
//! rocBLAS's routines of a single vector do nothing if its increment (the step between elements) is negative. The order
//! of the elements does not matter to them, so they are given the increment's absolute value.

use redroc_sys::rocblas::rocblas_handle;

use super::check::unsupported;
use super::reduction::Extreme;
use super::vector::RawVector;
use super::{RocBlas, Scalar, Vector, VectorMut, raw};
use crate::Result;
use crate::hip::{DevicePtrMut, Pod};

/// The signature of `asum` and `nrm2` in [`raw`]: handle, n, x, incx, result.
type ReductionRoutine<T, R> = unsafe fn(rocblas_handle, i32, *const T, i32, *mut R) -> Result<()>;
/// The signature of `dot` and `dotc` in [`raw`]: handle, n, x, incx, y, incy, result.
type DotRoutine<T> = unsafe fn(rocblas_handle, i32, *const T, i32, *const T, i32, *mut T) -> Result<()>;

impl RocBlas {
    /// Runs rocBLAS's `asum` or `nrm2`, and leaves the value in `result`.
    pub(super) fn reduce_vector<T, R: Pod>(
        &self,
        routine: ReductionRoutine<T, R>,
        x: &RawVector<T>,
        result: &mut impl DevicePtrMut<R>,
    ) -> Result<()> {
        // `run_reduction` takes the buffers of two vectors, so the only one is listed twice.
        // SAFETY: `x` lies within its buffer, and `run_reduction` gives room for one result.
        self.run_reduction([x.span; 2], result, |handle, result| unsafe {
            routine(handle, x.len, x.data, x.inc.abs(), result)
        })
    }

    /// Waits for the index of the extreme element, counted from 0 in the vector's own direction.
    fn extreme_index<T: Scalar>(&self, extreme: Extreme, x: Vector<T>) -> Result<Option<usize>> {
        // `reduce_to_host` lends the closure a device buffer of one element, then waits and returns that element. The
        // position counts from 1 in the order of memory, and is 0 for an empty vector.
        let position = self.reduce_to_host(|result| self.extreme_into(extreme, x, result))?;
        // `raw` gives the pointer, length and increment, and fails beyond 32 bits. Errors call the vector "x".
        let x = x.raw("x")?;
        if !(1..=x.len).contains(&position) {
            return Ok(None);
        }
        // With a negative increment, the vector's element 0 is the last in memory.
        let index = if x.inc < 0 { x.len - position } else { position - 1 };
        Ok(Some(index as usize))
    }

    /// Writes BLAS's index of the extreme element to `result`. The kernel counts in the order of memory, which is the
    /// vector's own order only for a positive increment.
    fn extreme_index_into<T: Scalar>(
        &self,
        extreme: Extreme,
        x: Vector<T>,
        result: &mut impl DevicePtrMut<i32>,
    ) -> Result<()> {
        if x.raw("x")?.inc < 0 {
            return Err(unsupported("a position stays on the device only if `x` has a positive increment"));
        }
        self.extreme_into(extreme, x, result)
    }

    /// Runs rocBLAS's `dot` or `dotc`, and leaves the value in `result`.
    fn dot_product<T: Scalar>(
        &self,
        routine: DotRoutine<T>,
        x: Vector<T>,
        y: Vector<T>,
        result: &mut impl DevicePtrMut<T>,
    ) -> Result<()> {
        let x = x.raw("x")?;
        let y = y.raw_with_len("y", x.len)?;
        // SAFETY: both vectors have `x.len` elements, and `run_reduction` gives room for one result.
        self.run_reduction([x.span, y.span], result, |handle, result| unsafe {
            routine(handle, x.len, x.data, x.inc, y.data, y.inc, result)
        })
    }
}

// `routine!` declares each `impl` below as a public trait too, and starts each error with the method's name.
routine!(
    /// The position of the largest element, by |re| + |im|, or of the first NaN if there is one.
    impl<T: Scalar> Amax<T> for RocBlas {
        /// Waits for the index, counted from 0, or `None` if `x` is empty. Of equals, the first in memory wins.
        ///
        /// # Errors
        ///
        /// Only the [common errors](super#errors).
        fn amax<'a>(&self, x: impl Into<Vector<'a, T>>) -> Result<Option<usize>> {
            self.extreme_index(Extreme::Largest, x.into())
        }

        /// Writes BLAS's index, which counts from 1 and is 0 if `x` is empty, to a device buffer of one element.
        ///
        /// # Errors
        ///
        /// [`Unsupported`](crate::ErrorKind::Unsupported) if `x` has a negative increment,
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `result` does not have one element, and the
        /// [common errors](super#errors).
        fn amax_one_based_into<'a>(
            &self,
            x: impl Into<Vector<'a, T>>,
            result: &mut impl DevicePtrMut<i32>,
        ) -> Result<()> {
            self.extreme_index_into(Extreme::Largest, x.into(), result)
        }
    }
);

routine!(
    /// The position of the smallest element, by |re| + |im|, or of the first NaN if there is one.
    impl<T: Scalar> Amin<T> for RocBlas {
        /// Waits for the index, counted from 0, or `None` if `x` is empty. Of equals, the first in memory wins.
        ///
        /// # Errors
        ///
        /// Only the [common errors](super#errors).
        fn amin<'a>(&self, x: impl Into<Vector<'a, T>>) -> Result<Option<usize>> {
            self.extreme_index(Extreme::Least, x.into())
        }

        /// Writes BLAS's index, which counts from 1 and is 0 if `x` is empty, to a device buffer of one element.
        ///
        /// # Errors
        ///
        /// [`Unsupported`](crate::ErrorKind::Unsupported) if `x` has a negative increment,
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `result` does not have one element, and the
        /// [common errors](super#errors).
        fn amin_one_based_into<'a>(
            &self,
            x: impl Into<Vector<'a, T>>,
            result: &mut impl DevicePtrMut<i32>,
        ) -> Result<()> {
            self.extreme_index_into(Extreme::Least, x.into(), result)
        }
    }
);

routine!(
    /// The sum of magnitudes.
    impl<T: Scalar> Asum<T> for RocBlas {
        /// Waits for Σ |re xᵢ| + |im xᵢ|.
        ///
        /// # Errors
        ///
        /// Only the [common errors](super#errors).
        fn asum<'a>(&self, x: impl Into<Vector<'a, T>>) -> Result<T::Real> {
            self.reduce_to_host(|result| self.reduce_vector(raw::asum::<T>, &x.into().raw("x")?, result))
        }

        /// Writes Σ |re xᵢ| + |im xᵢ| to a device buffer of one element, without waiting.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `result` does not have one element, and the
        /// [common errors](super#errors).
        fn asum_into<'a>(&self, x: impl Into<Vector<'a, T>>, result: &mut impl DevicePtrMut<T::Real>) -> Result<()> {
            self.reduce_vector(raw::asum::<T>, &x.into().raw("x")?, result)
        }
    }
);

routine!(
    /// The Euclidean norm. It is right whenever the type can hold it, even if it cannot hold the squares.
    impl<T: Scalar> Nrm2<T> for RocBlas {
        /// Waits for √(Σ |xᵢ|²).
        ///
        /// # Errors
        ///
        /// Only the [common errors](super#errors).
        fn nrm2<'a>(&self, x: impl Into<Vector<'a, T>>) -> Result<T::Real> {
            self.norm(x.into())
        }

        /// Writes √(Σ |xᵢ|²) to a device buffer of one element. It waits only if hipRTC is not installed.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `result` does not have one element, and the
        /// [common errors](super#errors).
        fn nrm2_into<'a>(&self, x: impl Into<Vector<'a, T>>, result: &mut impl DevicePtrMut<T::Real>) -> Result<()> {
            self.norm_into(x.into(), result)
        }
    }
);

routine!(
    /// Dot products.
    impl<T: Scalar> Dot<T> for RocBlas {
        /// Waits for Σ xᵢ yᵢ.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length, and the
        /// [common errors](super#errors).
        fn dot<'a>(&self, x: impl Into<Vector<'a, T>>, y: impl Into<Vector<'a, T>>) -> Result<T> {
            self.reduce_to_host(|result| self.dot_product(raw::dot::<T>, x.into(), y.into(), result))
        }

        /// Writes Σ xᵢ yᵢ to a device buffer of one element, without waiting.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length or `result` does not
        /// have one element, and the [common errors](super#errors).
        fn dot_into<'a>(
            &self,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            result: &mut impl DevicePtrMut<T>,
        ) -> Result<()> {
            self.dot_product(raw::dot::<T>, x.into(), y.into(), result)
        }

        /// Waits for Σ conj(xᵢ) yᵢ.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length, and the
        /// [common errors](super#errors).
        fn dotc<'a>(&self, x: impl Into<Vector<'a, T>>, y: impl Into<Vector<'a, T>>) -> Result<T> {
            self.reduce_to_host(|result| self.dot_product(raw::dotc::<T>, x.into(), y.into(), result))
        }

        /// Writes Σ conj(xᵢ) yᵢ to a device buffer of one element, without waiting.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length or `result` does not
        /// have one element, and the [common errors](super#errors).
        fn dotc_into<'a>(
            &self,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            result: &mut impl DevicePtrMut<T>,
        ) -> Result<()> {
            self.dot_product(raw::dotc::<T>, x.into(), y.into(), result)
        }
    }
);

routine!(
    /// Adds a multiple of one vector to another.
    impl<T: Scalar> Axpy<T> for RocBlas {
        /// y ← αx + y.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length, and the
        /// [common errors](super#errors).
        fn axpy<'a>(&self, alpha: T, x: impl Into<Vector<'a, T>>, y: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().raw_with_len("y", x.len)?;
            // `run` locks the stream, and orders the call after earlier work on the buffers whose `span`s are listed.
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
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length, and the
        /// [common errors](super#errors).
        fn copy<'a>(&self, x: impl Into<Vector<'a, T>>, y: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().raw_with_len("y", x.len)?;
            // SAFETY: both vectors have `x.len` elements within their buffers.
            self.run(&[x.span, y.span], |handle| unsafe { raw::copy(handle, x.len, x.data, x.inc, y.data, y.inc) })
        }
    }
);

routine!(
    /// Exchanges two vectors.
    impl<T: Scalar> Swap<T> for RocBlas {
        /// x ↔ y.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `x` and `y` differ in length, and the
        /// [common errors](super#errors).
        fn swap<'a>(&self, x: impl Into<VectorMut<'a, T>>, y: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            let y = y.into().raw_with_len("y", x.len)?;
            // SAFETY: both vectors have `x.len` elements within their buffers.
            self.run(&[x.span, y.span], |handle| unsafe { raw::swap(handle, x.len, x.data, x.inc, y.data, y.inc) })
        }
    }
);

routine!(
    /// Scales a vector.
    impl<T: Scalar> Scal<T> for RocBlas {
        /// x ← αx.
        ///
        /// # Errors
        ///
        /// Only the [common errors](super#errors).
        fn scal<'a>(&self, alpha: T, x: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            // SAFETY: `x` lies within its buffer.
            self.run(&[x.span], |handle| unsafe { raw::scal(handle, x.len, &alpha, x.data, x.inc.abs()) })
        }

        /// x ← αx, for a real α.
        ///
        /// # Errors
        ///
        /// Only the [common errors](super#errors).
        fn scal_real<'a>(&self, alpha: T::Real, x: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let x = x.into().raw("x")?;
            // SAFETY: `x` lies within its buffer.
            self.run(&[x.span], |handle| unsafe { raw::scal_real(handle, x.len, &alpha, x.data, x.inc.abs()) })
        }
    }
);
