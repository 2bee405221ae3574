//! SpMV: the product of a sparse matrix and a vector.

use std::ffi::c_void;
use std::ptr::null_mut;

use redroc_sys::rocsparse::{
    rocsparse_dnvec_descr, rocsparse_handle, rocsparse_operation, rocsparse_spmat_descr, rocsparse_spmv_alg,
    rocsparse_spmv_stage,
};

use super::descriptor::{AS_IS, Descriptor, scalar, vector};
use super::format::{Format, Kind};
use super::handle::ROCM_6_4;
use super::{Csr, Index, Operand, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, DevicePtrMut, HipView, HipViewMut};

const SIZE: rocsparse_spmv_stage = rocsparse_spmv_stage::rocsparse_spmv_stage_buffer_size;
const PREPARE: rocsparse_spmv_stage = rocsparse_spmv_stage::rocsparse_spmv_stage_preprocess;
const COMPUTE: rocsparse_spmv_stage = rocsparse_spmv_stage::rocsparse_spmv_stage_compute;
const ADAPTIVE: rocsparse_spmv_alg = rocsparse_spmv_alg::rocsparse_spmv_alg_csr_adaptive;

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
        let alpha = scalar(&self.factors[0]);
        let beta = scalar(&self.factors[1]);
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
        self.stream().routine("spmv", || self.apply(alpha, a, x.as_view(), beta, y.as_view_mut()))
    }

    fn apply<F: Format, T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: Operand<F, T, I>,
        x: HipView<T>,
        beta: T,
        mut y: HipViewMut<T>,
    ) -> Result<()> {
        let (m, n) = a.shape();
        let storage = &a.matrix.storage;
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
        let (descriptor, algorithm) = match (analysis, storage.form.plain().kind) {
            (Some(analysis), _) => (analysis.state().descriptor.raw(), ADAPTIVE),
            (_, Kind::Csr | Kind::Csc) => (storage.raw()?, rocsparse_spmv_alg::rocsparse_spmv_alg_csr_rowsplit),
            (_, Kind::Coo) => (storage.raw()?, rocsparse_spmv_alg::rocsparse_spmv_alg_default),
            (_, Kind::Bsr { .. }) => (storage.raw()?, rocsparse_spmv_alg::rocsparse_spmv_alg_bsr),
        };
        let y = y.as_view();
        let [outer, inner, values] = storage.spans();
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
    #[doc(alias = "analyze")]
    pub fn analyse<T: Scalar, I: Index>(&self, a: &mut Csr<T, I>) -> Result<()> {
        self.stream().routine("analyse", || {
            if a.nnz() == 0 || a.analysis.as_ref().is_some_and(|analysis| analysis.is_by(self)) {
                return Ok(());
            }
            let offsets = self.stream().clone_dtoh(&a.outer())?;
            let has_long_rows = offsets.windows(2).any(|ends| ends[1].get() - ends[0].get() >= LONG_ROW);
            let analysis = self.analysis(Balanced { descriptor: a.storage.describe()?, has_long_rows });
            let x = self.stream().uninitialised::<T>(a.cols())?;
            let y = self.stream().uninitialised::<T>(a.rows())?;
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
}
