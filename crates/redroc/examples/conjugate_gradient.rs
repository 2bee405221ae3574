//! Solves Poisson's equation on a square grid by conjugate gradients, with and without IC0.
//!
//! `cargo redroc run --features sparse,blas --example conjugate_gradient`

use redroc::Result;
use redroc::blas::{Axpy, Dot, Nrm2, RocBlas, Scal};
use redroc::hip::{HipContext, HipSlice};
use redroc::sparse::{Csr, RocSparse};

const SIDE: usize = 10;
const N: usize = SIDE * SIDE;

/// One row of the five-point Laplacian, as columns and values.
fn stencil(row: usize) -> impl Iterator<Item = (usize, f64)> {
    let distance = move |col: usize| (row / SIDE).abs_diff(col / SIDE) + (row % SIDE).abs_diff(col % SIDE);
    (0..N).filter(move |&col| distance(col) <= 1).map(move |col| (col, if col == row { 4.0 } else { -1.0 }))
}

/// Gives the solution of `a * x = b`, and the number of steps that it took.
fn conjugate_gradient(
    (sparse, blas): (&RocSparse, &RocBlas),
    a: &Csr<f64>,
    b: &[f64],
    precondition: impl Fn(&HipSlice<f64>, &mut HipSlice<f64>) -> Result<()>,
) -> Result<(Vec<f64>, usize)> {
    let stream = sparse.stream();
    let zeros = || stream.alloc_zeros::<f64>(N);
    let mut x = zeros()?;
    let mut direction = zeros()?;
    let mut image = zeros()?;
    let mut smoothed = zeros()?;
    let mut residual = stream.clone_htod(b)?;
    let goal = 1e-9 * blas.nrm2(&residual)?;
    let mut previous = 1.0;
    let mut steps = 0;

    while blas.nrm2(&residual)? > goal && steps < N {
        precondition(&residual, &mut smoothed)?;
        let rho = blas.dot(&residual, &smoothed)?;
        blas.scal(rho / previous, &mut direction)?;
        blas.axpy(1.0, &smoothed, &mut direction)?;

        sparse.spmv(1.0, a, &direction, 0.0, &mut image)?;
        let length = rho / blas.dot(&direction, &image)?;
        blas.axpy(length, &direction, &mut x)?;
        blas.axpy(-length, &image, &mut residual)?;
        (previous, steps) = (rho, steps + 1);
    }
    Ok((stream.clone_dtoh(&x)?, steps))
}

fn main() -> Result<()> {
    let mut offsets = vec![0];
    let mut cols = vec![];
    let mut values = vec![];
    for row in 0..N {
        for (col, value) in stencil(row) {
            cols.push(col as i32);
            values.push(value);
        }
        offsets.push(cols.len() as i32);
    }
    let expected: Vec<f64> = (0..N).map(|i| (i % 7) as f64 - 3.0).collect();
    let b: Vec<f64> = (0..N).map(|row| stencil(row).map(|(col, value)| value * expected[col]).sum()).collect();

    let stream = HipContext::new(0)?.default_stream();
    let sparse = RocSparse::new(stream.clone())?;
    let blas = RocBlas::new(stream.clone())?;
    let mut a = Csr::from_host(&stream, (N, N), &offsets, &cols, &values)?;
    sparse.analyse(&mut a)?;
    let ic0 = sparse.ic0(&a)?;

    let plain = conjugate_gradient((&sparse, &blas), &a, &b, |r, z| stream.memcpy_dtod(r, z))?;
    let preconditioned = conjugate_gradient((&sparse, &blas), &a, &b, |r, z| ic0.solve(r, z))?;
    for (name, (x, steps)) in [("no preconditioner", &plain), ("IC0", &preconditioned)] {
        let error = x.iter().zip(&expected).map(|(x, expected)| (x - expected).powi(2)).sum::<f64>().sqrt();
        println!("{name}: {steps} steps, error {error:.1e}");
        assert!(error < 1e-6);
    }
    assert!(preconditioned.1 < plain.1);
    Ok(())
}
