//! The preconditioner ILU0.

use std::fmt;
use std::sync::Arc;

use super::descriptor::AS_IS;
use super::factor::{Factoriser, Method, solve_twice};
use super::pivots::{centring_exponent, require_divisible, solving_exponent, times_power_of_two};
use super::storage::Storage;
use super::sweep::Sweep;
use super::{Csr, Diagonal, Fill, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream};

/// An incomplete LU factorisation with no fill-in: `L * U` equals `a` wherever `a` stores an entry.
/// From [`RocSparse::ilu0`].
pub struct Ilu0<T: Scalar> {
    sparse: RocSparse,
    factoriser: Factoriser<T>,
    sweeps: [Sweep<T, i32>; 2],
    /// Where the diagonal's values are.
    pivots: HipSlice<i32>,
    factors: Csr<T>,
}

impl RocSparse {
    /// Factorises a square matrix, for solves on this stream. It waits.
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if a diagonal entry is missing or becomes zero, and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a pivot is not finite, or if complex ones span
    /// more than half of the type's exponents.
    pub fn ilu0<T: Scalar>(&self, a: &Csr<T>) -> Result<Ilu0<T>> {
        self.stream().routine("ilu0", || {
            let stream = self.stream();
            let storage = &a.storage;
            check::square("`a`", storage.form.shape())?;
            let pivots = stream.clone_htod(&storage.pattern(stream)?.diagonal()?)?;
            let blank = || stream.alloc_zeros::<T>(a.nnz()).map(|values| storage.with_values(values));
            let factoriser = Factoriser::new(self, Method::Ilu0, blank()?)?;
            let factors = Csr::new(blank()?);
            let sweeps = [
                Sweep::new(self, &factors.storage, (Fill::Lower, Diagonal::Unit), AS_IS)?,
                Sweep::new(self, &factors.storage, (Fill::Upper, Diagonal::NonUnit), AS_IS)?,
            ];
            let mut ilu0 = Ilu0 { sparse: self.clone(), factoriser, sweeps, pivots, factors };
            ilu0.factorise(&a.values()).map(|()| ilu0)
        })
    }
}

impl<T: Scalar> Ilu0<T> {
    /// Solves `L * U * x = b`.
    pub fn solve(&self, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        solve_twice(&self.sparse, &self.sweeps, AS_IS, &self.factors, b, x)
    }

    /// Factorises new values of the same matrix, with the same analysis. It waits, and after a bad
    /// pivot keeps the old factors.
    pub fn refactor(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        self.sparse.stream().clone().routine("refactor", || self.factorise(values))
    }

    fn factorise(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        let stream = self.sparse.stream();
        check::length("values", values.as_view().len(), self.factors.nnz())?;
        // Unlike a solve, the factorisation divides by real pivots directly.
        let exponent =
            if T::COMPLEX { centring_exponent(&self.sparse.pivots(values.as_view(), &self.pivots)?) } else { 0 };
        if exponent == 0 {
            stream.memcpy_dtod(values, &mut self.factoriser.scratch.values)?;
        } else {
            stream
                .memcpy_dtod(&self.sparse.divided(values.as_view(), exponent)?, &mut self.factoriser.scratch.values)?;
        }
        let mut pivots = self.sparse.pivots(self.factoriser.run()?.as_view(), &self.pivots)?;
        if T::COMPLEX {
            require_divisible(&pivots, 0)?;
        }
        if exponent != 0 {
            scale_upper_triangle(stream, &mut self.factoriser.scratch, exponent)?;
            pivots.iter_mut().for_each(|pivot| *pivot = times_power_of_two(*pivot, exponent));
        }

        let factors = self.factoriser.scratch.values.as_view();
        let backward = &mut self.sweeps[1];
        let replacement =
            backward.replacement(&self.sparse, &self.factors.storage, factors, solving_exponent(&pivots)?)?;
        stream.memcpy_dtod(&factors, &mut self.factors.values_mut())?;
        if let Some(replacement) = replacement {
            *backward = replacement;
        }
        Ok(())
    }

    /// Both factors, in the structure of `a`: `L` below the diagonal, without its ones, and `U` in the rest.
    pub fn factors(&self) -> &Csr<T> {
        &self.factors
    }
}

/// Multiplies U by two to the `exponent`. L is the same for every multiple of a matrix.
#[cold]
fn scale_upper_triangle<T: Scalar>(
    stream: &Arc<HipStream>,
    factors: &mut Storage<T, i32>,
    exponent: i32,
) -> Result<()> {
    let pattern = factors.pattern(stream)?;
    let entries = pattern.entries().zip(stream.clone_dtoh(&factors.values)?);
    let scaled =
        entries.map(|((row, col), value)| if row <= col { times_power_of_two(value, exponent) } else { value });
    stream.memcpy_htod(&Vec::from_iter(scaled), &mut factors.values)
}

impl<T: Scalar> fmt::Debug for Ilu0<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ilu0").field(&self.factors).finish()
    }
}
