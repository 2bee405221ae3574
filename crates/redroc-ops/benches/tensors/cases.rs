//! The operations that are timed, and whose machine code is checked.

use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use redroc::Result;
use redroc::hip::{HipSlice, HipStream};
use redroc_ops::{DType, Expr, Indices, Layout, Reduction, Tensor, TensorMut};

pub const DTYPES: [DType; 2] = [DType::F32, DType::BF16];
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

/// Inputs of one type and shape, and room for any result.
pub struct Operands {
    stream: Arc<HipStream>,
    dtype: DType,
    layout: Layout,
    inputs: [HipSlice<u8>; 2],
    /// Each row once, out of order, so that none is read from a cache.
    rows: HipSlice<u32>,
    out: HipSlice<u8>,
}

impl Operands {
    pub fn new(stream: &Arc<HipStream>, dtype: DType, shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        let mut rng = SmallRng::seed_from_u64(0);
        // Random values within ±3, repeated. Zeros would draw less power, and so run faster.
        let element = |_| {
            let bytes = rng.random_range(-3.0f32..3.0).to_le_bytes();
            bytes.into_iter().skip(4 - dtype.size())
        };
        let noise: Vec<u8> = (0..65_521).flat_map(element).collect();
        let noise = noise.repeat(layout.len().div_ceil(65_521));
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
        let whole = layout.len() * dtype.size();
        let row = input(1, Layout::contiguous(&shape[1..])?)?;
        let order: Vec<usize> = match case.strip_prefix("permute ") {
            Some(digits) => digits.bytes().map(|digit| usize::from(digit - b'0')).collect(),
            None => (0..shape.len()).rev().collect(),
        };
        let turned = input(0, layout.permute(&order)?)?;
        let (out_type, out_shape) = match case {
            "sum of each row" => (*dtype, &shape[..1]),
            "sum of each column" => (*dtype, &shape[1..]),
            "sum of all" => (*dtype, &[][..]),
            "argmax of each row" => (DType::U32, &shape[..1]),
            _ if case.starts_with("transpose") || case.starts_with("permute") => (*dtype, turned.shape()),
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
            _ => redroc_ops::copy(stream, &turned, out),
        }?;
        Ok(whole * if case == "add" { 2 } else { 1 } + out_shape.iter().product::<usize>() * out_type.size())
    }
}
