//! Where each of RDNA 3's encodings keeps its fields.

use super::DecodeError;
use super::instruction::{Dpp, Instruction, MemoryFlags, Modifiers, Operand, Special, VCC};
use super::opcode::{Field, Format, Opcode, Role, Size, Slot};

// Source codes. Those from `VECTOR` up name vector registers.
const NULL: u32 = 124;
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;
const DPP16: u32 = 250;
const LITERAL: u32 = 255;
const VECTOR: u32 = 256;

fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

fn bit(word: u32, index: u32) -> bool {
    bits(word, index, 1) == 1
}

fn signed(word: u32, count: u32) -> i32 {
    (word << (32 - count)) as i32 >> (32 - count)
}

/// An encoding's fields, as source codes, before the opcode says which of them count.
#[derive(Default)]
struct Fields {
    dst: u32,
    carry: u32,
    src: [u32; 3],
    modifiers: Modifiers,
    flags: MemoryFlags,
    immediate: i32,
}

pub(super) struct Reader<'a> {
    words: &'a [u32],
    first: u32,
    /// The words before any literal.
    fixed: usize,
    has_literal: bool,
}

impl<'a> Reader<'a> {
    pub fn new(words: &'a [u32]) -> Result<Self, DecodeError> {
        Ok(Self { words, first: *words.first().ok_or(DecodeError::Truncated)?, fixed: 1, has_literal: false })
    }

    pub fn length(&self) -> usize {
        self.fixed + usize::from(self.has_literal)
    }

    fn peek(&self) -> Result<u32, DecodeError> {
        self.words.get(self.fixed).copied().ok_or(DecodeError::Truncated)
    }

    fn next(&mut self) -> Result<u32, DecodeError> {
        self.peek().inspect(|_| self.fixed += 1)
    }

