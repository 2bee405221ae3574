//! A sparse matrix's three arrays on the device, whatever its format.
//!
//! [`Storage`] is what every routine works on, below the public [`SparseMatrix`](super::SparseMatrix), whose docs say
//! what `outer`, `inner` and `values` hold. A `Storage` is either uploaded from a validated [`Pattern`], or filled by
//! rocSPARSE. Where rocSPARSE must first count a result's entries, an [`UnsizedResult`] leads to its `Storage`.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use redroc_sys::rocsparse::rocsparse_spmat_descr;

use super::descriptor::{SparseDescriptor, describe_sparse};
use super::geometry::{FormatKind, Geometry};
use super::pattern::Pattern;
use super::{Index, Scalar};
use crate::Result;
use crate::hip::library::Span;
use crate::hip::{DevicePtr, HipSlice, HipStream};

/// A valid matrix: the arrays' lengths suit the geometry, and the entries are in range and strictly ascend.
///
/// The matrix stays valid, since `outer` and `inner` were allocated here and are never lent mutably. Matrices with one
/// structure share `outer` and `inner`. No buffer is ever replaced, since descriptors hold their addresses.
pub(super) struct Storage<T: Scalar, I: Index> {
    pub geometry: Geometry,
    pub outer: Arc<HipSlice<I>>,
    pub inner: Arc<HipSlice<I>>,
    pub values: HipSlice<T>,
    /// Made on first use and then kept, because destroying a descriptor is slow. It never holds an analysis.
    shared_descriptor: OnceLock<Arc<SparseDescriptor>>,
}

impl<T: Scalar, I: Index> Storage<T, I> {
    fn new(geometry: Geometry, outer: Arc<HipSlice<I>>, inner: Arc<HipSlice<I>>, values: HipSlice<T>) -> Self {
        Self { geometry, outer, inner, values, shared_descriptor: OnceLock::new() }
    }

    /// Uploads a pattern, which must be sorted. `values` must have the length that the pattern calls for.
    pub fn upload(stream: &Arc<HipStream>, pattern: &Pattern<I>, values: HipSlice<T>) -> Result<Self> {
        let outer = stream.clone_htod(&pattern.outer)?;
        let inner = stream.clone_htod(&pattern.inner)?;
        Ok(Self::new(pattern.geometry, outer.into(), inner.into(), values))
    }

    /// Allocates three arrays of zeros. With no entries that is a valid matrix; otherwise rocSPARSE must fill it.
    pub fn zeroed(stream: &Arc<HipStream>, geometry: Geometry, entries: usize) -> Result<Self> {
        // Too many entries are refused before anything is allocated.
        geometry.values_len::<I>(entries)?;
        let outer = stream.alloc_zeros(geometry.outer_len(entries))?;
        Self::zeroed_with_outer(stream, geometry, outer.into(), entries)
    }

    /// Like [`zeroed`](Self::zeroed), with an `outer` array that exists already.
    fn zeroed_with_outer(
        stream: &Arc<HipStream>,
        geometry: Geometry,
        outer: Arc<HipSlice<I>>,
        entries: usize,
    ) -> Result<Self> {
        let values = stream.alloc_zeros(geometry.values_len::<I>(entries)?)?;
        let inner = stream.alloc_zeros(entries)?;
        Ok(Self::new(geometry, outer, inner.into(), values))
    }

    /// The same structure with other values, which must have the same length.
    pub fn with_values<U: Scalar>(&self, values: HipSlice<U>) -> Storage<U, I> {
        Storage::new(self.geometry, self.outer.clone(), self.inner.clone(), values)
    }

    /// Reinterprets a CSC matrix as its transpose in CSR, which has the same arrays.
    pub fn into_transpose(mut self) -> Self {
        debug_assert!(self.geometry.kind == FormatKind::Csc);
        self.release_descriptor();
        self.geometry = Geometry { kind: FormatKind::Csr, rows: self.geometry.cols, cols: self.geometry.rows };
        self
    }

