//! One call in the sweep of rocBLAS over awkward data: its operands, its random options, and the steps that several
//! routines' checks share.
//!
//! `Operands` makes the α, β and matrices of α·first·second + β·output for one kind of `Data`, such as an extreme scale
//! or a NaN in one operand. They are `Exact` matrices: `f64` values on the host that carry a bound on rounding error
//! through each operation. The `Rig` holds the rocBLAS handle, and uploads a `Host` matrix as a `Device`.

use num_complex::Complex64 as Z;
use redroc::blas::{Diagonal, Fill, Side};
use redroc::matrix::Layout;
use redroc::matrix::Order::ColMajor;

use crate::common::exact::Exact;
use crate::common::operands::Operands;
use crate::host::{Host, Op, Wide};
use crate::rig::{Device, Rig, Storage, TriangleShape};

/// The diagonals beside the main one in a banded matrix. It is arbitrary, but below every order of the sweep.
pub const BAND_WIDTH: usize = 5;
/// The other dimension of a matrix that is not square. It is arbitrary.
pub const SHORT_SIDE: usize = 7;

/// One call's data, and the choices that are made for it at random.
pub struct Case<'a> {
    pub rig: &'a mut Rig,
    pub operands: Operands,
    /// The order of square matrices, and the length of vectors.
    pub n: usize,
    pub fill: Fill,
    pub op: Op,
    pub side: Side,
    pub diagonal: Diagonal,
}

pub fn to_host(matrix: &Exact) -> Host {
    Host::new(matrix.rows, matrix.cols, |i, j| matrix.at(i, j))
}

impl Case<'_> {
    /// Asserts that every stored element is within the error bound of `expected`.
    ///
    /// The bound is a few ε for each rounded operation in the expression, times the sum of its terms' magnitudes. Where
    /// the expected value is not finite, the result must not be either.
    #[track_caller]
    pub fn check<T: Wide, Shape: std::fmt::Debug>(&self, result: &Device<T, Shape>, expected: &Exact) {
        expected.assert_admits(result.elements(), self.operands.format);
    }

    /// The same for a single number.
    #[track_caller]
    pub fn check_value(&self, value: impl Wide, expected: &Exact) {
        expected.assert_admits([(0, 0, value)], self.operands.format);
    }

    /// Like `check`, but excuses some NaNs. Blocked triangular routines multiply by the zeros of the other triangle. So
    /// a *line* of the result (a column, or a row if the triangle is on the right) may be NaN throughout if any of it
    /// is not finite.
    #[track_caller]
    pub fn check_by_lines<T: Wide>(&self, result: &Device<T, Layout>, expected: &Exact) {
        let line = |i: usize, j: usize| if self.side == Side::Left { j } else { i };
        let mut elements = result.elements();
        let not_finite = elements.iter().filter(|&&(i, j, _)| !expected.at(i, j).is_finite());
        let spoilt: Vec<usize> = not_finite.map(|&(i, j, _)| line(i, j)).collect();
        elements.retain(|&(i, j, got)| !(got.wide().is_nan() && spoilt.contains(&line(i, j))));
        expected.assert_admits(elements, self.operands.format);
    }

    /// Applies this case's operation.
    pub fn op(&self, matrix: &Exact) -> Exact {
        self.op.pick(matrix.clone(), matrix.t(), matrix.h())
    }

    /// `square` times `other`, on this case's side.
    pub fn product(&self, square: &Exact, other: &Exact) -> Exact {
        if self.side == Side::Left { square.product(other) } else { other.product(square) }
    }

    /// The rows and columns of the matrix that a square one multiplies, from this case's side.
    pub fn other_shape(&self) -> (usize, usize) {
        if self.side == Side::Left { (self.n, SHORT_SIDE) } else { (SHORT_SIDE, self.n) }
    }

    /// A symmetric or Hermitian matrix from the lower triangle of `matrix`, and one triangle of it on the device.
    pub fn mirrored<T: Wide>(
        &mut self,
        matrix: &Exact,
        storage: Storage,
        hermitian: bool,
    ) -> (Exact, Device<T, TriangleShape>) {
        let width = storage.width(self.n);
        let whole = if hermitian { matrix.hermitian() } else { matrix.symmetric() }.band(width, width);
        // The routine must ignore the imaginary parts of a Hermitian diagonal.
        let stored = whole.map(|i, j, value| if hermitian && i == j { Z::new(value.re, value.re) } else { value });
        (whole, self.rig.triangle(&to_host(&stored), storage, self.fill, ColMajor))
    }

    /// A well-conditioned triangular matrix after this case's operation, and the matrix itself on the device.
    pub fn triangular<T: Wide>(&mut self, storage: Storage) -> (Exact, Device<T, TriangleShape>) {
        let width = storage.width(self.n);
        let full = self.operands.first::<T>(self.n, self.n).dominant();
        let triangle = if self.fill == Fill::Lower { full.band(width, 0) } else { full.band(0, width) };
        let is_unit = self.diagonal == Diagonal::Unit;
        let with_diagonal = |unit: f64| triangle.map(|i, j, value| if is_unit && i == j { unit.into() } else { value });
        // A unit diagonal must not be read, so it is NaN on the device and 1 on the host.
        let device = self.rig.triangle(&to_host(&with_diagonal(f64::NAN)), storage, self.fill, ColMajor);
        (self.op(&with_diagonal(1.0)), device)
    }
}
