//! `cargo xtask conformance`: the emulator, judged by AMD's own tests and libraries.
//!
//! The work is done by the `redroc-conformance` program, which this task starts on each emulated processor. `cargo
//! xtask test` runs the same samples as part of the test suite.
//!
//! The program has two tasks. `cases` runs a sample of AMD's test cases. `scan` looks through the machine code of AMD's
//! maths libraries for opcodes that the emulator lacks.

use anyhow::Result;

use crate::RELEASES;
use crate::shell::{self, cargo};

/// How many of AMD's test cases one processor runs.
#[derive(Clone, Copy)]
pub struct Sample {
    pub processor: &'static str,
    /// How many cases are drawn. The number is a chosen balance of coverage and running time.
    drawn: u32,
    /// How many must count: pass, and also fail when the library's kernels are switched off. Not every drawn case
    /// counts, so this is a chosen floor of about half of `drawn`. It keeps a run from passing with few real cases.
    required: u32,
}

/// The full run.
pub const WHOLE: [Sample; 3] = [
    Sample { processor: "gfx1100", drawn: 5200, required: 3000 },
    Sample { processor: "gfx90a", drawn: 5200, required: 3000 },
    Sample { processor: "gfx942", drawn: 1000, required: 500 },
];
/// What CI runs.
pub const SLICE: [Sample; 3] = [
    Sample { processor: "gfx1100", drawn: 200, required: 100 },
    Sample { processor: "gfx90a", drawn: 200, required: 100 },
    Sample { processor: "gfx942", drawn: 100, required: 50 },
];

impl Sample {
    /// The arguments with which `redroc-conformance` runs this sample.
    pub fn arguments(self) -> String {
        format!("cases --sample {} --require {}", self.drawn, self.required)
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Only the few cases that CI runs, and no scan.
    #[arg(long)]
    slice: bool,
    /// Only this processor's cases, and no scan.
    #[arg(long, value_name = "GFX", value_parser = WHOLE.map(|sample| sample.processor))]
    arch: Option<String>,
    /// Only the scan for opcodes.
    #[arg(long, conflicts_with_all = ["slice", "arch", "rest"])]
    scan: bool,
    /// For the runner: `--seed N`, `--only TEXT`, `--verbose`.
    #[arg(last = true)]
    rest: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    // The first release is the newest.
    let redroc = format!("redroc --rocm {}", RELEASES[0]);
    let runner = "run --quiet --package redroc-conformance";

    // `--only` runs just a part of the sample, which could not reach the required count.
    let is_narrowed = options.rest.iter().any(|word| word.starts_with("--only"));
    for mut sample in if options.slice { SLICE } else { WHOLE } {
        if options.scan || options.arch.as_ref().is_some_and(|arch| arch != sample.processor) {
            continue;
        }
        if is_narrowed {
            sample.required = 0;
        }
        let command = format!("{redroc} --arch {} {runner} -- {}", sample.processor, sample.arguments());
        shell::run(cargo(&command).args(&options.rest))?;
    }

    if !options.slice && options.arch.is_none() {
        // The scan decodes hundreds of millions of instructions, so it needs an optimised build.
        shell::run(&mut cargo(&format!("{redroc} --device emulator {runner} --release -- scan")))?;
    }
    Ok(())
}
