//! Tests rocSPARSE's four products against dense products on the host. Random parts are small whole numbers, so the two
//! must be equal exactly.
//!
//! SpMV multiplies a sparse matrix by a vector, SpMM by a dense matrix, and SpGEMM by another sparse one. SDDMM
//! multiplies two dense matrices, but only at the entries of a sparse one. Each check that takes a β runs twice: with a
//! random β, and with zero and an output full of NaN.
//!
//! `rig.random(rows, cols, density)` makes a `Host` matrix that stores each element with that probability, and `csr`,
//! `csc`, `coo`, `bsr` and `dense` upload one. Sizes and densities with no comment are arbitrary.

use redroc::matrix::Order::{self, ColMajor, RowMajor};
use redroc::sparse::format::{Format, Unblocked};
use redroc::sparse::{Blocks, Bsr, Operand, SparseMatrix};

use crate::host::{Host, IndexType, Number, ORDERS};
use crate::rig::{Rig, since_rocm_6};

// `for_each_type!(indexed: ..)` makes a test of each listed function for every element type and both index types, and
// gives it a new `Rig`.
for_each_type!(indexed: spmv, analysed_spmv, spmm, spgemm, sddmm);

/// Every choice of orders for the two dense matrices of a call.
const ORDER_PAIRS: [[Order; 2]; 4] =
    [[RowMajor, RowMajor], [RowMajor, ColMajor], [ColMajor, RowMajor], [ColMajor, ColMajor]];

impl Rig {
    /// Checks `y = αAx + βy`. `host` is the same matrix as `a`.
    #[track_caller]
    pub fn check_spmv<F: Format, T: Number, I: IndexType>(&mut self, a: Operand<F, T, I>, host: &Host) {
        for beta in [self.number(), T::zeroed()] {
            let alpha = self.number::<T>();
            let x = self.random::<T>(host.cols, 1, 1.0);
            let old = self.output(host.rows, 1, beta);
            let mut y = self.upload_vector(&old);
            self.sparse.spmv(alpha, a, &self.upload_vector(&x), beta, &mut y).unwrap();
            // `onto` gives α·self + β·old at the elements that `old` stores. With a β of zero it ignores their values.
            let expected = host.times(&x).onto(alpha, beta, &old);
            assert_eq!(self.download_vector(&y), expected, "{:?}", (host.rows, host.cols, beta));
        }
    }

    /// Checks `C = αAB + βC`, where B and C have `n` columns and these `orders`. `host` is the same matrix as `a`.
    #[track_caller]
    pub fn check_spmm<F: Format, T: Number, I: IndexType>(
        &mut self,
        a: Operand<F, T, I>,
        host: &Host,
        n: usize,
        orders: [Order; 2],
    ) {
        for beta in [self.number(), T::zeroed()] {
            let alpha = self.number::<T>();
            let b = self.random::<T>(host.cols, n, 1.0);
            let old = self.output(host.rows, n, beta);
            let mut c = self.dense(&old, orders[1]);
            let outcome = self.sparse.spmm(alpha, a, self.dense(&b, orders[0]).matrix(), beta, c.matrix_mut());
            // SpMM with a BSR matrix (CSR whose entries are square blocks) needs ROCm 6, and on ROCm 5 `since_rocm_6`
            // asserts that it was refused. The other formats work everywhere.
            let is_blocked = std::any::type_name::<F>().ends_with("Bsr");
            let done = if is_blocked { since_rocm_6(outcome) } else { outcome.map(Some).unwrap() };
            if done.is_some() {
                // The padding after each row or column must be unchanged too.
                self.assert_dense(&c, &host.times(&b).onto(alpha, beta, &old));
            }
        }
    }

    /// Checks the structure and the values of `αAB`.
    #[track_caller]
    pub fn check_spgemm<T: Number, I: IndexType>(&mut self, a: &Host, b: &Host) {
        let alpha = self.number::<T>();
        let c = self.sparse.spgemm(alpha, &self.csr::<T, I>(a), &self.csr(b)).unwrap();
        assert_eq!((c.rows(), c.cols()), (a.rows, b.cols));
        assert_eq!(self.arrays(&c), a.times(b).scaled(alpha).csr());
    }

