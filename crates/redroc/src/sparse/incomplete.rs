//! The preconditioners ILU0 and IC0.

use std::fmt;

use redroc_sys::rocsparse::rocsparse_operation;

use super::descriptor::{ADJOINT, AS_IS};
use super::element::Integer;
use super::factor::{Factoriser, Method};
use super::format::Form;
use super::pattern::Pattern;
use super::storage::Storage;
use super::triangular::Sweep;
use super::{Csr, Diagonal, Fill, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

/// An incomplete LU factorisation with no fill-in: `L * U` equals `a` wherever `a` stores an entry.
/// From [`RocSparse::ilu0`].
pub struct Ilu0<T: Scalar> {
    sparse: RocSparse,
    factoriser: Factoriser<T>,
    sweeps: [Sweep; 2],
    /// Where the diagonal's values are.
    pivots: HipSlice<i32>,
    factors: Csr<T>,
}

/// An incomplete Cholesky factorisation with no fill-in: `L * Lᴴ` equals `a` wherever the lower
/// triangle of `a` stores an entry. From [`RocSparse::ic0`].
pub struct Ic0<T: Scalar> {
    sparse: RocSparse,
    factoriser: Factoriser<T>,
    sweeps: [Sweep; 2],
    /// How many values `a` has, and which of them are in its lower triangle.
    source: (usize, HipSlice<i32>),
    /// The factor's row offsets.
    offsets: Vec<i32>,
    factor: Csr<T>,
}

impl RocSparse {
    /// Factorises a square matrix, for solves on this stream. It waits.
    ///
    /// It fails with [`ErrorKind::BadPivot`](crate::ErrorKind::BadPivot) if a diagonal entry is
    /// missing, or becomes zero.
    pub fn ilu0<T: Scalar>(&self, a: &Csr<T>) -> Result<Ilu0<T>> {
        check::named("ilu0", || {
            let (stream, storage) = (self.stream(), &a.storage);
            check::square(storage.form.shape())?;
            let pivots = stream.clone_htod(&storage.pattern(stream)?.diagonal()?)?;
            let blank = || stream.alloc_zeros::<T>(a.nnz()).map(|values| storage.with_values(values));
            let (factoriser, factors) = (Factoriser::new(self, Method::Ilu0, blank()?)?, Csr::new(blank()?));
            let sweeps = [
                Sweep::new(self, &factors.storage, (Fill::Lower, Diagonal::Unit), AS_IS)?,
                Sweep::new(self, &factors.storage, (Fill::Upper, Diagonal::NonUnit), AS_IS)?,
            ];
            let mut ilu0 = Ilu0 { sparse: self.share(), factoriser, sweeps, pivots, factors };
            ilu0.factorise(&a.values()).map(|()| ilu0)
        })
    }

    /// Factorises a Hermitian matrix, for solves on this stream. Only the lower triangle is read. It waits.
    ///
    /// It fails with [`ErrorKind::BadPivot`](crate::ErrorKind::BadPivot) if a diagonal entry is
    /// missing, or a pivot is not positive. That can also happen to a positive definite matrix.
    pub fn ic0<T: Scalar>(&self, a: &Csr<T>) -> Result<Ic0<T>> {
        check::named("ic0", || {
            let (stream, form) = (self.stream(), a.storage.form);
            check::square(form.shape())?;
            let whole = a.storage.pattern(stream)?;
            whole.diagonal()?;
            let (positions, mut entries): (Vec<i32>, Vec<_>) =
                (0..).zip(whole.entries()).filter(|(_, (row, col))| col <= row).unzip();
            let blank = |pattern: &Pattern<i32>| {
                Storage::<T, i32>::upload(stream, pattern, stream.alloc_zeros(pattern.inner.len())?)
            };

            let lower = Pattern::from_entries(form, &entries);
            let factor = Csr::new(blank(&lower)?);
            let padded = Pattern::from_entries(pad(&lower, &mut entries), &entries);
            let factoriser = Factoriser::new(self, Method::Ic0, blank(&padded)?)?;
            let sweep = |operation| Sweep::new(self, &factor.storage, (Fill::Lower, Diagonal::NonUnit), operation);
            let (sweeps, source) = ([sweep(AS_IS)?, sweep(ADJOINT)?], (a.nnz(), stream.clone_htod(&positions)?));
            let offsets = lower.outer.into_owned();
            let mut ic0 = Ic0 { sparse: self.share(), factoriser, sweeps, source, offsets, factor };
            ic0.factorise(&a.values()).map(|()| ic0)
        })
    }
}

/// Appends rows that nothing depends on, to steer rocSPARSE's choice of kernel. Gives the new form.
///
/// The longest row picks the size of a hash table. If a row fills that exactly, a search of it may
/// never end; and ROCm 7.2 has no kernel for 513 to 1024 entries with 32-lane waves.
fn pad(lower: &Pattern<i32>, entries: &mut Vec<(usize, usize)>) -> Form {
    let longest = lower.outer.windows(2).map(|ends| (ends[1] - ends[0]).get()).max().unwrap_or(0);
    let wanted = match longest {
        32 | 64 | 128 | 256 => longest + 1,
        512..=1024 => 1025,
        _ => return lower.form,
    };
    let last = lower.form.rows.max(wanted - 1);
    entries.extend((lower.form.rows..last).map(|row| (row, row)));
    entries.extend((last + 1 - wanted..=last).map(|col| (last, col)));
    Form { rows: last + 1, cols: last + 1, ..lower.form }
}

impl<T: Scalar> Ilu0<T> {
    /// Solves `L * U * x = b`.
    pub fn solve(&self, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        solve_twice(&self.sparse, &self.sweeps, AS_IS, &self.factors, b, x)
    }

    /// Factorises new values of the same matrix, with the same analysis. It waits, and after a bad
    /// pivot keeps the old factors.
    pub fn refactor(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        check::named("refactor", || self.factorise(values))
    }

    fn factorise(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        let stream = self.sparse.stream();
        check::length("values", values.as_view().len(), self.factors.nnz())?;
        stream.memcpy_dtod(values, &mut self.factoriser.scratch.values)?;
        let factors = self.factoriser.run()?;
        self.sparse.check_pivots(factors.as_view(), &self.pivots)?;
        stream.memcpy_dtod(factors, &mut self.factors.values_mut())
    }

    /// Both factors, in the structure of `a`: `L` below the diagonal, without its ones, and `U` in the rest.
    pub fn factors(&self) -> &Csr<T> {
        &self.factors
    }
}

impl<T: Scalar> Ic0<T> {
    /// Solves `L * Lᴴ * x = b`.
    pub fn solve(&self, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        solve_twice(&self.sparse, &self.sweeps, ADJOINT, &self.factor, b, x)
    }

    /// Factorises new values of the same whole matrix, with the same analysis. It waits, and after a
    /// bad pivot keeps the old factor.
    pub fn refactor(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        check::named("refactor", || self.factorise(values))
    }

    fn factorise(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        let (stream, nnz, scratch) = (self.sparse.stream(), self.factor.nnz(), &mut self.factoriser.scratch.values);
        check::length("values", values.as_view().len(), self.source.0)?;
        self.sparse.gather(values.as_view(), &self.source.1, scratch.slice_mut(..nnz)?)?;
        let before = stream.clone_dtoh(&scratch.slice(..nnz)?)?;
        let factor = self.factoriser.run()?.slice(..nnz)?;
        let after = stream.clone_dtoh(&factor)?;

        // rocSPARSE takes the root of a pivot's magnitude, so the factor does not show a negative one.
        for (row, ends) in self.offsets.windows(2).enumerate() {
            let (start, diagonal) = (ends[0].get(), ends[1].get() - 1);
            let taken: f64 = after[start..diagonal].iter().map(|value| value.widen().norm_sqr()).sum();
            let pivot = before[diagonal].widen().re - taken;
            if pivot == 0.0 || after[diagonal] == T::zeroed() {
                return Err(check::bad_pivot(row, "zero"));
            } else if pivot < 0.0 || pivot.is_nan() {
                return Err(check::bad_pivot(row, &format!("{pivot:e}, which is not positive")));
            }
        }
        stream.memcpy_dtod(&factor, &mut self.factor.values_mut())
    }

    /// `L`, in the structure of the lower triangle of `a`.
    pub fn factor(&self) -> &Csr<T> {
        &self.factor
    }
}

fn solve_twice<T: Scalar>(
    sparse: &RocSparse,
    [forward, backward]: &[Sweep; 2],
    backward_operation: rocsparse_operation,
    a: &Csr<T>,
    b: &impl DevicePtr<T>,
    x: &mut impl DevicePtrMut<T>,
) -> Result<()> {
    check::named("solve", || {
        check::length("x", x.as_view().len(), a.rows())?;
        let mut between = sparse.stream().uninitialised(a.rows())?;
        forward.solve(&a.storage, AS_IS, T::ONE, b.as_view(), between.as_view_mut())?;
        backward.solve(&a.storage, backward_operation, T::ONE, between.as_view(), x.as_view_mut())
    })
}

impl<T: Scalar> fmt::Debug for Ilu0<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ilu0").field(&self.factors).finish()
    }
}

impl<T: Scalar> fmt::Debug for Ic0<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ic0").field(&self.factor).finish()
    }
}
