//! The AMD GPU instruction sets that the emulator knows, and how they differ.
//!
//! Every difference is a field of [`Features`], so other modules match on an [`Isa`] only to choose its opcode table.
//! The table of features has a column for each instruction set, and no defaults: a new set does not compile until each
//! question is answered for it.
//!
//! To add an instruction set:
//!
//! 1. Add a variant to [`Isa`] and to [`Isa::ALL`], a column to the table, and its processors to `target.rs`.
//! 2. Generate its opcode table with `cargo xtask isa-tables`, and name the table in `redroc-isa`'s `decode/opcode.rs`.
//! 3. If its fields lie in new places, add to [`Encodings`], and write a reader like `decode/rdna3.rs`.
//! 4. Map its spellings of known operations in `exec/names.rs`, and write handlers for its new operations.

/// An instruction set. RDNA is the family for graphics, and CDNA the one for data centres.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    /// RDNA 1.
    Gfx101,
    /// RDNA 2.
    Gfx103,
    /// RDNA 3.
    Gfx11,
    /// RDNA 3.5.
    Gfx115,
    /// RDNA 4.
    Gfx12,
    /// CDNA 2.
    Gfx90a,
    /// CDNA 3.
    Gfx942,
}

impl Isa {
    /// Every instruction set, with the name of a processor that has it.
    pub const ALL: [(Self, &str); 7] = [
        (Self::Gfx101, "gfx1010"),
        (Self::Gfx103, "gfx1030"),
        (Self::Gfx11, "gfx1100"),
        (Self::Gfx115, "gfx1151"),
        (Self::Gfx12, "gfx1201"),
        (Self::Gfx90a, "gfx90a"),
        (Self::Gfx942, "gfx942"),
    ];

    /// The numbers of lanes that a kernel's waves may have, the usual one first.
    pub fn wave_sizes(self) -> &'static [u32] {
        if self.features().has_wave32 { &[32, 64] } else { &[64] }
    }

    /// The number of lanes in a wave, unless a kernel is compiled for another.
    pub fn default_wave_size(self) -> u32 {
        self.wave_sizes()[0]
    }

    /// Where its instructions keep their fields.
    #[inline(always)]
    pub fn encodings(self) -> Encodings {
        self.features().encodings
    }
}

/// A layout of instructions' fields, and with it a dialect of the assembler's syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encodings {
    Cdna,
    /// RDNA 2 has these too.
    Rdna1,
    /// RDNA 3.5 has these too.
    Rdna3,
    Rdna4,
}

/// An instruction set's matrix multiply-accumulates, and how they spread a matrix over a wave's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixCores {
    None,
    /// WMMA, in which every group of 16 lanes holds the same whole inputs.
    WmmaRepeated,
    /// WMMA, in which each group of 16 lanes holds its own part of the inputs.
    WmmaSplit,
    Mfma,
}

/// The formats of an instruction set's 8-bit floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float8Formats {
    None,
    /// "Finite, NaN, unsigned zero": the bits of −0 are the only NaN.
    Fnuz,
    /// Those of the Open Compute Project.
    Ocp,
}

