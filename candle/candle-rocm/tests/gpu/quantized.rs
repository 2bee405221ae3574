//! Tests candle's quantized tensors and mixtures of experts on the GPU, against the CPU's products with the same
//! weights dequantized.
//!
//! The GPU rounds activations to bytes or to a 16-bit float, which changes each by up to about 1/256 of the largest
//! near it. The tolerance of 0.01 on a result's relative error is a margin over that. The last tests launch candle's
//! kernels by name, and compare with the values that candle's own tests expect of CUDA.
//!
//! Weights have the shape `[outputs, inputs]`, so a product is `x·wᵀ`. Sizes and numbers of rounds are arbitrary unless
//! a comment explains them.

use candle_nn::moe::{moe_gemm, moe_gemm_gguf};
use candle_rocm::cuda::cudarc::driver::{LaunchConfig, PushKernelArg};
use candle_rocm::quantized::GgmlDType::{self, *};
use candle_rocm::quantized::{QMatMul, QTensor};
use candle_rocm::{Module, cuda};

use super::*;

/// Values from -1 to 1 that repeat nowhere, on the CPU.
fn noise(shape: &[usize]) -> Tensor {
    let count = shape.iter().product::<usize>();
    // Squares modulo a large prime scatter the arguments of the sine. Starting at `count` makes tensors of different
    // sizes differ.
    let values = (count..2 * count).map(|i| ((i * i % 1_000_003) as f32).sin());
    Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap()
}

/// Quantized weights on the GPU, and the same weights quantized and dequantized again on the CPU.
fn weights(device: &Device, format: GgmlDType, shape: &[usize]) -> (QTensor, Tensor) {
    let on = |device| QTensor::quantize_onto(&noise(shape), format, device).unwrap();
    (on(device), on(&Device::Cpu).dequantize(&Device::Cpu).unwrap())
}

/// Asserts that the error's Euclidean norm is at most `tolerance` times the expected tensor's.
#[track_caller]
fn assert_close(found: &Tensor, expected: &Tensor, tolerance: f64, case: impl std::fmt::Debug) {
    assert!(found.device().is_cuda());
    assert_eq!(found.dims(), expected.dims(), "{case:?}");
    let found = values(found);
    let expected = values(expected);
    let error: f64 = found.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
    let relative = (error / expected.iter().map(|x| x * x).sum::<f64>()).sqrt();
    assert!(relative <= tolerance, "{case:?} is off by {relative}");
}

