//! The [C functions](super) that candle calls for mixtures of experts, implemented over `redroc-ops`.
//!
//! Each computes `m` products, which are grouped by expert if they are many. A product multiplies a row of `x`, of `k`
//! elements, by one of `experts` matrices in `w`, each `n`×`k`, and writes a row of `out`. The lists say which:
//!
//! | Parameter | Holds |
//! | --- | --- |
//! | `order` | The products' numbers, in the order in which to take them. A number is also a row of `out`. |
//! | `chosen` | The expert for each entry of `order` |
//! | `scales` | A factor for each product, or null |
//!
//! With `scales`, `x` has a row for each product. With null, `x` has a row for each token, which is shared by that
//! token's `top` consecutive products.
//!
//! So for each `i`, with `p = order[i]`, row `p` of `out` is product `p`'s row of `x` times the transpose of expert
//! `chosen[i]`, and times `scales[p]` if there are scales. The order changes only the speed: sorting by expert makes
//! better use of the cache.
//!
//! The functions return nothing, so `Stream::run_ffi` keeps an error for the stream's next launch, copy or wait. Their
//! callers promise that `stream` is a live `Stream`'s handle, and that each pointer is to memory on its GPU that is as
//! large as the sizes say.
//!
//! The names are not mangled. candle 0.10 and 0.9.2 keep the published candle-kernels, which declares these three
//! functions and leaves them to the linker.

use redroc::hip::DeviceAddress;
use redroc_ops::{BlockFormat, DType, Layout, Multiplier, Quantized, Routes, Tensor};

use super::{In, Out, address, unsigned_sizes};
use crate::quantized::{RawMatrix, block_bytes};
use crate::{Result, Stream, ensure};

type Ids = *const i32;

/// The arguments that all three functions have.
struct Mixture {
    x: In,
    w: In,
    order: Ids,
    chosen: Ids,
    scales: *const f32,
    out: Out,
    experts: i32,
    top: i32,
    m: i32,
    n: i32,
    k: i32,
}

impl Mixture {
    /// Enqueues the products, with activations of the type `dtype`.
    ///
    /// With a `format`, the weights are quantized and the output is `f32`. Otherwise both are of `dtype` too.
    ///
    /// # Safety
    ///
    /// As for [this module's functions](super#safety).
    unsafe fn run(self, stream: &Stream, dtype: DType, format: Option<BlockFormat>) -> Result<()> {
        let [experts, top, m, n, k] = unsigned_sizes([self.experts, self.top, self.m, self.n, self.k])?;
        let has_scales = !self.scales.is_null();
        let products_per_row = if has_scales { 1 } else { top };
        ensure!(products_per_row > 0 && m.is_multiple_of(products_per_row), "{m} products are not {top} for each row");

        let session = stream.queue().session()?;
        let x = RawMatrix { address: address(self.x), dtype, shape: [m / products_per_row, k] };
        // SAFETY: the caller's promise.
        let x = unsafe { RawMatrix { address: session.read(x.address, x.bytes())?, ..x }.tensor() }?;
        let out_dtype = if format.is_some() { DType::F32 } else { dtype };
        let out = RawMatrix { address: address(self.out), dtype: out_dtype, shape: [m, n] };
        // SAFETY: the caller's promise.
        let mut out = unsafe { RawMatrix { address: session.modify(out.address, out.bytes())?, ..out }.tensor_mut() }?;

        let list = |start: DeviceAddress, dtype: DType| {
            // SAFETY: the caller promises that each list has an entry for each product.
            unsafe { Tensor::from_raw(session.read(start, m * dtype.size())?, dtype, Layout::contiguous(&[m])?) }
        };
        let order = list(address(self.order), DType::U32)?;
        let chosen = list(address(self.chosen), DType::U32)?;
        let scales = if has_scales { Some(list(address(self.scales), DType::F32)?) } else { None };
        let mut routes = Routes::new(&chosen).ordered(&order);
        if let Some(scales) = &scales {
            routes = routes.scaled(scales);
        }

        let multiplier = Multiplier::new(session.stream().clone());
        if let Some(format) = format {
            let start = session.read(address(self.w), block_bytes(format, &[experts, n, k])?)?;
            // SAFETY: the caller's promise.
            let weights = unsafe { Quantized::from_raw(start, format, &[experts, n, k]) }?;
            return Ok(multiplier.matmul_quantized_routed(&x, &weights, routes, &mut out)?);
        }
        // The float kernel takes each expert as `k`×`n`.
        let transposed = Layout::contiguous(&[experts, n, k])?.permute(&[0, 2, 1])?;
        let start = session.read(address(self.w), transposed.len().saturating_mul(dtype.size()))?;
        // SAFETY: the caller's promise.
        let weights = unsafe { Tensor::from_raw(start, dtype, transposed) }?;
        Ok(multiplier.matmul_routed(&x, &weights, routes, &mut out)?)
    }
}

