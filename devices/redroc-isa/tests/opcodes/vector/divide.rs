//! Tests the emulator's three helper instructions from which compilers build a correctly rounded division.
//!
//! `v_div_scale` scales an operand out of the range where the steps would lose bits, `v_div_fmas` undoes that in the
//! last multiply-add, and `v_div_fixup` handles zeros, infinities and NaN. The first two have meaning only together,
//! so they are tested by what they exist for: the whole sequence must give Rust's quotient.
//!
//! In mnemonics, `*` stands for the type, and a GPU skips those that it lacks. `rig.state(8)` makes a wave with eight
//! random vector registers, and `rig.check` requires the code to turn it into the expected state.

use super::lanewise;
use super::operation::{FloatFn, float};
use crate::harness::encode::{INLINE_ONE, LongFields, VCC, inline_integer, vgpr};
use crate::harness::{Cases, FloatResult, Place, Rig, Target};
use crate::numbers::{DOUBLE, F16, F32, F64, Format, HALF, SINGLE, Type, power_of_two};

// Pairs of vector registers. Those from `SCALED_NUMERATOR` on are outside the compared state.
const NUMERATOR: usize = 0;
const DENOMINATOR: usize = 2;
const RESULT: usize = 4;
const SCALED_NUMERATOR: usize = 10;
const SCALED_DENOMINATOR: usize = 12;
const RECIPROCAL: usize = 14;
const ERROR: usize = 16;
const QUOTIENT: usize = 18;

pub fn cases(cases: &mut Cases) {
    let fixups: [(_, FloatFn); 3] = [
        (F16, |quotient, denominator, numerator| fix_up(HALF, quotient, denominator, numerator)),
        (F32, |quotient, denominator, numerator| fix_up(SINGLE, quotient, denominator, numerator)),
        (F64, |quotient, denominator, numerator| fix_up(DOUBLE, quotient, denominator, numerator)),
    ];
    for (ty, definition) in fixups {
        // A quotient that is not finite means that the steps overflowed, which the test of the sequence covers. `float`
        // takes the result's type and the sources' types, and `lanewise::add` tests the definition in every encoding.
        let operation = float("v_div_fixup_* v_div_fixup_legacy_*", ty, &[ty; 3], definition);
        lanewise::add(cases, vec![operation.only_where(|quotient, _, _| quotient.is_finite())]);
    }

    for format in [HALF, SINGLE, DOUBLE] {
        let mnemonics = Type::Float(format).name("v_div_fixup_* v_div_fixup_legacy_*");
        cases.add(&mnemonics, move |rig| check_underflow_threshold(rig, format));
    }
    for format in [SINGLE, DOUBLE] {
        cases.add(&Type::Float(format).name("v_div_scale_* v_div_fmas_*"), move |rig| check_division(rig, format));
    }
}

/// What `v_div_fixup` must give: IEEE's quotient if an operand is zero, infinite or NaN. Otherwise it is `quotient`, or
/// zero on underflow, with the sign that the operands call for.
fn fix_up(format: Format, quotient: f64, denominator: f64, numerator: f64) -> f64 {
    let is_ordinary = |value: f64| value.is_finite() && value != 0.0;
    if !is_ordinary(numerator) || !is_ordinary(denominator) {
        return numerator / denominator;
    }
    let exponent = format.biased_exponent(numerator) - format.biased_exponent(denominator);
    // The definition for `f16` has no rule for underflow.
    let underflows = format != HALF && exponent < -(format.bias() + format.fraction_bits as i32);
    (if underflows { 0.0 } else { quotient }).copysign(numerator.signum() * denominator.signum())
}

/// Gives `v_div_fixup` a quotient of one, and operands whose exponents are about as far apart as underflow takes.
fn check_underflow_threshold(rig: &mut Rig, format: Format) {
    let place = |register| Place::new(register, format.bits());
    let mut before = rig.state(8);
    before.exec = rig.target.all_lanes();
    // A quotient underflows once the denominator's exponent exceeds the numerator's by more than
    // `bias + fraction_bits`. The numerator is the least normal value, so that starts at a denominator of 2 to the
    // power `fraction_bits + 2`, and the lanes try eight powers round that.
    let numerator = power_of_two(1 - format.bias());
    let denominator = |lane: usize| power_of_two(format.fraction_bits as i32 - 3 + lane as i32 % 8);
    for lane in 0..before.lanes {
        before.vectors.set(place(NUMERATOR), lane, format.encode(numerator));
        before.vectors.set(place(DENOMINATOR), lane, format.encode(denominator(lane)));
        // An `f16` result keeps the other half of its register on some targets and clears it on others. With zero in
        // that half, both kinds of target agree.
        before.vectors.set_word(RESULT, lane, 0);
    }

    let mut expected = before.clone();
    for lane in 0..before.lanes {
        expected.vectors.set(place(RESULT), lane, format.encode(fix_up(format, 1.0, denominator(lane), numerator)));
    }
    let body = rig.target.plain_long(rig.opcode, RESULT, [INLINE_ONE, vgpr(DENOMINATOR), vgpr(NUMERATOR)]);
    rig.check(&body, &before, expected);
}

