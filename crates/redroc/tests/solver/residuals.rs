//! Runs each family of rocSOLVER's routines on a batch of matrices, and checks every result against its definition. The
//! other modules choose the matrices and call these checks.
//!
//! A *member* is one matrix of a batch, `nrhs` is the number of right-hand sides, and Aᴴ (`h()`) is the conjugate
//! transpose of A. `rig.store` uploads a batch in a random layout whose gaps hold infinities. `members` downloads one,
//! and asserts that the gaps are unchanged.
//!
//! `assert_near::<T>` allows each element a small multiple of (rows + cols)·ε times the largest expected magnitude,
//! where ε is `T`'s machine epsilon. That is the usual form of a factorisation's error bound. A NaN or an infinity
//! fails.

use redroc::Result;
use redroc::blas::{Fill, Side};
use redroc::matrix::MatrixMut;
use redroc::solver::{Basis, EigenMethod, Lu};

use crate::host::{Host, Number};
use crate::rig::{Batch, Rig, download_reals, members};

/// Checks a routine that overwrites a random B with X. `undo` takes a member's index and its X, and must give back its
/// B.
fn check_in_place<T: Number>(
    rig: &mut Rig,
    [rows, cols, batch]: [usize; 3],
    routine: impl FnOnce(MatrixMut<T>) -> Result<()>,
    undo: impl Fn(usize, &Host) -> Host,
) {
    let b = rig.random::<T>(rows, cols, batch);
    let mut x = rig.store(&b);
    routine(x.get_mut()).unwrap();
    for (member, x) in x.members().iter().enumerate() {
        undo(member, x).assert_near::<T>(&b.members[member]);
    }
}

/// L times U must be A with its rows swapped as the pivots say. L has ones on its diagonal, which are not stored.
pub fn lu_rebuilds<T: Number>(a: &Batch, lu: &Lu<T>) {
    let m = a.rows;
    let n = a.cols;
    let k = a.rows.min(a.cols);
    let factors = members(lu.factors());
    let pivots = lu.pivots().unwrap();
    assert_eq!(pivots.len(), k * a.len());
    for (i, mut a) in a.members.iter().cloned().enumerate() {
        // `corner` is the top left block, and `triangle` keeps one triangle and puts the given value in the other.
        let l = factors[i].corner(m, k).triangle(Fill::Lower, 0.0).map(|i, j, x| if i == j { 1.0.into() } else { x });
        let u = factors[i].corner(k, n).triangle(Fill::Upper, 0.0);
        for row in 0..k {
            a.swap_rows(row, pivots[i * k + row]);
        }
        (&l * &u).assert_near::<T>(&a);
    }
}

/// Checks the factors and, if A is square, the solutions with A, Aᵀ and Aᴴ, and the inverse.
fn lu_rebuilds_and_solves<T: Number>(rig: &mut Rig, a: &Batch, lu: &Lu<T>, nrhs: usize) {
    lu_rebuilds(a, lu);
    let n = a.cols;
    if a.rows == n {
        let b_shape = [n, nrhs, a.len()];
        let a = &a.members;
        check_in_place(rig, b_shape, |b| lu.solve(b), |i, x| &a[i] * x);
        check_in_place(rig, b_shape, |b| lu.solve_t(b), |i, x| &a[i].t() * x);
        check_in_place(rig, b_shape, |b| lu.solve_h(b), |i, x| &a[i].h() * x);
        let inverses = members(&lu.inverse().unwrap());
        for (i, a) in a.iter().enumerate() {
            (a * &inverses[i]).assert_near::<T>(&Host::identity(n));
        }
    }
}

/// Checks LU with pivoting and the one-step `solve`, and that neither changes A.
pub fn lu<T: Number>(rig: &mut Rig, a: &Batch, nrhs: usize) {
    let solver = rig.solver.clone();
    let stored = rig.store::<T>(a);
    lu_rebuilds_and_solves(rig, a, &solver.lu(stored.get()).unwrap(), nrhs);
    if a.rows == a.cols {
        check_in_place(rig, [a.rows, nrhs, a.len()], |b| solver.solve(stored.get(), b), |i, x| &a.members[i] * x);
    }
    assert_eq!(stored.members(), a.members);
}

