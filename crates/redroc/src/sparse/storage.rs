//! A sparse matrix's arrays on the device, whatever its format.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use redroc_sys::rocsparse::rocsparse_spmat_descr;

use super::descriptor::{self, Descriptor};
use super::format::{Form, Kind};
use super::pattern::Pattern;
use super::{Index, Scalar};
use crate::Result;
use crate::hip::library::Span;
use crate::hip::{DevicePtr, HipSlice, HipStream};

/// A valid matrix: the lengths suit the form, and the entries are in range and strictly ascend.
///
/// That holds for good, since `outer` and `inner` were allocated here and are never lent mutably.
/// No buffer is ever replaced, since descriptors hold their addresses.
pub(super) struct Storage<T: Scalar, I: Index> {
    pub form: Form,
    pub outer: Arc<HipSlice<I>>,
    pub inner: Arc<HipSlice<I>>,
    pub values: HipSlice<T>,
    /// Made on first use and kept, because it is slow to end. It is never analysed.
    descriptor: OnceLock<Arc<Descriptor>>,
}

impl<T: Scalar, I: Index> Storage<T, I> {
    fn new(form: Form, outer: Arc<HipSlice<I>>, inner: Arc<HipSlice<I>>, values: HipSlice<T>) -> Self {
        Self { form, outer, inner, values, descriptor: OnceLock::new() }
    }

    /// The pattern must be in order, and `values` must have its length.
    pub fn upload(stream: &Arc<HipStream>, pattern: &Pattern<I>, values: HipSlice<T>) -> Result<Self> {
        let outer = stream.clone_htod(&pattern.outer)?;
        let inner = stream.clone_htod(&pattern.inner)?;
        Ok(Self::new(pattern.form, outer.into(), inner.into(), values))
    }

    /// All zeros. With any entries, it is valid only once rocSPARSE has filled it.
    pub fn blank(stream: &Arc<HipStream>, form: Form, entries: usize) -> Result<Self> {
        form.values_len::<I>(entries)?;
        Self::around(stream, form, stream.alloc_zeros(form.outer_len(entries))?.into(), entries)
    }

    fn around(stream: &Arc<HipStream>, form: Form, outer: Arc<HipSlice<I>>, entries: usize) -> Result<Self> {
        let values = stream.alloc_zeros(form.values_len::<I>(entries)?)?;
        Ok(Self::new(form, outer, stream.alloc_zeros(entries)?.into(), values))
    }

    /// The same structure with other values, of the same length.
    pub fn with_values<U: Scalar>(&self, values: HipSlice<U>) -> Storage<U, I> {
        Storage::new(self.form, self.outer.clone(), self.inner.clone(), values)
    }

    /// Reads a CSC matrix as the CSR form of its transpose.
    pub fn into_transpose(mut self) -> Self {
        debug_assert!(self.form.kind == Kind::Csc);
        self.retire();
        self.form = Form { kind: Kind::Csr, rows: self.form.cols, cols: self.form.rows };
        self
    }

    pub fn pattern(&self, stream: &Arc<HipStream>) -> Result<Pattern<'static, I>> {
        let outer = stream.clone_dtoh(&*self.outer)?;
        let inner = stream.clone_dtoh(&*self.inner)?;
        Ok(Pattern { form: self.form, outer: outer.into(), inner: inner.into() })
    }

    /// The stored elements, or blocks.
    pub fn entries(&self) -> usize {
        self.inner.len()
    }

    pub fn spans(&self) -> [Span<'_>; 3] {
        [self.outer.as_view().span(), self.inner.as_view().span(), self.values.as_view().span()]
    }

    fn arrays(&self) -> [*mut c_void; 3] {
        [self.outer.as_view().raw(), self.inner.as_view().raw(), self.values.as_view().raw()]
    }

    /// A new descriptor, to analyse.
    pub fn describe(&self) -> Result<Descriptor> {
        descriptor::sparse::<T, I>(self.form.plain(), self.entries(), self.arrays())
    }

    /// The shared descriptor. Calls on it take turns, since each claims [`spans`](Self::spans).
    pub fn raw(&self) -> Result<rocsparse_spmat_descr> {
        if let Some(descriptor) = self.descriptor.get() {
            return Ok(descriptor.raw());
        }
        let descriptor = self.describe()?;
        Ok(self.descriptor.get_or_init(|| descriptor.into()).raw())
    }

    fn retire(&mut self) {
        if let Some(descriptor) = self.descriptor.take() {
            self.values.stream().retire(descriptor);
        }
    }
}

impl<T: Scalar, I: Index> Drop for Storage<T, I> {
    fn drop(&mut self) {
        self.retire();
    }
}

/// A result whose entries rocSPARSE counts in one stage, and writes in the next.
pub(super) struct Unsized<T: Scalar, I: Index> {
    /// Its offsets are the result's.
    pub start: Storage<T, I>,
    pub descriptor: Descriptor,
}

impl<T: Scalar, I: Index> Unsized<T, I> {
    /// The format must be CSR or BSR.
    pub fn new(stream: &Arc<HipStream>, form: Form) -> Result<Self> {
        let start = Storage::blank(stream, form, 0)?;
        let descriptor = descriptor::sparse::<T, I>(form, 0, [start.arrays()[0], null_mut(), null_mut()])?;
        Ok(Self { start, descriptor })
    }

    /// The number of entries that rocSPARSE counted.
    pub fn counted(&self) -> Result<usize> {
        let mut m = 0;
        let mut n = 0;
        let raw = self.descriptor.raw();
        // SAFETY: the descriptor is live, and the other arguments are the results' places.
        let count: i64 = unsafe { get!(|nnz| rocsparse::rocsparse_spmat_get_size(raw, &raw mut m, &raw mut n, nnz)) }?;
        Ok(usize::try_from(count).unwrap_or(usize::MAX))
    }

    /// Allocates what was counted, and points the descriptor at it.
    pub fn allocate(&self, stream: &Arc<HipStream>) -> Result<Storage<T, I>> {
        let result = Storage::around(stream, self.start.form, self.start.outer.clone(), self.counted()?)?;
        let raw = self.descriptor.raw();
        let [outer, inner, values] = result.arrays();
        match result.form.kind {
            _ if result.entries() == 0 => {}
            // SAFETY: the descriptor is live and of this format, and only stores the addresses.
            Kind::Bsr { .. } => unsafe { call!(rocsparse::rocsparse_bsr_set_pointers(raw, outer, inner, values)) }?,
            // SAFETY: as above.
            _ => unsafe { call!(rocsparse::rocsparse_csr_set_pointers(raw, outer, inner, values)) }?,
        }
        Ok(result)
    }
}
