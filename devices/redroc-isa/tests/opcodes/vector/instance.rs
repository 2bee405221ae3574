//! Models one vector instruction for the emulator's opcode tests: its operands and modifiers, its machine code, and its
//! effect on a wave's state.
//!
//! A source passes through these steps, of which most instructions have only the first and the last:
//!
//! ```text
//! register or constant -> another lane's value (DPP) -> a byte or half (op_sel, SDWA) -> abs, neg -> the operation
//! ```

use super::dpp::{Dpp, Fetch};
use super::operation::{Form, Operation};
use crate::harness::encode::{EXEC, LITERAL, LongFields, VCC, vgpr};
use crate::harness::{Encoding, FloatResult, Place, Random, State, Target};
use crate::numbers::{Type, bit, ones};

/// Source `i` is in the pair of vector registers from `2 i`, and the destination follows them.
pub const DESTINATION: usize = 6;
pub const VECTOR_REGISTERS: usize = 8;
// Scalar register pairs, for the lane masks of the two-word (*long*) encodings.
const MASK_SOURCE: u32 = 8;
const MASK_RESULT: u32 = 10;

/// The operand code that announces a word of SDWA (sub-dword addressing) selectors.
const SDWA: u32 = 249;

#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    Vector(usize),
    Scalar(u32),
    /// The lane mask that the one-word encodings use for carries and comparisons.
    Vcc,
    /// An inline constant, or a [`LITERAL`] with the word that follows the instruction, and the bits it stands for.
    Constant {
        code: u32,
        word: u32,
        bits: u64,
    },
}

impl Location {
    pub fn literal(word: u32) -> Self {
        Self::Constant { code: LITERAL, word, bits: word.into() }
    }

    pub fn code(self) -> u32 {
        match self {
            Self::Vector(register) => vgpr(register),
            Self::Scalar(register) => register,
            Self::Vcc => VCC,
            Self::Constant { code, .. } => code,
        }
    }
}

/// The bits of a register, or of a pair, that an operand uses.
#[derive(Clone, Copy, PartialEq)]
pub struct Part {
    pub shift: u32,
    pub bits: u32,
}

impl Part {
    pub const HIGH_HALF: Self = Self { shift: 16, bits: 16 };

    /// SDWA's code for the part: 0 to 3 for the bytes, 4 and 5 for the halves, and 6 for the whole register.
    fn sdwa_selector(self) -> u32 {
        match self.bits {
            8 => self.shift / 8,
            16 => 4 + self.shift / 16,
            _ => 6,
        }
    }

    fn of(self, register: usize) -> Place {
        Place { register, shift: self.shift, bits: self.bits }
    }
}

#[derive(Clone, Copy)]
pub struct Source {
    pub ty: Type,
    pub location: Location,
    pub part: Part,
    /// SDWA only: the part is sign-extended.
    pub sign_extend: bool,
    pub abs: bool,
    pub neg: bool,
}

/// What becomes of the destination's bits outside the result. The numbers are SDWA's.
#[derive(Clone, Copy, PartialEq)]
pub enum Rest {
    Zeroed = 0,
    /// Copies of the result's sign above it, and zeros below.
    SignExtended = 1,
    Kept = 2,
}

/// A further word after the instruction.
#[derive(Clone, Copy)]
pub enum Extension {
    None,
    /// Data-parallel primitives, which take the first source from another lane.
    Dpp(Dpp),
    /// Sub-dword addressing, which selects a part of each operand.
    Sdwa,
}

pub struct Instance<'a> {
    target: Target,
    opcode: &'static str,
    /// Defines one lane's result. Its `Form` says whether the third source is the destination (`Accumulating`), or
    /// which source is a literal.
    operation: &'a Operation,
    /// VOP3 or VOP3P, in place of a one-word encoding.
    pub is_long: bool,
    /// A comparison's or a carry's lane mask goes to scalar registers that the instruction names, in place of VCC.
    pub names_mask_result: bool,
    pub sources: Vec<Source>,
    pub destination: usize,
    pub result_part: Part,
    pub rest: Rest,
    pub clamp: bool,
    pub extension: Extension,
}

