//! Prepares a real tridiagonal or bidiagonal matrix (a *condensed form*, in LAPACK's words) for rocSOLVER's iterations.
//! `eigen` and `svd` use it when they compute again, step by step, a matrix that rocSOLVER's driver got wrong.
//!
//! The iterations split such a matrix into independent blocks, and rescale each block that is very small, but wrongly:
//! by the reciprocal of the right factor. To avoid such blocks, the whole matrix is brought to a known size, and each
//! element that is too small to matter is set to zero, which splits the matrix there.

use super::{OwnedMatrix, RocSolver};
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::range::Limits;
use crate::blas::scalar::Element;
use crate::blas::{Fill, Scalar};
use crate::hip::library::scaling::{exponent_of, times_power_of_two};

/// The two diagonals of a single matrix on the device, which an iteration overwrites.
pub(super) struct CondensedForm<T: Scalar> {
    /// LAPACK's `d`.
    pub diagonal: OwnedMatrix<T::Real>,
    /// LAPACK's `e`. It is padded to the length of `diagonal`, since for a 1×1 matrix it would be empty, and `raw`
    /// skips a call that has an empty operand.
    pub off_diagonal: OwnedMatrix<T::Real>,
    /// Both diagonals have been multiplied by two to this power.
    scale_exponent: i32,
}

impl<T: Scalar> CondensedForm<T> {
    /// Takes the diagonal of a `reduced` matrix and the diagonal beside it on the side `fill`, and scales both so that
    /// the largest element is about 2^`target_exponent`.
    pub fn new(solver: &RocSolver, reduced: &RawMatrix<T>, fill: Fill, target_exponent: i32) -> Result<Self> {
        // The reduction leaves both diagonals real, even in a complex matrix, so only the real parts are kept.
        // `__widen` converts any element type to `Complex64`.
        let read_diagonal = |block: &RawMatrix<T>| -> Result<Vec<f64>> {
            Ok(solver.diagonals(block)?.into_iter().map(|element: T| element.__widen().re).collect())
        };
        let diagonal = read_diagonal(reduced)?;
        let mut off_diagonal = read_diagonal(&reduced.beside_diagonal(fill))?;
        off_diagonal.resize(diagonal.len(), 0.0);

        let largest = diagonal.iter().chain(&off_diagonal).fold(0.0, |largest, element| element.abs().max(largest));
        // ε is the element type's machine epsilon. ε² times the largest element is far below that element's own
        // rounding error.
        let negligible = largest * Limits::of::<T>().epsilon.powi(2);
        let scale_exponent = target_exponent - exponent_of(largest);

        let upload = |elements: Vec<f64>| {
            let kept = elements.into_iter().map(|element| if element.abs() < negligible { 0.0 } else { element });
            solver.upload_column(&scaled::<T>(kept, scale_exponent))
        };
        Ok(Self { diagonal: upload(diagonal)?, off_diagonal: upload(off_diagonal)?, scale_exponent })
    }

    /// The eigenvalues or singular values that the iteration left on the diagonal, with the scaling undone.
    pub fn values(&self, solver: &RocSolver) -> Result<OwnedMatrix<T::Real>> {
        let values = solver.download_reals(&self.diagonal)?;
        solver.upload_column(&scaled::<T>(values, -self.scale_exponent))
    }
}

/// Multiplies each element by 2^`exponent`, and rounds it to the real type of `T`.
fn scaled<T: Scalar>(elements: impl IntoIterator<Item = f64>, exponent: i32) -> Vec<T::Real> {
    elements.into_iter().map(|element| T::Real::__narrow(times_power_of_two(element, exponent).into())).collect()
}
