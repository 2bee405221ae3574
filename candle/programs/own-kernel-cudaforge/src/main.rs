//! A candle program with a CUDA kernel of its own. It fails unless the kernel agrees with candle's CPU backend.

use candle_core::cuda::cudarc::driver::{DeviceRepr, LaunchConfig, PushKernelArg};
use candle_core::cuda::{CudaDType, WrapErr};
use candle_core::{CpuStorage, CudaStorage, CustomOp1, DType, Device, Layout, Result, Shape, Tensor, WithDType, bail};
use half::{bf16, f16};

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

/// The rows that a block takes. The build script gives the kernel the same number.
const WARPS: u32 = 3;

/// Subtracts from each row of a matrix its mean.
struct Centre;

impl CustomOp1 for Centre {
    fn name(&self) -> &'static str {
        "centre"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        bail!("centre runs only on a GPU")
    }

    fn cuda_fwd(&self, x: &CudaStorage, layout: &Layout) -> Result<(CudaStorage, Shape)> {
        let out = match candle_core::backend::BackendStorage::dtype(x) {
            DType::F16 => launch::<f16>(x, layout)?,
            DType::BF16 => launch::<bf16>(x, layout)?,
            other => bail!("centre does not take {other:?}"),
        };
        Ok((out, layout.shape().clone()))
    }
}

fn launch<T: CudaDType + DeviceRepr + WithDType>(x: &CudaStorage, layout: &Layout) -> Result<CudaStorage> {
    let Some((start, end)) = layout.contiguous_offsets() else { bail!("centre needs a contiguous tensor") };
    let (rows, columns) = layout.shape().dims2()?;
    let rows = u32::try_from(rows)?;
    let columns = u32::try_from(columns)?;
    let device = &x.device;
    let x = x.as_cuda_slice::<T>()?.slice(start..end);
    // SAFETY: the kernel writes every element.
    let mut out = unsafe { device.alloc::<T>(x.len()) }?;

    let kernel = device.get_or_load_custom_func(&format!("centre_{}", T::DTYPE.as_str()), "centre", kernels::CENTRE)?;
    let config =
        LaunchConfig { grid_dim: (rows.div_ceil(WARPS), 1, 1), block_dim: (32 * WARPS, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the arguments have the kernel's types, and both buffers hold `rows` rows of `columns` elements.
    unsafe { kernel.builder().arg(&x).arg(&mut out).arg(&rows).arg(&columns).launch(config) }.w()?;
    Ok(CudaStorage::wrap_cuda_slice(out, device.clone()))
}

fn main() -> Result<()> {
    let gpu = Device::new_cuda(0)?;
    // Each row has another mean, so a sum that strays into the next warp shows.
    let waves = Tensor::arange(0f32, 7.0 * 75.0, &Device::Cpu)?.sin()?.reshape((7, 75))?;
    let x = waves.broadcast_add(&Tensor::arange(-3f32, 4.0, &Device::Cpu)?.unsqueeze(1)?)?;

    // A mean is below 4 and a result below 2, and each is rounded once.
    for (dtype, tolerance) in [(DType::F16, 2e-3), (DType::BF16, 2e-2)] {
        let x = x.to_dtype(dtype)?;
        let wide = x.to_dtype(DType::F32)?;
        let expected = wide.broadcast_sub(&wide.mean_keepdim(1)?)?;
        let found = x.to_device(&gpu)?.apply_op1(Centre)?.to_device(&Device::Cpu)?.to_dtype(DType::F32)?;
        let errors = (found - expected)?.abs()?.flatten_all()?.to_vec1::<f32>()?;
        if let Some(error) = errors.iter().find(|error| error.is_nan() || **error > tolerance) {
            bail!("in {dtype:?}, the kernel is off by {error}");
        }
    }
    println!("The kernel matches the CPU in f16 and bf16.");
    Ok(())
}
