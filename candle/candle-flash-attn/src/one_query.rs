//! Attention for one query in each sequence, as in decoding, written as candle's ordinary operations.
//!
//! Flash attention gives each head's keys to one workgroup, which leaves most of a GPU idle for one query. redroc fuses
//! the operations here into its kernel for decoding, which splits the keys. None of their copies reaches memory.

use candle_core::{D, DType, Result, Tensor};

use crate::FlashAttn;
use crate::job::shapes_agree;

/// The widest head that the kernel for decoding takes.
const MAX_WIDTH: usize = 256;

/// Whether [`attend`] takes this attention. It takes none that must fail, so that all errors come from one place.
pub(crate) fn suits(options: &FlashAttn, qkv: [&Tensor; 3]) -> bool {
    let [q, _, _] = qkv;
    let &[_, 1, _, ..=MAX_WIDTH] = q.dims() else { return false };
    let is_like_q = |x: &&Tensor| x.dtype() == q.dtype() && x.device().same_device(q.device()) && x.elem_count() > 0;
    options.alibi_slopes.is_none()
        && options.softmax_scale.is_finite()
        && q.device().is_cuda()
        && matches!(q.dtype(), DType::F16 | DType::BF16)
        && qkv.iter().all(is_like_q)
        && shapes_agree(qkv.map(Tensor::dims))
}

pub(crate) fn attend(options: &FlashAttn, [q, k, v]: [&Tensor; 3]) -> Result<Tensor> {
    let (batch, _, heads, width) = q.dims4()?;
    let (_, keys, key_heads, _) = k.dims4()?;
    // The query is at the last key's position, so only the window's left side hides any.
    let seen = keys.min(options.window_size_left.unwrap_or(keys).saturating_add(1));
    let for_each_head = |x: &Tensor| {
        let shared = x.narrow(1, keys - seen, seen)?.transpose(1, 2)?.unsqueeze(2)?;
        let repeated = shared.broadcast_as((batch, key_heads, heads / key_heads, seen, width))?;
        repeated.reshape((batch, heads, seen, width))?.to_dtype(DType::F32)
    };

    let dots = q.transpose(1, 2)?.to_dtype(DType::F32)?.matmul(&for_each_head(k)?.t()?)?;
    let scale = f64::from(options.softmax_scale);
    let scores = match options.cap().map(f64::from) {
        Some(cap) => ((dots * (scale / cap))?.tanh()? * cap)?,
        None => (dots * scale)?,
    };
    let powers = scores.broadcast_sub(&scores.max_keepdim(D::Minus1)?)?.exp()?;
    let weights = powers.broadcast_div(&powers.sum_keepdim(D::Minus1)?)?;
    weights.matmul(&for_each_head(v)?)?.to_dtype(q.dtype())?.reshape(q.shape())
}
