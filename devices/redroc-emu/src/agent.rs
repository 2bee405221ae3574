//! The CPU and the GPUs, as HSA describes them.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redroc_isa::Isa;

use crate::ffi::{Attribute, Result, Status, UserData, iterate, report};
use crate::system::now;

/// Each GPU's memory. Only what a program touches takes host memory.
pub const GPU_MEMORY: u64 = 16 << 30;
pub const SHARED_MEMORY: u32 = 64 << 10;
pub const MAX_WORKGROUP: u32 = 1024;
pub const MAX_QUEUE: u32 = 1 << 17;

/// A kind of GPU.
pub struct Model {
    pub processor: &'static str,
    pub isa: Isa,
    /// In a code object's ELF flags, its own number and that of the generic target that covers it.
    pub elf_machines: &'static [u32],
    pci_device: u32,
    compute_units: u32,
}

const MODELS: [Model; 5] = [
    Model { processor: "gfx1100", isa: Isa::Gfx11, elf_machines: &[0x41, 0x54], pci_device: 0x744c, compute_units: 96 },
    Model { processor: "gfx1101", isa: Isa::Gfx11, elf_machines: &[0x46, 0x54], pci_device: 0x747e, compute_units: 60 },
    Model { processor: "gfx1102", isa: Isa::Gfx11, elf_machines: &[0x47, 0x54], pci_device: 0x7480, compute_units: 32 },
    Model { processor: "gfx90a", isa: Isa::Gfx90a, elf_machines: &[0x3f], pci_device: 0x740f, compute_units: 104 },
    Model {
        processor: "gfx942",
        isa: Isa::Gfx942,
        elf_machines: &[0x4c, 0x5f],
        pci_device: 0x74a1,
        compute_units: 304,
    },
];

pub struct Gpu {
    pub model: &'static Model,
    /// Bytes of its memory that are allocated.
    pub used: AtomicU64,
}

/// The GPUs that `REDROC_EMU_GPUS` lists, or the first name in it that is no model.
static GPUS: LazyLock<std::result::Result<Vec<Gpu>, String>> = LazyLock::new(|| {
    let names = std::env::var("REDROC_EMU_GPUS").unwrap_or_else(|_| MODELS[0].processor.into());
    let gpu = |name: &str| {
        let model = MODELS.iter().find(|model| model.processor == name).ok_or(name)?;
        Ok(Gpu { model, used: AtomicU64::new(0) })
    };
    names.split(',').map(gpu).collect()
});

pub fn check_configuration() -> Result {
    GPUS.as_ref().map(drop).map_err(|name| {
        report(format_args!("REDROC_EMU_GPUS names `{name}`, which is not a GPU that can be emulated"));
        Status::INVALID_ARGUMENT
    })
}

/// `hsa_agent_t`: the CPU is 1, and the GPUs follow. An agent's handle also stands for its ISA.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Agent(pub u64);

impl Agent {
    pub const CPU: Self = Self(1);

    pub fn all() -> impl Iterator<Item = Self> {
        (1..=1 + GPUS.as_ref().map_or(0, Vec::len) as u64).map(Self)
    }

    pub fn gpu(self) -> Result<&'static Gpu> {
        GPUS.as_ref().ok().and_then(|gpus| gpus.get(self.0.checked_sub(2)? as usize)).ok_or(Status::INVALID_AGENT)
    }

    fn node(self) -> u32 {
        self.0 as u32 - 1
    }
}

