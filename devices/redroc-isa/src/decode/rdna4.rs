//! Decodes the machine code of RDNA 4 GPUs for the emulator: where each encoding keeps its fields.
//!
//! Arithmetic and shared memory accesses are encoded as in RDNA 3. The other memory instructions are new: the vector
//! ones have three words, offsets have 24 bits, and the cache policy is a scope and a temporal hint.
//!
//! Each function cuts the words into [`Fields`], whose operands are [source codes](super::reader), and has the
//! [`Reader`] assemble them. The bit positions are those of the chapter on microcode formats in AMD's manual, and
//! `bits(word, low, count)` takes `count` bits from bit `low` up.

use super::instruction::Instruction;
use super::modifiers::MemoryFlags;
use super::opcode::{Format, Opcode};
use super::reader::{Fields, NO_OPERAND, Reader, VECTOR, bit, bits, signed_bits};
use super::{DecodeError, rdna3};

/// Reads one instruction, or both of a dual-issue pair.
pub(super) fn read(reader: &mut Reader) -> Result<(Instruction, Option<Instruction>), DecodeError> {
    // The top six bits select the encoding.
    let instruction = match reader.first_word >> 26 {
        0x31 => buffer(reader)?,
        0x3b => flat(reader)?,
        0x3d => scalar_memory(reader)?,
        _ => return rdna3::read_arithmetic_or_shared(reader),
    };
    Ok((instruction, None))
}

/// Fails if an instruction sets bits that RDNA 4 reserves. Later GPUs use some of them to scale offsets.
fn refuse_reserved(reader: &Reader, is_set: bool) -> Result<(), DecodeError> {
    if is_set { Err(reader.invalid_operand()) } else { Ok(()) }
}

/// Reads SMEM, a scalar memory access.
fn scalar_memory(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    refuse_reserved(reader, bit(first, 20) || bit(second, 24))?;
    // The base is an aligned pair of registers, so the field leaves out the lowest bit of its number.
    let base = bits(first, 0, 6) * 2;
    let offset_register = bits(second, 25, 7);
    let scope = bits(first, 21, 2) as u8;
    let temporal_hint = bits(first, 23, 2) as u8;
    let fields = Fields {
        dst: bits(first, 6, 7),
        src: [base, offset_register, 0],
        flags: MemoryFlags { scope, temporal_hint, ..MemoryFlags::default() },
        immediate: signed_bits(second, 24),
        ..Fields::default()
    };
    let opcode = reader.opcode(Format::Smem, bits(first, 13, 6))?;
    reader.assemble(opcode, fields)
}

/// The cache policy in a vector access's second word. In an atomic, the hint's lowest bit asks for the old value.
fn cache_policy(opcode: &Opcode, second: u32) -> MemoryFlags {
    MemoryFlags {
        scope: bits(second, 18, 2) as u8,
        temporal_hint: bits(second, 20, 3) as u8,
        glc: opcode.is_atomic() && bit(second, 20),
        ..MemoryFlags::default()
    }
}

/// Reads VFLAT, VSCRATCH or VGLOBAL.
fn flat(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    let third = reader.next_word()?;
    let opcode = reader.flat_opcode(bits(first, 24, 2), bits(first, 14, 8))?;
    refuse_reserved(reader, bit(first, 7) || bit(second, 16))?;
    let flags = cache_policy(opcode, second);

    // Only a scratch access can do without a vector address, and bit 17 says whether it has one.
    let has_address = opcode.format != Format::Scratch || bit(second, 17);
    let address = if has_address { VECTOR + bits(third, 0, 8) } else { NO_OPERAND };
    let data = VECTOR + bits(second, 23, 8);
    let scalar_base = bits(first, 0, 7);
    let drops_result = opcode.is_atomic() && !flags.glc;
    let fields = Fields {
        dst: if drops_result { NO_OPERAND } else { VECTOR + bits(second, 0, 8) },
        src: [address, data, scalar_base],
        flags,
        immediate: signed_bits(third >> 8, 24),
        ..Fields::default()
    };
    reader.assemble(opcode, fields)
}

/// Reads VBUFFER, an access through a buffer descriptor.
fn buffer(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    let third = reader.next_word()?;
    let opcode = reader.opcode(Format::Buffer, bits(first, 14, 8))?;
    let descriptor = bits(second, 9, 7);
    let reports_texture_failure = bit(first, 22);
    // A descriptor is four aligned registers.
    refuse_reserved(reader, reports_texture_failure || bit(first, 7) || !descriptor.is_multiple_of(4))?;

    let address = VECTOR + bits(third, 0, 8);
    let scalar_offset = bits(first, 0, 7);
    let fields = Fields {
        dst: VECTOR + bits(second, 0, 8),
        src: [address, scalar_offset, descriptor],
        flags: MemoryFlags { has_offset: bit(second, 30), has_index: bit(second, 31), ..cache_policy(opcode, second) },
        immediate: signed_bits(third >> 8, 24),
        ..Fields::default()
    };
    reader.assemble_buffer(opcode, fields)
}
