//! Finds the eigenvalues and eigenvectors of symmetric and Hermitian matrices with rocSOLVER.
//!
//! The input is copied and [scaled](super::scaling), and rocSOLVER's driver (`heevd` or `heev`) does the whole batch.
//! The driver can report success for a wrong result. So eigenvectors are checked with a [`Probe`], which multiplies the
//! factors by a few test vectors. Where only values are wanted, the tridiagonal form is checked for norms that
//! underflowed.
//!
//! A member (one matrix of the batch) that fails its check is done again by a *fallback*, in the driver's three steps:
//!
//! 1. Reduce A to a real tridiagonal T = QᴴAQ, with [reflectors made on the host](super::reflectors).
//! 2. Diagonalise T with one of rocSOLVER's iterations, after preparing it as a [`CondensedForm`].
//! 3. Multiply the eigenvectors of T by Q.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use redroc_sys::rocblas::rocblas_side;
use redroc_sys::rocsolver::rocblas_evect;

use super::condensed::CondensedForm;
use super::failure::Cause;
use super::probe::Probe;
use super::scaling::{SAFE_MEAN_MAGNITUDES, Scaling};
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::{Fill, Scalar};
use crate::hip::HipSlice;
use crate::matrix::Matrix;

/// Up to this many rows, rocSOLVER runs QR iteration in place of divide and conquer. The threshold is rocSOLVER's own.
const MAX_UNDIVIDED_ORDER: i32 = 15;

/// With its largest element at two to this power, no block of a [`CondensedForm`] matrix is small enough to be rescaled
/// by QR iteration, even in `f32`. rocSOLVER would rescale such a block by the wrong factor. A condensed form keeps no
/// element below ε² times its largest, where ε is the machine epsilon, 2⁻²³ in `f32`. So the smallest element that is
/// kept is at least 2³⁰ × 2⁻⁴⁶ = 2⁻¹⁶, which must be above rocSOLVER's threshold for rescaling.
const QR_ITERATION_EXPONENT: i32 = 30;

/// How eigenvectors are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EigenMethod {
    /// `syevd` and `heevd`, which spread a large matrix over the GPU.
    #[default]
    DivideAndConquer,
    /// `syev` and `heev`, which need less workspace.
    QrIteration,
}

/// A = VΛVᴴ, for one n×n matrix or each of a batch. It comes from [`RocSolver::eigen`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Eigen<T: Scalar> {
    /// The eigenvalues: n for each member, in rising order.
    pub values: HipSlice<T::Real>,
    /// V, whose orthonormal columns are the eigenvectors, in the same order.
    pub vectors: OwnedMatrix<T>,
}

/// The eigenvalues and eigenvectors of a single matrix, from the fallback.
struct Eigenpairs<T: Scalar> {
    values: OwnedMatrix<T::Real>,
    vectors: OwnedMatrix<T>,
}

/// The mean magnitudes at which an n×n matrix needs no scaling for `method`.
fn safe_mean_magnitudes(method: EigenMethod, n: i32) -> RangeInclusive<f64> {
    if method == EigenMethod::DivideAndConquer && n > MAX_UNDIVIDED_ORDER {
        // Divide and conquer has a tolerance that takes the norm to be 1 or more. The norm is at least n times the
        // mean.
        1.0 / f64::from(n)..=*SAFE_MEAN_MAGNITUDES.end()
    } else {
        SAFE_MEAN_MAGNITUDES
    }
}

impl RocSolver {
    /// Diagonalises the symmetric or Hermitian matrix that is given by one triangle of `a`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not square or the triangle is not finite,
    /// [`NotConverged`](crate::ErrorKind::NotConverged) if no iteration reaches an accurate result, and the
    /// [common errors](super#errors).
    #[doc(alias = "syev", alias = "heev", alias = "syevd", alias = "heevd", alias = "eigh")]
    pub fn eigen<T: Scalar>(&self, a: Matrix<T>, fill: Fill, method: EigenMethod) -> Result<Eigen<T>> {
        // `routine` fails during a graph capture, lets none begin, and starts each error with the method's name.
        self.stream().routine("eigen", || {
            let mut vectors = self.triangle_working_copy(a, fill)?;
            let n = vectors.order()?;
            // rocSOLVER squares elements without scaling them. So each very large or small member is divided by a power
            // of two, and `scaling.undo` multiplies its eigenvalues back. This also refuses NaNs and infinities.
            let scaling = self.scale_into_range(&mut vectors, safe_mean_magnitudes(method, n))?;
            if vectors.buffer().is_empty() {
                return Ok(Eigen { values: self.stream().alloc_zeros(0)?, vectors });
            }

            // `vectors` still holds A. The probe records A times its test vectors before the driver overwrites A.
            let probe = Probe::hermitian(self, &vectors, fill)?;
            let with_vectors = rocblas_evect::rocblas_evect_original;
            let (mut values, mut unreliable) = self.run_eigen_driver(&mut vectors, fill, method, with_vectors)?;
            unreliable.extend(probe.inaccurate_eigenpairs(&vectors, &self.download_reals(&values)?)?);

            let mut failures = Vec::new();
            for member in unreliable {
                let single = self.member_as_lower_triangle(a, fill, &scaling, member)?;
                match self.fallback_eigenpairs(single, method)? {
                    Some(pairs) => {
                        self.set_member(&mut values, member, &pairs.values)?;
                        self.set_member(&mut vectors, member, &pairs.vectors)?;
                    }
                    None => failures.push(Failure::unconverged(member)),
                }
            }
            Cause::Unconverged.error_if_any(failures, vectors.batch())?;
            scaling.undo(self, &mut values)?;
            Ok(Eigen { values: values.into_buffer(), vectors })
        })
    }

