//! Work that cannot be deferred: reads by the host, waits, and operations that the queue has no [`Kind`] for.
//!
//! A [`Session`] has the stream to itself. It turns handles into real addresses, and computes whatever pending work
//! that takes. When it ends, what it has written depends on what it has read, and on any index that its kernels have
//! checked.

mod waits;

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::MutexGuard;
use redroc::Result;
use redroc::hip::{DeviceAddress, HipStream};
use redroc_ops::__ReportWord as ReportWord;
use smallvec::SmallVec;

use super::exposures::Exposure;
use super::{Executor, Shared};
use crate::checks::Taint;
use crate::graph::{State, ValueId};
use crate::handle::Handle;
use crate::{Kind, Operation};

/// One piece of work that runs at once, such as one operation or one copy to the host.
///
/// An address that it gives is good until it ends. A real address that is in no buffer is given back as it is.
pub struct Session<'q> {
    shared: &'q Shared,
    stream: &'q Arc<HipStream>,
    inner: RefCell<Inner<'q>>,
    report: ReportWord,
}

struct Inner<'q> {
    /// `None` only while the session is dropped.
    executor: Option<MutexGuard<'q, Executor>>,
    /// The values that it has read, which it holds.
    read: SmallVec<[ValueId; 4]>,
    /// The values that it has written, which it holds too.
    written: SmallVec<[ValueId; 2]>,
}

impl Inner<'_> {
    fn executor(&mut self) -> &mut Executor {
        self.executor.as_mut().expect("the session has not ended")
    }

    /// The value of a buffer, stored.
    fn read(&mut self, buffer: usize) -> Result<ValueId> {
        let engine = &mut self.executor().engine;
        let id = engine.graph.value_of(buffer);
        engine.store(id)?;
        engine.graph.hold(id);
        self.read.push(id);
        Ok(id)
    }

    /// A stored value for the buffer that nothing else can see, so that it may be changed in place. Unless it
    /// `keeps_elements`, they may be anything.
    fn write(&mut self, buffer: usize, keeps_elements: bool) -> Result<ValueId> {
        let engine = &mut self.executor().engine;
        let bytes = engine.graph.buffers[buffer].bytes;
        let old = engine.graph.buffers[buffer].value.filter(|&old| keeps_elements || engine.graph[old].is_pinned);
        if let Some(old) = old {
            engine.store(old)?;
            let is_only_holder = engine.graph[old].holders == 1 || engine.graph[old].is_pinned;
            while is_only_holder && let Some(&reader) = engine.graph[old].readers.first() {
                engine.store(reader)?;
            }
        }

        let id = match old {
            Some(old) if engine.graph[old].holders == 1 || engine.graph[old].is_pinned => old,
            _ => {
                engine.limit_orphans();
                let mut memory = engine.with_memory(|engine| engine.runner.launcher.alloc(bytes))?;
                if let Some(State::Stored(elements)) = old.map(|old| &engine.graph[old].state) {
                    engine.runner.stream().memcpy_dtod(&**elements, &mut *memory)?;
                }
                let id = engine.graph.insert(bytes, State::Stored(memory));
                engine.graph.values[id].taint = old.map(|old| engine.graph[old].taint.clone()).unwrap_or_default();
                engine.graph.bind(buffer, id);
                id
            }
        };
        if !keeps_elements {
            engine.graph.values[id].taint = Taint::default();
        }
        engine.graph.hold(id);
        self.written.push(id);
        Ok(id)
    }
}

impl<'q> Session<'q> {
    pub(super) fn new(
        shared: &'q Shared,
        stream: &'q Arc<HipStream>,
        mut executor: MutexGuard<'q, Executor>,
    ) -> Result<Self> {
        executor.engine.runner.launcher.wait_until_sent()?;
        if executor.engine.checks.is_full() {
            executor.engine.wait()?;
        }
        if executor.is_shared {
            shared.faults.expose();
        }
        let word = (!executor.is_shared).then(|| executor.engine.checks.next_word());
        // SAFETY: the word lasts as long as the queue, and HIP frees pinned memory only when the GPU is idle.
        let report = unsafe { ReportWord::new(word) };
        let inner = Inner { executor: Some(executor), read: SmallVec::new(), written: SmallVec::new() };
        Ok(Self { shared, stream, inner: RefCell::new(inner), report })
    }

