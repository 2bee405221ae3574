//! Tests the emulator's buffer accesses, which go through a *descriptor*: four scalar registers with a base address, a
//! stride and a range.
//!
//! A raw buffer is addressed by a byte offset, and its range counts bytes. A structured one is addressed by an index
//! and an offset within that record, and its range counts records.
//!
//! Each test sets up addresses in a wave of random registers and memory. `Execution::check` then works out what each
//! lane must load or store there, and compares.

use super::access::{self, ADDRESS, Access, DATA, Execution, SLOT_BYTES, Space};
use crate::harness::{BufferFields, Cases, Rig, State};

// Scalar registers.
pub const DESCRIPTOR: u32 = 4;
const SCALAR_OFFSET: u32 = 8;

/// Where the buffer starts in the state's global memory. The number is arbitrary.
pub const BUFFER_START: usize = 256;

pub fn cases(cases: &mut Cases) {
    for (mnemonics, access) in access::all("buffer") {
        cases.add(&mnemonics, move |rig| {
            check_offsets(rig, &access);
            check_raw_range(rig, &access);
            check_structured(rig, &access);
        });
    }
}

/// Writes the descriptor of a buffer at [`BUFFER_START`]. With a stride of zero the buffer is raw.
pub fn set_descriptor(rig: &Rig, state: &mut State, stride: usize, range: usize) {
    // The last word gives a format of 32-bit elements, and on RDNA chooses the range check.
    let last_word = match (rig.target.generation.descriptor_chooses_range_check, stride) {
        // CDNA, which has only the format.
        (false, _) => 0x0002_0000,
        // Bits 28 and 29 are 3 to check the byte offset, and 1 to check the index. RDNA 1 and 2 need bit 24.
        (true, 0) => 0x3101_4000,
        (true, _) => 0x1101_4000,
    };
    // The first pair of registers has a 48-bit base and then the stride. The second has the range and the last word.
    state.set_scalar(DESCRIPTOR, 64, (rig.global_address() + BUFFER_START as u64) | ((stride as u64) << 48));
    state.set_scalar(DESCRIPTOR + 2, 64, range as u64 | (last_word << 32));
}

/// The lane's, the scalar and the instruction's offsets add up. An atomic returns nothing here, if it has that choice.
fn check_offsets(rig: &mut Rig, access: &Access) {
    // Arbitrary multiples of a slot's size, which keep each access aligned.
    const SCALAR_PART: usize = 48;
    const IMMEDIATE_PART: usize = 272;
    let returns = access.always_returns();
    // Shuffled addresses from the two parts' sum up, each in a *slot* that holds the widest access.
    let offsets = access.scattered(rig, SCALAR_PART + IMMEDIATE_PART, returns);

    let mut before = Space::Global.state(rig);
    // A raw buffer whose range leaves nothing out.
    set_descriptor(rig, &mut before, 0, u32::MAX as usize);
    before.set_scalar(SCALAR_OFFSET, 32, SCALAR_PART as u64);
    for (lane, offset) in offsets.iter().enumerate() {
        before.vectors.set_word(ADDRESS, lane, (offset - SCALAR_PART - IMMEDIATE_PART) as u32);
    }
    // The offset's highest bit is set too, and the base is lowered to make up for it.
    let high_bit = 1 << (rig.target.generation.buffer_offset_bits - 1);
    before.set_scalar(DESCRIPTOR, 64, before.scalar(DESCRIPTOR, 64) - u64::from(high_bit));
    let offset = high_bit | IMMEDIATE_PART as u32;
    let fields = BufferFields { offset_register: Some(SCALAR_OFFSET), offset, returns, ..by_offset(access) };
    check(rig, access, fields, before, offsets.into_iter().map(Some).collect());
}

/// Each lane has its own slot, and the range covers three quarters of them. An offset must be below the range.
fn check_raw_range(rig: &mut Rig, access: &Access) {
    let range = rig.target.lanes * 3 / 4 * SLOT_BYTES;
    // `true`: an atomic returns the old value, so no two lanes may share a slot.
    let offsets = access.scattered(rig, 0, true);

    let mut before = Space::Global.state(rig);
    set_descriptor(rig, &mut before, 0, range);
    for (lane, &offset) in offsets.iter().enumerate() {
        before.vectors.set_word(ADDRESS, lane, offset as u32);
    }
    let in_range = offsets.into_iter().map(|offset| (offset < range).then_some(offset)).collect();
    check(rig, access, by_offset(access), before, in_range);
}

/// Each slot is a record, and the range covers three quarters of them. An index must be below the range.
fn check_structured(rig: &mut Rig, access: &Access) {
    let records = rig.target.lanes * 3 / 4;
    let offsets = access.scattered(rig, 0, true);

    let mut before = Space::Global.state(rig);
    // The bit above the stride's 14 may be *cache swizzle*, a hint that must change no address.
    let cache_swizzle = if rig.target.generation.has_cache_swizzle { 1 << 14 } else { 0 };
    set_descriptor(rig, &mut before, SLOT_BYTES | cache_swizzle, records);
    for (lane, offset) in offsets.iter().enumerate() {
        before.vectors.set_word(ADDRESS, lane, (offset / SLOT_BYTES) as u32);
        before.vectors.set_word(ADDRESS + 1, lane, (offset % SLOT_BYTES) as u32);
    }
    let in_range = offsets.into_iter().map(|offset| (offset / SLOT_BYTES < records).then_some(offset)).collect();
    check(rig, access, BufferFields { has_index: true, ..by_offset(access) }, before, in_range);
}

/// The fields of an access whose only offset is the lane's. An atomic returns the old value.
fn by_offset(access: &Access) -> BufferFields {
    BufferFields {
        data: DATA,
        vector_address: ADDRESS,
        has_offset: true,
        descriptor: DESCRIPTOR,
        returns: access.atomic().is_some(),
        ..BufferFields::default()
    }
}

/// Checks an access at these offsets in the buffer. `None` is a lane out of range, which must load zero and store
/// nothing. A result replaces the data.
fn check(rig: &mut Rig, access: &Access, fields: BufferFields, before: State, offsets: Vec<Option<usize>>) {
    let addresses = offsets.into_iter().map(|offset| Some(BUFFER_START + offset?)).collect();
    let destination = (access.is_load() || fields.returns).then_some(DATA);
    let body = rig.target.buffer(rig.opcode, fields);
    Execution { access, space: Space::Global, addresses, destination }.check(rig, &body, before);
}
