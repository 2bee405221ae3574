//! The rows of the generated opcode tables.

use std::sync::OnceLock;

use super::Isa;
use super::generated::{gfx11, gfx90a, gfx942};

/// An instruction encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Sop2,
    Sopk,
    Sop1,
    Sopc,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Scratch,
    Global,
    Buffer,
}

/// What an operand is to the operation, whichever encoding carries it.
///
/// In memory instructions `A` is the address, `B` the data or scalar offset, and `C` the second
/// data, scalar base or descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    A,
    B,
    C,
    Dst,
    Carry,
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
    Vcc,
    Literal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Half,
    Words(u8),
    /// One bit per lane.
    Mask,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot(pub Role, pub Field, pub Size);

#[derive(Debug)]
pub(crate) struct Opcode {
    pub format: Format,
    code: u16,
    pub name: &'static str,
    /// The operands, in the assembler's order.
    pub slots: &'static [Slot],
}

const CODES: usize = 1024;

impl Opcode {
    pub(super) const fn new(format: Format, code: u16, name: &'static str, slots: &'static [Slot]) -> Self {
        Self { format, code, name, slots }
    }

    pub fn all(isa: Isa) -> &'static [Self] {
        match isa {
            Isa::Gfx11 => gfx11::OPCODES,
            Isa::Gfx90a => gfx90a::OPCODES,
            Isa::Gfx942 => gfx942::OPCODES,
        }
    }

    pub(super) fn find(isa: Isa, format: Format, code: u32) -> Option<&'static Self> {
        static INDEXES: [OnceLock<Vec<Option<&'static Opcode>>>; 3] = [const { OnceLock::new() }; 3];
        let index = INDEXES[isa as usize].get_or_init(|| {
            let mut index = vec![None; (Format::Buffer as usize + 1) * CODES];
            for opcode in Self::all(isa) {
                index[opcode.format as usize * CODES + usize::from(opcode.code)] = Some(opcode);
            }
            index
        });
        index[format as usize * CODES + code as usize]
    }

    /// On CDNA, whether this vector operation has a one-word encoding, whichever this row is.
    pub fn has_short_form(&self) -> bool {
        self.format != Format::Vop3 || self.code < 0x1c0
    }

    pub fn has(&self, field: Field) -> bool {
        self.slots.iter().any(|slot| slot.1 == field)
    }
}
