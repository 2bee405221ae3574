//! The preconditioner IC0.

use std::fmt;
use std::sync::Arc;

use super::descriptor::{ADJOINT, AS_IS};
use super::element::Integer;
use super::factor::{Factoriser, Method, solve_twice};
use super::format::Form;
use super::pattern::Pattern;
use super::pivots::{centring_exponent, require_divisible_pivot, solving_exponent, times_power_of_two};
use super::storage::Storage;
use super::sweep::Sweep;
use super::{Csr, Diagonal, Fill, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream};

/// An incomplete Cholesky factorisation with no fill-in: `L * Lᴴ` equals `a` wherever the lower
/// triangle of `a` stores an entry. From [`RocSparse::ic0`].
pub struct Ic0<T: Scalar> {
    sparse: RocSparse,
    factoriser: Factoriser<T>,
    route: Route,
    sweeps: [Sweep<T, i32>; 2],
    /// How many values `a` has, and which of them are in its lower triangle.
    source: (usize, HipSlice<i32>),
    factor: Csr<T>,
}

enum Route {
    /// rocSPARSE's IC0, on the lower triangle, which has these row offsets.
    Direct(Vec<i32>),
    /// Its ILU0, on the triangle and its mirror image: its IC0 conjugates the wrong term of each
    /// complex update. `origins` has each entry's position in the triangle.
    ByLu { whole: Pattern<'static, i32>, origins: Vec<i32> },
}

impl RocSparse {
    /// Factorises a Hermitian matrix, for solves on this stream. Only the lower triangle is read. It waits.
    ///
    /// # Errors
    ///
    /// [`NotPositiveDefinite`](crate::ErrorKind::NotPositiveDefinite) if a diagonal entry is missing, or a pivot
    /// is not positive. The entries that are left out can cause that too.
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a pivot is infinite, or if those of a complex
    /// matrix span more than half of the type's exponents.
    pub fn ic0<T: Scalar>(&self, a: &Csr<T>) -> Result<Ic0<T>> {
        self.stream().routine("ic0", || {
            let stream = self.stream();
            let form = a.storage.form;
            check::square("`a`", form.shape())?;
            let given = a.storage.pattern(stream)?;
            given.diagonal().map_err(check::for_cholesky)?;
            let (positions, mut entries): (Vec<i32>, Vec<_>) =
                (0..).zip(given.entries()).filter(|(_, (row, col))| col <= row).unzip();
            let blank = |pattern: &Pattern<i32>| {
                let values = stream.alloc_zeros::<T>(form.values_len::<i32>(pattern.inner.len())?)?;
                Storage::upload(stream, pattern, values)
            };

            let lower = Pattern::from_entries(form, &entries);
            let factor = Csr::new(blank(&lower)?);
            let (factoriser, route) = if T::COMPLEX {
                let (whole, origins) = mirror(&lower);
                (Factoriser::new(self, Method::Ilu0, blank(&whole)?)?, Route::ByLu { whole, origins })
            } else {
                let padded = Pattern::from_entries(pad(&lower, &mut entries), &entries);
                (Factoriser::new(self, Method::Ic0, blank(&padded)?)?, Route::Direct(lower.outer.into_owned()))
            };
            let sweep = |operation| Sweep::new(self, &factor.storage, (Fill::Lower, Diagonal::NonUnit), operation);
            let sweeps = [sweep(AS_IS)?, sweep(ADJOINT)?];
            let source = (a.nnz(), stream.clone_htod(&positions)?);
            let mut ic0 = Ic0 { sparse: self.clone(), factoriser, route, sweeps, source, factor };
            ic0.factorise(&a.values()).map(|()| ic0).map_err(check::for_cholesky)
        })
    }
}

/// A lower triangle with its mirror image, and each entry's position in the triangle.
fn mirror(lower: &Pattern<i32>) -> (Pattern<'static, i32>, Vec<i32>) {
    let mut entries: Vec<_> = lower
        .entries()
        .zip(0..)
        .flat_map(|((row, col), origin)| [((row, col), origin), ((col, row), origin)])
        .collect();
    entries.sort_unstable();
    entries.dedup();
    let (places, origins): (Vec<_>, Vec<i32>) = entries.into_iter().unzip();
    (Pattern::from_entries(lower.form, &places), origins)
}

/// Appends rows that nothing depends on, to steer rocSPARSE's choice of kernel. Gives the new form.
///
/// The longest row picks the size of a hash table. If a row fills that exactly, a search of it may
/// never end; and AMD reports that some releases refuse a longest row of 513 to 1024 entries.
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

impl<T: Scalar> Ic0<T> {
    /// Solves `L * Lᴴ * x = b`.
    pub fn solve(&self, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        solve_twice(&self.sparse, &self.sweeps, ADJOINT, &self.factor, b, x)
    }

