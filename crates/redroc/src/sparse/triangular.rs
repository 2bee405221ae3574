//! Triangular solves.

use std::fmt;
use std::ptr::null_mut;
use std::sync::OnceLock;

use redroc_sys::rocsparse::{
    rocsparse_diag_type, rocsparse_fill_mode, rocsparse_handle, rocsparse_operation, rocsparse_spmat_attribute,
    rocsparse_spmat_descr, rocsparse_spsv_alg, rocsparse_spsv_stage as Stage,
};

use super::descriptor::{ADJOINT, AS_IS, Descriptor, FROM_ZERO, TRANSPOSED, scalar, vector};
use super::handle::{Analysis, Workspace};
use super::storage::Storage;
use super::{Csr, Diagonal, Fill, Index, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::library::create;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipView, HipViewMut};

/// One triangle of a square matrix, analysed once for any number of solves. From
/// [`RocSparse::triangular`].
pub struct Triangular<T: Scalar, I: Index = i32> {
    sparse: RocSparse,
    plain: Sweep,
    /// Analysed when first needed.
    transposed: OnceLock<Sweep>,
    part: (Fill, Diagonal),
    /// Where the diagonal's values are, unless they count as ones.
    pivots: Option<HipSlice<I>>,
    matrix: Csr<T, I>,
}

impl RocSparse {
    /// Analyses one triangle of `a` for solves on this stream. Entries in the other are ignored. It waits.
    ///
    /// Unless the diagonal is [`Diagonal::Unit`], it fails with
    /// [`ErrorKind::Singular`](crate::ErrorKind::Singular) if an entry there is missing or zero.
    pub fn triangular<T: Scalar, I: Index>(
        &self,
        a: Csr<T, I>,
        fill: Fill,
        diagonal: Diagonal,
    ) -> Result<Triangular<T, I>> {
        self.stream().routine("triangular", || {
            check::square("`a`", a.storage.form.shape())?;
            let pivots = match diagonal {
                Diagonal::Unit => None,
                Diagonal::NonUnit => Some(self.stream().clone_htod(&a.storage.pattern(self.stream())?.diagonal()?)?),
            };
            pivots.iter().try_for_each(|pivots| self.check_pivots(a.values(), pivots))?;
            let plain = Sweep::new(self, &a.storage, (fill, diagonal), AS_IS)?;
            let (sparse, part) = (self.clone(), (fill, diagonal));
            Ok(Triangular { sparse, plain, transposed: OnceLock::new(), part, pivots, matrix: a })
        })
    }

    /// rocSPARSE's solver takes a zero pivot for a one, and its record of one is never cleared.
    pub(super) fn check_pivots<T: Scalar, I: Index>(&self, values: HipView<T>, positions: &HipSlice<I>) -> Result<()> {
        let mut pivots = self.stream().uninitialised(positions.len())?;
        self.gather(values, positions, pivots.as_view_mut())?;
        let zero = self.stream().clone_dtoh(&pivots)?.iter().position(|&pivot| pivot == T::zeroed());
        zero.map_or(Ok(()), |row| Err(check::bad_pivot(row, "zero")))
    }

    /// `picked[i] = values[positions[i]]`. The positions must be distinct, and within `values`.
    pub(super) fn gather<T: Scalar, I: Index>(
        &self,
        values: HipView<T>,
        positions: &HipSlice<I>,
        picked: HipViewMut<T>,
    ) -> Result<()> {
        let (positions, picked) = (positions.as_view(), picked.as_view());
        check::length("picked", picked.len(), positions.len())?;
        if positions.is_empty() {
            return Ok(());
        }
        let (source, len, count) = (vector(values)?, values.len() as i64, positions.len() as i64);
        let (at, into, index, data) = (positions.raw(), picked.raw(), I::INDEX, T::DATA);
        // SAFETY: the call only stores its arguments, and writes a new descriptor, which nothing else ends.
        let target = unsafe {
            create!(
                rocsparse::rocsparse_create_spvec_descr(len, count, at, into, index, FROM_ZERO, data),
                rocsparse_destroy_spvec_descr
            )
        }?;
        // SAFETY: the positions came from the structure that `values` belong to, and there is room for each.
        self.run(&[values.span(), positions.span(), picked.span()], |handle| unsafe {
            call!(rocsparse::rocsparse_gather(handle, source.raw(), target.raw()))
        })
    }
}

