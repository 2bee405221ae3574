//! The [`Queue`]: what a framework calls, from any thread.
//!
//! It has two halves, each behind a lock. The [`Recorder`] takes deferred calls. The [`Executor`] has the values and
//! the stream, and belongs to the [`worker`] or to a caller's [`Session`]. Whoever takes the executor first moves the
//! log into it. The executor's lock is always taken before the recorder's.

mod exposures;
mod faults;
mod log;
mod recorder;
mod session;
mod worker;

use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex, MutexGuard};
use redroc::hip::{DeviceAddress, HipStream};
use redroc::{Error, ErrorKind, Result};
use redroc_ops::__fused::Flash;
use redroc_ops::{__invalid as invalid, DType, Expr, Layout};
pub use session::Session;

use self::exposures::Exposure;
use self::faults::Faults;
use self::log::Log;
use self::recorder::{Recorder, WorkerState};
use crate::engine::Engine;
use crate::handle::{Handle, MAX_BYTES};
use crate::run::Staging;
use crate::schedule::Thread;
use crate::waiting::poll;
use crate::{Kind, Operand, Operation};

/// The environment variable that [`Fusion::from_environment`] reads.
const VARIABLE: &str = "REDROC_FUSION";
/// A caller that gets this many events ahead of the worker waits, and helps. That bounds the log.
const MAX_BACKLOG: usize = 4096;

/// Whether a queue defers and fuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fusion {
    /// Operations are recorded, and run later in fewer launches.
    On,
    /// Each buffer gets memory when it is allocated, and each operation is launched when it is submitted.
    Off,
}

impl Fusion {
    /// What `REDROC_FUSION` says: `on`, which is the default, or `off`.
    ///
    /// # Errors
    ///
    /// If it says anything else.
    pub fn from_environment() -> Result<Self> {
        match std::env::var_os(VARIABLE) {
            None => Ok(Self::On),
            Some(value) if value.is_empty() || value == "on" => Ok(Self::On),
            Some(value) if value == "off" => Ok(Self::Off),
            Some(value) => Err(invalid(format_args!("{VARIABLE} is {value:?}, but must be `on` or `off`"))),
        }
    }
}

/// What foreign code is known to do with a buffer whose real address it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// It writes the buffer, which then depends on whatever that code reads.
    Write,
    /// It may read or write. The buffer counts as written if nothing has used it before, other than to zero it.
    Unknown,
}

/// The half of a queue that does the work.
struct Executor {
    engine: Engine,
    staging: Staging,
    /// The log that was taken last, whose allocations the recorder gets back.
    spare_log: Log,
    /// Whether other code has the stream, and so must hear of bad indices when it waits.
    is_shared: bool,
}

struct Shared {
    /// Two threads write the two halves all the time, so they must not share a cache line.
    recorder: CachePadded<Mutex<Recorder>>,
    executor: Mutex<Executor>,
    wake_worker: Condvar,
    faults: Faults,
}

impl Shared {
    /// Locks the recorder. That fails in a forked child, where a thread that is gone may hold the lock.
    #[inline]
    fn record(&self) -> Result<MutexGuard<'_, Recorder>> {
        redroc::hip::__refuse_after_fork()?;
        Ok(self.recorder.lock())
    }

    /// Moves the log into the executor, which launches what has become due.
    fn caught_up<'a>(&self, mut guard: MutexGuard<'a, Executor>) -> MutexGuard<'a, Executor> {
        let Executor { engine, spare_log: log, .. } = &mut *guard;
        std::mem::swap(log, &mut self.recorder.lock().log);
        log.empty_into(engine);
        guard
    }
}

/// Buffers, and the operations on them that are to run on one stream. Threads may share it.
///
/// An operation's own faults are reported when it is submitted. What goes wrong later, such as a lack of memory or an
/// index out of range, is reported by each read of a value that depends on it.
pub struct Queue {
    shared: Arc<Shared>,
    stream: Arc<HipStream>,
    worker: Mutex<Option<JoinHandle<()>>>,
    /// No buffer of over this many bytes can ever have memory.
    max_bytes: usize,
}

impl Queue {
    /// A queue for a stream that nothing else uses.
    ///
    /// # Errors
    ///
    /// If HIP cannot allocate a little pinned memory.
    pub fn new(stream: Arc<HipStream>, fusion: Fusion) -> Result<Self> {
        let engine = Engine::new(stream.clone())?;
        let executor = Executor { engine, staging: Staging::default(), spare_log: Log::default(), is_shared: false };
        let mut recorder = Recorder::default();
        recorder.is_eager = fusion == Fusion::Off;
        let recorder = CachePadded::new(Mutex::new(recorder));
        let faults = Faults::new(stream.context().ordinal());
        let shared = Shared { recorder, executor: Mutex::new(executor), wake_worker: Condvar::new(), faults };
        let max_bytes = stream.context().properties().total_memory;
        Ok(Self { shared: Arc::new(shared), stream, worker: Mutex::default(), max_bytes })
    }

