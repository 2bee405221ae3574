//! Runs every rocSOLVER routine on every [`Kind`] of matrix, each of which is awkward in one way, such as its scale or
//! its rank.
//!
//! Each result must be backward stable: exact for a matrix within a small multiple of n·ε of the given one, where n is
//! the order and ε the type's machine epsilon. That bound does not depend on the matrix's condition, so one check
//! serves for every kind. `residuals` checks that factors multiply back to their matrix, and `host.rs` has the
//! tolerances.
//!
//! A *member* is one matrix of a batch. `rig.store` uploads a batch in a random layout, and `members` downloads one.

use num_complex::{Complex32, Complex64};
use redroc::blas::Fill;
use redroc::matrix::MatrixMut;
use redroc::solver::{Basis, EigenMethod, Lu};
use redroc::{ErrorKind, Result};
use redroc_tests::awkward::ORDERS;

use crate::awkward::Kind;
use crate::common::findings::Findings;
use crate::host::{Host, Number};
use crate::residuals;
use crate::rig::{Batch, Rig, members};

/// Routines that one check covers.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Family {
    Lu,
    Cholesky,
    Qr,
    LeastSquares,
    Bidiagonal,
    Eigen(EigenMethod),
    Svd,
}

const DIVIDE_AND_CONQUER: Family = Family::Eigen(EigenMethod::DivideAndConquer);
const QR_ITERATION: Family = Family::Eigen(EigenMethod::QrIteration);
const FAMILIES: [Family; 8] = [
    Family::Lu,
    Family::Cholesky,
    Family::Qr,
    Family::LeastSquares,
    Family::Bidiagonal,
    DIVIDE_AND_CONQUER,
    QR_ITERATION,
    Family::Svd,
];

/// Checks a family on a batch of m×n matrices, with one member of each of these kinds. A family that needs square
/// matrices gets them of order m.
fn sweep<T: Number>(rig: &mut Rig, findings: &mut Findings, family: Family, kinds: &[Kind], [m, n]: [usize; 2]) {
    let fill = rig.pick(&[Fill::Lower, Fill::Upper]);
    let basis = rig.pick(&[Basis::Thin, Basis::Full]);
    let name = format!("{family:?} {kinds:?} {m}×{n} {} {fill:?} {basis:?}", std::any::type_name::<T>());

    let member = |kind: &Kind| match family {
        Family::Lu => kind.dominant::<T>(rig, m, m),
        Family::Cholesky => kind.definite::<T>(rig, m),
        Family::LeastSquares => kind.dominant::<T>(rig, m, n),
        Family::Eigen(_) => kind.hermitian::<T>(rig, m),
        Family::Qr | Family::Bidiagonal | Family::Svd => kind.general::<T>(rig, m, n),
    };
    let a = Batch::of(kinds.iter().map(member).collect());

    // A case that panics is recorded, and fails the test when `findings` is dropped.
    findings.case(name, || match family {
        Family::Lu => lu::<T>(rig, &a, kinds),
        Family::Cholesky => cholesky::<T>(rig, &a, kinds, fill),
        // Q is also applied to matrices of two rows or columns.
        Family::Qr => residuals::qr::<T>(rig, &a, 2),
        Family::LeastSquares => least_squares::<T>(rig, &a, kinds),
        Family::Bidiagonal => residuals::bidiagonal::<T>(rig, &a),
        Family::Eigen(method) => residuals::eigen::<T>(rig, &a, fill, method),
        Family::Svd => residuals::svd::<T>(rig, &a, basis),
    });
}

/// The result, or `None` after an error that blames only members that lack full rank.
///
/// Such a member may also be accepted, since rounding can leave it a pivot that is not quite zero. A member with a
/// column of zeros must be blamed.
#[track_caller]
fn unless_singular<R>(result: Result<R>, kinds: &[Kind], expected: ErrorKind) -> Option<R> {
    let blamed: Vec<usize> = match &result {
        Ok(_) => Vec::new(),
        Err(error) => error.failures().iter().map(|failure| failure.member).collect(),
    };
    for (member, kind) in kinds.iter().enumerate() {
        let is_blamed = blamed.contains(&member);
        assert!(is_blamed || !matches!(kind, Kind::Zero | Kind::ZeroColumn), "{kind:?} was accepted");
        assert!(!is_blamed || kind.lacks_full_rank(), "{kind:?} was refused: {:?}", result.as_ref().err());
    }
    result.inspect_err(|error| assert_eq!(error.kind(), expected, "{error}")).ok()
}

/// Two right-hand sides for each member, whose solutions are of moderate size.
fn right_hand_sides<T: Number>(rig: &mut Rig, a: &[Host]) -> Batch {
    let x = rig.random::<T>(a[0].cols, 2, a.len());
    let rounded = |b: Host| b.map(|_, _, value| T::narrow(value).wide());
    Batch::of(a.iter().zip(&x.members).map(|(a, x)| rounded(a * x)).collect())
}

