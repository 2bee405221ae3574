//! Tests rocSOLVER's safe API on matrices that are singular, indefinite or not finite, and on iterations that do not
//! converge.
//!
//! Each test spoils known *members* (the matrices of a batch) at known places. The error must name exactly those. Where
//! the call solves in place, the other members must be solved, and the spoilt ones must keep their right-hand sides.
//! Small sizes are arbitrary.

use num_complex::Complex64 as Z;
use redroc::blas::Fill;
use redroc::solver::{Basis, EigenMethod};
use redroc::{ErrorKind, Result};
use redroc_tests::{assert_refused, build, isolated};

use crate::host::{Host, Number};
use crate::rig::{Batch, Rig};

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(singular_members_are_named, indefinite_members_are_named, elements_that_are_not_finite_are_named);

/// Asserts an error's kind and text, and its `failures`: each failed member, with the row and column at fault.
#[track_caller]
fn assert_fails<R>(result: Result<R>, kind: ErrorKind, text: &str, failures: &[(usize, Option<(usize, usize)>)]) {
    let error = assert_refused(result, &[text]);
    assert_eq!(error.kind(), kind);
    // An element that is not finite is no pivot.
    let pivot = failures[0].1.filter(|_| kind != ErrorKind::InvalidArgument).map(|(row, _)| row);
    assert_eq!(error.pivot(), pivot);
    assert_eq!(Vec::from_iter(error.failures().iter().map(|failure| (failure.member, failure.element))), failures);
}

fn singular_members_are_named<T: Number>(rig: &mut Rig) {
    // `random` takes rows, columns and members. `dominant` enlarges the diagonal until the matrix needs no pivoting.
    let mut a = rig.random::<T>(3, 3, 4).map(Host::dominant);
    let b = rig.random::<T>(3, 2, 4);
    // A column of zeros gives a zero pivot in that column: the last in member 1, and the first in member 3.
    for row in 0..3 {
        a.members[1].set(row, 2, 0.0);
        a.members[3].set(row, 0, 0.0);
    }
    // `store` uploads a batch in a random layout, and `members` downloads it.
    let stored = rig.store::<T>(&a);
    let mut x = rig.store::<T>(&b);
    let solver = &rig.solver;
    let kind = ErrorKind::Singular;
    let failures = &[(1, Some((2, 2))), (3, Some((0, 0)))];
    let text = "lu: member 1 of `a` is singular: pivot 2 is zero (2 of the 4 members failed)";
    assert_fails(solver.lu(stored.get()), kind, text, failures);
    assert_fails(solver.lu_unpivoted(stored.get()), kind, "singular or needs pivoting", failures);
    assert_fails(solver.least_squares(stored.get(), x.get()), kind, "lacks full rank", failures);
    assert_fails(solver.qr(stored.get()).unwrap().solve(x.get()), kind, "lacks full rank", failures);

    assert_fails(solver.solve(stored.get(), x.get_mut()), kind, "solve: member 1", failures);
    let x = x.members();
    for i in [0, 2] {
        // `assert_near` allows a small multiple of (rows + cols)·ε times the largest expected magnitude, and no NaN or
        // infinity.
        (&a.members[i] * &x[i]).assert_near::<T>(&b.members[i]);
    }
    for i in [1, 3] {
        assert_eq!(x[i], b.members[i]);
    }
}

fn indefinite_members_are_named<T: Number>(rig: &mut Rig) {
    let mut a = rig.random::<T>(3, 3, 2).map(|a| a.hermitian().dominant());
    let b = rig.random::<T>(3, 2, 2);
    a.members[1].set(1, 1, -1.0);
    let stored = rig.store::<T>(&a);
    let mut x = rig.store::<T>(&b);
    let solver = &rig.solver;
    let kind = ErrorKind::NotPositiveDefinite;
    let failures = &[(1, Some((1, 1)))];
    let text = "member 1 of `a` is not positive definite: pivot 1";
    assert_fails(solver.cholesky(stored.get(), Fill::Upper), kind, text, failures);
    assert_fails(solver.solve_positive_definite(stored.get(), Fill::Lower, x.get_mut()), kind, text, failures);
    let x = x.members();
    (&a.members[0] * &x[0]).assert_near::<T>(&b.members[0]);
    assert_eq!(x[1], b.members[1]);
}

fn elements_that_are_not_finite_are_named<T: Number>(rig: &mut Rig) {
    let mut a = rig.random::<T>(3, 3, 3);
    let b = rig.random::<T>(3, 1, 3);
    a.members[1].set(2, 1, f64::NEG_INFINITY);
    a.members[2].set(1, 0, if T::IS_COMPLEX { Z::new(1.0, f64::NAN) } else { f64::NAN.into() });
    let a = rig.store::<T>(&a);
    let mut b = rig.store::<T>(&b);
    let solver = &rig.solver;
    let a = a.get();
    let fill = Fill::Lower;
    for result in [
        solver.lu(a).map(drop),
        solver.lu_unpivoted(a).map(drop),
        solver.solve(a, b.get_mut()),
        solver.cholesky(a, fill).map(drop),
        solver.solve_positive_definite(a, fill, b.get_mut()),
        solver.qr(a).map(drop),
        solver.least_squares(a, b.get()).map(drop),
        solver.bidiagonal(a).map(drop),
        solver.eigen(a, fill, EigenMethod::default()).map(drop),
        solver.eigenvalues(a, fill).map(drop),
        solver.svd(a, Basis::Thin).map(drop),
        solver.singular_values(a).map(drop),
    ] {
        let text = "member 1 of `a` has a NaN or an infinity at (2, 1)";
        assert_fails(result, ErrorKind::InvalidArgument, text, &[(1, Some((2, 1))), (2, Some((1, 0)))]);
    }
}

