//! One sparse triangular solve (SpSV): forward or back substitution, analysed once and then run many times.
//!
//! [`Triangular`](super::Triangular) and both preconditioners are made of [`Substitution`]s. rocSPARSE's analysis finds
//! the order in which rows can be solved. It depends only on the structure, so the owner may change the matrix's values
//! in place, and passes the matrix to each solve.
//!
//! The exception is a matrix whose [pivots](super::pivots) are out of the range that rocSPARSE can divide by. The
//! substitution then analyses and solves a copy that is divided by a power of two, and must be replaced when the values
//! change.

use std::ffi::c_void;
use std::ptr::null_mut;

use redroc_sys::rocsparse::{
    rocsparse_diag_type, rocsparse_fill_mode, rocsparse_handle, rocsparse_operation, rocsparse_spmat_attribute,
    rocsparse_spmat_descr, rocsparse_spsv_alg, rocsparse_spsv_stage as Stage,
};

use super::descriptor::{NO_TRANSPOSE, SparseDescriptor, describe_vector, scalar_ptr};
use super::handle::{Analysis, Workspace};
use super::pivots::scaled_alpha;
use super::storage::Storage;
use super::{Diagonal, Fill, Index, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::{DevicePtr, HipView, HipViewMut};

/// The part of a square matrix that a solve reads.
#[derive(Clone, Copy)]
pub(super) struct Triangle {
    pub fill: Fill,
    pub diagonal: Diagonal,
}

/// The analysis of one triangle, or of its transpose.
pub(super) struct Substitution<T: Scalar, I: Index> {
    /// `None` for a matrix with no rows.
    analysed: Option<AnalysedTriangle>,
    triangle: Triangle,
    operation: rocsparse_operation,
    /// What is solved in the matrix's place, if its pivots are out of range.
    scaled: Option<ScaledCopy<T, I>>,
}

/// A descriptor after rocSPARSE's analysis, and the workspace that every solve with it must get.
struct AnalysedTriangle {
    analysis: Analysis<SparseDescriptor>,
    workspace: Workspace,
}

/// A matrix divided by 2^`exponent`.
struct ScaledCopy<T: Scalar, I: Index> {
    matrix: Storage<T, I>,
    exponent: i32,
}

impl<T: Scalar, I: Index> Substitution<T, I> {
    /// Analyses a triangle of `a`, without scaling. `a` must be square and in CSR, and must store its diagonal unless
    /// that counts as ones.
    pub fn new(
        sparse: &RocSparse,
        a: &Storage<T, I>,
        triangle: Triangle,
        operation: rocsparse_operation,
    ) -> Result<Self> {
        let scale_exponent = 0;
        Self::with_scale(sparse, a, triangle, operation, a.values.as_view(), scale_exponent)
    }

    /// Like [`new`](Self::new), for when `a` has or will get these `values`, which need dividing by 2^`scale_exponent`.
    pub fn with_scale(
        sparse: &RocSparse,
        a: &Storage<T, I>,
        triangle: Triangle,
        operation: rocsparse_operation,
        values: HipView<T>,
        scale_exponent: i32,
    ) -> Result<Self> {
        let scaled = if scale_exponent == 0 {
            None
        } else {
            let matrix = a.with_values(sparse.scaled_copy(values, scale_exponent)?);
            Some(ScaledCopy { matrix, exponent: scale_exponent })
        };

        let matrix = scaled.as_ref().map_or(a, |scaled| &scaled.matrix);
        let has_rows = matrix.geometry.rows > 0;
        let analysed = if has_rows { Some(analyse(sparse, matrix, triangle, operation)?) } else { None };
        Ok(Self { analysed, triangle, operation, scaled })
    }

    /// The power of two that the matrix is divided by, which is 0 if it is not scaled.
    pub fn scale_exponent(&self) -> i32 {
        self.scaled.as_ref().map_or(0, |scaled| scaled.exponent)
    }

    /// The substitution that must replace this one when `a` gets these `values`. None is needed if neither the old
    /// values nor the new ones are scaled.
    pub fn replacement_for(
        &self,
        sparse: &RocSparse,
        a: &Storage<T, I>,
        values: HipView<T>,
        scale_exponent: i32,
    ) -> Result<Option<Self>> {
        if scale_exponent == 0 && self.scaled.is_none() {
            return Ok(None);
        }
        Self::with_scale(sparse, a, self.triangle, self.operation, values, scale_exponent).map(Some)
    }

    /// Solves `operation(a) * x = alpha * b`.
    ///
    /// `a` must be the matrix that was analysed. `operation` must transpose if and only if the analysis did; it may
    /// differ in whether it conjugates.
    pub fn solve(
        &self,
        a: &Storage<T, I>,
        operation: rocsparse_operation,
        alpha: T,
        b: HipView<T>,
        x: HipViewMut<T>,
    ) -> Result<()> {
        check::length("b", b.len(), a.geometry.rows)?;
        check::length("x", x.len(), a.geometry.rows)?;
        let Some(AnalysedTriangle { analysis, workspace }) = &self.analysed else { return Ok(()) };

        let (a, alpha) = match &self.scaled {
            Some(scaled) => (&scaled.matrix, scaled_alpha(alpha, scaled.exponent)?),
            None => (a, alpha),
        };
        let x = x.as_view();
        let spsv = Spsv { operation, alpha, a: analysis.descriptors().raw(), b, x };

        let [outer, inner, values] = a.spans();
        // `submit` locks the stream, and orders the call after the earlier work on these buffers.
        // SAFETY: `a` is valid, the vectors' lengths fit it, and the workspace is the one that it was analysed with.
        analysis.submit(&[outer, inner, values, b.span(), x.span(), workspace.span()], |handle| unsafe {
            spsv.run_stage(handle, Stage::rocsparse_spsv_stage_compute, &mut workspace.len(), workspace.raw())
        })
    }
}

/// Runs rocSPARSE's analysis of a triangle of `a`, which must have rows.
fn analyse<T: Scalar, I: Index>(
    sparse: &RocSparse,
    a: &Storage<T, I>,
    triangle: Triangle,
    operation: rocsparse_operation,
) -> Result<AnalysedTriangle> {
    // rocSPARSE keeps the analysis inside the descriptor, so this solve gets a descriptor of its own. Binding it to the
    // handle means that it is destroyed only after the work that uses it is done.
    let analysis = sparse.bind_analysis(a.new_descriptor()?);
    let descriptor = analysis.descriptors().raw();
    set_triangle(descriptor, triangle)?;

    // The first two stages take vectors, but do not touch them.
    let rows = a.geometry.rows;
    let unused = sparse.stream().uninitialised::<T>(rows)?;
    let spsv = Spsv { operation, alpha: T::UNITY, a: descriptor, b: unused.as_view(), x: unused.as_view() };

    let workspace = sparse.allocate_workspace(&a.spans(), |handle, bytes| {
        // SAFETY: `a` is valid, and the vectors' lengths fit it.
        unsafe { spsv.run_stage(handle, Stage::rocsparse_spsv_stage_buffer_size, bytes, null_mut()) }?;
        if operation != NO_TRANSPOSE {
            *bytes += uncounted_workspace_bytes(rows);
        }
        Ok(())
    })?;

    let [outer, inner, values] = a.spans();
    // SAFETY: as above, and the workspace has at least the size asked for.
    analysis.submit(&[outer, inner, values, workspace.span()], |handle| unsafe {
        spsv.run_stage(handle, Stage::rocsparse_spsv_stage_preprocess, &mut workspace.len(), workspace.raw())
    })?;
    Ok(AnalysedTriangle { analysis, workspace })
}

/// A transposed solve keeps a flag for each row and a copy of the values in its workspace, but the size that rocSPARSE
/// reports leaves the flags out. This is the room for the flags: an `i32` for each row, and a fixed margin of 512
/// bytes.
fn uncounted_workspace_bytes(rows: usize) -> usize {
    const SPARE_BYTES: usize = 512;
    rows * size_of::<i32>() + SPARE_BYTES
}

/// Tells the descriptor of `a` which triangle to read, and whether its diagonal counts as ones.
fn set_triangle(a: rocsparse_spmat_descr, triangle: Triangle) -> Result<()> {
    let fill = match triangle.fill {
        Fill::Lower => rocsparse_fill_mode::rocsparse_fill_mode_lower,
        Fill::Upper => rocsparse_fill_mode::rocsparse_fill_mode_upper,
    };
    let diagonal = match triangle.diagonal {
        Diagonal::NonUnit => rocsparse_diag_type::rocsparse_diag_type_non_unit,
        Diagonal::Unit => rocsparse_diag_type::rocsparse_diag_type_unit,
    };

    // Each `.0` is the integer inside one of rocSPARSE's enums.
    let attributes = [
        (rocsparse_spmat_attribute::rocsparse_spmat_fill_mode, fill.0),
        (rocsparse_spmat_attribute::rocsparse_spmat_diag_type, diagonal.0),
    ];
    for (attribute, value) in attributes {
        let data = (&raw const value).cast();
        // SAFETY: the descriptor is live, and the value has its attribute's type and size.
        unsafe { call!(rocsparse::rocsparse_spmat_set_attribute(a, attribute, data, size_of_val(&value))) }?;
    }
    Ok(())
}

/// The arguments that the stages of solving `operation(a) * x = alpha * b` share.
struct Spsv<'a, T> {
    operation: rocsparse_operation,
    alpha: T,
    a: rocsparse_spmat_descr,
    b: HipView<'a, T>,
    x: HipView<'a, T>,
}

impl<T: Scalar> Spsv<'_, T> {
    /// # Safety
    ///
    /// `a` must be live and fit the vectors, and `workspace` must be what the first stage asked for.
    unsafe fn run_stage(
        &self,
        handle: rocsparse_handle,
        stage: Stage,
        bytes: &mut usize,
        workspace: *mut c_void,
    ) -> Result<()> {
        let b = describe_vector(self.b)?;
        let x = describe_vector(self.x)?;
        // SAFETY: the caller's promise.
        unsafe {
            call!(rocsparse::rocsparse_spsv(
                handle,
                self.operation,
                scalar_ptr(&self.alpha),
                self.a,
                b.raw(),
                x.raw(),
                T::DATA,
                rocsparse_spsv_alg::rocsparse_spsv_alg_default,
                stage,
                bytes,
                workspace
            ))
        }
    }
}
