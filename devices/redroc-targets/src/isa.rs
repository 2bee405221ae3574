//! The AMD GPU instruction sets that the emulator knows, and how they differ.
//!
//! There are two *families*: RDNA for graphics, and CDNA for data centres. A family shares the layout of its encodings
//! and the assembler's syntax, and [`Isa::is_cdna`] chooses between the two. Every other difference is a field of
//! [`Features`], so other modules match on an [`Isa`] only to choose its reader and its opcode table.
//!
//! To add an instruction set:
//!
//! 1. Add a variant to [`Isa`] and to [`Isa::ALL`], and fill in its [`Features`].
//! 2. Generate its opcode table with `cargo xtask isa-tables`, and name the table in `decode/opcode.rs`.
//! 3. Give it a reader in `decode/mod.rs`. If its fields lie in new places, write one like `decode/rdna.rs`.
//! 4. Map its spellings of known operations in `exec/names.rs`, and write handlers for its new operations.

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// RDNA 3.
    Gfx11,
    /// CDNA 2.
    Gfx90a,
    /// CDNA 3.
    Gfx942,
}

impl Isa {
    /// Every instruction set, with the name of a processor that has it.
    pub const ALL: [(Self, &str); 3] = [(Self::Gfx11, "gfx1100"), (Self::Gfx90a, "gfx90a"), (Self::Gfx942, "gfx942")];

    /// Whether it is of the CDNA family, which has 64-lane waves only, and accumulation registers.
    #[inline]
    pub fn is_cdna(self) -> bool {
        match self {
            Self::Gfx11 => false,
            Self::Gfx90a | Self::Gfx942 => true,
        }
    }

    /// The number of lanes in a wave, unless a kernel is compiled for another.
    pub fn default_wave_size(self) -> u32 {
        if self.features().has_wave32 { 32 } else { 64 }
    }

    /// Returned by value, so that reading one field compiles to a test of `self`.
    #[inline(always)]
    pub fn features(self) -> Features {
        match self {
            Self::Gfx11 => GFX11,
            Self::Gfx90a => GFX90A,
            Self::Gfx942 => GFX942,
        }
    }
}

/// What one instruction set does differently from another.
#[derive(Clone, Copy)]
pub struct Features {
    // Starting a kernel.
    /// A kernel may ask for 32-lane waves.
    pub has_wave32: bool,
    /// With 64-lane waves, the unit in which a kernel descriptor counts vector registers.
    pub wave64_register_granule: usize,
    /// A kernel may ask for its first arguments in scalar registers.
    pub preloads_arguments: bool,
    /// The register that describes a wave's workgroup also holds the wave's index.
    pub reports_wave_index: bool,

    // Arithmetic.
    /// Most operations with a 16-bit result clear the other half of its register.
    pub short_results_clear_register: bool,
    /// `v_cmpx` writes a destination of its own as well as `exec`, the mask of active lanes.
    pub cmpx_has_destination: bool,
    /// In `f64` matrix multiply-adds (MFMA), the field that otherwise rearranges B's lanes negates the sources.
    pub f64_mfma_negates: bool,
    /// The numbers of the hardware registers that say where on the chip a wave runs.
    pub location_registers: [u32; 2],

    // Memory.
    /// A load into one half of a register clears the other half, since registers with error correction can only
    /// be written whole.
    pub d16_loads_clear_register: bool,
    /// The compare-and-swap of shared memory (LDS, or `ds` in mnemonics) takes the value to compare with first, and the
    /// new value second.
    pub ds_compare_value_comes_first: bool,
    /// How many neighbouring lanes `ds_permute` and `ds_bpermute` reach.
    pub permute_lanes: usize,
    /// A buffer descriptor chooses how accesses are checked against its bounds. Otherwise the instruction does.
    pub descriptor_selects_bounds_check: bool,
    /// The bits of a buffer descriptor's second word that interleave its records in memory.
    pub descriptor_swizzle_bits: u32,
    /// Kernels reach their scratch memory through a buffer descriptor.
    pub scratch_through_descriptor: bool,
    /// A scratch instruction has a bit that says whether it has a vector address. Otherwise it has a vector
    /// address just when it has no scalar one.
    pub scratch_has_address_bit: bool,
    /// A global or scratch load into shared memory has an opcode of its own. Otherwise a bit asks for it.
    pub has_lds_load_opcodes: bool,
    /// The cache-policy bits name the scope of an access (`sc0`, `sc1`), also in cache-control instructions.
    pub has_cache_scopes: bool,
}

const GFX11: Features = Features {
    has_wave32: true,
    wave64_register_granule: 4,
    preloads_arguments: false,
    reports_wave_index: true,
    short_results_clear_register: false,
    cmpx_has_destination: false,
    f64_mfma_negates: false,
    // `HW_ID1` and `HW_ID2`.
    location_registers: [23, 24],
    d16_loads_clear_register: false,
    ds_compare_value_comes_first: false,
    permute_lanes: 32,
    descriptor_selects_bounds_check: true,
    descriptor_swizzle_bits: 0b11 << 30,
    scratch_through_descriptor: false,
    scratch_has_address_bit: true,
    has_lds_load_opcodes: false,
    has_cache_scopes: false,
};

const GFX90A: Features = Features {
    has_wave32: false,
    wave64_register_granule: 8,
    preloads_arguments: true,
    reports_wave_index: false,
    short_results_clear_register: true,
    cmpx_has_destination: true,
    f64_mfma_negates: false,
    // `HW_ID` and `XCC_ID`.
    location_registers: [4, 20],
    d16_loads_clear_register: true,
    ds_compare_value_comes_first: true,
    permute_lanes: 64,
    descriptor_selects_bounds_check: false,
    // Bit 30 only spreads accesses over the cache's banks, and changes no address.
    descriptor_swizzle_bits: 1 << 31,
    scratch_through_descriptor: true,
    scratch_has_address_bit: false,
    has_lds_load_opcodes: false,
    has_cache_scopes: false,
};

const GFX942: Features = Features {
    f64_mfma_negates: true,
    scratch_through_descriptor: false,
    scratch_has_address_bit: true,
    has_lds_load_opcodes: true,
    has_cache_scopes: true,
    ..GFX90A
};
