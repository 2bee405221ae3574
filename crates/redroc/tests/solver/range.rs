//! Tests rocSOLVER's safe API at the ends of each type's range, and with NaNs and infinities in the matrix and in the
//! right-hand side.
//!
//! The solver searches `a` for values that are not finite and refuses it. It does not search a right-hand side, whose
//! other columns must then be unharmed. The inputs are built from powers of two or from a chosen solution, so that the
//! answers are known. Orders such as 33, 35, 66 and 130 are just past the block sizes 32, 64 and 128, and smaller ones
//! are arbitrary.
//!
//! A *member* is one matrix of a batch. `rig.random(rows, cols, members)` makes a batch on the host, `store` uploads it
//! in a random layout, and `members` downloads it.

use num_complex::Complex64 as Z;
use redroc::ErrorKind;
use redroc::blas::{Fill, Side};
use redroc::matrix::MatrixMut;
use redroc::solver::{Basis, EigenMethod};
use redroc_tests::assert_refused;
use redroc_tests::awkward::NOT_FINITE;

use crate::common::findings::format_of;
use crate::host::{Host, Number};
use crate::rig::{Batch, Rig, Stored, download_reals, members};

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(
    what_is_not_finite_in_a_right_hand_side_stays_in_its_column,
    each_value_that_is_not_finite_is_refused,
    a_member_that_overflows_keeps_its_right_hand_side,
    an_indefinite_matrix_that_overflows_is_indefinite,
    values_beyond_the_range_are_infinite,
    solutions_beyond_the_range_are_not_finite,
    columns_may_span_the_whole_range,
    a_right_hand_side_may_be_far_from_its_matrix_in_size,
    each_member_of_a_long_batch_has_its_own_scale,
    an_imaginary_diagonal_is_ignored,
);

/// A routine that overwrites its operand.
type InPlace<'a, T> = &'a dyn Fn(MatrixMut<T>) -> redroc::Result<()>;

/// Uploads a batch of one matrix.
fn store_one<T: Number>(rig: &mut Rig, matrix: Host) -> Stored<T> {
    rig.store(&Batch::of(vec![matrix]))
}

/// The largest power of two that `T` holds.
fn largest_power<T: Number>() -> f64 {
    f64::from(format_of::<T>().max_exponent).exp2()
}

fn what_is_not_finite_in_a_right_hand_side_stays_in_its_column<T: Number>(rig: &mut Rig) {
    let solver = rig.solver.clone();
    for (n, value) in [3, 33, 66].into_iter().zip(NOT_FINITE) {
        let a = rig.random::<T>(n, n, 1).map(|a| a.hermitian().dominant());
        let a = rig.store::<T>(&a);
        let lu = solver.lu(a.get()).unwrap();
        let cholesky = solver.cholesky(a.get(), Fill::Lower).unwrap();
        let qr = solver.qr(a.get()).unwrap();
        let clean = rig.random::<T>(n, 2, 1);
        let spoilt = clean.map(|b| b.map(|i, j, element| if (i, j) == (1, 1) { value.into() } else { element }));

        let routines: [InPlace<T>; 8] = [
            &|b| solver.solve(a.get(), b),
            &|b| solver.solve_positive_definite(a.get(), Fill::Upper, b),
            &|b| lu.solve(b),
            &|b| lu.solve_t(b),
            &|b| lu.solve_h(b),
            &|b| cholesky.solve(b),
            &|c| qr.apply_q(Side::Left, c),
            &|c| qr.apply_qh(Side::Left, c),
        ];
        // The result of every routine, for each of the two right-hand sides.
        let [from_clean, from_spoilt] = [&clean, &spoilt].map(|b| {
            let stored = rig.store::<T>(b);
            let mut results = members(&solver.least_squares(a.get(), stored.get()).unwrap());
            results.extend(members(&qr.solve(stored.get()).unwrap()));
            for routine in routines {
                let mut stored = rig.store::<T>(b);
                routine(stored.get_mut()).unwrap();
                results.extend(stored.members());
            }
            results
        });
        for (routine, (clean, spoilt)) in from_clean.iter().zip(from_spoilt).enumerate() {
            // `assert_near` allows a small multiple of (rows + cols)·ε times the largest expected magnitude, and no NaN
            // or infinity.
            spoilt.column(0).assert_near::<T>(&clean.column(0));
            // The spoilt column must not come back with a plausible number in any row.
            assert!((0..n).all(|i| !spoilt.at(i, 1).is_finite()), "routine {routine} lost {value} at order {n}");
        }
    }
}

