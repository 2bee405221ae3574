//! Tests that an instruction reads each source before it writes any register that holds one.
//!
//! Each opcode is taken in each of its forms from [`samples`], and run twice from the same state. In one
//! run a source lies in the destination's registers, wholly or in part. In the other it lies in its
//! *home*: registers of its own that hold the same values. Registers and memory must end up the same.
//! Nothing asks whether LLVM would choose such registers, so these overlaps include all that it allows.

mod machine;
mod samples;

use std::collections::BTreeSet;

use crate::decode::{ACCUMULATORS, Decoded, EXEC, Format, Instruction, Operand, Role, Size, VCC};
use crate::isa::Isa;
use machine::Machine;

const SOURCES: [Role; 3] = [Role::A, Role::B, Role::C];
const DESTINATIONS: [Role; 2] = [Role::Dst, Role::Carry];

/// The operand's registers are `count` further on.
fn shifted(operand: Operand, count: i16) -> Operand {
    match operand {
        Operand::Scalar(first) => Operand::Scalar(first.strict_add_signed(count as i8)),
        Operand::Vector(first) => Operand::Vector(first.strict_add_signed(count)),
        constant => constant,
    }
}

/// A role's own registers, in the same register file as `like`. No operand can reach another's home.
fn home(role: Role, like: Operand) -> Operand {
    match like {
        Operand::Scalar(_) => Operand::Scalar([4, 12, 20, 48, 84][role as usize]),
        Operand::Vector(n) => Operand::Vector(n / ACCUMULATORS * ACCUMULATORS + [0, 16, 32, 128, 0][role as usize]),
        constant => constant,
    }
}

fn is_register(operand: Operand) -> bool {
    matches!(operand, Operand::Scalar(_) | Operand::Vector(_))
}

fn is_vector_alu(instruction: &Instruction) -> bool {
    instruction.opcode.name.starts_with("v_")
}

fn is_memory(instruction: &Instruction) -> bool {
    use Format::*;
    matches!(instruction.opcode.format, Smem | Ds | Flat | Scratch | Global | Buffer)
}

/// Whether an operand has a bit for each lane. RDNA's tables give some of these the size that they have at 32 lanes.
fn is_mask(instruction: &Instruction, role: Role) -> bool {
    let name = instruction.opcode.name;
    match role {
        Role::C if name.contains("cndmask") || name.contains("_co_") => true,
        Role::Dst if name.starts_with("v_cmp") => true,
        _ => role == Role::Carry || instruction.sizes[role as usize] == Size::Mask,
    }
}

/// How many registers an operand takes.
fn words(instruction: &Instruction, role: Role, wide: bool) -> i16 {
    match instruction.sizes[role as usize] {
        _ if is_mask(instruction, role) => 1 + i16::from(wide),
        Size::Words(count) => count.into(),
        Size::Half | Size::Mask => 1,
    }
}

fn with_operand(mut instruction: Instruction, role: Role, operand: Operand) -> Instruction {
    instruction.operands[role as usize] = operand;
    instruction
}

fn with_operands_at_home(mut instruction: Instruction) -> Instruction {
    for role in SOURCES.into_iter().chain(DESTINATIONS) {
        instruction.operands[role as usize] = home(role, instruction.operand(role));
    }
    instruction
}

/// Whether a source could lie in the register file of `target`. Arithmetic takes its sources from either file.
fn can_share_file(instruction: &Instruction, source: Role, target: Operand) -> bool {
    let size = instruction.sizes[source as usize];
    let exists = instruction.opcode.slots.iter().any(|slot| slot.0 == source);
    let from_other_lanes = source == Role::A && instruction.modifiers.dpp.is_some();
    match (instruction.operand(source), target) {
        (Operand::Vector(_), Operand::Vector(_)) | (Operand::Scalar(_), Operand::Scalar(_)) => true,
        _ if !exists || is_memory(instruction) => false,
        (_, Operand::Vector(_)) => !is_mask(instruction, source),
        (_, Operand::Scalar(_)) => !from_other_lanes && !matches!(size, Size::Words(3..)),
        _ => false,
    }
}

