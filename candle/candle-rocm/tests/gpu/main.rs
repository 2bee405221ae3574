//! Tests what candle's own tests leave out of its GPU path, as `candle-rocm` runs it. The reference is candle's CPU
//! backend.
//!
//! Most tests give [`agrees`] a closure, which it runs on both devices. The values of [`sample`] are multiples of 1/8,
//! so their sums and products are exact and many tests need no tolerance.

mod custom;
mod images;
mod launches;
mod memory;
mod operations;
mod quantized;
mod smoke;

use candle_rocm::{DType, Device, Result, Tensor};

fn gpu() -> Device {
    candle_rocm::device(0).unwrap()
}

/// Values from -2 to 2 in no order, on the CPU. Every float type holds them exactly.
fn sample(shape: &[usize]) -> Tensor {
    // Stepping by 37 modulo 33 visits each of the 33 eighths from −2 to 2.
    let values = (0..shape.iter().product::<usize>()).map(|i| (i * 37 % 33) as f32 / 8.0 - 2.0);
    Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap()
}

/// A tensor's elements as `f64` on the host, in row-major order.
fn values(tensor: &Tensor) -> Vec<f64> {
    // candle's CPU cast from this type straight to `f64` recurses without end.
    let step = if tensor.dtype() == DType::F8E4M3 { DType::F32 } else { DType::F64 };
    tensor
        .to_device(&Device::Cpu)
        .and_then(|cpu| cpu.to_dtype(step)?.to_dtype(DType::F64)?.flatten_all()?.to_vec1())
        .unwrap()
}

/// Runs an operation on both devices, and asserts that each element is within `tolerance·max(1, |expected|)`.
#[track_caller]
fn agrees<const N: usize>(inputs: [&Tensor; N], tolerance: f64, operation: impl Fn([Tensor; N]) -> Result<Tensor>) {
    let device = gpu();
    let expected = operation(inputs.map(Tensor::clone)).unwrap();
    let found = operation(inputs.map(|input| input.to_device(&device).unwrap())).unwrap();

    // The result must have stayed on the GPU, which candle knows as a CUDA device.
    assert!(found.device().is_cuda());
    assert_eq!((found.dims(), found.dtype()), (expected.dims(), expected.dtype()));
    for (place, (found, expected)) in values(&found).into_iter().zip(values(&expected)).enumerate() {
        // The difference of two equal infinities or two NaNs is NaN, so those are matched first.
        let close = found == expected
            || (found.is_nan() && expected.is_nan())
            || (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close, "element {place} is {found}, but {expected} on the CPU");
    }
}

/// Asserts that `result` is an error whose message has `part`.
#[track_caller]
fn fails_with<T>(result: std::result::Result<T, impl ToString>, part: &str) {
    let error = result.err().expect("it must fail").to_string();
    assert!(error.contains(part), "{error:?} does not have {part:?}");
}
