//! Matrices on the host, in plain loops, and their copies on the device in each storage.

use std::ops::{Add, Mul};
use std::sync::Arc;

use num_complex::Complex64 as Z;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::ErrorKind;
use redroc::blas::{Band, Banded, Diagonal, Fill, RocBlas, Scalar, Triangle, TriangleMut, Vector, VectorMut};
use redroc::hip::{HipContext, HipSlice, HipStream, Pod};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};

pub use crate::common::number::Wide as Number;

pub const ORDERS: [Order; 2] = [Order::ColMajor, Order::RowMajor];
pub const FILLS: [Fill; 2] = [Fill::Upper, Fill::Lower];
/// Fills every place that a routine must neither use nor change.
const PADDING: Z = Z::new(112.0, 0.0);

pub trait Tested: Scalar<Real: Number> + Number {}
impl<T: Scalar<Real: Number> + Number> Tested for T {}

/// Two scalars, complex if the type is.
pub fn scalars<T: Number>() -> (T, T) {
    (T::narrow(Z::new(2.0, 1.0)), T::narrow(Z::new(-3.0, 2.0)))
}

/// Whether a call ran. It must be refused as inexpressible exactly if `refused`.
#[track_caller]
pub fn ran(result: redroc::Result<()>, refused: bool) -> bool {
    match result {
        Ok(()) => assert!(!refused, "the call should have been refused"),
        Err(error) => assert!(refused && error.kind() == ErrorKind::Unsupported && error.status().is_none(), "{error}"),
    }
    !refused
}

#[track_caller]
pub fn assert_close(got: Z, expected: Z) {
    assert!((got - expected).norm() <= 2e-5 * (1.0 + expected.norm()), "got {got}, expected {expected}");
}

#[derive(Clone, Debug)]
pub struct Host {
    pub rows: usize,
    pub cols: usize,
    pub values: Vec<Z>,
}

impl Host {
    pub fn new(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> Z) -> Self {
        Self { rows, cols, values: (0..rows * cols).map(|at| value(at / cols, at % cols)).collect() }
    }

    pub fn at(&self, i: usize, j: usize) -> Z {
        self.values[i * self.cols + j]
    }

    pub fn map(&self, value: impl Fn(usize, usize, Z) -> Z) -> Self {
        Self::new(self.rows, self.cols, |i, j| value(i, j, self.at(i, j)))
    }

    pub fn times(&self, factor: impl Number) -> Self {
        self.map(|_, _, value| value * factor.wide())
    }

    pub fn t(&self) -> Self {
        Self::new(self.cols, self.rows, |i, j| self.at(j, i))
    }

    pub fn h(&self) -> Self {
        self.t().map(|_, _, value| value.conj())
    }

    /// Itself, its transpose or its conjugate transpose.
    pub fn op(&self, op: Op) -> Self {
        op.pick(self.clone(), self.t(), self.h())
    }

    pub fn band(&self, below: usize, above: usize) -> Self {
        self.map(|i, j, value| if i <= j + below && j <= i + above { value } else { Z::ZERO })
    }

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    N,
    T,
    H,
}

impl Op {
    pub const ALL: [Self; 3] = [Self::N, Self::T, Self::H];

    pub fn pick<V>(self, n: V, t: V, h: V) -> V {
        match self {
            Self::N => n,
            Self::T => t,
            Self::H => h,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Full,
    Banded(usize),
    Packed,
}

/// A buffer that ends at its last element, and the place of each stored element in it.
pub struct Device<T: Pod, Shape> {
    pub buffer: HipSlice<T>,
    places: Vec<(usize, usize, usize)>,
    padding: Z,
    pub shape: Shape,
}

impl<T: Number, Shape: std::fmt::Debug> Device<T, Shape> {
    /// Compares the stored elements, and sees that the padding is as it was.
    #[track_caller]
    pub fn assert_holds(&self, expected: &Host) {
        let got = self.buffer.stream().clone_dtoh(&self.buffer).unwrap();
        let expected = image::<T>(expected, &self.places, got.len(), self.padding);
        for (at, (got, expected)) in got.iter().zip(expected).map(|(x, y)| (x.wide(), y.wide())).enumerate() {
            let tolerance = if size_of::<T>() == if T::IS_COMPLEX { 16 } else { 8 } { 1e-12 } else { 2e-5 };
            let close = (got - expected).norm() <= tolerance * (1.0 + expected.norm());
            assert!(close, "element {at} of {:?} is {got}, not {expected}", self.shape);
        }
    }

    /// Each stored element, with its row and column.
    pub fn elements(&self) -> Vec<(usize, usize, T)> {
        let image = self.buffer.stream().clone_dtoh(&self.buffer).unwrap();
        self.places.iter().map(|&(i, j, at)| (i, j, image[at])).collect()
    }
}

fn image<T: Number>(host: &Host, places: &[(usize, usize, usize)], len: usize, padding: Z) -> Vec<T> {
    let mut image = vec![T::narrow(padding); len];
    places.iter().for_each(|&(i, j, at)| image[at] = T::narrow(host.at(i, j)));
    image
}

impl<T: Pod> Device<T, (usize, isize)> {
    pub fn get(&self) -> Vector<'_, T> {
        Vector::new(&self.buffer, self.shape.0, self.shape.1).unwrap()
    }

    pub fn get_mut(&mut self) -> VectorMut<'_, T> {
        VectorMut::new(&mut self.buffer, self.shape.0, self.shape.1).unwrap()
    }
}

