//! Products of a few rows with a matrix, whose speed is that of reading the matrix.

pub(crate) mod routes;

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::layout::PerAxis;
use crate::walk::{Axes, Axis, index_type};
use crate::{DType, Routes, Tensor, TensorMut, ensure, fill, invalid};

static SOURCE: Source = Source::new(source_file!("matvec.hip"), &[routes::HEADER]);

/// How many rows share one reading of the matrix, if there are several.
pub(crate) const ROWS: usize = 4;
/// The most blocks along a grid's y.
pub(crate) const MAX_SPLITS: usize = 65535;
/// With fewer blocks than this, a large GPU would have idle parts.
const ENOUGH_BLOCKS: usize = 256;

/// See `matvec.hip`.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    m: usize,
    k: usize,
    n: usize,
    x: [isize; 2],
    w: [isize; 2],
    out: [isize; 2],
    shift: usize,
}

/// How a product is spread over threads.
struct Method {
    name: &'static str,
    plan: Plan,
    width: usize,
    tiles: usize,
    index: DType,
}

/// The lengths and strides of the last two axes.
pub(crate) fn matrix(operation: &str, name: &str, tensor: &Tensor) -> Result<([usize; 2], [isize; 2])> {
    let last = tensor.shape().last_chunk().copied().zip(tensor.layout().strides().last_chunk().copied());
    last.ok_or_else(|| {
        invalid(format_args!("{operation}: `{name}` has the shape {:?}, not a matrix's", tensor.shape()))
    })
}

/// Whether each run along an axis is dense, and made of aligned packs.
pub(crate) fn is_packed(tensor: &Tensor, axis: usize, width: usize) -> bool {
    let suits = |(place, (len, stride)): (usize, (usize, isize))| match place == axis {
        true => stride == 1 && len & (width - 1) == 0,
        false => len == 1 || stride.unsigned_abs() & (width - 1) == 0,
    };
    tensor.is_aligned(width) && tensor.layout().axes().enumerate().all(suits)
}

/// Writes sums of no terms. Empty operands have no places for a kernel to point at.
pub(crate) fn clear(stream: &Arc<HipStream>, out: &Tensor) -> Result<()> {
    let out = &mut TensorMut(out.bits());
    if out.0.dtype() == DType::I16 { fill(stream, 0i16, out) } else { fill(stream, 0i32, out) }
}

impl Method {
    /// Checks the types, and the axes that are summed over and kept. `products` will run at once.
    fn choose(operation: &str, x: &Tensor, w: &Tensor, out: &Tensor, products: usize) -> Result<Self> {
        let dtype = x.dtype();
        ensure!(
            matches!(dtype, DType::F16 | DType::BF16 | DType::F32) && w.dtype() == dtype && out.dtype() == dtype,
            "{operation}: `x`, `w` and `out` must all hold f16, bf16 or f32, not {dtype}, {} and {}",
            w.dtype(),
            out.dtype()
        );
        let ([m, k], x_strides) = matrix(operation, "x", x)?;
        let ([depth, n], w_strides) = matrix(operation, "w", w)?;
        let ([_, columns], out_strides) = matrix(operation, "out", out)?;
        ensure!(
            depth == k && columns == n,
            "{operation}: the shapes {:?} and {:?} have no product of the shape {:?}",
            x.shape(),
            w.shape(),
            out.shape()
        );
        let pack = dtype.per_pack();
        let last = |tensor: &Tensor| tensor.shape().len() - 1;
        let is_few = |tiles: usize| tiles.saturating_mul(products) < ENOUGH_BLOCKS;
        let along_k = n == 1 || k > 1 && w_strides[0].unsigned_abs() <= w_strides[1].unsigned_abs();
        let (name, width, neighbours, tiles) = if along_k {
            let width = if is_packed(x, last(x), pack) && is_packed(w, last(w) - 1, pack) { pack } else { 1 };
            // Each thread has four loads in flight, unless that would split a cache line or leave few blocks.
            let widest = (k / width).clamp(1, BLOCK).next_power_of_two();
            let mut group = (k / width / 4).clamp(widest.min(8), widest).next_power_of_two();
            while group < widest && is_few(n.div_ceil(BLOCK / group)) {
                group *= 2;
            }
            ("Dots", width, group, n.div_ceil(BLOCK / group))
        } else {
            let width = if is_packed(w, last(w), pack) { pack } else { 1 };
            let mut across = (n / width).clamp(1, 32).next_power_of_two();
            // Neighbours read at least 32 bytes, and every thread should have a row.
            while across * width > 2 * pack && BLOCK / across < k && is_few((n / width).div_ceil(across)) {
                across /= 2;
            }
            ("Columns", width, across, (n / width).div_ceil(across))
        };
        let shift = neighbours.ilog2() as usize;
        let reach = [x, w, out].iter().map(|tensor| tensor.layout().buffer_len().max(tensor.layout().len())).max();
        let plan = Plan { m, k, n, x: x_strides, w: w_strides, out: out_strides, shift };
        Ok(Self { name, plan, width, tiles, index: index_type(reach.unwrap_or(0)) })
    }
}

