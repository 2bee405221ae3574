//! Emulates a GPU's copy engine, which moves memory without a kernel.
//!
//! HIP uses it for larger copies, and a kernel of its own for smaller ones. Each of HIP's calls to HSA, the runtime
//! beneath it, becomes a [`Transfer`], whose bounds are checked at once, so that a bad copy fails in the caller's
//! thread. An asynchronous transfer then waits on the engine's thread until its dependencies reach zero. Those are HSA
//! *signals*: counters that earlier work decrements when it ends. It then runs, and decrements its own completion
//! signal.

use std::sync::Arc;

use crate::agent::Agent;
use crate::ffi::{CArray, Out, Result, Status, report};
use crate::memory::{self, Allocation, Origin};
use crate::signal::{Condition, JobThread, Signal};
use crate::{check, clock};

static ENGINE: JobThread = JobThread::new("redroc copies");

/// `hsa_pitched_ptr_t`: a three-dimensional array of bytes.
#[repr(C)]
#[derive(Clone, Copy)]
struct PitchedPointer {
    base: u64,
    /// The bytes from the start of one row to the next.
    row_pitch: u64,
    /// The bytes from the start of one slice of rows to the next.
    slice_pitch: u64,
}

impl PitchedPointer {
    fn single_row(base: u64) -> Self {
        Self { base, row_pitch: 0, slice_pitch: 0 }
    }

    /// The address of byte `x` in row `y` of slice `z`.
    fn address(self, x: u64, y: u64, z: u64) -> u64 {
        let row_offset = y.wrapping_mul(self.row_pitch);
        let slice_offset = z.wrapping_mul(self.slice_pitch);
        self.base.wrapping_add(x).wrapping_add(row_offset).wrapping_add(slice_offset)
    }

    /// The part of this array that starts at a position.
    fn starting_at(self, [x, y, z]: [u32; 3]) -> Self {
        Self { base: self.address(x.into(), y.into(), z.into()), ..self }
    }
}

/// The size of the box that a transfer copies.
#[derive(Clone, Copy)]
struct Extent {
    row_bytes: u64,
    rows: u64,
    slices: u64,
}

/// The source or the destination of a transfer.
struct Endpoint {
    array: PitchedPointer,
    /// Keeps the memory mapped until the copy is done. There is none for memory whose bounds were not checked.
    allocation: Option<Arc<Allocation>>,
}

impl Endpoint {
    /// Fails if the box starts at null or in freed memory, or runs past the end of its allocation.
    fn checked(array: PitchedPointer, extent: Extent) -> Result<Self> {
        let start = array.base;
        // The address just past the last row of the last slice.
        let end = array.address(extent.row_bytes, extent.rows.saturating_sub(1), extent.slices.saturating_sub(1));

        // The bounds of the program's own memory are unknown here, even if part of it is pinned or mapped.
        let has_known_bounds = |found: &Arc<Allocation>| !matches!(found.origin, Origin::Locked | Origin::Mapped(_));
        match memory::find(start).filter(has_known_bounds) {
            Some(allocation) if end > allocation.range.end || end < start => {
                report(format_args!("a copy runs from {start:#x} to {end:#x}; {}", memory::describe(end)));
                Err(Status::INVALID_ARGUMENT)
            }
            None if memory::was_freed(start) => {
                report(format_args!("a copy uses {start:#x}; {}", memory::describe(start)));
                Err(Status::INVALID_ARGUMENT)
            }
            None if start == 0 => Err(Status::INVALID_ARGUMENT),
            allocation => Ok(Self { array, allocation }),
        }
    }
}

/// A copy of a box of bytes, which has been checked against the allocations at both ends.
struct Transfer {
    destination: Endpoint,
    source: Endpoint,
    extent: Extent,
}

impl Transfer {
    fn new(to: PitchedPointer, from: PitchedPointer, extent: Extent) -> Result<Self> {
        Ok(Self { destination: Endpoint::checked(to, extent)?, source: Endpoint::checked(from, extent)?, extent })
    }

