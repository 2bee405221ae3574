//! Counts the instructions that decoding's products and attention take on an emulated AMD GPU, beside ggml's.
//!
//! ```text
//! cargo redroc --rocm 6.4 fetch --deb libggml0-backend-hip
//! cargo redroc --rocm 6.4 --arch gfx1100 bench -p redroc-fusion --bench against_ggml -- [FILTER]…
//! ```
//!
//! Debian builds ggml for ROCm 6.4. Each side of each case runs in a process of its own, for which the emulator writes
//! its statistics. The data is all zeros, since neither side's instructions depend on it.

mod ggml;
mod ours;

use std::fmt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use redroc_ops::BlockFormat::{self, Q4_0, Q4K, Q6K, Q8_0};
use redroc_ops::DType::{self, BF16, F16, F32};

/// Tells a child process its side and the number of its case.
const CHILD_VARIABLE: &str = "REDROC_BENCH_CASE";

const QUERY_HEADS: usize = 32;
const KEY_HEADS: usize = 8;

#[derive(Clone, Copy)]
enum Case {
    /// One row of `f32` times `n` rows of `k` weights.
    Product { format: BlockFormat, n: usize, k: usize },
    /// One query for each head. ggml's keys and values are always `f16`, as llama.cpp has them.
    Attention { dtype: DType, width: usize, keys: usize },
}

/// The shapes are those of Llama 3.1 8B, of Llama 3.2 1B, and of SmolLM2 135M.
const CASES: &[Case] = &[
    Case::Product { format: Q4K, n: 4096, k: 4096 },
    Case::Product { format: Q4K, n: 1024, k: 4096 },
    Case::Product { format: Q4K, n: 14_336, k: 4096 },
    Case::Product { format: Q4K, n: 4096, k: 14_336 },
    Case::Product { format: Q6K, n: 4096, k: 14_336 },
    Case::Product { format: Q4_0, n: 4096, k: 4096 },
    Case::Product { format: Q8_0, n: 4096, k: 4096 },
    Case::Product { format: Q4K, n: 2048, k: 2048 },
    Case::Product { format: Q4K, n: 2048, k: 8192 },
    Case::Product { format: Q8_0, n: 1536, k: 576 },
    Case::Attention { dtype: F16, width: 128, keys: 256 },
    Case::Attention { dtype: F16, width: 128, keys: 4096 },
    Case::Attention { dtype: F16, width: 64, keys: 4096 },
    Case::Attention { dtype: BF16, width: 128, keys: 4096 },
    Case::Attention { dtype: F32, width: 128, keys: 4096 },
];

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Product { format, n, k } => write!(f, "{format} product, {n}×{k}"),
            Self::Attention { dtype, width, keys } => write!(f, "{dtype} attention, {keys} keys of {width}"),
        }
    }
}

/// What the kernels of one process have cost.
#[derive(Default)]
struct Cost {
    instructions: u64,
    scratch_bytes: u64,
}

fn measure(side: &str, case: usize) -> Result<Cost> {
    let runner = std::env::var_os("REDROC_RUNNER").context("run this through `cargo redroc`, on the emulator")?;
    let file = tempfile::NamedTempFile::new()?;
    let mut child = Command::new(runner);
    child.arg("start").arg(std::env::args_os().next().context("the program has no name")?);
    // `cargo redroc start` sets the variables with this prefix after its own.
    child.env("REDROC_START_SET_REDROC_EMU_STATS_FILE", file.path()).env(CHILD_VARIABLE, format!("{side} {case}"));
    let output = child.output()?;
    ensure!(output.status.success(), "{side} failed: {}", String::from_utf8_lossy(&output.stderr));

    let mut cost = Cost::default();
    // HIP's own kernels only set the operands up.
    for row in std::fs::read_to_string(&file)?.lines().skip(1).filter(|row| !row.contains("__amd_rocclr")) {
        let column =
            |index: usize| row.split('\t').nth(index).context("a row is short")?.parse::<u64>().context(row.to_owned());
        cost.instructions += column(1)?;
        cost.scratch_bytes = cost.scratch_bytes.max(column(6)?);
    }
    Ok(cost)
}

fn main() -> Result<()> {
    if let Ok(assignment) = std::env::var(CHILD_VARIABLE) {
        let (side, case) = assignment.split_once(' ').context("the assignment has no case")?;
        let case = CASES[case.parse::<usize>()?];
        return if side == "ggml" { ggml::run(case) } else { Ok(ours::run(case)?) };
    }

    let filters: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |case: &Case| filters.is_empty() || filters.iter().any(|filter| case.to_string().contains(filter));
    println!("| Case | Our instructions | ggml's | Ratio | Our scratch bytes |\n| --- | --- | --- | --- | --- |");
    for (number, case) in CASES.iter().enumerate().filter(|(_, case)| is_wanted(case)) {
        let ours = measure("ours", number)?;
        let theirs = measure("ggml", number)?.instructions;
        let ratio = ours.instructions as f64 / theirs as f64;
        println!("| {case} | {} | {theirs} | {ratio:.2} | {} |", ours.instructions, ours.scratch_bytes);
    }
    Ok(())
}
