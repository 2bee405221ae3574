//! A GPU's name, architecture and limits. A context reads them from HIP once, and launches are checked against them.

use super::call::c_text;
use super::target_machine;
use crate::{Arch, Result};

/// The fixed facts about one GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DeviceProperties {
    /// The product name.
    pub name: String,
    /// The architecture that code must be built for.
    pub arch: Arch,
    /// Bytes of device memory.
    pub total_memory: usize,
    /// HIP's count of multiprocessors. On RDNA each is two compute units.
    pub multiprocessors: u32,
    /// Lanes per wave: 32 or 64.
    pub warp_size: u32,
    /// The most threads in a block.
    pub max_threads_per_block: u32,
    /// The most threads along each axis of a block.
    pub max_block_dim: [u32; 3],
    /// The most blocks along each axis of a grid.
    pub max_grid_dim: [u32; 3],
    /// The most bytes of shared memory in a block, static and dynamic together.
    pub shared_memory_per_block: usize,
    /// Bytes of second-level cache.
    pub l2_cache_size: usize,
    /// The peak clock, in kilohertz.
    pub clock_khz: u32,
    /// Whether it shares the host's memory.
    pub integrated: bool,
    /// Its PCI address, such as `0000:03:00.0`.
    pub pci_address: String,
}

impl DeviceProperties {
    /// The properties of GPU 0, without the cost of opening a context.
    #[cfg(feature = "rtc")]
    pub(crate) fn of_first() -> Result<Self> {
        super::context::start_hip()?;
        Self::of(0)
    }

    /// Asks HIP about the GPU with this number.
    pub(super) fn of(device: i32) -> Result<Self> {
        // A macro, because HIP has two structs for the properties, with the same field names.
        macro_rules! convert {
            ($raw:ident) => {
                Ok(Self {
                    name: c_text(&$raw.name),
                    arch: c_text(&$raw.gcnArchName).parse()?,
                    total_memory: $raw.totalGlobalMem,
                    multiprocessors: target_machine::multiprocessors().unwrap_or($raw.multiProcessorCount as u32),
                    warp_size: $raw.warpSize as u32,
                    max_threads_per_block: $raw.maxThreadsPerBlock as u32,
                    max_block_dim: $raw.maxThreadsDim.map(|limit| limit as u32),
                    max_grid_dim: $raw.maxGridSize.map(|limit| limit as u32),
                    shared_memory_per_block: $raw.sharedMemPerBlock,
                    l2_cache_size: $raw.l2CacheSize as usize,
                    clock_khz: $raw.clockRate as u32,
                    integrated: $raw.integrated != 0,
                    pci_address: format!("{:04x}:{:02x}:{:02x}.0", $raw.pciDomainID, $raw.pciBusID, $raw.pciDeviceID),
                })
            };
        }
        // Each of the two functions has its own layout, and ROCm 5 has only the second.
        if redroc_sys::hip::LIBRARY.exports("hipGetDevicePropertiesR0600") {
            // `get!` checks the status, and returns what the call writes through `raw`.
            // SAFETY: the result has the function's own type.
            let raw = unsafe { get!(|raw| hip::hipGetDevicePropertiesR0600(raw, device)) }?;
            convert!(raw)
        } else {
            // SAFETY: as above.
            let raw = unsafe { get!(|raw| hip::hipGetDeviceProperties(raw, device)) }?;
            convert!(raw)
        }
    }
}
