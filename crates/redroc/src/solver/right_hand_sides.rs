//! Scales the right-hand sides of a system whose matrix was [scaled](super::range).
//!
//! If A is divided by 2ᵃ and a column of B by 2ᵇ, the solution must be multiplied by 2ᵇ⁻ᵃ. With b = a the
//! solution has its true size, and with b = 0 the column has. So each column gets the b between those two that
//! is nearest to a, and at which its own elements stay in range. Neither factor is then further from 1 than A's.

use super::range::Scaling;
use super::{OwnedMatrix, RocSolver};
use crate::Result;
use crate::blas::Scalar;
use crate::blas::range::Limits;
use crate::hip::library::scaling::{exponent_of, largest_part};

/// The powers of two that are left above a column's largest element, for its sums and its solution to grow into.
const HEADROOM: i32 = 32;

/// The columns of X that need scaling, numbered through the batch, each with the exponent of its factor.
#[must_use]
pub(super) struct SolutionScaling(Vec<(usize, i32)>);

impl SolutionScaling {
    /// Turns the solution of the scaled system into that of the caller's.
    pub fn restore<T: Scalar>(self, solver: &RocSolver, mut x: OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let rows = x.size().0 as usize;
        solver.scale_parts(&mut x, rows, &self.0).map(|()| x)
    }
}

impl RocSolver {
    /// Scales `b` for a matrix that has this `scaling`. If any member was scaled, it reads `b` on the host.
    pub(super) fn scale_right_hand_sides<T: Scalar>(
        &self,
        b: &mut OwnedMatrix<T>,
        scaling: &Scaling,
    ) -> Result<SolutionScaling> {
        if scaling.exponents().is_empty() || b.member_len() == 0 {
            return Ok(SolutionScaling(Vec::new()));
        }
        let elements = self.stream().clone_dtoh(b.buffer())?;
        let rows = b.size().0 as usize;
        let cols = b.size().1 as usize;
        let mut of_b = Vec::new();
        let mut of_x = Vec::new();
        for (&member, &matrix_exponent) in scaling.exponents() {
            for column in member * cols..(member + 1) * cols {
                let exponent = column_exponent(&elements[column * rows..][..rows], matrix_exponent);
                if exponent != 0 {
                    of_b.push((column, -exponent));
                }
                if exponent != matrix_exponent {
                    of_x.push((column, exponent - matrix_exponent));
                }
            }
        }
        self.scale_parts(b, rows, &of_b).map(|()| SolutionScaling(of_x))
    }
}

/// The exponent of the power of two to divide a column by. Zeros, NaNs and infinities have no say in it.
fn column_exponent<T: Scalar>(column: &[T], matrix_exponent: i32) -> i32 {
    let sizes = column.iter().map(|element| largest_part(element.__widen()));
    let sizes = sizes.filter(|size| size.is_finite() && *size != 0.0);
    let (Some(least), Some(largest)) = (sizes.clone().reduce(f64::min), sizes.reduce(f64::max)) else {
        return matrix_exponent;
    };
    let limits = Limits::of::<T>();
    let before_underflow = exponent_of(least) - exponent_of(limits.least_normal / limits.epsilon);
    let before_overflow = exponent_of(largest) - exponent_of(limits.largest) + HEADROOM;
    let in_range = matrix_exponent.min(before_underflow).max(before_overflow);
    in_range.clamp(matrix_exponent.min(0), matrix_exponent.max(0))
}
