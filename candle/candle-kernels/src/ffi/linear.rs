//! The [C functions](super) that candle calls to multiply activations by one quantized matrix.
//!
//! *Upstream*, the published candle-kernels crate, has two sets: MMVQ (matrix times vector) for a few rows of
//! activations, and MMQ (matrix times matrix) for many. In each, candle first calls a *quantizer* on the activations,
//! and then a product. Here a quantizer only [records](deferred::record) the activations, and the products of both sets
//! become one operation, whose method the queue chooses.
//!
//! The macros below only spell out upstream's signatures, once for each format and element type. In a product, the
//! activations `x` are `m`×`k`, the weights `w` are `n`×`k`, and `out` receives `x·wᵀ`. A *step* is a stride, and
//! *dense* means with no gap between rows. The scratch `buffer` is never written: its address only names the recorded
//! activations.
//!
//! The functions return nothing, so `Stream::run_ffi` keeps an error for the stream's next launch, copy or wait. Their
//! callers promise that `stream` is a live `Stream`'s handle, and that each pointer is to memory on its GPU that is as
//! large as the sizes say.

use redroc_ops::{BlockFormat, DType};

use super::{In, Out, address, unsigned_sizes};
use crate::quantized::{RawMatrix, deferred, submit_product};
use crate::{Result, Stream, ensure};

/// ggml's number for the type `f32`.
const GGML_F32: i32 = 0;

/// The pointers and types of a product.
struct Operands {
    w: In,
    format: BlockFormat,
    /// The scratch buffer that was given to the quantizer.
    buffer: In,
    out: Out,
    out_dtype: DType,
}

impl Operands {
    /// Multiplies the activations that were recorded for `buffer`. `out_stride` is the distance between
    /// the output's rows.
    ///
    /// # Safety
    ///
    /// As for [this module's functions](super#safety).
    unsafe fn multiply(self, stream: &Stream, [m, k, n, out_stride]: [usize; 4]) -> Result<()> {
        let x = deferred::take(address(self.buffer), [m, k])?;
        ensure!(out_stride == n, "the output's rows of {n} must be dense, not {out_stride} apart");
        let out = RawMatrix { address: address(self.out), dtype: self.out_dtype, shape: [m, n] };
        // SAFETY: the caller's promise.
        unsafe { submit_product(stream, x, address(self.w), self.format, out) }
    }
}

/// Defines MMVQ's quantizer for each type of activations.
macro_rules! mmvq_quantizers {
    ($($name:ident: $dtype:ident;)*) => {$(
        pub unsafe extern "C" fn $name(x: In, buffer: Out, k: i32, _padded: i32, m: i32, stream: Out) {
            let work = |_: &Stream| {
                let x = RawMatrix { address: address(x), dtype: DType::$dtype, shape: unsigned_sizes([m, k])? };
                deferred::record(x, address(buffer));
                Ok(())
            };
            // SAFETY: the caller's promise.
            unsafe { Stream::run_ffi(stream, stringify!($name), work) }
        }
    )*};
}

mmvq_quantizers! {
    launch_mmvq_gguf_quantize_q8_1_bf16: BF16;
    launch_mmvq_gguf_quantize_q8_1_f16: F16;
    launch_mmvq_gguf_quantize_q8_1_f32: F32;
}

/// Defines MMQ's quantizers. Upstream's differ in how they lay out the scratch buffer, so here all are alike.
///
/// Their signature allows four strided axes and a list of `picked` rows, but candle passes one dense matrix.
macro_rules! mmq_quantizers {
    ($($name:ident),*) => {$(
        pub unsafe extern "C" fn $name(
            x: In, picked: *const i32, buffer: Out, x_type: i32, k: i64, row_step: i64, _step_2: i64, _step_3: i64,
            _padded: i64, m: i64, length_2: i64, length_3: i64, stream: Out,
        ) {
            let work = |_: &Stream| {
                let is_one_dense_matrix = row_step == k && length_2 == 1 && length_3 == 1;
                ensure!(
                    is_one_dense_matrix && x_type == GGML_F32 && picked.is_null(),
                    "the activations must be one dense matrix of f32, with no indices"
                );
                let x = RawMatrix { address: address(x), dtype: DType::F32, shape: unsigned_sizes([m, k])? };
                deferred::record(x, address(buffer));
                Ok(())
            };
            // SAFETY: the caller's promise.
            unsafe { Stream::run_ffi(stream, stringify!($name), work) }
        }
    )*};
}

mmq_quantizers!(launch_mmq_quantize_q8_1_D4, launch_mmq_quantize_q8_1_DS4, launch_mmq_quantize_q8_1_D2S6);

/// Defines MMVQ's product for one format of weights and one type of output.
macro_rules! mmvq_product {
    ($name:ident, $format:ident, $dtype:ident) => {
        pub unsafe extern "C" fn $name(
            w: In,
            buffer: In,
            out: Out,
            k: i32,
            n: i32,
            _buffer_step: i32,
            out_step: i32,
            m: i32,
            stream: Out,
        ) {
            let operands = Operands { w, format: BlockFormat::$format, buffer, out, out_dtype: DType::$dtype };
            // SAFETY: the caller's promise.
            let work = |stream: &Stream| unsafe { operands.multiply(stream, unsigned_sizes([m, k, n, out_step])?) };
            // SAFETY: the caller's promise.
            unsafe { Stream::run_ffi(stream, stringify!($name), work) }
        }
    };
}

/// Defines MMQ's product for one format of weights. Its output is `f32`.
macro_rules! mmq_product {
    ($name:ident, $format:ident) => {
        pub unsafe extern "C" fn $name(
            _scratch: Out,
            w: In,
            buffer: In,
            out: Out,
            k: i64,
            n: i64,
            m: i64,
            row_blocks: i64,
            out_step: i64,
            _capability: i32,
            _multiprocessors: i32,
            _shared_bytes: i64,
            _warp_size: i32,
            stream: Out,
        ) {
            let work = |stream: &Stream| {
                let format = BlockFormat::$format;
                let sizes = unsigned_sizes([m, k, n, out_step])?;
                ensure!(
                    row_blocks.checked_mul(format.weights() as i64) == Some(k),
                    "the weights' rows of {k} must be dense, not {row_blocks} blocks apart"
                );
                // SAFETY: the caller's promise.
                unsafe { Operands { w, format, buffer, out, out_dtype: DType::F32 }.multiply(stream, sizes) }
            };
            // SAFETY: the caller's promise.
            unsafe { Stream::run_ffi(stream, stringify!($name), work) }
        }
    };
}

/// Defines each format's four products: MMQ's, and MMVQ's for three types of output.
macro_rules! products {
    ($($format:ident: $mmq:ident $mmvq_bf16:ident $mmvq_f16:ident $mmvq_f32:ident;)*) => {$(
        mmq_product!($mmq, $format);
        mmvq_product!($mmvq_bf16, $format, BF16);
        mmvq_product!($mmvq_f16, $format, F16);
        mmvq_product!($mmvq_f32, $format, F32);
    )*};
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
