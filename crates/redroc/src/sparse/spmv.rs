//! SpMV: the product of a sparse matrix and a dense vector on the GPU.
//!
//! rocSPARSE runs a product in three stages: the size of the workspace, preprocessing, and the computation. Normally
//! [`RocSparse::spmv`] runs all three, with an algorithm that needs no analysis. [`RocSparse::analyse`] preprocesses a
//! CSR matrix once for the *adaptive* algorithm, which balances uneven rows, and later products then skip that stage.

use std::ffi::c_void;
use std::ptr::null_mut;

use redroc_sys::rocsparse::{
    rocsparse_handle, rocsparse_operation, rocsparse_spmat_descr, rocsparse_spmv_alg as Algorithm,
    rocsparse_spmv_stage as Stage,
};

use super::descriptor::{NO_TRANSPOSE, SparseDescriptor, VectorDescriptor, describe_vector, scalar_ptr};
use super::format::Format;
use super::geometry::{FormatKind, Geometry};
use super::handle::Version;
use super::{Csr, Index, Operand, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipView, HipViewMut};

const BUFFER_SIZE: Stage = Stage::rocsparse_spmv_stage_buffer_size;
const PREPROCESS: Stage = Stage::rocsparse_spmv_stage_preprocess;
const COMPUTE: Stage = Stage::rocsparse_spmv_stage_compute;
const ADAPTIVE: Algorithm = Algorithm::rocsparse_spmv_alg_csr_adaptive;

/// Well below the number of entries at which the adaptive algorithm shares a row between workgroups. The exact value is
/// a margin. On a shared row, that algorithm's kernel reads the old `y` even when `beta` is zero.
const LONG_ROW: usize = 256;

/// A matrix's descriptor after [`RocSparse::analyse`] has preprocessed it for the adaptive algorithm.
pub(super) struct AdaptiveDescriptor {
    descriptor: SparseDescriptor,
    /// Whether any row has [`LONG_ROW`] entries or more.
    has_long_rows: bool,
}

/// The arguments that the stages of `y = alpha * operation(a) * x + beta * y` share.
struct Spmv<T> {
    operation: rocsparse_operation,
    alpha: T,
    a: rocsparse_spmat_descr,
    x: VectorDescriptor,
    beta: T,
    y: VectorDescriptor,
    algorithm: Algorithm,
    version: Version,
}

impl<T: Scalar> Spmv<T> {
    /// # Safety
    ///
    /// The descriptors must be live and fit each other, and `workspace` must be what the first stage asked for.
    unsafe fn run_stage(
        &self,
        handle: rocsparse_handle,
        stage: Stage,
        bytes: &mut usize,
        workspace: *mut c_void,
    ) -> Result<()> {
        macro_rules! spmv {
            ($function:ident) => {
                // SAFETY: the caller's promise, and each release gets the function that has this signature there.
                unsafe {
                    call!(rocsparse::$function(
                        handle,
                        self.operation,
                        scalar_ptr(&self.alpha),
                        self.a,
                        self.x.raw(),
                        scalar_ptr(&self.beta),
                        self.y.raw(),
                        T::DATA,
                        self.algorithm,
                        stage,
                        bytes,
                        workspace
                    ))
                }
            };
        }
        // Before rocSPARSE 3, `rocsparse_spmv` has no stage argument, and the staged function has another name.
        if self.version.major < 3 { spmv!(rocsparse_spmv_ex) } else { spmv!(rocsparse_spmv) }
    }
}

/// The algorithm for a matrix that has not been analysed.
fn algorithm_without_analysis(geometry: Geometry) -> Algorithm {
    match geometry.for_rocsparse().kind {
        FormatKind::Csr | FormatKind::Csc => Algorithm::rocsparse_spmv_alg_csr_rowsplit,
        FormatKind::Coo => Algorithm::rocsparse_spmv_alg_default,
        FormatKind::Bsr { .. } => Algorithm::rocsparse_spmv_alg_bsr,
    }
}

