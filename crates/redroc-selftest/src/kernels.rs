//! The self-test's checks of redroc's own tensor kernels, those of `redroc-ops`.
//!
//! Long lines take other kernels than short ones, so most checks try one of each.

use anyhow::{Result, bail, ensure};
use half::f16;
use redroc::ErrorKind;
use redroc::hip::HipSlice;
use redroc_ops::{self as ops, Expr, Indices, Layout, Reduction, Scan, SortOrder, Tensor, TensorMut};

use super::data::{self, Number, download, expect_close, expect_equal, fractions, integers, upload};
use super::{Outcome, Stream};

const ROWS: usize = 37;
const COLUMNS: usize = 131;
/// The shapes of many short lines, and of a few that are each split among workgroups.
const SHAPES: [[usize; 2]; 2] = [[ROWS, COLUMNS], [3, 20_011]];
/// For results in `f32` that go through sums and the GPU's approximate `exp` or `rsq`.
const TOLERANCE: f64 = 2e-5;

/// A row-major view of a whole buffer.
pub fn tensor<'a, T: Number>(buffer: &'a HipSlice<T>, shape: &[usize]) -> Result<Tensor<'a>> {
    Ok(Tensor::new(buffer, Layout::contiguous(shape)?)?)
}

/// What an operation writes to a new tensor of zeros.
pub fn result_of<T: Number>(
    stream: &Stream,
    shape: &[usize],
    operation: &dyn Fn(&mut TensorMut) -> redroc::Result<()>,
) -> Result<Vec<f64>> {
    let mut buffer = stream.alloc_zeros::<T>(shape.iter().product())?;
    operation(&mut TensorMut::new(&mut buffer, Layout::contiguous(shape)?)?)?;
    download(stream, &buffer)
}

/// Joins what `per_line` makes of each line of a row-major matrix.
fn map_lines(matrix: &[f64], columns: usize, per_line: &dyn Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    matrix.chunks(columns).flat_map(per_line).collect()
}

/// A kernel reports a bad index through a word of host memory, as a Rust kernel does its panic.
pub fn status_word(stream: &Stream) -> Result<Outcome> {
    let buffer = upload::<f32>(stream, &[10.0, 20.0, 30.0])?;
    let x = tensor(&buffer, &[3])?;
    let select = |index: u32| {
        let list = stream.clone_htod(&[index])?;
        let list = tensor(&list, &[1])?;
        result_of::<f32>(stream, &[1], &|out| ops::index_select(stream, &x, Indices::new(&list, 0), out))
    };

    expect_equal("a valid index", &select(1)?, &[20.0])?;
    let Err(error) = select(3) else { bail!("an index out of range was not reported") };
    let is_fault = error.downcast_ref().map(redroc::Error::kind) == Some(ErrorKind::Fault);
    ensure!(is_fault, "an index out of range gave another error: {error:#}");
    expect_equal("a valid index after a bad one", &select(2)?, &[30.0])?;
    Ok(Outcome::Passed)
}

/// A matrix and a row that is broadcast to it.
pub fn elementwise<T: Number>(stream: &Stream) -> Result<Outcome> {
    let matrix = fractions(1, ROWS * COLUMNS);
    let row = fractions(2, COLUMNS);
    let matrix_buffer = upload::<T>(stream, &matrix)?;
    let row_buffer = upload::<T>(stream, &row)?;
    let inputs = [&tensor(&matrix_buffer, &[ROWS, COLUMNS])?, &tensor(&row_buffer, &[COLUMNS])?];

    let formula = Expr::input(0).silu() * Expr::input(1) + Expr::input(1).tanh();
    let found = result_of::<T>(stream, &[ROWS, COLUMNS], &|out| ops::map(stream, &formula, &inputs, out))?;
    let on_host = |(x, y): (&f64, &f64)| x / (1.0 + (-x).exp()) * y + y.tanh();
    let expected: Vec<f64> = matrix.iter().zip(row.iter().cycle()).map(on_host).collect();
    expect_close("silu(x)·y + tanh(y)", &found, &expected, T::EPSILON.max(TOLERANCE))?;
    Ok(Outcome::Passed)
}

pub fn transpose(stream: &Stream) -> Result<Outcome> {
    let matrix = integers(3, ROWS * COLUMNS, 10_000);
    let buffer = upload::<f32>(stream, &matrix)?;
    let x = Tensor::new(&buffer, Layout::contiguous(&[ROWS, COLUMNS])?.permute(&[1, 0])?)?;
    let found = result_of::<f32>(stream, &[COLUMNS, ROWS], &|out| ops::copy(stream, &x, out))?;
    expect_equal("the transpose", &found, &data::transposed(&matrix, COLUMNS))?;
    Ok(Outcome::Passed)
}

pub fn reductions(stream: &Stream) -> Result<Outcome> {
    let sum = |line: &[f64]| vec![line.iter().sum()];
    let first_maximum = |line: &[f64]| {
        let best = (0..line.len()).fold(0, |best, index| if line[index] > line[best] { index } else { best });
        vec![best as f64]
    };
    for [rows, columns] in SHAPES {
        let matrix = integers(4, rows * columns, 500);
        let buffer = upload::<f32>(stream, &matrix)?;
        let x = tensor(&buffer, &[rows, columns])?;

        let found = result_of::<f32>(stream, &[rows], &|out| ops::reduce(stream, Reduction::Sum, &x, &[1], out))?;
        expect_equal(&format!("sums of rows of {columns}"), &found, &map_lines(&matrix, columns, &sum))?;
        let found = result_of::<f32>(stream, &[columns], &|out| ops::reduce(stream, Reduction::Sum, &x, &[0], out))?;
        let expected = map_lines(&data::transposed(&matrix, columns), rows, &sum);
        expect_equal(&format!("sums of columns of {rows}"), &found, &expected)?;
        let found = result_of::<u32>(stream, &[rows], &|out| ops::reduce(stream, Reduction::ArgMax, &x, &[1], out))?;
        expect_equal(&format!("argmax of rows of {columns}"), &found, &map_lines(&matrix, columns, &first_maximum))?;
    }
    Ok(Outcome::Passed)
}

