//! Stand-ins for cuBLAS's C types, under the same names. Each enum has only the values that candle uses.

#![allow(non_camel_case_types, missing_docs, reason = "these are cuBLAS's names")]

/// The handle that [`result`](super::result)'s calls take. It is the address of a
/// [`CudaStream`](crate::driver::CudaStream), with exposed provenance, and not a rocBLAS handle.
#[derive(Clone, Copy, Debug)]
pub struct cublasHandle_t(pub(super) usize);

/// Whether a matrix is used as it is (`N`), or transposed (`T`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum cublasOperation_t {
    CUBLAS_OP_N,
    CUBLAS_OP_T,
}

/// An element type: `f16` (`16F`), `bf16` (`16BF`) or `f32` (`32F`). The `R` stands for real.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum cudaDataType_t {
    CUDA_R_16F,
    CUDA_R_16BF,
    CUDA_R_32F,
}

/// In cuBLAS, the precision of a product. Here sums are always kept in `f32`, and only attention rounds its factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum cublasComputeType_t {
    CUBLAS_COMPUTE_16F,
    CUBLAS_COMPUTE_32F,
    CUBLAS_COMPUTE_32F_FAST_16BF,
    CUBLAS_COMPUTE_32F_FAST_TF32,
}

/// cuBLAS's choice of algorithm, which is ignored here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum cublasGemmAlgo_t {
    CUBLAS_GEMM_DEFAULT_TENSOR_OP,
}
