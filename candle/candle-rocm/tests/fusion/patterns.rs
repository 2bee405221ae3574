//! Runs each pattern that has a fused kernel, on awkward shapes and data, and compares it with the CPU's `f64`.

use candle_nn::ops::{layer_norm, rms_norm, softmax_last_dim};
use candle_rocm::{D, DType, Device, Result, Tensor};
use candle_transformers::utils::repeat_kv;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::gpu;

/// Values from -1 to 1, on the CPU. The seed is arbitrary, and differs for each shape.
pub fn sample(shape: &[usize]) -> Tensor {
    let len: usize = shape.iter().product();
    let mut rng = SmallRng::seed_from_u64((len * shape.len()) as u64);
    Tensor::from_iter((0..len).map(|_| rng.random_range(-1.0..1.0)), &Device::Cpu).unwrap().reshape(shape).unwrap()
}

/// Runs `pattern` on the GPU in `dtype`, and on the CPU in `f64` from the same rounded inputs. Each element must be
/// within `units` of `dtype`'s last place, measured at the largest finite result. What is not finite must be the same.
#[track_caller]
pub fn agrees<const N: usize>(
    dtype: DType,
    inputs: [Tensor; N],
    units: f64,
    pattern: impl Fn([Tensor; N]) -> Result<Tensor>,
) {
    let rounded = inputs.map(|input| input.to_dtype(dtype).unwrap());
    let values = |result: Result<Tensor>| {
        result
            .and_then(|result| result.to_device(&Device::Cpu)?.to_dtype(DType::F64)?.flatten_all()?.to_vec1::<f64>())
            .unwrap()
    };
    let found = values(pattern(rounded.clone().map(|input| input.to_device(&gpu()).unwrap())));
    let expected = values(pattern(rounded.map(|input| input.to_dtype(DType::F64).unwrap())));

    let digits = if dtype == DType::BF16 {
        8
    } else if dtype == DType::F16 {
        11
    } else {
        24
    };
    let largest =
        expected.iter().filter(|value| value.is_finite()).fold(0f64, |largest, value| largest.max(value.abs()));
    let bound = units * largest * 0.5f64.powi(digits);
    assert_eq!(found.len(), expected.len());
    for (place, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        let is_close = found == expected || (found.is_nan() && expected.is_nan()) || (found - expected).abs() <= bound;
        assert!(is_close, "{dtype:?}, element {place}: {found}, not {expected}");
    }
}

/// `q` is `[batch, heads, queries, width]`, `k` and `v` may have fewer heads, and the mask is added to the scores.
fn attention([q, k, v, mask]: [Tensor; 4]) -> Result<Tensor> {
    let sharers = q.dim(1)? / k.dim(1)?;
    let scores = (q.matmul(&repeat_kv(k, sharers)?.t()?)? * 0.5)?.broadcast_add(&mask)?;
    softmax_last_dim(&scores)?.matmul(&repeat_kv(v, sharers)?)
}

#[test]
fn attention_takes_any_heads_queries_and_keys() {
    // The type, and the batch, the heads of keys, their sharers, the queries, the keys, and the two widths.
    let cases = [
        (DType::F32, [1, 2, 4, 1, 1, 64, 64]),
        (DType::F32, [2, 3, 1, 1, 300, 80, 20]),
        (DType::F32, [1, 1, 2, 1, 330, 256, 192]),
        (DType::F16, [2, 2, 3, 5, 65, 128, 128]),
        (DType::BF16, [1, 1, 7, 1, 2100, 256, 256]),
    ];
    for (dtype, [batch, heads, sharers, queries, keys, width, value_width]) in cases {
        let q = (sample(&[batch, heads * sharers, queries, width]) * 0.5).unwrap();
        let k = sample(&[batch, heads, keys, width]);
        let v = (sample(&[batch * heads, keys, value_width]) + 0.5).unwrap().reshape((batch, heads, keys, value_width));
        agrees(dtype, [q, k, v.unwrap(), sample(&[batch, 1, queries, keys])], 16.0, attention);
    }
}

