//! The self-test's checks of rocFFT, rocRAND, rocSOLVER, rocSPARSE and MIOpen.

use std::f64::consts::{PI, TAU};

use anyhow::{Result, ensure};
use redroc::dnn::{self, Convolution, Miopen, Pooling, PoolingMode, Shape};
use redroc::fft::{Complex, Transform};
use redroc::matrix::{Fill, Layout, Matrix, MatrixMut};
use redroc::rand::RocRand;
use redroc::solver::RocSolver;
use redroc::sparse::{Csr, RocSparse};

use super::data::{self, download, expect_close, expect_equal, fractions, integers, times_transposed, upload};
use super::runtime::expect_same;
use super::{Outcome, Stream};

/// For results in `f32` whose algorithm is the library's choice.
const TOLERANCE: f64 = 1e-4;

/// The first `bins` of the discrete Fourier transform, by its definition. Real and imaginary parts alternate.
fn fourier_on_host(signal: &[Complex<f32>], bins: usize) -> Vec<f64> {
    let mut parts = Vec::new();
    for bin in 0..bins {
        let mut sum = Complex::new(0.0, 0.0);
        for (index, sample) in signal.iter().enumerate() {
            let angle = -TAU * (bin * index) as f64 / signal.len() as f64;
            sum += Complex::new(f64::from(sample.re), f64::from(sample.im)) * Complex::cis(angle);
        }
        parts.extend([sum.re, sum.im]);
    }
    parts
}

/// rocFFT has other kernels for a power of two, for a product of small odd primes, and for a larger prime.
pub fn complex_transforms(stream: &Stream) -> Result<Outcome> {
    for len in [256, 105, 67] {
        let parts = fractions(1, 2 * len);
        let signal = Vec::from_iter(parts.chunks(2).map(|part| Complex::new(part[0] as f32, part[1] as f32)));
        let mut spectrum = stream.alloc_zeros::<Complex<f32>>(len)?;
        Transform::forward(&[len]).plan(stream)?.execute(&mut stream.clone_htod(&signal)?, &mut spectrum)?;
        let found = download(stream, &spectrum.reinterpret::<f32>()?)?;
        expect_close(&format!("length {len}"), &found, &fourier_on_host(&signal, len), TOLERANCE)?;
    }
    Ok(Outcome::Passed)
}

pub fn real_transform(stream: &Stream) -> Result<Outcome> {
    const LEN: usize = 75;
    const BINS: usize = LEN / 2 + 1;
    let samples = fractions(2, LEN);
    let mut spectrum = stream.alloc_zeros::<Complex<f32>>(BINS)?;
    Transform::real_forward(&[LEN]).plan(stream)?.execute(&mut upload::<f32>(stream, &samples)?, &mut spectrum)?;
    let signal = Vec::from_iter(samples.iter().map(|&sample| Complex::new(sample as f32, 0.0)));
    let found = download(stream, &spectrum.reinterpret::<f32>()?)?;
    expect_close("the spectrum", &found, &fourier_on_host(&signal, BINS), TOLERANCE)?;
    Ok(Outcome::Passed)
}

/// Four words of Philox4x32-10. The constants are those of Salmon, Moraes, Dror and Shaw's definition.
fn philox_on_host(seed: u32, counter: u32) -> [u32; 4] {
    let mut words = [counter, 0, 0, 0];
    for round in 0..10u32 {
        let low_key = seed.wrapping_add(round.wrapping_mul(0x9e37_79b9));
        let high_key = round.wrapping_mul(0xbb67_ae85);
        let first = u64::from(words[0]) * 0xd251_1f53;
        let second = u64::from(words[2]) * 0xcd9e_8d57;
        words = [
            (second >> 32) as u32 ^ words[1] ^ low_key,
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ high_key,
            first as u32,
        ];
    }
    words
}

pub fn philox(stream: &Stream) -> Result<Outcome> {
    const SEED: u32 = 2024;
    const LEN: usize = 1001;
    if stream.context().properties().arch.processor().starts_with("sm_") {
        return Ok(Outcome::Unsupported("on an NVIDIA GPU the words come from cuRAND, whose sequence differs".into()));
    }
    let mut words = stream.alloc_zeros::<u32>(LEN)?;
    RocRand::new(SEED.into(), stream.clone())?.fill_with_uniform(&mut words)?;
    let expected: Vec<u32> = (0..).flat_map(|counter| philox_on_host(SEED, counter)).take(LEN).collect();
    expect_same("the words", &stream.clone_dtoh(&words)?, &expected)?;
    Ok(Outcome::Passed)
}

