//! Implements rocBLAS's handle and matrix products (GEMM) over cuBLAS, so that programs written for AMD's library run
//! on NVIDIA GPUs.
//!
//! A rocBLAS handle is a cuBLAS handle, and both libraries take column-major matrices with the same arguments. Only
//! their enums and statuses are numbered differently. The bodies here fail with cuBLAS's statuses, which
//! [`to_rocblas_status`] translates on the way out.

use std::ffi::{c_int, c_void};

use redroc_sys::hip::hipStream_t;
use redroc_sys::rocblas::{
    rocblas_datatype, rocblas_gemm_algo, rocblas_handle, rocblas_math_mode, rocblas_operation, rocblas_pointer_mode,
    rocblas_status,
};

use crate::device;
use crate::driver::{Result, write_result};

// In `cublasStatus_t`.
pub const NOT_INITIALIZED: u32 = 1;
const ALLOC_FAILED: u32 = 3;
const INVALID_VALUE: u32 = 7;
const ARCH_MISMATCH: u32 = 8;
const NOT_SUPPORTED: u32 = 15;

// In `cublasMath_t`. TF32 lets the tensor cores round `f32` inputs to 10 bits of fraction. Every handle gets the flag
// `DISALLOW_REDUCED_PRECISION_REDUCTION`, without which partial sums may be rounded to the output's type.
const TF32_TENSOR_OP_MATH: c_int = 3;
const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

/// In `cublasGemmAlgo_t`.
const GEMM_DEFAULT: c_int = -1;

fn to_rocblas_status(outcome: Result) -> rocblas_status {
    match outcome {
        Ok(()) => rocblas_status::rocblas_status_success,
        Err(ALLOC_FAILED) => rocblas_status::rocblas_status_memory_error,
        Err(INVALID_VALUE) => rocblas_status::rocblas_status_invalid_value,
        Err(ARCH_MISMATCH) => rocblas_status::rocblas_status_arch_mismatch,
        Err(NOT_SUPPORTED) => rocblas_status::rocblas_status_not_implemented,
        Err(_) => rocblas_status::rocblas_status_internal_error,
    }
}

/// As a `cublasOperation_t`.
fn cublas_operation(operation: rocblas_operation) -> Result<c_int> {
    match operation {
        rocblas_operation::rocblas_operation_none => Ok(0),
        rocblas_operation::rocblas_operation_transpose => Ok(1),
        rocblas_operation::rocblas_operation_conjugate_transpose => Ok(2),
        _ => Err(INVALID_VALUE),
    }
}

/// As a `cudaDataType`.
fn cuda_data_type(datatype: rocblas_datatype) -> Result<c_int> {
    match datatype {
        rocblas_datatype::rocblas_datatype_f32_r => Ok(0),
        rocblas_datatype::rocblas_datatype_f64_r => Ok(1),
        rocblas_datatype::rocblas_datatype_f16_r => Ok(2),
        rocblas_datatype::rocblas_datatype_i8_r => Ok(3),
        rocblas_datatype::rocblas_datatype_i32_r => Ok(10),
        rocblas_datatype::rocblas_datatype_bf16_r => Ok(14),
        _ => Err(NOT_SUPPORTED),
    }
}

/// As a `cublasComputeType_t`.
/// The numbers are those of `CUBLAS_COMPUTE_16F`, `32F`, `64F` and `32I`.
fn cublas_compute_type(datatype: rocblas_datatype) -> Result<c_int> {
    match datatype {
        rocblas_datatype::rocblas_datatype_f16_r => Ok(64),
        rocblas_datatype::rocblas_datatype_f32_r => Ok(68),
        rocblas_datatype::rocblas_datatype_f64_r => Ok(70),
        rocblas_datatype::rocblas_datatype_i32_r => Ok(72),
        _ => Err(NOT_SUPPORTED),
    }
}

