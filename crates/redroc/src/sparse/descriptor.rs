//! The descriptors through which rocSPARSE's generic routines take sparse matrices, dense matrices and vectors.
//!
//! A descriptor holds sizes, types and device addresses. It keeps no buffer alive, so whoever makes one must keep the
//! buffers borrowed for as long as the descriptor is used.

use std::ffi::c_void;

use redroc_sys::rocsparse::{
    self, _rocsparse_dnmat_descr, _rocsparse_dnvec_descr, _rocsparse_spmat_descr, rocsparse_direction,
    rocsparse_index_base, rocsparse_operation, rocsparse_order,
};

use super::geometry::{FormatKind, Geometry};
use super::handle::Owned;
use super::{Index, Scalar, check};
use crate::Result;
use crate::hip::HipView;
use crate::hip::library::{create, unless_faulted};
use crate::matrix::{Layout, Matrix, Order};

pub(super) const ZERO_BASED: rocsparse_index_base = rocsparse_index_base::rocsparse_index_base_zero;
pub(super) const NO_TRANSPOSE: rocsparse_operation = rocsparse_operation::rocsparse_operation_none;
pub(super) const TRANSPOSE: rocsparse_operation = rocsparse_operation::rocsparse_operation_transpose;
pub(super) const CONJUGATE_TRANSPOSE: rocsparse_operation =
    rocsparse_operation::rocsparse_operation_conjugate_transpose;

/// The most elements that a dense matrix may span, since some of rocSPARSE's kernels find an element in 32 bits. It is
/// a round number below 2³¹.
const MAX_DENSE_EXTENT: usize = 2_000_000_000;

/// A factor such as `alpha`, as the untyped host pointer that the generic routines take.
pub(super) fn scalar_ptr<T: Scalar>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

/// The descriptor of a sparse matrix. From ROCm 7, destroying one waits for the whole GPU.
pub(super) type SparseDescriptor = Owned<_rocsparse_spmat_descr>;
/// The descriptor of a dense vector.
pub(super) type VectorDescriptor = Owned<_rocsparse_dnvec_descr>;

/// Describes a sparse matrix whose three arrays are at these device addresses. `outer` has the offsets (in COO, the row
/// indices), and `inner` the other index of each entry. For BSR, `geometry` and `entries` count blocks.
pub(super) fn describe_sparse<T: Scalar, I: Index>(
    geometry: Geometry,
    entries: usize,
    [outer, inner, values]: [*mut c_void; 3],
) -> Result<SparseDescriptor> {
    let rows = geometry.rows as i64;
    let cols = geometry.cols as i64;
    let nnz = entries as i64;
    let index_type = I::INDEX;
    let value_type = T::DATA;

    // `get!` checks a call's status, and returns what it writes through the argument between the bars.
    // SAFETY: these calls only store their arguments, and write a new descriptor.
    let raw = unsafe {
        match geometry.kind {
            FormatKind::Csr => get!(|raw| rocsparse::rocsparse_create_csr_descr(
                raw, rows, cols, nnz, outer, inner, values, index_type, index_type, ZERO_BASED, value_type
            )),
            FormatKind::Csc => get!(|raw| rocsparse::rocsparse_create_csc_descr(
                raw, rows, cols, nnz, outer, inner, values, index_type, index_type, ZERO_BASED, value_type
            )),
            FormatKind::Coo => get!(|raw| rocsparse::rocsparse_create_coo_descr(
                raw, rows, cols, nnz, outer, inner, values, index_type, ZERO_BASED, value_type
            )),
            FormatKind::Bsr { size, order } => {
                let size = size as i64;
                let direction = match order {
                    Order::RowMajor => rocsparse_direction::rocsparse_direction_row,
                    Order::ColMajor => rocsparse_direction::rocsparse_direction_column,
                };
                get!(|raw| rocsparse::rocsparse_create_bsr_descr(
                    raw, rows, cols, nnz, direction, size, outer, inner, values, index_type, index_type, ZERO_BASED,
                    value_type
                ))
            }
        }
    }?;
    // The destructor runs on drop, but is skipped after a GPU fault.
    // SAFETY: nothing else owns or destroys the new descriptor.
    Ok(unsafe { Owned::owned(raw, |raw| unless_faulted(|| rocsparse::rocsparse_destroy_spmat_descr(raw))) })
}

/// Describes a dense vector. `create!` pairs the constructor's result with the destructor that runs on drop.
pub(super) fn describe_vector<T: Scalar>(x: HipView<T>) -> Result<VectorDescriptor> {
    // SAFETY: the call only stores its arguments, and writes a new descriptor.
    unsafe {
        create!(
            rocsparse::rocsparse_create_dnvec_descr(x.len() as i64, x.raw(), T::DATA),
            rocsparse_destroy_dnvec_descr
        )
    }
}

/// The rows and columns of the dense argument `name`. It must be a single matrix, and small enough for rocSPARSE.
pub(super) fn checked_dense_shape<T: Scalar>(name: &str, a: Matrix<T>) -> Result<(usize, usize)> {
    let layout @ Layout { rows, cols, ld, batch, .. } = a.layout();
    check::single(name, batch)?;

    // A run is a row of a row-major matrix, or a column of a column-major one.
    // The number of runs is limited too, since empty runs span nothing.
    let (run_len, run_count) = layout.runs();
    let extent = run_count.saturating_sub(1).saturating_mul(ld).saturating_add(run_len);
    check::at_most("elements", extent.max(run_count), MAX_DENSE_EXTENT)
        .map_err(|error| error.prefixed(format_args!("`{name}`")))?;
    Ok((rows, cols))
}

/// Describes a dense matrix that has passed [`checked_dense_shape`], and is not empty.
pub(super) fn describe_dense<T: Scalar>(a: Matrix<T>) -> Result<Owned<_rocsparse_dnmat_descr>> {
    let layout = a.layout();
    let rows = layout.rows as i64;
    let cols = layout.cols as i64;
    // With a single row or column in memory, the caller's leading dimension is unused, and may be anything.
    let (run_len, run_count) = layout.runs();
    let ld = if run_count == 1 { run_len } else { layout.ld };
    let order = match layout.order {
        Order::RowMajor => rocsparse_order::rocsparse_order_row,
        Order::ColMajor => rocsparse_order::rocsparse_order_column,
    };

    // SAFETY: the call only stores its arguments, and writes a new descriptor.
    unsafe {
        create!(
            rocsparse::rocsparse_create_dnmat_descr(rows, cols, ld as i64, a.view.raw(), T::DATA, order),
            rocsparse_destroy_dnmat_descr
        )
    }
}