/// Checks a routine that overwrites B with the X for which AX = B. Each row has its own tolerance, in proportion to its
/// largest sum of the terms' magnitudes.
#[track_caller]
fn check_solve<T: Number>(rig: &mut Rig, a: &Batch, routine: impl FnOnce(MatrixMut<T>) -> Result<()>) {
    let b = right_hand_sides::<T>(rig, &a.members);
    let mut x = rig.store(&b);
    routine(x.get_mut()).unwrap();
    for (i, x) in x.members().iter().enumerate() {
        b.members[i].assert_product::<T>(&a.members[i], x);
    }
}

/// Checks LU without pivoting on `a`, whose diagonal is dominant, and then with pivoting on `a` with its rows reversed.
fn lu<T: Number>(rig: &mut Rig, a: &Batch, kinds: &[Kind]) {
    let solver = rig.solver.clone();
    let has_full_rank = !kinds.iter().any(|kind| kind.lacks_full_rank());
    let stored = rig.store::<T>(a);
    if let Some(lu) = unless_singular(solver.lu_unpivoted(stored.get()), kinds, ErrorKind::Singular) {
        residuals::lu_rebuilds(a, &lu);
        if has_full_rank {
            lu_solves(rig, a, &lu);
        }
    }

    let reversed = a.map(|a| a.map(|i, j, _| a.at(a.rows - 1 - i, j)));
    let stored = rig.store::<T>(&reversed);
    if let Some(lu) = unless_singular(solver.lu(stored.get()), kinds, ErrorKind::Singular) {
        residuals::lu_rebuilds(&reversed, &lu);
    }
    if has_full_rank {
        let b = right_hand_sides::<T>(rig, &reversed.members);
        let mut x = rig.store(&b);
        solver.solve(stored.get(), x.get_mut()).unwrap();
        assert_small_residuals::<T>(&reversed, &x.members(), &b);
    }
}

/// Checks AX = B as a whole. Pivoting and reflections mix the rows, so a small row has no bound of its own.
#[track_caller]
fn assert_small_residuals<T: Number>(a: &Batch, x: &[Host], b: &Batch) {
    for ((a, x), b) in a.members.iter().zip(x).zip(&b.members) {
        let terms = &a.magnitudes() * &x.magnitudes();
        // The tolerance is in proportion to the last argument.
        (a * x).assert_within::<T>(b, terms.largest());
    }
}

/// Checks the solutions with A, Aᵀ and Aᴴ, and the inverse.
fn lu_solves<T: Number>(rig: &mut Rig, a: &Batch, lu: &Lu<T>) {
    check_solve(rig, a, |b| lu.solve(b));
    check_solve(rig, &a.map(Host::t), |b| lu.solve_t(b));
    check_solve(rig, &a.map(Host::h), |b| lu.solve_h(b));
    for (a, inverse) in a.members.iter().zip(members(&lu.inverse().unwrap())) {
        // An inverse has a small residual on one side only, and which depends on the algorithm.
        let identity = Host::identity(a.rows);
        if !identity.is_product::<T>(a, &inverse) {
            identity.assert_product::<T>(&inverse, a);
        }
    }
}

/// Checks the factor and, if every member has full rank, both ways to solve.
fn cholesky<T: Number>(rig: &mut Rig, a: &Batch, kinds: &[Kind], fill: Fill) {
    let solver = rig.solver.clone();
    let stored = rig.store::<T>(&a.map(|a| a.triangle(fill, f64::NAN)));
    let outcome = solver.cholesky(stored.get(), fill);
    let Some(cholesky) = unless_singular(outcome, kinds, ErrorKind::NotPositiveDefinite) else { return };
    for (a, factor) in a.members.iter().zip(members(cholesky.factor())) {
        let l = if fill == Fill::Lower { factor } else { factor.h() };
        a.assert_product::<T>(&l, &l.h());
    }
    if !kinds.iter().any(|kind| kind.lacks_full_rank()) {
        check_solve(rig, a, |b| cholesky.solve(b));
        check_solve(rig, a, |b| solver.solve_positive_definite(stored.get(), fill, b));
    }
}

/// Checks `least_squares`, and the solve from QR factors unless A is wide. The systems are consistent, so the least
/// residual is zero.
fn least_squares<T: Number>(rig: &mut Rig, a: &Batch, kinds: &[Kind]) {
    // Reflections add a large row to the small ones above it, so those vanish, as they do in LAPACK. `GradedUp`, whose
    // rows grow, may therefore be refused. Relabelling it `Periodic`, which lacks full rank, allows that.
    let kinds = &Vec::from_iter(kinds.iter().map(|&kind| if kind == Kind::GradedUp { Kind::Periodic } else { kind }));
    let b = right_hand_sides::<T>(rig, &a.members);
    let stored_a = rig.store::<T>(a);
    let stored_b = rig.store::<T>(&b);
    let mut outcomes = vec![rig.solver.least_squares(stored_a.get(), stored_b.get())];
    if a.rows >= a.cols {
        outcomes.push(rig.solver.qr(stored_a.get()).unwrap().solve(stored_b.get()));
    }
    for x in outcomes.into_iter().filter_map(|outcome| unless_singular(outcome, kinds, ErrorKind::Singular)) {
        assert_small_residuals::<T>(a, &members(&x), &b);
    }
}

