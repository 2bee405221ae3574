//! SpGEMM: the product of two sparse matrices on the GPU.
//!
//! rocSPARSE first counts the entries of the result, which is then allocated, and computed by a second stage. The count
//! can overflow `i32` indices unnoticed, so [`RocSparse::check_entries_fit_index`] bounds it beforehand.

use std::ptr::{null, null_mut};

use redroc_sys::rocsparse::{rocsparse_spgemm_alg, rocsparse_spgemm_stage as Stage};

use super::descriptor::{NO_TRANSPOSE, scalar_ptr};
use super::geometry::Geometry;
use super::storage::{Storage, UnsizedResult};
use super::{Csr, Index, RocSparse, Scalar, SparseMatrix, check};
use crate::{Error, Result};

impl RocSparse {
    /// `alpha * a * b`, as a new matrix. It waits for the stream, to learn the number of entries.
    ///
    /// The result has an entry wherever an entry of `a` meets one of `b`, even if its value is zero.
    ///
    /// # Errors
    ///
    /// If `b` does not have a row for each column of `a`, or the indices are `i32` and a bound on the result's entries
    /// is above `i32::MAX`; and the [common errors](crate::sparse#errors).
    pub fn spgemm<T: Scalar, I: Index>(&self, alpha: T, a: &Csr<T, I>, b: &Csr<T, I>) -> Result<Csr<T, I>> {
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("spgemm", || self.multiply_sparse(alpha, &a.storage, &b.storage).map(SparseMatrix::new))
    }

    fn multiply_sparse<T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: &Storage<T, I>,
        b: &Storage<T, I>,
    ) -> Result<Storage<T, I>> {
        check::shape("b", b.geometry.shape(), (a.geometry.cols, b.geometry.cols))?;
        let geometry = Geometry { cols: b.geometry.cols, ..a.geometry };
        if a.entry_count() == 0 || b.entry_count() == 0 {
            return Storage::zeroed(self.stream(), geometry, 0);
        }
        self.check_entries_fit_index(a, b)?;

        // rocSPARSE computes `alpha * a * b + beta * addend`. It leaves out the second term when `beta` is null, but
        // still takes a descriptor for it, so `addend` has 0 entries. `pending` is the result before its entries have
        // been counted.
        let pending = UnsizedResult::<T, I>::new(self.stream(), geometry)?;
        let addend = Storage::<T, I>::zeroed(self.stream(), geometry, 0)?;
        let no_beta = null();

        let a_descriptor = a.shared_descriptor()?;
        let b_descriptor = b.shared_descriptor()?;
        let addend_descriptor = addend.shared_descriptor()?;
        // SAFETY: the inputs are valid and fit each other, and the workspace has the size asked for. Entries are
        // written only once there is room for all that were counted.
        let spgemm = |handle, stage, bytes: &mut usize, workspace| unsafe {
            call!(rocsparse::rocsparse_spgemm(
                handle,
                NO_TRANSPOSE,
                NO_TRANSPOSE,
                scalar_ptr(&alpha),
                a_descriptor,
                b_descriptor,
                no_beta,
                addend_descriptor,
                pending.descriptor.raw(),
                T::DATA,
                rocsparse_spgemm_alg::rocsparse_spgemm_alg_default,
                stage,
                bytes,
                workspace
            ))
        };

        let inputs = [a.spans(), b.spans(), addend.spans()].concat();
        let workspace = self.allocate_workspace(&inputs, |handle, bytes| {
            spgemm(handle, Stage::rocsparse_spgemm_stage_buffer_size, bytes, null_mut())
        })?;
        let run_stage = |stage, output: &Storage<T, I>| {
            // `submit` locks the stream, and orders the call after the earlier work on these buffers.
            let buffers = [&inputs[..], &output.spans(), &[workspace.span()]].concat();
            self.submit(&buffers, |handle| spgemm(handle, stage, &mut workspace.len(), workspace.raw()))
        };

        // This stage writes the result's row offsets, and records its number of non-zeros (nnz) in the descriptor.
        // `allocate` then makes room for that many entries, and points the same descriptor at them.
        run_stage(Stage::rocsparse_spgemm_stage_nnz, &pending.offsets_only)?;
        let result = pending.allocate(self.stream())?;
        if result.entry_count() > 0 {
            run_stage(Stage::rocsparse_spgemm_stage_compute, &result)?;
        }
        Ok(result)
    }

    /// Refuses a product that may have more entries than `i32` indices can count. rocSPARSE sums the result's row
    /// lengths in the index type, and does not notice an overflow.
    ///
    /// Three upper bounds are tried, from the cheapest to the tightest. The first one that fits is enough.
    fn check_entries_fit_index<T: Scalar, I: Index>(&self, a: &Storage<T, I>, b: &Storage<T, I>) -> Result<()> {
        let fits = |bound: usize| bound <= i32::MAX as usize;
        let result_cols = b.geometry.cols;

        // The result is at most dense.
        let has_64_bit_indices = size_of::<I>() == 8;
        if has_64_bit_indices || fits(a.geometry.rows.saturating_mul(result_cols)) {
            return Ok(());
        }

        // An entry of `a` adds at most one row of `b` to the result, and so at most the longest row.
        let b_offsets = self.stream().clone_dtoh(&*b.outer)?;
        let b_row_len = |row: usize| b_offsets[row + 1].cast_to_usize() - b_offsets[row].cast_to_usize();
        let longest_b_row = (0..b.geometry.rows).map(b_row_len).max().unwrap_or(0);
        if fits(a.entry_count().saturating_mul(longest_b_row)) {
            return Ok(());
        }

        // A row of the result has at most the entries of the rows of `b` that it sums, and is at most full.
        let a_pattern = a.download_pattern(self.stream())?;
        let mut bound = 0usize;
        for ends in a_pattern.outer.windows(2) {
            let a_cols = &a_pattern.inner[ends[0].cast_to_usize()..ends[1].cast_to_usize()];
            let products: usize = a_cols.iter().map(|col| b_row_len(col.cast_to_usize())).sum();
            bound = bound.saturating_add(products.min(result_cols));
        }
        if fits(bound) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the product may have up to {bound} entries, more than `i32` indices can count; use `i64`"
        )))
    }
}
