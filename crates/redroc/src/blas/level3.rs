//! BLAS level 3 with rocBLAS, apart from `gemm`: matrix sums, products with a symmetric or triangular matrix,
//! triangular solves, and rank-k updates.
//!
//! BLAS can only write a column-major output. A row-major output has the memory of its column-major transpose, so for
//! it the whole equation is transposed: C = AB becomes Cᵀ = BᵀAᵀ, and a factor on the left moves to the right. Unlike
//! `gemm`, most of these routines lack a `trans` argument for some operand. That operand must then be stored in a
//! particular order, which the helpers at the top of this file check.
//!
//! *Order* means storage order: row-major or column-major. An operand's `form` says how it relates to the column-major
//! matrix that BLAS sees in its memory: it is that matrix (N), its transpose (T), or its conjugate transpose (C).

use redroc_sys::rocblas::{self, rocblas_operation, rocblas_side};

use super::check::{shape, unsupported};
use super::operand::{RawMatrix, Symmetry};
use super::{Diagonal, Operand, RocBlas, Scalar, Triangle, TriangleMut, raw};
use crate::Result;
use crate::matrix::{Matrix, MatrixMut};

/// The side from which the square matrix multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// AB.
    Left,
    /// BA.
    Right,
}

/// The square factor of `symm`, `hemm`, `trmm` or `trsm`, as BLAS takes it once the output is column-major.
struct SquareFactor<'a, T> {
    side: rocblas_side,
    a: Triangle<'a, T>,
    /// The leading dimension of `a`.
    ld: i32,
    /// The rows of the column-major output.
    m: i32,
    /// The columns of the column-major output.
    n: i32,
}

impl<'a, T: Scalar> SquareFactor<'a, T> {
    /// Checks that `a` is in full storage, and has as many rows as `output` has rows (from the left) or columns (from
    /// the right).
    fn new(side: Side, a: Triangle<'a, T>, output: &RawMatrix<T>) -> Result<Self> {
        let order = if side == Side::Left { output.rows } else { output.cols };
        shape("a", (a.n, a.n), (order, order))?;
        let ld = a.full_ld("a")?;

        // For a row-major output the equation is transposed, so `a` is transposed too and changes sides.
        let transposed = output.form.transposed;
        let side = match (side, transposed) {
            (Side::Left, false) | (Side::Right, true) => rocblas_side::rocblas_side_left,
            (Side::Right, false) | (Side::Left, true) => rocblas_side::rocblas_side_right,
        };
        let a = if transposed { a.t() } else { a };
        let (m, n) = output.form.swap_if_transposed(output.rows, output.cols);
        Ok(Self { side, a, ld, m, n })
    }
}

/// The general factor of `symm`, `hemm` or `trmm`. It has no `trans` argument, so it needs the shape and the storage
/// order of `c`.
fn general_factor<'a, T: Scalar>(b: Matrix<'a, T>, c: &RawMatrix<T>) -> Result<RawMatrix<'a, T>> {
    // `single`, like `output` below, refuses a batch, and gives the pointer, sizes and leading dimension (`ld`).
    let b = RawMatrix::single("b", b)?.require_shape("b", c.rows, c.cols)?;
    if b.form != c.form {
        return Err(unsupported("`b` must have the same order as `c` (`geam` converts)"));
    }
    Ok(b)
}

/// Checks an n×k factor of an update to the n×n `c`, and returns it with its `trans` argument.
///
/// The symmetric routines take only N and T there, and the complex Hermitian routines only N and C.
fn rank_k_factor<'a, T: Scalar>(
    name: &str,
    factor: Operand<'a, T>,
    c: &Triangle<T>,
    symmetry: Symmetry,
) -> Result<(RawMatrix<'a, T>, rocblas_operation)> {
    let factor = RawMatrix::single(name, factor)?;
    shape(name, (factor.rows, factor.cols), (c.n, factor.cols))?;

    // A row-major Hermitian C is stored as Cᵀ, which is its conjugate, so the conjugate factors update it.
    let conjugate = symmetry == Symmetry::Hermitian && c.form.transposed;
    let form = if conjugate { factor.form.conj::<T>() } else { factor.form };
    // This refuses the `trans` value that the routine lacks: C if it is symmetric, and T if it is complex Hermitian.
    form.check_symmetry::<T>(name, symmetry)?;
    Ok((factor, form.operation(name)?))
}

