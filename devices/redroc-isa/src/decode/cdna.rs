//! Decodes the machine code of CDNA 2 and 3 GPUs for the emulator: where each encoding keeps its fields.
//!
//! [`read`] chooses the encoding, and there is a function for each. The function cuts the words into [`Fields`], and
//! has the [`Reader`] assemble them. `bits(word, low, count)` is `count` bits from bit `low` up, and the positions are
//! those of the chapter on microcode formats in AMD's manuals.
//!
//! Each operand is given as a [source code](super::reader): scalar registers from 0, constants from 128, vector
//! registers from `VECTOR`, and accumulation registers from `ACCUMULATOR`. Those are CDNA's second file of vector
//! registers, which no register field can name. Instead the opcode, or a separate `acc` bit, says which file a register
//! number refers to.

use super::instruction::Instruction;
use super::modifiers::{MatrixControl, MemoryFlags, Modifiers, RowPattern};
use super::opcode::{Format, Opcode, Role};
use super::reader::{ACCUMULATOR, DPP16, Fields, NO_OPERAND, Reader, VECTOR, bit, bits, signed_bits};
use super::{DecodeError, sdwa};

/// In the field of a flat instruction's scalar base, the value that says there is none.
const NO_SCALAR_BASE: u32 = 0x7f;

pub(super) fn read(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let word = reader.first_word;
    // The top six bits select the encoding.
    match word >> 26 {
        0x00..=0x1f => short_vector(reader),
        0x20..=0x2f => reader.scalar_alu(),
        0x30 => scalar_memory(reader),
        // VOP3P takes the highest of VOP3's opcodes.
        0x34 if word >> 23 == 0x1a7 => vop3p(reader),
        0x34 => vop3(reader),
        0x36 => shared_memory(reader),
        0x37 => flat(reader),
        0x38 => buffer(reader),
        _ => Err(reader.unknown_instruction()),
    }
}

/// The first source code of the register file that an `acc` bit selects.
fn register_file(acc: bool) -> u32 {
    if acc { ACCUMULATOR } else { VECTOR }
}

/// Turns a vector register's code into that of the accumulation register with the same number. Other codes stay.
fn to_accumulator(code: u32) -> u32 {
    if code >= VECTOR { code - VECTOR + ACCUMULATOR } else { code }
}

/// Reads SMEM, a scalar memory access. Here and in other accesses, `glc`, `slc` and `dlc` set the cache policy.
fn scalar_memory(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    let has_immediate = bit(first, 17);
    let has_separate_register = bit(first, 14);
    let offset_register = match (has_separate_register, has_immediate) {
        (true, _) => bits(second, 25, 7),
        // The immediate's field names the register.
        (false, false) => bits(second, 0, 7),
        (false, true) => NO_OPERAND,
    };

    // The base is an aligned pair of registers, so the field leaves out the lowest bit of its number.
    let base = bits(first, 0, 6) * 2;
    let fields = Fields {
        dst: bits(first, 6, 7),
        src: [base, offset_register, 0],
        flags: MemoryFlags { glc: bit(first, 16), ..MemoryFlags::default() },
        immediate: if has_immediate { signed_bits(second, 21) } else { 0 },
        ..Fields::default()
    };
    let opcode = reader.opcode(Format::Smem, bits(first, 18, 8))?;
    reader.assemble(opcode, fields)
}

/// Reads VOP1, VOP2 or VOPC: a one-word vector operation with one source, two sources, or a comparison. An SDWA word
/// may follow, or a DPP (data-parallel primitives) word, which takes a source from another lane.
fn short_vector(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let (opcode, mut fields) = reader.short_vector_fields()?;
    if fields.src[0] == sdwa::ANNOUNCEMENT {
        return sdwa::finish(reader, opcode, fields);
    }
    if fields.src[0] == DPP16 {
        let word = reader.next_word()?;
        // CDNA cannot fetch from inactive lanes (the `false`), and has no XOR pattern.
        let dpp = reader.dpp16(word, false, |pattern| !matches!(pattern, RowPattern::XorMask(_)))?;
        fields.src[0] = VECTOR + bits(word, 0, 8);
        fields.modifiers.dpp = Some(dpp);
    }
    if opcode.name == "v_accvgpr_mov_b32" {
        fields.dst = to_accumulator(fields.dst);
        fields.src[0] = to_accumulator(fields.src[0]);
    }
    reader.assemble(opcode, fields)
}

/// Reads VOP3, the two-word form of a vector operation.
fn vop3(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let (opcode, fields) = reader.vop3_fields()?;
    reader.assemble(opcode, fields)
}

/// Reads VOP3P, which works on packed values. It also holds the matrix instructions and the moves to and from
/// accumulation registers.
fn vop3p(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let (opcode, mut fields) = reader.vop3p_fields()?;
    match opcode.name {
        "v_accvgpr_read_b32" => {
            fields.src[0] = to_accumulator(fields.src[0]);
            fields.modifiers = Modifiers::default();
        }
        "v_accvgpr_write_b32" => {
            fields.dst = to_accumulator(fields.dst);
            fields.modifiers = Modifiers::default();
        }
        name if name.contains("mfma") => reinterpret_as_matrix(reader, opcode, &mut fields),
        _ => {}
    }
    reader.assemble(opcode, fields)
}

