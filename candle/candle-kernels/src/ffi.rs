//! The quantized and mixture-of-experts products that upstream links as C functions.
//!
//! They return nothing, so an error stays with the stream, whose next launch, copy or wait reports it.
//!
//! # Safety
//!
//! `stream` must come from [`Stream::as_raw`]. Each pointer must have, on that stream's GPU, what the
//! sizes beside it say.

#![allow(missing_docs, non_snake_case, clippy::missing_safety_doc, reason = "these are upstream's signatures")]

use std::ffi::c_void;

use crate::Stream;

/// Functions that share a signature, each of which only reports that it has no kernel.
macro_rules! missing {
    ($parameters:tt $stream:ty: $($name:ident)*) => { $(missing!(@one $name $parameters $stream);)* };
    (@one $name:ident ($($type:ty),*) $stream:ty) => {
        pub unsafe extern "C" fn $name($(_: $type,)* stream: $stream) {
            // SAFETY: the caller's promise.
            unsafe { Stream::enter(stream as _, stringify!($name), |_| Err("candle-rocm has no kernel for it".into())) }
        }
    };
}

type In = *const c_void;
type Out = *mut c_void;
type Ids = *const i32;

missing! {
    (In, In, Ids, Ids, *const f32, Out, *mut i32, *mut i32, i32, i32, i32, i32, i32, i32, bool) i64: moe_gemm_wmma
}
missing! { (*const f32, In, Ids, Ids, *const f32, Out, i32, i32, i32, i32, i32, i32) i64: moe_gemm_gguf }
missing! { (In, *const u8, Ids, Ids, *const f32, Out, i32, i32, i32, i32, i32, i32, i32) i64: moe_gemm_gguf_prefill }
missing! {
    (In, In, Out, i32, i32, i32, i32, i32) *mut c_void:
    launch_mmvq_gguf_q4_0_bf16_plain launch_mmvq_gguf_q4_0_f16_plain launch_mmvq_gguf_q4_0_f32_plain
    launch_mmvq_gguf_q4_1_bf16_plain launch_mmvq_gguf_q4_1_f16_plain launch_mmvq_gguf_q4_1_f32_plain
    launch_mmvq_gguf_q5_0_bf16_plain launch_mmvq_gguf_q5_0_f16_plain launch_mmvq_gguf_q5_0_f32_plain
    launch_mmvq_gguf_q5_1_bf16_plain launch_mmvq_gguf_q5_1_f16_plain launch_mmvq_gguf_q5_1_f32_plain
    launch_mmvq_gguf_q8_0_bf16_plain launch_mmvq_gguf_q8_0_f16_plain launch_mmvq_gguf_q8_0_f32_plain
    launch_mmvq_gguf_q2_k_bf16_plain launch_mmvq_gguf_q2_k_f16_plain launch_mmvq_gguf_q2_k_f32_plain
    launch_mmvq_gguf_q3_k_bf16_plain launch_mmvq_gguf_q3_k_f16_plain launch_mmvq_gguf_q3_k_f32_plain
    launch_mmvq_gguf_q4_k_bf16_plain launch_mmvq_gguf_q4_k_f16_plain launch_mmvq_gguf_q4_k_f32_plain
    launch_mmvq_gguf_q5_k_bf16_plain launch_mmvq_gguf_q5_k_f16_plain launch_mmvq_gguf_q5_k_f32_plain
    launch_mmvq_gguf_q6_k_bf16_plain launch_mmvq_gguf_q6_k_f16_plain launch_mmvq_gguf_q6_k_f32_plain
}
missing! {
    (In, Out, i32, i32, i32) *mut c_void:
    launch_mmvq_gguf_quantize_q8_1_bf16 launch_mmvq_gguf_quantize_q8_1_f16 launch_mmvq_gguf_quantize_q8_1_f32
}
missing! {
    (In, Ids, Out, i32, i64, i64, i64, i64, i64, i64, i64, i64) *mut c_void:
    launch_mmq_quantize_q8_1_D4 launch_mmq_quantize_q8_1_DS4 launch_mmq_quantize_q8_1_D2S6
}
missing! {
    (Out, In, In, Out, i64, i64, i64, i64, i64, i32, i32, i64, i32) *mut c_void:
    launch_mmq_gguf_q4_0 launch_mmq_gguf_q4_1 launch_mmq_gguf_q5_0 launch_mmq_gguf_q5_1 launch_mmq_gguf_q8_0
    launch_mmq_gguf_q2_k launch_mmq_gguf_q3_k launch_mmq_gguf_q4_k launch_mmq_gguf_q5_k launch_mmq_gguf_q6_k
}
