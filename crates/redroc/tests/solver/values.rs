//! Tests every rocSOLVER routine in every type, on one small matrix and on a batch. The sizes are arbitrary, but cover
//! square, tall and wide.
//!
//! The checks of [`residuals`] upload a batch, call the routines, and panic unless the factors multiply back to the
//! matrix and any solutions satisfy their systems, to within rounding error. The whole number that follows a batch in
//! their calls is the number of right-hand sides. A *member* is one matrix of a batch.

use redroc::blas::Fill;
use redroc::solver::{Basis, EigenMethod};

use crate::host::{Host, Number};
use crate::residuals;
use crate::rig::Rig;

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(
    lu_rebuilds_solves_and_inverts,
    cholesky_rebuilds_and_solves,
    qr_rebuilds_and_applies_q,
    least_squares_are_least,
    the_bidiagonal_form_rebuilds,
    eigenpairs_rebuild,
    the_svd_rebuilds,
    very_small_and_large_members_are_as_accurate,
);

fn lu_rebuilds_solves_and_inverts<T: Number>(rig: &mut Rig) {
    for (m, n, batch) in [(5, 5, 1), (4, 4, 3), (5, 3, 2), (3, 4, 1)] {
        // A dominant diagonal needs no pivoting. `well_conditioned` shuffles such a matrix's rows, so that it does.
        let shuffled = rig.well_conditioned::<T>(m, n, batch);
        let dominant = rig.random::<T>(m, n, batch).map(Host::dominant);
        residuals::lu::<T>(rig, &shuffled, 2);
        residuals::lu_unpivoted::<T>(rig, &dominant, 3);
    }
}

fn cholesky_rebuilds_and_solves<T: Number>(rig: &mut Rig) {
    for (n, batch, fill) in [(5, 1, Fill::Lower), (3, 1, Fill::Upper), (4, 3, Fill::Upper), (3, 2, Fill::Lower)] {
        let a = rig.random::<T>(n, n, batch).map(|a| a.hermitian().dominant());
        residuals::cholesky::<T>(rig, &a, fill, 2);
    }
}

fn qr_rebuilds_and_applies_q<T: Number>(rig: &mut Rig) {
    for (m, n, batch) in [(5, 3, 1), (3, 4, 2)] {
        let a = rig.random::<T>(m, n, batch);
        residuals::qr::<T>(rig, &a, 2);
    }
}

fn least_squares_are_least<T: Number>(rig: &mut Rig) {
    for (m, n, batch) in [(5, 3, 1), (4, 2, 2), (2, 4, 1), (3, 4, 2)] {
        let a = rig.well_conditioned::<T>(m, n, batch);
        // The last argument scales the matrix.
        residuals::least_squares::<T>(rig, &a, 2, 1.0);
    }
}

fn the_bidiagonal_form_rebuilds<T: Number>(rig: &mut Rig) {
    for (m, n, batch) in [(5, 3, 1), (3, 4, 2)] {
        let a = rig.random::<T>(m, n, batch);
        residuals::bidiagonal::<T>(rig, &a);
    }
}

fn eigenpairs_rebuild<T: Number>(rig: &mut Rig) {
    for (method, fills) in [
        (EigenMethod::DivideAndConquer, [Fill::Upper, Fill::Lower]),
        (EigenMethod::QrIteration, [Fill::Lower, Fill::Upper]),
    ] {
        for (n, batch, fill) in [(4, 1, fills[0]), (3, 2, fills[1])] {
            let a = rig.random::<T>(n, n, batch).map(Host::hermitian);
            residuals::eigen::<T>(rig, &a, fill, method);
        }
    }
}

fn the_svd_rebuilds<T: Number>(rig: &mut Rig) {
    // rocSOLVER changes its algorithm once one side is 1.6 times the other.
    for (m, n, batch, basis) in
        [(4, 3, 1, Basis::Full), (3, 4, 2, Basis::Thin), (2, 5, 2, Basis::Full), (5, 2, 1, Basis::Thin)]
    {
        let a = rig.random::<T>(m, n, batch);
        residuals::svd::<T>(rig, &a, basis);
    }
}

fn very_small_and_large_members_are_as_accurate<T: Number>(rig: &mut Rig) {
    // A number whose square overflows `T`: 2⁹⁰ in single precision, whose ε is about 1e-7, and 2⁷⁰⁰ in double. Any
    // exponents from 64 to 127, and from 512 to 1023, have that property. 1e-10 only lies between the two types' ε.
    let huge = 2f64.powi(if T::EPSILON > 1e-10 { 90 } else { 700 });
    let mut a = rig.random::<T>(3, 3, 3).map(Host::hermitian);
    // One batch mixes a tiny member, an ordinary one and a huge one.
    a.members[0] = a.members[0].times(1.0 / huge);
    a.members[2] = a.members[2].times(huge);
    residuals::qr::<T>(rig, &a, 0);
    residuals::bidiagonal::<T>(rig, &a);
    residuals::eigen::<T>(rig, &a, Fill::Lower, EigenMethod::default());
    residuals::svd::<T>(rig, &a, Basis::Thin);

    let a = rig.well_conditioned::<T>(3, 2, 1);
    residuals::least_squares::<T>(rig, &a, 1, huge);
    residuals::least_squares::<T>(rig, &a, 1, 1.0 / huge);
}

#[test]
fn finite_elements_whose_sum_overflows_are_accepted() {
    let rig = &mut Rig::new();
    let mut a = rig.random::<f32>(2, 2, 1);
    // The solver finds NaNs and infinities through the sum of the magnitudes. Here that is 5·2¹²⁶, which overflows
    // `f32`.
    a.members[0] = Host::new(2, 2, |i, j| 2f64.powi(126) * [[1.5, 1.0], [1.0, -1.5]][i][j]);
    residuals::svd::<f32>(rig, &a, Basis::Thin);
}

#[test]
fn zero_and_rank_one_matrices_have_orthogonal_factors() {
    let rig = &mut Rig::new();
    let mut a = rig.random::<f64>(3, 3, 3);
    a.members = vec![Host::new(3, 3, |_, _| 0.0), Host::new(3, 3, |_, _| 1.0), Host::identity(3)];
    residuals::qr::<f64>(rig, &a, 1);
    residuals::eigen::<f64>(rig, &a, Fill::Upper, EigenMethod::default());
    residuals::svd::<f64>(rig, &a, Basis::Full);
}
