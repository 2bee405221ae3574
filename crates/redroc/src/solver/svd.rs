//! Singular value decomposition.
//!
//! rocSOLVER's driver does the whole batch. A member whose result cannot be trusted is then done again in
//! steps: reduction to bidiagonal form with [our own reflectors](super::reflectors), and rocSOLVER's iteration.

use std::collections::BTreeSet;
use std::ptr::null_mut;

use redroc_sys::rocsolver::{rocblas_storev, rocblas_svect, rocblas_workmode};

use super::bidiagonal::fill_for;
use super::condensed::Condensed;
use super::failure::Cause;
use super::probe::Probe;
use super::range::{MODERATE, Scaling};
use super::{Basis, Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::{Fill, Scalar};
use crate::hip::HipSlice;
use crate::matrix::Matrix;

/// rocSOLVER's driver starts with a QR factorisation once one side is 1.6 times the other. This is a little less.
const LONG: f64 = 1.5;

/// A = UΣVᴴ, for one m×n matrix or each of a batch. It comes from [`RocSolver::svd`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Svd<T: Scalar> {
    /// U, whose orthonormal columns are the left singular vectors. It has m rows.
    pub u: OwnedMatrix<T>,
    /// The singular values: min(m, n) for each member, in falling order.
    pub values: HipSlice<T::Real>,
    /// Vᴴ, whose orthonormal rows are the conjugates of the right singular vectors. It has n columns.
    pub vh: OwnedMatrix<T>,
}

/// A decomposition in progress. Without a basis, `u` and `vh` have one unused element each.
struct Triplets<T: Scalar> {
    u: OwnedMatrix<T>,
    values: OwnedMatrix<T::Real>,
    vh: OwnedMatrix<T>,
}

/// The sizes of U and Vᴴ for an m×n matrix.
fn factor_sizes((m, n): (i32, i32), basis: Option<Basis>) -> [(i32, i32); 2] {
    let k = m.min(n);
    match basis {
        Some(Basis::Thin) => [(m, k), (k, n)],
        Some(Basis::Full) => [(m, m), (n, n)],
        // Unused, but an empty operand would skip the call.
        None => [(k.min(1), 1); 2],
    }
}

impl RocSolver {
    /// Decomposes `a`, of any shape and rank.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite, and
    /// [`NotConverged`](crate::ErrorKind::NotConverged) if the iteration reaches no accurate result.
    #[doc(alias = "gesvd")]
    pub fn svd<T: Scalar>(&self, a: Matrix<T>, basis: Basis) -> Result<Svd<T>> {
        self.stream().routine("svd", || {
            let mut copy = self.general(a)?;
            let scaling = self.moderate(&mut copy, MODERATE)?;
            let probe = if copy.buffer().is_empty() { None } else { Some(Probe::general(self, &copy)?) };
            let (triplets, mut wrong) = self.run_gesvd(&mut copy, Some(basis))?;
            if let Some(probe) = probe {
                // The errors of long sums usually grow as the root of their length. A second attempt is allowed more.
                let (m, n) = copy.size();
                let steps = f64::from(m.min(n)) + f64::from(m.max(n)).sqrt();
                let values = self.download_reals(&triplets.values)?;
                wrong.extend(probe.wrong_triplets(&triplets.u, &values, &triplets.vh, steps)?);
            }
            self.finish_svd(a, Some(basis), &scaling, triplets, wrong)
        })
    }

    /// Only the [`values`](Svd::values) of [`svd`](Self::svd), which is less work.
    ///
    /// # Errors
    ///
    /// As for [`svd`](Self::svd).
    pub fn singular_values<T: Scalar>(&self, a: Matrix<T>) -> Result<HipSlice<T::Real>> {
        self.stream().routine("singular_values", || {
            let mut reduced = self.general(a)?;
            let scaling = self.moderate(&mut reduced, MODERATE)?;
            let (m, n) = reduced.size();
            let k = m.min(n);
            let mut doubtful = BTreeSet::new();
            // The driver would take this step itself, but would overwrite the pivots that show whether it went wrong.
            if k > 0 && f64::from(m.max(n)) >= LONG * f64::from(k) {
                if m < n {
                    reduced = self.adjoint(&reduced)?;
                }
                self.triangularise(&mut reduced)?;
                doubtful = self.doubtful(&reduced.raw())?;
                reduced = self.first_rows(reduced, k)?;
                self.keep_triangle(&mut reduced, Fill::Upper)?;
            }
            let (triplets, unconverged) = self.run_gesvd(&mut reduced, None)?;
            doubtful.extend(unconverged);
            // With no vectors to write, the driver leaves the bidiagonal form in the matrix.
            doubtful.extend(self.doubtful_bidiagonals(&reduced)?);
            Ok(self.finish_svd(a, None, &scaling, triplets, doubtful)?.values)
        })
    }

