//! Dense matrices on the host, as the independent result.

use num_complex::Complex64;
use redroc::matrix::Order;
use redroc::sparse::{Index, Scalar};

use crate::common::number::Wide;

pub const ORDERS: [Order; 2] = [Order::RowMajor, Order::ColMajor];

pub trait Number: Scalar + Wide {
    const TOLERANCE: f64 = if align_of::<Self>() == 4 { 1e-4 } else { 1e-12 };

    fn real(x: f64) -> Self {
        Self::narrow(x.into())
    }
}

impl<T: Scalar + Wide> Number for T {}

pub trait Whole: Index + From<i32> {}
impl<I: Index + From<i32>> Whole for I {}

/// A matrix's outer, inner and value arrays.
pub type Arrays<T, I> = (Vec<I>, Vec<I>, Vec<T>);

/// A matrix that also knows which of its elements are stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub rows: usize,
    pub cols: usize,
    elements: Vec<Option<Complex64>>,
}

impl Host {
    pub fn new(rows: usize, cols: usize, mut element: impl FnMut(usize, usize) -> Option<Complex64>) -> Self {
        Self { rows, cols, elements: (0..rows * cols).map(|i| element(i / cols, i % cols)).collect() }
    }

    pub fn column<T: Number>(values: &[T]) -> Self {
        Self::new(values.len(), 1, |i, _| Some(values[i].wide()))
    }

    pub fn get(&self, i: usize, j: usize) -> Option<Complex64> {
        self.elements[i * self.cols + j]
    }

    pub fn at(&self, i: usize, j: usize) -> Complex64 {
        self.get(i, j).unwrap_or_default()
    }

    pub fn map(&self, mut change: impl FnMut(usize, usize, Option<Complex64>) -> Option<Complex64>) -> Self {
        Self::new(self.rows, self.cols, |i, j| change(i, j, self.get(i, j)))
    }

    pub fn t(&self) -> Self {
        Self::new(self.cols, self.rows, |i, j| self.get(j, i))
    }

    pub fn h(&self) -> Self {
        self.t().map(|_, _, z| z.map(|z| z.conj()))
    }

    pub fn scaled<T: Number>(&self, factor: T) -> Self {
        self.map(|_, _, z| z.map(|z| z * factor.wide()))
    }

    /// An element is stored wherever the structures meet.
    pub fn times(&self, other: &Self) -> Self {
        let term = |i, j, k| Some(self.get(i, k)? * other.get(k, j)?);
        Self::new(self.rows, other.cols, |i, j| (0..self.cols).filter_map(|k| term(i, j, k)).reduce(|a, b| a + b))
    }

    /// `alpha * self + beta * old`, where `old` stores an element.
    pub fn onto<T: Number>(&self, alpha: T, beta: T, old: &Self) -> Self {
        let kept = |z| if beta == T::zeroed() { Complex64::ZERO } else { beta.wide() * z };
        old.map(|i, j, z| Some(alpha.wide() * self.at(i, j) + kept(z?)))
    }

    /// With zeros in the rest of each block that has an entry.
    pub fn blocked(&self, size: usize) -> Self {
        let any = |i, j| (0..size * size).any(|k| self.get(i + k / size, j + k % size).is_some());
        self.map(|i, j, _| any(i - i % size, j - j % size).then(|| self.at(i, j)))
    }

    pub fn row_major<T: Number>(&self) -> Vec<T> {
        self.elements.iter().map(|z| T::narrow(z.unwrap_or_default())).collect()
    }

    pub fn bsr<T: Number, I: Whole>(&self, size: usize, order: Order) -> Arrays<T, I> {
        let full = self.blocked(size);
        let mut outer = vec![I::from(0)];
        let mut inner = vec![];
        let mut values = vec![];
        for i in (0..self.rows).step_by(size) {
            for j in (0..self.cols).step_by(size).filter(|&j| full.get(i, j).is_some()) {
                inner.push(I::from((j / size) as i32));
                let within = |k| if order == Order::RowMajor { (k / size, k % size) } else { (k % size, k / size) };
                values.extend((0..size * size).map(within).map(|(p, q)| T::narrow(full.at(i + p, j + q))));
            }
            outer.push(I::from(inner.len() as i32));
        }
        (outer, inner, values)
    }

    pub fn csr<T: Number, I: Whole>(&self) -> Arrays<T, I> {
        self.bsr(1, Order::RowMajor)
    }

    pub fn coo<T: Number, I: Whole>(&self) -> Arrays<T, I> {
        let (_, cols, values) = self.csr();
        let stored = (0..self.elements.len()).filter(|&i| self.elements[i].is_some());
        (stored.map(|i| I::from((i / self.cols) as i32)).collect(), cols, values)
    }

    #[track_caller]
    pub fn assert_near<T: Number>(&self, expected: &Self) {
        assert_eq!((self.rows, self.cols), (expected.rows, expected.cols));
        for (i, j) in (0..self.elements.len()).map(|i| (i / self.cols, i % self.cols)) {
            let found = self.at(i, j);
            let expected = expected.at(i, j);
            assert!(
                (found - expected).norm() <= T::TOLERANCE * (1.0 + expected.norm()),
                "({i}, {j}): {found}, {expected}"
            );
        }
    }
}
