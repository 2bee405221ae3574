//! Products with dense operands: SpMV, SpMM and SDDMM.

use std::ffi::c_void;
use std::ptr::null_mut;

use redroc_sys::rocsparse::{
    rocsparse_dnvec_descr, rocsparse_handle, rocsparse_operation, rocsparse_sddmm_alg, rocsparse_spmat_descr,
    rocsparse_spmm_alg, rocsparse_spmm_stage, rocsparse_spmv_alg, rocsparse_spmv_stage,
};

use super::descriptor::{AS_IS, Descriptor, TRANSPOSED, dense, dense_shape, scalar, vector};
use super::format::{Format, Kind, Unblocked};
use super::{Coo, Csr, Index, Operand, RocSparse, Scalar, SparseMatrix, check};
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipView, HipViewMut};
use crate::matrix::{Layout, Matrix, MatrixMut};
use crate::{Error, ErrorKind, Result};

const SIZE: rocsparse_spmv_stage = rocsparse_spmv_stage::rocsparse_spmv_stage_buffer_size;
const PREPARE: rocsparse_spmv_stage = rocsparse_spmv_stage::rocsparse_spmv_stage_preprocess;
const COMPUTE: rocsparse_spmv_stage = rocsparse_spmv_stage::rocsparse_spmv_stage_compute;
const ADAPTIVE: rocsparse_spmv_alg = rocsparse_spmv_alg::rocsparse_spmv_alg_csr_adaptive;

/// rocSPARSE's own version in that release.
const ROCM_6_4: (i32, i32) = (3, 4);
/// Some SpMM kernels take a launch's second dimension from the columns.
const MOST_COLUMNS: usize = 65_535;
/// SDDMM gives a COO entry up to 32 threads, and a launch has fewer than 2³².
const MOST_SAMPLES: usize = 134_000_000;
/// Well below the length at which an analysed row is shared between workgroups.
const LONG_ROW: usize = 256;

/// A matrix's descriptor after [`RocSparse::analyse`].
pub(super) struct Balanced {
    descriptor: Descriptor,
    has_long_rows: bool,
}

/// The arguments that the stages of an SpMV share.
struct Spmv<T> {
    operation: rocsparse_operation,
    factors: [T; 2],
    a: rocsparse_spmat_descr,
    vectors: [rocsparse_dnvec_descr; 2],
    algorithm: rocsparse_spmv_alg,
    /// Before rocSPARSE 3, `rocsparse_spmv` has no stage argument, and the staged call has another name.
    renamed: bool,
}

impl<T: Scalar> Spmv<T> {
    /// # Safety
    ///
    /// The descriptors must be live and fit each other, and `work` must be what the first stage asked for.
    unsafe fn stage(
        &self,
        handle: rocsparse_handle,
        stage: rocsparse_spmv_stage,
        bytes: &mut usize,
        work: *mut c_void,
    ) -> Result<()> {
        let Self { operation: op, a, vectors: [x, y], algorithm: how, .. } = *self;
        let (alpha, beta) = (scalar(&self.factors[0]), scalar(&self.factors[1]));
        // SAFETY: the caller's promise, and each release gets the function that has this signature there.
        unsafe {
            if self.renamed {
                call!(rocsparse::rocsparse_spmv_ex(handle, op, alpha, a, x, beta, y, T::DATA, how, stage, bytes, work))
            } else {
                call!(rocsparse::rocsparse_spmv(handle, op, alpha, a, x, beta, y, T::DATA, how, stage, bytes, work))
            }
        }
    }
}

