//! Runs the emulator's opcode tests. A *case* tests one opcode on one *target*, which is an instruction set at one wave
//! size. It makes machine code with [`encode`], and tells the [`Rig`] what that code must make of a [`State`], one
//! wave's registers and memory. The [`judge`] then dispatches a [`kernel`] that loads the state, calls the code and
//! saves the state, and compares the saved state with the expected one. A case that needs several waves gives the rig
//! a whole [`launch`] instead. [`generation`] says how the targets differ.

pub mod encode;
mod encode_memory;
mod generation;
mod host;
mod judge;
mod kernel;
mod launch;
mod random;
mod rig;
mod state;
mod target;

use std::rc::Rc;

pub use encode_memory::{BufferFields, FlatFields, ScalarMemoryFields};
pub use host::CLOCK;
pub use launch::Launch;
pub use random::{Random, edges};
pub use rig::{FloatResult, Rig};
pub use state::{MEMORY_BYTES, Memory, Place, Registers, SCRATCH_BYTES, State};
pub use target::{Encoding, Target, implemented};

/// A function that adds related cases to a list.
pub type Family = fn(&mut Cases);

struct Case {
    opcode: &'static str,
    test: Rc<dyn Fn(&mut Rig)>,
}

/// The cases of one family on one target.
pub struct Cases {
    pub target: Target,
    list: Vec<Case>,
}

impl Cases {
    pub fn of(family: Family, target: Target) -> Self {
        let mut cases = Self { target, list: Vec::new() };
        family(&mut cases);
        cases
    }

    /// Adds a case for each of the space-separated mnemonics that the target implements. The test finds its mnemonic
    /// in [`Rig::opcode`]. A misspelt mnemonic adds nothing, and the coverage test then reports the opcode.
    pub fn add(&mut self, mnemonics: &str, test: impl Fn(&mut Rig) + 'static) {
        let test: Rc<dyn Fn(&mut Rig)> = Rc::new(test);
        for mnemonic in mnemonics.split_whitespace() {
            if let Some(opcode) = self.target.implemented(mnemonic) {
                self.list.push(Case { opcode, test: test.clone() });
            }
        }
    }

    pub fn opcodes(&self) -> impl Iterator<Item = &'static str> {
        self.list.iter().map(|case| case.opcode)
    }
}

/// Runs all of a family's cases, and then panics with a report on each one that failed.
pub fn run_on_every_target(family: Family) {
    let mut failures = Vec::new();
    let mut count = 0;
    for target in Target::all() {
        let mut rig = Rig::new(target);
        let cases = Cases::of(family, target).list;
        // A case's function only records what is to be run. The judge then runs all of it on the emulator.
        let recorded = cases.iter().map(|case| rig.record(case.opcode, &*case.test)).collect();
        failures.extend(judge::failures(rig, recorded));
        count += cases.len();
    }
    assert!(count > 0, "the family has no case on any target");
    assert!(failures.is_empty(), "{} failures among {count} cases:\n{}", failures.len(), failures.join("\n"));
}
