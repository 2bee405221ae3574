//! Launches flash attention, after a survey of its masks.

use std::f64::consts::LOG2_E;
use std::fmt;
use std::sync::Arc;

use bytemuck::{NoUninit, Pod, Zeroable};
use redroc::Result;
use redroc::hip::{HipStream, LaunchConfig};

use super::blocking::Blocking;
use super::extras::ExtrasPlan;
use super::{Flash, MAX_MASKS, MaskEffect, NAME};
use crate::kernel::{BLOCK, Fault, MAX_GRID_Y, Source, SourceFile, grid, source_file};
use crate::matrix::MAX_LEN;
use crate::matrix::cores::{Cores, Gpu};
use crate::matrix::packed::{Packed, Packing};
use crate::matvec::is_packable_along;
use crate::tensor::Pointer;
use crate::walk::Divisor;
use crate::workspace::Workspace;
use crate::{DType, Layout, Tensor, TensorMut, ensure};

const MASKS: SourceFile = source_file!("masks.h");
static FLASH: Source = Source::new(source_file!("flash.hip"), &[MASKS, source_file!("extras.h")]);
static SURVEY: Source = Source::new(source_file!("survey.hip"), &[MASKS]);
static BAD_SEQUENCE: Fault =
    Fault::new("attention: a sequence ended before its start or past the last row, or had a page that does not exist");

/// The axis of the queries or keys. Those before it go over the heads.
const ROW_AXIS: usize = 3;
const LAST_AXIS: usize = 4;
/// The jobs whose workgroups start together. Their keys and values should fit in the second-level cache.
const JOBS_TOGETHER: usize = 32;
/// The kernel finds a row within a block by 32 bits of bytes.
const MAX_ROW_STRIDE: usize = 1 << 21;
/// With fewer queries, a widened copy of the keys and values costs more than it saves.
const MIN_QUERIES_TO_WIDEN: usize = 32;
/// With no more blocks of keys than this, a survey of the masks would cost more than it can save.
const MAX_UNSURVEYED_BLOCKS: usize = 2;
/// No weight is more than 2 to this power times that of its reference. `flash.hip` has the same number.
const SLACK: u32 = 8;

/// `masks.h` describes these three structs.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct HeadStrides([i64; 4]);

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct MaskPlan {
    strides: HeadStrides,
    key_stride: i64,
    replacement: u64,
    factor: f32,
    padding: u32,
}

#[repr(C)]
#[derive(Clone, Copy, NoUninit, Zeroable)]
struct Plan {
    head_lengths: [Divisor; 2],
    heads: Divisor,
    qkv: [HeadStrides; 3],
    out: HeadStrides,
    out_column_stride: i64,
    masks: [MaskPlan; MAX_MASKS],
    table: HeadStrides,
    queries: u32,
    keys: u32,
    value_width: u32,
    jobs: u32,
    slices: u32,
    window: [u32; 2],
    scale: f32,
    cap: f32,
    headroom: f32,
    nothing_seen: f32,
    extras: ExtrasPlan,
    padding: u32,
}

impl HeadStrides {
    fn of(layout: &Layout) -> Self {
        Self(std::array::from_fn(|axis| layout.effective_stride(axis) as i64))
    }
}

impl MaskPlan {
    fn new(mask: &Tensor, effect: MaskEffect) -> Self {
        let (replacement, factor) = match effect {
            MaskEffect::Add { factor } => (0, factor),
            MaskEffect::Hide => (0, 1.0),
            MaskEffect::Replace { score, factor, .. } => (score.0 as u64, factor),
        };
        Self {
            strides: HeadStrides::of(mask.layout()),
            key_stride: mask.layout().effective_stride(LAST_AXIS) as i64,
            replacement,
            factor: (factor * LOG2_E) as f32,
            padding: 0,
        }
    }
}

