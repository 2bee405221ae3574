//! What all of candle's work on one GPU shares.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use redroc::blas::RocBlas;
use redroc::hip::HipStream;

use crate::{Error, Result};

/// A HIP stream, with its rocBLAS handle and the failure that it has yet to report.
#[derive(Debug)]
pub struct Stream {
    hip: Arc<HipStream>,
    blas: OnceLock<RocBlas>,
    failure: Mutex<Option<Error>>,
    /// Whether there is one, to ask without a lock.
    failed: AtomicBool,
}

impl Stream {
    /// It loads no library yet.
    pub fn new(hip: Arc<HipStream>) -> Self {
        Self { hip, blas: OnceLock::new(), failure: Mutex::default(), failed: AtomicBool::new(false) }
    }

    /// The stream that its work goes to.
    #[inline]
    pub fn hip(&self) -> &Arc<HipStream> {
        &self.hip
    }

    /// rocBLAS on this stream, which the first call loads.
    pub(crate) fn blas(&self) -> Result<&RocBlas> {
        match self.blas.get() {
            Some(blas) => Ok(blas),
            None => Ok(RocBlas::new(self.hip.clone()).map(|new| self.blas.get_or_init(|| new))?),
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
