//! Checks a computed A = UΣVᴴ on a few vectors, which costs far less than computing it.
//!
//! rocSOLVER reports success after faults in its [reflectors](super::reflectors), and its divide-and-conquer
//! kernels lose accuracy on some spectra and lack a barrier. Whatever the cause, the factors then fail to
//! be orthonormal, or to multiply back to A. An error matrix E shows in EX, for an X of a few columns with no
//! pattern (Freivalds' test). X has no small elements, so an error in a single column always shows.

use std::collections::BTreeSet;

use num_complex::Complex64;
use redroc_sys::rocblas::{rocblas_operation, rocblas_side};

use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::range::Limits;
use crate::blas::{Fill, Scalar};

/// An error may be this many times ε for each step that adds to it. LAPACK's own tests allow 30 to 50.
const TOLERANCE: f64 = 16.0;

/// The columns of X. One misses an error of rank one, and of k times the tolerance, about once in k times.
const COLUMNS: i32 = 4;

/// A batch's product with X, taken before rocSOLVER overwrites the batch.
///
/// Products are kept on the host, column after column and member after member.
pub(super) struct Probe<'a, T: Scalar> {
    solver: &'a RocSolver,
    image: Vec<T>,
}

/// The same X for each member. Its elements have magnitudes from ½ to 1.
fn test_vectors<T: Scalar>(rows: i32, batch: usize) -> Vec<T> {
    let element = |index: u64| {
        // The fractional parts of the squares times an irrational number are spread evenly.
        let fraction = index.wrapping_pow(2).wrapping_mul(0x9E37_79B9_7F4A_7C15) as f64 / u64::MAX as f64;
        T::__narrow(if fraction < 0.5 { fraction - 1.0 } else { fraction }.into())
    };
    Vec::from_iter((1..=rows as u64 * COLUMNS as u64).map(element)).repeat(batch)
}

/// The members in which a column of `got` is not within their `limit` of that of `expected`.
fn differing<T: Scalar>(got: &[T], expected: &[T], rows: i32, limit: impl Fn(usize) -> f64) -> BTreeSet<usize> {
    let square = |(got, expected): (&T, &T)| (got.__widen() - expected.__widen()).norm_sqr();
    let columns = got.chunks(rows as usize).zip(expected.chunks(rows as usize));
    let distances = columns.map(|(got, expected)| got.iter().zip(expected).map(square).sum::<f64>().sqrt());
    let by_member = distances.enumerate().map(|(column, distance)| (column / COLUMNS as usize, distance));
    by_member
        .filter(|&(member, distance)| distance.is_nan() || distance > limit(member))
        .map(|(member, _)| member)
        .collect()
}

fn tolerance<T: Scalar>(steps: f64) -> f64 {
    TOLERANCE * (4.0 + steps) * Limits::of::<T>().epsilon
}

impl<'a, T: Scalar> Probe<'a, T> {
    /// For a batch of general matrices, which must not be empty.
    pub fn general(solver: &'a RocSolver, a: &OwnedMatrix<T>) -> Result<Self> {
        let image = solver.multiply(raw::PLAIN, a, &test_vectors(a.size().1, a.batch()))?;
        Ok(Self { solver, image })
    }

    /// For a batch of Hermitian matrices, which must not be empty.
    pub fn hermitian(solver: &'a RocSolver, a: &OwnedMatrix<T>, fill: Fill) -> Result<Self> {
        let n = a.order()?;
        let x = solver.upload(&test_vectors::<T>(n, a.batch()), (n, COLUMNS), a.batch())?;
        let y = OwnedMatrix::zeros(solver.stream(), (n, COLUMNS), a.batch())?;
        let left = rocblas_side::rocblas_side_left;
        let uplo = raw::fill(fill);
        // SAFETY: `x` and `y` were made to fit each n×n member, and `y` is new.
        unsafe { raw::hemm(solver, left, uplo, n, COLUMNS, &raw::one(), &a.raw(), &x.raw(), &T::zeroed(), &y.raw()) }?;
        Ok(Self { solver, image: solver.stream().clone_dtoh(y.buffer())? })
    }

