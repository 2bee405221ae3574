//! Tests rocSPARSE's conversions and transposes against the arrays that the host lays out for each format. They must be
//! equal exactly.
//!
//! CSR and CSC list the entries by row or by column, so a matrix's CSC arrays are the CSR arrays of its transpose,
//! `t()`. COO gives each entry its row and column. BSR is CSR whose entries are square blocks.
//!
//! The `Rig`'s `csr`, `csc`, `coo`, `bsr` and `dense` upload a `Host` matrix, and its `arrays` downloads the outer
//! indices, inner indices and values. The `Host`'s own `csr`, `coo` and `bsr` give the expected arrays. Sizes and
//! densities with no comment are arbitrary.

use num_complex::{Complex32, Complex64};
use redroc::matrix::Order;
use redroc::sparse::format::Format;
use redroc::sparse::{Blocks, SparseMatrix};

use crate::host::{Host, IndexType, Number, ORDERS};
use crate::rig::{Rig, since_rocm_6};

// `for_each_type!(indexed: ..)` makes a test of each listed function for every element type and both index types, and
// gives it a new `Rig`.
for_each_type!(indexed: formats_convert_and_transpose, dense_converts_to_sparse_and_back);

impl Rig {
    /// Converts `a`, which is the same matrix as `host`, to each format. BSR gets blocks of this size and order.
    #[track_caller]
    fn check_conversions<F: Format, T: Number, I: IndexType>(
        &self,
        a: &SparseMatrix<F, T, I>,
        host: &Host,
        (size, order): (usize, Order),
    ) {
        // `since_rocm_6` unwraps a result, or on ROCm 5 asserts that the call was refused and gives `None`.
        if let Some(csr) = since_rocm_6(self.sparse.to_csr(a)) {
            assert_eq!(self.arrays(&csr), host.csr(), "{a:?}");
        }
        if let Some(csc) = since_rocm_6(self.sparse.to_csc(a)) {
            assert_eq!(self.arrays(&csc), host.t().csr(), "{a:?}");
        }
        if let Some(coo) = since_rocm_6(self.sparse.to_coo(a)) {
            assert_eq!(self.arrays(&coo), host.coo(), "{a:?}");
        }
        if let Some(bsr) = since_rocm_6(self.sparse.to_bsr(a, size, order)) {
            assert_eq!(self.arrays(&bsr), host.bsr(size, order), "{a:?}");
            assert_eq!(
                bsr.blocks(),
                Blocks { block_rows: host.rows / size, block_cols: host.cols / size, size, order }
            );
        }
    }

    /// Checks that transposing on the GPU gives the same arrays as uploading the host's transpose.
    #[track_caller]
    fn check_transpose<F: Format, T: Number, I: IndexType>(
        &self,
        upload: impl Fn(&Host) -> SparseMatrix<F, T, I>,
        host: &Host,
    ) {
        if let Some(transpose) = since_rocm_6(self.sparse.transpose(&upload(host))) {
            assert_eq!((transpose.rows(), transpose.cols()), (host.cols, host.rows));
            assert_eq!(self.arrays(&transpose), self.arrays(&upload(&host.t())), "{transpose:?}");
        }
    }

    /// Checks every conversion and the transpose, starting from each of the four formats.
    pub fn check_formats<T: Number, I: IndexType>(&self, host: &Host, block @ (size, order): (usize, Order)) {
        self.check_conversions(&self.csr::<T, I>(host), host, block);
        self.check_conversions(&self.csc::<T, I>(host), host, block);
        self.check_conversions(&self.coo::<T, I>(host), host, block);
        // BSR stores zeros in the rest of each block that has an entry, and `blocked` adds those on the host.
        self.check_conversions(&self.bsr::<T, I>(host, size, Order::RowMajor), &host.blocked(size), block);
        self.check_transpose(|host| self.csr::<T, I>(host), host);
        self.check_transpose(|host| self.csc::<T, I>(host), host);
        self.check_transpose(|host| self.coo::<T, I>(host), host);
        self.check_transpose(|host| self.bsr::<T, I>(host, size, order), host);
    }

