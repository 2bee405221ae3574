//! What each of the emulator's opcode tests works with. The rig makes *states*, each one wave's registers and memory,
//! and records *trials*, which say what some instructions must make of a state.
//!
//! `check` and its kin compare nothing yet. The module `judge` runs the trials later, all from one piece of code,
//! because decoding the code that loads and saves a state takes longer than running it.

use super::host::TestHost;
use super::kernel::return_from_body;
use super::{Launch, Place, Random, State, Target};
use crate::numbers::Format;

/// The address of the first body. It needs more than 32 bits, as real addresses do.
pub(super) const CODE_ADDRESS: u64 = 0x7f12_3456_0000;

/// Marks a float in the vector registers of every active lane, whose expected bits are not the only right ones.
#[derive(Clone, Copy)]
pub struct FloatResult {
    pub place: Place,
    pub format: Format,
    /// The error that the manual allows, in units in the last place. Even with none, a NaN may have any payload.
    pub ulps: u64,
}

/// One run of some instructions, the *body*, and what must come of it.
pub(super) struct Trial {
    pub body: Vec<u32>,
    pub address: u64,
    pub before: State,
    /// `None` if the body's first instruction must abort the kernel.
    pub expected: Option<State>,
    pub floats: Vec<FloatResult>,
}

/// A case's opcode, with the trials that it asked for.
pub(super) struct RecordedCase {
    pub opcode: &'static str,
    pub trials: Vec<Trial>,
    /// Whole kernels, each with the output that it must give.
    pub launches: Vec<(Launch, Vec<u32>)>,
}

/// Records the cases of one *target*, an instruction set at one wave size. A *case* is a function that tests one
/// opcode.
pub struct Rig {
    pub target: Target,
    /// The mnemonic that the current case tests.
    pub opcode: &'static str,
    pub random: Random,
    pub(super) host: TestHost,
    /// The bodies so far, each as a subroutine, from [`CODE_ADDRESS`].
    pub(super) code: Vec<u32>,
    // What the current case has asked for.
    trials: Vec<Trial>,
    launches: Vec<(Launch, Vec<u32>)>,
}

impl Rig {
    pub(super) fn new(target: Target) -> Self {
        Self {
            target,
            opcode: "",
            random: Random::new(""),
            host: TestHost::new(),
            code: Vec::new(),
            trials: Vec::new(),
            launches: Vec::new(),
        }
    }

    pub(super) fn record(&mut self, opcode: &'static str, test: &dyn Fn(&mut Self)) -> RecordedCase {
        self.opcode = opcode;
        self.random = Random::new(&format!("{opcode} on {}", self.target));
        test(self);
        RecordedCase { opcode, trials: std::mem::take(&mut self.trials), launches: std::mem::take(&mut self.launches) }
    }

    /// A state with random bits in its scalar registers and in `vector_count` vector registers, and some lanes off.
    pub fn state(&mut self, vector_count: usize) -> State {
        State::random(self.target, &mut self.random, vector_count)
    }

    /// Where a kernel finds [`State::global`].
    pub fn global_address(&self) -> u64 {
        self.host.address()
    }

    /// Where the next body will lie, unless it repeats the case's previous one.
    pub fn next_body_address(&self) -> u64 {
        CODE_ADDRESS + 4 * self.code.len() as u64
    }

    /// Requires that running `body` turns `before` into exactly `expected`.
    pub fn check(&mut self, body: &[u32], before: &State, expected: State) {
        self.add_trial(body, before, Some(expected), &[]);
    }

    /// Like [`Self::check`], with the leeway that each of `floats` gives.
    pub fn check_floats(&mut self, body: &[u32], before: &State, expected: State, floats: &[FloatResult]) {
        self.add_trial(body, before, Some(expected), floats);
    }

    /// Requires that the first instruction of `body` aborts the kernel.
    pub fn check_trap(&mut self, body: &[u32], before: &State) {
        self.add_trial(body, before, None, &[]);
    }

    /// Requires that a whole kernel gives exactly this output. The kernel must not branch round the case's opcode.
    pub fn check_launch(&mut self, launch: Launch, output: Vec<u32>) {
        self.launches.push((launch, output));
    }

    fn add_trial(&mut self, body: &[u32], before: &State, expected: Option<State>, floats: &[FloatResult]) {
        // A body that repeats the previous trial's shares that trial's code.
        let address = match self.trials.last() {
            Some(previous) if previous.body == body => previous.address,
            _ => {
                let address = self.next_body_address();
                self.code.extend(body);
                self.code.extend(return_from_body(self.target));
                address
            }
        };
        self.trials.push(Trial {
            body: body.to_vec(),
            address,
            before: before.clone(),
            expected,
            floats: floats.to_vec(),
        });
    }
}
