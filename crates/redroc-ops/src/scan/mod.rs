//! Cumulative sums and their kin.

use std::sync::Arc;

use bytemuck::NoUninit;
use redroc::Result;
use redroc::hip::HipStream;

use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::lines::Lines;
use crate::tensor::{Pointer, Scratch};
use crate::walk::Walk;
use crate::{Layout, Tensor, TensorMut};

static SOURCE: Source = Source::new(source_file!("scan.hip"), &[("reducers.h", include_str!("../reduce/reducers.h"))]);

/// As in `scan.hip`.
const SHARE: usize = 8;
/// Lines are split, at the cost of reading them twice, until each multiprocessor has this many blocks,
const BLOCKS_PER_MULTIPROCESSOR: usize = 8;
/// or until a thread would take fewer shares than this.
const FEWEST_SHARES: usize = 2;

/// What [`scan`] accumulates. From a NaN on, every result is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scan {
    /// The sum so far. Integers wrap.
    Sum,
    /// The product so far. Integers wrap.
    Product,
    /// The lowest so far.
    Min,
    /// The highest so far.
    Max,
}

#[repr(C)]
#[derive(Clone, Copy, NoUninit)]
struct Plan {
    lines: Walk<2>,
    steps: [i64; 2],
    length: u64,
    chunk: u64,
    shift: u32,
    bits: u32,
}

/// Accumulates along an axis: each result covers its own element and all before it.
///
/// `out` has the shape of `x`. It computes in a type that suits both, as [`reduce`](crate::reduce())
/// does, and the same call on the same GPU always gives the same bits.
pub fn scan(stream: &Arc<HipStream>, kind: Scan, x: &Tensor, axis: usize, out: &mut TensorMut) -> Result<()> {
    let length = x.layout().axis_len(axis)?;
    let out = &out.0;
    out.expect("scan", "out", out.dtype(), x.shape())?;
    if x.layout().is_empty() {
        return Ok(());
    }
    let lines = Lines::new(axis, [x.layout(), out.layout()]);
    let input = x.dtype();
    let output = out.dtype();
    let index = lines.index_type();
    let computed = input.promote(output);
    let kernel =
        SOURCE.kernel(stream, format_args!("scan<{kind:?}<{computed}, {index}>, {index}, {input}, {output}>"))?;

    // Neighbouring threads go the way in which the input is densest.
    let walk = lines.across.walk();
    let inner = lines.across.inner();
    let by_columns = inner.len > 1 && inner.strides[0].unsigned_abs() < lines.along.strides[0].unsigned_abs();
    let most = if by_columns { BLOCK / inner.len.min(32).next_power_of_two() } else { BLOCK };
    let count = walk.count as usize;
    let along = length.div_ceil(SHARE).min(most).next_power_of_two();
    let tiles = count.div_ceil(BLOCK / along);
    let round = along * SHARE;
    let wanted = stream.context().properties().multiprocessors as usize * BLOCKS_PER_MULTIPROCESSOR;
    let splits = (wanted / tiles).min(length / (round * FEWEST_SHARES)).min(u16::MAX.into());
    // A few splits would not repay the second reading.
    let chunk = length.div_ceil(if splits < 4 { 1 } else { splits }).next_multiple_of(round);
    let splits = length.div_ceil(chunk);
    let plan = Plan {
        lines: walk,
        steps: lines.along.strides.map(|step| step as i64),
        length: length as u64,
        chunk: chunk as u64,
        shift: if by_columns { (BLOCK / along).ilog2() } else { 0 },
        bits: along.ilog2(),
    };

    lines.across.for_each_outer(|[from, to]| {
        let launch = |out: Pointer, totals: Pointer| {
            // SAFETY: the plan has the tensors' own strides. With splits, `totals` has one for each of each line.
            unsafe { kernel.launch(stream, grid(tiles, splits, BLOCK), &[&plan, &x.pointer_at(from), &out, &totals]) }
        };
        if splits == 1 {
            return launch(out.pointer_at(to), Pointer::NULL);
        }
        let layout = Layout::contiguous(&[count, splits])?;
        let room = || Scratch::new(stream, count * splits, computed.size());
        let totals = room()?;
        let mut scanned = room()?;
        launch(Pointer::NULL, totals.pointer())?;
        scan(stream, kind, &totals.tensor(computed, layout.clone())?, 1, &mut scanned.tensor_mut(computed, layout)?)?;
        launch(out.pointer_at(to), scanned.pointer())
    })
}
