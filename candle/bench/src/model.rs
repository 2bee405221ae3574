//! candle-transformers' two Llamas, in the shape of Llama 3.2 1B, with random weights.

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

#[derive(Clone, Copy)]
pub enum Weights {
    Bf16,
    Q4K,
}

/// Gives the logits after some tokens that start at a position. Position 0 starts a new text.
pub type Model = Box<dyn FnMut(&Tensor, usize) -> Result<Tensor>>;

pub fn config(tiny: bool) -> Config {
    let [hidden_size, intermediate_size, vocab_size, num_hidden_layers, heads, max_position_embeddings] =
        if tiny { [256, 512, 1024, 2, 4, 64] } else { [2048, 8192, 128_256, 16, 32, 4096] };
    Config {
        hidden_size,
        intermediate_size,
        vocab_size,
        num_hidden_layers,
        num_attention_heads: heads,
        num_key_value_heads: heads / 4,
        max_position_embeddings,
        rope_theta: 500_000.0,
        tie_word_embeddings: true,
        ..Config::config_7b_v2(false)
    }
}

/// Each tensor's name in safetensors and in GGUF, and its shape. The first is the largest.
fn tensors(config: &Config) -> Vec<([String; 2], Vec<usize>)> {
    let hidden = config.hidden_size;
    let wide = config.intermediate_size;
    let keys = hidden / config.num_attention_heads * config.num_key_value_heads;
    let names = |plain: &str, gguf: &str| [format!("model.{plain}.weight"), format!("{gguf}.weight")];
    let mut all = vec![
        (names("embed_tokens", "token_embd"), vec![config.vocab_size, hidden]),
        (names("norm", "output_norm"), vec![hidden]),
    ];
    for layer in 0..config.num_hidden_layers {
        let parts = [
            ("input_layernorm", "attn_norm", vec![hidden]),
            ("self_attn.q_proj", "attn_q", vec![hidden, hidden]),
            ("self_attn.k_proj", "attn_k", vec![keys, hidden]),
            ("self_attn.v_proj", "attn_v", vec![keys, hidden]),
            ("self_attn.o_proj", "attn_output", vec![hidden, hidden]),
            ("post_attention_layernorm", "ffn_norm", vec![hidden]),
            ("mlp.gate_proj", "ffn_gate", vec![wide, hidden]),
            ("mlp.up_proj", "ffn_up", vec![wide, hidden]),
            ("mlp.down_proj", "ffn_down", vec![hidden, wide]),
        ];
        let named =
            |(plain, gguf, shape)| (names(&format!("layers.{layer}.{plain}"), &format!("blk.{layer}.{gguf}")), shape);
        all.extend(parts.map(named));
    }
    all
}

/// Each matrix is a copy of a random stretch of one pool of numbers, whose deviation is 0.02.
pub fn load(weights: Weights, config: &Config, device: &Device) -> Result<Model> {
    let rng = SmallRng::seed_from_u64(2);
    let pool_len = config.vocab_size * config.hidden_size;
    match weights {
        Weights::Bf16 => plain(rng, pool_len, config, device),
        Weights::Q4K => quantized(rng, pool_len, config, device),
    }
}

fn plain(mut rng: SmallRng, pool_len: usize, config: &Config, device: &Device) -> Result<Model> {
    let pool = Vec::from_iter((0..pool_len).map(|_| bf16::from_f32((rng.random::<f32>() - 0.5) * 0.07)));
    let mut named = HashMap::new();
    for ([name, _], shape) in tensors(config) {
        let len = shape.iter().product();
        let values =
            if shape.len() == 1 { &vec![bf16::ONE; len] } else { &pool[rng.random_range(0..=pool_len - len)..][..len] };
        named.insert(name, Tensor::from_slice(values, shape, device)?);
    }
    let llama = Llama::load(VarBuilder::from_tensors(named, DType::BF16, device), config)?;
    let blank = Cache::new(true, DType::BF16, config, device)?;
    let mut cache = blank.clone();
    Ok(Box::new(move |tokens, position| {
        if position == 0 {
            cache = blank.clone();
        }
        llama.forward(tokens, position, &mut cache)
    }))
}

fn quantized(mut rng: SmallRng, pool_len: usize, config: &Config, device: &Device) -> Result<Model> {
    let block_len = GgmlDType::Q4K.block_size();
    let block_bytes = GgmlDType::Q4K.type_size();
    let mut file = vec![0; pool_len / block_len * block_bytes];
    rng.fill(&mut file[..]);
    // A block starts with the units of its scales and of its offsets. In this ratio, the mean weight is 0.
    let units = [5.0, 37.5].map(|unit| f16::from_f32(unit / 65536.0).to_le_bytes());
    file.chunks_mut(block_bytes).for_each(|block| block[..4].copy_from_slice(units.as_flattened()));
    let ones = file.len();
    file.extend(1f32.to_le_bytes().repeat(config.hidden_size));

    let info = |([_, name], shape): ([String; 2], Vec<usize>)| {
        let (ggml_dtype, offset) = match shape[..] {
            [rows, columns] => {
                (GgmlDType::Q4K, rng.random_range(0..=(pool_len - rows * columns) / block_len) * block_bytes)
            }
            _ => (GgmlDType::F32, ones),
        };
        (name, TensorInfo { ggml_dtype, shape: shape.into(), offset: offset as u64 })
    };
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
        tensor_infos: tensors(config).into_iter().map(info).collect(),
        tensor_data_offset: 0,
    };
    let mut llama = ModelWeights::from_gguf(content, &mut Cursor::new(file), device)?;
    Ok(Box::new(move |tokens, position| llama.forward(tokens, position)))
}
