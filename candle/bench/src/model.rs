//! Builds the benchmark's models: candle-transformers' unquantized and quantized Llamas, in the shapes of Llama 3.2 1B
//! and Llama 3.1 8B, with random weights. It also writes them as GGUF files.
//!
//! The weights come from one *pool* of random data, as large as the largest matrix. Each matrix is a
//! copy of a part of the pool, from a random offset. The weights of the norms are all 1.

use std::collections::HashMap;
use std::fs::File;
use std::io::Cursor;
use std::path::Path;

use candle_core::quantized::GgmlDType;
use candle_core::quantized::ggml_file::qtensor_from_ggml;
use candle_core::quantized::gguf_file::{self, Content, TensorInfo, Value, VersionedMagic};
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    /// For an emulated GPU.
    Tiny,
    OneBillion,
    EightBillion,
}

pub fn config(model: Size) -> Config {
    let size = |tiny: usize, one_billion: usize, eight_billion: usize| match model {
        Size::Tiny => tiny,
        Size::OneBillion => one_billion,
        Size::EightBillion => eight_billion,
    };
    Config {
        hidden_size: size(256, 2048, 4096),
        intermediate_size: size(512, 8192, 14_336),
        vocab_size: size(1024, 128_256, 128_256),
        num_hidden_layers: size(2, 16, 32),
        num_attention_heads: size(4, 32, 32),
        num_key_value_heads: size(1, 8, 8),
        max_position_embeddings: size(64, 4096, 4096),
        rope_theta: 500_000.0,
        tie_word_embeddings: model != Size::EightBillion,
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
            safetensors_name: format!("{safetensors}.weight"),
            gguf_name: format!("{gguf}.weight"),
            shape: shape.to_vec(),
        });
    };
    add("model.embed_tokens", "token_embd", &[config.vocab_size, hidden]);
    add("model.norm", "output_norm", &[hidden]);
    if !config.tie_word_embeddings {
        add("lm_head", "output", &[config.vocab_size, hidden]);
    }
    for layer in 0..config.num_hidden_layers {
        let mut add_to_layer = |safetensors: &str, gguf: &str, shape: &[usize]| {
            add(&format!("model.layers.{layer}.{safetensors}"), &format!("blk.{layer}.{gguf}"), shape);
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

fn bf16_pool(rng: &mut SmallRng, len: usize) -> Vec<bf16> {
    // A uniform distribution of the width 0.07 has a standard deviation of 0.02.
    (0..len).map(|_| bf16::from_f32((rng.random::<f32>() - 0.5) * 0.07)).collect()
}

/// The blocks of `len` weights.
fn q4k_pool(rng: &mut SmallRng, len: usize) -> Vec<u8> {
    let block_bytes = GgmlDType::Q4K.type_size();
    let mut blocks = vec![0; len / GgmlDType::Q4K.block_size() * block_bytes];
    rng.fill(&mut blocks[..]);
    // A block starts with two `f16`s, the units of its scales and of its offsets. A weight is scale · code − offset.
    // Random scales and offsets have the same mean, and a 4-bit code's mean is 7.5, so units in the ratio 1 : 7.5 make
    // the mean weight 0.
    // The common factor, 5 / 65536, sets only the weights' spread, which is to be about 0.02.
    let units = [5.0, 37.5].map(|unit| f16::from_f32(unit / 65536.0).to_le_bytes());
    for block in blocks.chunks_mut(block_bytes) {
        block[..size_of_val(&units)].copy_from_slice(units.as_flattened());
    }
    blocks
}

fn plain(mut rng: SmallRng, pool_len: usize, config: &Config, device: &Device) -> Result<Model> {
    let pool = bf16_pool(&mut rng, pool_len);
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
    let mut file = q4k_pool(&mut rng, pool_len);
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

    let content = Content {
        magic: VersionedMagic::GgufV3,
        metadata: metadata(config).into_iter().collect(),
        tensor_infos,
        tensor_data_offset: 0,
    };
    let mut llama = ModelWeights::from_gguf(content, &mut Cursor::new(file), device)?;
    Ok(Box::new(move |tokens, position| llama.forward(tokens, position)))
}

/// What a GGUF file says of its model.
fn metadata(config: &Config) -> Vec<(String, Value)> {
    let count = |count: usize| Value::U32(count as u32);
    let of_llama = [
        ("attention.head_count", count(config.num_attention_heads)),
        ("attention.head_count_kv", count(config.num_key_value_heads)),
        ("attention.layer_norm_rms_epsilon", Value::F32(config.rms_norm_eps as f32)),
        ("block_count", count(config.num_hidden_layers)),
        ("context_length", count(16_384)),
        ("feed_forward_length", count(config.intermediate_size)),
        ("vocab_size", count(config.vocab_size)),
        ("embedding_length", count(config.hidden_size)),
        ("rope.dimension_count", count(config.hidden_size / config.num_attention_heads)),
        ("rope.freq_base", Value::F32(config.rope_theta)),
    ];
    let general = [("general.architecture", "llama"), ("tokenizer.ggml.model", "none")];
    let general = general.map(|(key, text)| (key.to_owned(), Value::String(text.into())));
    general.into_iter().chain(of_llama.map(|(key, value)| (format!("llama.{key}"), value))).collect()
}

/// Writes a model of this shape as a GGUF file. Every matrix is the start of the pool.
pub fn write_gguf(weights: Weights, config: &Config, path: &Path) -> Result<()> {
    // The seed is arbitrary.
    let rng = &mut SmallRng::seed_from_u64(2);
    let pool_len = config.vocab_size * config.hidden_size;
    let (dtype, pool) = match weights {
        Weights::Bf16 => (GgmlDType::BF16, bf16_pool(rng, pool_len).into_iter().flat_map(bf16::to_le_bytes).collect()),
        Weights::Q4K => (GgmlDType::Q4K, q4k_pool(rng, pool_len)),
    };
    let ones = 1f32.to_le_bytes().repeat(config.hidden_size);

    // Tensors of one shape are written from one copy.
    let specs = tensors(config);
    let mut by_shape = HashMap::new();
    for TensorSpec { shape, .. } in &specs {
        let (dtype, bytes) = if shape.len() == 1 { (GgmlDType::F32, &ones) } else { (dtype, &pool) };
        if !by_shape.contains_key(shape) {
            let len = shape.iter().product::<usize>() / dtype.block_size() * dtype.type_size();
            by_shape.insert(shape, qtensor_from_ggml(dtype, &bytes[..len], shape.clone(), &Device::Cpu)?);
        }
    }

    let named = Vec::from_iter(specs.iter().map(|spec| (spec.gguf_name.as_str(), &by_shape[&spec.shape])));
    let metadata = metadata(config);
    let metadata = Vec::from_iter(metadata.iter().map(|(key, value)| (key.as_str(), value)));
    gguf_file::write(&mut File::create(path)?, &metadata, &named)
}
