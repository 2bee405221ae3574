//! Lists the devices that the emulator shows to HIP: the CPU, and the GPUs that `REDROC_EMU_GPUS` names. HSA, the
//! runtime interface beneath HIP, calls them *agents*.
//!
//! `redroc-targets` has the kinds of GPU, and [`info`] answers HIP's questions about an agent. The limits here are
//! the same for every kind.

mod info;

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use redroc_targets::Target;

use crate::ffi::{Result, Status, UserData, iterate, report};
use crate::settings::SETTINGS;

/// The most shared memory (LDS) that a workgroup may have.
pub const MAX_SHARED_BYTES: u32 = 64 << 10;
/// The hardware's limit.
pub const MAX_WORKGROUP_THREADS: u32 = 1024;
/// The longest queue that HIP is told it may create. Queue lengths are powers of two.
pub const MAX_QUEUE_PACKETS: u32 = 1 << 17;

/// Each GPU's memory. Only what a program touches takes host memory.
pub fn gpu_memory_bytes() -> u64 {
    SETTINGS.gpu_memory_bytes.unwrap_or(Target::DEFAULT_MEMORY_BYTES)
}

/// One emulated GPU.
pub struct Gpu {
    pub target: &'static Target,
    /// How much of [`gpu_memory_bytes`] is allocated.
    pub used_bytes: AtomicU64,
}

/// The GPUs that `REDROC_EMU_GPUS` lists, or else the first name in the list that is no target.
static GPUS: LazyLock<std::result::Result<Vec<Gpu>, String>> = LazyLock::new(|| {
    let names = std::env::var("REDROC_EMU_GPUS").unwrap_or_else(|_| Target::DEFAULT_PROCESSOR.into());
    let mut gpus = Vec::new();
    for name in names.split(',') {
        let target = Target::named(name).ok_or(name)?;
        gpus.push(Gpu { target, used_bytes: AtomicU64::new(0) });
    }
    Ok(gpus)
});

/// The GPUs; none if `REDROC_EMU_GPUS` is wrong.
fn gpus() -> &'static [Gpu] {
    GPUS.as_deref().unwrap_or_default()
}

/// Fails, with a report, if `REDROC_EMU_GPUS` names an unknown GPU.
pub fn check_configuration() -> Result {
    if let Err(name) = &*GPUS {
        report(format_args!("REDROC_EMU_GPUS names `{name}`, which is not a GPU that can be emulated"));
        return Err(Status::INVALID_ARGUMENT);
    }
    Ok(())
}

/// `hsa_agent_t`: the CPU is 1, and the GPUs follow. A GPU's handle also serves as its `hsa_isa_t`.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Agent(pub u64);

impl Agent {
    pub const CPU: Self = Self(1);
    pub const FIRST_GPU: Self = Self(2);

    fn all() -> impl Iterator<Item = Self> {
        (Self::CPU.0..Self::FIRST_GPU.0 + gpus().len() as u64).map(Self)
    }

    /// Fails for the CPU, and for a handle that is no agent.
    pub fn gpu(self) -> Result<&'static Gpu> {
        let index = self.0.checked_sub(Self::FIRST_GPU.0).ok_or(Status::INVALID_AGENT)?;
        gpus().get(index as usize).ok_or(Status::INVALID_AGENT)
    }

    /// The agent's number in the system's topology, in which the CPU is 0.
    fn node(self) -> u32 {
        self.0 as u32 - 1
    }
}

// This macro exports each function to C, and turns the `Result` of its body into the HSA status that it returns.
status_functions! {
    fn hsa_iterate_agents(callback: extern "C" fn(Agent, UserData) -> Status, data: UserData) {
        iterate(Agent::all(), |agent| callback(agent, data))
    }

    fn hsa_agent_iterate_isas(agent: Agent, callback: extern "C" fn(Agent, UserData) -> Status, data: UserData) {
        let isa = agent.gpu().is_ok().then_some(agent);
        iterate(isa, |isa| callback(isa, data))
    }
}