impl<T: Scalar, I: Index> Triangular<T, I> {
    /// Solves `a * x = alpha * b`.
    pub fn solve(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        self.sparse
            .stream()
            .routine("solve", || self.plain.solve(&self.matrix.storage, AS_IS, alpha, b.as_view(), x.as_view_mut()))
    }

    /// Like [`solve`](Self::solve), with the transpose. The first such call analyses it, and waits.
    pub fn solve_t(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        let a = &self.matrix.storage;
        self.sparse
            .stream()
            .routine("solve_t", || self.transposed()?.solve(a, TRANSPOSED, alpha, b.as_view(), x.as_view_mut()))
    }

    /// Like [`solve_t`](Self::solve_t), with the conjugate transpose. The two share an analysis.
    pub fn solve_h(&self, alpha: T, b: &impl DevicePtr<T>, x: &mut impl DevicePtrMut<T>) -> Result<()> {
        let a = &self.matrix.storage;
        self.sparse
            .stream()
            .routine("solve_h", || self.transposed()?.solve(a, ADJOINT, alpha, b.as_view(), x.as_view_mut()))
    }

    fn transposed(&self) -> Result<&Sweep> {
        if let Some(sweep) = self.transposed.get() {
            return Ok(sweep);
        }
        let sweep = Sweep::new(&self.sparse, &self.matrix.storage, self.part, TRANSPOSED)?;
        Ok(self.transposed.get_or_init(|| sweep))
    }

    /// Copies in new values, and keeps the analyses. It waits, and after a zero pivot keeps the old values.
    pub fn set_values(&mut self, values: &impl DevicePtr<T>) -> Result<()> {
        self.sparse.stream().clone().routine("set_values", || {
            check::length("values", values.as_view().len(), self.matrix.nnz())?;
            self.pivots.iter().try_for_each(|pivots| self.sparse.check_pivots(values.as_view(), pivots))?;
            self.sparse.stream().memcpy_dtod(values, &mut self.matrix.values_mut())
        })
    }

    /// The whole matrix.
    pub fn matrix(&self) -> &Csr<T, I> {
        &self.matrix
    }

    /// Gives the matrix back, and ends the analyses.
    pub fn into_matrix(self) -> Csr<T, I> {
        self.matrix
    }
}

impl<T: Scalar, I: Index> fmt::Debug for Triangular<T, I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Triangular").field(&self.matrix).field(&self.part.0).field(&self.part.1).finish()
    }
}

/// The analysis of one triangle, or of its transpose. A matrix with no rows needs none.
pub(super) struct Sweep(Option<(Analysis<Descriptor>, Workspace)>);

impl Sweep {
    /// `a` must be square and in CSR, and store its diagonal unless that counts as ones.
    pub fn new<T: Scalar, I: Index>(
        sparse: &RocSparse,
        a: &Storage<T, I>,
        (fill, diagonal): (Fill, Diagonal),
        operation: rocsparse_operation,
    ) -> Result<Self> {
        let n = a.form.rows;
        if n == 0 {
            return Ok(Self(None));
        }
        let analysis = sparse.analysis(a.describe()?);
        let raw = analysis.state().raw();
        mark_triangle(raw, fill, diagonal)?;

        // The early stages want vectors, but do not touch them.
        let unused = sparse.stream().uninitialised::<T>(n)?;
        let (vectors, [outer, inner, values]) = ([unused.as_view(); 2], a.spans());
        // SAFETY: `a` is valid, the lengths fit it, and the workspace is as asked.
        let stage = |handle, stage, bytes: &mut usize, work| unsafe {
            spsv(handle, operation, T::UNITY, raw, vectors, stage, bytes, work)
        };
        let work = sparse.workspace(&a.spans(), |handle, bytes| {
            stage(handle, Stage::rocsparse_spsv_stage_buffer_size, bytes, null_mut())?;
            if operation != AS_IS {
                // Such a solve keeps a flag for each row and a copy of the values there, but the size
                // that rocSPARSE gives leaves the flags out.
                *bytes += 4 * n + 512;
            }
            Ok(())
        })?;
        analysis.run(&[outer, inner, values, work.span()], |handle| {
            stage(handle, Stage::rocsparse_spsv_stage_preprocess, &mut work.len(), work.raw())
        })?;
        Ok(Self(Some((analysis, work))))
    }

