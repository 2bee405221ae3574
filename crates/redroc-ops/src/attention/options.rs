//! The options of [`attention`](crate::attention()).

use super::Extras;
use crate::Tensor;

/// How [`attention`](crate::attention()) makes scores from dot products, and which keys each query sees.
///
/// A score is scaled, then capped, then biased. A key is seen only if every option that is set lets it be.
///
/// Queries have *positions* among the keys: the last query is at the last key's, as when the keys of a cache come
/// first.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Attention<'a> {
    pub(super) scale: Option<f32>,
    pub(super) soft_cap: Option<f32>,
    pub(super) keys_before: Option<usize>,
    pub(super) keys_after: Option<usize>,
    pub(super) bias: Option<&'a Tensor<'a>>,
    pub(super) mask: Option<&'a Tensor<'a>>,
    pub(super) sequences: Option<[&'a Tensor<'a>; 2]>,
    pub(super) extras: Extras<'a>,
}

impl<'a> Attention<'a> {
    /// Every query sees every key, and the scale is one over the square root of their width.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what each dot product is multiplied by.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Replaces each score by `cap·tanh(score / cap)`. The cap must be positive and finite.
    pub fn soft_cap(self, cap: f32) -> Self {
        Self { soft_cap: Some(cap), ..self }
    }

    /// Hides the keys after each query's position. It is `keys_after(0)`.
    pub fn causal(self) -> Self {
        self.keys_after(0)
    }

    /// Hides the keys that are more than `count` before each query's position. This makes a sliding window.
    pub fn keys_before(self, count: usize) -> Self {
        Self { keys_before: Some(count), ..self }
    }

    /// Hides the keys that are more than `count` after each query's position.
    pub fn keys_after(self, count: usize) -> Self {
        Self { keys_after: Some(count), ..self }
    }

    /// Adds `f16`, `bf16` or `f32` to the scores, broadcast to `[batch, heads, queries, keys]`. −∞ hides a key.
    pub fn bias(self, bias: &'a Tensor<'a>) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// Hides the keys where this tensor of `u8` is zero. It is broadcast as a [bias](Self::bias) is.
    pub fn mask(self, mask: &'a Tensor<'a>) -> Self {
        Self { mask: Some(mask), ..self }
    }

    /// Sees the queries and the keys as sequences of any lengths, one after another. Each attends only to itself.
    ///
    /// Both are contiguous lists of `u32` with one more element than there are sequences: sequence `i` goes from
    /// `starts[i]` up to `starts[i + 1]`. The result for a query in no sequence is not written. There can be no bias or
    /// mask.
    ///
    /// A sequence that ends before its start, or past the last row, counts as empty. The stream's next synchronisation
    /// reports it, as an error of the kind [`Fault`](redroc::ErrorKind::Fault).
    pub fn sequences(self, query_starts: &'a Tensor<'a>, key_starts: &'a Tensor<'a>) -> Self {
        Self { sequences: Some([query_starts, key_starts]), ..self }
    }

    /// Sets the options that are outside the compatibility promise.
    #[doc(hidden)]
    pub fn __extras(self, extras: Extras<'a>) -> Self {
        Self { extras, ..self }
    }
}
