//! Level 2: routines on a matrix and vectors.

use redroc_sys::rocblas::rocblas_operation;

use super::operand::{RawMatrix, Symmetry};
use super::structured::Storage;
use super::vector::RawVector;
use super::{Banded, Diagonal, Operand, RocBlas, Scalar, Triangle, TriangleMut, Vector, VectorMut, raw};
use crate::Result;
use crate::matrix::MatrixMut;

impl RocBlas {
    /// y ← βy, for a product over no columns, where BLAS would leave `y` as it is.
    fn empty_product<T: Scalar>(&self, beta: T, y: RawVector<T>) -> Result<()> {
        let (op, zero) = (rocblas_operation::rocblas_operation_none, T::zeroed());
        // SAFETY: `y`'s buffer is long enough to stand in for one column and for `x`, which a zero α leaves unread.
        self.run(&[y.span], |handle| unsafe {
            raw::gemv(handle, op, y.len, 1, &zero, y.data, y.len.max(1), y.data, 1, &beta, y.data, y.inc)
        })
    }

    fn rank_one<T: Scalar>(
        &self,
        alpha: T,
        x: Vector<T>,
        y: Vector<T>,
        a: MatrixMut<T>,
        symmetry: Symmetry,
    ) -> Result<()> {
        let a = RawMatrix::output("a", &a)?;
        let (x, y) = a.form.stored(x.sized("x", a.rows)?, y.sized("y", a.cols)?);
        a.form.check_symmetry::<T>("a", symmetry)?;
        let f = if symmetry == Symmetry::Hermitian { raw::gerc::<T> } else { raw::ger::<T> };
        // SAFETY: each operand lies within its buffer, and the vectors' lengths match `a`.
        self.run(&[a.span, x.span, y.span], |handle| unsafe {
            f(handle, x.len, y.len, &alpha, x.data, x.inc, y.data, y.inc, a.data, a.ld)
        })
    }
}

routine!(
    /// The product of a matrix and a vector.
    impl<T: Scalar> Gemv<T> for RocBlas {
        /// y ← αAx + βy.
        fn gemv<'a>(
            &self,
            alpha: T,
            a: impl Into<Operand<'a, T>>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<VectorMut<'a, T>>,
        ) -> Result<()> {
            let a = RawMatrix::single("a", a)?;
            let (x, y) = (x.into().sized("x", a.cols)?, y.into().sized("y", a.rows)?);
            let (op, (m, n)) = (a.form.operation("a")?, a.form.stored(a.rows, a.cols));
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
        fn gbmv<'a>(
            &self,
            alpha: T,
            a: Banded<'a, T>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<VectorMut<'a, T>>,
        ) -> Result<()> {
            let (op, (m, n), (below, above)) = (a.form.operation("a")?, a.size, a.width);
            let (rows, cols) = a.form.stored(m, n);
            let (x, y) = (x.into().sized("x", cols)?, y.into().sized("y", rows)?);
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
    /// Rank-one updates of a general matrix.
    impl<T: Scalar> Ger<T> for RocBlas {
        /// A ← αxyᵀ + A.
        fn ger<'a>(
            &self,
            alpha: T,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            a: MatrixMut<'a, T>,
        ) -> Result<()> {
            self.rank_one(alpha, x.into(), y.into(), a, Symmetry::Symmetric)
        }

        /// A ← αxyᴴ + A. A complex `a` must be column-major.
        fn gerc<'a>(
            &self,
            alpha: T,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            a: MatrixMut<'a, T>,
        ) -> Result<()> {
            self.rank_one(alpha, x.into(), y.into(), a, Symmetry::Hermitian)
        }
    }
);

routine!(
    /// The product of a symmetric matrix and a vector.
    impl<T: Scalar> Symv<T> for RocBlas {
        /// y ← αAx + βy. A complex `a` must be in full storage.
        #[doc(alias("sbmv", "spmv"))]
        fn symv<'a>(
            &self,
            alpha: T,
            a: Triangle<'a, T>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<VectorMut<'a, T>>,
        ) -> Result<()> {
            let (x, y) = (x.into().sized("x", a.n)?, y.into().sized("y", a.n)?);
            a.form.check_symmetry::<T>("a", Symmetry::Symmetric)?;
            let Triangle { view, n, fill, .. } = a;
            // SAFETY: each operand lies within its buffer, and the vectors' lengths match `a`.
            self.run(&[view.span(), x.span, y.span], |handle| unsafe {
                match a.storage {
                    Storage::Full { ld } => {
                        raw::symv(handle, fill, n, &alpha, view.raw(), ld, x.data, x.inc, &beta, y.data, y.inc)
                    }
                    Storage::Banded { k, ld } => {
                        raw::sbmv(handle, fill, n, k, &alpha, view.raw(), ld, x.data, x.inc, &beta, y.data, y.inc)
                    }
                    Storage::Packed => {
                        raw::spmv(handle, fill, n, &alpha, view.raw(), x.data, x.inc, &beta, y.data, y.inc)
                    }
                }
            })
        }
    }
);

