//! Converts sparse matrices between formats on the GPU, and transposes them.
//!
//! All use `rocsparse_sparse_to_sparse`, with CSR on one side; a conversion between two other formats takes two steps.
//! A transpose is a conversion to CSC, since a matrix in CSC has the same arrays as its transpose in CSR.

use redroc_sys::rocsparse::{
    self, _rocsparse_sparse_to_sparse_descr, rocsparse_sparse_to_sparse_alg as Algorithm,
    rocsparse_sparse_to_sparse_stage as Stage, rocsparse_spmat_descr,
};

use super::format::Format;
use super::geometry::{FormatKind, Geometry};
use super::handle::Owned;
use super::storage::{Storage, UnsizedResult};
use super::{Bsr, Coo, Csc, Csr, Index, RocSparse, Scalar, SparseMatrix};
use crate::hip::library::{Span, create};
use crate::matrix::Order;
use crate::{Error, ErrorKind, Result};

const ANALYSIS: Stage = Stage::rocsparse_sparse_to_sparse_stage_analysis;
const COMPUTE: Stage = Stage::rocsparse_sparse_to_sparse_stage_compute;

/// Conversions and transposes need ROCm 6.1 or later. Each keeps stored zeros.
impl RocSparse {
    /// A copy in CSR. Every element of a stored block becomes an entry.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] before ROCm 6.1, and the [common errors](crate::sparse#errors).
    pub fn to_csr<F: Format, T: Scalar, I: Index>(&self, a: &SparseMatrix<F, T, I>) -> Result<Csr<T, I>> {
        // `routine` keeps all of the steps out of any graph capture, and starts each error with the method's name.
        self.stream().routine("to_csr", || self.convert(&a.storage, FormatKind::Csr).map(SparseMatrix::new))
    }

    /// A copy in CSC.
    ///
    /// # Errors
    ///
    /// As for [`to_csr`](Self::to_csr).
    pub fn to_csc<F: Format, T: Scalar, I: Index>(&self, a: &SparseMatrix<F, T, I>) -> Result<Csc<T, I>> {
        self.stream().routine("to_csc", || self.convert(&a.storage, FormatKind::Csc).map(SparseMatrix::new))
    }

    /// A copy in COO.
    ///
    /// # Errors
    ///
    /// As for [`to_csr`](Self::to_csr).
    pub fn to_coo<F: Format, T: Scalar, I: Index>(&self, a: &SparseMatrix<F, T, I>) -> Result<Coo<T, I>> {
        self.stream().routine("to_coo", || self.convert(&a.storage, FormatKind::Coo).map(SparseMatrix::new))
    }

    /// A copy in BSR, which stores each `size` × `size` block in which `a` has an entry.
    ///
    /// # Errors
    ///
    /// If `size` is zero or does not divide both the rows and the columns, and as for [`to_csr`](Self::to_csr).
    pub fn to_bsr<F: Format, T: Scalar, I: Index>(
        &self,
        a: &SparseMatrix<F, T, I>,
        size: usize,
        order: Order,
    ) -> Result<Bsr<T, I>> {
        let kind = FormatKind::Bsr { size, order };
        self.stream().routine("to_bsr", || self.convert(&a.storage, kind).map(SparseMatrix::new))
    }

    /// The transpose, without conjugation, as a new matrix in the same format.
    ///
    /// # Errors
    ///
    /// As for [`to_csr`](Self::to_csr).
    pub fn transpose<F: Format, T: Scalar, I: Index>(
        &self,
        a: &SparseMatrix<F, T, I>,
    ) -> Result<SparseMatrix<F, T, I>> {
        self.stream().routine("transpose", || {
            let transpose_in_csr = self.convert(&a.storage, FormatKind::Csc)?.into_transpose();
            match a.storage.geometry.kind {
                FormatKind::Csr => Ok(SparseMatrix::new(transpose_in_csr)),
                kind => self.convert(&transpose_in_csr, kind).map(SparseMatrix::new),
            }
        })
    }

