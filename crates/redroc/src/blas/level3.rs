//! Level 3, apart from `gemm`: sums, and products with a symmetric or triangular matrix.
//!
//! BLAS writes by columns, so a row-major output is had by transposing the whole equation.

use redroc_sys::rocblas::{self, rocblas_operation, rocblas_side};

use super::check::{inexpressible, shape};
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

/// A square factor that fits the output, as it is once the output is column-major.
struct Factor<'a, T> {
    side: rocblas_side,
    a: Triangle<'a, T>,
    ld: i32,
    /// The output's rows and columns.
    size: (i32, i32),
}

impl<'a, T: Scalar> Factor<'a, T> {
    fn new(side: Side, a: Triangle<'a, T>, output: &RawMatrix<T>) -> Result<Self> {
        let n = if side == Side::Left { output.rows } else { output.cols };
        shape("a", (a.n, a.n), (n, n))?;
        let transposed = output.form.transposed;
        let left = (side == Side::Left) != transposed;
        Ok(Self {
            side: if left { rocblas_side::rocblas_side_left } else { rocblas_side::rocblas_side_right },
            ld: a.full_ld("a")?,
            a: if transposed { a.t() } else { a },
            size: output.form.stored(output.rows, output.cols),
        })
    }
}

/// The general factor, which BLAS can only read as it writes `c`.
fn like_output<'a, T: Scalar>(b: Matrix<'a, T>, c: &RawMatrix<T>) -> Result<RawMatrix<'a, T>> {
    let b = RawMatrix::single("b", b)?.shaped("b", c.rows, c.cols)?;
    if b.form == c.form { Ok(b) } else { Err(inexpressible("`b` must have the same order as `c` (`geam` converts)")) }
}

/// An n×k factor of an update to `c`, and how BLAS is to read it.
fn update_factor<'a, T: Scalar>(
    name: &str,
    factor: Operand<'a, T>,
    c: &Triangle<T>,
    symmetry: Symmetry,
) -> Result<(RawMatrix<'a, T>, rocblas_operation)> {
    let factor = RawMatrix::single(name, factor)?;
    shape(name, (factor.rows, factor.cols), (c.n, factor.cols))?;
    // A row-major Hermitian `c` is stored as its conjugate, which the conjugate factors update.
    let conjugate = symmetry == Symmetry::Hermitian && c.form.transposed;
    let form = if conjugate { factor.form.conj::<T>() } else { factor.form };
    form.check_symmetry::<T>(name, symmetry)?;
    form.operation(name).map(|op| (factor, op))
}

/// Both factors of a rank-2k update, which BLAS reads in one way.
fn update_factors<'a, T: Scalar>(
    a: Operand<'a, T>,
    b: Operand<'a, T>,
    c: &Triangle<T>,
    symmetry: Symmetry,
) -> Result<([RawMatrix<'a, T>; 2], rocblas_operation)> {
    let (a, op) = update_factor("a", a, c, symmetry)?;
    let (b, op_b) = update_factor("b", b, c, symmetry)?;
    let b = b.shaped("b", a.rows, a.cols)?;
    if op == op_b {
        Ok(([a, b], op))
    } else {
        Err(inexpressible("`b` must have the same order as `a` (`geam` converts)"))
    }
}

impl RocBlas {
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
        let Factor { side, a, ld, size: (m, n) } = Factor::new(side, a, &c)?;
        let b = like_output(b, &c)?;
        a.form.check_symmetry::<T>("a", symmetry)?;
        let f = if symmetry == Symmetry::Hermitian { raw::hemm::<T> } else { raw::symm::<T> };
        // SAFETY: each operand lies within its buffer, and `a` and `b` were matched to `c`.
        self.run(&[a.view.span(), b.span, c.span], |handle| unsafe {
            f(handle, side, a.fill, m, n, &alpha, a.view.raw(), ld, b.data, b.ld, &beta, c.data, c.ld)
        })
    }
}

routine!(
    /// The sum of two matrices. It also transposes, and converts between orders.
    impl<T: Scalar> Geam<T> for RocBlas {
        /// C ← αA + βB.
        fn geam<'a>(
            &self,
            alpha: T,
            a: impl Into<Operand<'a, T>>,
            beta: T,
            b: impl Into<Operand<'a, T>>,
            c: MatrixMut<'a, T>,
        ) -> Result<()> {
            let c = RawMatrix::output("c", &c)?;
            let a = RawMatrix::single("a", a)?.shaped("a", c.rows, c.cols)?.facing(c.form);
            let b = RawMatrix::single("b", b)?.shaped("b", c.rows, c.cols)?.facing(c.form);
            let op_a = a.form.operation("a")?;
            let op_b = b.form.operation("b")?;
            // Empty buffers are all null, which rocBLAS takes for a sum in place.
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
        fn symm(&self, side: Side, alpha: T, a: Triangle<T>, b: Matrix<T>, beta: T, c: MatrixMut<T>) -> Result<()> {
            self.symmetric_product(Symmetry::Symmetric, side, [alpha, beta], a, b, c)
        }
    }
);

