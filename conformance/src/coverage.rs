//! Prints which of the emulator's opcodes have run, and so have been tested.
//!
//! It reads the file that `REDROC_EMU_COVERAGE_FILE` named, to which each emulated process appends a line such as
//! `Gfx11 v_add_f32` for every opcode that it executed.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use redroc_isa::Isa;

pub fn print(file: &Path) -> Result<()> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    for (isa, processor) in Isa::ALL {
        let prefix = format!("{isa:?} ");
        let executed: BTreeSet<&str> = text.lines().filter_map(|line| line.strip_prefix(&prefix)).collect();
        let implemented = isa.implemented();
        let not_run: Vec<&str> = implemented.difference(&executed).copied().collect();

        let total = implemented.len();
        let ran = total - not_run.len();
        let percent = 100 * ran / total;
        println!(
            "{processor}: {ran} of {total} implemented opcodes ran ({percent}%). Not run: {}\n",
            not_run.join(" ")
        );
    }
    Ok(())
}
