//! Runs attention for many queries in the forms that models write it, and compares it with the CPU's `f64`. On the
//! emulator, each form must become flash attention.

use candle_nn::ops::{softmax, softmax_last_dim};
use candle_rocm::{D, DType, Device, Result, Tensor, Var};
use candle_transformers::utils::{build_additive_causal_mask, build_causal_mask, repeat_kv};
use redroc_tests::{Child, isolated};

use crate::gpu;
use crate::patterns::{agrees, sample};

const QUERIES: usize = 40;
/// The first of these are those of a cache.
const KEYS: usize = 150;
const WIDTH: usize = 16;

type Form = fn([Tensor; 3]) -> Result<Tensor>;

const FORMS: [(&str, DType, Form); 7] = [
    ("widened", DType::BF16, widened),
    ("written out", DType::F16, written_out),
    ("capped", DType::F32, capped),
    ("two biases", DType::F32, two_biases),
    ("keys by columns", DType::F32, keys_by_columns),
    ("hidden rows", DType::F32, |qkv| first_rows_hidden(qkv, f64::NEG_INFINITY)),
    ("rows at the lowest number", DType::F32, |qkv| first_rows_hidden(qkv, f32::MIN.into())),
];

/// Two sequences, with four heads of queries and two of keys. Each head's rows are strided, as after a projection.
fn operands() -> [Tensor; 3] {
    let heads = |tensor: Tensor| tensor.transpose(1, 2).unwrap();
    [sample(&[2, QUERIES, 4, WIDTH]), sample(&[2, KEYS, 2, WIDTH]), sample(&[2, KEYS, 2, 24])].map(heads)
}

fn dots(q: &Tensor, k: Tensor) -> Result<Tensor> {
    q.contiguous()?.matmul(&repeat_kv(k.contiguous()?, 2)?.t()?)
}

fn weigh(weights: &Tensor, v: Tensor) -> Result<Tensor> {
    weights.matmul(&repeat_kv(v.contiguous()?, 2)?)
}

fn filled(value: f64, like: &Tensor) -> Result<Tensor> {
    Tensor::new(value, &Device::Cpu)?.to_dtype(like.dtype())?.to_device(like.device())?.broadcast_as(like.shape())
}

/// As Llama has it: in `f32`, with a mask of bytes.
fn widened(qkv: [Tensor; 3]) -> Result<Tensor> {
    let dtype = qkv[0].dtype();
    let [q, k, v] = qkv.map(|x| x.to_dtype(if dtype == DType::F64 { dtype } else { DType::F32 }).unwrap());
    let scores = (dots(&q, k)? / 4.0)?;
    let mask = build_causal_mask(QUERIES, KEYS - QUERIES, q.device())?.broadcast_as(scores.shape())?;
    let scores = mask.where_cond(&filled(f64::NEG_INFINITY, &scores)?, &scores)?;
    weigh(&softmax_last_dim(&scores)?, v)?.to_dtype(dtype)
}

/// As BERT has it: a softmax of five operations, and a mask for each sequence's padding.
fn written_out([q, k, v]: [Tensor; 3]) -> Result<Tensor> {
    let is_padding = sample(&[2, 1, 1, KEYS]).gt(0.5)?.to_device(q.device())?;
    let scores = (dots(&q, k)? / 4.0)?.broadcast_add(&(is_padding.to_dtype(q.dtype())? * -1e4)?)?;
    weigh(&softmax(&scores, D::Minus1)?, v)
}

/// As Gemma has it, with a sliding window.
fn capped([q, k, v]: [Tensor; 3]) -> Result<Tensor> {
    let mask = build_additive_causal_mask(QUERIES, KEYS - QUERIES, Some(20), q.device(), q.dtype())?;
    let scores = (((dots(&q, k)? * 2.0)? / 3.0)?.tanh()? * 3.0)?.broadcast_add(&mask)?;
    weigh(&softmax_last_dim(&scores)?, v)
}

/// As T5 has it, with a bias for each head. The scaling comes after that.
fn two_biases([q, k, v]: [Tensor; 3]) -> Result<Tensor> {
    let bias = sample(&[4, QUERIES, KEYS]).to_dtype(q.dtype())?.to_device(q.device())?;
    let mask = build_additive_causal_mask(QUERIES, KEYS - QUERIES, None, q.device(), q.dtype())?;
    let scores = mask.broadcast_add(&(dots(&q, k)?.broadcast_add(&bias)? * 0.5)?)?;
    weigh(&softmax_last_dim(&scores)?, v)
}

/// As Whisper has it: the keys are scaled after they are transposed.
fn keys_by_columns([q, k, v]: [Tensor; 3]) -> Result<Tensor> {
    let k = (repeat_kv(k.contiguous()?, 2)?.t()? * 0.5)?;
    weigh(&softmax_last_dim(&(q * 0.5)?.matmul(&k)?)?, v)
}

