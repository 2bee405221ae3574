//! Continues a text with a Llama model on the GPU, always taking the likeliest token.
//!
//! `--quantized` turns the weights into Q8_0 first. With `--check`, it also generates on the CPU,
//! and fails unless the two texts are the same.

#[path = "../hub/mod.rs"]
mod hub;
mod quantize;

use std::io::Cursor;

use anyhow::{Context, Error, Result, ensure};
use candle_rocm::quantized::gguf_file::Content;
use candle_rocm::{DType, Device, Tensor};
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig, LlamaEosToks};
use candle_transformers::models::quantized_llama::ModelWeights;
use hub::{Arguments, Files};

const USAGE: &str = "generate [--check] [--quantized] [--tokens COUNT] [--model NAME_OR_FOLDER] [PROMPT]";
const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const PROMPT: &str = "The capital of France is";

enum Model {
    Plain(Llama, Cache),
    Quantized(ModelWeights),
}

impl Model {
    fn load(files: &Files<LlamaConfig>, config: &Config, gguf: Option<&[u8]>, device: &Device) -> Result<Self> {
        Ok(match gguf.map(Cursor::new) {
            Some(mut file) => Self::Quantized(ModelWeights::from_gguf(Content::read(&mut file)?, &mut file, device)?),
            None => {
                Self::Plain(Llama::load(files.weights(device)?, config)?, Cache::new(true, DType::F32, config, device)?)
            }
        })
    }

    /// The likeliest token after some that start at a position.
    fn next(&mut self, tokens: &[u32], position: usize, device: &Device) -> Result<u32> {
        let tokens = Tensor::new(tokens, device)?.unsqueeze(0)?;
        let logits = match self {
            Self::Plain(model, cache) => model.forward(&tokens, position, cache),
            Self::Quantized(model) => model.forward(&tokens, position),
        };
        Ok(logits?.squeeze(0)?.argmax(0)?.to_scalar()?)
    }
}

fn ends_text(config: &Config, token: u32) -> bool {
    match &config.eos_token_id {
        Some(LlamaEosToks::Single(end)) => token == *end,
        Some(LlamaEosToks::Multiple(ends)) => ends.contains(&token),
        None => false,
    }
}

fn main() -> Result<()> {
    let mut arguments = Arguments::new();
    let check = arguments.flag("--check");
    let quantized = arguments.flag("--quantized");
    let count = arguments.value("--tokens")?.map_or(Ok(32), |count| count.parse()).context("--tokens needs a count")?;
    let model = arguments.value("--model")?;
    let words = arguments.words(USAGE)?;
    let prompt = if words.is_empty() { PROMPT.into() } else { words.join(" ") };

    let gpu = candle_rocm::device(0)?;
    let files = Files::<LlamaConfig>::find(model.as_deref().unwrap_or(MODEL))?;
    let config = files.config.clone().into_config(false);
    let prompt = files.tokenizer.encode(prompt, true).map_err(Error::from_boxed)?.get_ids().to_vec();
    ensure!(!prompt.is_empty(), "the prompt has no tokens");
    let gguf = quantized.then(|| quantize::to_gguf(&files.weights(&Device::Cpu)?, &config)).transpose()?;

    let generate = |device: &Device| {
        let mut model = Model::load(&files, &config, gguf.as_deref(), device)?;
        let mut tokens = prompt.clone();
        for step in 0..count {
            let position = if step == 0 { 0 } else { tokens.len() - 1 };
            let token = model.next(&tokens[position..], position, device)?;
            if step == 0 && !device.is_cpu() {
                let stats = redroc_ops::kernel_stats();
                let compiled = stats.compiled;
                let time = stats.compile_time;
                let cached = stats.cached;
                println!(
                    "before the first token: {compiled} kernels compiled in {time:.1?}, and {cached} found on disk"
                );
            }
            if ends_text(&config, token) {
                break;
            }
            tokens.push(token);
        }
        files.tokenizer.decode(&tokens, false).map_err(Error::from_boxed)
    };
    let text = generate(&gpu)?;
    println!("{text}");
    if check {
        let expected = generate(&Device::Cpu)?;
        ensure!(text == expected, "the CPU's text is another: {expected}");
        println!("the CPU's text is the same");
    }
    Ok(())
}