    /// Gives the driver's result, and the members that did not converge.
    fn run_gesvd<T: Scalar>(
        &self,
        a: &mut OwnedMatrix<T>,
        basis: Option<Basis>,
    ) -> Result<(Triplets<T>, BTreeSet<usize>)> {
        let (m, n) = a.size();
        let k = m.min(n);
        let job = match basis {
            Some(Basis::Thin) => rocblas_svect::rocblas_svect_singular,
            Some(Basis::Full) => rocblas_svect::rocblas_svect_all,
            None => rocblas_svect::rocblas_svect_none,
        };
        // rocSOLVER writes nothing for an empty matrix, of which any basis is right.
        let factor = |size| match basis {
            Some(Basis::Full) if k == 0 => self.identity(size, a.batch()),
            _ => OwnedMatrix::zeros(self.stream(), size, a.batch()),
        };
        let [u_size, vh_size] = factor_sizes((m, n), basis);
        let u = factor(u_size)?;
        let vh = factor(vh_size)?;
        let values = OwnedMatrix::zeros(self.stream(), (k, 1), a.batch())?;
        let work = OwnedMatrix::zeros(self.stream(), (k, 1), a.batch())?;
        let info = self.info(a)?;
        let mode = rocblas_workmode::rocblas_outofplace;
        // SAFETY: `a` is writable, and the rest is new, with the sizes that go with an m×n matrix and this job.
        unsafe {
            raw::gesvd(
                self,
                job,
                job,
                m,
                n,
                &a.raw(),
                &values.raw(),
                &u.raw(),
                &vh.raw(),
                &work.raw(),
                mode,
                &info.raw(),
            )
        }?;
        let unconverged = self.unconverged(&info, &values)?;
        Ok((Triplets { u, values, vh }, unconverged))
    }

    /// Decomposes some members of `a` again, and scales all values back.
    fn finish_svd<T: Scalar>(
        &self,
        a: Matrix<T>,
        basis: Option<Basis>,
        scaling: &Scaling,
        triplets: Triplets<T>,
        untrusted: BTreeSet<usize>,
    ) -> Result<Svd<T>> {
        let Triplets { mut u, mut values, mut vh } = triplets;
        let source = RawMatrix::batch("a", a)?;
        let mut failures = Vec::new();
        for member in untrusted {
            let mut single = self.member(&source, member)?;
            scaling.of_member(member).repeat(self, &mut single)?;
            let Some(triplets) = self.careful_svd(single, basis)? else {
                failures.push(Failure::unconverged(member));
                continue;
            };
            self.set_member(&mut u, member, &triplets.u)?;
            self.set_member(&mut values, member, &triplets.values)?;
            self.set_member(&mut vh, member, &triplets.vh)?;
        }
        Cause::Unconverged.refuse(failures, source.batch)?;
        scaling.restore(self, &mut values)?;
        Ok(Svd { u, values: values.into_buffer(), vh })
    }

    /// Decomposes a single matrix, unless the iteration fails.
    fn careful_svd<T: Scalar>(&self, mut a: OwnedMatrix<T>, basis: Option<Basis>) -> Result<Option<Triplets<T>>> {
        let probe = basis.map(|_| Probe::general(self, &a)).transpose()?;
        let [tau_q, tau_p] = self.reduce_to_bidiagonal(&mut a)?;
        let (m, n) = a.size();
        let [u_size, vh_size] = factor_sizes((m, n), basis);
        let u = self.resized(&a.raw(), u_size)?;
        let vh = self.resized(&a.raw(), vh_size)?;
        if basis.is_some() {
            // SAFETY: each is new, and starts with its reflectors of an m×n matrix.
            unsafe {
                raw::ungbr(self, rocblas_storev::rocblas_column_wise, m, u_size.1, n, &u.raw(), &tau_q.raw())?;
                raw::ungbr(self, rocblas_storev::rocblas_row_wise, vh_size.0, n, m, &vh.raw(), &tau_p.raw())?;
            }
        }

        let fill = fill_for((m, n));
        let form = Condensed::new(self, &a.raw(), &a.raw().beside_diagonal(fill), 0)?;
        let d = form.diagonal.raw();
        let e = form.off_diagonal.raw();
        let u_rows = basis.map_or(0, |_| m);
        let vh_cols = basis.map_or(0, |_| n);
        let info = self.info(&a)?;
        let uplo = raw::fill(fill);
        // SAFETY: all are new. U has at least k columns and Vᴴ at least k rows, and the third factor is left out.
        unsafe {
            raw::bdsqr(
                self,
                uplo,
                m.min(n),
                vh_cols,
                u_rows,
                0,
                &d,
                &e,
                &vh.raw(),
                &u.raw(),
                null_mut(),
                1,
                &info.raw(),
            )
        }?;

        let values = form.values(self)?;
        let mut wrong = self.unconverged(&info, &values)?;
        if let Some(probe) = probe {
            wrong.extend(probe.wrong_triplets(&u, &self.download_reals(&values)?, &vh, m.max(n).into())?);
        }
        Ok(wrong.is_empty().then_some(Triplets { u, values, vh }))
    }
}
