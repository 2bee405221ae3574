//! The steps of decoding an instruction that several generations of AMD GPUs have in common.
//!
//! A [`Reader`] steps through the words of one instruction. Each generation's module chooses the encoding, and cuts
//! the words into [`Fields`], using the methods here for the encodings whose layout they share. [`Reader::assemble`] then turns
//! the fields that the opcode uses into operands.
//!
//! On the way, every operand is held as a *source code*, the numbering of the hardware's 9-bit source fields:
//!
//! | Codes | Meaning |
//! | --- | --- |
//! | 0 to 127 | Scalar registers |
//! | 128 to 254 | Inline constants, special values, and announcements of an extra word |
//! | 255 | A literal, in the word after the instruction |
//! | 256 to 511 | Vector registers |
//! | 512 to 767 | Accumulation registers. This range is ours, and no field holds it. |

use redroc_targets::Encodings;

use super::DecodeError;
use super::instruction::{Instruction, M0, Operand, Special, VCC};
use super::modifiers::{Dpp, MemoryFlags, Modifiers, RowPattern};
use super::opcode::{Field, Format, Opcode, Role, Size, Slot};
use crate::Isa;

/// The source code that announces a word with a DPP16 pattern, by which the first source comes from another lane.
pub(super) const DPP16: u32 = 250;
const LITERAL: u32 = 255;
/// The source code of `v0`.
pub(super) const VECTOR: u32 = 256;
/// The source code of `a0`.
pub(super) const ACCUMULATOR: u32 = 512;
/// A source code of our own, for an operand that the instruction's other fields switch off.
pub(super) const NO_OPERAND: u32 = 1024;

const SCALAR_REGISTERS: u32 = 128;
/// The registers in the vector file, and in the accumulation file.
const FILE_REGISTERS: u32 = 256;

/// The `count` bits of a word from bit `low` up.
pub(super) fn bits(word: u32, low: u32, count: u32) -> u32 {
    (word >> low) & ((1 << count) - 1)
}

pub(super) fn bit(word: u32, index: u32) -> bool {
    bits(word, index, 1) == 1
}

/// The low `count` bits of a word, as a signed number.
pub(super) fn signed_bits(word: u32, count: u32) -> i32 {
    (word << (32 - count)) as i32 >> (32 - count)
}

/// Makes a modifier from the two places where a word keeps its bits for the first and the second source.
pub(super) fn source_bits(word: u32, first: u32, second: u32) -> u8 {
    u8::from(bit(word, first)) | (u8::from(bit(word, second)) << 1)
}

/// An encoding's fields, before the opcode says which of them count. The operands are source codes.
#[derive(Default)]
pub(super) struct Fields {
    pub dst: u32,
    pub carry: u32,
    pub src: [u32; 3],
    pub modifiers: Modifiers,
    pub flags: MemoryFlags,
    pub immediate: i32,
}

/// A vector instruction as far as all generations agree on it. The generation's reader finishes and assembles it.
pub(super) type VectorFields = (&'static Opcode, Fields);

/// A cursor over the words of one instruction.
pub(super) struct Reader<'a> {
    pub isa: Isa,
    words: &'a [u32],
    pub first_word: u32,
    /// How many words have been read, not counting a literal.
    position: usize,
    /// Some operand is a literal. However many are, they share one word.
    has_literal: bool,
}

impl<'a> Reader<'a> {
    /// Reads the first word.
    pub fn new(isa: Isa, words: &'a [u32]) -> Result<Self, DecodeError> {
        let first_word = *words.first().ok_or(DecodeError::Truncated)?;
        Ok(Self { isa, words, first_word, position: 1, has_literal: false })
    }

    pub fn words_read(&self) -> usize {
        self.position + usize::from(self.has_literal)
    }

    fn peek_word(&self) -> Result<u32, DecodeError> {
        self.words.get(self.position).copied().ok_or(DecodeError::Truncated)
    }

