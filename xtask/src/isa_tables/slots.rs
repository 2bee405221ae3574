//! Reads an AMD GPU opcode's operands from LLVM's text for a [probe](super::probes), and writes them as Rust source for
//! the emulator's opcode tables.
//!
//! Each operand becomes a `Slot(role, field, size)` of `redroc-isa`. A probe is a trial encoding with a different
//! register number in each field, so the number in the text tells the field. The range of registers tells the size, and
//! the field and the order tell the role.

use anyhow::{Result, bail};

use super::Disassembly;
use super::probes::{CARRY, DST, LITERAL, SRC};

/// Consecutive registers, as in `v[16:19]`.
#[derive(Clone, Copy)]
struct Registers {
    first: u32,
    count: u32,
}

/// The source of an opcode's slots, separated by commas. `format` is the name of its encoding.
pub(super) fn describe(format: &str, disassembly: &Disassembly) -> Result<String> {
    let is_vector_alu = format.starts_with('V');
    // `Sop2` has multiply-adds with a literal among their sources.
    let takes_sources_in_order = is_vector_alu || format == "Sop2";
    let mut source_roles = ["A", "B", "C"].into_iter();
    let mut slots = Vec::new();

    let narrow_and_wide = operands(&disassembly.narrow).zip(operands(&disassembly.wide));
    for (position, (operand, wide_operand)) in narrow_and_wide.enumerate() {
        let registers = parse_registers(operand);
        let is_scalar = operand.starts_with('s');

        let field = match registers.map(|registers| registers.first) {
            Some(DST) if is_vector_alu && is_scalar => "ScalarDst",
            Some(DST) => "Dst",
            Some(CARRY) => "Carry",
            Some(first) if first == SRC[0] => "Src0",
            Some(first) if first == SRC[1] => "Src1",
            Some(first) if first == SRC[2] => "Src2",
            Some(_) => bail!("unexpected register in `{}`", disassembly.narrow),
            // `vcc` is the register for a mask of lanes, which some encodings use without a field for it.
            None if matches!(operand, "vcc_lo" | "vcc") => "Vcc",
            // CDNA leaves the vector address out where there is a scalar one.
            None if operand == "off" && format == "Scratch" => "Src0",
            None if operand == format!("{LITERAL:#x}") => "Literal",
            // An immediate, or an operand that the opcode fixes.
            None => continue,
        };

        // The narrow text is for the smallest wave, and the wide one for 64 lanes. A scalar operand that differs
        // between them is a mask with a bit for each lane. A suffix such as `.l` names half of a register.
        let grows_with_wave = is_scalar && operand != wide_operand;
        let size = if operand.contains('.') {
            "Half".to_owned()
        } else if field == "Vcc" || grows_with_wave {
            "Mask".to_owned()
        } else {
            format!("Words({})", registers.map_or(1, |registers| registers.count))
        };

        // A role says what the interpreter does with an operand: `Dst` is the result, `Carry` the carry out, and `A`,
        // `B` and `C` are the sources.
        let role = match (field, position) {
            // `vcc` is the result if it is written first, the carry out if second, and otherwise a source.
            ("Dst" | "ScalarDst", _) | ("Vcc", 0) => "Dst",
            ("Carry", _) | ("Vcc", 1) => "Carry",
            // Arithmetic takes its sources in the order written. Other formats take each from its own field.
            ("Src1", _) if !takes_sources_in_order => "B",
            ("Src2", _) if !takes_sources_in_order => "C",
            _ => match source_roles.next() {
                Some(role) => role,
                None => bail!("more than three sources in `{}`", disassembly.narrow),
            },
        };
        slots.push(format!("Slot({role}, F::{field}, {size})"));
    }
    Ok(slots.join(", "))
}

/// The operands in an instruction's text, without the modifiers after them.
fn operands(text: &str) -> impl Iterator<Item = &str> {
    let list = text.split_once(' ').map_or("", |(_mnemonic, list)| list);
    list.split(", ").filter_map(|operand| operand.split(' ').next())
}

/// Parses an operand such as `s16`, `a[16:19]` or `v16.l`. Returns `None` for one that is no numbered register.
fn parse_registers(operand: &str) -> Option<Registers> {
    // The letter names the register file: scalar, vector or accumulator.
    let without_file = operand.strip_prefix(['s', 'v', 'a'])?;
    let numbers = without_file.split('.').next()?.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    let first: u32 = first.parse().ok()?;
    let last: u32 = last.parse().ok()?;
    Some(Registers { first, count: last - first + 1 })
}