    /// Checks `C = αAB + βC` at the entries of C, which is `host` in the format of `upload`. A has `k` columns, and A
    /// and B have these `orders`.
    #[track_caller]
    pub fn check_sddmm<F: Unblocked, T: Number, I: IndexType>(
        &mut self,
        upload: fn(&Self, &Host) -> SparseMatrix<F, T, I>,
        host: &Host,
        k: usize,
        orders: [Order; 2],
    ) {
        for (beta, old) in [(self.number(), host.clone()), (T::zeroed(), host.scaled(f64::NAN))] {
            let a = self.random::<T>(host.rows, k, 1.0);
            let b = self.random::<T>(k, host.cols, 1.0);
            let alpha = self.number::<T>();
            let mut c = upload(self, &old);
            let left = self.dense(&a, orders[0]);
            let right = self.dense(&b, orders[1]);
            self.sparse.sddmm(alpha, left.matrix(), right.matrix(), beta, &mut c).unwrap();
            let expected = upload(self, &a.times(&b).onto(alpha, beta, &old));
            assert_eq!(self.arrays(&c), self.arrays(&expected), "{c:?}, {k}, {orders:?}");
        }
    }
}

/// A matrix, its transpose and its conjugate transpose, each with the same matrix on the host.
pub fn operands<'a, F: Unblocked, T: Number, I: IndexType>(
    a: &'a SparseMatrix<F, T, I>,
    host: &Host,
) -> [(Operand<'a, F, T, I>, Host); 3] {
    [(a.into(), host.clone()), (a.t(), host.t()), (a.h(), host.h())]
}

fn spmv<T: Number, I: IndexType>(rig: &mut Rig) {
    let host = rig.random::<T>(12, 9, 0.3);
    operands(&rig.csr::<T, I>(&host), &host).into_iter().for_each(|(a, host)| rig.check_spmv(a, &host));
    operands(&rig.csc::<T, I>(&host), &host).into_iter().for_each(|(a, host)| rig.check_spmv(a, &host));
    operands(&rig.coo::<T, I>(&host), &host).into_iter().for_each(|(a, host)| rig.check_spmv(a, &host));
    // The side of a block, and the order of its elements.
    for (size, order) in [(3, RowMajor), (3, ColMajor), (1, RowMajor)] {
        let a = rig.bsr::<T, I>(&host, size, order);
        rig.check_spmv((&a).into(), &host);
    }
}

fn analysed_spmv<T: Number, I: IndexType>(rig: &mut Rig) {
    // `analyse` groups rows by their lengths. Row 7 is full, the rest of rows 2 to 16 are thin, and those at both ends
    // are empty.
    let full = rig.random::<T>(20, 70, 1.0);
    let thin = rig.random::<T>(20, 70, 0.05);
    let host = thin.map(|i, j, z| if i == 7 { full.get(i, j) } else { z.filter(|_| (2..17).contains(&i)) });
    let mut a = rig.csr::<T, I>(&host);
    rig.sparse.analyse(&mut a).unwrap();
    operands(&a, &host).into_iter().for_each(|(a, host)| rig.check_spmv(a, &host));

    // The analysis must stay valid when only the values change.
    let host = host.scaled(rig.number::<T>());
    // `.2` is the array of values.
    rig.stream.memcpy_htod(&host.csr::<T, I>().2, &mut a.values_mut()).unwrap();
    rig.check_spmv((&a).into(), &host);
}

fn spmm<T: Number, I: IndexType>(rig: &mut Rig) {
    let host = rig.random::<T>(6, 9, 0.4);
    let csr = rig.csr::<T, I>(&host);
    let csc = rig.csc::<T, I>(&host);
    let coo = rig.coo::<T, I>(&host);
    let dense_columns = 3;
    let block_size = 3;
    for orders in ORDER_PAIRS {
        operands(&csr, &host).into_iter().for_each(|(a, host)| rig.check_spmm(a, &host, dense_columns, orders));
        operands(&csc, &host).into_iter().for_each(|(a, host)| rig.check_spmm(a, &host, dense_columns, orders));
        operands(&coo, &host).into_iter().for_each(|(a, host)| rig.check_spmm(a, &host, dense_columns, orders));
        let bsr = rig.bsr::<T, I>(&host, block_size, orders[0]);
        rig.check_spmm((&bsr).into(), &host, dense_columns, orders);
    }
}

fn spgemm<T: Number, I: IndexType>(rig: &mut Rig) {
    let a = rig.random::<T>(7, 5, 0.3);
    let b = rig.random::<T>(5, 9, 0.3);
    rig.check_spgemm::<T, I>(&a, &b);
}

fn sddmm<T: Number, I: IndexType>(rig: &mut Rig) {
    let host = rig.random::<T>(5, 7, 0.4);
    for (orders, k) in ORDER_PAIRS.into_iter().zip([3, 9, 2, 5]) {
        rig.check_sddmm(Rig::csr::<T, I>, &host, k, orders);
        rig.check_sddmm(Rig::csc::<T, I>, &host, k, orders);
        rig.check_sddmm(Rig::coo::<T, I>, &host, k, orders);
    }
}

#[test]
fn block_sizes_with_kernels_of_their_own_multiply() {
    let mut rig = Rig::new();
    // rocSPARSE picks its kernel by the size of block. These are small sizes, and ones at or just past 8, 16 and 32.
    for (size, order) in [2, 4, 5, 8, 16, 17, 33].into_iter().zip(ORDERS.into_iter().cycle()) {
        // The lower left block is left out.
        let host = rig.random::<f32>(2 * size, 3 * size, 0.5).map(|i, j, z| z.filter(|_| i < size || j >= size));
        let a = rig.bsr::<f32, i32>(&host, size, order);
        rig.check_spmv((&a).into(), &host);
        rig.check_spmm((&a).into(), &host, 2, [order, RowMajor]);
    }
}

#[test]
fn long_rows_and_wide_operands_multiply() {
    let mut rig = Rig::new();
    let a = rig.random::<f32>(4, 12, 0.7);
    let b = rig.random::<f32>(12, 90, 0.4);
    rig.check_spgemm::<f32, i32>(&a, &b);
    let csr = rig.csr::<f32, i32>(&b);
    let coo = rig.coo::<f32, i32>(&b);
    // The 35 dense columns here, and the 70 terms of each sum below, are just more than a wave of 32 or 64 threads.
    for orders in [[RowMajor; 2], [ColMajor; 2]] {
        rig.check_spmm((&csr).into(), &b, 35, orders);
        rig.check_spmm((&coo).into(), &b, 35, orders);
    }
    rig.check_sddmm(Rig::csr::<f32, i32>, &a, 70, [RowMajor, ColMajor]);

    // Row 1 has about 3300 entries, so many that rocSPARSE's adaptive algorithm shares it between workgroups. The other
    // rows have at most 4.
    let host = rig.random::<f32>(3, 3500, 0.95).map(|i, j, z| z.filter(|_| i == 1 || j < 4));
    let mut a = rig.csr::<f32, i32>(&host);
    rig.sparse.analyse(&mut a).unwrap();
    rig.check_spmv((&a).into(), &host);
}

/// rocSPARSE sorts the rows of a result into classes by length, and each class has its own kernel and use of shared
/// memory.
#[test]
fn sparse_products_with_rows_of_every_length_class_are_right() {
    let mut rig = Rig::new();
    // The one row of the result has about 0.9·n entries. From 200 on, each n is about twice the last, to reach the next
    // class.
    for n in [20, 200, 400, 900, 1500, 3000, 5000, 9000] {
        let a = rig.random::<f32>(1, 2, 1.0);
        let b = rig.random::<f32>(2, n, 0.7);
        rig.check_spgemm::<f32, i32>(&a, &b);
        rig.check_spgemm::<num_complex::Complex64, i64>(&a, &b);
    }
}

#[test]
fn a_sparse_product_keeps_its_structure_when_alpha_is_zero() {
    let mut rig = Rig::new();
    let host = rig.random::<f32>(5, 5, 0.4);
    let a = rig.csr::<f32, i32>(&host);
    assert_eq!(rig.arrays(&rig.sparse.spgemm(0.0, &a, &a).unwrap()), host.times(&host).scaled(0.0).csr());
}

/// With a β of zero, `y` must not be read. Given BSR blocks of one element and a long row, rocSPARSE would choose a
/// kernel that computes with the old `y`, and the NaN would stay. redroc passes such a matrix as CSR.
#[test]
fn a_long_row_of_single_blocks_overwrites_a_nan() {
    /// Enough entries for rocSPARSE to share the row between workgroups.
    const LONG: usize = 5000;
    let Rig { sparse, stream, .. } = &Rig::new();
    let blocks = Blocks { block_rows: 1, block_cols: LONG, size: 1, order: Order::RowMajor };
    let columns = Vec::from_iter(0..LONG as i32);
    let a = Bsr::<f32>::from_host(stream, blocks, &[0, LONG as i32], &columns, &[1.0; LONG]).unwrap();
    let x = stream.clone_htod(&[2.0; LONG]).unwrap();
    let mut y = stream.clone_htod(&[f32::NAN]).unwrap();
    sparse.spmv(1.0, &a, &x, 0.0, &mut y).unwrap();
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [2.0 * LONG as f32]);
}
