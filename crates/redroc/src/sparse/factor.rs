//! What the two sparse preconditioners, [ILU0](super::lu) and [IC0](super::cholesky), share.
//!
//! A [`Factoriser`] runs rocSPARSE's incomplete factorisations, which overwrite a matrix's values with its factors.
//! They have *no fill-in*: the factors get no entries beyond the matrix's own. Unlike the generic routines, they have
//! one function for each value type, and take only 32-bit indices. [`FactorSolver`] then applies the preconditioner,
//! with one triangular solve for each factor.

use redroc_sys::rocsparse::{
    _rocsparse_mat_descr, _rocsparse_mat_info, rocsparse_analysis_policy, rocsparse_datatype, rocsparse_operation,
    rocsparse_solve_policy,
};

use super::descriptor::NO_TRANSPOSE;
use super::handle::{Analysis, Owned, Workspace};
use super::storage::Storage;
use super::substitution::Substitution;
use super::{Csr, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::library::create;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

const SOLVE_POLICY: rocsparse_solve_policy = rocsparse_solve_policy::rocsparse_solve_policy_auto;
/// Has rocSPARSE analyse afresh, and reuse no earlier analysis.
const ANALYSIS_POLICY: rocsparse_analysis_policy = rocsparse_analysis_policy::rocsparse_analysis_policy_force;

/// One of rocSPARSE's incomplete factorisations with no fill-in.
#[derive(Clone, Copy)]
pub(super) enum Method {
    Ilu0,
    Ic0,
}

/// `dispatch!(method, [ILU0's functions], [IC0's functions], (arguments))` calls the function for `method` and for the
/// type `T` that is in scope. Each list has the functions for `f32`, `f64`, `Complex32` and `Complex64`, in that order.
macro_rules! dispatch {
    ($method:expr, $ilu0:tt, $ic0:tt, $arguments:tt) => {
        match $method {
            Method::Ilu0 => dispatch!($ilu0 $arguments),
            Method::Ic0 => dispatch!($ic0 $arguments),
        }
    };
    ([$s:ident, $d:ident, $c:ident, $z:ident] $arguments:tt) => {
        match T::DATA {
            rocsparse_datatype::rocsparse_datatype_f32_r => call!(rocsparse::$s $arguments),
            rocsparse_datatype::rocsparse_datatype_f64_r => call!(rocsparse::$d $arguments),
            rocsparse_datatype::rocsparse_datatype_f32_c => call!(rocsparse::$c $arguments),
            _ => call!(rocsparse::$z $arguments),
        }
    };
}

/// The two objects that each of the factorisations' functions takes.
struct Descriptors {
    /// Where rocSPARSE keeps the analysis.
    info: Owned<_rocsparse_mat_info>,
    /// The matrix's properties, which are left at their defaults: a general matrix, indexed from 0.
    properties: Owned<_rocsparse_mat_descr>,
}

/// The descriptors after rocSPARSE's analysis, and the workspace that every factorisation with these descriptors must
/// get.
struct AnalysedStructure {
    analysis: Analysis<Descriptors>,
    workspace: Workspace,
}

/// A CSR matrix as the separate arguments that the factorisations' functions take.
struct RawCsr<T> {
    rows: i32,
    nnz: i32,
    offsets: *const i32,
    cols: *const i32,
    values: *mut T,
}

impl<T: Scalar> RawCsr<T> {
    fn of(a: &Storage<T, i32>) -> Self {
        // The sizes fit, since a matrix's limits are below `i32::MAX`.
        Self {
            rows: a.geometry.rows as i32,
            nnz: a.entry_count() as i32,
            offsets: a.outer.as_view().raw::<i32>(),
            cols: a.inner.as_view().raw::<i32>(),
            values: a.values.as_view().raw(),
        }
    }
}

/// A structure that is analysed for a factorisation, with room for values to factorise in place.
pub(super) struct Factoriser<T: Scalar> {
    method: Method,
    /// `None` for a matrix with no rows.
    analysed: Option<AnalysedStructure>,
    /// The owner writes a matrix's values here, and [`run`](Self::run) turns them into the factors. A factorisation
    /// that fails therefore leaves the factors that are in use alone.
    pub scratch: Storage<T, i32>,
}

impl<T: Scalar> Factoriser<T> {
    /// Analyses the structure of `scratch`, which must be square and in CSR, and must store its diagonal.
    pub fn new(sparse: &RocSparse, method: Method, scratch: Storage<T, i32>) -> Result<Self> {
        let has_rows = scratch.geometry.rows > 0;
        let analysed = if has_rows { Some(Self::analyse(sparse, method, &scratch)?) } else { None };
        Ok(Self { method, analysed, scratch })
    }

    fn analyse(sparse: &RocSparse, method: Method, a: &Storage<T, i32>) -> Result<AnalysedStructure> {
        // `create!` pairs a constructor with the destructor that runs on drop. `unless_faulted` skips it after a fault.
        // SAFETY: each call writes a new descriptor, which nothing else owns or destroys.
        let descriptors = unsafe {
            Descriptors {
                info: create!(rocsparse::rocsparse_create_mat_info(), rocsparse_destroy_mat_info unless_faulted)?,
                properties: create!(rocsparse::rocsparse_create_mat_descr(), rocsparse_destroy_mat_descr)?,
            }
        };
        let info = descriptors.info.raw();
        let properties = descriptors.properties.raw();
        // Ties the descriptors to this handle, so that they are destroyed only after the work that uses them is done.
        let analysis = sparse.bind_analysis(descriptors);
        let RawCsr { rows, nnz, offsets, cols, values } = RawCsr::of(a);

        // SAFETY: the matrix is valid, and the last argument is the result's place.
        let workspace = sparse.allocate_workspace(&a.spans(), |handle, bytes| unsafe {
            dispatch!(
                method,
                [
                    rocsparse_scsrilu0_buffer_size,
                    rocsparse_dcsrilu0_buffer_size,
                    rocsparse_ccsrilu0_buffer_size,
                    rocsparse_zcsrilu0_buffer_size
                ],
                [
                    rocsparse_scsric0_buffer_size,
                    rocsparse_dcsric0_buffer_size,
                    rocsparse_ccsric0_buffer_size,
                    rocsparse_zcsric0_buffer_size
                ],
                (handle, rows, nnz, properties, values.cast(), offsets, cols, info, bytes)
            )
        })?;

        // `submit` locks the stream, and orders its call after the earlier work on these buffers.
        let buffers = [&a.spans()[..], &[workspace.span()]].concat();
        let work = workspace.raw();
        // SAFETY: the matrix is valid, and the workspace has the size asked for.
        analysis.submit(&buffers, |handle| unsafe {
            dispatch!(
                method,
                [
                    rocsparse_scsrilu0_analysis,
                    rocsparse_dcsrilu0_analysis,
                    rocsparse_ccsrilu0_analysis,
                    rocsparse_zcsrilu0_analysis
                ],
                [
                    rocsparse_scsric0_analysis,
                    rocsparse_dcsric0_analysis,
                    rocsparse_ccsric0_analysis,
                    rocsparse_zcsric0_analysis
                ],
                (
                    handle,
                    rows,
                    nnz,
                    properties,
                    values.cast(),
                    offsets,
                    cols,
                    info,
                    ANALYSIS_POLICY,
                    SOLVE_POLICY,
                    work
                )
            )
        })?;
        Ok(AnalysedStructure { analysis, workspace })
    }

    /// Replaces the values of `scratch` by their factors, and returns the factors. The caller must check the pivots.
    pub fn run(&mut self) -> Result<&HipSlice<T>> {
        let Some(AnalysedStructure { analysis, workspace }) = &self.analysed else { return Ok(&self.scratch.values) };
        let info = analysis.descriptors().info.raw();
        let properties = analysis.descriptors().properties.raw();
        let RawCsr { rows, nnz, offsets, cols, values } = RawCsr::of(&self.scratch);

        let buffers = [&self.scratch.spans()[..], &[workspace.span()]].concat();
        // SAFETY: this is the matrix that was analysed, with the same workspace.
        analysis.submit(&buffers, |handle| unsafe {
            dispatch!(
                self.method,
                [rocsparse_scsrilu0, rocsparse_dcsrilu0, rocsparse_ccsrilu0, rocsparse_zcsrilu0],
                [rocsparse_scsric0, rocsparse_dcsric0, rocsparse_ccsric0, rocsparse_zcsric0],
                (handle, rows, nnz, properties, values.cast(), offsets, cols, info, SOLVE_POLICY, workspace.raw())
            )
        })?;
        Ok(&self.scratch.values)
    }
}

/// The two triangular solves that apply a preconditioner. Both are analysed on the matrix that holds its factors.
pub(super) struct FactorSolver<T: Scalar> {
    /// With the lower factor.
    pub forward: Substitution<T, i32>,
    /// With the upper factor.
    pub backward: Substitution<T, i32>,
    /// What gives the upper factor from the stored triangle: nothing in ILU0, and the conjugate transpose in IC0.
    pub backward_operation: rocsparse_operation,
}

impl<T: Scalar> FactorSolver<T> {
    /// Solves `lower * upper * x = b`. `factors` must be the matrix that both solves were analysed on.
    pub fn solve(
        &self,
        sparse: &RocSparse,
        factors: &Csr<T>,
        b: &impl DevicePtr<T>,
        x: &mut impl DevicePtrMut<T>,
    ) -> Result<()> {
        sparse.stream().routine("solve", || {
            check::length("x", x.as_view().len(), factors.rows())?;
            let mut upper_times_x = sparse.stream().uninitialised(factors.rows())?;

            let factors = &factors.storage;
            // First `lower * upper_times_x = b`, then `upper * x = upper_times_x`. `T::UNITY` is an `alpha` of 1.
            self.forward.solve(factors, NO_TRANSPOSE, T::UNITY, b.as_view(), upper_times_x.as_view_mut())?;
            self.backward.solve(factors, self.backward_operation, T::UNITY, upper_times_x.as_view(), x.as_view_mut())
        })
    }
}
