//! Mixtures of experts.
//!
//! Each takes its `m` products in the order `order`, with the experts `chosen`. With `scales`, the
//! input has a row for each product. With null, it has one for every `top`.

use redroc_ops::{BlockFormat, DType, Layout, Quantized, Routes, Tensor, TensorMut};

use super::{In, Out, address, sizes};
use crate::quantized::Rows;
use crate::{Result, Stream};

type Ids = *const i32;

/// The arguments that all three functions have.
struct Mixture {
    x: In,
    w: In,
    order: Ids,
    chosen: Ids,
    scales: *const f32,
    out: Out,
    /// `experts`, `top`, `m`, `n` and `k`.
    sizes: [i32; 5],
}

fn half_type(code: i32) -> Result<DType> {
    let dtype = usize::try_from(code).ok().and_then(|code| [DType::F16, DType::BF16].get(code));
    Ok(*dtype.ok_or_else(|| format!("{code} is not the number of f16 or bf16"))?)
}

fn block_format(code: i32) -> Result<BlockFormat> {
    use BlockFormat::*;
    let format = usize::try_from(code).ok().and_then(|code| [Q8_0, Q4K, Q2K, Q3K, Q5K, Q6K].get(code));
    Ok(*format.ok_or_else(|| format!("{code} is not the number of a quantized type"))?)
}

impl Mixture {
    /// Without a format, the weights and the output have the input's type. With one, the output is `f32`.
    ///
    /// # Safety
    ///
    /// As for this module's functions.
    unsafe fn run(self, stream: &Stream, dtype: DType, format: Option<BlockFormat>) -> Result<()> {
        let [experts, top, m, n, k] = sizes(self.sizes)?;
        let share = if self.scales.is_null() { top } else { 1 };
        ensure!(share > 0 && m.is_multiple_of(share), "{m} products are not {top} for each row");
        let x = Rows { address: address(self.x), dtype, shape: [m / share, k] };
        let out = Rows { address: address(self.out), dtype: format.map_or(dtype, |_| DType::F32), shape: [m, n] };
        // SAFETY: the caller's promise.
        let (x, mut out): (Tensor, TensorMut) = unsafe { (x.tensor()?, out.tensor_mut()?) };
        // SAFETY: the caller's promise.
        let list = |start, dtype| unsafe { Tensor::from_raw(start, dtype, Layout::contiguous(&[m])?) };
        let order = list(address(self.order), DType::U32)?;
        let chosen = list(address(self.chosen), DType::U32)?;
        let scales = (!self.scales.is_null()).then(|| list(address(self.scales), DType::F32)).transpose()?;
        let routes = Routes::new(&chosen).ordered(&order);
        let routes = scales.as_ref().map_or(routes, |scales| routes.scaled(scales));

        if let Some(format) = format {
            // SAFETY: the caller's promise.
            let w = unsafe { Quantized::from_raw(address(self.w), format, &[experts, n, k]) }?;
            return Ok(redroc_ops::matvec_quantized_routed(stream.hip(), &x, &w, routes, &mut out)?);
        }
        let transposed = Layout::contiguous(&[experts, n, k])?.permute(&[0, 2, 1])?;
        // SAFETY: the caller's promise.
        let w = unsafe { Tensor::from_raw(address(self.w), dtype, transposed) }?;
        Ok(redroc_ops::matvec_routed(stream.hip(), &x, &w, routes, &mut out)?)
    }
}

/// One of the three, with the parameters that it has after `out` and after `k`.
macro_rules! mixture {
    ($name:ident($x:ty, $w:ty; $($unused:ident: $buffer:ty),*; $($kind:ident: $type:ty),*) => $dtype:expr, $format:expr) => {
        pub unsafe extern "C" fn $name(
            x: $x, w: $w, order: Ids, chosen: Ids, scales: *const f32, out: Out, $($unused: $buffer,)*
            experts: i32, top: i32, m: i32, n: i32, k: i32, $($kind: $type,)* stream: i64,
        ) {
            let mixture = Mixture { x: x.cast(), w: w.cast(), order, chosen, scales, out, sizes: [experts, top, m, n, k] };
            // SAFETY: the caller's promise.
            unsafe { Stream::enter(stream as Out, stringify!($name), |stream| mixture.run(stream, $dtype, $format)) }
        }
    };
}

mixture! {
    moe_gemm_wmma(In, In; _counts: *mut i32, _offsets: *mut i32; dtype: i32, _is_prefill: bool) => half_type(dtype)?, None
}
mixture! { moe_gemm_gguf(*const f32, In; ; format: i32) => DType::F32, Some(block_format(format)?) }
mixture! {
    moe_gemm_gguf_prefill(In, *const u8; ; dtype: i32, format: i32) => half_type(dtype)?, Some(block_format(format)?)
}
