//! Calls into ROCm, and turns statuses into errors.

use redroc_sys::LoadError;
use redroc_sys::hip::hipError_t;

use super::memory::prepare_library_retry;
use super::process::CallInProgress;
use crate::{Error, ErrorKind, Result};

/// Calls a function of `redroc-sys` and checks its status. It needs an `unsafe` block around it.
///
/// `once` marks a library call that must not be repeated when it runs out of memory.
macro_rules! call {
    (once $library:ident::$function:ident($($argument:expr),* $(,)?)) => {
        $crate::hip::call::check_once(stringify!($function), || redroc_sys::$library::$function($($argument),*))
    };
    ($library:ident::$function:ident($($argument:expr),* $(,)?)) => {
        $crate::hip::call::check(stringify!($function), || redroc_sys::$library::$function($($argument),*))
    };
}

/// Like `call!`, for a function that writes its result through the argument named between the bars.
macro_rules! get {
    (|$result:ident| $library:ident::$function:ident($($argument:expr),* $(,)?)) => {{
        let mut value = Default::default();
        let $result = &raw mut value;
        call!($library::$function($($argument),*)).map(|()| value)
    }};
}

/// A library's status type.
pub(crate) trait Status: Copy {
    /// Whether [`check`] may repeat a call that ran out of device memory. HIP's own calls are repeated by
    /// their callers instead, since some must never be made twice.
    const IS_REPEATABLE: bool = true;

    fn is_success(self) -> bool;
    fn error(self, call: &str) -> Error;
}

/// Makes a call, and once more if freeing the allocator's cache should let it succeed.
#[inline]
pub(crate) fn check<S: Status>(name: &str, mut call: impl FnMut() -> Result<S, LoadError>) -> Result<()> {
    match check_once(name, &mut call) {
        Err(error) if S::IS_REPEATABLE && error.status().is_some() && prepare_library_retry(&error) => {
            check_once(name, call)
        }
        outcome => outcome,
    }
}

/// Makes a call, if this thread and this process may.
#[inline]
pub(crate) fn check_once<S: Status>(name: &str, call: impl FnOnce() -> Result<S, LoadError>) -> Result<()> {
    super::stream::refuse_in_callback()?;
    let _in_progress = CallInProgress::begin()?;
    let status = call()?;
    if status.is_success() { Ok(()) } else { Err(status.error(name)) }
}

impl Status for hipError_t {
    const IS_REPEATABLE: bool = false;

    #[inline]
    fn is_success(self) -> bool {
        self == Self::hipSuccess
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        if self == Self::hipErrorNoDevice
            && let Err(missing) = redroc_sys::comgr::LIBRARY.load()
        {
            let advice = format!("no usable GPU was found. HIP sees none without its compiler library, and {missing}");
            return Error::from_status(ErrorKind::Unavailable, call, self.0 as i32, self.name(), &advice);
        }
        let (kind, advice) = match self {
            Self::hipErrorNoDevice | Self::hipErrorNotInitialized | Self::hipErrorInsufficientDriver => (
                ErrorKind::Unavailable,
                "no usable GPU was found. `cargo redroc doctor` says why, and `cargo redroc run` emulates one",
            ),
            Self::hipErrorOutOfMemory => (ErrorKind::OutOfMemory, ""),
            Self::hipErrorNotSupported => (ErrorKind::Unsupported, ""),
            Self::hipErrorNotFound => (ErrorKind::NotFound, ""),
            Self::hipErrorInvalidImage | Self::hipErrorNoBinaryForGpu | Self::hipErrorInvalidKernelFile => {
                (ErrorKind::InvalidCode, "")
            }
            Self::hipErrorStreamCaptureInvalidated => {
                (ErrorKind::Other, "other code made a blocking HIP call during the capture; capture it again")
            }
            Self::hipErrorIllegalAddress => (
                ErrorKind::Fault,
                "a kernel accessed memory out of bounds, and this process cannot use the GPU again. \
                 `cargo redroc --check …` shows where",
            ),
            Self::hipErrorLaunchFailure | Self::hipErrorAssert => {
                (ErrorKind::Fault, "a kernel aborted or faulted, and this process cannot use the GPU again")
            }
            _ => (ErrorKind::Other, ""),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}

impl Error {
    pub(crate) fn is(&self, status: hipError_t) -> bool {
        self.status() == Some(status.0 as i32)
    }
}

/// Reads the outcome of a query: whether the work is done.
pub(crate) fn is_done(query: Result<()>) -> Result<bool> {
    query.map(|()| true).or_else(|error| if error.is(hipError_t::hipErrorNotReady) { Ok(false) } else { Err(error) })
}

/// Clears a failure that has been dealt with, so that other code's `hipGetLastError` does not see it.
pub(crate) fn forget_last_error() {
    // SAFETY: this call has no arguments.
    let _ = unsafe { call!(hip::hipGetLastError()) };
}

/// A string that C code wrote into a buffer.
pub(crate) fn c_text(buffer: &[impl bytemuck::Pod]) -> String {
    let bytes: &[u8] = bytemuck::cast_slice(buffer);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
