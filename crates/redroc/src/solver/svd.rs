//! Singular value decomposition of dense matrices on the GPU.
//!
//! The input is copied and [scaled](super::scaling), and rocSOLVER's driver `gesvd` does the whole batch. The driver
//! can report success for a wrong result. So singular vectors are checked with a [`Probe`], which multiplies the
//! factors by a few test vectors. Where only values are wanted, the bidiagonal form is checked for norms that
//! underflowed.
//!
//! A member (one matrix of the batch) that fails its check is done again by a *fallback*, in the driver's three steps:
//!
//! 1. Reduce A to a real bidiagonal B = QᴴAP, with [reflectors made on the host](super::reflectors).
//! 2. Form Q and Pᴴ from the reflectors.
//! 3. Diagonalise B, prepared as a [`CondensedForm`], with rocSOLVER's `bdsqr`, which turns Q into U and Pᴴ into Vᴴ.
//!
//! Throughout, a `basis` of `None` means that only the singular values are wanted.

use std::collections::BTreeSet;
use std::ptr::null_mut;

use redroc_sys::rocsolver::{rocblas_storev, rocblas_svect, rocblas_workmode};

use super::bidiagonal::bidiagonal_fill;
use super::condensed::CondensedForm;
use super::failure::Cause;
use super::probe::Probe;
use super::scaling::{SAFE_MEAN_MAGNITUDES, Scaling};
use super::{Basis, Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::{Fill, Scalar};
use crate::hip::HipSlice;
use crate::matrix::Matrix;

/// From this ratio of the longer side to the shorter, [`RocSolver::singular_values`] starts with a QR factorisation. It
/// is a little below 1.6, the ratio at which rocSOLVER's driver would do so.
const QR_FIRST_RATIO: f64 = 1.5;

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
struct SvdParts<T: Scalar> {
    u: OwnedMatrix<T>,
    values: OwnedMatrix<T::Real>,
    vh: OwnedMatrix<T>,
}

/// The rows and columns of U and of Vᴴ.
struct FactorSizes {
    u: (i32, i32),
    vh: (i32, i32),
}

impl FactorSizes {
    /// The sizes for an m×n matrix.
    fn new(m: i32, n: i32, basis: Option<Basis>) -> Self {
        let k = m.min(n);
        match basis {
            Some(Basis::Thin) => Self { u: (m, k), vh: (k, n) },
            Some(Basis::Full) => Self { u: (m, m), vh: (n, n) },
            None => {
                // The factors are unused, but `raw` skips a call that has an empty operand. So each gets one element,
                // unless A itself is empty.
                let placeholder = (k.min(1), 1);
                Self { u: placeholder, vh: placeholder }
            }
        }
    }
}

impl RocSolver {
    /// Decomposes `a`, of any shape and rank.
    ///
    /// # Errors
    ///
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite, or if a full U or Vᴴ would have
    ///   more than 2³¹ − 1 elements.
    /// - [`NotConverged`](crate::ErrorKind::NotConverged) if the iteration reaches no accurate result.
    /// - The [common errors](super#errors).
    #[doc(alias = "gesvd")]
    pub fn svd<T: Scalar>(&self, a: Matrix<T>, basis: Basis) -> Result<Svd<T>> {
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("svd", || {
            let mut copy = self.working_copy(a)?;
            let scaling = self.scale_into_range(&mut copy, SAFE_MEAN_MAGNITUDES)?;

            // The probe must see A before the driver overwrites it.
            let probe = if copy.buffer().is_empty() { None } else { Some(Probe::general(self, &copy)?) };
            let (parts, mut unreliable) = self.run_gesvd(&mut copy, Some(basis))?;
            if let Some(probe) = probe {
                // The probe's tolerance is in proportion to `steps`, a count of rounding errors (each a relative error
                // of about the type's ε): one for each reflector, and the square root of the longer side for the sums
                // along it, whose errors mostly cancel. A member that exceeds this is only done again, and
                // `fallback_svd` then allows the longer side in full.
                let (m, n) = copy.size();
                let steps = f64::from(m.min(n)) + f64::from(m.max(n)).sqrt();
                let values = self.download_reals(&parts.values)?;
                unreliable.extend(probe.inaccurate_svds(&parts.u, &values, &parts.vh, steps)?);
            }
            self.finish_svd(a, Some(basis), &scaling, parts, unreliable)
        })
    }

    /// Only the [`values`](Svd::values) of [`svd`](Self::svd), which is less work.
    ///
    /// # Errors
    ///
    /// As for [`svd`](Self::svd).
    pub fn singular_values<T: Scalar>(&self, a: Matrix<T>) -> Result<HipSlice<T::Real>> {
        self.stream().routine("singular_values", || {
            let mut reduced = self.working_copy(a)?;
            let scaling = self.scale_into_range(&mut reduced, SAFE_MEAN_MAGNITUDES)?;

            let mut unreliable = BTreeSet::new();
            let (m, n) = reduced.size();
            let k = m.min(n);
            if k > 0 && f64::from(m.max(n)) >= QR_FIRST_RATIO * f64::from(k) {
                // Replace A by the k×k R of its QR factorisation, which has the same singular values. The driver would
                // take this step itself, but would overwrite the diagonal of R, which shows whether squares
                // underflowed.
                // A wide matrix is made tall first. Its conjugate transpose has the same singular values too.
                if m < n {
                    reduced = self.adjoint(&reduced)?;
                }
                self.run_geqrf(&mut reduced)?;
                unreliable = self.unreliable_members(&reduced.raw())?;
                reduced = self.first_rows(reduced, k)?;
                self.keep_triangle(&mut reduced, Fill::Upper)?;
            }

            let (parts, unconverged) = self.run_gesvd(&mut reduced, None)?;
            unreliable.extend(unconverged);
            // With no vectors to write, the driver leaves the bidiagonal form in the matrix.
            unreliable.extend(self.unreliable_bidiagonals(&reduced)?);
            Ok(self.finish_svd(a, None, &scaling, parts, unreliable)?.values)
        })
    }

    /// Runs `gesvd`, which overwrites `a`. Returns its result, and the members that did not converge.
    fn run_gesvd<T: Scalar>(
        &self,
        a: &mut OwnedMatrix<T>,
        basis: Option<Basis>,
    ) -> Result<(SvdParts<T>, BTreeSet<usize>)> {
        let (m, n) = a.size();
        let k = m.min(n);
        let job = match basis {
            Some(Basis::Thin) => rocblas_svect::rocblas_svect_singular,
            Some(Basis::Full) => rocblas_svect::rocblas_svect_all,
            None => rocblas_svect::rocblas_svect_none,
        };

        // rocSOLVER writes nothing for an empty matrix. Any orthonormal basis is right for it, such as the identity.
        let new_factor = |size| match basis {
            Some(Basis::Full) if k == 0 => self.identity(size, a.batch()),
            _ => OwnedMatrix::zeros(self.stream(), size, a.batch()),
        };
        let sizes = FactorSizes::new(m, n, basis);
        let u = new_factor(sizes.u)?;
        let vh = new_factor(sizes.vh)?;
        let values = OwnedMatrix::zeros(self.stream(), (k, 1), a.batch())?;
        let off_diagonal = OwnedMatrix::zeros(self.stream(), (k, 1), a.batch())?;
        // rocSOLVER writes a status code for each member here, which says whether its iteration converged.
        let info = self.new_info(a)?;

        let mode = rocblas_workmode::rocblas_outofplace;
        // SAFETY: `a` is writable, and the other operands are new, with the sizes for an m×n matrix and this job.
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
                &off_diagonal.raw(),
                mode,
                &info.raw(),
            )
        }?;
        let unconverged = self.unconverged(&info, &values)?;
        Ok((SvdParts { u, values, vh }, unconverged))
    }

    /// Replaces the `unreliable` members of `parts` by the fallback's results for the caller's `a`, and scales all
    /// singular values back.
    fn finish_svd<T: Scalar>(
        &self,
        a: Matrix<T>,
        basis: Option<Basis>,
        scaling: &Scaling,
        parts: SvdParts<T>,
        unreliable: BTreeSet<usize>,
    ) -> Result<Svd<T>> {
        let SvdParts { mut u, mut values, mut vh } = parts;
        let source = RawMatrix::batch("a", a)?;
        let mut failures = Vec::new();
        for member in unreliable {
            let mut single = self.copy_member(&source, member)?;
            scaling.of_member(member).apply(self, &mut single)?;
            let Some(redone) = self.fallback_svd(single, basis)? else {
                failures.push(Failure::unconverged(member));
                continue;
            };
            self.set_member(&mut u, member, &redone.u)?;
            self.set_member(&mut values, member, &redone.values)?;
            self.set_member(&mut vh, member, &redone.vh)?;
        }
        Cause::Unconverged.error_if_any(failures, source.batch)?;
        scaling.undo(self, &mut values)?;
        Ok(Svd { u, values: values.into_buffer(), vh })
    }

    /// Decomposes a single scaled matrix, or returns `None` if the iteration fails or is inaccurate.
    fn fallback_svd<T: Scalar>(&self, mut a: OwnedMatrix<T>, basis: Option<Basis>) -> Result<Option<SvdParts<T>>> {
        let wants_vectors = basis.is_some();
        let probe = if wants_vectors { Some(Probe::general(self, &a)?) } else { None };
        let [tau_q, tau_p] = self.reduce_to_bidiagonal(&mut a)?;

        // `ungbr` turns a copy of the reflectors into Q, or into Pᴴ. Its numbers are the factor's rows and columns, and
        // then A's columns for Q, or A's rows for Pᴴ.
        let (m, n) = a.size();
        let sizes = FactorSizes::new(m, n, basis);
        // `resized` makes a copy that is cut off, or padded with zeros, at the bottom and right.
        let u = self.resized(&a.raw(), sizes.u)?;
        let vh = self.resized(&a.raw(), sizes.vh)?;
        if wants_vectors {
            // SAFETY: `u` and `vh` are new, and each starts with its reflectors of an m×n matrix.
            unsafe {
                raw::ungbr(self, rocblas_storev::rocblas_column_wise, m, u.cols(), n, &u.raw(), &tau_q.raw())?;
                raw::ungbr(self, rocblas_storev::rocblas_row_wise, vh.rows(), n, m, &vh.raw(), &tau_p.raw())?;
            }
        }

        // B is lower bidiagonal if A is wide, and upper otherwise.
        let fill = bidiagonal_fill((m, n));
        // B is scaled so that its largest element is about 2⁰.
        let target_exponent = 0;
        let form = CondensedForm::new(self, &a.raw(), fill, target_exponent)?;
        let info = self.new_info(&a)?;
        // `bdsqr` leaves out a matrix that has no rows or columns. It can update a third matrix C, which is not needed.
        let u_rows = if wants_vectors { m } else { 0 };
        let vh_cols = if wants_vectors { n } else { 0 };
        let c_cols = 0;
        let ldc = 1;
        // SAFETY: the operands are all new. U has at least min(m, n) columns, Vᴴ has as many rows, and C is left out.
        unsafe {
            raw::bdsqr(
                self,
                raw::fill(fill),
                m.min(n),
                vh_cols,
                u_rows,
                c_cols,
                &form.diagonal.raw(),
                &form.off_diagonal.raw(),
                &vh.raw(),
                &u.raw(),
                null_mut(),
                ldc,
                &info.raw(),
            )
        }?;

        // `bdsqr` left the singular values on the diagonal. This takes them, and undoes the scaling of B.
        let values = form.values(self)?;
        let mut failed = self.unconverged(&info, &values)?;
        if let Some(probe) = probe {
            let steps = f64::from(m.max(n));
            failed.extend(probe.inaccurate_svds(&u, &self.download_reals(&values)?, &vh, steps)?);
        }
        Ok(failed.is_empty().then_some(SvdParts { u, values, vh }))
    }
}
