//! Everything that an instruction can read or change in the opcode tests: one wave's registers, and a little of each
//! kind of memory.

use super::{Random, Target};
use crate::numbers::{bit, ones};

/// How many scalar registers a case may use, from `s0`.
/// These and 8 words for `exec`, `vcc`, `m0`, `scc` and an address fill the 32 words that the test's kernel loads.
pub(super) const SCALARS: usize = 24;
/// The size of the global memory and of the shared memory (LDS), in a state that has them. It has room for two of the
/// widest accesses, 16 bytes, by each of 64 lanes.
pub const MEMORY_BYTES: usize = 2048;
/// The size of each lane's scratch memory, in a state that has it.
/// It has room for two of the widest accesses.
pub const SCRATCH_BYTES: usize = 32;

/// Where a value of up to 64 bits lies in vector registers.
#[derive(Clone, Copy)]
pub struct Place {
    pub register: usize,
    /// The position of the value's lowest bit in that register.
    pub shift: u32,
    pub bits: u32,
}

impl Place {
    /// A value that starts at the bottom of a register.
    pub const fn new(register: usize, bits: u32) -> Self {
        Self { register, shift: 0, bits }
    }

    /// The `index`th of the values that are packed into consecutive registers from `first_register`.
    pub const fn element(first_register: usize, bits: u32, index: usize) -> Self {
        let position = index * bits as usize;
        Self { register: first_register + position / 32, shift: position as u32 % 32, bits }
    }
}

/// A file of vector registers. The words are in the order in which the kernel loads them: by groups of four
/// registers, then by lane.
#[derive(Clone, PartialEq)]
pub struct Registers {
    pub(super) words: Vec<u32>,
    lanes: usize,
}

impl Registers {
    /// At least `count` registers of random bits.
    pub fn random(random: &mut Random, count: usize, lanes: usize) -> Self {
        Self { words: random_words(random, count.next_multiple_of(4) * lanes), lanes }
    }

    pub(super) fn count(&self) -> usize {
        self.words.len() / self.lanes
    }

    /// Where a lane's register is in `words`: its group of four registers, then the lane, then its place in the group.
    fn index(&self, register: usize, lane: usize) -> usize {
        (register / 4 * self.lanes + lane) * 4 + register % 4
    }

    pub fn word(&self, register: usize, lane: usize) -> u32 {
        self.words[self.index(register, lane)]
    }

    pub fn set_word(&mut self, register: usize, lane: usize, word: u32) {
        let index = self.index(register, lane);
        self.words[index] = word;
    }

    pub fn get(&self, place: Place, lane: usize) -> u64 {
        let low = self.word(place.register, lane) as u64;
        match place.bits {
            64 => low | ((self.word(place.register + 1, lane) as u64) << 32),
            _ => (low >> place.shift) & ones(place.bits),
        }
    }

    /// Writes the low bits of `value`, and keeps the rest of the register.
    pub fn set(&mut self, place: Place, lane: usize, value: u64) {
        if place.bits == 64 {
            self.set_word(place.register, lane, value as u32);
            self.set_word(place.register + 1, lane, (value >> 32) as u32);
        } else {
            let changed = (ones(place.bits) << place.shift) as u32;
            let kept = self.word(place.register, lane) & !changed;
            self.set_word(place.register, lane, kept | ((value as u32) << place.shift) & changed);
        }
    }
}

/// Little-endian memory, addressed by byte from zero.
#[derive(Clone, Default, PartialEq)]
pub struct Memory {
    pub(super) words: Vec<u32>,
}

impl Memory {
    pub fn random(random: &mut Random, bytes: usize) -> Self {
        Self { words: random_words(random, bytes / 4) }
    }

    /// Reads one or two bytes within a word, or one or two whole words.
    pub fn read(&self, address: usize, bytes: usize) -> u64 {
        let low = u64::from(self.words[address / 4]);
        match bytes {
            8 => low | (u64::from(self.words[address / 4 + 1]) << 32),
            _ => (low >> (address % 4 * 8)) & ones(8 * bytes as u32),
        }
    }

    /// Writes the low `bytes` of `value`.
    pub fn write(&mut self, address: usize, bytes: usize, value: u64) {
        for index in 0..bytes {
            let shift = (address + index) % 4 * 8;
            let word = &mut self.words[(address + index) / 4];
            *word = *word & !(0xff << shift) | (((value >> (8 * index)) as u32 & 0xff) << shift);
        }
    }
}

fn random_words(random: &mut Random, count: usize) -> Vec<u32> {
    let mut words = vec![0; count];
    rand::Fill::fill(&mut words[..], random.generator());
    words
}

