//! Sums, and products with a symmetric or triangular matrix.

use redroc::blas::{Diagonal, Geam, Hemm, Her2k, Herk, Side, Symm, Syr2k, Syrk, Trmm, Trsm};

use crate::host::Storage::Full;
use crate::host::{FILLS, Host, ORDERS, Op, Rig, Tested, pairs, ran, scalars};

const SIDES: [Side; 2] = [Side::Left, Side::Right];

for_each_type!(
    sums_match_the_host,
    symmetric_products_match_the_host,
    symmetric_updates_match_the_host,
    triangular_products_and_solves_match_the_host,
);

/// Mostly odd sizes, and now and then an empty one.
fn shape(case: usize) -> (usize, usize) {
    [(7, 5), (3, 9), (0, 2), (5, 7), (9, 1), (7, 3), (3, 0)][case % 7]
}

fn product(side: Side, a: &Host, b: &Host) -> Host {
    if side == Side::Left { a * b } else { b * a }
}

pub fn sums_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for (case, (op, (order_a, order_c))) in pairs(Op::ALL, pairs(ORDERS, ORDERS)).into_iter().enumerate() {
        let (m, n) = shape(case);
        let order_b = rig.pick(&ORDERS);
        let ha = rig.random::<T>(m, n);
        let hb = rig.random::<T>(m, n);
        let hc = rig.random::<T>(m, n);
        let a = rig.matrix::<T>(&ha.op(op), order_a);
        let b = rig.matrix(&hb, order_b);
        let mut c = rig.matrix(&hc, order_c);
        if ran(
            rig.blas.geam(alpha, a.op(op), beta, b.get(), c.get_mut()),
            T::IS_COMPLEX && op == Op::H && order_a != order_c,
        ) {
            c.assert_holds(&(ha.times(alpha) + hb.times(beta)));
        }
    }
}

pub fn symmetric_products_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for (case, ((side, fill), (order_a, order))) in
        pairs(pairs(SIDES, FILLS), pairs(ORDERS, ORDERS)).into_iter().enumerate()
    {
        let (m, n) = shape(case);
        let size = if side == Side::Left { m } else { n };
        let half = rig.random::<T>(size, size);
        let hb = rig.random::<T>(m, n);
        let hc = rig.random::<T>(m, n);
        let ha = half.t() + half.clone();
        let a = rig.triangle::<T>(&ha, Full, fill, order_a);
        let b = rig.matrix(&hb, order);
        let mut c = rig.matrix(&hc, order);
        rig.blas.symm(side, alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
        c.assert_holds(&(product(side, &ha, &hb).times(alpha) + hc.times(beta)));
        let ha = half.h() + half;
        let a = rig.triangle::<T>(&ha, Full, fill, order_a);
        let mut c = rig.matrix(&hc, order);
        if ran(rig.blas.hemm(side, alpha, a.get(), b.get(), beta, c.get_mut()), T::IS_COMPLEX && order_a != order) {
            c.assert_holds(&(product(side, &ha, &hb).times(alpha) + hc.times(beta)));
        }
    }
}

pub fn symmetric_updates_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    let (real_alpha, real_beta) = scalars::<T::Real>();
    for (case, ((op, fill), (order, order_c))) in
        pairs(pairs([Op::N, Op::H], FILLS), pairs(ORDERS, ORDERS)).into_iter().enumerate()
    {
        let (n, k) = shape(case);
        let half = rig.random::<T>(n, n);
        let ha = rig.random::<T>(n, k);
        let hb = rig.random::<T>(n, k);
        let hc = half.t() + half.clone();
        let a = rig.matrix::<T>(&ha, order);
        let b = rig.matrix(&hb, order);
        let mut c = rig.triangle(&hc, Full, fill, order_c);
        rig.blas.syrk(alpha, a.get(), beta, c.get_mut()).unwrap();
        let hc = (&ha * &ha.t()).times(alpha) + hc.times(beta);
        c.assert_holds(&hc);
        rig.blas.syr2k(alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
        c.assert_holds(&((&ha * &hb.t() + &hb * &ha.t()).times(alpha) + hc.times(beta)));

        let hc = half.h() + half;
        let refused = T::IS_COMPLEX && order != order_c;
        let a = rig.matrix::<T>(&ha.op(op), order);
        let b = rig.matrix(&hb.op(op), order);
        let mut c = rig.triangle(&hc, Full, fill, order_c);
        let once = (&ha * &ha.h()).times(real_alpha) + hc.times(real_beta);
        if ran(rig.blas.herk(real_alpha, a.op(op), real_beta, c.get_mut()), refused) {
            c.assert_holds(&once);
        }
        if ran(rig.blas.her2k(alpha, a.op(op), b.op(op), real_beta, c.get_mut()), refused) {
            let update = (&ha * &hb.h()).times(alpha) + (&hb * &ha.h()).times(alpha.wide().conj());
            c.assert_holds(&(update + once.times(real_beta)));
        }
    }
}

pub fn triangular_products_and_solves_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for (case, ((side, op), (order_a, order))) in
        pairs(pairs(SIDES, Op::ALL), pairs(ORDERS, ORDERS)).into_iter().enumerate()
    {
        let (m, n) = shape(case);
        let fill = rig.pick(&FILLS);
        let diagonal = rig.pick(&[Diagonal::NonUnit, Diagonal::Unit]);
        let size = if side == Side::Left { m } else { n };
        let ha = rig.triangular::<T>(size, fill, size);
        let hb = rig.random::<T>(m, n);
        let hc = rig.random::<T>(m, n);
        let a = rig.triangle::<T>(&ha, Full, fill, order_a);
        let b = rig.matrix(&hb, order);
        let mut c = rig.matrix(&hc, order);
        let refused = T::IS_COMPLEX && op == Op::H && order_a != order;
        if ran(rig.blas.trmm(side, alpha, a.op(op), diagonal, b.get(), c.get_mut()), refused) {
            c.assert_holds(&product(side, &ha.with_diagonal(diagonal).op(op), &hb).times(alpha));
        }
        if ran(rig.blas.trsm(side, beta, a.op(op), diagonal, c.get_mut()), refused) {
            c.assert_holds(&hb.times(alpha).times(beta));
        }
    }
}
