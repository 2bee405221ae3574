//! Answers HIP's questions about an emulated GPU, its instruction set, and the CPU. HSA, the runtime beneath HIP that
//! the emulator replaces, calls each such device an *agent*.
//!
//! HIP builds its device properties from these attributes. Each value has the type that HSA's headers give the
//! attribute. Clock rates, cache sizes and the like are only plausible: nothing in the emulator depends on them.

use std::sync::atomic::Ordering::Relaxed;

use super::{Agent, Gpu, MAX_QUEUE_PACKETS, MAX_WORKGROUP_THREADS, gpu_memory_bytes};
use crate::clock::{self, GPU_CLOCK_HZ, SYSTEM_CLOCK_HZ};
use crate::ffi::{AttributeOut, Result, Status};

// `hsa_agent_info_t`, with the names of HSA's headers.
const NAME: u32 = 0;
const VENDOR_NAME: u32 = 1;
const FEATURE: u32 = 2;
const MACHINE_MODEL: u32 = 3;
const PROFILE: u32 = 4;
const DEFAULT_FLOAT_ROUNDING_MODE: u32 = 5;
const WAVEFRONT_SIZE: u32 = 6;
const WORKGROUP_MAX_DIM: u32 = 7;
const WORKGROUP_MAX_SIZE: u32 = 8;
const GRID_MAX_DIM: u32 = 9;
const GRID_MAX_SIZE: u32 = 10;
const QUEUES_MAX: u32 = 12;
const QUEUE_MIN_SIZE: u32 = 13;
const QUEUE_MAX_SIZE: u32 = 14;
const QUEUE_TYPE: u32 = 15;
const NODE: u32 = 16;
const DEVICE: u32 = 17;
const CACHE_SIZE: u32 = 18;
const ISA: u32 = 19;
const EXTENSIONS: u32 = 20;
const VERSION_MAJOR: u32 = 21;
const VERSION_MINOR: u32 = 22;
const FAST_F16_OPERATION: u32 = 24;

// `hsa_amd_agent_info_t`. In these names, CU is a compute unit, SE a shader engine, SDMA a copy engine, UCODE firmware,
// BDFID the PCI bus, device and function, HDP the host data path, SVM shared virtual memory, and AQL the format of a
// queue's packets.
const CHIP_ID: u32 = 0xa000;
const CACHELINE_SIZE: u32 = 0xa001;
const COMPUTE_UNIT_COUNT: u32 = 0xa002;
const MAX_CLOCK_FREQUENCY: u32 = 0xa003;
const DRIVER_NODE_ID: u32 = 0xa004;
const BDFID: u32 = 0xa006;
const MEMORY_WIDTH: u32 = 0xa007;
const MEMORY_MAX_FREQUENCY: u32 = 0xa008;
const PRODUCT_NAME: u32 = 0xa009;
const MAX_WAVES_PER_CU: u32 = 0xa00a;
const NUM_SIMDS_PER_CU: u32 = 0xa00b;
const NUM_SHADER_ENGINES: u32 = 0xa00c;
const NUM_SHADER_ARRAYS_PER_SE: u32 = 0xa00d;
const HDP_FLUSH: u32 = 0xa00e;
const DOMAIN: u32 = 0xa00f;
const COOPERATIVE_QUEUES: u32 = 0xa010;
const UUID: u32 = 0xa011;
const ASIC_REVISION: u32 = 0xa012;
const SVM_DIRECT_HOST_ACCESS: u32 = 0xa013;
const COOPERATIVE_COMPUTE_UNIT_COUNT: u32 = 0xa014;
const MEMORY_AVAIL: u32 = 0xa015;
const TIMESTAMP_FREQUENCY: u32 = 0xa016;
const ASIC_FAMILY_ID: u32 = 0xa107;
const UCODE_VERSION: u32 = 0xa108;
const SDMA_UCODE_VERSION: u32 = 0xa109;
const NUM_SDMA_ENG: u32 = 0xa10a;
const NUM_SDMA_XGMI_ENG: u32 = 0xa10b;
const IOMMU_SUPPORT: u32 = 0xa110;
const NUM_XCC: u32 = 0xa111;
const DRIVER_UID: u32 = 0xa112;
const NEAREST_CPU: u32 = 0xa113;
const MEMORY_PROPERTIES: u32 = 0xa114;
const AQL_EXTENSIONS: u32 = 0xa115;
const SCRATCH_LIMIT_MAX: u32 = 0xa116;
const SCRATCH_LIMIT_CURRENT: u32 = 0xa117;
const CLOCK_COUNTERS: u32 = 0xa118;

/// The bit of `MEMORY_PROPERTIES` by which HIP knows an integrated GPU.
const IS_APU_BIT: u32 = 1;

// `hsa_isa_info_t`.
const ISA_NAME_LENGTH: u32 = 0;
const ISA_NAME: u32 = 1;

// The lengths of the `char` arrays that hold names and UUIDs.
const NAME_BYTES: usize = 64;
const UUID_BYTES: usize = 21;

