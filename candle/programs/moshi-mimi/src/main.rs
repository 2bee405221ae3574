//! Mimi, the audio codec of moshi, with tiny weights, encodes some noise and decodes it again. It uses candle 0.9.2.

#[path = "../../compare.rs"]
mod compare;

use candle_core::{DType, Device, Result, Tensor};
use moshi::mimi::{Config, Mimi};

const WIDTH: usize = 32;
/// Six of the codec's frames.
const SAMPLES: usize = 6 * 24;

fn codec(device: &Device) -> Result<Mimi> {
    let mut config = Config::v0_1(Some(3));
    config.sample_rate = 300.0;
    config.seanet.dimension = WIDTH;
    config.seanet.n_filters = 4;
    config.seanet.ratios = vec![4, 3];
    config.transformer.d_model = WIDTH;
    config.transformer.dim_feedforward = 2 * WIDTH;
    config.transformer.num_heads = 2;
    config.transformer.num_layers = 2;
    config.quantizer_bins = 16;
    config.quantizer_dim = 8;
    Mimi::new(config, compare::weights(DType::F32, device))
}

fn audio(device: &Device) -> Result<Tensor> {
    compare::random("audio", (1, 1, SAMPLES))?.to_device(device)
}

fn main() -> Result<()> {
    compare::check("Mimi's encoding", 1e-4, |device| codec(device)?.encode_pre_quantize(&audio(device)?))?;
    compare::check("Mimi's list of codes", 0.0, |device| codec(device)?.encode(&audio(device)?))?;
    compare::check("Mimi's decoded audio", 1e-4, |device| {
        let mut codec = codec(device)?;
        let codes = codec.encode(&audio(device)?)?;
        codec.decode(&codes)
    })
}
