//! A real tridiagonal or bidiagonal matrix, made safe for rocSOLVER's iterations.
//!
//! Those split it into blocks and rescale each very small block, but by the reciprocal of the right factor.
//! So the matrix is brought to a known size, and is split wherever an element is too small to matter.

use super::{OwnedMatrix, RocSolver};
use crate::Result;
use crate::blas::Scalar;
use crate::blas::operand::RawMatrix;
use crate::blas::range::Limits;
use crate::blas::scalar::Element;
use crate::hip::library::scaling::{exponent_of, times_power_of_two};

/// The two diagonals on the device, which an iteration overwrites.
pub(super) struct Condensed<T: Scalar> {
    pub diagonal: OwnedMatrix<T::Real>,
    /// As long as the other, since rocSOLVER is not called with an empty operand.
    pub off_diagonal: OwnedMatrix<T::Real>,
    /// They have been multiplied by two to this power.
    exponent: i32,
}

impl<T: Scalar> Condensed<T> {
    /// Copies the diagonals of two blocks of one matrix, and makes the largest element about 2 to the `exponent`.
    pub fn new(solver: &RocSolver, main: &RawMatrix<T>, beside: &RawMatrix<T>, exponent: i32) -> Result<Self> {
        let read = |block| -> Result<Vec<f64>> {
            Ok(solver.diagonals(block)?.into_iter().map(|element: T| element.__widen().re).collect())
        };
        let diagonal = read(main)?;
        let mut off_diagonal = read(beside)?;
        off_diagonal.resize(diagonal.len(), 0.0);

        let largest = diagonal.iter().chain(&off_diagonal).fold(0.0, |largest, element| element.abs().max(largest));
        let negligible = largest * Limits::of::<T>().epsilon.powi(2);
        let exponent = exponent - exponent_of(largest);
        let upload = |elements: Vec<f64>| {
            let kept = elements.into_iter().map(|element| if element.abs() < negligible { 0.0 } else { element });
            solver.upload_column(&scaled::<T>(kept, exponent))
        };
        Ok(Self { diagonal: upload(diagonal)?, off_diagonal: upload(off_diagonal)?, exponent })
    }

    /// What the iteration left on the diagonal, at the matrix's own size.
    pub fn values(&self, solver: &RocSolver) -> Result<OwnedMatrix<T::Real>> {
        solver.upload_column(&scaled::<T>(solver.download_reals(&self.diagonal)?, -self.exponent))
    }
}

fn scaled<T: Scalar>(elements: impl IntoIterator<Item = f64>, exponent: i32) -> Vec<T::Real> {
    elements.into_iter().map(|element| T::Real::__narrow(times_power_of_two(element, exponent).into())).collect()
}
