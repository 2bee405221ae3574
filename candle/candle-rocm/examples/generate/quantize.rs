//! Quantizes a Llama's weights into a GGUF file in memory, which is what candle's quantized Llama loads.

use std::io::Cursor;

use anyhow::{Result, ensure};
use candle_nn::VarBuilder;
use candle_rocm::quantized::gguf_file::{self, Value};
use candle_rocm::quantized::{GgmlDType, QTensor};
use candle_transformers::models::llama::Config;

/// The names of a layer's tensors, in safetensors and in GGUF.
const LAYER: [(&str, &str); 9] = [
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// The name of each of the model's tensors, in safetensors and in GGUF.
fn tensor_names(config: &Config) -> Vec<(String, String)> {
    let mut names =
        vec![("model.embed_tokens".into(), "token_embd".into()), ("model.norm".into(), "output_norm".into())];
    if !config.tie_word_embeddings {
        names.push(("lm_head".into(), "output".into()));
    }
    for layer in 0..config.num_hidden_layers {
        names.extend(LAYER.map(|(from, to)| (format!("model.layers.{layer}.{from}"), format!("blk.{layer}.{to}"))));
    }
    names
}

/// Returns the bytes of the file. Matrices become Q8_0, and the norms' weights stay `f32`.
pub fn to_gguf(weights: &VarBuilder, config: &Config) -> Result<Vec<u8>> {
    ensure!(config.rope_scaling.is_none(), "candle's quantized Llama cannot scale its rotary embeddings");
    let head_size = config.hidden_size / config.num_attention_heads;

    let mut tensors = Vec::new();
    for (from, to) in tensor_names(config) {
        let mut tensor = weights.get_unchecked(&format!("{from}.weight"))?;
        if to.ends_with("attn_q") || to.ends_with("attn_k") {
            // GGUF's rotary embeddings pair neighbours, where the original's pair a head's two halves.
            // The axes are the head (`()` infers their number), the half, the row within it, and the column. Swapping
            // the middle two interleaves the halves.
            let halves = tensor.reshape(((), 2, head_size / 2, config.hidden_size))?;
            tensor = halves.transpose(1, 2)?.reshape(tensor.shape())?;
        }
        let dtype = if tensor.rank() == 2 { GgmlDType::Q8_0 } else { GgmlDType::F32 };
        tensors.push((format!("{to}.weight"), QTensor::quantize(&tensor, dtype)?));
    }

    let count = |count: usize| count.try_into().map(Value::U32);
    let metadata = [
        ("llama.attention.head_count", &count(config.num_attention_heads)?),
        ("llama.attention.head_count_kv", &count(config.num_key_value_heads)?),
        ("llama.attention.layer_norm_rms_epsilon", &Value::F32(config.rms_norm_eps as f32)),
        ("llama.block_count", &count(config.num_hidden_layers)?),
        ("llama.embedding_length", &count(config.hidden_size)?),
        ("llama.rope.dimension_count", &count(head_size)?),
        ("llama.rope.freq_base", &Value::F32(config.rope_theta)),
    ];

    let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    let mut file = Cursor::new(Vec::new());
    gguf_file::write(&mut file, &metadata, &tensors)?;
    Ok(file.into_inner())
}
