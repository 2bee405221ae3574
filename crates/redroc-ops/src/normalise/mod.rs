//! Softmax and the norms.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::lines::Lines;
use crate::tensor::{Pointer, Scratch};
use crate::walk::{Divisor, Walk, index_type};
use crate::{DType, Tensor, TensorMut, ensure};

static SOURCE: Source = Source::new(source_file!("normalise.hip"), &[]);

/// A block takes up to this many rows in turn, to read their weights once,
const MOST_TURNS: usize = 8;
/// as long as each multiprocessor still has this many blocks.
const BLOCKS_PER_MULTIPROCESSOR: usize = 8;

#[repr(u32)]
#[derive(Clone, Copy, NoUninit)]
enum Stage {
    Whole,
    Measure,
    Apply,
}

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    rows: Walk<2>,
    chunks: Divisor,
    length: u64,
    chunk: u64,
    tiles: u64,
    steps: [i64; 4],
    epsilon: f64,
    shift: u32,
    stage: Stage,
    inverse_length: f64,
    least_total: f64,
}

struct Job<'a> {
    /// The function's name, and the kernel's `Kind`.
    names: [&'static str; 2],
    axis: usize,
    /// The weight and the bias.
    factors: [Option<&'a Tensor<'a>>; 2],
    epsilon: f64,
}

/// `exp(x) / Σ exp(x)` along an axis, without overflow. `out` has the type and shape of `x`.
pub fn softmax(stream: &Arc<HipStream>, x: &Tensor, axis: usize, out: &mut TensorMut) -> Result<()> {
    Job { names: ["softmax", "Softmax"], axis, factors: [None; 2], epsilon: 0.0 }.run(stream, x, &out.0)
}

/// The logarithm of [`softmax`], without its underflow.
pub fn log_softmax(stream: &Arc<HipStream>, x: &Tensor, axis: usize, out: &mut TensorMut) -> Result<()> {
    Job { names: ["log_softmax", "LogSoftmax"], axis, factors: [None; 2], epsilon: 0.0 }.run(stream, x, &out.0)
}

/// `x / √(mean(x²) + epsilon) · weight` along the last axis, for rows of any scale.
///
/// `out` has the type and shape of `x`. The weight has that type, and one element for each of a row's.
pub fn rms_norm(
    stream: &Arc<HipStream>,
    x: &Tensor,
    weight: Option<&Tensor>,
    epsilon: f64,
    out: &mut TensorMut,
) -> Result<()> {
    let axis = x.shape().len().saturating_sub(1);
    Job { names: ["rms_norm", "RmsNorm"], axis, factors: [weight, None], epsilon }.run(stream, x, &out.0)
}

/// `(x − mean) / √(variance + epsilon) · weight + bias` along the last axis, with shapes as in [`rms_norm`].
pub fn layer_norm(
    stream: &Arc<HipStream>,
    x: &Tensor,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    epsilon: f64,
    out: &mut TensorMut,
) -> Result<()> {
    let axis = x.shape().len().saturating_sub(1);
    Job { names: ["layer_norm", "LayerNorm"], axis, factors: [weight, bias], epsilon }.run(stream, x, &out.0)
}

impl Job<'_> {
    fn run(&self, stream: &Arc<HipStream>, x: &Tensor, out: &Tensor) -> Result<()> {
        let [operation, kind] = self.names;
        let dtype = x.dtype();
        let length = x.layout().axis_len(self.axis)?;
        ensure!(dtype.is_float(), "{operation} needs floats, but `x` holds {dtype}");
        out.expect(operation, "out", dtype, x.shape())?;
        for (name, factor) in ["weight", "bias"].into_iter().zip(self.factors) {
            factor.map_or(Ok(()), |factor| factor.expect(operation, name, dtype, &[length]))?;
        }
        if x.layout().is_empty() {
            return Ok(());
        }

        let rows = Lines::new(self.axis, [x.layout(), out.layout()]).across;
        let operands =
            [Some((x, self.axis)), Some((out, self.axis)), self.factors[0].zip(Some(0)), self.factors[1].zip(Some(0))];
        let steps = operands.map(|operand| operand.map_or(1, |(tensor, axis)| tensor.layout().strides()[axis] as i64));
        let tensors = operands.iter().flatten().map(|&(tensor, _)| tensor);
        let widest = dtype.per_pack();
        let packs = steps == [1; 4]
            && length.is_multiple_of(widest)
            && tensors.clone().all(|tensor| tensor.is_aligned(widest))
            && rows
                .all()
                .iter()
                .all(|axis| axis.len == 1 || axis.strides.iter().all(|step| step % widest as isize == 0));
        let (width, held) = if packs { (widest, 4) } else { (1, 16) };
        let index = index_type(tensors.map(|tensor| tensor.layout().buffer_len()).fold(0, usize::max));
        let kernel = SOURCE.kernel(stream, format_args!("normalise<{kind}, {dtype}, {index}, {width}, {held}>"))?;

        let needed = length.div_ceil(width * held);
        // A norm needs registers for its factors too.
        let largest_group = if kind.ends_with("Norm") { 512 } else { 1024 };
        let group = if needed <= largest_group { needed.next_power_of_two() } else { BLOCK };
        let walk = rows.walk();
        let chunk = group * width * held;
        let threads = group.max(BLOCK / 2);
        let chunks = length.div_ceil(chunk);
        let pieces = walk.count as usize * chunks;
        let tiles = pieces.div_ceil(threads / group);
        let wanted = stream.context().properties().multiprocessors as usize * BLOCKS_PER_MULTIPROCESSOR;
        let turns = if chunks == 1 && self.factors[0].is_some() { (tiles / wanted).clamp(1, MOST_TURNS) } else { 1 };
        let config = grid(tiles.div_ceil(turns), 1, threads);
        // A mean square below this may have lost digits to underflow.
        let tiny = 2f64.powi(if dtype == DType::F64 { -800 } else { -100 });
        let plan = Plan {
            rows: walk,
            chunks: Divisor::new(chunks),
            length: length as u64,
            chunk: chunk as u64,
            tiles: tiles as u64,
            steps,
            epsilon: self.epsilon,
            inverse_length: 1.0 / length as f64,
            least_total: if self.epsilon < tiny { tiny * chunk as f64 } else { 0.0 },
            shift: group.ilog2(),
            stage: Stage::Whole,
        };
        let [weight, bias] = self.factors.map(|factor| factor.map_or(Pointer::NULL, Tensor::pointer));
        rows.for_each_outer(|[from, to]| {
            let x = x.pointer_at(from);
            let out = out.pointer_at(to);
            // SAFETY: the plan has the tensors' own strides, and packs are whole and aligned. Only the
            // stages of a long row use `measures`, which then has three numbers for each piece.
            let launch = |stage, measures: Pointer| unsafe {
                kernel.launch(stream, config, &[&Plan { stage, ..plan }, &x, &out, &weight, &bias, &measures])
            };
            if chunks == 1 {
                return launch(Stage::Whole, Pointer::NULL);
            }
            let merge = SOURCE.kernel(stream, format_args!("merge_chunks<{kind}, {}>", dtype.computed()))?;
            let measures = Scratch::new(stream, pieces, 3 * dtype.computed().size())?;
            launch(Stage::Measure, measures.pointer())?;
            // SAFETY: it uses the measures that were just written.
            unsafe { merge.launch(stream, grid(walk.count as usize, 1, BLOCK), &[&plan, &measures.pointer()]) }?;
            launch(Stage::Apply, measures.pointer())
        })
    }
}
