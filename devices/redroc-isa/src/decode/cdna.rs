//! Where each of the encodings of CDNA 2 and 3 keeps its fields.

use super::instruction::{Dpp, Instruction, MatrixControl, MemoryFlags, Modifiers, Operand, Sdwa};
use super::opcode::{Format, Opcode, Role, Size};
use super::reader::{ACCUMULATOR, DPP16, Fields, NOTHING, Reader, VECTOR, bit, bits, signed};
use super::{DecodeError, Isa};

/// The source code that announces a word of byte and half-word selectors.
const SDWA: u32 = 249;
const NO_BASE: u32 = 0x7f;

/// The first code of the register file that an `acc` bit selects.
fn file(accumulator: bool) -> u32 {
    if accumulator { ACCUMULATOR } else { VECTOR }
}

/// The same register number in the accumulator file, if the bit says so. Constants stay.
fn moved(code: u32, accumulator: bool) -> u32 {
    if code >= VECTOR { code - VECTOR + file(accumulator) } else { code }
}

impl Reader<'_> {
    pub fn read_cdna(&mut self) -> Result<Instruction, DecodeError> {
        match self.first >> 26 {
            0x00..=0x1f => self.cdna_short_vector(),
            0x20..=0x2f => self.scalar(),
            0x30 => self.cdna_scalar_memory(),
            0x34 if self.first >> 23 == 0x1a7 => self.cdna_packed(),
            0x34 => self.cdna_long_vector(),
            0x36 => self.cdna_shared(),
            0x37 => self.cdna_flat(),
            0x38 => self.cdna_buffer(),
            _ => Err(DecodeError::Unknown(self.first)),
        }
    }

    fn cdna_scalar_memory(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let second = self.next()?;
        let has_immediate = bit(word, 17);
        let has_register = bit(word, 14);
        let register = match (has_register, has_immediate) {
            (true, _) => bits(second, 25, 7),
            (false, false) => bits(second, 0, 7),
            (false, true) => NOTHING,
        };
        let fields = Fields {
            dst: bits(word, 6, 7),
            src: [bits(word, 0, 6) * 2, register, 0],
            flags: MemoryFlags { glc: bit(word, 16), ..MemoryFlags::default() },
            immediate: if has_immediate { signed(second, 21) } else { 0 },
            ..Fields::default()
        };
        self.assemble(self.opcode(Format::Smem, bits(word, 18, 8))?, fields)
    }

    fn cdna_short_vector(&mut self) -> Result<Instruction, DecodeError> {
        let (opcode, mut fields) = self.two_sources()?;
        match fields.src[0] {
            SDWA => return self.sdwa(opcode, fields),
            DPP16 => {
                let word = self.next()?;
                // Shifts by no lanes, and patterns that only RDNA has.
                if !matches!(
                    bits(word, 8, 9),
                    0..=0xff | 0x101..=0x10f | 0x111..=0x11f | 0x121..=0x130 | 0x134 | 0x138 | 0x13c | 0x140..=0x143 | 0x150..=0x15f
                ) {
                    return Err(DecodeError::Operand(self.first));
                }
                (fields.src[0], fields.modifiers.dpp) = (VECTOR + bits(word, 0, 8), Some(Dpp::row(word, false)));
            }
            _ => {}
        }
        if opcode.name == "v_accvgpr_mov_b32" {
            (fields.dst, fields.src[0]) = (moved(fields.dst, true), moved(fields.src[0], true));
        }
        self.assemble(opcode, fields)
    }

    fn sdwa(&mut self, opcode: &'static Opcode, mut fields: Fields) -> Result<Instruction, DecodeError> {
        let word = self.next()?;
        let both = |low: u32| (bits(word, low, 1) | bits(word, low + 8, 1) << 1) as u8;
        let compares = opcode.format == Format::Vopc;
        let unary = opcode.format == Format::Vop1;
        let mut sdwa = Sdwa {
            sources: [bits(word, 16, 3) as u8, if unary { Sdwa::WHOLE } else { bits(word, 24, 3) as u8 }],
            signed: both(19),
            result: Sdwa::WHOLE,
            rest: 0,
        };
        fields.src[0] = bits(word, 0, 8) + if bit(word, 23) { 0 } else { VECTOR };
        fields.src[1] -= if bit(word, 31) { VECTOR } else { 0 };
        (fields.modifiers.neg, fields.modifiers.abs) = (both(20), both(21));
        // A conversion from 8-bit floats always writes whole registers.
        if !compares && !opcode.name.ends_with('8') {
            (sdwa.result, sdwa.rest) = (bits(word, 8, 3) as u8, bits(word, 11, 2) as u8);
        }
        if !compares {
            (fields.modifiers.clamp, fields.modifiers.omod) = (bit(word, 13), bits(word, 14, 2) as u8);
        }
        let mask = (compares && bit(word, 15)).then(|| bits(word, 8, 7) as u8);
        if sdwa.sources.contains(&7) || sdwa.result == 7 || sdwa.rest == 3 || mask.is_some_and(|first| first % 2 == 1) {
            return Err(DecodeError::Operand(self.first));
        }
        fields.modifiers.sdwa = Some(sdwa);
        let mut instruction = self.assemble(opcode, fields)?;
        if let Some(first) = mask {
            instruction.set(Role::Dst, Operand::Scalar(first), Size::Words(2));
        }
        Ok(instruction)
    }

    fn cdna_long_vector(&mut self) -> Result<Instruction, DecodeError> {
        let (opcode, fields) = self.three_sources()?;
        self.assemble(opcode, fields)
    }

    fn cdna_packed(&mut self) -> Result<Instruction, DecodeError> {
        let (opcode, mut fields) = self.packed()?;
        let Modifiers { neg, abs, op_sel_hi, clamp, .. } = fields.modifiers;
        match opcode.name {
            "v_accvgpr_read_b32" => {
                (fields.src[0], fields.modifiers) = (moved(fields.src[0], true), Modifiers::default())
            }
            "v_accvgpr_write_b32" => (fields.dst, fields.modifiers) = (moved(fields.dst, true), Modifiers::default()),
            // These give the bits of the usual modifiers meanings of their own.
            name if name.contains("mfma") => {
                let [a, b, c] = fields.src;
                fields.src = [moved(a, op_sel_hi & 1 != 0), moved(b, op_sel_hi & 2 != 0), moved(c, clamp)];
                fields.dst = moved(fields.dst, clamp);
                let negates = self.isa == Isa::Gfx942 && name.ends_with("f64");
                let matrix = MatrixControl {
                    broadcast_bits: abs,
                    broadcast_block: bits(self.first, 11, 4) as u8,
                    lane_pattern: if negates { 0 } else { neg },
                };
                fields.modifiers = Modifiers { matrix, neg: if negates { neg } else { 0 }, ..Modifiers::default() };
            }
            _ => {}
        }
        self.assemble(opcode, fields)
    }

    fn cdna_shared(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let second = self.next()?;
        if bit(word, 16) {
            // The global data share, which HSA gives no kernel.
            return Err(DecodeError::Operand(word));
        }
        let [a, b, c, dst] = second.to_le_bytes().map(u32::from);
        let data = file(bit(word, 25));
        let fields = Fields {
            dst: data + dst,
            src: [VECTOR + a, data + b, data + c],
            immediate: bits(word, 0, 16) as i32,
            ..Fields::default()
        };
        self.assemble(self.opcode(Format::Ds, bits(word, 17, 8))?, fields)
    }

    fn cdna_flat(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let second = self.next()?;
        let segment = [Format::Flat, Format::Scratch, Format::Global].get(bits(word, 14, 2) as usize).copied();
        let opcode = self.opcode(segment.ok_or(DecodeError::Unknown(word))?, bits(word, 18, 7))?;
        let base = bits(second, 16, 7);
        let data = file(bit(second, 23));
        let newer = self.isa == Isa::Gfx942;
        let flags = MemoryFlags {
            glc: bit(word, 16),
            slc: bit(word, 17),
            dlc: bit(word, 25),
            to_shared: if newer { opcode.name.contains("_lds_") } else { bit(word, 13) },
            ..MemoryFlags::default()
        };
        if opcode.format == Format::Flat && bit(word, 12) {
            // Its offset is a bit shorter than the others'.
            return Err(DecodeError::Operand(word));
        }
        let no_address = opcode.format == Format::Scratch && if newer { !bit(word, 13) } else { base != NO_BASE };
        let no_result = flags.to_shared || opcode.name.contains("_atomic_") && !flags.glc;
        let fields = Fields {
            dst: if no_result { NOTHING } else { data + bits(second, 24, 8) },
            src: [
                if no_address { NOTHING } else { VECTOR + bits(second, 0, 8) },
                data + bits(second, 8, 8),
                if base == NO_BASE { NOTHING } else { base },
            ],
            flags,
            immediate: if opcode.format == Format::Flat { bits(word, 0, 12) as i32 } else { signed(word, 13) },
            ..Fields::default()
        };
        self.assemble(opcode, fields)
    }

    fn cdna_buffer(&mut self) -> Result<Instruction, DecodeError> {
        let word = self.first;
        let second = self.next()?;
        let flags = MemoryFlags {
            offset: bit(word, 12),
            indexed: bit(word, 13),
            glc: bit(word, 14),
            dlc: bit(word, 15),
            to_shared: bit(word, 16),
            slc: bit(word, 17),
        };
        self.buffer_operands(self.opcode(Format::Buffer, bits(word, 18, 7))?, second, file(bit(second, 23)), flags)
    }
}
