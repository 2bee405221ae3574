//! Checks an SVD or eigendecomposition from rocSOLVER on a few vectors, which costs O(n²) where computing it costs
//! O(n³).
//!
//! rocSOLVER reports success after faults in its [reflectors](super::reflectors), and its divide-and-conquer kernels
//! lose accuracy on some spectra and lack a barrier. Whatever the cause, the factors then fail to be orthonormal, or to
//! multiply back to A.
//!
//! The method is Freivalds' test: a difference E between two matrices shows in EX, for an X of a few columns with no
//! pattern. X has no small elements, so an error in a single column of E always shows. For A = UΣVᴴ the checks are
//!
//! - UᴴUX ≈ X and VᴴVX ≈ X, and
//! - UΣVᴴX ≈ AX, relative to the norm of A.
//!
//! An eigendecomposition is the case U = V. rocSOLVER overwrites A, so a [`Probe`] is made beforehand, and keeps AX.
//!
//! rocBLAS does the products. Blocks of vectors are kept on the host as flat lists: [`COLUMNS`] columns for the first
//! member (the first matrix of the batch), then as many for the next, and so on.

use std::collections::BTreeSet;

use num_complex::Complex64;
use redroc_sys::rocblas::{rocblas_operation, rocblas_side};

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::range::Limits;
use crate::blas::{Fill, Scalar};

/// The error that is allowed, in units of the element type's machine epsilon ε, for each step that adds rounding error.
/// This is a margin and not a derived bound: it must pass a correct decomposition, yet catch a faulty one. For
/// comparison, LAPACK's own tests allow 30 to 50.
const EPSILONS_PER_STEP: f64 = 16.0;

/// Steps that are allowed for at any size, on top of those that grow with the matrix. This too is a margin. It must
/// cover the rounding errors of the probe's own products, which matter most in a tiny matrix.
const BASE_STEPS: f64 = 4.0;

/// The columns of X. A single column misses an error of rank one that is k times the tolerance about once in k times,
/// and four columns all miss it about once in k⁴ times.
const COLUMNS: i32 = 4;

/// The fractional part of the golden ratio, in 64-bit fixed point.
const GOLDEN_RATIO_FRACTION: u64 = 0x9E37_79B9_7F4A_7C15;

/// The product of a batch A with X, against which decompositions of A are checked.
pub(super) struct Probe<'a, T: Scalar> {
    solver: &'a RocSolver,
    a_times_x: Vec<T>,
}

/// X, with this many rows, repeated for each member. Its elements are real, with magnitudes from ½ to 1 and both signs.
fn test_vectors<T: Scalar>(rows: i32, batch: usize) -> Vec<T> {
    let element = |index: u64| {
        // The fractional parts of the squares times an irrational number are spread evenly from 0 to 1.
        let fraction = index.wrapping_pow(2).wrapping_mul(GOLDEN_RATIO_FRACTION) as f64 / u64::MAX as f64;
        // Moves the lower half of the range to between −1 and −½, so that no element is near zero.
        let value = if fraction < 0.5 { fraction - 1.0 } else { fraction };
        // `__narrow` rounds a `Complex64` to any element type, and `__widen` converts back.
        T::__narrow(value.into())
    };
    let one_member: Vec<T> = (1..=rows as u64 * COLUMNS as u64).map(element).collect();
    one_member.repeat(batch)
}

/// The members with a column of `got` that is NaN, or is further than `limit(member)` from that column of `expected`.
fn differing_members<T: Scalar>(got: &[T], expected: &[T], rows: i32, limit: impl Fn(usize) -> f64) -> BTreeSet<usize> {
    let columns = got.chunks(rows as usize).zip(expected.chunks(rows as usize));
    let mut members = BTreeSet::new();
    for (column, (got, expected)) in columns.enumerate() {
        let member = column / COLUMNS as usize;
        let distance = euclidean_distance(got, expected);
        if distance.is_nan() || distance > limit(member) {
            members.insert(member);
        }
    }
    members
}