/// Checks LU without pivoting, whose pivots must swap no row.
pub fn lu_unpivoted<T: Number>(rig: &mut Rig, a: &Batch, nrhs: usize) {
    let stored = rig.store::<T>(a);
    let lu = rig.solver.lu_unpivoted(stored.get()).unwrap();
    // The members' pivots follow each other, min(rows, cols) for each, and every one must name its own row.
    assert!(lu.pivots().unwrap().into_iter().enumerate().all(|(i, pivot)| pivot == i % a.rows.min(a.cols)));
    lu_rebuilds_and_solves(rig, a, &lu, nrhs);
}

/// L times Lᴴ must be A, and both ways to solve must work. The triangle that must not be read is NaN.
pub fn cholesky<T: Number>(rig: &mut Rig, a: &Batch, fill: Fill, nrhs: usize) {
    let solver = rig.solver.clone();
    let stored = rig.store::<T>(&a.map(|a| a.triangle(fill, f64::NAN)));
    let cholesky = solver.cholesky(stored.get(), fill).unwrap();
    assert_eq!(cholesky.fill(), fill);
    let b_shape = [a.rows, nrhs, a.len()];
    let a = &a.members;
    let factors = members(cholesky.factor());
    for (i, a) in a.iter().enumerate() {
        assert_eq!(factors[i], factors[i].triangle(fill, 0.0));
        let l = if fill == Fill::Lower { factors[i].clone() } else { factors[i].h() };
        (&l * &l.h()).assert_near::<T>(a);
    }
    check_in_place(rig, b_shape, |b| cholesky.solve(b), |i, x| &a[i] * x);
    check_in_place(rig, b_shape, |b| solver.solve_positive_definite(stored.get(), fill, b), |i, x| &a[i] * x);
}

/// Q must be unitary, R upper triangular, and their product A. Q and Qᴴ are also applied from each side to a matrix
/// whose other dimension is `others`.
pub fn qr<T: Number>(rig: &mut Rig, a: &Batch, others: usize) {
    let stored = rig.store::<T>(a);
    let m = a.rows;
    let batch = a.len();
    let qr = rig.solver.qr(stored.get()).unwrap();
    let [thin, q] = [Basis::Thin, Basis::Full].map(|basis| members(&qr.q(basis).unwrap()));
    let r = members(&qr.r().unwrap());
    for (i, a) in a.members.iter().enumerate() {
        assert_eq!(r[i], r[i].triangle(Fill::Upper, 0.0));
        // QR is accurate in each column, however small that is beside the others.
        let product = &thin[i] * &r[i];
        for j in 0..a.cols {
            product.column(j).assert_near::<T>(&a.column(j));
        }
        q[i].corner(m, m.min(a.cols)).assert_near::<T>(&thin[i]);
        q[i].assert_orthonormal_columns::<T>();
    }

    check_in_place(rig, [m, others, batch], |c| qr.apply_q(Side::Left, c), |i, c| &q[i].h() * c);
    check_in_place(rig, [m, others, batch], |c| qr.apply_qh(Side::Left, c), |i, c| &q[i] * c);
    check_in_place(rig, [others, m, batch], |c| qr.apply_q(Side::Right, c), |i, c| c * &q[i].h());
    check_in_place(rig, [others, m, batch], |c| qr.apply_qh(Side::Right, c), |i, c| c * &q[i]);
}

/// For a wide A, X must be the solution of least norm. Otherwise it must satisfy the normal equations AᴴAX = AᴴB.
///
/// `a` is multiplied by `scale` on its way to the GPU, so X comes back divided by it.
pub fn least_squares<T: Number>(rig: &mut Rig, a: &Batch, nrhs: usize, scale: f64) {
    let stored = rig.store::<T>(&a.map(|a| a.times(scale)));
    let mut b = rig.random::<T>(a.rows, nrhs, a.len());
    if a.rows < a.cols {
        // The solution of least norm lies in the range of Aᴴ, so B is made from an X in that range.
        let least: Vec<_> = a.members.iter().zip(&b.members).map(|(a, y)| &a.h() * y).collect();
        b.members = a.members.iter().zip(&least).map(|(a, x)| a * x).collect();
        let b = rig.store(&b);
        let x = members(&rig.solver.least_squares(stored.get(), b.get()).unwrap());
        for (i, least) in least.iter().enumerate() {
            x[i].times(scale).assert_near::<T>(least);
        }
        return;
    }

    let stored_b = rig.store(&b);
    let by_factors = rig.solver.qr(stored.get()).unwrap().solve(stored_b.get());
    for x in [rig.solver.least_squares(stored.get(), stored_b.get()), by_factors] {
        let x = members(&x.unwrap());
        for (i, a) in a.members.iter().enumerate() {
            (&a.h() * &(a * &x[i].times(scale))).assert_near::<T>(&(&a.h() * &b.members[i]));
        }
    }
}