/// Decodes candle's number for a 16-bit float type.
fn half_type(code: i32) -> Result<DType> {
    match code {
        0 => Ok(DType::F16),
        1 => Ok(DType::BF16),
        _ => Err(format!("{code} is not the number of f16 or bf16").into()),
    }
}

/// Decodes candle's number for a quantized format.
fn block_format(code: i32) -> Result<BlockFormat> {
    match code {
        0 => Ok(BlockFormat::Q8_0),
        1 => Ok(BlockFormat::Q4K),
        2 => Ok(BlockFormat::Q2K),
        3 => Ok(BlockFormat::Q3K),
        4 => Ok(BlockFormat::Q5K),
        5 => Ok(BlockFormat::Q6K),
        _ => Err(format!("{code} is not the number of a quantized type").into()),
    }
}

/// Float weights, of the same 16-bit type as the activations.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn moe_gemm_wmma(
    x: In,
    w: In,
    order: Ids,
    chosen: Ids,
    scales: *const f32,
    out: Out,
    _counts: *mut i32,
    _offsets: *mut i32,
    experts: i32,
    top: i32,
    m: i32,
    n: i32,
    k: i32,
    dtype: i32,
    _is_prefill: bool,
    stream: i64,
) {
    let mixture = Mixture { x, w, order, chosen, scales, out, experts, top, m, n, k };
    // SAFETY: the caller's promise.
    unsafe { Stream::run_ffi(stream as Out, "moe_gemm_wmma", |stream| mixture.run(stream, half_type(dtype)?, None)) }
}

/// Quantized weights, and `f32` activations.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn moe_gemm_gguf(
    x: *const f32,
    w: In,
    order: Ids,
    chosen: Ids,
    scales: *const f32,
    out: Out,
    experts: i32,
    top: i32,
    m: i32,
    n: i32,
    k: i32,
    format: i32,
    stream: i64,
) {
    let mixture = Mixture { x: x.cast(), w, order, chosen, scales, out, experts, top, m, n, k };
    // SAFETY: the caller's promise.
    unsafe {
        Stream::run_ffi(stream as Out, "moe_gemm_gguf", |stream| {
            mixture.run(stream, DType::F32, Some(block_format(format)?))
        })
    }
}

/// Quantized weights, and 16-bit activations.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn moe_gemm_gguf_prefill(
    x: In,
    w: *const u8,
    order: Ids,
    chosen: Ids,
    scales: *const f32,
    out: Out,
    experts: i32,
    top: i32,
    m: i32,
    n: i32,
    k: i32,
    dtype: i32,
    format: i32,
    stream: i64,
) {
    let mixture = Mixture { x, w: w.cast(), order, chosen, scales, out, experts, top, m, n, k };
    // SAFETY: the caller's promise.
    unsafe {
        Stream::run_ffi(stream as Out, "moe_gemm_gguf_prefill", |stream| {
            mixture.run(stream, half_type(dtype)?, Some(block_format(format)?))
        })
    }
}
