//! The types of the decoder's opcode tables, which are in `generated`, and the search through those tables.
//!
//! `cargo xtask isa-tables` writes one table for each instruction set, from what LLVM's disassembler prints. A row is
//! an [`Opcode`]: a format and a number, the mnemonic, and a [`Slot`] for each operand. An operation that has several
//! encodings has a row for each.

use std::sync::OnceLock;

use super::generated::{gfx11, gfx12, gfx90a, gfx101, gfx103, gfx115, gfx942};
use crate::Isa;

/// An instruction encoding, by its name in AMD's manuals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// Scalar, with two sources.
    Sop2,
    /// Scalar, with a 16-bit constant.
    Sopk,
    /// Scalar, with one source.
    Sop1,
    /// Scalar comparisons.
    Sopc,
    /// Program control, such as branches and waits.
    Sopp,
    /// Scalar memory accesses.
    Smem,
    /// Vector, with one source, in one word.
    Vop1,
    /// Vector, with two sources, in one word.
    Vop2,
    /// Vector comparisons, in one word.
    Vopc,
    /// Vector, with up to three sources and all modifiers, in two words.
    Vop3,
    /// Vector, on packed values or matrices, in two words.
    Vop3p,
    /// One instruction of a dual-issue pair.
    Vopd,
    /// Shared memory accesses.
    Ds,
    /// Accesses at flat addresses, which may be in global, shared or scratch memory.
    Flat,
    Scratch,
    Global,
    /// Accesses through a buffer descriptor.
    Buffer,
}

impl Format {
    /// The number of formats. It relies on `Buffer` being the last.
    const COUNT: usize = Self::Buffer as usize + 1;

    pub fn is_memory(self) -> bool {
        matches!(self, Self::Smem | Self::Ds | Self::Flat | Self::Scratch | Self::Global | Self::Buffer)
    }
}

/// What an operand is to the operation, whichever encoding carries it.
///
/// `A`, `B` and `C` are the sources. In memory instructions `A` is the address, `B` the data or scalar offset, and `C`
/// the second data, scalar base or descriptor. A role's number indexes an instruction's operands, and is also its bit
/// in a modifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    A,
    B,
    C,
    Dst,
    /// A second destination, which takes a flag from each lane.
    Carry,
}

impl Role {
    pub const SOURCES: [Self; 3] = [Self::A, Self::B, Self::C];
    pub const SOURCES_AND_DST: [Self; 4] = [Self::A, Self::B, Self::C, Self::Dst];

    /// Whether a modifier that has a bit per role has this role's bit set.
    #[inline]
    pub fn is_set_in(self, modifier: u8) -> bool {
        (modifier >> self as u8) & 1 != 0
    }
}

/// Where the encoding keeps an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Dst,
    /// The vector destination's bits, naming a scalar register.
    ScalarDst,
    Carry,
    Src0,
    Src1,
    Src2,
    /// Nowhere: the operand is always `vcc`.
    Vcc,
    /// The word after the instruction.
    Literal,
}

/// How much of the registers an operand takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    /// The low or the high 16 bits of a register, which the assembler writes `v0.l` and `v0.h`.
    Half,
    /// This many consecutive registers.
    Words(u8),
    /// One bit per lane, in one scalar register or in two, by the wave's size.
    Mask,
}

impl Size {
    /// The number of registers, counting a mask as one.
    #[inline]
    pub fn registers(self) -> u8 {
        match self {
            Self::Words(count) => count,
            Self::Half | Self::Mask => 1,
        }
    }
}

/// One operand of an opcode: its role, its field and its size. It is a tuple to keep the generated tables short.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot(pub Role, pub Field, pub Size);

/// One row of an opcode table.
#[derive(Debug)]
pub(crate) struct Opcode {
    pub format: Format,
    /// The value of the encoding's opcode field.
    code: u16,
    /// The mnemonic, without an encoding's suffix such as `_e32`.
    pub name: &'static str,
    /// The operands, in the assembler's order.
    pub slots: &'static [Slot],
}

/// The widest opcode field has ten bits.
const CODES_PER_FORMAT: usize = 1024;

/// One instruction set's opcodes, at `format * CODES_PER_FORMAT + code`.
type OpcodeIndex = Vec<Option<&'static Opcode>>;

impl Opcode {
    pub(super) const fn new(format: Format, code: u16, name: &'static str, slots: &'static [Slot]) -> Self {
        Self { format, code, name, slots }
    }

    /// An instruction set's whole table.
    pub fn all(isa: Isa) -> &'static [Self] {
        match isa {
            Isa::Gfx101 => gfx101::OPCODES,
            Isa::Gfx103 => gfx103::OPCODES,
            Isa::Gfx11 => gfx11::OPCODES,
            Isa::Gfx115 => gfx115::OPCODES,
            Isa::Gfx12 => gfx12::OPCODES,
            Isa::Gfx90a => gfx90a::OPCODES,
            Isa::Gfx942 => gfx942::OPCODES,
        }
    }

    /// Looks an opcode up in an index, which is built on first use.
    pub(super) fn find(isa: Isa, format: Format, code: u32) -> Option<&'static Self> {
        static INDEXES: [OnceLock<OpcodeIndex>; Isa::ALL.len()] = [const { OnceLock::new() }; Isa::ALL.len()];
        let index = INDEXES[isa as usize].get_or_init(|| {
            let mut index = vec![None; Format::COUNT * CODES_PER_FORMAT];
            for opcode in Self::all(isa) {
                index[opcode.format as usize * CODES_PER_FORMAT + usize::from(opcode.code)] = Some(opcode);
            }
            index
        });
        index[format as usize * CODES_PER_FORMAT + code as usize]
    }

    /// On CDNA, whether this vector operation has a one-word encoding, whichever encoding this row is for.
    pub fn has_short_form(&self) -> bool {
        /// The VOP3 codes below this repeat the operations of VOPC, VOP2 and VOP1.
        const FIRST_VOP3_ONLY: u16 = 0x1c0;
        self.format != Format::Vop3 || self.code < FIRST_VOP3_ONLY
    }

    /// Whether an SDWA word may select a part of the destination. A comparison writes a mask, and a conversion from
    /// 8-bit floats always writes whole registers.
    pub(super) fn sdwa_selects_result(&self) -> bool {
        // SDWA is sub-dword addressing. The conversions are told by their names, which end in `fp8` or `bf8`.
        self.format != Format::Vopc && !self.name.ends_with('8')
    }

    /// Whether it is a scalar, flat, global or buffer atomic. Those of shared memory are not named so.
    pub fn is_atomic(&self) -> bool {
        self.name.contains("_atomic_")
    }

    pub fn has_field(&self, wanted: Field) -> bool {
        self.slots.iter().any(|&Slot(_, field, _)| field == wanted)
    }

    /// The roles of the operands, in the assembler's order.
    pub fn roles(&self) -> impl Iterator<Item = Role> {
        self.slots.iter().map(|&Slot(role, _, _)| role)
    }

    pub fn name_contains_any(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.name.contains(part))
    }
}
