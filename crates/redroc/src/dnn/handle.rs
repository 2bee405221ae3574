//! The handle of MIOpen, AMD's neural-network library, and the translation of its statuses into errors.
//!
//! Each operation's module adds its methods to [`Miopen`]. A method either calls MIOpen through [`Miopen::submit`],
//! or launches one of redroc's own kernels, which the handle caches (see [`kernels`](super::kernels)).

use std::ffi::c_void;
use std::sync::Arc;

use redroc_sys::miopen::{self, miopenHandle, miopenHandle_t, miopenStatus_t};

use super::convolution::AlgorithmCache;
use crate::hip::HipStream;
use crate::hip::call::Status;
use crate::hip::handle::Handle;
use crate::hip::library::own_kernels::OwnKernels;
use crate::hip::library::{Span, StreamBound, create};
use crate::{Error, ErrorKind, Result};

/// An owned MIOpen object, such as a tensor descriptor, which is destroyed on drop.
pub(super) type Descriptor<T> = Handle<T, miopenStatus_t>;

/// MIOpen takes its scaling factors as pointers to `f32`, whatever the element type.
const fn scaling_factor(value: &f32) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

/// The `alpha` of MIOpen's `output = alpha × result + beta × output`, for a call that overwrites its output.
pub(super) const ONE: *mut c_void = scaling_factor(&1.0);
/// The `beta` that goes with [`ONE`].
pub(super) const ZERO: *mut c_void = scaling_factor(&0.0);

/// MIOpen on one stream. Clones share the handle, with its kernels and its choices of algorithm.
///
/// Calls enqueue their work and return, once any kernel that they need is compiled. Threads may share the
/// handle, and it may be dropped while its work runs. Calls are refused while the stream is capturing.
#[derive(Clone, Debug)]
pub struct Miopen {
    pub(super) handle: StreamBound<Descriptor<miopenHandle>>,
    /// The algorithm that MIOpen chose for each convolution so far.
    pub(super) algorithms: Arc<AlgorithmCache>,
    /// The kernels of redroc's own that have been loaded so far.
    pub(super) kernels: Arc<OwnKernels>,
}

impl Miopen {
    /// Loads MIOpen and binds a handle to the stream.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Unavailable`] if MIOpen cannot be loaded.
    /// - [`ErrorKind::Unsupported`] if rocBLAS, which MIOpen calls, has no kernels for the stream's GPU.
    /// - [`ErrorKind::InvalidArgument`] if the stream is capturing a graph.
    pub fn new(stream: Arc<HipStream>) -> Result<Self> {
        crate::blas::kernels::check(stream.context())?;

        // SAFETY: the call writes a new handle, whose every use goes through this stream.
        let handle = StreamBound::create(&miopen::LIBRARY, stream, |stream| unsafe {
            // `create!` pairs the new handle with its destructor, which `unless_faulted` skips after a GPU fault.
            create!(miopen::miopenCreateWithStream(stream), miopenDestroy unless_faulted)
        })?;
        Ok(Self { handle, algorithms: Arc::default(), kernels: Arc::default() })
    }

    /// The stream that the handle's work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.handle.stream()
    }

    /// The library's handle, for [`sys`](crate::sys). Raw calls must not change the handle's stream, must overlap
    /// with no other call on the handle, and must finish their work before the handle is dropped.
    pub fn as_raw(&self) -> miopenHandle_t {
        self.handle.state().raw()
    }

    /// Runs `call` with exclusive use of the handle, after the earlier work on `buffers`.
    ///
    /// `buffers` must list all device memory that the call touches. Any MIOpen call may compile a kernel, so other
    /// threads are kept from loading a maths library meanwhile, which could deadlock with the compiler.
    pub(super) fn submit<R>(&self, buffers: &[Span], call: impl FnOnce(miopenHandle_t) -> Result<R>) -> Result<R> {
        // `submit` locks the stream, checks that the GPU can reach the buffers, and keeps the handle alive until the
        // GPU is done. It fails during a graph capture.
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
