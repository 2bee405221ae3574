//! Where each of RDNA 3's encodings keeps its fields.

use super::DecodeError;
use super::instruction::{Dpp, Instruction, MemoryFlags};
use super::opcode::{Field, Format, Size, Slot};
use super::reader::{DPP16, Fields, NOTHING, Reader, VECTOR, Vector, bit, bits, signed};

// Source codes that announce a further word.
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;

impl Reader<'_> {
    pub fn read_rdna(&mut self) -> Result<(Instruction, Option<Instruction>), DecodeError> {
        let single = match self.first >> 26 {
            0x00..=0x1f => self.short_vector(),
            0x20..=0x2f => self.scalar(),
            0x32 => return self.dual(),
            0x33 if self.first >> 24 == 0xcc => self.long_vector(Self::packed),
            0x35 => self.long_vector(Self::three_sources),
            0x36 => self.shared(),
            0x37 => self.flat(),
            0x38 => self.buffer(),
            0x3d => self.scalar_memory(),
            _ => Err(DecodeError::Unknown(self.first)),
        };
        Ok((single?, None))
    }

    fn scalar_memory(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let second = self.next()?;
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
        let (opcode, mut fields) = self.two_sources()?;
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

    fn long_vector(&mut self, read: fn(&mut Self) -> Result<Vector, DecodeError>) -> Result<Instruction, DecodeError> {
        let (opcode, mut fields) = read(self)?;
        self.dpp(&mut fields)?;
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
            _ => Dpp::row(word, bit(word, 18)),
        });
        Ok(())
    }

    fn dual(&mut self) -> Result<(Instruction, Option<Instruction>), DecodeError> {
        let word = self.first;
        let second = self.next()?;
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
        let word = self.first;
        let second = self.next()?;
        if bit(word, 17) {
            // The global data share, which HSA gives no kernel.
            return Err(DecodeError::Operand(word));
        }
        let [a, b, c, dst] = second.to_le_bytes().map(|register| VECTOR + u32::from(register));
        let fields = Fields { dst, src: [a, b, c], immediate: bits(word, 0, 16) as i32, ..Fields::default() };
        self.assemble(self.opcode(Format::Ds, bits(word, 18, 8))?, fields)
    }

    fn flat(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let second = self.next()?;
        let segment = [Format::Flat, Format::Scratch, Format::Global].get(bits(word, 16, 2) as usize).copied();
        let opcode = self.opcode(segment.ok_or(DecodeError::Unknown(word))?, bits(word, 18, 7))?;
        let flags =
            MemoryFlags { dlc: bit(word, 13), glc: bit(word, 14), slc: bit(word, 15), ..MemoryFlags::default() };
        let no_address = opcode.format == Format::Scratch && !bit(second, 23);
        let no_result = opcode.name.contains("_atomic_") && !flags.glc;
        let fields = Fields {
            dst: if no_result { NOTHING } else { VECTOR + bits(second, 24, 8) },
            src: [
                if no_address { NOTHING } else { VECTOR + bits(second, 0, 8) },
                VECTOR + bits(second, 8, 8),
                bits(second, 16, 7),
            ],
            flags,
            immediate: if opcode.format == Format::Flat { bits(word, 0, 13) as i32 } else { signed(word, 13) },
            ..Fields::default()
        };
        self.assemble(opcode, fields)
    }

    fn buffer(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let second = self.next()?;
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
            to_shared: false,
        };
        self.buffer_operands(self.opcode(Format::Buffer, bits(word, 18, 8))?, second, VECTOR, flags)
    }
}
