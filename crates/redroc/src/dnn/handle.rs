//! The MIOpen handle, and how calls are made through it.

use std::ffi::c_void;
use std::sync::Arc;

use redroc_sys::miopen::{self, miopenHandle, miopenHandle_t, miopenStatus_t};

use super::convolution::Searches;
use crate::hip::HipStream;
use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::own_kernels::OwnKernels;
use crate::hip::library::{Bound, Span, create};
use crate::{Error, ErrorKind, Result};

pub(super) type Descriptor<T> = Handle<T, miopenStatus_t>;

/// MIOpen takes its scaling factors as pointers to `f32`, whatever the element type.
const fn factor(value: &f32) -> *mut c_void {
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
    pub(super) handle: Bound<Descriptor<miopenHandle>>,
    pub(super) searches: Arc<Searches>,
    pub(super) kernels: Arc<OwnKernels>,
}

impl Miopen {
    /// Loads MIOpen and binds a handle to the stream.
    ///
    /// It fails with [`ErrorKind::Unsupported`] if rocBLAS, which MIOpen calls, has no kernels for
    /// the stream's GPU.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        crate::blas::kernels::check(stream.context())?;
        // SAFETY: the call writes a new handle, whose every use goes through this stream.
        let make = |stream| unsafe { create!(miopen::miopenCreateWithStream(stream), miopenDestroy unless_faulted) };
        let handle = Bound::create(&miopen::LIBRARY, stream, make)?;
        Ok(Self { handle, searches: Arc::default(), kernels: Arc::default() })
    }

    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.handle.stream()
    }

    /// The library's handle, for [`sys`](crate::sys). Raw calls must leave its stream as it is, overlap
    /// with no other call on it, and finish their work before it is dropped.
    pub fn as_raw(&self) -> miopenHandle_t {
        self.handle.state().raw()
    }

    /// Makes a call that has the handle to itself.
    pub(super) fn run<R>(&self, buffers: &[Span], call: impl FnOnce(miopenHandle_t) -> Result<R>) -> Result<R> {
        self.handle.submit(buffers, |handle| crate::hip::loading::compiling(|| call(handle.raw())))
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