/// Defines [`Features`] and [`Isa::features`]. Each row is a field, and then its value for each instruction set.
macro_rules! features {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $values:expr;)*) => {
        /// What one instruction set does differently from another.
        #[derive(Clone, Copy)]
        pub struct Features {
            $($(#[$doc])* pub $name: $type,)*
        }

        impl Isa {
            /// Returned by value, so that reading one field compiles to one lookup.
            #[inline(always)]
            pub fn features(self) -> Features {
                Features {
                    $($name: {
                        const VALUES: &[$type; Isa::ALL.len()] = &$values;
                        VALUES[self as usize]
                    },)*
                }
            }
        }
    };
}

use Encodings::{Cdna, Rdna1, Rdna3, Rdna4};
use Float8Formats::{Fnuz, Ocp};
use MatrixCores::{Mfma, WmmaRepeated, WmmaSplit};
const Y: bool = true;
const N: bool = false;
const NO_MATRIX: MatrixCores = MatrixCores::None;
const NO_FLOAT8: Float8Formats = Float8Formats::None;

// The columns are RDNA 1, 2, 3, 3.5 and 4, and then CDNA 2 and 3.
features! {
    encodings: Encodings = [Rdna1, Rdna1, Rdna3, Rdna3, Rdna4, Cdna, Cdna];
    /// What ROCm adds to the processor's name: whether on-chip memory corrects errors (`sramecc`), and whether an
    /// access is retried after a page fault (`xnack`). A GPU that has no choice does not say.
    target_features: &'static str = [":xnack-", "", "", "", "", ":sramecc+:xnack-", ":sramecc+:xnack-"];

    // Starting a kernel.

    /// A kernel may ask for 32-lane waves.
    has_wave32: bool = [Y, Y, Y, Y, Y, N, N];
    /// With 64-lane waves, the unit in which a kernel descriptor counts vector registers.
    wave64_register_granule: usize = [4, 4, 4, 4, 4, 8, 8];
    /// A kernel may ask for its first arguments in scalar registers.
    preloads_arguments: bool = [N, N, N, N, N, Y, Y];
    /// The register that describes a wave's workgroup also holds the wave's index.
    reports_wave_index: bool = [N, Y, Y, Y, Y, N, N];
    /// A thread's coordinates share `v0`. Otherwise they are in `v0`, `v1` and `v2`.
    packs_thread_coordinates: bool = [N, N, Y, Y, Y, Y, Y];
    /// A workgroup's position is in the trap handler's registers. Otherwise it follows the kernel's user registers.
    position_in_trap_registers: bool = [N, N, N, N, Y, N, N];

    // Arithmetic.

    /// The mode register chooses how NaNs go through minima, maxima and `clamp`. Otherwise `clamp` always makes them
    /// zero, and the opcode chooses for the others.
    has_nan_modes: bool = [Y, Y, Y, Y, N, Y, Y];
    /// An operand can name either half of a register, which the assembler writes `v0.l` and `v0.h`.
    has_half_registers: bool = [N, N, Y, Y, Y, N, N];
    /// Most operations with a 16-bit result clear the other half of its register.
    short_results_clear_register: bool = [N, N, N, N, N, Y, Y];
    /// `v_cmpx` writes a destination of its own as well as `exec`, the mask of active lanes.
    cmpx_has_destination: bool = [N, N, N, N, N, Y, Y];
    matrix_cores: MatrixCores = [NO_MATRIX, NO_MATRIX, WmmaRepeated, WmmaRepeated, WmmaSplit, Mfma, Mfma];
    /// In `f64` matrix multiply-adds (MFMA), the field that otherwise rearranges B's lanes negates the sources.
    f64_mfma_negates: bool = [N, N, N, N, N, N, Y];
    float8_formats: Float8Formats = [NO_FLOAT8, NO_FLOAT8, NO_FLOAT8, NO_FLOAT8, Ocp, NO_FLOAT8, Fnuz];

    // Hardware registers, which `s_getreg` and `s_setreg` reach by number.

    /// The two that say where on the chip a wave runs: `HW_ID1` and `HW_ID2` on RDNA, and `HW_ID` and `XCC_ID` on CDNA.
    location_registers: [u32; 2] = [[23, 24], [23, 24], [23, 24], [23, 24], [23, 24], [4, 20], [4, 20]];
    /// Those that a kernel may write, but which mean nothing to an emulator: the base of scratch memory (20 and 21),
    /// and the mode of the instruction scheduler (26).
    ignored_registers: &'static [u32] = [&[20, 21], &[20, 21], &[], &[], &[26], &[], &[]];
    /// How many bits the count of cycles has. More than 32 take a second register.
    cycle_counter_bits: u32 = [20, 20, 20, 20, 60, 20, 20];

    // Memory.

    /// A load into one half of a register clears the other half, since registers with error correction can only
    /// be written whole.
    d16_loads_clear_register: bool = [N, N, N, N, N, Y, Y];
    /// The compare-and-swap of shared memory (LDS, or `ds` in mnemonics) takes the value to compare with first, and the
    /// new value second.
    ds_compare_value_comes_first: bool = [Y, Y, N, N, N, Y, Y];
    /// How many neighbouring lanes `ds_permute` and `ds_bpermute` reach, in a wave that has so many.
    permute_lanes: usize = [32, 32, 32, 32, 64, 64, 64];
    /// A buffer descriptor chooses how accesses are checked against its bounds. Otherwise the instruction does.
    descriptor_selects_bounds_check: bool = [Y, Y, Y, Y, Y, N, N];
    /// The bits of a buffer descriptor's second word that interleave its records in memory. Where bit 30 is not among
    /// them, it only spreads accesses over the cache's banks, and changes no address.
    descriptor_swizzle_bits: u32 = [1 << 31, 1 << 31, 3 << 30, 3 << 30, 3 << 30, 1 << 31, 1 << 31];
    /// Kernels reach their scratch memory through a buffer descriptor.
    scratch_through_descriptor: bool = [Y, Y, N, N, N, Y, N];
    /// A scratch instruction has a bit that says whether it has a vector address. Otherwise it has a vector
    /// address just when it has no scalar one.
    scratch_has_address_bit: bool = [N, N, Y, Y, Y, N, Y];
    /// A global or scratch load into shared memory has an opcode of its own. Otherwise a bit asks for it, if anything
    /// does.
    has_lds_load_opcodes: bool = [N, N, N, N, N, N, Y];
    /// Two of the cache-policy bits name the scope of an access (`sc0`, `sc1`), also in cache-control instructions.
    has_cache_scopes: bool = [N, N, N, N, N, N, Y];
}
