//! Checks an attention's tensors, and launches the kernel `flash_attention_TYPE` of the `candle-kernels` stand-in.
//!
//! That kernel's adapter, in `adapters/attention.rs` there, lists the arguments. It checks every size against its
//! buffer, so the checks here serve to give errors in the caller's own words.

use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::cuda::{CudaDType, WrapErr, kernels};
use candle_core::{CudaDevice, CudaStorage, DType, Layout, Result, Shape, Storage, Tensor, bail};
use cudarc::driver::{CudaView, DeviceRepr, LaunchArgs, LaunchConfig, PushKernelArg, ValidAsZeroBits};
use half::{bf16, f16};

use crate::FlashAttn;

pub(crate) const NAME: &str = "flash-attn";

/// How the tokens of a batch of one are divided into sequences.
pub(crate) struct Sequences {
    pub query_starts: Tensor,
    pub key_starts: Tensor,
    pub pages: Option<Tensor>,
    pub page_len: usize,
    pub spans: Option<Tensor>,
}

impl Sequences {
    pub fn new(query_starts: &Tensor, key_starts: &Tensor) -> Self {
        Self {
            query_starts: query_starts.clone(),
            key_starts: key_starts.clone(),
            pages: None,
            page_len: 0,
            spans: None,
        }
    }
}

