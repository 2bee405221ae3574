//! Matrix products, in BLAS's column-major terms.
//!
//! ```
//! use cudarc::cublas::{CudaBlas, Gemm, GemmConfig, sys::cublasOperation_t::CUBLAS_OP_N};
//!
//! let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
//! let (a, mut c) = (stream.clone_htod(&[1.0, 2.0, 3.0, 4.0])?, stream.alloc_zeros::<f64>(4)?);
//! let (transa, transb) = (CUBLAS_OP_N, CUBLAS_OP_N);
//! let config = GemmConfig { transa, transb, m: 2, n: 2, k: 2, alpha: 1.0, lda: 2, ldb: 2, beta: 0.0, ldc: 2 };
//! // SAFETY: each buffer holds a 2×2 matrix.
//! unsafe { CudaBlas::new(stream.clone())?.gemm(config, &a, &a, &mut c) }?;
//! assert_eq!(stream.clone_dtoh(&c)?, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::sync::Arc;

use candle_kernels::{DType, Operand, Product};
use half::{bf16, f16};
use redroc::hip::DeviceAddress;
use redroc::matrix::Layout;
use result::CublasError;
use sys::cublasOperation_t;

use crate::driver::{CudaStream, DevicePtr, DevicePtrMut};

/// Types with the names of cuBLAS's.
#[allow(non_camel_case_types, missing_docs, reason = "these are cuBLAS's names")]
pub mod sys {
    /// What [`result`](super::result)'s calls take: a stream's exposed address, and not a rocBLAS handle.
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

    /// It gives the type of α and β. Sums are kept in `f32` in every case.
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
}

/// Calls that take raw pointers.
pub mod result {
    use std::ffi::c_void;

    use super::sys::*;
    use super::{DType, DeviceAddress, GemmConfig, StridedBatchedConfig, f16};

    error_type! {
        /// A failure of rocBLAS, or a call that was refused.
        CublasError
    }

    /// C ← α op(A) op(B) + βC for each matrix of a batch. All three must have one element type.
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
        let [alpha, beta] = [alpha, beta].map(|scalar| match compute_type {
            // SAFETY: the caller's promise.
            cublasComputeType_t::CUBLAS_COMPUTE_16F => f64::from(unsafe { *scalar.cast::<f16>() }),
            // SAFETY: the caller's promise.
            _ => f64::from(unsafe { *scalar.cast::<f32>() }),
        });
        let gemm = GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc };
        let addresses = [a, b, c].map(|pointer| DeviceAddress(pointer.expose_provenance()));
        let config = StridedBatchedConfig { gemm, batch_size, stride_a, stride_b, stride_c };
        // SAFETY: the caller's promise.
        unsafe { config.run(&*std::ptr::with_exposed_provenance(handle.0), dtype, addresses) }.map_err(CublasError::new)
    }
}

/// The shapes and scalars of C ← α op(A) op(B) + βC, where C is `m`×`n`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "these are BLAS's names")]
pub struct GemmConfig<T> {
    pub transa: cublasOperation_t,
    pub transb: cublasOperation_t,
    pub m: i32,
    pub n: i32,
    pub k: i32,
    pub alpha: T,
    pub lda: i32,
    pub ldb: i32,
    pub beta: T,
    pub ldc: i32,
}

/// A batch of products, with the elements from each matrix to the next.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "these are BLAS's names")]
pub struct StridedBatchedConfig<T> {
    pub gemm: GemmConfig<T>,
    pub batch_size: i32,
    pub stride_a: i64,
    pub stride_b: i64,
    pub stride_c: i64,
}

