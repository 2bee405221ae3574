//! Flash attention: two products and a softmax in one kernel, whose scores never reach memory.
//!
//! [`attention`] checks its operands and [`options`], and states them as a [`Flash`], which is also what the queue of
//! `redroc-fusion` makes of a model's operations. [`blocking`] chooses the kernel's sizes, and [`plan`] launches it.

mod blocking;
mod extras;
mod options;
mod plan;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::{DeviceAddress, HipStream};
use smallvec::SmallVec;

pub use self::extras::{Extras, Pages};
pub use self::options::Attention;
use crate::matrix::MAX_LEN;
use crate::quantized::expect_floats;
use crate::{DType, Layout, Tensor, TensorMut, ensure, invalid};

const NAME: &str = "attention";
/// The most masks of one attention. `masks.h` has the same number.
pub const MAX_MASKS: usize = 2;
/// The most elements in a query, a key or a value.
const MAX_WIDTH: usize = 512;
/// Each slice of 128 values computes the scores again. Beyond this width, two separate products do less work.
const MAX_WIDTH_TO_PREFER: usize = 256;

/// What a mask does to a score.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum MaskEffect {
    /// Adds its float, times a positive factor.
    Add { factor: f64 },
    /// Hides a key where the mask's integer is zero.
    Hide,
    /// Puts another score in its place, either where the mask's integer is not zero, or where it is. That score is one
    /// float in GPU memory, times a positive factor.
    Replace { where_set: bool, score: DeviceAddress, dtype: DType, factor: f64 },
}

/// How a dot product becomes a score, before any mask: `scale·dot`, or else `cap·tanh(scale·dot)`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the formula covers the fields")]
pub struct Scoring {
    pub scale: f64,
    pub cap: Option<f64>,
}

