//! Tests rocBLAS's level 2, the routines on a matrix and vectors, against plain loops on the host.
//!
//! Each runs in every storage, order and operation: none (`Op::N`), the transpose (`T`) or the conjugate transpose
//! (`H`). redroc must refuse a combination that rocBLAS cannot express. [`ran`] takes a call's result and whether that
//! refusal is expected, asserts so, and returns whether the call ran.
//!
//! rocBLAS is column-major, so a row-major matrix is passed as its transpose. For complex types that can leave a
//! conjugate without a transpose, which rocBLAS lacks. That is why the complex row-major cases that conjugate are
//! refused.
//!
//! The `Rig` makes host matrices of small integers, and uploads them with a random increment or leading dimension.
//! `assert_holds` compares the stored elements with the host's, to within rounding. The gaps, and all outside a stored
//! triangle or band, must be unchanged. Sizes other than 0 and 1 are arbitrary.

use redroc::blas::{Banded, Diagonal, Gbmv, Gemv, Ger, Hemv, Her, Her2, Symv, Syr, Syr2, Trmv, Trsv};
use redroc::matrix::Order::RowMajor;

use crate::host::{FILLS, Op, STORAGE_ORDERS, Tested, pairs, ran, scalars};
use crate::rig::{Rig, Storage};

/// The rows and columns of general matrices: wide, a single column, and empty in each direction.
const SHAPES: [(usize, usize); 4] = [(7, 13), (11, 1), (0, 3), (3, 0)];
/// The side lengths of symmetric and Hermitian matrices.
const SIZES: [usize; 2] = [0, 11];
/// Ways to store a triangle. A band has this many diagonals beside the main one, so the second is wider than the
/// matrices.
const STORAGES: [Storage; 4] = [Storage::Full, Storage::Banded(2), Storage::Banded(12), Storage::Packed];

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(
    general_products_match_the_host,
    general_updates_match_the_host,
    symmetric_products_match_the_host,
    symmetric_updates_match_the_host,
    triangular_products_and_solves_match_the_host,
);

pub fn general_products_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for ((rows, cols), (order, op)) in pairs(SHAPES, pairs(STORAGE_ORDERS, Op::ALL)) {
        let refused = T::IS_COMPLEX && order == RowMajor && op == Op::H;
        let host_a = rig.random::<T>(rows, cols);
        // The size after the operation: `pick` takes a value for each of `N`, `T` and `H`.
        let (m, n) = op.pick((rows, cols), (cols, rows), (cols, rows));
        let host_x = rig.random::<T>(n, 1);
        let host_y = rig.random::<T>(m, 1);
        let a = rig.matrix::<T>(&host_a, order);
        let x = rig.vector(&host_x);
        let mut y = rig.vector(&host_y);
        if ran(rig.blas.gemv(alpha, a.op(op), x.get(), beta, y.get_mut()), refused) {
            y.assert_holds(&((&host_a.op(op) * &host_x).times(alpha) + host_y.times(beta)));
        }

        // One diagonal below the main one, and three above it.
        let a = rig.banded::<T>(&host_a, (1, 3), order);
        let mut y = rig.vector(&host_y);
        let a = Banded::new(&a.buffer, a.shape).unwrap();
        if ran(rig.blas.gbmv(alpha, op.pick(a, a.t(), a.h()), x.get(), beta, y.get_mut()), refused) {
            y.assert_holds(&((&host_a.band(1, 3).op(op) * &host_x).times(alpha) + host_y.times(beta)));
        }
    }
}

pub fn general_updates_match_the_host<T: Tested>(rig: &mut Rig) {
    let alpha = scalars::<T>().0;
    for ((m, n), order) in pairs(SHAPES, STORAGE_ORDERS) {
        let host_a = rig.random::<T>(m, n);
        let host_x = rig.random::<T>(m, 1);
        let host_y = rig.random::<T>(n, 1);
        let mut a = rig.matrix::<T>(&host_a, order);
        let x = rig.vector(&host_x);
        let y = rig.vector(&host_y);
        rig.blas.ger(alpha, x.get(), y.get(), a.get_mut()).unwrap();
        let host_a = (&host_x * &host_y.t()).times(alpha) + host_a;
        a.assert_holds(&host_a);
        if ran(rig.blas.gerc(alpha, x.get(), y.get(), a.get_mut()), T::IS_COMPLEX && order == RowMajor) {
            a.assert_holds(&((&host_x * &host_y.h()).times(alpha) + host_a));
        }
    }
}

