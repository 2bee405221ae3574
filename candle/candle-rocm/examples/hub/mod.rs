//! What the examples that run real models share: their options, and a model's files.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Error, Result, ensure};
use candle_nn::VarBuilder;
use candle_rocm::{DType, Device};
use tokenizers::Tokenizer;

/// The files that a model consists of.
const FILE_NAMES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// The command line. Each method removes what it reads, until only plain words are left.
pub struct Arguments {
    remaining: Vec<String>,
}

impl Arguments {
    pub fn new() -> Self {
        Self { remaining: std::env::args().skip(1).collect() }
    }

    /// Whether an option without a value was given.
    pub fn flag(&mut self, name: &str) -> bool {
        self.remaining.extract_if(.., |argument| argument == name).count() > 0
    }

    /// The value that follows an option, if the option was given.
    pub fn value(&mut self, name: &str) -> Result<Option<String>> {
        let Some(position) = self.remaining.iter().position(|argument| argument == name) else { return Ok(None) };
        self.remaining.remove(position);
        ensure!(position < self.remaining.len(), "{name} needs a value");
        Ok(Some(self.remaining.remove(position)))
    }

    /// All that is left. An option among those words is unknown, and gives `usage` as the error.
    pub fn words(self, usage: &str) -> Result<Vec<String>> {
        ensure!(!self.remaining.iter().any(|argument| argument.starts_with("--")), "usage: {usage}");
        Ok(self.remaining)
    }
}

/// A model's files, read into memory.
pub struct Files<Config> {
    pub config: Config,
    pub tokenizer: Tokenizer,
    /// In the safetensors format.
    weights: Vec<u8>,
}

/// Gets a model's files into Hugging Face's usual cache with its `hf` command, and returns their folder.
fn download(model: &str) -> Result<PathBuf> {
    let mut command = Command::new("hf");
    command.args(["download", "--quiet", "--", model]).args(FILE_NAMES).stderr(Stdio::inherit());
    let output =
        command.output().context("cannot run `hf`: `pip install huggingface_hub`, or give --model a folder")?;
    ensure!(output.status.success(), "{model} is no folder, and `hf` could not download it");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

impl<Config: serde::de::DeserializeOwned> Files<Config> {
    /// Reads the folder `model`, or if there is no such folder, downloads the model of that name from Hugging Face.
    pub fn find(model: &str) -> Result<Self> {
        let folder = if Path::new(model).is_dir() { model.into() } else { download(model)? };
        let read = |name| std::fs::read(folder.join(name)).with_context(|| format!("cannot read {name} of {model}"));
        let [config, tokenizer, weights] = FILE_NAMES.map(read);
        Ok(Self {
            config: serde_json::from_slice(&config?).with_context(|| format!("{model} is another kind of model"))?,
            tokenizer: Tokenizer::from_bytes(tokenizer?).map_err(Error::from_boxed)?,
            weights: weights?,
        })
    }

    /// A loader that converts each tensor to `f32`, and moves it to `device`, when a model asks for it.
    pub fn weights(&self, device: &Device) -> Result<VarBuilder<'_>> {
        Ok(VarBuilder::from_slice_safetensors(&self.weights, DType::F32, device)?)
    }
}
