//! Eigenvalues and eigenvectors of symmetric and Hermitian matrices.
//!
//! rocSOLVER's driver does the whole batch. A member whose result cannot be trusted is then done again in
//! steps: reduction to tridiagonal form with [our own reflectors](super::reflectors), and rocSOLVER's iteration.

use std::collections::BTreeSet;

use redroc_sys::rocblas::rocblas_side;
use redroc_sys::rocsolver::rocblas_evect;

use super::condensed::Condensed;
use super::failure::Cause;
use super::probe::Probe;
use super::range::{MODERATE, Scaling};
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::{Fill, Scalar};
use crate::hip::HipSlice;
use crate::matrix::Matrix;

/// Up to this order, rocSOLVER runs QR iteration in place of divide and conquer.
const LARGEST_UNDIVIDED: i32 = 15;

/// With its largest element at two to this power, no block of a [`Condensed`] matrix is small enough to be
/// rescaled by QR iteration, even in `f32`.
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

/// The eigenvalues and eigenvectors of a single matrix.
type Eigenpairs<T> = (OwnedMatrix<<T as Scalar>::Real>, OwnedMatrix<T>);

impl RocSolver {
    /// Diagonalises the symmetric or Hermitian matrix that is given by one triangle of `a`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the triangle is not finite, and
    /// [`NotConverged`](crate::ErrorKind::NotConverged) if no iteration reaches an accurate result.
    #[doc(alias = "syev", alias = "heev", alias = "syevd", alias = "heevd", alias = "eigh")]
    pub fn eigen<T: Scalar>(&self, a: Matrix<T>, fill: Fill, method: EigenMethod) -> Result<Eigen<T>> {
        self.stream().routine("eigen", || {
            let mut vectors = self.triangle(a, fill)?;
            let n = vectors.order()?;
            // Divide and conquer has a tolerance that takes the norm to be 1 or more. It is at least n times the mean.
            let divides = method == EigenMethod::DivideAndConquer && n > LARGEST_UNDIVIDED;
            let means = if divides { 1.0 / f64::from(n)..=*MODERATE.end() } else { MODERATE };
            let scaling = self.moderate(&mut vectors, means)?;
            if vectors.buffer().is_empty() {
                return Ok(Eigen { values: self.stream().alloc_zeros(0)?, vectors });
            }

            let probe = Probe::hermitian(self, &vectors, fill)?;
            let (mut values, mut wrong) =
                self.run_driver(&mut vectors, fill, method, rocblas_evect::rocblas_evect_original)?;
            wrong.extend(probe.wrong_eigenpairs(&vectors, &self.download_reals(&values)?)?);
            let mut failures = Vec::new();
            for member in wrong {
                match self.careful_eigenpairs(self.lower_triangle(a, fill, &scaling, member)?, method)? {
                    Some((single_values, single_vectors)) => {
                        self.set_member(&mut values, member, &single_values)?;
                        self.set_member(&mut vectors, member, &single_vectors)?;
                    }
                    None => failures.push(Failure::unconverged(member)),
                }
            }
            Cause::Unconverged.refuse(failures, vectors.batch())?;
            scaling.restore(self, &mut values)?;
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
            let mut reduced = self.triangle(a, fill)?;
            let scaling = self.moderate(&mut reduced, MODERATE)?;
            let (mut values, mut doubtful) =
                self.run_driver(&mut reduced, fill, EigenMethod::QrIteration, rocblas_evect::rocblas_evect_none)?;
            // With no vectors to write, the driver leaves the tridiagonal form in the matrix.
            doubtful.extend(self.doubtful(&reduced.raw().beside_diagonal(fill))?);
            let mut failures = Vec::new();
            for member in doubtful {
                match self.careful_eigenvalues(self.lower_triangle(a, fill, &scaling, member)?)? {
                    Some(single_values) => self.set_member(&mut values, member, &single_values)?,
                    None => failures.push(Failure::unconverged(member)),
                }
            }
            Cause::Unconverged.refuse(failures, reduced.batch())?;
            scaling.restore(self, &mut values).map(|()| values.into_buffer())
        })
    }

