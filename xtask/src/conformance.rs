//! `cargo xtask conformance`: the emulator, judged by AMD's and ggml's own tests, and by AMD's libraries.
//!
//! The work is done by the `redroc-conformance` program, which this task starts on each emulated processor. `cargo
//! xtask test` runs the same samples as part of the test suite.
//!
//! The program has two tasks. `cases` runs a sample of test cases. `scan` looks through the machine code of AMD's
//! maths libraries for opcodes that the emulator lacks.

use anyhow::{Result, ensure};

use crate::RELEASES;
use crate::shell::{self, cargo};

/// Whose tests a sample is drawn from.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Author {
    Amd,
    Ggml,
}

impl Author {
    /// The ROCm release that Debian builds the tests for.
    pub fn rocm(self) -> &'static str {
        match self {
            // The first release is the newest.
            Self::Amd => RELEASES[0],
            Self::Ggml => "6.4",
        }
    }
}

/// The test cases that one processor runs.
#[derive(Clone, Copy)]
pub struct Sample {
    pub processor: &'static str,
    pub author: Author,
    /// How many cases are drawn from each suite. The numbers are a chosen balance of coverage and running time. The
    /// program leaves out a suite that has no code for the processor.
    drawn: &'static str,
    /// How many must count: pass, and also fail when the library's kernels are switched off. Not every drawn case
    /// counts, so this is a chosen floor. It keeps a run from passing with few real cases.
    required: u32,
}

const fn amd(processor: &'static str, drawn: &'static str, required: u32) -> Sample {
    Sample { processor, author: Author::Amd, drawn, required }
}

const fn ggml(processor: &'static str) -> Sample {
    Sample { processor, author: Author::Ggml, drawn: "ggml=600", required: 500 }
}

const LARGE: &str = "rocblas=2860 rocsolver=2236 rocrand=104 rocsparse=600 hipblaslt=300 rocwmma=300";
const MEDIUM: &str = "rocblas=1100 rocsolver=860 rocrand=40 rocsparse=300 hipblaslt=150 rocwmma=150";
const TINY: &str = "rocblas=38 rocsolver=20 rocrand=2";

/// The full run.
pub const WHOLE: &[Sample] = &[
    amd("gfx1100", LARGE, 3000),
    amd("gfx90a", LARGE, 3000),
    amd("gfx1030", LARGE, 3000),
    amd("gfx1151", LARGE, 3000),
    amd("gfx1201", LARGE, 3000),
    amd("gfx942", MEDIUM, 1000),
    amd("gfx1010", MEDIUM, 1000),
    ggml("gfx1030"),
    ggml("gfx1100"),
    ggml("gfx90a"),
];

/// What CI runs. It draws only from the suites whose packages the test plan fetches at its start.
pub const SLICE: &[Sample] = &[
    amd("gfx1100", "rocblas=110 rocsolver=86 rocrand=4", 100),
    amd("gfx90a", "rocblas=110 rocsolver=86 rocrand=4", 100),
    amd("gfx942", "rocblas=55 rocsolver=43 rocrand=2", 50),
    amd("gfx1010", TINY, 30),
    amd("gfx1030", TINY, 30),
    amd("gfx1151", TINY, 30),
    amd("gfx1201", TINY, 30),
];

impl Sample {
    /// The arguments with which `redroc-conformance` runs this sample.
    pub fn arguments(self) -> String {
        format!("cases {} --require {}", self.drawn, self.required)
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Only the few cases that CI runs, and no scan.
    #[arg(long)]
    slice: bool,
    /// Only this processor's cases, and no scan.
    #[arg(long, value_name = "GFX")]
    arch: Option<String>,
    /// Only this author's cases, and no scan.
    #[arg(long, value_name = "AUTHOR")]
    by: Option<Author>,
    /// Draw this many cases of one suite, in place of the usual samples, as in `rocsparse=50`.
    #[arg(long, value_name = "SUITE=N", requires = "arch", conflicts_with_all = ["slice", "by"])]
    draw: Option<String>,
    /// Only the scan for opcodes.
    #[arg(long, conflicts_with_all = ["slice", "arch", "by", "rest"])]
    scan: bool,
    /// For the runner: `--seed N`, `--only TEXT`, `--verbose`.
    #[arg(last = true)]
    rest: Vec<String>,
}

const RUNNER: &str = "run --quiet --package redroc-conformance";

pub fn run(options: &Options) -> Result<()> {
    if let (Some(share), Some(processor)) = (&options.draw, &options.arch) {
        let author = if share.starts_with("ggml=") { Author::Ggml } else { Author::Amd };
        return run_cases(author, processor, &format!("cases {share}"), options);
    }
    if !options.scan {
        run_samples(options)?;
    }
    if !options.slice && options.arch.is_none() && options.by.is_none() {
        // The scan decodes hundreds of millions of instructions, so it needs an optimised build.
        let redroc = format!("redroc --rocm {} --device emulator", Author::Amd.rocm());
        shell::run(&mut cargo(&format!("{redroc} {RUNNER} --release -- scan")))?;
    }
    Ok(())
}

fn run_samples(options: &Options) -> Result<()> {
    let mut samples = if options.slice { SLICE } else { WHOLE }.to_vec();
    samples.retain(|sample| options.arch.as_ref().is_none_or(|arch| arch == sample.processor));
    samples.retain(|sample| options.by.is_none_or(|author| author == sample.author));
    ensure!(!samples.is_empty(), "no sample fits these options; xtask/src/conformance.rs lists the samples");

    // `--only` runs just a part of a sample, which could not reach the required count.
    let is_narrowed = options.rest.iter().any(|word| word.starts_with("--only"));
    for sample in samples {
        let arguments = if is_narrowed { format!("cases {}", sample.drawn) } else { sample.arguments() };
        run_cases(sample.author, sample.processor, &arguments, options)?;
    }
    Ok(())
}

fn run_cases(author: Author, processor: &str, arguments: &str, options: &Options) -> Result<()> {
    let command = format!("redroc --rocm {} --arch {processor} {RUNNER} -- {arguments}", author.rocm());
    shell::run(cargo(&command).args(&options.rest))
}
