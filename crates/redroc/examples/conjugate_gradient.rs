//! Solves Poisson's equation on a square grid by conjugate gradients, with and without an incomplete Cholesky (IC0)
//! preconditioner. rocSPARSE multiplies by the matrix, and rocBLAS does the arithmetic on vectors.
//!
//! `cargo redroc run --features sparse,blas --example conjugate_gradient`

use std::sync::Arc;

use redroc::Result;
use redroc::blas::{Axpy, Dot, Nrm2, RocBlas, Scal};
use redroc::hip::{HipContext, HipSlice, HipStream};
use redroc::sparse::{Csr, RocSparse};

/// The number of grid points along each side.
const SIDE: usize = 10;
/// The number of unknowns: one for each grid point, row by row.
const N: usize = SIDE * SIDE;
/// The iteration stops once the residual's norm has fallen by this factor.
const TOLERANCE: f64 = 1e-9;

/// The columns and values of one row of the five-point Laplacian: 4 for the point itself, and −1 for each neighbour.
fn laplacian_row(row: usize) -> impl Iterator<Item = (usize, f64)> {
    (0..N).filter_map(move |col| {
        let grid_distance = (row / SIDE).abs_diff(col / SIDE) + (row % SIDE).abs_diff(col % SIDE);
        match grid_distance {
            0 => Some((col, 4.0)),
            1 => Some((col, -1.0)),
            _ => None,
        }
    })
}

fn upload_laplacian(stream: &Arc<HipStream>) -> Result<Csr<f64>> {
    // In compressed sparse row (CSR) form, row `r` has the entries `offsets[r]..offsets[r + 1]` of `cols` and `values`.
    let mut offsets = vec![0];
    let mut cols = vec![];
    let mut values = vec![];
    for row in 0..N {
        for (col, value) in laplacian_row(row) {
            cols.push(col as i32);
            values.push(value);
        }
        offsets.push(cols.len() as i32);
    }
    Csr::from_host(stream, (N, N), &offsets, &cols, &values)
}

struct Solution {
    x: Vec<f64>,
    steps: usize,
}

/// Solves `a * x = b`. `precondition(r, z)` must set `z` to an approximate solution of `a * z = r`.
fn conjugate_gradient(
    sparse: &RocSparse,
    blas: &RocBlas,
    a: &Csr<f64>,
    b: &[f64],
    precondition: impl Fn(&HipSlice<f64>, &mut HipSlice<f64>) -> Result<()>,
) -> Result<Solution> {
    let stream = sparse.stream();
    let mut x = stream.alloc_zeros::<f64>(N)?;
    let mut direction = stream.alloc_zeros::<f64>(N)?;
    let mut a_times_direction = stream.alloc_zeros::<f64>(N)?;
    let mut preconditioned = stream.alloc_zeros::<f64>(N)?;
    // `b − a * x`, for the first `x` of zero.
    let mut residual = stream.clone_htod(b)?;

    let goal = TOLERANCE * blas.nrm2(&residual)?;
    // The first direction is zero, so any value does here.
    let mut previous_rho = 1.0;
    let mut steps = 0;
    while blas.nrm2(&residual)? > goal && steps < N {
        // direction = preconditioned + (rho / previous_rho) × direction
        precondition(&residual, &mut preconditioned)?;
        let rho = blas.dot(&residual, &preconditioned)?;
        blas.scal(rho / previous_rho, &mut direction)?;
        blas.axpy(1.0, &preconditioned, &mut direction)?;

        // Move to the minimum along that direction, and update the residual to match.
        // a_times_direction = 1 × a × direction + 0 × its old value
        sparse.spmv(1.0, a, &direction, 0.0, &mut a_times_direction)?;
        let step_length = rho / blas.dot(&direction, &a_times_direction)?;
        blas.axpy(step_length, &direction, &mut x)?;
        blas.axpy(-step_length, &a_times_direction, &mut residual)?;

        previous_rho = rho;
        steps += 1;
    }
    Ok(Solution { x: stream.clone_dtoh(&x)?, steps })
}

fn main() -> Result<()> {
    // The right-hand side is made from a known but arbitrary solution, to check the results against.
    let expected: Vec<f64> = (0..N).map(|i| (i % 7) as f64 - 3.0).collect();
    let row_times_expected = |row| laplacian_row(row).map(|(col, value)| value * expected[col]).sum();
    let b: Vec<f64> = (0..N).map(row_times_expected).collect();

    let stream = HipContext::new(0)?.default_stream();
    let sparse = RocSparse::new(stream.clone())?;
    let blas = RocBlas::new(stream.clone())?;
    let mut a = upload_laplacian(&stream)?;
    // This studies the row lengths once, so that each later `spmv` (sparse matrix × vector) spreads its work evenly.
    sparse.analyse(&mut a)?;
    // The factor L has non-zeros only where `a` does, and LLᵀ ≈ `a`. `ic0.solve(r, z)` solves LLᵀz = r.
    let ic0 = sparse.ic0(&a)?;

    // With no preconditioner, `z` is a plain copy of `r`.
    let plain = conjugate_gradient(&sparse, &blas, &a, &b, |r, z| stream.memcpy_dtod(r, z))?;
    let preconditioned = conjugate_gradient(&sparse, &blas, &a, &b, |r, z| ic0.solve(r, z))?;

    for (name, Solution { x, steps }) in [("no preconditioner", &plain), ("IC0", &preconditioned)] {
        let squared_error: f64 = x.iter().zip(&expected).map(|(x, expected)| (x - expected).powi(2)).sum();
        let error = squared_error.sqrt();
        println!("{name}: {steps} steps, error {error:.1e}");
        // The error can exceed the residual by the inverse of the matrix's least eigenvalue, so this limit leaves a
        // wide margin over `TOLERANCE`.
        assert!(error < 1e-6);
    }
    assert!(preconditioned.steps < plain.steps);
    Ok(())
}
