//! The product of two sparse matrices.

use std::ptr::{null, null_mut};

use redroc_sys::rocsparse::{rocsparse_spgemm_alg, rocsparse_spgemm_stage as Stage};

use super::descriptor::{AS_IS, scalar};
use super::format::Form;
use super::storage::{Storage, Unsized};
use super::{Csr, Index, RocSparse, Scalar, SparseMatrix, check};
use crate::{Error, Result};

impl RocSparse {
    /// `alpha * a * b`, as a new matrix. It waits for the number of entries.
    ///
    /// The result has an entry wherever the structures meet, even if its value is zero.
    pub fn spgemm<T: Scalar, I: Index>(&self, alpha: T, a: &Csr<T, I>, b: &Csr<T, I>) -> Result<Csr<T, I>> {
        self.stream().routine("spgemm", || self.sparse_product(alpha, &a.storage, &b.storage).map(SparseMatrix::new))
    }

    fn sparse_product<T: Scalar, I: Index>(
        &self,
        alpha: T,
        a: &Storage<T, I>,
        b: &Storage<T, I>,
    ) -> Result<Storage<T, I>> {
        check::shape("b", b.form.shape(), (a.form.cols, b.form.cols))?;
        let form = Form { cols: b.form.cols, ..a.form };
        if a.entries() == 0 || b.entries() == 0 {
            return Storage::blank(self.stream(), form, 0);
        }
        self.check_countable(a, b)?;

        // The call also takes a matrix to add, which it leaves out when `beta` is null.
        let target = Unsized::<T, I>::new(self.stream(), form)?;
        let addend = Storage::<T, I>::blank(self.stream(), form, 0)?;
        let left = a.raw()?;
        let right = b.raw()?;
        let result = target.descriptor.raw();
        let unused = addend.raw()?;
        let alpha = scalar(&alpha);
        let how = rocsparse_spgemm_alg::rocsparse_spgemm_alg_default;
        // SAFETY: the inputs are valid and fit each other, and the workspace is as asked. Entries are
        // written only once there is room for all that were counted.
        let stage = |handle, stage, bytes: &mut usize, work| unsafe {
            call!(rocsparse::rocsparse_spgemm(
                handle,
                AS_IS,
                AS_IS,
                alpha,
                left,
                right,
                null(),
                unused,
                result,
                T::DATA,
                how,
                stage,
                bytes,
                work
            ))
        };
        let inputs = [a.spans(), b.spans(), addend.spans()].concat();
        let work = self.workspace(&inputs, |handle, bytes| {
            stage(handle, Stage::rocsparse_spgemm_stage_buffer_size, bytes, null_mut())
        })?;
        let run = |which, c: &Storage<T, I>| {
            let buffers = [&inputs[..], &c.spans(), &[work.span()]].concat();
            self.run(&buffers, |handle| stage(handle, which, &mut work.len(), work.raw()))
        };
        run(Stage::rocsparse_spgemm_stage_nnz, &target.start)?;
        let c = target.allocate(self.stream())?;
        if c.entries() > 0 {
            run(Stage::rocsparse_spgemm_stage_compute, &c)?;
        }
        Ok(c)
    }

    /// rocSPARSE sums the result's row lengths in the index type, and does not notice an overflow.
    /// The bounds here go from cheap to tight.
    fn check_countable<T: Scalar, I: Index>(&self, a: &Storage<T, I>, b: &Storage<T, I>) -> Result<()> {
        let n = b.form.cols;
        let fits = |bound: usize| bound <= i32::MAX as usize;
        if size_of::<I>() == 8 || fits(a.form.rows.saturating_mul(n)) {
            return Ok(());
        }
        let offsets = self.stream().clone_dtoh(&*b.outer)?;
        let length = |row: usize| offsets[row + 1].get() - offsets[row].get();
        if fits(a.entries().saturating_mul((0..b.form.rows).map(length).max().unwrap_or(0))) {
            return Ok(());
        }
        let a = a.pattern(self.stream())?;
        let rows = a.outer.windows(2).map(|ends| &a.inner[ends[0].get()..ends[1].get()]);
        let bound = rows.map(|row| row.iter().map(|col| length(col.get())).sum::<usize>().min(n));
        match bound.fold(0, usize::saturating_add) {
            bound if fits(bound) => Ok(()),
            bound => Err(Error::invalid(format!(
                "the product may have up to {bound} entries, more than `i32` indices can count; use `i64`"
            ))),
        }
    }
}
