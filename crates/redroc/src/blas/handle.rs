//! The rocBLAS handle, and how calls are made through it.

use std::sync::Arc;

use redroc_sys::rocblas::{self, _rocblas_handle, rocblas_handle, rocblas_pointer_mode, rocblas_status};

use super::{check, kernels};
use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::own_kernels::OwnKernels;
use crate::hip::library::{Bound, Span, create};
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, Pod};
use crate::{Error, ErrorKind, Result};

/// rocBLAS on one stream. Its routines are the traits of [this module](super).
///
/// Calls enqueue their work and return, unless they give a value to the host. Clones share the handle,
/// as may threads, and it may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Clone, Debug)]
pub struct RocBlas {
    /// In host pointer mode whenever the stream is not locked.
    handle: Bound<Handle<_rocblas_handle, rocblas_status>>,
    pub(super) own_kernels: Arc<OwnKernels>,
}

impl super::scalar::Sealed for RocBlas {}

impl RocBlas {
    /// Loads rocBLAS and binds a handle to the stream.
    ///
    /// It fails with [`ErrorKind::Unsupported`] if this rocBLAS has no kernels for the stream's GPU.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        kernels::check(stream.context())?;
        let handle = Bound::create(&rocblas::LIBRARY, stream, |stream| {
            // SAFETY: the call writes a new handle, which nothing else owns.
            let handle = unsafe { create!(rocblas::rocblas_create_handle(), rocblas_destroy_handle unless_faulted) }?;
            // SAFETY: both are live, and every use of the handle goes through this stream.
            unsafe { call!(rocblas::rocblas_set_stream(handle.raw(), stream)) }.map(|()| handle)
        })?;
        Ok(Self { handle, own_kernels: Arc::default() })
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.handle.stream()
    }

    /// The library's handle, for [`sys`](crate::sys). Raw calls must leave its stream and pointer mode as
    /// they are, overlap with no other call on it, and finish their work before it is dropped.
    pub fn as_raw(&self) -> rocblas_handle {
        self.handle.state().raw()
    }

    /// Makes a call whose scalars are on the host.
    #[inline]
    pub(crate) fn run(&self, buffers: &[Span], call: impl FnOnce(rocblas_handle) -> Result<()>) -> Result<()> {
        self.handle.submit(buffers, |handle| call(handle.raw()))
    }

    /// Makes a call that writes one value to device memory.
    pub(super) fn reduce<R: Pod>(
        &self,
        [x, y]: [Span; 2],
        result: &mut impl DevicePtrMut<R>,
        call: impl FnOnce(rocblas_handle, *mut R) -> Result<()>,
    ) -> Result<()> {
        let result = DevicePtr::as_view(result);
        check::one_element(result.len())?;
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
        let mut result = self.stream().uninitialised(1)?;
        let mut value = [R::zeroed()];
        reduce(&mut result)?;
        self.stream().memcpy_dtoh(&result, &mut value).map(|()| value[0])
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
