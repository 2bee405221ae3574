//! The rocSPARSE handle, and how calls are made through it.

use std::ffi::c_void;
use std::sync::Arc;

use redroc_sys::LoadError;
use redroc_sys::rocsparse::{self, _rocsparse_handle, rocsparse_handle, rocsparse_status};

use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::{Span, can_free};
use crate::hip::{DevicePtr, HipSlice, HipStream};
use crate::{Error, ErrorKind, Result};

pub(super) type Owned<T> = Handle<T, rocsparse_status>;

/// rocSPARSE on one stream.
///
/// Products with a dense result and triangular solves enqueue their work and return. Analyses,
/// factorisations and routines that make a matrix may wait for the stream. Threads may share it, and
/// it may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Debug)]
pub struct RocSparse {
    /// Always in host pointer mode.
    handle: Arc<Owned<_rocsparse_handle>>,
    stream: Arc<HipStream>,
    /// rocSPARSE's major and minor version, which are not ROCm's.
    pub(super) version: (i32, i32),
}

/// Ends something that frees device memory, unless the GPU has faulted.
pub(super) fn unless_faulted(
    destroy: impl FnOnce() -> Result<rocsparse_status, LoadError>,
) -> Result<rocsparse_status, LoadError> {
    if can_free() { destroy() } else { Ok(rocsparse_status::rocsparse_status_internal_error) }
}

impl RocSparse {
    /// Loads rocSPARSE and binds a handle to the stream.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        crate::hip::loading::load(&rocsparse::LIBRARY)?;
        let (handle, version) = stream.submit(&Arc::new(()), &[], || {
            // SAFETY: the call writes a new handle, which nothing else owns or ends.
            let handle = unsafe {
                Owned::owned(get!(|raw| rocsparse::rocsparse_create_handle(raw))?, |raw| {
                    unless_faulted(|| rocsparse::rocsparse_destroy_handle(raw))
                })
            };
            // SAFETY: both are live, and every use of the handle goes through this stream.
            unsafe { call!(rocsparse::rocsparse_set_stream(handle.raw(), stream.as_raw())) }?;
            // SAFETY: the handle is live, and the other argument is the result's place.
            let version: i32 = unsafe { get!(|version| rocsparse::rocsparse_get_version(handle.raw(), version)) }?;
            Ok((handle, (version / 100_000, version / 100 % 1000)))
        })?;
        Ok(Self { handle: Arc::new(handle), stream, version })
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.stream
    }

    pub(super) fn share(&self) -> Self {
        Self { handle: self.handle.clone(), stream: self.stream.clone(), version: self.version }
    }

    /// Runs a routine's steps, none of which a capture may record, and starts each error with its name.
    #[inline]
    pub(super) fn routine<R>(&self, name: &str, steps: impl FnOnce() -> Result<R>) -> Result<R> {
        self.stream.outside_capture("calling a maths library", steps).map_err(|error| error.while_(name))
    }

    #[inline]
    pub(super) fn run<R>(&self, buffers: &[Span], call: impl FnOnce(rocsparse_handle) -> Result<R>) -> Result<R> {
        self.stream.submit(&self.handle, buffers, || call(self.handle.raw()))
    }

    /// Asks how many bytes of workspace a call needs, and allocates them.
    pub(super) fn workspace(
        &self,
        buffers: &[Span],
        query: impl FnOnce(rocsparse_handle, &mut usize) -> Result<()>,
    ) -> Result<Workspace> {
        let mut bytes = 0;
        self.run(buffers, |handle| query(handle, &mut bytes))?;
        // Some routines take a null workspace for another query.
        self.stream.uninitialised(bytes.max(4)).map(Workspace)
    }

    /// Ties descriptors that are about to be analysed to this handle.
    pub(super) fn analysis<D: Send + Sync>(&self, descriptors: D) -> Analysis<D> {
        Analysis { kept: Arc::new((descriptors, self.handle.clone())), stream: self.stream.clone() }
    }
}

impl Drop for RocSparse {
    fn drop(&mut self) {
        self.stream.retire(self.handle.clone());
    }
}

pub(super) struct Workspace(HipSlice<u8>);

impl Workspace {
    pub fn span(&self) -> Span<'_> {
        self.0.as_view().span()
    }

    pub fn raw(&self) -> *mut c_void {
        self.0.as_view().raw()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// Descriptors in which rocSPARSE keeps device memory, which must outlast the work that uses it.
pub(super) struct Analysis<D: Send + Sync + 'static> {
    kept: Arc<(D, Arc<Owned<_rocsparse_handle>>)>,
    stream: Arc<HipStream>,
}

impl<D: Send + Sync> Analysis<D> {
    pub fn is_by(&self, sparse: &RocSparse) -> bool {
        Arc::ptr_eq(&self.kept.1, &sparse.handle)
    }

    pub fn state(&self) -> &D {
        &self.kept.0
    }

    /// Like [`RocSparse::run`], on the handle that it is tied to.
    pub fn run<R>(&self, buffers: &[Span], call: impl FnOnce(rocsparse_handle) -> Result<R>) -> Result<R> {
        self.stream.submit(&self.kept, buffers, || call(self.kept.1.raw()))
    }
}

impl<D: Send + Sync> Drop for Analysis<D> {
    fn drop(&mut self) {
        self.stream.retire(self.kept.clone());
    }
}

impl Status for rocsparse_status {
    #[inline]
    fn is_success(self) -> bool {
        self == Self::rocsparse_status_success
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::rocsparse_status_memory_error => (ErrorKind::OutOfMemory, "rocSPARSE could not allocate memory"),
            Self::rocsparse_status_not_implemented => {
                (ErrorKind::Unsupported, "this rocSPARSE cannot do that with this format and these types")
            }
            Self::rocsparse_status_arch_mismatch => (ErrorKind::Unsupported, "this rocSPARSE cannot use this GPU"),
            _ => (ErrorKind::Other, ""),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}
