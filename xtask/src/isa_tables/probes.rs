//! Encodes each AMD GPU opcode with telltale register numbers, so that the emulator's opcode tables can be derived from
//! LLVM's disassembly.
//!
//! LLVM rejects an instruction whose unused fields are not zero, or whose operands are of the wrong kind, and which
//! fields an opcode uses is the very thing to be found. So a [`Format`] gives several *probes* (trial encodings) for an
//! opcode, with the most operands first, and the first that LLVM accepts counts.
//!
//! In each probe, the hexadecimal constant holds the bits that select the encoding, and any flags that must be set. The
//! shifts put the fields where the chapter on microcode formats in AMD's manual has them. A field that holds an aligned
//! register's number without its low bits gets that number divided by 2 or 4.

// The register number that goes in each field. Each differs, so that LLVM's text shows which field an operand is from.
// They are aligned for the widest operands.
pub(super) const DST: u32 = 16;
pub(super) const SRC: [u32; 3] = [32, 48, 64];
pub(super) const CARRY: u32 = 8;

/// The word that stands where an opcode may take a literal.
pub(super) const LITERAL: u32 = 0x7654;
/// An arbitrary value for the fields that hold a constant.
const IMMEDIATE: u32 = 3;
/// Added to a number in a 9-bit source field, it names a vector register.
const VGPR: u32 = 256;
/// The scalar register numbers of `exec_lo`, and of `null` in RDNA 1 and 2 and in later generations.
const EXEC: u32 = 126;
const GFX10_NULL: u32 = 125;
const NULL: u32 = 124;

/// The first two words of an instruction.
pub(super) type Probe = [u32; 2];

/// An instruction encoding.
pub(super) struct Format {
    /// The variant of `redroc-isa`'s `Format`. `Sop` is scalar arithmetic, `Vop` vector arithmetic, `Smem` scalar
    /// memory, and `Ds` shared memory.
    pub name: &'static str,
    /// How many opcodes to try, from zero. It must cover every opcode that the format has. `Sop2`, `Sopk` and `Vop2`
    /// stop short of their field's range, since the higher values select other formats.
    pub opcodes: u32,
    /// The probes of an opcode, to be tried in turn.
    pub probes: fn(u32) -> Vec<Probe>,
    /// The word that follows each probe.
    pub third_word: u32,
}

const fn format(name: &'static str, opcodes: u32, probes: fn(u32) -> Vec<Probe>) -> Format {
    Format { name, opcodes, probes, third_word: LITERAL }
}

/// A format of RDNA 4's whose third word starts with the vector address.
const fn three_word_format(name: &'static str, opcodes: u32, probes: fn(u32) -> Vec<Probe>) -> Format {
    Format { name, opcodes, probes, third_word: SRC[0] }
}

/// The formats whose fields lie in the same places in every generation.
pub(super) const COMMON: &[Format] = &[
    format("Sop2", 0x60, |op| vec![[0x8000_0000 | (op << 23) | (DST << 16) | (SRC[1] << 8) | SRC[0], LITERAL]]),
    format("Sopk", 0x1d, |op| [DST, 0].map(|dst| [0xb000_0000 | (op << 23) | (dst << 16) | IMMEDIATE, LITERAL]).into()),
    format("Sop1", 0x100, |op| {
        subsets([DST, SRC[0]]).map(|[dst, src0]| [0xbe80_0000 | (dst << 16) | (op << 8) | src0, 0]).collect()
    }),
    format("Sopc", 0x80, |op| [SRC[1], 1].map(|src1| [0xbf00_0000 | (op << 16) | (src1 << 8) | SRC[0], 0]).into()),
    format("Sopp", 0x80, |op| [IMMEDIATE, 0].map(|immediate| [0xbf80_0000 | (op << 16) | immediate, 0]).into()),
    format("Vop1", 0x80, |op| {
        subsets([DST, VGPR | SRC[0]]).map(|[dst, src0]| [0x7e00_0000 | (dst << 17) | (op << 9) | src0, 0]).collect()
    }),
    format("Vop2", 0x3e, |op| vec![[(op << 25) | (DST << 17) | (SRC[1] << 9) | VGPR | SRC[0], LITERAL]]),
    format("Vopc", 0x100, |op| vec![[0x7c00_0000 | (op << 17) | (SRC[1] << 9) | VGPR | SRC[0], 0]]),
];

