//! Times candle's GPU path: tensor kernels, Llamas and other networks with random weights, and a step of training.
//!
//! It uses only what both redroc's stand-ins and the real `cudarc` have, so that one source can be built on either.
//! Every input is seeded, so that the two builds' results can be compared. A *stand-in* is a crate of this repository
//! that is patched in for `cudarc` or `candle-kernels`, and runs on HIP.
//!
//! `kernels`, `llama`, `models`, `networks` and `training` take the measurements. `record` prints and compares
//! them.

mod kernels;
mod llama;
mod memory;
mod model;
mod models;
mod networks;
mod record;
mod training;

use std::process::ExitCode;

use candle_core::{Device, Result, bail};
use redroc_timing::{Rounds, seconds};

use crate::memory::MemoryMeter;
use crate::model::Weights;

const USAGE: &str = "\
usage: candle-bench [--tiny] [FILTER]...    measure what has any FILTER in its name, or all
       candle-bench --join OURS THEIRS      compare two files of its output
       candle-bench --write-gguf FOLDER     write the models for llama.cpp

Names are like kernel/f32/add, decode/q4k, prefill/bf16/512, memory/bf16/2048,
model/8b-q4k/decoding/128, network/resnet50, layer/conv and training/adamw.
--tiny shrinks every size, to try the program on an emulated GPU.";

/// What was asked for, and where it runs.
struct Bench {
    device: Device,
    /// Whether every size is shrunk, for an emulated GPU.
    tiny: bool,
    filters: Vec<String>,
}

impl Bench {
    /// Whether the measurement with this name was asked for.
    fn wants(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// The median time of several runs of `work`. Each is timed from an idle GPU until the GPU is idle again.
    fn median_seconds(&self, runs: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
        let rounds = Rounds { warm_up: 0, measured: if self.tiny { 1 } else { runs } };
        let times = rounds.repeat(|| {
            self.device.synchronize()?;
            seconds(|| {
                work()?;
                self.device.synchronize()
            })
        })?;
        Ok(times.median())
    }
}

fn measure(tiny: bool, filters: &[&str]) -> Result<()> {
    let meter = MemoryMeter::new()?;
    let bench =
        Bench { device: Device::new_cuda(0)?, tiny, filters: filters.iter().map(|&text| text.into()).collect() };

    // Memory is measured first, before any other measurement has filled an allocator's cache. For exact figures,
    // ask for one kind in each run.
    let mut count = networks::measure_memory(&bench, &meter)?;
    count += llama::run(&bench, Weights::Bf16, Some(&meter))?;
    count += kernels::run(&bench)?;
    count += llama::run(&bench, Weights::Q4K, None)?;
    count += models::run(&bench, &meter)?;
    count += networks::run(&bench)?;
    count += training::run(&bench)?;
    if count == 0 {
        bail!("no name contains any of {filters:?}\n\n{USAGE}");
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (flags, words): (Vec<&str>, Vec<&str>) =
        arguments.iter().map(String::as_str).partition(|word| word.starts_with('-'));
    let outcome = match (&flags[..], &words[..]) {
        // Each pattern is the flags, and then the other words.
        (["--join"], [ours, theirs]) => record::join(ours, theirs),
        (["--write-gguf"], [folder]) => models::write_gguf_files(folder),
        ([] | ["--tiny"], filters) => measure(!flags.is_empty(), filters),
        _ => Err(candle_core::Error::msg(USAGE)),
    };

    if let Err(error) = outcome {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
