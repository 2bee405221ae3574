//! What the examples that run real models share: their options, and a model's files.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Error, Result, ensure};
use candle_nn::VarBuilder;
use candle_rocm::{DType, Device};
use tokenizers::Tokenizer;

const NAMES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// The command line, from which options are taken until only words are left.
pub struct Arguments(Vec<String>);

impl Arguments {
    pub fn new() -> Self {
        Self(std::env::args().skip(1).collect())
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.0.extract_if(.., |argument| argument == name).count() > 0
    }

    pub fn value(&mut self, name: &str) -> Result<Option<String>> {
        let Some(place) = self.0.iter().position(|argument| argument == name) else { return Ok(None) };
        self.0
            .drain(place..self.0.len().min(place + 2))
            .nth(1)
            .with_context(|| format!("{name} needs a value"))
            .map(Some)
    }

    pub fn words(self, usage: &str) -> Result<Vec<String>> {
        ensure!(!self.0.iter().any(|argument| argument.starts_with("--")), "usage: {usage}");
        Ok(self.0)
    }
}

pub struct Files<Config> {
    pub config: Config,
    pub tokenizer: Tokenizer,
    weights: Vec<u8>,
}

/// Gets a model's files into Hugging Face's usual cache with its `hf` command, and says where they are.
fn download(model: &str) -> Result<PathBuf> {
    let mut command = Command::new("hf");
    command.args(["download", "--quiet", "--", model]).args(NAMES).stderr(Stdio::inherit());
    let output =
        command.output().context("cannot run `hf`: `pip install huggingface_hub`, or give --model a folder")?;
    ensure!(output.status.success(), "{model} is no folder, and `hf` could not download it");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

impl<Config: serde::de::DeserializeOwned> Files<Config> {
    /// From a folder, or if there is none of that name, from Hugging Face.
    pub fn find(model: &str) -> Result<Self> {
        let folder = if Path::new(model).is_dir() { model.into() } else { download(model)? };
        let read = |name| std::fs::read(folder.join(name)).with_context(|| format!("cannot read {name} of {model}"));
        let [config, tokenizer, weights] = NAMES.map(read);
        Ok(Self {
            config: serde_json::from_slice(&config?).with_context(|| format!("{model} is another kind of model"))?,
            tokenizer: Tokenizer::from_bytes(tokenizer?).map_err(Error::from_boxed)?,
            weights: weights?,
        })
    }

    /// Each is converted to `f32` as it is asked for.
    pub fn weights(&self, device: &Device) -> Result<VarBuilder<'_>> {
        Ok(VarBuilder::from_slice_safetensors(&self.weights, DType::F32, device)?)
    }
}
