//! Routines on a matrix and vectors.

use redroc::blas::{Banded, Diagonal, Gbmv, Gemv, Ger, Hemv, Her, Her2, Symv, Syr, Syr2, Trmv, Trsv};
use redroc::matrix::Order::RowMajor;

use crate::host::{FILLS, Number, ORDERS, Op, Rig, Storage, Tested, pairs, ran, scalars};

const SHAPES: [(usize, usize); 4] = [(7, 13), (11, 1), (0, 3), (3, 0)];
const SIZES: [usize; 2] = [0, 11];
const STORAGES: [Storage; 4] = [Storage::Full, Storage::Banded(2), Storage::Banded(12), Storage::Packed];

for_each_type!(
    general_products_match_the_host,
    general_updates_match_the_host,
    symmetric_products_match_the_host,
    symmetric_updates_match_the_host,
    triangular_products_and_solves_match_the_host,
);

fn width(storage: Storage, n: usize) -> usize {
    if let Storage::Banded(k) = storage { k } else { n }
}

pub fn general_products_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for ((rows, cols), (order, op)) in pairs(SHAPES, pairs(ORDERS, Op::ALL)) {
        let refused = T::IS_COMPLEX && order == RowMajor && op == Op::H;
        let ha = rig.random::<T>(rows, cols);
        let (m, n) = op.pick((rows, cols), (cols, rows), (cols, rows));
        let hx = rig.random::<T>(n, 1);
        let hy = rig.random::<T>(m, 1);
        let a = rig.matrix::<T>(&ha, order);
        let x = rig.vector(&hx);
        let mut y = rig.vector(&hy);
        if ran(rig.blas.gemv(alpha, a.op(op), x.get(), beta, y.get_mut()), refused) {
            y.assert_holds(&((&ha.op(op) * &hx).times(alpha) + hy.times(beta)));
        }
        let a = rig.banded::<T>(&ha, (1, 3), order);
        let mut y = rig.vector(&hy);
        let a = Banded::new(&a.buffer, a.shape).unwrap();
        if ran(rig.blas.gbmv(alpha, op.pick(a, a.t(), a.h()), x.get(), beta, y.get_mut()), refused) {
            y.assert_holds(&((&ha.band(1, 3).op(op) * &hx).times(alpha) + hy.times(beta)));
        }
    }
}

pub fn general_updates_match_the_host<T: Tested>(rig: &mut Rig) {
    let alpha = scalars::<T>().0;
    for ((m, n), order) in pairs(SHAPES, ORDERS) {
        let ha = rig.random::<T>(m, n);
        let hx = rig.random::<T>(m, 1);
        let hy = rig.random::<T>(n, 1);
        let mut a = rig.matrix::<T>(&ha, order);
        let x = rig.vector(&hx);
        let y = rig.vector(&hy);
        rig.blas.ger(alpha, x.get(), y.get(), a.get_mut()).unwrap();
        let ha = (&hx * &hy.t()).times(alpha) + ha;
        a.assert_holds(&ha);
        if ran(rig.blas.gerc(alpha, x.get(), y.get(), a.get_mut()), T::IS_COMPLEX && order == RowMajor) {
            a.assert_holds(&((&hx * &hy.h()).times(alpha) + ha));
        }
    }
}

pub fn symmetric_products_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for ((n, storage), (fill, order)) in pairs(pairs(SIZES, STORAGES), pairs(FILLS, ORDERS)) {
        let half = rig.random::<T>(n, n).band(width(storage, n), width(storage, n));
        let hx = rig.random::<T>(n, 1);
        let hy = rig.random::<T>(n, 1);
        let ha = half.t() + half.clone();
        let a = rig.triangle::<T>(&ha, storage, fill, order);
        let x = rig.vector(&hx);
        let mut y = rig.vector(&hy);
        if ran(rig.blas.symv(alpha, a.get(), x.get(), beta, y.get_mut()), T::IS_COMPLEX && storage != Storage::Full) {
            y.assert_holds(&((&ha * &hx).times(alpha) + hy.times(beta)));
        }
        let ha = half.h() + half;
        let a = rig.triangle::<T>(&ha, storage, fill, order);
        let mut y = rig.vector(&hy);
        if ran(rig.blas.hemv(alpha, a.get(), x.get(), beta, y.get_mut()), T::IS_COMPLEX && order == RowMajor) {
            y.assert_holds(&((&ha * &hx).times(alpha) + hy.times(beta)));
        }
    }
}

pub fn symmetric_updates_match_the_host<T: Tested>(rig: &mut Rig) {
    let alpha = scalars::<T>().0;
    let real = scalars::<T::Real>().1;
    for ((n, storage), (fill, order)) in pairs(pairs(SIZES, [Storage::Full, Storage::Packed]), pairs(FILLS, ORDERS)) {
        let half = rig.random::<T>(n, n);
        let hx = rig.random::<T>(n, 1);
        let hy = rig.random::<T>(n, 1);
        let ha = half.t() + half.clone();
        let mut a = rig.triangle::<T>(&ha, storage, fill, order);
        let x = rig.vector(&hx);
        let y = rig.vector(&hy);
        rig.blas.syr(alpha, x.get(), a.get_mut()).unwrap();
        let ha = (&hx * &hx.t()).times(alpha) + ha;
        a.assert_holds(&ha);
        if ran(rig.blas.syr2(alpha, x.get(), y.get(), a.get_mut()), T::IS_COMPLEX && storage == Storage::Packed) {
            a.assert_holds(&((&hx * &hy.t() + &hy * &hx.t()).times(alpha) + ha));
        }

        let ha = half.h() + half;
        let refused = T::IS_COMPLEX && order == RowMajor;
        let mut a = rig.triangle::<T>(&ha, storage, fill, order);
        let once = (&hx * &hx.h()).times(real) + ha;
        if ran(rig.blas.her(real, x.get(), a.get_mut()), refused) {
            a.assert_holds(&once);
        }
        if ran(rig.blas.her2(alpha, x.get(), y.get(), a.get_mut()), refused) {
            a.assert_holds(&((&hx * &hy.h()).times(alpha) + (&hy * &hx.h()).times(Number::wide(alpha).conj()) + once));
        }
    }
}

pub fn triangular_products_and_solves_match_the_host<T: Tested>(rig: &mut Rig) {
    for (case, ((storage, op), (fill, order))) in
        pairs(pairs(STORAGES, Op::ALL), pairs(FILLS, ORDERS)).into_iter().enumerate()
    {
        let n = if case % 11 == 0 { 0 } else { 11 };
        let diagonal = rig.pick(&[Diagonal::NonUnit, Diagonal::Unit]);
        let ha = rig.triangular::<T>(n, fill, width(storage, n));
        let hx = rig.random::<T>(n, 1);
        let a = rig.triangle::<T>(&ha, storage, fill, order);
        let mut x = rig.vector(&hx);
        let refused = T::IS_COMPLEX && order == RowMajor && op == Op::H;
        if ran(rig.blas.trmv(a.op(op), diagonal, x.get_mut()), refused) {
            x.assert_holds(&(&ha.with_diagonal(diagonal).op(op) * &hx));
        }
        ran(rig.blas.trsv(a.op(op), diagonal, x.get_mut()), refused);
        x.assert_holds(&hx);
    }
}
