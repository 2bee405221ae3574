//! Checks the operands of a matrix product `out = x·w` with few rows, and lays out the threads for it.
//!
//! `x` is m×k, `w` is k×n and `out` is m×n. Neighbouring threads must read neighbouring elements of `w`, so there are
//! two methods in `matvec.hip`. `Dots` is for a `w` that is *densest* (has its smaller stride) along k, and `Columns`
//! for one that is densest along n.

use bytemuck::NoUninit;
use redroc::Result;

use super::is_packable_along;
use crate::kernel::BLOCK;
use crate::walk::index_type;
use crate::{DType, Tensor, ensure, invalid};

/// With fewer workgroups than this, a large GPU would have idle parts.
/// The number is a round figure, of the order of the multiprocessors on such a GPU. It affects only the speed.
const ENOUGH_WORKGROUPS: usize = 256;
/// The loads that a thread of `Dots` has in flight.
/// It is `U` of `Dots` in `matvec.hip`.
const DOTS_UNROLL: usize = 4;
/// A smaller group of `Dots` would split a cache line. Eight vector loads, or *packs*, of 16 bytes are one line of 128.
const MIN_DOTS_GROUP: usize = 8;
/// A workgroup of `Columns` is at most one warp wide, since its threads exchange sums by shuffles within 32 lanes.
const MAX_COLUMNS_WIDTH: usize = 32;

/// The kernels' first argument. `matvec.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
pub(super) struct Plan {
    pub m: usize,
    pub k: usize,
    n: usize,
    pub x_stride_m: isize,
    x_stride_k: isize,
    w_stride_k: isize,
    w_stride_n: isize,
    pub out_stride_m: isize,
    out_stride_n: isize,
    neighbours_shift: usize,
}

/// The last two axes of a tensor.
pub(super) struct MatrixAxes {
    pub rows: usize,
    pub columns: usize,
    row_stride: isize,
    column_stride: isize,
}

impl MatrixAxes {
    /// Fails if the operand `name` has fewer than two axes.
    pub fn of(operation: &str, name: &str, tensor: &Tensor) -> Result<Self> {
        let shape = tensor.shape();
        match (shape, tensor.layout().strides()) {
            (&[.., rows, columns], &[.., row_stride, column_stride]) => {
                Ok(Self { rows, columns, row_stride, column_stride })
            }
            _ => Err(invalid(format_args!("{operation}: `{name}` has the shape {shape:?}, not a matrix's"))),
        }
    }
}

/// How a product is spread over threads.
pub(super) struct Strategy {
    /// The name of the method in `matvec.hip`.
    pub method: &'static str,
    pub plan: Plan,
    pub vector_width: usize,
    /// The workgroups that one product needs. Each computes a *tile*, which is some of the columns.
    pub tiles: usize,
    pub index_type: DType,
}

