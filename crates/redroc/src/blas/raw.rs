//! One generic function for each BLAS routine, which calls rocBLAS's function for the element type.
//!
//! `gemv::<f32>` calls `rocblas_sgemv`, `gemv::<Complex64>` calls `rocblas_zgemv`, and so on. The table at the end of
//! this file lists each routine's parameters, in C's order and without the handle, and its C functions. For real types,
//! a Hermitian routine maps to the symmetric routine.
//!
//! The parameters have BLAS's names: `incx` is the step between the elements of `x`, `lda` is the leading dimension of
//! `a`, `Op` says whether a matrix is transposed or conjugated, and `Fill` which of its triangles is stored.
//!
//! # Safety
//!
//! Each function has the contract of the C functions that it stands for. Nothing is checked here.

#![allow(clippy::too_many_arguments, reason = "these are BLAS's own signatures")]

use redroc_sys::rocblas::{
    rocblas_diagonal as Diagonal, rocblas_fill as Fill, rocblas_handle, rocblas_operation as Op, rocblas_side as Side,
};

use super::Scalar;
use super::check::unsupported;
use super::scalar::Letter;
use crate::Result;

/// Defines a generic function for each row `name(parameters) = [s, d, c, z];`. The four are the C functions for `f32`,
/// `f64`, `Complex32` and `Complex64`, among which `T::LETTER` chooses.
///
/// A row with only `[s, d]` is for a routine that rocBLAS has only in real types. For a complex type, the function
/// returns an error.
macro_rules! dispatch {
    ($($name:ident $parameters:tt = $functions:tt;)*) => { $(dispatch!(@function $name $parameters $functions);)* };
    (@function $name:ident($($argument:ident: $type:ty),*) $functions:tt) => {
        #[inline]
        pub(super) unsafe fn $name<T: Scalar>(handle: rocblas_handle, $($argument: $type),*) -> Result<()> {
            // SAFETY: the caller keeps the contract. Each cast is to the C type with the same layout.
            unsafe { dispatch!(@call $functions (handle, $($argument as _),*)) }
        }
    };
    (@call [$s:ident, $d:ident, $c:ident, $z:ident] $arguments:tt) => {
        match T::LETTER {
            // `call!` turns the C function's status into a `Result`.
            Letter::S => call!(rocblas::$s $arguments),
            Letter::D => call!(rocblas::$d $arguments),
            Letter::C => call!(rocblas::$c $arguments),
            Letter::Z => call!(rocblas::$z $arguments),
        }
    };
    (@call [$s:ident, $d:ident] $arguments:tt) => {
        match T::LETTER {
            Letter::S => call!(rocblas::$s $arguments),
            Letter::D => call!(rocblas::$d $arguments),
            _ => Err(unsupported("for a complex symmetric `a`, rocBLAS has this only in full storage")),
        }
    };
}

