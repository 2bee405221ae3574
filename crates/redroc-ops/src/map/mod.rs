//! Elementwise operations: every one is an [`Expr`], run by one kernel template.

mod expr;

use std::fmt;
use std::sync::Arc;

use bytemuck::NoUninit;
pub use expr::Expr;
use redroc::Result;
use redroc::hip::HipStream;
use smallvec::{SmallVec, smallvec};

use crate::kernel::{Argument, BLOCK, Source, grid, source_file};
use crate::layout::PerAxis;
use crate::tensor::Pointer;
use crate::walk::{Axes, Axis, Stack, Walk, index_type};
use crate::{Tensor, TensorMut, ensure};

static SOURCE: Source = Source::new(source_file!("map.hip"), &[source_file!("expr.h")]);

const MAX_INPUTS: usize = 7;
/// With the output, and the position in a stack.
const OPERANDS: usize = MAX_INPUTS + 2;
/// Packs per thread where an input repeats, or where a pack is one element.
const DEEP: usize = 8;
type Operands<T> = SmallVec<[T; OPERANDS]>;

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    walk: Walk<OPERANDS>,
    stack: Stack<OPERANDS>,
    constants: [u64; expr::MAX_CONSTANTS],
    tail_start: u64,
    tail: u32,
    repeated: u32,
}

/// Computes an expression for each element of `out`, in one kernel.
///
/// The inputs are broadcast to `out`'s shape, and may differ in type. The result is converted to
/// `out`'s type as by Rust's `as`.
pub fn map(stream: &Arc<HipStream>, expr: &Expr, inputs: &[&Tensor], out: &mut TensorMut) -> Result<()> {
    run(stream, expr, std::iter::once(&out.0).chain(inputs.iter().copied()).collect())
}

/// Like [`map`], in place: input 0 is the target's own element, and `others` are inputs 1 and on.
pub fn update(stream: &Arc<HipStream>, expr: &Expr, others: &[&Tensor], target: &mut TensorMut) -> Result<()> {
    run(stream, expr, [&target.0; 2].into_iter().chain(others.iter().copied()).collect())
}

/// With each operand broadcast to the first one's shape.
fn axes_of(operands: &[&Tensor]) -> Result<Axes<OPERANDS>> {
    let shape = operands[0].shape();
    // The usual case, in which the host's time per launch matters most.
    if operands.iter().all(|operand| operand.shape() == shape && operand.layout().is_contiguous()) {
        return Ok(Axes::merged([Axis { len: operands[0].layout().len(), strides: [1; OPERANDS] }]));
    }
    let mut axes: PerAxis<_> = shape.iter().map(|&len| Axis { len, strides: [0; OPERANDS] }).collect();
    for (place, operand) in operands.iter().enumerate() {
        let strides = operand.layout().broadcast_strides(shape)?;
        axes.iter_mut().zip(strides).for_each(|(axis, stride)| axis.strides[place] = stride);
    }
    Ok(Axes::sorted(axes))
}

/// The first operand is written.
fn run(stream: &Arc<HipStream>, expr: &Expr, operands: Operands<&Tensor>) -> Result<()> {
    let out = operands[0];
    let inputs = operands.len() - 1;
    ensure!(inputs <= MAX_INPUTS, "an expression may have {MAX_INPUTS} inputs, not {inputs}");
    let computed = operands.iter().fold(out.dtype(), |computed, operand| computed.promote(operand.dtype()));
    let constants = expr.constants(inputs, computed)?;
    let axes = axes_of(&operands)?;
    if out.layout().is_empty() {
        return Ok(());
    }

    let inner = axes.inner();
    let index = index_type(axes.reach());
    let widest = operands.iter().map(|operand| operand.dtype().per_pack()).fold(16, usize::min);
    let suits = |(place, operand): (usize, &&Tensor)| {
        inner.strides[place] == 0 || axes.is_packable(place, widest) && operand.is_aligned(widest)
    };
    let packs = (axes.all().len() == 1 || inner.len.is_multiple_of(widest)) && operands.iter().enumerate().all(suits);
    let width = if packs { widest } else { 1 };
    let repeated = (0..inputs).map(|input| u32::from(inner.strides[input + 1] == 0) << input).sum();
    let axes = axes.packed(width);
    // More inputs would not fit in registers at that depth.
    let repeating =
        (1..=inputs).filter(|_| inputs <= 3 && axes.all().len() > 1).find_map(|input| axes.repeating(input, DEEP));
    let depth = if repeating.is_some() || !packs { DEEP } else { 2 };
    let (axes, stack) = axes.stacked(repeating, depth);
    let walk = axes.walk();
    let tail = inner.len % width;

    let types = fmt::from_fn(|f| operands.iter().try_for_each(|operand| write!(f, ", {}", operand.dtype())));
    let name = format_args!("map<{}, {computed}, {index}, {width}, {depth}{types}>", expr.type_name());
    let kernel = SOURCE.kernel(stream, name)?;
    let config = grid((walk.count as usize).div_ceil(BLOCK).max(1), 1, BLOCK);
    axes.for_each_outer(|offsets| {
        let Some(stack) = stack.from(offsets) else { return Ok(()) };
        let plan = Plan { walk, stack, constants, tail_start: (inner.len - tail) as u64, tail: tail as u32, repeated };
        let pointers: Operands<Pointer> =
            operands.iter().zip(offsets).map(|(operand, at)| operand.pointer_at(at)).collect();
        let mut arguments: Operands<&dyn Argument> = smallvec![&plan as _];
        arguments.extend(pointers.iter().map(|pointer| pointer as _));
        // SAFETY: the walk has each operand's own strides, and packs are whole and aligned.
        unsafe { kernel.launch(stream, config, &arguments) }
    })
}
