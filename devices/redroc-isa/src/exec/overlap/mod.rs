//! Tests that an emulated instruction reads each source before it writes any register that holds one.
//!
//! Each opcode is taken in each of its forms from [`samples`], and run twice from the same state on a [`Machine`]. In
//! one run a source lies in the destination's registers, wholly or in part. In the other it lies in *separate*
//! registers, which no other operand uses and which hold the same values. Registers and memory must end up the same.
//!
//! Nothing asks whether LLVM would choose such registers, so these overlaps include all that it allows.

mod machine;
mod samples;

use std::collections::BTreeSet;

use crate::Isa;
use crate::decode::{ACCUMULATORS, Decoded, EXEC, Instruction, Operand, Role, Size, VCC};
use machine::Machine;

/// A `Role` says which operand is meant. Besides the sources `A`, `B` and `C`, there are the destination and the carry,
/// which takes a flag from each lane.
const DESTINATIONS: [Role; 2] = [Role::Dst, Role::Carry];

/// The operand that starts `count` registers further on. A constant stays as it is.
fn shifted(operand: Operand, count: i16) -> Operand {
    match operand {
        Operand::Scalar(first) => Operand::Scalar(first.strict_add_signed(count as i8)),
        Operand::Vector(first) => Operand::Vector(first.strict_add_signed(count)),
        constant => constant,
    }
}

