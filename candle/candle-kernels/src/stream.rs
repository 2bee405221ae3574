//! The one stream that carries all of candle's work on a GPU.
//!
//! candle passes many buffers as bare addresses, so `redroc` cannot track which work uses them. On a single stream, all
//! work is in order without any tracking. The `cudarc` stand-in owns one [`Stream`] for each GPU, and passes it to
//! every kernel's launch.
//!
//! Beside the HIP stream, a [`Stream`] has three helpers, and its methods keep them up to date:
//!
//! - [`HeldCopies`] batches small copies. It is flushed whenever the HIP stream is handed out.
//! - [`LateErrors`] keeps the errors of calls that cannot return one.
//! - [`Faults`] repeats a kernel's fault to every thread that had work on the stream.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use redroc::blas::RocBlas;
use redroc::hip::{DeviceAddress, DevicePtr, HipContext, HipSlice, HipStream};
use redroc_ops::__batch::RowCopy;

use crate::faults::Faults;
use crate::held_copies::HeldCopies;
use crate::late_errors::LateErrors;
use crate::{Error, Result};

/// A HIP stream, with its rocBLAS handle and the errors that it has yet to report.
///
/// It may hold small copies back, so that several share a launch. Each method that gives access to
/// the HIP stream enqueues those copies first.
#[derive(Debug)]
pub struct Stream {
    hip: Arc<HipStream>,
    held_copies: HeldCopies,
    blas: OnceLock<RocBlas>,
    late_errors: LateErrors,
    faults: Faults,
}

impl Stream {
    /// Makes a HIP stream that nothing else uses. It loads no maths library yet.
    ///
    /// # Errors
    ///
    /// If HIP cannot create a stream on this GPU.
    pub fn new(context: &Arc<HipContext>) -> redroc::Result<Self> {
        let hip = context.new_stream()?;
        // Any later attempt to capture this stream into a graph fails, with this text as the reason.
        hip.__forbid_capture("it is candle's, and a graph could not keep candle's tensors alive");
        Ok(Self {
            hip,
            held_copies: HeldCopies::default(),
            blas: OnceLock::new(),
            late_errors: LateErrors::default(),
            faults: Faults::new(context.ordinal()),
        })
    }

    /// The HIP stream, for work that the caller enqueues straight away.
    ///
    /// Call this again for each operation, since more copies may be held back in between. To keep the
    /// stream, use [`share`](Self::share).
    #[inline]
    pub fn hip(&self) -> &Arc<HipStream> {
        self.faults.note_pending_work();
        self.keep_copy_error(self.held_copies.flush(&self.hip));
        &self.hip
    }

    /// Makes `call`, which must wait for the HIP stream that it is given.
    ///
    /// # Errors
    ///
    /// If `call` fails. Also a [`Fault`](redroc::ErrorKind::Fault) if another thread's wait has found
    /// a kernel's fault while this thread had work on the stream.
    pub fn wait(&self, call: impl FnOnce(&Arc<HipStream>) -> redroc::Result<()>) -> redroc::Result<()> {
        self.keep_copy_error(self.held_copies.flush(&self.hip));
        self.faults.wait(|| call(&self.hip))
    }

    /// The HIP stream, for a caller that keeps it. After this call, no copy is ever held back.
    pub fn share(&self) -> &Arc<HipStream> {
        self.keep_copy_error(self.held_copies.disable(&self.hip));
        &self.hip
    }

    /// Allocates memory for this stream's work, and returns it with its address. Release it with
    /// [`free`](Self::free), and not by dropping it.
    ///
    /// # Errors
    ///
    /// If the GPU has too little free memory, or HIP fails.
    ///
    /// # Safety
    ///
    /// Each byte must be written before it is read.
    #[inline]
    pub unsafe fn alloc(&self, bytes: usize) -> redroc::Result<(HipSlice<u8>, DeviceAddress)> {
        // SAFETY: the caller's promise.
        let memory = unsafe { self.hip.alloc(bytes) }?;
        let address = memory.device_ptr(&self.hip)?;
        Ok((memory, address))
    }

    /// Releases memory from [`alloc`](Self::alloc), as soon as no held copy needs it.
    #[inline]
    pub fn free(&self, memory: HipSlice<u8>) {
        self.keep_copy_error(self.held_copies.free(&self.hip, memory));
    }

    /// Holds a copy back to share a launch. If this returns `false`, the caller must enqueue the copy.
    ///
    /// # Safety
    ///
    /// The copy's buffers must come from [`alloc`](Self::alloc).
    pub(crate) unsafe fn try_hold(&self, copy: RowCopy) -> Result<bool> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.held_copies.try_hold(&self.hip, copy) }?)
    }

    /// Keeps the error of a flush for later. The `copy2d` launches that it belongs to have already returned.
    #[inline]
    fn keep_copy_error(&self, result: redroc::Result<()>) {
        if let Err(error) = result {
            self.fail(format!("`copy2d`: {error}").into());
        }
    }

    /// The rocBLAS handle of this stream. The first call loads the library.
    pub(crate) fn blas(&self) -> Result<&RocBlas> {
        // This comes first even if the handle exists: it enqueues the held copies ahead of the caller's product.
        let hip = self.hip();
        if let Some(blas) = self.blas.get() {
            return Ok(blas);
        }
        let blas = RocBlas::new(hip.clone())?;
        Ok(self.blas.get_or_init(|| blas))
    }

    /// The handle that the [`ffi`](crate::ffi) functions take. It is this value's address.
    pub fn as_raw(&self) -> *mut c_void {
        // candle passes the handle to some functions as an integer, so its provenance must be exposed.
        std::ptr::with_exposed_provenance_mut(std::ptr::from_ref(self).expose_provenance())
    }

    /// Runs `work` as the body of the [`ffi`](crate::ffi) function named `function`, and keeps any error for later.
    ///
    /// # Safety
    ///
    /// `raw` must come from [`as_raw`](Self::as_raw), of a stream that is still alive.
    pub(crate) unsafe fn run_ffi(raw: *mut c_void, function: &str, work: impl FnOnce(&Self) -> Result<()>) {
        // SAFETY: the caller's promise.
        let stream = unsafe { &*raw.cast::<Self>() };
        // After an unreported error, the function's pointers may be invalid: a failed `device_ptr` gives null.
        if stream.late_errors.current_thread_has_failed() {
            return;
        }
        if let Err(error) = work(stream) {
            stream.fail(format!("`{function}`: {error}").into());
        }
    }

    /// Keeps the error of a call that cannot return it, for [`take_failure`](Self::take_failure).
    pub fn fail(&self, error: Error) {
        self.late_errors.keep(error);
    }

    /// Reports an error that was given to [`fail`](Self::fail).
    ///
    /// # Errors
    ///
    /// If such an error is waiting. Each is returned once to the thread that failed, and before that
    /// to the first other thread that asks, if any does.
    #[inline]
    pub fn take_failure(&self) -> Result<()> {
        self.late_errors.take()
    }
}
