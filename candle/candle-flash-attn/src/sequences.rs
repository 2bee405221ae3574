//! Attention for sequences of any lengths, whose tokens follow each other or lie in the pages of a cache.

use candle_core::{CpuStorage, CudaStorage, CustomOp3, Layout, Result, Shape, Tensor, bail};

use crate::job::{Job, NAME, Sequences};
use crate::{FlashAttn, causal_window};

struct Operation {
    options: FlashAttn,
    sequences: Sequences,
}

impl CustomOp3 for Operation {
    fn name(&self) -> &'static str {
        "flash-attn-varlen"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        Job::refuse_cpu()
    }

    fn cuda_fwd(
        &self,
        q: &CudaStorage,
        q_layout: &Layout,
        k: &CudaStorage,
        k_layout: &Layout,
        v: &CudaStorage,
        v_layout: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let layouts = [q_layout, k_layout, v_layout];
        Job { options: &self.options, sequences: Some(&self.sequences), storages: [q, k, v], layouts }.run()
    }
}

/// Runs all the sequences as a batch of one.
fn attend(qkv: [&Tensor; 3], options: FlashAttn, sequences: Sequences) -> Result<Tensor> {
    if qkv.iter().any(|tensor| tensor.rank() != 3) {
        bail!("{NAME}: q, k and v must be [tokens, heads, width], not {:?}", qkv.map(Tensor::dims));
    }
    let [q, k, v] = qkv.map(|tensor| tensor.unsqueeze(0));
    q?.apply_op3(&k?, &v?, Operation { options, sequences })?.squeeze(0)
}

/// Plain or causal attention within each sequence.
pub fn flash_attn_varlen(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    causal: bool,
) -> Result<Tensor> {
    let options = FlashAttn::new(softmax_scale, None, causal_window(causal));
    attend([q, k, v], options, Sequences::new(seqlens_q, seqlens_k))
}

/// Attention within a window of each sequence.
pub fn flash_attn_varlen_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
) -> Result<Tensor> {
    let options = FlashAttn::new(softmax_scale, window_size_left, window_size_right);
    attend([q, k, v], options, Sequences::new(seqlens_q, seqlens_k))
}

/// Plain or causal attention within each sequence, with slopes.
pub fn flash_attn_varlen_alibi(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    causal: bool,
) -> Result<Tensor> {
    let options = FlashAttn::new(softmax_scale, None, causal_window(causal)).with_slopes(Some(alibi_slopes));
    attend([q, k, v], options, Sequences::new(seqlens_q, seqlens_k))
}

/// Attention within a window of each sequence, with slopes.
pub fn flash_attn_varlen_alibi_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
) -> Result<Tensor> {
    let options = FlashAttn::new(softmax_scale, window_size_left, window_size_right).with_slopes(Some(alibi_slopes));
    attend([q, k, v], options, Sequences::new(seqlens_q, seqlens_k))
}

/// Attention within a window of each sequence, with a cap and perhaps slopes.
pub fn flash_attn_varlen_alibi_windowed_softcap(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: Option<&Tensor>,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
    softcap: f32,
) -> Result<Tensor> {
    let options = FlashAttn::new(softmax_scale, window_size_left, window_size_right);
    let options = options.with_slopes(alibi_slopes).with_cap(Some(softcap));
    attend([q, k, v], options, Sequences::new(seqlens_q, seqlens_k))
}

/// Attention within a window of each sequence, whose keys and values lie in the pages of a cache.
///
/// | Parameter | Meaning |
/// | --- | --- |
/// | `k`, `v` | `[pages, page_block_size, heads, width]`. A page has a multiple of 16 tokens |
/// | `block_table` | `[sequences, pages]` of `u32` or `i32`: the numbers of each sequence's pages, in order |
/// | `mm_prefix_ranges` | `[sequences, ranges, 2]` of `i32`: the start and the end of each range of positions |
///
/// A query in one of the ranges sees all the keys in that range, whatever the window. The cache is read where it lies
/// if it is contiguous, and is copied otherwise.
pub fn flash_attn_varlen_paged_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    seqlens_q: &Tensor,
    seqlens_k: &Tensor,
    block_table: &Tensor,
    mm_prefix_ranges: Option<&Tensor>,
    _max_seqlen_q: usize,
    _max_seqlen_k: usize,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
    page_block_size: usize,
    softcap: Option<f32>,
) -> Result<Tensor> {
    if k.rank() != 4 || k.dims() != v.dims() || k.dim(1)? != page_block_size {
        bail!("{NAME}: k and v must be [pages, {page_block_size}, heads, width], not {:?}", [k.dims(), v.dims()]);
    }
    let options = FlashAttn::new(softmax_scale, window_size_left, window_size_right).with_cap(softcap);
    let sequences = Sequences {
        pages: Some(block_table.clone()),
        page_len: page_block_size,
        spans: mm_prefix_ranges.cloned(),
        ..Sequences::new(seqlens_q, seqlens_k)
    };
    attend([q, &k.flatten_to(1)?, &v.flatten_to(1)?], options, sequences)
}
