//! BLAS level 2 with rocBLAS: products of a matrix and a vector, and triangular solves. The rank updates are in
//! `update`.
//!
//! BLAS has a routine for each way of storing a triangle, such as `trmv`, `tbmv` and `tpmv` for full, banded and packed
//! storage. Here one method serves for all three, and the [`Triangle`]'s [`Storage`] picks the routine. A row-major
//! matrix is passed as its column-major transpose, and its `form` records that, to give the routine's `trans` argument.

use redroc_sys::rocblas::rocblas_operation;

use super::operand::{RawMatrix, Symmetry};
use super::structured::Storage;
use super::vector::RawVector;
use super::{Banded, Diagonal, Operand, RocBlas, Scalar, Triangle, Vector, VectorMut, raw};
use crate::Result;

/// What a triangular matrix A does to the vector.
#[derive(PartialEq)]
enum TriangularOp {
    /// x ← Ax.
    Multiply,
    /// x ← A⁻¹x.
    Solve,
}

impl RocBlas {
    /// y ← βy, for a matrix with no columns, where BLAS would return at once and leave `y` unscaled.
    ///
    /// It runs `gemv` with one column and α = 0.
    fn empty_product<T: Scalar>(&self, beta: T, y: RawVector<T>) -> Result<()> {
        let op = rocblas_operation::rocblas_operation_none;
        let cols = 1;
        let incx = 1;
        let zero = T::zeroed();
        // `run` locks the stream, and orders the call after earlier work on the buffers whose `span`s are listed.
        // SAFETY: `y`'s buffer is long enough to stand in for one column and for `x`, which a zero α leaves unread.
        self.run(&[y.span], |handle| unsafe {
            raw::gemv(handle, op, y.len, cols, &zero, y.data, y.len.max(1), y.data, incx, &beta, y.data, y.inc)
        })
    }

    /// y ← αAx + βy, for a symmetric or Hermitian A in any storage.
    fn symmetric_mv<T: Scalar>(
        &self,
        symmetry: Symmetry,
        [alpha, beta]: [T; 2],
        a: Triangle<T>,
        x: Vector<T>,
        y: VectorMut<T>,
    ) -> Result<()> {
        // Each check gives the vector's pointer and increment. The string names the argument in errors.
        let x = x.raw_with_len("x", a.n)?;
        let y = y.raw_with_len("y", a.n)?;
        // These routines have no `trans` argument, so `a` must equal the matrix that BLAS sees in its memory. This
        // refuses a complex `a` that is the conjugate of that matrix, such as a row-major Hermitian one.
        a.form.check_symmetry::<T>("a", symmetry)?;

        // `fill` says whether the triangle is the upper or the lower one. In its storage, `ld` is the leading
        // dimension, and `k` is the number of diagonals beside the main one.
        let Triangle { view, n, fill, .. } = a;
        let hermitian = symmetry == Symmetry::Hermitian;
        // SAFETY: each operand lies within its buffer, and the vectors' lengths match `a`.
        self.run(&[view.span(), x.span, y.span], |handle| unsafe {
            match a.storage {
                Storage::Full { ld } => {
                    let routine = if hermitian { raw::hemv::<T> } else { raw::symv::<T> };
                    routine(handle, fill, n, &alpha, view.raw(), ld, x.data, x.inc, &beta, y.data, y.inc)
                }
                Storage::Banded { k, ld } => {
                    let routine = if hermitian { raw::hbmv::<T> } else { raw::sbmv::<T> };
                    routine(handle, fill, n, k, &alpha, view.raw(), ld, x.data, x.inc, &beta, y.data, y.inc)
                }
                Storage::Packed => {
                    let routine = if hermitian { raw::hpmv::<T> } else { raw::spmv::<T> };
                    routine(handle, fill, n, &alpha, view.raw(), x.data, x.inc, &beta, y.data, y.inc)
                }
            }
        })
    }

    /// x ← Ax or x ← A⁻¹x, for a triangular A in any storage.
    fn triangular_mv<T: Scalar>(
        &self,
        action: TriangularOp,
        a: Triangle<T>,
        diagonal: Diagonal,
        x: VectorMut<T>,
    ) -> Result<()> {
        let x = x.raw_with_len("x", a.n)?;
        let op = a.form.operation("a")?;
        let diagonal = diagonal.raw();

        let Triangle { view, n, fill, .. } = a;
        let solve = action == TriangularOp::Solve;
        // SAFETY: both operands lie within their buffers, and `x` has `n` elements.
        self.run(&[view.span(), x.span], |handle| unsafe {
            match a.storage {
                Storage::Full { ld } => {
                    let routine = if solve { raw::trsv::<T> } else { raw::trmv::<T> };
                    routine(handle, fill, op, diagonal, n, view.raw(), ld, x.data, x.inc)
                }
                Storage::Banded { k, ld } => {
                    let routine = if solve { raw::tbsv::<T> } else { raw::tbmv::<T> };
                    routine(handle, fill, op, diagonal, n, k, view.raw(), ld, x.data, x.inc)
                }
                Storage::Packed => {
                    let routine = if solve { raw::tpsv::<T> } else { raw::tpmv::<T> };
                    routine(handle, fill, op, diagonal, n, view.raw(), x.data, x.inc)
                }
            }
        })
    }
}

