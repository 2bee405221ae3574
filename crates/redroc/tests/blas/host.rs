//! The reference for the rocBLAS tests: matrices on the host, computed with plain loops. The small helpers that those
//! tests share are here too.

use std::ops::{Add, Mul};

use num_complex::Complex64 as Z;
use redroc::ErrorKind;
use redroc::blas::{Diagonal, Fill, Scalar};
use redroc::matrix::Order;

pub use crate::common::number::Wide;

pub const STORAGE_ORDERS: [Order; 2] = [Order::ColMajor, Order::RowMajor];
pub const FILLS: [Fill; 2] = [Fill::Upper, Fill::Lower];

/// One of the four types that BLAS computes in.
pub trait Tested: Scalar<Real: Wide> + Wide {}
impl<T: Scalar<Real: Wide> + Wide> Tested for T {}

/// Values for α and β: small integers, and complex if the type is.
pub fn scalars<T: Wide>() -> (T, T) {
    (T::narrow(Z::new(2.0, 1.0)), T::narrow(Z::new(-3.0, 2.0)))
}

/// The relative error allowed in single precision: about 170 ε, for the few results that are not exact.
pub const SINGLE_TOLERANCE: f64 = 2e-5;
/// The same in double precision: about 4500 ε. Here ε is the distance from 1 to the type's next number. Both tolerances
/// are margins, not derived bounds: they must cover the divisions and square roots of solves, norms and rotations.
pub const DOUBLE_TOLERANCE: f64 = 1e-12;

/// Asserts that a call was refused if `refused`, and succeeded otherwise. Returns whether it ran.
///
/// The refusal meant is redroc's own, of operands that rocBLAS has no way to express. Most are complex operands that
/// would need a conjugate without a transpose, because they are stored in another order.
#[track_caller]
pub fn ran(result: redroc::Result<()>, refused: bool) -> bool {
    match result {
        Ok(()) => assert!(!refused, "the call should have been refused"),
        // An error with no status did not come from rocBLAS.
        Err(error) => assert!(refused && error.kind() == ErrorKind::Unsupported && error.status().is_none(), "{error}"),
    }
    !refused
}

/// Asserts that two numbers agree to single precision.
#[track_caller]
pub fn assert_close(got: Z, expected: Z) {
    assert!((got - expected).norm() <= SINGLE_TOLERANCE * (1.0 + expected.norm()), "got {got}, expected {expected}");
}

/// A matrix on the host, in double precision whatever type is tested. A vector is a matrix of one column.
#[derive(Clone, Debug)]
pub struct Host {
    pub rows: usize,
    pub cols: usize,
    /// In row-major order.
    pub values: Vec<Z>,
}

impl Host {
    pub fn new(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> Z) -> Self {
        Self { rows, cols, values: (0..rows * cols).map(|at| value(at / cols, at % cols)).collect() }
    }

    pub fn at(&self, i: usize, j: usize) -> Z {
        self.values[i * self.cols + j]
    }

    /// A matrix of the same size, whose elements `value` makes from each row, column and old element.
    pub fn map(&self, value: impl Fn(usize, usize, Z) -> Z) -> Self {
        Self::new(self.rows, self.cols, |i, j| value(i, j, self.at(i, j)))
    }

    pub fn times(&self, factor: impl Wide) -> Self {
        self.map(|_, _, value| value * factor.wide())
    }

    /// The transpose.
    pub fn t(&self) -> Self {
        Self::new(self.cols, self.rows, |i, j| self.at(j, i))
    }

    /// The conjugate transpose.
    pub fn h(&self) -> Self {
        self.t().map(|_, _, value| value.conj())
    }

    /// Itself, its transpose or its conjugate transpose.
    pub fn op(&self, op: Op) -> Self {
        op.pick(self.clone(), self.t(), self.h())
    }

    /// Keeps the main diagonal and this many below and above it, with zeros elsewhere.
    pub fn band(&self, below: usize, above: usize) -> Self {
        self.map(|i, j, value| if i <= j + below && j <= i + above { value } else { Z::ZERO })
    }

    /// The matrix as a triangular routine reads it: with ones on the diagonal for `Diagonal::Unit`.
    pub fn with_diagonal(&self, diagonal: Diagonal) -> Self {
        self.map(|i, j, value| if i == j && diagonal == Diagonal::Unit { Z::ONE } else { value })
    }
}

impl Add for Host {
    type Output = Host;
    fn add(self, other: Host) -> Host {
        assert_eq!((self.rows, self.cols), (other.rows, other.cols));
        self.map(|i, j, value| value + other.at(i, j))
    }
}

impl Mul for &Host {
    type Output = Host;
    fn mul(self, other: &Host) -> Host {
        assert_eq!(self.cols, other.rows);
        Host::new(self.rows, other.cols, |i, j| (0..self.cols).map(|l| self.at(i, l) * other.at(l, j)).sum())
    }
}

/// What a routine does to a matrix before it uses it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// Nothing.
    N,
    /// The transpose.
    T,
    /// The conjugate transpose.
    H,
}

impl Op {
    pub const ALL: [Self; 3] = [Self::N, Self::T, Self::H];

    /// The one of three values that goes with this operation.
    pub fn pick<V>(self, n: V, t: V, h: V) -> V {
        match self {
            Self::N => n,
            Self::T => t,
            Self::H => h,
        }
    }
}

/// Every pair from two lists.
pub fn pairs<A: Copy, B: Copy>(a: impl AsRef<[A]>, b: impl AsRef<[B]>) -> Vec<(A, B)> {
    a.as_ref().iter().flat_map(|&a| b.as_ref().iter().map(move |&b| (a, b))).collect()
}
