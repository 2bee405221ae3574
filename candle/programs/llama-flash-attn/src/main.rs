//! A tiny Llama reads a prompt and decodes three tokens: in 16 bits with flash attention, and in `f32` on the CPU.

#[path = "../../compare.rs"]
mod compare;

use candle_core::{DType, Device, Result, Tensor};
use candle_transformers::models::llama::{Cache, Config, Llama};

const PROMPT_LEN: usize = 70;
const VOCABULARY: usize = 96;

fn logits(gpu_dtype: DType, device: &Device) -> Result<Tensor> {
    let config = Config {
        hidden_size: 128,
        intermediate_size: 160,
        vocab_size: VOCABULARY,
        num_hidden_layers: 2,
        num_attention_heads: 4,
        num_key_value_heads: 2,
        max_position_embeddings: 128,
        ..Config::config_7b_v2(device.is_cuda())
    };
    let dtype = if device.is_cuda() { gpu_dtype } else { DType::F32 };
    let model = Llama::load(compare::weights(dtype, device), &config)?;
    let mut cache = Cache::new(true, dtype, &config, device)?;

    let tokens = (0..PROMPT_LEN + 3).map(|place| (place * 37 % VOCABULARY) as u32);
    let tokens = Tensor::from_iter(tokens, device)?.unsqueeze(0)?;
    let mut logits = vec![model.forward(&tokens.narrow(1, 0, PROMPT_LEN)?, 0, &mut cache)?];
    for place in PROMPT_LEN..tokens.dim(1)? {
        logits.push(model.forward(&tokens.narrow(1, place, 1)?, place, &mut cache)?);
    }
    Tensor::cat(&logits, 0)
}

fn main() -> Result<()> {
    // Each tolerance is 8 times its type's epsilon.
    compare::check("Llama in f16", 1.0 / 128.0, |device| logits(DType::F16, device))?;
    compare::check("Llama in bf16", 1.0 / 16.0, |device| logits(DType::BF16, device))
}