/// Checks both factors of a rank-2k update, and returns them with the one `trans` argument that they share.
fn rank_2k_factors<'a, T: Scalar>(
    a: Operand<'a, T>,
    b: Operand<'a, T>,
    c: &Triangle<T>,
    symmetry: Symmetry,
) -> Result<([RawMatrix<'a, T>; 2], rocblas_operation)> {
    let (a, op_a) = rank_k_factor("a", a, c, symmetry)?;
    let (b, op_b) = rank_k_factor("b", b, c, symmetry)?;
    let b = b.require_shape("b", a.rows, a.cols)?;
    if op_a != op_b {
        return Err(unsupported("`b` must have the same order as `a` (`geam` converts)"));
    }
    Ok(([a, b], op_a))
}

impl RocBlas {
    /// `symm` or `hemm`.
    fn symmetric_product<T: Scalar>(
        &self,
        symmetry: Symmetry,
        side: Side,
        [alpha, beta]: [T; 2],
        a: Triangle<T>,
        b: Matrix<T>,
        c: MatrixMut<T>,
    ) -> Result<()> {
        let c = RawMatrix::output("c", &c)?;
        let SquareFactor { side, a, ld, m, n } = SquareFactor::new(side, a, &c)?;
        let b = general_factor(b, &c)?;
        // There is no `trans` argument for `a`, so this refuses an `a` that is the conjugate of the matrix BLAS sees.
        a.form.check_symmetry::<T>("a", symmetry)?;
        let routine = if symmetry == Symmetry::Hermitian { raw::hemm::<T> } else { raw::symm::<T> };
        // `run` locks the stream, and orders the call after earlier work on the buffers whose `span`s are listed.
        // SAFETY: each operand lies within its buffer, and `a` and `b` were matched to `c`.
        self.run(&[a.view.span(), b.span, c.span], |handle| unsafe {
            routine(handle, side, a.fill, m, n, &alpha, a.view.raw(), ld, b.data, b.ld, &beta, c.data, c.ld)
        })
    }
}

// `routine!` declares each `impl` below as a public trait too, and starts each error with the method's name.
routine!(
    /// The sum of two matrices. It also transposes, and converts between orders.
    impl<T: Scalar> Geam<T> for RocBlas {
        /// C ← αA + βB.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if an operand is a batch, or if the shapes differ.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if an input is the conjugate transpose of a complex matrix
        ///   that is not stored in the order of `c`.
        /// - The [common errors](super#errors).
        fn geam<'a>(
            &self,
            alpha: T,
            a: impl Into<Operand<'a, T>>,
            beta: T,
            b: impl Into<Operand<'a, T>>,
            c: MatrixMut<'a, T>,
        ) -> Result<()> {
            let c = RawMatrix::output("c", &c)?;
            let a = RawMatrix::single("a", a)?.require_shape("a", c.rows, c.cols)?;
            let b = RawMatrix::single("b", b)?.require_shape("b", c.rows, c.cols)?;

            // For a row-major `c`, compute Cᵀ = αAᵀ + βBᵀ. Afterwards `a` has the sizes of the column-major output.
            let a = a.transpose_if_row_major(c.form);
            let b = b.transpose_if_row_major(c.form);
            let op_a = a.form.operation("a")?;
            let op_b = b.form.operation("b")?;

            // Empty buffers all have a null address, and rocBLAS would take equal addresses for a sum in place.
            if c.rows == 0 || c.cols == 0 {
                return Ok(());
            }
            // SAFETY: each operand lies within its buffer, and all have one shape.
            self.run(&[a.span, b.span, c.span], |handle| unsafe {
                raw::geam(handle, op_a, op_b, a.rows, a.cols, &alpha, a.data, a.ld, &beta, b.data, b.ld, c.data, c.ld)
            })
        }
    }
);

routine!(
    /// The product of a symmetric matrix and a general one.
    impl<T: Scalar> Symm<T> for RocBlas {
        /// C ← αAB + βC, or αBA + βC. `b` must have the order of `c`.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `b` or `c` is a batch, or if the shapes do not
        ///   agree.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `a` is not in full storage, if a complex `a` is
        ///   conjugated, or if `b` and `c` differ in order.
        /// - The [common errors](super#errors).
        fn symm(&self, side: Side, alpha: T, a: Triangle<T>, b: Matrix<T>, beta: T, c: MatrixMut<T>) -> Result<()> {
            self.symmetric_product(Symmetry::Symmetric, side, [alpha, beta], a, b, c)
        }
    }
);