/// The differences found so far, and what has been tried.
struct Trial {
    machine: Machine,
    wide: bool,
    failures: BTreeSet<String>,
    /// The opcodes that have run with an overlap.
    covered: BTreeSet<&'static str>,
}

impl Trial {
    fn new(wide: bool) -> Self {
        Self { machine: Machine::new(wide), wide, failures: BTreeSet::new(), covered: BTreeSet::new() }
    }

    fn record(&mut self, overlapping: &Decoded, same: bool) {
        self.covered.extend(overlapping.names());
        if !same {
            self.failures.insert(overlapping.to_string());
        }
    }

    /// Runs with one source at `place`, and with that source at home.
    fn move_source(&mut self, sample: &Decoded, instruction: Instruction, source: Role, place: Operand) {
        let own_place = home(source, place);
        let mut overlapping = *sample;
        overlapping.first = with_operand(instruction, source, place);
        let mut apart = *sample;
        apart.first = with_operand(instruction, source, own_place);

        let count = words(&instruction, source, self.wide);
        self.machine.prepare(&overlapping.first);
        self.machine.start.copy(place, own_place, count);
        let (found, expected) = self.machine.run_both(&overlapping, &apart);
        // A swap writes its source too.
        if instruction.opcode.name.starts_with("v_swap") {
            found.copy_from(expected, own_place, own_place, count);
        }
        let same = found == expected;
        self.record(&overlapping, same);
    }

    /// Slides each source across each destination: end to end, and within two registers of its start.
    fn try_sources_in_destinations(&mut self, sample: &Decoded) {
        let instruction = sample.first;
        for destination in DESTINATIONS {
            let target = instruction.operand(destination);
            for source in SOURCES.into_iter().filter(|&source| can_share_file(&instruction, source, target)) {
                let lowest = 1 - words(&instruction, source, self.wide);
                let highest = words(&instruction, destination, self.wide) - 1;
                let is_telling = |offset: &i16| offset.abs() <= 2 || [lowest, highest].contains(offset);
                for offset in (lowest..=highest).filter(is_telling) {
                    self.move_source(sample, instruction, source, shifted(target, offset));
                }
            }
        }
    }

    /// `exec` is written without being named: by `v_cmpx`, `s_*_saveexec` and lane patterns.
    fn try_sources_in_exec(&mut self, sample: &Decoded) {
        let instruction = sample.first;
        if is_memory(&instruction) || instruction.opcode.name.contains("mfma") {
            return;
        }
        let exec = Operand::Scalar(EXEC);
        for source in SOURCES.into_iter().filter(|&source| can_share_file(&instruction, source, exec)) {
            self.move_source(sample, instruction, source, exec);
            if self.wide && words(&instruction, source, self.wide) == 1 {
                self.move_source(sample, instruction, source, shifted(exec, 1));
            }
        }
    }

    /// `exec` and `vcc` are read without being named, and the first half of a wave must not change them for the second.
    fn try_destinations_in_masks(&mut self, sample: &Decoded) {
        let instruction = sample.first;
        if !is_vector_alu(&instruction) {
            return;
        }
        for destination in DESTINATIONS {
            let own_place @ Operand::Scalar(_) = instruction.operand(destination) else { continue };
            let count = words(&instruction, destination, self.wide);
            // With byte selectors, no encoding has a carry other than `vcc`.
            let only_vcc = destination == Role::Carry && instruction.modifiers.sdwa.is_some();
            let places: &[u8] = if only_vcc { &[VCC] } else { &[VCC, EXEC] };
            for place in places.iter().copied().map(Operand::Scalar) {
                let mut overlapping = *sample;
                overlapping.first = with_operand(instruction, destination, place);
                self.machine.prepare(&instruction);
                let (found, expected) = self.machine.run_both(&overlapping, sample);
                expected.copy(own_place, place, count);
                found.copy_from(expected, own_place, own_place, count);
                let same = found == expected;
                self.record(&overlapping, same);
            }
        }
    }

