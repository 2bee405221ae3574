//! Decodes with candle-transformers' own models, and checks their logits, their launches and their compilations.
//!
//! The logits are compared with those of candle's CPU backend. The launches are the emulator's count, so they include
//! HIP's own copies and rocBLAS's kernels.

mod models;

use candle_rocm::{D, DType, Device, Result, Tensor};
use models::{Model, VOCABULARY};
use redroc_tests::{Child, KernelCounts, isolated};

const MAIN_ARCHITECTURES: [&str; 3] = ["llama", "quantized_llama", "qwen3"];
/// Ten more, each with its baseline: a decoding layer's launches on gfx1100 when only the copies of a `cat` share one.
const OTHER_ARCHITECTURES: [(&str, u32); 10] = [
    ("gemma2", 67),
    ("gemma3", 82),
    ("glm4", 30),
    ("mistral", 21),
    ("olmo2", 28),
    ("phi", 39),
    ("phi3", 31),
    ("qwen2", 29),
    ("stable_lm", 42),
    ("starcoder2", 40),
];

/// Parts of the names of the kernels that take most of a token's time.
const FUSED_KERNELS: [&str; 3] = ["MatrixProduct", "attention", "merge_splits"];

/// With over 256 keys, attention takes its second launch.
const PROMPT_LEN: usize = 258;
/// After these, the caches of keys and values have moved to where they can grow.
const WARM_UP_TOKENS: usize = 4;

fn gpu() -> Device {
    candle_rocm::device(0).unwrap()
}

/// Feeds a prompt and then single tokens, which are arbitrary, and gives the logits after each step.
fn run(model: &mut Model, device: &Device, prompt_len: usize, tokens: usize) -> Result<Vec<Vec<f32>>> {
    let steps = std::iter::once(0..prompt_len).chain((prompt_len..prompt_len + tokens).map(|at| at..at + 1));
    let step = |positions: std::ops::Range<usize>| {
        let text = Tensor::from_iter(positions.clone().map(|at| (at * 37 % VOCABULARY) as u32), device)?;
        let logits = model(&text.unsqueeze(0)?, positions.start)?.flatten_all()?;
        logits.argmax(D::Minus1)?.to_scalar::<u32>()?;
        logits.to_dtype(DType::F32)?.to_vec1()
    };
    steps.map(step).collect()
}

/// `tolerance` is a share of the largest logit.
fn check_logits(architecture: &str, dtype: DType, tolerance: f32) {
    let logits = |dtype, device: &Device| {
        run(&mut models::load(architecture, 2, dtype, device).unwrap(), device, PROMPT_LEN, WARM_UP_TOKENS).unwrap()
    };
    for (step, (found, expected)) in logits(dtype, &gpu()).into_iter().zip(logits(DType::F32, &Device::Cpu)).enumerate()
    {
        let bound = tolerance * expected.iter().fold(0f32, |largest, logit| largest.max(logit.abs()));
        for (found, expected) in found.into_iter().zip(expected) {
            assert!(
                (found - expected).abs() < bound,
                "{architecture} in {dtype:?}, step {step}: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn the_main_architectures_agree_with_the_cpu() {
    // These are margins for the order of sums, for `bf16`'s 8 bits, and for rounding activations to bytes.
    check_logits("llama", DType::F32, 1e-4);
    check_logits("qwen3", DType::BF16, 0.06);
    check_logits("quantized_llama", DType::F32, 0.05);
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn other_architectures_agree_with_the_cpu() {
    for (architecture, _) in OTHER_ARCHITECTURES {
        check_logits(architecture, DType::F32, 1e-4);
    }
}

/// The launches of one layer for one token, or `None` in a child process. No fused kernel may use scratch memory.
///
/// One child decodes a token more with two layers, and the other with one. All else is the same in both.
fn launches_per_layer(architecture: &str) -> Option<u32> {
    let count = |longer: usize| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let child = Child::new(&format!("{architecture} {longer}")).env("REDROC_EMU_STATS_FILE", file.path());
        child.run(|| {
            let device = gpu();
            for layers in [1, 2] {
                // candle's Phi runs only in `f32`.
                let dtype = if architecture == "phi" { DType::F32 } else { DType::BF16 };
                let mut model = models::load(architecture, layers, dtype, &device).unwrap();
                run(&mut model, &device, PROMPT_LEN, WARM_UP_TOKENS + usize::from(layers == longer)).unwrap();
                device.synchronize().unwrap();
            }
        })?;
        let kernels = KernelCounts::read_all(file.path());
        for kernel in kernels.iter().filter(|kernel| FUSED_KERNELS.iter().any(|name| kernel.name.contains(name))) {
            assert_eq!(kernel.scratch_bytes, 0, "{kernel:?}");
        }
        Some(kernels.iter().map(|kernel| kernel.launches as u32).sum::<u32>())
    };
    let [with_one, with_two] = [count(1), count(2)];
    let launches = with_two? - with_one?;
    println!("{architecture}: {launches} launches");
    Some(launches)
}

#[test]
fn emulated_layers_of_the_main_architectures_make_at_most_ten_launches() {
    for architecture in MAIN_ARCHITECTURES {
        // A layer has four products that depend on each other, so fewer launches would mean a wrong count.
        assert!(launches_per_layer(architecture).is_none_or(|launches| (4..=10).contains(&launches)), "{architecture}");
    }
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn emulated_layers_of_other_architectures_make_at_most_half_of_their_unfused_launches() {
    let share =
        |(architecture, before): (&str, u32)| Some(f64::from(launches_per_layer(architecture)?) / f64::from(before));
    let shares: Vec<f64> = OTHER_ARCHITECTURES.into_iter().filter_map(share).collect();
    let mean = shares.iter().product::<f64>().powf(1.0 / OTHER_ARCHITECTURES.len() as f64);
    println!("geometric mean: {mean:.3}");
    assert!(mean <= 0.5, "{shares:?}");
}

/// The kernels are counted for the whole process, so this takes one of its own.
fn check_nothing_compiles_after_64_tokens(more_tokens: usize) {
    isolated(&[], || {
        let device = gpu();
        let loaded_kernels = || redroc_ops::kernel_stats().compiled + redroc_ops::kernel_stats().cached;
        for architecture in MAIN_ARCHITECTURES {
            let mut model = models::load(architecture, 2, DType::BF16, &device).unwrap();
            // So short a prompt leaves the first tokens with too few keys for a second launch of attention.
            run(&mut model, &device, 1, 63).unwrap();
            let before = loaded_kernels();
            for position in 64..64 + more_tokens {
                let logits = model(&Tensor::new(&[[5u32]], &device).unwrap(), position).unwrap();
                logits.flatten_all().unwrap().argmax(0).unwrap().to_scalar::<u32>().unwrap();
            }
            assert_eq!(loaded_kernels(), before, "{architecture}");
        }
    });
}

#[test]
fn a_growing_context_compiles_nothing() {
    check_nothing_compiles_after_64_tokens(200);
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn four_thousand_tokens_compile_nothing() {
    check_nothing_compiles_after_64_tokens(4000);
}
