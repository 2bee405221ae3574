//! Runs a small quantized Llama with seeded weights on the GPU, and compares its logits with those of candle's CPU
//! backend.
//!
//! candle keeps its temporary buffers in statics, which all tests of a process would share, so this is a program of its
//! own. The suite also runs it under `cargo redroc --check`, which looks for memory errors and leaks on the emulator.

use std::io::Cursor;

use candle_rocm::quantized::gguf_file::{self, Content, Value};
use candle_rocm::quantized::{GgmlDType, QTensor};
use candle_rocm::{Device, Result, Tensor};
use candle_transformers::models::quantized_llama::ModelWeights;
use rand::{Rng, SeedableRng, rngs::StdRng};

// The sizes are small and arbitrary, but each row of a matrix is a whole number of Q8_0's blocks of 32.
const VOCABULARY: usize = 48;
const WIDTH: usize = 64;
const HIDDEN: usize = 96;
const HEADS: usize = 2;
/// Ten arbitrary tokens. candle has one quantized product for up to eight rows and another for more, each with its own
/// temporary buffers. The prompt takes the second, and the single token after it the first.
const PROMPT: [u32; 10] = [3, 1, 4, 1, 5, 9, 26, 5, 35, 8];

/// A GGUF file of one layer, with its matrices in Q8_0.
fn model_file() -> Result<Vec<u8>> {
    let shapes: [(&str, &[usize]); 11] = [
        ("token_embd", &[VOCABULARY, WIDTH]),
        ("output_norm", &[WIDTH]),
        ("blk.0.attn_norm", &[WIDTH]),
        ("blk.0.attn_q", &[WIDTH, WIDTH]),
        ("blk.0.attn_k", &[WIDTH, WIDTH]),
        ("blk.0.attn_v", &[WIDTH, WIDTH]),
        ("blk.0.attn_output", &[WIDTH, WIDTH]),
        ("blk.0.ffn_norm", &[WIDTH]),
        ("blk.0.ffn_gate", &[HIDDEN, WIDTH]),
        ("blk.0.ffn_up", &[HIDDEN, WIDTH]),
        ("blk.0.ffn_down", &[WIDTH, HIDDEN]),
    ];
    // The seed and the ranges of the weights are arbitrary.
    let mut rng = StdRng::seed_from_u64(7);
    let mut tensors = Vec::new();
    for (name, shape) in shapes {
        let is_matrix = shape.len() == 2;
        let range = if is_matrix { -0.2f32..0.2 } else { 0.5..1.5 };
        let values = (0..shape.iter().product()).map(|_: usize| rng.random_range(range.clone())).collect();
        let tensor = Tensor::from_vec(values, shape, &Device::Cpu)?;
        let dtype = if is_matrix { GgmlDType::Q8_0 } else { GgmlDType::F32 };
        tensors.push((format!("{name}.weight"), QTensor::quantize(&tensor, dtype)?));
    }

    let metadata = [
        ("llama.attention.head_count", &Value::U32(HEADS as u32)),
        ("llama.attention.head_count_kv", &Value::U32(HEADS as u32)),
        ("llama.attention.layer_norm_rms_epsilon", &Value::F32(1e-5)),
        ("llama.block_count", &Value::U32(1)),
        ("llama.embedding_length", &Value::U32(WIDTH as u32)),
        ("llama.rope.dimension_count", &Value::U32((WIDTH / HEADS) as u32)),
    ];
    let named: Vec<(&str, &QTensor)> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    let mut file = Cursor::new(Vec::new());
    gguf_file::write(&mut file, &metadata, &named)?;
    Ok(file.into_inner())
}

/// The logits after the prompt, followed by those after one more token.
fn logits(file: &[u8], device: &Device) -> Result<Vec<f32>> {
    let mut file = Cursor::new(file);
    let mut model = ModelWeights::from_gguf(Content::read(&mut file)?, &mut file, device)?;
    let prefilled = model.forward(&Tensor::new(&[PROMPT], device)?, 0)?;
    // One more arbitrary token. The second argument is its position in the text.
    let decoded = model.forward(&Tensor::new(&[[7u32]], device)?, PROMPT.len())?;
    Tensor::cat(&[prefilled, decoded], 0)?.flatten_all()?.to_vec1()
}

#[test]
fn prefill_and_decoding_agree_with_the_cpu() -> Result<()> {
    let file = model_file()?;
    let expected = logits(&file, &Device::Cpu)?;
    let found = logits(&file, &candle_rocm::device(0)?)?;
    assert_eq!(found.len(), 2 * VOCABULARY);

    // The two devices round activations to bytes or to `bf16` in different places.
    // Each such rounding is up to about 0.4%, and a logit comes after several products. 3% of the largest logit is a
    // margin for them all, not a derived bound.
    let tolerance = 0.03 * expected.iter().fold(0f32, |largest, logit| largest.max(logit.abs()));
    for (index, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        assert!((found - expected).abs() < tolerance, "logit {index} is {found}, but {expected} on the CPU");
    }
    Ok(())
}
