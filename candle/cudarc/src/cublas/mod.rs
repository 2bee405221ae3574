//! The cuBLAS calls with which candle multiplies matrices, run on AMD GPUs. They use BLAS's column-major terms.
//!
//! The typed calls of [`Gemm`] and the raw one in [`result`] both become a [`Product`] of the `candle-kernels`
//! stand-in, which leaves the choice of a library or a kernel to `redroc-ops`.
//!
//! op(X) is X for `CUBLAS_OP_N`, and its transpose for `CUBLAS_OP_T`. A *leading dimension*, such as `lda`, is the
//! number of elements from one stored column to the next.
//!
//! ```
//! use cudarc::cublas::{CudaBlas, Gemm, GemmConfig, sys::cublasOperation_t::CUBLAS_OP_N};
//!
//! let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
//! let a = stream.clone_htod(&[1.0, 2.0, 3.0, 4.0])?;
//! let mut c = stream.alloc_zeros::<f64>(4)?;
//! let transa = CUBLAS_OP_N;
//! let transb = CUBLAS_OP_N;
//! let config = GemmConfig { transa, transb, m: 2, n: 2, k: 2, alpha: 1.0, lda: 2, ldb: 2, beta: 0.0, ldc: 2 };
//! // SAFETY: each buffer holds a 2×2 matrix.
//! unsafe { CudaBlas::new(stream.clone())?.gemm(config, &a, &a, &mut c) }?;
//! assert_eq!(stream.clone_dtoh(&c)?, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod result;
pub mod sys;

use std::sync::Arc;

use candle_kernels::{DType, Operand, Product};
use half::{bf16, f16};
use redroc::hip::DeviceAddress;
use redroc::matrix::Layout;
use result::CublasError;
use sys::cublasOperation_t;

use crate::driver::{CudaStream, DevicePtr, DevicePtrMut};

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

/// A batch of products. A stride is the number of elements from one matrix of the batch to the next.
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
    /// Enqueues the products of the matrices at the addresses of A, B and C. Unless it `may_round`, factors of `f32`
    /// keep their precision.
    ///
    /// # Safety
    ///
    /// As for [`Product::run`].
    unsafe fn run(
        self,
        stream: &CudaStream,
        dtype: DType,
        [a, b, c]: [DeviceAddress; 3],
        may_round: bool,
    ) -> candle_kernels::Result<()> {
        // First report the failure of any earlier call that could not return one, such as a `clone` or a `device_ptr`.
        stream.inner().take_failure()?;

        let GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = self.gemm;
        let a_layout = layout(transa, [m, k], lda, self.batch_size, self.stride_a)?;
        let b_layout = layout(transb, [k, n], ldb, self.batch_size, self.stride_b)?;
        let c_layout = layout(cublasOperation_t::CUBLAS_OP_N, [m, n], ldc, self.batch_size, self.stride_c)?;
        let product = Product {
            dtype,
            alpha: alpha.into(),
            a: Operand { address: a, layout: a_layout },
            b: Operand { address: b, layout: b_layout },
            beta: beta.into(),
            c: Operand { address: c, layout: c_layout },
        };
        // SAFETY: the caller's promise.
        unsafe { product.__run_rounding(stream.inner(), may_round) }
    }
}

/// The layout of op(X), which is `rows`×`cols`, for a batch of column-major matrices X.
fn layout(
    op: cublasOperation_t,
    [rows, cols]: [i32; 2],
    ld: i32,
    batch_size: i32,
    stride: i64,
) -> candle_kernels::Result<Layout> {
    let matrix = match op {
        cublasOperation_t::CUBLAS_OP_N => Layout::col_major(unsigned(rows)?, unsigned(cols)?),
        // The transpose of a column-major matrix is the same memory, read in row-major order.
        cublasOperation_t::CUBLAS_OP_T => Layout::row_major(unsigned(rows)?, unsigned(cols)?),
    };
    Ok(matrix.with_ld(unsigned(ld)?).batched(unsigned(batch_size)?, unsigned(stride)?))
}

/// Converts one of BLAS's signed sizes, and refuses a negative one.
fn unsigned(size: impl Into<i64>) -> candle_kernels::Result<usize> {
    let size = size.into();
    usize::try_from(size).map_err(|_| format!("gemm: the size {size} is negative").into())
}

/// Matrix products on one GPU. A library is loaded when a product first needs it.
#[derive(Debug)]
pub struct CudaBlas {
    handle: sys::cublasHandle_t,
    stream: Arc<CudaStream>,
}

impl CudaBlas {
    /// A handle whose products run on `stream`.
    ///
    /// # Errors
    ///
    /// Never; it returns a `Result` in cudarc.
    pub fn new(stream: Arc<CudaStream>) -> Result<Self, CublasError> {
        // The raw handle is the stream's address, from which `result`'s call gets the stream back.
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
    /// # Errors
    ///
    /// If a size is negative, `ldc` makes C's columns overlap, or a buffer is on another GPU. Also
    /// [as for any work on a stream](crate::driver#errors).
    ///
    /// Too small an `lda` or `ldb` is not refused: A and B are read with the strides as given.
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
    /// # Errors
    ///
    /// As for [`gemm`](Self::gemm).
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

/// Implements [`Gemm`] for each element type.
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
                    unsafe { config.run(stream, DType::$dtype, addresses, false) }
                };
                run().map_err(CublasError::new)
            }
        }
    )*};
}

gemm!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
