//! Attention for a batch whose sequences have one length.

use candle_core::{CpuStorage, CudaStorage, CustomOp3, Layout, Result, Shape, Tensor};

use crate::job::{Job, NAME};
use crate::{causal_window, one_query};

/// The options of an attention, as an operation for [`Tensor::apply_op3`] on `q`, `k` and `v`.
#[derive(Debug)]
#[allow(missing_docs, reason = "the crate's page describes these parameters")]
pub struct FlashAttn {
    pub softmax_scale: f32,
    pub alibi_slopes: Option<Tensor>,
    pub window_size_left: Option<usize>,
    pub window_size_right: Option<usize>,
    pub softcap: Option<f32>,
}

impl FlashAttn {
    pub(crate) fn new(softmax_scale: f32, window_size_left: Option<usize>, window_size_right: Option<usize>) -> Self {
        Self { softmax_scale, alibi_slopes: None, window_size_left, window_size_right, softcap: None }
    }

    pub(crate) fn with_slopes(self, alibi_slopes: Option<&Tensor>) -> Self {
        Self { alibi_slopes: alibi_slopes.cloned(), ..self }
    }

    pub(crate) fn with_cap(self, softcap: Option<f32>) -> Self {
        Self { softcap, ..self }
    }

    /// The cap, if it has any effect.
    pub(crate) fn cap(&self) -> Option<f32> {
        self.softcap.filter(|&cap| cap > 0.0 && cap.is_finite())
    }

    fn apply(self, q: &Tensor, k: &Tensor, v: &Tensor) -> Result<Tensor> {
        if one_query::suits(&self, [q, k, v]) { one_query::attend(&self, [q, k, v]) } else { q.apply_op3(k, v, self) }
    }
}

impl CustomOp3 for FlashAttn {
    fn name(&self) -> &'static str {
        NAME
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
        Job { options: self, sequences: None, storages: [q, k, v], layouts: [q_layout, k_layout, v_layout] }.run()
    }
}

/// Plain or causal attention.
pub fn flash_attn(q: &Tensor, k: &Tensor, v: &Tensor, softmax_scale: f32, causal: bool) -> Result<Tensor> {
    flash_attn_windowed(q, k, v, softmax_scale, None, causal_window(causal))
}

/// Attention within a window.
pub fn flash_attn_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, window_size_left, window_size_right).apply(q, k, v)
}

/// Plain or causal attention, with slopes.
pub fn flash_attn_alibi(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: &Tensor,
    softmax_scale: f32,
    causal: bool,
) -> Result<Tensor> {
    flash_attn_alibi_windowed(q, k, v, alibi_slopes, softmax_scale, None, causal_window(causal))
}

/// Attention within a window, with slopes.
pub fn flash_attn_alibi_windowed(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: &Tensor,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
) -> Result<Tensor> {
    FlashAttn::new(softmax_scale, window_size_left, window_size_right).with_slopes(Some(alibi_slopes)).apply(q, k, v)
}

/// Attention within a window, with a cap and perhaps slopes.
pub fn flash_attn_alibi_windowed_softcap(
    q: &Tensor,
    k: &Tensor,
    v: &Tensor,
    alibi_slopes: Option<&Tensor>,
    softmax_scale: f32,
    window_size_left: Option<usize>,
    window_size_right: Option<usize>,
    softcap: f32,
) -> Result<Tensor> {
    let options = FlashAttn::new(softmax_scale, window_size_left, window_size_right);
    options.with_slopes(alibi_slopes).with_cap(Some(softcap)).apply(q, k, v)
}