    /// Checks the conversion from a dense matrix to CSR, and from CSR, CSC and COO to a dense one that was all NaN.
    pub fn check_dense<T: Number, I: IndexType>(&self, host: &Host, order: Order) {
        let a = self.sparse.dense_to_csr::<T, I>(self.dense(host, order).matrix()).unwrap();
        assert_eq!(self.arrays(&a), host.csr());

        let fresh = || self.dense::<T>(&host.map(|_, _, _| Some(f64::NAN.into())), order);
        let [mut csr, mut csc, mut coo] = [(); 3].map(|()| fresh());
        self.sparse.to_dense(&a, csr.matrix_mut()).unwrap();
        self.sparse.to_dense(&self.csc::<T, I>(host), csc.matrix_mut()).unwrap();
        self.sparse.to_dense(&self.coo::<T, I>(host), coo.matrix_mut()).unwrap();
        // The elements must be exact, and the padding after each row or column unchanged.
        [csr, csc, coo].iter().for_each(|dense| self.assert_dense(dense, host));
    }
}

fn formats_convert_and_transpose<T: Number, I: IndexType>(rig: &mut Rig) {
    // `random` takes rows, columns and the probability that an element is stored. In `map`, `None` is one that is not.
    // A stored zero must stay.
    let host = rig.random::<T>(6, 10, 0.2).map(|i, j, z| if (i, j) == (5, 0) { Some(0.0.into()) } else { z });
    rig.check_formats::<T, I>(&host, (2, Order::ColMajor));
}

fn dense_converts_to_sparse_and_back<T: Number, I: IndexType>(rig: &mut Rig) {
    let host = rig.random::<T>(6, 70, 0.2);
    for order in ORDERS {
        rig.check_dense::<T, I>(&host, order);
        let mut dense = rig.dense::<T>(&host.scaled(f64::NAN), order);
        if since_rocm_6(rig.sparse.to_dense(&rig.bsr::<T, I>(&host, 2, order), dense.matrix_mut())).is_some() {
            rig.assert_dense(&dense, &host);
        }
    }
}

#[test]
fn block_sizes_with_kernels_of_their_own_convert() {
    let mut rig = Rig::new();
    // rocSPARSE picks its kernel by the size of block. These sizes fall between successive powers of two, up to one
    // past 64.
    for (size, order) in [1, 3, 7, 9, 17, 33, 65].into_iter().zip(ORDERS.into_iter().cycle()) {
        // The density gives a little under one entry to each row of a block.
        let host = rig.random::<f32>(2 * size, 2 * size, 0.9 / size as f64);
        // The lower left block is left out.
        let host = host.map(|i, j, z| z.filter(|_| i < size || j >= size));
        if let Some(bsr) = since_rocm_6(rig.sparse.to_bsr(&rig.csr::<f32, i32>(&host), size, order)) {
            assert_eq!(rig.arrays(&bsr), host.bsr(size, order), "{size}");
            assert_eq!(rig.arrays(&rig.sparse.to_csr(&bsr).unwrap()), host.blocked(size).csr(), "{size}");
        }
    }
}

/// One kernel counts the entries and another writes them, so the two must agree on what is zero.
#[test]
fn only_zeros_are_left_out_of_a_dense_matrix() {
    let rig = Rig::new();
    // Real and imaginary parts. 1e-44 is subnormal in `f32`.
    let parts = [(-0.0, -0.0), (0.0, 1.0), (f64::NAN, 0.0), (0.0, 0.0), (1e-44, 0.0), (0.0, f64::NAN)];
    let dense = Host::new(1, 6, |_, j| Some(Complex64::new(parts[j].0, parts[j].1)));
    let real = rig.sparse.dense_to_csr::<f32, i32>(rig.dense(&dense, Order::RowMajor).matrix()).unwrap();
    let complex = rig.sparse.dense_to_csr::<Complex32, i32>(rig.dense(&dense, Order::ColMajor).matrix()).unwrap();
    // The columns that are kept. A real matrix has no imaginary parts, so its columns 1 and 5 are zero too.
    assert_eq!((rig.arrays(&real).1, rig.arrays(&complex).1), (vec![2, 4], vec![1, 2, 4, 5]));
}

#[test]
fn blocks_of_one_element_convert_like_any_others() {
    let rig = &mut Rig::new();
    let host = rig.random::<f32>(3, 4, 0.5);
    rig.check_formats::<f32, i32>(&host, (1, Order::ColMajor));
}
