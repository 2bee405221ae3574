//! Accounts for every opcode that the emulator implements: it has a test case, or `never_executed.txt` lists it.
//!
//! A *case* tests one opcode on one target, which is an instruction set at one wave size, and a *family* lists related
//! cases. The count comes from those lists, so it needs nothing from the tests that run them, which may be other
//! processes. The harness fails a case that does not execute its opcode and compare the outcome.

use std::collections::BTreeSet;

use redroc_isa::Isa;

use crate::FAMILIES;
use crate::harness::{Cases, Target, implemented};

/// A chosen floor, not derived, on the share of implemented opcodes that have a case. `listed_limit` is stricter.
const LEAST_PERCENT_TESTED: usize = 85;

/// How many opcodes the list has for an instruction set. Lower a number when its list shrinks, and never raise one.
fn listed_limit(isa: Isa) -> usize {
    match isa {
        Isa::Gfx101 | Isa::Gfx103 => 3,
        Isa::Gfx11 | Isa::Gfx115 | Isa::Gfx12 => 2,
        Isa::Gfx90a | Isa::Gfx942 => 2,
    }
}

/// The list's lines, as a processor and an opcode.
fn list() -> Vec<(&'static str, &'static str)> {
    let lines = include_str!("never_executed.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').expect("a line holds a processor and an opcode")).collect()
}

fn listed(processor: &str) -> BTreeSet<&'static str> {
    list().into_iter().filter(|(listed_for, _)| *listed_for == processor).map(|(_, opcode)| opcode).collect()
}

/// The opcodes that have a case at any wave size.
fn tested(isa: Isa) -> BTreeSet<&'static str> {
    let mut opcodes = BTreeSet::new();
    for target in Target::all().filter(|target| target.isa == isa) {
        for &family in FAMILIES {
            opcodes.extend(Cases::of(family, target).opcodes());
        }
    }
    opcodes
}

#[test]
fn the_list_holds_exactly_the_opcodes_without_a_case() {
    let mut errors = Vec::new();
    for (isa, processor) in Isa::ALL {
        let untested = implemented(isa) - &tested(isa);
        let listed = listed(processor);
        for opcode in &untested - &listed {
            errors.push(format!("{processor} {opcode} needs a case"));
        }
        for opcode in &listed - &untested {
            errors.push(format!("{processor} {opcode} is tested or not implemented: remove it from the list"));
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn the_list_only_shrinks() {
    for (isa, processor) in Isa::ALL {
        let length = listed(processor).len();
        assert!(length <= listed_limit(isa), "{processor}: write a case, in place of listing another opcode");
        assert_eq!(length, listed_limit(isa), "{processor}: lower `listed_limit` to the list's length");
    }
}

#[test]
fn the_list_is_sorted_and_names_known_processors() {
    // The strict comparison also rules out a repeated line.
    assert!(list().is_sorted_by(|earlier, later| earlier < later));
    for (processor, _) in list() {
        assert!(Isa::ALL.iter().any(|(_, known)| *known == processor), "unknown processor {processor}");
    }
}

#[test]
fn most_opcodes_of_each_target_are_tested() {
    for (isa, processor) in Isa::ALL {
        let tested = tested(isa).len();
        let implemented = implemented(isa).len();
        println!("{processor}: {tested} of {implemented} implemented opcodes are tested");
        assert!(100 * tested >= LEAST_PERCENT_TESTED * implemented, "{processor} is under {LEAST_PERCENT_TESTED}%");
    }
}
