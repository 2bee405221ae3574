//! Tests that the emulator decodes every opcode that it implements as LLVM does, with operands and modifiers drawn at
//! random.
//!
//! The test walks every opcode number of every instruction format, fills the other bits at random, and compares the
//! text of our decoder with that of LLVM's disassembler. It fails on any difference, and on any implemented opcode that
//! was never compared.
//!
//! Formats have the names of AMD's manuals: SOP is scalar arithmetic, VOP is vector arithmetic, and DS is shared
//! memory. SDWA and DPP add a word, which selects parts of an operand or reads it from another lane.

use std::collections::BTreeMap;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use redroc_targets::{Encodings, Isa};
use redroc_tests::Decoders;

/// An instruction format: the fixed bits of its first word, how many of them lead the word, and its opcode's lowest bit
/// and width.
type Format = (u32, u32, u32, u32);

/// The scalar formats, which all generations share.
const SCALAR: [Format; 5] = [
    // SOP2
    (0x8000_0000, 2, 23, 7),
    // SOPK
    (0xb000_0000, 4, 23, 5),
    // SOP1
    (0xbe80_0000, 9, 8, 8),
    // SOPC
    (0xbf00_0000, 9, 16, 7),
    // SOPP
    (0xbf80_0000, 9, 16, 7),
];
/// VOP2, VOP1 and VOPC, the vector formats of one word.
const SHORT_VECTOR: [Format; 3] = [(0, 1, 25, 6), (0x7e00_0000, 7, 9, 8), (0x7c00_0000, 7, 17, 8)];
/// The other formats that all of RDNA has.
const RDNA: [Format; 3] = [
    // VOP3P
    (0xcc00_0000, 9, 16, 7),
    // VOP3
    (0xd400_0000, 6, 16, 10),
    // DS
    (0xd800_0000, 6, 18, 8),
];
/// VOPD, a pair of operations.
const DUAL_ISSUE: Format = (0xc800_0000, 6, 17, 9);
const RDNA_1: [Format; 5] = [
    // Flat, scratch and global memory
    (0xdc00_0000, 6, 18, 7),
    (0xdc00_4000, 6, 18, 7),
    (0xdc00_8000, 6, 18, 7),
    // Buffer
    (0xe000_0000, 6, 18, 8),
    // Scalar memory
    (0xf400_0000, 6, 18, 8),
];
const RDNA_3: [Format; 4] = [
    DUAL_ISSUE,
    // Flat, scratch and global memory. The two bits that choose among them count as part of the opcode.
    (0xdc00_0000, 7, 16, 9),
    // Buffer
    (0xe000_0000, 6, 18, 8),
    // Scalar memory
    (0xf400_0000, 6, 18, 8),
];
const RDNA_4: [Format; 7] = [
    DUAL_ISSUE,
    // Flat, scratch and global memory. The first has no scalar base, which its field says with `null`.
    (0xec00_007c, 8, 14, 8),
    (0xed00_0000, 8, 14, 8),
    (0xee00_0000, 8, 14, 8),
    // Global memory again, without a scalar base, as cache control must be.
    (0xee00_007c, 8, 14, 8),
    // Buffer
    (0xc400_0000, 6, 14, 8),
    // Scalar memory
    (0xf400_0000, 6, 13, 6),
];
/// CDNA's other formats.
const CDNA: [Format; 7] = [
    // Scalar memory
    (0xc000_0000, 6, 18, 8),
    // VOP3
    (0xd000_0000, 6, 16, 10),
    // DS
    (0xd800_0000, 6, 17, 8),
    // Flat
    (0xdc00_0000, 6, 18, 7),
    // Scratch
    (0xdc00_4000, 6, 18, 7),
    // Global
    (0xdc00_8000, 6, 18, 7),
    // Buffer
    (0xe000_0000, 6, 18, 7),
];

/// For each opcode of a format, the bits of a first word that are fixed, and those that are free.
fn opcodes(&(start, leading, low, width): &Format) -> impl Iterator<Item = (u32, u32)> + use<> {
    // The free bits are all those below the format's leading bits, except the opcode's field.
    (0..1 << width).map(move |code| (start | (code << low), (u32::MAX >> leading) & !(((1 << width) - 1) << low)))
}

/// The fixed and free bits of the first word, for every opcode of every format of `isa`.
fn templates(isa: Isa) -> Vec<(u32, u32)> {
    // The escapes are 249 for SDWA, 250 for DPP over 16 lanes, and 233 for DPP over 8.
    let (own, escapes): (Vec<Format>, &[u32]) = match isa.encodings() {
        Encodings::Cdna => (CDNA.into(), &[249, 250]),
        Encodings::Rdna1 => ([&RDNA[..], &RDNA_1].concat(), &[233, 249, 250]),
        Encodings::Rdna3 => ([&RDNA[..], &RDNA_3].concat(), &[233, 250]),
        Encodings::Rdna4 => ([&RDNA[..], &RDNA_4].concat(), &[233, 250]),
    };
    let short = || SHORT_VECTOR.iter().flat_map(opcodes);
    // These codes for the first source (the low 9 bits) announce a further word: byte selectors or a lane pattern.
    let extended = escapes.iter().flat_map(|escape| short().map(move |(fixed, free)| (fixed | escape, free & !0x1ff)));
    SCALAR.iter().chain(&own).flat_map(opcodes).chain(short()).chain(extended).collect()
}

