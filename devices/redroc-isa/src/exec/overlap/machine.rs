//! One emulated wave with its memory, full of seeded values. On it the [overlap tests](super) check that an
//! instruction's result is the same whether or not a source shares registers with the destination.
//!
//! [`Machine::prepare`] makes a start state in which an instruction's addresses are valid. The test may then copy
//! registers in it. [`Machine::run_both`] runs two instructions, each from that state, and returns the two [`State`]s
//! to compare.

use std::sync::Arc;

use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::{is_memory, shifted};
use crate::decode::{Decoded, EXEC, Format, Instruction, M0, Operand, Role};
use crate::exec::{Context, Lowering, Stop};
use crate::memory::{LocalBuffers, LocalSizes};
use crate::wave::{DataType, FIRST_TEMPORARY, Mode, SAVED_EXEC, Wave};
use crate::{Fault, Host, Region};

// These sizes need only cover the addresses that `set_address` makes, with the instructions' own offsets.
const GLOBAL_BYTES: usize = 4096;
const SHARED_BYTES: usize = 8192;
const SCRATCH_BYTES: usize = 128;
/// Denormals are kept, as in kernels by default.
const MODE: Mode = Mode(0xf0);

/// All that an instruction can change.
pub(super) struct State {
    wave: Box<Wave>,
    buffers: LocalBuffers,
    global: Vec<u64>,
}

impl State {
    fn empty() -> Self {
        Self { wave: Wave::new(), buffers: LocalBuffers::default(), global: Vec::new() }
    }

    fn reset_to(&mut self, other: &Self) {
        self.wave.vectors.copy_from_slice(&other.wave.vectors);
        self.wave.scalars = other.wave.scalars;
        self.wave.scc = other.wave.scc;
        self.wave.is_wave64 = other.wave.is_wave64;
        self.wave.mode = other.wave.mode;
        self.wave.pc = other.wave.pc;
        self.buffers.shared.clone_from(&other.buffers.shared);
        self.buffers.scratch.clone_from(&other.buffers.scratch);
        self.global.clone_from(&other.global);
    }

    /// The vector registers of one half of the wave (32 lanes), without the interpreter's temporaries.
    fn architectural_vectors(&self, half: usize) -> &[u32] {
        self.wave.vectors[half][..FIRST_TEMPORARY.into()].as_flattened()
    }

    /// Sets one register from its value in each lane, of which a scalar register takes the first.
    fn set(&mut self, register: Operand, value: impl Fn(usize) -> u32) {
        // Each call ignores the other kind of register, so at most one of the two writes.
        self.wave.set_scalar(register, DataType::B32, value(0).into());
        self.wave.set_lanes(register, 0, u64::MAX, value);
    }

    /// Copies `count` registers.
    pub fn copy(&mut self, from: Operand, to: Operand, count: i16) {
        for word in 0..count {
            // `shifted` gives the register that lies `word` further on, and 0 reads that register itself.
            let values = self.wave.all_lanes(shifted(from, word), 0);
            self.set(shifted(to, word), |lane| values[lane]);
        }
    }

    /// Copies `count` registers from another state.
    pub fn copy_from(&mut self, other: &Self, from: Operand, to: Operand, count: i16) {
        for word in 0..count {
            let values = other.wave.all_lanes(shifted(from, word), 0);
            self.set(shifted(to, word), |lane| values[lane]);
        }
    }
}

/// The interpreter's temporary registers do not count. The scalar ones start at `SAVED_EXEC`.
impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        let same_half = |half: usize| self.architectural_vectors(half) == other.architectural_vectors(half);
        self.wave.halves().all(same_half)
            && self.wave.scalars[..SAVED_EXEC.into()] == other.wave.scalars[..SAVED_EXEC.into()]
            && self.wave.scc == other.wave.scc
            && self.wave.mode.0 == other.wave.mode.0
            && self.wave.pc == other.wave.pc
            && self.buffers.shared == other.buffers.shared
            && self.buffers.scratch == other.buffers.scratch
            && self.global == other.global
    }
}

