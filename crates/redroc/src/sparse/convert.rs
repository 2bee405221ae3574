//! Conversions between the formats, and transposes. All go by way of CSR.

use redroc_sys::rocsparse::{
    self, _rocsparse_sparse_to_sparse_descr, rocsparse_sparse_to_sparse_alg as Algorithm,
    rocsparse_sparse_to_sparse_stage as Stage, rocsparse_spmat_descr,
};

use super::format::{Form, Format, Kind};
use super::handle::Owned;
use super::storage::{Storage, Unsized};
use super::{Bsr, Coo, Csc, Csr, Index, RocSparse, Scalar, SparseMatrix};
use crate::hip::library::{Span, create};
use crate::matrix::Order;
use crate::{Error, ErrorKind, Result};

/// Conversions and transposes need ROCm 6.1 or later. Each keeps stored zeros.
impl RocSparse {
    /// A copy in CSR. Every element of a stored block becomes an entry.
    pub fn to_csr<F: Format, T: Scalar, I: Index>(&self, a: &SparseMatrix<F, T, I>) -> Result<Csr<T, I>> {
        self.stream().routine("to_csr", || self.convert(&a.storage, Kind::Csr).map(SparseMatrix::new))
    }

    /// A copy in CSC.
    pub fn to_csc<F: Format, T: Scalar, I: Index>(&self, a: &SparseMatrix<F, T, I>) -> Result<Csc<T, I>> {
        self.stream().routine("to_csc", || self.convert(&a.storage, Kind::Csc).map(SparseMatrix::new))
    }

    /// A copy in COO.
    pub fn to_coo<F: Format, T: Scalar, I: Index>(&self, a: &SparseMatrix<F, T, I>) -> Result<Coo<T, I>> {
        self.stream().routine("to_coo", || self.convert(&a.storage, Kind::Coo).map(SparseMatrix::new))
    }

    /// A copy in BSR, with each block that has an entry. `size` must divide the rows and the columns.
    pub fn to_bsr<F: Format, T: Scalar, I: Index>(
        &self,
        a: &SparseMatrix<F, T, I>,
        size: usize,
        order: Order,
    ) -> Result<Bsr<T, I>> {
        self.stream().routine("to_bsr", || self.convert(&a.storage, Kind::Bsr { size, order }).map(SparseMatrix::new))
    }

    /// The transpose, without conjugation, as a new matrix in the same format.
    pub fn transpose<F: Format, T: Scalar, I: Index>(
        &self,
        a: &SparseMatrix<F, T, I>,
    ) -> Result<SparseMatrix<F, T, I>> {
        self.stream().routine("transpose", || {
            let transpose = self.convert(&a.storage, Kind::Csc)?.into_transpose();
            self.convert_owned(transpose, a.storage.form.kind).map(SparseMatrix::new)
        })
    }

    pub(super) fn convert_owned<T: Scalar, I: Index>(&self, a: Storage<T, I>, kind: Kind) -> Result<Storage<T, I>> {
        if a.form.kind == kind { Ok(a) } else { self.convert(&a, kind) }
    }

    pub(super) fn convert<T: Scalar, I: Index>(&self, a: &Storage<T, I>, kind: Kind) -> Result<Storage<T, I>> {
        let stream = self.stream();
        let form = reformed(a.form, kind)?;
        if !rocsparse::LIBRARY.exports("rocsparse_sparse_to_sparse") {
            return Err(Error::new(ErrorKind::Unsupported, "converting between formats needs ROCm 6.1 or later"));
        }
        if a.form.plain() == form.plain() {
            let mut copy = a.with_values(stream.clone_dtod(&a.values)?);
            copy.form = form;
            return Ok(copy);
        }
        if a.entries() == 0 {
            return Storage::blank(stream, form, 0);
        }
        if a.form.kind != Kind::Csr && kind != Kind::Csr {
            return self.convert(&self.convert(a, Kind::Csr)?, kind);
        }

        let analysis = Stage::rocsparse_sparse_to_sparse_stage_analysis;
        let compute = Stage::rocsparse_sparse_to_sparse_stage_compute;
        if let Kind::Bsr { .. } = kind {
            let target = Unsized::<T, I>::new(stream, form)?;
            let conversion = Conversion::new(a, target.descriptor.raw())?;
            // SAFETY: this stage writes only the offsets, which have the form's length.
            unsafe { conversion.stage(self, analysis, target.start.spans()) }?;
            let result = target.allocate(stream)?;
            // SAFETY: the result has room for the blocks that were counted.
            unsafe { conversion.stage(self, compute, result.spans()) }?;
            return Ok(result);
        }
        let result = Storage::blank(stream, form, a.values.len())?;
        let conversion = Conversion::new(a, result.raw()?)?;
        for stage in [analysis, compute] {
            // SAFETY: the result has an entry for each stored value.
            unsafe { conversion.stage(self, stage, result.spans()) }?;
        }
        Ok(result)
    }
}

/// The same size in another format.
fn reformed(form: Form, kind: Kind) -> Result<Form> {
    let ((rows, cols), size) = (form.shape(), Form { kind, rows: 0, cols: 0 }.checked()?.block());
    if rows % size != 0 || cols % size != 0 {
        return Err(Error::invalid(format!("a {rows}×{cols} matrix does not divide into blocks of size {size}")));
    }
    Form { kind, rows: rows / size, cols: cols / size }.checked()
}

struct Conversion<'a, T: Scalar, I: Index> {
    descriptor: Owned<_rocsparse_sparse_to_sparse_descr>,
    source: &'a Storage<T, I>,
    target: rocsparse_spmat_descr,
}

impl<'a, T: Scalar, I: Index> Conversion<'a, T, I> {
    /// `target` must outlive the result.
    fn new(source: &'a Storage<T, I>, target: rocsparse_spmat_descr) -> Result<Self> {
        let from = source.raw()?;
        let algorithm = Algorithm::rocsparse_sparse_to_sparse_alg_default;
        // SAFETY: both matrices' descriptors are live. The call writes a new one, which nothing else ends.
        let descriptor = unsafe {
            create!(
                rocsparse::rocsparse_create_sparse_to_sparse_descr(from, target, algorithm),
                rocsparse_destroy_sparse_to_sparse_descr
            )
        }?;
        Ok(Self { descriptor, source, target })
    }

    /// # Safety
    ///
    /// `written` must be the target's buffers, with room for what the stage writes.
    unsafe fn stage(&self, sparse: &RocSparse, stage: Stage, written: [Span; 3]) -> Result<()> {
        let this = self.descriptor.raw();
        let from = self.source.raw()?;
        let to = self.target;
        let buffers = [self.source.spans(), written].concat();
        // SAFETY: the descriptors are live, and the last argument is the result's place.
        let work = sparse.workspace(&buffers, |handle, bytes| unsafe {
            call!(rocsparse::rocsparse_sparse_to_sparse_buffer_size(handle, this, from, to, stage, bytes))
        })?;
        // SAFETY: the source is valid, the workspace is as asked, and the caller vouches for the target.
        sparse.run(&[&buffers[..], &[work.span()]].concat(), |handle| unsafe {
            call!(rocsparse::rocsparse_sparse_to_sparse(handle, this, from, to, stage, work.len(), work.raw()))
        })
    }
}