/// Rows and columns near `order`. As `variant` rises they are square, one off square, or two to one, which is past the
/// ratio of 1.6 at which the SVD starts with QR. Odd variants swap the sides.
fn shape(order: usize, variant: usize) -> [usize; 2] {
    let other = [order, order + 1, order - 1, order / 2, order][variant % 5];
    if variant.is_multiple_of(2) { [order, other] } else { [other, order] }
}

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(small_batches_of_every_kind);

/// redroc reduces a member again, by a slower method, if rocSOLVER's result for it is unreliable. Here such members lie
/// between others in one batch. The sizes are arbitrary.
fn small_batches_of_every_kind<T: Number>(rig: &mut Rig) {
    let findings = &mut Findings::default();
    let full_rank = Vec::from_iter(Kind::ALL.into_iter().filter(|kind| !kind.lacks_full_rank()));
    for family in FAMILIES {
        sweep::<T>(rig, findings, family, &Kind::ALL, [9, 8]);
        // The solves are skipped if a member lacks full rank, so they get a batch without those. The families that
        // treat wide matrices differently get a wide batch.
        match family {
            Family::Lu | Family::Cholesky => sweep::<T>(rig, findings, family, &full_rank, [9, 9]),
            Family::LeastSquares => {
                let full_rank = Vec::from_iter(full_rank.iter().copied().filter(|&kind| kind != Kind::GradedUp));
                for size in [[9, 6], [6, 9]] {
                    sweep::<T>(rig, findings, family, &full_rank, size);
                }
            }
            Family::Bidiagonal | Family::Svd => sweep::<T>(rig, findings, family, &Kind::ALL, [5, 9]),
            Family::Qr | Family::Eigen(_) => {}
        }
    }
}

/// Past order 64, and past 128 in `geqrf`, rocSOLVER applies reflectors I − τvvᴴ in blocks and divides by τ. That is
/// zero where a column has nothing to eliminate, which gives NaN in complex types unless redroc steps in.
#[test]
fn complex_matrices_with_nothing_to_eliminate() {
    let rig = &mut Rig::new();
    let findings = &mut Findings::default();
    for family in [Family::Qr, Family::LeastSquares, DIVIDE_AND_CONQUER] {
        sweep::<Complex32>(rig, findings, family, &[Kind::Diagonal], [66, 66]);
    }
    sweep::<Complex64>(rig, findings, DIVIDE_AND_CONQUER, &[Kind::RealValued], [66, 66]);
    sweep::<Complex32>(rig, findings, Family::Qr, &[Kind::Blocks], [130, 130]);
    sweep::<Complex32>(rig, findings, Family::LeastSquares, &[Kind::Identity], [130, 131]);
}

#[test]
fn matrices_of_low_rank_whose_remainders_underflow() {
    let rig = &mut Rig::new();
    let findings = &mut Findings::default();
    for family in FAMILIES {
        for kind in [Kind::Constant, Kind::Periodic] {
            // The rows and columns. Far more of each than the rank leaves many steps that work on rounding errors
            // alone.
            sweep::<f32>(rig, findings, family, &[kind], [33, 20]);
        }
    }
}

/// Up to order 15, rocSOLVER runs QR iteration instead, so the order is above that.
#[test]
fn divide_and_conquer_on_every_kind() {
    let rig = &mut Rig::new();
    sweep::<f32>(rig, &mut Findings::default(), DIVIDE_AND_CONQUER, &Kind::ALL, [20, 20]);
}

/// Each family runs at each order, with the kinds in rotation, and then on each kind alone around order 32.
///
/// Each type has its own `offset`, so that it meets other combinations.
fn whole_sweep_in<T: Number>(offset: usize) {
    let rig = &mut Rig::new();
    let findings = &mut Findings::default();
    for (family_index, family) in FAMILIES.into_iter().enumerate() {
        // These orders are on both sides of 32, 64 and 128, where rocSOLVER changes its blocks.
        for (index, order) in ORDERS.into_iter().enumerate() {
            // Seven has no factor in common with the 20 kinds, so steps of seven reach them all.
            let turn = offset * ORDERS.len() + index + family_index;
            sweep::<T>(rig, findings, family, &[Kind::ALL[turn * 7 % Kind::ALL.len()]], shape(order, turn));
        }
        for (index, kind) in Kind::ALL.into_iter().enumerate() {
            // The first three of `ORDERS` are 31, 32 and 33.
            sweep::<T>(rig, findings, family, &[kind], shape(ORDERS[(offset + index) % 3], offset + index));
        }
    }
}

#[test]
#[ignore = "slow: orders around each block size"]
fn whole_sweep_in_f32() {
    whole_sweep_in::<f32>(0);
}

#[test]
#[ignore = "slow: orders around each block size"]
fn whole_sweep_in_f64() {
    whole_sweep_in::<f64>(1);
}

#[test]
#[ignore = "slow: orders around each block size"]
fn whole_sweep_in_complex32() {
    whole_sweep_in::<Complex32>(2);
}

#[test]
#[ignore = "slow: orders around each block size"]
fn whole_sweep_in_complex64() {
    whole_sweep_in::<Complex64>(3);
}
