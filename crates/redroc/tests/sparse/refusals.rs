//! Tests that rocSPARSE's safe API refuses wrong structures and shapes, with a message that names the call, the
//! argument and the position.

use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc::sparse::{Blocks, Bsr, Coo, Csc, Csr, Diagonal, Fill};
use redroc_tests::assert_refused;

use crate::rig::Rig;

#[test]
fn bad_structures_are_refused_with_the_position() {
    let stream = &Rig::new().stream;
    // A 3×4 matrix with three values. Each call gives its row offsets and its columns.
    let csr = |offsets: &[i32], cols: &[i32]| Csr::from_host(stream, (3, 4), offsets, cols, &[1.0f32; 3]);
    assert_refused(csr(&[0, 1, 3], &[0, 1, 2]), &["`outer` has 3", "call for 4"]);
    assert_refused(csr(&[0, 1, 2, 2], &[0, 1]), &["`values` has 3", "call for 2"]);
    assert_refused(csr(&[1, 2, 3, 4], &[0, 1, 2]), &["row offset at position 0 is 1", "must be 0"]);
    assert_refused(csr(&[0, 2, 1, 3], &[0, 1, 2]), &["row offset at position 2 is 1", "decrease"]);
    assert_refused(csr(&[0, 9, 9, 3], &[0, 1, 2]), &["row offset at position 1 is 9", "indices, 3"]);
    assert_refused(csr(&[0, 1, 2, 2], &[0, 1, 2]), &["row offset at position 3 is 2", "indices, 3"]);
    assert_refused(csr(&[0, 1, 2, 3], &[0, 4, 2]), &["column index at position 1 is 4", "4 columns"]);
    assert_refused(csr(&[0, 1, 2, 3], &[0, 1, -1]), &["column index at position 2 is -1"]);
    assert_refused(csr(&[0, 1, 1, 3], &[0, 2, 1]), &["position 2 (row 2, column 1) is unsorted", "from_unsorted_host"]);
    assert_refused(csr(&[0, 2, 3, 3], &[1, 1, 1]), &["position 1 (row 0, column 1) is a duplicate"]);

    let one = &[1.0f64];
    assert_refused(Csc::<_>::from_host(stream, (3, 1), &[0, 1], &[3], one), &["row index at position 0", "3 rows"]);
    assert_refused(Coo::<_, i64>::from_host(stream, (3, 1), &[1 << 32], &[0], one), &["row index", "4294967296"]);
    assert_refused(Coo::<_>::from_host(stream, (usize::MAX, 1), &[0], &[0], one), &["rows are too many"]);
    let blocks = Blocks { block_rows: 1, block_cols: 2, size: 2, order: Order::RowMajor };
    // One stored block, in the block column `col`.
    let bsr = |blocks, col, values: &[f32]| Bsr::<_>::from_host(stream, blocks, &[0, 1], &[col], values);
    assert_refused(bsr(blocks, 2, &[0.0; 4]), &["block column index at position 0 is 2"]);
    assert_refused(bsr(blocks, 1, &[0.0; 3]), &["`values` has 3", "call for 4"]);
    assert_refused(bsr(Blocks { size: 0, ..blocks }, 1, &[]), &["block size", "zero"]);
    assert_refused(bsr(Blocks { size: usize::MAX, ..blocks }, 1, &[]), &["rows in a block are too many"]);
}

