//! rocSPARSE's descriptors of operands. They hold addresses, and keep no buffer alive.

use std::ffi::c_void;

use redroc_sys::rocsparse::{
    self, _rocsparse_dnmat_descr, _rocsparse_dnvec_descr, _rocsparse_spmat_descr, rocsparse_direction,
    rocsparse_index_base, rocsparse_operation, rocsparse_order,
};

use super::format::{Form, Kind};
use super::handle::Owned;
use super::{Index, Scalar, check};
use crate::Result;
use crate::hip::HipView;
use crate::hip::library::{create, unless_faulted};
use crate::matrix::{Layout, Matrix, Order};

pub(super) const FROM_ZERO: rocsparse_index_base = rocsparse_index_base::rocsparse_index_base_zero;
pub(super) const AS_IS: rocsparse_operation = rocsparse_operation::rocsparse_operation_none;
pub(super) const TRANSPOSED: rocsparse_operation = rocsparse_operation::rocsparse_operation_transpose;
pub(super) const ADJOINT: rocsparse_operation = rocsparse_operation::rocsparse_operation_conjugate_transpose;

/// Some of rocSPARSE's kernels find a dense element with 32-bit arithmetic.
const MOST_DENSE: usize = 2_000_000_000;

/// A scalar, as the generic routines take it.
pub(super) fn scalar<T: Scalar>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

/// The descriptor of a sparse matrix. From ROCm 7, ending one waits for the whole GPU.
pub(super) type Descriptor = Owned<_rocsparse_spmat_descr>;

/// Describes a matrix whose outer, inner and value arrays are at these addresses.
pub(super) fn sparse<T: Scalar, I: Index>(form: Form, entries: usize, arrays: [*mut c_void; 3]) -> Result<Descriptor> {
    let [outer, inner, values] = arrays;
    let m = form.rows as i64;
    let n = form.cols as i64;
    let nnz = entries as i64;
    let index = I::INDEX;
    let data = T::DATA;
    // SAFETY: these calls only store their arguments, and write a new descriptor.
    let raw = unsafe {
        match form.kind {
            Kind::Csr => get!(|raw| rocsparse::rocsparse_create_csr_descr(
                raw, m, n, nnz, outer, inner, values, index, index, FROM_ZERO, data
            )),
            Kind::Csc => get!(|raw| rocsparse::rocsparse_create_csc_descr(
                raw, m, n, nnz, outer, inner, values, index, index, FROM_ZERO, data
            )),
            Kind::Coo => get!(|raw| rocsparse::rocsparse_create_coo_descr(
                raw, m, n, nnz, outer, inner, values, index, FROM_ZERO, data
            )),
            Kind::Bsr { size, order } => {
                let by = direction(order);
                let size = size as i64;
                get!(|raw| rocsparse::rocsparse_create_bsr_descr(
                    raw, m, n, nnz, by, size, outer, inner, values, index, index, FROM_ZERO, data
                ))
            }
        }
    }?;
    // SAFETY: nothing else owns or ends it.
    Ok(unsafe { Owned::owned(raw, |raw| unless_faulted(|| rocsparse::rocsparse_destroy_spmat_descr(raw))) })
}

fn direction(order: Order) -> rocsparse_direction {
    match order {
        Order::RowMajor => rocsparse_direction::rocsparse_direction_row,
        Order::ColMajor => rocsparse_direction::rocsparse_direction_column,
    }
}

pub(super) fn vector<T: Scalar>(x: HipView<T>) -> Result<Owned<_rocsparse_dnvec_descr>> {
    // SAFETY: the call only stores its arguments, and writes a new descriptor.
    unsafe {
        create!(
            rocsparse::rocsparse_create_dnvec_descr(x.len() as i64, x.raw(), T::DATA),
            rocsparse_destroy_dnvec_descr
        )
    }
}

/// The rows and columns of a dense argument, if rocSPARSE can take it.
pub(super) fn dense_shape<T: Scalar>(name: &str, a: Matrix<T>) -> Result<(usize, usize)> {
    let layout @ Layout { rows, cols, ld, batch, .. } = a.layout();
    check::single(name, batch)?;
    let (run, runs) = layout.runs();
    let extent = runs.saturating_sub(1).saturating_mul(ld).saturating_add(run).max(runs);
    check::at_most("elements", extent, MOST_DENSE).map_err(|error| error.while_(format_args!("`{name}`")))?;
    Ok((rows, cols))
}

/// Describes a matrix that has passed [`dense_shape`], and is not empty.
pub(super) fn dense<T: Scalar>(a: Matrix<T>) -> Result<Owned<_rocsparse_dnmat_descr>> {
    let layout = a.layout();
    // A single run's leading dimension is unused, and may be anything.
    let ld = if let (run, 1) = layout.runs() { run } else { layout.ld } as i64;
    let m = layout.rows as i64;
    let n = layout.cols as i64;
    let data = a.view.raw();
    let order = match layout.order {
        Order::RowMajor => rocsparse_order::rocsparse_order_row,
        Order::ColMajor => rocsparse_order::rocsparse_order_column,
    };
    // SAFETY: the call only stores its arguments, and writes a new descriptor.
    unsafe {
        create!(rocsparse::rocsparse_create_dnmat_descr(m, n, ld, data, T::DATA, order), rocsparse_destroy_dnmat_descr)
    }
}