routine!(
    /// The product of a Hermitian matrix and a general one.
    impl<T: Scalar> Hemm<T> for RocBlas {
        /// C ← αAB + βC, or αBA + βC. `b`, and a complex `a`, must have the order of `c`.
        fn hemm(&self, side: Side, alpha: T, a: Triangle<T>, b: Matrix<T>, beta: T, c: MatrixMut<T>) -> Result<()> {
            self.symmetric_product(Symmetry::Hermitian, side, [alpha, beta], a, b, c)
        }
    }
);

routine!(
    /// The rank-k update of a symmetric matrix.
    impl<T: Scalar> Syrk<T> for RocBlas {
        /// C ← αAAᵀ + βC. Pass `a.t()` for AᵀA.
        fn syrk(&self, alpha: T, a: Matrix<T>, beta: T, c: TriangleMut<T>) -> Result<()> {
            let (c, ldc) = (c.0, c.0.full_ld("c")?);
            let (a, op) = update_factor("a", a.into(), &c, Symmetry::Symmetric)?;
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
        fn herk<'a>(
            &self,
            alpha: T::Real,
            a: impl Into<Operand<'a, T>>,
            beta: T::Real,
            c: TriangleMut<'a, T>,
        ) -> Result<()> {
            let (c, ldc) = (c.0, c.0.full_ld("c")?);
            let (a, op) = update_factor("a", a.into(), &c, Symmetry::Hermitian)?;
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
        fn syr2k(&self, alpha: T, a: Matrix<T>, b: Matrix<T>, beta: T, c: TriangleMut<T>) -> Result<()> {
            let (c, ldc) = (c.0, c.0.full_ld("c")?);
            let ([a, b], op) = update_factors(a.into(), b.into(), &c, Symmetry::Symmetric)?;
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
        fn her2k<'a>(
            &self,
            alpha: T,
            a: impl Into<Operand<'a, T>>,
            b: impl Into<Operand<'a, T>>,
            beta: T::Real,
            c: TriangleMut<'a, T>,
        ) -> Result<()> {
            let (c, ldc) = (c.0, c.0.full_ld("c")?);
            let ([a, b], op) = update_factors(a.into(), b.into(), &c, Symmetry::Hermitian)?;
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
            let Factor { side, a, ld, size: (m, n) } = Factor::new(side, a, &c)?;
            let b = like_output(b, &c)?;
            let op = a.form.operation("a")?;
            let diagonal = diagonal.raw();
            // Before ROCm 6 the plain name worked in place, and took fewer arguments.
            let old = rocblas::LIBRARY.exports("rocblas_strmm_outofplace");
            let f = if old { raw::trmm_outofplace::<T> } else { raw::trmm::<T> };
            // SAFETY: each operand lies within its buffer, `a` and `b` were matched to `c`, and `f` takes all three.
            self.run(&[a.view.span(), b.span, c.span], |handle| unsafe {
                f(handle, side, a.fill, op, diagonal, m, n, &alpha, a.view.raw(), ld, b.data, b.ld, c.data, c.ld)
            })
        }
    }
);

routine!(
    /// Solves a triangular system with many right-hand sides.
    impl<T: Scalar> Trsm<T> for RocBlas {
        /// B ← αA⁻¹B, or αBA⁻¹. A singular `a` gives infinities or NaNs, not an error.
        fn trsm(&self, side: Side, alpha: T, a: Triangle<T>, diagonal: Diagonal, b: MatrixMut<T>) -> Result<()> {
            let b = RawMatrix::output("b", &b)?;
            let Factor { side, a, ld, size: (m, n) } = Factor::new(side, a, &b)?;
            let op = a.form.operation("a")?;
            let diagonal = diagonal.raw();
            // SAFETY: both operands lie within their buffers, and `a` was matched to `b`.
            self.run(&[a.view.span(), b.span], |handle| unsafe {
                raw::trsm(handle, side, a.fill, op, diagonal, m, n, &alpha, a.view.raw(), ld, b.data, b.ld)
            })
        }
    }
);
