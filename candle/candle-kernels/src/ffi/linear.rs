//! Products with one quantized matrix.

use redroc_ops::{BlockFormat, DType};

use super::{In, Out, address, sizes};
use crate::quantized::{Linear, Rows};
use crate::{Result, Stream};

/// Multiplies the activations that were deferred for `buffer`.
///
/// # Safety
///
/// As for this module's functions.
unsafe fn product(
    stream: &Stream,
    (w, format): (In, BlockFormat),
    buffer: In,
    (out, dtype): (Out, DType),
    [m, k, n, out_step]: [usize; 4],
) -> Result<()> {
    let x = Rows::deferred(address(buffer), [m, k])?;
    ensure!(out_step == n, "the output's rows of {n} must be dense, not {out_step} apart");
    let out = Rows { address: address(out), dtype, shape: [m, n] };
    // SAFETY: the caller's promise.
    unsafe { Linear { x, w: address(w), format, out }.run(stream) }
}

macro_rules! quantizers {
    (few: $($few:ident $dtype:ident)*; many: $($many:ident)*) => {
        $(pub unsafe extern "C" fn $few(x: In, buffer: Out, k: i32, _padded: i32, m: i32, stream: Out) {
            let work = |_: &Stream| {
                Rows { address: address(x), dtype: DType::$dtype, shape: sizes([m, k])? }.defer(address(buffer));
                Ok(())
            };
            // SAFETY: the caller's promise.
            unsafe { Stream::enter(stream, stringify!($few), work) }
        })*

        $(pub unsafe extern "C" fn $many(
            x: In, picked: *const i32, buffer: Out, x_type: i32, k: i64, row_step: i64, _step_2: i64, _step_3: i64,
            _padded: i64, m: i64, length_2: i64, length_3: i64, stream: Out,
        ) {
            let work = |_: &Stream| {
                ensure!(
                    picked.is_null() && x_type == 0 && row_step == k && [length_2, length_3] == [1, 1],
                    "the activations must be one dense matrix of f32, with no indices"
                );
                Rows { address: address(x), dtype: DType::F32, shape: sizes([m, k])? }.defer(address(buffer));
                Ok(())
            };
            // SAFETY: the caller's promise.
            unsafe { Stream::enter(stream, stringify!($many), work) }
        })*
    };
}

quantizers! {
    few: launch_mmvq_gguf_quantize_q8_1_bf16 BF16 launch_mmvq_gguf_quantize_q8_1_f16 F16 launch_mmvq_gguf_quantize_q8_1_f32 F32;
    many: launch_mmq_quantize_q8_1_D4 launch_mmq_quantize_q8_1_DS4 launch_mmq_quantize_q8_1_D2S6
}

macro_rules! products {
    ($($format:ident: $many:ident $bf16:ident $f16:ident $f32:ident;)*) => {$(
        products!($format $bf16 BF16);
        products!($format $f16 F16);
        products!($format $f32 F32);

        pub unsafe extern "C" fn $many(
            _scratch: Out, w: In, buffer: In, out: Out, k: i64, n: i64, m: i64, row_blocks: i64, out_step: i64,
            _capability: i32, _multiprocessors: i32, _shared_bytes: i64, _warp_size: i32, stream: Out,
        ) {
            let work = |stream: &Stream| {
                let format = BlockFormat::$format;
                let sizes = sizes([m, k, n, out_step])?;
                ensure!(
                    row_blocks.checked_mul(format.weights() as i64) == Some(k),
                    "the weights' rows of {k} must be dense, not {row_blocks} blocks apart"
                );
                // SAFETY: the caller's promise.
                unsafe { product(stream, (w, format), buffer, (out, DType::F32), sizes) }
            };
            // SAFETY: the caller's promise.
            unsafe { Stream::enter(stream, stringify!($many), work) }
        }
    )*};
    ($format:ident $few:ident $dtype:ident) => {
        pub unsafe extern "C" fn $few(
            w: In, buffer: In, out: Out, k: i32, n: i32, _buffer_step: i32, out_step: i32, m: i32, stream: Out,
        ) {
            // SAFETY: the caller's promise.
            unsafe {
                Stream::enter(stream, stringify!($few), |stream| {
                    product(stream, (w, BlockFormat::$format), buffer, (out, DType::$dtype), sizes([m, k, n, out_step])?)
                })
            }
        }
    };
}

products! {
    Q4_0: launch_mmq_gguf_q4_0
        launch_mmvq_gguf_q4_0_bf16_plain launch_mmvq_gguf_q4_0_f16_plain launch_mmvq_gguf_q4_0_f32_plain;
    Q4_1: launch_mmq_gguf_q4_1
        launch_mmvq_gguf_q4_1_bf16_plain launch_mmvq_gguf_q4_1_f16_plain launch_mmvq_gguf_q4_1_f32_plain;
    Q5_0: launch_mmq_gguf_q5_0
        launch_mmvq_gguf_q5_0_bf16_plain launch_mmvq_gguf_q5_0_f16_plain launch_mmvq_gguf_q5_0_f32_plain;
    Q5_1: launch_mmq_gguf_q5_1
        launch_mmvq_gguf_q5_1_bf16_plain launch_mmvq_gguf_q5_1_f16_plain launch_mmvq_gguf_q5_1_f32_plain;
    Q8_0: launch_mmq_gguf_q8_0
        launch_mmvq_gguf_q8_0_bf16_plain launch_mmvq_gguf_q8_0_f16_plain launch_mmvq_gguf_q8_0_f32_plain;
    Q2K: launch_mmq_gguf_q2_k
        launch_mmvq_gguf_q2_k_bf16_plain launch_mmvq_gguf_q2_k_f16_plain launch_mmvq_gguf_q2_k_f32_plain;
    Q3K: launch_mmq_gguf_q3_k
        launch_mmvq_gguf_q3_k_bf16_plain launch_mmvq_gguf_q3_k_f16_plain launch_mmvq_gguf_q3_k_f32_plain;
    Q4K: launch_mmq_gguf_q4_k
        launch_mmvq_gguf_q4_k_bf16_plain launch_mmvq_gguf_q4_k_f16_plain launch_mmvq_gguf_q4_k_f32_plain;
    Q5K: launch_mmq_gguf_q5_k
        launch_mmvq_gguf_q5_k_bf16_plain launch_mmvq_gguf_q5_k_f16_plain launch_mmvq_gguf_q5_k_f32_plain;
    Q6K: launch_mmq_gguf_q6_k
        launch_mmvq_gguf_q6_k_bf16_plain launch_mmvq_gguf_q6_k_f16_plain launch_mmvq_gguf_q6_k_f32_plain;
}
