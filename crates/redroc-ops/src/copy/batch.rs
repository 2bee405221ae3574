//! Several small copies in one launch, over raw addresses.
//!
//! Only the `candle-kernels` stand-in uses this. It is outside the compatibility promise.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use redroc::Result;
use redroc::hip::{DeviceAddress, HipStream};

use crate::kernel::{BLOCK, Source, grid, source_file};
use crate::walk::Divisor;

static SOURCE: Source = Source::new(source_file!("batch.hip"), &[]);

const UNIT: usize = 16;
const MOST_COPIES: usize = 8;
/// A larger copy takes longer than its launch, and gains nothing here.
const MOST_BYTES: usize = 8 << 20;

/// Rows of bytes, a pitch apart.
#[derive(Clone, Copy, Debug)]
struct Rows {
    start: usize,
    end: usize,
    width: usize,
    pitch: usize,
}

impl Rows {
    fn meets(&self, range: &Range<usize>) -> bool {
        self.start < range.end && range.start < self.end
    }

    /// Whether they may share a byte. Different columns of one matrix do not.
    fn may_overlap(&self, other: &Self) -> bool {
        let (first, second) = if self.start <= other.start { (self, other) } else { (other, self) };
        let beside = |column: usize| column >= first.width && column + second.width <= first.pitch;
        let column = (second.start - first.start).checked_rem(first.pitch);
        self.meets(&(other.start..other.end)) && !(self.pitch == other.pitch && column.is_some_and(beside))
    }
}

/// One copy that can be part of a [`CopyBatch`].
#[derive(Clone, Copy, Debug)]
pub struct RowCopy {
    from: Rows,
    to: Rows,
    count: usize,
}

impl RowCopy {
    /// Takes each side's address and pitch, with sizes in bytes. `None` unless it is small, aligned and not empty.
    pub fn new(from: (DeviceAddress, usize), to: (DeviceAddress, usize), count: usize, width: usize) -> Option<Self> {
        let side = |(DeviceAddress(start), pitch): (DeviceAddress, usize)| {
            let end = pitch.checked_mul(count - 1)?.checked_add(start)?.checked_add(width)?;
            (start | pitch | width).is_multiple_of(UNIT).then_some(Rows { start, end, width, pitch })
        };
        count.checked_mul(width).filter(|bytes| (1..=MOST_BYTES).contains(bytes))?;
        Some(Self { from: side(from)?, to: side(to)?, count })
    }
}

/// A copy as the kernel takes it.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Plan {
    addresses: [u64; 2],
    width: Divisor,
    pitches: [u64; 2],
    count: u64,
}

/// Copies that have yet to be enqueued, and whose order does not matter.
#[derive(Debug, Default)]
pub struct CopyBatch(Vec<RowCopy>);

impl CopyBatch {
    /// Adds a copy, unless the batch is full or the copy must wait for one that it holds. An empty batch takes any.
    #[must_use]
    pub fn add(&mut self, new: RowCopy) -> bool {
        let clashes = |old: &RowCopy| {
            [(old.to, new.to), (old.to, new.from), (old.from, new.to)].iter().any(|(a, b)| a.may_overlap(b))
        };
        let fits = self.0.len() < MOST_COPIES && !self.0.iter().any(clashes);
        self.0.extend(fits.then_some(new));
        fits
    }

    /// Whether one of its copies reaches into a range of addresses.
    pub fn meets(&self, range: Range<usize>) -> bool {
        self.0.iter().any(|copy| copy.from.meets(&range) || copy.to.meets(&range))
    }

    /// Enqueues the copies, and leaves the batch empty even if that fails.
    ///
    /// # Safety
    ///
    /// Their rows must be live memory of the stream's GPU until they have run, and no other stream may use it meanwhile.
    pub unsafe fn launch(&mut self, stream: &Arc<HipStream>) -> Result<()> {
        let copies = self.0.len();
        let mut plans = [Plan::zeroed(); MOST_COPIES];
        let mut longest = 0;
        for (plan, RowCopy { from, to, count }) in plans.iter_mut().zip(self.0.drain(..)) {
            let width = to.width / UNIT;
            let pitches = [from, to].map(|rows| (rows.pitch / UNIT) as u64);
            let addresses = [from.start as u64, to.start as u64];
            *plan = Plan { addresses, width: Divisor::new(width), pitches, count: (count * width) as u64 };
            longest = longest.max(count * width);
        }
        let kernel = SOURCE.kernel(stream, format_args!("copy_rows<{MOST_COPIES}>"))?;
        // SAFETY: the caller's promise, and every access is aligned.
        unsafe { kernel.launch(stream, grid(longest.div_ceil(BLOCK), copies, BLOCK), &[&plans]) }
    }
}
