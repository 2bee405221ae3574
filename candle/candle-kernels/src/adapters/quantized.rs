//! Runs the quantized kernels that candle launches by name, through [adapters](super): closures that check candle's
//! arguments and call `redroc-ops`. candle's usual products come through [`ffi`](crate::ffi) instead.
//!
//! Quantized weights are stored in blocks, each of which packs 32 or 256 weights in one of ggml's
//! formats. candle passes them as a buffer of bytes. In a product, the activations are `m`×`k`, the
//! weights `n`×`k`, and the output `m`×`n`.
//!
//! Most products take a `scratch` buffer in place of the activations. candle first launches `quantize_q8_1` to round
//! the activations into that buffer. Here that launch only records where the float activations are, under the scratch
//! buffer's address, and the product takes the record from [`deferred`] and reads the floats.
//!
//! candle's grid is never launched, and is read only for sizes that are in no argument.

use redroc::hip::DeviceAddress;
use redroc_fusion::{Operand, multiply_by_dequantized};
use redroc_ops::{BlockFormat, DType, Indices, Layout, Quantized, Routes, Tensor, TensorMut};

use super::{Adapter, adapter, immediate, split_dtype};
use crate::launch::{Arg, Launch};
use crate::quantized::{RawMatrix, block_bytes, deferred, submit_product};
use crate::{Result, ensure};

/// candle's buffers have room for this many more weights after the tensor's own.
const PADDING_WEIGHTS: usize = 512;
/// The weights in a block of a "K" format, such as Q4_K.
const K_BLOCK_WEIGHTS: usize = 256;
/// The weights in a block of any other format.
const SMALL_BLOCK_WEIGHTS: usize = 32;
/// The published candle-kernels has a matrix-vector kernel for each number of rows up to this.
const MAX_ROWS_IN_NAME: usize = 8;

/// `dequantize_block_FORMAT_TYPE`, which expands a whole tensor.
pub(crate) fn dequantize(name: &str) -> Option<Adapter> {
    let (stem, dtype @ (DType::F16 | DType::F32)) = split_dtype(name)? else { return None };
    let format = format_between(stem, "dequantize_block_", "")?;
    immediate(move |launch| {
        let (weights, out, len) = if format.weights() == K_BLOCK_WEIGHTS {
            // No length is passed. The grid has a workgroup for each block.
            let [weights, out] = launch.args()?;
            (weights, out, launch.grid_width() * K_BLOCK_WEIGHTS)
        } else {
            // `count` is a number of weights for two formats, and a number of blocks for the others.
            let [weights, out, count] = launch.args()?;
            let counts_weights = matches!(format, BlockFormat::Q5_0 | BlockFormat::Q5_1);
            let count = count.size()?;
            (weights, out, if counts_weights { count } else { count.saturating_mul(SMALL_BLOCK_WEIGHTS) })
        };

        let weights = quantized_tensor(weights, format, &[len])?;
        Ok(redroc_ops::dequantize(launch.hip(), &weights, &mut out.dense_mut(dtype, &[len])?)?)
    })
}

/// `get_rows_FORMAT` and `get_rows_TYPE`, which look rows up in an embedding table and convert them to `f32`.
pub(crate) fn embedding(name: &str) -> Option<Adapter> {
    if let Some(format) = format_between(name, "get_rows_", "") {
        return immediate(move |launch| get_quantized_rows(launch, format));
    }
    let ("get_rows", dtype @ (DType::F16 | DType::BF16 | DType::F32)) = split_dtype(name)? else { return None };
    immediate(move |launch| get_float_rows(launch, dtype))
}

/// The arguments of a `get_rows` kernel.
struct Lookup<'a> {
    table: Arg<'a>,
    indices: Tensor<'a>,
    out: TensorMut<'a>,
    row_len: usize,
}

impl<'a> Lookup<'a> {
    fn new(launch: &Launch<'a>) -> Result<Self> {
        let [table, indices, out, row_len, _row_bytes] = launch.args()?;
        // The grid is one workgroup wide for each index.
        let index_count = launch.grid_width();
        let row_len = row_len.size()?;
        let indices = indices.dense(DType::U32, &[index_count])?;
        let out = out.dense_mut(DType::F32, &[index_count, row_len])?;
        Ok(Self { table, indices, out, row_len })
    }
}

fn get_quantized_rows(launch: &Launch, format: BlockFormat) -> Result<()> {
    let Lookup { table, indices, mut out, row_len } = Lookup::new(launch)?;
    let table_rows = first_axis_len(table, format.weights(), format.bytes(), row_len)?;
    let table = quantized_tensor(table, format, &[table_rows, row_len])?;
    Ok(redroc_ops::dequantize_rows(launch.hip(), &table, &indices, &mut out)?)
}

