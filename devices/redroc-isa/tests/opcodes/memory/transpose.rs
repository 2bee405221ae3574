//! Tests the emulator's `global_load_tr`, with which RDNA 4 loads a matrix and transposes it.
//!
//! Each lane's address points at eight values. Lane `l` receives value `l % 8` of each of eight *source lanes*. AMD's
//! manual does not say which those are, so the tests follow a published measurement on an RDNA 4 GPU. That covers only
//! waves of 32 lanes.

use super::access::{ADDRESS, DESTINATION, SLOT_BYTES, Space};
use crate::harness::{Cases, FlatFields, Place, Rig};

/// The scalar registers that hold the base address.
const BASE: u32 = 2;

pub fn cases(cases: &mut Cases) {
    if cases.target.lanes != 32 {
        return;
    }
    // The source lanes are the lane's own group of eight.
    cases.add("global_load_tr_b128", |rig| check(rig, 16, |lane, index| lane / 8 * 8 + index));
    // In each row of 16 lanes, the first eight receive from the first and third group of four, and the others from the
    // second and fourth.
    cases.add("global_load_tr_b64", |rig| {
        const SOURCES: [[usize; 8]; 2] = [[0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]];
        check(rig, 8, |lane, index| lane / 16 * 16 + SOURCES[lane / 8 % 2][index]);
    });
}

/// `source_lane` gives the lane whose address a lane's `index`th value comes from.
fn check(rig: &mut Rig, value_bits: u32, source_lane: fn(usize, usize) -> usize) {
    // An arbitrary multiple of a slot's size.
    const OFFSET: usize = 80;
    let value_bytes = value_bits as usize / 8;
    let fields = FlatFields {
        destination: DESTINATION,
        vector_address: Some(ADDRESS),
        scalar_address: Some(BASE),
        offset: OFFSET as i32,
        ..FlatFields::default()
    };

    // The manual defines the instruction only with all lanes on, or with none.
    for exec in [rig.target.all_lanes(), 0] {
        let mut before = Space::Global.state(rig);
        before.exec = exec;
        before.set_scalar(BASE, 64, rig.global_address());
        let slots = rig.random.permutation(before.lanes);
        for (lane, slot) in slots.iter().enumerate() {
            before.vectors.set_word(ADDRESS, lane, (slot * SLOT_BYTES) as u32);
        }

        let mut expected = before.clone();
        for lane in before.active_lanes() {
            for index in 0..8 {
                let address = OFFSET + slots[source_lane(lane, index)] * SLOT_BYTES + lane % 8 * value_bytes;
                let value = before.global.read(address, value_bytes);
                expected.vectors.set(Place::element(DESTINATION, value_bits, index), lane, value);
            }
        }
        rig.check(&rig.target.flat(rig.opcode, fields), &before, expected);
    }
}