/// A host whose one region is the machine's global memory.
struct SingleRegionHost(Region);

// SAFETY: the machine owns the region's bytes, and does not touch them during a run.
unsafe impl Host for SingleRegionHost {
    fn region(&self, address: u64) -> Option<Region> {
        self.0.range.contains(&address).then(|| self.0.clone())
    }

    fn interrupt(&self) {}

    fn clock(&self) -> u64 {
        0
    }

    fn cancelled(&self) -> bool {
        false
    }

    fn overdue(&self) -> bool {
        false
    }

    fn finding(&self, _: Fault) {}
}

pub(super) struct Machine {
    rng: SmallRng,
    /// The vector registers and the memory that every start state begins as.
    seeded: State,
    /// What the next two runs start from.
    pub start: State,
    /// What the latest two runs left.
    ends: [State; 2],
    /// Global memory during a run. Each state's contents are copied here, so that both runs see the same addresses.
    global: Vec<u64>,
}

/// Any bits, or a float of moderate size at every width, so that results are not all NaNs and infinities.
fn random_word(rng: &mut SmallRng) -> u32 {
    let bits: u32 = rng.random();
    // The masks keep the sign and the fraction of each 16-bit half, and give it the exponent of an `f16` from 1 to 2.
    // The share of words that keep any bits, 1 in 64, is arbitrary.
    if rng.random_ratio(1, 64) { bits } else { bits & 0x83ff_83ff | 0x3c00_3c00 }
}

impl Machine {
    pub fn new(is_wave64: bool) -> Self {
        // The seed is arbitrary.
        let mut rng = SmallRng::seed_from_u64(1);
        let mut seeded = State::empty();
        seeded.wave.is_wave64 = is_wave64;
        seeded.wave.mode = MODE;
        seeded.wave.vectors.as_flattened_mut().as_flattened_mut().fill_with(|| random_word(&mut rng));
        let mut random_memory = |bytes: usize| -> Vec<u64> { (0..bytes / 8).map(|_| rng.random()).collect() };
        seeded.global = random_memory(GLOBAL_BYTES);
        seeded.buffers.shared = random_memory(SHARED_BYTES);
        seeded.buffers.scratch = random_memory(64 * SCRATCH_BYTES);
        let global = seeded.global.clone();
        Self { rng, seeded, start: State::empty(), ends: [State::empty(), State::empty()], global }
    }

    /// Starts from new scalar registers and active lanes, with valid addresses where the instruction needs them.
    pub fn prepare(&mut self, instruction: &Instruction) {
        self.start.reset_to(&self.seeded);
        let wave = &mut self.start.wave;
        self.rng.fill(&mut wave.scalars);
        wave.scc = self.rng.random();
        // With all lanes active, handlers write results straight to the destination. Half of the runs test that path.
        if self.rng.random() {
            wave.set_lane_mask(Operand::Scalar(EXEC), u64::MAX);
        }
        // Relative moves add `m0` to their register numbers, so with zero they use the registers that they name.
        wave.scalars[usize::from(M0)] = 0;
        // The permutes have a memory encoding, but only move data between lanes.
        if is_memory(instruction) && !instruction.opcode.name.contains("permute") {
            self.set_address(instruction);
        }
    }

