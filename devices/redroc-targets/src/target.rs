//! Describes each AMD GPU that can be emulated: its name, the code that it runs, and the size of its hardware.
//!
//! The ELF numbers and the sizes of register files are LLVM's. The counts of compute units are those of the product
//! that each row names.

use crate::isa::Isa;

/// A kind of GPU.
#[derive(Debug)]
pub struct Target {
    /// The name that compilers and `--arch` use.
    pub processor: &'static str,
    /// A well-known product with this processor.
    pub product: &'static str,
    pub isa: Isa,
    /// The [`elf_machine`] of code objects that were built for this processor.
    pub elf_machine: u32,
    /// The [`elf_machine`] of the generic target, such as `gfx11-generic`, whose code this processor also runs.
    pub generic_elf_machine: Option<u32>,
    /// The product's PCI device ID.
    pub pci_device: u32,
    /// How many compute units the product has. On RDNA, HIP reports half as many, since it counts workgroup processors.
    pub compute_units: u32,
    /// What each of them holds.
    pub compute_unit: ComputeUnit,
    /// The GPU is part of the host's processor, and has no memory of its own.
    pub is_integrated: bool,
}

/// The resources of a compute unit, which limit how many waves it holds at once, and the shape of its memories.
///
/// RDNA joins two compute units into a *workgroup processor*, whose waves share both units' shared memory. A kernel's
/// descriptor says whether its workgroups spread over such a pair.
#[derive(Clone, Copy, Debug)]
pub struct ComputeUnit {
    /// It is one of the two in a workgroup processor.
    pub is_paired: bool,
    /// How many SIMDs it has. A SIMD holds waves, and executes one of them at a time.
    pub simds: u32,
    /// The most waves that a SIMD holds.
    pub waves_per_simd: u32,
    /// The size of a SIMD's vector register file, in registers of a 64-lane wave. A 32-lane wave's registers are half
    /// as large, so it finds twice as many.
    pub vector_registers: u32,
    /// The unit in which a 64-lane wave is given those registers. It too doubles for a 32-lane wave.
    pub register_granule: u32,
    /// The size of a SIMD's scalar register file, unless it has enough for any waves.
    pub scalar_registers: Option<u32>,
    /// The bytes of shared memory (LDS). One workgroup can have no more, even in a workgroup processor.
    pub shared_bytes: u32,
    /// How many banks shared memory has. Each serves one 4-byte word at a time.
    pub shared_banks: u32,
    /// A read of 16 bytes per lane from shared memory serves lanes 0 to 3 together with 20 to 23, and not with 4 to 7.
    pub interleaves_wide_reads: bool,
    /// The bytes in a line of the vector cache.
    pub cache_line_bytes: u32,
}

/// RDNA 2, and the smaller chips of later generations.
const RDNA: ComputeUnit = ComputeUnit {
    is_paired: true,
    simds: 2,
    waves_per_simd: 16,
    vector_registers: 512,
    register_granule: 8,
    scalar_registers: None,
    shared_bytes: 64 << 10,
    shared_banks: 32,
    interleaves_wide_reads: true,
    cache_line_bytes: 128,
};
const RDNA_1: ComputeUnit = ComputeUnit { waves_per_simd: 20, register_granule: 4, ..RDNA };
/// The larger chips from RDNA 3 on, which have half as many registers again.
const LARGE_RDNA: ComputeUnit = ComputeUnit { vector_registers: 768, register_granule: 12, ..RDNA };
const RDNA_4: ComputeUnit = ComputeUnit { interleaves_wide_reads: false, ..LARGE_RDNA };
const CDNA_2: ComputeUnit = ComputeUnit {
    is_paired: false,
    simds: 4,
    waves_per_simd: 8,
    vector_registers: 512,
    register_granule: 8,
    scalar_registers: Some(800),
    shared_bytes: 64 << 10,
    shared_banks: 32,
    interleaves_wide_reads: true,
    cache_line_bytes: 64,
};
const CDNA_3: ComputeUnit = ComputeUnit { cache_line_bytes: 128, ..CDNA_2 };

// The `EF_AMDGPU_MACH` numbers of the generic targets.
const GFX10_1_GENERIC: u32 = 0x52;
const GFX10_3_GENERIC: u32 = 0x53;
const GFX11_GENERIC: u32 = 0x54;
const GFX12_GENERIC: u32 = 0x59;
const GFX9_4_GENERIC: u32 = 0x5f;

