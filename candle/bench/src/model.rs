//! Builds the benchmark's models: candle-transformers' unquantized and quantized Llamas, in the shape of Llama 3.2 1B,
//! with random weights.
//!
//! The weights come from one *pool* of random data, as large as the largest matrix. Each matrix is a
//! copy of a part of the pool, from a random offset. The weights of the norms are all 1.

use std::collections::HashMap;
use std::io::Cursor;

use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::{Content, TensorInfo, Value, VersionedMagic};
use candle_core::{DType, Device, Result, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Config, Llama};
use candle_transformers::models::quantized_llama::ModelWeights;
use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// The type of the weights, which also chooses between the unquantized Llama and the quantized one.
#[derive(Clone, Copy)]
pub enum Weights {
    Bf16,
    Q4K,
}

/// Takes tokens and the position of the first, and returns the logits of the next. Position 0 starts a new text.
pub type Model = Box<dyn FnMut(&Tensor, usize) -> Result<Tensor>>;

/// The shape of Llama 3.2 1B, or with `tiny`, a much smaller one.
pub fn config(tiny: bool) -> Config {
    let size = |full: usize, shrunk: usize| if tiny { shrunk } else { full };
    Config {
        hidden_size: size(2048, 256),
        intermediate_size: size(8192, 512),
        vocab_size: size(128_256, 1024),
        num_hidden_layers: size(16, 2),
        num_attention_heads: size(32, 4),
        num_key_value_heads: size(8, 1),
        max_position_embeddings: size(4096, 64),
        rope_theta: 500_000.0,
        tie_word_embeddings: true,
        // `false`: no flash attention.
        ..Config::config_7b_v2(false)
    }
}

/// One of the model's tensors.
struct TensorSpec {
    safetensors_name: String,
    gguf_name: String,
    shape: Vec<usize>,
}

/// All the model's tensors. The first, the embedding table, is the largest.
fn tensors(config: &Config) -> Vec<TensorSpec> {
    let hidden = config.hidden_size;
    let intermediate = config.intermediate_size;
    // The width of the keys, and of the values: the size of a head times the number of key-value heads.
    let key_value = hidden / config.num_attention_heads * config.num_key_value_heads;

    let mut all = Vec::new();
    let mut add = |safetensors: &str, gguf: &str, shape: &[usize]| {
        all.push(TensorSpec {
            safetensors_name: format!("model.{safetensors}.weight"),
            gguf_name: format!("{gguf}.weight"),
            shape: shape.to_vec(),
        });
    };
    add("embed_tokens", "token_embd", &[config.vocab_size, hidden]);
    add("norm", "output_norm", &[hidden]);
    for layer in 0..config.num_hidden_layers {
        let mut add_to_layer = |safetensors: &str, gguf: &str, shape: &[usize]| {
            add(&format!("layers.{layer}.{safetensors}"), &format!("blk.{layer}.{gguf}"), shape);
        };
        add_to_layer("input_layernorm", "attn_norm", &[hidden]);
        add_to_layer("self_attn.q_proj", "attn_q", &[hidden, hidden]);
        add_to_layer("self_attn.k_proj", "attn_k", &[key_value, hidden]);
        add_to_layer("self_attn.v_proj", "attn_v", &[key_value, hidden]);
        add_to_layer("self_attn.o_proj", "attn_output", &[hidden, hidden]);
        add_to_layer("post_attention_layernorm", "ffn_norm", &[hidden]);
        add_to_layer("mlp.gate_proj", "ffn_gate", &[intermediate, hidden]);
        add_to_layer("mlp.up_proj", "ffn_up", &[intermediate, hidden]);
        add_to_layer("mlp.down_proj", "ffn_down", &[hidden, intermediate]);
    }
    all
}

/// Builds a model on the device. Its weights have a standard deviation of about 0.02.
pub fn load(weights: Weights, config: &Config, device: &Device) -> Result<Model> {
    // The seed is arbitrary.
    let rng = SmallRng::seed_from_u64(2);
    let pool_len = config.vocab_size * config.hidden_size;
    match weights {
        Weights::Bf16 => plain(rng, pool_len, config, device),
        Weights::Q4K => quantized(rng, pool_len, config, device),
    }
}

