//! Copies a tensor between any two layouts, or fills it with one value.
//!
//! Most copies are the elementwise expression "input 0", and a fill is a constant expression, so both go to [`map()`].
//! A copy whose input and output are dense (have a stride of 1) along different axes would then access one of them with
//! a large stride, and goes to the tiled kernels of [`transpose`] instead. [`batch`] is separate: it serves fusion.

pub mod batch;
mod transpose;

use std::sync::Arc;

use redroc::Result;
use redroc::hip::HipStream;

use crate::walk::{Axes, Axis};
use crate::{Element, Expr, Tensor, TensorMut, ensure, map};

/// Sets every element of `out` to a value of its own type.
///
/// # Errors
///
/// Fails if `out` does not hold `T`, or as [any operation](crate#errors) can.
pub fn fill<T: Element>(stream: &Arc<HipStream>, value: T, out: &mut TensorMut) -> Result<()> {
    ensure!(out.dtype() == T::DTYPE, "fill: the value is {}, but `out` holds {}", T::DTYPE, out.dtype());
    // As an integer, the value keeps its exact bits, and all types of one size share a kernel.
    let bits: Expr = match size_of::<T>() {
        1 => bytemuck::cast::<T, u8>(value).into(),
        2 => bytemuck::cast::<T, i16>(value).into(),
        4 => bytemuck::cast::<T, i32>(value).into(),
        _ => bytemuck::cast::<T, i64>(value).into(),
    };
    map(stream, &bits, &[], &mut out.as_integers_mut())
}

/// Copies `x`, broadcast to `out`'s shape. If their types differ, it converts as Rust's `as` does.
///
/// # Errors
///
/// Fails if `x` cannot be broadcast to `out`'s shape, or as [any operation](crate#errors) can.
pub fn copy(stream: &Arc<HipStream>, x: &Tensor, out: &mut TensorMut) -> Result<()> {
    if x.dtype() != out.dtype() {
        return map(stream, &Expr::input(0), &[x], out);
    }

    // With no conversion only the bits move, so both tensors are seen as integers of the elements' size.
    let x = x.as_integers();
    let mut out = out.as_integers_mut();
    let x_strides = x.layout().broadcast_strides(out.shape())?;
    let paired = out.layout().axes().zip(x_strides);
    // This orders the axes by the output's strides, largest first, and merges those that can be walked as one.
    let axes = Axes::sorted(paired.map(|((len, out_stride), x_stride)| Axis { len, strides: [out_stride, x_stride] }));
    match transpose::column_axis(&axes) {
        Some(column_axis) => transpose::run(stream, &axes, column_axis, &x, out.inner()),
        None => map(stream, &Expr::input(0), &[&x], &mut out),
    }
}