/// ggml counts the float types among its formats, so candle passes such a table as bytes too.
fn get_float_rows(launch: &Launch, dtype: DType) -> Result<()> {
    let Lookup { table, indices, mut out, row_len } = Lookup::new(launch)?;
    // A float type is a format with one weight to a block.
    let table_rows = first_axis_len(table, 1, dtype.size(), row_len)?;
    let table_layout = Layout::contiguous(&[table_rows, row_len])?;
    // `address` takes a length and an element size, which is 1 for a buffer of bytes.
    let bytes = table_layout.len() * dtype.size();
    let table_address = table.real_address(table.address(bytes, 1)?, bytes)?;
    // SAFETY: `address` checked that a buffer holds the layout. The launch's caller promises the rest.
    let table = unsafe { Tensor::from_raw(table_address, dtype, table_layout) }?;

    // `index_select` does not convert, so the rows go through a temporary buffer of the table's type.
    let out_layout = out.as_tensor().layout().clone();
    // SAFETY: `index_select` writes every byte.
    let mut temporary = unsafe { launch.hip().alloc::<u8>(out_layout.len() * dtype.size()) }?;
    let mut selected = TensorMut::from_bytes(&mut temporary, dtype, out_layout)?;
    redroc_ops::index_select(launch.hip(), &table, Indices::new(&indices, 0), &mut selected)?;
    Ok(redroc_ops::copy(launch.hip(), &selected.as_tensor(), &mut out)?)
}

/// The products with one matrix of weights, and the kernel that prepares their activations.
///
/// | Name | Does |
/// | --- | --- |
/// | `quantize_q8_1` | Prepares the activations for either of the next two |
/// | `mul_mat_vec_FORMAT_q8_1_cudaM` | Multiplies `M` rows |
/// | `mul_mat_FORMAT` | Multiplies any number of rows |
/// | `dequantize_mul_mat_vec_FORMAT`, perhaps with `_cuda` | Multiplies one row of `f32`, without rounding it |
pub(crate) fn product(name: &str) -> Option<Adapter> {
    if name == "quantize_q8_1" {
        return adapter(defer_quantization);
    }

    if let Some(rest) = name.strip_prefix("dequantize_mul_mat_vec_") {
        let format = parse_format(rest.strip_suffix("_cuda").unwrap_or(rest))?;
        return immediate(move |launch| multiply_unrounded(launch, format));
    }

    for m in 1..=MAX_ROWS_IN_NAME {
        if let Some(format) = format_between(name, "mul_mat_vec_", &format!("_q8_1_cuda{m}")) {
            return adapter(move |launch| {
                let [weights, scratch, out, k, n, _padded_k, _out_stride] = launch.args()?;
                multiply_deferred(launch, format, m, [weights, scratch, out, k, n])
            });
        }
    }

    let format = format_between(name, "mul_mat_", "")?;
    adapter(move |launch| {
        let [weights, scratch, out, k, n, m, _padded_k, _out_stride] = launch.args()?;
        multiply_deferred(launch, format, m.size()?, [weights, scratch, out, k, n])
    })
}

/// Records the activations of `quantize_q8_1`, and launches nothing. The grid's height is their number of rows.
fn defer_quantization(launch: &Launch) -> Result<()> {
    let [x, scratch, k, padded_k] = launch.args()?;
    // candle quantizes very tall activations in several launches. The bytes that a rounded row would take tell
    // `record_chunk` whether this launch continues the one before.
    let scratch_row_blocks = padded_k.size()? / BlockFormat::Q8_1.weights();
    let scratch_row_bytes = scratch_row_blocks.saturating_mul(BlockFormat::Q8_1.bytes());
    let activations = f32_matrix(x, [launch.grid_height(), k.size()?])?;
    deferred::record_chunk(activations, scratch_address(scratch)?, scratch_row_bytes);
    Ok(())
}

fn multiply_deferred(launch: &Launch, format: BlockFormat, m: usize, args: [Arg; 5]) -> Result<()> {
    let [weights, scratch, out, k, n] = args;
    let x = deferred::take(scratch_address(scratch)?, [m, k.size()?])?;
    let [_, k] = x.shape;
    let n = n.size()?;
    let weights = weights.address(block_bytes(format, &[n, k])?, 1)?;
    // SAFETY: the buffers were checked to hold the operands. The launch's caller promises the rest.
    unsafe { submit_product(launch.stream, x, weights, format, f32_matrix(out, [m, n])?) }
}

