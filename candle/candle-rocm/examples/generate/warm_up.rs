//! Runs made-up prompts, so that a recording has the kernels for prompts that it has never seen.
//!
//! A kernel is chosen by its tensors' sizes and alignment, and never by their values. Each of the shortest prompts may
//! have kernels of its own. Above those, a kernel serves a range of lengths. A range often starts just after a round
//! number, and a kernel may differ for lengths that are odd.

use anyhow::{Context, Result};

use crate::model::Model;

/// Up to here, every length is run. Products and attention of up to eight rows have kernels of their own.
const LONGEST_SHORT_PROMPT: usize = 12;
/// The first steps after a prompt may move the key-value cache, and later ones extend it in place.
const DECODING_STEPS: usize = 3;

/// All short lengths, and then two lengths for each doubling with the odd one after each, up to `longest`.
pub fn sampled_lengths(longest: usize) -> Vec<usize> {
    let mut lengths = Vec::from_iter(1..=LONGEST_SHORT_PROMPT);
    for power in (4..=longest.max(1).ilog2()).map(|exponent| 1usize << exponent) {
        let halfway = power + power / 2;
        lengths.extend([power, power + 1, halfway, halfway + 1]);
    }
    lengths.retain(|&length| length + 1 < longest);
    lengths.extend(longest.saturating_sub(1).max(1)..=longest);
    lengths
}

/// Reads a prompt of each length, and decodes a few tokens after it.
pub fn run(model: &Model, lengths: impl IntoIterator<Item = usize>) -> Result<()> {
    for length in lengths {
        let before = candle_rocm::compiler_stats();
        answer(model.clone(), length).with_context(|| format!("cannot warm up for a prompt of {length} tokens"))?;
        if candle_rocm::compiler_stats() != before {
            eprintln!("warm-up: a prompt of {length} tokens needed more kernels");
        }
    }
    Ok(())
}

fn answer(mut model: Model, length: usize) -> Result<()> {
    let mut token = model.next_token(&vec![0; length])?;
    for _ in 0..DECODING_STEPS {
        token = model.next_token(&[token])?;
    }
    Ok(())
}
