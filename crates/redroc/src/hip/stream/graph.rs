//! Graphs: work that is captured from a stream once, and replayed many times.
//!
//! While a stream captures, HIP records its work without running it, and the stream's queue collects the buffers and
//! modules of that work in a [`Capture`]. The finished [`HipGraph`] owns an `Arc` of each. A replay *claims* the
//! buffers as a launch does: it locks its stream, and orders it after other streams' work on them.
//!
//! HIP invalidates a capture when something waits for the stream or for a whole GPU. This crate's own waits are
//! therefore refused meanwhile: those for one stream by its `is_capturing` flag, and those for a GPU by
//! [`CAPTURE_COUNT`].

use std::fmt;
use std::ptr::null_mut;
use std::sync::Arc;

use redroc_sys::hip::{
    hipError_t, hipGraphDestroy, hipGraphExec, hipGraphExec_t, hipGraphExecDestroy, hipStreamCaptureMode, ihipGraph,
};
use smallvec::SmallVec;

use super::HipStream;
use super::queue::HeldResource;
use super::status::StatusWord;
use crate::hip::HipContext;
use crate::hip::call::{check_may_use_gpu, forget_last_error};
use crate::hip::handle::Handle;
use crate::hip::lock::{Rank, RwLock};
use crate::hip::memory::Block;
use crate::{Error, ErrorKind, Result};

/// What the work captured so far uses.
#[derive(Default)]
pub(super) struct Capture {
    /// The allocations behind the buffers, once for each use.
    pub blocks: Vec<Arc<Block>>,
    /// The modules of the captured kernels.
    pub resources: Vec<HeldResource>,
    /// The host memory that the graph's kernels write to report a panic or a failed check. It is made at the first
    /// launch of a kernel that can do so.
    pub status_word: Option<Arc<StatusWord>>,
}

/// How many streams of the process are capturing. A thread holds a read of it to keep any capture from beginning.
static CAPTURE_COUNT: RwLock<usize> = RwLock::new(Rank::CaptureCount, 0);

/// Makes a call that would invalidate any stream's capture, on any GPU. It fails if there is a capture, with an error
/// that names the operation as `what`.
pub(in crate::hip) fn outside_all_captures(what: &str, call: impl FnOnce() -> Result<()>) -> Result<()> {
    check_may_use_gpu()?;
    let capture_count = CAPTURE_COUNT.read_recursive();
    if *capture_count > 0 { Err(refused_in_capture(what)) } else { call() }
}

/// The error for an operation that is not possible during a capture.
pub(super) fn refused_in_capture(what: &str) -> Error {
    Error::invalid(format!("{what} is not possible while a stream is capturing a graph"))
}

/// Captured work, which one call replays.
///
/// It owns a share of every buffer and module that it uses, so they may be dropped before it.
pub struct HipGraph {
    executable: Arc<Executable>,
    /// The blocks of its buffers, and an empty block of its own. Each replay claims that one too, which keeps replays
    /// in order even if the graph has no buffer.
    blocks: Vec<Arc<Block>>,
    context: Arc<HipContext>,
}

/// The part of a graph that a stream holds until a replay is done. The fields must drop in this order, so that the
/// graph is destroyed before the modules and the status word that its kernels use.
struct Executable {
    handle: Handle<hipGraphExec>,
    _graph: Handle<ihipGraph>,
    _resources: Vec<HeldResource>,
    status_word: Option<Arc<StatusWord>>,
}

/// Adds one to [`CAPTURE_COUNT`] while it lives.
struct CaptureCountGuard;

impl CaptureCountGuard {
    fn new() -> Self {
        *CAPTURE_COUNT.write() += 1;
        Self
    }
}

impl Drop for CaptureCountGuard {
    fn drop(&mut self) {
        *CAPTURE_COUNT.write() -= 1;
    }
}

/// A capture that has begun. Dropping it ends the capture, in case the code that records it fails or panics.
struct OpenCapture<'a> {
    stream: &'a HipStream,
}

impl OpenCapture<'_> {
    /// Ends the capture, and gives HIP's graph with what the graph uses.
    fn finish(self) -> Result<(Handle<ihipGraph>, Capture)> {
        let stream = self.stream;
        // The destructor would end the capture a second time.
        std::mem::forget(self);
        stream.end_capture()
    }
}

impl Drop for OpenCapture<'_> {
    fn drop(&mut self) {
        let _ = self.stream.end_capture();
    }
}

