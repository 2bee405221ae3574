//! Describes each kind of AMD GPU that can be emulated, and which code objects it runs.
//!
//! `conformance` includes this file, to know which code objects to scan. `cargo-redroc` is published apart from
//! this crate, so its `device.rs` repeats the processors' names.

use redroc_isa::Isa;

/// A kind of GPU.
pub struct Model {
    /// The name that compilers and `--arch` use.
    pub processor: &'static str,
    pub isa: Isa,
    /// The [`elf_machine`] of code objects that were built for this processor.
    pub elf_machine: u32,
    /// The [`elf_machine`] of the generic target, such as `gfx11-generic`, whose code this processor also runs.
    pub generic_elf_machine: Option<u32>,
    /// The PCI device ID of a real card with this processor.
    pub pci_device: u32,
    pub compute_units: u32,
}

// The `EF_AMDGPU_MACH` numbers of `gfx11-generic` and `gfx9-4-generic`.
const GFX11_GENERIC: u32 = 0x54;
const GFX9_4_GENERIC: u32 = 0x5f;

/// The first is the default.
pub static MODELS: [Model; 5] = [
    Model {
        processor: "gfx1100",
        isa: Isa::Gfx11,
        elf_machine: 0x41,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x744c,
        compute_units: 96,
    },
    Model {
        processor: "gfx1101",
        isa: Isa::Gfx11,
        elf_machine: 0x46,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x747e,
        compute_units: 60,
    },
    Model {
        processor: "gfx1102",
        isa: Isa::Gfx11,
        elf_machine: 0x47,
        generic_elf_machine: Some(GFX11_GENERIC),
        pci_device: 0x7480,
        compute_units: 32,
    },
    Model {
        processor: "gfx90a",
        isa: Isa::Gfx90a,
        elf_machine: 0x3f,
        generic_elf_machine: None,
        pci_device: 0x740f,
        compute_units: 104,
    },
    Model {
        processor: "gfx942",
        isa: Isa::Gfx942,
        elf_machine: 0x4c,
        generic_elf_machine: Some(GFX9_4_GENERIC),
        pci_device: 0x74a1,
        compute_units: 304,
    },
];

/// The number of a code object's target: the `EF_AMDGPU_MACH` field of its ELF header's flags.
pub fn elf_machine(elf_flags: u32) -> u32 {
    elf_flags & 0xff
}

impl Model {
    pub fn named(processor: &str) -> Option<&'static Self> {
        MODELS.iter().find(|model| model.processor == processor)
    }

    /// Whether this GPU runs a code object whose ELF header has these flags.
    pub fn runs(&self, elf_flags: u32) -> bool {
        let machine = elf_machine(elf_flags);
        machine == self.elf_machine || Some(machine) == self.generic_elf_machine
    }

    /// The default number of lanes in a wave.
    pub fn wave_size(&self) -> u32 {
        if self.isa.is_cdna() { 64 } else { 32 }
    }
}
