//! The calls of a [`Session`] that may wait for the GPU: copies to and from the host, and synchronisation.
//!
//! A wait lets go of the executor, so that other threads' work goes on meanwhile. The values that the session holds do
//! not change, since whoever would write one then makes a copy.

use parking_lot::MutexGuard;
use redroc::Result;
use redroc::hip::{DeviceAddress, HipSlice};

use super::{Executor, Session};
use crate::run::Staging;

impl Session<'_> {
    /// Makes `call`, which must wait for the stream. Afterwards the outcome of every earlier check is known.
    fn wait(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut inner = self.inner.borrow_mut();
        let executor = inner.executor.as_mut().expect("the session has not ended");
        let mark = executor.engine.checks.mark();
        let is_shared = executor.is_shared;
        MutexGuard::unlocked(executor, || if is_shared { self.shared.faults.wait(call) } else { call() })?;

        let engine = &mut executor.engine;
        if engine.checks.mark() == mark {
            engine.settle();
        } else if !engine.checks.have_passed(mark) {
            engine.wait()?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`Queue::upload`](crate::Queue::upload).
    pub(crate) unsafe fn upload(&self, bytes: &[u8], address: DeviceAddress) -> Result<()> {
        let real = self.overwrite(address, bytes.len())?;
        // SAFETY: the session holds the value, or the memory is the caller's to promise.
        let mut target = unsafe { HipSlice::borrow_raw(self.stream, real, bytes.len()) };
        if !Staging::takes(bytes) {
            return self.wait(|| self.stream.memcpy_htod(bytes, &mut target));
        }
        let mut inner = self.inner.borrow_mut();
        let Executor { staging, is_shared, .. } = inner.executor();
        let synchronize = || self.stream.synchronize();
        let wait = || if *is_shared { self.shared.faults.wait(synchronize) } else { synchronize() };
        staging.upload(self.stream, bytes, &mut target, wait)
    }

    /// Waits for the stream, and copies from a buffer to the host.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read), and a [`Fault`](redroc::ErrorKind::Fault) if the buffer's value depends on an index
    /// that was out of range.
    ///
    /// # Safety
    ///
    /// As for an input of [`Queue::submit`](crate::Queue::submit).
    pub unsafe fn download(self, address: DeviceAddress, bytes: &mut [u8]) -> Result<()> {
        let real = self.read(address, bytes.len())?;
        // SAFETY: the session holds the value, or the memory is the caller's to promise.
        let source = unsafe { HipSlice::<u8>::borrow_raw(self.stream, real, bytes.len()) };
        // An empty copy would not wait.
        let stream = self.stream;
        self.wait(|| if bytes.is_empty() { stream.synchronize() } else { stream.memcpy_dtoh(&source, bytes) })?;
        self.check_reads()
    }

    /// Fails if anything that the session has read depends on an index that was out of range. It waits for the stream
    /// only if that is not known yet. The session must not have launched a kernel that checks indices.
    ///
    /// # Errors
    ///
    /// A [`Fault`](redroc::ErrorKind::Fault) for such an index, or whatever the wait fails with.
    pub fn check_reads(&self) -> Result<()> {
        let mut inner = self.inner.borrow_mut();
        for id in inner.read.clone() {
            let engine = &mut inner.executor().engine;
            if engine.checks.has_open(&engine.graph[id].taint) {
                engine.wait()?;
            }
            engine.graph[id].taint.report()?;
        }
        Ok(())
    }

    /// Launches all pending work.
    ///
    /// # Errors
    ///
    /// If some cannot be launched. It stays pending until its buffers are freed.
    pub fn flush(&self) -> Result<()> {
        self.inner.borrow_mut().executor().engine.flush()
    }

    /// Launches all pending work, and waits for it.
    ///
    /// # Errors
    ///
    /// As for [`flush`](Self::flush), and a [`Fault`](redroc::ErrorKind::Fault) for an index out of range that no read
    /// has reported.
    pub fn synchronize(self) -> Result<()> {
        let flushed = self.flush();
        self.wait(|| self.stream.synchronize())?;
        flushed?;
        self.inner.borrow_mut().executor().engine.checks.report_unread()
    }
}
