//! Singular value decomposition.

use redroc_sys::rocsolver::{rocblas_svect, rocblas_workmode};

use super::failure::Cause;
use super::{Basis, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::Scalar;
use crate::hip::HipSlice;
use crate::matrix::Matrix;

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

impl RocSolver {
    /// Decomposes `a`, of any shape and rank.
    ///
    /// It fails with [`ErrorKind::NotConverged`](crate::ErrorKind::NotConverged) if the iteration does.
    #[doc(alias = "gesvd")]
    pub fn svd<T: Scalar>(&self, a: Matrix<T>, basis: Basis) -> Result<Svd<T>> {
        self.stream().routine("svd", || self.decompose(a, Some(basis)))
    }

    /// Only the [`values`](Svd::values) of [`svd`](Self::svd), which is less work.
    pub fn singular_values<T: Scalar>(&self, a: Matrix<T>) -> Result<HipSlice<T::Real>> {
        self.stream().routine("singular_values", || Ok(self.decompose(a, None)?.values))
    }

    fn decompose<T: Scalar>(&self, a: Matrix<T>, basis: Option<Basis>) -> Result<Svd<T>> {
        let mut a = self.general(a)?;
        let (scaling, (m, n), info) = (self.moderate(&mut a)?, a.size(), self.info(&a)?);
        let (stream, k, batch) = (self.stream(), m.min(n), a.batch());
        let (job, u_size, vh_size) = match basis {
            Some(Basis::Thin) => (rocblas_svect::rocblas_svect_singular, (m, k), (k, n)),
            Some(Basis::Full) => (rocblas_svect::rocblas_svect_all, (m, m), (n, n)),
            // Unused, but an empty operand would skip the call.
            None => (rocblas_svect::rocblas_svect_none, (k.min(1), 1), (k.min(1), 1)),
        };
        // rocSOLVER writes nothing for an empty matrix, of which any basis is right.
        let factor = |size| match basis {
            Some(Basis::Full) if k == 0 => self.identity(size, batch),
            _ => OwnedMatrix::zeros(stream, size, batch),
        };
        let vector = || OwnedMatrix::zeros(stream, (k, 1), batch);
        let (u, vh, mut values, work) = (factor(u_size)?, factor(vh_size)?, vector()?, vector()?);
        let (s, e, mode) = (values.raw(), work.raw(), rocblas_workmode::rocblas_outofplace);
        // SAFETY: all are new, with the sizes that go with an m×n matrix and this job.
        unsafe { raw::gesvd(self, job, job, m, n, &a.raw(), &s, &u.raw(), &vh.raw(), &e, mode, &info.raw()) }?;
        self.check(&info, Cause::Unconverged)?;
        scaling.restore(self, &mut values)?;
        Ok(Svd { u, values: values.into_buffer(), vh })
    }
}
