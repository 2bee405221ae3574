//! The opcode tests' model of a memory instruction: which bytes each lane moves between its address and which bits of
//! its registers. The emulator must leave the same `State` (a wave's registers and memory) as the model.

use super::atomic::Atomic;
use crate::harness::{MEMORY_BYTES, Memory, Place, Random, Rig, SCRATCH_BYTES, State, Target};
use crate::numbers::{I16, Type, U16};

// Vector registers. Data and destination have four registers each, for the widest access.
pub const ADDRESS: usize = 0;
pub const DATA: usize = 4;
pub const DESTINATION: usize = 8;
const REGISTERS: usize = 12;

/// Each lane works in a slot of this many bytes, which holds the widest access.
pub const SLOT_BYTES: usize = 16;

/// The bits of a register that a narrow value moves to or from.
#[derive(Clone, Copy)]
pub enum Part {
    Whole,
    LowHalf,
    HighHalf,
}

#[derive(Clone)]
pub enum Access {
    /// Extends a value to the part of the register. RDNA keeps the rest of the register. CDNA GPUs clear it, because
    /// their registers have error correction (LLVM's `sramecc`).
    Load(Type, Part),
    /// Stores the low bits of the part.
    Store(Type, Part),
    LoadWords(usize),
    StoreWords(usize),
    Atomic(Atomic),
}

const U8: Type = Type::Unsigned(8);
const I8: Type = Type::Signed(8);

/// Each load and store, with the ends of its mnemonics: RDNA 3's and the older one for flat, global, scratch and
/// buffer memory, and then the one that both use for LDS.
pub const TRANSFERS: &[([&str; 2], &str, Access)] = &[
    (["load_u8", "load_ubyte"], "u8", Access::Load(U8, Part::Whole)),
    (["load_i8", "load_sbyte"], "i8", Access::Load(I8, Part::Whole)),
    (["load_u16", "load_ushort"], "u16", Access::Load(U16, Part::Whole)),
    (["load_i16", "load_sshort"], "i16", Access::Load(I16, Part::Whole)),
    (["load_d16_u8", "load_ubyte_d16"], "u8_d16", Access::Load(U8, Part::LowHalf)),
    (["load_d16_i8", "load_sbyte_d16"], "i8_d16", Access::Load(I8, Part::LowHalf)),
    (["load_d16_b16", "load_short_d16"], "u16_d16", Access::Load(U16, Part::LowHalf)),
    (["load_d16_hi_u8", "load_ubyte_d16_hi"], "u8_d16_hi", Access::Load(U8, Part::HighHalf)),
    (["load_d16_hi_i8", "load_sbyte_d16_hi"], "i8_d16_hi", Access::Load(I8, Part::HighHalf)),
    (["load_d16_hi_b16", "load_short_d16_hi"], "u16_d16_hi", Access::Load(U16, Part::HighHalf)),
    (["load_b32", "load_dword"], "b32", Access::LoadWords(1)),
    (["load_b64", "load_dwordx2"], "b64", Access::LoadWords(2)),
    (["load_b96", "load_dwordx3"], "b96", Access::LoadWords(3)),
    (["load_b128", "load_dwordx4"], "b128", Access::LoadWords(4)),
    (["store_b8", "store_byte"], "b8", Access::Store(U8, Part::Whole)),
    (["store_b16", "store_short"], "b16", Access::Store(U16, Part::Whole)),
    (["store_d16_hi_b8", "store_byte_d16_hi"], "b8_d16_hi", Access::Store(U8, Part::HighHalf)),
    (["store_d16_hi_b16", "store_short_d16_hi"], "b16_d16_hi", Access::Store(U16, Part::HighHalf)),
    (["store_b32", "store_dword"], "b32", Access::StoreWords(1)),
    (["store_b64", "store_dwordx2"], "b64", Access::StoreWords(2)),
    (["store_b96", "store_dwordx3"], "b96", Access::StoreWords(3)),
    (["store_b128", "store_dwordx4"], "b128", Access::StoreWords(4)),
];

/// Every access, with its mnemonics in the encoding whose mnemonics start with `prefix`. LDS has other names.
pub fn all(prefix: &str) -> Vec<(String, Access)> {
    let transfers = TRANSFERS
        .iter()
        .map(|([newer, older], _, access)| (format!("{prefix}_{newer} {prefix}_{older}"), access.clone()));
    let atomics = Atomic::all().into_iter().map(|atomic| (atomic.mnemonics(prefix), Access::Atomic(atomic)));
    transfers.chain(atomics).collect()
}

/// One of a state's memories. LDS is a workgroup's shared memory, and scratch memory is private to each lane.
#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Global,
    Lds,
    Scratch,
}

impl Space {
    /// A state in which this memory and the vector registers hold random bits.
    pub fn state(self, rig: &mut Rig) -> State {
        let mut state = rig.state(REGISTERS);
        let bytes = if self == Self::Scratch { SCRATCH_BYTES * state.lanes } else { MEMORY_BYTES };
        *self.memory(&mut state) = Memory::random(&mut rig.random, bytes);
        state
    }

    pub fn memory(self, state: &mut State) -> &mut Memory {
        match self {
            Self::Global => &mut state.global,
            Self::Lds => &mut state.lds,
            Self::Scratch => &mut state.scratch,
        }
    }
}

/// One execution of an access: where each lane goes, and which registers it uses.
pub struct Execution<'a> {
    pub access: &'a Access,
    pub space: Space,
    /// Each lane's address as the kernel sees it within the space, or `None` if it is out of a buffer's range.
    pub addresses: Vec<Option<usize>>,
    /// Where a load or an atomic puts its value, if it does.
    pub destination: Option<usize>,
}

