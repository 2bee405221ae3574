//! A small assembler for the emulator's opcode tests: where each encoding keeps its fields, as the manuals' chapter on
//! microcode formats gives them. Memory instructions are in [`encode_memory`](super::encode_memory).
//!
//! Each method of [`Target`] here returns one instruction's words. It names the opcode by its space-separated
//! spellings, of which the target has one. Sources are *operand codes*: a scalar register's number, [`vgpr`] of a
//! vector register's, or one of the constants below. A literal is a further word, which the caller appends.

use super::generation::Layout;
use super::{Encoding, FlatFields, Target};

pub const VCC: u32 = 106;
pub const EXEC: u32 = 126;
/// Announces that the next word is the operand.
pub const LITERAL: u32 = 255;

/// The operand code of a vector register.
pub const fn vgpr(register: usize) -> u32 {
    256 + register as u32
}

/// The operand code of an integer from -16 to 64.
pub const fn inline_integer(value: i32) -> u32 {
    // The codes 128 to 192 are 0 to 64, and 193 to 208 are -1 to -16.
    (if value < 0 { 192 - value } else { 128 + value }) as u32
}

/// The floats that have operand codes, with those codes.
pub const INLINE_FLOATS: [(f64, u32); 8] =
    [(0.5, 240), (-0.5, 241), (1.0, INLINE_ONE), (-1.0, 243), (2.0, 244), (-2.0, 245), (4.0, 246), (-4.0, 247)];
pub const INLINE_ONE: u32 = 242;

/// An instruction's first word with only the encoding and the opcode filled in, if the layout has the encoding.
pub(super) fn opcode_bits(layout: Layout, encoding: Encoding, number: u32) -> Option<u32> {
    use Layout::{Cdna, Rdna1, Rdna3, Rdna4};
    let (fixed_bits, opcode_position) = match (encoding, layout) {
        (Encoding::Sop1, _) => (0xbe80_0000, 8),
        (Encoding::Sop2, _) => (0x8000_0000, 23),
        (Encoding::Sopc, _) => (0xbf00_0000, 16),
        (Encoding::Sopk, _) => (0xb000_0000, 23),
        (Encoding::Sopp, _) => (0xbf80_0000, 16),
        (Encoding::Smem, Cdna) => (0xc000_0000, 18),
        (Encoding::Smem, Rdna1 | Rdna3) => (0xf400_0000, 18),
        (Encoding::Smem, Rdna4) => (0xf400_0000, 13),
        (Encoding::Vop1, _) => (0x7e00_0000, 9),
        (Encoding::Vop2, _) => (0, 25),
        (Encoding::Vopc, _) => (0x7c00_0000, 17),
        (Encoding::Vop3, Cdna) => (0xd000_0000, 16),
        (Encoding::Vop3, Rdna1 | Rdna3 | Rdna4) => (0xd400_0000, 16),
        (Encoding::Vop3p, Cdna) => (0xd380_0000, 16),
        (Encoding::Vop3p, Rdna1 | Rdna3 | Rdna4) => (0xcc00_0000, 16),
        (Encoding::Vopd, Cdna | Rdna1) => return None,
        (Encoding::Vopd, Rdna3 | Rdna4) => (0xc800_0000, 17),
        (Encoding::Ds, Cdna) => (0xd800_0000, 17),
        (Encoding::Ds, Rdna1 | Rdna3 | Rdna4) => (0xd800_0000, 18),
        (Encoding::Flat, Cdna | Rdna1 | Rdna3) => (0xdc00_0000, 18),
        (Encoding::Flat, Rdna4) => (0xec00_0000, 14),
        (Encoding::Scratch, Cdna | Rdna1) => (0xdc00_4000, 18),
        (Encoding::Scratch, Rdna3) => (0xdc01_0000, 18),
        (Encoding::Scratch, Rdna4) => (0xed00_0000, 14),
        (Encoding::Global, Cdna | Rdna1) => (0xdc00_8000, 18),
        (Encoding::Global, Rdna3) => (0xdc02_0000, 18),
        (Encoding::Global, Rdna4) => (0xee00_0000, 14),
        (Encoding::Buffer, Cdna | Rdna1 | Rdna3) => (0xe000_0000, 18),
        (Encoding::Buffer, Rdna4) => (0xc400_0000, 14),
    };
    Some(fixed_bits | (number << opcode_position))
}

/// The fields of the two-word vector encodings, VOP3 and VOP3P. A modifier has a bit for each source.
#[derive(Clone, Copy, Default)]
pub struct LongFields {
    /// A vector register's number, or a scalar register's for a result that is scalar.
    pub destination: usize,
    pub sources: [u32; 3],
    pub neg: u32,
    /// In VOP3P, this field negates the high halves.
    pub abs: u32,
    /// In VOP3, a fourth bit is for the destination.
    pub op_sel: u32,
    /// VOP3P only.
    pub op_sel_hi: u32,
    /// VOP3 only: multiplies the result by 1, 2, 4 or ½.
    pub output_modifier: u32,
    pub clamp: bool,
    /// The scalar register for a carry out, which takes the place of `abs` and `op_sel`.
    pub carry: u32,
}

