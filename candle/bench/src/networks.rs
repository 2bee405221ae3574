//! Times whole networks other than Llamas, and single layers of them. `pytorch.py` times the same with PyTorch.
//!
//! The weights are random and not seeded, so there are no results to compare.

use candle_core::DType::{self, BF16, F16, F32};
use candle_core::{Device, Module, Result, Shape, Tensor, bail};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{Init, VarBuilder};
use candle_transformers::models::{bert, resnet, whisper};

use crate::memory::MemoryMeter;
use crate::{Bench, record};

// `pytorch.py` has the same two numbers.
const CALLS_PER_RUN: usize = 3;
const RUNS: usize = 5;
/// The tokens of the attention whose memory is measured.
const ATTENTION_LENS: [usize; 2] = [4096, 40_960];

/// One call of a network or a layer.
type Call = Box<dyn FnMut() -> Result<Tensor>>;
type Prepare = fn(&Bench) -> Result<Call>;

const CASES: [(&str, Prepare); 9] = [
    ("network/bert/1x32", |bench| bert(bench, 1, 32)),
    ("network/bert/32x512", |bench| bert(bench, 32, 512)),
    ("network/resnet50", resnet50),
    ("network/whisper-encoder", whisper_encoder),
    ("layer/attention", |bench| attention(bench, 32, 4096)),
    ("layer/conv", |bench| on_images(bench, |c| [c, c, 3, 3], |x, w| x.conv2d(w, 1, 1, 1, 1))),
    ("layer/depthwise-conv", |bench| on_images(bench, |c| [c, 1, 3, 3], |x, w| x.conv2d(w, 1, 1, 1, w.dim(0)?))),
    ("layer/transposed-conv", |bench| on_images(bench, |c| [c, c / 2, 4, 4], |x, w| x.conv_transpose2d(w, 1, 0, 2, 1))),
    ("layer/group-norm-silu", group_norm_and_silu),
];

/// Takes the measurements that the filters ask for, and returns their number.
pub fn run(bench: &Bench) -> Result<usize> {
    let mut count = 0;
    for (name, prepare) in CASES.into_iter().filter(|(name, _)| bench.wants(name)) {
        let mut call = prepare(bench)?;
        let mut calls = || (0..CALLS_PER_RUN).try_for_each(|_| call().map(drop));
        // The first run only warms up.
        calls()?;
        record::print_figure(name, CALLS_PER_RUN as f64 / bench.median_seconds(RUNS, calls)?, "calls/s");
        count += 1;
    }
    Ok(count)
}

/// The same for the peak memory of attention, with its input and its result.
pub fn measure_memory(bench: &Bench, meter: &MemoryMeter) -> Result<usize> {
    let cases = ATTENTION_LENS.map(|len| (format!("memory/attention/{len}"), len));
    let wanted = Vec::from_iter(cases.into_iter().filter(|(name, _)| bench.wants(name)));
    for (name, len) in &wanted {
        let (bytes, _) = meter.peak_during(|| {
            let result = attention(bench, 32, *len)?()?;
            bench.device.synchronize().map(|()| result)
        })?;
        record::print_memory(name, bytes);
    }
    Ok(wanted.len())
}

/// Small random weights of any name and shape. Those of norms are about 1.
struct RandomWeights;

impl SimpleBackend for RandomWeights {
    fn get(&self, shape: Shape, name: &str, _: Init, dtype: DType, device: &Device) -> Result<Tensor> {
        let mean = if shape.rank() == 1 && !name.ends_with("bias") { 1f32 } else { 0.0 };
        Tensor::randn(mean, 0.02, shape, device)?.to_dtype(dtype)
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        bail!("{name} has no shape")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        true
    }
}

fn weights(bench: &Bench, dtype: DType) -> VarBuilder<'static> {
    VarBuilder::from_backend(Box::new(RandomWeights), dtype, bench.device.clone())
}

fn random(bench: &Bench, shape: &[usize], dtype: DType) -> Result<Tensor> {
    Tensor::randn(0f32, 1.0, shape, &bench.device)?.to_dtype(dtype)
}

/// A size, or what stands for it with `--tiny`.
fn size(bench: &Bench, full: usize, tiny: usize) -> usize {
    if bench.tiny { tiny } else { full }
}

/// BERT base.
fn bert(bench: &Bench, batch: usize, len: usize) -> Result<Call> {
    let config = bert::Config {
        vocab_size: size(bench, 30_522, 8),
        hidden_size: size(bench, 768, 96),
        intermediate_size: size(bench, 3072, 64),
        num_hidden_layers: size(bench, 12, 1),
        ..bert::Config::default()
    };
    let model = bert::BertModel::load(weights(bench, F16), &config)?;
    let ids = Tensor::ones((size(bench, batch, 1), size(bench, len, 12)), DType::U32, &bench.device)?;
    Ok(Box::new(move || model.forward(&ids, &ids, None)))
}

/// With `--tiny`, a smaller network of the same parts stands for it.
fn resnet50(bench: &Bench) -> Result<Call> {
    let load = if bench.tiny { resnet::resnet18 } else { resnet::resnet50 };
    let model = load(1000, weights(bench, F16))?;
    let side = size(bench, 224, 8);
    let x = random(bench, &[size(bench, 32, 1), 3, side, side], F16)?;
    Ok(Box::new(move || model.forward(&x)))
}

/// That of Whisper small, on 30 seconds.
fn whisper_encoder(bench: &Bench) -> Result<Call> {
    let positions = size(bench, 1500, 12);
    let config = whisper::Config {
        num_mel_bins: 80,
        max_source_positions: positions,
        d_model: size(bench, 768, 96),
        encoder_attention_heads: 12,
        encoder_layers: size(bench, 12, 1),
        // The decoder is not run.
        vocab_size: 8,
        max_target_positions: 8,
        decoder_attention_heads: 12,
        decoder_layers: 0,
        suppress_tokens: Vec::new(),
    };
    let mut model = whisper::model::Whisper::load(&weights(bench, F32), config)?;
    let x = random(bench, &[1, 80, 2 * positions], F32)?;
    Ok(Box::new(move || model.encoder.forward(&x, true)))
}

/// With no mask.
fn attention(bench: &Bench, heads: usize, len: usize) -> Result<Call> {
    let x = random(bench, &[1, size(bench, heads, 2), size(bench, len, len / 256), 128], BF16)?;
    Ok(Box::new(move || candle_nn::ops::softmax_last_dim(&(x.matmul(&x.t()?)? * 0.088)?)?.matmul(&x)))
}

/// Images as in the first level of Stable Diffusion.
fn images(bench: &Bench) -> Result<Tensor> {
    let side = size(bench, 64, 4);
    random(bench, &[size(bench, 8, 1), size(bench, 320, 32), side, side], F16)
}

/// `weight_shape` takes the number of channels.
fn on_images(
    bench: &Bench,
    weight_shape: fn(usize) -> [usize; 4],
    layer: fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Call> {
    let x = images(bench)?;
    let weight = random(bench, &weight_shape(x.dim(1)?), F16)?;
    Ok(Box::new(move || layer(&x, &weight)))
}

fn group_norm_and_silu(bench: &Bench) -> Result<Call> {
    let x = images(bench)?;
    let norm = candle_nn::group_norm(32, x.dim(1)?, 1e-5, weights(bench, F16))?;
    Ok(Box::new(move || norm.forward(&x)?.silu()))
}
