//! The fixture of the rocBLAS tests, which makes random operands and uploads [`Host`] matrices in each storage that
//! BLAS has.
//!
//! The [`Rig`] chooses increments and leading dimensions at random. Each [`Device`] that it returns remembers where its
//! elements are, so a test can compare a result with the host's and also see that nothing between them was written.

use std::sync::Arc;

use num_complex::Complex64 as Z;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::blas::{Band, Banded, Fill, RocBlas, Scalar, Triangle, TriangleMut, Vector, VectorMut};
use redroc::hip::{HipContext, HipSlice, HipStream, Pod};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};

use crate::host::{DOUBLE_TOLERANCE, Host, Op, SINGLE_TOLERANCE, Wide};

/// Fills every place that a routine must neither use nor change. It is far above the random elements, so that a stray
/// read shows, and it fits every tested type, even `i8`.
const PADDING: Z = Z::new(112.0, 0.0);

/// How one triangle of a matrix is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    /// Within a whole matrix.
    Full,
    /// As a band, with this many diagonals beside the main one.
    Banded(usize),
    /// Column after column (or row after row) of the triangle, with no gaps.
    Packed,
}

impl Storage {
    /// A bound on the diagonals beside the main one that this storage holds of a matrix of order `n`.
    pub fn width(self, n: usize) -> usize {
        if let Self::Banded(width) = self { width } else { n }
    }
}

/// Where an element of a matrix is in its buffer.
#[derive(Clone, Copy)]
struct Place {
    row: usize,
    col: usize,
    offset: usize,
}

/// The length and increment of a vector. With a negative increment, it is stored backwards.
#[derive(Debug)]
pub struct VectorShape {
    len: usize,
    inc: isize,
}

/// An operand on the GPU, in a buffer with no slack at its end. `get` and `get_mut` give the view that routines take.
///
/// `Shape` is a [`VectorShape`], a [`Layout`], a [`Band`] or a [`TriangleShape`].
pub struct Device<T: Pod, Shape> {
    pub buffer: HipSlice<T>,
    /// One for each stored element.
    places: Vec<Place>,
    /// What the rest of the buffer holds.
    padding: Z,
    pub shape: Shape,
}

impl<T: Wide, Shape: std::fmt::Debug> Device<T, Shape> {
    /// Asserts that the stored elements are close to `expected`, once that is rounded to `T`, and that the padding has
    /// not changed. A NaN never passes.
    #[track_caller]
    pub fn assert_holds(&self, expected: &Host) {
        let got = self.buffer.stream().clone_dtoh(&self.buffer).unwrap();
        let expected = image::<T>(expected, &self.places, got.len(), self.padding);
        // `Complex32` has 8 bytes as `f64` does, so the size alone does not tell the precision.
        let is_double = size_of::<T>() == if T::IS_COMPLEX { 16 } else { 8 };
        let tolerance = if is_double { DOUBLE_TOLERANCE } else { SINGLE_TOLERANCE };

        for (at, (got, expected)) in got.iter().zip(expected).enumerate() {
            let got = got.wide();
            let expected = expected.wide();
            let close = (got - expected).norm() <= tolerance * (1.0 + expected.norm());
            assert!(close, "element {at} of {:?} is {got}, not {expected}", self.shape);
        }
    }

    /// Each stored element, with its row and column.
    pub fn elements(&self) -> Vec<(usize, usize, T)> {
        let image = self.buffer.stream().clone_dtoh(&self.buffer).unwrap();
        self.places.iter().map(|place| (place.row, place.col, image[place.offset])).collect()
    }
}

/// The contents of a buffer of `len` elements that holds `host` at `places`, and `padding` everywhere else.
fn image<T: Wide>(host: &Host, places: &[Place], len: usize, padding: Z) -> Vec<T> {
    let mut image = vec![T::narrow(padding); len];
    for place in places {
        image[place.offset] = T::narrow(host.at(place.row, place.col));
    }
    image
}

