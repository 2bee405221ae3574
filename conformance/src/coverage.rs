//! Which of the implemented opcodes have run.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use redroc_isa::Isa;

pub fn print(file: &Path) -> Result<()> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    for (isa, processor) in Isa::ALL {
        let start = format!("{isa:?} ");
        let implemented = isa.implemented();
        let executed: BTreeSet<&str> = text.lines().filter_map(|line| line.strip_prefix(&start)).collect();
        let idle: Vec<&str> = implemented.difference(&executed).copied().collect();
        let all = implemented.len();
        let ran = implemented.len() - idle.len();
        println!(
            "{processor}: {ran} of {all} implemented opcodes ran ({}%). Not run: {}\n",
            100 * ran / all,
            idle.join(" ")
        );
    }
    Ok(())
}