/// The other formats of CDNA 2 and 3.
pub(super) const GFX9: &[Format] = &[
    format("Smem", 0x100, |op| scalar_memory(0xc000_0000 | (op << 18), SRC[1])),
    format("Vop3", 0x380, |op| vop3(0xd000_0000 | (op << 16))),
    format("Vop3p", 0x80, |op| vop3p(0xd380_0000 | (op << 16))),
    format("Ds", 0x100, |op| shared_memory(0xd800_0000 | (op << 17))),
    format("Flat", 0x80, |op| flat(0xdc01_0000 | (op << 18), 0)),
    format("Scratch", 0x80, |op| flat(0xdc01_4000 | (op << 18), SRC[2])),
    format("Global", 0x80, |op| flat(0xdc01_8000 | (op << 18), SRC[2])),
    format("Buffer", 0x80, |op| {
        const OFFEN: u32 = 1 << 12;
        buffer(0xe000_0000 | (op << 18), [OFFEN, 0])
    }),
];

const RDNA_VOP3: Format = format("Vop3", 0x400, |op| vop3(0xd400_0000 | (op << 16)));
const RDNA_VOP3P: Format = format("Vop3p", 0x80, |op| vop3p(0xcc00_0000 | (op << 16)));
const RDNA_DS: Format = format("Ds", 0x100, |op| shared_memory(0xd800_0000 | (op << 18)));
/// The pair's first instruction is a move to `v1`, and the second is probed.
const RDNA_VOPD: Format = format("Vopd", 0x20, |op| {
    let first = 0xca00_0000 | (op << 17);
    [SRC[1], 0].map(|src1| [first, (1 << 24) | ((DST / 2) << 17) | (src1 << 9) | VGPR | SRC[0]]).into()
});

/// The other formats of RDNA 1 and 2.
pub(super) const GFX10: &[Format] = &[
    format("Smem", 0x100, |op| scalar_memory(0xf400_0000 | (op << 18), SRC[1] << 25)),
    RDNA_VOP3,
    RDNA_VOP3P,
    RDNA_DS,
    format("Flat", 0x80, |op| flat(0xdc01_0000 | (op << 18), GFX10_NULL)),
    format("Scratch", 0x80, |op| flat(0xdc01_4000 | (op << 18), SRC[2])),
    format("Global", 0x80, |op| flat(0xdc01_8000 | (op << 18), SRC[2])),
    format("Buffer", 0x100, |op| {
        const OFFEN: u32 = 1 << 12;
        buffer(0xe000_0000 | (op << 18), [OFFEN, 0])
    }),
];

/// The other formats of RDNA 3 and 3.5.
pub(super) const GFX11: &[Format] = &[
    format("Smem", 0x22, |op| vec![[0xf400_0000 | (op << 18) | (DST << 6) | (SRC[0] >> 1), SRC[1] << 25]]),
    RDNA_VOP3,
    RDNA_VOP3P,
    RDNA_VOPD,
    RDNA_DS,
    format("Flat", 0x80, |op| flat(0xdc00_4000 | (op << 18), NULL)),
    // The bit above the scalar base asks for a vector address too.
    format("Scratch", 0x80, |op| flat(0xdc01_4000 | (op << 18), 0x80 | SRC[2])),
    format("Global", 0x80, |op| flat(0xdc02_4000 | (op << 18), SRC[2])),
    format("Buffer", 0x100, |op| {
        const OFFEN: u32 = 1 << 22;
        buffer(0xe000_0000 | (op << 18), [0, OFFEN])
    }),
];

/// The other formats of RDNA 4.
pub(super) const GFX12: &[Format] = &[
    format("Smem", 0x40, |op| {
        // Opcodes 0x22 and 0x23 probe the address translation cache, which no kernel does.
        if matches!(op, 0x22 | 0x23) { Vec::new() } else { scalar_memory(0xf400_0000 | (op << 13), SRC[1] << 25) }
    }),
    RDNA_VOP3,
    RDNA_VOP3P,
    RDNA_VOPD,
    RDNA_DS,
    three_word_format("Flat", 0x100, |op| three_word_flat(0xec00_0000 | (op << 14), NULL, 0)),
    // Bit 17 asks for a vector address beside the scalar base.
    three_word_format("Scratch", 0x100, |op| three_word_flat(0xed00_0000 | (op << 14), SRC[2], 1 << 17)),
    three_word_format("Global", 0x100, |op| three_word_flat(0xee00_0000 | (op << 14), SRC[2], 0)),
    // The opcodes from 0x80 on are those of typed buffers.
    three_word_format("Buffer", 0x80, |op| {
        const OFFEN: u32 = 1 << 30;
        vec![[0xc400_0000 | (op << 14) | SRC[1], OFFEN | (SRC[2] << 9) | DST]]
    }),
];

