//! Solves a linear system, fits a line, finds eigenvalues, and learns which matrix of a batch is singular.
//!
//! `cargo redroc run --features solver --example solve`

use redroc::ErrorKind;
use redroc::blas::Fill;
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc::solver::RocSolver;

fn show(what: &str, got: &[f64], expected: &[f64]) {
    println!("{what}: {got:.3?}");
    assert!(got.len() == expected.len() && got.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12));
}

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let solver = RocSolver::new(stream.clone())?;

    // Factor once, then solve as often as needed.
    let a = stream.clone_htod(&[2.0, -1.0, 0.0, -1.0, 2.0, -1.0, 0.0, -1.0, 2.0])?;
    let a = Matrix::new(&a, Layout::row_major(3, 3))?;
    let lu = solver.lu(a)?;
    for (b, expected) in [([0.0, 0.0, 4.0], [1.0, 2.0, 3.0]), ([1.0, 0.0, 1.0], [1.0, 1.0, 1.0])] {
        let mut x = stream.clone_htod(&b)?;
        lu.solve(MatrixMut::new(&mut x, Layout::col_major(3, 1))?)?;
        show("x", &stream.clone_dtoh(&x)?, &expected);
    }

    let root = std::f64::consts::SQRT_2;
    show("eigenvalues", &stream.clone_dtoh(&solver.eigenvalues(a, Fill::Lower)?)?, &[2.0 - root, 2.0, 2.0 + root]);

    // The line that is nearest to (0, 1), (1, 2) and (2, 6).
    let terms = stream.clone_htod(&[1.0, 0.0, 1.0, 1.0, 1.0, 2.0])?;
    let y = stream.clone_htod(&[1.0, 2.0, 6.0])?;
    let terms = Matrix::new(&terms, Layout::row_major(3, 2))?;
    let y = Matrix::new(&y, Layout::col_major(3, 1))?;
    show("intercept and slope", &stream.clone_dtoh(solver.least_squares(terms, y)?.buffer())?, &[0.5, 2.5]);

    let batch = stream.clone_htod(&[1.0, 2.0, 3.0, 4.0, 1.0, 2.0, 2.0, 4.0])?;
    let error = solver.lu(Matrix::new(&batch, Layout::row_major(2, 2).batched(2, 4))?).unwrap_err();
    println!("{error}");
    assert_eq!((error.kind(), error.failures()[0].member), (ErrorKind::Singular, 1));
    Ok(())
}
