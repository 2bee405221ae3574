//! Tests rocSOLVER's safe API with empty, odd, mismatched and enormous shapes.
//!
//! A shape that cannot work must be refused with the argument's name. Any other must pass the checks of [`residuals`],
//! which call the routines and panic unless the factors multiply back to the matrix, and any solutions satisfy their
//! systems, to within rounding error. A *member* is one matrix of a batch.

use redroc::blas::{Fill, Side};
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc::solver::{Basis, EigenMethod};
use redroc::{ErrorKind, Result};
use redroc_tests::{assert_refused, isolated};

use crate::host::Number;
use crate::residuals;
use crate::rig::Rig;

/// Asserts that the call as a whole was refused with this text, and no single member was blamed.
#[track_caller]
fn assert_invalid<R>(result: Result<R>, text: &str) {
    let error = assert_refused(result, &[text]);
    assert!(error.kind() == ErrorKind::InvalidArgument && error.failures().is_empty());
}

#[test]
fn refusals_name_the_call_and_the_argument() {
    let Rig { solver, stream, .. } = &Rig::new();
    let a = stream.clone_htod(&[2.0f32, 1.0, 1.0, 2.0, 0.0, 1.0]).unwrap();
    let [square, wide] = [2, 3].map(|cols| Matrix::new(&a, Layout::col_major(2, cols)).unwrap());
    let mut buffer = stream.alloc_zeros::<f32>(4).unwrap();
    let mut b = MatrixMut::new(&mut buffer, Layout::col_major(3, 1)).unwrap();
    let fill = Fill::Lower;

    assert_invalid(solver.solve(wide, b.reborrow()), "solve: `a` must be square, not 2×3");
    assert_invalid(solver.cholesky(wide, fill), "cholesky: `a` must be square");
    assert_invalid(solver.eigenvalues(wide, fill), "eigenvalues: `a` must be square");
    assert_invalid(solver.lu(wide).unwrap().inverse(), "inverse: `a` must be square");
    assert_invalid(solver.lu(wide).unwrap().solve_h(b.reborrow()), "solve_h: `a` must be square");
    assert_invalid(solver.qr(wide).unwrap().solve(square), "solve: `a` is 2×3, wider than tall");

    let lu = solver.lu(square).unwrap();
    let qr = solver.qr(square).unwrap();
    for result in [
        solver.solve(square, b.reborrow()),
        solver.solve_positive_definite(square, fill, b.reborrow()),
        solver.least_squares(square, b.as_matrix()).map(drop),
        solver.cholesky(square, fill).unwrap().solve(b.reborrow()),
        lu.solve(b.reborrow()),
        qr.solve(b.as_matrix()).map(drop),
    ] {
        assert_invalid(result, "`b` is 3×1, but the other arguments call for 2×1");
    }
    assert_invalid(qr.apply_q(Side::Left, b.reborrow()), "apply_q: `c` is 3×1, but the other arguments call for 2×1");
    assert_invalid(qr.apply_qh(Side::Right, b), "apply_qh: `c` is 3×1, but the other arguments call for 3×2");
    let b = MatrixMut::new(&mut buffer, Layout::col_major(2, 1).batched(2, 2)).unwrap();
    assert_invalid(lu.solve(b), "`b` is a batch of 2, but `a` is a batch of 1");
}

#[test]
fn sizes_beyond_32_bits_are_refused() {
    let Rig { solver, stream, .. } = &Rig::new();
    let buffer = stream.alloc_zeros::<f32>(1).unwrap();
    let matrix = |layout| Matrix::new(&buffer, layout).unwrap();
    // rocSOLVER takes each size, and the length of a batch, as an `i32`.
    assert_invalid(solver.lu(matrix(Layout::col_major(0, 1 << 32))), "lu: `a` is too large");
    for batch in [1 << 31, usize::MAX] {
        assert_invalid(solver.lu(matrix(Layout::col_major(1, 1).batched(batch, 0))), "too large");
    }
    // These are empty, but a result of 2¹⁶ × 2¹⁶ would pass the limit of 2³¹ − 1 elements.
    let tall = matrix(Layout::col_major(1 << 16, 0));
    let wide = matrix(Layout::col_major(0, 1 << 16));
    assert_invalid(solver.svd(tall, Basis::Full), "65536×65536 matrices is too large");
    assert_invalid(solver.qr(tall).unwrap().q(Basis::Full), "too large");
    assert_invalid(solver.least_squares(wide, wide), "too large");
    // The longest batch that is allowed. Its members are empty, so it needs no memory.
    solver.svd(matrix(Layout::col_major(0, 9).batched(i32::MAX as usize, 0)), Basis::Thin).unwrap();
}

