//! The operations that the benchmark times, and whose machine code `tests/machine_code.rs` checks.
//!
//! A case is known by the name that the benchmark prints. Besides [`MATRIX_CASES`], `permute` and some digits is a
//! copy whose axes are in the order of those digits.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use redroc::Result;
use redroc::hip::{HipSlice, HipStream};
use redroc_ops::{DType, Expr, Indices, Layout, Reduction, Tensor, TensorMut};

pub const DTYPES: [DType; 2] = [DType::F32, DType::BF16];
/// The cases for a shape with two axes.
pub const MATRIX_CASES: [&str; 11] = [
    "add",
    "add a broadcast row",
    "gelu",
    "transpose to contiguous",
    "sum of each row",
    "sum of each column",
    "sum of all",
    "argmax of each row",
    "softmax",
    "RMS norm",
    "select rows by index",
];

/// The inputs repeat after this many elements. It is a prime, so that rows whose length is a power of two differ.
const NOISE_PERIOD: usize = 65_521;

/// Inputs of one type and shape, and room for any result.
pub struct Operands {
    stream: Arc<HipStream>,
    dtype: DType,
    layout: Layout,
    inputs: [HipSlice<u8>; 2],
    /// The index of each row once, out of order, so that no row is read from a cache.
    rows: HipSlice<u32>,
    out: HipSlice<u8>,
}

impl Operands {
    /// Uploads the operands. `dtype` is one of [`DTYPES`].
    pub fn new(stream: &Arc<HipStream>, dtype: DType, shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        // The seed is arbitrary.
        let mut rng = SmallRng::seed_from_u64(0);
        // Random values within ±3, repeated. Zeros would draw less power, and so run faster.
        let element = |_| {
            let bytes = rng.random_range(-3.0f32..3.0).to_le_bytes();
            // A bf16 is the high half of an f32.
            bytes.into_iter().skip(4 - dtype.size())
        };
        let noise: Vec<u8> = (0..NOISE_PERIOD).flat_map(element).collect();
        let noise = noise.repeat(layout.len().div_ceil(NOISE_PERIOD));
        let buffer = || stream.clone_htod(&noise[..layout.len() * dtype.size()]);

        let mut rows: Vec<u32> = (0..shape[0] as u32).collect();
        rows.shuffle(&mut rng);

        let inputs = [buffer()?, buffer()?];
        let rows = stream.clone_htod(&rows)?;
        let out = buffer()?;
        Ok(Self { stream: stream.clone(), dtype, layout, inputs, rows, out })
    }

    /// Enqueues a case, and gives the bytes that it cannot avoid reading and writing.
    pub fn run(&mut self, case: &str) -> Result<usize> {
        let Self { stream, dtype, layout, inputs, rows, out } = self;
        let input = |index: usize, layout: Layout| Tensor::from_bytes(&inputs[index], *dtype, layout);
        let x = input(0, layout.clone())?;
        let shape = layout.shape();
        let row = input(1, Layout::contiguous(&shape[1..])?)?;
        let permuted = input(0, layout.permute(&axis_order(case, shape.len()))?)?;

        let (out_type, out_shape) = match case {
            "sum of each row" => (*dtype, &shape[..1]),
            "sum of each column" => (*dtype, &shape[1..]),
            "sum of all" => (*dtype, &[][..]),
            "argmax of each row" => (DType::U32, &shape[..1]),
            _ if case.starts_with("transpose") || case.starts_with("permute") => (*dtype, permuted.shape()),
            _ => (*dtype, shape),
        };
        let out = &mut TensorMut::from_bytes(out, out_type, Layout::contiguous(out_shape)?)?;

        let sum = Expr::input(0) + Expr::input(1);
        match case {
            "add" => redroc_ops::map(stream, &sum, &[&x, &input(1, layout.clone())?], out),
            "add a broadcast row" => redroc_ops::map(stream, &sum, &[&x, &row], out),
            "gelu" => redroc_ops::map(stream, &Expr::input(0).gelu(), &[&x], out),
            "sum of each row" => redroc_ops::reduce(stream, Reduction::Sum, &x, &[1], out),
            "sum of each column" => redroc_ops::reduce(stream, Reduction::Sum, &x, &[0], out),
            "sum of all" => redroc_ops::reduce(stream, Reduction::Sum, &x, &[0, 1], out),
            "argmax of each row" => redroc_ops::reduce(stream, Reduction::ArgMax, &x, &[1], out),
            "softmax" => redroc_ops::softmax(stream, &x, 1, out),
            "RMS norm" => redroc_ops::rms_norm(stream, &x, Some(&row), 1e-5, out),
            "select rows by index" => {
                let rows = Tensor::new(rows, Layout::contiguous(&shape[..1])?)?;
                redroc_ops::index_select(stream, &x, Indices::new(&rows, 0), out)
            }
            // The transpose and the `permute` cases: a contiguous copy of the permuted view.
            _ => redroc_ops::copy(stream, &permuted, out),
        }?;

        // A broadcast row, a weight or a list of indices is too small to count.
        let full_inputs = if case == "add" { 2 } else { 1 };
        let bytes_read = full_inputs * layout.len() * dtype.size();
        let bytes_written = out.layout().len() * out_type.size();
        Ok(bytes_read + bytes_written)
    }
}

/// The order of axes that a case copies: the digits of a `permute`, or else the reverse order.
fn axis_order(case: &str, ndim: usize) -> Vec<usize> {
    match case.strip_prefix("permute ") {
        Some(digits) => digits.bytes().map(|digit| usize::from(digit - b'0')).collect(),
        None => (0..ndim).rev().collect(),
    }
}
