//! States how the GPU generations differ, as far as the opcode tests must know.
//!
//! The interpreter has a table of its own in `redroc-targets`. This one is written separately, from AMD's manuals and
//! LLVM's definitions, so that a mistake in either table fails a test. Each generation lists what it changed.

use redroc_isa::Isa;

use crate::numbers::{BF8_FNUZ, BF8_OCP, FP8_FNUZ, FP8_OCP, Format};

/// Where instructions keep their fields, named after the first generation that did so.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Cdna,
    Rdna1,
    Rdna3,
    Rdna4,
}

pub struct Generation {
    pub layout: Layout,
    pub wave_sizes: &'static [usize],

    // How a wave starts.
    /// A thread's three coordinates share `v0`. Otherwise they are in `v0`, `v1` and `v2`.
    pub packs_thread_coordinates: bool,
    /// The workgroup's position and the wave's index are in the trap handler's registers, `ttmp7` to `ttmp9`.
    pub starts_with_trap_registers: bool,
    /// The scalar register that describes the workgroup also holds the wave's index.
    pub workgroup_info_has_wave_index: bool,
    /// How many low bits of the MODE register govern floats. Bits 8 and 9 choose how NaNs are treated.
    pub float_mode_bits: u32,

    // Vector operations.
    /// Every 16-bit operand can name either half of its register.
    pub has_half_registers: bool,
    /// A 16-bit result that cannot name a half clears the high half of its register.
    pub short_results_clear_register: bool,
    /// `v_cmpx` writes a lane mask of its own as well as EXEC.
    pub cmpx_has_destination: bool,
    /// A two-word instruction may be followed by a literal.
    pub long_forms_take_literal: bool,
    /// SDWA (sub-dword addressing) selects a byte or a half of each operand.
    pub has_sdwa: bool,
    /// DPP, which takes a source from another lane, also goes with comparisons and with two-word instructions.
    pub has_dpp_in_every_form: bool,
    /// DPP can cross rows of 16 lanes. Otherwise it has DPP8 and `row_xmask`, and can read inactive lanes.
    pub dpp_crosses_rows: bool,
    /// How many neighbouring lanes `ds_permute` and `ds_bpermute` reach, in a wave that has so many.
    pub permute_lanes: usize,
    /// The formats that mnemonics call `fp8` and `bf8`.
    pub float8_formats: Option<[Format; 2]>,
    /// In a WMMA, each element of A and B is in one lane. Otherwise every group of 16 lanes has a copy.
    pub wmma_splits_inputs: bool,
    /// In an `f64` MFMA, the field that otherwise rearranges B's lanes negates the sources.
    pub f64_mfma_negates: bool,

    // Memory.
    /// A load into half a register clears the other half, since the registers have error correction.
    pub half_loads_clear_register: bool,
    /// The width of a global or scratch instruction's offset, with its sign.
    pub global_offset_bits: u32,
    /// The width of a scalar access's offset, with its sign.
    pub scalar_offset_bits: u32,
    /// The width of a buffer instruction's offset, which is never negative.
    pub buffer_offset_bits: u32,
    /// A flat instruction's offset may be negative, and so may the registers of a scratch address.
    pub has_signed_addresses: bool,
    /// A scratch address may add a vector register to a scalar one.
    pub scratch_takes_two_registers: bool,
    /// A scratch address may be the offset alone.
    pub scratch_takes_no_register: bool,
    /// A bit of a global or scratch load sends the value to LDS.
    pub has_load_to_lds_bit: bool,
    /// A buffer's descriptor chooses how accesses are checked against its range.
    pub descriptor_chooses_range_check: bool,
    /// The bit above a descriptor's stride is *cache swizzle*, a hint that changes no address.
    pub has_cache_swizzle: bool,
}

impl Generation {
    pub fn of(isa: Isa) -> &'static Self {
        match isa {
            Isa::Gfx101 => &RDNA_1,
            Isa::Gfx103 => &RDNA_2,
            // RDNA 3.5 only adds opcodes.
            Isa::Gfx11 | Isa::Gfx115 => &RDNA_3,
            Isa::Gfx12 => &RDNA_4,
            Isa::Gfx90a => &CDNA_2,
            Isa::Gfx942 => &CDNA_3,
        }
    }
}

const RDNA_1: Generation = Generation {
    layout: Layout::Rdna1,
    wave_sizes: &[32, 64],
    packs_thread_coordinates: false,
    starts_with_trap_registers: false,
    workgroup_info_has_wave_index: false,
    float_mode_bits: 10,
    has_half_registers: false,
    short_results_clear_register: false,
    cmpx_has_destination: false,
    long_forms_take_literal: true,
    has_sdwa: true,
    has_dpp_in_every_form: false,
    dpp_crosses_rows: false,
    permute_lanes: 32,
    float8_formats: None,
    wmma_splits_inputs: false,
    f64_mfma_negates: false,
    half_loads_clear_register: false,
    global_offset_bits: 12,
    scalar_offset_bits: 21,
    buffer_offset_bits: 12,
    has_signed_addresses: false,
    scratch_takes_two_registers: false,
    scratch_takes_no_register: false,
    has_load_to_lds_bit: true,
    descriptor_chooses_range_check: true,
    has_cache_swizzle: true,
};

const RDNA_2: Generation =
    Generation { workgroup_info_has_wave_index: true, scratch_takes_no_register: true, ..RDNA_1 };

const RDNA_3: Generation = Generation {
    layout: Layout::Rdna3,
    packs_thread_coordinates: true,
    has_half_registers: true,
    has_sdwa: false,
    has_dpp_in_every_form: true,
    global_offset_bits: 13,
    scratch_takes_two_registers: true,
    has_load_to_lds_bit: false,
    has_cache_swizzle: false,
    ..RDNA_2
};

const RDNA_4: Generation = Generation {
    layout: Layout::Rdna4,
    starts_with_trap_registers: true,
    float_mode_bits: 8,
    permute_lanes: 64,
    float8_formats: Some([FP8_OCP, BF8_OCP]),
    wmma_splits_inputs: true,
    global_offset_bits: 24,
    scalar_offset_bits: 24,
    buffer_offset_bits: 23,
    has_signed_addresses: true,
    ..RDNA_3
};

const CDNA_2: Generation = Generation {
    layout: Layout::Cdna,
    wave_sizes: &[64],
    packs_thread_coordinates: true,
    starts_with_trap_registers: false,
    workgroup_info_has_wave_index: false,
    float_mode_bits: 10,
    has_half_registers: false,
    short_results_clear_register: true,
    cmpx_has_destination: true,
    long_forms_take_literal: false,
    has_sdwa: true,
    has_dpp_in_every_form: false,
    dpp_crosses_rows: true,
    permute_lanes: 64,
    float8_formats: None,
    wmma_splits_inputs: false,
    f64_mfma_negates: false,
    half_loads_clear_register: true,
    global_offset_bits: 13,
    scalar_offset_bits: 21,
    buffer_offset_bits: 12,
    has_signed_addresses: false,
    scratch_takes_two_registers: false,
    scratch_takes_no_register: false,
    has_load_to_lds_bit: true,
    descriptor_chooses_range_check: false,
    has_cache_swizzle: true,
};

const CDNA_3: Generation = Generation {
    float8_formats: Some([FP8_FNUZ, BF8_FNUZ]),
    f64_mfma_negates: true,
    scratch_takes_two_registers: true,
    scratch_takes_no_register: true,
    has_load_to_lds_bit: false,
    ..CDNA_2
};
