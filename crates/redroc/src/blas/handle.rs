//! [`RocBlas`], which owns a rocBLAS handle, and the methods through which every routine calls the library.
//!
//! A handle has a *pointer mode*, which says whether scalars such as α, and the results of reductions, are in host or
//! device memory. Between calls the handle is in host mode. [`RocBlas::run_reduction`] switches to device mode for one
//! call, and switches back before the stream is unlocked.

use std::sync::Arc;

use redroc_sys::rocblas::{self, _rocblas_handle, rocblas_handle, rocblas_pointer_mode, rocblas_status};

use super::{check, kernels};
use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::own_kernels::OwnKernels;
use crate::hip::library::{Span, StreamBound, create};
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice, HipStream, Pod};
use crate::{Error, ErrorKind, Result};

/// rocBLAS on one stream. Its routines are the traits of [this module](super).
///
/// Calls enqueue their work and return, unless they give a value to the host. Clones share one handle, and threads may
/// share it too. It may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Clone, Debug)]
pub struct RocBlas {
    /// In host pointer mode whenever the stream is not locked.
    handle: StreamBound<Handle<_rocblas_handle, rocblas_status>>,
    /// The kernels of `reduction.hip` that have been compiled so far.
    pub(super) own_kernels: Arc<OwnKernels>,
}

impl super::scalar::Sealed for RocBlas {}

impl RocBlas {
    /// Loads rocBLAS and binds a handle to the stream.
    ///
    /// # Errors
    ///
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if rocBLAS is not installed.
    /// - [`Unsupported`](crate::ErrorKind::Unsupported) if this rocBLAS has no kernels for the stream's GPU.
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) while the stream is capturing.
    /// - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if rocBLAS cannot allocate the handle's workspace.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        // Without kernels for this GPU, rocBLAS would abort the process.
        kernels::check(stream.context())?;
        let handle = StreamBound::create(&rocblas::LIBRARY, stream, |stream| {
            // `create!` pairs the new handle with its destructor, which `unless_faulted` skips after a GPU fault.
            // SAFETY: the call writes a new handle, which nothing else owns.
            let handle = unsafe { create!(rocblas::rocblas_create_handle(), rocblas_destroy_handle unless_faulted) }?;
            // SAFETY: the handle and the stream are live, and every use of the handle goes through this stream.
            unsafe { call!(rocblas::rocblas_set_stream(handle.raw(), stream)) }?;
            Ok(handle)
        })?;
        Ok(Self { handle, own_kernels: Arc::default() })
    }

    /// The stream that the handle's work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.handle.stream()
    }

    /// The library's handle, for [`sys`](crate::sys). Raw calls must leave the handle's stream and pointer mode as they
    /// are, overlap with no other call on the handle, and finish their work before the handle is dropped.
    pub fn as_raw(&self) -> rocblas_handle {
        self.handle.state().raw()
    }

    /// Makes a rocBLAS call in host pointer mode, with the stream locked and ordered after earlier work on `buffers`.
    ///
    /// `buffers` must name all device memory that the call touches. `call` must not use the stream's own methods or
    /// drop a buffer, since those take the same lock.
    #[inline]
    pub(crate) fn run(&self, buffers: &[Span], call: impl FnOnce(rocblas_handle) -> Result<()>) -> Result<()> {
        // `submit` also checks that the GPU can reach the buffers, keeps the handle alive until the GPU is done, and
        // fails during a graph capture.
        self.handle.submit(buffers, |handle| call(handle.raw()))
    }

    /// Like [`run`](Self::run), for a call that writes one value to device memory. `call` gets the address of `result`,
    /// which is checked to hold one element. A reduction of one vector names that vector twice.
    pub(super) fn run_reduction<R: Pod>(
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
            // Host mode is restored even if the call failed.
            set_mode(rocblas_pointer_mode::rocblas_pointer_mode_host).and(outcome)
        })
    }

    /// Lets `reduce` write to a temporary device buffer of one element, then waits for that value.
    ///
    /// In host pointer mode rocBLAS would return the value itself, but would wait with the stream locked.
    pub(super) fn reduce_to_host<R: Pod>(&self, reduce: impl FnOnce(&mut HipSlice<R>) -> Result<()>) -> Result<R> {
        let mut result = self.stream().uninitialised(1)?;
        reduce(&mut result)?;

        let mut value = [R::zeroed()];
        self.stream().memcpy_dtoh(&result, &mut value)?;
        Ok(value[0])
    }
}

impl Status for rocblas_status {
    #[inline]
    fn is_success(self) -> bool {
        // `perf_degraded` means that the result is right, but that more workspace would have been faster.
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