    /// Runs `heevd` or `heev`. Gives the eigenvalues, and the members that did not converge.
    fn run_driver<T: Scalar>(
        &self,
        a: &mut OwnedMatrix<T>,
        fill: Fill,
        method: EigenMethod,
        job: rocblas_evect,
    ) -> Result<(OwnedMatrix<T::Real>, BTreeSet<usize>)> {
        let n = a.order()?;
        let values = OwnedMatrix::zeros(self.stream(), (n, 1), a.batch())?;
        let work = OwnedMatrix::zeros(self.stream(), (n, 1), a.batch())?;
        let info = self.info(a)?;
        let driver = match method {
            EigenMethod::DivideAndConquer => raw::heevd::<T>,
            EigenMethod::QrIteration => raw::heev::<T>,
        };
        // SAFETY: `a` is writable, and the rest is new, with the sizes that go with an n×n matrix.
        unsafe { driver(self, job, raw::fill(fill), n, &a.raw(), &values.raw(), &work.raw(), &info.raw()) }?;
        let unconverged = self.unconverged(&info, &values)?;
        Ok((values, unconverged))
    }

    /// A scaled copy of one member of `a`, with the given triangle as its lower one.
    fn lower_triangle<T: Scalar>(
        &self,
        a: Matrix<T>,
        fill: Fill,
        scaling: &Scaling,
        member: usize,
    ) -> Result<OwnedMatrix<T>> {
        let mut single = self.member(&RawMatrix::batch("a", a)?, member)?;
        self.keep_triangle(&mut single, fill)?;
        scaling.of_member(member).repeat(self, &mut single)?;
        if fill == Fill::Lower { Ok(single) } else { self.adjoint(&single) }
    }

    /// The eigenvalues of a single matrix, given by its lower triangle, unless the iteration fails.
    fn careful_eigenvalues<T: Scalar>(&self, mut a: OwnedMatrix<T>) -> Result<Option<OwnedMatrix<T::Real>>> {
        self.reduce_to_tridiagonal(&mut a)?;
        let form = Condensed::new(self, &a.raw(), &a.raw().beside_diagonal(Fill::Lower), QR_ITERATION_EXPONENT)?;
        let info = self.info(&a)?;
        // SAFETY: all are new, and both diagonals have n elements.
        unsafe { raw::sterf::<T>(self, a.order()?, &form.diagonal.raw(), &form.off_diagonal.raw(), &info.raw()) }?;
        let values = form.values(self)?;
        Ok(self.unconverged(&info, &values)?.is_empty().then_some(values))
    }

    /// Likewise with the eigenvectors. If divide and conquer is not accurate, QR iteration takes over.
    fn careful_eigenpairs<T: Scalar>(
        &self,
        mut a: OwnedMatrix<T>,
        method: EigenMethod,
    ) -> Result<Option<Eigenpairs<T>>> {
        let probe = Probe::hermitian(self, &a, Fill::Lower)?;
        let tau = self.reduce_to_tridiagonal(&mut a)?;
        let n = a.order()?;
        let reflectors = a.raw().beside_diagonal(Fill::Lower);
        let divisions: &[bool] = if method == EigenMethod::DivideAndConquer { &[true, false] } else { &[false] };
        for &divides in divisions {
            let form = Condensed::new(self, &a.raw(), &reflectors, if divides { 0 } else { QR_ITERATION_EXPONENT })?;
            let vectors = self.identity((n, n), 1)?;
            let info = self.info(&a)?;
            let iterate = if divides { raw::stedc::<T> } else { raw::steqr::<T> };
            let job = rocblas_evect::rocblas_evect_tridiagonal;
            // SAFETY: all are new, with the sizes that go with an n×n matrix.
            unsafe {
                iterate(self, job, n, &form.diagonal.raw(), &form.off_diagonal.raw(), &vectors.raw(), &info.raw())
            }?;
            let left = rocblas_side::rocblas_side_left;
            let reflected = vectors.raw().block(1..n, 0..n);
            // SAFETY: the n − 1 reflectors and `reflected` both have n − 1 rows, and both are writable.
            unsafe { raw::unmqr(self, left, raw::PLAIN, n - 1, n, n - 1, &reflectors, &tau.raw(), &reflected) }?;

            let values = form.values(self)?;
            let converged = self.unconverged(&info, &values)?.is_empty();
            if converged && probe.wrong_eigenpairs(&vectors, &self.download_reals(&values)?)?.is_empty() {
                return Ok(Some((values, vectors)));
            }
        }
        Ok(None)
    }
}