impl<'a> Instance<'a> {
    /// An instruction with its operands in vector registers where it can, and no modifiers.
    pub fn new(
        target: Target,
        opcode: &'static str,
        operation: &'a Operation,
        is_long: bool,
        random: &mut Random,
    ) -> Self {
        let mut sources = Vec::new();
        for (index, &ty) in operation.sources.iter().enumerate() {
            let location = match (operation.form, ty) {
                (Form::Accumulating, _) if index == 2 => Location::Vector(DESTINATION),
                // An `awkward` value is an edge case, one of modest size, or any bits.
                (Form::Literal(literal), _) if index == literal => Location::literal(random.awkward(ty) as u32),
                (_, Type::Mask) if is_long => Location::Scalar(MASK_SOURCE),
                (_, Type::Mask) => Location::Vcc,
                _ => Location::Vector(2 * index),
            };
            let part = Part { shift: 0, bits: ty.bits() };
            sources.push(Source { ty, location, part, sign_extend: false, abs: false, neg: false });
        }

        // This matters only for a 16-bit result, which either keeps or clears the other half of its register.
        let keeps_high_half = !target.generation.short_results_clear_register
            || has_half_selectors(target, opcode)
            || operation.form != Form::Plain;
        Self {
            target,
            opcode,
            operation,
            is_long,
            names_mask_result: is_long,
            sources,
            destination: DESTINATION,
            result_part: Part { shift: 0, bits: operation.result.bits() },
            rest: if keeps_high_half { Rest::Kept } else { Rest::Zeroed },
            clamp: false,
            extension: Extension::None,
        }
    }

    /// Puts a lane's sources where the instruction reads them, if that is in vector registers.
    pub fn store_sources(&self, state: &mut State, lane: usize, values: [u64; 3]) {
        for (source, value) in self.sources.iter().zip(values) {
            if let Location::Vector(register) = source.location {
                state.vectors.set(source.part.of(register), lane, value);
            }
        }
    }

    /// The bits of a lane's sources after all modifiers, or `None` if DPP switches the lane off.
    pub fn read_sources(&self, state: &State, lane: usize) -> Option<[u64; 3]> {
        let mut values = [0; 3];
        for (index, source) in self.sources.iter().enumerate() {
            let fetch = match self.extension {
                Extension::Dpp(dpp) if index == 0 => dpp.fetch(state, lane),
                _ => Fetch::Lane(lane),
            };
            let bits = match fetch {
                Fetch::Lane(from) => source.read(state, from),
                Fetch::Zero => 0,
                Fetch::SwitchOff => return None,
            };
            values[index] = source.modify(bits);
        }
        Some(values)
    }

    /// Writes into `after` what the instruction computes from `before`.
    pub fn apply(&self, before: &State, after: &mut State) {
        // Lanes that are off contribute zeros to a comparison's or a carry's lane mask.
        let mut mask = 0;
        for lane in before.active_lanes() {
            let Some(sources) = self.read_sources(before, lane) else { continue };
            let outcome = self.operation.evaluate(sources, self.clamp);
            if self.operation.result == Type::Mask {
                mask |= outcome.bits << lane;
            } else {
                mask |= u64::from(outcome.carry) << lane;
                self.write_result(after, lane, outcome.bits);
            }
        }

        if self.writes_exec() {
            after.exec = mask;
        }
        if self.writes_mask_register() && self.names_mask_result {
            after.set_scalar(MASK_RESULT, after.lanes as u32, mask);
        } else if self.writes_mask_register() {
            // A 32-lane wave leaves the high word of VCC as it was.
            after.vcc = after.vcc & !self.target.all_lanes() | mask;
        }
    }

    fn write_result(&self, state: &mut State, lane: usize, bits: u64) {
        let Part { shift, bits: width } = self.result_part;
        if self.rest != Rest::Kept {
            let fills_with_ones = self.rest == Rest::SignExtended && bit(bits, width as usize - 1);
            state.vectors.set_word(self.destination, lane, if fills_with_ones { u32::MAX << shift } else { 0 });
        }
        state.vectors.set(self.result_part.of(self.destination), lane, bits);
    }

    fn writes_exec(&self) -> bool {
        self.opcode.starts_with("v_cmpx_")
    }

    /// On RDNA a comparison that writes EXEC, the mask of active lanes, writes nothing else.
    pub fn writes_mask_register(&self) -> bool {
        let only_exec = self.writes_exec() && !self.target.generation.cmpx_has_destination;
        self.operation.carries || (self.operation.result == Type::Mask && !only_exec)
    }

    pub fn float_result(&self) -> Option<FloatResult> {
        let place = self.result_part.of(self.destination);
        Some(FloatResult { place, format: self.operation.result.format()?, ulps: self.operation.ulps })
    }

    pub fn encode(&self) -> Vec<u32> {
        // An extension word takes over the first source's register, and leaves its own code in that field.
        let first = self.sources[0].location.code();
        let (first_field, extension_word) = match self.extension {
            Extension::None => (first, None),
            Extension::Dpp(dpp) => (dpp.operand_code(), Some(dpp.word() | first & 0xff)),
            Extension::Sdwa => (SDWA, Some(self.sdwa_word() | first & 0xff)),
        };
        let mut words = if self.is_long { self.encode_long(first_field) } else { self.encode_short(first_field) };
        words.extend(extension_word);
        words.extend(self.literal());
        words
    }