routine!(
    /// The product of a Hermitian matrix and a vector.
    impl<T: Scalar> Hemv<T> for RocBlas {
        /// y ← αAx + βy. A complex `a` must be column-major.
        #[doc(alias("hbmv", "hpmv"))]
        fn hemv<'a>(
            &self,
            alpha: T,
            a: Triangle<'a, T>,
            x: impl Into<Vector<'a, T>>,
            beta: T,
            y: impl Into<VectorMut<'a, T>>,
        ) -> Result<()> {
            let (x, y) = (x.into().sized("x", a.n)?, y.into().sized("y", a.n)?);
            a.form.check_symmetry::<T>("a", Symmetry::Hermitian)?;
            let Triangle { view, n, fill, .. } = a;
            // SAFETY: each operand lies within its buffer, and the vectors' lengths match `a`.
            self.run(&[view.span(), x.span, y.span], |handle| unsafe {
                match a.storage {
                    Storage::Full { ld } => {
                        raw::hemv(handle, fill, n, &alpha, view.raw(), ld, x.data, x.inc, &beta, y.data, y.inc)
                    }
                    Storage::Banded { k, ld } => {
                        raw::hbmv(handle, fill, n, k, &alpha, view.raw(), ld, x.data, x.inc, &beta, y.data, y.inc)
                    }
                    Storage::Packed => {
                        raw::hpmv(handle, fill, n, &alpha, view.raw(), x.data, x.inc, &beta, y.data, y.inc)
                    }
                }
            })
        }
    }
);

routine!(
    /// The product of a triangular matrix and a vector.
    impl<T: Scalar> Trmv<T> for RocBlas {
        /// x ← Ax.
        #[doc(alias("tbmv", "tpmv"))]
        fn trmv<'a>(&self, a: Triangle<'a, T>, diagonal: Diagonal, x: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let (x, op, diagonal) = (x.into().sized("x", a.n)?, a.form.operation("a")?, diagonal.raw());
            let Triangle { view, n, fill, .. } = a;
            // SAFETY: both operands lie within their buffers, and `x` has `n` elements.
            self.run(&[view.span(), x.span], |handle| unsafe {
                match a.storage {
                    Storage::Full { ld } => raw::trmv(handle, fill, op, diagonal, n, view.raw(), ld, x.data, x.inc),
                    Storage::Banded { k, ld } => {
                        raw::tbmv(handle, fill, op, diagonal, n, k, view.raw(), ld, x.data, x.inc)
                    }
                    Storage::Packed => raw::tpmv(handle, fill, op, diagonal, n, view.raw(), x.data, x.inc),
                }
            })
        }
    }
);

routine!(
    /// Solves a triangular system.
    impl<T: Scalar> Trsv<T> for RocBlas {
        /// x ← A⁻¹x. A singular `a` gives infinities or NaNs, not an error.
        #[doc(alias("tbsv", "tpsv"))]
        fn trsv<'a>(&self, a: Triangle<'a, T>, diagonal: Diagonal, x: impl Into<VectorMut<'a, T>>) -> Result<()> {
            let (x, op, diagonal) = (x.into().sized("x", a.n)?, a.form.operation("a")?, diagonal.raw());
            let Triangle { view, n, fill, .. } = a;
            // SAFETY: both operands lie within their buffers, and `x` has `n` elements.
            self.run(&[view.span(), x.span], |handle| unsafe {
                match a.storage {
                    Storage::Full { ld } => raw::trsv(handle, fill, op, diagonal, n, view.raw(), ld, x.data, x.inc),
                    Storage::Banded { k, ld } => {
                        raw::tbsv(handle, fill, op, diagonal, n, k, view.raw(), ld, x.data, x.inc)
                    }
                    Storage::Packed => raw::tpsv(handle, fill, op, diagonal, n, view.raw(), x.data, x.inc),
                }
            })
        }
    }
);

