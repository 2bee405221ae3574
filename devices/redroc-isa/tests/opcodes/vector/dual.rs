//! Tests the emulator's dual issue (VOPD, from RDNA 3 on): two lane-wise operations, X and Y, in one instruction of a
//! 32-lane wave.
//!
//! `v_dual_add_f32` means what `v_add_f32` does, so the definitions come from the other tables. Both operations read
//! their sources before either writes.
//!
//! Each operation is paired with a subtraction, and the many that have no `v_dual_` form are skipped.

use super::instance::{Instance, Location, VECTOR_REGISTERS};
use super::lanewise::draw_sources;
use super::operation::{Form, Operation};
use super::{dot, float, integer};
use crate::harness::encode::DualHalf;
use crate::harness::{Cases, Encoding, Rig};

/// Opcodes with lower numbers can be X as well as Y.
const FIRST_ONLY_FOR_Y: u32 = 16;

pub fn cases(cases: &mut Cases) {
    if cases.target.lanes != 32 {
        return;
    }
    let operations = [integer::operations(), float::operations(), dot::float_operations()].concat();
    let subtraction = operations.iter().find(|operation| operation.mnemonics == "v_sub_f32").expect("a partner");
    for operation in &operations {
        let mnemonics: String = operation.mnemonics.split(' ').map(|name| name.replacen("v_", " v_dual_", 1)).collect();
        let operation = operation.clone();
        let subtraction = subtraction.clone();
        cases.add(&mnemonics, move |rig| {
            let tested = (rig.opcode, &operation);
            let partner = ("v_dual_sub_f32", &subtraction);
            // The number of random trials is arbitrary.
            for _ in 0..3 {
                check_pair(rig, [partner, tested]);
                if rig.target.number(rig.opcode, Encoding::Vopd) < Some(FIRST_ONLY_FOR_Y) {
                    check_pair(rig, [tested, partner]);
                }
            }
        });
    }
}

/// Checks the pair of X and Y, each given by its opcode and its definition of one lane's result. They run on a wave of
/// random registers, which must change exactly as the definitions say.
fn check_pair(rig: &mut Rig, pair: [(&'static str, &Operation); 2]) {
    // An `Instance` gives an operation registers: sources in `v0`, `v2` and `v4`, and the destination in `v6`. `false`
    // says that it is not in the two-word encoding, since dual issue has no modifiers.
    let [x, mut y] =
        pair.map(|(opcode, operation)| Instance::new(rig.target, opcode, operation, false, &mut rig.random));

    // Y takes the odd registers, since the two must use different register banks.
    y.destination += 1;
    for source in &mut y.sources {
        if let Location::Vector(register) = &mut source.location {
            *register += 1;
        }
    }
    // Y reads the register that X writes, unless either needs particular values there.
    if pair.iter().all(|(_, operation)| operation.draw.is_none() && operation.form == Form::Plain) {
        y.sources[0].location = Location::Vector(x.destination);
    }

    let mut before = rig.state(VECTOR_REGISTERS);
    for lane in 0..before.lanes {
        x.store_sources(&mut before, lane, draw_sources(pair[0].1, &mut rig.random));
        y.store_sources(&mut before, lane, draw_sources(pair[1].1, &mut rig.random));
    }
    let mut expected = before.clone();
    // Each writes its expected result, from the sources as they were before either ran.
    x.apply(&before, &mut expected);
    y.apply(&before, &mut expected);

    let mut body = rig.target.dual(&half(pair[0].0, &x), &half(pair[1].0, &y));
    // A literal operand is one more word. The subtraction has none, so at most one of the two does.
    body.extend(x.literal().or(y.literal()));
    // Marks the float results, in which any NaN may pass for another.
    let floats: Vec<_> = x.float_result().into_iter().chain(y.float_result()).collect();
    rig.check_floats(&body, &before, expected, &floats);
}

fn half(opcode: &'static str, instance: &Instance) -> DualHalf {
    DualHalf {
        opcode,
        destination: instance.destination,
        first_source: instance.sources[0].location.code(),
        second_register: instance.second_field().map_or(0, |(register, _)| register),
    }
}
