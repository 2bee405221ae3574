//! Decodes SDWA (sub-dword addressing) words, which CDNA and RDNA 1 and 2 have. Such a word follows a one-word vector
//! instruction, and makes its operands a byte or a half of their registers.

use super::DecodeError;
use super::instruction::Instruction;
use super::modifiers::{Sdwa, SdwaPart, SdwaUnused};
use super::opcode::{Format, Opcode, Role, Size};
use super::reader::{Fields, Reader, VECTOR, bit, bits, source_bits};

/// The code for the first source that says that an SDWA word follows.
pub(super) const ANNOUNCEMENT: u32 = 249;

/// Finishes a one-word vector instruction by reading its SDWA word, which also names the real first source.
pub(super) fn finish(
    reader: &mut Reader,
    opcode: &'static Opcode,
    mut fields: Fields,
) -> Result<Instruction, DecodeError> {
    let word = reader.next_word()?;
    fields.modifiers.sdwa = Some(parts(opcode, word).ok_or(reader.invalid_operand())?);
    // `source_bits` takes the positions of the first source's bit and of the second's.
    fields.modifiers.neg = source_bits(word, 20, 28);
    fields.modifiers.abs = source_bits(word, 21, 29);

    // A bit for each source says that its eight bits name a scalar register or a constant.
    fields.src[0] = bits(word, 0, 8) + if bit(word, 23) { 0 } else { VECTOR };
    if bit(word, 31) {
        fields.src[1] -= VECTOR;
    }

    if opcode.format != Format::Vopc {
        fields.modifiers.clamp = bit(word, 13);
        fields.modifiers.omod = bits(word, 14, 2) as u8;
        return reader.assemble(opcode, fields);
    }

    // A comparison uses the result's fields to name the scalar registers that take its mask, in place of `vcc`.
    let mut instruction = reader.assemble(opcode, fields)?;
    if bit(word, 15) && opcode.roles().any(|role| role == Role::Dst) {
        let first_register = bits(word, 8, 7);
        // Without 32-lane waves, a mask is always an aligned pair.
        let size = if reader.isa.features().has_wave32 { Size::Mask } else { Size::Words(2) };
        if !first_register.is_multiple_of(size.registers().into()) {
            return Err(reader.invalid_operand());
        }
        instruction.set(Role::Dst, reader.operand(first_register, size)?, size);
    }
    Ok(instruction)
}

/// The parts that an SDWA word selects, or `None` if a field that the opcode uses has a reserved value.
fn parts(opcode: &Opcode, word: u32) -> Option<Sdwa> {
    let mut sdwa = Sdwa {
        sources: [SdwaPart::decode(bits(word, 16, 3))?, SdwaPart::Whole],
        sign_extend: source_bits(word, 19, 27),
        result: SdwaPart::Whole,
        unused: SdwaUnused::Zero,
    };
    if opcode.format != Format::Vop1 {
        sdwa.sources[1] = SdwaPart::decode(bits(word, 24, 3))?;
    }
    if opcode.sdwa_selects_result() {
        sdwa.result = SdwaPart::decode(bits(word, 8, 3))?;
        sdwa.unused = SdwaUnused::decode(bits(word, 11, 2))?;
    }
    Some(sdwa)
}
