//! Three options of flash attention that only the stand-in for candle-flash-attn uses. `extras.h` is their other half.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use redroc::Result;

use super::NAME;
use crate::matrix::MAX_LEN;
use crate::tensor::Pointer;
use crate::{DType, Tensor, ensure};

/// A page is a multiple of this many keys, so that it holds whole blocks of them.
const PAGE_UNIT: usize = 16;

/// Options beyond those of [`Attention`](super::Attention). Every tensor is contiguous.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras<'a> {
    /// An `f32` for each head. Its product with a key's distance from a query's position is taken off their score,
    /// after any cap. This is known as ALiBi.
    pub slopes: Option<&'a Tensor<'a>>,
    /// Where each sequence's keys and values are. The keys' starts then give only the sequences' lengths.
    pub pages: Option<Pages<'a>>,
    /// `[sequences, spans, 2]` of `i32`: the first position of each span, and the one after its last. A query in a span
    /// sees all the keys in it, whatever its window. The tokens of an image attend to each other in this way.
    pub spans: Option<&'a Tensor<'a>>,
}

/// A cache whose rows are cut into pages, which sequences use in any order.
#[derive(Clone, Copy, Debug)]
pub struct Pages<'a> {
    /// `[sequences, pages]` of `u32`: the numbers of each sequence's pages. Those past its end are not read.
    pub table: &'a Tensor<'a>,
    /// The rows in a page, which is a multiple of 16.
    pub len: usize,
}

/// `masks.h` has the same struct.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct ExtrasPlan {
    page_len: u32,
    page_count: u32,
    pages_per_sequence: u32,
    spans_per_sequence: u32,
}

/// The length of a table's second axis, which has a sequence's entries.
fn entries(table: &Tensor) -> usize {
    table.shape().get(1).copied().unwrap_or(0)
}

impl<'a> Extras<'a> {
    /// Checks the options against an attention's numbers of heads, rows of keys and, if it has any, sequences.
    pub(super) fn check(&self, heads: usize, keys: usize, sequences: Option<usize>) -> Result<()> {
        let expect = |name: &str, tensor: &Tensor, dtype: DType, shape: &[usize]| -> Result<()> {
            tensor.expect(NAME, name, dtype, shape)?;
            ensure!(tensor.layout().is_contiguous(), "{NAME}: `{name}` must be contiguous");
            Ok(())
        };
        if let Some(slopes) = self.slopes {
            expect("slopes", slopes, DType::F32, &[heads])?;
        }
        let Some(sequences) = sequences else {
            ensure!(self.pages.is_none() && self.spans.is_none(), "{NAME}: pages and spans need sequences");
            return Ok(());
        };
        if let Some(spans) = self.spans {
            expect("spans", spans, DType::I32, &[sequences, entries(spans), 2])?;
            ensure!(entries(spans) <= MAX_LEN, "{NAME}: a sequence has over 2²⁹ spans");
        }
        if let Some(Pages { table, len }) = self.pages {
            expect("pages", table, DType::U32, &[sequences, entries(table)])?;
            ensure!(len.is_multiple_of(PAGE_UNIT), "{NAME}: a page must be a multiple of {PAGE_UNIT} keys, not {len}");
            ensure!(keys > 0 && keys.is_multiple_of(len), "{NAME}: {keys} keys are not one or more pages of {len}");
            ensure!(self.paged_keys() <= MAX_LEN, "{NAME}: a sequence's pages have room for over 2²⁹ keys");
        }
        Ok(())
    }

    /// The most keys that a sequence's pages can hold, or 0 without pages.
    pub(super) fn paged_keys(&self) -> usize {
        self.pages.map_or(0, |pages| entries(pages.table).saturating_mul(pages.len))
    }

    pub(super) fn plan(&self, keys: usize) -> ExtrasPlan {
        let mut plan = ExtrasPlan::zeroed();
        plan.spans_per_sequence = self.spans.map_or(0, entries) as u32;
        if let Some(Pages { table, len }) = self.pages {
            plan.page_len = len as u32;
            plan.page_count = (keys / len) as u32;
            plan.pages_per_sequence = entries(table) as u32;
        }
        plan
    }

    /// The slopes, the pages and the spans.
    pub(super) fn pointers(&self) -> [Pointer<'a>; 3] {
        [self.slopes, self.pages.map(|pages| pages.table), self.spans]
            .map(|tensor| tensor.filter(|tensor| !tensor.layout().is_empty()).map_or(Pointer::NULL, Tensor::pointer))
    }

    pub(super) fn cpp_type(&self) -> impl fmt::Display {
        let Self { slopes, pages, spans } = *self;
        fmt::from_fn(move |f| write!(f, "Extras<{}, {}, {}>", slopes.is_some(), pages.is_some(), spans.is_some()))
    }
}
