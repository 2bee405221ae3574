//! Picks the C function for an element type, and spreads a batch over calls to it.
//!
//! # Safety
//!
//! Each function has the contract of the C functions that it stands for. Its operands must be batches
//! of one length. It does nothing if any of them is empty.

#![allow(clippy::too_many_arguments, reason = "these are LAPACK's own signatures")]

use redroc_sys::rocblas::{
    rocblas_diagonal as Diagonal, rocblas_fill as Fill, rocblas_operation as Op, rocblas_side as Side,
};
use redroc_sys::rocsolver::{
    rocblas_evect as EigenJob, rocblas_storev as Storage, rocblas_svect as SvdJob, rocblas_workmode as WorkMode,
};

use super::RocSolver;
use crate::Result;
use crate::blas::operand::RawMatrix;
use crate::blas::scalar::Letter;
use crate::blas::{self, Scalar};

pub(super) const PLAIN: Op = Op::rocblas_operation_none;
pub(super) const TRANSPOSE: Op = Op::rocblas_operation_transpose;

/// The conjugate transpose, which some functions refuse by that name for a real type.
pub(super) fn adjoint<T: Scalar>() -> Op {
    if T::COMPLEX { Op::rocblas_operation_conjugate_transpose } else { TRANSPOSE }
}

pub(super) fn one<T: Scalar>() -> T {
    let mut one = [T::zeroed()];
    bytemuck::cast_slice_mut::<T, T::Real>(&mut one)[0] = 1.0.into();
    one[0]
}

pub(super) fn fill(fill: blas::Fill) -> Fill {
    match fill {
        blas::Fill::Upper => Fill::rocblas_fill_upper,
        blas::Fill::Lower => Fill::rocblas_fill_lower,
    }
}

/// One generic function for each row, which lists the s, d, c and z functions and any batched twins.
///
/// Each member of a batch has its own matrix `[[T]]`, vector `[T]` or single value `{T}`. One member
/// alone goes to the plain function, which is tuned for large matrices.
macro_rules! dispatch {
    ($($name:ident($($parameter:tt)*) = $library:ident $plain:tt $(or $batched:tt)?;)*) => {
        $(dispatch!(@next ($name $library $plain $($batched)?) at [] [] [] [] $($parameter)*,);)*
    };
    // Moves one parameter into the signature, the operands, and the plain and batched arguments.
    (@next $row:tt $at:ident [$($s:tt)*] [$($o:tt)*] [$($p:tt)*] [$($b:tt)*] $x:ident: [[$type:ty]], $($rest:tt)*) => {
        dispatch!(@next $row $at [$($s)* $x: &RawMatrix<$type>,] [$($o)* $x]
            [$($p)* $x.member($at), $x.ld,] [$($b)* $x.member($at), $x.ld, $x.stride,] $($rest)*);
    };
    (@next $row:tt $at:ident [$($s:tt)*] [$($o:tt)*] [$($p:tt)*] [$($b:tt)*] $x:ident: [$type:ty], $($rest:tt)*) => {
        dispatch!(@next $row $at [$($s)* $x: &RawMatrix<$type>,] [$($o)* $x]
            [$($p)* $x.member($at),] [$($b)* $x.member($at), $x.stride,] $($rest)*);
    };
    (@next $row:tt $at:ident [$($s:tt)*] [$($o:tt)*] [$($p:tt)*] [$($b:tt)*] $x:ident: {$type:ty}, $($rest:tt)*) => {
        dispatch!(@next $row $at [$($s)* $x: &RawMatrix<$type>,] [$($o)* $x]
            [$($p)* $x.member($at),] [$($b)* $x.member($at),] $($rest)*);
    };
    (@next $row:tt $at:ident [$($s:tt)*] $o:tt [$($p:tt)*] [$($b:tt)*] $x:ident: $type:ty, $($rest:tt)*) => {
        dispatch!(@next $row $at [$($s)* $x: $type,] $o [$($p)* $x as _,] [$($b)* $x as _,] $($rest)*);
    };
    (@next ($name:ident $library:ident $plain:tt $($batched:tt)?) $at:ident
        [$($s:tt)*] [$($operand:ident)*] [$($p:tt)*] $b:tt
    ) => {
        pub(super) unsafe fn $name<T: Scalar>(solver: &RocSolver, $($s)*) -> Result<()> {
            solver.run(&[$($operand.part()),*], |handle, first, count| {
                $(if count > 1 {
                    let $at = first;
                    // SAFETY: the caller keeps the contract, and each operand has these members.
                    return unsafe { dispatch!(@batched $library $batched handle $b count) };
                })?
                (first..first + count as usize).try_for_each(|$at| {
                    // SAFETY: as above.
                    unsafe { dispatch!(@call $library $plain (handle, $($p)*)) }
                })
            })
        }
    };
    (@batched $library:ident $functions:tt $handle:ident [$($argument:tt)*] $count:ident) => {
        dispatch!(@call $library $functions ($handle, $($argument)* $count))
    };
    (@call $library:ident [$s:ident, $d:ident, $c:ident, $z:ident] $arguments:tt) => {
        match T::LETTER {
            Letter::S => call!($library::$s $arguments),
            Letter::D => call!($library::$d $arguments),
            Letter::C => call!($library::$c $arguments),
            Letter::Z => call!($library::$z $arguments),
        }
    };
}

