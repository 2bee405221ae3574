//! A quick test of a little of everything in `candle-rocm`, which is run for each ROCm release.
//!
//! `agrees` runs an operation on the CPU and on the GPU, and allows each element an error of
//! `tolerance·max(1, |expected|)`. Sizes are arbitrary unless a comment explains them.

use candle_rocm::{D, DType, Device, RocmDevice, Tensor};

use crate::{agrees, fails_with, sample};

#[test]
fn the_gpus_are_described() {
    let count = candle_rocm::device_count().unwrap();
    assert!(candle_rocm::is_available() && count > 0);
    assert!(!candle_rocm::device_name(0).unwrap().is_empty());
    // Any GPU has at least 256 MiB.
    assert!(candle_rocm::total_vram(0).unwrap() >= 1 << 28);
    fails_with(Device::new_rocm(count), &format!("there is no GPU {count}"));
    fails_with(candle_rocm::total_vram(usize::MAX), "there is no GPU");
}

#[test]
fn an_attention_block_agrees_with_the_cpu() {
    let tokens = Tensor::new(&[3u32, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8], &Device::Cpu).unwrap();
    // The tolerances are margins, not derived bounds. They must cover the rounding of every step's result, which the
    // two devices do differently: about 800 times the epsilon of `f32`, and 30 times that of `f16`.
    for (dtype, tolerance) in [(DType::F32, 1e-4), (DType::F16, 3e-2)] {
        // An embedding table of 10 tokens by 32 features, a projection, and the norm's weights.
        let [table, weights, scale] =
            [&[10, 32][..], &[32, 32], &[32]].map(|shape| sample(shape).to_dtype(dtype).unwrap());
        agrees([&tokens, &table, &weights, &scale], tolerance, |[tokens, table, weights, scale]| {
            let x = candle_nn::ops::rms_norm(&table.embedding(&tokens)?, &scale, 1e-5)?;
            // 12 tokens in 4 heads of 8. The divisions keep the values small.
            let heads = (x.matmul(&weights.t()?)? / 32.0)?.reshape((12, 4, 8))?.transpose(0, 1)?.contiguous()?;
            // Attention in which `heads` serves as the queries, the keys and the values.
            let mixed = candle_nn::ops::softmax_last_dim(&(heads.matmul(&heads.t()?)? / 8.0)?)?.matmul(&heads)?;
            Tensor::cat(&[mixed.silu()?, mixed.mean_keepdim(D::Minus1)?], D::Minus1)
        });
    }
}

#[test]
fn gradients_agree_with_the_cpu() {
    // The tolerance is a loose margin for the two devices' `tanh`, whose last bits differ, and for the sums after it.
    agrees([&sample(&[6, 5]), &sample(&[5, 7])], 1e-4, |[x, weights]| {
        let weights = candle_rocm::Var::from_tensor(&weights)?;
        let gradients = x.matmul(&weights)?.tanh()?.sqr()?.sum_all()?.backward()?;
        Ok(gradients.get(&weights).unwrap().clone())
    });
}