    /// Makes a buffer, and gives its handle. It gets memory when a launch writes it, if one ever does.
    ///
    /// # Errors
    ///
    /// If no handle can span it. Without fusion, also if the GPU cannot hold it now.
    ///
    /// # Safety
    ///
    /// Each byte must be written before it is read.
    #[inline]
    pub unsafe fn alloc(&self, bytes: usize) -> Result<DeviceAddress> {
        if bytes >= MAX_BYTES {
            return Err(Error::new(
                ErrorKind::OutOfMemory,
                format!("cannot allocate {bytes} bytes: no GPU has so many"),
            ));
        }
        let mut recorder = self.shared.record()?;
        let address = recorder.alloc(bytes)?.encode();
        if !recorder.is_eager {
            self.rouse_worker(recorder);
            return Ok(address);
        }
        drop(recorder);
        self.session().and_then(|session| session.modify(address, 0)).inspect_err(|_| self.free(address))?;
        Ok(address)
    }

    /// Ends a buffer, given its handle. Work that is still to run keeps what it needs of it. This never waits.
    #[inline]
    pub fn free(&self, address: DeviceAddress) {
        let Some(handle) = Handle::decode(address) else { return };
        let Ok(mut recorder) = self.shared.record() else { return };
        recorder.free(handle.buffer);
        if !recorder.is_eager {
            return self.rouse_worker(recorder);
        }
        drop(recorder);
        // A session may be waiting for a stream callback that has come here. It takes the log when it ends.
        if let Some(executor) = self.shared.executor.try_lock()
            && executor.engine.runner.launcher.is_all_sent()
        {
            drop(self.shared.caught_up(executor));
        }
    }

    /// Has an operation run, after everything that was submitted before it.
    ///
    /// # Errors
    ///
    /// If an operand is not within its buffer, or `redroc-ops` refuses the operation. Also if it is not
    /// deferred, and fails.
    ///
    /// # Safety
    ///
    /// An operand with a real address that is not from [`expose`](Self::expose) must be live memory of the GPU, which
    /// no other stream uses. The output must overlap no input.
    #[inline]
    pub unsafe fn submit(&self, mut operation: Operation) -> Result<()> {
        if operation.is_regular() && self.can_succeed(&operation) {
            let mut recorder = self.shared.record()?;
            if !recorder.is_eager && recorder.prepare(&mut operation)? {
                recorder.log.push_operation(operation, Thread::current());
                let is_far_ahead = recorder.log.len() > MAX_BACKLOG;
                self.rouse_worker(recorder);
                return if is_far_ahead { self.session().map(drop) } else { Ok(()) };
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.session()?.run(operation) }
    }

    /// Whether an operation's result fits in the GPU's memory, or may never need any, as attention's scores and a
    /// convolution's patches do. Any other is run at once, so that its caller gets the error.
    #[inline]
    fn can_succeed(&self, operation: &Operation) -> bool {
        // Scores may be converted to a type that is four times as wide.
        let is_of_like_size = |input: &Operand| input.span() > self.max_bytes / 4;
        let may_be_scores = || {
            let width = operation.inputs.first().and_then(|queries| queries.layout.shape().last());
            matches!(operation.kind, Kind::Product { .. })
                && width.is_some_and(|&width| Flash::is_preferred([0; 3], [width; 2]))
        };
        operation.output.span() <= self.max_bytes
            || may_be_scores()
            || matches!(operation.kind, Kind::Unfold(_))
            || operation.inputs.iter().any(is_of_like_size)
    }

    /// Copies host memory to a buffer. A small copy does not wait for the GPU.
    ///
    /// # Errors
    ///
    /// If the buffer is too short or cannot be given memory, or HIP fails.
    ///
    /// # Safety
    ///
    /// As for the output of [`submit`](Self::submit).
    pub unsafe fn upload(&self, bytes: &[u8], address: DeviceAddress) -> Result<()> {
        // A scalar is recorded as a constant, which its readers can take as an argument.
        let scalar: Option<(DType, Expr)> = match *bytes {
            [a] => Some((DType::U8, a.into())),
            [a, b] => Some((DType::I16, i16::from_ne_bytes([a, b]).into())),
            [a, b, c, d] => Some((DType::I32, i32::from_ne_bytes([a, b, c, d]).into())),
            _ => None,
        };
        let is_eager = self.shared.record()?.is_eager;
        match scalar.filter(|_| !is_eager && address.0.is_multiple_of(bytes.len())) {
            Some((dtype, constant)) => {
                let output = Operand { address, dtype, layout: Layout::contiguous(&[])? };
                // SAFETY: the caller's promise.
                unsafe { self.submit(Operation::new(Kind::Map(constant), [], output)) }
            }
            // SAFETY: the caller's promise.
            None => unsafe { self.session()?.upload(bytes, address) },
        }
    }

    /// Takes the stream for work that runs at once. Other threads can record meanwhile, but their sessions wait,
    /// except while this one waits for the GPU.
    ///
    /// # Errors
    ///
    /// If this thread may not use the GPU, as in a stream callback or a forked child.
    pub fn session(&self) -> Result<Session<'_>> {
        // In both of those the lock may never be free.
        self.stream.context().bind_to_thread()?;
        let executor = poll(|| self.shared.executor.try_lock()).unwrap_or_else(|| self.shared.executor.lock());
        Session::new(&self.shared, &self.stream, self.shared.caught_up(executor))
    }