/// Every GPU that can be emulated.
pub static TARGETS: &[Target] = &[
    Target {
        processor: "gfx1010",
        product: "Radeon RX 5700 XT",
        isa: Isa::Gfx101,
        elf_machine: 0x33,
        generic_elf_machine: Some(GFX10_1_GENERIC),
        pci_device: 0x731f,
        compute_units: 40,
        compute_unit: RDNA_1,
        is_integrated: false,
    },
    Target {
        processor: "gfx1030",
        product: "Radeon RX 6900 XT",
        isa: Isa::Gfx103,
        elf_machine: 0x36,
        generic_elf_machine: Some(GFX10_3_GENERIC),
        pci_device: 0x73bf,
        compute_units: 80,
        compute_unit: RDNA,
        is_integrated: false,
    },
    Target {
        processor: "gfx1031",
        product: "Radeon RX 6700 XT",
        isa: Isa::Gfx103,
        elf_machine: 0x37,
        generic_elf_machine: Some(GFX10_3_GENERIC),
        pci_device: 0x73df,
        compute_units: 40,
        compute_unit: RDNA,
        is_integrated: false,
    },
    Target {
        processor: "gfx1032",
        product: "Radeon RX 6600 XT",
        isa: Isa::Gfx103,
        elf_machine: 0x38,
        generic_elf_machine: Some(GFX10_3_GENERIC),
        pci_device: 0x73ff,
        compute_units: 32,
        compute_unit: RDNA,
        is_integrated: false,
    },
    Target {
        processor: "gfx1033",
        product: "Steam Deck",
        isa: Isa::Gfx103,
        elf_machine: 0x39,
        generic_elf_machine: Some(GFX10_3_GENERIC),
        pci_device: 0x163f,
        compute_units: 8,
        compute_unit: RDNA,
        is_integrated: true,
    },
    Target {
        processor: "gfx1034",
        product: "Radeon RX 6500 XT",
        isa: Isa::Gfx103,
        elf_machine: 0x3e,
        generic_elf_machine: Some(GFX10_3_GENERIC),
        pci_device: 0x743f,
        compute_units: 16,
        compute_unit: RDNA,
        is_integrated: false,
    },
    Target {
        processor: "gfx1035",
        product: "Radeon 680M",
        isa: Isa::Gfx103,
        elf_machine: 0x3d,
        generic_elf_machine: Some(GFX10_3_GENERIC),
        pci_device: 0x1681,
        compute_units: 12,
        compute_unit: RDNA,
        is_integrated: true,
    },
    Target {
        processor: "gfx1036",
        product: "Ryzen 7000's graphics",
        isa: Isa::Gfx103,
        elf_machine: 0x45,
        generic_elf_machine: Some(GFX10_3_GENERIC),
        pci_device: 0x164e,
        compute_units: 2,
        compute_unit: RDNA,
        is_integrated: true,
    },
    Target {
        processor: "gfx1100",
        product: "Radeon RX 7900 XTX",
        isa: Isa::Gfx11,
        elf_machine: 0x41,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x744c,
        compute_units: 96,
        compute_unit: LARGE_RDNA,
        is_integrated: false,
    },
    Target {
        processor: "gfx1101",
        product: "Radeon RX 7800 XT",
        isa: Isa::Gfx11,
        elf_machine: 0x46,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x747e,
        compute_units: 60,
        compute_unit: LARGE_RDNA,
        is_integrated: false,
    },
    Target {
        processor: "gfx1102",
        product: "Radeon RX 7600",
        isa: Isa::Gfx11,
        elf_machine: 0x47,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x7480,
        compute_units: 32,
        compute_unit: RDNA,
        is_integrated: false,
    },
    Target {
        processor: "gfx1103",
        product: "Radeon 780M",
        isa: Isa::Gfx11,
        elf_machine: 0x44,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x15bf,
        compute_units: 12,
        compute_unit: RDNA,
        is_integrated: true,
    },
    Target {
        processor: "gfx1150",
        product: "Radeon 890M (Strix Point)",
        isa: Isa::Gfx115,
        elf_machine: 0x43,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x150e,
        compute_units: 16,
        compute_unit: RDNA,
        is_integrated: true,
    },
    Target {
        processor: "gfx1151",
        product: "Radeon 8060S (Strix Halo)",
        isa: Isa::Gfx115,
        elf_machine: 0x4a,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x1586,
        compute_units: 40,
        compute_unit: LARGE_RDNA,
        is_integrated: true,
    },
    Target {
        processor: "gfx1200",
        product: "Radeon RX 9060 XT",
        isa: Isa::Gfx12,
        elf_machine: 0x48,
        generic_elf_machine: Some(GFX12_GENERIC),
        pci_device: 0x7590,
        compute_units: 32,
        compute_unit: RDNA_4,
        is_integrated: false,
    },
    Target {
        processor: "gfx1201",
        product: "Radeon RX 9070 XT",
        isa: Isa::Gfx12,
        elf_machine: 0x4e,
        generic_elf_machine: Some(GFX12_GENERIC),
        pci_device: 0x7550,
        compute_units: 64,
        compute_unit: RDNA_4,
        is_integrated: false,
    },
    Target {
        processor: "gfx90a",
        product: "Instinct MI210",
        isa: Isa::Gfx90a,
        elf_machine: 0x3f,
        generic_elf_machine: None,
        pci_device: 0x740f,
        compute_units: 104,
        compute_unit: CDNA_2,
        is_integrated: false,
    },
    Target {
        processor: "gfx942",
        product: "Instinct MI300X",
        isa: Isa::Gfx942,
        elf_machine: 0x4c,
        generic_elf_machine: Some(GFX9_4_GENERIC),
        pci_device: 0x74a1,
        compute_units: 304,
        compute_unit: CDNA_3,
        is_integrated: false,
    },
];

/// The number of a code object's target: the `EF_AMDGPU_MACH` field of its ELF header's flags.
pub fn elf_machine(elf_flags: u32) -> u32 {
    elf_flags & 0xff
}

impl Target {
    /// The processor that is emulated unless another is asked for.
    pub const DEFAULT_PROCESSOR: &str = "gfx1100";
    /// The memory of an emulated GPU, unless another size is asked for.
    pub const DEFAULT_MEMORY_BYTES: u64 = 16 << 30;

    pub fn named(processor: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.processor == processor)
    }

    /// Whether this GPU runs a code object whose ELF header has these flags.
    pub fn runs(&self, elf_flags: u32) -> bool {
        let machine = elf_machine(elf_flags);
        machine == self.elf_machine || Some(machine) == self.generic_elf_machine
    }

    /// The number of lanes in a wave, unless a kernel is compiled for another.
    pub fn wave_size(&self) -> u32 {
        self.isa.default_wave_size()
    }
}