/// Each limit is about five standard errors.
pub fn normal(stream: &Stream) -> Result<Outcome> {
    const LEN: usize = 100_003;
    let mut samples = stream.alloc_zeros::<f32>(LEN)?;
    RocRand::new(7, stream.clone())?.fill_with_normal(&mut samples, 10.0, 2.0)?;
    let scores = Vec::from_iter(download(stream, &samples)?.iter().map(|sample| (sample - 10.0) / 2.0));

    let mean = scores.iter().sum::<f64>() / LEN as f64;
    let variance = data::dot(&scores, &scores) / LEN as f64;
    let share_within_one = scores.iter().filter(|score| score.abs() < 1.0).count() as f64 / LEN as f64;
    ensure!(
        mean.abs() < 0.016 && (variance - 1.0).abs() < 0.023 && (share_within_one - 0.6827).abs() < 0.008,
        "the standardised samples have mean {mean} and variance {variance}, and {share_within_one} of them are within 1"
    );
    Ok(Outcome::Passed)
}

/// The order of the linear systems. It is above 64, from which rocSOLVER works in blocks.
const ORDER: usize = 67;

/// A symmetric matrix whose diagonal dominates, so that it is positive definite and well conditioned.
fn dominant_matrix() -> Vec<f64> {
    let random = integers(3, ORDER * ORDER, 1);
    let mut matrix = Vec::from_iter(random.iter().zip(data::transposed(&random, ORDER)).map(|(a, b)| a + b));
    for index in 0..ORDER {
        matrix[index * ORDER + index] = 3.0 * ORDER as f64;
    }
    matrix
}

/// Overwrites a right-hand side with the solution for a matrix.
type Solve<'a> = &'a dyn Fn(Matrix<f32>, MatrixMut<f32>) -> redroc::Result<()>;

/// Picks a solution, and has `solve` find it again from the right-hand side that the host works out.
fn check_solution(stream: &Stream, matrix: &[f64], solve: Solve) -> Result<Outcome> {
    let solution = integers(4, ORDER, 9);
    let a = upload::<f32>(stream, matrix)?;
    let mut b = upload::<f32>(stream, &times_transposed(matrix, &solution, ORDER))?;
    solve(Matrix::new(&a, Layout::row_major(ORDER, ORDER))?, MatrixMut::new(&mut b, Layout::col_major(ORDER, 1))?)?;
    expect_close("the solution", &download(stream, &b)?, &solution, TOLERANCE)?;
    Ok(Outcome::Passed)
}

pub fn lu(stream: &Stream) -> Result<Outcome> {
    let solver = RocSolver::new(stream.clone())?;
    // With its rows moved, the matrix needs pivoting.
    let mut matrix = dominant_matrix();
    matrix.rotate_left(5 * ORDER);
    check_solution(stream, &matrix, &|a, b| solver.lu(a)?.solve(b))
}

pub fn cholesky(stream: &Stream) -> Result<Outcome> {
    let solver = RocSolver::new(stream.clone())?;
    check_solution(stream, &dominant_matrix(), &|a, b| solver.cholesky(a, Fill::Lower)?.solve(b))
}

/// The matrix of `min(i, j)`, counted from 1, is dense, and its eigenvalues have a closed form.
pub fn eigenvalues(stream: &Stream) -> Result<Outcome> {
    const N: usize = 19;
    let matrix = Vec::from_iter((0..N * N).map(|index| ((index / N).min(index % N) + 1) as f64));
    let eigenvalue = |k: usize| 0.25 / ((2 * k + 1) as f64 * PI / (4 * N + 2) as f64).sin().powi(2);
    let ascending = Vec::from_iter((0..N).rev().map(eigenvalue));

    let a = upload::<f64>(stream, &matrix)?;
    let found = RocSolver::new(stream.clone())?.eigenvalues(Matrix::new(&a, Layout::row_major(N, N))?, Fill::Lower)?;
    expect_close("the eigenvalues", &download(stream, &found)?, &ascending, 1e-12)?;
    Ok(Outcome::Passed)
}

const SPARSE_ROWS: usize = 211;
const SPARSE_COLUMNS: usize = 157;

/// A matrix whose rows run from empty to nearly full, on the GPU and as a dense one on the host.
fn sparse_matrix(stream: &Stream) -> Result<(Csr<f32>, Vec<f64>)> {
    let mut dense = integers(5, SPARSE_ROWS * SPARSE_COLUMNS, 9);
    let mut offsets = vec![0];
    let mut columns = Vec::new();
    let mut values = Vec::new();
    for (row, line) in dense.chunks_mut(SPARSE_COLUMNS).enumerate() {
        for (column, value) in line.iter_mut().enumerate() {
            if data::random_bits(6, row * SPARSE_COLUMNS + column) % SPARSE_ROWS as u64 >= row as u64 {
                *value = 0.0;
            } else {
                columns.push(column as i32);
                values.push(*value as f32);
            }
        }
        offsets.push(columns.len() as i32);
    }
    Ok((Csr::from_host(stream, (SPARSE_ROWS, SPARSE_COLUMNS), &offsets, &columns, &values)?, dense))
}

