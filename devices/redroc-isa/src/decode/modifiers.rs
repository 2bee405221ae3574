//! The modifiers of a decoded GPU [`Instruction`](super::Instruction), which change how it reads its sources or writes
//! its result.
//!
//! Most are a few bits of a long encoding. Two kinds come in an extra word, which a reserved code in the first
//! source's field announces:
//!
//! - [`Dpp`] (data-parallel primitives) makes each lane take its first source from another lane.
//! - [`Sdwa`] (sub-dword addressing, before RDNA 3) makes operands a byte or a half of their register.

/// The modifiers of vector instructions. `neg`, `abs`, `op_sel` and `op_sel_hi` have a bit per operand, numbered by its
/// [`Role`](super::Role): 0 to 2 for the sources, and 3 for the destination.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Modifiers {
    /// Negate a source. In packed instructions, only for the low result.
    pub neg: u8,
    /// Take a source's absolute value. In packed instructions, these bits instead negate it for the high result.
    pub abs: u8,
    /// Take the high half of a 16-bit operand. In packed instructions, for the low result.
    pub op_sel: u8,
    /// In packed instructions, take the high half of a source for the high result.
    pub op_sel_hi: u8,
    /// Limit a floating-point result to the range from 0 to 1, or saturate an integer result.
    pub clamp: bool,
    /// The output modifier: 1, 2 and 3 multiply the result by 2, 4 and ½.
    pub omod: u8,
    pub dpp: Option<Dpp>,
    pub sdwa: Option<Sdwa>,
    /// How a matrix instruction shares out its inputs. It is all zeros in any other instruction.
    pub matrix: MatrixControl,
}

/// Which lane each lane takes its first source from.
///
/// A *row* is 16 consecutive lanes, and a *bank* is one of the four groups of 4 lanes in a row. A lane's source is
/// *invalid* if the pattern gives it none, or if the source lane is inactive and `fetch_inactive` is not set.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Dpp {
    /// DPP16: one of a list of patterns.
    Row {
        pattern: RowPattern,
        /// A bit for each row that takes part.
        row_mask: u8,
        /// A bit for each bank that takes part.
        bank_mask: u8,
        /// A lane with an invalid source reads zero. Otherwise it takes no part.
        zero_if_invalid: bool,
        fetch_inactive: bool,
    },
    /// DPP8: within each group of 8 lanes, three bits of `selectors` for each lane name its source.
    Eight { selectors: u32, fetch_inactive: bool },
}

/// A pattern of DPP16. Data moves *left* when it moves to lower lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowPattern {
    /// Within each group of 4 lanes, two bits for each lane name its source.
    QuadPermute(u8),
    ShiftLeft(u8),
    ShiftRight(u8),
    RotateRight(u8),
    /// Reverses each row.
    Mirror,
    /// Reverses each group of 8 lanes.
    HalfMirror,
    /// All lanes of a row read this lane of it.
    Share(u8),
    /// Each lane reads the lane whose number differs in these bits. RDNA only.
    XorMask(u8),

    // The rest cross rows, and are CDNA's only. The first four move the whole wave by one lane.
    WaveShiftLeft,
    WaveRotateLeft,
    WaveShiftRight,
    WaveRotateRight,
    /// Each row reads the last lane of the row before.
    Broadcast15,
    /// The upper 32 lanes read lane 31.
    Broadcast31,
}

impl RowPattern {
    /// Decodes the nine bits of `dpp_ctrl`. Shifts by no lanes, like all reserved values, give `None`.
    pub(super) fn decode(control: u32) -> Option<Self> {
        let argument = (control & 15) as u8;
        Some(match control {
            0..=0xff => Self::QuadPermute(control as u8),
            0x101..=0x10f => Self::ShiftLeft(argument),
            0x111..=0x11f => Self::ShiftRight(argument),
            0x121..=0x12f => Self::RotateRight(argument),
            0x130 => Self::WaveShiftLeft,
            0x134 => Self::WaveRotateLeft,
            0x138 => Self::WaveShiftRight,
            0x13c => Self::WaveRotateRight,
            0x140 => Self::Mirror,
            0x141 => Self::HalfMirror,
            0x142 => Self::Broadcast15,
            0x143 => Self::Broadcast31,
            0x150..=0x15f => Self::Share(argument),
            0x160..=0x16f => Self::XorMask(argument),
            _ => return None,
        })
    }

    /// Whether some lane reads a lane of another row.
    pub(super) fn crosses_rows(self) -> bool {
        use RowPattern::*;
        matches!(self, WaveShiftLeft | WaveRotateLeft | WaveShiftRight | WaveRotateRight | Broadcast15 | Broadcast31)
    }
}

/// Which part of each source is read, and which part of the destination is written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sdwa {
    pub sources: [SdwaPart; 2],
    /// A bit per source: sign-extend its part.
    pub sign_extend: u8,
    pub result: SdwaPart,
    pub unused: SdwaUnused,
}

/// A part of a 32-bit register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SdwaPart {
    Byte0,
    Byte1,
    Byte2,
    Byte3,
    LowHalf,
    HighHalf,
    Whole,
}

impl SdwaPart {
    /// Decodes a three-bit field, whose last value is reserved.
    pub(super) fn decode(code: u32) -> Option<Self> {
        use SdwaPart::*;
        [Byte0, Byte1, Byte2, Byte3, LowHalf, HighHalf, Whole].get(code as usize).copied()
    }

    #[inline]
    pub fn lowest_bit(self) -> u32 {
        match self {
            Self::Byte0 | Self::LowHalf | Self::Whole => 0,
            Self::Byte1 => 8,
            Self::Byte2 | Self::HighHalf => 16,
            Self::Byte3 => 24,
        }
    }

    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::Byte0 | Self::Byte1 | Self::Byte2 | Self::Byte3 => 8,
            Self::LowHalf | Self::HighHalf => 16,
            Self::Whole => 32,
        }
    }
}

/// What becomes of the destination's bits outside the part that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SdwaUnused {
    Zero,
    /// The bits above the part get its sign, and those below it zeros.
    SignExtend,
    Preserve,
}

impl SdwaUnused {
    /// Decodes a two-bit field, whose last value is reserved.
    pub(super) fn decode(code: u32) -> Option<Self> {
        [Self::Zero, Self::SignExtend, Self::Preserve].get(code as usize).copied()
    }
}

/// How a CDNA matrix instruction, which may multiply several blocks at once, shares its inputs out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MatrixControl {
    /// `cbsz`: the blocks form groups of 2 to this power, which share their A.
    pub broadcast_bits: u8,
    /// `abid`: which block of each group supplies that A.
    pub broadcast_block: u8,
    /// `blgp`: how B's lanes are rearranged.
    pub lane_pattern: u8,
}

/// The small fields of memory instructions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryFlags {
    /// Cache policy, like `slc` and `dlc`. On an atomic, it asks for the old value.
    pub glc: bool,
    pub slc: bool,
    pub dlc: bool,
    /// RDNA 4's cache policy: which caches an access must reach, and how long they should keep its data.
    pub scope: u8,
    pub temporal_hint: u8,
    /// `idxen`: a buffer instruction's vector address has a record's index.
    pub has_index: bool,
    /// `offen`: a buffer instruction's vector address has an offset, after any index.
    pub has_offset: bool,
    /// `lds`: a load goes to shared memory, and not to registers.
    pub to_shared: bool,
}
