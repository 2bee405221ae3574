//! What a running kernel needs from the world outside it.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::Fault;

/// Where flat addresses reach a workgroup's shared memory. No host address is this high.
pub const SHARED_APERTURE: u64 = 1 << 57;
/// Where flat addresses reach a thread's scratch memory.
pub const PRIVATE_APERTURE: u64 = 1 << 58;

/// Host memory that kernels may use.
#[derive(Clone)]
pub struct Region {
    /// Its addresses, which are the same for host and device.
    pub range: Range<u64>,
    /// For the checker, the start of as many bytes again, whose bits are set where the region's are initialised.
    /// Memory without them is the host's to read and write.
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
    /// The region that holds an address.
    fn region(&self, address: u64) -> Option<Region>;
    /// A kernel changed a signal, and asks the host to look.
    fn interrupt(&self);
    /// A steady clock that ticks at 100 MHz.
    fn clock(&self) -> u64;
    /// Whether running kernels should be abandoned.
    fn cancelled(&self) -> bool;
    /// Whether the kernel has had all the time that it may take.
    fn overdue(&self) -> bool;
    /// The checker has found something, and the kernel goes on.
    fn finding(&self, finding: Fault);
}