    /// Sets a memory instruction's address operands, so that every lane's access is valid. Source `A` is the address,
    /// `B` the data or scalar offset, and `C` the second data, scalar base or descriptor.
    fn set_address(&mut self, instruction: &Instruction) {
        const STRIDE: u32 = 16;
        /// In a descriptor's last word, the bounds check that passes if the buffer is not empty.
        const CHECK_NOT_EMPTY: u32 = 2 << 28;

        let format = instruction.opcode.format;
        let base = self.global.as_mut_ptr().expose_provenance() as u64;
        let pointer = [base as u32, (base >> 32) as u32];
        let bounds_check = if instruction.isa.features().descriptor_selects_bounds_check { CHECK_NOT_EMPTY } else { 0 };
        // A buffer descriptor: the base address, the stride in its upper 16 bits, the size, and flags.
        let descriptor = [pointer[0], pointer[1] | (STRIDE << 16), GLOBAL_BYTES as u32, bounds_check];

        // The lanes' offsets are out of order, and aligned for any access.
        // Scratch memory has room for few records. 37 is odd, so multiplying by it permutes the record numbers.
        let records = if format == Format::Scratch { 4 } else { 64 };
        let record = |lane: usize| (lane * 37 % records) as u32;
        let offset = |lane: usize| record(lane) * STRIDE;
        let uniform = |_lane: usize| 0;

        // Sets an operand's registers to `words`, and adds each lane's own amount to the first.
        let mut set = |role: Role, words: &[u32], lane_amount: &dyn Fn(usize) -> u32| {
            for (word, &value) in (0..).zip(words) {
                let register = shifted(instruction.operand(role), word);
                self.start.set(register, |lane| if word == 0 { value + lane_amount(lane) } else { value });
            }
        };
        // The 16s and 32s below are arbitrary small offsets, which keep every access aligned and in bounds.
        let address_words = instruction.size(Role::A).registers();
        match (format, address_words) {
            // Scalar memory, whose base is a descriptor of four registers or a pointer of two.
            (Format::Smem, _) => {
                set(Role::A, if address_words == 4 { &descriptor } else { &pointer }, &uniform);
                set(Role::B, &[32], &uniform);
            }
            (Format::Buffer, _) => {
                // One register for an index or an offset, or two for an index and then an offset.
                let address = &[0, 16][..address_words.into()];
                set(Role::A, address, if instruction.flags.has_index { &record } else { &offset });
                set(Role::C, &descriptor, &uniform);
                set(Role::B, &[32], &uniform);
            }
            (Format::Flat | Format::Global, 2) => set(Role::A, &pointer, &offset),
            (Format::Global, _) => {
                set(Role::A, &[0], &offset);
                set(Role::C, &pointer, &uniform);
            }
            (Format::Scratch, _) => {
                set(Role::A, &[0], &offset);
                set(Role::C, &[16], &uniform);
            }
            // Shared memory.
            _ => set(Role::A, &[0], &offset),
        }
    }

    /// Runs two instructions, each from `start`, and returns how they leave the machine.
    pub fn run_both(&mut self, first: &Decoded, second: &Decoded) -> (&mut State, &mut State) {
        for (decoded, state) in [first, second].into_iter().zip(&mut self.ends) {
            state.reset_to(&self.start);
            self.global.copy_from_slice(&state.global);
            run(decoded, state, &mut self.global);
            state.global.copy_from_slice(&self.global);
        }
        let [first, second] = &mut self.ends;
        (first, second)
    }
}

/// Runs one instruction on a state, with `global` as its global memory.
fn run(decoded: &Decoded, state: &mut State, global: &mut [u64]) {
    let start = global.as_mut_ptr().expose_provenance() as u64;
    let host =
        SingleRegionHost(Region { range: start..start + GLOBAL_BYTES as u64, shadow: None, owner: Arc::new(()) });
    let sizes = LocalSizes { shared_bytes: SHARED_BYTES, scratch_bytes: SCRATCH_BYTES, threads: 64 };
    // `false`: without the checker, which looks for races and uninitialised data.
    let mut context = Context::new(&host, sizes, false, &mut state.buffers);
    let mut ops = Vec::new();
    // Turns the instruction, taken to be at address 0, into the interpreter's steps.
    Lowering::new(&mut ops).add(decoded, 0).unwrap();
    for op in &ops {
        let result = (op.handler)(&mut state.wave, op, &mut context);
        // Two faults would agree, and show nothing.
        if matches!(result, Err(Stop::Fault)) && is_memory(&decoded.first) {
            panic!("{decoded}: {:?}", context.take_fault());
        }
    }
}
