//! What all of candle's work on one GPU shares.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use redroc::blas::RocBlas;
use redroc::hip::{DeviceAddress, HipContext, HipSlice, HipStream};
use redroc_ops::__batch::RowCopy;

use crate::failures::Failures;
use crate::faults::Faults;
use crate::held::HeldCopies;
use crate::{Error, Result};

/// A HIP stream, with its rocBLAS handle and the failures that it has yet to report.
#[derive(Debug)]
pub struct Stream {
    hip: Arc<HipStream>,
    held: HeldCopies,
    blas: OnceLock<RocBlas>,
    failures: Failures,
    faults: Faults,
}

impl Stream {
    /// Makes a HIP stream that nothing else uses. It loads no library yet.
    pub fn new(context: &Arc<HipContext>) -> redroc::Result<Self> {
        let hip = context.new_stream()?;
        hip.__forbid_capture("it is candle's, and a graph could not keep candle's tensors alive");
        let held = HeldCopies::default();
        let failures = Failures::default();
        let faults = Faults::new(context.ordinal());
        Ok(Self { hip, held, blas: OnceLock::new(), failures, faults })
    }

    /// The stream that its work goes to, for work that is enqueued at once.
    #[inline]
    pub fn hip(&self) -> &Arc<HipStream> {
        self.faults.expose();
        self.keep_failure(self.held.enqueue(&self.hip));
        &self.hip
    }

    /// Makes a call that waits for the stream, and reports what its kernels found wrong.
    pub fn wait(&self, call: impl FnOnce(&Arc<HipStream>) -> redroc::Result<()>) -> redroc::Result<()> {
        self.keep_failure(self.held.enqueue(&self.hip));
        self.faults.wait(|| call(&self.hip))
    }

    /// The same stream, to keep. From now on no copy is held back to share a launch.
    pub fn share(&self) -> &Arc<HipStream> {
        self.keep_failure(self.held.stop(&self.hip));
        &self.hip
    }

    /// Memory for this stream's work, with its address. It must end in [`free`](Self::free).
    ///
    /// # Safety
    ///
    /// Each byte must be written before it is read.
    #[inline]
    pub unsafe fn alloc(&self, bytes: usize) -> redroc::Result<(HipSlice<u8>, DeviceAddress)> {
        // SAFETY: the caller's promise.
        let memory = unsafe { self.hip.alloc(bytes) }?;
        let address = redroc::hip::DevicePtr::device_ptr(&memory, &self.hip)?;
        Ok((memory, address))
    }

    /// Drops memory, once no copy that was held back needs it.
    #[inline]
    pub fn free(&self, memory: HipSlice<u8>) {
        self.keep_failure(self.held.free(&self.hip, memory));
    }

    /// Takes charge of a copy, or says that it has not.
    ///
    /// # Safety
    ///
    /// Its memory must come from [`alloc`](Self::alloc).
    pub(crate) unsafe fn hold(&self, copy: RowCopy) -> Result<bool> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.held.hold(&self.hip, copy) }?)
    }

    #[inline]
    fn keep_failure(&self, result: redroc::Result<()>) {
        result.unwrap_or_else(|error| self.fail(format!("`copy2d`: {error}").into()));
    }

    /// rocBLAS on this stream, which the first call loads.
    pub(crate) fn blas(&self) -> Result<&RocBlas> {
        let hip = self.hip();
        match self.blas.get() {
            Some(blas) => Ok(blas),
            None => Ok(RocBlas::new(hip.clone()).map(|new| self.blas.get_or_init(|| new))?),
        }
    }

    /// The handle that the [`ffi`](crate::ffi) functions take.
    pub fn as_raw(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(std::ptr::from_ref(self).expose_provenance())
    }

    /// Does the work of an [`ffi`](crate::ffi) function, and keeps its error for later.
    ///
    /// # Safety
    ///
    /// `raw` must come from [`as_raw`](Self::as_raw), of a stream that is still there.
    pub(crate) unsafe fn enter(raw: *mut c_void, function: &str, work: impl FnOnce(&Self) -> Result<()>) {
        // SAFETY: the caller's promise.
        let stream = unsafe { &*raw.cast::<Self>() };
        // After a failure, the addresses that it was given may be of no use.
        if !stream.failures.has_own()
            && let Err(error) = work(stream)
        {
            stream.fail(format!("`{function}`: {error}").into());
        }
    }

    /// Keeps the error of a call that cannot return it.
    pub fn fail(&self, error: Error) {
        self.failures.keep(error);
    }

    /// Reports what [`fail`](Self::fail) was given: to the thread that failed, and to the first other that asks.
    #[inline]
    pub fn take_failure(&self) -> Result<()> {
        self.failures.take()
    }
}