/// A wave and its memory. Register files and memories that a case does not need are empty, which saves time.
#[derive(Clone, PartialEq)]
pub struct State {
    pub lanes: usize,
    pub scalars: [u32; SCALARS],
    /// The mask of active lanes.
    pub exec: u64,
    /// The lane mask for carries and comparisons.
    pub vcc: u64,
    /// An index register.
    pub m0: u32,
    /// The scalar condition code.
    pub scc: bool,
    /// The MODE register that the wave starts with. It is not read back.
    pub mode: u32,
    pub vectors: Registers,
    /// CDNA's accumulation registers.
    pub accumulators: Registers,
    pub global: Memory,
    /// The workgroup's shared memory.
    pub lds: Memory,
    /// Each lane's private [`SCRATCH_BYTES`], one lane after another.
    pub scratch: Memory,
    /// How often the wave has interrupted the host.
    pub interrupts: u32,
}

impl State {
    /// Random bits in the scalar registers and in `vector_count` vector registers, with most lanes on.
    pub(super) fn random(target: Target, random: &mut Random, vector_count: usize) -> Self {
        let mut scalars = [0; SCALARS];
        scalars.copy_from_slice(&random_words(random, SCALARS));
        Self {
            lanes: target.lanes,
            scalars,
            exec: random.some_lanes(target.lanes),
            vcc: random.bits(),
            m0: random.word(),
            scc: random.flag(),
            mode: target.default_mode(),
            vectors: Registers::random(random, vector_count, target.lanes),
            accumulators: Registers::random(random, 0, target.lanes),
            global: Memory::default(),
            lds: Memory::default(),
            scratch: Memory::default(),
            interrupts: 0,
        }
    }

    pub fn is_active(&self, lane: usize) -> bool {
        bit(self.exec, lane)
    }

    pub fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let exec = self.exec;
        (0..self.lanes).filter(move |&lane| bit(exec, lane))
    }

    /// The value in a scalar register, or in a pair if it has 64 bits.
    pub fn scalar(&self, register: u32, bits: u32) -> u64 {
        let low = u64::from(self.scalars[register as usize]);
        if bits == 64 { low | (u64::from(self.scalars[register as usize + 1]) << 32) } else { low }
    }

    /// Writes a scalar register, or a pair if the value has 64 bits.
    pub fn set_scalar(&mut self, register: u32, bits: u32, value: u64) {
        self.scalars[register as usize] = value as u32;
        if bits == 64 {
            self.scalars[register as usize + 1] = (value >> 32) as u32;
        }
    }

    /// Describes the first difference from the expected state. `before` gives the report its context.
    pub(super) fn difference(&self, expected: &Self, before: &Self) -> String {
        let files = [
            ('v', &self.vectors, &expected.vectors, &before.vectors),
            ('a', &self.accumulators, &expected.accumulators, &before.accumulators),
        ];
        for (letter, actual, expected, old) in files {
            for register in 0..actual.count() {
                let differs = |&lane: &usize| actual.word(register, lane) != expected.word(register, lane);
                let Some(lane) = (0..self.lanes).find(differs) else { continue };
                let held: Vec<u32> = (0..old.count().min(8)).map(|register| old.word(register, lane)).collect();
                return format!(
                    "{letter}{register} of lane {lane} is {:#x}, not {:#x}; the lane held {held:x?}, and exec {:#x}",
                    actual.word(register, lane),
                    expected.word(register, lane),
                    before.exec,
                );
            }
        }

        let memories = [
            ("global memory", &self.global, &expected.global),
            ("LDS", &self.lds, &expected.lds),
            ("scratch memory", &self.scratch, &expected.scratch),
        ];
        for (name, actual, expected) in memories {
            for (index, (actual, expected)) in actual.words.iter().zip(&expected.words).enumerate() {
                if actual != expected {
                    return format!("{name} holds {actual:#x} at byte {}, not {expected:#x}", 4 * index);
                }
            }
        }

        let pairs = self.scalar_values().into_iter().zip(expected.scalar_values());
        let ((name, actual), (_, expected)) = pairs.into_iter().find(|(a, b)| a != b).expect("the states differ");
        format!("{name} is {actual:#x}, not {expected:#x}; s0 and up held {:x?}", &before.scalars[..8])
    }

    fn scalar_values(&self) -> Vec<(String, u64)> {
        let special = [
            ("exec", self.exec),
            ("vcc", self.vcc),
            ("m0", self.m0.into()),
            ("scc", self.scc.into()),
            ("the count of interrupts", self.interrupts.into()),
        ];
        let numbered = self.scalars.iter().enumerate().map(|(register, &word)| (format!("s{register}"), word.into()));
        numbered.chain(special.map(|(name, value)| (name.to_owned(), value))).collect()
    }
}