/// Bits that are each set with a chance of one in 2, 4, 8 or 16: most opcodes want some fields to be zero.
fn sparse_bits(rng: &mut SmallRng) -> u32 {
    // The AND of one to four random words.
    (0..rng.random_range(1..=4)).fold(u32::MAX, |bits, _| bits & rng.random::<u32>())
}

#[test]
fn every_implemented_opcode_decodes_as_llvm_says() {
    let mut report = String::new();
    for (isa, processor) in Isa::ALL {
        let decoders = Decoders::new(processor, isa.default_wave_size());
        // The seed is arbitrary.
        let mut rng = SmallRng::seed_from_u64(1);
        let mut differences = BTreeMap::new();
        // How many times each opcode has decoded as LLVM says.
        let mut agreed: BTreeMap<_, _> = redroc_isa::implemented(isa).into_iter().map(|name| (name, 0)).collect();
        for (fixed, free) in templates(isa) {
            // 40 tries, and up to 1,000 while an implemented opcode that has turned up (`pending`) has no match. Both
            // counts are arbitrary. If they are too low, the test fails with an opcode that was never compared.
            let mut pending = None;
            for attempt in 0..1000 {
                if attempt >= 40 && pending.is_none_or(|name| agreed[name] != 0) {
                    break;
                }

                // Now and then whole fields that are zero, or that stand for a vector register or for none.
                let bytes = u32::from_le_bytes([(); 4].map(|()| if rng.random() { 0xff } else { 0 }));
                // VOP3's three 9-bit sources are vector registers from 0x100 on: all three, two or one. RDNA 4's
                // matrix instructions also need bits 27 and 28. In the memory
                // formats, 0x7c, 0x7d or 0x7f (by generation) at bit 16 means no scalar address.
                let codes =
                    [0, 0, 0, 0x0402_0100, 0x1c02_0100, 0x0002_0100, 0x100, 0x007c_0000, 0x007d_0000, 0x007f_0000];
                let second = sparse_bits(&mut rng) & bytes | codes[rng.random_range(0..codes.len())];
                // The third word is an arbitrary literal, for the instructions that take one, or RDNA 4's address and
                // offset.
                let words = [fixed | free & sparse_bits(&mut rng), second, 0x1234_5678];
                let Some(ours) = redroc_isa::decode(isa, &words).ok().filter(|ours| ours.is_executable()) else {
                    continue;
                };
                pending = pending.into_iter().chain(ours.names()).find(|name| agreed[name] == 0);

                // LLVM prints the half-precision bits of a float constant that a 16-bit integer operation is given.
                let short_integers =
                    ours.names().any(|name| ["_i16", "_u16", "_b16"].iter().any(|end| name.contains(end)));
                if short_integers && [".0", ".1", ".5"].iter().any(|fraction| ours.to_string().contains(fraction)) {
                    continue;
                }

                // LLVM misreads a literal, or a pattern of eight lanes, whose value is an inline constant's code.
                if [second, second >> 8].iter().any(|value| (128..256).contains(value)) {
                    continue;
                }

                // Only the low half of a 16-bit literal counts. A one-word vector format has bit 31 clear, and the
                // source 0xff announces a literal, which is then cut to 16 bits.
                let is_short =
                    words[0] >> 31 == 0 && words[0] & 0x1ff == 0xff && ours.names().any(|name| name.ends_with("16"));
                let words = if is_short { [words[0], second & 0xff00 | 1, 0] } else { words };

                // No assembler sets a bit that means nothing to the opcode, and we print what it would mean to others.
                // So a difference counts only if it stays with those bits cleared.
                let compared = decoders.compare(&words);
                let compare_without_idle_bits = |texts| {
                    decoders
                        .compare(&decoders.without_idle_bits(decoders.without_idle_bits(words)))
                        .unwrap_or(Err(texts))
                };
                // `Ok` if the two decoders agree, their texts if they differ, and `None` if LLVM rejects the words.
                match compared.map(|compared| compared.or_else(compare_without_idle_bits)) {
                    Some(Ok(_)) => ours.names().for_each(|name| *agreed.get_mut(name).unwrap() += 1),
                    Some(Err(texts)) => _ = differences.insert(ours.names().next(), format!("{words:08x?}\n{texts}")),
                    None => {}
                }
            }
        }

        let unseen: Vec<_> = agreed.iter().filter(|(_, count)| **count == 0).map(|(name, _)| name).collect();
        let differences: Vec<_> = differences.into_values().collect();
        if !differences.is_empty() || !unseen.is_empty() {
            report += &format!("{processor}: never compared: {unseen:?}\n{}\n", differences.join("\n"));
        }
    }
    assert!(report.is_empty(), "{report}");
}
