//! Tests the emulator's flat, global and scratch accesses.
//!
//! A global address is a pointer in vector registers, or one in scalar registers plus an offset for each lane. A
//! scratch address counts from the start of the lane's own memory. A flat address reaches global memory, or LDS (a
//! workgroup's shared memory) or scratch memory through a window of addresses called an *aperture*.
//!
//! Each test sets up addresses in a wave of random registers and memory. `Execution::check` then works out what each
//! lane must load or store there, and compares.

use redroc_isa::{PRIVATE_APERTURE, SHARED_APERTURE};

use super::access::{self, ADDRESS, Access, DATA, DESTINATION, Execution, Part, SLOT_BYTES, Space, TRANSFERS};
use crate::harness::{Cases, FlatFields, MEMORY_BYTES, Memory, Place, Rig, SCRATCH_BYTES, State};
use crate::numbers::{Type, U32};

/// The scalar registers that hold a base address.
const BASE: u32 = 2;

/// Which registers hold an address.
#[derive(Clone, Copy, PartialEq)]
enum Registers {
    None,
    Vector,
    Scalar,
    Both,
}

pub fn cases(cases: &mut Cases) {
    // `access::all` lists every load, store and atomic under a prefix, and each GPU skips the mnemonics that it lacks.
    // The last argument of `check` says whether an atomic returns the old value. Each is tried both ways, if it can be.
    for (mnemonics, access) in access::all("flat") {
        cases.add(&mnemonics, move |rig| {
            check(rig, &access, Space::Global, Registers::Vector, access.always_returns());
            check(rig, &access, Space::Global, Registers::Vector, true);
            check(rig, &access, Space::Lds, Registers::Vector, true);
            // Scratch memory has no atomics.
            if access.atomic().is_none() {
                check(rig, &access, Space::Scratch, Registers::Vector, true);
            }
        });
    }
    for (mnemonics, access) in access::all("global") {
        cases.add(&mnemonics, move |rig| {
            check(rig, &access, Space::Global, Registers::Vector, access.always_returns());
            check(rig, &access, Space::Global, Registers::Both, true);
        });
    }
    for (mnemonics, access) in access::all("scratch") {
        cases.add(&mnemonics, move |rig| {
            check(rig, &access, Space::Scratch, Registers::Vector, true);
            check(rig, &access, Space::Scratch, Registers::Scalar, true);
            if rig.target.generation.scratch_takes_two_registers {
                check(rig, &access, Space::Scratch, Registers::Both, true);
            }
            if rig.target.generation.scratch_takes_no_register {
                check(rig, &access, Space::Scratch, Registers::None, true);
            }
        });
    }

    // `addtid` (add thread ID) takes each lane's offset from its number.
    cases.add("global_load_addtid_b32 global_load_dword_addtid", |rig| check_by_lane(rig, &Access::LoadWords(1)));
    cases.add("global_store_addtid_b32 global_store_dword_addtid", |rig| check_by_lane(rig, &Access::StoreWords(1)));

    // Loads of up to a word can write to LDS in place of a register, by a bit or by an opcode of their own.
    let to_lds = cases.target.generation.has_load_to_lds_bit;
    for ([_, name], _, access) in TRANSFERS {
        let ty = match *access {
            Access::Load(ty, Part::Whole) => ty,
            Access::LoadWords(1) => U32,
            _ => continue,
        };
        let name = name.replace("load", if to_lds { "load" } else { "load_lds" });
        for (prefix, space) in [("global", Space::Global), ("scratch", Space::Scratch)] {
            cases.add(&format!("{prefix}_{name}"), move |rig| check_load_to_lds(rig, access, ty, space));
        }
    }
}

fn check(rig: &mut Rig, access: &Access, space: Space, registers: Registers, atomic_returns: bool) {
    let mut before = space.state(rig);
    let (addresses, fields) = set_addresses(rig, &mut before, access, space, registers, atomic_returns);

    let returns = access.atomic().is_some() && atomic_returns;
    let body = rig.target.flat(rig.opcode, FlatFields { destination: DESTINATION, data: DATA, returns, ..fields });
    let destination = (access.is_load() || returns).then_some(DESTINATION);
    Execution { access, space, addresses: addresses.into_iter().map(Some).collect(), destination }
        .check(rig, &body, before);
}

