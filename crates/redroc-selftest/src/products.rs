//! The self-test's checks of rocBLAS and hipBLASLt.
//!
//! The inputs are small whole numbers, so every sum is exact in any order, and the results must be equal.

use anyhow::Result;
use half::{bf16, f16};
use redroc::blas::{Axpy, Dot, Gemm, GemmEx, Gemv, RocBlas};
use redroc::blaslt::{self, Activation, HipBlasLt, MatmulOptions};
use redroc::matrix::{Layout, Matrix, MatrixMut};

use super::data::{Number, dot, download, expect_equal, integers, times_transposed, transposed, upload};
use super::{Outcome, Stream};

/// The rows, columns and depth of products. The libraries have other kernels for sizes that fill their tiles.
const SHAPES: [[usize; 3]; 2] = [[67, 45, 83], [128, 128, 64]];

/// Sets its last argument to the product of the first two.
pub type Multiply<'a, T> = &'a dyn Fn(Matrix<T>, Matrix<T>, MatrixMut<T>) -> redroc::Result<()>;

pub fn axpy_and_dot(stream: &Stream) -> Result<Outcome> {
    const LEN: usize = 10_007;
    let blas = RocBlas::new(stream.clone())?;
    let x = integers(1, LEN, 9);
    let y = integers(2, LEN, 9);
    let x_gpu = upload::<f32>(stream, &x)?;
    let mut y_gpu = upload::<f32>(stream, &y)?;

    let found: f32 = blas.dot(&x_gpu, &y_gpu)?;
    expect_equal("dot", &[found.into()], &[dot(&x, &y)])?;
    blas.axpy(3.0, &x_gpu, &mut y_gpu)?;
    let expected: Vec<f64> = x.iter().zip(&y).map(|(x, y)| 3.0 * x + y).collect();
    expect_equal("axpy", &download(stream, &y_gpu)?, &expected)?;
    Ok(Outcome::Passed)
}

pub fn gemv(stream: &Stream) -> Result<Outcome> {
    const ROWS: usize = 131;
    const COLUMNS: usize = 257;
    let blas = RocBlas::new(stream.clone())?;
    let a = integers(3, ROWS * COLUMNS, 9);
    let x = integers(4, COLUMNS, 9);
    let a_gpu = upload::<f32>(stream, &a)?;
    let x_gpu = upload::<f32>(stream, &x)?;
    let mut y_gpu = stream.alloc_zeros::<f32>(ROWS)?;
    blas.gemv(1.0, Matrix::new(&a_gpu, Layout::row_major(ROWS, COLUMNS))?, &x_gpu, 0.0, &mut y_gpu)?;
    expect_equal("the product", &download(stream, &y_gpu)?, &times_transposed(&a, &x, COLUMNS))?;
    Ok(Outcome::Passed)
}

pub fn gemm_f32(stream: &Stream) -> Result<Outcome> {
    let blas = RocBlas::new(stream.clone())?;
    check_gemm::<f32>(stream, &|a, b, c| blas.gemm(1.0, a, b, 0.0, c))
}

pub fn gemm_f64(stream: &Stream) -> Result<Outcome> {
    let blas = RocBlas::new(stream.clone())?;
    check_gemm::<f64>(stream, &|a, b, c| blas.gemm(1.0, a, b, 0.0, c))
}

pub fn gemm_f16(stream: &Stream) -> Result<Outcome> {
    let blas = RocBlas::new(stream.clone())?;
    check_gemm::<f16>(stream, &|a, b, c| blas.gemm_ex(1.0, a, b, 0.0, c))
}

pub fn gemm_bf16(stream: &Stream) -> Result<Outcome> {
    let blas = RocBlas::new(stream.clone())?;
    check_gemm::<bf16>(stream, &|a, b, c| blas.gemm_ex(1.0, a, b, 0.0, c))
}

/// Tries `b` in both storage orders. No sum exceeds 256, so even `bf16` holds each exactly.
fn check_gemm<T: Number>(stream: &Stream, multiply: Multiply<T>) -> Result<Outcome> {
    for [rows, columns, depth] in SHAPES {
        let a = integers(5, rows * depth, 3);
        let b = integers(6, columns * depth, 1);
        let expected = times_transposed(&a, &b, depth);
        let a_gpu = upload::<T>(stream, &a)?;
        let by_row = (Layout::row_major(depth, columns), transposed(&b, depth));
        let by_column = (Layout::col_major(depth, columns), b);

        for (b_layout, b) in [by_row, by_column] {
            let b_gpu = upload::<T>(stream, &b)?;
            let mut c_gpu = stream.alloc_zeros::<T>(rows * columns)?;
            multiply(
                Matrix::new(&a_gpu, Layout::row_major(rows, depth))?,
                Matrix::new(&b_gpu, b_layout)?,
                MatrixMut::new(&mut c_gpu, Layout::row_major(rows, columns))?,
            )?;
            let what = format!("{rows}×{depth} times {depth}×{columns} in {:?}", b_layout.order);
            expect_equal(&what, &download(stream, &c_gpu)?, &expected)?;
        }
    }
    Ok(Outcome::Passed)
}

/// `relu(x·wᵀ + bias)`.
pub fn linear_layer<T: Number + blaslt::Element>(stream: &Stream) -> Result<Outcome> {
    let lt = HipBlasLt::new(stream.clone())?;
    for [rows, columns, depth] in SHAPES {
        let x = integers(7, rows * depth, 3);
        let w = integers(8, columns * depth, 1);
        let bias = integers(9, columns, 5);
        let x_gpu = upload::<T>(stream, &x)?;
        let w_gpu = upload::<T>(stream, &w)?;
        let bias_gpu = upload::<T>(stream, &bias)?;
        let mut y_gpu = stream.alloc_zeros::<T>(rows * columns)?;
        lt.matmul(
            Matrix::new(&x_gpu, Layout::row_major(rows, depth))?,
            Matrix::new(&w_gpu, Layout::col_major(depth, columns))?,
            MatrixMut::new(&mut y_gpu, Layout::row_major(rows, columns))?,
            MatmulOptions::new().bias_per_column(&bias_gpu).activation(Activation::Relu),
        )?;

        let sums = times_transposed(&x, &w, depth);
        let expected = Vec::from_iter(sums.iter().zip(bias.iter().cycle()).map(|(sum, bias)| (sum + bias).max(0.0)));
        expect_equal(&format!("{rows}×{depth} times {depth}×{columns}"), &download(stream, &y_gpu)?, &expected)?;
    }
    Ok(Outcome::Passed)
}