routine!(
    /// The rank-one update of a symmetric matrix.
    impl<T: Scalar> Syr<T> for RocBlas {
        /// A ← αxxᵀ + A.
        #[doc(alias("spr"))]
        fn syr<'a>(&self, alpha: T, x: impl Into<Vector<'a, T>>, a: TriangleMut<'a, T>) -> Result<()> {
            let Triangle { view, n, fill, storage, .. } = a.0;
            let x = x.into().sized("x", n)?;
            // SAFETY: each operand lies within its buffer, and each vector has `n` elements.
            self.run(&[view.span(), x.span], |handle| unsafe {
                match storage {
                    Storage::Packed => raw::spr(handle, fill, n, &alpha, x.data, x.inc, view.raw()),
                    _ => raw::syr(handle, fill, n, &alpha, x.data, x.inc, view.raw(), a.0.full_ld("a")?),
                }
            })
        }
    }
);

routine!(
    /// The rank-one update of a Hermitian matrix.
    impl<T: Scalar> Her<T> for RocBlas {
        /// A ← αxxᴴ + A. A complex `a` must be column-major.
        #[doc(alias("hpr"))]
        fn her<'a>(&self, alpha: T::Real, x: impl Into<Vector<'a, T>>, a: TriangleMut<'a, T>) -> Result<()> {
            let Triangle { view, n, fill, form, storage } = a.0;
            let x = x.into().sized("x", n)?;
            form.check_symmetry::<T>("a", Symmetry::Hermitian)?;
            // SAFETY: each operand lies within its buffer, and each vector has `n` elements.
            self.run(&[view.span(), x.span], |handle| unsafe {
                match storage {
                    Storage::Packed => raw::hpr(handle, fill, n, &alpha, x.data, x.inc, view.raw()),
                    _ => raw::her(handle, fill, n, &alpha, x.data, x.inc, view.raw(), a.0.full_ld("a")?),
                }
            })
        }
    }
);

routine!(
    /// The rank-two update of a symmetric matrix.
    impl<T: Scalar> Syr2<T> for RocBlas {
        /// A ← αxyᵀ + αyxᵀ + A. A complex `a` must be in full storage.
        #[doc(alias("spr2"))]
        fn syr2<'a>(
            &self,
            alpha: T,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            a: TriangleMut<'a, T>,
        ) -> Result<()> {
            let Triangle { view, n, fill, storage, .. } = a.0;
            let (x, y) = (x.into().sized("x", n)?, y.into().sized("y", n)?);
            // SAFETY: each operand lies within its buffer, and each vector has `n` elements.
            self.run(&[view.span(), x.span, y.span], |handle| unsafe {
                match storage {
                    Storage::Packed => raw::spr2(handle, fill, n, &alpha, x.data, x.inc, y.data, y.inc, view.raw()),
                    _ => {
                        raw::syr2(handle, fill, n, &alpha, x.data, x.inc, y.data, y.inc, view.raw(), a.0.full_ld("a")?)
                    }
                }
            })
        }
    }
);

routine!(
    /// The rank-two update of a Hermitian matrix.
    impl<T: Scalar> Her2<T> for RocBlas {
        /// A ← αxyᴴ + conj(α)yxᴴ + A. A complex `a` must be column-major.
        #[doc(alias("hpr2"))]
        fn her2<'a>(
            &self,
            alpha: T,
            x: impl Into<Vector<'a, T>>,
            y: impl Into<Vector<'a, T>>,
            a: TriangleMut<'a, T>,
        ) -> Result<()> {
            let Triangle { view, n, fill, form, storage } = a.0;
            let (x, y) = (x.into().sized("x", n)?, y.into().sized("y", n)?);
            form.check_symmetry::<T>("a", Symmetry::Hermitian)?;
            // SAFETY: each operand lies within its buffer, and each vector has `n` elements.
            self.run(&[view.span(), x.span, y.span], |handle| unsafe {
                match storage {
                    Storage::Packed => raw::hpr2(handle, fill, n, &alpha, x.data, x.inc, y.data, y.inc, view.raw()),
                    _ => {
                        raw::her2(handle, fill, n, &alpha, x.data, x.inc, y.data, y.inc, view.raw(), a.0.full_ld("a")?)
                    }
                }
            })
        }
    }
);