impl RocSparse {
    /// `y = alpha * a * x + beta * y`. If `beta` is zero, the old values of `y` do not matter.
    ///
    /// # Errors
    ///
    /// If `x` does not have an element for each column of the operand `a`, or `y` for each row; and the
    /// [common errors](crate::sparse#errors).
    pub fn spmv<'a, F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: impl Into<Operand<'a, F, T, I>>,
        x: &impl DevicePtr<T>,
        beta: T,
        y: &mut impl DevicePtrMut<T>,
    ) -> Result<()> {
        let a = a.into();
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("spmv", || self.multiply_vector(alpha, a, x.as_view(), beta, y.as_view_mut()))
    }

    fn multiply_vector<F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Operand<F, T, I>,
        x: HipView<T>,
        beta: T,
        mut y: HipViewMut<T>,
    ) -> Result<()> {
        let (m, n) = a.shape();
        check::length("x", x.len(), n)?;
        check::length("y", y.len(), m)?;

        let storage = &a.matrix.storage;
        if m == 0 {
            return Ok(());
        }
        if storage.entry_count() == 0 {
            // Some releases would return without scaling `y` by `beta`, so an m×1 zero matrix and one zero stand in.
            let (zero_a, zero_x) = self.zero_factors(m, 1)?;
            return self.multiply_vector(T::zeroed(), (&zero_a).into(), zero_x.as_view(), beta, y);
        }

        // An analysis serves only the matrix as it is stored, and only the handle that made it.
        let is_transposed = a.operation != NO_TRANSPOSE;
        let analysis = a.matrix.analysis.as_ref().filter(|analysis| !is_transposed && analysis.belongs_to(self));
        let adaptive = analysis.map(|analysis| analysis.descriptors());
        // Zeroing `y` first keeps an old NaN out of the result.
        if beta == T::zeroed() && self.spmv_always_reads_y(storage.geometry, adaptive) {
            self.stream().memset_zeros(&mut y)?;
        }

        // rocSPARSE keeps an analysis inside a descriptor, so an analysed matrix has a second descriptor for it.
        let (descriptor, algorithm) = match adaptive {
            Some(adaptive) => (adaptive.descriptor.raw(), ADAPTIVE),
            None => (storage.shared_descriptor()?, algorithm_without_analysis(storage.geometry)),
        };
        let y = y.as_view();
        let spmv = Spmv {
            operation: a.operation,
            alpha,
            a: descriptor,
            x: describe_vector(x)?,
            beta,
            y: describe_vector(y)?,
            algorithm,
            version: self.version,
        };

        // SAFETY: `a` is valid, and the vectors' lengths fit it.
        let workspace = self.allocate_workspace(&storage.spans(), |handle, bytes| unsafe {
            spmv.run_stage(handle, BUFFER_SIZE, bytes, null_mut())
        })?;
        // SAFETY: as above, and the workspace has the size asked for.
        let run_stage = |handle, stage| unsafe { spmv.run_stage(handle, stage, &mut workspace.len(), workspace.raw()) };

        let [outer, inner, values] = storage.spans();
        // `submit` locks the stream, and orders the calls after the earlier work on these buffers.
        let buffers = [outer, inner, values, x.span(), y.span(), workspace.span()];
        match analysis {
            Some(analysis) => analysis.submit(&buffers, |handle| run_stage(handle, COMPUTE)),
            None => self.submit(&buffers, |handle| {
                run_stage(handle, PREPROCESS)?;
                run_stage(handle, COMPUTE)
            }),
        }
    }

    /// Whether rocSPARSE's kernel may compute with the old `y` even when `beta` is zero, which would keep a NaN.
    /// Releases before ROCm 6.4 do, as do the adaptive algorithm on long rows, and the kernels for blocks of size 5 and
    /// 8.
    fn spmv_always_reads_y(&self, geometry: Geometry, adaptive: Option<&AdaptiveDescriptor>) -> bool {
        self.version < Version::ROCM_6_4
            || adaptive.is_some_and(|adaptive| adaptive.has_long_rows)
            || matches!(geometry.block_size(), 5 | 8)
    }

    /// Studies the row lengths once, so that each later [`spmv`](Self::spmv) with `&a` on this handle
    /// spreads its work evenly. That pays when rows differ much in length. This call waits for the stream.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::sparse#errors).
    #[doc(alias = "analyze")]
    pub fn analyse<T: Scalar, I: Index>(&self, a: &mut Csr<T, I>) -> Result<()> {
        self.stream().routine("analyse", || {
            let is_analysed = a.analysis.as_ref().is_some_and(|analysis| analysis.belongs_to(self));
            if a.nnz() == 0 || is_analysed {
                return Ok(());
            }

            let offsets = self.stream().clone_dtoh(&a.outer())?;
            let mut row_lengths = offsets.windows(2).map(|ends| ends[1].cast_to_usize() - ends[0].cast_to_usize());
            let has_long_rows = row_lengths.any(|length| length >= LONG_ROW);
            let descriptor = a.storage.new_descriptor()?;
            let analysis = self.bind_analysis(AdaptiveDescriptor { descriptor, has_long_rows });

            // The first two stages take vectors of the right lengths, but read neither.
            let unused_x = self.stream().uninitialised::<T>(a.cols())?;
            let unused_y = self.stream().uninitialised::<T>(a.rows())?;
            let spmv = Spmv {
                operation: NO_TRANSPOSE,
                alpha: T::UNITY,
                a: analysis.descriptors().descriptor.raw(),
                x: describe_vector(unused_x.as_view())?,
                beta: T::UNITY,
                y: describe_vector(unused_y.as_view())?,
                algorithm: ADAPTIVE,
                version: self.version,
            };

            // SAFETY: `a` is valid, and the vectors' lengths fit it.
            let workspace = self.allocate_workspace(&a.storage.spans(), |handle, bytes| unsafe {
                spmv.run_stage(handle, BUFFER_SIZE, bytes, null_mut())
            })?;
            let [outer, inner, values] = a.storage.spans();
            // SAFETY: as above, and the workspace has the size asked for.
            analysis.submit(&[outer, inner, values, workspace.span()], |handle| unsafe {
                spmv.run_stage(handle, PREPROCESS, &mut workspace.len(), workspace.raw())
            })?;

            a.analysis = Some(analysis);
            Ok(())
        })
    }
}
