//! Decodes the machine code of RDNA 3 and 3.5 GPUs for the emulator: where each encoding keeps its fields.
//!
//! [`read`] chooses the encoding, and there is a function for each. The function cuts the words into [`Fields`], whose
//! operands are [source codes](super::reader), and has the [`Reader`] assemble them. In those codes, scalar register
//! `n` is `n`, and vector register `n` is `VECTOR + n`. The bit positions are those of the chapter on microcode formats
//! in AMD's manual, and `bits(word, low, count)` takes `count` bits from bit `low` up.

use super::DecodeError;
use super::instruction::Instruction;
use super::modifiers::{Dpp, MemoryFlags};
use super::opcode::{Field, Format, Size, Slot};
use super::reader::{DPP16, Fields, NO_OPERAND, Reader, VECTOR, VectorFields, bit, bits, signed_bits};

// The source codes that announce a word with a DPP8 pattern.
const DPP8: u32 = 233;
const DPP8_FETCH_INACTIVE: u32 = 234;

/// Reads one instruction, or both of a dual-issue pair.
pub(super) fn read(reader: &mut Reader) -> Result<(Instruction, Option<Instruction>), DecodeError> {
    // The top six bits select the encoding.
    let instruction = match reader.first_word >> 26 {
        0x37 => flat(reader)?,
        0x38 => buffer(reader)?,
        0x3d => scalar_memory(reader)?,
        _ => return read_arithmetic_or_shared(reader),
    };
    Ok((instruction, None))
}

/// Reads the encodings that RDNA 4 keeps: arithmetic, and accesses to shared memory.
pub(super) fn read_arithmetic_or_shared(
    reader: &mut Reader,
) -> Result<(Instruction, Option<Instruction>), DecodeError> {
    let word = reader.first_word;
    let instruction = match word >> 26 {
        0x00..=0x1f => short_vector(reader)?,
        0x20..=0x2f => reader.scalar_alu()?,
        0x32 => {
            let [first, second] = dual_issue(reader)?;
            return Ok((first, Some(second)));
        }
        0x33 if word >> 24 == 0xcc => long_vector(reader.vop3p_fields()?, reader)?,
        0x35 => long_vector(reader.vop3_fields()?, reader)?,
        0x36 => shared_memory(reader)?,
        _ => return Err(reader.unknown_instruction()),
    };
    Ok((instruction, None))
}

/// Reads SMEM, a scalar memory access. Here and below, `glc`, `slc` and `dlc` are cache-policy bits.
fn scalar_memory(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    // The base is an aligned pair of registers, so the field leaves out the lowest bit of its number.
    let base = bits(first, 0, 6) * 2;
    let offset_register = bits(second, 25, 7);
    let fields = Fields {
        dst: bits(first, 6, 7),
        src: [base, offset_register, 0],
        flags: MemoryFlags { glc: bit(first, 14), dlc: bit(first, 13), ..MemoryFlags::default() },
        immediate: signed_bits(second, 21),
        ..Fields::default()
    };
    let opcode = reader.opcode(Format::Smem, bits(first, 18, 8))?;
    reader.assemble(opcode, fields)
}

/// Reads VOP1, VOP2 or VOPC, the one-word vector encodings.
fn short_vector(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    /// These encodings lack `op_sel`. Instead, this bit of a 16-bit operand's register number picks the high half.
    const HIGH_HALF: u32 = 128;

    let (opcode, mut fields) = reader.short_vector_fields()?;
    read_dpp(reader, &mut fields)?;
    // A slot describes one operand: its role (which source, or the destination), its field and its size. A high half is
    // recorded in the role's bit of `op_sel`, as the two-word encodings have it.
    for &Slot(role, field, size) in opcode.slots {
        let code = match field {
            Field::Dst => &mut fields.dst,
            Field::Src0 => &mut fields.src[0],
            Field::Src1 => &mut fields.src[1],
            _ => continue,
        };
        if size == Size::Half && *code >= VECTOR + HIGH_HALF {
            *code -= HIGH_HALF;
            fields.modifiers.op_sel |= 1 << role as u8;
        }
    }
    reader.assemble(opcode, fields)
}

/// Finishes VOP3 or VOP3P (packed), the two-word vector encodings.
fn long_vector((opcode, mut fields): VectorFields, reader: &mut Reader) -> Result<Instruction, DecodeError> {
    read_dpp(reader, &mut fields)?;
    reader.assemble(opcode, fields)
}

