//! Tests rocBLAS's general matrix products (single, batched and in mixed precision) against the products of [`Host`]
//! matrices.
//!
//! The `Rig` makes matrices of small integers, and uploads them with a random leading dimension. `assert_holds`
//! compares a result with the host's, to within rounding, and checks that its padding is unchanged. Sizes other than 0
//! and 1 are arbitrary.

use half::{bf16, f16};
use num_complex::Complex64 as Z;
use redroc::blas::{Gemm, GemmEx, MixedInput};
use redroc::matrix::Order::{ColMajor, RowMajor};

use crate::host::{Host, Op, STORAGE_ORDERS, Tested, Wide, pairs, ran, scalars};
use crate::rig::Rig;

/// Each row has m, n and k, and then the number of matrices in `a`, `b` and `c`.
const BATCHES: [[usize; 6]; 6] = [
    // No batch.
    [5, 3, 7, 1, 1, 1],
    // Every operand is a batch.
    [5, 7, 3, 3, 3, 3],
    // One `a` serves the whole batch.
    [3, 5, 9, 1, 2, 2],
    // One `b` serves the whole batch.
    [17, 8, 16, 2, 1, 2],
    // The sums have no terms, so `c` is only scaled.
    [3, 2, 0, 2, 2, 2],
    // The result is empty.
    [0, 2, 3, 1, 1, 1],
];

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(products_match_the_host, batches_match_the_host);

pub fn products_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    // `a` and `b` are stored with their operation applied. The routine applies it again, which undoes it.
    let check = |rig: &mut Rig, (m, n, k), (op_a, op_b), [order_a, order_b, order_c]: [_; 3]| {
        let host_a = rig.random::<T>(m, k);
        let host_b = rig.random::<T>(k, n);
        let host_c = rig.random::<T>(m, n);
        let a = rig.matrix::<T>(&host_a.op(op_a), order_a);
        let b = rig.matrix(&host_b.op(op_b), order_b);
        let mut c = rig.matrix(&host_c, order_c);
        // An operand in another order than `c` is passed transposed. For `Op::H` that would leave a conjugate without a
        // transpose, which rocBLAS lacks.
        let conjugates_across_orders = |op, order| op == Op::H && order != order_c;
        let refused =
            T::IS_COMPLEX && (conjugates_across_orders(op_a, order_a) || conjugates_across_orders(op_b, order_b));
        // `ran` asserts that redroc gave `Unsupported` if `refused`, and that the call succeeded otherwise.
        if ran(rig.blas.gemm(alpha, a.op(op_a), b.op(op_b), beta, c.get_mut()), refused) {
            c.assert_holds(&((&host_a * &host_b).times(alpha) + host_c.times(beta)));
        }
    };

    // Each storage order, with every pair of operations: none (`N`), the transpose (`T`) or its conjugate (`H`).
    for (ops, order) in pairs(pairs(Op::ALL, Op::ALL), STORAGE_ORDERS) {
        check(rig, (7, 5, 9), ops, [order; 3]);
    }
    let mixed_orders = [[RowMajor, ColMajor, ColMajor], [ColMajor, ColMajor, RowMajor]];
    for (ops, orders) in pairs([(Op::N, Op::T), (Op::N, Op::H)], mixed_orders) {
        check(rig, (3, 4, 5), ops, orders);
    }
    // Each size is (m, n, k): (33, 18, 21) is a larger product, (1, 1, 1) a single element, and the rest are empty.
    for size in [(33, 18, 21), (1, 1, 1), (0, 2, 3), (2, 0, 3), (2, 3, 0)] {
        check(rig, size, (Op::N, Op::N), [ColMajor; 3]);
    }

    // With a β of zero, `c` must not be read.
    let host_a = rig.random::<T>(3, 3);
    let poison = Host::new(3, 3, |_, _| Z::from(f64::NAN));
    let a = rig.matrix::<T>(&host_a, ColMajor);
    let mut c = rig.matrix(&poison, ColMajor);
    rig.blas.gemm(alpha, a.get(), a.get(), T::zeroed(), c.get_mut()).unwrap();
    c.assert_holds(&(&host_a * &host_a).times(alpha));
}

/// The product of each pair of matrices in two batches, whose matrices lie one below the other in `a`, `b` and the
/// result. An input of one matrix serves for the whole batch.
fn stacked_product(a: &Host, b: &Host, [m, n, k, count_a, count_b, count]: [usize; 6]) -> Host {
    Host::new(m * count, n, |i, j| {
        let member = i / m;
        // An input's count is 1 or the whole batch's, so the remainder is 0 for a shared matrix and `member` otherwise.
        let row_of_a = member % count_a * m + i % m;
        let first_row_of_b = member % count_b * k;
        (0..k).map(|l| a.at(row_of_a, l) * b.at(first_row_of_b + l, j)).sum()
    })
}

pub fn batches_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for (sizes @ [m, n, k, count_a, count_b, count], order) in pairs(BATCHES, STORAGE_ORDERS) {
        let host_a = rig.random::<T>(m * count_a, k);
        let host_b = rig.random::<T>(k * count_b, n);
        let host_c = rig.random::<T>(m * count, n);
        // `batch` cuts the stacked rows into this many matrices, and uploads them with a gap after each.
        let a = rig.batch::<T>(&host_a, count_a, ColMajor);
        let b = rig.batch(&host_b, count_b, order);
        let mut c = rig.batch(&host_c, count, order);
        rig.blas.gemm(alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
        c.assert_holds(&(stacked_product(&host_a, &host_b, sizes).times(alpha) + host_c.times(beta)));
    }
}

/// Checks `gemm_ex` with inputs of type `I` and an output of type `O`.
pub fn check_mixed_precision<I: MixedInput<O, Compute: Wide> + Wide, O: Wide>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<I::Compute>();
    for (sizes @ [m, n, k, count_a, count_b, count], order) in pairs(BATCHES, STORAGE_ORDERS) {
        let host_a = rig.random::<I>(m * count_a, k);
        let host_b = rig.random::<I>(k * count_b, n);
        let host_c = rig.random::<O>(m * count, n);
        let order_a = rig.pick(&STORAGE_ORDERS);
        let order_b = rig.pick(&STORAGE_ORDERS);
        let a = rig.batch::<I>(&host_a, count_a, order_a);
        let b = rig.batch::<I>(&host_b, count_b, order_b);
        let mut c = rig.batch::<O>(&host_c, count, order);
        rig.blas.gemm_ex(alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
        c.assert_holds(&(stacked_product(&host_a, &host_b, sizes).times(alpha) + host_c.times(beta)));
    }
}

#[test]
fn f16_products_match_the_host() {
    check_mixed_precision::<f16, f16>(&mut Rig::new());
    check_mixed_precision::<f16, f32>(&mut Rig::new());
}

#[test]
fn bf16_products_match_the_host() {
    check_mixed_precision::<bf16, bf16>(&mut Rig::new());
    check_mixed_precision::<bf16, f32>(&mut Rig::new());
}

#[test]
fn i8_products_match_the_host() {
    check_mixed_precision::<i8, i32>(&mut Rig::new());
}
