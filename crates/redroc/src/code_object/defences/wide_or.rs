//! Keeps LLVM from miscompiling an `or` of more than 32 bits, such as `x | ~(uint64_t)y`.
//!
//! LLVM splits such an `or` into 32-bit words only after it has selected instructions. If a word of an operand then
//! turns out to be all ones, the pass `si-fold-operands` folds `x | -1` to `x`. No kernel is fast without that pass.
//!
//! Such a word starts as a literal, and is passed on by bitwise instructions. So the values that may have one are
//! followed through the function, and before one reaches a wide `or` it is xored with a zero that LLVM cannot see.

use std::collections::HashSet;

use super::definition;

const WORD_BITS: u32 = 32;
/// The instructions that can make a constant word of ones from a literal.
const SOURCES: [&str; 6] = ["or", "xor", "sub", "select", "bitcast", "insertelement"];
/// The others that can pass one on.
const CARRIERS: [&str; 8] = ["and", "shl", "lshr", "ashr", "sext", "zext", "trunc", "freeze"];

fn tokens(instruction: &str) -> impl Iterator<Item = &str> {
    instruction.split([' ', ',', '<', '>', '(', ')']).filter(|token| !token.is_empty())
}

/// The bits of the widest integer type that an instruction names.
fn width(instruction: &str) -> u32 {
    tokens(instruction).filter_map(|token| token.strip_prefix('i')?.parse().ok()).max().unwrap_or(0)
}

fn has_word_of_ones(literal: i128, bits: u32) -> bool {
    (0..bits.min(i128::BITS) / WORD_BITS).any(|word| (literal >> (word * WORD_BITS)) as u32 == u32::MAX)
}

/// The names of the values that may have a word that is constant and all ones.
fn suspects(function: &str) -> HashSet<&str> {
    let mut suspects = HashSet::new();
    // The order of the blocks is not that in which they run, so this repeats until it finds no more.
    loop {
        let found = suspects.len();
        for (name, instruction) in function.lines().filter_map(definition) {
            let opcode = tokens(instruction).next().unwrap_or_default();
            if !SOURCES.contains(&opcode) && !CARRIERS.contains(&opcode) {
                continue;
            }
            let mut literals = tokens(instruction).filter_map(|token| token.parse::<i128>().ok());
            let mut operands = tokens(instruction).filter_map(|token| token.strip_prefix('%'));
            // A sign bit that is set becomes a word of ones once it is extended.
            let makes_ones = |literal| has_word_of_ones(literal, width(instruction)) || (opcode == "or" && literal < 0);
            let is_source = SOURCES.contains(&opcode) && literals.any(makes_ones);
            if is_source || operands.any(|operand| suspects.contains(operand)) {
                suspects.insert(name);
            }
        }
        if suspects.len() == found {
            return suspects;
        }
    }
}

/// The text of one function, with no constant word of ones left in the operands of its wide `or`s.
pub(super) fn hide_ones(function: &str) -> String {
    let suspects = suspects(function);
    let mut text = String::new();
    for line in function.lines() {
        let is_wide_or = |&(_, instruction): &(&str, &str)| {
            instruction.starts_with("or ") && !instruction.contains('<') && width(instruction) > WORD_BITS
        };
        let Some((name, instruction)) = definition(line).filter(is_wide_or) else {
            text.extend([line, "\n"]);
            continue;
        };
        let bits = width(instruction);
        let mut words: Vec<String> = instruction.split(' ').map(String::from).collect();
        for (index, word) in words.iter_mut().enumerate() {
            let operand = word.trim_end_matches(',');
            if operand.strip_prefix('%').is_some_and(|operand| suspects.contains(operand)) {
                let hidden = format!("%hidden.{name}.{index}");
                text +=
                    &format!("  {hidden}.word = call i32 asm \"s_mov_b32 $0, 0\", \"=s\"() nounwind memory(none)\n");
                text += &format!("  {hidden}.zero = sext i32 {hidden}.word to i{bits}\n");
                text += &format!("  {hidden} = xor i{bits} {operand}, {hidden}.zero\n");
                *word = word.replace(operand, &hidden);
            }
        }
        text += &format!("  %{name} = {}\n", words.join(" "));
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_operand_that_may_have_a_word_of_ones_is_hidden() {
        let function = "  %9 = or disjoint i64 %1, %4, !dbg !7
  %2 = xor i64 %0, -4294967296
  %4 = lshr i64 %2, 32
  %5 = xor i64 %0, 255
  %6 = or i64 %5, %1
  %7 = trunc i64 %4 to i32
  %8 = or i32 %7, %7
";
        let hidden = super::hide_ones(function);
        assert!(hidden.contains("%hidden.9.4 = xor i64 %4, %hidden.9.4.zero\n"), "{hidden}");
        assert!(hidden.contains("%9 = or disjoint i64 %1, %hidden.9.4, !dbg !7\n"), "{hidden}");
        assert!(hidden.ends_with(function.split_once('\n').unwrap().1), "{hidden}");
    }
}