    /// The stream, for the session's work. That work must not wait.
    pub fn stream(&self) -> &'q Arc<HipStream> {
        self.stream
    }

    fn resolve(
        &self,
        address: DeviceAddress,
        bytes: usize,
        value: impl FnOnce(&mut Inner, Handle) -> Result<ValueId>,
    ) -> Result<DeviceAddress> {
        let Some(handle) = self.shared.recorder.lock().locate(address, bytes)? else { return Ok(address) };
        let mut inner = self.inner.borrow_mut();
        let id = value(&mut inner, handle)?;
        Ok(DeviceAddress(inner.executor().engine.graph.address(id).0 + handle.offset))
    }

    /// The real address of `bytes` that are to be read.
    ///
    /// # Errors
    ///
    /// If they are not within their buffer, or its value cannot be computed or given memory.
    pub fn read(&self, address: DeviceAddress, bytes: usize) -> Result<DeviceAddress> {
        self.resolve(address, bytes, |inner, handle| inner.read(handle.buffer))
    }

    /// The real address of `bytes` that are to be read or written. The buffer keeps its elements.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn modify(&self, address: DeviceAddress, bytes: usize) -> Result<DeviceAddress> {
        self.resolve(address, bytes, |inner, handle| {
            inner.executor().engine.graph.buffers[handle.buffer].is_blank &= bytes == 0;
            inner.write(handle.buffer, true)
        })
    }

    /// The real address of `bytes` that are all to be written, and not read.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn overwrite(&self, address: DeviceAddress, bytes: usize) -> Result<DeviceAddress> {
        self.overwrite_with(address, bytes, false)
    }

    fn overwrite_with(&self, address: DeviceAddress, bytes: usize, are_zeros: bool) -> Result<DeviceAddress> {
        self.resolve(address, bytes, |inner, handle| {
            let graph = &mut inner.executor().engine.graph;
            let buffer = &mut graph.buffers[handle.buffer];
            buffer.is_blank &= are_zeros;
            let is_whole = bytes == buffer.bytes;
            // Memory that the buffer has to itself serves again.
            let own = buffer.value.filter(|&id| {
                let value = &graph[id];
                value.definition().is_none() && value.holders == 1 && value.readers.is_empty()
            });
            if let Some(id) = own.filter(|_| is_whole) {
                graph.values[id].taint = Taint::default();
            }
            inner.write(handle.buffer, !is_whole || own.is_some())
        })
    }

    /// # Safety
    ///
    /// As for [`Queue::submit`](super::Queue::submit).
    pub(super) unsafe fn run(&self, mut operation: Operation) -> Result<()> {
        for input in &mut operation.inputs {
            input.address = self.read(input.address, input.span())?;
        }
        let output = &mut operation.output;
        let adds_to_output = matches!(operation.kind, Kind::Product { beta, .. } if beta != 0.0);
        output.address = if output.layout.is_contiguous() && output.layout.offset() == 0 && !adds_to_output {
            self.overwrite_with(output.address, output.span(), matches!(operation.kind, Kind::Zeros))?
        } else {
            self.modify(output.address, output.span())?
        };
        // SAFETY: each operand is within a stored value that the session holds, or is the caller's to promise.
        unsafe { self.inner.borrow_mut().executor().engine.runner.run_now(&operation) }
    }

    pub(super) fn share(&self) -> Result<()> {
        self.inner.borrow_mut().executor().is_shared = true;
        self.flush()
    }

    /// Pins a buffer, and says whether it was blank.
    pub(super) fn pin(&self, buffer: usize) -> Result<bool> {
        let mut inner = self.inner.borrow_mut();
        let id = inner.write(buffer, true)?;
        let graph = &mut inner.executor().engine.graph;
        graph.values[id].is_pinned = true;
        self.shared.recorder.lock().pin(buffer, graph.address(id));
        Ok(std::mem::take(&mut graph.buffers[buffer].is_blank))
    }

    pub(super) fn prepare_for_foreign(&self, exposures: &[Exposure]) -> Result<()> {
        let mut inner = self.inner.borrow_mut();
        inner.executor().engine.flush_readers_of_pinned()?;
        for exposure in exposures {
            let buffer = exposure.handle.buffer;
            if exposure.is_written { inner.write(buffer, true) } else { inner.read(buffer) }?;
        }
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let inner = self.inner.get_mut();
        let mut executor = inner.executor.take().expect("a session is dropped once");
        let is_shared = executor.is_shared;
        let engine = &mut executor.engine;

        let mut taint =
            self.report.message().filter(|_| !is_shared).map(|message| engine.checks.open(message)).unwrap_or_default();
        for &id in &inner.read {
            taint.join(&engine.graph[id].taint);
        }
        for &id in &inner.written {
            engine.graph.values[id].taint.join(&taint);
        }
        for &id in inner.read.iter().chain(&inner.written) {
            engine.graph.release(id);
        }
        // Without a worker, buffers that were freed meanwhile would keep their memory until the next session.
        if self.shared.recorder.lock().is_eager {
            drop(self.shared.caught_up(executor));
        }
    }
}