fn each_value_that_is_not_finite_is_refused<T: Number>(rig: &mut Rig) {
    for (n, value) in [130, 66, 33].into_iter().zip(NOT_FINITE) {
        let mut a = Host::identity(n);
        a.set(n - 1, n - 2, value);
        let a = store_one::<T>(rig, a);
        let solver = &rig.solver;
        for result in [
            solver.lu(a.get()).map(drop),
            solver.cholesky(a.get(), Fill::Lower).map(drop),
            solver.qr(a.get()).map(drop),
            solver.eigenvalues(a.get(), Fill::Lower).map(drop),
            solver.svd(a.get(), Basis::Thin).map(drop),
        ] {
            assert_refused(result, &[&format!("has a NaN or an infinity at ({}, {})", n - 1, n - 2)]);
        }
    }
}

fn a_member_that_overflows_keeps_its_right_hand_side<T: Number>(rig: &mut Rig) {
    // Elimination doubles the last element of `growing`. So member 0 is solved, member 1 overflows, and member 2, which
    // is all ones, is singular.
    let growing = Host::new(2, 2, |i, j| if (i, j) == (1, 0) { -1.5 } else { 1.5 });
    let mut members = vec![growing.clone(), growing.times(largest_power::<T>()), Host::new(2, 2, |_, _| 1.0)];
    if T::IS_COMPLEX {
        // Its factors are finite, but a quotient by its first pivot comes out as zero.
        members.push(Host::identity(2).map(|_, _, one| one * Z::new(1.5, 1.5) * largest_power::<T>()));
    }
    let b = rig.random::<T>(2, 1, members.len());
    let a = rig.store::<T>(&Batch::of(members));
    let mut x = rig.store::<T>(&b);
    let text = "solve: member 1 of `a` overflows during elimination, at (1, 1)";
    let error = assert_refused(rig.solver.solve(a.get(), x.get_mut()), &[text]);
    // Every member but the first fails. `b.len()` is the number of members.
    assert!(error.failures().iter().map(|failure| failure.member).eq(1..b.len()));
    let x = x.members();
    (&growing * &x[0]).assert_near::<T>(&b.members[0]);
    assert_eq!(x[1..], b.members[1..]);
}

fn an_indefinite_matrix_that_overflows_is_indefinite<T: Number>(rig: &mut Rig) {
    for (n, fill) in [(3, Fill::Lower), (3, Fill::Upper), (35, Fill::Lower), (66, Fill::Upper)] {
        // The factor's last row starts with an infinity, whose product with the zeros above it is NaN.
        let mut a = Host::identity(n);
        a.set(0, 0, 4.0 / largest_power::<T>());
        a.set(n - 1, 0, largest_power::<T>());
        let a = store_one::<T>(rig, a.hermitian());
        let mut b = store_one::<T>(rig, Host::new(n, 1, |_, _| 1.0));
        let factored = rig.solver.cholesky(a.get(), fill).map(drop);
        for result in [factored, rig.solver.solve_positive_definite(a.get(), fill, b.get_mut())] {
            let error = assert_refused(result, &["not positive definite"]);
            assert_eq!((error.kind(), error.pivot()), (ErrorKind::NotPositiveDefinite, Some(n - 1)));
        }
    }
}

