//! Tests rocBLAS's level 3 other than `gemm` against plain loops on the host: sums, and products with a symmetric or
//! triangular matrix.
//!
//! An operand in another storage order than the output is passed transposed. For complex types that can leave a
//! conjugate without a transpose (as with `Op::H`, the conjugate transpose), which rocBLAS cannot express, so redroc
//! must refuse it. [`ran`] takes a call's result and whether that refusal is expected, asserts so, and returns whether
//! the call ran.
//!
//! The `Rig` makes host matrices of small integers, and uploads them with a random leading dimension. `assert_holds`
//! compares the stored elements with the host's, to within rounding. The gaps, and all outside a stored triangle, must
//! be unchanged.

use redroc::blas::{Diagonal, Geam, Hemm, Her2k, Herk, Side, Symm, Syr2k, Syrk, Trmm, Trsm};

use crate::host::{FILLS, Host, Op, STORAGE_ORDERS, Tested, pairs, ran, scalars};
use crate::rig::Rig;
use crate::rig::Storage::Full;

const SIDES: [Side; 2] = [Side::Left, Side::Right];

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(
    sums_match_the_host,
    symmetric_products_match_the_host,
    symmetric_updates_match_the_host,
    triangular_products_and_solves_match_the_host,
);

/// The rows and columns for the case with this number. The cases cycle through seven arbitrary shapes, of which two are
/// empty and one is a single column.
fn shape(case: usize) -> (usize, usize) {
    [(7, 5), (3, 9), (0, 2), (5, 7), (9, 1), (7, 3), (3, 0)][case % 7]
}

/// `b` multiplied by `a`, with `a` on the given side.
fn product(side: Side, a: &Host, b: &Host) -> Host {
    if side == Side::Left { a * b } else { b * a }
}

pub fn sums_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    let cases = pairs(Op::ALL, pairs(STORAGE_ORDERS, STORAGE_ORDERS));
    for (case, (op, (order_a, order_c))) in cases.into_iter().enumerate() {
        let (m, n) = shape(case);
        let order_b = rig.pick(&STORAGE_ORDERS);
        let host_a = rig.random::<T>(m, n);
        let host_b = rig.random::<T>(m, n);
        let host_c = rig.random::<T>(m, n);
        // `a` is stored with the operation applied. `geam` applies it again, which gives `host_a` back.
        let a = rig.matrix::<T>(&host_a.op(op), order_a);
        let b = rig.matrix(&host_b, order_b);
        let mut c = rig.matrix(&host_c, order_c);
        let refused = T::IS_COMPLEX && op == Op::H && order_a != order_c;
        if ran(rig.blas.geam(alpha, a.op(op), beta, b.get(), c.get_mut()), refused) {
            c.assert_holds(&(host_a.times(alpha) + host_b.times(beta)));
        }
    }
}

pub fn symmetric_products_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    let cases = pairs(pairs(SIDES, FILLS), pairs(STORAGE_ORDERS, STORAGE_ORDERS));
    for (case, ((side, fill), (order_a, order))) in cases.into_iter().enumerate() {
        let (m, n) = shape(case);
        let size = if side == Side::Left { m } else { n };
        let general = rig.random::<T>(size, size);
        let host_b = rig.random::<T>(m, n);
        let host_c = rig.random::<T>(m, n);
        let host_a = general.t() + general.clone();
        let a = rig.triangle::<T>(&host_a, Full, fill, order_a);
        let b = rig.matrix(&host_b, order);
        let mut c = rig.matrix(&host_c, order);
        rig.blas.symm(side, alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
        c.assert_holds(&(product(side, &host_a, &host_b).times(alpha) + host_c.times(beta)));

        let host_a = general.h() + general;
        let a = rig.triangle::<T>(&host_a, Full, fill, order_a);
        let mut c = rig.matrix(&host_c, order);
        if ran(rig.blas.hemm(side, alpha, a.get(), b.get(), beta, c.get_mut()), T::IS_COMPLEX && order_a != order) {
            c.assert_holds(&(product(side, &host_a, &host_b).times(alpha) + host_c.times(beta)));
        }
    }
}