impl<T: Pod> Device<T, VectorShape> {
    pub fn get(&self) -> Vector<'_, T> {
        Vector::new(&self.buffer, self.shape.len, self.shape.inc).unwrap()
    }

    pub fn get_mut(&mut self) -> VectorMut<'_, T> {
        VectorMut::new(&mut self.buffer, self.shape.len, self.shape.inc).unwrap()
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

/// What describes a triangle in each [`Storage`].
#[derive(Debug)]
pub enum TriangleShape {
    Full(Layout, Fill),
    Banded(Band),
    Packed { n: usize, fill: Fill, order: Order },
}

impl<T: Scalar> Device<T, TriangleShape> {
    pub fn get(&self) -> Triangle<'_, T> {
        match self.shape {
            TriangleShape::Full(layout, fill) => Matrix::new(&self.buffer, layout).unwrap().triangle(fill),
            TriangleShape::Banded(band) => Banded::new(&self.buffer, band).unwrap().triangle(),
            TriangleShape::Packed { n, fill, order } => Triangle::packed(&self.buffer, n, fill, order),
        }
        .unwrap()
    }

    pub fn op(&self, op: Op) -> Triangle<'_, T> {
        op.pick(self.get(), self.get().t(), self.get().h())
    }

    pub fn get_mut(&mut self) -> TriangleMut<'_, T> {
        match self.shape {
            TriangleShape::Full(layout, fill) => MatrixMut::new(&mut self.buffer, layout).unwrap().triangle(fill),
            TriangleShape::Packed { n, fill, order } => TriangleMut::packed(&mut self.buffer, n, fill, order),
            TriangleShape::Banded(_) => panic!("BLAS updates no band"),
        }
        .unwrap()
    }
}

/// The row and column of each element of a matrix, in the order of its storage.
fn cells(rows: usize, cols: usize, order: Order) -> impl Iterator<Item = (usize, usize)> {
    (0..rows * cols)
        .map(move |at| if order == Order::ColMajor { (at % rows, at / rows) } else { (at / cols, at % cols) })
}

/// Where row `i` and column `j` are in the buffer of one matrix.
fn offset(layout: Layout, i: usize, j: usize) -> usize {
    if layout.order == Order::ColMajor { j * layout.ld + i } else { i * layout.ld + j }
}