    /// A copy of `a` in the format `kind`.
    pub(super) fn convert<T: Scalar, I: Index>(&self, a: &Storage<T, I>, kind: FormatKind) -> Result<Storage<T, I>> {
        let stream = self.stream();
        let geometry = a.geometry.in_format(kind)?;
        if !rocsparse::LIBRARY.exports("rocsparse_sparse_to_sparse") {
            return Err(Error::new(ErrorKind::Unsupported, "converting between formats needs ROCm 6.1 or later"));
        }

        // Equal formats have the same arrays, and so do CSR and BSR with 1×1 blocks.
        if a.geometry.for_rocsparse() == geometry.for_rocsparse() {
            // The copy shares the index arrays, which never change, and has values of its own.
            let mut copy = a.with_values(stream.clone_dtod(&a.values)?);
            copy.geometry = geometry;
            return Ok(copy);
        }
        // A matrix with no entries needs no call to rocSPARSE: offsets that are all zero describe it.
        if a.entry_count() == 0 {
            // The last argument is the number of entries.
            return Storage::zeroed(stream, geometry, 0);
        }
        if a.geometry.kind != FormatKind::Csr && kind != FormatKind::Csr {
            let csr = self.convert(a, FormatKind::Csr)?;
            return self.convert(&csr, kind);
        }

        match kind {
            FormatKind::Bsr { .. } => self.convert_to_blocks(a, geometry),
            _ => self.convert_to_unblocked(a, geometry),
        }
    }

    /// Converts from CSR to BSR, where the number of blocks is known only after the analysis.
    fn convert_to_blocks<T: Scalar, I: Index>(&self, a: &Storage<T, I>, geometry: Geometry) -> Result<Storage<T, I>> {
        // The result before its blocks have been counted: only its offsets are allocated.
        let pending = UnsizedResult::<T, I>::new(self.stream(), geometry)?;
        let conversion = Conversion::new(a, pending.descriptor.raw())?;
        // SAFETY: this stage writes only the offsets, which have the length that the geometry calls for.
        unsafe { conversion.run_stage(self, ANALYSIS, pending.offsets_only.spans()) }?;

        let result = pending.allocate(self.stream())?;
        // SAFETY: the result has room for the blocks that were counted.
        unsafe { conversion.run_stage(self, COMPUTE, result.spans()) }?;
        Ok(result)
    }

    /// Converts to CSR, CSC or COO, where each stored value becomes one entry. One of the two formats must be CSR.
    fn convert_to_unblocked<T: Scalar, I: Index>(
        &self,
        a: &Storage<T, I>,
        geometry: Geometry,
    ) -> Result<Storage<T, I>> {
        let result = Storage::zeroed(self.stream(), geometry, a.values.len())?;
        let conversion = Conversion::new(a, result.shared_descriptor()?)?;
        for stage in [ANALYSIS, COMPUTE] {
            // SAFETY: the result has an entry for each stored value.
            unsafe { conversion.run_stage(self, stage, result.spans()) }?;
        }
        Ok(result)
    }
}

/// One conversion by rocSPARSE, whose stages share a descriptor.
struct Conversion<'a, T: Scalar, I: Index> {
    descriptor: Owned<_rocsparse_sparse_to_sparse_descr>,
    source: &'a Storage<T, I>,
    target: rocsparse_spmat_descr,
}

impl<'a, T: Scalar, I: Index> Conversion<'a, T, I> {
    /// `target` must outlive the conversion.
    fn new(source: &'a Storage<T, I>, target: rocsparse_spmat_descr) -> Result<Self> {
        let source_descriptor = source.shared_descriptor()?;
        let algorithm = Algorithm::rocsparse_sparse_to_sparse_alg_default;
        // SAFETY: both matrices' descriptors are live. The call writes a new descriptor, which nothing else destroys.
        let descriptor = unsafe {
            create!(
                rocsparse::rocsparse_create_sparse_to_sparse_descr(source_descriptor, target, algorithm),
                rocsparse_destroy_sparse_to_sparse_descr
            )
        }?;
        Ok(Self { descriptor, source, target })
    }

    /// Runs one stage, with a workspace of its own. The stream is locked for each call, which is ordered after the
    /// earlier work on both matrices.
    ///
    /// # Safety
    ///
    /// `target_buffers` must be the target's three arrays, with room for what the stage writes.
    unsafe fn run_stage(&self, sparse: &RocSparse, stage: Stage, target_buffers: [Span; 3]) -> Result<()> {
        let conversion = self.descriptor.raw();
        let source = self.source.shared_descriptor()?;
        let target = self.target;
        let matrices = [self.source.spans(), target_buffers].concat();

        // SAFETY: the descriptors are live, and the last argument is the result's place.
        let workspace = sparse.allocate_workspace(&matrices, |handle, bytes| unsafe {
            call!(rocsparse::rocsparse_sparse_to_sparse_buffer_size(handle, conversion, source, target, stage, bytes))
        })?;

        let bytes = workspace.len();
        let buffers = [&matrices[..], &[workspace.span()]].concat();
        // SAFETY: the source is valid, the workspace has the size asked for, and the caller vouches for the target.
        sparse.submit(&buffers, |handle| unsafe {
            call!(rocsparse::rocsparse_sparse_to_sparse(
                handle,
                conversion,
                source,
                target,
                stage,
                bytes,
                workspace.raw()
            ))
        })
    }
}
