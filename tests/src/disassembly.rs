//! Compares our decoder with LLVM's disassembler.

use redroc_isa::Isa;

use crate::Disassembler;

/// LLVM prints these opcodes' immediates as symbols, which we do not, so their numbers are left out.
const SYMBOLIC: [&str; 10] = [
    "s_version",
    "s_set_gpr_idx",
    "s_atc_probe",
    "s_waitcnt",
    "s_delay_alu",
    "s_sendmsg",
    "s_getreg",
    "s_setreg",
    "s_endpgm",
    "ds_swizzle",
];

/// The words of an instruction's text, with the two spellings' differences taken out.
fn tokens(text: &str) -> Vec<String> {
    let symbolic = SYMBOLIC.iter().any(|start| text.starts_with(start));
    let text = text.replace("offset:0x0", "").replace(".l", "");
    let words = text.split(|c: char| " ,:[]()".contains(c)).filter(|word| !["", "lit"].contains(word));
    let tokens = words.enumerate().filter_map(|(index, word)| {
        let digits = word.trim_start_matches('-');
        let integer =
            digits.strip_prefix("0x").map_or_else(|| digits.parse().ok(), |hex| i128::from_str_radix(hex, 16).ok());
        let is_register = word.starts_with(['s', 'v']) && word[1..].parse::<u8>().is_ok();
        match (integer, word.parse::<f32>()) {
            _ if index == 0 => Some(
                ["_dpp", "_sdwa", "_e32", "_e64"].iter().fold(word, |word, end| word.trim_end_matches(end)).to_owned(),
            ),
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

/// Our decoder and LLVM's, for one processor and wave size.
pub struct Decoders {
    isa: Isa,
    /// Our text for RDNA always has 32-lane masks; the disassembler for the actual size vouches for the lengths.
    narrow: Disassembler,
    actual: Disassembler,
}

impl Decoders {
    /// For any processor that the emulator has.
    pub fn new(processor: &str, lanes: u32) -> Self {
        let isa = Isa::ALL.into_iter().find(|known| known.1 == processor).map_or(Isa::Gfx11, |known| known.0);
        let narrow = Disassembler::new(processor, if isa.is_cdna() { 64 } else { 32 });
        Self { isa, narrow, actual: Disassembler::new(processor, lanes) }
    }

    /// The first instruction's length in words if the two agree on it, or else both texts. `None` if LLVM rejects it.
    pub fn compare(&self, words: &[u32]) -> Option<Result<usize, String>> {
        let (length, _) = self.actual.disassemble(words)?;
        let (_, theirs) =
            self.narrow.disassemble(words).filter(|(_, text)| !text.contains("/*") && !text.contains("Warning"))?;
        Some(match redroc_isa::decode(self.isa, words) {
            Ok(ours) if ours.words() == length && tokens(&ours.to_string()) == tokens(&theirs) => Ok(length),
            Ok(ours) => Err(format!("LLVM: {theirs}\nours: {ours}")),
            Err(error) => Err(format!("LLVM: {theirs}\nours: {error}")),
        })
    }

    /// Clears the bits of an instruction's first two words that make no difference to LLVM.
    pub fn without_idle_bits(&self, mut words: [u32; 3]) -> [u32; 3] {
        let meaning = |words: &[u32]| self.narrow.disassemble(words).map(|(length, text)| (length, tokens(&text)));
        // Other opcodes are not asked about, since some that take no part in computing crash LLVM.
        let names = |words: &[u32]| redroc_isa::decode(self.isa, words).ok().map(|ours| Vec::from_iter(ours.names()));
        let wanted = meaning(&words);
        for (word, bit) in (0..2).flat_map(|word| (0..32).map(move |bit| (word, 1 << bit))) {
            let mut fewer = words;
            fewer[word] &= !bit;
            if fewer != words && names(&fewer) == names(&words) && meaning(&fewer) == wanted {
                words = fewer;
            }
        }
        words
    }

    /// Asserts that every instruction decodes alike and can be executed, and returns how many there are.
    pub fn check_all(&self, mut words: &[u32]) -> usize {
        let mut count = 0;
        while !words.is_empty() {
            let compared = self.compare(words).unwrap_or_else(|| panic!("LLVM cannot read {:#010x}", words[0]));
            let length = compared.unwrap_or_else(|texts| panic!("not decoded alike:\n{texts}"));
            let decoded = redroc_isa::decode(self.isa, words).unwrap();
            assert!(decoded.is_executable(), "not executable: {decoded}");
            (words, count) = (&words[length..], count + 1);
        }
        count
    }
}