pub fn spmv(stream: &Stream) -> Result<Outcome> {
    let sparse = RocSparse::new(stream.clone())?;
    let (a, dense) = sparse_matrix(stream)?;
    let x = integers(7, SPARSE_COLUMNS, 9);
    let mut y = stream.alloc_zeros::<f32>(SPARSE_ROWS)?;
    sparse.spmv(1.0, &a, &upload::<f32>(stream, &x)?, 0.0, &mut y)?;
    expect_equal("the product", &download(stream, &y)?, &times_transposed(&dense, &x, SPARSE_COLUMNS))?;
    Ok(Outcome::Passed)
}

pub fn spmm(stream: &Stream) -> Result<Outcome> {
    const VECTORS: usize = 13;
    let sparse = RocSparse::new(stream.clone())?;
    let (a, dense) = sparse_matrix(stream)?;
    let vectors = integers(8, VECTORS * SPARSE_COLUMNS, 9);
    let b = upload::<f32>(stream, &vectors)?;
    let b = Matrix::new(&b, Layout::col_major(SPARSE_COLUMNS, VECTORS))?;
    let mut c = stream.alloc_zeros::<f32>(SPARSE_ROWS * VECTORS)?;
    sparse.spmm(1.0, &a, b, 0.0, MatrixMut::new(&mut c, Layout::col_major(SPARSE_ROWS, VECTORS))?)?;
    expect_equal("the product", &download(stream, &c)?, &times_transposed(&vectors, &dense, SPARSE_COLUMNS))?;
    Ok(Outcome::Passed)
}

// The image that MIOpen works on, and the side of the square window that moves over it without padding.
const CHANNELS: usize = 3;
const HEIGHT: usize = 9;
const WIDTH: usize = 11;
const WINDOW: usize = 3;

/// The elements under the window at each of its positions in some channels, one position after another.
fn patches(channels: &[f64]) -> Vec<f64> {
    let mut patches = Vec::new();
    for top in 0..=HEIGHT - WINDOW {
        for left in 0..=WIDTH - WINDOW {
            for channel in channels.chunks(HEIGHT * WIDTH) {
                for row in top..top + WINDOW {
                    patches.extend(&channel[row * WIDTH + left..][..WINDOW]);
                }
            }
        }
    }
    patches
}

fn dnn_tensor(stream: &Stream, shape: &[usize], values: &[f64]) -> Result<dnn::Tensor<f32>> {
    let values = Vec::from_iter(values.iter().map(|&value| value as f32));
    Ok(dnn::Tensor::from_host(stream, Shape::new(shape)?, &values)?)
}

pub fn pooling(stream: &Stream) -> Result<Outcome> {
    const AREA: usize = WINDOW * WINDOW;
    let miopen = Miopen::new(stream.clone())?;
    let image = fractions(9, CHANNELS * HEIGHT * WIDTH);
    let x = dnn_tensor(stream, &[1, CHANNELS, HEIGHT, WIDTH], &image)?;
    let pooling = Pooling::new(PoolingMode::AverageWithPadding, [WINDOW; 2]).stride([1, 1]);
    let mut y = dnn::Tensor::zeros(stream, pooling.output_shape(x.shape())?)?;
    miopen.pooling(pooling, &x, &mut y)?;

    let windows: Vec<f64> = image.chunks(HEIGHT * WIDTH).flat_map(patches).collect();
    let expected = times_transposed(&windows, &[1.0 / AREA as f64; AREA], AREA);
    expect_close("the averages", &download(stream, &y.as_view())?, &expected, TOLERANCE)?;
    Ok(Outcome::Passed)
}

pub fn convolution(stream: &Stream) -> Result<Outcome> {
    const FILTERS: usize = 5;
    const FILTER_LEN: usize = CHANNELS * WINDOW * WINDOW;
    let miopen = Miopen::new(stream.clone())?;
    let image = fractions(10, CHANNELS * HEIGHT * WIDTH);
    let filters = fractions(11, FILTERS * FILTER_LEN);
    let x = dnn_tensor(stream, &[1, CHANNELS, HEIGHT, WIDTH], &image)?;
    let w = dnn_tensor(stream, &[FILTERS, CHANNELS, WINDOW, WINDOW], &filters)?;
    let convolution = Convolution::<2>::new();
    let mut y = dnn::Tensor::zeros(stream, convolution.output_shape(x.shape(), w.shape())?)?;
    miopen.convolution(convolution, &x, &w, &mut y)?;

    let expected = times_transposed(&filters, &patches(&image), FILTER_LEN);
    expect_close("the output", &download(stream, &y.as_view())?, &expected, TOLERANCE)?;
    Ok(Outcome::Passed)
}