dispatch! {
    getrf(m: i32, n: i32, a: [[T]], pivots: [i32], info: {i32})
        = rocsolver [rocsolver_sgetrf, rocsolver_dgetrf, rocsolver_cgetrf, rocsolver_zgetrf] or [
            rocsolver_sgetrf_strided_batched, rocsolver_dgetrf_strided_batched,
            rocsolver_cgetrf_strided_batched, rocsolver_zgetrf_strided_batched
        ];
    getf2(m: i32, n: i32, a: [[T]], pivots: [i32], info: {i32})
        = rocsolver [rocsolver_sgetf2, rocsolver_dgetf2, rocsolver_cgetf2, rocsolver_zgetf2] or [
            rocsolver_sgetf2_strided_batched, rocsolver_dgetf2_strided_batched,
            rocsolver_cgetf2_strided_batched, rocsolver_zgetf2_strided_batched
        ];
    getrf_npvt(m: i32, n: i32, a: [[T]], info: {i32})
        = rocsolver [rocsolver_sgetrf_npvt, rocsolver_dgetrf_npvt, rocsolver_cgetrf_npvt, rocsolver_zgetrf_npvt] or [
            rocsolver_sgetrf_npvt_strided_batched, rocsolver_dgetrf_npvt_strided_batched,
            rocsolver_cgetrf_npvt_strided_batched, rocsolver_zgetrf_npvt_strided_batched
        ];
    getrs(op: Op, n: i32, nrhs: i32, a: [[T]], pivots: [i32], b: [[T]])
        = rocsolver [rocsolver_sgetrs, rocsolver_dgetrs, rocsolver_cgetrs, rocsolver_zgetrs] or [
            rocsolver_sgetrs_strided_batched, rocsolver_dgetrs_strided_batched,
            rocsolver_cgetrs_strided_batched, rocsolver_zgetrs_strided_batched
        ];
    getri(n: i32, a: [[T]], pivots: [i32], info: {i32})
        = rocsolver [rocsolver_sgetri, rocsolver_dgetri, rocsolver_cgetri, rocsolver_zgetri] or [
            rocsolver_sgetri_strided_batched, rocsolver_dgetri_strided_batched,
            rocsolver_cgetri_strided_batched, rocsolver_zgetri_strided_batched
        ];
    potrf(fill: Fill, n: i32, a: [[T]], info: {i32})
        = rocsolver [rocsolver_spotrf, rocsolver_dpotrf, rocsolver_cpotrf, rocsolver_zpotrf] or [
            rocsolver_spotrf_strided_batched, rocsolver_dpotrf_strided_batched,
            rocsolver_cpotrf_strided_batched, rocsolver_zpotrf_strided_batched
        ];
    potrs(fill: Fill, n: i32, nrhs: i32, a: [[T]], b: [[T]])
        = rocsolver [rocsolver_spotrs, rocsolver_dpotrs, rocsolver_cpotrs, rocsolver_zpotrs] or [
            rocsolver_spotrs_strided_batched, rocsolver_dpotrs_strided_batched,
            rocsolver_cpotrs_strided_batched, rocsolver_zpotrs_strided_batched
        ];
    geqrf(m: i32, n: i32, a: [[T]], tau: [T])
        = rocsolver [rocsolver_sgeqrf, rocsolver_dgeqrf, rocsolver_cgeqrf, rocsolver_zgeqrf] or [
            rocsolver_sgeqrf_strided_batched, rocsolver_dgeqrf_strided_batched,
            rocsolver_cgeqrf_strided_batched, rocsolver_zgeqrf_strided_batched
        ];
    ungqr(m: i32, n: i32, k: i32, a: [[T]], tau: [T])
        = rocsolver [rocsolver_sorgqr, rocsolver_dorgqr, rocsolver_cungqr, rocsolver_zungqr];
    unmqr(side: Side, op: Op, m: i32, n: i32, k: i32, a: [[T]], tau: [T], c: [[T]])
        = rocsolver [rocsolver_sormqr, rocsolver_dormqr, rocsolver_cunmqr, rocsolver_zunmqr];
    gels(op: Op, m: i32, n: i32, nrhs: i32, a: [[T]], b: [[T]], info: {i32})
        = rocsolver [rocsolver_sgels, rocsolver_dgels, rocsolver_cgels, rocsolver_zgels] or [
            rocsolver_sgels_strided_batched, rocsolver_dgels_strided_batched,
            rocsolver_cgels_strided_batched, rocsolver_zgels_strided_batched
        ];
    gebrd(m: i32, n: i32, a: [[T]], d: [T::Real], e: [T::Real], tau_q: [T], tau_p: [T])
        = rocsolver [rocsolver_sgebrd, rocsolver_dgebrd, rocsolver_cgebrd, rocsolver_zgebrd] or [
            rocsolver_sgebrd_strided_batched, rocsolver_dgebrd_strided_batched,
            rocsolver_cgebrd_strided_batched, rocsolver_zgebrd_strided_batched
        ];
    ungbr(storage: Storage, m: i32, n: i32, k: i32, a: [[T]], tau: [T])
        = rocsolver [rocsolver_sorgbr, rocsolver_dorgbr, rocsolver_cungbr, rocsolver_zungbr];
    heev(vectors: EigenJob, fill: Fill, n: i32, a: [[T]], d: [T::Real], e: [T::Real], info: {i32})
        = rocsolver [rocsolver_ssyev, rocsolver_dsyev, rocsolver_cheev, rocsolver_zheev] or [
            rocsolver_ssyev_strided_batched, rocsolver_dsyev_strided_batched,
            rocsolver_cheev_strided_batched, rocsolver_zheev_strided_batched
        ];
    heevd(vectors: EigenJob, fill: Fill, n: i32, a: [[T]], d: [T::Real], e: [T::Real], info: {i32})
        = rocsolver [rocsolver_ssyevd, rocsolver_dsyevd, rocsolver_cheevd, rocsolver_zheevd] or [
            rocsolver_ssyevd_strided_batched, rocsolver_dsyevd_strided_batched,
            rocsolver_cheevd_strided_batched, rocsolver_zheevd_strided_batched
        ];
    gesvd(
        left: SvdJob, right: SvdJob, m: i32, n: i32, a: [[T]], s: [T::Real], u: [[T]], vh: [[T]], e: [T::Real],
        mode: WorkMode, info: {i32}
    )
        = rocsolver [rocsolver_sgesvd, rocsolver_dgesvd, rocsolver_cgesvd, rocsolver_zgesvd] or [
            rocsolver_sgesvd_strided_batched, rocsolver_dgesvd_strided_batched,
            rocsolver_cgesvd_strided_batched, rocsolver_zgesvd_strided_batched
        ];
    sterf(n: i32, d: [T::Real], e: [T::Real], info: {i32})
        = rocsolver [rocsolver_ssterf, rocsolver_dsterf, rocsolver_ssterf, rocsolver_dsterf];
    steqr(vectors: EigenJob, n: i32, d: [T::Real], e: [T::Real], z: [[T]], info: {i32})
        = rocsolver [rocsolver_ssteqr, rocsolver_dsteqr, rocsolver_csteqr, rocsolver_zsteqr];
    stedc(vectors: EigenJob, n: i32, d: [T::Real], e: [T::Real], z: [[T]], info: {i32})
        = rocsolver [rocsolver_sstedc, rocsolver_dstedc, rocsolver_cstedc, rocsolver_zstedc];
    bdsqr(
        fill: Fill, n: i32, vh_cols: i32, u_rows: i32, c_cols: i32, d: [T::Real], e: [T::Real], vh: [[T]], u: [[T]],
        c: *mut T, ldc: i32, info: {i32}
    ) = rocsolver [rocsolver_sbdsqr, rocsolver_dbdsqr, rocsolver_cbdsqr, rocsolver_zbdsqr];
    gemm(op_a: Op, op_b: Op, m: i32, n: i32, k: i32, alpha: *const T, a: [[T]], b: [[T]], beta: *const T, c: [[T]])
        = rocblas [rocblas_sgemm, rocblas_dgemm, rocblas_cgemm, rocblas_zgemm] or [
            rocblas_sgemm_strided_batched, rocblas_dgemm_strided_batched,
            rocblas_cgemm_strided_batched, rocblas_zgemm_strided_batched
        ];
    hemm(side: Side, fill: Fill, m: i32, n: i32, alpha: *const T, a: [[T]], b: [[T]], beta: *const T, c: [[T]])
        = rocblas [rocblas_ssymm, rocblas_dsymm, rocblas_chemm, rocblas_zhemm] or [
            rocblas_ssymm_strided_batched, rocblas_dsymm_strided_batched,
            rocblas_chemm_strided_batched, rocblas_zhemm_strided_batched
        ];
    geam(op_a: Op, op_b: Op, m: i32, n: i32, alpha: *const T, a: [[T]], beta: *const T, b: [[T]], c: [[T]])
        = rocblas [rocblas_sgeam, rocblas_dgeam, rocblas_cgeam, rocblas_zgeam] or [
            rocblas_sgeam_strided_batched, rocblas_dgeam_strided_batched,
            rocblas_cgeam_strided_batched, rocblas_zgeam_strided_batched
        ];
    // The leading dimension of `x` is passed as its increment.
    dgmm(side: Side, m: i32, n: i32, a: [[T]], x: [[T]], c: [[T]])
        = rocblas [rocblas_sdgmm, rocblas_ddgmm, rocblas_cdgmm, rocblas_zdgmm] or [
            rocblas_sdgmm_strided_batched, rocblas_ddgmm_strided_batched,
            rocblas_cdgmm_strided_batched, rocblas_zdgmm_strided_batched
        ];
    herk(fill: Fill, op: Op, n: i32, k: i32, alpha: *const T::Real, a: [[T]], beta: *const T::Real, c: [[T]])
        = rocblas [rocblas_ssyrk, rocblas_dsyrk, rocblas_cherk, rocblas_zherk] or [
            rocblas_ssyrk_strided_batched, rocblas_dsyrk_strided_batched,
            rocblas_cherk_strided_batched, rocblas_zherk_strided_batched
        ];
    trsm(side: Side, fill: Fill, op: Op, diagonal: Diagonal, m: i32, n: i32, alpha: *const T, a: [[T]], b: [[T]])
        = rocblas [rocblas_strsm, rocblas_dtrsm, rocblas_ctrsm, rocblas_ztrsm] or [
            rocblas_strsm_strided_batched, rocblas_dtrsm_strided_batched,
            rocblas_ctrsm_strided_batched, rocblas_ztrsm_strided_batched
        ];
}

/// Sums the magnitudes of the real and imaginary parts in each member of `x`, which has no padding.
pub(super) unsafe fn asum<T: Scalar>(solver: &RocSolver, x: &RawMatrix<T>, sums: &RawMatrix<T::Real>) -> Result<()> {
    use redroc_sys::rocblas::rocblas_pointer_mode as Mode;
    solver.run(&[x.part(), sums.part()], |handle, at, count| {
        // SAFETY: the handle is live and locked, and `run` restores its mode.
        unsafe { call!(rocblas::rocblas_set_pointer_mode(handle, Mode::rocblas_pointer_mode_device)) }?;
        // SAFETY: the caller keeps the contract, and both operands have these members.
        unsafe {
            dispatch!(@call rocblas [
                rocblas_sasum_strided_batched, rocblas_dasum_strided_batched,
                rocblas_scasum_strided_batched, rocblas_dzasum_strided_batched
            ] (handle, x.rows * x.cols, x.member(at), 1, x.stride, count, sums.member(at)))
        }
    })
}
