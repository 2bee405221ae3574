//! Elementwise operations on tensors. Every one is an [`Expr`], run by the one kernel template in `map.hip`.
//!
//! [`run`] plans a launch in four steps. It broadcasts the inputs and merges the axes. It picks the widest vector
//! access that all operands allow, which moves a *pack* of up to 16 bytes. It gives each thread several packs, along an
//! axis on which an input is broadcast if there is one, so that the input is read once for all of them. Last, it names
//! the instantiation, with the expression as a C++ type.

mod expr;

use std::fmt;
use std::sync::Arc;

use bytemuck::NoUninit;
pub use expr::Expr;
use redroc::Result;
use redroc::hip::HipStream;
use smallvec::{SmallVec, smallvec};

use crate::dtype::PACK_BYTES;
use crate::kernel::{Argument, Source, linear_grid, source_file};
use crate::layout::PerAxis;
use crate::tensor::Pointer;
use crate::walk::{Axes, Axis, UnrolledAxis, Walk, index_type};
use crate::{Tensor, TensorMut, ensure};

static SOURCE: Source = Source::new(source_file!("map.hip"), &[]);

/// With the output and the position on the unrolled axis, these make the 9 `OPERANDS` of `map.hip`.
/// The limit is a choice, not the hardware's: each input adds a stride for every axis to the argument of every launch.
const MAX_INPUTS: usize = 7;
/// The operands of a walk: the output, then the inputs, and last the position on the unrolled axis.
const OPERANDS: usize = MAX_INPUTS + 2;

/// Packs per thread in the usual case.
const SHORT_UNROLL: usize = 2;
/// Packs per thread where an input is broadcast along the unrolled axis, or where a pack is one element.
const LONG_UNROLL: usize = 8;
/// With more inputs than this, [`LONG_UNROLL`] full packs of each would not fit in registers.
/// A full pack takes 4 registers, so three inputs take 3 × 8 × 4 = 96.
const MAX_INPUTS_FOR_LONG_UNROLL: usize = 3;

/// A value for the output, and then one for each input.
type PerOperand<T> = SmallVec<[T; OPERANDS]>;

/// The kernel's first argument. `map.hip` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    walk: Walk<OPERANDS>,
    unrolled: UnrolledAxis<OPERANDS>,
    constants: [u64; expr::MAX_CONSTANTS],
    tail_start: u64,
    tail_len: u32,
    splat_inputs: u32,
}

/// Computes an expression for each element of `out`, in one kernel.
///
/// The inputs are broadcast to `out`'s shape, and may differ in type. The result is converted to
/// `out`'s type as by Rust's `as`.
///
/// # Errors
///
/// Fails if an input cannot be broadcast to `out`'s shape, if the expression is
/// [invalid for these operands](Expr#limits), or as [any operation](crate#errors) can.
pub fn map(stream: &Arc<HipStream>, expr: &Expr, inputs: &[&Tensor], out: &mut TensorMut) -> Result<()> {
    let mut operands: PerOperand<&Tensor> = smallvec![out.inner()];
    operands.extend_from_slice(inputs);
    run(stream, expr, &operands)
}

/// Like [`map`], in place: input 0 is the target's own element, and `others` are inputs 1 and on.
///
/// # Errors
///
/// Fails as [`map`] does. The target counts as one of the inputs.
pub fn update(stream: &Arc<HipStream>, expr: &Expr, others: &[&Tensor], target: &mut TensorMut) -> Result<()> {
    // The target is both the output and input 0.
    let mut operands: PerOperand<&Tensor> = smallvec![target.inner(), target.inner()];
    operands.extend_from_slice(others);
    run(stream, expr, &operands)
}