impl<T: Into<f64>> StridedBatchedConfig<T> {
    /// # Safety
    ///
    /// As for [`Product::run`].
    unsafe fn run(
        self,
        stream: &CudaStream,
        dtype: DType,
        [a, b, c]: [DeviceAddress; 3],
    ) -> candle_kernels::Result<()> {
        stream.inner().take_failure()?;
        let GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = self.gemm;
        let size = |value: i64| usize::try_from(value).map_err(|_| format!("gemm: the size {value} is negative"));
        let operand = |address, op, rows: i32, cols: i32, ld: i32, stride| -> candle_kernels::Result<Operand> {
            let rows = size(rows.into())?;
            let cols = size(cols.into())?;
            let layout = match op {
                cublasOperation_t::CUBLAS_OP_N => Layout::col_major(rows, cols),
                cublasOperation_t::CUBLAS_OP_T => Layout::row_major(rows, cols),
            };
            let layout = layout.with_ld(size(ld.into())?).batched(size(self.batch_size.into())?, size(stride)?);
            Ok(Operand { address, layout })
        };
        let product = Product {
            dtype,
            alpha: alpha.into(),
            a: operand(a, transa, m, k, lda, self.stride_a)?,
            b: operand(b, transb, k, n, ldb, self.stride_b)?,
            beta: beta.into(),
            c: operand(c, cublasOperation_t::CUBLAS_OP_N, m, n, ldc, self.stride_c)?,
        };
        // SAFETY: the caller's promise.
        unsafe { product.run(stream.inner()) }
    }
}

/// Matrix products on one GPU. rocBLAS is loaded when one first needs it.
#[derive(Debug)]
pub struct CudaBlas {
    handle: sys::cublasHandle_t,
    stream: Arc<CudaStream>,
}

impl CudaBlas {
    /// Products that run on the stream.
    pub fn new(stream: Arc<CudaStream>) -> Result<Self, CublasError> {
        Ok(Self { handle: sys::cublasHandle_t(Arc::as_ptr(&stream).expose_provenance()), stream })
    }

    /// The handle for [`result`]'s calls.
    pub fn handle(&self) -> &sys::cublasHandle_t {
        &self.handle
    }
}

/// Products of matrices of `T`.
pub trait Gemm<T> {
    /// C ← α op(A) op(B) + βC.
    ///
    /// # Safety
    ///
    /// The matrices must lie within their buffers.
    unsafe fn gemm<A: DevicePtr<T>, B: DevicePtr<T>, C: DevicePtrMut<T>>(
        &self,
        gemm: GemmConfig<T>,
        a: &A,
        b: &B,
        c: &mut C,
    ) -> Result<(), CublasError> {
        let config = StridedBatchedConfig { gemm, batch_size: 1, stride_a: 0, stride_b: 0, stride_c: 0 };
        // SAFETY: the caller's promise.
        unsafe { self.gemm_strided_batched(config, a, b, c) }
    }

    /// [`gemm`](Self::gemm) for each matrix of a batch.
    ///
    /// # Safety
    ///
    /// The matrices must lie within their buffers.
    unsafe fn gemm_strided_batched<A: DevicePtr<T>, B: DevicePtr<T>, C: DevicePtrMut<T>>(
        &self,
        config: StridedBatchedConfig<T>,
        a: &A,
        b: &B,
        c: &mut C,
    ) -> Result<(), CublasError>;
}

macro_rules! gemm {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Gemm<$type> for CudaBlas {
            unsafe fn gemm_strided_batched<A: DevicePtr<$type>, B: DevicePtr<$type>, C: DevicePtrMut<$type>>(
                &self,
                config: StridedBatchedConfig<$type>,
                a: &A,
                b: &B,
                c: &mut C,
            ) -> Result<(), CublasError> {
                let stream = &self.stream;
                let run = || {
                    let addresses = [stream.address_of(a)?, stream.address_of(b)?, stream.address_of(c)?];
                    // SAFETY: the caller's promise, and `c` is borrowed mutably.
                    unsafe { config.run(stream, DType::$dtype, addresses) }
                };
                run().map_err(CublasError::new)
            }
        }
    )*};
}

gemm!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