/// One attention. Its `storages` and `layouts` are those of `q`, `k` and `v`.
pub(crate) struct Job<'a> {
    pub options: &'a FlashAttn,
    pub sequences: Option<&'a Sequences>,
    pub storages: [&'a CudaStorage; 3],
    pub layouts: [&'a Layout; 3],
}

/// The small tensors that go with `q`, `k` and `v`, each contiguous.
struct Tables {
    /// The slopes, the starts of the queries and of the keys, the pages, and the spans.
    tensors: [Option<Tensor>; 5],
    /// The number of sequences, the pages and the spans of each, and the keys in a page.
    sizes: [usize; 4],
}

/// Whether `q`, `k` and `v` have shapes that go together, as `[batch, tokens, heads, width]`.
pub(crate) fn shapes_agree([q, k, v]: [&[usize]; 3]) -> bool {
    let (&[batch, _, heads, width], &[key_batch, _, key_heads, key_width]) = (q, k) else { return false };
    k == v && key_batch == batch && key_width == width && heads.is_multiple_of(key_heads)
}

/// A shape and the strides of two tensors that have it, with the heads moved before the tokens.
fn heads_first(first: &Layout, second: &Layout) -> Result<Vec<usize>> {
    let first = first.transpose(1, 2)?;
    let second = second.transpose(1, 2)?;
    Ok([first.dims(), first.stride(), second.stride()].concat())
}

impl Job<'_> {
    pub fn refuse_cpu<T>() -> Result<T> {
        bail!("{NAME}: the tensors must be on a GPU, not on the CPU")
    }

    pub fn run(&self) -> Result<(CudaStorage, Shape)> {
        let shapes = self.layouts.map(Layout::dims);
        if !shapes_agree(shapes) {
            bail!(
                "{NAME}: q, k and v must be [batch, tokens, heads, width], with one batch and width, and k and v with \
                 one shape, whose heads divide those of q; they are {shapes:?}"
            );
        }
        let out = match self.storages.map(CudaStorage::dtype) {
            [DType::F16, DType::F16, DType::F16] => self.launch::<f16>("flash_attention_f16"),
            [DType::BF16, DType::BF16, DType::BF16] => self.launch::<bf16>("flash_attention_bf16"),
            dtypes => bail!("{NAME}: q, k and v must all be f16 or all be bf16, not {dtypes:?}"),
        };
        Ok((out?, self.layouts[0].shape().clone()))
    }

    fn device(&self) -> &CudaDevice {
        self.storages[0].device()
    }

    /// Checks one of the [`Tables`], which the caller knows by `name`, and makes it contiguous.
    fn table(&self, name: &str, table: &Tensor, dtypes: &[DType], shape: &[usize]) -> Result<Tensor> {
        if !table.device().as_cuda_device().is_ok_and(|device| device.location() == self.device().location()) {
            bail!("{NAME}: {name} must be on the GPU of q, not on {:?}", table.device());
        }
        if !dtypes.contains(&table.dtype()) || table.dims() != shape {
            bail!("{NAME}: {name} must be {shape:?} of {dtypes:?}, not {:?} of {:?}", table.dims(), table.dtype());
        }
        table.contiguous()
    }

    fn tables(&self) -> Result<Tables> {
        let heads = self.layouts[0].dims()[2];
        let slopes = self.options.alibi_slopes.as_ref();
        let slopes = slopes.map(|slopes| self.table("alibi_slopes", slopes, &[DType::F32], &[heads])).transpose()?;
        let Some(Sequences { query_starts, key_starts, pages, page_len, spans }) = self.sequences else {
            return Ok(Tables { tensors: [slopes, None, None, None, None], sizes: [0; 4] });
        };

        let count = query_starts.elem_count().saturating_sub(1).max(1);
        let query_starts = self.table("seqlens_q", query_starts, &[DType::U32], &[count + 1])?;
        let key_starts = self.table("seqlens_k", key_starts, &[DType::U32], &[count + 1])?;

        let per_sequence = |table: &Option<Tensor>| table.as_ref().and_then(|table| table.dim(1).ok()).unwrap_or(0);
        let pages_each = per_sequence(pages);
        let spans_each = per_sequence(spans);
        // The kernel reads pages as `u32`, to which a negative number is a page that does not exist.
        let check_pages = |pages| self.table("block_table", pages, &[DType::U32, DType::I32], &[count, pages_each]);
        let check_spans = |spans| self.table("mm_prefix_ranges", spans, &[DType::I32], &[count, spans_each, 2]);
        let pages = pages.as_ref().map(check_pages).transpose()?;
        let spans = spans.as_ref().map(check_spans).transpose()?;
        Ok(Tables {
            tensors: [slopes, Some(query_starts), Some(key_starts), pages, spans],
            sizes: [count, pages_each, spans_each, *page_len],
        })
    }

    fn launch<T: CudaDType + DeviceRepr + ValidAsZeroBits>(&self, kernel: &str) -> Result<CudaStorage> {
        let device = self.device();
        let [q_layout, k_layout, v_layout] = self.layouts;
        let tables = self.tables()?;
        let len = q_layout.shape().elem_count();
        let out = match self.sequences {
            // A query that is in no sequence is not written.
            Some(_) => device.alloc_zeros::<T>(len)?,
            // SAFETY: the kernel writes every element.
            None => unsafe { device.alloc::<T>(len) }?,
        };

        // Lists of `usize` stay on the host.
        let query_sizes = device.clone_htod(&heads_first(q_layout, &Layout::contiguous(q_layout.shape()))?)?;
        let key_sizes = device.clone_htod(&heads_first(k_layout, v_layout)?)?;
        let table_sizes = device.clone_htod(&tables.sizes)?;
        let view = |operand: usize| -> Result<_> {
            Ok(self.storages[operand].as_cuda_slice::<T>()?.slice(self.layouts[operand].start_offset()..))
        };
        let [q, k, v] = [view(0)?, view(1)?, view(2)?];
        let cap = self.options.cap().unwrap_or(0.0);
        let before = self.options.window_size_left.unwrap_or(usize::MAX);
        let after = self.options.window_size_right.unwrap_or(usize::MAX);
        let locked_tables = tables.tensors.each_ref().map(|table| table.as_ref().map(Tensor::storage_and_layout));
        let mut table_views = Vec::new();
        for table in &locked_tables {
            table_views.push(TableView::of(table.as_ref().map(|(storage, layout)| (&**storage, *layout)))?);
        }

        let function = device.get_or_load_func(kernel, &kernels::REDUCE)?;
        let mut launch = function.builder();
        launch.arg(&query_sizes).arg(&key_sizes).arg(&table_sizes).arg(&q).arg(&k).arg(&v).arg(&out);
        launch.arg(&self.options.softmax_scale).arg(&cap).arg(&before).arg(&after);
        for table in &table_views {
            table.add_to(&mut launch);
        }
        // SAFETY: the adapter checks each buffer, and the output is new. It plans its own grid.
        unsafe { launch.launch(LaunchConfig::for_num_elems(1)) }.w()?;
        Ok(CudaStorage::wrap_cuda_slice(out, device.clone()))
    }
}

/// One of the [`Tables`], as a kernel's argument.
enum TableView<'a> {
    Absent,
    F32(CudaView<'a, f32>),
    U32(CudaView<'a, u32>),
    I32(CudaView<'a, i32>),
}

impl<'a> TableView<'a> {
    fn of(table: Option<(&'a Storage, &Layout)>) -> Result<Self> {
        let Some((Storage::Cuda(storage), layout)) = table else { return Ok(Self::Absent) };
        let start = layout.start_offset();
        Ok(match storage.dtype() {
            DType::F32 => Self::F32(storage.as_cuda_slice()?.slice(start..)),
            DType::U32 => Self::U32(storage.as_cuda_slice()?.slice(start..)),
            _ => Self::I32(storage.as_cuda_slice()?.slice(start..)),
        })
    }

    fn add_to<'launch>(&'launch self, launch: &mut LaunchArgs<'launch>) {
        match self {
            Self::Absent => launch.arg(&0usize),
            Self::F32(view) => launch.arg(view),
            Self::U32(view) => launch.arg(view),
            Self::I32(view) => launch.arg(view),
        };
    }
}
