//! Runs flash attention for the `candle-flash-attn` stand-in. The published candle-kernels has no such kernel, so this
//! [adapter](super)'s arguments are that stand-in's own choice.

use redroc_ops::__fused::{Extras, Pages};
use redroc_ops::{Attention, DType, Layout, TensorMut};

use super::{Adapter, immediate, split_dtype};
use crate::Result;
use crate::launch::{Arg, Launch};

/// The axes of each operand: the batch, the heads, the queries or keys, and the width.
const RANK: usize = 4;

/// `flash_attention_TYPE`.
pub(crate) fn find(name: &str) -> Option<Adapter> {
    let ("flash_attention", dtype @ (DType::F16 | DType::BF16)) = split_dtype(name)? else { return None };
    immediate(move |launch| run(launch, dtype))
}

/// Each `…_sizes` is a shape and two sets of strides: of the queries and the output, or of the keys and the values.
/// `table_sizes` has the number of sequences, the pages and the spans of each, and the keys in a page. The last five
/// arguments may be null, and a `cap` of zero is none.
fn run(launch: &Launch, dtype: DType) -> Result<()> {
    let [query_sizes, key_sizes, table_sizes, q, k, v, out, scale, cap, before, after, tables @ ..] =
        launch.args::<16>()?;
    let [slopes, query_starts, key_starts, pages, spans] = tables;
    let [q_layout, out_layout]: [Layout; 2] = query_sizes.layouts(RANK)?;
    let [k_layout, v_layout]: [Layout; 2] = key_sizes.layouts(RANK)?;
    let [sequences, pages_per_sequence, spans_per_sequence, page_len] = table_sizes.sizes(4)?.try_into()?;

    let heads = q_layout.shape()[1];
    let slopes = optional(slopes, DType::F32, &[heads])?;
    let query_starts = optional(query_starts, DType::U32, &[sequences.saturating_add(1)])?;
    let key_starts = optional(key_starts, DType::U32, &[sequences.saturating_add(1)])?;
    let pages = optional(pages, DType::U32, &[sequences, pages_per_sequence])?;
    let spans = optional(spans, DType::I32, &[sequences, spans_per_sequence, 2])?;
    let extras = Extras {
        slopes: slopes.as_ref(),
        pages: pages.as_ref().map(|table| Pages { table, len: page_len }),
        spans: spans.as_ref(),
    };

    let mut options = Attention::new().scale(scale.float()? as f32).__extras(extras);
    options = options.keys_before(before.size()?).keys_after(after.size()?);
    if cap.float()? != 0.0 {
        options = options.soft_cap(cap.float()? as f32);
    }
    if let (Some(query_starts), Some(key_starts)) = (&query_starts, &key_starts) {
        options = options.sequences(query_starts, key_starts);
    }

    let qkv = [q.tensor(dtype, q_layout)?, k.tensor(dtype, k_layout)?, v.tensor(dtype, v_layout)?];
    let out = out.real_output(dtype, out_layout)?;
    // SAFETY: a buffer was checked to hold the layout. The launch's caller promises that it overlaps no input.
    let mut out = unsafe { TensorMut::from_raw(out.address, dtype, out.layout) }?;
    Ok(redroc_ops::attention(launch.hip(), qkv.each_ref(), options, &mut out)?)
}

fn optional<'a>(table: Arg<'a>, dtype: DType, shape: &[usize]) -> Result<Option<redroc_ops::Tensor<'a>>> {
    if table.is_null() { Ok(None) } else { table.dense(dtype, shape).map(Some) }
}