routine!(
    /// The product of a Hermitian matrix and a general one.
    impl<T: Scalar> Hemm<T> for RocBlas {
        /// C ← αAB + βC, or αBA + βC. `b`, and a complex `a`, must have the order of `c`.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `b` or `c` is a batch, or if the shapes do not
        ///   agree.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `a` is not in full storage, or if `b` or a complex `a`
        ///   does not have the order of `c`.
        /// - The [common errors](super#errors).
        fn hemm(&self, side: Side, alpha: T, a: Triangle<T>, b: Matrix<T>, beta: T, c: MatrixMut<T>) -> Result<()> {
            self.symmetric_product(Symmetry::Hermitian, side, [alpha, beta], a, b, c)
        }
    }
);

routine!(
    /// The rank-k update of a symmetric matrix.
    impl<T: Scalar> Syrk<T> for RocBlas {
        /// C ← αAAᵀ + βC. Pass `a.t()` for AᵀA.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is a batch, or does not have as many rows as
        ///   `c`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `c` is packed.
        /// - The [common errors](super#errors).
        fn syrk(&self, alpha: T, a: Matrix<T>, beta: T, c: TriangleMut<T>) -> Result<()> {
            let TriangleMut(c) = c;
            let ldc = c.full_ld("c")?;
            let (a, op) = rank_k_factor("a", a.into(), &c, Symmetry::Symmetric)?;
            // SAFETY: both operands lie within their buffers, and `a` has `c.n` rows.
            self.run(&[a.span, c.view.span()], |handle| unsafe {
                raw::syrk(handle, c.fill, op, c.n, a.cols, &alpha, a.data, a.ld, &beta, c.view.raw(), ldc)
            })
        }
    }
);

routine!(
    /// The rank-k update of a Hermitian matrix.
    impl<T: Scalar> Herk<T> for RocBlas {
        /// C ← αAAᴴ + βC. Pass `a.h()` for AᴴA. A complex `a` must be stored in the order of `c`.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is a batch, or does not have as many rows as
        ///   `c`.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `c` is packed, or if a complex `a` is not stored in the
        ///   order of `c`.
        /// - The [common errors](super#errors).
        fn herk<'a>(
            &self,
            alpha: T::Real,
            a: impl Into<Operand<'a, T>>,
            beta: T::Real,
            c: TriangleMut<'a, T>,
        ) -> Result<()> {
            let TriangleMut(c) = c;
            let ldc = c.full_ld("c")?;
            let (a, op) = rank_k_factor("a", a.into(), &c, Symmetry::Hermitian)?;
            // SAFETY: both operands lie within their buffers, and `a` has `c.n` rows.
            self.run(&[a.span, c.view.span()], |handle| unsafe {
                raw::herk(handle, c.fill, op, c.n, a.cols, &alpha, a.data, a.ld, &beta, c.view.raw(), ldc)
            })
        }
    }
);

routine!(
    /// The rank-2k update of a symmetric matrix.
    impl<T: Scalar> Syr2k<T> for RocBlas {
        /// C ← αABᵀ + αBAᵀ + βC. `a` and `b` must have one order.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` or `b` is a batch, or if the shapes do not
        ///   agree.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `c` is packed, or if `a` and `b` differ in order.
        /// - The [common errors](super#errors).
        fn syr2k(&self, alpha: T, a: Matrix<T>, b: Matrix<T>, beta: T, c: TriangleMut<T>) -> Result<()> {
            let TriangleMut(c) = c;
            let ldc = c.full_ld("c")?;
            let ([a, b], op) = rank_2k_factors(a.into(), b.into(), &c, Symmetry::Symmetric)?;
            // SAFETY: each operand lies within its buffer, and both factors are `c.n` by `a.cols`.
            self.run(&[a.span, b.span, c.view.span()], |handle| unsafe {
                raw::syr2k(
                    handle,
                    c.fill,
                    op,
                    c.n,
                    a.cols,
                    &alpha,
                    a.data,
                    a.ld,
                    b.data,
                    b.ld,
                    &beta,
                    c.view.raw(),
                    ldc,
                )
            })
        }
    }
);