impl<T: Pod> Device<T, Layout> {
    pub fn get(&self) -> Matrix<'_, T> {
        Matrix::new(&self.buffer, self.shape).unwrap()
    }

    pub fn get_mut(&mut self) -> MatrixMut<'_, T> {
        MatrixMut::new(&mut self.buffer, self.shape).unwrap()
    }
}

impl<T: Scalar> Device<T, Layout> {
    pub fn op(&self, op: Op) -> redroc::blas::Operand<'_, T> {
        op.pick(self.get().into(), self.get().t().into(), self.get().h())
    }
}

#[derive(Debug)]
pub enum Half {
    Full(Layout, Fill),
    Banded(Band),
    Packed(usize, Fill, Order),
}

impl<T: Scalar> Device<T, Half> {
    pub fn get(&self) -> Triangle<'_, T> {
        match self.shape {
            Half::Full(layout, fill) => Matrix::new(&self.buffer, layout).unwrap().triangle(fill),
            Half::Banded(band) => Banded::new(&self.buffer, band).unwrap().triangle(),
            Half::Packed(n, fill, order) => Triangle::packed(&self.buffer, n, fill, order),
        }
        .unwrap()
    }

    pub fn op(&self, op: Op) -> Triangle<'_, T> {
        op.pick(self.get(), self.get().t(), self.get().h())
    }

    pub fn get_mut(&mut self) -> TriangleMut<'_, T> {
        match self.shape {
            Half::Full(layout, fill) => MatrixMut::new(&mut self.buffer, layout).unwrap().triangle(fill),
            Half::Packed(n, fill, order) => TriangleMut::packed(&mut self.buffer, n, fill, order),
            Half::Banded(_) => panic!("BLAS updates no band"),
        }
        .unwrap()
    }
}

/// The elements of a matrix, in the order of its storage.
fn cells(rows: usize, cols: usize, order: Order) -> impl Iterator<Item = (usize, usize)> {
    (0..rows * cols)
        .map(move |at| if order == Order::ColMajor { (at % rows, at / rows) } else { (at / cols, at % cols) })
}

fn place(layout: Layout, i: usize, j: usize) -> usize {
    if layout.order == Order::ColMajor { j * layout.ld + i } else { i * layout.ld + j }
}

pub struct Rig {
    pub blas: RocBlas,
    pub stream: Arc<HipStream>,
    pub rng: SmallRng,
    /// What new buffers hold between their elements.
    pub padding: Z,
}

impl Rig {
    pub fn new() -> Self {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        Self { blas: RocBlas::new(stream.clone()).unwrap(), stream, rng: SmallRng::seed_from_u64(7), padding: PADDING }
    }

    pub fn pick<V: Copy>(&mut self, choices: &[V]) -> V {
        choices[self.rng.random_range(..choices.len())]
    }

    pub fn random<T: Number>(&mut self, rows: usize, cols: usize) -> Host {
        let mut part = || f64::from(self.rng.random_range(-3..=3));
        Host::new(rows, cols, |_, _| T::narrow(Z::new(part(), part())).wide())
    }

    /// A well-conditioned triangular matrix with `k` diagonals beside the main one.
    pub fn triangular<T: Number>(&mut self, n: usize, fill: Fill, k: usize) -> Host {
        let full = self.random::<T>(n, n).map(|i, j, value| if i == j { value / 4.0 + 2.0 } else { value / 32.0 });
        if fill == Fill::Upper { full.band(0, k) } else { full.band(k, 0) }
    }

