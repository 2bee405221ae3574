//! Builds tiny instances of candle-transformers' language models, with seeded weights.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Cursor;

use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use candle_rocm::quantized::gguf_file::{self, Content, Value};
use candle_rocm::quantized::{GgmlDType, QTensor};
use candle_rocm::{DType, Device, Result, Shape, Tensor};
use candle_transformers::models::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::json;

pub const VOCABULARY: usize = 96;
const HIDDEN: usize = 128;
const INTERMEDIATE: usize = 160;
const HEADS: usize = 4;
const KEY_HEADS: usize = 2;
const HEAD_LEN: usize = HIDDEN / HEADS;

/// Takes tokens and the position of the first, and gives the logits of the next.
pub type Model = Box<dyn FnMut(&Tensor, usize) -> Result<Tensor>>;

/// Weights that depend only on their names. A norm's are near 1, and all others near 0.
struct Seeded;

fn seeded(name: &str, shape: Shape) -> Result<Tensor> {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    let mut rng = SmallRng::seed_from_u64(hasher.finish());
    let centre = if shape.rank() == 1 && !name.ends_with("bias") { 1.0 } else { 0.0 };
    let values = (0..shape.elem_count()).map(|_| centre + rng.random_range(-0.15f32..0.15)).collect();
    Tensor::from_vec(values, shape, &Device::Cpu)
}

impl SimpleBackend for Seeded {
    fn get(&self, shape: Shape, name: &str, _: Init, dtype: DType, device: &Device) -> Result<Tensor> {
        seeded(name, shape)?.to_dtype(dtype)?.to_device(device)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        candle_rocm::bail!("no shape for {name}")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

/// Every architecture reads the settings that it knows of from this one list.
fn config<Config: serde::de::DeserializeOwned>(layers: usize) -> Config {
    let mut all = json!({
        "vocab_size": VOCABULARY, "hidden_size": HIDDEN, "intermediate_size": INTERMEDIATE,
        "num_hidden_layers": layers, "num_attention_heads": HEADS, "num_key_value_heads": KEY_HEADS,
        "head_dim": HEAD_LEN, "max_position_embeddings": 4096, "rope_theta": 10000.0, "tie_word_embeddings": false,
        "hidden_act": "silu", "hidden_activation": "gelu_pytorch_tanh", "attention_bias": false, "use_bias": true,
    });
    let rarer = json!({
        "rms_norm_eps": 1e-5, "layer_norm_eps": 1e-5, "norm_epsilon": 1e-5, "partial_rotary_factor": 0.5,
        "qk_layernorm": false, "use_cache": true, "sliding_window": 4096, "use_sliding_window": false,
        "max_window_layers": layers, "sliding_window_pattern": 6, "rope_local_base_freq": 10000.0,
        "query_pre_attn_scalar": HEAD_LEN, "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0,
    });
    all.as_object_mut().unwrap().extend(rarer.as_object().unwrap().clone());
    serde_json::from_value(all).unwrap()
}

pub fn load(architecture: &str, layers: usize, dtype: DType, device: &Device) -> Result<Model> {
    let weights = VarBuilder::from_backend(Box::new(Seeded), dtype, device.clone());
    macro_rules! boxed {
        ($new:expr) => {{
            let mut model = $new?;
            Box::new(move |tokens, position| model.forward(tokens, position))
        }};
    }
    Ok(match architecture {
        "llama" => {
            let config = config::<llama::LlamaConfig>(layers).into_config(false);
            let model = llama::Llama::load(weights, &config)?;
            let mut cache = llama::Cache::new(true, dtype, &config, device)?;
            Box::new(move |tokens, position| model.forward(tokens, position, &mut cache))
        }
        "quantized_llama" => {
            let mut file = Cursor::new(gguf(layers)?);
            boxed!(quantized_llama::ModelWeights::from_gguf(Content::read(&mut file)?, &mut file, device))
        }
        "phi" => {
            let mut model = phi::Model::new(&config(layers), weights)?;
            Box::new(move |tokens, _| model.forward(tokens))
        }
        "gemma2" => boxed!(gemma2::Model::new(false, &config(layers), weights)),
        "gemma3" => boxed!(gemma3::Model::new(false, &config(layers), weights)),
        "glm4" => boxed!(glm4_new::ModelForCausalLM::new(&config(layers), weights)),
        "mistral" => boxed!(mistral::Model::new(&config(layers), weights)),
        "olmo2" => boxed!(olmo2::Model::new(&config(layers), weights)),
        "phi3" => boxed!(phi3::Model::new(&config(layers), weights)),
        "qwen2" => boxed!(qwen2::ModelForCausalLM::new(&config(layers), weights)),
        "qwen3" => boxed!(qwen3::ModelForCausalLM::new(&config(layers), weights)),
        "stable_lm" => boxed!(stable_lm::Model::new(&config(layers), weights)),
        "starcoder2" => boxed!(starcoder2::Model::new(&config(layers), weights)),
        _ => panic!("there is no {architecture}"),
    })
}

/// A GGUF file of a Llama, with its matrices in Q8_0.
fn gguf(layers: usize) -> Result<Vec<u8>> {
    let mut shapes =
        vec![("token_embd".to_owned(), vec![VOCABULARY, HIDDEN]), ("output_norm".to_owned(), vec![HIDDEN])];
    for layer in 0..layers {
        let parts: [(&str, &[usize]); 9] = [
            ("attn_norm", &[HIDDEN]),
            ("attn_q", &[HIDDEN, HIDDEN]),
            ("attn_k", &[KEY_HEADS * HEAD_LEN, HIDDEN]),
            ("attn_v", &[KEY_HEADS * HEAD_LEN, HIDDEN]),
            ("attn_output", &[HIDDEN, HIDDEN]),
            ("ffn_norm", &[HIDDEN]),
            ("ffn_gate", &[INTERMEDIATE, HIDDEN]),
            ("ffn_up", &[INTERMEDIATE, HIDDEN]),
            ("ffn_down", &[HIDDEN, INTERMEDIATE]),
        ];
        shapes.extend(parts.map(|(name, shape)| (format!("blk.{layer}.{name}"), shape.to_vec())));
    }
    let mut tensors = Vec::new();
    for (name, shape) in shapes {
        let dtype = if shape.len() == 2 { GgmlDType::Q8_0 } else { GgmlDType::F32 };
        tensors.push((format!("{name}.weight"), QTensor::quantize(&seeded(&name, shape.into())?, dtype)?));
    }

    let metadata = [
        ("llama.attention.head_count", &Value::U32(HEADS as u32)),
        ("llama.attention.head_count_kv", &Value::U32(KEY_HEADS as u32)),
        ("llama.attention.layer_norm_rms_epsilon", &Value::F32(1e-5)),
        ("llama.block_count", &Value::U32(layers as u32)),
        ("llama.embedding_length", &Value::U32(HIDDEN as u32)),
        ("llama.rope.dimension_count", &Value::U32(HEAD_LEN as u32)),
    ];
    let named: Vec<(&str, &QTensor)> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    let mut file = Cursor::new(Vec::new());
    gguf_file::write(&mut file, &metadata, &named)?;
    Ok(file.into_inner())
}