fn cpu_info(attribute: u32, value: Attribute) -> Result {
    match attribute {
        0 | 0xa009 => value.set_text::<64>("Host processor"),
        1 => value.set_text::<64>("CPU"),
        2 | 16 | 17 | 0xa004 => value.set(0u32), // features, node, device type, driver node
        4 => value.set(1u32),                    // full profile
        0xa011 => value.set_text::<21>("CPU-XX"),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

fn gpu_info(agent: Agent, attribute: u32, value: Attribute) -> Result {
    let Gpu { model, used } = agent.gpu()?;
    let cdna = model.isa.is_cdna();
    match attribute {
        0 => value.set_text::<64>(model.processor),
        1 => value.set_text::<64>("AMD"),
        2 | 3 | 17 => value.set(1u32), // dispatches kernels, 64-bit, a GPU
        4 | 15 => value.set(0u32),     // base profile, multi-producer queues
        5 => value.set(2u32),          // rounds to nearest
        6 => value.set::<u32>(if cdna { 64 } else { 32 }), // lanes
        7 => value.set([MAX_WORKGROUP as u16; 3]),
        8 => value.set(MAX_WORKGROUP),
        9 => value.set([u32::MAX; 3]), // grid
        10 => value.set(u32::MAX),
        12 => value.set(128u32), // queues
        13 => value.set(64u32),  // shortest queue
        14 => value.set(MAX_QUEUE),
        16 | 0xa004 => value.set(agent.node()),
        18 => value.set([32u32 << 10, 6 << 20, 0, 0]), // caches
        19 => value.set(agent),                        // ISA
        20 => value.set([0u8; 128]),                   // extensions: no images
        21 | 22 => value.set(1u16),                    // HSA version
        24 => value.set(true),                         // fast f16
        0xa000 => value.set(model.pci_device),
        0xa001 => value.set(128u32), // cache line
        0xa002 | 0xa014 => value.set(model.compute_units),
        0xa003 | 0xa008 => value.set(1000u32),  // clocks, in MHz
        0xa006 => value.set(agent.node() << 8), // PCI bus, device and function
        0xa007 => value.set(384u32),            // memory bus width
        0xa009 => value.set_text::<64>(&format!("redroc emulator ({})", model.processor)),
        0xa00a => value.set(32u32),                            // waves per compute unit
        0xa00b => value.set::<u32>(if cdna { 4 } else { 2 }),  // SIMDs per unit
        0xa00d | 0xa10a => value.set(2u32),                    // arrays per engine, copy engines
        0xa00c => value.set(model.compute_units.div_ceil(16)), // shader engines
        0xa00e => value.set([0usize; 2]),                      // no flush registers
        0xa00f | 0xa012 | 0xa107..=0xa109 | 0xa10b | 0xa110 => value.set(0u32), // PCI domain, revisions, links, IOMMU
        0xa010 | 0xa013 => value.set(false),                   // cooperative queues, direct host access
        0xa011 => value.set_text::<21>(&format!("GPU-{:016x}", agent.node())),
        0xa015 => value.set(GPU_MEMORY - used.load(Relaxed)),
        0xa016 => value.set(100_000_000u64), // the kernels' clock
        0xa111 => value.set(1u32),           // chiplets
        0xa112 => value.set(agent.node()),   // driver's id
        0xa113 => value.set(Agent::CPU),
        0xa114 | 0xa115 => value.set([0u8; 8]), // memory properties, packet extensions
        0xa116 | 0xa117 => value.set(GPU_MEMORY), // scratch limits
        0xa118 => value.set([now() / 10, now(), now(), 1_000_000_000]), // clock counters
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

status_functions! {
    fn hsa_iterate_agents(callback: extern "C" fn(Agent, UserData) -> Status, data: UserData) {
        iterate(Agent::all(), |agent| callback(agent, data))
    }

    fn hsa_agent_get_info(agent: Agent, attribute: u32, value: Attribute) {
        if agent == Agent::CPU { cpu_info(attribute, value) } else { gpu_info(agent, attribute, value) }
    }

    fn hsa_agent_iterate_isas(agent: Agent, callback: extern "C" fn(Agent, UserData) -> Status, data: UserData) {
        iterate(agent.gpu(), |_| callback(agent, data))
    }

    fn hsa_isa_get_info_alt(isa: Agent, attribute: u32, value: Attribute) {
        let model = isa.gpu()?.model;
        let features = if model.isa.is_cdna() { ":sramecc+:xnack-" } else { "" };
        let name = format!("amdgcn-amd-amdhsa--{}{features}\0", model.processor);
        match attribute {
            0 => value.set(name.len() as u32),
            1 => value.set_bytes(name.as_bytes()),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
}