    /// Copies the structure to the host, which waits for the stream.
    pub fn download_pattern(&self, stream: &Arc<HipStream>) -> Result<Pattern<'static, I>> {
        let outer = stream.clone_dtoh(&*self.outer)?;
        let inner = stream.clone_dtoh(&*self.inner)?;
        Ok(Pattern { geometry: self.geometry, outer: outer.into(), inner: inner.into() })
    }

    /// The number of stored elements, or of stored blocks in BSR.
    pub fn entry_count(&self) -> usize {
        self.inner.len()
    }

    /// The memory of `outer`, `inner` and `values`, to list in [`RocSparse::submit`](super::RocSparse::submit), which
    /// orders a call after the earlier work on that memory.
    pub fn spans(&self) -> [Span<'_>; 3] {
        [self.outer.as_view().span(), self.inner.as_view().span(), self.values.as_view().span()]
    }

    /// The device addresses of `outer`, `inner` and `values`.
    fn addresses(&self) -> [*mut c_void; 3] {
        [self.outer.as_view().raw(), self.inner.as_view().raw(), self.values.as_view().raw()]
    }

    /// Creates a descriptor that belongs to the caller, and so may hold an analysis.
    pub fn new_descriptor(&self) -> Result<SparseDescriptor> {
        describe_sparse::<T, I>(self.geometry.for_rocsparse(), self.entry_count(), self.addresses())
    }

    /// The descriptor for calls that keep no analysis. Such calls never overlap: each lists the matrix's
    /// [`spans`](Self::spans), and so holds the lock of the stream that those buffers are on.
    pub fn shared_descriptor(&self) -> Result<rocsparse_spmat_descr> {
        if let Some(descriptor) = self.shared_descriptor.get() {
            return Ok(descriptor.raw());
        }
        let descriptor = self.new_descriptor()?;
        Ok(self.shared_descriptor.get_or_init(|| descriptor.into()).raw())
    }

    /// Hands the shared descriptor to the stream, which destroys it at a time when the stream is not capturing. From
    /// ROCm 7, destroying a descriptor waits for the whole GPU, which HIP refuses during a capture.
    fn release_descriptor(&mut self) {
        if let Some(descriptor) = self.shared_descriptor.take() {
            self.values.stream().retire(descriptor);
        }
    }
}

impl<T: Scalar, I: Index> Drop for Storage<T, I> {
    fn drop(&mut self) {
        self.release_descriptor();
    }
}

/// A result whose number of entries is not known in advance.
///
/// One stage of the routine writes the offsets, and records the count in the descriptor. Then
/// [`allocate`](Self::allocate) makes room for the entries, which a later stage writes.
pub(super) struct UnsizedResult<T: Scalar, I: Index> {
    /// A matrix with no entries, whose `outer` array becomes the result's.
    pub offsets_only: Storage<T, I>,
    pub descriptor: SparseDescriptor,
}

impl<T: Scalar, I: Index> UnsizedResult<T, I> {
    /// The format must be CSR or BSR.
    pub fn new(stream: &Arc<HipStream>, geometry: Geometry) -> Result<Self> {
        let entries = 0;
        let offsets_only = Storage::zeroed(stream, geometry, entries)?;
        let [offsets, ..] = offsets_only.addresses();
        let descriptor = describe_sparse::<T, I>(geometry, entries, [offsets, null_mut(), null_mut()])?;
        Ok(Self { offsets_only, descriptor })
    }

    /// The number of entries that rocSPARSE counted. A negative count becomes one that every limit refuses.
    pub fn counted_entries(&self) -> Result<usize> {
        let descriptor = self.descriptor.raw();
        let mut rows = 0;
        let mut cols = 0;
        // `get!` returns what the call writes through the argument between the bars.
        // SAFETY: the descriptor is live, and the other arguments are the results' places.
        let count: i64 =
            unsafe { get!(|nnz| rocsparse::rocsparse_spmat_get_size(descriptor, &raw mut rows, &raw mut cols, nnz)) }?;
        Ok(usize::try_from(count).unwrap_or(usize::MAX))
    }

    /// Allocates the entries that were counted, and points the descriptor at them.
    pub fn allocate(&self, stream: &Arc<HipStream>) -> Result<Storage<T, I>> {
        let geometry = self.offsets_only.geometry;
        let offsets = self.offsets_only.outer.clone();
        let result = Storage::zeroed_with_outer(stream, geometry, offsets, self.counted_entries()?)?;
        if result.entry_count() == 0 {
            return Ok(result);
        }

        let descriptor = self.descriptor.raw();
        let [outer, inner, values] = result.addresses();
        // SAFETY: the descriptor is live and of this format, and the call only stores the addresses.
        unsafe {
            match geometry.kind {
                FormatKind::Bsr { .. } => {
                    call!(rocsparse::rocsparse_bsr_set_pointers(descriptor, outer, inner, values))
                }
                _ => call!(rocsparse::rocsparse_csr_set_pointers(descriptor, outer, inner, values)),
            }
        }?;
        Ok(result)
    }
}