routine!(
    /// The rank-2k update of a Hermitian matrix.
    impl<T: Scalar> Her2k<T> for RocBlas {
        /// C ← αABᴴ + conj(α)BAᴴ + βC. `a` and `b` must have one order, and if complex be stored in that of `c`.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` or `b` is a batch, or if the shapes do not
        ///   agree.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `c` is packed, if `a` and `b` differ in order, or if
        ///   they are complex and not stored in the order of `c`.
        /// - The [common errors](super#errors).
        fn her2k<'a>(
            &self,
            alpha: T,
            a: impl Into<Operand<'a, T>>,
            b: impl Into<Operand<'a, T>>,
            beta: T::Real,
            c: TriangleMut<'a, T>,
        ) -> Result<()> {
            let TriangleMut(c) = c;
            let ldc = c.full_ld("c")?;
            let ([a, b], op) = rank_2k_factors(a.into(), b.into(), &c, Symmetry::Hermitian)?;
            // A row-major C is stored as its conjugate, so α is conjugated like the factors.
            let alpha = if c.form.transposed { alpha.__conjugate() } else { alpha };
            // SAFETY: each operand lies within its buffer, and both factors are `c.n` by `a.cols`.
            self.run(&[a.span, b.span, c.view.span()], |handle| unsafe {
                raw::her2k(
                    handle,
                    c.fill,
                    op,
                    c.n,
                    a.cols,
                    &alpha,
                    a.data,
                    a.ld,
                    b.data,
                    b.ld,
                    &beta,
                    c.view.raw(),
                    ldc,
                )
            })
        }
    }
);

routine!(
    /// The product of a triangular matrix and a general one.
    impl<T: Scalar> Trmm<T> for RocBlas {
        /// C ← αAB, or αBA. `b` must have the order of `c`.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `b` or `c` is a batch, or if the shapes do not
        ///   agree.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `a` is not in full storage, if `b` and `c` differ in
        ///   order, or if `a` is the conjugate transpose of a complex triangle that is not stored in the order of `c`.
        /// - The [common errors](super#errors).
        fn trmm(
            &self,
            side: Side,
            alpha: T,
            a: Triangle<T>,
            diagonal: Diagonal,
            b: Matrix<T>,
            c: MatrixMut<T>,
        ) -> Result<()> {
            let c = RawMatrix::output("c", &c)?;
            let SquareFactor { side, a, ld, m, n } = SquareFactor::new(side, a, &c)?;
            let b = general_factor(b, &c)?;
            let op = a.form.operation("a")?;
            let diagonal = diagonal.raw();

            // Before ROCm 6, `trmm` worked in place and took fewer arguments, and this form had another name.
            let is_before_rocm_6 = rocblas::LIBRARY.exports("rocblas_strmm_outofplace");
            let routine = if is_before_rocm_6 { raw::trmm_outofplace::<T> } else { raw::trmm::<T> };
            // SAFETY: each operand lies within its buffer, and `a` and `b` were matched to `c`.
            // `routine` is the form that takes all three.
            self.run(&[a.view.span(), b.span, c.span], |handle| unsafe {
                routine(handle, side, a.fill, op, diagonal, m, n, &alpha, a.view.raw(), ld, b.data, b.ld, c.data, c.ld)
            })
        }
    }
);

routine!(
    /// Solves a triangular system with many right-hand sides.
    impl<T: Scalar> Trsm<T> for RocBlas {
        /// B ← αA⁻¹B, or αBA⁻¹. A singular `a` gives infinities or NaNs, not an error.
        ///
        /// # Errors
        ///
        /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `b` is a batch, or if the shapes do not agree.
        /// - [`Unsupported`](crate::ErrorKind::Unsupported) if `a` is not in full storage, or is the conjugate
        ///   transpose of a complex triangle that is not stored in the order of `b`.
        /// - The [common errors](super#errors).
        fn trsm(&self, side: Side, alpha: T, a: Triangle<T>, diagonal: Diagonal, b: MatrixMut<T>) -> Result<()> {
            let b = RawMatrix::output("b", &b)?;
            let SquareFactor { side, a, ld, m, n } = SquareFactor::new(side, a, &b)?;
            let op = a.form.operation("a")?;
            let diagonal = diagonal.raw();
            // SAFETY: both operands lie within their buffers, and `a` was matched to `b`.
            self.run(&[a.view.span(), b.span], |handle| unsafe {
                raw::trsm(handle, side, a.fill, op, diagonal, m, n, &alpha, a.view.raw(), ld, b.data, b.ld)
            })
        }
    }
);