// `export!` exports each function to C, with the status that `to_rocblas_status` makes of its body's `Result`. `call!`
// calls a function of cuBLAS, which loads on first use, and gives such a `Result`.
export! {
    rocblas, rocblas_status, to_rocblas_status;

    fn rocblas_create_handle(result: *mut rocblas_handle) {
        device::ensure_current().map_err(|_| NOT_INITIALIZED)?;
        let mut handle: rocblas_handle = std::ptr::null_mut();
        call!(CUBLAS.cublasCreate_v2(&raw mut handle))?;

        let outcome = call!(CUBLAS.cublasSetMathMode(handle, DISALLOW_REDUCED_PRECISION_REDUCTION))
            .and_then(|()| write_result(result, handle).map_err(|_| INVALID_VALUE));
        if outcome.is_err() {
            let _ = call!(CUBLAS.cublasDestroy_v2(handle));
        }
        outcome
    }

    fn rocblas_destroy_handle(handle: rocblas_handle) {
        call!(CUBLAS.cublasDestroy_v2(handle))
    }

    fn rocblas_set_stream(handle: rocblas_handle, stream: hipStream_t) {
        call!(CUBLAS.cublasSetStream_v2(handle, stream))
    }

    fn rocblas_set_pointer_mode(handle: rocblas_handle, mode: rocblas_pointer_mode) {
        call!(CUBLAS.cublasSetPointerMode_v2(handle, mode))
    }

    fn rocblas_set_math_mode(handle: rocblas_handle, mode: rocblas_math_mode) {
        let mode = match mode {
            // 0 is `CUBLAS_DEFAULT_MATH`.
            rocblas_math_mode::rocblas_default_math => 0,
            // XF32 is AMD's counterpart of TF32.
            rocblas_math_mode::rocblas_xf32_xdl_math_op => TF32_TENSOR_OP_MATH,
            _ => return Err(INVALID_VALUE),
        };
        call!(CUBLAS.cublasSetMathMode(handle, mode | DISALLOW_REDUCED_PRECISION_REDUCTION))
    }

    fn rocblas_gemm_strided_batched_ex(
        handle: rocblas_handle, op_a: rocblas_operation, op_b: rocblas_operation, m: c_int, n: c_int, k: c_int,
        alpha: *const c_void,
        a: *const c_void, a_type: rocblas_datatype, lda: c_int, stride_a: i64,
        b: *const c_void, b_type: rocblas_datatype, ldb: c_int, stride_b: i64,
        beta: *const c_void,
        c: *const c_void, c_type: rocblas_datatype, ldc: c_int, stride_c: i64,
        d: *mut c_void, d_type: rocblas_datatype, ldd: c_int, stride_d: i64,
        batch: c_int, compute: rocblas_datatype, _algorithm: rocblas_gemm_algo, _solution: i32, _flags: u32,
    ) {
        // rocBLAS may write the result to a matrix D of its own, but cuBLAS always overwrites C.
        if (c, c_type, ldc, stride_c) != (d.cast_const(), d_type, ldd, stride_d) {
            return Err(NOT_SUPPORTED);
        }
        let op_a = cublas_operation(op_a)?;
        let op_b = cublas_operation(op_b)?;
        let compute = cublas_compute_type(compute)?;
        let a_type = cuda_data_type(a_type)?;
        let b_type = cuda_data_type(b_type)?;
        let d_type = cuda_data_type(d_type)?;
        if batch == 1 {
            return call!(CUBLAS.cublasGemmEx(
                handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, d, d_type, ldd, compute,
                GEMM_DEFAULT
            ));
        }
        call!(CUBLAS.cublasGemmStridedBatchedEx(
            handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, stride_a, b, b_type, ldb, stride_b, beta, d, d_type,
            ldd, stride_d, batch, compute, GEMM_DEFAULT
        ))
    }
}

/// Exports the plain and the strided-batched product for each element type, over the cuBLAS function after each arrow.
macro_rules! gemms {
    ($($type:ty: $plain:ident => $plain_target:ident, $batched:ident => $batched_target:ident;)*) => {$(
        export! {
            rocblas, rocblas_status, to_rocblas_status;

            fn $plain(
                handle: rocblas_handle, op_a: rocblas_operation, op_b: rocblas_operation, m: c_int, n: c_int, k: c_int,
                alpha: *const $type, a: *const $type, lda: c_int, b: *const $type, ldb: c_int,
                beta: *const $type, c: *mut $type, ldc: c_int,
            ) {
                let op_a = cublas_operation(op_a)?;
                let op_b = cublas_operation(op_b)?;
                call!(CUBLAS.$plain_target(handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc))
            }

            fn $batched(
                handle: rocblas_handle, op_a: rocblas_operation, op_b: rocblas_operation, m: c_int, n: c_int, k: c_int,
                alpha: *const $type, a: *const $type, lda: c_int, stride_a: i64,
                b: *const $type, ldb: c_int, stride_b: i64,
                beta: *const $type, c: *mut $type, ldc: c_int, stride_c: i64, batch: c_int,
            ) {
                let op_a = cublas_operation(op_a)?;
                let op_b = cublas_operation(op_b)?;
                call!(CUBLAS.$batched_target(
                    handle, op_a, op_b, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c,
                    batch
                ))
            }
        }
    )*};
}

gemms! {
    f32: rocblas_sgemm => cublasSgemm_v2, rocblas_sgemm_strided_batched => cublasSgemmStridedBatched;
    f64: rocblas_dgemm => cublasDgemm_v2, rocblas_dgemm_strided_batched => cublasDgemmStridedBatched;
}
