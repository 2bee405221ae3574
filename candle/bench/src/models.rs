//! Measures four Llamas as `llama-cpp/main.cpp` does with llama.cpp: two sizes, each in bf16 and in Q4_K.
//!
//! Each decodes after a short prompt and after a long one, which is its *depth*, and takes two prompts whole. The
//! memory is what the whole GPU has in use after all that.

use std::path::Path;

use candle_core::Result;

use crate::llama::predict;
use crate::memory::MemoryMeter;
use crate::model::{self, Model, Size, Weights};
use crate::{Bench, record};

// `llama-cpp/main.cpp` has the same numbers.
const DEPTHS: [usize; 2] = [128, 3584];
const PROMPT_LENS: [usize; 2] = [512, 4096];
const TOKENS_PER_RUN: usize = 64;
const RUNS: usize = 5;

/// With `--tiny`, every length is divided by this.
const TINY_DIVISOR: usize = 64;

const MODELS: [(&str, Size, Weights); 4] = [
    ("1b-q4k", Size::OneBillion, Weights::Q4K),
    ("1b-bf16", Size::OneBillion, Weights::Bf16),
    ("8b-q4k", Size::EightBillion, Weights::Q4K),
    ("8b-bf16", Size::EightBillion, Weights::Bf16),
];

/// Writes each model into a folder as a GGUF file, for llama.cpp. They take 23 GB.
pub fn write_gguf_files(folder: &str) -> Result<()> {
    for (name, size, weights) in MODELS {
        model::write_gguf(weights, &model::config(size), &Path::new(folder).join(format!("{name}.gguf")))?;
    }
    Ok(())
}

/// Takes the measurements that the filters ask for, and returns their number.
pub fn run(bench: &Bench, meter: &MemoryMeter) -> Result<usize> {
    let divisor = if bench.tiny { TINY_DIVISOR } else { 1 };
    let mut count = 0;
    for (name, size, weights) in MODELS {
        let wanted = |part: &str, lens: [usize; 2]| -> Vec<(String, usize)> {
            let named = lens.into_iter().map(|len| (format!("model/{name}/{part}/{len}"), len / divisor));
            named.filter(|(name, _)| bench.wants(name)).collect()
        };
        let depths = wanted("decoding", DEPTHS);
        let prompts = wanted("prompt", PROMPT_LENS);
        if depths.is_empty() && prompts.is_empty() {
            continue;
        }
        count += depths.len() + prompts.len();

        let config = model::config(if bench.tiny { Size::Tiny } else { size });
        let text: Vec<u32> =
            (0..config.max_position_embeddings).map(|at| (31 * at % config.vocab_size) as u32).collect();
        let model = &mut model::load(weights, &config, &bench.device)?;
        for (name, depth) in depths {
            measure_decoding(bench, model, &name, &text, depth, TOKENS_PER_RUN / divisor)?;
        }
        for (name, len) in prompts {
            crate::llama::measure_prefill(bench, model, &name, &text[..len])?;
        }
        let memory_name = format!("model/{name}/memory");
        if bench.wants(&memory_name) {
            record::print_memory(&memory_name, meter.in_use()?);
        }
    }
    Ok(count)
}

fn measure_decoding(
    bench: &Bench,
    model: &mut Model,
    name: &str,
    text: &[u32],
    depth: usize,
    run_len: usize,
) -> Result<()> {
    let mut latest = predict(bench, model, &text[..depth], 0)?;
    // All runs extend one text, so no run meets a length that an earlier one has had.
    let mut positions = depth..;
    let mut decode = || {
        for position in positions.by_ref().take(run_len) {
            latest = predict(bench, model, &text[position..=position], position)?;
        }
        Ok(())
    };
    // The first run only warms up.
    decode()?;
    let seconds = bench.median_seconds(RUNS, decode)?;
    record::print(name, run_len as f64 / seconds, "tokens/s", &latest.logits)
}