// In the functions below, `start` is the first word with only the encoding and the opcode filled in.

/// `offset` is the second word, with the register that holds an offset.
fn scalar_memory(start: u32, offset: u32) -> Vec<Probe> {
    let dst = DST << 6;
    let base = SRC[0] >> 1;
    vec![[start | dst | base, offset], [start | base, offset], [start | dst, 0], [start, 0]]
}

/// Like [`flat`], for RDNA 4. The second probe is for cache control, which has no scalar base.
fn three_word_flat(start: u32, scalar_base: u32, flags: u32) -> Vec<Probe> {
    const RETURNS_OLD_VALUE: u32 = 1 << 20;
    vec![[start | scalar_base, flags | RETURNS_OLD_VALUE | (SRC[1] << 23) | DST], [start | NULL, 0]]
}

fn vop3(start: u32) -> Vec<Probe> {
    // The carry field shares its bits with modifiers, which `slots` passes over. RDNA's `v_cmpx` must name `exec`.
    let mut probes = Vec::new();
    for destinations in [(CARRY << 8) | DST, DST, EXEC, 0] {
        probes.extend(source_words().into_iter().map(|sources| [start | destinations, sources]));
    }
    probes
}

/// Tries each choice of sources with all of `op_sel_hi` set, and then with none of it. That field chooses the halves of
/// packed sources.
fn vop3p(start: u32) -> Vec<Probe> {
    const OP_SEL_HI: Probe = [1 << 14, 0b11 << 27];
    let mut probes = Vec::new();
    for sources in source_words() {
        probes.push([start | DST | OP_SEL_HI[0], sources | OP_SEL_HI[1]]);
        probes.push([start | DST, sources]);
    }
    probes
}

/// Second words for VOP3 and VOP3P: from three sources down to none, each with ever fewer in vector registers.
fn source_words() -> Vec<u32> {
    let mut words = Vec::new();
    for sources in (0..=3).rev() {
        for vector_sources in (0..=3).rev() {
            let field = |index: usize| if index < vector_sources { VGPR | SRC[index] } else { SRC[index] };
            // Each source has a 9-bit field.
            words.push((0..sources).map(|index| field(index) << (9 * index)).sum());
        }
    }
    words
}

fn shared_memory(start: u32) -> Vec<Probe> {
    subsets([SRC[0], SRC[1], SRC[2], DST])
        .map(|[address, data, second_data, dst]| [start, (dst << 24) | (second_data << 16) | (data << 8) | address])
        .collect()
}

/// For flat, scratch and global instructions. Here `start` also has `glc` set, the bit that makes an atomic return the
/// old value, so that atomics show their result.
fn flat(start: u32, scalar_base: u32) -> Vec<Probe> {
    vec![[start, (DST << 24) | (scalar_base << 16) | (SRC[1] << 8) | SRC[0]]]
}

/// Tries all operands, without `glc` and with it, and then none. `offen` is the bit that asks for a vector address.
fn buffer(start: u32, offen: Probe) -> Vec<Probe> {
    const GLC: u32 = 1 << 14;
    let first = start | offen[0];
    let second = (SRC[1] << 24) | ((SRC[2] / 4) << 16) | (DST << 8) | SRC[0] | offen[1];
    vec![[first, second], [first | GLC, second], [start, 0]]
}

/// The fields with every choice of them zeroed, those with the fewest zeros first.
fn subsets<const N: usize>(fields: [u32; N]) -> impl Iterator<Item = [u32; N]> {
    // A mask has a bit for each field, which is set if the field keeps its value.
    let mut masks: Vec<u32> = (0..1 << N).collect();
    masks.sort_by_key(|mask| mask.count_zeros());
    masks.into_iter().map(move |mask| std::array::from_fn(|index| fields[index] * ((mask >> index) & 1)))
}