fn check_division(rig: &mut Rig, format: Format) {
    let ty = Type::Float(format);
    let place = |register| Place::new(register, format.bits());
    let body = division(rig.target, ty);
    // The number of random trials is arbitrary. An `awkward` value is an edge case, one of modest size, or any bits.
    for _ in 0..12 {
        let mut before = rig.state(8);
        // The sequence clears VCC at its end, so starting from zero leaves it unchanged.
        before.vcc = 0;
        for lane in 0..before.lanes {
            before.vectors.set(place(NUMERATOR), lane, rig.random.awkward(ty));
            before.vectors.set(place(DENOMINATOR), lane, rig.random.awkward(ty));
        }

        let mut expected = before.clone();
        for lane in before.active_lanes() {
            let value = |register| format.decode(before.vectors.get(place(register), lane));
            expected.vectors.set(place(RESULT), lane, format.encode(value(NUMERATOR) / value(DENOMINATOR)));
        }
        rig.check_floats(&body, &before, expected, &[FloatResult { place: place(RESULT), format, ulps: 0 }]);
    }
}

/// Newton's method on the reciprocal and then on the quotient, in the steps that LLVM emits. VCC is the lane mask in
/// which `v_div_scale` tells `v_div_fmas` which quotients to scale back. The sequence clears it at the end.
fn division(target: Target, ty: Type) -> Vec<u32> {
    let plain = |pattern, destination, sources: [usize; 3]| {
        target.plain_long(&ty.name(pattern), destination, sources.map(vgpr))
    };
    let scale = |destination, operand| {
        let sources = [operand, DENOMINATOR, NUMERATOR].map(vgpr);
        target.long(&ty.name("v_div_scale_*"), LongFields { destination, sources, carry: VCC, ..Default::default() })
    };
    // How far the estimate, times the denominator, falls short of the goal.
    let measure = |estimate, goal| {
        // `neg: 1` negates the first source, giving `goal - denominator × estimate`.
        let sources = [vgpr(SCALED_DENOMINATOR), vgpr(estimate), goal];
        target.long(&ty.name("v_fma_*"), LongFields { destination: ERROR, sources, neg: 1, ..Default::default() })
    };
    // One Newton step: `estimate += error × reciprocal`.
    let refine = |estimate, goal| [measure(estimate, goal), plain("v_fma_*", estimate, [ERROR, RECIPROCAL, estimate])];

    let mut steps = vec![
        scale(SCALED_DENOMINATOR, DENOMINATOR),
        scale(SCALED_NUMERATOR, NUMERATOR),
        target.short(&ty.name("v_rcp_*"), RECIPROCAL, vgpr(SCALED_DENOMINATOR), 0),
    ];
    steps.extend(refine(RECIPROCAL, INLINE_ONE));
    if ty == F64 {
        steps.extend(refine(RECIPROCAL, INLINE_ONE));
    }
    steps.push(target.plain_long(&ty.name("v_mul_*"), QUOTIENT, [vgpr(SCALED_NUMERATOR), vgpr(RECIPROCAL), 0]));
    if ty == F32 {
        steps.extend(refine(QUOTIENT, vgpr(SCALED_NUMERATOR)));
    }
    steps.extend([
        measure(QUOTIENT, vgpr(SCALED_NUMERATOR)),
        plain("v_div_fmas_*", QUOTIENT, [ERROR, RECIPROCAL, QUOTIENT]),
        plain("v_div_fixup_*", RESULT, [QUOTIENT, DENOMINATOR, NUMERATOR]),
        target.scalar("s_mov_b64", VCC, [inline_integer(0), 0]),
    ]);
    steps.concat()
}