/// Gives the bits of VOP3P's modifiers the meanings that they have in a matrix instruction.
fn reinterpret_as_matrix(reader: &Reader, opcode: &Opcode, fields: &mut Fields) {
    let Modifiers { neg, abs, op_sel_hi, clamp, .. } = fields.modifiers;

    // A, B and C are the three sources. `op_sel_hi` has the `acc` bits of A and B. `clamp` is the one `acc` bit of both
    // C and the destination.
    for role in [Role::A, Role::B] {
        if role.is_set_in(op_sel_hi) {
            fields.src[role as usize] = to_accumulator(fields.src[role as usize]);
        }
    }
    if clamp {
        fields.src[2] = to_accumulator(fields.src[2]);
        fields.dst = to_accumulator(fields.dst);
    }

    // The `neg` bits normally rearrange B's lanes. Only in some GPUs' `f64` instructions do they still negate. The
    // `abs` bits say how many blocks share one A, and bits 11 to 14 which block supplies it.
    let negates = reader.isa.features().f64_mfma_negates && opcode.name.ends_with("f64");
    let matrix = MatrixControl {
        broadcast_bits: abs,
        broadcast_block: bits(reader.first_word, 11, 4) as u8,
        lane_pattern: if negates { 0 } else { neg },
    };
    fields.modifiers = Modifiers { matrix, neg: if negates { neg } else { 0 }, ..Modifiers::default() };
}

/// Reads DS (data share), an access to shared memory.
fn shared_memory(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    // HSA gives no kernel a global data share.
    let uses_global_data_share = bit(first, 16);
    if uses_global_data_share {
        return Err(reader.invalid_operand());
    }

    let [address, data, second_data, dst] = second.to_le_bytes().map(u32::from);
    let data_file = register_file(bit(first, 25));
    let fields = Fields {
        dst: data_file + dst,
        src: [VECTOR + address, data_file + data, data_file + second_data],
        immediate: bits(first, 0, 16) as i32,
        ..Fields::default()
    };
    let opcode = reader.opcode(Format::Ds, bits(first, 17, 8))?;
    reader.assemble(opcode, fields)
}

/// Reads FLAT, SCRATCH or GLOBAL. Bit 13 asks for a load into shared memory on CDNA 2, and for a scratch
/// instruction's vector address on CDNA 3.
fn flat(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let features = reader.isa.features();
    let first = reader.first_word;
    let second = reader.next_word()?;
    let opcode = reader.flat_opcode(bits(first, 14, 2), bits(first, 18, 7))?;
    // A flat instruction's offset is unsigned, and one bit shorter than the others'.
    if opcode.format == Format::Flat && bit(first, 12) {
        return Err(reader.invalid_operand());
    }

    let flags = MemoryFlags {
        glc: bit(first, 16),
        slc: bit(first, 17),
        dlc: bit(first, 25),
        to_shared: if features.has_lds_load_opcodes { opcode.name.contains("_lds_") } else { bit(first, 13) },
        ..MemoryFlags::default()
    };
    let scalar_base = match bits(second, 16, 7) {
        NO_SCALAR_BASE => NO_OPERAND,
        register => register,
    };
    let has_address = match opcode.format {
        Format::Scratch if features.scratch_has_address_bit => bit(first, 13),
        Format::Scratch => scalar_base == NO_OPERAND,
        _ => true,
    };
    let address = if has_address { VECTOR + bits(second, 0, 8) } else { NO_OPERAND };
    let data_file = register_file(bit(second, 23));
    // On an atomic, `glc` asks for the old value. Without it there is no destination.
    let drops_result = opcode.is_atomic() && !flags.glc;

    let fields = Fields {
        dst: if flags.to_shared || drops_result { NO_OPERAND } else { data_file + bits(second, 24, 8) },
        src: [address, data_file + bits(second, 8, 8), scalar_base],
        flags,
        immediate: signed_bits(first, 13),
        ..Fields::default()
    };
    reader.assemble(opcode, fields)
}

/// Reads MUBUF, an access through a buffer descriptor.
fn buffer(reader: &mut Reader) -> Result<Instruction, DecodeError> {
    let first = reader.first_word;
    let second = reader.next_word()?;
    let flags = MemoryFlags {
        has_offset: bit(first, 12),
        has_index: bit(first, 13),
        glc: bit(first, 14),
        dlc: bit(first, 15),
        to_shared: bit(first, 16),
        slc: bit(first, 17),
        ..MemoryFlags::default()
    };
    let opcode = reader.opcode(Format::Buffer, bits(first, 18, 7))?;
    reader.assemble_buffer(opcode, reader.two_word_buffer_fields(second, register_file(bit(second, 23)), flags))
}