#[test]
fn members_that_fail_late_in_a_larger_matrix_are_named() {
    let rig = &mut Rig::new();
    // redroc's Cholesky works in blocks of 32, so pivot 40 is in the second block and pivot 65 in the third.
    let mut a = rig.random::<f32>(67, 67, 4).map(|a| a.hermitian().dominant());
    let b = rig.random::<f32>(67, 1, 4);
    for (member, pivot) in [(0, 65), (2, 40)] {
        a.members[member] = a.members[member].map(|i, j, x| if i == pivot || j == pivot { Z::ZERO } else { x });
    }
    let stored = rig.store::<f32>(&a);
    let failures = &[(0, Some((65, 65))), (2, Some((40, 40)))];
    let [mut x, mut y] = [(); 2].map(|()| rig.store::<f32>(&b));
    let solver = &rig.solver;
    let kind = ErrorKind::NotPositiveDefinite;

    assert_fails(solver.solve(stored.get(), x.get_mut()), ErrorKind::Singular, "pivot 65", failures);
    assert_fails(solver.solve_positive_definite(stored.get(), Fill::Upper, y.get_mut()), kind, "pivot 65", failures);
    assert_fails(solver.cholesky(stored.get(), Fill::Lower), kind, "pivot 65", failures);
    for x in [x.members(), y.members()] {
        for i in [1, 3] {
            (&a.members[i] * &x[i]).assert_near::<f32>(&b.members[i]);
        }
        for i in [0, 2] {
            assert_eq!(x[i], b.members[i]);
        }
    }
}

#[test]
fn a_matrix_that_needs_pivoting_fails_only_without_it() {
    let rig = &mut Rig::new();
    let mut a = rig.random::<f32>(2, 2, 1);
    a.members[0].set(0, 0, 0.0);
    let a = rig.store::<f32>(&a);
    let text = "lu_unpivoted: `a` is singular or needs pivoting: pivot 0 is zero";
    assert_fails(rig.solver.lu_unpivoted(a.get()), ErrorKind::Singular, text, &[(0, Some((0, 0)))]);
    // Row 0 is swapped with row 1, and row 1 stays.
    assert_eq!(rig.solver.lu(a.get()).unwrap().pivots().unwrap(), [1, 1]);
}

#[test]
fn a_nan_in_a_right_hand_side_stays_in_its_column() {
    let rig = &mut Rig::new();
    let a = rig.well_conditioned::<f32>(3, 3, 1);
    let mut b = rig.random::<f32>(3, 2, 1);
    b.members[0].set(0, 1, f64::NAN);
    let stored = rig.store::<f32>(&a);
    let mut x = rig.store(&b);
    rig.solver.solve(stored.get(), x.get_mut()).unwrap();
    let x = &x.members()[0];
    (&a.members[0] * &x.corner(3, 1)).assert_near::<f32>(&b.members[0].corner(3, 1));
    // The first column is solved, and the NaN shows in the second.
    assert!(x.at(0, 1).is_nan());
}

/// An overflow leaves NaNs in the column in which rocSOLVER looks for a pivot. Its kernels use the row that they find
/// as an address, so a failed search could leave the buffer. The `direct` allocator gives each buffer an allocation of
/// exactly its size, so the emulated GPU faults at any access past its end.
#[test]
fn overflow_during_elimination_is_an_error_and_stays_in_bounds() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let rig = &mut Rig::new();
        // Shapes for each of rocSOLVER's three searches for a pivot, and for its blocks.
        for (m, n) in [(5, 5), (40, 5), (1030, 5), (70, 70)] {
            // Ones on the diagonal and −1 below it make each step double the last three columns, which start near
            // `f32::MAX`.
            let element = |row, col| match row {
                _ if col >= n - 3 => 3e38,
                _ if row == col => 1.0,
                _ => -f64::from(row > col),
            };
            let a = rig.store::<f32>(&Batch::of(vec![Host::new(m, n, element)]));
            for result in [rig.solver.lu(a.get()), rig.solver.lu_unpivoted(a.get())] {
                let error = assert_refused(result, &["`a` overflows during elimination"]);
                assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            }
        }
    });
}

/// No finite matrix is known on which the iterations fail. So a child process preloads `unconverged.c`, which makes
/// rocSOLVER report a failure for member 1, and again when redroc retries that member.
#[test]
fn unconverged_members_are_named() {
    let shim = build("cc", include_str!("unconverged.c"), "-shared -fPIC -O2", "unconverged.so");
    let preload = format!("{} {}", std::env::var("LD_PRELOAD").unwrap_or_default(), shim.path.display());
    isolated(&[("LD_PRELOAD", preload.trim())], || {
        let rig = &mut Rig::new();
        let a = rig.random::<f32>(1, 1, 3);
        let a = rig.store::<f32>(&a);
        for result in [rig.solver.eigenvalues(a.get(), Fill::Lower), rig.solver.singular_values(a.get())] {
            assert_fails(result, ErrorKind::NotConverged, "member 1 of `a` did not converge", &[(1, None)]);
        }
    });
}
