//! The quantized kernels that candle launches by name. Its usual products come through `ffi`.

use redroc::hip::DeviceAddress;
use redroc_ops::{BlockFormat, DType, Indices, Layout, Quantized, Routes, Tensor, TensorMut};

use super::{Adapter, adapter, typed};
use crate::Result;
use crate::launch::{Arg, Launch};
use crate::quantized::{Linear, Rows};

/// candle leaves room for this many more weights after a quantized tensor's.
const PADDING: usize = 512;

/// candle spells these in three ways: `q4_K`, `q4_k` and `q4k`.
fn format(name: &str) -> Option<BlockFormat> {
    let name = name.replace("_K", "k").replace("_k", "k");
    BlockFormat::ALL.iter().copied().find(|format| format.to_string().to_lowercase() == name)
}

/// The format that a name has between these two parts.
fn format_in(name: &str, before: &str, after: &str) -> Option<BlockFormat> {
    format(name.strip_prefix(before)?.strip_suffix(after)?)
}

/// Of a buffer that holds weights of this shape.
fn address(weights: Arg, format: BlockFormat, shape: &[usize]) -> Result<DeviceAddress> {
    let blocks = Layout::contiguous(shape)?.len().div_ceil(format.weights());
    weights.address(blocks.saturating_mul(format.bytes()), 1)
}

fn blocks<'a>(weights: Arg<'a>, format: BlockFormat, shape: &[usize]) -> Result<Quantized<'a>> {
    // SAFETY: a buffer was checked to hold them. The launch's caller vouches for the rest.
    Ok(unsafe { Quantized::from_raw(address(weights, format, shape)?, format, shape) }?)
}

/// How many parts of `len` weights a tensor has. candle passes no such number, so the buffer's size must tell.
fn parts(weights: Arg, [per_block, block_bytes]: [usize; 2], len: usize) -> Result<usize> {
    let held = (weights.room()? / block_bytes).saturating_mul(per_block).saturating_sub(PADDING);
    Ok(held.checked_div(len).unwrap_or(0))
}

fn floats(buffer: Arg, shape: [usize; 2]) -> Result<Rows> {
    let address = buffer.address(Layout::contiguous(&shape)?.len(), size_of::<f32>())?;
    Ok(Rows { address, dtype: DType::F32, shape })
}

pub(crate) fn dequantize(name: &str) -> Option<Adapter> {
    let (stem, dtype) = typed(name).filter(|(_, dtype)| matches!(dtype, DType::F16 | DType::F32))?;
    let format = format_in(stem, "dequantize_block_", "")?;
    adapter(move |launch| {
        let (weights, out, len) = if format.weights() == 256 {
            let [weights, out] = launch.args()?;
            (weights, out, launch.config.grid_dim.0 as usize * 256)
        } else {
            let [weights, out, count] = launch.args()?;
            // For these two it counts weights, and for the others blocks.
            let unit = if matches!(format, BlockFormat::Q5_0 | BlockFormat::Q5_1) { 1 } else { 32 };
            (weights, out, count.size()?.saturating_mul(unit))
        };
        Ok(redroc_ops::dequantize(launch.hip(), &blocks(weights, format, &[len])?, &mut out.dense_mut(dtype, &[len])?)?)
    })
}

/// The table, the indices, the output and the length of a row.
fn lookup<'a>(launch: &Launch<'a>) -> Result<(Arg<'a>, Tensor<'a>, TensorMut<'a>, usize)> {
    let [table, rows, out, k, _row_bytes] = launch.args()?;
    let count = launch.config.grid_dim.0 as usize;
    let k = k.size()?;
    Ok((table, rows.dense(DType::U32, &[count])?, out.dense_mut(DType::F32, &[count, k])?, k))
}

pub(crate) fn embedding(name: &str) -> Option<Adapter> {
    if let Some(format) = format_in(name, "get_rows_", "") {
        return adapter(move |launch| {
            let (table, rows, mut out, k) = lookup(launch)?;
            let table = blocks(table, format, &[parts(table, [format.weights(), format.bytes()], k)?, k])?;
            Ok(redroc_ops::dequantize_rows(launch.hip(), &table, &rows, &mut out)?)
        });
    }
    let ("get_rows", dtype @ (DType::F16 | DType::BF16 | DType::F32)) = typed(name)? else { return None };
    adapter(move |launch| {
        let (table, rows, mut out, k) = lookup(launch)?;
        let layout = Layout::contiguous(&[parts(table, [1, dtype.size()], k)?, k])?;
        let size = dtype.size();
        // SAFETY: a buffer was checked to hold the layout. The launch's caller vouches for the rest.
        let table = unsafe { Tensor::from_raw(table.address(layout.len() * size, 1)?, dtype, layout) }?;
        let layout = out.as_tensor().layout().clone();
        // SAFETY: the selection fills it.
        let mut picked = unsafe { launch.hip().alloc::<u8>(layout.len() * size) }?;
        let mut picked = TensorMut::from_bytes(&mut picked, dtype, layout)?;
        redroc_ops::index_select(launch.hip(), &table, Indices::new(&rows, 0), &mut picked)?;
        Ok(redroc_ops::copy(launch.hip(), &picked.as_tensor(), &mut out)?)
    })
}