fn values_beyond_the_range_are_infinite<T: Number>(rig: &mut Rig) {
    // Each element is finite, but the norm of a column and the largest eigenvalue are not.
    let a = store_one::<T>(rig, Host::new(4, 4, |_, _| 1.5 * largest_power::<T>()));
    let solver = &rig.solver;
    let eigen = solver.eigen(a.get(), Fill::Lower, EigenMethod::default()).unwrap();
    let svd = solver.svd(a.get(), Basis::Thin).unwrap();
    let qr = solver.qr(a.get()).unwrap();
    let bidiagonal = solver.bidiagonal(a.get()).unwrap();
    // Eigenvalues rise and singular values fall, so the largest is the last of the one and the first of the other. Each
    // `download_reals` gives 4 values for each of 1 member.
    assert_eq!(download_reals(&eigen.values, 4, 1)[0][3], f64::INFINITY);
    assert_eq!(download_reals(&svd.values, 4, 1)[0][0], f64::INFINITY);
    assert_eq!(download_reals(&solver.eigenvalues(a.get(), Fill::Lower).unwrap(), 4, 1)[0][3], f64::INFINITY);
    assert_eq!(download_reals(&solver.singular_values(a.get()).unwrap(), 4, 1)[0][0], f64::INFINITY);
    assert_eq!(download_reals(bidiagonal.diagonal(), 4, 1)[0][0].abs(), f64::INFINITY);
    assert_eq!(members(&qr.r().unwrap())[0].at(0, 0).re.abs(), f64::INFINITY);
    for factor in [&eigen.vectors, &svd.u, &svd.vh, &qr.q(Basis::Thin).unwrap(), &bidiagonal.q().unwrap()] {
        members(factor)[0].assert_orthonormal_columns::<T>();
    }
}

fn solutions_beyond_the_range_are_not_finite<T: Number>(rig: &mut Rig) {
    // The second element of the solution is 8 times the largest power of two.
    let a = store_one::<T>(rig, Host::diagonal(2, 2, |i| [1.0, 0.125 / largest_power::<T>()][i]));
    let [mut by_lu, mut by_solve, mut by_cholesky, mut by_definite_solve] =
        [(); 4].map(|()| store_one::<T>(rig, Host::new(2, 1, |_, _| 1.0)));
    let solver = &rig.solver;

    // Least squares reports the overflow.
    let b = by_solve.get();
    for result in [solver.least_squares(a.get(), b), solver.qr(a.get()).unwrap().solve(b)] {
        let error = assert_refused(result, &["pivot 1", "the solution overflows"]);
        assert_eq!(error.kind(), ErrorKind::Singular);
    }

    // The other routines return it.
    let lu = solver.lu(a.get()).unwrap();
    lu.solve(by_lu.get_mut()).unwrap();
    solver.solve(a.get(), by_solve.get_mut()).unwrap();
    solver.cholesky(a.get(), Fill::Lower).unwrap().solve(by_cholesky.get_mut()).unwrap();
    solver.solve_positive_definite(a.get(), Fill::Lower, by_definite_solve.get_mut()).unwrap();
    for solution in [by_lu, by_solve, by_cholesky, by_definite_solve] {
        assert!(!solution.members()[0].at(1, 0).is_finite());
    }
    assert!(!members(&lu.inverse().unwrap())[0].at(1, 1).is_finite());
}

fn columns_may_span_the_whole_range<T: Number>(rig: &mut Rig) {
    // Five powers of two from one end of the range to the other. Scaling a column divides its unknown by as much.
    let scales = format_of::<T>().scales();
    let moderate = rig.well_conditioned::<T>(7, 5, 1).members.swap_remove(0);
    let x = rig.random::<T>(5, 1, 1).members.swap_remove(0);
    let a = store_one::<T>(rig, moderate.map(|_, j, element| element * scales[j]));
    let b = store_one::<T>(rig, &moderate * &x);
    let by_factors = rig.solver.qr(a.get()).unwrap().solve(b.get());
    for solution in [rig.solver.least_squares(a.get(), b.get()), by_factors] {
        members(&solution.unwrap())[0].map(|i, _, element| element * scales[i]).assert_near::<T>(&x);
    }
}

