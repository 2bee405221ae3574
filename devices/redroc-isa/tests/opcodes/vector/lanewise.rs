//! Runs a lane-wise vector operation on the emulator in each encoding that its opcode has, and compares every lane with
//! the operation's definition.
//!
//! An `Operation` defines one lane's result. An `Instance` is one instruction for it, with registers and modifiers:
//! `encode` assembles that, and `apply` works out the expected state.
//!
//! The shortest encoding runs on every pair of the main edge values, with all lanes on. Each other variant runs once,
//! with some lanes off, on *awkward* values: a mix of edge cases, values of modest size, and any bits. It picks its
//! modifiers at random, so that the many opcodes that share a modifier test its settings between them.

use super::dpp::Dpp;
use super::instance::{Extension, Instance, Location, Part, Rest, VECTOR_REGISTERS, has_half_selectors};
use super::operation::{Form, Operation};
use crate::harness::encode::{INLINE_FLOATS, LITERAL, inline_integer};
use crate::harness::{Cases, Encoding, Random, Rig, State, edges};
use crate::numbers::{F64, Type};

/// How many of each source's edge values meet each of the other's. Eight give 64 pairs, one for each lane of the widest
/// wave.
const MAIN_EDGES: usize = 8;
/// The scalar register pair for a source that is the same in all lanes.
const UNIFORM_SOURCE: u32 = 4;

/// Adds a case for each operation that the target has.
pub fn add(cases: &mut Cases, operations: Vec<Operation>) {
    for operation in operations {
        cases.add(&operation.mnemonics.clone(), move |rig| check_variants(rig, &operation));
    }
}

/// Checks each form of instruction that the GPU under test, `rig.target`, has for the opcode.
fn check_variants(rig: &mut Rig, operation: &Operation) {
    let target = rig.target;
    let generation = target.generation;
    let shortest = target.shortest_encoding(rig.opcode);
    let has_short = matches!(shortest, Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc);
    let has_long = !has_short || target.number(rig.opcode, Encoding::Vop3).is_some();
    // An instruction for the operation, in the two-word encoding if `is_long`, and otherwise in the one-word one.
    let instance = |rig: &mut Rig, is_long| Instance::new(target, rig.opcode, operation, is_long, &mut rig.random);

    let plain = instance(rig, !has_short);
    check_edges(rig, operation, &plain);

    if has_long {
        let mut modified = instance(rig, true);
        // VOP3P, the packed encoding, gives these modifiers other meanings.
        if shortest != Encoding::Vop3p {
            choose_signs(&mut modified, operation, &mut rig.random);
            choose_halves(&mut modified, operation, rig);
        }
        // Each opcode saturates in a way of its own, while floats share one `clamp`.
        modified.clamp = operation.saturates || (takes_float_modifiers(operation) && rig.random.flag());
        check_awkward(rig, operation, &modified);
    }

    // The next variant uses high halves in the one-word encoding, or a first source that is the same in all lanes. An
    // instruction may read only a limited number of scalar values, so the latter is left out where a lane mask or a
    // literal is one already.
    let has_literal = matches!(operation.form, Form::Literal(_));
    let mut other_sources = instance(rig, !has_short);
    if has_short && generation.has_half_registers && rig.random.flag() {
        choose_halves(&mut other_sources, operation, rig);
    } else if !has_literal && !operation.sources.contains(&Type::Mask) && operation.draw.is_none() {
        let allows_literal = has_short || generation.long_forms_take_literal;
        other_sources.sources[0].location = uniform_source(operation.sources[0], allows_literal, &mut rig.random);
    }
    check_awkward(rig, operation, &other_sources);

    // The last two variants are DPP, which takes the first source from another lane, and SDWA, which uses only a byte
    // or a half of each operand. Both need operands of one register, and take the word that a literal would.
    let fits_one_register = operation.sources.iter().chain([&operation.result]).all(|ty| ty.bits() <= 32);
    if !fits_one_register || has_literal || operation.domain.is_some() {
        return;
    }
    let has_dpp = match shortest {
        Encoding::Vop1 | Encoding::Vop2 => true,
        Encoding::Vopc | Encoding::Vop3 => generation.has_dpp_in_every_form,
        _ => false,
    };
    if has_dpp {
        // The manuals do not say what a lane that DPP switches off leaves in a lane mask.
        let writes_mask = operation.carries || operation.result == Type::Mask;
        let mut shuffled = instance(rig, !has_short);
        shuffled.extension = Extension::Dpp(Dpp::random(target, &mut rig.random, writes_mask));
        check_awkward(rig, operation, &shuffled);
    }
    if generation.has_sdwa && has_short && operation.form == Form::Plain {
        let mut selected = instance(rig, false);
        choose_sdwa(&mut selected, operation, &mut rig.random);
        check_awkward(rig, operation, &selected);
    }
}