    fn opcode(&self, format: Format, code: u32) -> Result<&'static Opcode, DecodeError> {
        Opcode::find(format, code).ok_or(DecodeError::Unknown(self.first))
    }

    pub fn read(&mut self) -> Result<(Instruction, Option<Instruction>), DecodeError> {
        let single = match self.first >> 26 {
            0x00..=0x1f => self.short_vector(),
            0x20..=0x2f => self.scalar(),
            0x32 => return self.dual(),
            0x33 if self.first >> 24 == 0xcc => self.packed(),
            0x35 => self.long_vector(),
            0x36 => self.shared(),
            0x37 => self.flat(),
            0x38 => self.buffer(),
            0x3d => self.scalar_memory(),
            _ => Err(DecodeError::Unknown(self.first)),
        };
        Ok((single?, None))
    }

    fn scalar(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let opcode = match bits(word, 23, 7) {
            0x7d => self.opcode(Format::Sop1, bits(word, 8, 8)),
            0x7e => self.opcode(Format::Sopc, bits(word, 16, 7)),
            0x7f => self.opcode(Format::Sopp, bits(word, 16, 7)),
            code @ 0x60.. => self.opcode(Format::Sopk, code - 0x60),
            code => self.opcode(Format::Sop2, code),
        }?;
        let src = [bits(word, 0, 8), bits(word, 8, 8), 0];
        let immediate = if opcode.format == Format::Sop1 { src[0] as i32 } else { signed(word, 16) };
        self.assemble(opcode, Fields { dst: bits(word, 16, 7), src, immediate, ..Fields::default() })
    }

    fn scalar_memory(&mut self) -> Result<Instruction, DecodeError> {
        let (word, second) = (self.first, self.next()?);
        let fields = Fields {
            dst: bits(word, 6, 7),
            src: [bits(word, 0, 6) * 2, bits(second, 25, 7), 0],
            flags: MemoryFlags { glc: bit(word, 14), dlc: bit(word, 13), ..MemoryFlags::default() },
            immediate: signed(second, 21),
            ..Fields::default()
        };
        self.assemble(self.opcode(Format::Smem, bits(word, 18, 8))?, fields)
    }

    fn short_vector(&mut self) -> Result<Instruction, DecodeError> {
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
        self.dpp(&mut fields)?;

        // Here the top bit of a 16-bit operand's register number picks the register's half.
        for &Slot(role, field, size) in opcode.slots {
            let code = match field {
                Field::Dst => &mut fields.dst,
                Field::Src0 => &mut fields.src[0],
                Field::Src1 => &mut fields.src[1],
                _ => continue,
            };
            if size == Size::Half && *code >= VECTOR + 128 {
                *code -= 128;
                fields.modifiers.op_sel |= 1 << role as u8;
            }
        }
        self.assemble(opcode, fields)
    }

    /// The fields that the plain and the packed three-source encodings share.
    fn three_sources(&mut self) -> Result<(Fields, u32), DecodeError> {
        let (word, second) = (self.first, self.next()?);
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
        self.dpp(&mut fields)?;
        Ok((fields, bits(second, 27, 2)))
    }

    fn long_vector(&mut self) -> Result<Instruction, DecodeError> {
        let opcode = self.opcode(Format::Vop3, bits(self.first, 16, 10))?;
        let (mut fields, omod) = self.three_sources()?;
        fields.modifiers.omod = omod as u8;
        if opcode.has(Field::Carry) {
            (fields.modifiers.abs, fields.modifiers.op_sel) = (0, 0);
        }
        self.assemble(opcode, fields)
    }

    fn packed(&mut self) -> Result<Instruction, DecodeError> {
        let opcode = self.opcode(Format::Vop3p, bits(self.first, 16, 7))?;
        let (mut fields, op_sel_hi) = self.three_sources()?;
        fields.modifiers.op_sel_hi = (op_sel_hi | bits(self.first, 14, 1) << 2) as u8;
        fields.modifiers.op_sel &= 7;
        self.assemble(opcode, fields)
    }

    /// Reads the extra word that a cross-lane first source announces.
    fn dpp(&mut self, fields: &mut Fields) -> Result<(), DecodeError> {
        let kind = fields.src[0];
        if ![DPP16, DPP8, DPP8_FETCH_INACTIVE].contains(&kind) {
            return Ok(());
        }
        let word = self.next()?;
        fields.src[0] = VECTOR + bits(word, 0, 8);
        fields.modifiers.dpp = Some(match (kind, bits(word, 8, 9) as u16) {
            (DPP8 | DPP8_FETCH_INACTIVE, _) => Dpp::Eight { selectors: word >> 8, fetch_inactive: kind != DPP8 },
            (_, 0x100 | 0x110 | 0x120 | 0x130..=0x13f | 0x142..=0x14f | 0x170..) => {
                return Err(DecodeError::Operand(self.first));
            }
            (_, control) => Dpp::Row {
                control,
                fetch_inactive: bit(word, 18),
                zero_if_invalid: bit(word, 19),
                bank_mask: bits(word, 24, 4) as u8,
                row_mask: bits(word, 28, 4) as u8,
            },
        });
        Ok(())
    }

    fn dual(&mut self) -> Result<(Instruction, Option<Instruction>), DecodeError> {
        let (word, second) = (self.first, self.next()?);
        let x = bits(second, 24, 8);
        // The two destinations always differ in their lowest bit.
        let y = bits(second, 17, 7) << 1 | (!x & 1);
        let mut half = |code: u32, dst: u32, sources: u32| {
            let src = [bits(sources, 0, 9), VECTOR + bits(sources, 9, 8), 0];
            self.assemble(self.opcode(Format::Vopd, code)?, Fields { dst: VECTOR + dst, src, ..Fields::default() })
        };
        Ok((half(bits(word, 22, 4), x, word)?, Some(half(bits(word, 17, 5), y, second)?)))
    }

    fn shared(&mut self) -> Result<Instruction, DecodeError> {
        let (word, second) = (self.first, self.next()?);
        if bit(word, 17) {
            // The global data share, which HSA gives no kernel.
            return Err(DecodeError::Operand(word));
        }
        let [a, b, c, dst] = second.to_le_bytes().map(|register| VECTOR + u32::from(register));
        let fields = Fields { dst, src: [a, b, c], immediate: bits(word, 0, 16) as i32, ..Fields::default() };
        self.assemble(self.opcode(Format::Ds, bits(word, 18, 8))?, fields)
    }

    fn flat(&mut self) -> Result<Instruction, DecodeError> {
        let (word, second) = (self.first, self.next()?);
        let segment = [Format::Flat, Format::Scratch, Format::Global].get(bits(word, 16, 2) as usize).copied();
        let opcode = self.opcode(segment.ok_or(DecodeError::Unknown(word))?, bits(word, 18, 7))?;
        let flags =
            MemoryFlags { dlc: bit(word, 13), glc: bit(word, 14), slc: bit(word, 15), ..MemoryFlags::default() };
        let no_address = opcode.format == Format::Scratch && !bit(second, 23);
        let no_result = opcode.name.contains("_atomic_") && !flags.glc;
        let fields = Fields {
            dst: if no_result { NULL } else { VECTOR + bits(second, 24, 8) },
            src: [
                if no_address { NULL } else { VECTOR + bits(second, 0, 8) },
                VECTOR + bits(second, 8, 8),
                bits(second, 16, 7),
            ],
            flags,
            immediate: if opcode.format == Format::Flat { bits(word, 0, 13) as i32 } else { signed(word, 13) },
            ..Fields::default()
        };
        let mut instruction = self.assemble(opcode, fields)?;
        // With no scalar base, the vector address is a whole pointer.
        if opcode.format == Format::Global && instruction.operand(Role::C) == Operand::Null {
            instruction.sizes[Role::A as usize] = Size::Words(2);
        }
        Ok(instruction)
    }

    fn buffer(&mut self) -> Result<Instruction, DecodeError> {
        let (word, second) = (self.first, self.next()?);
        if bit(second, 21) {
            // Texture-fail reporting.
            return Err(DecodeError::Operand(word));
        }
        let flags = MemoryFlags {
            slc: bit(word, 12),
            dlc: bit(word, 13),
            glc: bit(word, 14),
            offset: bit(second, 22),
            indexed: bit(second, 23),
        };
        let address_words = u8::from(flags.offset) + u8::from(flags.indexed);
        let fields = Fields {
            dst: VECTOR + bits(second, 8, 8),
            src: [
                if address_words == 0 { NULL } else { VECTOR + bits(second, 0, 8) },
                bits(second, 24, 8),
                bits(second, 16, 5) * 4,
            ],
            flags,
            immediate: bits(word, 0, 12) as i32,
            ..Fields::default()
        };
        let mut instruction = self.assemble(self.opcode(Format::Buffer, bits(word, 18, 8))?, fields)?;
        instruction.sizes[Role::A as usize] = Size::Words(address_words.max(1));
        Ok(instruction)
    }

    /// Takes from the fields the operands that the opcode has.
    fn assemble(&mut self, opcode: &'static Opcode, fields: Fields) -> Result<Instruction, DecodeError> {
        let Fields { dst, carry, src, modifiers, flags, immediate } = fields;
        let mut instruction = Instruction {
            opcode,
            operands: Default::default(),
            sizes: [Size::Words(1); 5],
            modifiers,
            flags,
            immediate,
        };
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
        Ok(instruction)
    }

    fn operand(&mut self, code: u32, size: Size) -> Result<Operand, DecodeError> {
        let last = code + if let Size::Words(count) = size { u32::from(count) - 1 } else { 0 };
        Ok(match code {
            NULL => Operand::Null,
            0..128 if last < 128 => Operand::Scalar(code as u8),
            128..=192 => Operand::Integer((code - 128) as i8),
            193..=208 => Operand::Integer(-((code - 192) as i8)),
            235 => Operand::Special(Special::SharedBase),
            236 => Operand::Special(Special::SharedLimit),
            237 => Operand::Special(Special::PrivateBase),
            238 => Operand::Special(Special::PrivateLimit),
            240..=248 => Operand::Float((code - 240) as u8),
            253 => Operand::Special(Special::Scc),
            LITERAL => {
                self.has_literal = true;
                Operand::Literal(self.peek()?)
            }
            VECTOR.. if last < VECTOR + 256 && size != Size::Mask => Operand::Vector((code - VECTOR) as u16),
            _ => return Err(DecodeError::Operand(self.first)),
        })
    }
}
