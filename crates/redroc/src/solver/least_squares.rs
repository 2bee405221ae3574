//! Solves linear least-squares problems with rocSOLVER, for a matrix whose factors are not wanted.
//!
//! A and B are copied and scaled (see `scaling` and `right_hand_sides`), and rocSOLVER's `gels` solves the whole batch.
//! Its answer cannot be trusted for a member (one matrix of the batch) in which squares underflowed, a pivot is zero,
//! or the solution is not finite. Each such member is solved again with the *fallback* QR of `qr`, which is slower but
//! scales each column before it squares it, and only that second result can make it an error.

use super::failure::Cause;
use super::scaling::{SAFE_MEAN_MAGNITUDES, Scaling};
use super::{Failure, OwnedMatrix, RocSolver, raw};
use crate::Result;
use crate::blas::Scalar;
use crate::blas::operand::RawMatrix;
use crate::matrix::Matrix;

impl RocSolver {
    /// The X that minimises ‖AX − B‖, or, if `a` is wider than tall, the X of least norm with AX = B.
    ///
    /// # Errors
    ///
    /// - [`Singular`](crate::ErrorKind::Singular) if `b` is not empty and `a` shows a lack of full rank: a pivot is
    ///   zero, or `b` is finite and X is not.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if `a` is not finite, or if `b` does not have as many
    ///   rows and members as `a`.
    /// - The [common errors](super#errors).
    #[doc(alias = "gels")]
    pub fn least_squares<T: Scalar>(&self, a: Matrix<T>, b: Matrix<T>) -> Result<OwnedMatrix<T>> {
        // `routine` fails during a graph capture, lets none begin, and starts each error with the method's name.
        self.stream().routine("least_squares", || {
            let mut factors = self.working_copy(a)?;
            let (m, n) = factors.size();
            // `b` must have m rows and as many members as `a`. `None` allows any number of columns.
            let b = factors.matching_operand("b", b, Some(m), None)?;
            // rocSOLVER squares elements without scaling them. So each very large or small member is divided by a power
            // of two, which `scaling` remembers. This also refuses NaNs and infinities.
            let mut scaling = self.scale_into_range(&mut factors, SAFE_MEAN_MAGNITUDES)?;

            // `gels` overwrites B, which has m rows, with X, which has n.
            let mut b_then_x = self.resized(&b, (m.max(n), b.cols))?;
            // For a scaled member, each column of B gets a power of two too. `restore` takes both factors out of X
            // again.
            let solution_scaling = self.scale_right_hand_sides(&mut b_then_x, &scaling)?;
            let info = self.new_info(&factors)?;
            // `gels` writes through the `raw()` pointers. `info` gets LAPACK's status code for each member.
            // SAFETY: the operands are all new, and `b_then_x` has room for B and for X.
            unsafe { raw::gels(self, raw::NO_TRANSPOSE, m, n, b.cols, &factors.raw(), &b_then_x.raw(), &info.raw()) }?;
            let mut x = solution_scaling.restore(self, self.first_rows(b_then_x, n)?)?;
            if b.is_empty() {
                return Ok(x);
            }

            // Underflow can make a pivot zero, and a Householder reflector whose scalar τ is zero can put NaNs in X,
            // since rocSOLVER divides by τ.
            let mut unreliable = self.unreliable_members(&factors.raw())?;
            unreliable.extend(self.bad_pivots(&info)?.iter().map(|failure| failure.member));
            unreliable.extend(self.non_finite_members(&x)?.iter().map(|failure| failure.member));

            let source = RawMatrix::batch("a", a)?;
            let mut failures = Vec::new();
            for member in unreliable {
                // The fallback needs less scaling down than rocSOLVER, which lets more small elements survive.
                scaling.limit_shrinking::<T>(member, factors.member_len());
                let original = self.copy_member(&source, member)?;
                let (solution, rank_failures) =
                    self.fallback_least_squares(original, scaling.of_member(member), &b.member(member))?;
                // The fallback saw a batch of one, so its failures name member 0.
                failures.extend(rank_failures.into_iter().map(|failure| Failure { member, ..failure }));
                self.set_member(&mut x, member, &solution)?;
            }
            Cause::RankDeficient.error_if_any(failures, x.batch())?;
            Ok(x)
        })
    }

    /// Solves for a single unscaled `a`, through the QR factors of A if it is tall, or of Aᴴ if it is wide.
    ///
    /// Returns the solution, and a failure if `a` lacks full rank.
    fn fallback_least_squares<T: Scalar>(
        &self,
        a: OwnedMatrix<T>,
        scaling: Scaling,
        b: &RawMatrix<T>,
    ) -> Result<(OwnedMatrix<T>, Vec<Failure>)> {
        let is_wide = a.rows() < a.cols();
        let tall = if is_wide { self.adjoint(&a)? } else { a };
        let qr = self.fallback_qr(tall, scaling)?;

        // For a wide A, the factors are those of Aᴴ = QR, and the X of least norm is QR⁻ᴴB. Otherwise X is R⁻¹QᴴB.
        let solution = if is_wide { qr.solve_underdetermined(b)? } else { qr.solve_overdetermined(b)? };
        let failures = qr.rank_failures(b, &solution)?;
        Ok((solution, failures))
    }
}
