//! Runs the opcode tests' recorded trials on the emulator, and says which cases fail.
//!
//! A *case* tests one opcode, in one or more *trials*. A trial is some instructions (its *body*), a wave's state before
//! them, and the state that they must leave. The `Rig` has recorded these. A state's *shape* is how many registers and
//! how much memory it has.
//!
//! Each body is a subroutine. A kernel loads the state from an *image* in the host's memory, calls the body, and saves
//! the state to the same image.

use std::collections::{BTreeMap, BTreeSet};

use redroc_isa::{Cause, Code, Decoded, Fault, KernelDescriptor, Runner, decode};

use super::host::TestHost;
use super::kernel::{self, Shape};
use super::launch::{load_code, one_wave};
use super::rig::{CODE_ADDRESS, RecordedCase, Trial};
use super::{Rig, State, Target};

/// Describes each case that fails: by its first wrong trial, or because no trial executed its opcode.
pub fn failures(rig: Rig, cases: Vec<RecordedCase>) -> Vec<String> {
    let target = rig.target;
    let mut machine = Machine::new(rig, &cases);
    let mut failures = Vec::new();
    for case in &cases {
        for trial in &case.trials {
            if let Err(reason) = machine.judge(trial) {
                let listing: Vec<String> = instructions(target, &trial.body).iter().map(Decoded::to_string).collect();
                failures.push(format!("{} on {target}: `{}`: {reason}", case.opcode, listing.join("; ")));
                break;
            }
        }
        for (launch, expected) in &case.launches {
            match launch.run(target) {
                Ok(output) if output == *expected => {}
                outcome => failures.push(format!("{} on {target}: {outcome:?}, not {expected:?}", case.opcode)),
            }
        }
    }

    // The code round the bodies executes opcodes too, so the opcode must also be in one of the case's own bodies.
    let executed: BTreeSet<&str> = machine.code.executed().collect();
    for RecordedCase { opcode, trials, launches } in &cases {
        let has_opcode = |code| instructions(target, code).iter().flat_map(Decoded::names).any(|name| name == *opcode);
        let ran_in_a_body = executed.contains(opcode) && trials.iter().any(|trial| has_opcode(&trial.body));
        if !ran_in_a_body && !launches.iter().any(|(launch, _)| has_opcode(&launch.code)) {
            failures.push(format!("{opcode} on {target}: the case never executed its opcode"));
        }
    }
    failures
}

fn instructions(target: Target, mut words: &[u32]) -> Vec<Decoded> {
    let mut instructions = Vec::new();
    while let Ok(instruction) = decode(target.isa, words) {
        words = &words[instruction.words()..];
        instructions.push(instruction);
    }
    instructions
}

/// The interpreter, loaded with all bodies and with a kernel for each shape of state.
struct Machine {
    target: Target,
    host: TestHost,
    runner: Runner,
    code: Code,
    /// Where each kernel starts.
    entries: BTreeMap<Shape, u64>,
}

impl Machine {
    fn new(rig: Rig, cases: &[RecordedCase]) -> Self {
        let Rig { target, host, code: mut words, .. } = rig;
        let mut entries = BTreeMap::new();
        for trial in cases.iter().flat_map(|case| &case.trials) {
            let shape = trial.before.shape();
            entries.entry(shape).or_insert_with(|| {
                let entry = CODE_ADDRESS + 4 * words.len() as u64;
                words.extend(kernel::assemble(target, shape));
                entry
            });
        }
        Self { target, host, runner: Runner::default(), code: load_code(target, &words), entries }
    }

    /// Runs a trial, and describes what is wrong with its outcome.
    fn judge(&mut self, trial: &Trial) -> Result<(), String> {
        match (self.run(trial), &trial.expected) {
            (Ok(actual), Some(expected)) => compare(&actual, expected, trial),
            (Ok(_), None) => Err("the kernel did not abort".into()),
            // A trial with no expected state must abort, at the body's first instruction.
            (Err(fault), None) if matches!(fault.cause, Cause::Trap) && fault.pc == trial.address => Ok(()),
            (Err(fault), _) => Err(format!("{} at {:?}", fault.cause, fault.instruction)),
        }
    }

    /// Runs a trial's body in one wave, and returns the state that it leaves.
    fn run(&mut self, trial: &Trial) -> Result<State, Box<Fault>> {
        // The image also tells the kernel the address of the body to call.
        let mut image = trial.before.to_image(trial.address);
        self.host.reset(&image);

        let entry = self.entries[&trial.before.shape()];
        let kernel = KernelDescriptor::new(entry, &kernel::descriptor(self.target, trial.before.mode));
        let dispatch = one_wave(self.target, &self.code, kernel, &self.host);
        // `0..1` is the grid's only workgroup.
        self.runner.run(&dispatch, &self.host, 0..1)?;

        self.host.read(&mut image);
        let mut after = trial.before.clone();
        after.read_image(&image);
        after.interrupts = self.host.interrupts();
        Ok(after)
    }
}

/// Requires equal states, but for the floats whose leeway covers their difference.
fn compare(actual: &State, expected: &State, trial: &Trial) -> Result<(), String> {
    if actual == expected {
        return Ok(());
    }
    // Each float that is close enough is copied into the expected state, so that only real differences remain.
    let mut accepted = expected.clone();
    for float in &trial.floats {
        for lane in trial.before.active_lanes() {
            let result = actual.vectors.get(float.place, lane);
            let wanted = expected.vectors.get(float.place, lane);
            if result != wanted && float.format.accepts(wanted, result, float.ulps) {
                accepted.vectors.set(float.place, lane, result);
            }
        }
    }
    if *actual == accepted { Ok(()) } else { Err(actual.difference(&accepted, &trial.before)) }
}

#[test]
fn a_case_fails_on_a_wrong_result_a_stray_write_or_without_its_opcode() {
    use super::encode::{inline_integer, vgpr};

    for target in Target::all() {
        // The failures of a case for `opcode` that runs `body`, and expects only `s0` to change, to this value.
        let report = |opcode: &'static str, body: &[u32], s0: u32| {
            let mut rig = Rig::new(target);
            let case = rig.record(opcode, &|rig| {
                // A random state with four vector registers.
                let before = rig.state(4);
                let mut expected = before.clone();
                expected.scalars[0] = s0;
                rig.check(body, &before, expected);
            });
            failures(rig, vec![case]).concat()
        };
        let sets_seven = target.scalar_move(0, inline_integer(7));
        let also_writes_v1 = [sets_seven.clone(), target.short("v_mov_b32", 1, vgpr(2), 0)].concat();

        assert_eq!(report("s_mov_b32", &sets_seven, 7), "");
        assert!(report("s_mov_b32", &sets_seven, 8).contains("s0 is 0x7, not 0x8"));
        assert!(report("s_mov_b32", &also_writes_v1, 7).contains("v1 of lane"));
        assert!(report("s_mov_b64", &sets_seven, 7).contains("never executed"));
    }
}
