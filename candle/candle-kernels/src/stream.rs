//! What all of candle's work on one GPU shares.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use redroc::blas::RocBlas;
use redroc::hip::{DeviceAddress, HipSlice, HipStream};
use redroc_ops::__batch::RowCopy;

use crate::held::HeldCopies;
use crate::{Error, Result};

/// A HIP stream, with its rocBLAS handle and the failure that it has yet to report.
#[derive(Debug)]
pub struct Stream {
    hip: Arc<HipStream>,
    held: HeldCopies,
    blas: OnceLock<RocBlas>,
    failure: Mutex<Option<Error>>,
    /// Whether there is one, to ask without a lock.
    failed: AtomicBool,
}

impl Stream {
    /// It loads no library yet.
    pub fn new(hip: Arc<HipStream>) -> Self {
        Self {
            hip,
            held: HeldCopies::default(),
            blas: OnceLock::new(),
            failure: Mutex::default(),
            failed: AtomicBool::new(false),
        }
    }

    /// The stream that its work goes to, for work that is enqueued at once.
    #[inline]
    pub fn hip(&self) -> &Arc<HipStream> {
        self.keep_failure(self.held.enqueue(&self.hip));
        &self.hip
    }

    /// The same stream, to keep. From now on no copy is held back to share a launch.
    pub fn share(&self) -> &Arc<HipStream> {
        self.keep_failure(self.held.stop(&self.hip));
        &self.hip
    }

    /// Memory for this stream's work, with its address. [`before_freeing`](Self::before_freeing) must precede its drop.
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

    /// Enqueues any copy that was held back and that uses this memory.
    #[inline]
    pub fn before_freeing(&self, address: DeviceAddress, bytes: usize) {
        self.keep_failure(self.held.before_freeing(&self.hip, address.0..address.0 + bytes));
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
        if let Err(error) = work(stream) {
            stream.fail(format!("`{function}`: {error}").into());
        }
    }

    /// Keeps the error of a call that cannot return it. The first one stands.
    #[cold]
    pub fn fail(&self, error: Error) {
        let mut failure = self.failure.lock();
        failure.get_or_insert(error);
        self.failed.store(true, Relaxed);
    }

    /// Reports, once, what [`fail`](Self::fail) was given.
    #[inline]
    pub fn take_failure(&self) -> Result<()> {
        if !self.failed.load(Relaxed) {
            return Ok(());
        }
        let mut failure = self.failure.lock();
        self.failed.store(false, Relaxed);
        failure.take().map_or(Ok(()), Err)
    }
}