pub fn symmetric_products_match_the_host<T: Tested>(rig: &mut Rig) {
    let (alpha, beta) = scalars::<T>();
    for ((n, storage), (fill, order)) in pairs(pairs(SIZES, STORAGES), pairs(FILLS, STORAGE_ORDERS)) {
        // Elements outside the storage's band are zeroed. Adding the transpose then makes the matrix symmetric, and
        // adding the conjugate transpose makes it Hermitian.
        let general = rig.random::<T>(n, n).band(storage.width(n), storage.width(n));
        let host_x = rig.random::<T>(n, 1);
        let host_y = rig.random::<T>(n, 1);
        let host_a = general.t() + general.clone();
        let a = rig.triangle::<T>(&host_a, storage, fill, order);
        let x = rig.vector(&host_x);
        let mut y = rig.vector(&host_y);
        // rocBLAS has no banded or packed form of a complex `symv`.
        if ran(rig.blas.symv(alpha, a.get(), x.get(), beta, y.get_mut()), T::IS_COMPLEX && storage != Storage::Full) {
            y.assert_holds(&((&host_a * &host_x).times(alpha) + host_y.times(beta)));
        }

        let host_a = general.h() + general;
        let a = rig.triangle::<T>(&host_a, storage, fill, order);
        let mut y = rig.vector(&host_y);
        if ran(rig.blas.hemv(alpha, a.get(), x.get(), beta, y.get_mut()), T::IS_COMPLEX && order == RowMajor) {
            y.assert_holds(&((&host_a * &host_x).times(alpha) + host_y.times(beta)));
        }
    }
}

pub fn symmetric_updates_match_the_host<T: Tested>(rig: &mut Rig) {
    let alpha = scalars::<T>().0;
    // An arbitrary real factor, since the α of `her` must be real.
    let real = scalars::<T::Real>().1;
    for ((n, storage), (fill, order)) in
        pairs(pairs(SIZES, [Storage::Full, Storage::Packed]), pairs(FILLS, STORAGE_ORDERS))
    {
        let general = rig.random::<T>(n, n);
        let host_x = rig.random::<T>(n, 1);
        let host_y = rig.random::<T>(n, 1);
        let host_a = general.t() + general.clone();
        let mut a = rig.triangle::<T>(&host_a, storage, fill, order);
        let x = rig.vector(&host_x);
        let y = rig.vector(&host_y);
        rig.blas.syr(alpha, x.get(), a.get_mut()).unwrap();
        let host_a = (&host_x * &host_x.t()).times(alpha) + host_a;
        a.assert_holds(&host_a);
        // rocBLAS has no packed form of a complex `syr2`.
        if ran(rig.blas.syr2(alpha, x.get(), y.get(), a.get_mut()), T::IS_COMPLEX && storage == Storage::Packed) {
            a.assert_holds(&((&host_x * &host_y.t() + &host_y * &host_x.t()).times(alpha) + host_a));
        }

        let host_a = general.h() + general;
        let refused = T::IS_COMPLEX && order == RowMajor;
        let mut a = rig.triangle::<T>(&host_a, storage, fill, order);
        let after_her = (&host_x * &host_x.h()).times(real) + host_a;
        if ran(rig.blas.her(real, x.get(), a.get_mut()), refused) {
            a.assert_holds(&after_her);
        }
        if ran(rig.blas.her2(alpha, x.get(), y.get(), a.get_mut()), refused) {
            let update = (&host_x * &host_y.h()).times(alpha) + (&host_y * &host_x.h()).times(alpha.wide().conj());
            a.assert_holds(&(update + after_her));
        }
    }
}

pub fn triangular_products_and_solves_match_the_host<T: Tested>(rig: &mut Rig) {
    let cases = pairs(pairs(STORAGES, Op::ALL), pairs(FILLS, STORAGE_ORDERS));
    for (case, ((storage, op), (fill, order))) in cases.into_iter().enumerate() {
        // Every eleventh case is empty. That period shares no factor with the lists' lengths, so it meets varied
        // options.
        let n = if case % 11 == 0 { 0 } else { 11 };
        let diagonal = rig.pick(&[Diagonal::NonUnit, Diagonal::Unit]);
        // A well-conditioned matrix, with only as many diagonals as the storage holds.
        let host_a = rig.triangular::<T>(n, fill, storage.width(n));
        let host_x = rig.random::<T>(n, 1);
        let a = rig.triangle::<T>(&host_a, storage, fill, order);
        let mut x = rig.vector(&host_x);
        let refused = T::IS_COMPLEX && order == RowMajor && op == Op::H;
        if ran(rig.blas.trmv(a.op(op), diagonal, x.get_mut()), refused) {
            x.assert_holds(&(&host_a.with_diagonal(diagonal).op(op) * &host_x));
        }

        // The solve undoes the product. If both are refused, `x` is unchanged too.
        ran(rig.blas.trsv(a.op(op), diagonal, x.get_mut()), refused);
        x.assert_holds(&host_x);
    }
}