    /// Factorises new values of the same whole matrix, with the same analysis. It waits, and after a
    /// bad pivot keeps the old factor.
    pub fn refactor(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        self.sparse.stream().clone().routine("refactor", || self.factorise(values).map_err(check::for_cholesky))
    }

    fn factorise(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        let stream = self.sparse.stream();
        let nnz = self.factor.nnz();
        check::length("values", values.as_view().len(), self.source.0)?;
        let scratch = &mut self.factoriser.scratch.values;
        self.sparse.gather(values.as_view(), &self.source.1, scratch.slice_mut(..nnz)?)?;
        let lower = stream.clone_dtoh(&scratch.slice(..nnz)?)?;
        let (factor, roots) = match &self.route {
            Route::Direct(offsets) => {
                let factor = stream.clone_dtoh(&self.factoriser.run()?.slice(..nnz)?)?;
                check_roots(offsets, &lower, &factor)?;
                let roots: Vec<T> = offsets[1..].iter().map(|end| factor[end.get() - 1]).collect();
                (self.factoriser.scratch.values.slice(..nnz)?, roots)
            }
            Route::ByLu { whole, origins } => {
                let (factor, roots) = by_lu(stream, &mut self.factoriser, whole, origins, &lower)?;
                let scratch = &mut self.factoriser.scratch.values;
                stream.memcpy_htod(&factor, &mut scratch.slice_mut(..nnz)?)?;
                (scratch.slice(..nnz)?, roots)
            }
        };

        let exponent = solving_exponent(&roots)?;
        let replace = |sweep: &Sweep<T, i32>| sweep.replacement(&self.sparse, &self.factor.storage, factor, exponent);
        let replacements = (replace(&self.sweeps[0])?, replace(&self.sweeps[1])?);
        stream.memcpy_dtod(&factor, &mut self.factor.values_mut())?;
        if let (Some(forward), Some(backward)) = replacements {
            self.sweeps = [forward, backward];
        }
        Ok(())
    }

    /// `L`, in the structure of the lower triangle of `a`.
    pub fn factor(&self) -> &Csr<T> {
        &self.factor
    }
}

fn positive(row: usize, pivot: f64) -> Result<f64> {
    match pivot {
        0.0 => Err(check::bad_pivot(row, "zero")),
        0.0.. => Ok(pivot),
        _ => Err(check::bad_pivot(row, &format!("{pivot:e}, which is not positive"))),
    }
}

/// rocSPARSE takes the root of a pivot's magnitude, so its factor does not show a negative one.
fn check_roots<T: Scalar>(offsets: &[i32], lower: &[T], factor: &[T]) -> Result<()> {
    for (row, ends) in offsets.windows(2).enumerate() {
        let start = ends[0].get();
        let diagonal = ends[1].get() - 1;
        let taken: f64 = factor[start..diagonal].iter().map(|value| value.widen().norm_sqr()).sum();
        positive(row, lower[diagonal].widen().re - taken)?;
        positive(row, factor[diagonal].widen().re)?;
    }
    Ok(())
}

/// The ILU0 of a Hermitian matrix is `L * D * Lᴴ`, so the Cholesky factor is `L` times the root of `D`.
///
/// Gives the factor's values, and its diagonal.
fn by_lu<T: Scalar>(
    stream: &Arc<HipStream>,
    factoriser: &mut Factoriser<T>,
    whole: &Pattern<i32>,
    origins: &[i32],
    lower: &[T],
) -> Result<(Vec<T>, Vec<T>)> {
    let entries = || whole.entries().zip(origins).map(|(place, origin)| (place, lower[origin.get()]));
    let diagonal: Vec<T> = entries().filter(|((row, col), _)| row == col).map(|(_, value)| value).collect();
    let exponent = centring_exponent(&diagonal);
    let mirrored =
        entries().map(|((row, col), value)| if col > row { T::from_wide(value.widen().conj()) } else { value });
    let scaled: Vec<T> = mirrored.map(|value| times_power_of_two(value, -exponent)).collect();
    stream.memcpy_htod(&scaled, &mut factoriser.scratch.values)?;
    let both = stream.clone_dtoh(factoriser.run()?)?;

    let mut roots: Vec<f64> = Vec::with_capacity(whole.form.rows);
    let mut factor = Vec::with_capacity(lower.len());
    for ((row, col), value) in whole.entries().zip(both) {
        if col < row {
            factor.push(T::from_wide(value.widen() * roots[col]));
        } else if col == row {
            let pivot = positive(row, times_power_of_two(value.widen().re, exponent))?;
            require_divisible_pivot(row, value, 0)?;
            roots.push(pivot.sqrt());
            factor.push(T::from_wide(roots[row].into()));
        }
    }
    Ok((factor, roots.into_iter().map(|root| T::from_wide(root.into())).collect()))
}

impl<T: Scalar> fmt::Debug for Ic0<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ic0").field(&self.factor).finish()
    }
}
