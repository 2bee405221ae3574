//! Multiplies a few rows by a matrix, at the speed of reading the matrix.
//!
//! [`matvec`] multiplies batches of matrices, and [`matvec_routed`] picks a matrix for each row by [`Routes`]. Both
//! let a [`Strategy`] check the operands and lay out the threads along the grid's x axis. The y axis goes over
//! independent products. The kernels are in `matvec.hip`. A single product of aligned rows, as in a linear layer, goes
//! to the fused product's kernel instead.

pub(crate) mod routes;
mod strategy;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use self::routes::CheckedRoutes;
use self::strategy::{MatrixAxes, Strategy};
use crate::__fused::{Product, WeightKind};
use crate::kernel::{BLOCK, MAX_GRID_Y, Source, grid, source_file};
use crate::layout::PerAxis;
use crate::walk::{Axes, Axis};
use crate::{Layout, Routes, Tensor, TensorMut, ensure, invalid, map};

static SOURCE: Source = Source::new(source_file!("matvec.hip"), &[routes::HEADER]);

/// How many of the `m` rows of `x` share a *pass*, which is one reading of the matrix. A single row gets a leaner
/// kernel of its own.
fn rows_per_pass(m: usize) -> usize {
    if m > 1 { 4 } else { 1 }
}

/// Whether a tensor can be read along an axis in whole, aligned packs of `width` elements, a power of two. A pack is
/// what one vector load moves.
pub(crate) fn is_packable_along(tensor: &Tensor, axis: usize, width: usize) -> bool {
    // For a power of two, this mask tests for a multiple of `width`.
    let is_multiple = |number: usize| number & (width - 1) == 0;
    let allows_packs = |(number, (len, stride)): (usize, (usize, isize))| {
        // A step along any other axis must keep packs aligned. An axis of length 1 takes no step.
        if number == axis { stride == 1 && is_multiple(len) } else { len == 1 || is_multiple(stride.unsigned_abs()) }
    };
    tensor.is_aligned(width) && tensor.layout().axes().enumerate().all(allows_packs)
}

/// Writes the result of a product with `k = 0`, whose empty operands a kernel could not point at.
pub(crate) fn fill_with_zeros(stream: &Arc<HipStream>, out: &mut TensorMut) -> Result<()> {
    map(stream, &0.into(), &[], &mut out.as_integers_mut())
}

/// The matrix product `out = x·w`, for an `x` of one or a few rows. With more than about 8,
/// [`matmul`](crate::Multiplier::matmul) is faster.
///
/// The shapes are `[.., m, k]`, `[.., k, n]` and `[.., m, n]`, and the leading axes of `x` and `w`
/// are broadcast to those of `out`. All hold `f16`, `bf16` or `f32`, and sums are in `f32`. Any
/// strides will do, and `w` may be dense along either axis at full speed.
///
/// ```
/// use redroc_ops::{Layout, Tensor, TensorMut};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let x = stream.clone_htod(&[1.0f32, 10.0])?;
/// let w = stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
/// let mut y = stream.alloc_zeros::<f32>(3)?;
/// let x = Tensor::new(&x, Layout::contiguous(&[1, 2])?)?;
/// let w = Tensor::new(&w, Layout::contiguous(&[2, 3])?)?;
/// redroc_ops::matvec(&stream, &x, &w, &mut TensorMut::new(&mut y, Layout::contiguous(&[1, 3])?)?)?;
/// assert_eq!(stream.clone_dtoh(&y)?, [41.0, 52.0, 63.0]);
/// # Ok::<(), redroc::Error>(())
/// ```
///
/// # Errors
///
/// Fails unless the three tensors hold the same one of `f16`, `bf16` and `f32` and have such shapes, or as [any
/// operation](crate#errors) can.
pub fn matvec(stream: &Arc<HipStream>, x: &Tensor, w: &Tensor, out: &mut TensorMut) -> Result<()> {
    let MatrixAxes { rows: m, columns: n, .. } = MatrixAxes::of("matvec", "out", out.inner())?;
    let batch = &out.shape()[..out.shape().len() - 2];
    let rows_per_pass = rows_per_pass(m);
    let passes = m.div_ceil(rows_per_pass);
    let products = batch.iter().product::<usize>() * passes;
    let Strategy { method, plan, vector_width, tiles, index_type } =
        Strategy::choose("matvec", x, w, out.inner(), products)?;

    let batched = |matrix: [usize; 2]| batch.iter().copied().chain(matrix).collect::<PerAxis<_>>();
    let x_strides = x.layout().broadcast_strides(&batched([m, plan.k]))?;
    let w_strides = w.layout().broadcast_strides(&batched([plan.k, n]))?;
    ensure!(plan.m == m, "matvec: `x` has {} rows, but `out` has {m}", plan.m);
    if out.layout().is_empty() {
        return Ok(());
    }
    if plan.k == 0 {
        return fill_with_zeros(stream, out);
    }

    if batch.iter().all(|&len| len == 1)
        && let Some(product) = single_product(x, w, out.inner())
    {
        let launch = product.launch(stream);
        let arguments = [launch.words(), &x.pointer(), &w.pointer(), &out.inner().pointer()];
        // SAFETY: the launch has the tensors' own lengths and strides, and packs are aligned.
        return unsafe { launch.kernel(stream)?.launch(stream, launch.config(), &arguments) };
    }

    // The walk has a step for each pass of each product. Its operands are `x`, `w`, `out` and the first row's number.
    let out = out.inner();
    let batch_axes = (0..batch.len()).map(|axis| Axis {
        len: batch[axis],
        strides: [x_strides[axis], w_strides[axis], out.layout().strides()[axis], 0],
    });
    let row_axis = Axis { len: m, strides: [plan.x_stride_m, 0, plan.out_stride_m, 1] };
    let pass_axis = Axis { len: passes, strides: row_axis.strides_times(rows_per_pass) };
    let axes = Axes::merged(batch_axes.chain([pass_axis]));
    let walk = axes.walk();

    let dtype = x.dtype();
    let name = format_args!("matvec<{method}, {dtype}, {index_type}, {vector_width}, {rows_per_pass}>");
    let kernel = SOURCE.kernel(stream, name)?;
    let config = grid(tiles, walk.count().min(MAX_GRID_Y), BLOCK);
    axes.for_each_launch(|[x_offset, w_offset, out_offset, _]| {
        let x = x.pointer_at(x_offset);
        let w = w.pointer_at(w_offset);
        let out = out.pointer_at(out_offset);
        // SAFETY: the plan and the walk have the tensors' own lengths and strides, and packs are aligned.
        unsafe { kernel.launch(stream, config, &[&plan, &walk, &x, &w, &out]) }
    })
}