fn plain(mut rng: SmallRng, pool_len: usize, config: &Config, device: &Device) -> Result<Model> {
    // A uniform distribution of the width 0.07 has a standard deviation of 0.02.
    let pool = Vec::from_iter((0..pool_len).map(|_| bf16::from_f32((rng.random::<f32>() - 0.5) * 0.07)));
    let mut named = HashMap::new();
    for TensorSpec { safetensors_name, shape, .. } in tensors(config) {
        let len = shape.iter().product();
        let is_norm = shape.len() == 1;
        let values = if is_norm { &vec![bf16::ONE; len] } else { &pool[rng.random_range(0..=pool_len - len)..][..len] };
        named.insert(safetensors_name, Tensor::from_slice(values, shape, device)?);
    }

    let llama = Llama::load(VarBuilder::from_tensors(named, DType::BF16, device), config)?;
    let use_kv_cache = true;
    let empty_cache = Cache::new(use_kv_cache, DType::BF16, config, device)?;
    let mut cache = empty_cache.clone();
    Ok(Box::new(move |tokens, position| {
        if position == 0 {
            cache = empty_cache.clone();
        }
        llama.forward(tokens, position, &mut cache)
    }))
}

/// The quantized Llama loads from a GGUF file. Here the file's data is the pool, as random Q4_K blocks, and then one
/// row of ones. The tensors' offsets all point into that.
fn quantized(mut rng: SmallRng, pool_len: usize, config: &Config, device: &Device) -> Result<Model> {
    let block_len = GgmlDType::Q4K.block_size();
    let block_bytes = GgmlDType::Q4K.type_size();
    let mut file = vec![0; pool_len / block_len * block_bytes];
    rng.fill(&mut file[..]);
    // A block starts with two `f16`s, the units of its scales and of its offsets. A weight is scale · code − offset.
    // Random scales and offsets have the same mean, and a 4-bit code's mean is 7.5, so units in the ratio 1 : 7.5 make
    // the mean weight 0.
    // The common factor, 5 / 65536, sets only the weights' spread, which is to be about 0.02.
    let units = [5.0, 37.5].map(|unit| f16::from_f32(unit / 65536.0).to_le_bytes());
    for block in file.chunks_mut(block_bytes) {
        block[..size_of_val(&units)].copy_from_slice(units.as_flattened());
    }
    let ones_offset = file.len();
    file.extend(1f32.to_le_bytes().repeat(config.hidden_size));

    let mut tensor_infos = HashMap::new();
    for TensorSpec { gguf_name, shape, .. } in tensors(config) {
        let (ggml_dtype, offset) = match shape[..] {
            [rows, columns] => {
                let first_block = rng.random_range(0..=(pool_len - rows * columns) / block_len);
                (GgmlDType::Q4K, first_block * block_bytes)
            }
            // A tensor with one axis is a norm's weights. All of those share the row of ones.
            _ => (GgmlDType::F32, ones_offset),
        };
        tensor_infos.insert(gguf_name, TensorInfo { ggml_dtype, shape: shape.into(), offset: offset as u64 });
    }

    let count = |count: usize| Value::U32(count as u32);
    let metadata = [
        ("attention.head_count", count(config.num_attention_heads)),
        ("attention.head_count_kv", count(config.num_key_value_heads)),
        ("attention.layer_norm_rms_epsilon", Value::F32(config.rms_norm_eps as f32)),
        ("block_count", count(config.num_hidden_layers)),
        ("embedding_length", count(config.hidden_size)),
        ("rope.dimension_count", count(config.hidden_size / config.num_attention_heads)),
        ("rope.freq_base", Value::F32(config.rope_theta)),
    ];
    let content = Content {
        magic: VersionedMagic::GgufV3,
        metadata: metadata.map(|(key, value)| (format!("llama.{key}"), value)).into(),
        tensor_infos,
        tensor_data_offset: 0,
    };
    let mut llama = ModelWeights::from_gguf(content, &mut Cursor::new(file), device)?;
    Ok(Box::new(move |tokens, position| llama.forward(tokens, position)))
}
