//! Keeps sparse matrices in dense form on the host, as the independent result for the tests of rocSPARSE.
//!
//! A [`Host`] marks each element as stored or not, so it predicts a result's structure as well as its values, and can
//! lay out the arrays of every sparse format.
//!
//! CSR and CSC list the entries by row or by column, with an offset at which each starts. COO gives each entry its row
//! and column. BSR is CSR whose entries are square blocks.

use num_complex::Complex64;
use redroc::matrix::Order;
use redroc::sparse::{Index, Scalar};

use crate::common::number::Wide;

/// Both orders of a dense matrix, or of the elements within a block.
pub const ORDERS: [Order; 2] = [Order::RowMajor, Order::ColMajor];

/// An element type under test.
pub trait Number: Scalar + Wide {
    /// The error allowed in a residual, in single and in double precision. It is relative, or absolute near zero. The
    /// values are margins, not derived: about 800 and 4500 times the machine epsilon, which must cover the roundings of
    /// a solve or a factorisation. Types of single precision, real or complex, are those aligned to 4 bytes.
    const TOLERANCE: f64 = if align_of::<Self>() == 4 { 1e-4 } else { 1e-12 };

    fn real(x: f64) -> Self {
        Self::narrow(x.into())
    }
}

impl<T: Scalar + Wide> Number for T {}

/// An index type under test: `i32` or `i64`.
pub trait IndexType: Index + From<i32> {}
impl<I: Index + From<i32>> IndexType for I {}

/// A matrix's outer, inner and value arrays. For CSR these are the row offsets, the columns and the values.
pub type Arrays<T, I> = (Vec<I>, Vec<I>, Vec<T>);

/// A matrix that also knows which of its elements are stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub rows: usize,
    pub cols: usize,
    /// In row-major order. `None` is an element that is not stored, unlike a stored zero.
    elements: Vec<Option<Complex64>>,
}

impl Host {
    /// Calls `element` with each row and column, in row-major order.
    pub fn new(rows: usize, cols: usize, mut element: impl FnMut(usize, usize) -> Option<Complex64>) -> Self {
        Self { rows, cols, elements: (0..rows * cols).map(|i| element(i / cols, i % cols)).collect() }
    }

    /// A matrix of one column, with every element stored.
    pub fn column<T: Number>(values: &[T]) -> Self {
        Self::new(values.len(), 1, |i, _| Some(values[i].wide()))
    }

    /// An element, if it is stored.
    pub fn get(&self, i: usize, j: usize) -> Option<Complex64> {
        self.elements[i * self.cols + j]
    }

    /// An element, which is zero if it is not stored.
    pub fn at(&self, i: usize, j: usize) -> Complex64 {
        self.get(i, j).unwrap_or_default()
    }

    /// Changes, adds or removes each element, given its row and column.
    pub fn map(&self, mut change: impl FnMut(usize, usize, Option<Complex64>) -> Option<Complex64>) -> Self {
        Self::new(self.rows, self.cols, |i, j| change(i, j, self.get(i, j)))
    }

    /// The transpose.
    pub fn t(&self) -> Self {
        Self::new(self.cols, self.rows, |i, j| self.get(j, i))
    }

    /// The conjugate transpose.
    pub fn h(&self) -> Self {
        self.t().map(|_, _, z| z.map(|z| z.conj()))
    }

    /// Multiplies the stored elements, and keeps the structure.
    pub fn scaled<T: Number>(&self, factor: T) -> Self {
        self.map(|_, _, z| z.map(|z| z * factor.wide()))
    }

    /// The matrix product. An element is stored if both factors of any of its terms are.
    pub fn times(&self, other: &Self) -> Self {
        let term = |i, j, k| Some(self.get(i, k)? * other.get(k, j)?);
        Self::new(self.rows, other.cols, |i, j| (0..self.cols).filter_map(|k| term(i, j, k)).reduce(|a, b| a + b))
    }

    /// `alpha * self + beta * old`, with the structure of `old`. A `beta` of zero ignores even a NaN in `old`.
    pub fn onto<T: Number>(&self, alpha: T, beta: T, old: &Self) -> Self {
        let kept = |z| if beta == T::zeroed() { Complex64::ZERO } else { beta.wide() * z };
        old.map(|i, j, z| Some(alpha.wide() * self.at(i, j) + kept(z?)))
    }

    /// With zeros in the rest of each block that has an entry.
    pub fn blocked(&self, size: usize) -> Self {
        let has_entry = |top, left| (0..size * size).any(|k| self.get(top + k / size, left + k % size).is_some());
        self.map(|i, j, _| has_entry(i - i % size, j - j % size).then(|| self.at(i, j)))
    }

    /// Every element, with zeros for those that are not stored.
    pub fn row_major<T: Number>(&self) -> Vec<T> {
        self.elements.iter().map(|z| T::narrow(z.unwrap_or_default())).collect()
    }

    /// The BSR arrays, for blocks of `size`×`size` whose elements are in `order`.
    pub fn bsr<T: Number, I: IndexType>(&self, size: usize, order: Order) -> Arrays<T, I> {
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

    /// The CSR arrays. Those of the transpose are this matrix's CSC arrays.
    pub fn csr<T: Number, I: IndexType>(&self) -> Arrays<T, I> {
        self.bsr(1, Order::RowMajor)
    }

    /// The COO arrays, sorted by row and then by column.
    pub fn coo<T: Number, I: IndexType>(&self) -> Arrays<T, I> {
        let (_, cols, values) = self.csr();
        let stored = (0..self.elements.len()).filter(|&i| self.elements[i].is_some());
        let rows = stored.map(|i| I::from((i / self.cols) as i32)).collect();
        (rows, cols, values)
    }

    /// Asserts that every element is within [`Number::TOLERANCE`], whether or not it is stored.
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
