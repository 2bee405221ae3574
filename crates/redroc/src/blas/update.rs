//! Level 2: updates of a matrix by vectors.

use super::operand::{RawMatrix, Symmetry};
use super::structured::Storage;
use super::{RocBlas, Scalar, Triangle, TriangleMut, Vector, raw};
use crate::Result;
use crate::matrix::MatrixMut;

impl RocBlas {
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

    fn rank_two<T: Scalar>(
        &self,
        symmetry: Symmetry,
        alpha: T,
        x: Vector<T>,
        y: Vector<T>,
        a: TriangleMut<T>,
    ) -> Result<()> {
        let Triangle { view, n, fill, form, storage } = a.0;
        let x = x.sized("x", n)?;
        let y = y.sized("y", n)?;
        let hermitian = symmetry == Symmetry::Hermitian;
        form.check_symmetry::<T>("a", symmetry)?;
        // SAFETY: each operand lies within its buffer, and each vector has `n` elements.
        self.run(&[view.span(), x.span, y.span], |handle| unsafe {
            if let Storage::Packed = storage {
                let f = if hermitian { raw::hpr2::<T> } else { raw::spr2::<T> };
                return f(handle, fill, n, &alpha, x.data, x.inc, y.data, y.inc, view.raw());
            }
            let f = if hermitian { raw::her2::<T> } else { raw::syr2::<T> };
            f(handle, fill, n, &alpha, x.data, x.inc, y.data, y.inc, view.raw(), a.0.full_ld("a")?)
        })
    }
}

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
            self.rank_two(Symmetry::Symmetric, alpha, x.into(), y.into(), a)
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
            self.rank_two(Symmetry::Hermitian, alpha, x.into(), y.into(), a)
        }
    }
);