fn euclidean_distance<T: Scalar>(x: &[T], y: &[T]) -> f64 {
    let squares = x.iter().zip(y).map(|(x, y)| (x.__widen() - y.__widen()).norm_sqr());
    squares.sum::<f64>().sqrt()
}

/// The relative error that is allowed after this many steps that each add rounding error. A *step* is one stage of the
/// decomposition, such as a Householder reflector, that may add an error of the order of ε.
fn tolerance<T: Scalar>(steps: f64) -> f64 {
    EPSILONS_PER_STEP * (BASE_STEPS + steps) * Limits::of::<T>().epsilon
}

/// Multiplies each member's block of vectors by Σ, which has `sigma_rows` rows and that member's values on its
/// diagonal.
///
/// With a full basis, where U and V are square, Σ has the shape of A. The product then drops elements of each vector,
/// or pads it with zeros.
fn sigma_times<T: Scalar>(values_by_member: &[&[f64]], sigma_rows: usize, vectors: &[T]) -> Vec<T> {
    let columns = values_by_member.len() * COLUMNS as usize;
    let mut product = Vec::with_capacity(sigma_rows * columns);
    for (column, vector) in vectors.chunks(vectors.len() / columns).enumerate() {
        let values = values_by_member[column / COLUMNS as usize];
        let scaled = values.iter().zip(vector).map(|(value, element)| element.__widen() * value);
        let padded = scaled.chain(std::iter::repeat(Complex64::ZERO)).take(sigma_rows);
        product.extend(padded.map(T::__narrow));
    }
    product
}

/// The 2-norm of a matrix with these singular values or eigenvalues.
fn spectral_norm(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |norm, value| value.abs().max(norm))
}

impl<'a, T: Scalar> Probe<'a, T> {
    /// A probe for a batch of general matrices, which must not be empty.
    pub fn general(solver: &'a RocSolver, a: &OwnedMatrix<T>) -> Result<Self> {
        let a_times_x = solver.multiply_vectors(raw::NO_TRANSPOSE, a, &test_vectors(a.cols(), a.batch()))?;
        Ok(Self { solver, a_times_x })
    }

    /// A probe for a batch of Hermitian matrices, which are given by the triangle `fill` and must not be empty.
    pub fn hermitian(solver: &'a RocSolver, a: &OwnedMatrix<T>, fill: Fill) -> Result<Self> {
        let n = a.order()?;
        let x = solver.upload(&test_vectors::<T>(n, a.batch()), (n, COLUMNS), a.batch())?;
        let y = OwnedMatrix::zeros(solver.stream(), (n, COLUMNS), a.batch())?;
        let left = rocblas_side::rocblas_side_left;
        let uplo = raw::fill(fill);
        // Y = 1·AX + 0·Y.
        // SAFETY: `x` and `y` were made to fit each n×n member, and `y` is new.
        unsafe { raw::hemm(solver, left, uplo, n, COLUMNS, &raw::one(), &a.raw(), &x.raw(), &T::zeroed(), &y.raw()) }?;
        Ok(Self { solver, a_times_x: solver.stream().clone_dtoh(y.buffer())? })
    }

    /// The members for which VΛVᴴ is not an eigendecomposition of A. `values` has each member's Λ in turn.
    pub fn inaccurate_eigenpairs(&self, v: &OwnedMatrix<T>, values: &[f64]) -> Result<BTreeSet<usize>> {
        let n = v.order()?;
        // One step for each row, since the reduction to tridiagonal form applies about n reflectors.
        let tolerance = tolerance::<T>(n.into());
        let x = test_vectors(n, v.batch());

        // V is square, so VVᴴ = I serves as the check, and shares the product VᴴX with the next one.
        let vh_times_x = self.solver.multiply_vectors(raw::adjoint::<T>(), v, &x)?;
        let round_trip = self.solver.multiply_vectors(raw::NO_TRANSPOSE, v, &vh_times_x)?;
        let mut inaccurate = differing_members(&round_trip, &x, n, |_| tolerance);

        inaccurate.extend(self.large_residuals(v, values, &vh_times_x, tolerance)?);
        Ok(inaccurate)
    }

