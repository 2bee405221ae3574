//! General products: plain, batched and in mixed precision.

use half::{bf16, f16};
use num_complex::Complex64 as Z;
use redroc::blas::{Gemm, GemmEx, MixedInput};
use redroc::matrix::Order::{ColMajor, RowMajor};

use crate::host::{Host, Number, ORDERS, Op, Rig, Tested, pairs, ran, scalars};

/// m, n and k, then the sizes of the batches `a`, `b` and `c`.
const BATCHES: [[usize; 6]; 6] = [
    [5, 3, 7, 1, 1, 1],
    [5, 7, 3, 3, 3, 3],
    [3, 5, 9, 1, 2, 2],
    [17, 8, 16, 2, 1, 2],
    [3, 2, 0, 2, 2, 2],
    [0, 2, 3, 1, 1, 1],
];

for_each_type!(products_match_the_host, batches_match_the_host);

pub fn products_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    let check = |rig: &mut Rig, (m, n, k), (op_a, op_b), [order_a, order_b, order_c]: [_; 3]| {
        let ha = rig.random::<T>(m, k);
        let hb = rig.random::<T>(k, n);
        let hc = rig.random::<T>(m, n);
        let a = rig.matrix::<T>(&ha.op(op_a), order_a);
        let b = rig.matrix(&hb.op(op_b), order_b);
        let mut c = rig.matrix(&hc, order_c);
        let refused = T::IS_COMPLEX && (op_a == Op::H && order_a != order_c || op_b == Op::H && order_b != order_c);
        if ran(rig.blas.gemm(alpha, a.op(op_a), b.op(op_b), beta, c.get_mut()), refused) {
            c.assert_holds(&((&ha * &hb).times(alpha) + hc.times(beta)));
        }
    };
    for (ops, order) in pairs(pairs(Op::ALL, Op::ALL), ORDERS) {
        check(rig, (7, 5, 9), ops, [order; 3]);
    }
    for (ops, orders) in
        pairs([(Op::N, Op::T), (Op::N, Op::H)], [[RowMajor, ColMajor, ColMajor], [ColMajor, ColMajor, RowMajor]])
    {
        check(rig, (3, 4, 5), ops, orders);
    }
    for size in [(33, 18, 21), (1, 1, 1), (0, 2, 3), (2, 0, 3), (2, 3, 0)] {
        check(rig, size, (Op::N, Op::N), [ColMajor; 3]);
    }

    let ha = rig.random::<T>(3, 3);
    let poison = Host::new(3, 3, |_, _| Z::from(f64::NAN));
    let a = rig.matrix::<T>(&ha, ColMajor);
    let mut c = rig.matrix(&poison, ColMajor);
    rig.blas.gemm(alpha, a.get(), a.get(), T::zeroed(), c.get_mut()).unwrap();
    c.assert_holds(&(&ha * &ha).times(alpha));
}

/// The products of stacked matrices, stacked. An input of one matrix serves for all.
fn stacked_product(a: &Host, b: &Host, [m, n, k, count_a, count_b, count]: [usize; 6]) -> Host {
    Host::new(m * count, n, |i, j| {
        (0..k).map(|l| a.at(i / m % count_a * m + i % m, l) * b.at(i / m % count_b * k + l, j)).sum()
    })
}

pub fn batches_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for (sizes @ [m, n, k, count_a, count_b, count], order) in pairs(BATCHES, ORDERS) {
        let ha = rig.random::<T>(m * count_a, k);
        let hb = rig.random::<T>(k * count_b, n);
        let hc = rig.random::<T>(m * count, n);
        let a = rig.batch::<T>(&ha, count_a, ColMajor);
        let b = rig.batch(&hb, count_b, order);
        let mut c = rig.batch(&hc, count, order);
        rig.blas.gemm(alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
        c.assert_holds(&(stacked_product(&ha, &hb, sizes).times(alpha) + hc.times(beta)));
    }
}

pub fn mixed<I: MixedInput<O, Compute: Number> + Number, O: Number>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<I::Compute>();
    for (sizes @ [m, n, k, count_a, count_b, count], order) in pairs(BATCHES, ORDERS) {
        let ha = rig.random::<I>(m * count_a, k);
        let hb = rig.random::<I>(k * count_b, n);
        let hc = rig.random::<O>(m * count, n);
        let order_a = rig.pick(&ORDERS);
        let order_b = rig.pick(&ORDERS);
        let a = rig.batch::<I>(&ha, count_a, order_a);
        let b = rig.batch::<I>(&hb, count_b, order_b);
        let mut c = rig.batch::<O>(&hc, count, order);
        rig.blas.gemm_ex(alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
        c.assert_holds(&(stacked_product(&ha, &hb, sizes).times(alpha) + hc.times(beta)));
    }
}

#[test]
fn f16_products_match_the_host() {
    mixed::<f16, f16>(&mut Rig::new());
    mixed::<f16, f32>(&mut Rig::new());
}

#[test]
fn bf16_products_match_the_host() {
    mixed::<bf16, bf16>(&mut Rig::new());
    mixed::<bf16, f32>(&mut Rig::new());
}

#[test]
fn i8_products_match_the_host() {
    mixed::<i8, i32>(&mut Rig::new());
}