#[test]
fn bad_shapes_are_refused_with_the_call_and_the_argument() {
    let mut rig = Rig::new();
    // A 2×3 matrix, and a 2×2 one that can be factored. The density of 1 stores every element.
    let host = rig.random::<f32>(2, 3, 1.0);
    let square = rig.dominant::<f32>(2, 1.0);
    let mut a = rig.csr::<f32, i32>(&host);
    let square = rig.csr::<f32, i32>(&square);
    let Rig { sparse, stream, .. } = &rig;
    let zeros = |len| stream.alloc_zeros::<f32>(len).unwrap();
    let input = zeros(9);
    let mut output = zeros(9);
    let dense = |rows, cols| Matrix::new(&input, Layout::col_major(rows, cols)).unwrap();
    let mut c = MatrixMut::new(&mut output, Layout::row_major(2, 2)).unwrap();

    assert_refused(a.with_values(zeros(5)), &["`values` has 5", "6"]);
    assert_refused(sparse.spmv(1.0, &a, &zeros(2), 0.0, &mut zeros(2)), &["spmv: `x` has 2", "3"]);
    assert_refused(sparse.spmv(1.0, a.t(), &zeros(2), 0.0, &mut zeros(2)), &["spmv: `y` has 2", "3"]);
    assert_refused(sparse.spmm(1.0, &a, dense(2, 2), 0.0, c.reborrow()), &["spmm: `b` is 2×2", "3×2"]);
    assert_refused(sparse.spmm(1.0, &a, dense(3, 3), 0.0, c.reborrow()), &["spmm: `c` is 2×2", "2×3"]);
    let batch = Matrix::new(&input, Layout::col_major(3, 2).batched(2, 0)).unwrap();
    assert_refused(sparse.spmm(1.0, &a, batch, 0.0, c.reborrow()), &["spmm: `b` must be one matrix"]);
    assert_refused(sparse.spgemm(1.0, &a, &square), &["spgemm: `b` is 2×2", "3×2"]);
    assert_refused(sparse.sddmm(1.0, dense(3, 1), dense(1, 3), 0.0, &mut a), &["sddmm: `a` is 3×1", "2×1"]);
    assert_refused(sparse.sddmm(1.0, dense(2, 1), dense(2, 3), 0.0, &mut a), &["sddmm: `b` is 2×3", "1×3"]);
    assert_refused(sparse.to_dense(&a, c), &["to_dense: `b` is 2×2", "2×3"]);
    assert_refused(sparse.dense_to_csr::<_, i32>(dense(0, usize::MAX)), &["dense_to_csr: `a`", "too many"]);
    assert_refused(sparse.to_bsr(&a, 2, Order::RowMajor), &["to_bsr: a 2×3 matrix does not divide"]);
    assert_refused(sparse.to_bsr(&a, 0, Order::RowMajor), &["to_bsr: the block size"]);
    assert_refused(sparse.ilu0(&a), &["ilu0: `a` must be square", "2×3"]);
    assert_refused(sparse.ic0(&a), &["ic0: `a` must be square"]);
    assert_refused(sparse.triangular(a, Fill::Lower, Diagonal::Unit), &["triangular: `a` must be square"]);

    let mut ilu0 = sparse.ilu0(&square).unwrap();
    let mut ic0 = sparse.ic0(&square).unwrap();
    let mut solver = sparse.triangular(square, Fill::Upper, Diagonal::NonUnit).unwrap();
    assert_refused(solver.solve(1.0, &zeros(1), &mut zeros(2)), &["solve: `b` has 1", "2"]);
    assert_refused(solver.solve_t(1.0, &zeros(2), &mut zeros(1)), &["solve_t: `x` has 1", "2"]);
    assert_refused(solver.set_values(&zeros(3)), &["set_values: `values` has 3", "4"]);
    assert_refused(ilu0.solve(&zeros(2), &mut zeros(3)), &["solve: `x` has 3", "2"]);
    assert_refused(ic0.solve(&zeros(3), &mut zeros(2)), &["solve: `b` has 3", "2"]);
    assert_refused(ilu0.refactor(&zeros(3)), &["refactor: `values` has 3", "4"]);
    assert_refused(ic0.refactor(&zeros(3)), &["refactor: `values` has 3", "4"]);
}

#[test]
fn a_product_whose_entries_overflow_its_index_type_is_refused() {
    let Rig { sparse, stream, .. } = &Rig::new();
    // A full column times a full row has n² entries, which is more than `i32::MAX`.
    let n = 50_000;
    let ones = vec![1.0f32; 50_000];
    let counting: Vec<i32> = (0..=n as i32).collect();
    let column = Csr::from_host(stream, (n, 1), &counting, &vec![0; n], &ones).unwrap();
    let row = Csr::from_host(stream, (1, n), &[0, n as i32], &counting[..n], &ones).unwrap();
    assert_refused(sparse.spgemm(1.0, &column, &row), &["spgemm", "2500000000 entries", "use `i64`"]);
}
