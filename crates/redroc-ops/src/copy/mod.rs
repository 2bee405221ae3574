//! Copies between any two layouts, and fills.

pub mod batch;

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::walk::{Axes, Axis, Divisor, Walk, index_type};
use crate::{Element, Expr, Tensor, TensorMut, ensure, map};

static SOURCE: Source = Source::new(source_file!("transpose.hip"), &[]);

/// Along a shorter axis, most of a tile would be idle.
const SHORTEST_TILED: usize = 16;

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    batches: Walk<2>,
    tiles_across: Divisor,
    tiles_down: Divisor,
    rows: u64,
    columns: u64,
    in_step: i64,
    out_step: i64,
    tiles: u64,
}

/// Sets every element of `out` to a value of its own type.
pub fn fill<T: Element>(stream: &Arc<HipStream>, value: T, out: &mut TensorMut) -> Result<()> {
    ensure!(out.0.dtype() == T::DTYPE, "fill: the value is {}, but `out` holds {}", T::DTYPE, out.0.dtype());
    let bits: Expr = match size_of::<T>() {
        1 => bytemuck::cast::<T, u8>(value).into(),
        2 => bytemuck::cast::<T, i16>(value).into(),
        4 => bytemuck::cast::<T, i32>(value).into(),
        _ => bytemuck::cast::<T, i64>(value).into(),
    };
    map(stream, &bits, &[], &mut TensorMut(out.0.bits()))
}

/// Copies `x`, broadcast to `out`'s shape. If their types differ, it converts as Rust's `as` does.
pub fn copy(stream: &Arc<HipStream>, x: &Tensor, out: &mut TensorMut) -> Result<()> {
    if x.dtype() != out.0.dtype() {
        return map(stream, &Expr::input(0), &[x], out);
    }
    let x = x.bits();
    let mut out = TensorMut(out.0.bits());
    let strides = x.layout().broadcast_strides(out.0.shape())?;
    let axes =
        Axes::sorted(out.0.layout().axes().zip(strides).map(|((len, to), from)| Axis { len, strides: [to, from] }));
    let is_dense = |axis: &Axis<2>, operand: usize| axis.strides[operand] == 1 && axis.len >= SHORTEST_TILED;
    match axes.all().iter().rposition(|axis| is_dense(axis, 1)) {
        Some(place) if place + 1 < axes.all().len() && is_dense(&axes.inner(), 0) && axes.count() > 0 => {
            transpose(stream, &axes, place, &x, &out.0)
        }
        _ => map(stream, &Expr::input(0), &[&x], &mut out),
    }
}

/// The output is dense along the inner axis, and the input along the one at `place`.
fn transpose(stream: &Arc<HipStream>, axes: &Axes<2>, place: usize, x: &Tensor, out: &Tensor) -> Result<()> {
    let all = axes.all();
    let dtype = x.dtype();
    let index = index_type(axes.reach());
    let rows = axes.inner();
    let columns = all[place];
    let others = all[..place].iter().chain(&all[place + 1..all.len() - 1]);
    let in_step = rows.strides[1];
    let out_step = columns.strides[0];
    let width = dtype.per_pack().min(8);
    let mut steps = others.clone().flat_map(|axis| axis.strides).chain([in_step, out_step]);
    let packs = [rows.len, columns.len].iter().all(|len| len.is_multiple_of(width))
        && steps.all(|step| step % width as isize == 0)
        && x.is_aligned(width)
        && out.is_aligned(width);
    let (kernel, size) = match packs {
        true => (SOURCE.kernel(stream, format_args!("transpose_packs<{dtype}, {index}, {width}>"))?, 16 * width),
        false => (SOURCE.kernel(stream, format_args!("transpose<{dtype}, {index}>"))?, 64),
    };

    let batches = Axes::merged(others.copied());
    let across = columns.len.div_ceil(size);
    let down = rows.len.div_ceil(size);
    let walk = batches.walk();
    let plan = Plan {
        batches: walk,
        tiles_across: Divisor::new(across),
        tiles_down: Divisor::new(down),
        rows: rows.len as u64,
        columns: columns.len as u64,
        in_step: in_step as i64,
        out_step: out_step as i64,
        tiles: walk.count * (across * down) as u64,
    };
    batches.for_each_outer(|[to, from]| {
        let config = grid(plan.tiles as usize, 1, BLOCK);
        // SAFETY: the plan has the tensors' own lengths and strides, and packs are whole and aligned.
        unsafe { kernel.launch(stream, config, &[&plan, &out.pointer_at(to), &x.pointer_at(from)]) }
    })
}
