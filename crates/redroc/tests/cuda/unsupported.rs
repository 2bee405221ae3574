//! Tests that what CUDA mode cannot do gets an error that says so. Failing is slow, since each set of headers is tried.

use redroc_tests::assert_refused;

use crate::{Table, cuda};

#[test]
fn inline_ptx_is_refused() {
    let source = r#"__global__ void k(float* x) { asm volatile("ex2.approx.f32 %0, %0;" : "+f"(*x)); }"#;
    assert_refused(cuda().compile(source), &["error: inline PTX is not supported"]);
}

#[test]
fn a_launch_from_the_host_is_refused() {
    let source =
        "__global__ void k() {}\nvoid run(cudaStream_t stream) { dim3 grid(2, 2); k<<<grid, 32, 0, stream>>>(); }";
    assert_refused(cuda().compile(source), &["is unavailable: host launch code"]);
}

#[test]
fn cutlass_is_refused() {
    assert_refused(cuda().compile("#include <cutlass/gemm/device/gemm.h>"), &["CUTLASS is not supported"]);
}

#[test]
fn what_no_kernel_uses_does_no_harm() {
    // The `typedef` clashes with ours, so this also compiles with the last set of headers. HIP 6 has its own.
    let head = r#"
        #include <cuda_fp8.h>
        #if __CUDA_ARCH__ >= 900
        #include <cute/tensor.hpp>
        #endif
        #if HIP_VERSION_MAJOR >= 7
        typedef unsigned long uint64_t;
        #endif
        __device__ float unused(float x) { asm("ex2.approx.f32 %0, %0;" : "+f"(x)); return x; }
        __device__ double barrier(volatile double x) {
            asm volatile("" ::: "memory");
            __asm__ __volatile__("");
            return x;
        }"#;
    let mut table = Table::new([[2.5, 0.0, 0.0]]);
    table.exact("half(barrier(a))", |input| input.a);
    table.check(cuda(), head);
}
