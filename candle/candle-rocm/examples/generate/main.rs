//! Continues a text with a Llama model on the GPU, always taking the likeliest token.
//!
//! `--quantized` turns the weights into Q8_0 first. With `--check`, it also generates on the CPU,
//! and fails unless the two texts are the same.
//!
//! Q8_0 is ggml's format of 8-bit weights, and GGUF is its file format, which candle's quantized Llama loads.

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
const DEFAULT_TOKEN_COUNT: usize = 32;

/// Either of candle-transformers' Llamas. The quantized one keeps its key-value cache inside.
enum Model {
    Plain(Llama, Cache),
    Quantized(ModelWeights),
}

impl Model {
    /// Loads the quantized model from `gguf` if that is given, and otherwise the unquantized one from `files`.
    fn load(files: &Files<LlamaConfig>, config: &Config, gguf: Option<&[u8]>, device: &Device) -> Result<Self> {
        if let Some(gguf) = gguf {
            let mut file = Cursor::new(gguf);
            let content = Content::read(&mut file)?;
            return Ok(Self::Quantized(ModelWeights::from_gguf(content, &mut file, device)?));
        }
        let model = Llama::load(files.weights(device)?, config)?;
        let use_kv_cache = true;
        let cache = Cache::new(use_kv_cache, DType::F32, config, device)?;
        Ok(Self::Plain(model, cache))
    }

    /// Runs the model on the part of the text that starts at `position`, and returns the likeliest next token.
    fn next_token(&mut self, tokens: &[u32], position: usize, device: &Device) -> Result<u32> {
        // The model takes a batch of texts along axis 0, and here there is one.
        let tokens = Tensor::new(tokens, device)?.unsqueeze(0)?;
        let logits = match self {
            Self::Plain(model, cache) => model.forward(&tokens, position, cache),
            Self::Quantized(model) => model.forward(&tokens, position),
        };
        Ok(logits?.squeeze(0)?.argmax(0)?.to_scalar()?)
    }
}

/// Whether the token marks the end of a text.
fn ends_text(config: &Config, token: u32) -> bool {
    match &config.eos_token_id {
        Some(LlamaEosToks::Single(end)) => token == *end,
        Some(LlamaEosToks::Multiple(ends)) => ends.contains(&token),
        None => false,
    }
}

/// The prompt's tokens, followed by up to `count` more from the model.
fn continue_text(
    model: &mut Model,
    config: &Config,
    prompt: &[u32],
    count: usize,
    device: &Device,
) -> Result<Vec<u32>> {
    let mut tokens = prompt.to_vec();
    for step in 0..count {
        // The first step reads the whole prompt. After that, the cache covers all but the last token.
        let position = if step == 0 { 0 } else { tokens.len() - 1 };
        let token = model.next_token(&tokens[position..], position, device)?;
        if step == 0 && !device.is_cpu() {
            print_compilation_stats();
        }
        if ends_text(config, token) {
            break;
        }
        tokens.push(token);
    }
    Ok(tokens)
}

fn print_compilation_stats() {
    let stats = redroc_ops::kernel_stats();
    println!(
        "before the first token: {} kernels compiled in {:.1?}, and {} found on disk",
        stats.compiled, stats.compile_time, stats.cached
    );
}

fn main() -> Result<()> {
    let mut arguments = Arguments::new();
    let check = arguments.flag("--check");
    let quantized = arguments.flag("--quantized");
    let count = match arguments.value("--tokens")? {
        Some(count) => count.parse().context("--tokens needs a count")?,
        None => DEFAULT_TOKEN_COUNT,
    };
    let model = arguments.value("--model")?;
    let words = arguments.words(USAGE)?;
    let prompt = if words.is_empty() { PROMPT.into() } else { words.join(" ") };

    let gpu = candle_rocm::device(0)?;
    // Reads the model's configuration, tokenizer and weights from a folder, or downloads them from Hugging Face.
    let files = Files::<LlamaConfig>::find(model.as_deref().unwrap_or(MODEL))?;
    let use_flash_attention = false;
    let config = files.config.clone().into_config(use_flash_attention);
    let add_special_tokens = true;
    let prompt = files.tokenizer.encode(prompt, add_special_tokens).map_err(Error::from_boxed)?.get_ids().to_vec();
    ensure!(!prompt.is_empty(), "the prompt has no tokens");
    let gguf = if quantized { Some(quantize::to_gguf(&files.weights(&Device::Cpu)?, &config)?) } else { None };

    let generate = |device: &Device| {
        let mut model = Model::load(&files, &config, gguf.as_deref(), device)?;
        let tokens = continue_text(&mut model, &config, &prompt, count, device)?;
        let skip_special_tokens = false;
        files.tokenizer.decode(&tokens, skip_special_tokens).map_err(Error::from_boxed)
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
