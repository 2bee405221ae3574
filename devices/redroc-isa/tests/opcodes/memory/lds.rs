//! Tests the emulator's accesses to the LDS (local data share), a workgroup's shared memory. An address is a register
//! plus an offset.
//!
//! Each test sets up addresses in a wave of random registers and memory. `Execution::check` then works out what each
//! lane must load or store there, and compares.

use super::access::{ADDRESS, Access, DATA, DESTINATION, Execution, SLOT_BYTES, Space, TRANSFERS};
use super::atomic::Atomic;
use crate::harness::{Cases, Place, Rig};

/// What an instruction with two addresses does at each.
#[derive(Clone, Copy, PartialEq)]
enum PairAccess {
    Load,
    Store,
    Exchange,
}

/// The mnemonics from RDNA 3 on and before, without the type, the access, and how many elements a step of an offset is.
const PAIRS: &[([&str; 2], PairAccess, usize)] = &[
    (["ds_load_2addr", "ds_read2"], PairAccess::Load, 1),
    (["ds_load_2addr_stride64", "ds_read2st64"], PairAccess::Load, 64),
    (["ds_store_2addr", "ds_write2"], PairAccess::Store, 1),
    (["ds_store_2addr_stride64", "ds_write2st64"], PairAccess::Store, 64),
    (["ds_storexchg_2addr_rtn", "ds_wrxchg2_rtn"], PairAccess::Exchange, 1),
    (["ds_storexchg_2addr_stride64_rtn", "ds_wrxchg2st64_rtn"], PairAccess::Exchange, 64),
];

/// Adds every load, store and atomic under both spellings. Each GPU skips the mnemonics that it lacks.
pub fn cases(cases: &mut Cases) {
    for (_, suffix, access) in TRANSFERS {
        let [newer, older] = if access.is_load() { ["load", "read"] } else { ["store", "write"] };
        cases.add(&format!("ds_{newer}_{suffix} ds_{older}_{suffix}"), move |rig| check(rig, access, access.is_load()));
    }
    for atomic in Atomic::all() {
        for returns in [false, true] {
            let access = Access::Atomic(atomic.clone());
            cases.add(&atomic_mnemonics(&atomic, returns), move |rig| check(rig, &access, returns));
        }
    }
    for &([newer, older], access, stride) in PAIRS {
        for bits in [32, 64] {
            cases.add(&format!("{newer}_b{bits} {older}_b{bits}"), move |rig| check_pair(rig, access, bits, stride));
        }
    }
    cases.add("ds_load_addtid_b32 ds_read_addtid_b32", |rig| check_by_lane(rig, &Access::LoadWords(1)));
    cases.add("ds_store_addtid_b32 ds_write_addtid_b32", |rig| check_by_lane(rig, &Access::StoreWords(1)));
}

fn atomic_mnemonics(atomic: &Atomic, returns: bool) -> String {
    let names = match atomic.name {
        "swap" => vec!["storexchg", "wrxchg"],
        "cmpswap" => vec!["cmpstore", "cmpst"],
        name => vec![name],
    };
    let returning = if returns { "_rtn" } else { "" };
    names.into_iter().map(|name| format!("ds_{name}{returning}_{} ", atomic.suffix)).collect()
}

fn check(rig: &mut Rig, access: &Access, has_result: bool) {
    // The register after the first data, where `Execution::check` puts an atomic's second operand.
    let second_data = DATA + access.atomic().map_or(0, |atomic| atomic.bytes() / 4);
    // The older compare-and-store takes the value to compare with first.
    let data = if rig.opcode.starts_with("ds_cmpst_") { [second_data, DATA] } else { [DATA, second_data] };

    // No offset, and an arbitrary one (528) that needs both bytes of the offset field.
    for offset in [0, 33 * SLOT_BYTES] {
        // Shuffled addresses from `offset` up, in slots that each hold the widest access.
        let addresses = access.scattered(rig, offset, has_result);
        let mut before = Space::Lds.state(rig);
        for (lane, address) in addresses.iter().enumerate() {
            before.vectors.set_word(ADDRESS, lane, (address - offset) as u32);
        }
        let addresses = addresses.into_iter().map(Some).collect();
        let execution =
            Execution { access, space: Space::Lds, addresses, destination: has_result.then_some(DESTINATION) };
        execution.check(rig, &rig.target.ds(rig.opcode, DESTINATION, ADDRESS, data, offset as u16), before);
    }
}

/// The address is the low half of M0, plus the offset, plus a word for each lane.
fn check_by_lane(rig: &mut Rig, access: &Access) {
    const START: usize = 400;
    const OFFSET: usize = 300;
    let mut before = Space::Lds.state(rig);
    // The high half keeps random bits, which must be ignored. `START` and `OFFSET` are arbitrary.
    before.m0 = (before.m0 << 16) | START as u32;
    let addresses = (0..before.lanes).map(|lane| Some(START + OFFSET + 4 * lane)).collect();
    let execution = Execution { access, space: Space::Lds, addresses, destination: Some(DESTINATION) };
    // The zeros fill the unused fields for the address register and the second data.
    execution.check(rig, &rig.target.ds(rig.opcode, DESTINATION, 0, [DATA, 0], OFFSET as u16), before);
}

/// Each of the two offsets counts steps of `stride` elements from the lane's address.
fn check_pair(rig: &mut Rig, access: PairAccess, bits: u32, stride: usize) {
    let bytes = bits as usize / 8;
    // No two lanes meet: with steps of one element each lane has four, and a step of 64 passes all the lanes' elements.
    let elements_per_lane = if stride == 1 { 4 } else { 1 };
    // One ascending pair and one descending, which between them reach each of a lane's four elements.
    for offsets in [[0, 1], [3, 2]] {
        let mut before = Space::Lds.state(rig);
        for (lane, slot) in rig.random.permutation(before.lanes).into_iter().enumerate() {
            before.vectors.set_word(ADDRESS, lane, (slot * elements_per_lane * bytes) as u32);
        }

        let mut expected = before.clone();
        for lane in before.active_lanes() {
            for (index, offset) in offsets.into_iter().enumerate() {
                let address = before.vectors.word(ADDRESS, lane) as usize + offset * stride * bytes;
                if access != PairAccess::Store {
                    expected.vectors.set(
                        Place::element(DESTINATION, bits, index),
                        lane,
                        before.lds.read(address, bytes),
                    );
                }
                if access != PairAccess::Load {
                    expected.lds.write(address, bytes, before.vectors.get(Place::new(DATA + 2 * index, bits), lane));
                }
            }
        }
        let both_offsets = (offsets[0] | (offsets[1] << 8)) as u16;
        rig.check(&rig.target.ds(rig.opcode, DESTINATION, ADDRESS, [DATA, DATA + 2], both_offsets), &before, expected);
    }
}