#[test]
fn attention_takes_masked_tiles_huge_scores_huge_values_and_nans() {
    let keys = 600;
    let inputs = || [sample(&[1, 4, 2, 32]), sample(&[1, 2, keys, 32]), sample(&[2, keys, 32]).unsqueeze(0).unwrap()];
    let mask = |is_masked: fn(usize, usize) -> bool| {
        let entries = (0..2 * keys).map(|at| if is_masked(at / keys, at % keys) { f64::NEG_INFINITY } else { 0.0 });
        Tensor::from_iter(entries, &Device::Cpu).unwrap().reshape((2, keys)).unwrap()
    };
    let check = |[q, k, v]: [Tensor; 3], mask: Tensor, units| agrees(DType::F32, [q, k, v, mask], units, attention);

    // Whole splits of the keys are masked for one query, and every key for the other, whose results are NaN.
    check(inputs(), mask(|query, key| query == 1 || key < 450), 16.0);
    // Scores in the hundreds, whose own last place is what limits the weights.
    let [q, k, v] = inputs();
    check([(q * 100.0).unwrap(), k, v], mask(|_, _| false), 1024.0);
    // The sum of these values overflows, though their mean does not.
    let [q, k, v] = inputs();
    check([(q * 0.01).unwrap(), k, v.affine(1e37, 2e38).unwrap()], mask(|_, _| false), 16.0);
    // One NaN among the values spoils one column for the heads that share it, even under a mask.
    let [q, k, v] = inputs();
    let nan = Tensor::full(f64::NAN, (1, 1, 1, 1), &Device::Cpu).unwrap();
    check([q, k, v.slice_assign(&[0..1, 1..2, 70..71, 3..4], &nan).unwrap()], mask(|_, key| key == 70), 16.0);
}

/// candle's CPU norms do not take `f64`.
fn norm(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>, epsilon: f32) -> Result<Tensor> {
    match (x.device().is_cpu(), bias) {
        (false, None) => rms_norm(x, weight, epsilon),
        (false, Some(bias)) => layer_norm(x, weight, bias, epsilon),
        (true, _) => {
            let x = if bias.is_some() { x.broadcast_sub(&x.mean_keepdim(D::Minus1)?)? } else { x.clone() };
            let deviation = (x.sqr()?.mean_keepdim(D::Minus1)? + f64::from(epsilon))?.sqrt()?;
            let scaled = x.broadcast_div(&deviation)?.broadcast_mul(weight)?;
            bias.map_or(Ok(scaled.clone()), |bias| scaled.broadcast_add(bias))
        }
    }
}

#[test]
fn a_norm_before_a_product_takes_rows_of_any_scale() {
    // The squares of the first row overflow, and those of the second underflow.
    let scales = Tensor::new(&[[1e30], [1e-30], [1.0]], &Device::Cpu).unwrap();
    let x = sample(&[3, 72]).broadcast_mul(&scales).unwrap();
    for has_bias in [false, true] {
        let inputs = [x.clone(), sample(&[72]), sample(&[1, 72]).squeeze(0).unwrap(), sample(&[9, 72])];
        agrees(DType::F32, inputs, 32.0, |[x, weight, bias, w]| {
            norm(&x, &weight, has_bias.then_some(&bias), 0.0)?.matmul(&w.t()?)
        });
    }
}

#[test]
fn products_that_share_their_rows_take_odd_sizes() {
    // The last case has too many elements for shared memory, and so is staged in chunks.
    for (dtype, m, k) in [(DType::BF16, 1, 576), (DType::F16, 3, 8), (DType::F32, 4, 3080)] {
        let x = (sample(&[m, k]) / (k as f64).sqrt()).unwrap();
        let inputs = [x, sample(&[37, k]), sample(&[1, 37, k]).squeeze(0).unwrap(), sample(&[5, k]), sample(&[37])];
        agrees(dtype, inputs, 32.0, |[x, gate, up, other, bias]| {
            let gated = (x.matmul(&gate.t()?)?.broadcast_add(&bias)?.silu()? * x.matmul(&up.t()?)?)?;
            Tensor::cat(&[gated, x.matmul(&other.t()?)?], 1)
        });
    }
}

#[test]
fn emulated_products_run_when_rocblas_has_no_kernels_for_the_gpu() {
    let empty = tempfile::tempdir().unwrap();
    redroc_tests::isolated(&[("ROCBLAS_TENSILE_LIBPATH", empty.path().to_str().unwrap())], || {
        for dtype in [DType::F16, DType::F32, DType::F64] {
            agrees(dtype, [sample(&[2, 30, 21]), sample(&[2, 21, 17])], 8.0, |[x, w]| x.matmul(&w));
        }
    });
}

#[test]
fn a_long_chain_over_many_elements_is_cut_into_kernels() {
    agrees(DType::F32, [sample(&[300, 256]), sample(&[256])], 64.0, |[mut x, row]| {
        // More steps than wait for a launch at any time.
        for _ in 0..100 {
            x = x.broadcast_add(&row)?.affine(0.5, 0.1)?;
        }
        Ok(x)
    });
}
