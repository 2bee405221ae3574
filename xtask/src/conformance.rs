//! `cargo xtask conformance`: the emulator, judged by AMD's own tests and libraries.

use anyhow::Result;

use crate::shell::{self, cargo};

/// Each processor, how many cases are drawn for it, and how many of those must count.
const WHOLE: [(&str, u32, u32); 3] = [("gfx1100", 5200, 3000), ("gfx90a", 5200, 3000), ("gfx942", 1000, 500)];
const SLICE: [(&str, u32, u32); 3] = [("gfx1100", 200, 100), ("gfx90a", 200, 100), ("gfx942", 100, 50)];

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

/// The arguments of each `cargo` command to run.
pub fn commands(options: &Options) -> Vec<String> {
    let rows = if options.slice { SLICE } else { WHOLE }.into_iter();
    let wanted = rows.filter(|row| options.arch.as_ref().is_none_or(|arch| arch == row.0));
    let cases = wanted.map(|(processor, sample, required)| {
        let required = if options.rest.iter().any(|word| word.starts_with("--only")) { 0 } else { required };
        let runner = format!("redroc --rocm 7.2 --arch {processor} run --quiet --package redroc-conformance");
        format!("{runner} -- cases --sample {sample} --require {required} {}", options.rest.join(" "))
    });
    let scan = "redroc --rocm 7.2 --device emulator run --quiet --release --package redroc-conformance -- scan";
    cases.chain((!options.slice && options.arch.is_none()).then(|| scan.into())).collect()
}

pub fn run(options: &Options) -> Result<()> {
    commands(options).iter().try_for_each(|command| shell::run(&mut cargo(command)))
}
