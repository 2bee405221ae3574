//! A custom operation whose GPU kernel is HIP C++.
//!
//! It is written as for CUDA, except that the source goes where candle asks for PTX.

use candle_rocm::cuda::WrapErr;
use candle_rocm::cuda::cudarc::driver::{LaunchConfig, PushKernelArg};
use candle_rocm::{CpuStorage, CudaStorage, CustomOp1, Error, Layout, Result, Shape, Tensor, bail};

const SOURCE: &str = r#"
extern "C" __global__ void softplus(const float* x, float* out, unsigned count) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) out[i] = log1pf(expf(x[i]));
}"#;

/// `ln(1 + eˣ)` for each element.
struct Softplus;

impl CustomOp1 for Softplus {
    fn name(&self) -> &'static str {
        "softplus"
    }

    fn cpu_fwd(&self, x: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let out = candle_rocm::cpu_backend::unary_map(x.as_slice::<f32>()?, layout, |x| x.exp().ln_1p());
        Ok((CpuStorage::F32(out), layout.shape().clone()))
    }

    fn cuda_fwd(&self, x: &CudaStorage, layout: &Layout) -> Result<(CudaStorage, Shape)> {
        let Some((start, end)) = layout.contiguous_offsets() else { bail!("softplus needs a contiguous tensor") };
        let device = &x.device;
        let x = x.as_cuda_slice::<f32>()?.slice(start..end);
        let count = u32::try_from(x.len()).map_err(Error::wrap)?;
        let mut out = device.alloc_zeros::<f32>(x.len())?;

        // The arguments are the kernel's name, a name under which candle caches the module, and the module's source.
        let kernel = device.get_or_load_custom_func("softplus", "my_kernels", SOURCE)?;
        let config = LaunchConfig::for_num_elems(count);
        // `w` wraps the driver's error in candle's.
        // SAFETY: the arguments have the kernel's types, and it stays within `count` elements.
        unsafe { kernel.builder().arg(&x).arg(&mut out).arg(&count).launch(config) }.w()?;
        Ok((CudaStorage::wrap_cuda_slice(out, device.clone()), layout.shape().clone()))
    }
}

fn main() -> anyhow::Result<()> {
    let x = Tensor::arange(-3f32, 4.0, &candle_rocm::Device::Cpu)?;
    let expected = x.apply_op1(Softplus)?.to_vec1::<f32>()?;
    let gpu = candle_rocm::device(0)?;
    let found = x.to_device(&gpu)?.apply_op1(Softplus)?.to_vec1::<f32>()?;
    println!("{found:?}");
    // The results are at most about 3, where `f32`s are 2.4e-7 apart. So 1e-6 lets the two devices' `exp` and `log`
    // differ by a few such steps.
    anyhow::ensure!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "the CPU gives {expected:?}");
    Ok(())
}
