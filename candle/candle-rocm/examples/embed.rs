//! Embeds sentences with a BERT model on the GPU, and prints how like the first each is.
//!
//! With `--check`, it also embeds them on the CPU, and fails unless the two agree.

mod hub;

use anyhow::{Error, Result, ensure};
use candle_rocm::{Device, Tensor};
use candle_transformers::models::bert::{BertModel, Config};
use hub::{Arguments, Files};
use tokenizers::PaddingParams;

const USAGE: &str = "embed [--check] [--model NAME_OR_FOLDER] [SENTENCE]...";
const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const SENTENCES: [&str; 3] = ["A cat sleeps.", "The kitten is napping.", "Prices rose."];

/// A row of length 1 for each sentence, on the CPU: the direction of the mean of its tokens' states.
fn embed(files: &Files<Config>, sentences: &[String], device: &Device) -> Result<Tensor> {
    let model = BertModel::load(files.weights(device)?, &files.config)?;
    let encoded = files.tokenizer.encode_batch(sentences.to_vec(), true).map_err(Error::from_boxed)?;
    let tokens = Tensor::new(Vec::from_iter(encoded.iter().map(|one| one.get_ids().to_vec())), device)?;
    let mask = Tensor::new(Vec::from_iter(encoded.iter().map(|one| one.get_attention_mask().to_vec())), device)?;

    let states = model.forward(&tokens, &tokens.zeros_like()?, Some(&mask))?;
    let sums = states.broadcast_mul(&mask.to_dtype(states.dtype())?.unsqueeze(2)?)?.sum(1)?;
    Ok(sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)?.to_device(&Device::Cpu)?)
}

fn main() -> Result<()> {
    let mut arguments = Arguments::new();
    let check = arguments.flag("--check");
    let model = arguments.value("--model")?;
    let mut sentences = arguments.words(USAGE)?;
    if sentences.is_empty() {
        sentences = SENTENCES.map(String::from).into();
    }
    let device = candle_rocm::device(0)?;
    let mut files = Files::find(model.as_deref().unwrap_or(MODEL))?;
    files.tokenizer.with_padding(Some(PaddingParams::default()));

    let embeddings = embed(&files, &sentences, &device)?;
    let likeness = embeddings.broadcast_mul(&embeddings.get(0)?)?.sum(1)?.to_vec1::<f32>()?;
    for (sentence, cosine) in sentences.iter().zip(likeness) {
        println!("{cosine:6.3}  {sentence}");
    }
    if check {
        let cosines = (embeddings * embed(&files, &sentences, &Device::Cpu)?)?.sum(1)?.to_vec1::<f32>()?;
        println!("cosines with the CPU's embeddings: {cosines:.7?}");
        ensure!(cosines.iter().all(|&cosine| cosine >= 0.9999), "each must be at least 0.9999");
    }
    Ok(())
}
