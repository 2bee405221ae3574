//! Embeds sentences with a BERT model on the GPU, and prints each one's cosine similarity to the first.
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

/// A unit vector for each sentence, as the rows of a CPU tensor: the direction of the mean of its tokens' states.
fn embed(files: &Files<Config>, sentences: &[String], device: &Device) -> Result<Tensor> {
    let model = BertModel::load(files.weights(device)?, &files.config)?;
    let add_special_tokens = true;
    let encoded = files.tokenizer.encode_batch(sentences.to_vec(), add_special_tokens).map_err(Error::from_boxed)?;
    // Shorter sentences are padded, and the mask is 0 for the padding.
    let tokens = Tensor::new(Vec::from_iter(encoded.iter().map(|text| text.get_ids().to_vec())), device)?;
    let mask = Tensor::new(Vec::from_iter(encoded.iter().map(|text| text.get_attention_mask().to_vec())), device)?;

    // The states are `[sentence, token, feature]`. The zeros are the tokens' types: each text is a single segment.
    let states = model.forward(&tokens, &tokens.zeros_like()?, Some(&mask))?;
    let token_weights = mask.to_dtype(states.dtype())?.unsqueeze(2)?;
    let sums = states.broadcast_mul(&token_weights)?.sum(1)?;
    let lengths = sums.sqr()?.sum_keepdim(1)?.sqrt()?;
    Ok(sums.broadcast_div(&lengths)?.to_device(&Device::Cpu)?)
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
    // Reads the model's configuration, tokenizer and weights from a folder, or downloads them from Hugging Face.
    let mut files = Files::find(model.as_deref().unwrap_or(MODEL))?;
    files.tokenizer.with_padding(Some(PaddingParams::default()));

    let embeddings = embed(&files, &sentences, &device)?;
    // The rows are unit vectors, so each one's dot product with row 0 is their cosine.
    let similarities = embeddings.broadcast_mul(&embeddings.get(0)?)?.sum(1)?.to_vec1::<f32>()?;
    for (sentence, cosine) in sentences.iter().zip(similarities) {
        println!("{cosine:6.3}  {sentence}");
    }

    if check {
        let expected = embed(&files, &sentences, &Device::Cpu)?;
        let cosines = (embeddings * expected)?.sum(1)?.to_vec1::<f32>()?;
        println!("cosines with the CPU's embeddings: {cosines:.7?}");
        // The two devices round their sums differently. The bound is a loose margin for that: an angle of about 0.8°.
        ensure!(cosines.iter().all(|&cosine| cosine >= 0.9999), "each must be at least 0.9999");
    }
    Ok(())
}