/// Chooses an address within the space for each lane, and sets the registers and the fields that add up to it.
fn set_addresses(
    rig: &mut Rig,
    state: &mut State,
    access: &Access,
    space: Space,
    registers: Registers,
    atomic_returns: bool,
) -> (Vec<usize>, FlatFields) {
    let is_flat = rig.opcode.starts_with("flat");
    // Addresses start above zero, to leave room for the offset that is subtracted below. A *slot* holds the widest
    // access. Each lane has two slots of scratch memory and uses the second, and in other memory `scattered` shuffles
    // the lanes among slots. Without a vector register, all lanes have one address.
    let addresses = match (space, registers) {
        (Space::Scratch, Registers::None | Registers::Scalar) => {
            vec![SLOT_BYTES + access.offset_in_slot(&mut rig.random); state.lanes]
        }
        (Space::Scratch, _) => (0..state.lanes).map(|_| SLOT_BYTES + access.offset_in_slot(&mut rig.random)).collect(),
        _ => access.scattered(rig, MEMORY_BYTES / 4, atomic_returns),
    };
    let offset = if registers == Registers::None { addresses[0] as i32 } else { choose_offset(rig, space) };
    let space_start = match space {
        Space::Global => rig.global_address(),
        Space::Lds => SHARED_APERTURE,
        Space::Scratch if is_flat => PRIVATE_APERTURE,
        Space::Scratch => 0,
    };

    let scalar_part = match registers {
        Registers::None | Registers::Vector => 0,
        Registers::Scalar => (addresses[0] as i64 - i64::from(offset)) as u64,
        // An arbitrary 4 bytes of the address go in the scalar register, so that leaving it out would show.
        Registers::Both => space_start + 4,
    };
    state.set_scalar(BASE, if space == Space::Scratch { 32 } else { 64 }, scalar_part);
    let vector_address = matches!(registers, Registers::Vector | Registers::Both).then_some(ADDRESS);
    if vector_address.is_some() {
        // The vector address is a 64-bit pointer, unless a scalar base goes with it or it is a scratch instruction's
        // offset.
        let is_pointer = registers == Registers::Vector && space_start != 0;
        for (lane, &address) in addresses.iter().enumerate() {
            let vector_part = (space_start + address as u64 - scalar_part).wrapping_add_signed((-offset).into());
            state.vectors.set(Place::new(ADDRESS, if is_pointer { 64 } else { 32 }), lane, vector_part);
        }
    }

    let scalar_address = matches!(registers, Registers::Scalar | Registers::Both).then_some(BASE);
    (addresses, FlatFields { vector_address, scalar_address, offset, ..FlatFields::default() })
}

/// An offset for the instruction. Those that are not at a limit of the field are arbitrary.
fn choose_offset(rig: &mut Rig, space: Space) -> i32 {
    let is_flat = rig.opcode.starts_with("flat");
    let is_signed = rig.target.generation.has_signed_addresses;
    let least = -1 << (rig.target.generation.global_offset_bits - 1);
    let choices: &[i32] = match space {
        // The large offset makes a register negative.
        Space::Scratch if is_signed && !is_flat => &[0, 8, -4, least, -least - 4],
        // No register may hold a negative scratch address, and a flat address must itself lie in its aperture.
        Space::Scratch => &[0, 4, 8],
        Space::Lds if is_signed => &[0, 500, -4],
        _ if is_flat && !is_signed => &[0, 4, 500],
        _ => &[0, 500, -4, least],
    };
    rig.random.pick(choices)
}

/// The address is the scalar base, plus the offset, plus a word for each lane.
fn check_by_lane(rig: &mut Rig, access: &Access) {
    // An arbitrary multiple of a word's size.
    const OFFSET: usize = 100;
    let mut before = Space::Global.state(rig);
    before.set_scalar(BASE, 64, rig.global_address());
    let fields = FlatFields {
        destination: DESTINATION,
        data: DATA,
        scalar_address: Some(BASE),
        offset: OFFSET as i32,
        ..FlatFields::default()
    };
    let addresses = (0..before.lanes).map(|lane| Some(OFFSET + 4 * lane)).collect();
    let execution = Execution { access, space: Space::Global, addresses, destination: Some(DESTINATION) };
    execution.check(rig, &rig.target.flat(rig.opcode, fields), before);
}

/// Each lane's value, extended to a word, goes to LDS: at M0, plus the offset again, plus a word for each lane.
fn check_load_to_lds(rig: &mut Rig, access: &Access, ty: Type, space: Space) {
    // The number of random trials is arbitrary.
    for _ in 0..3 {
        let mut before = space.state(rig);
        before.lds = Memory::random(&mut rig.random, MEMORY_BYTES);
        let (addresses, fields) = set_addresses(rig, &mut before, access, space, Registers::Vector, false);
        // An arbitrary place, with room after it for a word from each lane.
        let lds_start = 800;
        // The instruction adds its offset to the register M0, so the offset is taken off here.
        before.m0 = (lds_start as i32 - fields.offset) as u32;

        let mut expected = before.clone();
        for lane in before.active_lanes() {
            let own_start = if space == Space::Scratch { lane * SCRATCH_BYTES } else { 0 };
            let loaded = space.memory(&mut expected).read(own_start + addresses[lane], ty.bits() as usize / 8);
            expected.lds.write(lds_start + 4 * lane, 4, ty.integer(loaded) as u64);
        }
        let to_lds = rig.target.generation.has_load_to_lds_bit;
        rig.check(&rig.target.flat(rig.opcode, FlatFields { to_lds, ..fields }), &before, expected);
    }
}
