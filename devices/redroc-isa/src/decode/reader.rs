//! What the encodings of all generations have in common.

use super::instruction::{Instruction, M0, MemoryFlags, Modifiers, Operand, Special, VCC};
use super::opcode::{Field, Format, Opcode, Role, Size, Slot};
use super::{DecodeError, Isa};

// Source codes. The last two are ours, and no field holds them.
pub(super) const DPP16: u32 = 250;
const LITERAL: u32 = 255;
pub(super) const VECTOR: u32 = 256;
pub(super) const ACCUMULATOR: u32 = 512;
pub(super) const NOTHING: u32 = 1024;

pub(super) fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

pub(super) fn bit(word: u32, index: u32) -> bool {
    bits(word, index, 1) == 1
}

pub(super) fn signed(word: u32, count: u32) -> i32 {
    (word << (32 - count)) as i32 >> (32 - count)
}

/// An encoding's fields, as source codes, before the opcode says which of them count.
#[derive(Default)]
pub(super) struct Fields {
    pub dst: u32,
    pub carry: u32,
    pub src: [u32; 3],
    pub modifiers: Modifiers,
    pub flags: MemoryFlags,
    pub immediate: i32,
}

/// A vector instruction, short of what only one generation has.
pub(super) type Vector = (&'static Opcode, Fields);

pub(super) struct Reader<'a> {
    pub isa: Isa,
    words: &'a [u32],
    pub first: u32,
    /// The words before any literal.
    fixed: usize,
    has_literal: bool,
}

impl<'a> Reader<'a> {
    pub fn new(isa: Isa, words: &'a [u32]) -> Result<Self, DecodeError> {
        Ok(Self { isa, words, first: *words.first().ok_or(DecodeError::Truncated)?, fixed: 1, has_literal: false })
    }

    pub fn length(&self) -> usize {
        self.fixed + usize::from(self.has_literal)
    }

    fn peek(&self) -> Result<u32, DecodeError> {
        self.words.get(self.fixed).copied().ok_or(DecodeError::Truncated)
    }

    pub fn next(&mut self) -> Result<u32, DecodeError> {
        self.peek().inspect(|_| self.fixed += 1)
    }

