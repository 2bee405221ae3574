//! rocSPARSE's incomplete factorisations, which have one function for each type and only 32-bit indices.

use redroc_sys::rocsparse::{
    _rocsparse_mat_descr, _rocsparse_mat_info, rocsparse_analysis_policy, rocsparse_datatype, rocsparse_operation,
    rocsparse_solve_policy,
};

use super::descriptor::AS_IS;
use super::handle::{Analysis, Owned, Workspace};
use super::storage::Storage;
use super::sweep::Sweep;
use super::{Csr, RocSparse, Scalar, check};
use crate::Result;
use crate::hip::library::create;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

const AUTO: rocsparse_solve_policy = rocsparse_solve_policy::rocsparse_solve_policy_auto;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Ilu0,
    Ic0,
}

/// Calls a method's function for `T`. Each list has the s, d, c and z functions.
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

type Descriptors = (Owned<_rocsparse_mat_info>, Owned<_rocsparse_mat_descr>);

/// A structure that is analysed for a factorisation, and values to factorise in place.
pub(super) struct Factoriser<T: Scalar> {
    method: Method,
    /// A matrix with no rows needs none.
    analysis: Option<(Analysis<Descriptors>, Workspace)>,
    pub scratch: Storage<T, i32>,
}

impl<T: Scalar> Factoriser<T> {
    /// `scratch` must be square and in CSR, and store its diagonal.
    pub fn new(sparse: &RocSparse, method: Method, scratch: Storage<T, i32>) -> Result<Self> {
        if scratch.form.rows == 0 {
            return Ok(Self { method, analysis: None, scratch });
        }
        // SAFETY: each call writes a new descriptor, which nothing else owns or ends.
        let analysis = sparse.analysis(unsafe {
            let info = create!(rocsparse::rocsparse_create_mat_info(), rocsparse_destroy_mat_info unless_faulted)?;
            (info, create!(rocsparse::rocsparse_create_mat_descr(), rocsparse_destroy_mat_descr)?)
        });
        let info = analysis.state().0.raw();
        let kind = analysis.state().1.raw();
        let (n, nnz, offsets, cols, values) = arguments(&scratch);

        // SAFETY: the matrix is valid, and the last argument is the result's place.
        let work = sparse.workspace(&scratch.spans(), |handle, bytes| unsafe {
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
                (handle, n, nnz, kind, values.cast(), offsets, cols, info, bytes)
            )
        })?;
        let afresh = rocsparse_analysis_policy::rocsparse_analysis_policy_force;
        // SAFETY: the matrix is valid, and the workspace is as asked.
        analysis.run(&[&scratch.spans()[..], &[work.span()]].concat(), |handle| unsafe {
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
                (handle, n, nnz, kind, values.cast(), offsets, cols, info, afresh, AUTO, work.raw())
            )
        })?;
        Ok(Self { method, analysis: Some((analysis, work)), scratch })
    }

    /// Replaces the scratch values by their factors. The caller must check the pivots.
    pub fn run(&mut self) -> Result<&HipSlice<T>> {
        let Some((analysis, work)) = &self.analysis else { return Ok(&self.scratch.values) };
        let info = analysis.state().0.raw();
        let kind = analysis.state().1.raw();
        let (n, nnz, offsets, cols, values) = arguments(&self.scratch);
        // SAFETY: this is the matrix that was analysed, with the same workspace.
        analysis.run(&[&self.scratch.spans()[..], &[work.span()]].concat(), |handle| unsafe {
            dispatch!(
                self.method,
                [rocsparse_scsrilu0, rocsparse_dcsrilu0, rocsparse_ccsrilu0, rocsparse_zcsrilu0],
                [rocsparse_scsric0, rocsparse_dcsric0, rocsparse_ccsric0, rocsparse_zcsric0],
                (handle, n, nnz, kind, values.cast(), offsets, cols, info, AUTO, work.raw())
            )
        })?;
        Ok(&self.scratch.values)
    }
}

/// The sizes fit, since a matrix's limits are below `i32::MAX`.
fn arguments<T: Scalar>(a: &Storage<T, i32>) -> (i32, i32, *const i32, *const i32, *mut T) {
    let offsets = a.outer.as_view().raw::<i32>();
    let cols = a.inner.as_view().raw::<i32>();
    (a.form.rows as i32, a.entries() as i32, offsets, cols, a.values.as_view().raw())
}

/// Solves with the lower factor in `a`, and then with the upper one.
pub(super) fn solve_twice<T: Scalar>(
    sparse: &RocSparse,
    [forward, backward]: &[Sweep<T, i32>; 2],
    backward_operation: rocsparse_operation,
    a: &Csr<T>,
    b: &impl DevicePtr<T>,
    x: &mut impl DevicePtrMut<T>,
) -> Result<()> {
    sparse.stream().routine("solve", || {
        check::length("x", x.as_view().len(), a.rows())?;
        let mut between = sparse.stream().uninitialised(a.rows())?;
        forward.solve(&a.storage, AS_IS, T::UNITY, b.as_view(), between.as_view_mut())?;
        backward.solve(&a.storage, backward_operation, T::UNITY, between.as_view(), x.as_view_mut())
    })
}