/// The product of these activations and the `n` rows of `weights`.
fn linear(x: Rows, weights: Arg, format: BlockFormat, n: Arg, out: Arg) -> Result<Linear> {
    let [m, k] = x.shape;
    let n = n.size()?;
    Ok(Linear { x, w: address(weights, format, &[n, k])?, format, out: floats(out, [m, n])? })
}

fn deferred(buffer: Arg, m: usize, k: Arg) -> Result<Rows> {
    Rows::deferred(buffer.address(0, 1)?, [m, k.size()?])
}

pub(crate) fn product(name: &str) -> Option<Adapter> {
    if name == "quantize_q8_1" {
        return adapter(|launch| {
            let [x, buffer, k, padded] = launch.args()?;
            let row_bytes = (padded.size()? / BlockFormat::Q8_1.weights()).saturating_mul(BlockFormat::Q8_1.bytes());
            floats(x, [launch.config.grid_dim.1 as usize, k.size()?])?.defer_part(buffer.address(0, 1)?, row_bytes);
            Ok(())
        });
    }
    if let Some(rest) = name.strip_prefix("dequantize_mul_mat_vec_") {
        let format = format(rest.strip_suffix("_cuda").unwrap_or(rest))?;
        return adapter(move |launch| {
            let [weights, x, out, k, n] = launch.args()?;
            let product = linear(floats(x, [1, k.size()?])?, weights, format, n, out)?;
            // SAFETY: buffers were checked to hold the operands. The launch's caller vouches for the rest.
            unsafe { product.run_unrounded(launch.stream) }
        });
    }
    let few = (1..=8).find_map(|m| Some((format_in(name, "mul_mat_vec_", &format!("_q8_1_cuda{m}"))?, Some(m))));
    let (format, rows) = few.or_else(|| Some((format_in(name, "mul_mat_", "")?, None)))?;
    adapter(move |launch| {
        let (m, [weights, x, out, k, n]) = match rows {
            Some(m) => launch.args().map(|[weights, x, out, k, n, _, _]| (m, [weights, x, out, k, n]))?,
            None => {
                let [weights, x, out, k, n, m, _, _] = launch.args()?;
                (m.size()?, [weights, x, out, k, n])
            }
        };
        let product = linear(deferred(x, m, k)?, weights, format, n, out)?;
        // SAFETY: buffers were checked to hold the operands. The launch's caller vouches for the rest.
        unsafe { product.run(launch.stream) }
    })
}

pub(crate) fn mixture(name: &str) -> Option<Adapter> {
    let format = format_in(name, "indexed_moe_forward_", "_q8_1")?;
    adapter(move |launch| {
        let [weights, x, chosen, out, n, k, tokens, top, _padded, each] = launch.args()?;
        let n = n.size()?;
        let tokens = tokens.size()?;
        let top = top.size()?;
        let each = each.size()?;
        ensure!(
            each == 1 || each == top,
            "a token has {each} rows, but must have 1, or 1 for each of its {top} experts"
        );
        let x = deferred(x, tokens.saturating_mul(each), k)?;
        let slots = tokens.saturating_mul(top);
        let experts = parts(weights, [format.weights(), format.bytes()], n.saturating_mul(x.shape[1]))?;
        let w = blocks(weights, format, &[experts, n, x.shape[1]])?;
        let chosen = chosen.dense(DType::U32, &[slots])?;
        // SAFETY: a buffer was checked to hold them when they were deferred, and the launch's caller keeps it.
        let x = unsafe { x.tensor() }?;
        let mut out = out.dense_mut(DType::F32, &[slots, n])?;
        Ok(redroc_ops::matvec_quantized_routed(launch.hip(), &x, &w, Routes::new(&chosen), &mut out)?)
    })
}