#[test]
fn products_of_few_and_many_rows_agree_with_the_cpu() -> Result<()> {
    let device = gpu();
    for (format, dtype) in [(Q4K, DType::F32), (Q6K, DType::BF16), (Q8_0, DType::F16)] {
        let (w, floats) = weights(&device, format, &[37, 768]);
        let w = QMatMul::from_qtensor(w)?;
        // Up to 8 rows use the quantized matrix-vector kernel. More use the tiled one.
        for rows in [1, 8, 9, 40] {
            // The extra row is cut off again, so that the view starts within its buffer.
            let x = noise(&[1, rows + 1, 768]).to_dtype(dtype)?;
            let found = w.forward(&x.to_device(&device)?.narrow(1, 1, rows)?)?;
            let expected = x.narrow(1, 1, rows)?.to_dtype(DType::F32)?.broadcast_matmul(&floats.t()?)?;
            assert_eq!(found.dtype(), dtype);
            assert_close(&found, &expected, 0.01, (format, rows));
        }
    }
    Ok(())
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn a_large_matrix_multiplies() -> Result<()> {
    let device = gpu();
    let x = noise(&[9, 2048]);
    let (w, floats) = weights(&device, Q8_0, &[8300, 2048]);
    assert_close(&QMatMul::from_qtensor(w)?.forward(&x.to_device(&device)?)?, &x.matmul(&floats.t()?)?, 0.01, "large");
    Ok(())
}

/// candle quantizes the activations in one call and multiplies in the next. Here the first call only records where the
/// activations are, so each thread must have a record of its own.
#[test]
fn threads_keep_their_own_activations() {
    let device = gpu();
    let x = noise(&[4, 256]);
    let (w, floats) = weights(&device, Q4K, &[16, 256]);
    let w = QMatMul::from_qtensor(w).unwrap();
    std::thread::scope(|scope| {
        for row in x.chunk(4, 0).unwrap() {
            let w = &w;
            let expected = row.matmul(&floats.t().unwrap()).unwrap();
            let row = row.to_device(&device).unwrap();
            scope.spawn(move || (0..20).for_each(|_| assert_close(&w.forward(&row).unwrap(), &expected, 0.01, "row")));
        }
    });
}

#[test]
fn embeddings_are_exact() -> Result<()> {
    let device = gpu();
    let rows = Tensor::new(&[4u32, 0, 4, 2], &Device::Cpu)?;
    for format in [F32, F16, BF16, Q4_0, Q5_1, Q8_0, Q4K, Q6K] {
        let (table, floats) = weights(&device, format, &[5, 256]);
        assert_close(&table.embedding(&rows.to_device(&device)?)?, &floats.index_select(&rows, 0)?, 0.0, format);
    }
    Ok(())
}

#[test]
fn a_few_dense_rows_agree_with_the_cpu() {
    // These weights are not quantized, and up to four rows take the matrix-vector kernel. `agrees` compares with the
    // CPU, and needs no tolerance since `sample` gives small multiples of 1/8, whose sums and products are exact.
    for rows in [1, 3] {
        let x = sample(&[2, rows, 72]);
        let w = sample(&[2, 72, 72]);
        // Row-major weights.
        agrees([&x, &w], 0.0, |[x, w]| x.matmul(&w.narrow(2, 8, 40)?.contiguous()?));
        // Column-major weights.
        agrees([&x, &w], 0.0, |[x, w]| x.matmul(&w.t()?));
        // One matrix of weights, which the batch shares.
        agrees([&x, &w], 0.0, |[x, w]| x.broadcast_matmul(&w.get(1)?.t()?));
    }
}

/// The expert of each slot.
///
/// In a *mixture*, each token is multiplied by a few of several matrices (*experts*). Each such product is a *slot*,
/// and makes one row of the result. Here there are three tokens, each with two consecutive slots, and four experts.
const CHOSEN: [u32; 6] = [3, 0, 1, 3, 0, 1];

/// The reference for a mixture: for each of `CHOSEN`, its row of `x` times its expert.
fn mixed(x: &Tensor, experts: &Tensor) -> Result<Tensor> {
    let slots_per_row = CHOSEN.len() / x.dim(0)?;
    let product = |(slot, expert)| x.narrow(0, slot / slots_per_row, 1)?.matmul(&experts.get(expert as usize)?.t()?);
    Tensor::cat(&CHOSEN.into_iter().enumerate().map(product).collect::<Result<Vec<_>>>()?, 0)
}

/// Checks a mixture as both steps of a model's layer: the projection up, and the projection down.
///
/// `mixture` is given the input, a scale for each slot or `None`, the slots' numbers sorted by expert, and the expert
/// of each of those. The sorting does not move the results: row `i` of the output is always slot `i`.
fn check_mixture(
    device: &Device,
    experts: &Tensor,
    mixture: impl Fn(&Tensor, &Option<Tensor>, &Tensor, &Tensor) -> Result<Tensor>,
) -> Result<()> {
    // The slots of `CHOSEN` in the order of their experts, and those experts.
    let order = Tensor::new(&[1u32, 4, 2, 5, 0, 3], device)?;
    let sorted = Tensor::new(&[0u32, 0, 1, 1, 3, 3], device)?;
    // The first step has a row for each token.
    let x = noise(&[3, 256]);
    let scales = noise(&[6, 1]);
    assert_close(&mixture(&x.to_device(device)?, &None, &order, &sorted)?, &mixed(&x, experts)?, 0.01, "up");
    // The second has a row for each slot, and scales its result.
    let x = noise(&[6, 256]);
    let (x, expected) = (x.to_device(device)?, mixed(&x, experts)?.broadcast_mul(&scales)?);
    let scales = Some(scales.to_device(device)?);
    assert_close(&mixture(&x, &scales, &order, &sorted)?, &expected, 0.01, "down");
    Ok(())
}

#[test]
fn dense_mixtures_agree_with_the_cpu() -> Result<()> {
    let device = gpu();
    let floats = noise(&[4, 24, 256]);
    for (dtype, is_prefill) in [(DType::F16, false), (DType::BF16, true)] {
        let w = floats.to_dtype(dtype)?.to_device(&device)?;
        check_mixture(&device, &floats, |x, scales, order, sorted| {
            // The 2 is the number of experts for each token. *Prefill* is candle's path for a whole prompt.
            moe_gemm(&x.to_dtype(dtype)?, &w, scales, order, sorted, 2, is_prefill)
        })?;
    }
    Ok(())
}

/// With so many tokens, the rows of each expert are multiplied together.
#[test]
fn mixtures_take_a_whole_prompt() -> Result<()> {
    let device = gpu();
    let tokens = 30;
    let (w, floats) = weights(&device, Q4K, &[4, 24, 256]);
    let x = noise(&[3, 256]);
    let expected = mixed(&x, &floats)?.repeat((tokens / 3, 1))?;
    let x = x.repeat((tokens / 3, 1))?.to_device(&device)?;
    let chosen = Tensor::new(CHOSEN.repeat(tokens / 3), &device)?;
    let (sorted, order) = chosen.sort_last_dim(true)?;

    let found = moe_gemm_gguf(&x, &w, &None, &order, &sorted, 2, true, DType::BF16)?;
    assert_close(&found, &expected, 0.01, "quantized");
    let halves = floats.to_dtype(DType::F16)?.to_device(&device)?;
    let found = moe_gemm(&x.to_dtype(DType::F16)?, &halves, &None, &order, &sorted, 2, true)?;
    assert_close(&found, &expected, 0.01, "dense");
    let found = w.indexed_moe_forward(&x.unsqueeze(1)?, &chosen.reshape((tokens, 2))?)?;
    assert_close(&found.flatten_to(1)?, &expected, 0.01, "indexed");
    Ok(())
}

#[test]
fn quantized_mixtures_agree_with_the_cpu() -> Result<()> {
    let device = gpu();
    for format in [Q8_0, Q2K, Q3K, Q4K, Q5K, Q6K] {
        let (w, floats) = weights(&device, format, &[4, 24, 256]);
        // Every format runs in `f32` without prefill. Q4K also runs as a prefill, in each 16-bit type.
        let prefills = if format == Q4K { &[DType::F16, DType::BF16][..] } else { &[] };
        for &dtype in [DType::F32].iter().chain(prefills) {
            check_mixture(&device, &floats, |x, scales, order, sorted| {
                // The last three are the number of experts for each token, whether this is a prefill, and the type.
                moe_gemm_gguf(x, &w, scales, order, sorted, 2, dtype != DType::F32, dtype)
            })?;
        }

        let chosen = Tensor::new(&CHOSEN, &device)?.reshape((3, 2))?;
        // A row for each token, and then a row for each slot.
        for x in [noise(&[3, 1, 256]), noise(&[3, 2, 256])] {
            let (x, expected) = (x.to_device(&device)?, mixed(&x.flatten_to(1)?, &floats)?.reshape((3, 2, 24))?);
            assert_close(&w.indexed_moe_forward(&x, &chosen)?, &expected, 0.01, format);
        }
    }
    Ok(())
}

#[test]
#[ignore = "slow; the full tier runs it"]
fn an_indexed_mixture_takes_more_rows_than_candle_quantizes_at_once() -> Result<()> {
    let device = gpu();
    // candle quantizes 65,535 rows at a time. The last 40, which are compared, lie on both sides of that limit.
    let x = noise(&[65540, 1, 32]);
    let (w, floats) = weights(&device, Q8_0, &[1, 2, 32]);
    let found = w.indexed_moe_forward(&x.to_device(&device)?, &Tensor::zeros((65540, 1), DType::U32, &device)?)?;
    assert_close(&found.narrow(0, 65500, 40)?, &x.narrow(0, 65500, 40)?.broadcast_matmul(&floats.t()?)?, 0.01, "last");
    Ok(())
}

/// Multiplies `m` rows of 256 evenly rising values with their own Q4_0 form, by the kernel `name`. With `quantizes`,
/// the activations are rounded to Q8_1 first, as candle does.
///
/// The kernel takes `sizes` after its buffers: the length of a row and the number of rows of weights; for
/// `mul_mat_q4_0` alone, `m`; and for rounded activations, a row's padded length and the output's stride.
fn ramp_product(name: &str, m: usize, sizes: &[i32], quantizes: bool) -> anyhow::Result<Vec<f32>> {
    let device = gpu();
    let ramp = (Tensor::arange(0f32, 256.0 * m as f32, &Device::Cpu)? / m as f64)?;
    let device = device.as_cuda_device()?;
    let blocks = QTensor::quantize(&ramp, Q4_0)?;
    let w = device.clone_htod(&*blocks.data()?)?;
    let x = device.clone_htod(&ramp.to_vec1::<f32>()?)?;
    // candle pads a row to 512 values, which is 16 blocks of Q8_1 at 36 bytes each.
    let rounded = device.alloc_zeros::<u8>(576 * m)?;
    let out = device.alloc_zeros::<f32>(m * m)?;

    // The grid is never launched. Only its height is read, by `quantize_q8_1`, as the number of rows.
    let config = LaunchConfig { grid_dim: (2, m as u32, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };
    let [quantize, product] =
        ["quantize_q8_1", name].map(|name| device.get_or_load_func(name, &cuda::kernels::QUANTIZED));
    let quantize = quantize?;
    let product = product?;

    let mut launch = product.builder();
    launch.arg(&w);
    // The `dequantize` kernel reads the floats, and the others read the rounded activations.
    if name.starts_with("dequantize") { launch.arg(&x) } else { launch.arg(&rounded) }.arg(&out);
    sizes.iter().for_each(|size| _ = launch.arg(size));
    // SAFETY: these are the kernels' arguments, and the buffers outlive the work.
    unsafe {
        if quantizes {
            // The numbers are a row's length and its padded length.
            quantize.builder().arg(&x).arg(&rounded).arg(&256i32).arg(&512i32).launch(config)?;
        }
        launch.launch(config)?;
    }
    Ok(device.clone_dtoh(&out)?)
}

/// Asserts that two floats are equal or neighbours. The last bit depends on the order of the sum.
#[track_caller]
fn assert_within_a_bit(found: f32, on_cuda: f32) {
    assert!(found.to_bits().abs_diff(on_cuda.to_bits()) <= 1, "{found} is not next to {on_cuda}");
}

/// Replaces candle's test `cuda_mmv_q8_1`, with the same inputs and expected values, but lets the last bit differ.
#[test]
fn one_row_is_within_a_bit_of_cuda() -> anyhow::Result<()> {
    assert_within_a_bit(ramp_product("mul_mat_vec_q4_0_q8_1_cuda1", 1, &[256, 1, 512, 1], true)?[0], 5561664.5);
    assert_within_a_bit(ramp_product("dequantize_mul_mat_vec_q4_0_cuda", 1, &[256, 1], false)?[0], 5561851.0);
    Ok(())
}

/// Replaces candle's test `cuda_mm_q8_1` in the same way.
#[test]
fn four_rows_are_within_a_bit_of_cuda() -> anyhow::Result<()> {
    let found = ramp_product("mul_mat_q4_0", 4, &[256, 4, 4, 512, 4], true)?;
    // candle's test checks only these seven of the 16 results.
    let on_cuda = [347604.0, 888153.06, 869780.7, 2483145.0, 9407368.0, 9470856.0, 13138824.0];
    [0, 1, 4, 5, 11, 14, 15].into_iter().zip(on_cuda).for_each(|(place, x)| assert_within_a_bit(found[place], x));
    Ok(())
}

#[test]
fn a_product_without_its_activations_is_an_error() {
    // `quantize_q8_1` was never launched, so the product has no record of where its activations are.
    fails_with(ramp_product("mul_mat_vec_q4_0_q8_1_cuda1", 1, &[256, 1, 512, 1], false), "has not just quantized");
    // Two rows of weights would be 16 blocks of 18 bytes, but there is only one row.
    fails_with(ramp_product("mul_mat_vec_q4_0_q8_1_cuda1", 1, &[256, 2, 512, 2], true), "at least 288");
}
