//! Compares our decoder with LLVM's disassembler.

use object::{Object, ObjectSection};
use redroc_tests::Disassembler;

/// LLVM prints these opcodes' immediates as symbols, which we do not, so their numbers are left out.
const SYMBOLIC: [&str; 7] = ["s_waitcnt", "s_delay_alu", "s_sendmsg", "s_getreg", "s_setreg", "s_endpgm", "ds_swizzle"];

/// The words of an instruction's text, with the two spellings' differences taken out.
fn tokens(text: &str) -> Vec<String> {
    let symbolic = SYMBOLIC.iter().any(|start| text.starts_with(start));
    let words = text.split(|c: char| " ,:[]()".contains(c)).filter(|word| !["", "lit"].contains(word));
    let tokens = words.enumerate().filter_map(|(index, word)| {
        let digits = word.trim_start_matches('-');
        let integer =
            digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), |hex| i128::from_str_radix(hex, 16).ok());
        let is_register = word.starts_with(['s', 'v']) && word[1..].parse::<u8>().is_ok();
        match (integer, word.parse::<f32>()) {
            _ if index == 0 => {
                Some(["_dpp", "_e32", "_e64"].iter().fold(word, |word, end| word.trim_end_matches(end)).to_owned())
            }
            _ if symbolic && !is_register => None,
            (Some(value), _) => Some(if digits == word { value } else { -value }.to_string()),
            (None, Ok(value)) => Some(format!("{value:.3}")),
            _ => Some(word.to_owned()),
        }
    });
    let mut tokens: Vec<String> = tokens.collect();
    // LLVM leaves out the immediate of an opcode that has no use for it.
    if tokens.len() == 2 && tokens[1] == "0" {
        tokens.pop();
    }
    tokens
}

/// Checks every instruction of a code object, and returns how many it has.
pub fn check(code: &[u8], lanes: u32) -> usize {
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code).unwrap();
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(file.section_by_name(".text").unwrap().data().unwrap());
    // Our text always has 32-lane masks; the 64-lane disassembler vouches for the lengths.
    let (narrow, actual) = (Disassembler::new("gfx1100", 32), Disassembler::new("gfx1100", lanes));
    let (mut rest, mut count, mut differences) = (&words[..], 0, std::collections::BTreeMap::new());
    while !rest.is_empty() {
        let (length, _) = actual.disassemble(rest).unwrap_or_else(|| panic!("LLVM cannot read {:#010x}", rest[0]));
        let theirs = narrow.disassemble(rest).unwrap().1;
        let ours = redroc_isa::decode(rest).unwrap_or_else(|error| panic!("{theirs}: {error}"));
        if ours.words() != length || tokens(&ours.to_string()) != tokens(&theirs) || !ours.is_executable() {
            differences.insert(tokens(&theirs).remove(0), format!("LLVM: {theirs}\nours: {ours}"));
        }
        (rest, count) = (&rest[length..], count + 1);
    }
    assert!(
        differences.is_empty(),
        "not decoded alike, or not executable:\n{}",
        differences.into_values().collect::<Vec<_>>().join("\n")
    );
    count
}
