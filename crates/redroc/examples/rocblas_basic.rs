//! Vectors, a matrix-vector product and a triangular solve with rocBLAS.
//!
//! `cargo redroc run --features blas --example rocblas_basic`

use redroc::blas::{Amax, Axpy, Diagonal, Dot, Fill, Gemv, RocBlas, Trsv, Vector};
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix};

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let blas = RocBlas::new(stream.clone())?;

    // A whole buffer is a vector. `Vector::new` takes a length and an increment: here all three elements, backwards.
    let x = stream.clone_htod(&[1.0f64, 2.0, 3.0])?;
    let mut y = stream.clone_htod(&[10.0, 20.0, 30.0])?;
    // So this is y ← 2·(3, 2, 1) + y.
    blas.axpy(2.0, Vector::new(&x, 3, -1)?, &mut y)?;
    assert_eq!(stream.clone_dtoh(&y)?, [16.0, 24.0, 32.0]);
    assert_eq!(blas.dot(&x, &y)?, 160.0);
    // The index of the largest magnitude, counted from 0.
    assert_eq!(blas.amax(&y)?, Some(2));

    // Multiply by a lower triangular matrix (y ← 1·Ax + 0·y), then solve in place (y ← A⁻¹y) to get `x` back.
    let a = stream.clone_htod(&[2.0, 0.0, 0.0, 1.0, 4.0, 0.0, 3.0, 5.0, 8.0])?;
    let a = Matrix::new(&a, Layout::row_major(3, 3))?;
    blas.gemv(1.0, a, &x, 0.0, &mut y)?;
    assert_eq!(stream.clone_dtoh(&y)?, [2.0, 9.0, 37.0]);
    blas.trsv(a.triangle(Fill::Lower)?, Diagonal::NonUnit, &mut y)?;
    assert_eq!(stream.clone_dtoh(&y)?, [1.0, 2.0, 3.0]);

    println!("axpy, dot, amax, gemv and trsv are right");
    Ok(())
}