impl Strategy {
    /// Checks the types, and the lengths k and n. The launch will run `products` such products side by side.
    pub fn choose(operation: &str, x: &Tensor, w: &Tensor, out: &Tensor, products: usize) -> Result<Self> {
        let dtype = x.dtype();
        ensure!(
            matches!(dtype, DType::F16 | DType::BF16 | DType::F32) && w.dtype() == dtype && out.dtype() == dtype,
            "{operation}: `x`, `w` and `out` must all hold f16, bf16 or f32, not {dtype}, {} and {}",
            w.dtype(),
            out.dtype()
        );
        let x_axes = MatrixAxes::of(operation, "x", x)?;
        let w_axes = MatrixAxes::of(operation, "w", w)?;
        let out_axes = MatrixAxes::of(operation, "out", out)?;
        let k = x_axes.columns;
        let n = w_axes.columns;
        ensure!(
            w_axes.rows == k && out_axes.columns == n,
            "{operation}: the shapes {:?} and {:?} have no product of the shape {:?}",
            x.shape(),
            w.shape(),
            out.shape()
        );

        let densest_along_k = w_axes.row_stride.unsigned_abs() <= w_axes.column_stride.unsigned_abs();
        // An axis of length 1 has no neighbouring elements, so its stride says nothing, and the threads lie along the
        // other axis: along k (`Dots`) if n is 1, and otherwise along n (`Columns`) if k is 1.
        let threads = if n == 1 || (k > 1 && densest_along_k) {
            ThreadLayout::for_dots(x, w, k, n, products)
        } else {
            ThreadLayout::for_columns(w, k, n, products)
        };

        let plan = Plan {
            m: x_axes.rows,
            k,
            n,
            x_stride_m: x_axes.row_stride,
            x_stride_k: x_axes.column_stride,
            w_stride_k: w_axes.row_stride,
            w_stride_n: w_axes.column_stride,
            out_stride_m: out_axes.row_stride,
            out_stride_n: out_axes.column_stride,
            neighbours_shift: threads.neighbours.ilog2() as usize,
        };
        // A broadcast tensor may have more elements than its buffer.
        let extents = [x, w, out].map(|tensor| tensor.layout().buffer_len().max(tensor.layout().len()));
        let index_type = index_type(extents.into_iter().fold(0, usize::max));
        let ThreadLayout { method, vector_width, tiles, .. } = threads;
        Ok(Self { method, plan, vector_width, tiles, index_type })
    }
}

/// The part of a [`Strategy`] that depends on the method.
struct ThreadLayout {
    method: &'static str,
    vector_width: usize,
    /// How many consecutive threads lie along the densest axis of `w`.
    neighbours: usize,
    tiles: usize,
}

impl ThreadLayout {
    /// A group of threads shares each column of `w`.
    fn for_dots(x: &Tensor, w: &Tensor, k: usize, n: usize, products: usize) -> Self {
        let max_width = x.dtype().max_vector_width();
        let can_pack = is_packable_along(x, x.shape().len() - 1, max_width)
            && is_packable_along(w, w.shape().len() - 2, max_width);
        let vector_width = if can_pack { max_width } else { 1 };
        let packs = k / vector_width;
        let tiles = |group: usize| n.div_ceil(BLOCK / group);

        // Each thread has its full number of loads in flight, unless that would leave too few workgroups.
        // `group` is the number of threads that share a column. A larger group leaves fewer columns to each workgroup,
        // and so makes more workgroups.
        let max_group = packs.clamp(1, BLOCK).next_power_of_two();
        let min_group = max_group.min(MIN_DOTS_GROUP);
        let mut group = (packs / DOTS_UNROLL).clamp(min_group, max_group).next_power_of_two();
        while group < max_group && leaves_gpu_idle(tiles(group), products) {
            group *= 2;
        }
        Self { method: "Dots", vector_width, neighbours: group, tiles: tiles(group) }
    }

    /// A workgroup is a rectangle of threads, each of which goes down a pack of columns of `w`.
    fn for_columns(w: &Tensor, k: usize, n: usize, products: usize) -> Self {
        let max_width = w.dtype().max_vector_width();
        let vector_width = if is_packable_along(w, w.shape().len() - 1, max_width) { max_width } else { 1 };
        let packs = n / vector_width;
        let tiles = |width: usize| packs.div_ceil(width);

        // Narrower workgroups are more numerous. But neighbours must read at least 32 bytes (two full packs) together,
        // and every thread should have a row.
        let can_narrow = |width: usize| width * vector_width > 2 * max_width && BLOCK / width < k;
        let mut width = packs.clamp(1, MAX_COLUMNS_WIDTH).next_power_of_two();
        while can_narrow(width) && leaves_gpu_idle(tiles(width), products) {
            width /= 2;
        }
        Self { method: "Columns", vector_width, neighbours: width, tiles: tiles(width) }
    }
}

fn leaves_gpu_idle(tiles: usize, products: usize) -> bool {
    tiles.saturating_mul(products) < ENOUGH_WORKGROUPS
}
