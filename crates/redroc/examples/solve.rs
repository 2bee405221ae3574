//! Solves a linear system, fits a line, finds eigenvalues, and learns which matrix of a batch is singular.
//!
//! `cargo redroc run --features solver --example solve`

use std::f64::consts::SQRT_2;

use redroc::ErrorKind;
use redroc::blas::Fill;
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc::solver::RocSolver;

/// Prints a result, and asserts that it is right to within rounding. The limit of 1e-12 is a generous margin over the
/// precision of `f64`, which is about 2e-16.
fn show_and_check(what: &str, got: &[f64], expected: &[f64]) {
    println!("{what}: {got:.3?}");
    assert_eq!(got.len(), expected.len());
    assert!(got.iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 1e-12));
}

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let solver = RocSolver::new(stream.clone())?;

    // Factor A into LU once, then solve Ax = b for as many right-hand sides as needed.
    let a = stream.clone_htod(&[2.0, -1.0, 0.0, -1.0, 2.0, -1.0, 0.0, -1.0, 2.0])?;
    let a = Matrix::new(&a, Layout::row_major(3, 3))?;
    let lu = solver.lu(a)?;
    for (b, expected) in [([0.0, 0.0, 4.0], [1.0, 2.0, 3.0]), ([1.0, 0.0, 1.0], [1.0, 1.0, 1.0])] {
        // `solve` overwrites the right-hand side with the solution.
        let mut x = stream.clone_htod(&b)?;
        lu.solve(MatrixMut::new(&mut x, Layout::col_major(3, 1))?)?;
        show_and_check("x", &stream.clone_dtoh(&x)?, &expected);
    }

    // The matrix is symmetric, so one triangle describes it.
    let eigenvalues = solver.eigenvalues(a, Fill::Lower)?;
    show_and_check("eigenvalues", &stream.clone_dtoh(&eigenvalues)?, &[2.0 - SQRT_2, 2.0, 2.0 + SQRT_2]);

    // The least-squares line through (0, 1), (1, 2) and (2, 6). Each point gives `terms` a row (1, x).
    let terms = stream.clone_htod(&[1.0, 0.0, 1.0, 1.0, 1.0, 2.0])?;
    let y = stream.clone_htod(&[1.0, 2.0, 6.0])?;
    let terms = Matrix::new(&terms, Layout::row_major(3, 2))?;
    let y = Matrix::new(&y, Layout::col_major(3, 1))?;
    let line = solver.least_squares(terms, y)?;
    show_and_check("intercept and slope", &stream.clone_dtoh(line.buffer())?, &[0.5, 2.5]);

    // Two 2×2 matrices, four elements apart. The second is singular, and the error says so.
    let batch = stream.clone_htod(&[1.0, 2.0, 3.0, 4.0, 1.0, 2.0, 2.0, 4.0])?;
    let batch = Matrix::new(&batch, Layout::row_major(2, 2).batched(2, 4))?;
    let error = solver.lu(batch).unwrap_err();
    println!("{error}");
    assert_eq!(error.kind(), ErrorKind::Singular);
    // `failures` lists the matrices that failed, and `member` is the index in the batch, from 0.
    assert_eq!(error.failures()[0].member, 1);
    Ok(())
}