/// If the first source announces a DPP word, reads that word, which also names the real first source. DPP
/// (data-parallel primitives) makes that source come from another lane, within groups of 16 or 8.
pub(super) fn read_dpp(reader: &mut Reader, fields: &mut Fields) -> Result<(), DecodeError> {
    let announcement = fields.src[0];
    if !matches!(announcement, DPP16 | DPP8 | DPP8_FETCH_INACTIVE) {
        return Ok(());
    }

    let word = reader.next_word()?;
    let dpp = if announcement == DPP16 {
        let fetch_inactive = bit(word, 18);
        // The closure says which patterns exist. RDNA lacks those that move data between rows of 16 lanes.
        reader.dpp16(word, fetch_inactive, |pattern| !pattern.crosses_rows())?
    } else {
        Dpp::Eight { selectors: word >> 8, fetch_inactive: announcement == DPP8_FETCH_INACTIVE }
    };
    fields.src[0] = VECTOR + bits(word, 0, 8);
    fields.modifiers.dpp = Some(dpp);
    Ok(())
}

/// Reads VOPD, a pair of instructions that issue together, which the manual calls X and Y. X's sources are in the first
/// word, and Y's in the second.
fn dual_issue(reader: &mut Reader) -> Result<[Instruction; 2], DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    let x_dst = bits(second, 24, 8);
    // The two destinations always differ in their lowest bit, so Y's is not encoded.
    let y_dst = (bits(second, 17, 7) << 1) | (!x_dst & 1);

    let mut assemble = |code: u32, dst: u32, sources_word: u32| {
        let opcode = reader.opcode(Format::Vopd, code)?;
        let src = [bits(sources_word, 0, 9), VECTOR + bits(sources_word, 9, 8), 0];
        reader.assemble(opcode, Fields { dst: VECTOR + dst, src, ..Fields::default() })
    };
    let x = assemble(bits(first, 22, 4), x_dst, first)?;
    let y = assemble(bits(first, 17, 5), y_dst, second)?;
    Ok([x, y])
}

/// Reads DS, an access to shared memory (LDS).
pub(super) fn shared_memory(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    // HSA gives no kernel a global data share.
    let uses_global_data_share = bit(first, 17);
    if uses_global_data_share {
        return Err(reader.invalid_operand());
    }

    let [address, data, second_data, dst] = second.to_le_bytes().map(|register| VECTOR + u32::from(register));
    let fields =
        Fields { dst, src: [address, data, second_data], immediate: bits(first, 0, 16) as i32, ..Fields::default() };
    let opcode = reader.opcode(Format::Ds, bits(first, 18, 8))?;
    reader.assemble(opcode, fields)
}

/// Reads FLAT, SCRATCH or GLOBAL.
fn flat(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    let opcode = reader.flat_opcode(bits(first, 16, 2), bits(first, 18, 7))?;
    let flags = MemoryFlags { dlc: bit(first, 13), glc: bit(first, 14), slc: bit(first, 15), ..MemoryFlags::default() };

    // Only a scratch access can do without a vector address, and bit 23 says whether it has one.
    let has_address = opcode.format != Format::Scratch || bit(second, 23);
    let address = if has_address { VECTOR + bits(second, 0, 8) } else { NO_OPERAND };
    let data = VECTOR + bits(second, 8, 8);
    let scalar_base = bits(second, 16, 7);
    // In an atomic, `glc` asks for the old value. Without it there is no destination.
    let drops_result = opcode.is_atomic() && !flags.glc;
    let fields = Fields {
        dst: if drops_result { NO_OPERAND } else { VECTOR + bits(second, 24, 8) },
        src: [address, data, scalar_base],
        flags,
        // The 13-bit offset is unsigned in a flat access, and signed in a global or scratch one.
        immediate: if opcode.format == Format::Flat { bits(first, 0, 13) as i32 } else { signed_bits(first, 13) },
        ..Fields::default()
    };
    reader.assemble(opcode, fields)
}

/// Reads MUBUF, an access through a buffer descriptor.
fn buffer(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    let reports_texture_failure = bit(second, 21);
    if reports_texture_failure {
        return Err(reader.invalid_operand());
    }

    let flags = MemoryFlags {
        slc: bit(first, 12),
        dlc: bit(first, 13),
        glc: bit(first, 14),
        has_offset: bit(second, 22),
        has_index: bit(second, 23),
        ..MemoryFlags::default()
    };
    let opcode = reader.opcode(Format::Buffer, bits(first, 18, 8))?;
    reader.assemble_buffer(opcode, reader.two_word_buffer_fields(second, VECTOR, flags))
}