pub fn symmetric_updates_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    let (real_alpha, real_beta) = scalars::<T::Real>();
    let cases = pairs(pairs([Op::N, Op::H], FILLS), pairs(STORAGE_ORDERS, STORAGE_ORDERS));
    for (case, ((op, fill), (order, order_c))) in cases.into_iter().enumerate() {
        let (n, k) = shape(case);
        let general = rig.random::<T>(n, n);
        let host_a = rig.random::<T>(n, k);
        let host_b = rig.random::<T>(n, k);
        let host_c = general.t() + general.clone();
        let a = rig.matrix::<T>(&host_a, order);
        let b = rig.matrix(&host_b, order);
        let mut c = rig.triangle(&host_c, Full, fill, order_c);
        rig.blas.syrk(alpha, a.get(), beta, c.get_mut()).unwrap();
        let host_c = (&host_a * &host_a.t()).times(alpha) + host_c.times(beta);
        c.assert_holds(&host_c);
        rig.blas.syr2k(alpha, a.get(), b.get(), beta, c.get_mut()).unwrap();
        c.assert_holds(&((&host_a * &host_b.t() + &host_b * &host_a.t()).times(alpha) + host_c.times(beta)));

        let host_c = general.h() + general;
        let refused = T::IS_COMPLEX && order != order_c;
        // `a` and `b` are stored with the operation applied. The routines apply it again, which undoes it.
        let a = rig.matrix::<T>(&host_a.op(op), order);
        let b = rig.matrix(&host_b.op(op), order);
        let mut c = rig.triangle(&host_c, Full, fill, order_c);
        let after_herk = (&host_a * &host_a.h()).times(real_alpha) + host_c.times(real_beta);
        if ran(rig.blas.herk(real_alpha, a.op(op), real_beta, c.get_mut()), refused) {
            c.assert_holds(&after_herk);
        }
        if ran(rig.blas.her2k(alpha, a.op(op), b.op(op), real_beta, c.get_mut()), refused) {
            let update = (&host_a * &host_b.h()).times(alpha) + (&host_b * &host_a.h()).times(alpha.wide().conj());
            c.assert_holds(&(update + after_herk.times(real_beta)));
        }
    }
}

pub fn triangular_products_and_solves_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    let cases = pairs(pairs(SIDES, Op::ALL), pairs(STORAGE_ORDERS, STORAGE_ORDERS));
    for (case, ((side, op), (order_a, order))) in cases.into_iter().enumerate() {
        let (m, n) = shape(case);
        let fill = rig.pick(&FILLS);
        let diagonal = rig.pick(&[Diagonal::NonUnit, Diagonal::Unit]);
        let size = if side == Side::Left { m } else { n };
        // The matrix is well conditioned. The last argument counts its diagonals beside the main one.
        let host_a = rig.triangular::<T>(size, fill, size);
        let host_b = rig.random::<T>(m, n);
        let host_c = rig.random::<T>(m, n);
        let a = rig.triangle::<T>(&host_a, Full, fill, order_a);
        let b = rig.matrix(&host_b, order);
        let mut c = rig.matrix(&host_c, order);
        let refused = T::IS_COMPLEX && op == Op::H && order_a != order;
        if ran(rig.blas.trmm(side, alpha, a.op(op), diagonal, b.get(), c.get_mut()), refused) {
            c.assert_holds(&product(side, &host_a.with_diagonal(diagonal).op(op), &host_b).times(alpha));
        }
        // The solve undoes the product with `a`, and leaves both routines' factors: α from `trmm`, and β from `trsm`.
        if ran(rig.blas.trsm(side, beta, a.op(op), diagonal, c.get_mut()), refused) {
            c.assert_holds(&host_b.times(alpha).times(beta));
        }
    }
}
