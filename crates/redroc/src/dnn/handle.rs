//! The MIOpen handle, and how calls are made through it.

use std::ffi::c_void;
use std::sync::Arc;

use redroc_sys::miopen::{self, miopenHandle, miopenHandle_t, miopenStatus_t};

use super::convolution::Searches;
use crate::hip::HipStream;
use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::{Span, can_free};
use crate::{Error, ErrorKind, Result};

pub(super) type Descriptor<T> = Handle<T, miopenStatus_t>;

/// MIOpen takes its scaling factors as pointers to `f32`, whatever the element type.
pub(super) const fn factor(value: &f32) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

pub(super) const ONE: *mut c_void = factor(&1.0);
pub(super) const ZERO: *mut c_void = factor(&0.0);

/// MIOpen on one stream. Clones share the handle, with its kernels and its choices of algorithm.
///
/// Calls enqueue their work and return, once any kernel that they need is compiled. Threads may share
/// it, and it may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Clone, Debug)]
pub struct Miopen {
    pub(super) handle: Arc<Descriptor<miopenHandle>>,
    pub(super) stream: Arc<HipStream>,
    pub(super) searches: Arc<Searches>,
    pub(super) lrn_shapes: Arc<super::lrn::Shapes>,
}

/// # Safety
///
/// `handle` must be live, with no work pending, and is not to be used again.
unsafe fn destroy(handle: miopenHandle_t) -> Result<miopenStatus_t, redroc_sys::LoadError> {
    if !can_free() {
        return Ok(miopenStatus_t::miopenStatusInternalError);
    }
    // SAFETY: the caller gives the handle up.
    unsafe { miopen::miopenDestroy(handle) }
}

impl Drop for Miopen {
    fn drop(&mut self) {
        self.stream.retire(self.handle.clone());
    }
}

impl Miopen {
    /// Loads MIOpen and binds a handle to the stream.
    ///
    /// It fails with [`ErrorKind::Unsupported`] if rocBLAS, which MIOpen calls, has no kernels for
    /// the stream's GPU.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        crate::hip::loading::load(&miopen::LIBRARY)?;
        crate::blas::kernels::check(crate::hip::loading::load(&redroc_sys::rocblas::LIBRARY)?, stream.context())?;
        let handle = stream.submit(&Arc::new(()), &[], || {
            // SAFETY: the call writes a new handle, whose every use goes through this stream.
            unsafe { Ok(Handle::owned(get!(|raw| miopen::miopenCreateWithStream(raw, stream.as_raw()))?, destroy)) }
        })?;
        Ok(Self { handle: Arc::new(handle), stream, searches: Arc::default(), lrn_shapes: Arc::default() })
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.stream
    }

    /// Runs a public method that zeroes what MIOpen will read. A capture must not record that in its place.
    pub(super) fn in_steps<R>(&self, name: &str, body: impl FnOnce() -> Result<R>) -> Result<R> {
        super::check::named(name, || self.stream.outside_capture("calling a maths library", body))
    }

    /// Makes a call that has the handle to itself.
    pub(super) fn run<R>(&self, buffers: &[Span], call: impl FnOnce(miopenHandle_t) -> Result<R>) -> Result<R> {
        self.stream.submit(&self.handle, buffers, || crate::hip::loading::compiling(|| call(self.handle.raw())))
    }
}

impl Status for miopenStatus_t {
    fn is_success(self) -> bool {
        self == Self::miopenStatusSuccess
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::miopenStatusAllocFailed => (ErrorKind::OutOfMemory, ""),
            Self::miopenStatusNotImplemented | Self::miopenStatusUnsupportedOp => {
                (ErrorKind::Unsupported, "this MIOpen has no kernel for these types and sizes on this GPU")
            }
            _ => (ErrorKind::Other, "MIOpen gives its reason on stderr"),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}
