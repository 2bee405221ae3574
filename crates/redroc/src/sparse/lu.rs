//! The sparse preconditioner ILU0: an incomplete LU factorisation with no fill-in, which means that the factors have
//! entries only where the matrix has.
//!
//! rocSPARSE factorises a scratch copy of the values (see [`Factoriser`]). The pivots are then checked on the host, and
//! only good factors replace the ones that the solves use.
//!
//! rocSPARSE cannot divide by very large or very small complex [pivots](super::pivots). A complex matrix with such a
//! diagonal is divided by a power of two before it is factorised, and `U` is multiplied back afterwards. `L` is the
//! same for every multiple of a matrix.

use std::fmt;
use std::sync::Arc;

use super::descriptor::NO_TRANSPOSE;
use super::factor::{FactorSolver, Factoriser, Method};
use super::pivots::{check_pivots, checked_scale_exponent, choose_scale_exponent, times_power_of_two};
use super::storage::Storage;
use super::substitution::{Substitution, Triangle};
use super::{Csr, Diagonal, Fill, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, HipView};

/// Where the two factors are in the one matrix that holds both.
const L: Triangle = Triangle { fill: Fill::Lower, diagonal: Diagonal::Unit };
const U: Triangle = Triangle { fill: Fill::Upper, diagonal: Diagonal::NonUnit };

/// An incomplete LU factorisation with no fill-in: `L * U` equals `a` wherever `a` stores an entry.
/// [`RocSparse::ilu0`] makes it.
pub struct Ilu0<T: Scalar> {
    sparse: RocSparse,
    factoriser: Factoriser<T>,
    solver: FactorSolver<T>,
    /// Where the diagonal is among the values.
    pivot_positions: HipSlice<i32>,
    factors: Csr<T>,
}

impl RocSparse {
    /// Factorises a square matrix for solves on this stream, and waits for the stream.
    ///
    /// # Errors
    ///
    /// - [`Singular`](crate::ErrorKind::Singular) if a diagonal entry is missing or becomes zero.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not square, a pivot is not finite, or complex
    ///   pivots span more than half of the type's exponents.
    /// - The [common errors](crate::sparse#errors).
    pub fn ilu0<T: Scalar>(&self, a: &Csr<T>) -> Result<Ilu0<T>> {
        let stream = self.stream();
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        stream.routine("ilu0", || {
            check::square("`a`", a.storage.geometry.shape())?;
            let pivot_positions = stream.clone_htod(&a.storage.download_pattern(stream)?.diagonal_positions()?)?;

            // The analyses need only the structure, so they run on zeros.
            let zeros_like_a = || stream.alloc_zeros::<T>(a.nnz()).map(|values| a.storage.with_values(values));
            let factoriser = Factoriser::new(self, Method::Ilu0, zeros_like_a()?)?;
            let factors = Csr::new(zeros_like_a()?);
            let solver = FactorSolver {
                forward: Substitution::new(self, &factors.storage, L, NO_TRANSPOSE)?,
                backward: Substitution::new(self, &factors.storage, U, NO_TRANSPOSE)?,
                backward_operation: NO_TRANSPOSE,
            };

            let mut ilu0 = Ilu0 { sparse: self.clone(), factoriser, solver, pivot_positions, factors };
            ilu0.factorise(a.values())?;
            Ok(ilu0)
        })
    }
}

impl<T: Scalar> Ilu0<T> {
    /// Solves `L * U * x = b`.
    ///
    /// # Errors
    ///
    /// If `b` or `x` does not have an element for each row, and the [common errors](crate::sparse#errors).
    pub fn solve(&self, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.solver.solve(&self.sparse, &self.factors, b, x)
    }

    /// Factorises new values of the same matrix, with the same analysis. It waits for the stream.
    ///
    /// # Errors
    ///
    /// If `values` does not have the length of the matrix's values, and as for [`RocSparse::ilu0`]. After a bad pivot,
    /// the old factors stay.
    pub fn refactor(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        let stream = self.sparse.stream().clone();
        stream.routine("refactor", || self.factorise(values.as_view()))
    }

    /// Factorises `values`, and puts the factors to use if their pivots are good.
    fn factorise(&mut self, values: HipView<T>) -> Result<()> {
        check::length("values", values.len(), self.factors.nnz())?;
        let pivots = self.factorise_in_scratch(values)?;

        // `L` has a unit diagonal, so only the solve with `U` may need scaling.
        let new_factors = self.factoriser.scratch.values.as_view();
        let scale_exponent = checked_scale_exponent(&pivots)?;
        // This is `None` if neither the old `U` nor the new one needs scaling. Otherwise it is a solve that has been
        // analysed on the new values. It can fail, so it comes before the old factors are overwritten.
        let replacement =
            self.solver.backward.replacement_for(&self.sparse, &self.factors.storage, new_factors, scale_exponent)?;

        self.sparse.stream().memcpy_dtod(&new_factors, &mut self.factors.values_mut())?;
        if let Some(backward) = replacement {
            self.solver.backward = backward;
        }
        Ok(())
    }

    /// Leaves the factors of `values` in the factoriser's scratch matrix, and returns the diagonal of `U`.
    fn factorise_in_scratch(&mut self, values: HipView<T>) -> Result<Vec<T>> {
        let Self { sparse, factoriser, pivot_positions, .. } = self;
        let stream = sparse.stream();

        // The matrix is divided by 2^`scale_exponent`, which is 0 if its diagonal is in range. Unlike a solve, the
        // factorisation divides by a real pivot directly, so no real matrix needs scaling.
        let scale_exponent =
            if T::COMPLEX { choose_scale_exponent(&sparse.download_pivots(values, pivot_positions)?) } else { 0 };
        if scale_exponent == 0 {
            stream.memcpy_dtod(&values, &mut factoriser.scratch.values)?;
        } else {
            stream.memcpy_dtod(&sparse.scaled_copy(values, scale_exponent)?, &mut factoriser.scratch.values)?;
        }

        let factors = factoriser.run()?;
        let mut pivots = sparse.download_pivots(factors.as_view(), pivot_positions)?;
        if T::COMPLEX {
            // The factorisation has divided by these pivots as they are, so its result is good only if they are in
            // range with no further scaling: a scale exponent of 0.
            check_pivots(&pivots, 0)?;
        }

        if scale_exponent != 0 {
            scale_upper_triangle(stream, &mut factoriser.scratch, scale_exponent)?;
            for pivot in &mut pivots {
                *pivot = times_power_of_two(*pivot, scale_exponent);
            }
        }
        Ok(pivots)
    }

    /// Both factors, in the structure of `a`: `L` below the diagonal, without its ones, and `U` in the rest.
    pub fn factors(&self) -> &Csr<T> {
        &self.factors
    }
}

/// Multiplies `U` by 2^`exponent`. Few matrices need this, so the host does the work.
#[cold]
fn scale_upper_triangle<T: Scalar>(
    stream: &Arc<HipStream>,
    factors: &mut Storage<T, i32>,
    exponent: i32,
) -> Result<()> {
    let pattern = factors.download_pattern(stream)?;
    let mut values = stream.clone_dtoh(&factors.values)?;
    for ((row, col), value) in pattern.coordinates().zip(&mut values) {
        if row <= col {
            *value = times_power_of_two(*value, exponent);
        }
    }
    stream.memcpy_htod(&values, &mut factors.values)
}

impl<T: Scalar> fmt::Debug for Ilu0<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ilu0").field(&self.factors).finish()
    }
}
