//! Tests that HIP and the maths libraries never fail for want of GPU memory that only the cache of redroc's allocator
//! holds.
//!
//! [`crowd`] fills the cache and takes the rest of the GPU's memory. A call that then needs memory succeeds only if
//! redroc gives the cache back to HIP. The calls are small, and their results are stated in each test.
//!
//! Each test fills the GPU, so it runs in a process of its own and needs the emulator.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the allocations are never read")]

use std::sync::Arc;

use num_complex::Complex32;
use redroc::blas::{Gemm, RocBlas};
use redroc::blaslt::{HipBlasLt, MatmulOptions};
use redroc::dnn::{Activation, Miopen, Shape, Tensor};
use redroc::fft::Transform;
use redroc::hip::{HipContext, HipStream};
use redroc::matrix::{Layout, Matrix, MatrixMut};
use redroc::rand::RocRand;
use redroc::solver::RocSolver;
use redroc::sparse::{Csr, RocSparse};
use redroc_tests::Child;

const MIB: usize = 1 << 20;

/// This test started again in another process, with the caching allocator and without the emulator's memory checker.
fn child() -> Child {
    Child::new("only").env("REDROC_ALLOCATOR", "caching").env("REDROC_EMU_CHECK", "0")
}

/// The first GPU's default stream.
fn stream() -> Arc<HipStream> {
    HipContext::new(0).unwrap().default_stream()
}

/// Allocations made straight from HIP, as other code would, which redroc's allocator knows nothing of. Freed on drop.
struct Taken(Vec<*mut std::ffi::c_void>);

impl Drop for Taken {
    fn drop(&mut self) {
        for &memory in &self.0 {
            assert_eq!(unsafe { redroc::sys::hip::hipFree(memory) }.unwrap().0, 0);
        }
    }
}

/// Leaves 2 GiB in the cache, and less than 4 KiB more than `free` to HIP.
fn crowd(free: usize) -> Taken {
    let stream = stream();
    // The caching allocator keeps a dropped buffer's memory, and does not give it back to HIP.
    drop(unsafe { stream.alloc::<u8>(2048 * MIB) }.unwrap());

    // Takes each power of two from 8 GiB down to 4 KiB that still leaves `free` bytes.
    let mut taken = Taken(Vec::new());
    for bytes in (12..34).rev().map(|power| 1usize << power) {
        if stream.context().memory_info().unwrap().free >= free + bytes {
            let mut memory = std::ptr::null_mut();
            assert_eq!(unsafe { redroc::sys::hip::hipMalloc(&mut memory, bytes) }.unwrap().0, 0);
            taken.0.push(memory);
        }
    }
    assert!(stream.context().allocator_stats().cached >= 2048 * MIB);
    // redroc asks HIP for the free memory before a library call, but not within 10 ms at most of the last time. After
    // this sleep, the next call asks.
    std::thread::sleep(std::time::Duration::from_millis(10));
    taken
}

/// Makes a call, which must succeed, while HIP has no memory left and the cache has plenty.
fn on_a_full_gpu<R>(call: impl FnOnce() -> redroc::Result<R>) -> R {
    let _taken = crowd(0);
    call().unwrap()
}

#[test]
fn the_cache_leaves_room_as_the_gpu_fills() {
    child().run(|| {
        let stream = stream();
        let context = stream.context();
        // The allocator's bound of 1.5 times the peak would let the cache fill the GPU, since the peak is three
        // quarters of the GPU. The allocator must leave its headroom of 256 MiB free all the same. That peak is twelve
        // buffers, which grow to 950 MiB each.
        let mut layers: Vec<_> = (0..12).map(|_| unsafe { stream.alloc::<u8>(1) }.unwrap()).collect();
        for megabytes in (100..1000).step_by(50) {
            for layer in &mut layers {
                *layer = unsafe { stream.alloc(megabytes * MIB) }.unwrap();
                assert!(context.memory_info().unwrap().free >= 256 * MIB, "{:?}", context.allocator_stats());
            }
        }
    });
}

