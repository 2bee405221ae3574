//! Measures a Llama that candle runs on the GPU: its peak memory, and its rates of prefill and of decoding.
//!
//! *Prefill* runs the model on a whole prompt at once. *Decoding* then runs it on one token at a time.
//!
//! Each figure is printed with samples of the logits, so that two builds' results can be compared.

use candle_core::{D, Result, Tensor};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::memory::MemoryMeter;
use crate::model::{self, Model, Size, Weights};
use crate::{Bench, record};

/// Each rate is the median of this many runs.
const RUNS: usize = 5;
const MIB: f64 = (1 << 20) as f64;

/// Takes the measurements that the filters ask for with one kind of weights, and returns their number.
///
/// Memory is measured only if there is a `meter`.
pub fn run(bench: &Bench, weights: Weights, meter: Option<&MemoryMeter>) -> Result<usize> {
    // `tiny` shrinks the sizes for an emulated GPU.
    let prompt_lens = if bench.tiny { [12, 24] } else { [512, 2048] };
    let kind = match weights {
        Weights::Bf16 => "bf16",
        Weights::Q4K => "q4k",
    };

    // The name and the prompt's length of each wanted measurement of one kind: `part` is "memory" or "prefill".
    let wanted = |part: &str| -> Vec<(String, usize)> {
        let named = prompt_lens.into_iter().map(|len| (format!("{part}/{kind}/{len}"), len));
        named.filter(|(name, _)| bench.wants(name)).collect()
    };
    let memory_cases = if meter.is_some() { wanted("memory") } else { Vec::new() };
    let prefill_cases = wanted("prefill");
    let decode_name = format!("decode/{kind}");
    let wants_decode = bench.wants(&decode_name);
    let count = memory_cases.len() + prefill_cases.len() + usize::from(wants_decode);
    if count == 0 {
        return Ok(0);
    }

    let config = model::config(if bench.tiny { Size::Tiny } else { Size::OneBillion });
    // The seed is arbitrary.
    let mut rng = SmallRng::seed_from_u64(3);
    let [_, longest_prompt] = prompt_lens;
    let text: Vec<u32> = (0..longest_prompt).map(|_| rng.random_range(0..config.vocab_size as u32)).collect();
    let model = &mut model::load(weights, &config, &bench.device)?;

    if let Some(meter) = meter {
        for (name, len) in memory_cases {
            // Position 0 starts a new text, here and below.
            let (bytes, prediction) = meter.peak_during(|| predict(bench, model, &text[..len], 0))?;
            record::print(&name, bytes as f64 / MIB, "MiB", &prediction.logits)?;
        }
    }
    for (name, len) in prefill_cases {
        measure_prefill(bench, model, &name, &text[..len])?;
    }
    if wants_decode {
        measure_decoding(bench, model, &decode_name, &text)?;
    }
    Ok(count)
}

pub fn measure_prefill(bench: &Bench, model: &mut Model, name: &str, prompt: &[u32]) -> Result<()> {
    let warm_up = predict(bench, model, prompt, 0)?;
    let seconds = bench.median_seconds(RUNS, || predict(bench, model, prompt, 0).map(drop))?;
    record::print(name, prompt.len() as f64 / seconds, "tokens/s", &warm_up.logits)
}

fn measure_decoding(bench: &Bench, model: &mut Model, name: &str, text: &[u32]) -> Result<()> {
    // The tokens that each timed run decodes. The warm-up has a prompt of that length, and then decodes as many.
    let run_len = if bench.tiny { 2 } else { 64 };

    // The warm-up's logits are compared between builds. So it follows the given text, and not the model's own
    // predictions, which would differ between builds that round differently.
    let mut warm_up = predict(bench, model, &text[..run_len], 0)?;
    for position in run_len..2 * run_len {
        warm_up = predict(bench, model, &text[position..=position], position)?;
    }

    // All runs extend one text, so no run meets a length that an earlier one has had.
    let mut token = warm_up.token;
    let mut positions = 2 * run_len..;
    let seconds = bench.median_seconds(RUNS, || {
        for position in positions.by_ref().take(run_len) {
            token = predict(bench, model, &[token], position)?.token;
        }
        Ok(())
    })?;
    record::print(name, run_len as f64 / seconds, "tokens/s", &warm_up.logits)
}

pub struct Prediction {
    /// The likeliest next token.
    token: u32,
    pub logits: Tensor,
}

/// Uploads the tokens that start at `position`, runs the model, and reads the next token back. The model has cached the
/// keys and values of the tokens before `position`.
pub fn predict(bench: &Bench, model: &mut Model, tokens: &[u32], position: usize) -> Result<Prediction> {
    let logits = model(&Tensor::from_slice(tokens, (1, tokens.len()), &bench.device)?, position)?;
    let token = logits.squeeze(0)?.argmax(D::Minus1)?.to_scalar()?;
    Ok(Prediction { token, logits })
}
