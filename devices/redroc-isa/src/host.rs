//! What an emulated kernel needs from the world outside it.
//!
//! The caller of [`Runner::run`](crate::Runner::run) implements [`Host`]. Through it, the interpreter learns which
//! addresses a kernel may use, reads the clock, reports findings, and asks whether to stop.
//!
//! Flat addresses below the two *apertures* are host addresses. Each aperture is a range of 4 GiB, in which the low
//! 32 bits of an address are an offset into shared or scratch memory.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::fault::Fault;

/// Where flat addresses reach a workgroup's shared memory. No host address is this high.
pub const SHARED_APERTURE: u64 = 1 << 57;
/// Where flat addresses reach a thread's scratch memory.
pub const PRIVATE_APERTURE: u64 = 1 << 58;

/// Host memory that kernels may use.
#[derive(Clone)]
pub struct Region {
    /// Its addresses, which are the same for host and device.
    pub range: Range<u64>,
    /// For the optional checker of races, overruns and uninitialised data, the address of the region's *shadow*: as
    /// many bytes again, in which a bit is set if the same bit of the region is initialised. A region without a shadow
    /// is host memory, which counts as initialised.
    pub shadow: Option<u64>,
    /// Keeps the memory mapped while a kernel uses it, even if the program frees it.
    pub owner: Arc<dyn Any + Send + Sync>,
}

/// The machine around the GPU.
///
/// # Safety
///
/// A region's range and its shadow must be readable and writable while its owner lives.
pub unsafe trait Host: Sync {
    /// The region that holds `address`, or `None` if kernels may not use that address.
    fn region(&self, address: u64) -> Option<Region>;
    /// A kernel changed an HSA signal, a value in memory that host threads wait on, and asks the host to wake them.
    fn interrupt(&self);
    /// A steady clock that ticks at 100 MHz.
    fn clock(&self) -> u64;
    /// Whether running kernels should be abandoned.
    fn cancelled(&self) -> bool;
    /// Whether the kernel has had all the time that it may take.
    fn overdue(&self) -> bool;
    /// Takes a mistake that the checker has found. The kernel goes on.
    fn finding(&self, finding: Fault);
}