/// Writes one of the CPU's attributes through the caller's pointer, `value`.
fn cpu_info(attribute: u32, value: AttributeOut) -> Result {
    match attribute {
        NAME | PRODUCT_NAME => value.set_text::<NAME_BYTES>("Host processor"),
        VENDOR_NAME => value.set_text::<NAME_BYTES>("CPU"),
        UUID => value.set_text::<UUID_BYTES>("CPU-XX"),
        NODE | DRIVER_NODE_ID => value.set(Agent::CPU.node()),
        DEVICE => value.set(0u32),  // a CPU
        FEATURE => value.set(0u32), // dispatches nothing
        PROFILE => value.set(1u32), // the full profile
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

fn gpu_info(agent: Agent, attribute: u32, value: AttributeOut) -> Result {
    let Gpu { target, used_bytes } = agent.gpu()?;
    match attribute {
        // Which GPU this is.
        NAME => value.set_text::<NAME_BYTES>(target.processor),
        VENDOR_NAME => value.set_text::<NAME_BYTES>("AMD"),
        PRODUCT_NAME => value.set_text::<NAME_BYTES>(&format!("redroc emulator ({})", target.processor)),
        UUID => value.set_text::<UUID_BYTES>(&format!("GPU-{:016x}", agent.node())),
        NODE | DRIVER_NODE_ID | DRIVER_UID => value.set(agent.node()),
        CHIP_ID => value.set(target.pci_device),
        BDFID => value.set(agent.node() << 8), // each GPU is device 0 of a PCI bus of its own
        DOMAIN | ASIC_REVISION | ASIC_FAMILY_ID | UCODE_VERSION | SDMA_UCODE_VERSION => value.set(0u32),
        // A GPU's handle doubles as the handle of its instruction set.
        ISA => value.set(agent),
        NEAREST_CPU => value.set(Agent::CPU),

        // What the GPU supports.
        DEVICE => value.set(1u32),                      // a GPU
        FEATURE => value.set(1u32),                     // dispatches kernels
        MACHINE_MODEL => value.set(1u32),               // 64-bit addresses
        PROFILE => value.set(0u32),                     // the base profile
        QUEUE_TYPE => value.set(0u32),                  // several producers
        DEFAULT_FLOAT_ROUNDING_MODE => value.set(2u32), // to nearest
        EXTENSIONS => value.set([0u8; 128]),            // none, and so no images
        VERSION_MAJOR | VERSION_MINOR => value.set(1u16),
        FAST_F16_OPERATION => value.set(true),
        COOPERATIVE_QUEUES | SVM_DIRECT_HOST_ACCESS => value.set(false),
        IOMMU_SUPPORT => value.set(0u32),
        AQL_EXTENSIONS => value.set([0u8; 8]),
        MEMORY_PROPERTIES => value.set((u64::from(target.is_integrated) << IS_APU_BIT).to_le_bytes()),
        HDP_FLUSH => value.set([0usize; 2]), // no flush registers

        // The GPU's limits. Those on the number and the least size of queues are only plausible.
        WAVEFRONT_SIZE => value.set(target.wave_size()),
        WORKGROUP_MAX_DIM => value.set([MAX_WORKGROUP_THREADS as u16; 3]),
        WORKGROUP_MAX_SIZE => value.set(MAX_WORKGROUP_THREADS),
        GRID_MAX_DIM => value.set([u32::MAX; 3]),
        GRID_MAX_SIZE => value.set(u32::MAX),
        QUEUES_MAX => value.set(128u32),
        QUEUE_MIN_SIZE => value.set(64u32),
        QUEUE_MAX_SIZE => value.set(MAX_QUEUE_PACKETS),
        MEMORY_AVAIL => value.set(gpu_memory_bytes() - used_bytes.load(Relaxed)),
        SCRATCH_LIMIT_MAX | SCRATCH_LIMIT_CURRENT => value.set(gpu_memory_bytes()),

        // The hardware that the GPU claims to have. The bare numbers are only plausible.
        COMPUTE_UNIT_COUNT | COOPERATIVE_COMPUTE_UNIT_COUNT => value.set(target.compute_units),
        MAX_WAVES_PER_CU => value.set(target.compute_unit.simds * target.compute_unit.waves_per_simd),
        NUM_SIMDS_PER_CU => value.set(target.compute_unit.simds),
        NUM_SHADER_ENGINES => value.set(target.compute_units.div_ceil(16)),
        NUM_SHADER_ARRAYS_PER_SE => value.set(2u32),
        NUM_XCC => value.set(1u32),                            // chiplets
        NUM_SDMA_ENG => value.set(2u32),                       // copy engines
        NUM_SDMA_XGMI_ENG => value.set(0u32),                  // copy engines for links between GPUs
        CACHE_SIZE => value.set([32u32 << 10, 6 << 20, 0, 0]), // bytes at each level
        CACHELINE_SIZE => value.set(target.compute_unit.cache_line_bytes),
        MEMORY_WIDTH => value.set(384u32), // bits

        // The GPU's clocks.
        MAX_CLOCK_FREQUENCY | MEMORY_MAX_FREQUENCY => value.set(1000u32), // MHz
        TIMESTAMP_FREQUENCY => value.set(GPU_CLOCK_HZ),
        // The GPU's, the CPU's and the system's counter, and the frequency of the last.
        CLOCK_COUNTERS => value.set([clock::gpu_ticks(), clock::now(), clock::now(), SYSTEM_CLOCK_HZ]),

        _ => Err(Status::INVALID_ARGUMENT),
    }
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_agent_get_info(agent: Agent, attribute: u32, value: AttributeOut) {
        if agent == Agent::CPU { cpu_info(attribute, value) } else { gpu_info(agent, attribute, value) }
    }

    fn hsa_isa_get_info_alt(isa: Agent, attribute: u32, value: AttributeOut) {
        let target = isa.gpu()?.target;
        let features = target.isa.features().target_features;
        let name = format!("amdgcn-amd-amdhsa--{}{features}\0", target.processor);
        match attribute {
            ISA_NAME_LENGTH => value.set(name.len() as u32),
            ISA_NAME => value.set_bytes(name.as_bytes()),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
}
