//! Multiplies two row-major matrices with rocBLAS, then takes the product on a level-1 round trip.
//!
//! `cargo redroc run --features blas --example sgemm`

use redroc::blas::{Axpy, CopyVector, Gemm, Nrm2, RocBlas, Scal};
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};

fn main() -> redroc::Result<()> {
    let m = 33;
    let n = 20;
    let k = 17;
    let host_a: Vec<f32> = (0..m * k).map(|i| (i % 7) as f32 - 3.0).collect();
    let host_b: Vec<f32> = (0..k * n).map(|i| (i % 5) as f32 - 2.0).collect();

    let stream = HipContext::new(0)?.default_stream();
    let blas = RocBlas::new(stream.clone())?;
    let a = stream.clone_htod(&host_a)?;
    let b = stream.clone_htod(&host_b)?;
    let mut c = stream.alloc_zeros::<f32>(m * n)?;

    let a = Matrix::new(&a, Layout::row_major(m, k))?;
    let b = Matrix::new(&b, Layout::row_major(k, n))?;
    blas.gemm(1.0, a, b, 0.0, MatrixMut::new(&mut c, Layout::row_major(m, n))?)?;

    let element = |i: usize| (0..k).map(|l| host_a[i / n * k + l] * host_b[l * n + i % n]).sum();
    assert_eq!(stream.clone_dtoh(&c)?, (0..m * n).map(element).collect::<Vec<f32>>());
    println!("the {m}×{n} product is right, and its norm is {}", blas.nrm2(&c)?);

    let mut difference = stream.alloc_zeros::<f32>(m * n)?;
    blas.copy(&c, &mut difference)?;
    blas.scal(2.0, &mut difference)?;
    blas.axpy(-2.0, &c, &mut difference)?;
    assert_eq!(blas.nrm2(&difference)?, 0.0);
    println!("copy, scal and axpy bring it back to zero");
    Ok(())
}
