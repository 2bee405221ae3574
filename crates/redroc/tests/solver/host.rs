//! Multiplies and compares dense matrices on the host with ordinary loops, as the reference for the tests of rocSOLVER.
//!
//! The error bounds of these factorisations have the form c·n·ε times the size of the data, for a modest c. The
//! tolerances here have that form. Here n is the order, and ε the distance from 1 to the type's next number. The
//! tolerances' factors (4 and 16) are margins that stand for c, and the 4 that is added to n leaves room at the
//! smallest orders.

use std::ops::Mul;

use num_complex::Complex64 as Z;
use redroc::blas::{Fill, Scalar};

use crate::common::number::Wide;

/// One of the four types that rocSOLVER computes in.
pub trait Number: Scalar + Wide {
    /// The distance from 1 to the next larger number.
    const EPSILON: f64 = if size_of::<Self::Real>() == 4 { f32::EPSILON as f64 } else { f64::EPSILON };
}

impl<T: Scalar + Wide> Number for T {}

/// A matrix in complex double precision, whatever type is tested.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub rows: usize,
    pub cols: usize,
    /// In column-major order.
    values: Vec<Z>,
}

impl Host {
    pub fn new<V: Into<Z>>(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> V) -> Self {
        Self { rows, cols, values: (0..rows * cols).map(|at| value(at % rows, at / rows).into()).collect() }
    }

    /// A matrix with `value(i)` at each place of its diagonal, and zeros elsewhere.
    pub fn diagonal(rows: usize, cols: usize, value: impl Fn(usize) -> f64) -> Self {
        Self::new(rows, cols, |i, j| if i == j { value(i) } else { 0.0 })
    }

    pub fn identity(n: usize) -> Self {
        Self::diagonal(n, n, |_| 1.0)
    }

    pub fn at(&self, i: usize, j: usize) -> Z {
        self.values[i + j * self.rows]
    }

    pub fn set(&mut self, i: usize, j: usize, value: impl Into<Z>) {
        self.values[i + j * self.rows] = value.into();
    }

    pub fn map(&self, value: impl Fn(usize, usize, Z) -> Z) -> Self {
        Self::new(self.rows, self.cols, |i, j| value(i, j, self.at(i, j)))
    }

    pub fn times(&self, factor: f64) -> Self {
        self.map(|_, _, value| value * factor)
    }

    /// The transpose.
    pub fn t(&self) -> Self {
        Self::new(self.cols, self.rows, |i, j| self.at(j, i))
    }

    /// The conjugate transpose.
    pub fn h(&self) -> Self {
        self.t().map(|_, _, value| value.conj())
    }

    /// The top left block of this size.
    pub fn corner(&self, rows: usize, cols: usize) -> Self {
        Self::new(rows, cols, |i, j| self.at(i, j))
    }

    /// One triangle, with `other` in the rest.
    pub fn triangle(&self, fill: Fill, other: f64) -> Self {
        self.map(|i, j, value| if i == j || (i < j) == (fill == Fill::Upper) { value } else { other.into() })
    }

    /// The Hermitian matrix that has this lower triangle, with the diagonal made real.
    pub fn hermitian(&self) -> Self {
        let mirrored = self.map(|i, j, value| if i < j { self.at(j, i).conj() } else { value });
        mirrored.map(|i, j, value| if i == j { value.re.into() } else { value })
    }

    /// Adds enough to the diagonal to outweigh the rest, given that each part of each element is below 1.
    pub fn dominant(&self) -> Self {
        self.map(|i, j, value| if i == j { value + 2.0 * self.rows.max(self.cols) as f64 } else { value })
    }

    pub fn swap_rows(&mut self, first: usize, second: usize) {
        for j in 0..self.cols {
            self.values.swap(first + j * self.rows, second + j * self.rows);
        }
    }

    /// The absolute value of each element.
    pub fn magnitudes(&self) -> Self {
        self.map(|_, _, value| value.norm().into())
    }

    /// The largest absolute value of an element.
    pub fn largest(&self) -> f64 {
        self.values.iter().fold(0.0, |largest, value| value.norm().max(largest))
    }

    pub fn column(&self, j: usize) -> Self {
        Self::new(self.rows, 1, |i, _| self.at(i, j))
    }

    /// Whether this is `left` times `right`. Each row has its own tolerance, from its largest sum of the terms'
    /// magnitudes, so that a small row cannot hide beside a large one.
    pub fn is_product<T: Number>(&self, left: &Self, right: &Self) -> bool {
        let product = left * right;
        let terms = &left.magnitudes() * &right.magnitudes();
        (0..self.rows).all(|i| {
            let largest = (0..self.cols).fold(0.0, |largest, j| terms.at(i, j).re.max(largest));
            let tolerance = 4.0 * (4 + left.cols) as f64 * T::EPSILON * largest;
            // An infinite tolerance would let any row pass.
            tolerance.is_finite() && (0..self.cols).all(|j| (product.at(i, j) - self.at(i, j)).norm() <= tolerance)
        })
    }

    /// Asserts [`is_product`](Self::is_product).
    #[track_caller]
    pub fn assert_product<T: Number>(&self, left: &Self, right: &Self) {
        assert!(self.is_product::<T>(left, right), "a residual is too large, at {}", std::panic::Location::caller());
    }

    /// Asserts that this matrix equals `expected` to within the rounding errors of `T`.
    #[track_caller]
    pub fn assert_near<T: Number>(&self, expected: &Self) {
        self.assert_within::<T>(expected, expected.largest());
    }

    /// Asserts that this matrix equals `expected` to within the rounding errors of numbers as large as `largest`.
    #[track_caller]
    pub fn assert_within<T: Number>(&self, expected: &Self, largest: f64) {
        assert_eq!((self.rows, self.cols), (expected.rows, expected.cols));
        // An infinite tolerance would let any element pass.
        assert!(largest.is_finite());
        let tolerance = 16.0 * (4 + self.rows + self.cols) as f64 * T::EPSILON * largest;
        for (at, (got, expected)) in self.values.iter().zip(&expected.values).enumerate() {
            let Self { rows, cols, .. } = self;
            assert!((got - expected).norm() <= tolerance, "element {at} of {rows}×{cols} is {got:e}, not {expected:e}");
        }
    }

    #[track_caller]
    pub fn assert_orthonormal_columns<T: Number>(&self) {
        (&self.h() * self).assert_near::<T>(&Self::identity(self.cols));
    }
}

impl Mul for &Host {
    type Output = Host;

    fn mul(self, right: Self) -> Host {
        assert_eq!(self.cols, right.rows);
        Host::new(self.rows, right.cols, |i, j| (0..self.cols).map(|l| self.at(i, l) * right.at(l, j)).sum::<Z>())
    }
}