/// A rocBLAS handle on a stream of its own, and a seeded source of operands and of ways to store them.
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
        // The seed is arbitrary.
        Self { blas: RocBlas::new(stream.clone()).unwrap(), stream, rng: SmallRng::seed_from_u64(7), padding: PADDING }
    }

    /// One of the choices, at random.
    pub fn pick<V: Copy>(&mut self, choices: &[V]) -> V {
        choices[self.rng.random_range(..choices.len())]
    }

    /// A matrix whose real and imaginary parts are integers from −3 to 3.
    pub fn random<T: Wide>(&mut self, rows: usize, cols: usize) -> Host {
        let mut part = || f64::from(self.rng.random_range(-3..=3));
        Host::new(rows, cols, |_, _| T::narrow(Z::new(part(), part())).wide())
    }

    /// A well-conditioned triangular matrix with `k` diagonals beside the main one.
    pub fn triangular<T: Wide>(&mut self, n: usize, fill: Fill, k: usize) -> Host {
        // The diagonal's real parts are within ¾ of 2, and the other parts are below 0.1. Powers of two divide exactly.
        let full = self.random::<T>(n, n).map(|i, j, value| if i == j { value / 4.0 + 2.0 } else { value / 32.0 });
        if fill == Fill::Upper { full.band(0, k) } else { full.band(k, 0) }
    }

    /// Uploads `host` into the shortest buffer that has all `places` and at least `min_len` elements.
    fn upload<T: Wide, S>(&self, host: &Host, places: Vec<Place>, min_len: usize, shape: S) -> Device<T, S> {
        let len = places.iter().map(|place| place.offset + 1).fold(min_len, usize::max);
        let buffer = self.stream.clone_htod(&image(host, &places, len, self.padding)).unwrap();
        Device { buffer, places, padding: self.padding, shape }
    }

    /// Uploads a column as a vector with the increment `inc`.
    pub fn strided<T: Wide>(&self, host: &Host, inc: isize) -> Device<T, VectorShape> {
        let n = host.rows;
        let places = (0..n).map(|row| {
            let position = if inc < 0 { n - 1 - row } else { row };
            Place { row, col: 0, offset: position * inc.unsigned_abs() }
        });
        self.upload(host, places.collect(), 0, VectorShape { len: n, inc })
    }

    /// Uploads a column as a vector with a random increment.
    pub fn vector<T: Wide>(&mut self, host: &Host) -> Device<T, VectorShape> {
        // Contiguous or with gaps, and forwards or backwards.
        let inc = self.pick(&[1, 2, -1, -3]);
        self.strided(host, inc)
    }

    /// A layout whose leading dimension is tight or padded, at random.
    fn layout(&mut self, rows: usize, cols: usize, order: Order) -> Layout {
        let tight =
            if order == Order::ColMajor { Layout::col_major(rows, cols) } else { Layout::row_major(rows, cols) };
        tight.with_ld(tight.ld + self.pick(&[0, 3]))
    }

    /// Uploads a matrix, tight or padded at random.
    pub fn matrix<T: Wide>(&mut self, host: &Host, order: Order) -> Device<T, Layout> {
        self.batch(host, 1, order)
    }

    /// Uploads a batch of `count` matrices, which are stacked in `host`, one below the other.
    pub fn batch<T: Wide>(&mut self, host: &Host, count: usize, order: Order) -> Device<T, Layout> {
        let rows = host.rows / count;
        let cols = host.cols;
        let layout = self.layout(rows, cols, order);
        // Past the end of one matrix, so that there is a gap before the next.
        let stride = offset(layout, rows, cols) + 1;
        let places = cells(host.rows, cols, order).map(|(row, col)| {
            let member = row / rows;
            Place { row, col, offset: member * stride + offset(layout, row % rows, col) }
        });
        self.upload(host, places.collect(), 0, layout.batched(count, stride))
    }

    /// Uploads some diagonals in BLAS's band storage, where each column (or row) of the band takes `ld` elements.
    fn upload_band<T: Wide, S>(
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

        let places = cells(rows, cols, order).filter(|&(i, j)| i <= j + below && j <= i + above).map(|(i, j)| {
            // In a stored column, the main diagonal comes after the `above` upper ones. In a row, after the `below`.
            let offset = if by_columns { j * ld + above + i - j } else { i * ld + below + j - i };
            Place { row: i, col: j, offset }
        });
        let stored_runs = if by_columns { cols } else { rows };
        // The buffer must have the whole of the last column (or row) of the band, even where it is outside the matrix.
        let len = if rows * cols == 0 { 0 } else { (stored_runs - 1) * ld + width };
        self.upload(host, places.collect(), len, shape(Band { rows, cols, below, above, order, ld }))
    }

    /// Uploads a band. `width` counts its diagonals below and above the main one.
    pub fn banded<T: Wide>(&mut self, host: &Host, width: (usize, usize), order: Order) -> Device<T, Band> {
        self.upload_band(host, width, order, |band| band)
    }

    /// Uploads one triangle of a square matrix.
    pub fn triangle<T: Wide>(
        &mut self,
        host: &Host,
        storage: Storage,
        fill: Fill,
        order: Order,
    ) -> Device<T, TriangleShape> {
        let n = host.rows;
        let upper = fill == Fill::Upper;
        let kept = cells(n, n, order).filter(|(i, j)| if upper { i <= j } else { i >= j });
        match storage {
            Storage::Banded(k) => {
                self.upload_band(host, if upper { (0, k) } else { (k, 0) }, order, TriangleShape::Banded)
            }
            Storage::Packed => {
                let places = kept.enumerate().map(|(offset, (row, col))| Place { row, col, offset });
                self.upload(host, places.collect(), 0, TriangleShape::Packed { n, fill, order })
            }
            Storage::Full => {
                let layout = self.layout(n, n, order);
                let places = kept.map(|(row, col)| Place { row, col, offset: offset(layout, row, col) });
                self.upload(host, places.collect(), 0, TriangleShape::Full(layout, fill))
            }
        }
    }
}