/// The product of one pair of matrices, for the kernel that stages `x` in shared memory. That is the faster kernel, but
/// it needs both `x` and `w` to be aligned packs along k. The operands have been checked, and are not empty.
fn single_product(x: &Tensor, w: &Tensor, out: &Tensor) -> Option<Product<'static>> {
    let matrix = |tensor: &Tensor<'_>| {
        let first = tensor.shape().len() - 2;
        let layout = tensor.layout();
        Layout::new(&layout.shape()[first..], &layout.strides()[first..], layout.offset()).ok()
    };
    let x = x.with_layout(matrix(x)?);
    let w = w.with_layout(matrix(w)?);
    let out = out.with_layout(matrix(out)?);

    let dtype = w.dtype();
    let has_short_axes = x.shape().iter().chain(out.shape()).all(|&len| len < 1 << 31);
    if !has_short_axes || !is_packable_along(&w, 0, dtype.max_vector_width()) {
        return None;
    }
    let row_bytes = usize::try_from(w.layout().effective_stride(1)).ok()? * dtype.size();
    let product = Product::plain(WeightKind::Dense(dtype), &x, w.pointer().address(), row_bytes, &out);
    Product::can_stage(&product.input).then_some(product)
}

/// A mixture of experts: each row of `out` is a row of `x` times the matrix that [`Routes`] picks from `w`.
///
/// The shapes are `[rows, k]`, `[experts, k, n]` and `[rows·share, n]`. The rest is as for [`matvec`].
///
/// # Errors
///
/// Fails unless the three tensors hold the same one of `f16`, `bf16` and `f32` and have such shapes, with `k` and
/// `experts` above 0. Also fails if the routes are [invalid](Routes#requirements), or as [any operation](crate#errors)
/// can.
pub fn matvec_routed(
    stream: &Arc<HipStream>,
    x: &Tensor,
    w: &Tensor,
    routes: Routes,
    out: &mut TensorMut,
) -> Result<()> {
    let out = out.inner();
    // The pattern `1..` demands that k, and the number of experts, are above 0.
    let (&[x_rows, (1..)], &[experts @ (1..), _, _], &[out_rows, _]) = (x.shape(), w.shape(), out.shape()) else {
        return Err(invalid(format_args!(
            "matvec_routed: the shapes must be [rows, k], [experts, k, n] and [rows·share, n] with k and experts \
             above 0, not {:?}, {:?} and {:?}",
            x.shape(),
            w.shape(),
            out.shape()
        )));
    };
    let Strategy { method, plan, vector_width, tiles, index_type } =
        Strategy::choose("matvec_routed", x, w, out, out_rows)?;
    let CheckedRoutes { counts, chosen, order, scales } = routes.check("matvec_routed", experts, x_rows, out_rows)?;
    if out.layout().is_empty() {
        return Ok(());
    }

    let dtype = x.dtype();
    let kernel =
        SOURCE.kernel(stream, format_args!("matvec_routed<{method}, {dtype}, {index_type}, {vector_width}>"))?;
    let config = grid(tiles, out_rows.min(MAX_GRID_Y), BLOCK);
    // `chosen` points to each output row's expert, and `order` and `scales` to the optional lists of `Routes`, or null.
    let expert_stride = w.layout().strides()[0];
    // SAFETY: the plan has the tensors' own lengths and strides, packs are aligned, and the kernel checks each index.
    unsafe {
        kernel.launch_reporting(
            stream,
            config,
            &[&plan, &counts, &expert_stride, &x.pointer(), &w.pointer(), &out.pointer(), &chosen, &order, &scales],
            &routes::OUT_OF_RANGE,
        )
    }
}