    /// Only the [`values`](Eigen::values) of [`eigen`](Self::eigen), which is less work.
    ///
    /// # Errors
    ///
    /// As for [`eigen`](Self::eigen).
    pub fn eigenvalues<T: Scalar>(&self, a: Matrix<T>, fill: Fill) -> Result<HipSlice<T::Real>> {
        self.stream().routine("eigenvalues", || {
            let mut reduced = self.triangle_working_copy(a, fill)?;
            let scaling = self.scale_into_range(&mut reduced, SAFE_MEAN_MAGNITUDES)?;

            let no_vectors = rocblas_evect::rocblas_evect_none;
            let (mut values, mut unreliable) =
                self.run_eigen_driver(&mut reduced, fill, EigenMethod::QrIteration, no_vectors)?;
            // With no vectors to write, the driver leaves the tridiagonal form in the matrix.
            unreliable.extend(self.unreliable_members(&reduced.raw().beside_diagonal(fill))?);

            let mut failures = Vec::new();
            for member in unreliable {
                let single = self.member_as_lower_triangle(a, fill, &scaling, member)?;
                match self.fallback_eigenvalues(single)? {
                    Some(single_values) => self.set_member(&mut values, member, &single_values)?,
                    None => failures.push(Failure::unconverged(member)),
                }
            }
            Cause::Unconverged.error_if_any(failures, reduced.batch())?;
            scaling.undo(self, &mut values)?;
            Ok(values.into_buffer())
        })
    }

    /// Runs `heevd` or `heev`, which overwrites `a` with the eigenvectors if `job` asks for them.
    ///
    /// Returns the eigenvalues, and the members that did not converge.
    fn run_eigen_driver<T: Scalar>(
        &self,
        a: &mut OwnedMatrix<T>,
        fill: Fill,
        method: EigenMethod,
        job: rocblas_evect,
    ) -> Result<(OwnedMatrix<T::Real>, BTreeSet<usize>)> {
        let n = a.order()?;
        let values = OwnedMatrix::zeros(self.stream(), (n, 1), a.batch())?;
        // Workspace for the driver.
        let off_diagonal = OwnedMatrix::zeros(self.stream(), (n, 1), a.batch())?;
        let info = self.new_info(a)?;
        let driver = match method {
            EigenMethod::DivideAndConquer => raw::heevd::<T>,
            EigenMethod::QrIteration => raw::heev::<T>,
        };
        // The driver writes through the `raw()` pointers. `info` gets LAPACK's status code for each member.
        // SAFETY: `a` is writable, and the other operands are new, with the sizes that go with an n×n matrix.
        unsafe { driver(self, job, raw::fill(fill), n, &a.raw(), &values.raw(), &off_diagonal.raw(), &info.raw()) }?;
        let unconverged = self.unconverged(&info, &values)?;
        Ok((values, unconverged))
    }

    /// A scaled copy of one member of the caller's `a`, as a lower triangle, which is what the fallback reduces.
    fn member_as_lower_triangle<T: Scalar>(
        &self,
        a: Matrix<T>,
        fill: Fill,
        scaling: &Scaling,
        member: usize,
    ) -> Result<OwnedMatrix<T>> {
        let mut single = self.copy_member(&RawMatrix::batch("a", a)?, member)?;
        self.keep_triangle(&mut single, fill)?;
        scaling.of_member(member).apply(self, &mut single)?;
        if fill == Fill::Lower { Ok(single) } else { self.adjoint(&single) }
    }

