//! Multiplies two random matrices on the GPU, and checks the product against the CPU's.

use candle_rocm::{Device, Tensor};

fn main() -> anyhow::Result<()> {
    let device = candle_rocm::device(0)?;
    println!("{}, with {} MiB", candle_rocm::device_name(0)?, candle_rocm::total_vram(0)? >> 20);

    let a = Tensor::randn(0f32, 1.0, (64, 96), &device)?;
    let b = Tensor::randn(0f32, 1.0, (96, 48), &device)?;
    let product = a.matmul(&b)?;
    println!("{product}");

    let expected = a.to_device(&Device::Cpu)?.matmul(&b.to_device(&Device::Cpu)?)?;
    let error = (product.to_device(&Device::Cpu)? - expected)?.abs()?.max_all()?.to_scalar::<f32>()?;
    println!("it differs from the CPU's by at most {error:e}");
    // Each element is a sum of 96 products and about 10 in size, where `f32`s are 1e-6 apart. The bound is a loose
    // margin for the two devices' different orders of summation.
    anyhow::ensure!(error < 1e-3, "that is too much");
    Ok(())
}
