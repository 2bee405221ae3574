//! Counts the instructions that quantized products and attention take on an emulated AMD GPU, beside ggml's.
//!
//! ```text
//! cargo redroc --rocm 6.4 fetch --deb libggml0-backend-hip
//! cargo redroc --rocm 6.4 --arch gfx1100 bench -p redroc-fusion --bench against_ggml -- [FILTER]…
//! ```
//!
//! Debian builds ggml for ROCm 6.4. Each side of each case runs in a process of its own, for which the emulator writes
//! its statistics. The data is all zeros apart from the masks, since neither side's instructions depend on it.

mod experts;
mod ggml;
mod ours;

use std::fmt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use redroc_ops::BlockFormat::{self, Q4_0, Q4K, Q6K, Q8_0};
use redroc_ops::DType::{self, BF16, F16, F32};
use redroc_tests::KernelCounts;

use crate::experts::Mixture;

/// Tells a child process its side and the number of its case.
const CHILD_VARIABLE: &str = "REDROC_BENCH_CASE";

const QUERY_HEADS: usize = 32;
const KEY_HEADS: usize = 8;

#[derive(Clone, Copy)]
enum Case {
    /// `m` rows of `f32` times `n` rows of `k` weights.
    Product { format: BlockFormat, m: usize, n: usize, k: usize },
    /// ggml's keys and values are always `f16`, as llama.cpp has them.
    Attention { dtype: DType, width: usize, queries: usize, keys: usize, is_causal: bool, may_round: bool },
    /// Its peer is not ggml, but our own product of as many rows and one matrix.
    Experts(Mixture),
}

/// The shapes are those of Llama 3.1 8B, of Llama 3.2 1B, and of SmolLM2 135M.
const MATRICES: [(BlockFormat, usize, usize); 10] = [
    (Q4K, 4096, 4096),
    (Q4K, 1024, 4096),
    (Q4K, 14_336, 4096),
    (Q4K, 4096, 14_336),
    (Q6K, 4096, 14_336),
    (Q4_0, 4096, 4096),
    (Q8_0, 4096, 4096),
    (Q4K, 2048, 2048),
    (Q4K, 2048, 8192),
    (Q8_0, 1536, 576),
];
const ROWS: [usize; 4] = [1, 8, 64, 512];
/// The type, the width of a head, and the number of keys.
const DECODING: [(DType, usize, usize); 5] =
    [(F16, 128, 256), (F16, 128, 4096), (F16, 64, 4096), (BF16, 128, 4096), (F32, 128, 4096)];
/// The type, the width of a head, the new tokens, and all tokens. The mask is causal.
const PROMPTS: [(DType, usize, usize, usize); 7] = [
    (F16, 128, 512, 512),
    (F16, 64, 512, 512),
    (F16, 128, 1024, 1024),
    (F16, 128, 512, 2048),
    (F16, 128, 64, 1024),
    (BF16, 128, 512, 512),
    (F32, 128, 512, 512),
];

fn cases() -> Vec<Case> {
    let products = ROWS.into_iter().flat_map(|m| MATRICES.map(|(format, n, k)| Case::Product { format, m, n, k }));
    let decoding = DECODING.map(|(dtype, width, keys)| Case::Attention {
        dtype,
        width,
        queries: 1,
        keys,
        is_causal: false,
        may_round: false,
    });
    let prompts = PROMPTS.map(|(dtype, width, queries, keys)| Case::Attention {
        dtype,
        width,
        queries,
        keys,
        is_causal: true,
        may_round: false,
    });
    let rounded = Case::Attention { dtype: F32, width: 128, queries: 512, keys: 512, is_causal: true, may_round: true };
    products.chain(decoding).chain(prompts).chain([rounded]).chain(experts::mixtures().map(Case::Experts)).collect()
}

/// For each query and each key, whether the key is hidden. The last query is at the last key's position.
fn causal_mask(queries: usize, keys: usize) -> impl Iterator<Item = bool> {
    (keys - queries..keys).flat_map(move |position| (0..keys).map(move |key| key > position))
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Product { format, m, n, k } => write!(f, "{format} product, {n}×{k}, by {m} rows"),
            Self::Experts(mixture) => mixture.fmt(f),
            Self::Attention { dtype, width, queries, keys, may_round, .. } => {
                let precision = if *may_round { ", rounded," } else { "" };
                write!(f, "{dtype}{precision} attention, {keys} keys of {width}, for {queries} queries")
            }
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
    for kernel in KernelCounts::read_all(file.path()).iter().filter(|kernel| !kernel.is_hips_own()) {
        cost.instructions += kernel.instructions;
        cost.scratch_bytes = cost.scratch_bytes.max(kernel.scratch_bytes);
    }
    Ok(cost)
}

fn main() -> Result<()> {
    if let Ok(assignment) = std::env::var(CHILD_VARIABLE) {
        let (side, case) = assignment.split_once(' ').context("the assignment has no case")?;
        let case = cases()[case.parse::<usize>()?];
        return match case {
            Case::Experts(mixture) => Ok(mixture.run(side == "ours")?),
            _ if side == "ours" => Ok(ours::run(case)?),
            _ => ggml::run(case),
        };
    }

    let filters: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |case: &Case| filters.is_empty() || filters.iter().any(|filter| case.to_string().contains(filter));
    println!("| Case | Our instructions | The peer's | Ratio | Our scratch bytes |\n| --- | --- | --- | --- | --- |");
    for (number, case) in cases().iter().enumerate().filter(|(_, case)| is_wanted(case)) {
        let ours = measure("ours", number)?;
        let theirs = measure("theirs", number)?.instructions;
        let ratio = ours.instructions as f64 / theirs as f64;
        println!("| {case} | {} | {theirs} | {ratio:.2} | {} |", ours.instructions, ours.scratch_bytes);
    }
    Ok(())
}