fn a_right_hand_side_may_be_far_from_its_matrix_in_size<T: Number>(rig: &mut Rig) {
    // `large` is well past 2¹⁶, above which the solver scales a matrix. `tiny` and `huge` are about 2¹⁰ inside the ends
    // of the range.
    let large = 40f64.exp2();
    let tiny = 1024.0 / largest_power::<T>();
    let huge = largest_power::<T>() / 1024.0;
    let solver = rig.solver.clone();

    // The solution must start with exactly the columns of `expected`. Any further ones must not be finite.
    let check = |rig: &mut Rig, a: Host, b: Host, expected: &Host| {
        let is_tall = a.rows >= a.cols;
        let a = store_one::<T>(rig, a);
        let b = store_one::<T>(rig, b);
        let mut solutions = vec![solver.least_squares(a.get(), b.get())];
        if is_tall {
            solutions.push(solver.qr(a.get()).unwrap().solve(b.get()));
        }
        for solution in solutions {
            let x = &members(&solution.unwrap())[0];
            for j in 0..expected.cols {
                assert!((0..expected.rows).all(|i| x.at(i, j) == expected.at(i, j)), "column {j} of {x:?}");
            }
            assert!((expected.cols..x.cols).all(|j| !x.at(1, j).is_finite()));
        }
    };

    // Powers of two on a diagonal give exact solutions. These are the five columns of B, for a square, a tall and a
    // wide A. The last column must neither be refused nor spoil the others.
    let columns = [[0.0, tiny], [large, tiny], [0.0, huge], [huge, 1.0], [tiny, f64::INFINITY]];
    let diagonal = [large, 1.0];
    for [m, n] in [[2, 2], [3, 2], [2, 3]] {
        let b = Host::new(m, 5, |i, j| if i < 2 { columns[j][i] } else { 0.0 });
        let x = Host::new(n, 4, |i, j| if i < 2 { columns[j][i] / diagonal[i] } else { 0.0 });
        check(rig, Host::diagonal(m, n, |i| diagonal[i]), b, &x);
    }

    // The solver scales this small matrix up. Scaling B by as much would overflow its second element, which is all
    // residual.
    let a = Host::diagonal(2, 1, |_| 1.0 / large);
    check(rig, a, Host::new(2, 1, |i, _| [1.0, huge][i]), &Host::new(1, 1, |_, _| large));
}

/// Up to 8 members (`MAX_SEPARATE_CALLS`) are scaled one by one, and more in one batched call. Here three of every five
/// are beyond 2^±16 and need scaling, which makes 12.
fn each_member_of_a_long_batch_has_its_own_scale<T: Number>(rig: &mut Rig) {
    let scales = [1.0, largest_power::<T>() / 64.0, 1024.0 / largest_power::<T>(), 1.0 / 128.0, 30f64.exp2()].repeat(4);
    let moderate = rig.random::<T>(3, 3, scales.len()).map(|a| a.hermitian().dominant());
    let x = rig.random::<T>(3, 2, scales.len());
    let a = Batch::of(moderate.members.iter().zip(&scales).map(|(a, &scale)| a.times(scale)).collect());
    let b = Batch::of(a.members.iter().zip(&x.members).map(|(a, x)| a * x).collect());
    let a = rig.store::<T>(&a);
    let b = rig.store::<T>(&b);

    let solutions = members(&rig.solver.least_squares(a.get(), b.get()).unwrap());
    let eigen = rig.solver.eigen(a.get(), Fill::Lower, EigenMethod::default()).unwrap();
    let values = download_reals(&eigen.values, 3, scales.len());
    for (member, v) in members(&eigen.vectors).iter().enumerate() {
        solutions[member].assert_near::<T>(&x.members[member]);
        let diagonal = Host::diagonal(3, 3, |i| values[member][i] / scales[member]);
        (&(v * &diagonal) * &v.h()).assert_near::<T>(&moderate.members[member]);
    }
}

fn an_imaginary_diagonal_is_ignored<T: Number>(rig: &mut Rig) {
    for n in [1, 5, 35] {
        let a = rig.random::<T>(n, n, 1).members[0].hermitian().dominant();
        // A Hermitian matrix has a real diagonal, so the added `i` must not be read. A real `T` drops it in the upload.
        let stored = store_one::<T>(rig, a.map(|i, j, element| if i == j { element + Z::I } else { element }));
        let l = &members(rig.solver.cholesky(stored.get(), Fill::Lower).unwrap().factor())[0];
        (l * &l.h()).assert_near::<T>(&a);
        let eigen = rig.solver.eigen(stored.get(), Fill::Upper, EigenMethod::default()).unwrap();
        let v = &members(&eigen.vectors)[0];
        for values in [eigen.values, rig.solver.eigenvalues(stored.get(), Fill::Lower).unwrap()] {
            let values = &download_reals(&values, n, 1)[0];
            (&(v * &Host::diagonal(n, n, |i| values[i])) * &v.h()).assert_near::<T>(&a);
        }
    }
}
