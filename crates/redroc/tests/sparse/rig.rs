//! Makes seeded random matrices for the tests of rocSPARSE, uploads them in each sparse format or as padded dense ones,
//! and downloads results.
//!
//! Other modules add their checks to [`Rig`] as further methods, so that the property tests can reuse them.

use std::sync::Arc;

use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::hip::{HipContext, HipSlice, HipStream};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc::sparse::format::Format;
use redroc::sparse::{Blocks, Bsr, Coo, Csc, Csr, RocSparse, SparseMatrix};
use redroc::{ErrorKind, Result};
use redroc_tests::assert_refused;

use crate::host::{Arrays, Host, IndexType, Number};

/// Fills the gap after each row or column of a dense matrix. No routine may change it. The value is arbitrary.
const PADDING: f64 = 77.0;

/// A rocSPARSE handle on a stream of its own, and a seeded source of inputs.
pub struct Rig {
    pub sparse: RocSparse,
    pub stream: Arc<HipStream>,
    pub rng: SmallRng,
}

/// Gives the outcome of a call that ROCm 5 lacks, or checks that it was refused there.
#[track_caller]
pub fn since_rocm_6<R>(outcome: Result<R>) -> Option<R> {
    if redroc::hip::version().unwrap().major >= 6 {
        return Some(outcome.unwrap());
    }
    assert_eq!(assert_refused(outcome, &["needs ROCm 6"]).kind(), ErrorKind::Unsupported);
    None
}

/// A dense matrix on the GPU. `matrix` and `matrix_mut` give the view that routines take.
pub struct Dense<T> {
    pub buffer: HipSlice<T>,
    layout: Layout,
}

impl<T: Number> Dense<T> {
    pub fn matrix(&self) -> Matrix<'_, T> {
        Matrix::new(&self.buffer, self.layout).unwrap()
    }

    pub fn matrix_mut(&mut self) -> MatrixMut<'_, T> {
        MatrixMut::new(&mut self.buffer, self.layout).unwrap()
    }

    /// Downloads the elements, without looking at the padding.
    pub fn download(&self) -> Host {
        let elements = self.buffer.stream().clone_dtoh(&self.buffer).unwrap();
        let Layout { rows, cols, ld, order, .. } = self.layout;
        let place = |i, j| if order == Order::RowMajor { i * ld + j } else { i + j * ld };
        Host::new(rows, cols, |i, j| Some(elements[place(i, j)].wide()))
    }
}

/// The buffer and layout of a matrix whose leading dimension is one more than it needs. The buffer ends with the last
/// element.
fn padded<T: Number>(host: &Host, order: Order) -> (Vec<T>, Layout) {
    // A run is a row or a column, whichever is contiguous. Each row of `runs` is one.
    let runs = if order == Order::RowMajor { host.clone() } else { host.t() };
    let ld = runs.cols + 1;
    let element = |i: usize| T::narrow(if i % ld < runs.cols { runs.at(i / ld, i % ld) } else { PADDING.into() });
    let layout = Layout::row_major(runs.rows, runs.cols).with_ld(ld);
    let elements = (0..(runs.rows * ld).saturating_sub(1)).map(element).collect();
    (elements, if order == Order::RowMajor { layout } else { layout.t() })
}

impl Rig {
    pub fn new() -> Self {
        let stream = HipContext::new(0).unwrap().new_stream().unwrap();
        // The seed is arbitrary.
        Self { sparse: RocSparse::new(stream.clone()).unwrap(), stream, rng: SmallRng::seed_from_u64(5) }
    }

    /// A whole number from −3 to 3 in each part, and never zero.
    pub fn number<T: Number>(&mut self) -> T {
        let mut part = || [-3.0, -2.0, -1.0, 1.0, 2.0, 3.0][self.rng.random_range(0..6)];
        T::narrow(Complex64::new(part(), part()))
    }

    /// A matrix in which each element is stored with the probability `density`.
    pub fn random<T: Number>(&mut self, rows: usize, cols: usize, density: f64) -> Host {
        Host::new(rows, cols, |_, _| self.rng.random_bool(density).then(|| self.number::<T>().wide()))
    }

    /// What an output starts with: random numbers, or NaN if `beta` is zero and so it must not be read.
    pub fn output<T: Number>(&mut self, rows: usize, cols: usize, beta: T) -> Host {
        self.random::<T>(rows, cols, 1.0).scaled(if beta == T::zeroed() { f64::NAN } else { 1.0 })
    }

    /// Uploads a matrix of one column.
    pub fn upload_vector<T: Number>(&self, host: &Host) -> HipSlice<T> {
        self.stream.clone_htod(&host.row_major()).unwrap()
    }

    /// Downloads a vector, as a matrix of one column.
    pub fn download_vector<T: Number>(&self, x: &HipSlice<T>) -> Host {
        Host::column(&self.stream.clone_dtoh(x).unwrap())
    }

    /// Uploads a dense matrix, with padding.
    pub fn dense<T: Number>(&self, host: &Host, order: Order) -> Dense<T> {
        let (elements, layout) = padded(host, order);
        Dense { buffer: self.stream.clone_htod(&elements).unwrap(), layout }
    }

    /// Asserts that the elements are exactly as expected, and that the padding has not changed.
    #[track_caller]
    pub fn assert_dense<T: Number>(&self, dense: &Dense<T>, expected: &Host) {
        let expected = padded::<T>(expected, dense.layout.order).0;
        assert_eq!(self.stream.clone_dtoh(&dense.buffer).unwrap(), expected, "{:?}", dense.layout);
    }

    fn upload<F: Format, T: Number, I: IndexType>(
        &self,
        shape: F::Shape,
        arrays: Arrays<T, I>,
    ) -> SparseMatrix<F, T, I> {
        let (outer, inner, values) = arrays;
        SparseMatrix::from_host(&self.stream, shape, &outer, &inner, &values).unwrap()
    }

    /// Uploads the stored elements as CSR. The next three do the same for the other formats.
    pub fn csr<T: Number, I: IndexType>(&self, host: &Host) -> Csr<T, I> {
        self.upload((host.rows, host.cols), host.csr())
    }

    pub fn csc<T: Number, I: IndexType>(&self, host: &Host) -> Csc<T, I> {
        self.upload((host.rows, host.cols), host.t().csr())
    }

    pub fn coo<T: Number, I: IndexType>(&self, host: &Host) -> Coo<T, I> {
        self.upload((host.rows, host.cols), host.coo())
    }

    pub fn bsr<T: Number, I: IndexType>(&self, host: &Host, size: usize, order: Order) -> Bsr<T, I> {
        let blocks = Blocks { block_rows: host.rows / size, block_cols: host.cols / size, size, order };
        self.upload(blocks, host.bsr(size, order))
    }

    /// Downloads a sparse matrix's three arrays as they are.
    pub fn arrays<F: Format, T: Number, I: IndexType>(&self, a: &SparseMatrix<F, T, I>) -> Arrays<T, I> {
        let outer = self.stream.clone_dtoh(&a.outer());
        let inner = self.stream.clone_dtoh(&a.inner());
        (outer.unwrap(), inner.unwrap(), self.stream.clone_dtoh(&a.values()).unwrap())
    }

    /// Downloads a CSR matrix, with its structure.
    pub fn download<T: Number>(&self, a: &Csr<T>) -> Host {
        let (offsets, cols, values) = self.arrays(a);
        Host::new(a.rows(), a.cols(), |i, j| {
            let start = offsets[i] as usize;
            let found = cols[start..offsets[i + 1] as usize].binary_search(&(j as i32));
            found.ok().map(|position| values[start + position].wide())
        })
    }
}