/// Checks an operation along the rows of an `f32` matrix, in each of [`SHAPES`].
fn check_rows(
    stream: &Stream,
    operation: &dyn Fn(&Tensor, &mut TensorMut) -> redroc::Result<()>,
    on_host: &dyn Fn(&[f64]) -> Vec<f64>,
    tolerance: f64,
) -> Result<Outcome> {
    for shape @ [rows, columns] in SHAPES {
        let matrix = fractions(5, rows * columns);
        let buffer = upload::<f32>(stream, &matrix)?;
        let x = tensor(&buffer, &shape)?;
        let found = result_of::<f32>(stream, &shape, &|out| operation(&x, out))?;
        expect_close(&format!("rows of {columns}"), &found, &map_lines(&matrix, columns, on_host), tolerance)?;
    }
    Ok(Outcome::Passed)
}

pub fn scan(stream: &Stream) -> Result<Outcome> {
    let running_sums = |line: &[f64]| {
        let mut sums = line.to_vec();
        for index in 1..sums.len() {
            sums[index] += sums[index - 1];
        }
        sums
    };
    check_rows(stream, &|x, out| ops::scan(stream, Scan::Sum, x, 1, out), &running_sums, 0.0)
}

pub fn sort(stream: &Stream) -> Result<Outcome> {
    let sorted = |line: &[f64]| {
        let mut line = line.to_vec();
        line.sort_by(f64::total_cmp);
        line
    };
    check_rows(stream, &|x, out| ops::sort(stream, x, 1, SortOrder::Ascending, out), &sorted, 0.0)
}

pub fn softmax(stream: &Stream) -> Result<Outcome> {
    let on_host = |line: &[f64]| {
        let total: f64 = line.iter().map(|x| x.exp()).sum();
        line.iter().map(|x| x.exp() / total).collect()
    };
    check_rows(stream, &|x, out| ops::softmax(stream, x, 1, out), &on_host, TOLERANCE)
}

pub fn norms(stream: &Stream) -> Result<Outcome> {
    const EPSILON: f64 = 1e-5;
    let rms_norm = |line: &[f64]| {
        let scale = (data::dot(line, line) / line.len() as f64 + EPSILON).sqrt();
        line.iter().map(|x| x / scale).collect()
    };
    let layer_norm = |line: &[f64]| {
        let mean = line.iter().sum::<f64>() / line.len() as f64;
        rms_norm(&Vec::from_iter(line.iter().map(|x| x - mean)))
    };
    check_rows(stream, &|x, out| ops::rms_norm(stream, x, None, EPSILON, out), &rms_norm, TOLERANCE)
        .map_err(|error| error.context("RMS norm"))?;
    check_rows(stream, &|x, out| ops::layer_norm(stream, x, None, None, EPSILON, out), &layer_norm, TOLERANCE)
        .map_err(|error| error.context("layer norm"))
}

/// Picks rows, some of them several times, and adds the picked rows back up.
pub fn indexing(stream: &Stream) -> Result<Outcome> {
    const PICKS: usize = 53;
    let matrix = integers(6, ROWS * COLUMNS, 1000);
    let picks: Vec<u32> = (0..PICKS).map(|index| (data::random_bits(7, index) % ROWS as u64) as u32).collect();
    let mut picked = Vec::new();
    let mut sums = vec![0.0; ROWS * COLUMNS];
    for &row in &picks {
        for index in row as usize * COLUMNS..(row as usize + 1) * COLUMNS {
            picked.push(matrix[index]);
            sums[index] += matrix[index];
        }
    }

    let list = stream.clone_htod(&picks)?;
    let list = tensor(&list, &[PICKS])?;
    let indices = Indices::new(&list, 0);
    let x = upload::<f32>(stream, &matrix)?;
    let x = tensor(&x, &[ROWS, COLUMNS])?;
    let found = result_of::<f32>(stream, &[PICKS, COLUMNS], &|out| ops::index_select(stream, &x, indices, out))?;
    expect_equal("index_select", &found, &picked)?;

    let source = upload::<f32>(stream, &picked)?;
    let source = tensor(&source, &[PICKS, COLUMNS])?;
    let found = result_of::<f32>(stream, &[ROWS, COLUMNS], &|out| ops::index_add(stream, &source, indices, out))?;
    expect_equal("index_add", &found, &sums)?;
    Ok(Outcome::Passed)
}

/// The weights have a row for each output, as in a language model. Sums stay below 2,048, so `f16` holds them exactly.
pub fn matvec(stream: &Stream) -> Result<Outcome> {
    for depth in [COLUMNS, 512] {
        let vector = integers(8, depth, 1);
        let weights = integers(9, ROWS * depth, 3);
        let x = upload::<f16>(stream, &vector)?;
        let x = tensor(&x, &[1, depth])?;
        let w = upload::<f16>(stream, &weights)?;
        let w = Tensor::new(&w, Layout::contiguous(&[ROWS, depth])?.permute(&[1, 0])?)?;
        let found = result_of::<f16>(stream, &[1, ROWS], &|out| ops::matvec(stream, &x, &w, out))?;
        expect_equal(&format!("a depth of {depth}"), &found, &data::times_transposed(&vector, &weights, depth))?;
    }
    Ok(Outcome::Passed)
}