fn multiply_unrounded(launch: &Launch, format: BlockFormat) -> Result<()> {
    let [weights, x, out, k, n] = launch.args()?;
    let k = k.size()?;
    let n = n.size()?;
    let bytes = block_bytes(format, &[n, k])?;
    let address = weights.real_address(weights.address(bytes, 1)?, bytes)?;
    let weights = Operand { address, dtype: DType::U8, layout: Layout::contiguous(&[bytes])? };
    let x = x.dense(DType::F32, &[1, k])?;
    let out = out.real_output(DType::F32, Layout::contiguous(&[1, n])?)?;
    // SAFETY: the buffers were checked to hold the operands. The launch's caller promises the rest.
    Ok(unsafe { multiply_by_dequantized(launch.hip(), &x, &weights, format, &out) }?)
}

/// `indexed_moe_forward_FORMAT_q8_1`: a mixture of experts, each of which is an `n`×`k` matrix.
///
/// `expert_ids` lists `top_k` experts for each token, and the output has a row for each of those.
pub(crate) fn mixture(name: &str) -> Option<Adapter> {
    let format = format_between(name, "indexed_moe_forward_", "_q8_1")?;
    immediate(move |launch| {
        let [weights, scratch, expert_ids, out, n, k, tokens, top_k, _padded_k, rows_per_token] = launch.args()?;
        let n = n.size()?;
        let tokens = tokens.size()?;
        let top_k = top_k.size()?;
        let rows_per_token = rows_per_token.size()?;
        ensure!(
            rows_per_token == 1 || rows_per_token == top_k,
            "a token has {rows_per_token} rows, but must have 1, or 1 for each of its {top_k} experts"
        );

        let x = deferred::take(scratch_address(scratch)?, [tokens.saturating_mul(rows_per_token), k.size()?])?;
        let [_, k] = x.shape;
        let experts = first_axis_len(weights, format.weights(), format.bytes(), n.saturating_mul(k))?;
        let weights = quantized_tensor(weights, format, &[experts, n, k])?;

        // `Routes` gives output row `i` the expert `expert_ids[i]`. Consecutive output rows share a row of `x` if `x`
        // has fewer rows than the output.
        let products = tokens.saturating_mul(top_k);
        let expert_ids = expert_ids.dense(DType::U32, &[products])?;
        let x = RawMatrix { address: scratch.real_address(x.address, x.bytes())?, ..x };
        // SAFETY: the activations' buffer was checked when they were recorded, and the launch's caller keeps it alive.
        let x = unsafe { x.tensor() }?;
        let mut out = out.dense_mut(DType::F32, &[products, n])?;
        let multiplier = redroc_ops::Multiplier::new(launch.hip().clone());
        Ok(multiplier.matmul_quantized_routed(&x, &weights, Routes::new(&expert_ids), &mut out)?)
    })
}

/// Parses a format in any of candle's three spellings: `q4_K`, `q4_k` and `q4k`.
fn parse_format(name: &str) -> Option<BlockFormat> {
    let name = name.replace("_K", "k").replace("_k", "k");
    BlockFormat::ALL.iter().copied().find(|format| format.to_string().to_lowercase() == name)
}

/// Parses a name that consists of `prefix`, a format and `suffix`.
fn format_between(name: &str, prefix: &str, suffix: &str) -> Option<BlockFormat> {
    parse_format(name.strip_prefix(prefix)?.strip_suffix(suffix)?)
}

fn quantized_tensor<'a>(weights: Arg<'a>, format: BlockFormat, shape: &[usize]) -> Result<Quantized<'a>> {
    let bytes = block_bytes(format, shape)?;
    // The buffer's elements have a size of 1.
    let address = weights.real_address(weights.address(bytes, 1)?, bytes)?;
    // SAFETY: a buffer was checked to hold the blocks. The launch's caller promises the rest.
    Ok(unsafe { Quantized::from_raw(address, format, shape) }?)
}

/// The number of a table's rows, or of a mixture's experts, each of which has `item_weights` weights.
///
/// candle does not pass this number, and indices are checked against it. So it is derived from the buffer's size.
fn first_axis_len(weights: Arg, block_weights: usize, block_size: usize, item_weights: usize) -> Result<usize> {
    let blocks = weights.capacity()? / block_size;
    let tensor_weights = blocks.saturating_mul(block_weights).saturating_sub(PADDING_WEIGHTS);
    Ok(tensor_weights.checked_div(item_weights).unwrap_or(0))
}

/// A buffer that is checked to hold an `f32` matrix of this shape.
fn f32_matrix(buffer: Arg, shape: [usize; 2]) -> Result<RawMatrix> {
    let address = buffer.address(Layout::contiguous(&shape)?.len(), size_of::<f32>())?;
    Ok(RawMatrix { address, dtype: DType::F32, shape })
}

/// The address of a scratch buffer. Nothing reads or writes it, so it may have any size.
fn scratch_address(scratch: Arg) -> Result<DeviceAddress> {
    // At least 0 elements, of 1 byte each.
    scratch.address(0, 1)
}