    /// Each half of a dual-issue pair reads its own destination, the other's, or neither, in every combination.
    fn try_pair(&mut self, sample: &Decoded, second: Instruction) {
        const DESTINATIONS: [Operand; 2] = [Operand::Vector(128), Operand::Vector(129)];
        /// They get the destinations' values.
        const HOMES: [Operand; 2] = [Operand::Vector(140), Operand::Vector(141)];
        let halves = [(sample.first, DESTINATIONS[0]), (with_operands_at_home(second), DESTINATIONS[1])];
        let [firsts, seconds] = halves.map(|(half, destination)| {
            let half = with_operand(half, Role::Dst, destination);
            let mut choices = vec![(half, half)];
            for source in SOURCES.into_iter().filter(|&source| can_share_file(&half, source, destination)) {
                let reading = |place: Operand| with_operand(half, source, place);
                choices.extend(DESTINATIONS.map(reading).into_iter().zip(HOMES.map(reading)));
            }
            choices
        });
        for (first, second) in firsts.iter().flat_map(|first| seconds.iter().map(move |second| (first, second))) {
            let mut overlapping = *sample;
            overlapping.first = first.0;
            overlapping.second = Some(second.0);
            let mut apart = *sample;
            apart.first = first.1;
            apart.second = Some(second.1);
            self.machine.prepare(&overlapping.first);
            self.machine.start.copy(DESTINATIONS[0], HOMES[0], 2);
            let (found, expected) = self.machine.run_both(&overlapping, &apart);
            let same = found == expected;
            self.record(&overlapping, same);
        }
    }
}

/// Whether some form of an opcode has a source that could lie in a register that it writes.
fn can_overlap(sample: &Decoded) -> bool {
    let instruction = &sample.first;
    let targets = DESTINATIONS.map(|destination| instruction.operand(destination));
    let shares = |target: Operand| SOURCES.into_iter().any(|source| can_share_file(instruction, source, target));
    targets.into_iter().filter(|&target| is_register(target)).any(shares)
}

fn assert_overlaps_change_nothing(isa: Isa, wide: bool, expected_opcodes: usize) {
    let samples = samples::of_every_form(isa);
    let mut trial = Trial::new(wide);
    for mut sample in samples.iter().copied() {
        sample.first = with_operands_at_home(sample.first);
        match sample.second {
            // Only 32-lane waves issue pairs.
            Some(_) if wide => {}
            Some(second) => trial.try_pair(&sample, second),
            None => {
                trial.try_sources_in_destinations(&sample);
                trial.try_sources_in_exec(&sample);
                trial.try_destinations_in_masks(&sample);
            }
        }
    }
    let shown: Vec<&String> = trial.failures.iter().step_by(trial.failures.len() / 40 + 1).collect();
    assert!(shown.is_empty(), "{} overlaps change the result, such as {shown:#?}", trial.failures.len());

    let singles = samples.iter().filter(|sample| sample.second.is_none() && can_overlap(sample));
    let missed: Vec<&str> = singles.flat_map(Decoded::names).filter(|name| !trial.covered.contains(name)).collect();
    assert_eq!(missed, [""; 0]);
    assert_eq!(trial.covered.len(), expected_opcodes, "of {} that are implemented", isa.implemented().len());
}

// The other opcodes are stores, branches, waits and the like, which write no register or read none of the same file.

#[test]
fn rdna_3_with_32_lanes() {
    assert_overlaps_change_nothing(Isa::Gfx11, false, 853);
}

#[test]
fn rdna_3_with_64_lanes() {
    assert_overlaps_change_nothing(Isa::Gfx11, true, 836);
}

#[test]
fn cdna_2() {
    assert_overlaps_change_nothing(Isa::Gfx90a, true, 905);
}

#[test]
fn cdna_3() {
    assert_overlaps_change_nothing(Isa::Gfx942, true, 923);
}