impl Flash<'_> {
    /// Enqueues the kernels.
    ///
    /// # Errors
    ///
    /// If there are too many heads or blocks to count, or as [any operation](crate#errors) can.
    ///
    /// # Safety
    ///
    /// The tensors must be as the fields describe them, with lengths that agree with each other and with `out`, and
    /// that the kernel [takes](Self::takes). `out` holds one of the three floats.
    pub unsafe fn run(&self, stream: &Arc<HipStream>, out: &mut TensorMut) -> Result<()> {
        let [q, k, v] = &self.qkv;
        let heads: usize = out.shape()[..ROW_AXIS].iter().product();
        let queries = q.shape()[ROW_AXIS];
        let sequences = self.sequences.as_ref().map_or(1, |[starts, _]| starts.layout().len() - 1);
        if out.layout().is_empty() || sequences == 0 {
            return Ok(());
        }

        let gpu = Gpu::of(stream);
        let dtype = self.factor_type(gpu);
        let widths = [k, v].map(|tensor| tensor.shape()[LAST_AXIS]);
        let typical_queries = queries.div_ceil(sequences);
        let mut blocking = Blocking::choose(gpu, dtype, widths, heads * sequences, typical_queries);
        if let Some(pages) = self.extras.pages {
            blocking.fit_in_page(pages.len);
        }
        let jobs = heads * sequences * blocking.slices;
        ensure!(jobs <= 2 * MAX_LEN, "{NAME}: {sequences} sequences of {heads} heads are too many");

        // With no keys, nothing of theirs is read, and any pointer will do.
        let [k, v] = [k, v].map(|tensor| if tensor.layout().is_empty() { q } else { tensor });
        let pack = |tensor, row_len: usize| {
            Packed::new(
                stream,
                tensor,
                Packing { row_len, max_row_stride: MAX_ROW_STRIDE, ..Packing::of(tensor, dtype) },
            )
        };
        let value_width = (blocking.slices * blocking.slice_width).max(v.shape()[LAST_AXIS].next_multiple_of(16));
        let packed = [pack(q, blocking.key_width)?, pack(k, blocking.key_width)?, pack(v, value_width)?];
        let qkv = [packed[0].tensor()?, packed[1].tensor()?, packed[2].tensor()?];

        let out = out.inner();
        let mut plan = Plan { jobs: jobs as u32, slices: blocking.slices as u32, ..self.plan(&qkv, out) };
        let table = self.survey(stream, blocking, &mut plan)?;

        let is_packed = is_packable_along(out, LAST_AXIS, 8);
        let is_capped = self.scoring.cap.is_some();
        let name = format_args!(
            "flash_attention<{blocking}, {}, {is_packed}, {is_capped}, {}, {}>",
            out.dtype(),
            self.mask_types(),
            self.extras.cpp_type()
        );
        let kernel = FLASH.kernel(stream, name)?;

        // A workgroup loops over the blocks of a sequence that is over twice as long as the average.
        let query_blocks = queries.min(2 * typical_queries).div_ceil(blocking.queries());
        let together = jobs.min(JOBS_TOGETHER).max(jobs.div_ceil(MAX_GRID_Y));
        let config = LaunchConfig {
            grid_dim: (together as u32, query_blocks.min(MAX_GRID_Y) as u32, jobs.div_ceil(together) as u32),
            block_dim: (blocking.threads() as u32, 1, 1),
            shared_mem_bytes: blocking.lds_bytes() as u32,
        };
        let [q, k, v] = qkv.each_ref().map(Tensor::pointer);
        let [first_mask, second_mask] = self.mask_pointers();
        let [query_starts, key_starts] =
            self.sequences.as_ref().map_or([Pointer::NULL; 2], |lists| lists.each_ref().map(Tensor::pointer));
        let table = Workspace::pointer_or_null(table.as_ref());
        let out = out.pointer();
        let [slopes, pages, spans] = self.extras.pointers();
        let arguments: [&dyn crate::kernel::Argument; 13] = [
            &plan,
            &q,
            &k,
            &v,
            &out,
            &first_mask,
            &second_mask,
            &table,
            &query_starts,
            &key_starts,
            &slopes,
            &pages,
            &spans,
        ];
        // SAFETY: the plan has the tensors' own lengths and strides, rows are aligned and padded, and the kernel checks
        // each sequence and page. Without sequences it raises no report.
        unsafe {
            match self.sequences {
                Some(_) => kernel.launch_reporting(stream, config, &arguments, &BAD_SEQUENCE),
                None => kernel.launch_with_unused_report(stream, config, &arguments),
            }
        }
    }

    /// The type that the operands are multiplied in.
    fn factor_type(&self, gpu: Gpu) -> DType {
        let q = &self.qkv[0];
        match (q.dtype(), gpu.cores) {
            // With no instruction for `bf16`, each wave would widen every key again.
            (DType::BF16, Cores::None) if q.shape()[ROW_AXIS] >= MIN_QUERIES_TO_WIDEN => DType::F32,
            (DType::F32, cores) if self.may_round && cores != Cores::None => DType::BF16,
            (dtype, _) => dtype,
        }
    }

    fn plan(&self, qkv: &[Tensor; 3], out: &Tensor) -> Plan {
        let shape = out.shape();
        let keys = self.qkv[1].shape()[ROW_AXIS];
        let mut masks = [MaskPlan::zeroed(); MAX_MASKS];
        for (plan, (mask, effect)) in masks.iter_mut().zip(&self.masks) {
            *plan = MaskPlan::new(mask, *effect);
        }
        // With a total of the weights below 1, no sum overflows unless the result does. Values of f16 are too small for
        // that, and their weights have no range to spare.
        let most_keys = keys.max(self.extras.paged_keys());
        let headroom = if qkv[2].dtype() == DType::F16 { 0 } else { SLACK + most_keys.next_power_of_two().ilog2() };
        let scale = self.scoring.scale * if self.scoring.cap.is_some() { 1.0 } else { LOG2_E };
        Plan {
            head_lengths: [shape[1], shape[2]].map(Divisor::new),
            heads: Divisor::new(shape[..ROW_AXIS].iter().product()),
            qkv: qkv.each_ref().map(|tensor| HeadStrides::of(tensor.layout())),
            out: HeadStrides::of(out.layout()),
            out_column_stride: out.layout().effective_stride(LAST_AXIS) as i64,
            masks,
            queries: shape[ROW_AXIS] as u32,
            keys: keys as u32,
            value_width: shape[LAST_AXIS] as u32,
            window: self.window.map(|count| count.min(MAX_LEN) as u32),
            scale: scale as f32,
            cap: (self.scoring.cap.unwrap_or(0.0) * LOG2_E).clamp(f32::MIN.into(), f32::MAX.into()) as f32,
            headroom: headroom as f32,
            nothing_seen: self.nothing_seen,
            extras: self.extras.plan(keys),
            ..Plan::zeroed()
        }
    }

    /// Makes the table of blocks if that is worth it, and adds its strides to the plan.
    fn survey(&self, stream: &Arc<HipStream>, blocking: Blocking, plan: &mut Plan) -> Result<Option<Workspace>> {
        let key_blocks = (plan.keys as usize).div_ceil(blocking.keys());
        if self.masks.is_empty() || key_blocks <= MAX_UNSURVEYED_BLOCKS {
            return Ok(None);
        }
        // Along an axis on which no mask changes, one entry serves for all.
        let distinct = |axis: usize, len: usize| {
            if self.masks.iter().all(|(mask, _)| mask.layout().effective_stride(axis) == 0) { 1 } else { len }
        };
        let [outer, middle, inner, queries] = std::array::from_fn(|axis| distinct(axis, self.qkv[0].shape()[axis]));
        let layout = Layout::contiguous(&[outer, middle, inner, queries.div_ceil(blocking.queries()), key_blocks])?;
        let blocks = layout.len();
        if blocks > MAX_LEN {
            return Ok(None);
        }
        let table = Workspace::new(stream, blocks, size_of::<u32>())?;

        let name = format_args!("survey_masks<{}, {}, {}>", blocking.queries(), blocking.keys(), self.mask_types());
        let kernel = SURVEY.kernel(stream, name)?;
        let own_plan = Plan { head_lengths: [middle, inner].map(Divisor::new), queries: queries as u32, ..*plan };
        let [first, second] = self.mask_pointers();
        // SAFETY: the plan has the masks' own strides and no more than their lengths, and the table has every block.
        unsafe {
            kernel.launch(
                stream,
                grid(blocks, 1, BLOCK),
                &[&own_plan, &first, &second, &(blocks as u32), &table.pointer()],
            )
        }?;
        plan.table = HeadStrides::of(&layout);
        Ok(Some(table))
    }

    fn mask_pointers(&self) -> [Pointer<'_>; MAX_MASKS] {
        let pointer = |(mask, _): &(_, _)| if Tensor::layout(mask).is_empty() { Pointer::NULL } else { mask.pointer() };
        std::array::from_fn(|number| self.masks.get(number).map_or(Pointer::NULL, pointer))
    }

    /// The C++ types of both masks.
    fn mask_types(&self) -> impl fmt::Display {
        let mask_type = move |number: usize| {
            fmt::from_fn(move |f| {
                let Some((mask, effect)) = self.masks.get(number) else { return f.write_str("NoMask") };
                let dtype = mask.dtype();
                let is_per_query = mask.layout().effective_stride(ROW_AXIS) != 0;
                match effect {
                    MaskEffect::Add { .. } => write!(f, "Added<{dtype}, {is_per_query}>"),
                    MaskEffect::Hide => write!(f, "Replacing<{dtype}, {is_per_query}, false, void>"),
                    MaskEffect::Replace { where_set, dtype: score_type, .. } => {
                        write!(f, "Replacing<{dtype}, {is_per_query}, {where_set}, {score_type}>")
                    }
                }
            })
        };
        fmt::from_fn(move |f| write!(f, "{}, {}", mask_type(0), mask_type(1)))
    }
}