    /// The members for which UΣVᴴ is not a singular value decomposition of A, to within the `tolerance` for this many
    /// `steps`. `values` has each member's Σ in turn.
    pub fn inaccurate_svds(
        &self,
        u: &OwnedMatrix<T>,
        values: &[f64],
        vh: &OwnedMatrix<T>,
        steps: f64,
    ) -> Result<BTreeSet<usize>> {
        let tolerance = tolerance::<T>(steps);
        let mut inaccurate = self.not_orthonormal(u, Vectors::Columns, tolerance)?;
        inaccurate.extend(self.not_orthonormal(vh, Vectors::Rows, tolerance)?);

        let x = test_vectors(vh.cols(), vh.batch());
        let vh_times_x = self.solver.multiply_vectors(raw::NO_TRANSPOSE, vh, &x)?;
        inaccurate.extend(self.large_residuals(u, values, &vh_times_x, tolerance)?);
        Ok(inaccurate)
    }

    /// The members for which QᴴQX is not X, where the columns of Q are the `vectors` of `factor`.
    fn not_orthonormal(&self, factor: &OwnedMatrix<T>, vectors: Vectors, tolerance: f64) -> Result<BTreeSet<usize>> {
        // The number of vectors, and the operations that turn `factor` into Q and into Qᴴ.
        let (count, to_q, to_qh) = match vectors {
            Vectors::Columns => (factor.cols(), raw::NO_TRANSPOSE, raw::adjoint::<T>()),
            Vectors::Rows => (factor.rows(), raw::adjoint::<T>(), raw::NO_TRANSPOSE),
        };
        let x = test_vectors(count, factor.batch());
        let q_times_x = self.solver.multiply_vectors(to_q, factor, &x)?;
        let round_trip = self.solver.multiply_vectors(to_qh, factor, &q_times_x)?;
        Ok(differing_members(&round_trip, &x, count, |_| tolerance))
    }

    /// The members for which UΣ(VᴴX) differs from AX by more than `tolerance` times the norm of A.
    fn large_residuals(
        &self,
        u: &OwnedMatrix<T>,
        values: &[f64],
        vh_times_x: &[T],
        tolerance: f64,
    ) -> Result<BTreeSet<usize>> {
        let values_by_member: Vec<&[f64]> = values.chunks(values.len() / u.batch()).collect();
        let scaled = sigma_times(&values_by_member, u.cols() as usize, vh_times_x);
        let rebuilt = self.solver.multiply_vectors(raw::NO_TRANSPOSE, u, &scaled)?;

        let norms: Vec<f64> = values_by_member.iter().map(|values| spectral_norm(values)).collect();
        Ok(differing_members(&rebuilt, &self.a_times_x, u.rows(), |member| tolerance * norms[member]))
    }
}

/// Where a factor has its orthonormal vectors: U in its columns, and Vᴴ in its rows.
#[derive(Clone, Copy)]
enum Vectors {
    Columns,
    Rows,
}

impl RocSolver {
    /// Waits for the product of op(A) and a block of vectors, for each member of `a`. Each has its own block in `x`.
    fn multiply_vectors<T: Scalar>(&self, op: rocblas_operation, a: &OwnedMatrix<T>, x: &[T]) -> Result<Vec<T>> {
        let (m, k) = if op == raw::NO_TRANSPOSE { (a.rows(), a.cols()) } else { (a.cols(), a.rows()) };
        let x = self.upload(x, (k, COLUMNS), a.batch())?;
        let y = OwnedMatrix::zeros(self.stream(), (m, COLUMNS), a.batch())?;
        let alpha = raw::one();
        let beta = T::zeroed();
        // SAFETY: `x` and `y` were made to fit each member, and `y` is new.
        unsafe { raw::gemm(self, op, raw::NO_TRANSPOSE, m, COLUMNS, k, &alpha, &a.raw(), &x.raw(), &beta, &y.raw()) }?;
        self.stream().clone_dtoh(y.buffer())
    }
}
