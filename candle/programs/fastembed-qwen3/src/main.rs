//! fastembed's Qwen3, with tiny weights, encodes two texts under a causal mask.

#[path = "../../compare.rs"]
mod compare;

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::Activation;
use fastembed::{Qwen3Config, Qwen3Model};

const TOKENS: usize = 21;
const VOCABULARY: usize = 96;

fn hidden_states(device: &Device) -> Result<Tensor> {
    let config = Qwen3Config {
        attention_bias: false,
        attention_dropout: 0.0,
        head_dim: Some(32),
        hidden_act: Activation::Silu,
        hidden_size: 64,
        intermediate_size: 96,
        max_position_embeddings: 128,
        num_attention_heads: 4,
        num_hidden_layers: 2,
        num_key_value_heads: 2,
        rms_norm_eps: 1e-6,
        rope_scaling: None,
        rope_theta: 1e6,
        sliding_window: None,
        tie_word_embeddings: true,
        use_cache: false,
        use_sliding_window: false,
        vocab_size: VOCABULARY,
        max_window_layers: 0,
    };
    let model = Qwen3Model::new(config, compare::weights(DType::F32, device))?;
    let tokens = (0..2 * TOKENS).map(|place| (place * 37 % VOCABULARY) as u32);
    let tokens = Tensor::from_iter(tokens, device)?.reshape((2, TOKENS))?;
    let mask = Tensor::tril2(TOKENS, DType::F32, device)?.affine(1e4, -1e4)?;
    model.forward(&tokens, Some(&mask.broadcast_as((2, 1, TOKENS, TOKENS))?))
}

fn main() -> Result<()> {
    compare::check("Qwen3", 1e-4, hidden_states)
}