    pub fn opcode(&self, format: Format, code: u32) -> Result<&'static Opcode, DecodeError> {
        Opcode::find(self.isa, format, code).ok_or(DecodeError::Unknown(self.first))
    }

    pub fn scalar(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let opcode = match bits(word, 23, 7) {
            0x7d => self.opcode(Format::Sop1, bits(word, 8, 8)),
            0x7e => self.opcode(Format::Sopc, bits(word, 16, 7)),
            0x7f => self.opcode(Format::Sopp, bits(word, 16, 7)),
            code @ 0x60.. => self.opcode(Format::Sopk, code - 0x60),
            code => self.opcode(Format::Sop2, code),
        }?;
        let src = [bits(word, 0, 8), bits(word, 8, 8), 0];
        let immediate = match opcode.format {
            Format::Sop1 => src[0] as i32,
            Format::Sopc => src[1] as i32,
            _ => signed(word, 16),
        };
        self.assemble(opcode, Fields { dst: bits(word, 16, 7), src, immediate, ..Fields::default() })
    }

    /// The one-word vector encodings.
    pub fn two_sources(&mut self) -> Result<Vector, DecodeError> {
        let word = self.first;
        let opcode = match bits(word, 25, 6) {
            0x3f => self.opcode(Format::Vop1, bits(word, 9, 8)),
            0x3e => self.opcode(Format::Vopc, bits(word, 17, 8)),
            code => self.opcode(Format::Vop2, code),
        }?;
        let src = [bits(word, 0, 9), VECTOR + bits(word, 9, 8), 0];
        let mut fields = Fields { dst: VECTOR + bits(word, 17, 8), src, ..Fields::default() };
        if src[0] == DPP16 {
            let dpp = self.peek()?;
            fields.modifiers.neg = (bits(dpp, 20, 1) | bits(dpp, 22, 1) << 1) as u8;
            fields.modifiers.abs = (bits(dpp, 21, 1) | bits(dpp, 23, 1) << 1) as u8;
        }
        Ok((opcode, fields))
    }

    /// The fields that the plain and the packed three-source encodings share, and two bits that they do not.
    fn long_fields(&mut self) -> Result<(Fields, u8), DecodeError> {
        let word = self.first;
        let second = self.next()?;
        let mut fields = Fields {
            dst: VECTOR + bits(word, 0, 8),
            carry: bits(word, 8, 7),
            src: [0, 9, 18].map(|low| bits(second, low, 9)),
            ..Fields::default()
        };
        fields.modifiers.neg = bits(second, 29, 3) as u8;
        fields.modifiers.abs = bits(word, 8, 3) as u8;
        fields.modifiers.op_sel = bits(word, 11, 4) as u8;
        fields.modifiers.clamp = bit(word, 15);
        Ok((fields, bits(second, 27, 2) as u8))
    }

    pub fn three_sources(&mut self) -> Result<Vector, DecodeError> {
        let opcode = self.opcode(Format::Vop3, bits(self.first, 16, 10))?;
        let (mut fields, omod) = self.long_fields()?;
        fields.modifiers.omod = omod;
        if opcode.has(Field::Carry) {
            (fields.modifiers.abs, fields.modifiers.op_sel) = (0, 0);
        }
        Ok((opcode, fields))
    }

    pub fn packed(&mut self) -> Result<Vector, DecodeError> {
        let opcode = self.opcode(Format::Vop3p, bits(self.first, 16, 7))?;
        let (mut fields, op_sel_hi) = self.long_fields()?;
        fields.modifiers.op_sel_hi = op_sel_hi | (bits(self.first, 14, 1) << 2) as u8;
        fields.modifiers.op_sel &= 7;
        Ok((opcode, fields))
    }

    /// A buffer instruction, whose data is in the register file that starts at code `file`.
    pub fn buffer_operands(
        &mut self,
        opcode: &'static Opcode,
        second: u32,
        file: u32,
        flags: MemoryFlags,
    ) -> Result<Instruction, DecodeError> {
        let address_words = u8::from(flags.offset) + u8::from(flags.indexed);
        let fields = Fields {
            dst: if flags.to_shared { NOTHING } else { file + bits(second, 8, 8) },
            src: [
                if address_words == 0 { NOTHING } else { VECTOR + bits(second, 0, 8) },
                bits(second, 24, 8),
                bits(second, 16, 5) * 4,
            ],
            flags,
            immediate: bits(self.first, 0, 12) as i32,
            ..Fields::default()
        };
        let mut instruction = self.assemble(opcode, fields)?;
        instruction.sizes[Role::A as usize] = Size::Words(address_words.max(1));
        Ok(instruction)
    }

    /// Takes from the fields the operands that the opcode has.
    pub fn assemble(&mut self, opcode: &'static Opcode, fields: Fields) -> Result<Instruction, DecodeError> {
        let Fields { dst, carry, src, modifiers, flags, immediate } = fields;
        if opcode.slots.is_empty() && (modifiers.dpp.is_some() || modifiers.sdwa.is_some()) {
            return Err(DecodeError::Operand(self.first));
        }
        let mut instruction = Instruction { modifiers, flags, immediate, ..Instruction::blank(self.isa, opcode) };
        for &Slot(role, field, size) in opcode.slots {
            let code = match field {
                Field::Dst => dst,
                Field::ScalarDst if dst < VECTOR + 128 => dst - VECTOR,
                Field::ScalarDst => return Err(DecodeError::Operand(self.first)),
                Field::Carry => carry,
                Field::Src0 => src[0],
                Field::Src1 => src[1],
                Field::Src2 => src[2],
                Field::Vcc => VCC.into(),
                Field::Literal => LITERAL,
            };
            instruction.set(role, self.operand(code, size)?, size);
        }
        // With no scalar base, the vector address is a whole pointer.
        if opcode.format == Format::Global && instruction.operand(Role::C) == Operand::Null {
            instruction.sizes[Role::A as usize] = Size::Words(2);
        }
        Ok(instruction)
    }

    fn operand(&mut self, code: u32, size: Size) -> Result<Operand, DecodeError> {
        let last = code + if let Size::Words(count) = size { u32::from(count) - 1 } else { 0 };
        let cdna = self.isa.is_cdna();
        Ok(match code {
            NOTHING => Operand::Null,
            124 if cdna && last == code => Operand::Scalar(M0),
            124 if !cdna => Operand::Null,
            124 | 125 if cdna => return Err(DecodeError::Operand(self.first)),
            0..128 if last < 128 => Operand::Scalar(code as u8),
            128..=192 => Operand::Integer((code - 128) as i8),
            193..=208 => Operand::Integer(-((code - 192) as i8)),
            235 => Operand::Special(Special::SharedBase),
            236 => Operand::Special(Special::SharedLimit),
            237 => Operand::Special(Special::PrivateBase),
            238 => Operand::Special(Special::PrivateLimit),
            240..=248 => Operand::Float((code - 240) as u8),
            251 if cdna => Operand::Special(Special::VccIsZero),
            252 if cdna => Operand::Special(Special::ExecIsZero),
            253 => Operand::Special(Special::Scc),
            LITERAL if !cdna || self.fixed == 1 => {
                self.has_literal = true;
                Operand::Literal(self.peek()?)
            }
            VECTOR.. if last / 256 == code / 256 && size != Size::Mask => Operand::Vector((code - VECTOR) as u16),
            _ => return Err(DecodeError::Operand(self.first)),
        })
    }
}
