//! One analysed substitution through a triangle, which every solver is made of.

use std::ptr::null_mut;

use redroc_sys::rocsparse::{
    rocsparse_diag_type, rocsparse_fill_mode, rocsparse_handle, rocsparse_operation, rocsparse_spmat_attribute,
    rocsparse_spmat_descr, rocsparse_spsv_alg, rocsparse_spsv_stage as Stage,
};

use super::descriptor::{AS_IS, Descriptor, scalar, vector};
use super::handle::{Analysis, Workspace};
use super::pivots::scaled_alpha;
use super::storage::Storage;
use super::{Diagonal, Fill, Index, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, HipView, HipViewMut};

/// The analysis of one triangle, or of its transpose.
pub(super) struct Sweep<T: Scalar, I: Index> {
    /// A matrix with no rows needs none.
    analysis: Option<(Analysis<Descriptor>, Workspace)>,
    part: (Fill, Diagonal),
    operation: rocsparse_operation,
    /// If the [pivots](super::pivots) are out of range: the matrix divided by two to some power, and that power.
    scaled: Option<(Storage<T, I>, i32)>,
}

impl<T: Scalar, I: Index> Sweep<T, I> {
    /// `a` must be square and in CSR, and store its diagonal unless that counts as ones.
    pub fn new(
        sparse: &RocSparse,
        a: &Storage<T, I>,
        part: (Fill, Diagonal),
        operation: rocsparse_operation,
    ) -> Result<Self> {
        Self::for_values(sparse, a, part, operation, a.values.as_view(), 0)
    }

    /// Like [`new`](Self::new), for when `a` has these values, whose pivots need dividing by two to the `exponent`.
    pub fn for_values(
        sparse: &RocSparse,
        a: &Storage<T, I>,
        part: (Fill, Diagonal),
        operation: rocsparse_operation,
        values: HipView<T>,
        exponent: i32,
    ) -> Result<Self> {
        let scaled =
            if exponent == 0 { None } else { Some((a.with_values(sparse.divided(values, exponent)?), exponent)) };
        let analysis = Self::analyse(sparse, scaled.as_ref().map_or(a, |(scaled, _)| scaled), part, operation)?;
        Ok(Self { analysis, part, operation, scaled })
    }

    pub fn exponent(&self) -> i32 {
        self.scaled.as_ref().map_or(0, |(_, exponent)| *exponent)
    }

    /// The sweep that must replace this one when `a` gets these values. Unscaled values need none.
    pub fn replacement(
        &self,
        sparse: &RocSparse,
        a: &Storage<T, I>,
        values: HipView<T>,
        exponent: i32,
    ) -> Result<Option<Self>> {
        if exponent == 0 && self.scaled.is_none() {
            return Ok(None);
        }
        Self::for_values(sparse, a, self.part, self.operation, values, exponent).map(Some)
    }

    fn analyse(
        sparse: &RocSparse,
        a: &Storage<T, I>,
        (fill, diagonal): (Fill, Diagonal),
        operation: rocsparse_operation,
    ) -> Result<Option<(Analysis<Descriptor>, Workspace)>> {
        let n = a.form.rows;
        if n == 0 {
            return Ok(None);
        }
        let analysis = sparse.analysis(a.describe()?);
        let raw = analysis.state().raw();
        mark_triangle(raw, fill, diagonal)?;

        // The early stages want vectors, but do not touch them.
        let unused = sparse.stream().uninitialised::<T>(n)?;
        let vectors = [unused.as_view(); 2];
        let [outer, inner, values] = a.spans();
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
        Ok(Some((analysis, work)))
    }

    /// `a` must be the matrix that was analysed, and `operation` must transpose if and only if that did.
    pub fn solve(
        &self,
        a: &Storage<T, I>,
        operation: rocsparse_operation,
        alpha: T,
        b: HipView<T>,
        x: HipViewMut<T>,
    ) -> Result<()> {
        check::length("b", b.len(), a.form.rows)?;
        check::length("x", x.len(), a.form.rows)?;
        let Some((analysis, work)) = &self.analysis else { return Ok(()) };
        let (a, alpha) = match &self.scaled {
            Some((scaled, exponent)) => (scaled, scaled_alpha(alpha, *exponent)?),
            None => (a, alpha),
        };
        let raw = analysis.state().raw();
        let x = x.as_view();
        let [outer, inner, values] = a.spans();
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
    let b = vector(b)?;
    let x = vector(x)?;
    let alpha = scalar(&alpha);
    let b = b.raw();
    let x = x.raw();
    let how = rocsparse_spsv_alg::rocsparse_spsv_alg_default;
    // SAFETY: the caller's promise.
    unsafe { call!(rocsparse::rocsparse_spsv(handle, op, alpha, a, b, x, T::DATA, how, stage, bytes, work)) }
}