/// A role's own registers, in the same register file as `like`. No operand is long enough to reach another role's.
fn separate_registers(role: Role, like: Operand) -> Operand {
    // Indexed by role. A carry is never in vector registers. The numbers need only keep the roles apart, with room
    // below each destination for a source that overlaps it.
    const FIRST_SCALAR: [u8; 5] = [4, 12, 20, 48, 84];
    const FIRST_VECTOR: [u16; 5] = [0, 16, 32, 128, 0];
    match like {
        Operand::Scalar(_) => Operand::Scalar(FIRST_SCALAR[role as usize]),
        // CDNA's accumulation registers are numbered after the vector registers.
        Operand::Vector(ACCUMULATORS..) => Operand::Vector(ACCUMULATORS + FIRST_VECTOR[role as usize]),
        Operand::Vector(_) => Operand::Vector(FIRST_VECTOR[role as usize]),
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
    instruction.opcode.format.is_memory()
}

/// Whether an operand has a bit for each lane. RDNA's tables give some of these the size that they have at 32 lanes.
fn is_mask(instruction: &Instruction, role: Role) -> bool {
    let name = instruction.opcode.name;
    match role {
        // The condition of a selection, or a carry in.
        Role::C if name.contains("cndmask") || (name.contains("_co_") && !name.starts_with("v_mad")) => true,
        Role::Dst if name.starts_with("v_cmp") => true,
        _ => role == Role::Carry || instruction.size(role) == Size::Mask,
    }
}

/// How many registers an operand takes.
fn register_count(instruction: &Instruction, role: Role, is_wave64: bool) -> i16 {
    match instruction.size(role) {
        _ if is_mask(instruction, role) => 1 + i16::from(is_wave64),
        Size::Words(count) => count.into(),
        Size::Half | Size::Mask => 1,
    }
}

fn with_operand(mut instruction: Instruction, role: Role, operand: Operand) -> Instruction {
    instruction.operands[role as usize] = operand;
    instruction
}

fn with_separate_operands(mut instruction: Instruction) -> Instruction {
    for role in Role::SOURCES.into_iter().chain(DESTINATIONS) {
        instruction.operands[role as usize] = separate_registers(role, instruction.operand(role));
    }
    instruction
}

/// Whether a source could lie in the register file of `target`. Arithmetic takes its sources from either file.
fn can_share_file(instruction: &Instruction, source: Role, target: Operand) -> bool {
    let size = instruction.size(source);
    let exists = instruction.opcode.roles().any(|role| role == source);
    // DPP (data-parallel primitives) takes source A from another lane.
    let from_other_lanes = source == Role::A && instruction.modifiers.dpp.is_some();
    match (instruction.operand(source), target) {
        (Operand::Vector(_), Operand::Vector(_)) | (Operand::Scalar(_), Operand::Scalar(_)) => true,
        // A missing source has no register, and a memory instruction's operands cannot change file.
        _ if !exists || is_memory(instruction) => false,
        // A lane mask is always in scalar registers.
        (_, Operand::Vector(_)) => !is_mask(instruction, source),
        // A DPP source, or one of three or more registers, is always in vector registers.
        (_, Operand::Scalar(_)) => !from_other_lanes && !matches!(size, Size::Words(3..)),
        _ => false,
    }
}

/// Tries overlaps on one machine, and keeps the outcomes.
struct OverlapTester {
    machine: Machine,
    is_wave64: bool,
    /// The text of each instruction whose overlap changed its result.
    failures: BTreeSet<String>,
    /// The opcodes that have run with an overlap.
    covered: BTreeSet<&'static str>,
}

impl OverlapTester {
    fn new(is_wave64: bool) -> Self {
        Self { machine: Machine::new(is_wave64), is_wave64, failures: BTreeSet::new(), covered: BTreeSet::new() }
    }

    fn record(&mut self, overlapping: &Decoded, same: bool) {
        self.covered.extend(overlapping.names());
        if !same {
            self.failures.insert(overlapping.to_string());
        }
    }

    /// Runs with one source at `place`, and with that source in its separate registers. A *sample* is one decoded
    /// instruction (`first`), or a dual-issue pair (`first` and `second`).
    fn try_source_at(&mut self, sample: &Decoded, instruction: Instruction, source: Role, place: Operand) {
        let separate = separate_registers(source, place);
        let mut overlapping = *sample;
        overlapping.first = with_operand(instruction, source, place);
        let mut apart = *sample;
        apart.first = with_operand(instruction, source, separate);

        let count = register_count(&instruction, source, self.is_wave64);
        // Both runs begin from one random state, in which the values at `place` are copied to `separate`.
        self.machine.prepare(&overlapping.first);
        self.machine.start.copy(place, separate, count);
        let (found, expected) = self.machine.run_both(&overlapping, &apart);
        // A swap writes its source too, which changes the separate registers in only one run. So they are left out of
        // the comparison, by making them equal.
        if instruction.opcode.name.starts_with("v_swap") {
            found.copy_from(expected, separate, separate, count);
        }
        let same = found == expected;
        self.record(&overlapping, same);
    }

    /// Slides each source across each destination. It tries the two offsets at which they share one register, and those
    /// within two registers of the same start.
    fn try_sources_in_destinations(&mut self, sample: &Decoded) {
        let instruction = sample.first;
        for destination in DESTINATIONS {
            let target = instruction.operand(destination);
            for source in Role::SOURCES.into_iter().filter(|&source| can_share_file(&instruction, source, target)) {
                let lowest = 1 - register_count(&instruction, source, self.is_wave64);
                let highest = register_count(&instruction, destination, self.is_wave64) - 1;
                // Large operands overlap in many ways. Try only the shifts near 0, and the two that share a single
                // register.
                let is_worth_trying = |offset: &i16| offset.abs() <= 2 || [lowest, highest].contains(offset);
                for offset in (lowest..=highest).filter(is_worth_trying) {
                    self.try_source_at(sample, instruction, source, shifted(target, offset));
                }
            }
        }
    }

    /// Puts each source in `exec`, the mask of active lanes, which `v_cmpx`, `s_*_saveexec` and DPP write without
    /// naming it.
    fn try_sources_in_exec(&mut self, sample: &Decoded) {
        let instruction = sample.first;
        // Memory and matrix (`mfma`) instructions never write `exec` without naming it.
        if is_memory(&instruction) || instruction.opcode.name.contains("mfma") {
            return;
        }
        let exec = Operand::Scalar(EXEC);
        for source in Role::SOURCES.into_iter().filter(|&source| can_share_file(&instruction, source, exec)) {
            self.try_source_at(sample, instruction, source, exec);
            // A 64-lane `exec` is two registers, so a source of one register can also lie in the upper one.
            if self.is_wave64 && register_count(&instruction, source, self.is_wave64) == 1 {
                self.try_source_at(sample, instruction, source, shifted(exec, 1));
            }
        }
    }

    /// Puts each scalar destination in `exec` and in `vcc`, the default mask for carries and comparisons. Those are
    /// read without being named, and the first half of a wave must not change them for the second.
    fn try_destinations_in_masks(&mut self, sample: &Decoded) {
        let instruction = sample.first;
        if !is_vector_alu(&instruction) {
            return;
        }
        for destination in DESTINATIONS {
            let separate @ Operand::Scalar(_) = instruction.operand(destination) else { continue };
            let count = register_count(&instruction, destination, self.is_wave64);
            // With SDWA, which selects bytes or halves of operands, no encoding has a carry other than `vcc`.
            let only_vcc = destination == Role::Carry && instruction.modifiers.sdwa.is_some();
            let places: &[u8] = if only_vcc { &[VCC] } else { &[VCC, EXEC] };
            for place in places.iter().copied().map(Operand::Scalar) {
                let mut overlapping = *sample;
                overlapping.first = with_operand(instruction, destination, place);
                self.machine.prepare(&instruction);
                let (found, expected) = self.machine.run_both(&overlapping, sample);
                // The runs wrote their result to different registers, so each state is given the other's copy before
                // they are compared.
                expected.copy(separate, place, count);
                found.copy_from(expected, separate, separate, count);
                let same = found == expected;
                self.record(&overlapping, same);
            }
        }
    }

    /// Each instruction of a dual-issue pair reads its own destination, the other's, or neither, in every combination.
    fn try_pair(&mut self, sample: &Decoded, second: Instruction) {
        let second_variants = pair_variants(with_separate_operands(second), PAIR_DESTINATIONS[1]);
        for first in pair_variants(sample.first, PAIR_DESTINATIONS[0]) {
            for second in &second_variants {
                let mut overlapping = *sample;
                overlapping.first = first.overlapping;
                overlapping.second = Some(second.overlapping);
                let mut apart = *sample;
                apart.first = first.apart;
                apart.second = Some(second.apart);

                self.machine.prepare(&overlapping.first);
                self.machine.start.copy(PAIR_DESTINATIONS[0], PAIR_COPIES[0], 2);
                let (found, expected) = self.machine.run_both(&overlapping, &apart);
                let same = found == expected;
                self.record(&overlapping, same);
            }
        }
    }
}

/// Where the two instructions of a dual-issue pair write.
const PAIR_DESTINATIONS: [Operand; 2] = [Operand::Vector(128), Operand::Vector(129)];
/// The separate registers that start with the same values as [`PAIR_DESTINATIONS`].
const PAIR_COPIES: [Operand; 2] = [Operand::Vector(140), Operand::Vector(141)];

/// One instruction of a pair, once reading one of the pair's destinations, and once reading its copy.
struct PairVariant {
    overlapping: Instruction,
    apart: Instruction,
}

/// The instruction with no overlap, and with each source in each of the pair's destinations.
fn pair_variants(instruction: Instruction, destination: Operand) -> Vec<PairVariant> {
    let instruction = with_operand(instruction, Role::Dst, destination);
    let mut variants = vec![PairVariant { overlapping: instruction, apart: instruction }];
    for source in Role::SOURCES.into_iter().filter(|&source| can_share_file(&instruction, source, destination)) {
        for (written, copy) in PAIR_DESTINATIONS.into_iter().zip(PAIR_COPIES) {
            variants.push(PairVariant {
                overlapping: with_operand(instruction, source, written),
                apart: with_operand(instruction, source, copy),
            });
        }
    }
    variants
}

/// Whether some form of an opcode has a source that could lie in a register that it writes.
fn can_overlap(sample: &Decoded) -> bool {
    let instruction = &sample.first;
    let targets = DESTINATIONS.map(|destination| instruction.operand(destination));
    let shares = |target: Operand| Role::SOURCES.into_iter().any(|source| can_share_file(instruction, source, target));
    targets.into_iter().filter(|&target| is_register(target)).any(shares)
}

/// Tries every overlap on one instruction set, with 64-lane waves if `is_wave64`. `expected_opcodes` is how many
/// opcodes must have run with an overlap. That number is a record of what the test reaches, and grows with each new
/// opcode that can have an overlap.
fn assert_overlaps_change_nothing(isa: Isa, is_wave64: bool, expected_opcodes: usize) {
    let mut samples = samples::of_every_form(isa);
    // These tests switch some lanes off, which a transposing load does not allow. It begins as an ordinary load.
    samples.retain(|sample| !sample.first.opcode.name.contains("_load_tr_"));
    let mut tester = OverlapTester::new(is_wave64);
    for mut sample in samples.iter().copied() {
        sample.first = with_separate_operands(sample.first);
        match sample.second {
            // Only 32-lane waves issue pairs.
            Some(_) if is_wave64 => {}
            Some(second) => tester.try_pair(&sample, second),
            None => {
                tester.try_sources_in_destinations(&sample);
                tester.try_sources_in_exec(&sample);
                tester.try_destinations_in_masks(&sample);
            }
        }
    }

    // About 40 failures are shown, spread over all of them.
    let shown: Vec<&String> = tester.failures.iter().step_by(tester.failures.len() / 40 + 1).collect();
    assert!(shown.is_empty(), "{} overlaps change the result, such as {shown:#?}", tester.failures.len());

    let singles = samples.iter().filter(|sample| sample.second.is_none() && can_overlap(sample));
    let missed: Vec<&str> = singles.flat_map(Decoded::names).filter(|name| !tester.covered.contains(name)).collect();
    assert_eq!(missed, [""; 0]);
    assert_eq!(tester.covered.len(), expected_opcodes, "of {} that are implemented", crate::implemented(isa).len());
}

// The opcodes that these counts leave out are stores, branches, waits and the like, which write no register or read
// none of the same file.

#[test]
fn rdna_1() {
    assert_overlaps_change_nothing(Isa::Gfx101, false, 869);
}

#[test]
fn rdna_2_with_32_lanes() {
    assert_overlaps_change_nothing(Isa::Gfx103, false, 817);
}

#[test]
fn rdna_2_with_64_lanes() {
    assert_overlaps_change_nothing(Isa::Gfx103, true, 817);
}

#[test]
fn rdna_3_with_32_lanes() {
    assert_overlaps_change_nothing(Isa::Gfx11, false, 853);
}

#[test]
fn rdna_3_with_64_lanes() {
    assert_overlaps_change_nothing(Isa::Gfx11, true, 836);
}

#[test]
fn rdna_3_5() {
    assert_overlaps_change_nothing(Isa::Gfx115, false, 911);
}

#[test]
fn rdna_4_with_32_lanes() {
    assert_overlaps_change_nothing(Isa::Gfx12, false, 954);
}

#[test]
fn rdna_4_with_64_lanes() {
    assert_overlaps_change_nothing(Isa::Gfx12, true, 937);
}

#[test]
fn cdna_2() {
    assert_overlaps_change_nothing(Isa::Gfx90a, true, 905);
}

#[test]
fn cdna_3() {
    assert_overlaps_change_nothing(Isa::Gfx942, true, 923);
}
