//! Decodes the machine code of RDNA 1 and 2 GPUs for the emulator: where each encoding keeps its fields.
//!
//! These generations stand between CDNA and RDNA 3. Like CDNA, they have SDWA words, no operands that name half of a
//! register, and DPP words only after one-word instructions. Their two-word vector encodings and their shared memory
//! accesses are those of RDNA 3.
//!
//! [`read`] chooses the encoding, and there is a function for each. It cuts the words into [`Fields`], whose operands
//! are [source codes](super::reader), and has the [`Reader`] assemble them. The bit positions are those of the chapter
//! on microcode formats in AMD's manuals, and `bits(word, low, count)` takes `count` bits from bit `low` up.

use super::instruction::Instruction;
use super::modifiers::MemoryFlags;
use super::opcode::Format;
use super::reader::{Fields, NO_OPERAND, Reader, VECTOR, bit, bits, signed_bits};
use super::{DecodeError, rdna3, sdwa};

/// The source code of `null`.
const NULL: u32 = 125;

pub(super) fn read(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let word = reader.first_word;
    // The top six bits select the encoding.
    match word >> 26 {
        0x00..=0x1f => short_vector(reader),
        0x20..=0x2f => reader.scalar_alu(),
        0x33 if word >> 24 == 0xcc => {
            reader.vop3p_fields().and_then(|(opcode, fields)| reader.assemble(opcode, fields))
        }
        0x35 => reader.vop3_fields().and_then(|(opcode, fields)| reader.assemble(opcode, fields)),
        0x36 => rdna3::shared_memory(reader),
        0x37 => flat(reader),
        0x38 => buffer(reader),
        0x3d => scalar_memory(reader),
        _ => Err(reader.unknown_instruction()),
    }
}

/// Reads VOP1, VOP2 or VOPC, the one-word vector encodings, with any SDWA or DPP word that follows.
fn short_vector(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let (opcode, mut fields) = reader.short_vector_fields()?;
    if fields.src[0] == sdwa::ANNOUNCEMENT {
        return sdwa::finish(reader, opcode, fields);
    }
    rdna3::read_dpp(reader, &mut fields)?;
    reader.assemble(opcode, fields)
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
        flags: MemoryFlags { glc: bit(first, 16), dlc: bit(first, 14), ..MemoryFlags::default() },
        immediate: signed_bits(second, 21),
        ..Fields::default()
    };
    let opcode = reader.opcode(Format::Smem, bits(first, 18, 8))?;
    reader.assemble(opcode, fields)
}

/// Reads FLAT, SCRATCH or GLOBAL.
fn flat(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    /// As a scratch access's scalar base, this says that it has neither a scalar nor a vector address.
    const OFFSET_ONLY: u32 = 0x7f;

    let first = reader.first_word;
    let second = reader.next_word()?;
    let opcode = reader.flat_opcode(bits(first, 14, 2), bits(first, 18, 7))?;
    let flags = MemoryFlags {
        dlc: bit(first, 12),
        to_shared: bit(first, 13),
        glc: bit(first, 16),
        slc: bit(first, 17),
        ..MemoryFlags::default()
    };

    let is_scratch = opcode.format == Format::Scratch;
    let base_field = bits(second, 16, 7);
    let scalar_base = if is_scratch && base_field == OFFSET_ONLY { NO_OPERAND } else { base_field };
    // A scratch access has a vector address only in place of a scalar one.
    let address = if !is_scratch || base_field == NULL { VECTOR + bits(second, 0, 8) } else { NO_OPERAND };
    // In an atomic, `glc` asks for the old value. Without it there is no destination.
    let drops_result = opcode.is_atomic() && !flags.glc;
    let fields = Fields {
        dst: if flags.to_shared || drops_result { NO_OPERAND } else { VECTOR + bits(second, 24, 8) },
        src: [address, VECTOR + bits(second, 8, 8), scalar_base],
        flags,
        // The 12-bit offset is unsigned in a flat access, and signed in a global or scratch one.
        immediate: if opcode.format == Format::Flat { bits(first, 0, 12) as i32 } else { signed_bits(first, 12) },
        ..Fields::default()
    };
    reader.assemble(opcode, fields)
}

/// Reads MUBUF, an access through a buffer descriptor.
fn buffer(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    let reports_texture_failure = bit(second, 23);
    if reports_texture_failure {
        return Err(reader.invalid_operand());
    }

    let flags = MemoryFlags {
        has_offset: bit(first, 12),
        has_index: bit(first, 13),
        glc: bit(first, 14),
        dlc: bit(first, 15),
        to_shared: bit(first, 16),
        slc: bit(second, 22),
        ..MemoryFlags::default()
    };
    let opcode = reader.opcode(Format::Buffer, bits(first, 18, 8))?;
    reader.assemble_buffer(opcode, reader.two_word_buffer_fields(second, VECTOR, flags))
}
