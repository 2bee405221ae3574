//! Tests the memory of candle's tensors: uploads, sharing between threads, and a second GPU. Values must come back as
//! the host had them.
//!
//! Sizes and numbers of rounds are arbitrary unless a comment explains them.

use candle_rocm::cuda::cudarc::driver::{LaunchConfig, PushKernelArg};
use candle_rocm::cuda::kernels;
use candle_rocm::{DType, Device, Tensor};

use crate::{fails_with, gpu, sample, values};

#[test]
fn many_uploads_without_a_wait_all_arrive() {
    let device = gpu();
    // Uploads of up to 256 KiB pass through a 1 MiB ring of pinned memory. These grow by about 4 KB each, so together
    // they go round the ring several times, and the last few are too large for it.
    let contents = |index: u32| (index..index + 1 + index * 997).collect::<Vec<u32>>();
    let tensors: Vec<_> = (0..70).map(|index| Tensor::new(contents(index), &device).unwrap()).collect();
    for (tensor, index) in tensors.iter().zip(0..) {
        assert!(tensor.to_vec1::<u32>().unwrap() == contents(index), "upload {index}");
    }
}

#[test]
fn threads_may_share_tensors() {
    let shared = sample(&[4, 8]).to_device(&gpu()).unwrap();
    std::thread::scope(|scope| {
        for thread in 1..5 {
            let shared = &shared;
            scope.spawn(move || {
                let sum = (0..10 * thread).try_fold(shared.clone(), |sum, _| sum + shared).unwrap();
                assert_eq!(values(&sum), values(&(sample(&[4, 8]) * f64::from(10 * thread + 1)).unwrap()));
            });
        }
    });
}

#[test]
fn a_tensor_moves_between_two_gpus() {
    let first = sample(&[300, 7]).to_device(&gpu()).unwrap();
    let second = candle_rocm::device(1).unwrap();
    let moved = first.to_device(&second).unwrap();
    // The copy to the second GPU may still be pending, and must not see these zeros.
    first.zero_set().unwrap();
    assert_eq!(values(&(&moved + &moved).unwrap()), values(&(sample(&[300, 7]) * 2.0).unwrap()));
}

#[test]
fn a_kernel_cannot_span_two_gpus() {
    let [first, second] = [0, 1].map(|ordinal| candle_rocm::device(ordinal).unwrap().as_cuda_device().unwrap().clone());
    // `uneg_f32` is candle's kernel that negates. The buffer's GPU is checked before the number of arguments.
    let negate = first.get_or_load_func("uneg_f32", &kernels::UNARY).unwrap();
    let x = second.alloc_zeros::<f32>(4).unwrap();
    // SAFETY: the launch is refused.
    fails_with(unsafe { negate.builder().arg(&x).launch(LaunchConfig::for_num_elems(4)) }, "is on GPU 1");
}

#[test]
fn too_large_a_tensor_is_an_error() {
    let device: Device = gpu();
    fails_with(Tensor::zeros(1usize << 50, DType::F32, &device), "cannot allocate");
    fails_with(Tensor::zeros(usize::MAX, DType::F32, &device), "overflows");
}