impl RocSparse {
    /// `y = alpha * a * x + beta * y`. If `beta` is zero, what `y` held does not matter.
    pub fn spmv<'a, F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: impl Into<Operand<'a, F, T, I>>,
        x: &impl DevicePtr<T>,
        beta: T,
        y: &mut impl DevicePtrMut<T>,
    ) -> Result<()> {
        let a = a.into();
        self.routine("spmv", || self.apply(alpha, a, x.as_view(), beta, y.as_view_mut()))
    }

    fn apply<F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Operand<F, T, I>,
        x: HipView<T>,
        beta: T,
        mut y: HipViewMut<T>,
    ) -> Result<()> {
        let ((m, n), storage) = (a.shape(), &a.matrix.storage);
        check::length("x", x.len(), n)?;
        check::length("y", y.len(), m)?;
        if m == 0 {
            return Ok(());
        }
        if storage.entries() == 0 {
            return self.times_nothing(m, 1, |a, x| self.apply(T::zeroed(), a.into(), x.as_view(), beta, y));
        }
        let analysis = a.matrix.analysis.as_ref().filter(|analysis| a.operation == AS_IS && analysis.is_by(self));
        // These kernels compute with the old `y` even when `beta` is zero, which keeps a NaN.
        let reads_y = self.version < ROCM_6_4
            || analysis.is_some_and(|analysis| analysis.state().has_long_rows)
            || matches!(storage.form.block(), 5 | 8);
        if reads_y && beta == T::zeroed() {
            self.stream().memset_zeros(&mut y)?;
        }
        let (descriptor, algorithm) = match (analysis, storage.form.kind) {
            (Some(analysis), _) => (analysis.state().descriptor.raw(), ADAPTIVE),
            (_, Kind::Csr | Kind::Csc) => (storage.raw()?, rocsparse_spmv_alg::rocsparse_spmv_alg_csr_rowsplit),
            (_, Kind::Coo) => (storage.raw()?, rocsparse_spmv_alg::rocsparse_spmv_alg_default),
            (_, Kind::Bsr { .. }) => (storage.raw()?, rocsparse_spmv_alg::rocsparse_spmv_alg_bsr),
        };
        let (y, [outer, inner, values]) = (y.as_view(), storage.spans());
        let vectors = [vector(x)?, vector(y)?];
        let spmv = Spmv {
            operation: a.operation,
            factors: [alpha, beta],
            a: descriptor,
            vectors: [vectors[0].raw(), vectors[1].raw()],
            algorithm,
            renamed: self.version.0 < 3,
        };
        // SAFETY: `a` is valid, the lengths fit it, and the workspace is as asked.
        let stage = |handle, stage, bytes: &mut usize, work| unsafe { spmv.stage(handle, stage, bytes, work) };
        let work = self.workspace(&storage.spans(), |handle, bytes| stage(handle, SIZE, bytes, null_mut()))?;
        let buffers = [outer, inner, values, x.span(), y.span(), work.span()];
        let run = |handle, which| stage(handle, which, &mut work.len(), work.raw());
        match analysis {
            Some(analysis) => analysis.run(&buffers, |handle| run(handle, COMPUTE)),
            None => self.run(&buffers, |handle| run(handle, PREPARE).and_then(|()| run(handle, COMPUTE))),
        }
    }

    /// Studies the row lengths once, so that each later [`spmv`](Self::spmv) with `&a` on this handle
    /// spreads its work evenly. That pays when rows differ much in length. It waits.
    pub fn analyse<T: Scalar, I: Index>(&self, a: &mut Csr<T, I>) -> Result<()> {
        self.routine("analyse", || {
            if a.nnz() == 0 || a.analysis.as_ref().is_some_and(|analysis| analysis.is_by(self)) {
                return Ok(());
            }
            let offsets = self.stream().clone_dtoh(&a.outer())?;
            let has_long_rows = offsets.windows(2).any(|ends| ends[1].get() - ends[0].get() >= LONG_ROW);
            let analysis = self.analysis(Balanced { descriptor: a.storage.describe()?, has_long_rows });
            let (x, y) = (self.stream().uninitialised::<T>(a.cols())?, self.stream().uninitialised::<T>(a.rows())?);
            let vectors = [vector(x.as_view())?, vector(y.as_view())?];
            let spmv = Spmv {
                operation: AS_IS,
                factors: [T::UNITY; 2],
                a: analysis.state().descriptor.raw(),
                vectors: [vectors[0].raw(), vectors[1].raw()],
                algorithm: ADAPTIVE,
                renamed: self.version.0 < 3,
            };
            // SAFETY: `a` is valid, the lengths fit it, and the workspace is as asked. Neither vector is read.
            let stage = |handle, stage, bytes: &mut usize, work| unsafe { spmv.stage(handle, stage, bytes, work) };
            let [outer, inner, values] = a.storage.spans();
            let work =
                self.workspace(&[outer, inner, values], |handle, bytes| stage(handle, SIZE, bytes, null_mut()))?;
            analysis.run(&[outer, inner, values, work.span()], |handle| {
                stage(handle, PREPARE, &mut work.len(), work.raw())
            })?;
            a.analysis = Some(analysis);
            Ok(())
        })
    }

    /// `c = alpha * a * b + beta * c`. If `beta` is zero, what `c` held does not matter.
    ///
    /// `b` and `c` may each be in either order. A BSR matrix needs ROCm 6.4 or later.
    pub fn spmm<'a, F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: impl Into<Operand<'a, F, T, I>>,
        b: Matrix<T>,
        beta: T,
        c: MatrixMut<T>,
    ) -> Result<()> {
        let a = a.into();
        self.routine("spmm", || self.multiply(alpha, a, b, beta, c.into_matrix()))
    }

    /// `c` must be borrowed mutably.
    fn multiply<F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Operand<F, T, I>,
        b: Matrix<T>,
        beta: T,
        c: Matrix<T>,
    ) -> Result<()> {
        let ((m, k), (b_rows, n), storage) = (a.shape(), dense_shape("b", b)?, &a.matrix.storage);
        check::shape("b", (b_rows, n), (k, n))?;
        check::shape("c", dense_shape("c", c)?, (m, n))?;
        check::at_most("columns in `b`", n, MOST_COLUMNS)?;
        if matches!(storage.form.kind, Kind::Bsr { .. }) && self.version < ROCM_6_4 {
            return Err(Error::new(ErrorKind::Unsupported, "BSR needs ROCm 6.4 or later here"));
        }
        if m == 0 || n == 0 {
            return Ok(());
        }
        if storage.entries() == 0 {
            return self.times_nothing(m, n, |a, b| {
                self.multiply(T::zeroed(), a.into(), Matrix::new(b, Layout::row_major(1, n))?, beta, c)
            });
        }

        // Older kernels multiply by a zero `beta`, which keeps a NaN.
        if self.version < ROCM_6_4 && beta == T::zeroed() {
            self.clear(c)?;
        }
        // Older releases want both in one order.
        let (b, op_b) = if b.layout().order == c.layout().order { (b, AS_IS) } else { (b.t(), TRANSPOSED) };
        let (op_a, left, right, result) = (a.operation, storage.raw()?, dense(b)?, dense(c)?);
        let (alpha, beta, how) = (scalar(&alpha), scalar(&beta), rocsparse_spmm_alg::rocsparse_spmm_alg_default);
        let stage = |handle, stage, bytes: &mut usize, work| {
            let (a, b, c) = (left, right.raw(), result.raw());
            // SAFETY: `a` is valid, `b` and `c` fit it and their buffers, and the workspace is as asked.
            unsafe {
                call!(rocsparse::rocsparse_spmm(
                    handle,
                    op_a,
                    op_b,
                    alpha,
                    a,
                    b,
                    beta,
                    c,
                    T::DATA,
                    how,
                    stage,
                    bytes,
                    work
                ))
            }
        };
        let [outer, inner, values] = storage.spans();
        let work = self.workspace(&storage.spans(), |handle, bytes| {
            stage(handle, rocsparse_spmm_stage::rocsparse_spmm_stage_buffer_size, bytes, null_mut())
        })?;
        self.run(&[outer, inner, values, b.view.span(), c.view.span(), work.span()], |handle| {
            stage(handle, rocsparse_spmm_stage::rocsparse_spmm_stage_preprocess, &mut work.len(), work.raw())?;
            stage(handle, rocsparse_spmm_stage::rocsparse_spmm_stage_compute, &mut work.len(), work.raw())
        })
    }

    /// Gives an `m`×1 matrix with one stored zero, and a row of `n` zeros. They stand in for a product
    /// with no entries, where some releases return without scaling the output.
    fn times_nothing<T: Scalar>(
        &self,
        m: usize,
        n: usize,
        product: impl FnOnce(&Coo<T>, &HipSlice<T>) -> Result<()>,
    ) -> Result<()> {
        product(&Coo::from_host(self.stream(), (m, 1), &[0], &[0], &[T::zeroed()])?, &self.stream().alloc_zeros(n)?)
    }

    /// `c = alpha * a * b + beta * c`, only where `c` stores an entry.
    ///
    /// If `beta` is zero, what values `c` held does not matter.
    pub fn sddmm<F: Unblocked, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Matrix<T>,
        b: Matrix<T>,
        beta: T,
        c: &mut SparseMatrix<F, T, I>,
    ) -> Result<()> {
        self.routine("sddmm", || {
            let (m, n, k) = (c.rows(), c.cols(), a.layout().cols);
            check::shape("a", dense_shape("a", a)?, (m, k))?;
            check::shape("b", dense_shape("b", b)?, (k, n))?;
            if F::KIND == Kind::Coo {
                check::at_most("entries in COO", c.nnz(), MOST_SAMPLES)?;
            }
            if c.nnz() == 0 {
                return Ok(());
            }
            if k == 0 {
                let zeros = self.stream().alloc_zeros(m.max(n))?;
                let column = |rows| Matrix::new(&zeros, Layout::col_major(rows, 1));
                return self.sddmm(T::zeroed(), column(m)?, column(n)?.t(), beta, c);
            }
            // The kernels multiply by zero, which keeps a NaN.
            if beta == T::zeroed() {
                self.stream().memset_zeros(&mut c.values_mut())?;
            }

            let (left, right, result, [outer, inner, values]) =
                (dense(a)?, dense(b)?, c.storage.raw()?, c.storage.spans());
            let (alpha, beta, how) = (scalar(&alpha), scalar(&beta), rocsparse_sddmm_alg::rocsparse_sddmm_alg_default);
            macro_rules! stage {
                ($function:ident($handle:ident, $last:expr)) => {{
                    let (a, b, c) = (left.raw(), right.raw(), result);
                    // SAFETY: `c` is valid, `a` and `b` fit it and their buffers, and the workspace is as asked.
                    unsafe {
                        call!(rocsparse::$function($handle, AS_IS, AS_IS, alpha, a, b, beta, c, T::DATA, how, $last))
                    }
                }};
            }
            let work = self.workspace(&[outer, inner, values], |handle, bytes| {
                stage!(rocsparse_sddmm_buffer_size(handle, bytes))
            })?;
            self.run(&[outer, inner, values, a.view.span(), b.view.span(), work.span()], |handle| {
                stage!(rocsparse_sddmm_preprocess(handle, work.raw()))?;
                stage!(rocsparse_sddmm(handle, work.raw()))
            })
        })
    }
}
