//! Tests the emulator's float instructions on scalar registers: those of the scalar unit, from RDNA 3.5 on, and
//! RDNA 4's `v_s_` functions, which the vector unit computes once for the whole wave.
//!
//! `s_add_f32` means what `v_add_f32` does, and `v_s_rcp_f32` what `v_rcp_f32` does, so the definitions come from the
//! vector tables. A 16-bit result clears the high half of its register, and only a comparison changes SCC, the scalar
//! condition code.
//!
//! A body runs the instruction in several *steps*, each on its own sources. It copies each result to a vector register,
//! where the harness can allow for a NaN's payload and for an approximation.

use crate::harness::encode::{INLINE_FLOATS, LITERAL, LongFields, inline_integer};
use crate::harness::{Cases, FloatResult, Place, Rig, edges};
use crate::numbers::{F16, F32, HALF, Type, U32};
use crate::vector::operation::{Form, Operation, float};
use crate::vector::{self, draw_sources};

/// Step `i` has its two sources and the destination's old value in the three scalar registers from `3 i`.
const STEPS: usize = 8;
/// The destination, which is above the registers that the harness compares.
const DESTINATION: u32 = 40;

/// How one step's instruction differs from the plain one.
#[derive(Clone, Copy, Default)]
struct Step {
    /// The operand code and the bits of a constant that takes the place of the first source.
    constant: Option<(u32, u64)>,
    /// The bits of the source that the opcode always takes from the next word, if it has one.
    literal: u64,
    // Only the `v_s_` functions have modifiers.
    abs: bool,
    neg: bool,
    clamp: bool,
}

pub fn cases(cases: &mut Cases) {
    let high_half = float("v_cvt_hi_f32_f16", F32, &[U32], |a, _, _| HALF.decode(a as u64 >> 16));
    let tables = [vector::float::operations(), vector::convert::operations(), vector::compare::float_operations()];
    for operation in tables.concat().into_iter().chain([high_half]) {
        let names = operation.mnemonics.split(' ').map(|name| name.trim_start_matches("v_"));
        let mnemonics: String = names.map(|name| format!("s_{name} v_s_{name} ")).collect();
        cases.add(&mnemonics, move |rig| {
            check_edges(rig, &operation);
            check_constants(rig, &operation);
            if rig.opcode.starts_with("v_s_") {
                check_modifiers(rig, &operation);
            }
        });
    }
}

/// Runs every pair of the eight main edge values, or all 32 through an only source, and then random values.
fn check_edges(rig: &mut Rig, operation: &Operation) {
    let steps = plain_steps(rig, operation);
    let trials = if operation.sources.len() == 1 { 4 } else { 8 };
    for trial in 0..trials {
        let sources = std::array::from_fn(|step| match operation.sources[..] {
            [only] => [edges(only, trial * STEPS + step), 0, 0],
            _ => [trial, step, rig.random.below(8)].map(|index| edges(operation.sources[0], index)),
        });
        check(rig, operation, &steps, sources);
    }
    check_random(rig, operation, &steps);
    check_random(rig, operation, &steps);
}

/// An inline float has the format of its operand. Half of the steps have one, and the others a literal if they can.
fn check_constants(rig: &mut Rig, operation: &Operation) {
    let ty = operation.sources[0];
    // LLVM knows the 16-bit `v_s_` functions not to support inline constants.
    let takes_inline = !(rig.opcode.starts_with("v_s_") && ty == F16);
    let takes_literal = !matches!(operation.form, Form::Literal(_));

    let mut steps = plain_steps(rig, operation);
    for (index, step) in steps.iter_mut().enumerate() {
        let (value, code) = rig.random.pick(&INLINE_FLOATS);
        step.constant = match ty {
            Type::Float(format) if index % 2 == 0 && takes_inline => Some((code, format.encode(value))),
            Type::Float(format) => takes_literal.then(|| (LITERAL, rig.random.ordinary(format))),
            _ => Some((LITERAL, rig.random.awkward(ty))),
        };
    }
    check_random(rig, operation, &steps);
}

