//! Works out a launch's *occupancy*: how many of its waves one SIMD of a real GPU would hold at once.
//!
//! A workgroup is placed whole, on one compute unit or, in RDNA's WGP mode, on a pair of them. So each resource allows
//! a whole number of workgroups, the scarcest one decides, and the waves of those workgroups spread over the SIMDs.

use redroc_targets::ComputeUnit;

use crate::dispatch::Dispatch;
use crate::memory::SHARED_GRANULE;

/// Each workgroup of more than one wave needs one of a compute unit's barriers.
const BARRIERS_PER_UNIT: u32 = 16;
/// Where waves share a file of scalar registers, each gets a multiple of this many.
const SCALAR_REGISTER_GRANULE: u32 = 16;

/// How full a launch can keep a SIMD, if it has enough workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occupancy {
    /// The waves on the fullest SIMD. It is zero if not even one workgroup fits.
    pub waves_per_simd: u32,
    /// What keeps more waves off the SIMD, unless it is full.
    pub limit: Option<Limit>,
}

/// A resource that can limit the [`Occupancy`].
///
/// Of equal limits, the first in this order is named. Registers come last, since LLVM pads a kernel's count of them
/// until it allows no more waves than the other resources do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    /// Another workgroup has too many waves for the places that are left, or would find no barrier.
    WorkgroupSize,
    /// Shared memory.
    SharedMemory,
    /// The file of vector registers.
    VectorRegisters,
    /// The file of scalar registers.
    ScalarRegisters,
}

impl Dispatch<'_> {
    /// The launch's occupancy on a GPU with compute units like this one.
    pub fn occupancy(&self, unit: &ComputeUnit) -> Occupancy {
        let isa = self.code.isa;
        let lanes = self.kernel.lanes(isa) as u32;
        let waves = self.workgroup.iter().product::<u32>().div_ceil(lanes);
        let units = if unit.is_paired && self.kernel.spreads_over_unit_pair() { 2 } else { 1 };
        let simds = units * unit.simds;
        let workgroups_with = |waves_per_simd: u32| waves_per_simd * simds / waves;

        // The table counts registers of 64 lanes.
        let scale = 64 / lanes;
        let vector_registers =
            (self.kernel.vector_registers(isa) as u32).next_multiple_of(scale * unit.register_granule);
        let scalar_registers = self.kernel.scalar_registers().next_multiple_of(SCALAR_REGISTER_GRANULE);
        let shared_granules = self.shared_bytes.div_ceil(SHARED_GRANULE as u32);

        // How many workgroups each resource allows, if it sets a limit at all.
        let limits = [
            (Limit::WorkgroupSize, Some(workgroups_with(unit.waves_per_simd))),
            (Limit::WorkgroupSize, (waves > 1).then_some(units * BARRIERS_PER_UNIT)),
            (Limit::VectorRegisters, Some(workgroups_with(scale * unit.vector_registers / vector_registers))),
            (Limit::ScalarRegisters, unit.scalar_registers.map(|file| workgroups_with(file / scalar_registers))),
            (Limit::SharedMemory, (units * unit.shared_bytes / SHARED_GRANULE as u32).checked_div(shared_granules)),
        ];
        let limits = limits.into_iter().filter_map(|(limit, workgroups)| Some((workgroups?, limit)));
        let (workgroups, limit) = limits.min().unwrap_or((0, Limit::WorkgroupSize));

        let waves_per_simd = (workgroups * waves).div_ceil(simds);
        Occupancy { waves_per_simd, limit: (waves_per_simd < unit.waves_per_simd).then_some(limit) }
    }
}
