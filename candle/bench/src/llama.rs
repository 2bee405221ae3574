//! A language model's rates of decoding and of prefill, and its peak memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use candle_core::cuda_backend::cudarc::driver::CudaContext;
use candle_core::{D, Error, Result, Tensor};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::model::{self, Model, Weights};
use crate::{Bench, record};

/// Reads the driver's figure of free memory, so that what an allocator keeps counts as used.
pub struct Meter {
    context: Arc<CudaContext>,
    /// With the GPU open, before candle has made anything.
    free_at_first: usize,
}

impl Meter {
    pub fn new() -> Result<Self> {
        let context = CudaContext::new(0).map_err(Error::wrap)?;
        Ok(Self { free_at_first: context.mem_get_info().map_err(Error::wrap)?.0, context })
    }

    /// The most bytes that were seen in use during some work, or just after.
    fn peak<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(usize, T)> {
        let done = AtomicBool::new(false);
        let sample = || {
            let mut least = usize::MAX;
            loop {
                let is_last = done.load(Ordering::SeqCst);
                least = least.min(self.context.mem_get_info().map_err(Error::wrap)?.0);
                if is_last {
                    return Ok::<_, Error>(self.free_at_first.saturating_sub(least));
                }
                std::thread::sleep(Duration::from_micros(200));
            }
        };
        std::thread::scope(|scope| {
            let sampler = scope.spawn(sample);
            let result = work();
            done.store(true, Ordering::SeqCst);
            Ok((sampler.join().expect("the sampler does not panic")?, result?))
        })
    }
}

/// Uploads tokens, runs the model and reads back the likeliest next token. It gives the logits too.
fn step(bench: &Bench, model: &mut Model, tokens: &[u32], position: usize) -> Result<(u32, Tensor)> {
    let logits = model(&Tensor::from_slice(tokens, (1, tokens.len()), &bench.device)?, position)?;
    Ok((logits.squeeze(0)?.argmax(D::Minus1)?.to_scalar()?, logits))
}

/// Measures what is wanted of one model, and says how many figures those were.
pub fn run(bench: &Bench, weights: Weights, meter: Option<&Meter>) -> Result<usize> {
    let (lengths, stretch) = if bench.tiny { ([12, 24], 2) } else { ([512, 2048], 64) };
    let kind = match weights {
        Weights::Bf16 => "bf16",
        Weights::Q4K => "q4k",
    };
    let wanted = |part: &str| {
        let named = lengths.into_iter().map(|length| (format!("{part}/{kind}/{length}"), length));
        Vec::from_iter(named.filter(|(name, _)| bench.wants(name)))
    };
    let memories = Vec::from_iter(wanted("memory").into_iter().zip(meter.into_iter().cycle()));
    let prefills = wanted("prefill");
    let decode = Some(format!("decode/{kind}")).filter(|name| bench.wants(name));
    let count = memories.len() + prefills.len() + decode.iter().len();
    if count == 0 {
        return Ok(0);
    }

    let config = model::config(bench.tiny);
    let mut rng = SmallRng::seed_from_u64(3);
    let text = Vec::from_iter((0..lengths[1]).map(|_| rng.random_range(0..config.vocab_size as u32)));
    let model = &mut model::load(weights, &config, &bench.device)?;
    for ((name, length), meter) in memories {
        let (bytes, (_, logits)) = meter.peak(|| step(bench, model, &text[..length], 0))?;
        record::print(&name, bytes as f64 / f64::from(1 << 20), "MiB", &logits)?;
    }
    for (name, length) in prefills {
        let (_, logits) = step(bench, model, &text[..length], 0)?;
        let seconds = bench.median_seconds(5, || step(bench, model, &text[..length], 0).map(drop))?;
        record::print(&name, length as f64 / seconds, "tokens/s", &logits)?;
    }
    if let Some(name) = decode {
        // The warm-up follows a given text, since builds that round differently would choose different ones.
        let (mut token, mut logits) = step(bench, model, &text[..stretch], 0)?;
        for position in stretch..2 * stretch {
            (token, logits) = step(bench, model, &text[position..=position], position)?;
        }
        // One text goes on growing, so no run meets a length that an earlier one has had.
        let mut positions = 2 * stretch..;
        let seconds = bench.median_seconds(5, || {
            for position in positions.by_ref().take(stretch) {
                token = step(bench, model, &[token], position)?.0;
            }
            Ok(())
        })?;
        record::print(&name, stretch as f64 / seconds, "tokens/s", &logits)?;
    }
    Ok(count)
}
