//! Launches candle's own kernels with wrong arguments. Each launch must be refused with its reason, and write nothing.
//!
//! Here candle's kernels are host functions that check their arguments and then call `redroc-ops`, which is why a wrong
//! launch is an error and not a fault on the GPU.

use candle_rocm::cuda::cudarc::driver::{CudaSlice, LaunchArgs, LaunchConfig, PushKernelArg};
use candle_rocm::cuda::kernels;

use crate::{fails_with, gpu};

#[test]
fn an_unknown_kernel_is_named() {
    let device = gpu();
    let found = device.as_cuda_device().unwrap().get_or_load_func("utan_f32", &kernels::UNARY);
    fails_with(found, "no kernel \"utan_f32\" in module Unary");
}

#[test]
fn arguments_that_do_not_suit_are_refused() {
    let device = gpu().as_cuda_device().unwrap().clone();
    let negate = device.get_or_load_func("uneg_f32", &kernels::UNARY).unwrap();
    let [x, out]: [CudaSlice<f32>; 2] = [1.0, 0.0].map(|value| device.clone_htod(&[value; 4]).unwrap());
    let bytes = device.alloc_zeros::<u8>(16).unwrap();
    // A length of 4 with a stride of 2, which reaches past the end of `x`.
    let reaching = device.clone_htod(&[4usize, 2]).unwrap();
    // SAFETY: no bare address is passed, and buffers are checked.
    let launch = |args: &mut LaunchArgs| unsafe { args.launch(LaunchConfig::for_num_elems(4)) };
    let four = &4usize;
    let rank = &1usize;
    let null = &0usize;

    // The kernel takes the number of elements, the rank, the dimensions and strides (null if contiguous), the input and
    // the output. Errors count arguments from 1.
    fails_with(launch(negate.builder().arg(four)), "kernel `uneg_f32`: it takes 5 arguments, but 1 were given");
    // A launch has room for 16 arguments, so the 17th is the first too many.
    fails_with(launch((0..40).fold(&mut negate.builder(), |args, _| args.arg(four))), "argument 17");
    // A negative count.
    fails_with(launch(negate.builder().arg(&-4i32).arg(rank).arg(null).arg(&x).arg(&out)), "1 must be a size");
    // A count past the end of the buffers.
    fails_with(launch(negate.builder().arg(&5usize).arg(rank).arg(null).arg(&x).arg(&out)), "at least 5 elements");
    // Strides that reach past the end.
    fails_with(launch(negate.builder().arg(four).arg(rank).arg(&reaching).arg(&x).arg(&out)), "at least 7 elements");
    // A rank of 4, with only one dimension given.
    fails_with(launch(negate.builder().arg(four).arg(four).arg(&reaching).arg(&x).arg(&out)), "4 dimensions");
    // Bytes in place of floats.
    fails_with(launch(negate.builder().arg(four).arg(rank).arg(null).arg(&bytes).arg(&out)), "of 4 bytes");
    // Null in place of the input.
    fails_with(launch(negate.builder().arg(four).arg(rank).arg(null).arg(null).arg(&out)), "4 must be a buffer");
    assert_eq!(device.clone_dtoh(&out).unwrap(), [0.0; 4]);

    launch(negate.builder().arg(four).arg(rank).arg(null).arg(&x).arg(&out)).unwrap();
    assert_eq!(device.clone_dtoh(&out).unwrap(), [-1.0; 4]);
}
