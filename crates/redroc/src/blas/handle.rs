//! The rocBLAS handle, and how calls are made through it.

use std::sync::Arc;

use redroc_sys::rocblas::{self, _rocblas_handle, rocblas_handle, rocblas_pointer_mode, rocblas_status};

use super::kernels;
use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::{Span, can_free};
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, Pod};
use crate::{Error, ErrorKind, Result};

/// rocBLAS on one stream. Its routines are the traits of [this module](super).
///
/// Calls enqueue their work and return, unless they give a value to the host. Threads may share it,
/// and it may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Debug)]
pub struct RocBlas {
    /// In host pointer mode whenever the stream is not locked.
    handle: Arc<Handle<_rocblas_handle, rocblas_status>>,
    stream: Arc<HipStream>,
}

impl super::scalar::Sealed for RocBlas {}

/// # Safety
///
/// `handle` must be live, with no work pending, and is not to be used again.
unsafe fn destroy(handle: rocblas_handle) -> Result<rocblas_status, redroc_sys::LoadError> {
    if !can_free() {
        return Ok(rocblas_status::rocblas_status_internal_error);
    }
    // SAFETY: the caller gives the handle up.
    unsafe { rocblas::rocblas_destroy_handle(handle) }
}

impl Drop for RocBlas {
    fn drop(&mut self) {
        self.stream.retire(self.handle.clone());
    }
}

impl RocBlas {
    /// Loads rocBLAS and binds a handle to the stream.
    ///
    /// It fails with [`ErrorKind::Unsupported`] if this rocBLAS has no kernels for the stream's GPU.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        kernels::check(crate::hip::loading::load(&rocblas::LIBRARY)?, stream.context())?;
        let handle = stream.submit(&Arc::new(()), &[], || {
            // SAFETY: the call writes a new handle, which nothing else owns.
            let handle = unsafe { Handle::owned(get!(|raw| rocblas::rocblas_create_handle(raw))?, destroy) };
            // SAFETY: both are live, and every use of the handle goes through this stream.
            unsafe { call!(rocblas::rocblas_set_stream(handle.raw(), stream.as_raw())) }.map(|()| handle)
        })?;
        Ok(Self { handle: Arc::new(handle), stream })
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.stream
    }

    /// Makes a call whose scalars are on the host.
    #[inline]
    pub(crate) fn run(&self, buffers: &[Span], call: impl FnOnce(rocblas_handle) -> Result<()>) -> Result<()> {
        self.stream.submit(&self.handle, buffers, || call(self.handle.raw()))
    }

    /// Makes a call that writes one value to device memory.
    pub(super) fn reduce<R: Pod>(
        &self,
        [x, y]: [Span; 2],
        result: &mut impl DevicePtrMut<R>,
        call: impl FnOnce(rocblas_handle, *mut R) -> Result<()>,
    ) -> Result<()> {
        let result = DevicePtr::as_view(result);
        if result.len() != 1 {
            return Err(Error::invalid(format!("`result` must hold one element, not {}", result.len())));
        }
        self.run(&[x, y, result.span()], |handle| {
            // SAFETY: the handle is live, and the stream's lock keeps other threads from it.
            let set_mode = |mode| unsafe { call!(rocblas::rocblas_set_pointer_mode(handle, mode)) };
            set_mode(rocblas_pointer_mode::rocblas_pointer_mode_device)?;
            let outcome = call(handle, result.raw());
            set_mode(rocblas_pointer_mode::rocblas_pointer_mode_host).and(outcome)
        })
    }

    /// Brings a reduction's value to the host. rocBLAS could, but would wait with the stream locked.
    pub(super) fn fetch<R: Pod>(&self, reduce: impl FnOnce(&mut HipSlice<R>) -> Result<()>) -> Result<R> {
        let (mut result, mut value) = (self.stream.uninitialised(1)?, [R::zeroed()]);
        reduce(&mut result)?;
        self.stream.memcpy_dtoh(&result, &mut value).map(|()| value[0])
    }
}

impl Status for rocblas_status {
    #[inline]
    fn is_success(self) -> bool {
        // The second means that the result is right, but that more workspace would have been faster.
        self == Self::rocblas_status_success || self == Self::rocblas_status_perf_degraded
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::rocblas_status_memory_error => (ErrorKind::OutOfMemory, "rocBLAS could not allocate its workspace"),
            Self::rocblas_status_not_implemented
            | Self::rocblas_status_excluded_from_build
            | Self::rocblas_status_arch_mismatch => {
                (ErrorKind::Unsupported, "this rocBLAS has no kernel for these types and sizes on this GPU")
            }
            _ => (ErrorKind::Other, ""),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}
