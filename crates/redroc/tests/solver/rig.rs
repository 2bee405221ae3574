//! Random batches, and their copies on the device in random layouts.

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

pub struct Rig {
    pub solver: RocSolver,
    pub stream: Arc<HipStream>,
    pub rng: SmallRng,
}

/// Equal matrices on the host. It knows their shape even if there are none.
#[derive(Clone)]
pub struct Batch {
    pub rows: usize,
    pub cols: usize,
    pub members: Vec<Host>,
}

impl Batch {
    /// There must be a member.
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

pub struct Stored<T> {
    buffer: HipSlice<T>,
    layout: Layout,
}

fn place(layout: Layout, member: usize, i: usize, j: usize) -> usize {
    member * layout.stride + if layout.order == Order::ColMajor { i + j * layout.ld } else { i * layout.ld + j }
}

/// Each member, and a check that the padding is as it was.
fn download<T: Number>(buffer: &HipSlice<T>, layout: Layout) -> Vec<Host> {
    let mut elements = buffer.stream().clone_dtoh(buffer).unwrap();
    let mut take = |at: usize| std::mem::replace(&mut elements[at], T::narrow(PADDING)).wide();
    let member = |member| Host::new(layout.rows, layout.cols, |i, j| take(place(layout, member, i, j)));
    let members = (0..layout.batch).map(member).collect();
    assert!(elements.iter().all(|element| element.wide() == PADDING), "the padding of {layout:?} changed");
    members
}

pub fn members<T: Number>(matrix: &OwnedMatrix<T>) -> Vec<Host> {
    download(matrix.buffer(), matrix.layout())
}

/// `len` numbers for each of `batch` members.
pub fn reals<R: Real>(buffer: &HipSlice<R>, len: usize, batch: usize) -> Vec<Vec<f64>> {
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

    pub fn members(&self) -> Vec<Host> {
        download(&self.buffer, self.layout)
    }
}

impl Rig {
    pub fn new() -> Self {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        Self { solver: RocSolver::new(stream.clone()).unwrap(), stream, rng: SmallRng::seed_from_u64(5) }
    }

    pub fn pick<V: Copy>(&mut self, choices: &[V]) -> V {
        choices[self.rng.random_range(0..choices.len())]
    }

    /// Elements whose parts are between −1 and 1, and exact in `T`.
    pub fn random<T: Number>(&mut self, rows: usize, cols: usize, batch: usize) -> Batch {
        let mut part = || f64::from(self.rng.random_range(-1023..1024)) / 1024.0;
        let members = (0..batch).map(|_| Host::new(rows, cols, |_, _| T::narrow(Z::new(part(), part())).wide()));
        Batch { rows, cols, members: members.collect() }
    }

    /// Well-conditioned matrices, with their rows in an order that calls for pivoting.
    pub fn regular<T: Number>(&mut self, rows: usize, cols: usize, batch: usize) -> Batch {
        let mut batch = self.random::<T>(rows, cols, batch).map(Host::dominant);
        for member in &mut batch.members {
            (1..rows).for_each(|row| member.swap_rows(row, self.rng.random_range(0..=row)));
        }
        batch
    }

    /// Uploads it in either order, into the shortest buffer: packed, padded, or with the members side by side.
    pub fn store<T: Number>(&mut self, batch: &Batch) -> Stored<T> {
        let rows = batch.rows;
        let cols = batch.cols;
        let count = batch.len();
        let (plain, run, runs) =
            self.pick(&[(Layout::col_major(rows, cols), rows, cols), (Layout::row_major(rows, cols), cols, rows)]);
        let (ld, stride) =
            self.pick(&[(run, run * runs), (run + 2, (run + 2) * runs + 1), ((run + 1) * count.max(1), run)]);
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
