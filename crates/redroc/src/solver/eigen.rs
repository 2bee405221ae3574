//! Eigenvalues and eigenvectors of symmetric and Hermitian matrices.

use redroc_sys::rocsolver::rocblas_evect;

use super::failure::Cause;
use super::{OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::{Fill, Scalar};
use crate::hip::HipSlice;
use crate::matrix::Matrix;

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

impl RocSolver {
    /// Diagonalises the symmetric or Hermitian matrix that is given by one triangle of `a`.
    ///
    /// It fails with [`ErrorKind::NotConverged`](crate::ErrorKind::NotConverged) if the iteration does.
    #[doc(alias = "syev", alias = "heev", alias = "syevd", alias = "heevd", alias = "eigh")]
    pub fn eigen<T: Scalar>(&self, a: Matrix<T>, fill: Fill, method: EigenMethod) -> Result<Eigen<T>> {
        self.stream().routine("eigen", || self.diagonalise(a, fill, method, rocblas_evect::rocblas_evect_original))
    }

    /// Only the [`values`](Eigen::values) of [`eigen`](Self::eigen), which is less work.
    pub fn eigenvalues<T: Scalar>(&self, a: Matrix<T>, fill: Fill) -> Result<HipSlice<T::Real>> {
        let (method, job) = (EigenMethod::QrIteration, rocblas_evect::rocblas_evect_none);
        self.stream().routine("eigenvalues", || Ok(self.diagonalise(a, fill, method, job)?.values))
    }

    fn diagonalise<T: Scalar>(
        &self,
        a: Matrix<T>,
        fill: Fill,
        method: EigenMethod,
        job: rocblas_evect,
    ) -> Result<Eigen<T>> {
        let mut a = self.triangle(a, fill)?;
        let (scaling, n, info) = (self.moderate(&mut a)?, a.order()?, self.info(&a)?);
        let vector = || OwnedMatrix::zeros(self.stream(), (n, 1), a.batch());
        let (mut values, work) = (vector()?, vector()?);
        let f = match method {
            EigenMethod::DivideAndConquer => raw::heevd::<T>,
            EigenMethod::QrIteration => raw::heev::<T>,
        };
        // SAFETY: all are new, with the sizes that go with an n×n matrix.
        unsafe { f(self, job, raw::fill(fill), n, &a.raw(), &values.raw(), &work.raw(), &info.raw()) }?;
        self.check(&info, Cause::Unconverged)?;
        scaling.restore(self, &mut values)?;
        Ok(Eigen { values: values.into_buffer(), vectors: a })
    }
}
