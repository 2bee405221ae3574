//! A decoded instruction, in a form that does not depend on its encoding.

use super::Isa;
use super::opcode::{Opcode, Role, Size};

pub(crate) const VCC: u8 = 106;
pub(crate) const M0: u8 = 125;
pub(crate) const EXEC: u8 = 126;
/// CDNA's accumulation registers follow the other vector registers.
pub(crate) const ACCUMULATORS: u16 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Operand {
    /// Reads as zero, and discards what is written.
    #[default]
    Null,
    /// A scalar register; `vcc`, `m0` and `exec` are among them.
    Scalar(u8),
    Vector(u16),
    Integer(i8),
    /// An index into [`FLOATS`]. Its bits depend on the operand's type.
    Float(u8),
    Literal(u32),
    Special(Special),
}

/// The inline floating-point constants. The last is 1/2π, as the hardware has it.
pub(crate) const FLOATS: [f64; 9] = [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    VccIsZero,
    ExecIsZero,
    Scc,
}

/// Which lane each lane takes its first source from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Dpp {
    /// A pattern over rows of 16 lanes.
    Row { control: u16, row_mask: u8, bank_mask: u8, zero_if_invalid: bool, fetch_inactive: bool },
    /// Three bits per lane, within groups of 8.
    Eight { selectors: u32, fetch_inactive: bool },
}

impl Dpp {
    /// Reads the word that holds a row pattern.
    pub(super) fn row(word: u32, fetch_inactive: bool) -> Self {
        Self::Row {
            control: (word >> 8 & 0x1ff) as u16,
            zero_if_invalid: word >> 19 & 1 != 0,
            bank_mask: (word >> 24 & 15) as u8,
            row_mask: (word >> 28) as u8,
            fetch_inactive,
        }
    }
}

/// Which part of each source is read, and of the destination written: a byte (0 to 3), a half (4 and 5), or all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sdwa {
    pub sources: [u8; 2],
    /// A bit per [`Role`]: sign-extend the part.
    pub signed: u8,
    pub result: u8,
    /// What becomes of the rest of the destination: zeros, the sign above and zeros below, or no change.
    pub rest: u8,
}

impl Sdwa {
    pub const WHOLE: u8 = 6;
}

/// How a CDNA matrix instruction shares its inputs out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MatrixControl {
    /// In each group of 2^`broadcast_bits` blocks, all take A from the `broadcast_block`th.
    pub broadcast_bits: u8,
    pub broadcast_block: u8,
    /// How B's lanes are rearranged.
    pub lane_pattern: u8,
}

/// Each `u8` holds a bit per [`Role`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Modifiers {
    pub neg: u8,
    /// In packed instructions, these bits negate the high halves instead.
    pub abs: u8,
    /// Take the high half of a 16-bit operand; in packed instructions, for the low result.
    pub op_sel: u8,
    pub op_sel_hi: u8,
    pub clamp: bool,
    /// Multiply the result by 2, 4 or ½.
    pub omod: u8,
    pub dpp: Option<Dpp>,
    pub sdwa: Option<Sdwa>,
    pub matrix: MatrixControl,
}

/// The single-bit fields of memory instructions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MemoryFlags {
    /// Cache policy; on an atomic, return the old value.
    pub glc: bool,
    pub slc: bool,
    pub dlc: bool,
    pub indexed: bool,
    pub offset: bool,
    /// A load goes to shared memory, and not to registers.
    pub to_shared: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub isa: Isa,
    pub opcode: &'static Opcode,
    pub operands: [Operand; 5],
    pub sizes: [Size; 5],
    pub modifiers: Modifiers,
    pub flags: MemoryFlags,
    /// A constant or an address offset, sign-extended if the encoding makes it signed.
    pub immediate: i32,
}

impl Instruction {
    /// With no operands and no modifiers.
    pub fn blank(isa: Isa, opcode: &'static Opcode) -> Self {
        let (operands, modifiers, flags) = Default::default();
        Self { isa, opcode, operands, sizes: [Size::Words(1); 5], modifiers, flags, immediate: 0 }
    }

    #[inline]
    pub fn operand(&self, role: Role) -> Operand {
        self.operands[role as usize]
    }

    pub fn set(&mut self, role: Role, operand: Operand, size: Size) {
        (self.operands[role as usize], self.sizes[role as usize]) = (operand, size);
    }
}

impl Role {
    /// This role's bit of a modifier.
    #[inline]
    pub fn of(self, bits: u8) -> bool {
        bits >> self as u8 & 1 != 0
    }
}