/// The first rows have only the replacement. With −∞ their results are NaN, and otherwise the mean of the values.
fn first_rows_hidden([q, k, v]: [Tensor; 3], replacement: f64) -> Result<Tensor> {
    let scores = dots(&q, k)?;
    let is_seen = (0..QUERIES * KEYS).map(|at| u32::from(at % KEYS + 3 < at / KEYS));
    let mask = Tensor::from_iter(is_seen, q.device())?.reshape((QUERIES, KEYS))?.broadcast_as(scores.shape())?;
    weigh(&softmax_last_dim(&mask.where_cond(&scores, &filled(replacement, &scores)?)?)?, v)
}

#[test]
fn every_form_agrees_with_the_cpu() {
    for (name, dtype, form) in FORMS {
        println!("{name}");
        agrees(dtype, operands(), if dtype == DType::F32 { 64.0 } else { 4.0 }, form);
    }
}

#[test]
fn emulated_forms_each_become_flash_attention() {
    let kernels = Child::new("forms").count(|| {
        let device = gpu();
        for (_, dtype, form) in FORMS {
            form(operands().map(|x| x.to_dtype(dtype).unwrap().to_device(&device).unwrap())).unwrap();
            device.synchronize().unwrap();
        }
    });
    let Some(kernels) = kernels else { return };
    let launches = |part: &str| {
        kernels.iter().filter(|kernel| kernel.name.contains(part)).map(|kernel| kernel.launches).sum::<u64>()
    };
    assert_eq!(launches("flash_attention"), FORMS.len() as u64, "{kernels:#?}");
    // These are in the names of rocBLAS's products, of a softmax, and of a reduction.
    assert_eq!(["Cijk", "normalise", "reduce"].map(launches), [0; 3], "{kernels:#?}");
}

#[test]
fn steps_that_the_kernel_lacks_and_weights_that_are_read_are_still_right() {
    agrees(DType::F32, operands(), 64.0, |[q, k, v]| weigh(&softmax_last_dim(&dots(&q, k)?.relu()?)?, v));
    agrees(DType::F32, operands(), 64.0, |[q, k, v]| {
        let weights = softmax_last_dim(&dots(&q, k)?)?;
        Tensor::cat(&[&weigh(&weights, v)?, &weights], 3)
    });
}

#[test]
fn gradients_pass_through_attention() {
    agrees(DType::F32, operands(), 256.0, |[q, k, v]| {
        let q = Var::from_tensor(&q)?;
        let loss = weigh(&softmax(&dots(&q, k)?, D::Minus1)?, v)?.sqr()?.sum_all()?;
        Ok(loss.backward()?.get(&q).unwrap().clone())
    });
}

/// The switch is for the whole process, so this takes one of its own.
#[test]
fn reduced_precision_lets_attention_round_its_factors() {
    isolated(&[], || {
        let run = || capped(operands().map(|x| x.to_dtype(DType::F32).unwrap().to_device(&gpu()).unwrap())).unwrap();
        let precise = run();
        candle_rocm::cuda::set_gemm_reduced_precision_f32(true);
        let difference = (run() - precise).unwrap().abs().unwrap().max_all().unwrap().to_scalar::<f32>().unwrap();
        // Without matrix cores, `f32` is the faster type.
        let stream = gpu().as_cuda_device().unwrap().cuda_stream();
        let has_cores = !stream.context().hip().properties().arch.processor().starts_with("gfx10");
        assert!(difference < 0.02 && (difference > 1e-4) == has_cores, "{difference}");
    });
}

/// The scores would take 128 MiB. With every key hidden from most queries, the emulator has little to compute.
#[test]
fn emulated_scores_may_be_larger_than_the_gpu() {
    isolated(&[("REDROC_EMU_MEMORY", "100663296")], || {
        let [heads, len] = [64, 1024];
        let device = gpu();
        assert!(candle_rocm::total_vram(0).unwrap() < 2 * heads * len * len);
        let result = {
            let x = Tensor::ones((heads, len, WIDTH), DType::F16, &device).unwrap();
            let mask = build_additive_causal_mask(len, 0, Some(1), &device, DType::F16).unwrap();
            let scores = x.matmul(&x.t().unwrap()).unwrap().broadcast_add(&mask.squeeze(0).unwrap()).unwrap();
            softmax_last_dim(&scores).unwrap().matmul(&x).unwrap()
        };
        let extremes = [result.min_all(), result.max_all()].map(|x| x.unwrap().to_scalar::<half::f16>().unwrap());
        assert_eq!(extremes, [half::f16::ONE; 2]);
        // What would need so much memory still fails at the call.
        redroc_tests::assert_refused(Tensor::zeros((heads, len, len), DType::F16, &device), &["cannot allocate"]);
        let wide = Tensor::ones((8 * len, 512), DType::F16, &device).unwrap();
        redroc_tests::assert_refused(wide.matmul(&wide.t().unwrap()), &["cannot allocate"]);
    });
}
