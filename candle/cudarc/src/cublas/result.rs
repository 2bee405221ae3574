//! cuBLAS's matrix product over raw pointers, as in cudarc's middle layer. candle uses it to choose a compute type.
//!
//! Here the call is recorded in the stream's queue. The compute type says how to read α and β, and whether attention
//! may round factors of `f32`. Sums are always kept in `f32`.

use std::ffi::c_void;

use candle_kernels::DType;
use half::f16;
use redroc::hip::DeviceAddress;

use super::sys::*;
use super::{GemmConfig, StridedBatchedConfig};
use crate::driver::CudaStream;

// Defines a public error type that wraps any boxed error.
error_type! {
    /// A failure of a product, or a call that was refused.
    CublasError
}

/// C ← α op(A) op(B) + βC for each matrix of a batch.
///
/// # Errors
///
/// If the three matrices do not have one element type, and as for [`Gemm::gemm`](super::Gemm::gemm).
///
/// # Safety
///
/// The handle's [`CudaBlas`](super::CudaBlas) must be live. `alpha` and `beta` must point to host
/// values of the compute type. The matrices must lie within live buffers on the handle's GPU, and
/// `c` must overlap neither of the others.
#[allow(clippy::too_many_arguments, reason = "this is cuBLAS's signature")]
pub unsafe fn gemm_strided_batched_ex(
    handle: cublasHandle_t,
    transa: cublasOperation_t,
    transb: cublasOperation_t,
    m: i32,
    n: i32,
    k: i32,
    alpha: *const c_void,
    a: *const c_void,
    a_type: cudaDataType_t,
    lda: i32,
    stride_a: i64,
    b: *const c_void,
    b_type: cudaDataType_t,
    ldb: i32,
    stride_b: i64,
    beta: *const c_void,
    c: *mut c_void,
    c_type: cudaDataType_t,
    ldc: i32,
    stride_c: i64,
    batch_size: i32,
    compute_type: cublasComputeType_t,
    _algorithm: cublasGemmAlgo_t,
) -> Result<(), CublasError> {
    if a_type != c_type || b_type != c_type {
        return Err(CublasError::new(format!("gemm: {a_type:?}, {b_type:?} and {c_type:?} are not one type")));
    }
    let dtype = match c_type {
        cudaDataType_t::CUDA_R_16F => DType::F16,
        cudaDataType_t::CUDA_R_16BF => DType::BF16,
        cudaDataType_t::CUDA_R_32F => DType::F32,
    };
    // SAFETY: the caller's promise.
    let alpha = unsafe { read_scalar(alpha, compute_type) };
    // SAFETY: the caller's promise.
    let beta = unsafe { read_scalar(beta, compute_type) };

    let gemm = GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc };
    let config = StridedBatchedConfig { gemm, batch_size, stride_a, stride_b, stride_c };
    let addresses = [a, b, c].map(|pointer| DeviceAddress(pointer.expose_provenance()));
    // SAFETY: the handle is the address of its `CudaBlas`'s stream, which the caller keeps alive.
    let stream: &CudaStream = unsafe { &*std::ptr::with_exposed_provenance(handle.0) };
    let may_round = !matches!(compute_type, cublasComputeType_t::CUBLAS_COMPUTE_32F);
    // SAFETY: the caller's promise.
    unsafe { config.run(stream, dtype, addresses, may_round) }.map_err(CublasError::new)
}

/// Reads α or β.
///
/// # Safety
///
/// `scalar` must point to a host value of the compute type.
unsafe fn read_scalar(scalar: *const c_void, compute_type: cublasComputeType_t) -> f64 {
    // SAFETY: the caller's promise.
    unsafe {
        match compute_type {
            cublasComputeType_t::CUBLAS_COMPUTE_16F => f64::from(*scalar.cast::<f16>()),
            _ => f64::from(*scalar.cast::<f32>()),
        }
    }
}
