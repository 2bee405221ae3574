//! Compares the emulator's instruction decoder, `redroc-isa`, with LLVM's disassembler.
//!
//! The two agree on an instruction if they give it the same length and the same text. They spell some things
//! differently, so both texts are first reduced to [`tokens`].

use redroc_targets::{Isa, Target};

use crate::Disassembler;

/// LLVM prints these opcodes' immediates as symbols, which we do not, so their numbers are left out. So are those of
/// prefetches, which do nothing here.
const SYMBOLIC: [&str; 13] = [
    "s_prefetch",
    "s_buffer_prefetch",
    "s_wait_alu",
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

/// What LLVM appends to a mnemonic to name the instruction's encoding.
const ENCODING_SUFFIXES: [&str; 4] = ["_dpp", "_sdwa", "_e32", "_e64"];

/// The mnemonic and operands of an instruction's text, in a form that is the same for both decoders.
fn tokens(text: &str) -> Vec<String> {
    let has_symbolic_immediates = SYMBOLIC.iter().any(|prefix| text.starts_with(prefix));
    // A zero offset, the `.l` of a register's low half and the `lit(…)` around a literal are only spelling.
    let text = text.replace("offset:0x0", "").replace(".l", "");
    // LLVM closes the bars of a selection's `|source|` too late, after the mask.
    let text = text.replace(", vcc_lo|", "|, vcc_lo");
    let mut pieces = text.split(|c: char| " ,:[]()".contains(c)).filter(|piece| !["", "lit"].contains(piece));

    let Some(mut mnemonic) = pieces.next() else { return Vec::new() };
    for suffix in ENCODING_SUFFIXES {
        mnemonic = mnemonic.trim_end_matches(suffix);
    }
    let operands = pieces.filter(|piece| !has_symbolic_immediates || is_register(piece));
    let mut tokens = vec![mnemonic.to_owned()];
    tokens.extend(operands.map(canonical_operand));

    // LLVM leaves out the immediate of an opcode that has no use for it.
    if tokens.len() == 2 && tokens[1] == "0" {
        tokens.pop();
    }
    tokens
}

/// Whether an operand is one scalar or vector register, such as `s4` or `v17`.
fn is_register(operand: &str) -> bool {
    operand.starts_with(['s', 'v']) && operand[1..].parse::<u8>().is_ok()
}

/// Writes an integer in decimal and a float with three decimals. Any other operand stays as it is.
fn canonical_operand(operand: &str) -> String {
    let digits = operand.trim_start_matches('-');
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => i128::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    if let Ok(magnitude) = magnitude {
        let value = if operand.starts_with('-') { -magnitude } else { magnitude };
        value.to_string()
    } else if let Ok(value) = operand.parse::<f32>() {
        format!("{value:.3}")
    } else {
        operand.to_owned()
    }
}

/// Our decoder and LLVM's, for one processor and wave size.
pub struct Decoders {
    isa: Isa,
    /// Gives the text to compare. On RDNA it has 32 lanes whatever the wave size, since our text always shows 32-lane
    /// masks there.
    for_text: Disassembler,
    /// Gives the length to compare. It has the actual wave size.
    for_length: Disassembler,
}

impl Decoders {
    /// Decoders for any processor that the emulator has, such as `gfx1100`, with waves of `lanes` lanes.
    pub fn new(processor: &str, lanes: u32) -> Self {
        let isa = Target::named(processor).unwrap_or_else(|| panic!("the emulator has no {processor}")).isa;
        let for_text = Disassembler::new(processor, isa.default_wave_size());
        Self { isa, for_text, for_length: Disassembler::new(processor, lanes) }
    }

    /// Compares the first instruction. Gives `Some(Ok(length))`, in 32-bit words, if the two agree, `Some(Err(texts))`
    /// with both texts if they differ, and `None` if LLVM rejects the instruction.
    pub fn compare(&self, words: &[u32]) -> Option<Result<usize, String>> {
        let (length, _) = self.for_length.disassemble(words)?;
        let (_, theirs) = self.for_text.disassemble(words)?;
        // LLVM prints some invalid instructions, with a remark.
        if theirs.contains("/*") || theirs.contains("Warning") {
            return None;
        }

        Some(match redroc_isa::decode(self.isa, words) {
            Ok(ours) if ours.words() == length && tokens(&ours.to_string()) == tokens(&theirs) => Ok(length),
            Ok(ours) => Err(format!("LLVM: {theirs}\nours: {ours}")),
            Err(error) => Err(format!("LLVM: {theirs}\nours: {error}")),
        })
    }

    /// Clears the bits of an instruction's first two words that make no difference to LLVM.
    pub fn without_idle_bits(&self, mut words: [u32; 3]) -> [u32; 3] {
        let meaning = |words: &[u32]| self.for_text.disassemble(words).map(|(length, text)| (length, tokens(&text)));
        let opcode_names =
            |words: &[u32]| redroc_isa::decode(self.isa, words).ok().map(|ours| Vec::from_iter(ours.names()));
        let wanted = meaning(&words);

        for index in 0..2 {
            for bit in 0..u32::BITS {
                let mut cleared = words;
                cleared[index] &= !(1 << bit);
                // Clearing a bit may turn the words into another opcode, and some that the emulator has no use for
                // crash LLVM. So LLVM is asked only if our decoder still finds the same one.
                let keeps_opcode = cleared != words && opcode_names(&cleared) == opcode_names(&words);
                if keeps_opcode && meaning(&cleared) == wanted {
                    words = cleared;
                }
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

            words = &words[length..];
            count += 1;
        }
        count
    }
}
