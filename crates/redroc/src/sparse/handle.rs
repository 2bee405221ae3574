//! The rocSPARSE handle, and how calls are made through it.

use std::ffi::c_void;
use std::sync::Arc;

use redroc_sys::rocsparse::{self, _rocsparse_handle, rocsparse_handle, rocsparse_status};

use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::{Bound, Span, create};
use crate::hip::{DevicePtr, HipSlice, HipStream};
use crate::{Error, ErrorKind, Result};

pub(super) type Owned<T> = Handle<T, rocsparse_status>;

/// rocSPARSE's own version in that release.
pub(super) const ROCM_6_4: (i32, i32) = (3, 4);

/// rocSPARSE on one stream.
///
/// Products with a dense result and triangular solves enqueue their work and return. Analyses,
/// factorisations and routines that make a matrix may wait for the stream. Clones share the handle, as
/// may threads, and it may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Clone, Debug)]
pub struct RocSparse {
    /// Always in host pointer mode.
    handle: Bound<Owned<_rocsparse_handle>>,
    /// rocSPARSE's major and minor version, which are not ROCm's.
    pub(super) version: (i32, i32),
}

impl RocSparse {
    /// Loads rocSPARSE and binds a handle to the stream.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        let mut version = 0;
        let handle = Bound::create(&rocsparse::LIBRARY, stream, |stream| {
            // SAFETY: the call writes a new handle, which nothing else owns or ends.
            let handle =
                unsafe { create!(rocsparse::rocsparse_create_handle(), rocsparse_destroy_handle unless_faulted) }?;
            // SAFETY: both are live, and every use of the handle goes through this stream.
            unsafe { call!(rocsparse::rocsparse_set_stream(handle.raw(), stream)) }?;
            // SAFETY: the handle is live, and the other argument is the result's place.
            unsafe { call!(rocsparse::rocsparse_get_version(handle.raw(), &raw mut version)) }.map(|()| handle)
        })?;
        Ok(Self { handle, version: (version / 100_000, version / 100 % 1000) })
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.handle.stream()
    }

    /// The library's handle, for [`sys`](crate::sys). Raw calls must leave its stream and pointer mode as
    /// they are, overlap with no other call on it, and finish their work before it is dropped.
    pub fn as_raw(&self) -> rocsparse_handle {
        self.handle.state().raw()
    }

    #[inline]
    pub(super) fn run<R>(&self, buffers: &[Span], call: impl FnOnce(rocsparse_handle) -> Result<R>) -> Result<R> {
        self.handle.submit(buffers, |handle| call(handle.raw()))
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
        self.stream().uninitialised(bytes.max(4)).map(Workspace)
    }

    /// Ties descriptors that are about to be analysed to this handle.
    pub(super) fn analysis<D: Send + Sync>(&self, descriptors: D) -> Analysis<D> {
        Analysis(self.handle.with(descriptors))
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
pub(super) struct Analysis<D: Send + Sync + 'static>(Bound<(D, Arc<Owned<_rocsparse_handle>>)>);

impl<D: Send + Sync> Analysis<D> {
    pub fn is_by(&self, sparse: &RocSparse) -> bool {
        Arc::ptr_eq(&self.0.state().1, sparse.handle.state())
    }

    pub fn state(&self) -> &D {
        &self.0.state().0
    }

    /// Like [`RocSparse::run`], on the handle that it is tied to.
    pub fn run<R>(&self, buffers: &[Span], call: impl FnOnce(rocsparse_handle) -> Result<R>) -> Result<R> {
        self.0.submit(buffers, |(_, handle)| call(handle.raw()))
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
