//! Makes a tiny Llama with seeded weights, as a GGUF file that has its own tokenizer. Each byte of a text is one token.

use std::fs::File;
use std::path::Path;

use candle_rocm::quantized::gguf_file::{self, Value};
use candle_rocm::quantized::{GgmlDType, QTensor};
use candle_rocm::{Device, Result, Tensor};
use rand::{Rng, SeedableRng, rngs::StdRng};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

// The sizes are small and arbitrary, but each row of a matrix is a whole number of Q8_0's blocks of 32.
const VOCABULARY: usize = 256;
const WIDTH: usize = 64;
const HIDDEN: usize = 96;
const HEADS: usize = 2;
const KEY_HEADS: usize = 1;
const HEAD_WIDTH: usize = WIDTH / HEADS;
const LAYERS: usize = 2;
/// The GPU and the CPU round in different places, so they may choose differently between two tokens that are almost
/// equally likely. With this seed, the best logit leads by over 2.5% in the first four steps after each tested prompt.
const SEED: u64 = 57;

const OUTER_TENSORS: [(&str, &[usize]); 3] =
    [("token_embd", &[VOCABULARY, WIDTH]), ("output_norm", &[WIDTH]), ("output", &[VOCABULARY, WIDTH])];
const LAYER_TENSORS: [(&str, &[usize]); 9] = [
    ("attn_norm", &[WIDTH]),
    ("attn_q", &[WIDTH, WIDTH]),
    ("attn_k", &[KEY_HEADS * HEAD_WIDTH, WIDTH]),
    ("attn_v", &[KEY_HEADS * HEAD_WIDTH, WIDTH]),
    ("attn_output", &[WIDTH, WIDTH]),
    ("ffn_norm", &[WIDTH]),
    ("ffn_gate", &[HIDDEN, WIDTH]),
    ("ffn_up", &[HIDDEN, WIDTH]),
    ("ffn_down", &[WIDTH, HIDDEN]),
];

pub fn write(path: &Path) -> Result<()> {
    let mut rng = StdRng::seed_from_u64(SEED);
    let mut tensors = Vec::new();
    for (name, shape) in OUTER_TENSORS {
        tensors.push((format!("{name}.weight"), random_tensor(shape, &mut rng)?));
    }
    for layer in 0..LAYERS {
        for (name, shape) in LAYER_TENSORS {
            tensors.push((format!("blk.{layer}.{name}.weight"), random_tensor(shape, &mut rng)?));
        }
    }

    // A byte-level tokenizer stands for each byte by a printable character.
    let mut alphabet = Vec::from_iter(ByteLevel::alphabet());
    alphabet.sort();
    let tokens = alphabet.into_iter().map(|character| Value::String(character.into())).collect();
    let metadata = [
        ("general.architecture", &Value::String("llama".into())),
        ("llama.attention.head_count", &Value::U32(HEADS as u32)),
        ("llama.attention.head_count_kv", &Value::U32(KEY_HEADS as u32)),
        ("llama.attention.layer_norm_rms_epsilon", &Value::F32(1e-5)),
        ("llama.block_count", &Value::U32(LAYERS as u32)),
        ("llama.embedding_length", &Value::U32(WIDTH as u32)),
        ("llama.rope.dimension_count", &Value::U32(HEAD_WIDTH as u32)),
        ("tokenizer.ggml.model", &Value::String("gpt2".into())),
        // These rules put no space before the text.
        ("tokenizer.ggml.pre", &Value::String("qwen2".into())),
        ("tokenizer.ggml.tokens", &Value::Array(tokens)),
        ("tokenizer.ggml.merges", &Value::Array(Vec::new())),
    ];
    let named = Vec::from_iter(tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)));
    gguf_file::write(&mut File::create(path)?, &metadata, &named)
}

/// A matrix in Q8_0, or a norm's weights in `f32`. The ranges are arbitrary.
fn random_tensor(shape: &[usize], rng: &mut StdRng) -> Result<QTensor> {
    let is_matrix = shape.len() == 2;
    let range = if is_matrix { -0.2f32..0.2 } else { 0.5..1.5 };
    let values = (0..shape.iter().product()).map(|_: usize| rng.random_range(range.clone())).collect();
    let dtype = if is_matrix { GgmlDType::Q8_0 } else { GgmlDType::F32 };
    QTensor::quantize(&Tensor::from_vec(values, shape, &Device::Cpu)?, dtype)
}