/// HIP orders a graph by recursion, with a stack frame of a few hundred bytes for each node of a chain. This leaves a
/// margin.
const STACK_BYTES_PER_NODE: usize = 2048;
/// A graph of up to this many nodes is instantiated on the caller's stack. At `STACK_BYTES_PER_NODE`, that is at most
/// 256 KiB, an eighth of a Rust thread's default stack.
const FEW_NODES: usize = 128;
/// The stack for everything but HIP's recursion: 2 MiB, which is Rust's default for a new thread.
const BASE_STACK_BYTES: usize = 2 << 20;

/// Makes a graph executable. A long one gets a thread whose stack is large enough.
fn instantiate(context: &HipContext, graph: &Handle<ihipGraph>) -> Result<Handle<hipGraphExec>> {
    // `get!` checks the status, and returns what the call writes through `nodes`.
    // SAFETY: the graph is live, and without an array the call only counts.
    let nodes: usize = unsafe { get!(|nodes| hip::hipGraphGetNodes(graph.raw(), null_mut(), nodes)) }?;
    if nodes <= FEW_NODES {
        return instantiate_on_this_thread(context, graph);
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(BASE_STACK_BYTES + nodes * STACK_BYTES_PER_NODE);
        let thread = builder.spawn_scoped(scope, || instantiate_on_this_thread(context, graph)).map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot start a thread for a graph of {nodes} nodes: {error}"))
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn instantiate_on_this_thread(context: &HipContext, graph: &Handle<ihipGraph>) -> Result<Handle<hipGraphExec>> {
    // The last three arguments are a place for the failing node, a buffer for a log, and that buffer's size.
    // SAFETY: the graph is live, and the error details are optional.
    let call = || unsafe { get!(|raw| hip::hipGraphInstantiate(raw, graph.raw(), null_mut(), null_mut(), 0)) };
    let raw = context.with_retry(call)?;
    // SAFETY: the executable graph is new.
    Ok(unsafe { Handle::owned(raw, hipGraphExecDestroy) })
}

impl HipStream {
    /// Records, without running it, the work that any thread gives this stream while `record` runs.
    ///
    /// It first waits for the stream's earlier work. Launches, fills, device copies and allocations
    /// can be captured. Anything that involves the host or another stream is refused, so each buffer
    /// must have been last used on this stream. If other code in the process makes a blocking HIP
    /// call meanwhile, as maths libraries may, the capture fails and the stream stays usable.
    ///
    /// ```
    /// let stream = redroc::hip::HipContext::new(0)?.new_stream()?;
    /// let (mut input, mut output) = (stream.alloc_zeros::<u32>(2)?, stream.alloc_zeros::<u32>(2)?);
    /// let graph = stream.capture(|| stream.memcpy_dtod(&input, &mut output))?;
    ///
    /// stream.memcpy_htod(&[7, 8], &mut input)?;
    /// graph.launch(&stream)?;
    /// assert_eq!(stream.clone_dtoh(&output)?, [7, 8]);
    /// # Ok::<(), redroc::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - The error of `record`. The capture ends, and its work is discarded.
    /// - [`ErrorKind::InvalidArgument`] if the stream is already capturing, or its owner forbids captures.
    /// - [`ErrorKind::Other`] if other code's blocking HIP call invalidated the capture.
    /// - [`ErrorKind::OutOfMemory`] if there is no room for the graph.
    /// - The [common errors](crate::hip#common-errors).
    pub fn capture(self: &Arc<Self>, record: impl FnOnce() -> Result<()>) -> Result<HipGraph> {
        self.try_capture(record)
    }

    /// Like [`capture`](Self::capture), for a `record` that has an error type of its own.
    ///
    /// # Errors
    ///
    /// As for `capture`, converted to `E`.
    pub fn try_capture<E: From<Error>>(
        self: &Arc<Self>,
        record: impl FnOnce() -> Result<(), E>,
    ) -> Result<HipGraph, E> {
        check_may_use_gpu()?;
        let _counted = CaptureCountGuard::new();
        let open_capture = self.begin_capture()?;
        record()?;
        let (graph, Capture { mut blocks, resources, status_word }) = open_capture.finish()?;

        // HIP's graph only describes the work. Instantiating it gives the form that can be launched.
        let handle = instantiate(&self.context, &graph)?;
        // The empty block orders the replays among themselves. Sorting then lets each block be listed only once.
        blocks.push(Block::empty(self));
        blocks.sort_by_key(Arc::as_ptr);
        blocks.dedup_by_key(|block| Arc::as_ptr(block));
        Ok(HipGraph {
            executable: Arc::new(Executable { handle, _graph: graph, _resources: resources, status_word }),
            blocks,
            context: self.context.clone(),
        })
    }

    /// Refuses every later capture, for an owner whose work uses memory that a graph could not hold.
    #[doc(hidden)]
    pub fn __forbid_capture(&self, reason: &'static str) {
        self.queue.lock().capture_forbidden = Some(reason);
    }

    fn begin_capture(&self) -> Result<OpenCapture<'_>> {
        let mut is_capturing = self.is_capturing.write();
        let mut queue = self.queue.lock();
        queue.refuse_in_capture("beginning another capture")?;
        if let Some(reason) = queue.capture_forbidden {
            return Err(Error::invalid(format!("this stream cannot be captured: {reason}")));
        }

        // From here on the stream cannot be waited for, so nothing may be in flight.
        self.synchronize_in_hip()?;
        self.begin_capture_in_hip()?;
        *is_capturing = true;
        queue.capture = Some(Capture::default());
        Ok(OpenCapture { stream: self })
    }

    fn end_capture(&self) -> Result<(Handle<ihipGraph>, Capture)> {
        let mut is_capturing = self.is_capturing.write();
        let mut queue = self.queue.lock();
        *is_capturing = false;
        let capture = queue.capture.take().unwrap_or_default();

        let graph = self.end_capture_in_hip();
        if graph.as_ref().is_err_and(|error| error.is(hipError_t::hipErrorStreamCaptureInvalidated)) {
            // HIP refuses all work on the stream until a capture has ended well, so an empty one follows.
            let _ = self.begin_capture_in_hip().and_then(|()| self.end_capture_in_hip());
            forget_last_error();
        }

        // On an error `capture` is dropped below, and releasing its blocks may need these locks.
        drop(queue);
        drop(is_capturing);
        Ok((graph?, capture))
    }

    fn begin_capture_in_hip(&self) -> Result<()> {
        // Relaxed, so that this and other threads may allocate, and any thread may end it.
        // SAFETY: the stream is live.
        unsafe { call!(hip::hipStreamBeginCapture(self.as_raw(), hipStreamCaptureMode::hipStreamCaptureModeRelaxed)) }
    }

    fn end_capture_in_hip(&self) -> Result<Handle<ihipGraph>> {
        // SAFETY: the stream is live.
        let graph = unsafe { get!(|graph| hip::hipStreamEndCapture(self.as_raw(), graph)) }?;
        // SAFETY: the graph is new.
        Ok(unsafe { Handle::owned(graph, hipGraphDestroy) })
    }
}

impl HipGraph {
    /// Replays the work on a stream of its GPU, after all earlier work on its buffers.
    ///
    /// The safety conditions of the captured launches must hold for whatever the buffers then hold;
    /// that is part of what their `unsafe` promised.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidArgument`] if the stream is capturing or is on another GPU, or if the host holds a guard of
    /// one of the graph's host buffers. Also the [common errors](crate::hip#common-errors).
    pub fn launch(&self, stream: &Arc<HipStream>) -> Result<()> {
        stream.context.check_owns(&self.context, "the graph")?;
        // The 32 is arbitrary, and is no limit: further blocks go on the heap.
        let blocks: SmallVec<[&Arc<Block>; 32]> = self.blocks.iter().collect();
        let mut queue = stream.claim(&blocks)?;
        queue.refuse_in_capture("replaying a graph")?;
        if self.blocks.iter().any(|block| block.is_lent_to_host()) {
            return Err(Error::invalid(
                "the graph uses a host buffer that is being read or written; drop that guard first",
            ));
        }

        queue.hold(&self.executable);
        if let Some(word) = &self.executable.status_word {
            // Makes the stream's next synchronisation report a panic of the replayed kernels.
            stream.watch_status_word(word, &queue);
        }
        stream.context.bind_to_thread()?;
        // SAFETY: the graph and the stream are live, and its memory and code are held and ordered.
        unsafe { call!(hip::hipGraphLaunch(self.as_raw(), stream.as_raw())) }
    }

    /// HIP's handle of the executable graph, valid while this graph lives.
    pub fn as_raw(&self) -> hipGraphExec_t {
        self.executable.handle.raw()
    }
}

impl fmt::Debug for HipGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The graph's own empty block is not a buffer.
        f.debug_struct("HipGraph").field("buffers", &(self.blocks.len() - 1)).finish_non_exhaustive()
    }
}
