//! An unofficial stand-in for candle-flash-attn, which runs redroc's flash attention on AMD GPUs. It is meant for
//! `[patch.crates-io]`; `docs/candle.md` has the lines. Names and signatures are those of the published crate.
//!
//! Each function computes `softmax(softmax_scale·q·kᵀ)·v` for every head, and gives a tensor of `q`'s shape. `q`, `k`
//! and `v` are on one GPU, and hold `f16` or `bf16`. A head is at most 512 wide. `k` and `v` have one shape, and each
//! of their heads serves an equal number of `q`'s consecutive heads.
//!
//! | Functions | Shape of `q`, `k` and `v` |
//! | --- | --- |
//! | [`flash_attn`] and the others without `varlen` | `[batch, tokens, heads, width]` |
//! | [`flash_attn_varlen`] and the others with it | `[tokens, heads, width]`, with one sequence after another |
//!
//! A sequence's last query has the *position* of its last key. A query that sees no key gets zeros.
//!
//! | Parameter | Meaning |
//! | --- | --- |
//! | `causal` | Hides the keys after a query's position |
//! | `window_size_left`, `window_size_right` | How many keys a query sees before and after its position. `None` is all |
//! | `softcap` | If positive, turns each score into `softcap·tanh(score / softcap)` |
//! | `alibi_slopes` | An `f32` for each head of `q`. Times a key's distance from the position, it is taken off a score |
//! | `seqlens_q`, `seqlens_k` | Lists of `u32`: where each sequence starts, and where the last ends |
//! | `max_seqlen_q`, `max_seqlen_k` | Not needed, and ignored |
//!
//! ```
//! use candle_core::{DType, Device, Tensor};
//!
//! let x = Tensor::ones((1, 3, 2, 16), DType::F16, &Device::new_cuda(0)?)?;
//! let y = candle_flash_attn::flash_attn(&x, &x, &x, 0.25, true)?;
//! assert_eq!(y.to_dtype(DType::F32)?.mean_all()?.to_scalar::<f32>()?, 1.0);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! # Errors
//!
//! Every function fails if a tensor has another type, shape or device than these. A sequence or a page that lies
//! outside its tensor is found on the GPU, and fails each read of the result. There is no backward pass.

#![allow(clippy::too_many_arguments, reason = "the signatures are the published crate's")]
#![allow(clippy::missing_errors_doc, reason = "the crate's page has the errors of all the functions")]

// `batched` and `sequences` have the public functions. Each states its work as a `job`, which checks the tensors and
// launches an adapter of the `candle-kernels` stand-in. `one_query` is a faster way for decoding.

mod batched;
mod job;
mod one_query;
mod sequences;

pub use batched::*;
pub use sequences::*;

/// The right side of the window that `causal` stands for.
fn causal_window(causal: bool) -> Option<usize> {
    causal.then_some(0)
}