/// The eight steps have every combination of `abs`, `neg` and `clamp`. Their sources are of modest size, so no result
/// is a negative zero, whose sign after `clamp` the manuals leave open.
fn check_modifiers(rig: &mut Rig, operation: &Operation) {
    let format = operation.result.format().expect("the `v_s_` functions give floats");
    let steps = std::array::from_fn(|index| Step {
        abs: index & 1 != 0,
        neg: index & 2 != 0,
        clamp: index & 4 != 0,
        ..Step::default()
    });
    for sign in [0, format.sign_bit()] {
        let sources = std::array::from_fn(|_| [rig.random.ordinary(format) & !format.sign_bit() | sign, 0, 0]);
        check(rig, operation, &steps, sources);
    }
}

fn plain_steps(rig: &mut Rig, operation: &Operation) -> [Step; STEPS] {
    std::array::from_fn(|_| Step { literal: rig.random.awkward(operation.sources[0]), ..Step::default() })
}

fn check_random(rig: &mut Rig, operation: &Operation, steps: &[Step; STEPS]) {
    let sources = std::array::from_fn(|_| draw_sources(operation, &mut rig.random));
    check(rig, operation, steps, sources);
}

fn check(rig: &mut Rig, operation: &Operation, steps: &[Step; STEPS], sources: [[u64; 3]; STEPS]) {
    let mut before = rig.state(STEPS);
    // Zeros take the place of sources for which the result is not defined.
    let sources = sources.map(|values| if operation.is_defined_for(values) { values } else { [0; 3] });
    for (index, values) in sources.iter().enumerate() {
        for (slot, source) in sources_in_registers(operation).enumerate() {
            // A 16-bit source keeps random bits above it.
            let register = &mut before.scalars[3 * index + slot];
            let kept = if operation.sources[source].bits() == 16 { *register & 0xffff_0000 } else { 0 };
            *register = kept | values[source] as u32;
        }
    }

    let mut expected = before.clone();
    let mut body = Vec::new();
    let mut floats = Vec::new();
    for (index, (step, values)) in steps.iter().zip(sources).enumerate() {
        let bits = operation.evaluate(step.modify(operation, values), step.clamp).bits;
        for lane in before.active_lanes() {
            expected.vectors.set_word(index, lane, bits as u32);
        }
        match operation.result {
            Type::Mask => expected.scc = bits == 1,
            Type::Float(format) => {
                floats.push(FloatResult { place: Place::new(index, format.bits()), format, ulps: operation.ulps });
            }
            _ => {}
        }
        body.extend(step.encode(rig, operation, index));
    }
    rig.check_floats(&body, &before, expected, &floats);
}

/// The indices of the sources that are not the opcode's literal.
fn sources_in_registers(operation: &Operation) -> impl Iterator<Item = usize> {
    (0..operation.sources.len()).filter(|&index| operation.form != Form::Literal(index))
}

impl Step {
    /// The sources that the operation gets in this step, if its registers hold `values`.
    fn modify(self, operation: &Operation, mut values: [u64; 3]) -> [u64; 3] {
        if let Form::Literal(index) = operation.form {
            values[index] = self.literal;
        }
        if let Some((_, bits)) = self.constant {
            values[0] = bits;
        }
        let sign = 1 << (operation.sources[0].bits() - 1);
        if self.abs {
            values[0] &= !sign;
        }
        if self.neg {
            values[0] ^= sign;
        }
        values
    }

    /// The instructions of step `index`, which leave its result in the vector register of that number.
    fn encode(self, rig: &Rig, operation: &Operation, index: usize) -> Vec<u32> {
        let target = rig.target;
        let first_register = 3 * index as u32;
        let first = self.constant.map_or(first_register, |(code, _)| code);

        let mut code = target.scalar_move(DESTINATION, first_register + 2);
        code.extend(if rig.opcode.starts_with("v_s_") {
            let fields = LongFields {
                destination: DESTINATION as usize,
                sources: [first, 0, 0],
                abs: self.abs.into(),
                neg: self.neg.into(),
                clamp: self.clamp,
                ..LongFields::default()
            };
            target.long(rig.opcode, fields)
        } else {
            target.scalar(rig.opcode, DESTINATION, [first, first_register + 1])
        });
        match (operation.form, self.constant) {
            (Form::Literal(_), _) => code.push(self.literal as u32),
            (_, Some((LITERAL, bits))) => code.push(bits as u32),
            _ => {}
        }

        if operation.result == Type::Mask {
            code.extend(target.scalar("s_cselect_b32", DESTINATION, [inline_integer(1), inline_integer(0)]));
        }
        code.extend(target.short("v_mov_b32", index, DESTINATION, 0));
        code
    }
}