fn takes_float_modifiers(operation: &Operation) -> bool {
    operation.result.format().is_some() && operation.draw.is_none()
}

/// Sets `abs` and `neg` at random on float sources. An accumulator takes neither.
fn choose_signs(instance: &mut Instance, operation: &Operation, random: &mut Random) {
    let count = if operation.form == Form::Accumulating { 2 } else { 3 };
    for source in instance.sources.iter_mut().take(count).filter(|source| source.ty.format().is_some()) {
        source.abs = random.one_in(3);
        source.neg = random.flag();
    }
}

/// Moves 16-bit operands at random to the high halves of their registers, where the opcode can name those.
fn choose_halves(instance: &mut Instance, operation: &Operation, rig: &mut Rig) {
    if !has_half_selectors(rig.target, rig.opcode) {
        return;
    }
    for source in &mut instance.sources {
        if source.ty.bits() == 16 && matches!(source.location, Location::Vector(_)) && rig.random.flag() {
            source.part = Part::HIGH_HALF;
        }
    }
    if operation.result.bits() == 16 && rig.random.flag() {
        instance.result_part = Part::HIGH_HALF;
    }
    if operation.form == Form::Accumulating {
        instance.sources[2].part = instance.result_part;
    }
}

/// Selects a random part of each operand. A float keeps its width. Now and then the first source, or a comparison's
/// result, is in scalar registers.
fn choose_sdwa(instance: &mut Instance, operation: &Operation, random: &mut Random) {
    let part_for = |ty: Type, random: &mut Random| {
        let bits = if ty.format().is_some() { ty.bits() } else { random.pick(&[8, 16, 32]).min(ty.bits()) };
        Part { shift: bits * random.below(32 / bits as usize) as u32, bits }
    };
    instance.extension = Extension::Sdwa;
    choose_signs(instance, operation, random);
    for source in instance.sources.iter_mut().take(2) {
        source.part = part_for(source.ty, random);
        source.sign_extend = source.ty.format().is_none() && random.flag();
    }
    if operation.draw.is_none() && !operation.sources.contains(&Type::Mask) && random.one_in(4) {
        instance.sources[0].location = Location::Scalar(UNIFORM_SOURCE);
    }

    if operation.result == Type::Mask {
        instance.names_mask_result = instance.writes_mask_register() && random.flag();
    } else {
        instance.result_part = part_for(operation.result, random);
        instance.rest = match operation.result {
            Type::Float(_) => random.pick(&[Rest::Zeroed, Rest::Kept]),
            _ => random.pick(&[Rest::Zeroed, Rest::Kept, Rest::SignExtended]),
        };
    }
}

/// A scalar register, an inline constant or a literal.
fn uniform_source(ty: Type, allows_literal: bool, random: &mut Random) -> Location {
    match (random.below(3), ty) {
        (0, Type::Float(format)) => {
            let (value, code) = random.pick(&INLINE_FLOATS);
            Location::Constant { code, word: 0, bits: format.encode(value) }
        }
        (0, _) => {
            // The inline integers are the 81 from -16 to 64.
            let value = random.below(81) as i32 - 16;
            Location::Constant { code: inline_integer(value), word: 0, bits: i64::from(value) as u64 }
        }
        // A literal gives a double its high word.
        (1, F64) if allows_literal => {
            let word = (random.awkward(F64) >> 32) as u32;
            Location::Constant { code: LITERAL, word, bits: u64::from(word) << 32 }
        }
        (1, _) if allows_literal && ty.bits() <= 32 => Location::literal(random.awkward(ty) as u32),
        _ => Location::Scalar(UNIFORM_SOURCE),
    }
}

