//! Makes random batches of matrices for the tests of rocSOLVER, uploads them in random layouts, and downloads results.
//!
//! A *member* is one matrix of a batch. Gaps in a buffer hold infinities, so a routine that reads one spoils its
//! result, and each download checks that none was written.

use std::sync::Arc;

use num_complex::Complex64 as Z;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::blas::Real;
use redroc::hip::{HipContext, HipSlice, HipStream};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc::solver::{OwnedMatrix, RocSolver};

use crate::host::{Host, Number};

/// Fills every place that a routine must neither use nor change.
const PADDING: Z = Z::new(f64::INFINITY, 0.0);

/// A solver on a stream of its own, and a seeded source of inputs and layouts.
pub struct Rig {
    pub solver: RocSolver,
    pub stream: Arc<HipStream>,
    pub rng: SmallRng,
}

/// Matrices of one shape, on the host. The shape is known even if there are none.
#[derive(Clone)]
pub struct Batch {
    pub rows: usize,
    pub cols: usize,
    pub members: Vec<Host>,
}

impl Batch {
    /// A batch of these members, of which there must be at least one.
    pub fn of(members: Vec<Host>) -> Self {
        Self { rows: members[0].rows, cols: members[0].cols, members }
    }

    pub fn map(&self, member: impl Fn(&Host) -> Host) -> Self {
        Self { members: self.members.iter().map(member).collect(), ..*self }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }
}

/// A batch on the GPU. `get` and `get_mut` give the view that routines take.
pub struct Stored<T> {
    buffer: HipSlice<T>,
    layout: Layout,
}

/// Where row `i` and column `j` of a member are in the buffer.
fn place(layout: Layout, member: usize, i: usize, j: usize) -> usize {
    let within_member = if layout.order == Order::ColMajor { i + j * layout.ld } else { i * layout.ld + j };
    member * layout.stride + within_member
}

/// Downloads each member, and asserts that the padding has not changed.
fn download<T: Number>(buffer: &HipSlice<T>, layout: Layout) -> Vec<Host> {
    let mut elements = buffer.stream().clone_dtoh(buffer).unwrap();
    // Each element that is read is replaced by padding, so that only padding may remain.
    let mut take = |at: usize| std::mem::replace(&mut elements[at], T::narrow(PADDING)).wide();
    let member = |member| Host::new(layout.rows, layout.cols, |i, j| take(place(layout, member, i, j)));
    let members = (0..layout.batch).map(member).collect();
    assert!(elements.iter().all(|element| element.wide() == PADDING), "the padding of {layout:?} changed");
    members
}

/// Downloads each member of a routine's result.
pub fn members<T: Number>(matrix: &OwnedMatrix<T>) -> Vec<Host> {
    download(matrix.buffer(), matrix.layout())
}

/// Downloads `len` real numbers, such as eigenvalues, for each of `batch` members.
pub fn download_reals<R: Real>(buffer: &HipSlice<R>, len: usize, batch: usize) -> Vec<Vec<f64>> {
    let values: Vec<f64> = buffer.stream().clone_dtoh(buffer).unwrap().into_iter().map(Into::into).collect();
    assert_eq!(values.len(), len * batch);
    (0..batch).map(|member| values[member * len..][..len].to_vec()).collect()
}

impl<T: Number> Stored<T> {
    pub fn get(&self) -> Matrix<'_, T> {
        Matrix::new(&self.buffer, self.layout).unwrap()
    }

    pub fn get_mut(&mut self) -> MatrixMut<'_, T> {
        MatrixMut::new(&mut self.buffer, self.layout).unwrap()
    }

    /// Downloads each member.
    pub fn members(&self) -> Vec<Host> {
        download(&self.buffer, self.layout)
    }
}

impl Rig {
    pub fn new() -> Self {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        // The seed is arbitrary.
        Self { solver: RocSolver::new(stream.clone()).unwrap(), stream, rng: SmallRng::seed_from_u64(5) }
    }

    /// One of the choices, at random.
    pub fn pick<V: Copy>(&mut self, choices: &[V]) -> V {
        choices[self.rng.random_range(0..choices.len())]
    }

    /// A batch whose elements have parts between −1 and 1. They are multiples of 1/1024, and so exact in `T`.
    pub fn random<T: Number>(&mut self, rows: usize, cols: usize, batch: usize) -> Batch {
        let mut part = || f64::from(self.rng.random_range(-1023..1024)) / 1024.0;
        let members = (0..batch).map(|_| Host::new(rows, cols, |_, _| T::narrow(Z::new(part(), part())).wide()));
        Batch { rows, cols, members: members.collect() }
    }

    /// Well-conditioned matrices, with their rows in an order that calls for pivoting.
    pub fn well_conditioned<T: Number>(&mut self, rows: usize, cols: usize, batch: usize) -> Batch {
        let mut batch = self.random::<T>(rows, cols, batch).map(Host::dominant);
        for member in &mut batch.members {
            // A Fisher–Yates shuffle.
            for row in 1..rows {
                member.swap_rows(row, self.rng.random_range(0..=row));
            }
        }
        batch
    }

    /// Uploads a batch in a random layout, into the shortest buffer that holds it.
    pub fn store<T: Number>(&mut self, batch: &Batch) -> Stored<T> {
        let rows = batch.rows;
        let cols = batch.cols;
        let count = batch.len();

        // A run is a column or a row, whichever is contiguous.
        let plain = self.pick(&[Layout::col_major(rows, cols), Layout::row_major(rows, cols)]);
        let (run, runs) = if plain.order == Order::ColMajor { (rows, cols) } else { (cols, rows) };
        // Each of these is a leading dimension and a stride between members.
        let packed = (run, run * runs);
        let padded = (run + 2, (run + 2) * runs + 1);
        // The members interleave: the first run of each, then a gap, then the second run of each, and so on.
        let side_by_side = ((run + 1) * count.max(1), run);
        let (ld, stride) = self.pick(&[packed, padded, side_by_side]);
        let layout = plain.with_ld(ld).batched(count, stride);

        let len = if rows * cols * count == 0 { 0 } else { place(layout, count - 1, rows - 1, cols - 1) + 1 };
        let mut elements = vec![T::narrow(PADDING); len];
        for (index, member) in batch.members.iter().enumerate() {
            for (i, j) in (0..rows).flat_map(|i| (0..cols).map(move |j| (i, j))) {
                elements[place(layout, index, i, j)] = T::narrow(member.at(i, j));
            }
        }
        Stored { buffer: self.stream.clone_htod(&elements).unwrap(), layout }
    }
}