dispatch! {
    asum(n: i32, x: *const T, incx: i32, result: *mut T::Real)
        = [rocblas_sasum, rocblas_dasum, rocblas_scasum, rocblas_dzasum];
    nrm2(n: i32, x: *const T, incx: i32, result: *mut T::Real)
        = [rocblas_snrm2, rocblas_dnrm2, rocblas_scnrm2, rocblas_dznrm2];
    axpy(n: i32, alpha: *const T, x: *const T, incx: i32, y: *mut T, incy: i32)
        = [rocblas_saxpy, rocblas_daxpy, rocblas_caxpy, rocblas_zaxpy];
    copy(n: i32, x: *const T, incx: i32, y: *mut T, incy: i32)
        = [rocblas_scopy, rocblas_dcopy, rocblas_ccopy, rocblas_zcopy];
    dot(n: i32, x: *const T, incx: i32, y: *const T, incy: i32, result: *mut T)
        = [rocblas_sdot, rocblas_ddot, rocblas_cdotu, rocblas_zdotu];
    dotc(n: i32, x: *const T, incx: i32, y: *const T, incy: i32, result: *mut T)
        = [rocblas_sdot, rocblas_ddot, rocblas_cdotc, rocblas_zdotc];
    scal(n: i32, alpha: *const T, x: *mut T, incx: i32) = [rocblas_sscal, rocblas_dscal, rocblas_cscal, rocblas_zscal];
    scal_real(n: i32, alpha: *const T::Real, x: *mut T, incx: i32)
        = [rocblas_sscal, rocblas_dscal, rocblas_csscal, rocblas_zdscal];
    swap(n: i32, x: *mut T, incx: i32, y: *mut T, incy: i32)
        = [rocblas_sswap, rocblas_dswap, rocblas_cswap, rocblas_zswap];
    rot(n: i32, x: *mut T, incx: i32, y: *mut T, incy: i32, c: *const T::Real, s: *const T)
        = [rocblas_srot, rocblas_drot, rocblas_crot, rocblas_zrot];
    rotm(n: i32, x: *mut T, incx: i32, y: *mut T, incy: i32, parameters: *const T) = [rocblas_srotm, rocblas_drotm];
    rotmg(d1: *mut T, d2: *mut T, x1: *mut T, y1: *const T, parameters: *mut T) = [rocblas_srotmg, rocblas_drotmg];
    gemv(
        op: Op, m: i32, n: i32, alpha: *const T, a: *const T, lda: i32, x: *const T, incx: i32, beta: *const T,
        y: *mut T, incy: i32
    ) = [rocblas_sgemv, rocblas_dgemv, rocblas_cgemv, rocblas_zgemv];
    gbmv(
        op: Op, m: i32, n: i32, below: i32, above: i32, alpha: *const T, a: *const T, lda: i32, x: *const T,
        incx: i32, beta: *const T, y: *mut T, incy: i32
    ) = [rocblas_sgbmv, rocblas_dgbmv, rocblas_cgbmv, rocblas_zgbmv];
    ger(m: i32, n: i32, alpha: *const T, x: *const T, incx: i32, y: *const T, incy: i32, a: *mut T, lda: i32)
        = [rocblas_sger, rocblas_dger, rocblas_cgeru, rocblas_zgeru];
    gerc(m: i32, n: i32, alpha: *const T, x: *const T, incx: i32, y: *const T, incy: i32, a: *mut T, lda: i32)
        = [rocblas_sger, rocblas_dger, rocblas_cgerc, rocblas_zgerc];
    symv(
        fill: Fill, n: i32, alpha: *const T, a: *const T, lda: i32, x: *const T, incx: i32, beta: *const T, y: *mut T,
        incy: i32
    ) = [rocblas_ssymv, rocblas_dsymv, rocblas_csymv, rocblas_zsymv];
    hemv(
        fill: Fill, n: i32, alpha: *const T, a: *const T, lda: i32, x: *const T, incx: i32, beta: *const T, y: *mut T,
        incy: i32
    ) = [rocblas_ssymv, rocblas_dsymv, rocblas_chemv, rocblas_zhemv];
    sbmv(
        fill: Fill, n: i32, k: i32, alpha: *const T, a: *const T, lda: i32, x: *const T, incx: i32, beta: *const T,
        y: *mut T, incy: i32
    ) = [rocblas_ssbmv, rocblas_dsbmv];
    hbmv(
        fill: Fill, n: i32, k: i32, alpha: *const T, a: *const T, lda: i32, x: *const T, incx: i32, beta: *const T,
        y: *mut T, incy: i32
    ) = [rocblas_ssbmv, rocblas_dsbmv, rocblas_chbmv, rocblas_zhbmv];
    spmv(fill: Fill, n: i32, alpha: *const T, a: *const T, x: *const T, incx: i32, beta: *const T, y: *mut T, incy: i32)
        = [rocblas_sspmv, rocblas_dspmv];
    hpmv(fill: Fill, n: i32, alpha: *const T, a: *const T, x: *const T, incx: i32, beta: *const T, y: *mut T, incy: i32)
        = [rocblas_sspmv, rocblas_dspmv, rocblas_chpmv, rocblas_zhpmv];
    syr(fill: Fill, n: i32, alpha: *const T, x: *const T, incx: i32, a: *mut T, lda: i32)
        = [rocblas_ssyr, rocblas_dsyr, rocblas_csyr, rocblas_zsyr];
    her(fill: Fill, n: i32, alpha: *const T::Real, x: *const T, incx: i32, a: *mut T, lda: i32)
        = [rocblas_ssyr, rocblas_dsyr, rocblas_cher, rocblas_zher];
    spr(fill: Fill, n: i32, alpha: *const T, x: *const T, incx: i32, a: *mut T)
        = [rocblas_sspr, rocblas_dspr, rocblas_cspr, rocblas_zspr];
    hpr(fill: Fill, n: i32, alpha: *const T::Real, x: *const T, incx: i32, a: *mut T)
        = [rocblas_sspr, rocblas_dspr, rocblas_chpr, rocblas_zhpr];
    syr2(fill: Fill, n: i32, alpha: *const T, x: *const T, incx: i32, y: *const T, incy: i32, a: *mut T, lda: i32)
        = [rocblas_ssyr2, rocblas_dsyr2, rocblas_csyr2, rocblas_zsyr2];
    her2(fill: Fill, n: i32, alpha: *const T, x: *const T, incx: i32, y: *const T, incy: i32, a: *mut T, lda: i32)
        = [rocblas_ssyr2, rocblas_dsyr2, rocblas_cher2, rocblas_zher2];
    spr2(fill: Fill, n: i32, alpha: *const T, x: *const T, incx: i32, y: *const T, incy: i32, a: *mut T)
        = [rocblas_sspr2, rocblas_dspr2];
    hpr2(fill: Fill, n: i32, alpha: *const T, x: *const T, incx: i32, y: *const T, incy: i32, a: *mut T)
        = [rocblas_sspr2, rocblas_dspr2, rocblas_chpr2, rocblas_zhpr2];
    trmv(fill: Fill, op: Op, diagonal: Diagonal, n: i32, a: *const T, lda: i32, x: *mut T, incx: i32)
        = [rocblas_strmv, rocblas_dtrmv, rocblas_ctrmv, rocblas_ztrmv];
    tbmv(fill: Fill, op: Op, diagonal: Diagonal, n: i32, k: i32, a: *const T, lda: i32, x: *mut T, incx: i32)
        = [rocblas_stbmv, rocblas_dtbmv, rocblas_ctbmv, rocblas_ztbmv];
    tpmv(fill: Fill, op: Op, diagonal: Diagonal, n: i32, a: *const T, x: *mut T, incx: i32)
        = [rocblas_stpmv, rocblas_dtpmv, rocblas_ctpmv, rocblas_ztpmv];
    trsv(fill: Fill, op: Op, diagonal: Diagonal, n: i32, a: *const T, lda: i32, x: *mut T, incx: i32)
        = [rocblas_strsv, rocblas_dtrsv, rocblas_ctrsv, rocblas_ztrsv];
    tbsv(fill: Fill, op: Op, diagonal: Diagonal, n: i32, k: i32, a: *const T, lda: i32, x: *mut T, incx: i32)
        = [rocblas_stbsv, rocblas_dtbsv, rocblas_ctbsv, rocblas_ztbsv];
    tpsv(fill: Fill, op: Op, diagonal: Diagonal, n: i32, a: *const T, x: *mut T, incx: i32)
        = [rocblas_stpsv, rocblas_dtpsv, rocblas_ctpsv, rocblas_ztpsv];
    gemm(
        op_a: Op, op_b: Op, m: i32, n: i32, k: i32, alpha: *const T, a: *const T, lda: i32, b: *const T, ldb: i32,
        beta: *const T, c: *mut T, ldc: i32
    ) = [rocblas_sgemm, rocblas_dgemm, rocblas_cgemm, rocblas_zgemm];
    gemm_strided_batched(
        op_a: Op, op_b: Op, m: i32, n: i32, k: i32, alpha: *const T, a: *const T, lda: i32, stride_a: i64,
        b: *const T, ldb: i32, stride_b: i64, beta: *const T, c: *mut T, ldc: i32, stride_c: i64, batch: i32
    ) = [
        rocblas_sgemm_strided_batched, rocblas_dgemm_strided_batched, rocblas_cgemm_strided_batched,
        rocblas_zgemm_strided_batched
    ];
    geam(
        op_a: Op, op_b: Op, m: i32, n: i32, alpha: *const T, a: *const T, lda: i32, beta: *const T, b: *const T,
        ldb: i32, c: *mut T, ldc: i32
    ) = [rocblas_sgeam, rocblas_dgeam, rocblas_cgeam, rocblas_zgeam];
    symm(
        side: Side, fill: Fill, m: i32, n: i32, alpha: *const T, a: *const T, lda: i32, b: *const T, ldb: i32,
        beta: *const T, c: *mut T, ldc: i32
    ) = [rocblas_ssymm, rocblas_dsymm, rocblas_csymm, rocblas_zsymm];
    hemm(
        side: Side, fill: Fill, m: i32, n: i32, alpha: *const T, a: *const T, lda: i32, b: *const T, ldb: i32,
        beta: *const T, c: *mut T, ldc: i32
    ) = [rocblas_ssymm, rocblas_dsymm, rocblas_chemm, rocblas_zhemm];
    syrk(
        fill: Fill, op: Op, n: i32, k: i32, alpha: *const T, a: *const T, lda: i32, beta: *const T, c: *mut T,
        ldc: i32
    ) = [rocblas_ssyrk, rocblas_dsyrk, rocblas_csyrk, rocblas_zsyrk];
    herk(
        fill: Fill, op: Op, n: i32, k: i32, alpha: *const T::Real, a: *const T, lda: i32, beta: *const T::Real,
        c: *mut T, ldc: i32
    ) = [rocblas_ssyrk, rocblas_dsyrk, rocblas_cherk, rocblas_zherk];
    syr2k(
        fill: Fill, op: Op, n: i32, k: i32, alpha: *const T, a: *const T, lda: i32, b: *const T, ldb: i32,
        beta: *const T, c: *mut T, ldc: i32
    ) = [rocblas_ssyr2k, rocblas_dsyr2k, rocblas_csyr2k, rocblas_zsyr2k];
    her2k(
        fill: Fill, op: Op, n: i32, k: i32, alpha: *const T, a: *const T, lda: i32, b: *const T, ldb: i32,
        beta: *const T::Real, c: *mut T, ldc: i32
    ) = [rocblas_ssyr2k, rocblas_dsyr2k, rocblas_cher2k, rocblas_zher2k];
    trmm(
        side: Side, fill: Fill, op: Op, diagonal: Diagonal, m: i32, n: i32, alpha: *const T, a: *const T, lda: i32,
        b: *const T, ldb: i32, c: *mut T, ldc: i32
    ) = [rocblas_strmm, rocblas_dtrmm, rocblas_ctrmm, rocblas_ztrmm];
    trmm_outofplace(
        side: Side, fill: Fill, op: Op, diagonal: Diagonal, m: i32, n: i32, alpha: *const T, a: *const T, lda: i32,
        b: *const T, ldb: i32, c: *mut T, ldc: i32
    ) = [rocblas_strmm_outofplace, rocblas_dtrmm_outofplace, rocblas_ctrmm_outofplace, rocblas_ztrmm_outofplace];
    trsm(
        side: Side, fill: Fill, op: Op, diagonal: Diagonal, m: i32, n: i32, alpha: *const T, a: *const T, lda: i32,
        b: *mut T, ldb: i32
    ) = [rocblas_strsm, rocblas_dtrsm, rocblas_ctrsm, rocblas_ztrsm];
}