    /// The members for which VΛVᴴ is not an eigendecomposition.
    pub fn wrong_eigenpairs(&self, v: &OwnedMatrix<T>, values: &[f64]) -> Result<BTreeSet<usize>> {
        let n = v.order()?;
        let tolerance = tolerance::<T>(n.into());
        let x = test_vectors(n, v.batch());
        let coordinates = self.solver.multiply(raw::adjoint::<T>(), v, &x)?;
        let round_trip = self.solver.multiply(raw::PLAIN, v, &coordinates)?;
        let mut wrong = differing(&round_trip, &x, n, |_| tolerance);
        wrong.extend(self.wrong_images(v, values, &coordinates, tolerance)?);
        Ok(wrong)
    }

    /// The members for which UΣVᴴ is not a singular value decomposition, to within `steps` rounding errors.
    pub fn wrong_triplets(
        &self,
        u: &OwnedMatrix<T>,
        values: &[f64],
        vh: &OwnedMatrix<T>,
        steps: f64,
    ) -> Result<BTreeSet<usize>> {
        let tolerance = tolerance::<T>(steps);
        let not_orthonormal = |factor: &OwnedMatrix<T>, vectors: i32, there, back| -> Result<BTreeSet<usize>> {
            let x = test_vectors(vectors, factor.batch());
            let round_trip = self.solver.multiply(back, factor, &self.solver.multiply(there, factor, &x)?)?;
            Ok(differing(&round_trip, &x, vectors, |_| tolerance))
        };
        let mut wrong = not_orthonormal(u, u.size().1, raw::PLAIN, raw::adjoint::<T>())?;
        wrong.extend(not_orthonormal(vh, vh.size().0, raw::adjoint::<T>(), raw::PLAIN)?);
        let coordinates = self.solver.multiply(raw::PLAIN, vh, &test_vectors(vh.size().1, vh.batch()))?;
        wrong.extend(self.wrong_images(u, values, &coordinates, tolerance)?);
        Ok(wrong)
    }

    /// The members for which UΣ times `coordinates`, which are VᴴX, is not AX.
    fn wrong_images(
        &self,
        u: &OwnedMatrix<T>,
        values: &[f64],
        coordinates: &[T],
        tolerance: f64,
    ) -> Result<BTreeSet<usize>> {
        let (rows, cols) = u.size();
        let values: Vec<&[f64]> = values.chunks(values.len() / u.batch()).collect();
        let columns = u.batch() * COLUMNS as usize;
        let mut stretched = Vec::with_capacity(cols as usize * columns);
        for (column, coordinates) in coordinates.chunks(coordinates.len() / columns).enumerate() {
            let values = values[column / COLUMNS as usize];
            let products = values.iter().zip(coordinates).map(|(value, coordinate)| coordinate.__widen() * value);
            stretched.extend(products.chain(std::iter::repeat(Complex64::ZERO)).take(cols as usize).map(T::__narrow));
        }
        let image = self.solver.multiply(raw::PLAIN, u, &stretched)?;
        let norms: Vec<f64> =
            values.iter().map(|values| values.iter().fold(0.0, |norm, value| value.abs().max(norm))).collect();
        Ok(differing(&image, &self.image, rows, |member| tolerance * norms[member]))
    }
}

impl RocSolver {
    /// Multiplies each member of `a`, or its adjoint, by its own columns from `x`.
    fn multiply<T: Scalar>(&self, op: rocblas_operation, a: &OwnedMatrix<T>, x: &[T]) -> Result<Vec<T>> {
        let (rows, inner) = if op == raw::PLAIN { a.size() } else { (a.size().1, a.size().0) };
        let x = self.upload(x, (inner, COLUMNS), a.batch())?;
        let y = OwnedMatrix::zeros(self.stream(), (rows, COLUMNS), a.batch())?;
        let one = raw::one();
        // SAFETY: `x` and `y` were made to fit each member, and `y` is new.
        unsafe {
            raw::gemm(self, op, raw::PLAIN, rows, COLUMNS, inner, &one, &a.raw(), &x.raw(), &T::zeroed(), &y.raw())
        }?;
        self.stream().clone_dtoh(y.buffer())
    }
}
