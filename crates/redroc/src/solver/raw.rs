//! The solver's calls into rocSOLVER and rocBLAS, as one generic function for each LAPACK or BLAS routine. Each picks
//! the C function for the element type, and runs it on a whole batch.
//!
//! An array argument is a [`RawMatrix`], which supplies the pointer, the leading dimension and the stride that C takes
//! separately. The functions have the names of the complex routines, so for real types `heev` calls `syev` and `ungqr`
//! calls `orgqr`.
//!
//! # Safety
//!
//! Each function has the contract of the C functions that it stands for. Its operands must all have the same number of
//! members (matrices in the batch). It does nothing if any operand is empty.

#![allow(clippy::too_many_arguments, reason = "these are LAPACK's own signatures")]

use num_complex::Complex64;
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

pub(super) const NO_TRANSPOSE: Op = Op::rocblas_operation_none;
pub(super) const TRANSPOSE: Op = Op::rocblas_operation_transpose;

/// The `trans` argument for the conjugate transpose. For a real type it is the plain transpose, since some functions
/// refuse the other name.
pub(super) fn adjoint<T: Scalar>() -> Op {
    if T::COMPLEX { Op::rocblas_operation_conjugate_transpose } else { TRANSPOSE }
}

/// The number 1 in any element type.
pub(super) fn one<T: Scalar>() -> T {
    T::__narrow(Complex64::ONE)
}

/// The `uplo` argument for a column-major matrix.
pub(super) fn fill(fill: blas::Fill) -> Fill {
    match fill {
        blas::Fill::Upper => Fill::rocblas_fill_upper,
        blas::Fill::Lower => Fill::rocblas_fill_lower,
    }
}

/// Defines a generic function for each row `name(parameters) = library [s, d, c, z] or [batched s, d, c, z];`.
///
/// The way in which a parameter's type is written says which C arguments it becomes:
///
/// | Type | Each member has | Plain function gets | Batched function gets |
/// | --- | --- | --- | --- |
/// | `[[T]]` | a matrix | pointer, leading dimension | pointer, leading dimension, stride |
/// | `[T]` | a vector | pointer | pointer, stride |
/// | `{T}` | one value | pointer | pointer |
/// | any other | | the value | the value |
///
/// A single member goes to the *plain* (unbatched) function, which is tuned for large matrices. If a row has no batched
/// functions, the plain function is called once for each member.
///
/// The letters `s`, `d`, `c` and `z` stand for `f32`, `f64`, `Complex32` and `Complex64`. `T::LETTER` picks one.
macro_rules! dispatch {
    ($($name:ident($($parameter:tt)*) = $library:ident $plain:tt $(or $batched:tt)?;)*) => {
        $(dispatch!(@next ($name $library $plain $($batched)?) member [] [] [] [] $($parameter)*,);)*
    };
    // Each `@next` rule moves one parameter into four lists: the Rust signature, the array operands, and the arguments
    // of the plain and of the batched function. `$member` is the variable that holds the member's index. It is passed
    // along so that, under macro hygiene, all the rules mean the same variable.
    (@next $row:tt $member:ident [$($signature:tt)*] [$($operands:tt)*] [$($plain:tt)*] [$($batched:tt)*]
        $x:ident: [[$type:ty]], $($rest:tt)*
    ) => {
        dispatch!(@next $row $member [$($signature)* $x: &RawMatrix<$type>,] [$($operands)* $x]
            [$($plain)* $x.member_ptr($member), $x.ld,]
            [$($batched)* $x.member_ptr($member), $x.ld, $x.stride,] $($rest)*);
    };
    (@next $row:tt $member:ident [$($signature:tt)*] [$($operands:tt)*] [$($plain:tt)*] [$($batched:tt)*]
        $x:ident: [$type:ty], $($rest:tt)*
    ) => {
        dispatch!(@next $row $member [$($signature)* $x: &RawMatrix<$type>,] [$($operands)* $x]
            [$($plain)* $x.member_ptr($member),]
            [$($batched)* $x.member_ptr($member), $x.stride,] $($rest)*);
    };
    (@next $row:tt $member:ident [$($signature:tt)*] [$($operands:tt)*] [$($plain:tt)*] [$($batched:tt)*]
        $x:ident: {$type:ty}, $($rest:tt)*
    ) => {
        dispatch!(@next $row $member [$($signature)* $x: &RawMatrix<$type>,] [$($operands)* $x]
            [$($plain)* $x.member_ptr($member),]
            [$($batched)* $x.member_ptr($member),] $($rest)*);
    };
    (@next $row:tt $member:ident [$($signature:tt)*] $operands:tt [$($plain:tt)*] [$($batched:tt)*]
        $x:ident: $type:ty, $($rest:tt)*
    ) => {
        dispatch!(@next $row $member [$($signature)* $x: $type,] $operands
            [$($plain)* $x as _,]
            [$($batched)* $x as _,] $($rest)*);
    };
    // No parameters are left, so this rule writes the function.
    (@next ($name:ident $library:ident $plain_functions:tt $($batched_functions:tt)?) $member:ident
        [$($signature:tt)*] [$($operand:ident)*] [$($plain:tt)*] $batched:tt
    ) => {
        pub(super) unsafe fn $name<T: Scalar>(solver: &RocSolver, $($signature)*) -> Result<()> {
            // The batch is cut into chunks that rocSOLVER can take. The closure runs with the stream locked, and gets
            // the rocBLAS handle, a chunk's first member, and its number of members.
            solver.run_in_chunks(&[$($operand.batch_operand()),*], |handle, first, count| {
                $(if count > 1 {
                    let $member = first;
                    // SAFETY: the caller keeps the contract, and each operand has these members.
                    return unsafe { dispatch!(@batched $library $batched_functions handle $batched count) };
                })?
                (first..first + count as usize).try_for_each(|$member| {
                    // SAFETY: the caller keeps the contract, and each operand has this member.
                    unsafe { dispatch!(@call $library $plain_functions (handle, $($plain)*)) }
                })
            })
        }
    };
    // A batched function takes the number of members as its last argument.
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
    // `sterf` works on real numbers alone, so each complex type uses the real function of its precision.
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

/// Writes the sum of |re| + |im| over each member of `x`, which must have no padding, to `sums`.
///
/// It is not a row of the table because it needs device pointer mode, in which rocBLAS writes its results to device
/// memory.
pub(super) unsafe fn asum<T: Scalar>(solver: &RocSolver, x: &RawMatrix<T>, sums: &RawMatrix<T::Real>) -> Result<()> {
    use redroc_sys::rocblas::rocblas_pointer_mode as Mode;
    solver.run_in_chunks(&[x.batch_operand(), sums.batch_operand()], |handle, first, count| {
        // SAFETY: the handle is live and locked, and `run_in_chunks` restores its mode.
        unsafe { call!(rocblas::rocblas_set_pointer_mode(handle, Mode::rocblas_pointer_mode_device)) }?;
        // SAFETY: the caller keeps the contract, and both operands have these members.
        unsafe {
            // The arguments are: handle, length, x, an increment of 1, stride, batch size, and results.
            dispatch!(@call rocblas [
                rocblas_sasum_strided_batched, rocblas_dasum_strided_batched,
                rocblas_scasum_strided_batched, rocblas_dzasum_strided_batched
            ] (handle, x.rows * x.cols, x.member_ptr(first), 1, x.stride, count, sums.member_ptr(first)))
        }
    })
}
