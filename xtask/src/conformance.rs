//! `cargo xtask conformance`: the emulator, judged by AMD's own tests and libraries.

use anyhow::Result;

use crate::shell::{self, cargo};

/// Each processor, how many cases are drawn for it, and how many of those must count.
const WHOLE: [(&str, u32, u32); 3] = [("gfx1100", 4000, 3000), ("gfx90a", 4000, 3000), ("gfx942", 800, 500)];
const SLICE: [(&str, u32, u32); 3] = [("gfx1100", 120, 80), ("gfx90a", 120, 80), ("gfx942", 60, 40)];

#[derive(clap::Args, Default)]
pub struct Options {
    /// Only the few cases that CI runs, and no scan.
    #[arg(long)]
    pub slice: bool,
    /// Only this processor's cases, and no scan.
    #[arg(long, value_name = "GFX", value_parser = WHOLE.map(|row| row.0))]
    pub arch: Option<String>,
    /// For the runner: `--seed N`, `--only TEXT`, `--verbose`.
    #[arg(last = true)]
    pub rest: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let wanted = |row: &(&str, u32, u32)| options.arch.as_ref().is_none_or(|arch| arch == row.0);
    for (processor, sample, required) in if options.slice { SLICE } else { WHOLE }.into_iter().filter(wanted) {
        let required = if options.rest.iter().any(|word| word.starts_with("--only")) { 0 } else { required };
        let runner = format!("redroc --rocm 7.2 --arch {processor} run --quiet --package redroc-conformance --");
        shell::run(cargo(&format!("{runner} cases --sample {sample} --require {required}")).args(&options.rest))?;
    }
    if !options.slice && options.arch.is_none() {
        shell::run(&mut cargo(
            "redroc --rocm 7.2 --device emulator run --quiet --release --package redroc-conformance -- scan",
        ))?;
    }
    Ok(())
}
