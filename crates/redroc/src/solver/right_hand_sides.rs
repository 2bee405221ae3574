//! Scales the right-hand sides B of a dense system AX = B whose matrix was [scaled](super::scaling) for rocSOLVER.
//!
//! If A is divided by 2ᵃ and a column of B by 2ᵇ, the computed column of X must be multiplied by 2ᵇ⁻ᵃ. Neither obvious
//! choice of b always works. With b = a the solution is computed at its true size, but the column of B may overflow or
//! underflow. With b = 0 the column is untouched, but the computed solution may be out of range.
//!
//! So each column gets the b between 0 and a that is nearest to a, and at which its own elements stay in range. Neither
//! the factor of B nor that of X is then further from 1 than the factor of A.

use super::scaling::{Scaling, SegmentFactor};
use super::{OwnedMatrix, RocSolver};
use crate::Result;
use crate::blas::Scalar;
use crate::blas::range::Limits;
use crate::hip::library::scaling::{exponent_of, largest_part};

/// A scaled column's largest element stays this many powers of two below overflow, so that its sums and its solution
/// have room to grow. The 32 is a margin, not a proven bound: it must cover a sum of up to 2³¹ such elements.
const HEADROOM_BITS: i32 = 32;

/// The factors 2ᵇ⁻ᵃ for the columns of X that need one. Each column is one *segment* of X's buffer.
#[must_use]
pub(super) struct SolutionScaling(Vec<SegmentFactor>);

impl SolutionScaling {
    /// Turns the solution of the scaled system into the solution of the caller's system.
    pub fn restore<T: Scalar>(self, solver: &RocSolver, mut x: OwnedMatrix<T>) -> Result<OwnedMatrix<T>> {
        let rows = x.rows() as usize;
        solver.scale_segments(&mut x, rows, &self.0)?;
        Ok(x)
    }
}

impl RocSolver {
    /// Scales `b` for a matrix that has this `scaling`. If any member (matrix of the batch) was scaled, this function
    /// reads `b` on the host.
    pub(super) fn scale_right_hand_sides<T: Scalar>(
        &self,
        b: &mut OwnedMatrix<T>,
        scaling: &Scaling,
    ) -> Result<SolutionScaling> {
        if scaling.exponents().is_empty() || b.member_len() == 0 {
            return Ok(SolutionScaling(Vec::new()));
        }
        let elements = self.stream().clone_dtoh(b.buffer())?;
        let rows = b.rows() as usize;
        let cols = b.cols() as usize;

        let mut b_factors = Vec::new();
        let mut x_factors = Vec::new();
        for (&member, &matrix_exponent) in scaling.exponents() {
            // Columns are numbered through the whole batch.
            for column in member * cols..(member + 1) * cols {
                let exponent = column_exponent(&elements[column * rows..][..rows], matrix_exponent);
                if exponent != 0 {
                    b_factors.push(SegmentFactor { segment: column, exponent: -exponent });
                }
                if exponent != matrix_exponent {
                    x_factors.push(SegmentFactor { segment: column, exponent: exponent - matrix_exponent });
                }
            }
        }
        self.scale_segments(b, rows, &b_factors)?;
        Ok(SolutionScaling(x_factors))
    }
}

/// Chooses b for one column, given a as `matrix_exponent`. Zeros, NaNs and infinities in the column are ignored.
fn column_exponent<T: Scalar>(column: &[T], matrix_exponent: i32) -> i32 {
    // An element's size is the larger of |re| and |im|. `exponent_of` gives the exponent of a power of two near it.
    let sizes = column.iter().map(|element| largest_part(element.__widen()));
    let sizes = sizes.filter(|size| size.is_finite() && *size != 0.0);
    let Some(least) = sizes.clone().reduce(f64::min) else { return matrix_exponent };
    let largest = sizes.fold(least, f64::max);

    let limits = Limits::of::<T>();
    // Above this b, the smallest element would come within a factor 1/ε of the subnormal numbers.
    let max_before_underflow = exponent_of(least) - exponent_of(limits.least_normal / limits.epsilon);
    // Below this b, the largest element would have too little headroom.
    let min_before_overflow = exponent_of(largest) - exponent_of(limits.largest) + HEADROOM_BITS;

    // Where the two bounds conflict, avoiding overflow wins.
    let in_range = matrix_exponent.min(max_before_underflow).max(min_before_overflow);
    // b must lie between 0 and a, and a may have either sign.
    in_range.clamp(matrix_exponent.min(0), matrix_exponent.max(0))
}
