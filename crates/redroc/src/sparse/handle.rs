//! The rocSPARSE handle, and the ways in which the sparse routines call the library.
//!
//! rocSPARSE runs a routine in stages: the first reports the size of a workspace, a second may analyse the matrix, and
//! the last computes. Each routine's module adds its methods to [`RocSparse`], and makes those calls through
//! [`RocSparse::allocate_workspace`] and [`RocSparse::submit`]. Descriptors that keep the results of an analysis for
//! later calls are held in an [`Analysis`].

use std::ffi::c_void;
use std::sync::Arc;

use redroc_sys::rocsparse::{self, _rocsparse_handle, rocsparse_handle, rocsparse_status};

use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::{Span, StreamBound, create, embedded_code};
use crate::hip::{DevicePtr, HipSlice, HipStream};
use crate::{Error, ErrorKind, Result};

/// An owned rocSPARSE object, such as a descriptor, which is destroyed on drop.
pub(super) type Owned<T> = Handle<T, rocsparse_status>;

/// A version of rocSPARSE, whose numbers are not those of ROCm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    pub major: i32,
    pub minor: i32,
}

impl Version {
    /// The rocSPARSE that comes with ROCm 6.4.
    pub const ROCM_6_4: Self = Self { major: 3, minor: 4 };

    /// rocSPARSE reports its version as `major × 100,000 + minor × 100 + patch`.
    fn decode(version: i32) -> Self {
        Self { major: version / 100_000, minor: version / 100 % 1000 }
    }
}

/// rocSPARSE on one stream.
///
/// Products with a dense result and triangular solves enqueue their work and return. Analyses,
/// factorisations and routines that make a matrix may wait for the stream. Clones share the handle, as
/// may threads, and it may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Clone, Debug)]
pub struct RocSparse {
    /// Always in host pointer mode, so factors such as `alpha` are read from host memory during the call.
    handle: StreamBound<Owned<_rocsparse_handle>>,
    pub(super) version: Version,
}

impl RocSparse {
    /// Loads rocSPARSE and binds a handle to the stream.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unavailable`] if rocSPARSE cannot be loaded, [`ErrorKind::Unsupported`] if it has no kernels for
    /// the GPU, [`ErrorKind::InvalidArgument`] if the stream is capturing a graph, and rocSPARSE's own error if it
    /// cannot make a handle.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        embedded_code::check(&rocsparse::LIBRARY, stream.context())?;
        let mut version = 0;
        // `create!` pairs a constructor with the destructor that runs on drop. `unless_faulted` skips it after a fault.
        let handle = StreamBound::create(&rocsparse::LIBRARY, stream, |stream| {
            // SAFETY: the call writes a new handle, which nothing else owns or destroys.
            let handle =
                unsafe { create!(rocsparse::rocsparse_create_handle(), rocsparse_destroy_handle unless_faulted) }?;
            // SAFETY: both are live, and every use of the handle goes through this stream.
            unsafe { call!(rocsparse::rocsparse_set_stream(handle.raw(), stream)) }?;
            // SAFETY: the handle is live, and the other argument is the result's place.
            unsafe { call!(rocsparse::rocsparse_get_version(handle.raw(), &raw mut version)) }?;
            Ok(handle)
        })?;
        Ok(Self { handle, version: Version::decode(version) })
    }

    /// The stream that the handle's work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.handle.stream()
    }

    /// The library's handle, for [`sys`](crate::sys). Raw calls must not change the handle's stream or pointer mode,
    /// must overlap with no other call on the handle, and must finish their work before the handle is dropped.
    pub fn as_raw(&self) -> rocsparse_handle {
        self.handle.state().raw()
    }

    /// Runs `call` with exclusive use of the handle, after the earlier work on `buffers`.
    /// `buffers` must list all device memory that the call touches.
    ///
    /// The stream checks that its GPU can reach those buffers, and stays locked for the call. It keeps the handle alive
    /// until the GPU is done. During a graph capture, this fails.
    #[inline]
    pub(super) fn submit<R>(&self, buffers: &[Span], call: impl FnOnce(rocsparse_handle) -> Result<R>) -> Result<R> {
        self.handle.submit(buffers, |handle| call(handle.raw()))
    }

    /// Submits `query`, which writes how many bytes of workspace a routine needs, and allocates them.
    pub(super) fn allocate_workspace(
        &self,
        buffers: &[Span],
        query: impl FnOnce(rocsparse_handle, &mut usize) -> Result<()>,
    ) -> Result<Workspace> {
        /// An empty buffer's address is null, and some routines take a null workspace for another query of its size.
        const MIN_BYTES: usize = 4;

        let mut bytes = 0;
        self.submit(buffers, |handle| query(handle, &mut bytes))?;
        self.stream().uninitialised(bytes.max(MIN_BYTES)).map(Workspace)
    }

    /// Ties descriptors that are about to be analysed to this handle.
    pub(super) fn bind_analysis<D: Send + Sync>(&self, descriptors: D) -> Analysis<D> {
        Analysis { bound: self.handle.bind_dependant(descriptors) }
    }
}

/// Uninitialised device memory for a routine's own use. It is never empty.
pub(super) struct Workspace(HipSlice<u8>);

impl Workspace {
    pub fn span(&self) -> Span<'_> {
        self.0.as_view().span()
    }

    pub fn raw(&self) -> *mut c_void {
        self.0.as_view().raw()
    }

    /// The size in bytes.
    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// Descriptors in which rocSPARSE keeps the results of an analysis, with the handle that analysed them.
///
/// The results are in device memory, so the descriptors are destroyed only after the work that uses them is done.
pub(super) struct Analysis<D: Send + Sync + 'static> {
    bound: StreamBound<(D, Arc<Owned<_rocsparse_handle>>)>,
}

impl<D: Send + Sync> Analysis<D> {
    /// Whether the analysis is tied to the handle of `sparse`.
    pub fn belongs_to(&self, sparse: &RocSparse) -> bool {
        let (_, handle) = &**self.bound.state();
        Arc::ptr_eq(handle, sparse.handle.state())
    }

    pub fn descriptors(&self) -> &D {
        let (descriptors, _) = &**self.bound.state();
        descriptors
    }

    /// Like [`RocSparse::submit`], on the handle that the analysis is tied to.
    pub fn submit<R>(&self, buffers: &[Span], call: impl FnOnce(rocsparse_handle) -> Result<R>) -> Result<R> {
        self.bound.submit(buffers, |(_, handle)| call(handle.raw()))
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
