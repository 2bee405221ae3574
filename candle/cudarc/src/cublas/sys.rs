//! Types with the names of cuBLAS's. Each enum has only the values that candle uses.

#![allow(non_camel_case_types, missing_docs, reason = "these are cuBLAS's names")]

/// The handle that [`result`](super::result)'s calls take. It is the address of a
/// [`CudaStream`](crate::driver::CudaStream), with exposed provenance, and not a rocBLAS handle.
#[derive(Clone, Copy, Debug)]
pub struct cublasHandle_t(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum cublasOperation_t {
    CUBLAS_OP_N,
    CUBLAS_OP_T,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum cudaDataType_t {
    CUDA_R_16F,
    CUDA_R_16BF,
    CUDA_R_32F,
}

/// Here it gives only the type of α and β. Sums are kept in `f32` in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum cublasComputeType_t {
    CUBLAS_COMPUTE_16F,
    CUBLAS_COMPUTE_32F,
    CUBLAS_COMPUTE_32F_FAST_16BF,
    CUBLAS_COMPUTE_32F_FAST_TF32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum cublasGemmAlgo_t {
    CUBLAS_GEMM_DEFAULT_TENSOR_OP,
}