// `routine!` declares each `impl` below as a public trait too, and starts each error with the method's name.
routine!(
    /// The product of a matrix and a vector.
    impl<T: Scalar> Gemv<T> for RocBlas {
        /// y ← αAx + βy.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is a batch, or if the length of `x` or `y`
        ///   does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `a` is the conjugate transpose of a complex row-major
        ///   matrix.
        /// - The [common errors](super#errors).
        fn gemv<'a>(
            &self,
            alpha: T,
            a: impl Into<Operand<'a, T>>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<VectorMut<'a, T>>,
        ) -> Result<()> {
            let a = RawMatrix::single("a", a)?;
            let x = x.into().raw_with_len("x", a.cols)?;
            let y = y.into().raw_with_len("y", a.rows)?;
            let op = a.form.operation("a")?;
            // BLAS takes the sizes of the column-major matrix in memory, before `op` transposes it.
            let (m, n) = a.form.swap_if_transposed(a.rows, a.cols);
            if x.len == 0 {
                return self.empty_product(beta, y);
            }
            // SAFETY: each operand lies within its buffer, and the vectors' lengths match `a`.
            self.run(&[a.span, x.span, y.span], |handle| unsafe {
                raw::gemv(handle, op, m, n, &alpha, a.data, a.ld, x.data, x.inc, &beta, y.data, y.inc)
            })
        }
    }
);

routine!(
    /// The product of a banded matrix and a vector.
    impl<T: Scalar> Gbmv<T> for RocBlas {
        /// y ← αAx + βy.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` or `y` does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `a` is the conjugate transpose of a complex row-major
        ///   matrix.
        /// - The [common errors](super#errors).
        fn gbmv<'a>(
            &self,
            alpha: T,
            a: Banded<'a, T>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<VectorMut<'a, T>>,
        ) -> Result<()> {
            let op = a.form.operation("a")?;
            let Banded { stored_rows: m, stored_cols: n, below, above, .. } = a;
            // `m` and `n` describe the column-major matrix in memory. The vectors must match the caller's matrix.
            let (rows, cols) = a.form.swap_if_transposed(m, n);
            let x = x.into().raw_with_len("x", cols)?;
            let y = y.into().raw_with_len("y", rows)?;
            if x.len == 0 {
                return self.empty_product(beta, y);
            }
            // SAFETY: each operand lies within its buffer, and the vectors' lengths match `a`.
            self.run(&[a.view.span(), x.span, y.span], |handle| unsafe {
                raw::gbmv(
                    handle,
                    op,
                    m,
                    n,
                    below,
                    above,
                    &alpha,
                    a.view.raw(),
                    a.ld,
                    x.data,
                    x.inc,
                    &beta,
                    y.data,
                    y.inc,
                )
            })
        }
    }
);

routine!(
    /// The product of a symmetric matrix and a vector.
    impl<T: Scalar> Symv<T> for RocBlas {
        /// y ← αAx + βy. A complex `a` must be in full storage.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` or `y` does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if a complex `a` is banded, packed or conjugated.
        /// - The [common errors](super#errors).
        #[doc(alias("sbmv", "spmv"))]
        fn symv<'a>(
            &self,
            alpha: T,
            a: Triangle<'a, T>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<VectorMut<'a, T>>,
        ) -> Result<()> {
            self.symmetric_mv(Symmetry::Symmetric, [alpha, beta], a, x.into(), y.into())
        }
    }
);

routine!(
    /// The product of a Hermitian matrix and a vector.
    impl<T: Scalar> Hemv<T> for RocBlas {
        /// y ← αAx + βy. A complex `a` must be column-major.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` or `y` does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if a complex `a` is row-major, or is the transpose of a
        ///   column-major triangle.
        /// - The [common errors](super#errors).
        #[doc(alias("hbmv", "hpmv"))]
        fn hemv<'a>(
            &self,
            alpha: T,
            a: Triangle<'a, T>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<VectorMut<'a, T>>,
        ) -> Result<()> {
            self.symmetric_mv(Symmetry::Hermitian, [alpha, beta], a, x.into(), y.into())
        }
    }
);

routine!(
    /// The product of a triangular matrix and a vector.
    impl<T: Scalar> Trmv<T> for RocBlas {
        /// x ← Ax.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `a` is the conjugate transpose of a complex row-major
        ///   matrix.
        /// - The [common errors](super#errors).
        #[doc(alias("tbmv", "tpmv"))]
        fn trmv<'a>(&self, a: Triangle<'a, T>, diagonal: Diagonal, x: impl Into<VectorMut<'a, T>>) -> Result<()> {
            self.triangular_mv(TriangularOp::Multiply, a, diagonal, x.into())
        }
    }
);

routine!(
    /// Solves a triangular system.
    impl<T: Scalar> Trsv<T> for RocBlas {
        /// x ← A⁻¹x. A singular `a` gives infinities or NaNs, not an error.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `a` is the conjugate transpose of a complex row-major
        ///   matrix.
        /// - The [common errors](super#errors).
        #[doc(alias("tbsv", "tpsv"))]
        fn trsv<'a>(&self, a: Triangle<'a, T>, diagonal: Diagonal, x: impl Into<VectorMut<'a, T>>) -> Result<()> {
            self.triangular_mv(TriangularOp::Solve, a, diagonal, x.into())
        }
    }
);
