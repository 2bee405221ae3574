//! Finds a Llama's files, which are a GGUF file or a Hugging Face model, and runs it on a device.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use candle_rocm::quantized::gguf_file::Content;
use candle_rocm::quantized::tokenizer::TokenizerFromGguf;
use candle_rocm::{DType, Device, Tensor};
use candle_transformers::models::llama::{Cache, Config, Llama, LlamaConfig, LlamaEosToks};
use candle_transformers::models::quantized_llama::ModelWeights;
use tokenizers::Tokenizer;

use crate::hub::Files;
use crate::quantize;

/// A model before it is on any device.
pub struct Source {
    pub tokenizer: Tokenizer,
    /// The tokens that mark the end of a text.
    pub end_tokens: Vec<u32>,
    weights: Weights,
}

enum Weights {
    Plain(Box<(Files<LlamaConfig>, Config)>),
    /// The bytes of a GGUF file.
    Quantized(Vec<u8>),
    GgufFile(PathBuf),
}

impl Source {
    /// `model` is a GGUF file, a folder, or a name on Hugging Face. `tokenizer` replaces the model's own.
    pub fn find(model: &str, tokenizer: Option<&str>, quantized: bool) -> Result<Self> {
        let tokenizer = tokenizer.map(read_tokenizer).transpose()?;
        if model.ends_with(".gguf") || Path::new(model).is_file() {
            ensure!(!quantized, "--quantized is for safetensors; a GGUF file is used as it is");
            return Self::from_gguf(model, tokenizer).with_context(|| format!("cannot use {model}"));
        }

        let files = Files::<LlamaConfig>::find(model)?;
        let use_flash_attention = false;
        let config = files.config.clone().into_config(use_flash_attention);
        let tokenizer = tokenizer.unwrap_or_else(|| files.tokenizer.clone());
        let end_tokens = match &config.eos_token_id {
            Some(LlamaEosToks::Single(token)) => vec![*token],
            Some(LlamaEosToks::Multiple(tokens)) => tokens.clone(),
            None => Vec::new(),
        };
        let weights = if quantized {
            Weights::Quantized(quantize::to_gguf(&files.weights(&Device::Cpu)?, &config)?)
        } else {
            Weights::Plain(Box::new((files, config)))
        };
        Ok(Self { tokenizer, end_tokens, weights })
    }

    fn from_gguf(path: &str, tokenizer: Option<Tokenizer>) -> Result<Self> {
        let content = Content::read(&mut BufReader::new(File::open(path)?)).context("it is no whole GGUF file")?;
        if let Some(architecture) = content.metadata.get("general.architecture") {
            let architecture = architecture.to_string()?;
            ensure!(architecture == "llama", "its architecture is {architecture}, and this example runs only llama");
        }

        let tokenizer = match tokenizer {
            Some(tokenizer) => tokenizer,
            None => Tokenizer::from_gguf(&content)
                .context("candle cannot build its tokenizer; give the model's tokenizer.json to --tokenizer")?,
        };
        let end_keys = ["tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id"];
        let end_tokens = end_keys.iter().filter_map(|&key| content.metadata.get(key)?.to_u32().ok()).collect();
        Ok(Self { tokenizer, end_tokens, weights: Weights::GgufFile(path.into()) })
    }

    /// Puts the weights on a device.
    pub fn load(&self, device: &Device) -> Result<Model> {
        let network = match &self.weights {
            Weights::Plain(plain) => {
                let (files, config) = &**plain;
                let use_kv_cache = true;
                let cache = Cache::new(use_kv_cache, DType::F32, config, device)?;
                Network::Plain(Llama::load(files.weights(device)?, config)?, cache)
            }
            Weights::Quantized(bytes) => load_gguf(Cursor::new(bytes), device)?,
            Weights::GgufFile(path) => load_gguf(BufReader::new(File::open(path)?), device)
                .with_context(|| format!("cannot load the weights of {}", path.display()))?,
        };
        // Loading leaves deferred work. Were that fused with the first prompt's, it would need kernels of its own.
        device.synchronize()?;
        Ok(Model { network, device: device.clone(), position: 0 })
    }
}

fn read_tokenizer(path: &str) -> Result<Tokenizer> {
    Tokenizer::from_file(path).map_err(Error::from_boxed).with_context(|| format!("cannot read the tokenizer {path}"))
}

fn load_gguf(mut file: impl Read + Seek, device: &Device) -> Result<Network> {
    let content = Content::read(&mut file)?;
    Ok(Network::Quantized(ModelWeights::from_gguf(content, &mut file, device)?))
}

/// Either of candle-transformers' Llamas. The quantized one keeps its key-value cache inside.
#[derive(Clone)]
enum Network {
    Plain(Llama, Cache),
    Quantized(ModelWeights),
}

/// A model on a device, and the text that it has read so far. A clone shares the weights.
#[derive(Clone)]
pub struct Model {
    network: Network,
    device: Device,
    /// The number of tokens that it has read.
    position: usize,
}

impl Model {
    /// Reads more of the text, and returns the likeliest next token.
    pub fn next_token(&mut self, tokens: &[u32]) -> Result<u32> {
        // The model takes a batch of texts along axis 0, and here there is one.
        let batch = Tensor::new(tokens, &self.device)?.unsqueeze(0)?;
        let logits = match &mut self.network {
            Network::Plain(model, cache) => model.forward(&batch, self.position, cache),
            Network::Quantized(model) => model.forward(&batch, self.position),
        };
        self.position += tokens.len();
        Ok(logits?.squeeze(0)?.argmax(0)?.to_scalar()?)
    }
}