/// Runs every pair of the main edge values through the first two sources, or all edge values through an only source.
fn check_edges(rig: &mut Rig, operation: &Operation, instance: &Instance) {
    let lanes = rig.target.lanes;
    // Each lane takes one of the 64 pairs, so a 32-lane wave needs two runs.
    for first_pair in (0..MAIN_EDGES * MAIN_EDGES).step_by(lanes) {
        // A new state has random registers, and some lanes off.
        let mut before = rig.state(VECTOR_REGISTERS);
        before.exec = rig.target.all_lanes();
        for lane in 0..lanes {
            let pair = first_pair + lane;
            let values = match operation.sources[..] {
                _ if operation.draw.is_some() => draw_sources(operation, &mut rig.random),
                [only] => [edges(only, pair), 0, 0],
                [a, b, ref rest @ ..] => {
                    let c = rest.first().map_or(0, |&c| edges(c, rig.random.below(MAIN_EDGES)));
                    [edges(a, pair / MAIN_EDGES), edges(b, pair % MAIN_EDGES), c]
                }
                [] => unreachable!("an operation has a source"),
            };
            instance.store_sources(&mut before, lane, values);
        }
        check(rig, operation, instance, before);
    }
}

fn check_awkward(rig: &mut Rig, operation: &Operation, instance: &Instance) {
    let mut before = rig.state(VECTOR_REGISTERS);
    let first = operation.sources[0];
    before.set_scalar(UNIFORM_SOURCE, first.bits(), rig.random.awkward(first) << instance.sources[0].part.shift);
    for lane in 0..before.lanes {
        instance.store_sources(&mut before, lane, draw_sources(operation, &mut rig.random));
    }
    check(rig, operation, instance, before);
}

/// The bits of one lane's sources. If the operation has a `draw`, that makes the only sources that it may be given.
/// Otherwise, now and then the first two are equal, which chance alone would seldom bring about.
pub fn draw_sources(operation: &Operation, random: &mut Random) -> [u64; 3] {
    if let Some(draw) = operation.draw {
        return draw(random);
    }
    let mut values = [0; 3];
    for (index, &ty) in operation.sources.iter().enumerate() {
        values[index] = if index == 1 && random.one_in(8) { values[0] } else { random.awkward(ty) };
    }
    values
}

/// Requires the instruction to turn `before` into the state that `apply` predicts.
fn check(rig: &mut Rig, operation: &Operation, instance: &Instance, mut before: State) {
    if operation.domain.is_some() || instance.clamp {
        switch_off_undefined_lanes(operation, instance, &mut before);
    }
    // A run without a lane compares no result, and must not count as a test of the opcode.
    if before.exec != 0 {
        let mut expected = before.clone();
        instance.apply(&before, &mut expected);
        rig.check_floats(&instance.encode(), &before, expected, instance.float_result().as_slice());
    }
}

/// Switches off the lanes outside the operation's domain (the sources for which its result is defined), and those that
/// would clamp a negative zero, whose sign the manuals leave open.
fn switch_off_undefined_lanes(operation: &Operation, instance: &Instance, state: &mut State) {
    let clamps_negative_zero = |sources| match operation.result {
        Type::Float(format) => instance.clamp && operation.evaluate(sources, false).bits == format.sign_bit(),
        _ => false,
    };
    for lane in state.active_lanes() {
        let sources = instance.read_sources(state, lane).expect("only DPP leaves a lane without sources");
        if !operation.is_defined_for(sources) || clamps_negative_zero(sources) {
            state.exec &= !(1 << lane);
        }
    }
}