    /// The eigenvalues of a single matrix that is given by its lower triangle, or `None` if the iteration fails.
    fn fallback_eigenvalues<T: Scalar>(&self, mut a: OwnedMatrix<T>) -> Result<Option<OwnedMatrix<T::Real>>> {
        // The reflectors' scalars are discarded, since Q is needed only for eigenvectors. `sterf` then finds the
        // values.
        self.reduce_to_tridiagonal(&mut a)?;
        let form = CondensedForm::new(self, &a.raw(), Fill::Lower, QR_ITERATION_EXPONENT)?;
        let info = self.new_info(&a)?;
        // SAFETY: the operands are all new, and both diagonals have n elements.
        unsafe { raw::sterf::<T>(self, a.order()?, &form.diagonal.raw(), &form.off_diagonal.raw(), &info.raw()) }?;
        let values = form.values(self)?;
        let converged = self.unconverged(&info, &values)?.is_empty();
        Ok(converged.then_some(values))
    }

    /// The eigenpairs of a single matrix that is given by its lower triangle, or `None` if no iteration is accurate.
    ///
    /// If divide and conquer fails, QR iteration is tried next.
    fn fallback_eigenpairs<T: Scalar>(
        &self,
        mut a: OwnedMatrix<T>,
        method: EigenMethod,
    ) -> Result<Option<Eigenpairs<T>>> {
        let probe = Probe::hermitian(self, &a, Fill::Lower)?;
        // `tau` holds the scalars of the Householder reflectors that make up Q.
        let tau = self.reduce_to_tridiagonal(&mut a)?;

        let attempts: &[EigenMethod] = match method {
            EigenMethod::DivideAndConquer => &[EigenMethod::DivideAndConquer, EigenMethod::QrIteration],
            EigenMethod::QrIteration => &[EigenMethod::QrIteration],
        };
        for &attempt in attempts {
            let Some(pairs) = self.eigenpairs_of_reduced(&a, &tau, attempt)? else { continue };
            let values = self.download_reals(&pairs.values)?;
            if probe.inaccurate_eigenpairs(&pairs.vectors, &values)?.is_empty() {
                return Ok(Some(pairs));
            }
        }
        Ok(None)
    }

    /// Steps 2 and 3 of the fallback, or `None` if the iteration does not converge.
    ///
    /// `reduced` and `tau` must come from [`reduce_to_tridiagonal`](Self::reduce_to_tridiagonal). They keep their
    /// values.
    fn eigenpairs_of_reduced<T: Scalar>(
        &self,
        reduced: &OwnedMatrix<T>,
        tau: &OwnedMatrix<T>,
        method: EigenMethod,
    ) -> Result<Option<Eigenpairs<T>>> {
        let n = reduced.order()?;
        let divides = method == EigenMethod::DivideAndConquer;
        // Divide and conquer takes the norm to be 1 or more, so its matrix is scaled to about 2⁰.
        let target_exponent = if divides { 0 } else { QR_ITERATION_EXPONENT };
        let form = CondensedForm::new(self, &reduced.raw(), Fill::Lower, target_exponent)?;

        let vectors = self.identity((n, n), 1)?;
        let info = self.new_info(reduced)?;
        // `stedc` is divide and conquer, and `steqr` is QR iteration. Each writes the eigenvectors of T to `vectors`.
        let iterate = if divides { raw::stedc::<T> } else { raw::steqr::<T> };
        let job = rocblas_evect::rocblas_evect_tridiagonal;
        // SAFETY: the operands are all new, with the sizes that go with an n×n matrix.
        unsafe { iterate(self, job, n, &form.diagonal.raw(), &form.off_diagonal.raw(), &vectors.raw(), &info.raw()) }?;

        // Q leaves the first row alone. Its reflectors start on the subdiagonal, where they lie as `geqrf`'s would.
        let reflectors = reduced.raw().beside_diagonal(Fill::Lower);
        let lower_rows = vectors.raw().block(1..n, 0..n);
        let left = rocblas_side::rocblas_side_left;
        // `unmqr` multiplies by Q, given as reflectors, without forming it. Its sizes are the rows and columns of
        // `lower_rows`, and the number of reflectors.
        // SAFETY: the n − 1 reflectors and `lower_rows` both have n − 1 rows. `lower_rows` is new. rocSOLVER changes
        // the reflectors and restores them, under the stream's lock.
        unsafe { raw::unmqr(self, left, raw::NO_TRANSPOSE, n - 1, n, n - 1, &reflectors, &tau.raw(), &lower_rows) }?;

        let values = form.values(self)?;
        let converged = self.unconverged(&info, &values)?.is_empty();
        Ok(converged.then_some(Eigenpairs { values, vectors }))
    }
}
