//! BLAS level 2 with rocBLAS: rank-one and rank-two updates of a matrix by vectors.
//!
//! A [`TriangleMut`] is in full or packed storage, never banded, and the storage picks the routine: `syr` or `spr`,
//! `her` or `hpr`, and so on.
//!
//! BLAS sees a row-major matrix as its transpose. A symmetric update is the same either way, and `ger` exchanges its
//! vectors. A complex Hermitian update would need conjugated vectors, which BLAS cannot express, so it is refused.

use super::operand::{RawMatrix, Symmetry};
use super::structured::Storage;
use super::{RocBlas, Scalar, Triangle, TriangleMut, Vector, raw};
use crate::Result;
use crate::matrix::MatrixMut;

impl RocBlas {
    /// A ← αxyᵀ + A, or αxyᴴ + A if `symmetry` is Hermitian. A itself is a general matrix.
    fn rank_one<T: Scalar>(
        &self,
        alpha: T,
        x: Vector<T>,
        y: Vector<T>,
        a: MatrixMut<T>,
        symmetry: Symmetry,
    ) -> Result<()> {
        let a = RawMatrix::output("a", &a)?;
        // Each check gives the vector's pointer and increment. The string names the argument in errors.
        let x = x.raw_with_len("x", a.rows)?;
        let y = y.raw_with_len("y", a.cols)?;
        // `form` says whether `a` is transposed or conjugated, relative to the column-major matrix that BLAS sees. The
        // check refuses a complex Hermitian update of a row-major matrix.
        a.form.check_symmetry::<T>("a", symmetry)?;

        // A row-major matrix is stored as Aᵀ, and (xyᵀ)ᵀ = yxᵀ.
        let (x, y) = a.form.swap_if_transposed(x, y);
        let routine = if symmetry == Symmetry::Hermitian { raw::gerc::<T> } else { raw::ger::<T> };
        // `run` locks the stream, and orders the call after earlier work on the buffers whose `span`s are listed.
        // SAFETY: each operand lies within its buffer, and the vectors' lengths match `a`.
        self.run(&[a.span, x.span, y.span], |handle| unsafe {
            routine(handle, x.len, y.len, &alpha, x.data, x.inc, y.data, y.inc, a.data, a.ld)
        })
    }

    /// `syr2` or `her2`, in full or packed storage.
    fn rank_two<T: Scalar>(
        &self,
        symmetry: Symmetry,
        alpha: T,
        x: Vector<T>,
        y: Vector<T>,
        a: TriangleMut<T>,
    ) -> Result<()> {
        let TriangleMut(a) = a;
        let Triangle { view, n, fill, form, storage } = a;
        let x = x.raw_with_len("x", n)?;
        let y = y.raw_with_len("y", n)?;
        let hermitian = symmetry == Symmetry::Hermitian;
        form.check_symmetry::<T>("a", symmetry)?;
        // SAFETY: each operand lies within its buffer, and each vector has `n` elements.
        self.run(&[view.span(), x.span, y.span], |handle| unsafe {
            if let Storage::Packed = storage {
                let routine = if hermitian { raw::hpr2::<T> } else { raw::spr2::<T> };
                return routine(handle, fill, n, &alpha, x.data, x.inc, y.data, y.inc, view.raw());
            }
            let routine = if hermitian { raw::her2::<T> } else { raw::syr2::<T> };
            routine(handle, fill, n, &alpha, x.data, x.inc, y.data, y.inc, view.raw(), a.full_ld("a")?)
        })
    }
}

// `routine!` declares each `impl` below as a public trait too, and starts each error with the method's name.
routine!(
    /// Rank-one updates of a general matrix.
    impl<T: Scalar> Ger<T> for RocBlas {
        /// A ← αxyᵀ + A.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is a batch or the length of `x` or `y` does
        /// not match it, and the [common errors](super#errors).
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
        ///
        /// # Errors
        ///
        /// As for [`ger`](Self::ger), and [`Unsupported`](crate::ErrorKind::Unsupported) if a complex `a` is row-major.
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
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` does not match `a`, and the
        /// [common errors](super#errors).
        #[doc(alias("spr"))]
        fn syr<'a>(&self, alpha: T, x: impl Into<Vector<'a, T>>, a: TriangleMut<'a, T>) -> Result<()> {
            let TriangleMut(a) = a;
            let Triangle { view, n, fill, storage, .. } = a;
            let x = x.into().raw_with_len("x", n)?;
            // SAFETY: each operand lies within its buffer, and each vector has `n` elements.
            self.run(&[view.span(), x.span], |handle| unsafe {
                match storage {
                    Storage::Packed => raw::spr(handle, fill, n, &alpha, x.data, x.inc, view.raw()),
                    _ => raw::syr(handle, fill, n, &alpha, x.data, x.inc, view.raw(), a.full_ld("a")?),
                }
            })
        }
    }
);

routine!(
    /// The rank-one update of a Hermitian matrix.
    impl<T: Scalar> Her<T> for RocBlas {
        /// A ← αxxᴴ + A. A complex `a` must be column-major.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if a complex `a` is row-major.
        /// - The [common errors](super#errors).
        #[doc(alias("hpr"))]
        fn her<'a>(&self, alpha: T::Real, x: impl Into<Vector<'a, T>>, a: TriangleMut<'a, T>) -> Result<()> {
            let TriangleMut(a) = a;
            let Triangle { view, n, fill, form, storage } = a;
            let x = x.into().raw_with_len("x", n)?;
            form.check_symmetry::<T>("a", Symmetry::Hermitian)?;
            // SAFETY: each operand lies within its buffer, and each vector has `n` elements.
            self.run(&[view.span(), x.span], |handle| unsafe {
                match storage {
                    Storage::Packed => raw::hpr(handle, fill, n, &alpha, x.data, x.inc, view.raw()),
                    _ => raw::her(handle, fill, n, &alpha, x.data, x.inc, view.raw(), a.full_ld("a")?),
                }
            })
        }
    }
);

routine!(
    /// The rank-two update of a symmetric matrix.
    impl<T: Scalar> Syr2<T> for RocBlas {
        /// A ← αxyᵀ + αyxᵀ + A. A complex `a` must be in full storage.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` or `y` does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if a complex `a` is packed.
        /// - The [common errors](super#errors).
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
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the length of `x` or `y` does not match `a`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if a complex `a` is row-major.
        /// - The [common errors](super#errors).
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