/// One of the two operations of a dual-issue instruction.
pub struct DualHalf {
    pub opcode: &'static str,
    pub destination: usize,
    pub first_source: u32,
    pub second_register: usize,
}

impl Target {
    /// The operand code of the register M0.
    pub fn m0(self) -> u32 {
        match self.generation.layout {
            Layout::Cdna | Layout::Rdna1 => 124,
            Layout::Rdna3 | Layout::Rdna4 => 125,
        }
    }

    /// The first word of an instruction, with only its encoding and opcode filled in.
    pub(super) fn start(self, opcode: &str, encoding: Encoding) -> u32 {
        let number = self.number(opcode, encoding).unwrap_or_else(|| panic!("{opcode} has no {encoding:?} form"));
        opcode_bits(self.generation.layout, encoding, number).expect("the opcode was found in this encoding")
    }

    /// An instruction without operands, or with zeros in their fields.
    pub fn bare(self, opcode: &str) -> Vec<u32> {
        let first_word = self.start(opcode, self.shortest_encoding(opcode));
        match self.shortest_encoding(opcode) {
            Encoding::Smem | Encoding::Buffer => vec![first_word, 0],
            Encoding::Global => self.flat(opcode, FlatFields::default()),
            _ => vec![first_word],
        }
    }

    /// A scalar operation: SOP1 or SOP2 (one or two sources), or SOPC (a comparison). Operands that the encoding lacks
    /// are ignored.
    pub fn scalar(self, opcode: &str, destination: u32, [first, second]: [u32; 2]) -> Vec<u32> {
        let encoding = self.shortest_encoding(opcode);
        let operands = match encoding {
            Encoding::Sop1 => (destination << 16) | first,
            Encoding::Sopc => (second << 8) | first,
            _ => (destination << 16) | (second << 8) | first,
        };
        vec![self.start(opcode, encoding) | operands]
    }

    pub fn scalar_move(self, destination: u32, source: u32) -> Vec<u32> {
        self.scalar("s_mov_b32", destination, [source, 0])
    }

    /// A scalar operation with a 16-bit constant.
    pub fn sopk(self, opcode: &str, register: u32, immediate: u16) -> Vec<u32> {
        vec![self.start(opcode, Encoding::Sopk) | (register << 16) | u32::from(immediate)]
    }

    /// A program control instruction, such as a branch or a wait.
    pub fn sopp(self, opcode: &str, immediate: u16) -> Vec<u32> {
        vec![self.start(opcode, Encoding::Sopp) | u32::from(immediate)]
    }

    /// A one-word vector operation: VOP1 or VOP2 (one or two sources), or VOPC (a comparison). Operands that the
    /// encoding lacks are ignored.
    pub fn short(self, opcode: &str, destination: usize, first_source: u32, second_register: usize) -> Vec<u32> {
        let encoding = self.shortest_encoding(opcode);
        let registers = match encoding {
            Encoding::Vop1 => destination << 17,
            Encoding::Vop2 => (destination << 17) | (second_register << 9),
            Encoding::Vopc => second_register << 9,
            _ => panic!("{opcode} has no one-word form"),
        };
        vec![self.start(opcode, encoding) | registers as u32 | first_source]
    }

    /// A two-word vector operation: VOP3, or VOP3P for packed values.
    pub fn long(self, opcode: &str, fields: LongFields) -> Vec<u32> {
        let encoding = if self.shortest_encoding(opcode) == Encoding::Vop3p { Encoding::Vop3p } else { Encoding::Vop3 };
        let [a, b, c] = fields.sources;
        // `op_sel_hi` is split: the third source's bit is in the first word, and the other two are in the second.
        let selectors = ((fields.abs | fields.carry) << 8) | (fields.op_sel << 11) | ((fields.op_sel_hi >> 2) << 14);
        vec![
            self.start(opcode, encoding) | fields.destination as u32 | selectors | (u32::from(fields.clamp) << 15),
            a | (b << 9) | (c << 18) | ((fields.output_modifier | fields.op_sel_hi & 3) << 27) | (fields.neg << 29),
        ]
    }

    /// VOP3 without modifiers.
    pub fn plain_long(self, opcode: &str, destination: usize, sources: [u32; 3]) -> Vec<u32> {
        self.long(opcode, LongFields { destination, sources, ..LongFields::default() })
    }

    /// A dual-issue pair (VOPD). One destination must be even, and the other odd.
    pub fn dual(self, x: &DualHalf, y: &DualHalf) -> Vec<u32> {
        let x_number = self.number(x.opcode, Encoding::Vopd).expect("a dual-issue opcode");
        let sources = |half: &DualHalf| half.first_source | ((half.second_register as u32) << 9);
        vec![
            self.start(y.opcode, Encoding::Vopd) | (x_number << 22) | sources(x),
            // The lowest bit of Y's destination is left out, since it is the opposite of X's.
            ((x.destination as u32) << 24) | ((y.destination as u32 / 2) << 17) | sources(y),
        ]
    }
}