#[test]
fn each_library_starts_and_runs_its_first_kernels_on_a_full_gpu() {
    child().run(|| {
        let stream = stream();
        let values = stream.clone_htod(&[2.0f32, 0.0, 0.0, 4.0]).unwrap();
        let mut result = stream.alloc_zeros::<f32>(4).unwrap();
        let square = Layout::col_major(2, 2);
        let a = Matrix::new(&values, square).unwrap();

        let blas = on_a_full_gpu(|| RocBlas::new(stream.clone()));
        on_a_full_gpu(|| blas.gemm(1.0, a, a, 0.0, MatrixMut::new(&mut result, square)?));
        assert_eq!(stream.clone_dtoh(&result).unwrap(), [4.0, 0.0, 0.0, 16.0]);

        let solver = on_a_full_gpu(|| RocSolver::new(stream.clone()));
        // `a` is diag(2, 4), and `result` holds a². So solving a·X = result in place gives `a` again.
        on_a_full_gpu(|| solver.lu(a)?.solve(MatrixMut::new(&mut result, square)?));
        assert_eq!(stream.clone_dtoh(&result).unwrap(), [2.0, 0.0, 0.0, 4.0]);

        let sparse = on_a_full_gpu(|| RocSparse::new(stream.clone()));
        // Row offsets, columns and values of the 4×4 matrix that reverses a vector.
        let reversal = Csr::<f32>::from_host(&stream, (4, 4), &[0, 1, 2, 3, 4], &[3, 2, 1, 0], &[1.0; 4]).unwrap();
        on_a_full_gpu(|| sparse.spmv(1.0, &reversal, &values, 0.0, &mut result));
        assert_eq!(stream.clone_dtoh(&result).unwrap(), [4.0, 0.0, 0.0, 2.0]);

        // The 1 is an arbitrary seed. The values must lie within 8 standard deviations of their mean of 100.
        let generator = on_a_full_gpu(|| RocRand::new(1, stream.clone()));
        on_a_full_gpu(|| generator.fill_with_normal(&mut result, 100.0, 1.0));
        assert!(stream.clone_dtoh(&result).unwrap().iter().all(|value| (value - 100.0).abs() < 8.0));

        let mut signal = stream.clone_htod(&[1.0f32; 64]).unwrap();
        // 64 real samples have 64 / 2 + 1 bins, and the first is their sum.
        let mut spectrum = stream.alloc_zeros::<Complex32>(33).unwrap();
        let plan = on_a_full_gpu(|| Transform::real_forward(&[64]).plan(&stream));
        on_a_full_gpu(|| plan.execute(&mut signal, &mut spectrum));
        assert_eq!(stream.clone_dtoh(&spectrum).unwrap()[0].re, 64.0);

        let shape = Shape::new(&[1, 1, 2, 4]).unwrap();
        let x = Tensor::from_host(&stream, shape, &[-1.0f32, 3.0].repeat(4)).unwrap();
        let mut y = Tensor::zeros(&stream, shape).unwrap();
        let dnn = on_a_full_gpu(|| Miopen::new(stream.clone()));
        on_a_full_gpu(|| dnn.activation(Activation::Relu, &x, &mut y));
        assert_eq!(stream.clone_dtoh(&y.as_view()).unwrap(), [0.0, 3.0].repeat(4));
    });
}

#[test]
fn blaslt_starts_and_runs_its_first_kernel_on_a_full_gpu() {
    child().run(|| {
        let stream = stream();
        let values = stream.clone_htod(&[2.0f32, 0.0, 0.0, 4.0]).unwrap();
        let mut result = stream.alloc_zeros::<f32>(4).unwrap();
        let square = Layout::col_major(2, 2);
        let a = Matrix::new(&values, square).unwrap();

        let lt = on_a_full_gpu(|| HipBlasLt::new(stream.clone()));
        on_a_full_gpu(|| lt.matmul(a, a, MatrixMut::new(&mut result, square)?, MatmulOptions::new()));
        assert_eq!(stream.clone_dtoh(&result).unwrap(), [4.0, 0.0, 0.0, 16.0]);
    });
}

#[test]
fn a_workspace_that_is_larger_than_the_room_left_is_asked_for_again() {
    // The variable sets the size of the workspace that rocBLAS allocates for a new handle.
    child().env("ROCBLAS_DEVICE_MEMORY_SIZE", (1024 * MIB).to_string()).run(|| {
        let stream = stream();
        // 400 MiB is above the 256 MiB at which redroc empties its cache unasked. So rocBLAS first fails to get its 1
        // GiB, and redroc must release the cache and try again.
        let _taken = crowd(400 * MIB);
        let _blas = RocBlas::new(stream.clone()).unwrap();
        assert_eq!(stream.context().allocator_stats().cached, 0);
    });
}

#[test]
fn streams_graphs_and_pools_get_their_memory_on_a_full_gpu() {
    child().run(|| {
        let context = stream().context().clone();
        let stream = on_a_full_gpu(|| context.new_stream());
        // A pool takes its memory from HIP, apart from redroc's cache. The 0 is how many freed bytes it may keep.
        let pool = unsafe { context.new_pool(0) }.unwrap();
        let mut buffer = {
            let _taken = crowd(400 * MIB);
            // 500 MiB fits once the 2 GiB cache is released, and 4 GiB does not fit even then.
            drop(pool.alloc_zeros::<u8>(&stream, 500 * MIB).unwrap());
            redroc_tests::assert_refused(pool.alloc_zeros::<u8>(&stream, 4096 * MIB), &["from the pool", "are free"]);
            stream.synchronize().unwrap();
            stream.alloc_zeros::<u32>(2).unwrap()
        };
        let graph = on_a_full_gpu(|| stream.capture(|| stream.fill(&mut buffer, 3)));
        graph.launch(&stream).unwrap();
        assert_eq!(stream.clone_dtoh(&buffer).unwrap(), [3, 3]);
    });
}