    fn linear(to: u64, from: u64, len: u64) -> Result<Self> {
        let extent = Extent { row_bytes: len, rows: 1, slices: 1 };
        Self::new(PitchedPointer::single_row(to), PitchedPointer::single_row(from), extent)
    }

    /// Copies the bytes, on this thread.
    ///
    /// Under `cargo redroc --check`, GPU memory has a *shadow* that records which bits are initialised, and that is
    /// copied too. Host memory has none, so uninitialised data that reaches it is reported at once.
    fn run(&self) {
        let destination = self.destination.allocation.as_deref();
        let source = self.source.allocation.as_deref();
        let len = self.extent.row_bytes as usize;

        let mut first_uninitialised = None;
        for slice in 0..self.extent.slices {
            for row in 0..self.extent.rows {
                let to = self.destination.array.address(0, row, slice);
                let from = self.source.array.address(0, row, slice);
                // This gives the source address of the first uninitialised byte, but only if the destination has no
                // shadow.
                let uninitialised = memory::copy_shadow(destination, to, source, from, len);
                first_uninitialised = first_uninitialised.or(uninitialised);
                // SAFETY: the emulator's allocations were checked and are held. HIP answers for any other memory.
                unsafe { (to as *mut u8).copy_from(from as *const u8, len) };
            }
        }

        if let Some(address) = first_uninitialised {
            check::report_uninitialised_download(address);
        }
    }

    /// Has the engine's thread run the transfer once all its dependencies are complete.
    fn submit(self, dependencies: &[Signal], completion: Signal) -> Result {
        let conditions = dependencies.iter().copied().map(Condition::completed).collect();
        ENGINE.add(conditions, move || {
            clock::random_delay();
            let start_time = clock::now();
            self.run();
            // Releases the allocations before anyone can see the copy as done.
            drop(self);
            completion.complete(start_time);
        })
    }
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_memory_copy(to: u64, from: u64, len: u64) {
        Transfer::linear(to, from, len)?.run();
        Ok(())
    }

    fn hsa_amd_memory_async_copy(
        to: u64, _to_agent: Agent, from: u64, _from_agent: Agent, len: u64,
        dependency_count: u32, dependencies: CArray<Signal>, completion: Signal,
    ) {
        Transfer::linear(to, from, len)?.submit(dependencies.as_slice(dependency_count as usize), completion)
    }

    fn hsa_amd_memory_async_copy_on_engine(
        to: u64, _to_agent: Agent, from: u64, _from_agent: Agent, len: u64,
        dependency_count: u32, dependencies: CArray<Signal>, completion: Signal, _engine: u32, _force_engine: bool,
    ) {
        Transfer::linear(to, from, len)?.submit(dependencies.as_slice(dependency_count as usize), completion)
    }

    fn hsa_amd_memory_async_copy_rect(
        to: &PitchedPointer, to_offset: &[u32; 3], from: &PitchedPointer, from_offset: &[u32; 3], size: &[u32; 3],
        _agent: Agent, _direction: u32, dependency_count: u32, dependencies: CArray<Signal>, completion: Signal,
    ) {
        let extent = Extent { row_bytes: size[0].into(), rows: size[1].into(), slices: size[2].into() };
        let transfer = Transfer::new(to.starting_at(*to_offset), from.starting_at(*from_offset), extent)?;
        transfer.submit(dependencies.as_slice(dependency_count as usize), completion)
    }

    // Each GPU claims two engines. Both are always free, and neither is preferred, since one thread serves all.
    fn hsa_amd_memory_copy_engine_status(_to_agent: Agent, _from_agent: Agent, free_engine_mask: Out<u32>) {
        free_engine_mask.set(0b11)
    }

    fn hsa_amd_memory_get_preferred_copy_engine(_to_agent: Agent, _from_agent: Agent, engine_mask: Out<u32>) {
        engine_mask.set(0)
    }
}