    /// Pins a buffer, and gives the real address for a place in it. A real address is given back as it is.
    ///
    /// Foreign code may use the address within [`run_foreign`](Self::run_foreign), or on the stream after
    /// [`share`](Self::share).
    ///
    /// # Errors
    ///
    /// If the buffer's value cannot be computed or given memory.
    #[inline]
    pub fn expose(&self, address: DeviceAddress, intent: Use) -> Result<DeviceAddress> {
        let Some(handle) = Handle::decode(address) else { return Ok(address) };
        let mut is_written = intent == Use::Write;
        let mut recorder = self.shared.record()?;
        loop {
            if let Some(real) = recorder.pinned_address(handle)? {
                exposures::note(Exposure { handle, real, is_written });
                return Ok(real);
            }
            drop(recorder);
            is_written |= self.session()?.pin(handle.buffer)?;
            recorder = self.shared.recorder.lock();
        }
    }

    /// Calls `enqueue`, which may put work on the stream that uses any pinned buffer.
    ///
    /// It counts as reading the buffers that this thread has exposed since its last such call, and as writing those of
    /// them that were [for writing](Use).
    ///
    /// # Errors
    ///
    /// If earlier work that reads a pinned buffer cannot be launched, or `enqueue` fails.
    pub fn run_foreign(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        let session = self.session()?;
        let recorder = self.shared.recorder.lock();
        // A freed buffer, or one of another queue, is not pinned at its address here.
        let is_live = |exposure: &Exposure| recorder.pinned_address(exposure.handle).ok() == Some(Some(exposure.real));
        let exposures = exposures::take(is_live);
        drop(recorder);
        session.prepare_for_foreign(&exposures)?;
        enqueue()
    }

    /// Launches all pending work, and defers none from now on. The caller may then use the stream whenever it likes.
    ///
    /// # Errors
    ///
    /// If some pending work cannot be launched. The stream is shared all the same.
    pub fn share(&self) -> Result<()> {
        self.shared.record()?.is_eager = true;
        self.session()?.share()
    }

    /// The stream. Until the queue is [shared](Self::share), work may be put on it only in a [`Session`] or within
    /// [`run_foreign`](Self::run_foreign).
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.stream
    }

    /// Makes sure that the worker will see the log.
    #[inline]
    fn rouse_worker(&self, mut recorder: MutexGuard<Recorder>) {
        let state = std::mem::replace(&mut recorder.worker, WorkerState::Awake);
        drop(recorder);
        match state {
            WorkerState::Awake | WorkerState::Dismissed => {}
            WorkerState::Asleep => _ = self.shared.wake_worker.notify_one(),
            WorkerState::NotStarted => self.start_worker(),
        }
    }

    /// If there is no thread to be had, callers do the work, when they read or get far ahead.
    #[cold]
    fn start_worker(&self) {
        let shared = self.shared.clone();
        *self.worker.lock() =
            std::thread::Builder::new().name("redroc-fusion".into()).spawn(move || worker::run(&shared)).ok();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // A forked child has no worker.
        let Ok(mut recorder) = self.shared.record() else { return };
        recorder.worker = WorkerState::Dismissed;
        drop(recorder);
        self.shared.wake_worker.notify_one();
        // A stream callback must not wait for one that waits for the stream.
        if let Some(worker) = self.worker.get_mut().take().filter(|_| self.stream.context().bind_to_thread().is_ok()) {
            let _ = worker.join();
        }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.stream).finish()
    }
}
