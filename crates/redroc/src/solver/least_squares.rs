//! Least squares, for a matrix whose factors are not wanted.

use super::failure::Cause;
use super::range::MODERATE;
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::Scalar;
use crate::blas::operand::RawMatrix;
use crate::matrix::Matrix;

impl RocSolver {
    /// The X that minimises ‖AX − B‖, or, if `a` is wider than tall, the least X with AX = B.
    ///
    /// # Errors
    ///
    /// [`Singular`](crate::ErrorKind::Singular) if `b` is not empty and `a` shows a lack of full rank: a pivot
    /// is zero, or `b` is finite and X is not. [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is
    /// not finite.
    #[doc(alias = "gels")]
    pub fn least_squares<T: Scalar>(&self, a: Matrix<T>, b: Matrix<T>) -> Result<OwnedMatrix<T>> {
        self.stream().routine("least_squares", || {
            let mut factors = self.general(a)?;
            let (m, n) = factors.size();
            let b = factors.partner("b", b, Some(m), None)?;
            let mut scaling = self.moderate(&mut factors, MODERATE)?;
            let mut both = self.resized(&b, (m.max(n), b.cols))?;
            let solution_scaling = self.scale_right_hand_sides(&mut both, &scaling)?;
            let info = self.info(&factors)?;
            // SAFETY: all three are new, and `both` has room for B and for X.
            unsafe { raw::gels(self, raw::PLAIN, m, n, b.cols, &factors.raw(), &both.raw(), &info.raw()) }?;
            let mut x = solution_scaling.restore(self, self.first_rows(both, n)?)?;
            if b.is_empty() {
                return Ok(x);
            }

            // Underflow can make a pivot zero, and a τ of zero can put NaNs in X.
            let mut doubtful = self.doubtful(&factors.raw())?;
            doubtful.extend(self.bad_pivots(&info)?.iter().chain(&self.not_finite(&x)?).map(|failure| failure.member));
            let source = RawMatrix::batch("a", a)?;
            let mut failures = Vec::new();
            for member in doubtful {
                scaling.relax::<T>(member, factors.member_len());
                let a = self.member(&source, member)?;
                let tall = if m >= n { a } else { self.adjoint(&a)? };
                let qr = self.careful_qr(tall, scaling.of_member(member))?;
                let b = b.members(member..member + 1);
                let solution = if m >= n { qr.least_residual(&b) } else { qr.least_norm(&b) }?;
                failures.extend(qr.unsolved(&b, &solution)?.into_iter().map(|failure| Failure { member, ..failure }));
                self.set_member(&mut x, member, &solution)?;
            }
            Cause::RankDeficient.refuse(failures, x.batch()).map(|()| x)
        })
    }
}