    fn upload<T: Number, S>(
        &self,
        host: &Host,
        places: Vec<(usize, usize, usize)>,
        len: usize,
        shape: S,
    ) -> Device<T, S> {
        let len = places.iter().map(|place| place.2 + 1).fold(len, usize::max);
        let buffer = self.stream.clone_htod(&image(host, &places, len, self.padding)).unwrap();
        Device { buffer, places, padding: self.padding, shape }
    }

    pub fn strided<T: Number>(&self, host: &Host, inc: isize) -> Device<T, (usize, isize)> {
        let n = host.rows;
        let places = (0..n).map(|i| (i, 0, if inc < 0 { n - 1 - i } else { i } * inc.unsigned_abs()));
        self.upload(host, places.collect(), 0, (n, inc))
    }

    /// A column, with some increment.
    pub fn vector<T: Number>(&mut self, host: &Host) -> Device<T, (usize, isize)> {
        let inc = self.pick(&[1, 2, -1, -3]);
        self.strided(host, inc)
    }

    fn layout(&mut self, rows: usize, cols: usize, order: Order) -> Layout {
        let tight =
            if order == Order::ColMajor { Layout::col_major(rows, cols) } else { Layout::row_major(rows, cols) };
        tight.with_ld(tight.ld + self.pick(&[0, 3]))
    }

    pub fn matrix<T: Number>(&mut self, host: &Host, order: Order) -> Device<T, Layout> {
        self.batch(host, 1, order)
    }

    /// A batch whose matrices are stacked in `host`, one below the other.
    pub fn batch<T: Number>(&mut self, host: &Host, count: usize, order: Order) -> Device<T, Layout> {
        let rows = host.rows / count;
        let cols = host.cols;
        let layout = self.layout(rows, cols, order);
        let stride = place(layout, rows, cols) + 1;
        let places = cells(host.rows, cols, order).map(|(i, j)| (i, j, i / rows * stride + place(layout, i % rows, j)));
        self.upload(host, places.collect(), 0, layout.batched(count, stride))
    }

    fn band<T: Number, S>(
        &mut self,
        host: &Host,
        (below, above): (usize, usize),
        order: Order,
        shape: fn(Band) -> S,
    ) -> Device<T, S> {
        let rows = host.rows;
        let cols = host.cols;
        let width = below + above + 1;
        let ld = width + self.pick(&[0, 2]);
        let by_columns = order == Order::ColMajor;
        let places = cells(rows, cols, order)
            .filter(|&(i, j)| i <= j + below && j <= i + above)
            .map(|(i, j)| (i, j, if by_columns { j * ld + above + i - j } else { i * ld + below + j - i }));
        let len = if rows * cols == 0 { 0 } else { (if by_columns { cols } else { rows } - 1) * ld + width };
        self.upload(host, places.collect(), len, shape(Band { rows, cols, below, above, order, ld }))
    }

    pub fn banded<T: Number>(&mut self, host: &Host, width: (usize, usize), order: Order) -> Device<T, Band> {
        self.band(host, width, order, |band| band)
    }

    pub fn triangle<T: Number>(&mut self, host: &Host, storage: Storage, fill: Fill, order: Order) -> Device<T, Half> {
        let n = host.rows;
        let upper = fill == Fill::Upper;
        let kept = cells(n, n, order).filter(|(i, j)| if upper { i <= j } else { i >= j });
        match storage {
            Storage::Banded(k) => self.band(host, if upper { (0, k) } else { (k, 0) }, order, Half::Banded),
            Storage::Packed => {
                let places = kept.enumerate().map(|(at, (i, j))| (i, j, at));
                self.upload(host, places.collect(), 0, Half::Packed(n, fill, order))
            }
            Storage::Full => {
                let layout = self.layout(n, n, order);
                let places = kept.map(|(i, j)| (i, j, place(layout, i, j)));
                self.upload(host, places.collect(), 0, Half::Full(layout, fill))
            }
        }
    }
}

/// Every pair from two lists.
pub fn pairs<A: Copy, B: Copy>(a: impl AsRef<[A]>, b: impl AsRef<[B]>) -> Vec<(A, B)> {
    a.as_ref().iter().flat_map(|&a| b.as_ref().iter().map(move |&b| (a, b))).collect()
}
