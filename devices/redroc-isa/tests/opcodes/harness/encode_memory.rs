//! The part of the opcode tests' assembler that makes memory instructions, whose fields move from one generation to the
//! next. Its conventions are those of [`encode`](super::encode).

use super::encode::inline_integer;
use super::generation::Layout;
use super::{Encoding, Target};
use crate::numbers::ones;

/// The fields of flat, global and scratch instructions. Registers are given by number.
#[derive(Clone, Copy, Default)]
pub struct FlatFields {
    pub destination: usize,
    pub data: usize,
    pub vector_address: Option<usize>,
    pub scalar_address: Option<u32>,
    pub offset: i32,
    /// An atomic returns the old value.
    pub returns: bool,
    /// A load writes to LDS, on a generation that has a bit for that.
    pub to_lds: bool,
    /// CDNA only: `destination` and `data` are accumulation registers.
    pub accumulators: bool,
}

/// The fields of buffer instructions. Registers are given by number.
#[derive(Clone, Copy, Default)]
pub struct BufferFields {
    /// The destination too.
    pub data: usize,
    /// Holds the index if there is one, and the offset comes next.
    pub vector_address: usize,
    pub has_index: bool,
    pub has_offset: bool,
    pub descriptor: u32,
    pub offset_register: Option<u32>,
    pub offset: u32,
    /// An atomic returns the old value.
    pub returns: bool,
}

/// The fields of scalar memory (SMEM) instructions. Registers are given by number.
#[derive(Clone, Copy, Default)]
pub struct ScalarMemoryFields {
    /// The destination too.
    pub data: u32,
    /// Holds an address, or a buffer's descriptor.
    pub base: u32,
    pub offset_register: Option<u32>,
    pub offset: i32,
    /// An atomic returns the old value.
    pub returns: bool,
}

impl Target {
    /// An access to LDS, a workgroup's shared memory. One that has two addresses takes an offset from each byte of
    /// `offset`.
    pub fn ds(self, opcode: &str, destination: usize, address: usize, data: [usize; 2], offset: u16) -> Vec<u32> {
        let registers = address | (data[0] << 8) | (data[1] << 16) | (destination << 24);
        vec![self.start(opcode, Encoding::Ds) | u32::from(offset), registers as u32]
    }

    /// A flat, global or scratch instruction.
    pub fn flat(self, opcode: &str, fields: FlatFields) -> Vec<u32> {
        let encoding = self.shortest_encoding(opcode);
        let start = self.start(opcode, encoding);
        let offset = fields.offset as u32 & ones(self.generation.global_offset_bits) as u32;
        let returns = u32::from(fields.returns);
        let to_lds = u32::from(fields.to_lds);
        let vector_address = fields.vector_address.unwrap_or(0) as u32;
        let scalar_address = fields.scalar_address.unwrap_or_else(|| self.no_scalar_address(encoding, fields));
        // Where both kinds of register can be in a scratch address, a bit says that the vector one is.
        let adds_vector = u32::from(
            encoding == Encoding::Scratch
                && fields.vector_address.is_some()
                && self.generation.scratch_takes_two_registers,
        );

        let data = fields.data as u32;
        let destination = fields.destination as u32;
        let registers = vector_address | (data << 8) | (scalar_address << 16) | (destination << 24);
        match self.generation.layout {
            Layout::Cdna => vec![
                start | offset | ((adds_vector | to_lds) << 13) | (returns << 16),
                registers | (u32::from(fields.accumulators) << 23),
            ],
            Layout::Rdna1 => vec![start | offset | (to_lds << 13) | (returns << 16), registers],
            Layout::Rdna3 => vec![start | offset | (returns << 14), registers | (adds_vector << 23)],
            Layout::Rdna4 => vec![
                start | scalar_address,
                destination | (adds_vector << 17) | (returns << 20) | (data << 23),
                vector_address | (offset << 8),
            ],
        }
    }

    /// What the field for the scalar address holds if there is none.
    fn no_scalar_address(self, encoding: Encoding, fields: FlatFields) -> u32 {
        match (self.generation.layout, encoding) {
            (Layout::Cdna, Encoding::Flat) => 0,
            (Layout::Cdna, _) => 0x7f,
            // Here the null register would say that there is a vector address.
            (Layout::Rdna1, Encoding::Scratch) if fields.vector_address.is_none() => 0x7f,
            (Layout::Rdna1 | Layout::Rdna3 | Layout::Rdna4, _) => self.zero_operand(),
        }
    }

    /// The operand code that adds nothing to an address: the null register, or a constant on CDNA, which lacks that.
    fn zero_operand(self) -> u32 {
        match self.generation.layout {
            Layout::Cdna => inline_integer(0),
            Layout::Rdna1 => 125,
            Layout::Rdna3 | Layout::Rdna4 => 124,
        }
    }

    pub fn buffer(self, opcode: &str, fields: BufferFields) -> Vec<u32> {
        let start = self.start(opcode, Encoding::Buffer);
        let addressing = u32::from(fields.has_offset) | (u32::from(fields.has_index) << 1);
        let returns = u32::from(fields.returns);
        let scalar_offset = fields.offset_register.unwrap_or(self.zero_operand());
        let vector_address = fields.vector_address as u32;
        let data = fields.data as u32;

        // A descriptor is four aligned registers, so before RDNA 4 its field counts in fours.
        let first = start | fields.offset | (returns << 14);
        let second = vector_address | (data << 8) | ((fields.descriptor / 4) << 16) | (scalar_offset << 24);
        match self.generation.layout {
            Layout::Cdna | Layout::Rdna1 => vec![first | (addressing << 12), second],
            Layout::Rdna3 => vec![first, second | (addressing << 22)],
            Layout::Rdna4 => {
                // Only typed instructions use the format. LLVM gives the others this one.
                const FORMAT: u32 = 1 << 23;
                vec![
                    start | scalar_offset,
                    data | (fields.descriptor << 9) | (returns << 20) | FORMAT | (addressing << 30),
                    vector_address | (fields.offset << 8),
                ]
            }
        }
    }

    pub fn scalar_memory(self, opcode: &str, fields: ScalarMemoryFields) -> Vec<u32> {
        // The base is an aligned pair of registers, so its field counts in twos.
        let first = self.start(opcode, Encoding::Smem) | (fields.base / 2) | (fields.data << 6);
        let offset = fields.offset as u32 & ones(self.generation.scalar_offset_bits) as u32;
        // No later generation has scalar atomics.
        let returns = u32::from(fields.returns) << 16;
        match self.generation.layout {
            Layout::Cdna => {
                let has_immediate = 1 << 17;
                let has_register = u32::from(fields.offset_register.is_some()) << 14;
                let register = fields.offset_register.unwrap_or(0);
                vec![first | has_immediate | has_register | returns, offset | (register << 25)]
            }
            Layout::Rdna1 | Layout::Rdna3 | Layout::Rdna4 => {
                let register = fields.offset_register.unwrap_or(self.zero_operand());
                vec![first | returns, offset | (register << 25)]
            }
        }
    }
}
