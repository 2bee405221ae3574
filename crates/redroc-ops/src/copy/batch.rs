//! Makes several small copies between raw GPU addresses in one launch.
//!
//! A small copy costs more to launch than to run, and a concatenation makes one for each part. So `redroc-fusion`
//! collects [`RowCopy`]s in a [`CopyBatch`], and launches them together with the kernel in `batch.hip`. The copies of a
//! batch run in no particular order, so a batch refuses one that depends on another.
//!
//! Only that crate uses this module. It is outside the compatibility promise.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use redroc::Result;
use redroc::hip::{DeviceAddress, HipStream};

use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::walk::Divisor;

static SOURCE: Source = Source::new(source_file!("batch.hip"), &[]);

/// The bytes that one thread copies. Addresses, pitches and widths must be multiples of this.
const UNIT: usize = 16;
/// The most copies in one launch. Each takes a slot in the kernel's argument, whether it is used or not.
const MAX_COPIES: usize = 8;
/// A larger copy takes longer than its launch, and gains nothing from a batch.
const MAX_BYTES: usize = 8 << 20;

/// The source or the destination of a copy: rows of `width` bytes whose starts are `pitch` bytes apart.
#[derive(Clone, Copy, Debug)]
struct Rows {
    /// The address of the first row.
    start: usize,
    /// The address just past the last row.
    end: usize,
    width: usize,
    pitch: usize,
}

impl Rows {
    /// `count` rows, of which there must be at least one. `None` if they are not aligned, or their end overflows.
    fn new(DeviceAddress(start): DeviceAddress, pitch: usize, count: usize, width: usize) -> Option<Self> {
        // `UNIT` is a power of two, so the OR is a multiple of it only if all three are.
        if !(start | pitch | width).is_multiple_of(UNIT) {
            return None;
        }
        let last_row = pitch.checked_mul(count - 1)?.checked_add(start)?;
        Some(Self { start, end: last_row.checked_add(width)?, width, pitch })
    }

    /// Whether a range of addresses meets the rows or the gaps between them.
    fn meets(&self, range: &Range<usize>) -> bool {
        self.start < range.end && range.start < self.end
    }

    /// Whether the two may share a byte. The answer errs towards yes.
    fn may_overlap(&self, other: &Self) -> bool {
        self.meets(&(other.start..other.end)) && !self.interleaves_with(other)
    }

    /// Whether the two are different columns of one matrix, so that the rows of each lie in the other's gaps.
    fn interleaves_with(&self, other: &Self) -> bool {
        if self.pitch != other.pitch || self.pitch == 0 {
            return false;
        }
        let (first, second) = if self.start <= other.start { (self, other) } else { (other, self) };
        // Counted from the start of a row of `first`, a row of `second` must lie between that row's end and the next.
        let second_column = (second.start - first.start) % first.pitch;
        second_column >= first.width && second_column + second.width <= first.pitch
    }
}

/// A copy of evenly spaced rows of bytes, which can be part of a [`CopyBatch`].
#[derive(Clone, Copy, Debug)]
pub struct RowCopy {
    from: Rows,
    to: Rows,
    /// The number of rows.
    count: usize,
}

impl RowCopy {
    /// A copy of `count` rows of `width` bytes. `from` and `to` are each an address and a pitch: the bytes from one
    /// row's start to the next.
    ///
    /// Gives `None` if the copy is empty, too large to gain from a batch, or not aligned to 16 bytes.
    pub fn new(from: (DeviceAddress, usize), to: (DeviceAddress, usize), count: usize, width: usize) -> Option<Self> {
        let bytes = count.checked_mul(width)?;
        if bytes == 0 || bytes > MAX_BYTES {
            return None;
        }
        let rows = |(address, pitch)| Rows::new(address, pitch, count, width);
        Some(Self { from: rows(from)?, to: rows(to)?, count })
    }

    /// Whether the order of the two copies may matter: one writes what the other reads or writes.
    fn conflicts_with(&self, other: &Self) -> bool {
        self.to.may_overlap(&other.to) || self.to.may_overlap(&other.from) || self.from.may_overlap(&other.to)
    }

    fn plan(&self) -> Plan {
        let width = self.to.width / UNIT;
        Plan {
            from: self.from.start as u64,
            to: self.to.start as u64,
            width: Divisor::new(width),
            from_pitch: (self.from.pitch / UNIT) as u64,
            to_pitch: (self.to.pitch / UNIT) as u64,
            units: (self.count * width) as u64,
        }
    }
}

/// A copy as the kernel takes it, with sizes in [`UNIT`]s. It matches `RowCopy` in `batch.hip`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Plan {
    from: u64,
    to: u64,
    width: Divisor,
    from_pitch: u64,
    to_pitch: u64,
    units: u64,
}

/// Copies that have yet to be enqueued, and whose order does not matter.
#[derive(Debug, Default)]
pub struct CopyBatch {
    copies: Vec<RowCopy>,
}

impl CopyBatch {
    /// Adds a copy, and says whether it did. It does not if the batch is full, or if the new copy must wait for one
    /// in the batch. An empty batch takes any copy.
    #[must_use]
    pub fn add(&mut self, new: RowCopy) -> bool {
        if self.copies.len() == MAX_COPIES || self.copies.iter().any(|old| old.conflicts_with(&new)) {
            return false;
        }
        self.copies.push(new);
        true
    }

    /// Whether it has no copies.
    pub fn is_empty(&self) -> bool {
        self.copies.is_empty()
    }

    /// Enqueues the copies, and leaves the batch empty even if that fails.
    ///
    /// # Safety
    ///
    /// The copies' rows must be live memory of the stream's GPU until the copies have run, and no other stream may
    /// use that memory meanwhile.
    ///
    /// # Errors
    ///
    /// Fails if the kernel cannot be compiled, loaded or launched.
    pub unsafe fn launch(&mut self, stream: &Arc<HipStream>) -> Result<()> {
        let count = self.copies.len();
        let mut plans = [Plan::zeroed(); MAX_COPIES];
        let mut most_units = 0;
        for (plan, copy) in plans.iter_mut().zip(self.copies.drain(..)) {
            *plan = copy.plan();
            most_units = most_units.max(plan.units as usize);
        }

        // The grid has one row of workgroups for each copy, wide enough for one thread per unit of the largest copy.
        let kernel = SOURCE.kernel(stream, format_args!("copy_rows<{MAX_COPIES}>"))?;
        // SAFETY: the caller's promise, and every access is aligned.
        unsafe { kernel.launch(stream, grid(most_units.div_ceil(BLOCK), count, BLOCK), &[&plans]) }
    }
}