    /// `a` must be the matrix that was analysed, and `operation` must transpose if and only if that did.
    pub fn solve<T: Scalar, I: Index>(
        &self,
        a: &Storage<T, I>,
        operation: rocsparse_operation,
        alpha: T,
        b: HipView<T>,
        x: HipViewMut<T>,
    ) -> Result<()> {
        check::length("b", b.len(), a.form.rows)?;
        check::length("x", x.len(), a.form.rows)?;
        let Some((analysis, work)) = &self.0 else { return Ok(()) };
        let (raw, x, [outer, inner, values]) = (analysis.state().raw(), x.as_view(), a.spans());
        // SAFETY: `a` is valid, the lengths fit it, and the workspace is the one that it was analysed with.
        analysis.run(&[outer, inner, values, b.span(), x.span(), work.span()], |handle| unsafe {
            spsv(
                handle,
                operation,
                alpha,
                raw,
                [b, x],
                Stage::rocsparse_spsv_stage_compute,
                &mut work.len(),
                work.raw(),
            )
        })
    }
}

fn mark_triangle(a: rocsparse_spmat_descr, fill: Fill, diagonal: Diagonal) -> Result<()> {
    let fill = match fill {
        Fill::Lower => rocsparse_fill_mode::rocsparse_fill_mode_lower,
        Fill::Upper => rocsparse_fill_mode::rocsparse_fill_mode_upper,
    };
    let diagonal = match diagonal {
        Diagonal::NonUnit => rocsparse_diag_type::rocsparse_diag_type_non_unit,
        Diagonal::Unit => rocsparse_diag_type::rocsparse_diag_type_unit,
    };
    let attributes = [
        (rocsparse_spmat_attribute::rocsparse_spmat_fill_mode, fill.0),
        (rocsparse_spmat_attribute::rocsparse_spmat_diag_type, diagonal.0),
    ];
    // SAFETY: the descriptor is live, and each value has its attribute's type and size.
    attributes.into_iter().try_for_each(|(name, value)| unsafe {
        call!(rocsparse::rocsparse_spmat_set_attribute(a, name, (&raw const value).cast(), size_of_val(&value)))
    })
}

/// # Safety
///
/// `a` must be live and fit the vectors, and `work` must be what the first stage asked for.
#[allow(clippy::too_many_arguments, reason = "this is rocSPARSE's own signature")]
unsafe fn spsv<T: Scalar>(
    handle: rocsparse_handle,
    op: rocsparse_operation,
    alpha: T,
    a: rocsparse_spmat_descr,
    [b, x]: [HipView<T>; 2],
    stage: Stage,
    bytes: &mut usize,
    work: *mut std::ffi::c_void,
) -> Result<()> {
    let (b, x, alpha) = (vector(b)?, vector(x)?, scalar(&alpha));
    let (b, x, how) = (b.raw(), x.raw(), rocsparse_spsv_alg::rocsparse_spsv_alg_default);
    // SAFETY: the caller's promise.
    unsafe { call!(rocsparse::rocsparse_spsv(handle, op, alpha, a, b, x, T::DATA, how, stage, bytes, work)) }
}
