//! `cargo xtask isa-tables`: asks LLVM's disassembler what each opcode is.
//!
//! Every opcode of every format is encoded with a different register number in each field. The
//! numbers that come back in the text tell which fields the opcode uses, in what order and how wide.

use std::fmt::Write;

use anyhow::{Result, bail};
use redroc_tests::Disassembler;

use crate::shell;

const DST: u32 = 16;
const SRC: [u32; 3] = [32, 48, 64];
const CARRY: u32 = 8;
const LITERAL: u32 = 0x7654;
const IMMEDIATE: u32 = 3;
const VGPR: u32 = 256;

/// A format's name, its number of opcodes, and encodings of an opcode to try in turn.
type Format = (&'static str, u32, fn(u32) -> Vec<[u32; 2]>);

/// The formats whose fields lie in the same places in every generation.
const COMMON: &[Format] = &[
    ("Sop2", 0x60, |op| vec![[0x8000_0000 | op << 23 | DST << 16 | SRC[1] << 8 | SRC[0], 0]]),
    ("Sopk", 0x1d, |op| [DST, 0].map(|dst| [0xb000_0000 | op << 23 | dst << 16 | IMMEDIATE, LITERAL]).into()),
    ("Sop1", 0x100, |op| subsets([DST, SRC[0]]).map(|[dst, a]| [0xbe80_0000 | dst << 16 | op << 8 | a, 0]).collect()),
    ("Sopc", 0x80, |op| [SRC[1], 1].map(|b| [0xbf00_0000 | op << 16 | b << 8 | SRC[0], 0]).into()),
    ("Sopp", 0x80, |op| [IMMEDIATE, 0].map(|immediate| [0xbf80_0000 | op << 16 | immediate, 0]).into()),
    ("Vop1", 0x80, |op| {
        subsets([DST, VGPR | SRC[0]]).map(|[dst, a]| [0x7e00_0000 | dst << 17 | op << 9 | a, 0]).collect()
    }),
    ("Vop2", 0x3e, |op| vec![[op << 25 | DST << 17 | SRC[1] << 9 | VGPR | SRC[0], LITERAL]]),
    ("Vopc", 0x100, |op| vec![[0x7c00_0000 | op << 17 | SRC[1] << 9 | VGPR | SRC[0], 0]]),
];

const GFX9: &[Format] = &[
    ("Smem", 0x100, |op| {
        let fields = [(DST << 6 | SRC[0] >> 1, SRC[1]), (SRC[0] >> 1, SRC[1]), (DST << 6, 0), (0, 0)];
        fields.map(|(first, second)| [0xc000_0000 | op << 18 | first, second]).into()
    }),
    ("Vop3", 0x380, |op| long_vector(0xd000_0000 | op << 16)),
    ("Vop3p", 0x80, |op| packed(0xd380_4000 | op << 16)),
    ("Ds", 0x100, |op| shared(0xd800_0000 | op << 17)),
    ("Flat", 0x80, |op| flat(0xdc01_0000 | op << 18, 0)),
    ("Scratch", 0x80, |op| flat(0xdc01_4000 | op << 18, SRC[2])),
    ("Global", 0x80, |op| flat(0xdc01_8000 | op << 18, SRC[2])),
    ("Buffer", 0x80, |op| {
        let fields = SRC[1] << 24 | SRC[2] >> 2 << 16 | DST << 8 | SRC[0];
        vec![[0xe000_1000 | op << 18, fields], [0xe000_5000 | op << 18, fields], [0xe000_0000 | op << 18, 0]]
    }),
];

const GFX11: &[Format] = &[
    ("Smem", 0x22, |op| vec![[0xf400_0000 | op << 18 | DST << 6 | SRC[0] >> 1, SRC[1] << 25]]),
    ("Vop3", 0x400, |op| long_vector(0xd400_0000 | op << 16)),
    ("Vop3p", 0x80, |op| packed(0xcc00_4000 | op << 16)),
    ("Vopd", 0x20, |op| {
        [SRC[1], 0].map(|b| [0xca00_0000 | op << 17, 1 << 24 | DST >> 1 << 17 | b << 9 | VGPR | SRC[0]]).into()
    }),
    ("Ds", 0x100, |op| shared(0xd800_0000 | op << 18)),
    ("Flat", 0x80, |op| flat(0xdc00_4000 | op << 18, 124)),
    ("Scratch", 0x80, |op| flat(0xdc01_4000 | op << 18, 0x80 | SRC[2])),
    ("Global", 0x80, |op| flat(0xdc02_4000 | op << 18, SRC[2])),
    ("Buffer", 0x100, |op| {
        let fields = SRC[1] << 24 | 1 << 22 | SRC[2] >> 2 << 16 | DST << 8 | SRC[0];
        vec![[0xe000_0000 | op << 18, fields], [0xe000_4000 | op << 18, fields], [0xe000_0000 | op << 18, 0]]
    }),
];

fn long_vector(start: u32) -> Vec<[u32; 2]> {
    // The carry field shares its bits with modifiers, which `describe` passes over.
    let firsts = [CARRY << 8 | DST, DST, 126, 0].map(|fields| start | fields);
    firsts.into_iter().flat_map(|first| sources().map(move |second| [first, second])).collect()
}

fn packed(start: u32) -> Vec<[u32; 2]> {
    sources().flat_map(|second| [[start | DST, 3 << 27 | second], [start & !0x4000 | DST, second]]).collect()
}

fn shared(start: u32) -> Vec<[u32; 2]> {
    subsets([SRC[0], SRC[1], SRC[2], DST]).map(|[a, b, c, dst]| [start, dst << 24 | c << 16 | b << 8 | a]).collect()
}

fn flat(start: u32, base: u32) -> Vec<[u32; 2]> {
    vec![[start, DST << 24 | base << 16 | SRC[1] << 8 | SRC[0]]]
}

/// The fields with every choice of them zeroed, fullest first. Unused fields often must be zero.
fn subsets<const N: usize>(fields: [u32; N]) -> impl Iterator<Item = [u32; N]> {
    let mut masks: Vec<u32> = (0..1 << N).collect();
    masks.sort_by_key(|mask| mask.count_zeros());
    masks.into_iter().map(move |mask| std::array::from_fn(|index| fields[index] * (mask >> index & 1)))
}

/// Second words for the three-source formats.
fn sources() -> impl Iterator<Item = u32> {
    (0..=3).rev().flat_map(|used| {
        [0b111, 0b011, 0b001, 0b000].map(|vectors: u32| {
            (0..used).map(|index| (SRC[index] | (VGPR * (vectors >> index & 1))) << (9 * index)).sum()
        })
    })
}

pub fn generate() -> Result<()> {
    table("gfx11", "gfx1100", 32, GFX11)?;
    table("gfx90a", "gfx90a", 64, GFX9)?;
    table("gfx942", "gfx942", 64, GFX9)
}

/// `lanes` is the processor's smallest wave.
fn table(module: &str, processor: &str, lanes: u32, formats: &[Format]) -> Result<()> {
    let narrow = Disassembler::new(processor, lanes);
    let wide = Disassembler::new(processor, 64);
    let mut shapes: Vec<String> = Vec::new();
    let mut rows = String::new();
    for &(format, count, encodings) in COMMON.iter().chain(formats) {
        for code in 0..count {
            let valid = encodings(code).into_iter().find_map(|[first, second]| {
                let text = |llvm: &Disassembler| {
                    let (_, text) = llvm.disassemble(&[first, second, LITERAL])?;
                    Some(text.rsplit(":: ").next()?.to_owned())
                };
                let narrow = text(&narrow).filter(|text| !text.contains("/*"))?;
                Some((text(&wide).unwrap_or_else(|| narrow.clone()), narrow))
            });
            let Some((wide, narrow)) = valid else { continue };
            let name = narrow.split(' ').next().unwrap_or_default().trim_end_matches("_e32").trim_end_matches("_e64");
            let shape = describe(format, &narrow, &wide)?;
            if !shapes.contains(&shape) {
                shapes.push(shape.clone());
            }
            let shape = shapes.iter().position(|known| *known == shape).unwrap_or_default();
            writeln!(rows, "    Opcode::new({format}, {code:#x}, {name:?}, S{shape}),")?;
        }
    }

    let mut file = String::from(
        "// Generated by `cargo xtask isa-tables`. Do not edit.\n\n\
         use super::super::opcode::{Field as F, Format::*, Opcode, Role::*, Size::*, Slot};\n\n",
    );
    for (index, shape) in shapes.iter().enumerate() {
        writeln!(file, "const S{index}: &[Slot] = &[{shape}];")?;
    }
    writeln!(file, "\npub static OPCODES: &[Opcode] = &[\n{rows}];")?;
    let path = shell::root().join(format!("devices/redroc-isa/src/decode/generated/{module}.rs"));
    std::fs::write(&path, file)?;
    shell::run(std::process::Command::new("rustfmt").args(["--edition", "2024"]).arg(path))
}

/// The operands in a disassembly, without the modifiers after them.
fn operands(text: &str) -> Vec<&str> {
    let list = text.split_once(' ').map_or("", |(_, list)| list);
    list.split(", ").filter_map(|operand| operand.split(' ').next()).collect()
}

/// A register operand's first number and its count of registers.
fn register(operand: &str) -> Option<(u32, u32)> {
    let numbers = operand.strip_prefix(['s', 'v', 'a'])?.split('.').next()?.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let first: u32 = first.parse().ok()?;
    let last: u32 = last.parse().ok()?;
    Some((first, last - first + 1))
}

/// Writes an opcode's slots from its text at both wave sizes.
fn describe(format: &str, narrow: &str, wide: &str) -> Result<String> {
    let mut slots = Vec::new();
    let mut sources = 0;
    for (index, (operand, wide)) in operands(narrow).into_iter().zip(operands(wide)).enumerate() {
        let (number, count) = register(operand).unzip();
        let field = match (number, operand) {
            (Some(DST), _) if format.starts_with('V') && operand.starts_with('s') => "ScalarDst".to_owned(),
            (Some(DST), _) => "Dst".to_owned(),
            (Some(CARRY), _) => "Carry".to_owned(),
            (Some(number), _) if SRC.contains(&number) => format!("Src{}", number / 16 - 2),
            (Some(_), _) => bail!("unexpected register in `{narrow}`"),
            (None, "vcc_lo" | "vcc") => "Vcc".to_owned(),
            // CDNA leaves the vector address out where there is a scalar one.
            (None, "off") if format == "Scratch" => "Src0".to_owned(),
            (None, "0x7654") => "Literal".to_owned(),
            _ => continue,
        };
        let size = match count {
            _ if operand.contains('.') => "Half".to_owned(),
            _ if field == "Vcc" || (operand != wide && operand.starts_with('s')) => "Mask".to_owned(),
            count => format!("Words({})", count.unwrap_or(1)),
        };
        let role = match (field.as_str(), index) {
            ("Dst" | "ScalarDst", _) | ("Vcc", 0) => "Dst",
            ("Carry", _) | ("Vcc", 1) => "Carry",
            // Arithmetic takes its sources in the order written; memory, each from its own field.
            ("Src1", _) if !format.starts_with('V') => "B",
            ("Src2", _) if !format.starts_with('V') => "C",
            _ => {
                sources += 1;
                ["A", "B", "C"][sources - 1]
            }
        };
        slots.push(format!("Slot({role}, F::{field}, {size})"));
    }
    Ok(slots.join(", "))
}
