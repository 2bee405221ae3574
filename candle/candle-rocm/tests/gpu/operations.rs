//! Tests GPU operations on layouts and types that candle's own tests do not reach, against candle's CPU backend.
//!
//! `agrees` runs an operation on both devices and compares the results; its second argument is the tolerance. That can
//! be 0 because `sample` gives multiples of 1/8 within ±2, whose sums and products are exact. Sizes are arbitrary
//! unless a comment explains them.

use candle_rocm::{DType, Device, Tensor};

use crate::{agrees, fails_with, gpu, sample, values};

#[test]
fn reductions_follow_any_layout() {
    let x = sample(&[3, 1, 40, 24]);
    // Every axis.
    agrees([&x], 0.0, |[x]| x.sum_all());
    // Two axes that are not neighbours.
    agrees([&x], 0.0, |[x]| x.sum((0, 2)));
    // A strided view. `narrow` takes an axis, a start and a length.
    agrees([&x], 0.0, |[x]| x.narrow(3, 1, 21)?.transpose(0, 3)?.sum(2));
    // An axis of length 1.
    agrees([&x], 0.0, |[x]| x.sum(1));
    // An empty axis.
    agrees([&x], 0.0, |[x]| x.narrow(2, 0, 0)?.sum(2));
    // A reduction that gives an index.
    agrees([&x], 0.0, |[x]| x.argmax(2));
}

/// The narrowed views have few elements, but those lie far into the buffer.
#[test]
fn strided_copies_may_reach_past_their_own_length() {
    let x = sample(&[48, 64]);
    agrees([&x], 0.0, |[x]| x.t()?.contiguous());
    agrees([&x], 0.0, |[x]| x.narrow(1, 61, 2)?.t()?.contiguous());
    agrees([&x], 0.0, |[x]| x.narrow(0, 47, 1)?.broadcast_as((5, 64))?.contiguous());
}

#[test]
fn casts_reach_every_type_that_candle_allows() {
    let x = sample(&[4, 9]).abs().unwrap();
    for dtype in [DType::U8, DType::U32, DType::I64, DType::F8E4M3, DType::F16, DType::BF16, DType::F64] {
        agrees([&x], 0.0, |[x]| x.to_dtype(dtype));
    }
    for dtype in [DType::I16, DType::I32, DType::F8E4M3] {
        agrees([&x.to_dtype(dtype).unwrap()], 0.0, |[x]| x.t()?.to_dtype(DType::F32));
    }
}

#[test]
fn large_integers_stay_exact() {
    let x = Tensor::full(i64::MAX - 1, 3, &gpu()).unwrap().contiguous().unwrap();
    // `affine` computes x·1 + 1. No `f64` holds these values, so a detour through floats would show.
    assert_eq!(x.affine(1.0, 1.0).unwrap().to_vec1::<i64>().unwrap(), [i64::MAX; 3]);
    x.const_set((i64::MIN + 1).into()).unwrap();
    assert_eq!(x.to_vec1::<i64>().unwrap(), [i64::MIN + 1; 3]);
}

#[test]
fn setting_a_broadcast_view_writes_its_source() {
    let x = sample(&[2, 3]).to_device(&gpu()).unwrap();
    x.narrow(1, 1, 1).unwrap().broadcast_as((2, 4)).unwrap().const_set(7f32.into()).unwrap();
    // The sample rose from −2 in steps of 0.5. Only the middle column has changed.
    assert_eq!(values(&x), [-2.0, 7.0, -1.0, -0.5, 7.0, 0.5]);
}

#[test]
fn index_select_follows_the_strides_of_its_indices() {
    // The first column is the list, so its stride is 2. To candle, `u32::MAX` is padding, which selects zeros.
    let indices = Tensor::new(&[[4u32, 0], [u32::MAX, 0], [2, 0]], &Device::Cpu).unwrap();
    agrees([&sample(&[2, 5, 8]), &indices], 0.0, |[x, indices]| {
        x.index_select(&indices.narrow(1, 0, 1)?.squeeze(1)?, 1)
    });
}

#[test]
fn products_of_every_shape_and_type_agree() {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        // A result of up to four rows or columns takes the matrix-vector kernel, which has no `f64`; the rest go to
        // rocBLAS. So (1, 64, 24) is one row with aligned lengths, (1, 7, 5) one with odd lengths, (3, 16, 9) a few
        // rows, (17, 8, 1) one column, and (20, 12, 18) a product for rocBLAS.
        for (rows, inner, columns) in [(1, 64, 24), (1, 7, 5), (3, 16, 9), (17, 8, 1), (20, 12, 18)] {
            let [a, b] = [[2, rows, inner], [2, columns, inner]].map(|shape| sample(&shape));
            let expected = a.matmul(&b.t().unwrap()).and_then(|product| product.to_dtype(dtype)).unwrap();
            let [a, b] = [a, b].map(|x| x.to_dtype(dtype).and_then(|x| x.to_device(&gpu())).unwrap());
            let b = b.t().unwrap();
            // The sums are exact in `f32`, so only their last rounding is left. Each operand is tried in both row-major
            // and column-major order.
            for (a, b) in
                [(&a, &b), (&a, &b.contiguous().unwrap()), (&a.t().unwrap().contiguous().unwrap().t().unwrap(), &b)]
            {
                assert_eq!(
                    values(&a.matmul(b).unwrap()),
                    values(&expected),
                    "{dtype:?} {:?} {:?}",
                    a.layout(),
                    b.layout()
                );
            }
        }
    }
}

#[test]
fn a_seed_repeats_its_numbers() {
    let device = gpu();
    let draw = |seed| {
        device.set_seed(seed).unwrap();
        // A mean of 3 and a standard deviation of 2.
        values(&Tensor::randn(3f32, 2.0, 2001, &device).unwrap())
    };
    let numbers = draw(5);
    assert!(numbers == draw(5) && numbers != draw(6));
    let mean = numbers.iter().sum::<f64>() / 2001.0;
    let deviation = (numbers.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 2001.0).sqrt();
    // For 2,001 samples, 0.2 is over four standard errors.
    assert!((mean - 3.0).abs() < 0.2 && (deviation - 2.0).abs() < 0.2, "{mean} ± {deviation}");
}

#[test]
fn a_float_operation_on_integers_is_an_error() {
    fails_with(Tensor::new(&[1u32], &gpu()).unwrap().exp(), "kernel `uexp_u32`: `Exp` needs floats");
}

#[test]
fn nan_is_treated_as_on_the_cpu() {
    let [x, y] =
        [[f32::NAN, 1.0, -2.0], [1.0, f32::NAN, 3.0]].map(|values| Tensor::new(&values, &Device::Cpu).unwrap());
    agrees([&x], 0.0, |[x]| x.relu());
    agrees([&x, &y], 0.0, |[x, y]| x.maximum(&y));
    agrees([&x, &y], 0.0, |[x, y]| x.minimum(&y));
}