/// Plans and launches the kernel. The first operand is the output, and the others are the inputs.
fn run(stream: &Arc<HipStream>, expr: &Expr, operands: &[&Tensor]) -> Result<()> {
    let out = operands[0];
    let inputs = operands.len() - 1;
    ensure!(inputs <= MAX_INPUTS, "an expression may have {MAX_INPUTS} inputs, not {inputs}");
    // Arithmetic is done in the widest float among the operands, at least `f32`, or in an integer that holds them all.
    let compute_type = out.dtype().promote_all(operands.iter().map(|operand| operand.dtype()));
    let constants = expr.check_and_encode_constants(inputs, compute_type)?;
    let axes = broadcast_axes(operands)?;
    if out.layout().is_empty() {
        return Ok(());
    }

    let index_type = index_type(axes.max_offset());
    let vector_width = vector_width(&axes, operands);
    let inner = axes.inner();
    // The tail is the elements after the last whole pack.
    let tail_len = inner.len % vector_width;
    let tail_start = inner.len - tail_len;
    // A mask with bit k set if input k, which is operand k + 1, is a splat: it is broadcast along the inner axis, so
    // one element fills its pack.
    let splat_inputs = (0..inputs).filter(|input| inner.strides[input + 1] == 0).map(|input| 1 << input).sum();

    let axes = axes.packed(vector_width);
    let reuse_axis = axis_that_reuses_an_input(&axes, inputs);
    let unroll = if reuse_axis.is_some() || vector_width == 1 { LONG_UNROLL } else { SHORT_UNROLL };
    let (axes, unrolled) = axes.unrolled(reuse_axis, unroll);
    let walk = axes.walk();

    let expression = expr.type_name();
    let types = fmt::from_fn(|f| operands.iter().try_for_each(|operand| write!(f, ", {}", operand.dtype())));
    let name = format_args!("map<{expression}, {compute_type}, {index_type}, {vector_width}, {unroll}{types}>");
    let kernel = SOURCE.kernel(stream, name)?;
    // With no whole pack, the tail still needs a workgroup.
    let config = linear_grid(walk.count().max(1));

    // One launch walks up to six axes, and the host loops over any others. A launch that would start past the end of
    // the unrolled axis is skipped.
    axes.for_each_launch(|offsets| {
        let Some(unrolled) = unrolled.for_launch_at(offsets) else { return Ok(()) };
        let plan =
            Plan { walk, unrolled, constants, tail_start: tail_start as u64, tail_len: tail_len as u32, splat_inputs };
        let pointers: PerOperand<Pointer> =
            operands.iter().zip(offsets).map(|(operand, offset)| operand.pointer_at(offset)).collect();
        let mut arguments: PerOperand<&dyn Argument> = smallvec![&plan as &dyn Argument];
        arguments.extend(pointers.iter().map(|pointer| pointer as &dyn Argument));
        // SAFETY: the walk has each operand's own strides, and packs are whole and aligned.
        unsafe { kernel.launch(stream, config, &arguments) }
    })
}

/// The operands' axes, with each input broadcast to the output's shape, in the order of the output's memory.
fn broadcast_axes(operands: &[&Tensor]) -> Result<Axes<OPERANDS>> {
    let out = operands[0];
    let shape = out.shape();
    // A short cut for the usual case, in which the host's time per launch matters most.
    if operands.iter().all(|operand| operand.shape() == shape && operand.layout().is_contiguous()) {
        return Ok(Axes::merged([Axis { len: out.layout().len(), strides: [1; OPERANDS] }]));
    }

    let mut axes: PerAxis<_> = shape.iter().map(|&len| Axis { len, strides: [0; OPERANDS] }).collect();
    for (number, operand) in operands.iter().enumerate() {
        let strides = operand.layout().broadcast_strides(shape)?;
        for (axis, stride) in axes.iter_mut().zip(strides) {
            axis.strides[number] = stride;
        }
    }
    Ok(Axes::sorted(axes))
}

/// The elements per access: a full pack of the largest type if every operand allows that, and otherwise 1.
fn vector_width(axes: &Axes<OPERANDS>, operands: &[&Tensor]) -> usize {
    let width = operands.iter().map(|operand| operand.dtype().max_vector_width()).fold(PACK_BYTES, usize::min);
    let inner = axes.inner();

    // The kernel handles elements after the last whole pack only if there is a single axis.
    if axes.rank() > 1 && !inner.len.is_multiple_of(width) {
        return 1;
    }
    let allows_packs = |(number, operand): (usize, &&Tensor)| {
        let is_splat = inner.strides[number] == 0;
        is_splat || (axes.is_packable(number, width) && operand.is_aligned(width))
    };
    if operands.iter().enumerate().all(allows_packs) { width } else { 1 }
}

/// An axis along which some input is broadcast. Unrolling along it reads that input once for all of a thread's steps.
fn axis_that_reuses_an_input(axes: &Axes<OPERANDS>, inputs: usize) -> Option<usize> {
    if inputs > MAX_INPUTS_FOR_LONG_UNROLL || axes.rank() == 1 {
        return None;
    }
    (1..=inputs).find_map(|operand| axes.broadcast_axis(operand, LONG_UNROLL))
}