#[test]
fn a_stride_of_zero_repeats_the_input() {
    let Rig { solver, stream, .. } = &Rig::new();
    // `batched(count, stride)` puts the members `stride` elements apart. Both members of `a` are therefore the one
    // matrix with the rows [0, 4] and [2, 0], and each has the right-hand side [8, 8].
    let a = stream.clone_htod(&[0.0f32, 2.0, 4.0, 0.0]).unwrap();
    let mut b = stream.clone_htod(&[8.0; 4]).unwrap();
    let a = Matrix::new(&a, Layout::col_major(2, 2).batched(2, 0)).unwrap();
    solver.solve(a, MatrixMut::new(&mut b, Layout::col_major(2, 1).batched(2, 2)).unwrap()).unwrap();
    assert_eq!(stream.clone_dtoh(&b).unwrap(), [4.0, 2.0, 4.0, 2.0]);
}

/// rocSOLVER gets at most 65,535 members in a call, so the last three are in a second call.
#[test]
fn a_batch_may_be_longer_than_a_grid_is_deep() {
    let Rig { solver, stream, .. } = &Rig::new();
    let mut values: Vec<f32> = (1..=65_538).map(|value| value as f32).collect();
    let factor = |values: &[f32]| {
        let a = stream.clone_htod(values).unwrap();
        solver.lu(Matrix::new(&a, Layout::col_major(1, 1).batched(values.len(), 1)).unwrap())
    };
    assert!(stream.clone_dtoh(factor(&values).unwrap().factors().buffer()).unwrap() == values);
    values[65_536] = 0.0;
    assert_refused(factor(&values), &["member 65536 of `a` is singular"]);
}

/// Checks every routine on `batch` matrices of `m` rows and `n` columns, with `nrhs` right-hand sides.
fn all_routines<T: Number>(rig: &mut Rig, [m, n, nrhs, batch]: [usize; 4]) {
    println!("{}: {m}×{n}, {nrhs} right-hand sides, {batch} members", std::any::type_name::<T>());
    let fill = rig.pick(&[Fill::Upper, Fill::Lower]);
    let basis = rig.pick(&[Basis::Thin, Basis::Full]);
    let method = rig.pick(&[EigenMethod::DivideAndConquer, EigenMethod::QrIteration]);
    // A dominant diagonal needs no pivoting. `well_conditioned` shuffles such a matrix's rows, so that it does.
    let a = rig.well_conditioned::<T>(m, n, batch);
    let square = rig.well_conditioned::<T>(n, n, batch);
    let hermitian = rig.random::<T>(m, m, batch).map(|a| a.hermitian().dominant());

    residuals::lu::<T>(rig, &a, nrhs);
    residuals::lu::<T>(rig, &square, nrhs);
    residuals::lu_unpivoted::<T>(rig, &hermitian, nrhs);
    residuals::cholesky::<T>(rig, &hermitian, fill, nrhs);
    residuals::qr::<T>(rig, &a, nrhs);
    let scale = 1.0;
    residuals::least_squares::<T>(rig, &a, nrhs, scale);
    residuals::bidiagonal::<T>(rig, &a);
    residuals::eigen::<T>(rig, &hermitian, fill, method);
    residuals::svd::<T>(rig, &a, basis);
    if m * n == 0 {
        // An empty matrix's full basis need not be empty, so it is checked whichever basis was picked.
        residuals::svd::<T>(rig, &a, Basis::Full);
    }
}

/// Runs in a child process. The `direct` allocator gives each buffer an allocation of exactly its size, so the emulated
/// GPU faults at any access past its end.
#[test]
fn any_shape_gives_right_values_within_its_buffers() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let rig = &mut Rig::new();
        // Each is `[rows, columns, right-hand sides, members]`. The first five have a zero in one or two of those
        // places.
        // The last two are a single element and a single row.
        let empty_or_tiny =
            [[0, 0, 1, 1], [0, 2, 1, 2], [3, 0, 2, 2], [2, 2, 0, 1], [2, 3, 1, 0], [1, 1, 1, 2], [1, 3, 2, 1]];
        for shape in empty_or_tiny {
            all_routines::<f32>(rig, shape);
        }
        // Arbitrary small shapes, with every third in a complex type.
        for round in 0..12 {
            let m = rig.pick(&[1, 2, 3, 4, 5, 7]);
            let n = rig.pick(&[1, 2, 3, 4, 5]);
            let nrhs = rig.pick(&[1, 2, 5]);
            let batch = rig.pick(&[1, 2, 3]);
            let shape = [m, n, nrhs, batch];
            if round % 3 == 0 {
                all_routines::<num_complex::Complex64>(rig, shape);
            } else {
                all_routines::<f32>(rig, shape);
            }
        }
    });
}
