//! Edits the text of one function in LLVM IR, to keep LLVM from miscompiling an `or` of more than 32 bits, such as
//! `x | ~(uint64_t)y`.
//!
//! LLVM splits such an `or` into 32-bit words only after it has selected instructions. If a word of an operand then
//! turns out to be all ones, the pass `si-fold-operands` folds `x | -1` to `x`. No kernel is fast without that pass.
//!
//! Such a word starts as a literal, and is passed on by bitwise instructions. So the values that may have one, the
//! *suspects*, are followed through the function, and before one reaches a wide `or` it is xored with a zero that LLVM
//! cannot see.

use std::collections::HashSet;

use super::definition;

const WORD_BITS: u32 = 32;
/// The instructions that can make a constant word of ones from a literal.
const SOURCES: [&str; 6] = ["or", "xor", "sub", "select", "bitcast", "insertelement"];
/// The other instructions that can pass such a word on.
const CARRIERS: [&str; 8] = ["and", "shl", "lshr", "ashr", "sext", "zext", "trunc", "freeze"];

/// The opcode, types, operands and literals of an instruction.
fn tokens(instruction: &str) -> impl Iterator<Item = &str> {
    instruction.split([' ', ',', '<', '>', '(', ')']).filter(|token| !token.is_empty())
}

/// The bits of the widest integer type that an instruction names.
fn width(instruction: &str) -> u32 {
    tokens(instruction).filter_map(|token| token.strip_prefix('i')?.parse().ok()).max().unwrap_or(0)
}

/// Whether any 32-bit word of a literal with this many bits is all ones.
fn has_word_of_ones(literal: i128, bits: u32) -> bool {
    let word_count = bits.min(i128::BITS) / WORD_BITS;
    (0..word_count).any(|word| (literal >> (word * WORD_BITS)) as u32 == u32::MAX)
}

/// Whether an instruction's result may have a constant word of ones, given the values that are known to.
fn may_give_ones(instruction: &str, suspects: &HashSet<&str>) -> bool {
    let opcode = tokens(instruction).next().unwrap_or_default();
    let is_source = SOURCES.contains(&opcode);
    if !is_source && !CARRIERS.contains(&opcode) {
        return false;
    }

    let makes_ones = |literal: i128| {
        // A sign bit that is set becomes a word of ones once it is extended.
        let sets_sign_bit = opcode == "or" && literal < 0;
        sets_sign_bit || has_word_of_ones(literal, width(instruction))
    };
    let mut literals = tokens(instruction).filter_map(|token| token.parse().ok());
    if is_source && literals.any(makes_ones) {
        return true;
    }

    let mut operands = tokens(instruction).filter_map(|token| token.strip_prefix('%'));
    operands.any(|operand| suspects.contains(operand))
}

/// The names of the values that may have a word that is constant and all ones.
fn suspects(function: &str) -> HashSet<&str> {
    let mut suspects = HashSet::new();
    // The order of the blocks is not that in which they run, so this repeats until it finds no more.
    loop {
        let count_before = suspects.len();
        // `definition` splits a line `%name = instruction` into the name and the instruction.
        for (name, instruction) in function.lines().filter_map(definition) {
            if may_give_ones(instruction, &suspects) {
                suspects.insert(name);
            }
        }
        if suspects.len() == count_before {
            return suspects;
        }
    }
}

/// Whether an instruction is an `or` of integers, not vectors, with more than one word.
fn is_wide_or(instruction: &str) -> bool {
    instruction.starts_with("or ") && !instruction.contains('<') && width(instruction) > WORD_BITS
}

/// Instructions that define `hidden` as equal to `operand`. The zero comes from inline assembly, so LLVM cannot tell.
fn opaque_copy(hidden: &str, operand: &str, bits: u32) -> String {
    // The assembly moves 0 into a scalar register (`=s`). That word is widened, and xored with the operand.
    let mut text = format!("  {hidden}.word = call i32 asm \"s_mov_b32 $0, 0\", \"=s\"() nounwind memory(none)\n");
    text += &format!("  {hidden}.zero = sext i32 {hidden}.word to i{bits}\n");
    text += &format!("  {hidden} = xor i{bits} {operand}, {hidden}.zero\n");
    text
}

/// The wide `or` that defines `name`, with an [`opaque_copy`] in place of each operand that is a suspect.
fn hide_operands(name: &str, instruction: &str, suspects: &HashSet<&str>) -> String {
    let mut text = String::new();
    let mut parts: Vec<String> = instruction.split(' ').map(String::from).collect();
    for (index, part) in parts.iter_mut().enumerate() {
        let operand = part.trim_end_matches(',');
        if operand.strip_prefix('%').is_some_and(|operand| suspects.contains(operand)) {
            let hidden = format!("%hidden.{name}.{index}");
            text += &opaque_copy(&hidden, operand, width(instruction));
            *part = part.replace(operand, &hidden);
        }
    }
    text + &format!("  %{name} = {}\n", parts.join(" "))
}

/// The text of one function, with no constant word of ones left in the operands of its wide `or`s.
pub(super) fn hide_ones(function: &str) -> String {
    let suspects = suspects(function);
    let mut text = String::new();
    for line in function.lines() {
        match definition(line) {
            Some((name, instruction)) if is_wide_or(instruction) => {
                text += &hide_operands(name, instruction, &suspects)
            }
            _ => text.extend([line, "\n"]),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_operand_that_may_have_a_word_of_ones_is_hidden() {
        // The literal of %2 has a high word of ones, so %2, %4 and %7 are suspects. The literal of %5 has no such word.
        // Only %9, which comes before its operand's definition, must change: %6 has no suspect, and %8 is not wide.
        let function = "  %9 = or disjoint i64 %1, %4, !dbg !7
  %2 = xor i64 %0, -4294967296
  %4 = lshr i64 %2, 32
  %5 = xor i64 %0, 255
  %6 = or i64 %5, %1
  %7 = trunc i64 %4 to i32
  %8 = or i32 %7, %7
";
        let hidden = super::hide_ones(function);
        // The copy is named after the `or`, 9, and the operand's place among the instruction's words, 4.
        assert!(hidden.contains("%hidden.9.4 = xor i64 %4, %hidden.9.4.zero\n"), "{hidden}");
        assert!(hidden.contains("%9 = or disjoint i64 %1, %hidden.9.4, !dbg !7\n"), "{hidden}");
        assert!(hidden.ends_with(function.split_once('\n').unwrap().1), "{hidden}");
    }
}
