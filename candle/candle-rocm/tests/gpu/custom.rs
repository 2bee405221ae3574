//! Tests kernels in HIP C++, launched as candle's custom operations launch them. The expected values are worked out in
//! the tests.
//!
//! The API has CUDA's names, because candle's CUDA backend runs over a stand-in for `cudarc`.

use candle_rocm::CudaDevice;
use candle_rocm::cuda::cudarc::driver::{DevicePtr, LaunchConfig, PushKernelArg};

use crate::{fails_with, gpu};

/// Each thread picks one element of `x`. The parameters are one of each kind that candle passes: `places` is a buffer
/// of `usize`s, `x` a bare address, `optional` null, `negate` a flag, and `out` an ordinary buffer.
const SOURCE: &str = r#"
extern "C" __global__ void pick(const size_t* places, const float* x, const float* optional, bool negate, float* out) {
    const float value = x[places[threadIdx.x]] + (optional ? *optional : 0);
    out[threadIdx.x] = negate ? -value : value;
}"#;
const TWO_THREADS: LaunchConfig = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (2, 1, 1), shared_mem_bytes: 0 };

/// candle's own handle to the first GPU.
fn device() -> CudaDevice {
    gpu().as_cuda_device().unwrap().clone()
}

#[test]
fn a_kernel_takes_sizes_addresses_null_and_flags() {
    let device = device();
    let kernel = device.get_or_load_custom_func("pick", "test", SOURCE).unwrap();
    // The stand-in keeps `usize`s on the host until their address is needed, so this launch must upload them.
    let places = device.clone_htod(&[2usize, 0]).unwrap();
    let x = device.clone_htod(&[1f32, 2.0, 3.0, 4.0]).unwrap();
    // The kernel sees `x` from its second element, so places 2 and 0 hold 4 and 2. `device_ptr` returns the address and
    // a guard.
    let address = x.slice(1..).device_ptr(x.stream()).0;
    let mut out = device.alloc_zeros::<f32>(2).unwrap();

    // SAFETY: two threads read within `places` and `x`, and write `out`.
    unsafe { kernel.builder().arg(&places).arg(&address).arg(&0usize).arg(&true).arg(&mut out).launch(TWO_THREADS) }
        .unwrap();
    assert_eq!(device.clone_dtoh(&out).unwrap(), [-4.0, -2.0]);
    assert_eq!(device.clone_dtoh(&places).unwrap(), [2, 0]);
}

#[test]
fn arguments_are_checked_against_the_compiled_kernel() {
    let device = device();
    let kernel = device.get_or_load_custom_func("pick", "test", SOURCE).unwrap();
    let x = device.alloc_zeros::<f32>(2).unwrap();
    // SAFETY: both launches are refused.
    unsafe {
        fails_with(kernel.builder().arg(&x).launch(TWO_THREADS), "it takes 5 arguments, but 1 were given");
        // The second argument is a float where the kernel takes a pointer.
        fails_with(kernel.builder().arg(&x).arg(&1f64).arg(&x).arg(&true).arg(&x).launch(TWO_THREADS), "argument 2");
    }
}

#[test]
fn source_that_cannot_run_says_why() {
    let device = device();
    let ptx = "//\n// Generated\n.version 8.0\n.target sm_80\n.address_size 64\n";
    fails_with(device.get_or_load_custom_func("f", "ptx", ptx), "pass its HIP C++ source instead");
    fails_with(device.get_or_load_custom_func("f", "broken", "void f() { nonsense; }"), "nonsense");
    fails_with(device.get_or_load_custom_func("other", "test", SOURCE), "no kernel `other`");
}