impl Access {
    pub fn is_load(&self) -> bool {
        matches!(self, Self::Load(..) | Self::LoadWords(_))
    }

    pub fn atomic(&self) -> Option<&Atomic> {
        if let Self::Atomic(atomic) = self { Some(atomic) } else { None }
    }

    /// Whether it is an atomic that, outside LDS, exists only in the form that returns the old value.
    pub fn always_returns(&self) -> bool {
        self.atomic().is_some_and(|atomic| ["csub", "sub_clamp", "cond_sub"].contains(&atomic.name))
    }

    /// A random offset in a slot, at which the access is naturally aligned.
    pub fn offset_in_slot(&self, random: &mut Random) -> usize {
        let alignment = match self {
            Self::Load(ty, _) | Self::Store(ty, _) => ty.bits() as usize / 8,
            Self::LoadWords(count) | Self::StoreWords(count) => 4 * count.next_power_of_two(),
            Self::Atomic(atomic) => atomic.bytes(),
        };
        alignment * random.below(SLOT_BYTES / alignment)
    }

    /// An address for each lane, at least `lowest`, in a slot of its own and in no order. Where the order of the lanes
    /// cannot matter, the lanes share four addresses (an arbitrary few), so that their updates collide.
    pub fn scattered(&self, rig: &mut Rig, lowest: usize, returns: bool) -> Vec<usize> {
        // An old value that is returned would show the order of the lanes, as would an operation that does not commute.
        let contends = !returns && self.atomic().is_some_and(Atomic::commutes);
        let slots = rig.random.permutation(rig.target.lanes).into_iter();
        let address = |slot: usize| match contends {
            true => lowest + slot % 4 * SLOT_BYTES,
            false => lowest + slot * SLOT_BYTES + self.offset_in_slot(&mut rig.random),
        };
        slots.map(address).collect()
    }
}

impl Part {
    fn of(self, register: usize) -> Place {
        match self {
            Self::Whole => Place::new(register, 32),
            // The register's first and second value of 16 bits.
            Self::LowHalf => Place::element(register, 16, 0),
            Self::HighHalf => Place::element(register, 16, 1),
        }
    }
}

impl Execution<'_> {
    /// Gives an atomic its operands, runs `body`, and checks the outcome. An atomic's second data follows its first.
    pub fn check(&self, rig: &mut Rig, body: &[u32], mut before: State) {
        if let Some(atomic) = self.access.atomic() {
            for lane in 0..before.lanes {
                // Random values for memory and for both data operands.
                let [old, data, second] = atomic.draw(&mut rig.random);
                before.vectors.set(Place::element(DATA, atomic.ty.bits(), 0), lane, data);
                before.vectors.set(Place::element(DATA, atomic.ty.bits(), 1), lane, second);
                if let Some(position) = self.position(lane) {
                    self.space.memory(&mut before).write(position, atomic.bytes(), old);
                }
            }
        }

        let mut expected = before.clone();
        for lane in before.active_lanes() {
            self.apply(rig.target, &mut expected, lane);
        }
        rig.check(body, &before, expected);
    }

    /// Where a lane's address lies in the state's memory.
    fn position(&self, lane: usize) -> Option<usize> {
        // The state has each lane's scratch memory after that of the lane before.
        let own_start = if self.space == Space::Scratch { lane * SCRATCH_BYTES } else { 0 };
        Some(own_start + self.addresses[lane]?)
    }

    /// Carries out one lane's access. Out of range, memory reads as zero and ignores writes.
    fn apply(&self, target: Target, state: &mut State, lane: usize) {
        let position = self.position(lane);
        let read = |state: &mut State, offset: usize, bytes| {
            position.map_or(0, |position| self.space.memory(state).read(position + offset, bytes))
        };
        let write = |state: &mut State, offset: usize, bytes, value| {
            if let Some(position) = position {
                self.space.memory(state).write(position + offset, bytes, value);
            }
        };
        let destination = || self.destination.expect("a load has a destination");

        match *self.access {
            Access::Load(ty, part) => {
                let value = ty.integer(read(state, 0, ty.bits() as usize / 8));
                if target.generation.half_loads_clear_register {
                    state.vectors.set_word(destination(), lane, 0);
                }
                state.vectors.set(part.of(destination()), lane, value as u64);
            }
            Access::Store(ty, part) => {
                let value = state.vectors.get(part.of(DATA), lane);
                write(state, 0, ty.bits() as usize / 8, value);
            }
            Access::LoadWords(count) => {
                for index in 0..count {
                    let word = read(state, 4 * index, 4);
                    state.vectors.set_word(destination() + index, lane, word as u32);
                }
            }
            Access::StoreWords(count) => {
                for index in 0..count {
                    let word = state.vectors.word(DATA + index, lane);
                    write(state, 4 * index, 4, word.into());
                }
            }
            Access::Atomic(ref atomic) => {
                let bits = atomic.ty.bits();
                let old = read(state, 0, atomic.bytes());
                let data = state.vectors.get(Place::element(DATA, bits, 0), lane);
                let second = state.vectors.get(Place::element(DATA, bits, 1), lane);
                write(state, 0, atomic.bytes(), atomic.apply(old, data, second));
                if let Some(destination) = self.destination {
                    state.vectors.set(Place::new(destination, bits), lane, old);
                }
            }
        }
    }
}