/// An attention whose tensors have five axes: three that go over the heads, the queries or keys, and the last.
///
/// Heads that share keys or a mask have a stride of 0 there.
#[derive(Clone, Debug)]
pub struct Flash<'a> {
    /// The queries, the keys and the values. They have one of `f16`, `bf16` and `f32`.
    pub qkv: [Tensor<'a>; 3],
    /// Whether operands of `f32` may be rounded to `bf16`, where that is faster.
    pub may_round: bool,
    /// How scores are made.
    pub scoring: Scoring,
    /// Up to [`MAX_MASKS`], whose last axis goes over the keys. They apply in order.
    pub masks: SmallVec<[(Tensor<'a>, MaskEffect); MAX_MASKS]>,
    /// How many keys before and after its position a query sees.
    pub window: [usize; 2],
    /// The starts of the queries' sequences, and of the keys'. There are no masks then.
    pub sequences: Option<[Tensor<'a>; 2]>,
    /// The result for a query that sees no key.
    pub nothing_seen: f32,
    /// Slopes, pages and spans.
    pub extras: Extras<'a>,
}

impl Flash<'_> {
    /// Whether the kernel takes so many heads, queries and keys, and queries and values of these widths.
    pub fn takes(counts: [usize; 3], widths: [usize; 2]) -> bool {
        counts.iter().all(|&count| count <= MAX_LEN) && widths.iter().all(|width| (1..=MAX_WIDTH).contains(width))
    }

    /// Whether the kernel takes these, and should also replace two products and a softmax that a model has written.
    pub fn is_preferred(counts: [usize; 3], widths: [usize; 2]) -> bool {
        Self::takes(counts, widths) && widths.iter().all(|&width| width <= MAX_WIDTH_TO_PREFER)
    }
}

/// `out = softmax(scores(q·kᵀ))·v`, in memory that grows only as the operands do. This is known as flash attention.
///
/// | Tensor | Shape |
/// | --- | --- |
/// | `q` | `[batch, heads, queries, width]` |
/// | `k` | `[batch, key heads, keys, width]` |
/// | `v` | `[batch, key heads, keys, value width]` |
/// | `out` | `[batch, heads, queries, value width]` |
///
/// Each key head serves `heads / key heads` consecutive heads. The widths are from 1 to 512. `q`, `k` and `v` hold one
/// of `f16`, `bf16` and `f32`, and `out` any of them. Any strides will do, but an operand may be copied first. That
/// happens if a stride is negative, if its rows are not dense, aligned to 16 bytes and of a common width such as 64, 80
/// or 128, and to `bf16` on a GPU without matrix cores.
///
/// Scores and sums are in `f32`, and the weights of the values are rounded to the values' type. A query that sees no
/// key gets zeros. A hidden value that is not finite may make a result NaN.
///
/// ```
/// use redroc_ops::{Attention, Layout, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let zeros = stream.alloc_zeros::<f32>(3)?;
/// let values = stream.clone_htod(&[2.0f32, 4.0, 9.0])?;
/// let mut y = stream.alloc_zeros::<f32>(3)?;
/// let three_tokens = Layout::contiguous(&[1, 1, 3, 1])?;
/// let zeros = Tensor::new(&zeros, three_tokens.clone())?;
/// let values = Tensor::new(&values, three_tokens.clone())?;
/// let mut out = TensorMut::new(&mut y, three_tokens)?;
/// // All scores are equal, so each query gets the mean of the values up to its own.
/// redroc_ops::attention(&stream, [&zeros, &zeros, &values], Attention::new().causal(), &mut out)?;
/// let means = stream.clone_dtoh(&y)?;
/// assert!(means.iter().zip([2.0, 3.0, 5.0]).all(|(mean, expected)| (mean - expected).abs() < 1e-5));
/// # Ok::<(), redroc::Error>(())
/// ```
///
/// # Errors
///
/// Fails unless the tensors have such types and shapes, with at most 2²⁹ queries, keys, and heads in the batch. Also
/// fails if an option is not as [`Attention`] describes it, or as [any operation](crate#errors) can.
pub fn attention(stream: &Arc<HipStream>, qkv: [&Tensor; 3], options: Attention, out: &mut TensorMut) -> Result<()> {
    let [q, k, v] = qkv;
    let (&[batch, heads, queries, width], &[_, key_heads, keys, value_width]) = (q.shape(), v.shape()) else {
        return Err(invalid(format_args!(
            "{NAME}: `q` and `v` must have 4 axes, not the shapes {:?} and {:?}",
            q.shape(),
            v.shape()
        )));
    };
    expect_floats(NAME, "q", q)?;
    expect_floats(NAME, "out", out.inner())?;
    k.expect(NAME, "k", q.dtype(), &[batch, key_heads, keys, width])?;
    v.expect(NAME, "v", q.dtype(), &[batch, key_heads, keys, value_width])?;
    out.inner().expect(NAME, "out", out.dtype(), &[batch, heads, queries, value_width])?;
    ensure!(heads.is_multiple_of(key_heads), "{NAME}: {heads} heads cannot share {key_heads} heads of keys evenly");
    ensure!(
        Flash::takes([batch.saturating_mul(heads), queries, keys], [width, value_width]),
        "{NAME}: the widths must be from 1 to {MAX_WIDTH}, and the lengths at most 2²⁹, in {:?} and {:?}",
        q.shape(),
        v.shape()
    );

    let sharers = heads / key_heads.max(1);
    let split_heads = |layout: &Layout, step: [usize; 2]| -> Result<Layout> {
        let shape = [batch, key_heads, sharers, layout.shape()[2], layout.shape()[3]];
        let stride = |axis: usize| layout.effective_stride(axis);
        let [outer, inner] = step.map(|step| stride(1).wrapping_mul(step as isize));
        Layout::new(&shape, &[stride(0), outer, inner, stride(2), stride(3)], layout.offset())
    };
    let for_each_head = |layout: &Layout| split_heads(layout, [sharers, 1]);
    let for_key_heads = |layout: &Layout| split_heads(layout, [1, 0]);

    let mut masks = SmallVec::new();
    for (mask, effect) in masks_of(&options)? {
        let layout = mask.layout().broadcast(&[batch, heads, queries, keys])?;
        masks.push((mask.with_layout(for_each_head(&layout)?), effect));
    }
    let sequences = sequences_of(&options)?;
    options.extras.check(heads, keys, sequences.as_ref().map(|[starts, _]| starts.layout().len() - 1))?;
    let flash = Flash {
        qkv: [
            q.with_layout(for_each_head(q.layout())?),
            k.with_layout(for_key_heads(k.layout())?),
            v.with_layout(for_key_heads(v.layout())?),
        ],
        may_round: false,
        scoring: scoring_of(&options, width)?,
        masks,
        window: [options.keys_before, options.keys_after].map(|count| count.unwrap_or(usize::MAX)),
        sequences,
        nothing_seen: 0.0,
        extras: options.extras,
    };
    let out_layout = for_each_head(out.layout())?;
    // SAFETY: the tensors have been checked against each other, and against the kernel's limits.
    unsafe { flash.run(stream, &mut out.part(out_layout)) }
}

fn scoring_of(options: &Attention, width: usize) -> Result<Scoring> {
    let scale = options.scale.map_or((width as f64).sqrt().recip(), f64::from);
    let cap = options.soft_cap.map(f64::from);
    ensure!(scale.is_finite(), "{NAME}: the scale must be finite, not {scale}");
    ensure!(
        cap.is_none_or(|cap| cap > 0.0 && cap.is_finite()),
        "{NAME}: a cap must be positive and finite, not {cap:?}"
    );
    // Dividing by a larger cap would leave the range of `f32`, and it changes no score that has a weight.
    let cap = cap.filter(|&cap| cap < 1e30);
    let scale = scale / cap.unwrap_or(1.0);
    ensure!(scale.abs() < 1e38, "{NAME}: the scale, divided by any cap, must be below 10³⁸, not {scale:e}");
    Ok(Scoring { scale, cap })
}

fn masks_of<'a>(options: &Attention<'a>) -> Result<impl Iterator<Item = (&'a Tensor<'a>, MaskEffect)>> {
    if let Some(bias) = options.bias {
        expect_floats(NAME, "bias", bias)?;
    }
    if let Some(mask) = options.mask {
        mask.expect(NAME, "mask", DType::U8, mask.shape())?;
    }
    let bias = options.bias.map(|bias| (bias, MaskEffect::Add { factor: 1.0 }));
    let mask = options.mask.map(|mask| (mask, MaskEffect::Hide));
    Ok(bias.into_iter().chain(mask))
}

fn sequences_of<'a>(options: &Attention<'a>) -> Result<Option<[Tensor<'a>; 2]>> {
    let Some(lists) = options.sequences else { return Ok(None) };
    ensure!(options.bias.is_none() && options.mask.is_none(), "{NAME}: sequences cannot have a bias or a mask");
    let len = lists[0].layout().len();
    ensure!((1..=MAX_LEN).contains(&len), "{NAME}: there must be from 1 to 2²⁹ starts of sequences, not {len}");
    for (name, list) in ["query_starts", "key_starts"].into_iter().zip(lists) {
        list.expect(NAME, name, DType::U32, &[len])?;
        ensure!(list.layout().is_contiguous(), "{NAME}: `{name}` must be contiguous");
    }
    Ok(Some(lists.map(Tensor::clone)))
}