    pub fn next_word(&mut self) -> Result<u32, DecodeError> {
        let word = self.peek_word()?;
        self.position += 1;
        Ok(word)
    }

    pub fn unknown_instruction(&self) -> DecodeError {
        DecodeError::Unknown(self.first_word)
    }

    pub fn invalid_operand(&self) -> DecodeError {
        DecodeError::Operand(self.first_word)
    }

    pub fn opcode(&self, format: Format, code: u32) -> Result<&'static Opcode, DecodeError> {
        Opcode::find(self.isa, format, code).ok_or(self.unknown_instruction())
    }

    /// The opcode of a flat, scratch or global instruction. They share an encoding, whose `segment` field tells which.
    pub fn flat_opcode(&self, segment: u32, code: u32) -> Result<&'static Opcode, DecodeError> {
        let format = match segment {
            0 => Format::Flat,
            1 => Format::Scratch,
            2 => Format::Global,
            _ => return Err(self.unknown_instruction()),
        };
        self.opcode(format, code)
    }

    /// Reads a scalar operation: SOP1 or SOP2 (one or two sources), SOPC (a comparison), SOPK (a 16-bit constant) or
    /// SOPP (program control). The highest values of SOP2's opcode field select the other four.
    pub fn scalar_alu(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first_word;
        let opcode = match bits(word, 23, 7) {
            0x7d => self.opcode(Format::Sop1, bits(word, 8, 8)),
            0x7e => self.opcode(Format::Sopc, bits(word, 16, 7)),
            0x7f => self.opcode(Format::Sopp, bits(word, 16, 7)),
            code @ 0x60.. => self.opcode(Format::Sopk, code - 0x60),
            code => self.opcode(Format::Sop2, code),
        }?;
        let src = [bits(word, 0, 8), bits(word, 8, 8), 0];
        // A few opcodes, such as `s_sendmsg_rtn` and `s_set_gpr_idx_on`, keep a number in their last source's field.
        let immediate = match opcode.format {
            Format::Sop1 => src[0] as i32,
            Format::Sopc => src[1] as i32,
            _ => signed_bits(word, 16),
        };
        self.assemble(opcode, Fields { dst: bits(word, 16, 7), src, immediate, ..Fields::default() })
    }

    /// Reads a one-word vector operation: VOP1 or VOP2 (one or two sources), or VOPC (a comparison). The highest values
    /// of VOP2's opcode field select the other two.
    pub fn short_vector_fields(&mut self) -> Result<VectorFields, DecodeError> {
        let word = self.first_word;
        let opcode = match bits(word, 25, 6) {
            0x3f => self.opcode(Format::Vop1, bits(word, 9, 8)),
            0x3e => self.opcode(Format::Vopc, bits(word, 17, 8)),
            code => self.opcode(Format::Vop2, code),
        }?;
        let src = [bits(word, 0, 9), VECTOR + bits(word, 9, 8), 0];
        let mut fields = Fields { dst: VECTOR + bits(word, 17, 8), src, ..Fields::default() };

        // These encodings have no modifiers of their own, but a DPP16 word brings some.
        if src[0] == DPP16 {
            let dpp_word = self.peek_word()?;
            fields.modifiers.neg = source_bits(dpp_word, 20, 22);
            fields.modifiers.abs = source_bits(dpp_word, 21, 23);
        }
        Ok((opcode, fields))
    }

    /// Reads VOP3, the two-word vector encoding with up to three sources. Its `omod` modifier scales the result.
    pub fn vop3_fields(&mut self) -> Result<VectorFields, DecodeError> {
        let opcode = self.opcode(Format::Vop3, bits(self.first_word, 16, 10))?;
        let second = self.next_word()?;
        let mut fields = long_vector_fields(self.first_word, second);
        fields.modifiers.omod = bits(second, 27, 2) as u8;
        // The carry's field lies where these two modifiers otherwise do.
        if opcode.has_field(Field::Carry) {
            fields.modifiers.abs = 0;
            fields.modifiers.op_sel = 0;
        }
        Ok((opcode, fields))
    }

    /// Reads VOP3P, the two-word vector encoding for packed values.
    pub fn vop3p_fields(&mut self) -> Result<VectorFields, DecodeError> {
        let opcode = self.opcode(Format::Vop3p, bits(self.first_word, 16, 7))?;
        let second = self.next_word()?;
        let mut fields = long_vector_fields(self.first_word, second);
        // The third source's bit of `op_sel_hi` lies where VOP3 has the destination's bit of `op_sel`.
        fields.modifiers.op_sel_hi = (bits(second, 27, 2) | (bits(self.first_word, 14, 1) << 2)) as u8;
        fields.modifiers.op_sel &= 0b111;
        Ok((opcode, fields))
    }

    /// Decodes the word that [`DPP16`] announces. `exists` says which patterns the generation has.
    pub fn dpp16(&self, word: u32, fetch_inactive: bool, exists: fn(RowPattern) -> bool) -> Result<Dpp, DecodeError> {
        match RowPattern::decode(bits(word, 8, 9)) {
            Some(pattern) if exists(pattern) => Ok(Dpp::Row {
                pattern,
                zero_if_invalid: bit(word, 19),
                bank_mask: bits(word, 24, 4) as u8,
                row_mask: bits(word, 28, 4) as u8,
                fetch_inactive,
            }),
            _ => Err(self.invalid_operand()),
        }
    }

    /// The fields of a buffer instruction, where every generation before RDNA 4 has them. The data is in the register
    /// file that starts at the source code `data_file`.
    pub fn two_word_buffer_fields(&self, second: u32, data_file: u32, flags: MemoryFlags) -> Fields {
        let address = VECTOR + bits(second, 0, 8);
        let scalar_offset = bits(second, 24, 8);
        // A descriptor is four aligned registers, so the field leaves out the lowest two bits of its number.
        let descriptor = bits(second, 16, 5) * 4;
        Fields {
            dst: if flags.to_shared { NO_OPERAND } else { data_file + bits(second, 8, 8) },
            src: [address, scalar_offset, descriptor],
            flags,
            immediate: bits(self.first_word, 0, 12) as i32,
            ..Fields::default()
        }
    }

    /// Assembles a buffer instruction. Its data is the operand [`Role::Dst`], in stores too.
    pub fn assemble_buffer(&mut self, opcode: &'static Opcode, mut fields: Fields) -> Result<Instruction, DecodeError> {
        let address_words = u8::from(fields.flags.has_offset) + u8::from(fields.flags.has_index);
        if address_words == 0 {
            fields.src[0] = NO_OPERAND;
        }
        let mut instruction = self.assemble(opcode, fields)?;
        // The address takes a register each for the index and the offset, so the flags decide its size.
        instruction.sizes[Role::A as usize] = Size::Words(address_words.max(1));
        Ok(instruction)
    }

    /// Makes an instruction, by taking from the fields the operands that the opcode has.
    pub fn assemble(&mut self, opcode: &'static Opcode, fields: Fields) -> Result<Instruction, DecodeError> {
        let Fields { dst, carry, src, modifiers, flags, immediate } = fields;
        // `slots` lists the opcode's operands. Without any, a DPP word or an SDWA word (which selects bytes or halves)
        // has nothing to modify.
        if opcode.slots.is_empty() && (modifiers.dpp.is_some() || modifiers.sdwa.is_some()) {
            return Err(self.invalid_operand());
        }

        let mut instruction = Instruction { modifiers, flags, immediate, ..Instruction::blank(self.isa, opcode) };
        // A role says what an operand is to the operation, whichever field carries it: a source (`A`, `B`, `C`), the
        // destination (`Dst`), or `Carry`, a second destination that takes a flag from each lane.
        for &Slot(role, field, size) in opcode.slots {
            let code = match field {
                Field::Dst => dst,
                // A scalar result in a vector instruction's destination field, to which `VECTOR` has been added.
                Field::ScalarDst if dst < VECTOR + SCALAR_REGISTERS => dst - VECTOR,
                Field::ScalarDst => return Err(self.invalid_operand()),
                Field::Carry => carry,
                Field::Src0 => src[0],
                Field::Src1 => src[1],
                Field::Src2 => src[2],
                Field::Vcc => VCC.into(),
                Field::Literal => LITERAL,
            };
            instruction.set(role, self.operand(code, size)?, size);
        }

        // With no scalar base (`C`), the vector address (`A`) is a whole pointer.
        if opcode.format == Format::Global && instruction.operand(Role::C) == Operand::Null {
            instruction.sizes[Role::A as usize] = Size::Words(2);
        }
        Ok(instruction)
    }

    /// Turns a source code into an operand, all of whose registers must lie in one register file.
    pub fn operand(&mut self, code: u32, size: Size) -> Result<Operand, DecodeError> {
        let last_code = code + u32::from(size.registers()) - 1;
        // Each file's codes start at a multiple of 256, so the quotient says which file a code is in.
        let stays_in_file = last_code / FILE_REGISTERS == code / FILE_REGISTERS;
        let encodings = self.isa.encodings();
        let is_before_rdna3 = matches!(encodings, Encodings::Cdna | Encodings::Rdna1);
        Ok(match code {
            NO_OPERAND => Operand::Null,
            // From RDNA 3 on, `null` is 124 and `m0` is 125. Before that they are the other way round, and CDNA has no
            // `null`.
            124 if !is_before_rdna3 => Operand::Null,
            124 if last_code == code => Operand::Scalar(M0),
            125 if encodings == Encodings::Rdna1 => Operand::Null,
            124 | 125 if is_before_rdna3 => return Err(self.invalid_operand()),
            0..SCALAR_REGISTERS if last_code < SCALAR_REGISTERS => Operand::Scalar(code as u8),
            // The inline integers 0 to 64, and then -1 to -16.
            128..=192 => Operand::Integer((code - 128) as i8),
            193..=208 => Operand::Integer(-((code - 192) as i8)),
            // The bounds of the flat address ranges that reach shared and scratch memory.
            235 => Operand::Special(Special::SharedBase),
            236 => Operand::Special(Special::SharedLimit),
            237 => Operand::Special(Special::PrivateBase),
            238 => Operand::Special(Special::PrivateLimit),
            // The inline floats, by their index in a table.
            240..=248 => Operand::Float((code - 240) as u8),
            251 if is_before_rdna3 => Operand::Special(Special::VccIsZero),
            252 if is_before_rdna3 => Operand::Special(Special::ExecIsZero),
            253 => Operand::Special(Special::Scc),
            // On CDNA, only one-word encodings may have a literal.
            LITERAL if encodings != Encodings::Cdna || self.position == 1 => {
                self.has_literal = true;
                Operand::Literal(self.peek_word()?)
            }
            // A lane mask can be only in scalar registers.
            VECTOR.. if stays_in_file && size != Size::Mask => Operand::Vector((code - VECTOR) as u16),
            _ => return Err(self.invalid_operand()),
        })
    }
}

/// The fields that VOP3 and VOP3P share. `neg`, `abs` and `op_sel` (use the high 16 bits) have a bit for each source.
fn long_vector_fields(first: u32, second: u32) -> Fields {
    let modifiers = Modifiers {
        neg: bits(second, 29, 3) as u8,
        abs: bits(first, 8, 3) as u8,
        op_sel: bits(first, 11, 4) as u8,
        clamp: bit(first, 15),
        ..Modifiers::default()
    };
    Fields {
        dst: VECTOR + bits(first, 0, 8),
        carry: bits(first, 8, 7),
        src: [bits(second, 0, 9), bits(second, 9, 9), bits(second, 18, 9)],
        modifiers,
        ..Fields::default()
    }
}
