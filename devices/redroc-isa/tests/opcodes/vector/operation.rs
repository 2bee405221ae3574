//! Defines, for the emulator's opcode tests, what a vector instruction computes in one lane from that lane's sources,
//! whatever its encoding.
//!
//! The tables of opcodes make an `Operation` with `integer` or `float`, and refine it with the builder methods, each of
//! which sets one field. The module `lanewise` runs the instruction on the emulator, and compares each lane with
//! `evaluate`.

use crate::harness::Random;
use crate::numbers::{Type, field};

/// The exact result from up to three sources.
#[derive(Clone, Copy)]
enum Definition {
    /// Float sources are given as their bits. The result wraps round to its type.
    Integer(IntegerFn),
    /// Integer sources are given as their values. The result is converted by [`Type::encode`].
    Float(FloatFn),
}

pub type IntegerFn = fn(i128, i128, i128) -> i128;
pub type FloatFn = fn(f64, f64, f64) -> f64;

/// Where the sources are, for operations that do not simply name three.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Each source has an operand field of its own.
    Plain,
    /// The third source is the destination.
    Accumulating,
    /// The source with this index is a literal: a constant in the word after the instruction.
    Literal(usize),
}

/// One row of a table of lane-wise operations.
#[derive(Clone)]
pub struct Operation {
    /// Separated by spaces.
    pub mnemonics: String,
    pub result: Type,
    pub sources: Vec<Type>,
    definition: Definition,
    pub form: Form,
    /// The error that the manual allows, in units in the last place.
    pub ulps: u64,
    /// The clamp modifier saturates the integer result.
    pub saturates: bool,
    /// The bit above the result's goes to a lane mask, which has a bit for each lane.
    pub carries: bool,
    /// Subnormal sources and results count as zero in every mode.
    flushes: bool,
    /// The sources for which the manual defines the result. Other lanes are switched off.
    pub domain: Option<fn(f64, f64, f64) -> bool>,
    /// Draws the sources' bits, where the usual mix of edge cases, modest values and any bits would not do.
    pub draw: Option<fn(&mut Random) -> [u64; 3]>,
    /// A bit for each source whose `neg` modifier is always set, because for this opcode `neg` means that the source is
    /// signed.
    pub signed_by_neg: u32,
}

/// An operation on integers, or on bits.
pub fn integer(mnemonics: &str, result: Type, sources: &[Type], definition: IntegerFn) -> Operation {
    Operation::new(mnemonics, result, sources, Definition::Integer(definition))
}

/// An operation on floats, or a conversion.
pub fn float(mnemonics: &str, result: Type, sources: &[Type], definition: FloatFn) -> Operation {
    Operation::new(mnemonics, result, sources, Definition::Float(definition))
}

/// What one lane computes.
pub struct Outcome {
    pub bits: u64,
    pub carry: bool,
}

impl Operation {
    /// A `*` in the mnemonics stands for the first source's type.
    fn new(mnemonics: &str, result: Type, sources: &[Type], definition: Definition) -> Self {
        Self {
            mnemonics: sources[0].name(mnemonics),
            result,
            sources: sources.to_vec(),
            definition,
            form: Form::Plain,
            ulps: 0,
            saturates: false,
            carries: false,
            flushes: false,
            domain: None,
            draw: None,
            signed_by_neg: 0,
        }
    }

    pub fn in_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub fn within_one_ulp(self) -> Self {
        Self { ulps: 1, ..self }
    }

    pub fn saturating(self) -> Self {
        Self { saturates: true, ..self }
    }

    pub fn carrying(self) -> Self {
        Self { carries: true, ..self }
    }

    pub fn flushing_if(self, flushes: bool) -> Self {
        Self { flushes, ..self }
    }

    pub fn only_where(self, domain: fn(f64, f64, f64) -> bool) -> Self {
        Self { domain: Some(domain), ..self }
    }

    pub fn drawn_by(self, draw: fn(&mut Random) -> [u64; 3]) -> Self {
        Self { draw: Some(draw), ..self }
    }

    pub fn signed_by_neg(self, signed_by_neg: u32) -> Self {
        Self { signed_by_neg, ..self }
    }

    pub fn is_defined_for(&self, sources: [u64; 3]) -> bool {
        self.domain.is_none_or(|domain| {
            let [a, b, c] = self.floats(sources);
            domain(a, b, c)
        })
    }

    /// Computes one lane's result from the bits of its sources.
    pub fn evaluate(&self, sources: [u64; 3], clamp: bool) -> Outcome {
        match self.definition {
            Definition::Integer(definition) => {
                let mut values = [0; 3];
                for index in 0..self.sources.len() {
                    values[index] = self.sources[index].integer(sources[index]);
                }
                let exact = definition(values[0], values[1], values[2]);
                let bits = self.result.wrap(if clamp { self.result.saturate(exact) } else { exact });
                Outcome { bits, carry: field(exact, self.result.bits().into(), 1) == 1 }
            }
            Definition::Float(definition) => {
                let [a, b, c] = self.floats(sources);
                let mut value = definition(a, b, c);
                if let (true, Type::Float(format)) = (self.flushes, self.result) {
                    value = format.flush(format.round(value));
                }
                Outcome { bits: self.result.encode(if clamp { clamp_to_unit(value) } else { value }), carry: false }
            }
        }
    }

    fn floats(&self, sources: [u64; 3]) -> [f64; 3] {
        let mut values = [0.0; 3];
        for index in 0..self.sources.len() {
            values[index] = match self.sources[index] {
                Type::Float(format) if self.flushes => format.flush(format.decode(sources[index])),
                ty => ty.float(sources[index]),
            };
        }
        values
    }
}

/// What the clamp modifier does to a float: it limits it to the range from 0 to 1, and turns NaN into 0.
pub fn clamp_to_unit(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}
