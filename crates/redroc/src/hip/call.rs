//! Calls ROCm's C functions, and turns the statuses that they return into errors.
//!
//! Calls of C functions go through the macros `call!` and `get!`. They refuse the call where it could deadlock
//! ([`check_may_use_gpu`]), count it so that the process's exit waits for it, and have the library's [`Status`] type
//! turn a failure into an [`Error`]. A maths library's call that ran out of device memory is made a second time, after
//! the allocator has emptied its cache.

use redroc_sys::LoadError;
use redroc_sys::hip::hipError_t;

use super::memory::prepare_library_retry;
use super::process::{CallInProgress, refuse_after_fork};
use super::{callback_flag, lock};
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

    /// The error for a status other than success. `call` is the name of the C function that returned it.
    fn error(self, call: &str) -> Error;
}

/// Fails in a forked child and inside a stream callback, where a call into HIP could deadlock.
///
/// Waiting for one of this crate's locks could deadlock there too, so call this before taking any.
#[inline]
pub(super) fn check_may_use_gpu() -> Result<()> {
    refuse_after_fork()?;
    if callback_flag::is_set() {
        return Err(Error::invalid("a stream callback may not use the GPU; hand the work to another thread"));
    }
    Ok(())
}

/// Makes a call, and once more if freeing the allocator's cache should let it succeed.
#[inline]
pub(crate) fn check<S: Status>(name: &str, mut call: impl FnMut() -> Result<S, LoadError>) -> Result<()> {
    match check_once(name, &mut call) {
        // `status()` is `None` if the call was refused before it reached the library. `prepare_library_retry` frees the
        // cache if memory was the cause, and tells whether a second try is safe.
        Err(error) if S::IS_REPEATABLE && error.status().is_some() && prepare_library_retry(&error) => {
            check_once(name, call)
        }
        outcome => outcome,
    }
}

/// Makes a call and checks its status, unless this thread may not use the GPU or the process is exiting.
#[inline]
pub(crate) fn check_once<S: Status>(name: &str, call: impl FnOnce() -> Result<S, LoadError>) -> Result<()> {
    check_may_use_gpu()?;
    // This fails once the process is exiting. Until the guard is dropped, an exit waits for the call.
    let _in_progress = CallInProgress::begin()?;
    // Debug builds check the order of locks against a record of those that the thread holds. ROCm may run a user's code
    // inside the call, which may take any lock, so the record is emptied for the call's length.
    let status = lock::with_empty_record(call)?;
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
        // HIP also reports "no device" when comgr, ROCm's compiler library, is missing. That needs different advice.
        if self == Self::hipErrorNoDevice
            && let Err(missing) = redroc_sys::comgr::LIBRARY.load()
        {
            let advice = format!("no usable GPU was found. HIP sees none without its compiler library, and {missing}");
            return Error::from_status(ErrorKind::Unavailable, call, self.0 as i32, self.name(), &advice);
        }
        // The advice is added to the error's message. An empty string adds none.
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
    /// Whether a HIP call returned this status.
    pub(crate) fn is(&self, status: hipError_t) -> bool {
        self.status() == Some(status.0 as i32)
    }
}

/// Whether the work is done, given the outcome of `hipStreamQuery` or `hipEventQuery`.
pub(crate) fn is_done(query: Result<()>) -> Result<bool> {
    match query {
        Ok(()) => Ok(true),
        Err(error) if error.is(hipError_t::hipErrorNotReady) => Ok(false),
        Err(error) => Err(error),
    }
}

/// Clears a failure that has been dealt with, so that other code's `hipGetLastError` does not see it.
pub(crate) fn forget_last_error() {
    // SAFETY: this call has no arguments.
    let _ = unsafe { call!(hip::hipGetLastError()) };
}

/// The string that C code wrote into a buffer, up to the first NUL.
pub(crate) fn c_text(buffer: &[impl bytemuck::Pod]) -> String {
    let bytes: &[u8] = bytemuck::cast_slice(buffer);
    let len = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..len]).into_owned()
}