    pub fn literal(&self) -> Option<u32> {
        self.sources.iter().find_map(|source| match source.location {
            Location::Constant { code: LITERAL, word, .. } => Some(word),
            _ => None,
        })
    }

    /// The source that goes in a one-word encoding's second field, with its vector register.
    pub fn second_field(&self) -> Option<(usize, Part)> {
        self.sources[1..].iter().find_map(|source| match source.location {
            Location::Vector(register) => Some((register, source.part)),
            _ => None,
        })
    }

    fn encode_short(&self, first_field: u32) -> Vec<u32> {
        // A register's high half is named by adding 128 to its number.
        let half =
            |part: Part| if part == Part::HIGH_HALF && self.target.generation.has_half_registers { 128 } else { 0 };
        let second = self.second_field().map_or(0, |(register, part)| register + half(part));
        let first = first_field + half(self.sources[0].part) as u32;
        self.target.short(self.opcode, self.destination + half(self.result_part), first, second)
    }

    fn encode_long(&self, first_field: u32) -> Vec<u32> {
        let mut fields = LongFields { clamp: self.clamp, neg: self.operation.signed_by_neg, ..LongFields::default() };
        fields.destination = match self.operation.result {
            Type::Mask if self.writes_mask_register() => MASK_RESULT as usize,
            Type::Mask => EXEC as usize,
            _ => self.destination,
        };
        for (index, source) in self.sources.iter().enumerate() {
            // An accumulator is implied by the opcode, and its source field stays zero.
            if source.location != Location::Vector(self.destination) {
                fields.sources[index] = source.location.code();
            }
            fields.neg |= u32::from(source.neg) << index;
            fields.abs |= u32::from(source.abs) << index;
            fields.op_sel |= u32::from(source.part == Part::HIGH_HALF) << index;
        }
        fields.sources[0] = first_field;
        // Bit 3 of `op_sel` is the destination's.
        fields.op_sel |= u32::from(self.result_part == Part::HIGH_HALF) << 3;

        if self.operation.carries {
            fields.carry = MASK_RESULT;
        }
        if self.target.shortest_encoding(self.opcode) == Encoding::Vop3p {
            // Each source's high half stays in its place.
            fields.op_sel_hi = 0b111;
        }
        self.target.long(self.opcode, fields)
    }

    /// The SDWA word, without the first source's register. Byte 1 describes the result, and bytes 2 and 3 the sources.
    fn sdwa_word(&self) -> u32 {
        let mut word = 0;
        if self.operation.result != Type::Mask {
            word |=
                (self.result_part.sdwa_selector() << 8) | ((self.rest as u32) << 11) | (u32::from(self.clamp) << 13);
        } else if self.names_mask_result {
            word |= (MASK_RESULT << 8) | (1 << 15);
        }
        // The first source is not a vector register.
        word |= u32::from(!matches!(self.sources[0].location, Location::Vector(_))) << 23;
        for (index, source) in self.sources.iter().take(2).enumerate() {
            let flags = u32::from(source.sign_extend) | (u32::from(source.neg) << 1) | (u32::from(source.abs) << 2);
            word |= (source.part.sdwa_selector() | (flags << 3)) << (16 + 8 * index);
        }
        word
    }
}

/// Whether an opcode can name either half of a register for a 16-bit operand, in which case a 16-bit result keeps the
/// other half. Without half registers, the opcodes that have a one-word form and the `legacy` ones cannot.
pub fn has_half_selectors(target: Target, opcode: &str) -> bool {
    target.generation.has_half_registers
        || (target.shortest_encoding(opcode) == Encoding::Vop3 && !opcode.contains("legacy"))
}

impl Source {
    /// The bits of the selected part.
    fn read(&self, state: &State, lane: usize) -> u64 {
        match self.location {
            Location::Vector(register) => state.vectors.get(self.part.of(register), lane),
            Location::Vcc => bit(state.vcc, lane).into(),
            Location::Scalar(register) if matches!(self.ty, Type::Mask) => bit(state.scalar(register, 64), lane).into(),
            Location::Scalar(register) => (state.scalar(register, 64) >> self.part.shift) & ones(self.part.bits),
            Location::Constant { bits, .. } => bits & ones(self.part.bits),
        }
    }

    fn modify(&self, mut bits: u64) -> u64 {
        if self.sign_extend {
            bits = Type::Signed(self.part.bits).integer(bits) as u64;
        }
        let sign = 1 << (self.ty.bits() - 1);
        if self.abs {
            bits &= !sign;
        }
        if self.neg {
            bits ^= sign;
        }
        bits
    }
}
