//! A GPU instruction as the interpreter has it after decoding, in a form that does not depend on its encoding.
//!
//! An [`Instruction`] is a row of the opcode table, an [`Operand`] for each [`Role`], and the modifiers and flags of
//! all encodings together. What an encoding lacks is null or zero. Each instruction set's decoder fills it in, and
//! `exec` and `print` read it.
//!
//! A `Role` says what an operand is to the operation, whichever field carries it: a source (`A`, `B`, `C`), the
//! destination (`Dst`), or `Carry`, a second destination that takes a flag from each lane.

use redroc_targets::Encodings;

use super::modifiers::{MemoryFlags, Modifiers};
use super::opcode::{Opcode, Role, Size};
use crate::Isa;

// The scalar registers with names of their own. These numbers hold for every instruction set, whatever its encodings
// use.

/// The vector condition code: a pair with a bit per lane.
pub(crate) const VCC: u8 = 106;
/// The first of the trap handler's registers.
pub(crate) const TTMP0: u8 = 108;
/// The register that holds indices and offsets for several kinds of instruction.
pub(crate) const M0: u8 = 125;
/// A pair with a bit for each active lane.
pub(crate) const EXEC: u8 = 126;

/// The number of CDNA's first accumulation register. They follow the 256 other vector registers.
pub(crate) const ACCUMULATORS: u16 = 256;

/// A register or a constant. An operand that takes several registers is given by its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    /// Reads as zero, and discards what is written.
    Null,
    /// A scalar register; `vcc`, `m0` and `exec` are among them.
    Scalar(u8),
    /// A vector register; the accumulation registers are among them.
    Vector(u16),
    /// An inline constant from −16 to 64.
    Integer(i8),
    /// An index into [`INLINE_FLOATS`]. The constant's bits depend on the operand's type.
    Float(u8),
    /// A constant from the word after the instruction.
    Literal(u32),
    Special(Special),
}

/// The inline floating-point constants. The last is 1/2π, as the hardware has it.
pub(crate) const INLINE_FLOATS: [f64; 9] =
    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)];

/// A read-only value of the hardware's: a condition as 0 or 1, or the first or last address of an aperture, which is
/// the range of flat addresses that stands for shared or for private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    VccIsZero,
    ExecIsZero,
    /// The scalar condition code, which scalar comparisons and arithmetic set.
    Scc,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub isa: Isa,
    pub opcode: &'static Opcode,
    /// Indexed by [`Role`].
    pub operands: [Operand; 5],
    /// Indexed by [`Role`].
    pub sizes: [Size; 5],
    pub modifiers: Modifiers,
    pub flags: MemoryFlags,
    /// A constant or an address offset, sign-extended if the encoding makes it signed.
    pub immediate: i32,
}

impl Instruction {
    /// An instruction with no operands and no modifiers.
    pub fn blank(isa: Isa, opcode: &'static Opcode) -> Self {
        Self {
            isa,
            opcode,
            operands: [Operand::Null; 5],
            sizes: [Size::Words(1); 5],
            modifiers: Modifiers::default(),
            flags: MemoryFlags::default(),
            immediate: 0,
        }
    }

    #[inline]
    pub fn operand(&self, role: Role) -> Operand {
        self.operands[role as usize]
    }

    #[inline]
    pub fn size(&self, role: Role) -> Size {
        self.sizes[role as usize]
    }

    pub fn set(&mut self, role: Role, operand: Operand, size: Size) {
        self.operands[role as usize] = operand;
        self.sizes[role as usize] = size;
    }

    /// For RDNA 4's conversions of a single 8-bit float, the byte of the source or of the destination that it is.
    /// Two bits of `op_sel` say so, and for a source the first of them is the more significant.
    pub fn selected_byte(&self) -> Option<u8> {
        match self.opcode.name {
            _ if self.isa.encodings() != Encodings::Rdna4 => None,
            "v_cvt_f32_fp8" | "v_cvt_f32_bf8" => Some(self.modifiers.op_sel.reverse_bits() >> 6),
            "v_cvt_sr_fp8_f32" | "v_cvt_sr_bf8_f32" => Some(self.modifiers.op_sel >> 2),
            _ => None,
        }
    }

    /// The two 8-bit offsets that the immediate holds in a shared memory instruction with two addresses.
    #[inline(always)]
    pub fn offset_pair(&self) -> [i32; 2] {
        [self.immediate & 0xff, self.immediate >> 8]
    }
}