/// The matrix product `out = x·w`, for an `x` of one or a few rows. With more than about 8, rocBLAS is faster.
///
/// The shapes are `[.., m, k]`, `[.., k, n]` and `[.., m, n]`, and the leading axes of `x` and `w`
/// are broadcast to those of `out`. All hold `f16`, `bf16` or `f32`, and sums are in `f32`. Any
/// strides will do, and `w` may be dense along either axis at full speed.
///
/// ```
/// use redroc_ops::{Layout, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let (x, w) = (stream.clone_htod(&[1.0f32, 10.0])?, stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?);
/// let mut y = stream.alloc_zeros::<f32>(3)?;
/// let (x, w) = (Tensor::new(&x, Layout::contiguous(&[1, 2])?)?, Tensor::new(&w, Layout::contiguous(&[2, 3])?)?);
/// redroc_ops::matvec(&stream, &x, &w, &mut TensorMut::new(&mut y, Layout::contiguous(&[1, 3])?)?)?;
/// assert_eq!(stream.clone_dtoh(&y)?, [41.0, 52.0, 63.0]);
/// # Ok::<(), redroc::Error>(())
/// ```
pub fn matvec(stream: &Arc<HipStream>, x: &Tensor, w: &Tensor, out: &mut TensorMut) -> Result<()> {
    let out = &out.0;
    let ([m, n], _) = matrix("matvec", "out", out)?;
    let batch = &out.shape()[..out.shape().len() - 2];
    let rows = if m > 1 { ROWS } else { 1 };
    let products = batch.iter().product::<usize>() * m.div_ceil(rows);
    let Method { name, plan, width, tiles, index } = Method::choose("matvec", x, w, out, products)?;
    let x_strides = x.layout().broadcast_strides(&batch.iter().copied().chain([m, plan.k]).collect::<PerAxis<_>>())?;
    let w_strides = w.layout().broadcast_strides(&batch.iter().copied().chain([plan.k, n]).collect::<PerAxis<_>>())?;
    ensure!(plan.m == m, "matvec: `x` has {} rows, but `out` has {m}", plan.m);
    if out.layout().is_empty() {
        return Ok(());
    }
    if plan.k == 0 {
        return clear(stream, out);
    }

    let outer = batch
        .iter()
        .enumerate()
        .map(|(axis, &len)| Axis { len, strides: [x_strides[axis], w_strides[axis], out.layout().strides()[axis], 0] });
    let strides = [plan.x[0], 0, plan.out[0], 1].map(|stride| stride.wrapping_mul(rows as isize));
    let axes = Axes::merged(outer.chain([Axis { len: m.div_ceil(rows), strides }]));
    let walk = axes.walk();
    let dtype = x.dtype();
    let kernel = SOURCE.kernel(stream, format_args!("matvec<{name}, {dtype}, {index}, {width}, {rows}>"))?;
    let config = grid(tiles, MAX_SPLITS.min(walk.count as usize), BLOCK);
    axes.for_each_outer(|[from, weights, to, _]| {
        let x = x.pointer_at(from);
        let w = w.pointer_at(weights);
        let out = out.pointer_at(to);
        // SAFETY: the plan and the walk have the tensors' own lengths and strides, and packs are aligned.
        unsafe { kernel.launch(stream, config, &[&plan, &walk, &x, &w, &out]) }
    })
}

/// A mixture of experts: each row of `out` is a row of `x` times the matrix that [`Routes`] picks from `w`.
///
/// The shapes are `[rows, k]`, `[experts, k, n]` and `[rows·share, n]`. The rest is as for [`matvec`].
pub fn matvec_routed(
    stream: &Arc<HipStream>,
    x: &Tensor,
    w: &Tensor,
    routes: Routes,
    out: &mut TensorMut,
) -> Result<()> {
    let out = &out.0;
    let (&[inputs, (1..)], &[experts @ (1..), _, _], &[slots, _]) = (x.shape(), w.shape(), out.shape()) else {
        return Err(invalid(format_args!(
            "matvec_routed: the shapes must be [rows, k], [experts, k, n] and [rows·share, n] with k and experts \
             above 0, not {:?}, {:?} and {:?}",
            x.shape(),
            w.shape(),
            out.shape()
        )));
    };
    let Method { name, plan, width, tiles, index } = Method::choose("matvec_routed", x, w, out, slots)?;
    let (counts, [chosen, order, scales]) = routes.check("matvec_routed", experts, inputs, slots)?;
    if out.layout().is_empty() {
        return Ok(());
    }
    let kernel = SOURCE.kernel(stream, format_args!("matvec_routed<{name}, {}, {index}, {width}>", x.dtype()))?;
    let config = grid(tiles, slots.min(MAX_SPLITS), BLOCK);
    let between = w.layout().strides()[0];
    // SAFETY: the plan has the tensors' own lengths and strides, packs are aligned, and the kernel checks each index.
    unsafe {
        kernel.launch_reporting(
            stream,
            config,
            &[&plan, &counts, &between, &x.pointer(), &w.pointer(), &out.pointer(), &chosen, &order, &scales],
            &routes::OUT_OF_RANGE,
        )
    }
}
