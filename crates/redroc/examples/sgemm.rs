//! Multiplies two row-major matrices with rocBLAS, then uses level 1 routines on the product.
//!
//! `cargo redroc run --features blas --example sgemm`

use redroc::blas::{Axpy, CopyVector, Gemm, Nrm2, RocBlas, Scal};
use redroc::hip::HipContext;
use redroc::matrix::{Layout, Matrix, MatrixMut};

// A is M×K, B is K×N, and their product C is M×N.
const M: usize = 33;
const N: usize = 20;
const K: usize = 17;

/// The product of row-major matrices, to check the GPU's against.
fn multiply_on_host(a: &[f32], b: &[f32]) -> Vec<f32> {
    let mut c = vec![0.0; M * N];
    for row in 0..M {
        for col in 0..N {
            c[row * N + col] = (0..K).map(|k| a[row * K + k] * b[k * N + col]).sum();
        }
    }
    c
}

fn main() -> redroc::Result<()> {
    // Small whole numbers, so that every sum is exact in any order.
    let host_a: Vec<f32> = (0..M * K).map(|i| (i % 7) as f32 - 3.0).collect();
    let host_b: Vec<f32> = (0..K * N).map(|i| (i % 5) as f32 - 2.0).collect();

    let stream = HipContext::new(0)?.default_stream();
    let blas = RocBlas::new(stream.clone())?;
    let a = stream.clone_htod(&host_a)?;
    let b = stream.clone_htod(&host_b)?;
    let mut c = stream.alloc_zeros::<f32>(M * N)?;

    // C ← 1·AB + 0·C. The layouts give the sizes and the storage order.
    let a = Matrix::new(&a, Layout::row_major(M, K))?;
    let b = Matrix::new(&b, Layout::row_major(K, N))?;
    blas.gemm(1.0, a, b, 0.0, MatrixMut::new(&mut c, Layout::row_major(M, N))?)?;
    assert_eq!(stream.clone_dtoh(&c)?, multiply_on_host(&host_a, &host_b));
    println!("the {M}×{N} product is right, and its norm is {}", blas.nrm2(&c)?);

    // Level 1 routines take the same buffer as a vector. These compute 2C − 2C.
    let mut difference = stream.alloc_zeros::<f32>(M * N)?;
    blas.copy(&c, &mut difference)?;
    blas.scal(2.0, &mut difference)?;
    blas.axpy(-2.0, &c, &mut difference)?;
    assert_eq!(blas.nrm2(&difference)?, 0.0);
    println!("copy, scal and axpy bring it back to zero");
    Ok(())
}