/// Q·B·Pᴴ must be A, where B is bidiagonal, and Q and P have orthonormal columns.
pub fn bidiagonal<T: Number>(rig: &mut Rig, a: &Batch) {
    let stored = rig.store::<T>(a);
    let k = a.rows.min(a.cols);
    let form = rig.solver.bidiagonal(stored.get()).unwrap();
    // `download_reals` gives a list of this length for each member.
    let diagonal = download_reals(form.diagonal(), k, a.len());
    let off_diagonal = download_reals(form.off_diagonal(), k.saturating_sub(1), a.len());
    let q = members(&form.q().unwrap());
    let ph = members(&form.ph().unwrap());
    for (i, a) in a.members.iter().enumerate() {
        let mut b = Host::diagonal(k, k, |row| diagonal[i][row]);
        for col in 1..k {
            b.set(col - 1, col, off_diagonal[i][col - 1]);
        }
        let b = if form.fill() == Fill::Upper { b } else { b.t() };
        (&(&q[i] * &b) * &ph[i]).assert_near::<T>(a);
        q[i].assert_orthonormal_columns::<T>();
        ph[i].h().assert_orthonormal_columns::<T>();
    }
}

/// V·Λ·Vᴴ must be A, with V unitary and the eigenvalues rising. The routine without vectors must give the same values.
pub fn eigen<T: Number>(rig: &mut Rig, a: &Batch, fill: Fill, method: EigenMethod) {
    let stored = rig.store::<T>(&a.map(|a| a.triangle(fill, f64::NAN)));
    let n = a.rows;
    let eigen = rig.solver.eigen(stored.get(), fill, method).unwrap();
    let values = download_reals(&eigen.values, n, a.len());
    let v = members(&eigen.vectors);
    let values_only = download_reals(&rig.solver.eigenvalues(stored.get(), fill).unwrap(), n, a.len());
    for (i, a) in a.members.iter().enumerate() {
        assert!(values[i].is_sorted());
        let lambda = Host::diagonal(n, n, |row| values[i][row]);
        (&(&v[i] * &lambda) * &v[i].h()).assert_near::<T>(a);
        v[i].assert_orthonormal_columns::<T>();
        Host::diagonal(n, n, |row| values_only[i][row]).assert_near::<T>(&lambda);
    }
}

/// U·Σ·Vᴴ must be A, with orthonormal U and V, and with values that fall and are not negative. The routine without
/// vectors must give the same values.
pub fn svd<T: Number>(rig: &mut Rig, a: &Batch, basis: Basis) {
    let stored = rig.store::<T>(a);
    let k = a.rows.min(a.cols);
    let svd = rig.solver.svd(stored.get(), basis).unwrap();
    let u = members(&svd.u);
    let values = download_reals(&svd.values, k, a.len());
    let vh = members(&svd.vh);
    let values_only = download_reals(&rig.solver.singular_values(stored.get()).unwrap(), k, a.len());
    let (rows, cols) = if basis == Basis::Full { (a.rows, a.cols) } else { (k, k) };
    for (i, a) in a.members.iter().enumerate() {
        assert!(values[i].iter().rev().is_sorted() && values[i].iter().all(|&value| value >= 0.0));
        let sigma = Host::diagonal(rows, cols, |row| values[i][row]);
        (&(&u[i] * &sigma) * &vh[i]).assert_near::<T>(a);
        u[i].assert_orthonormal_columns::<T>();
        vh[i].h().assert_orthonormal_columns::<T>();
        Host::diagonal(rows, cols, |row| values_only[i][row]).assert_near::<T>(&sigma);
    }
}
