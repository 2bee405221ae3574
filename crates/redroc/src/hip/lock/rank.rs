//! The order in which the locks of `hip` and `rtc` are taken. This is the only place that states it.
//!
//! To add a lock, find what its holder goes on to lock, counting destructors, and list the new lock's rank before the
//! ranks of those locks. The new rank's comment names that path. A lock under which nothing is locked goes among the
//! leaves.
//!
//! # Users' code
//!
//! A user's code may call anything, so it never runs under a lock that counts as held:
//!
//! - No guard is handed to a user. The guards of host buffers are counters, and hold no lock.
//! - The closure of a capture runs with no lock held, and wakers are cloned, woken and dropped outside all locks.
//! - A stream holds only modules, graphs and libraries' handles for its work, so dropping those runs no user's code.
//! - HIP may run a stream callback inside a call that was made under a lock. ROCm may also `exit` there, which runs
//!   the thread's destructors. So callbacks and calls into ROCm start with an [empty record](super::with_empty_record).
//! - Conversions and destructors may run while a maths routine reads [`Rank::StreamCapture`], so those reads are
//!   [not recorded](super::RwLock::read_unrecorded).

/// A lock's place in the order. A thread may wait for a lock only if that lock is listed after all that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// When the allocator next looks at the GPU's free memory. It is only ever tried, never waited for. Its holder
    /// evicts memory, and so waits for streams.
    PressureCheck,
    /// A future's event. The polling thread holds this lock while it queries the event, which locks its stream.
    PolledEvent,
    /// The opening of a GPU, which creates the GPU's first stream.
    OpenContext,
    /// The loaded modules of a crate of Rust kernels. Its holder compiles and loads a module, and a load that runs
    /// out of memory waits for streams.
    EmbeddedModules,
    /// The number of captures in the process. A reader waits for whole GPUs, or for several streams.
    CaptureCount,
    /// Whether a stream is capturing. It is set under the stream's queue, and its readers enqueue and wait.
    StreamCapture,
    /// A stream's queue, under which work is enqueued and the maths libraries are called. The queues of several
    /// streams are locked [in address order](super::Mutex::lock_in_address_order).
    StreamQueue,
    /// Keeps compiling apart from the loading of libraries. MIOpen compiles inside calls that hold a queue.
    CompilerOrLoader,
    /// The allocator's bookkeeping. A library call that runs out of memory evicts from it, even while it compiles.
    AllocatorCache,
    /// A buffer's last stream, which is changed under the queues of the old and the new stream.
    LastStream,
    /// A stream's unreported failures. A launch adds to them under the queue. The holder of this lock reads and drops
    /// status words, passes faults on to the context, and looks up messages.
    StreamFailures,
    /// The faults of dropped streams. Reporting one looks up its message.
    OrphanedFaults,

    // The leaves. Their order is arbitrary, since none is held while another lock is taken.
    /// The faults that have been read from one status word.
    FaultTally,
    /// A GPU's spare status words.
    FreeStatusWords,
    /// The message of each kernel that can report a fault.
    FaultMessages,
    /// The list of the failures of each of a GPU's streams.
    FailureLists,
    /// The GPUs whose memory one GPU may use.
    Peers,
    /// The variables of a module that have a buffer.
    BorrowedVariables,
    /// One Rust kernel's function on each GPU.
    EmbeddedFunctions,
    /// The kernels that a library's handle has compiled.
    #[allow(dead_code, reason = "only the maths libraries have this lock")]
    OwnKernels,
    /// The lists of the maths libraries that have been loaded, and of those that have been checked against a GPU.
    #[allow(dead_code, reason = "only the maths libraries have this lock")]
    LoadedLibraries,
    /// The compilations that are running.
    #[allow(dead_code, reason = "only `rtc` has this lock")]
    RunningCompilations,
    /// The counts of compiled, cached and packed kernels.
    #[allow(dead_code, reason = "only `rtc` has this lock")]
    CompilerStats,
    /// The kernel packs that the program has installed.
    #[allow(dead_code, reason = "only `rtc` has this lock")]
    InstalledPacks,
    /// The kernels that have been recorded for a pack.
    #[allow(dead_code, reason = "only `rtc` has this lock")]
    Recording,
    /// The thread that polls futures' events.
    PollingThread,
    /// The futures that the polling thread looks after.
    PolledFutures,
    /// A future's waker.
    Waker,

    // The exit handler takes these two. They come last because ROCm may call `exit` inside a call under any lock.
    /// The open GPUs.
    Contexts,
    /// The streams of one GPU.
    ContextStreams,
}

#[cfg(debug_assertions)]
impl Rank {
    /// The number of ranks.
    pub(super) const COUNT: usize = Self::ContextStreams as usize + 1;
}
