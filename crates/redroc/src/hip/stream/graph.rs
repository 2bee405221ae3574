//! Work that is captured once and replayed many times.

use std::fmt;
use std::ptr::null_mut;
use std::sync::Arc;

use parking_lot::RwLock;
use redroc_sys::hip::{
    hipError_t, hipGraphDestroy, hipGraphExec, hipGraphExec_t, hipGraphExecDestroy, hipStreamCaptureMode, ihipGraph,
};

use super::failure::Status;
use super::order::Held;
use super::{HipStream, refuse_in_callback};
use crate::hip::HipContext;
use crate::hip::call::forget_last_error;
use crate::hip::handle::Handle;
use crate::hip::memory::Block;
use crate::{Error, ErrorKind, Result};

/// What the work captured so far uses.
#[derive(Default)]
pub(super) struct Capture {
    pub blocks: Vec<Arc<Block>>,
    pub code: Vec<Held>,
    /// Made at the first launch of a Rust kernel.
    pub status: Option<Arc<Status>>,
}

/// How many streams of the process are capturing.
static CAPTURES: RwLock<usize> = RwLock::new(0);

/// Makes a call that would spoil any stream's capture, on any GPU.
pub(in crate::hip) fn outside_all_captures(what: &str, call: impl FnOnce() -> Result<()>) -> Result<()> {
    refuse_in_callback()?;
    let captures = CAPTURES.read_recursive();
    if *captures > 0 { Err(refusal(what)) } else { call() }
}

pub(super) fn refusal(what: &str) -> Error {
    Error::invalid(format!("{what} is not possible while a stream is capturing a graph"))
}

/// Captured work, which one call replays.
///
/// It owns a share of every buffer and module that it uses, so they may be dropped before it.
pub struct HipGraph {
    executable: Arc<Executable>,
    /// With an empty block of its own, which keeps its replays in order.
    blocks: Vec<Arc<Block>>,
    context: Arc<HipContext>,
}

/// The fields drop in this order.
struct Executable {
    handle: Handle<hipGraphExec>,
    _graph: Handle<ihipGraph>,
    _code: Vec<Held>,
    status: Option<Arc<Status>>,
}

/// One of [`CAPTURES`].
struct Counted;

impl Counted {
    fn new() -> Self {
        *CAPTURES.write() += 1;
        Self
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        *CAPTURES.write() -= 1;
    }
}

/// Ends a capture, even if the code that records it panics.
struct Recording<'a>(&'a HipStream);

impl Recording<'_> {
    fn end(&self) -> Result<(Handle<ihipGraph>, Capture)> {
        let mut capturing = self.0.capturing.write();
        let mut queue = self.0.queue.lock();
        *capturing = false;
        let capture = queue.capture.take().unwrap_or_default();
        let graph = self.0.end_in_hip();
        if graph.as_ref().is_err_and(|error| error.is(hipError_t::hipErrorStreamCaptureInvalidated)) {
            // HIP refuses all work on the stream until a capture has ended well.
            let _ = self.0.begin_in_hip().and_then(|()| self.0.end_in_hip());
            forget_last_error();
        }
        // Dropping the blocks may need these locks.
        drop((queue, capturing));
        Ok((graph?, capture))
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// HIP orders a graph by recursion, with a stack frame of a few hundred bytes for each node of a chain.
const STACK_BYTES_PER_NODE: usize = 2048;
/// A graph of up to this many nodes is instantiated on the caller's stack.
const FEW_NODES: usize = 128;
/// For everything but that recursion.
const BASE_STACK_BYTES: usize = 2 << 20;

/// Makes a graph executable. A long one gets a thread whose stack is large enough.
fn instantiate(context: &HipContext, graph: &Handle<ihipGraph>) -> Result<Handle<hipGraphExec>> {
    let instantiate = || {
        // SAFETY: the graph is live, and the error details are optional.
        let call = || unsafe { get!(|raw| hip::hipGraphInstantiate(raw, graph.raw(), null_mut(), null_mut(), 0)) };
        // SAFETY: the executable graph is new.
        context.with_retry(call).map(|raw| unsafe { Handle::owned(raw, hipGraphExecDestroy) })
    };
    // SAFETY: the graph is live, and without an array the call only counts.
    let nodes: usize = unsafe { get!(|nodes| hip::hipGraphGetNodes(graph.raw(), null_mut(), nodes)) }?;
    if nodes <= FEW_NODES {
        return instantiate();
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(BASE_STACK_BYTES + nodes * STACK_BYTES_PER_NODE);
        let thread = builder.spawn_scoped(scope, instantiate).map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot start a thread for a graph of {nodes} nodes: {error}"))
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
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
    pub fn capture(self: &Arc<Self>, record: impl FnOnce() -> Result<()>) -> Result<HipGraph> {
        self.try_capture(record)
    }

    /// Like [`capture`](Self::capture), for a `record` that has an error type of its own.
    pub fn try_capture<E: From<Error>>(
        self: &Arc<Self>,
        record: impl FnOnce() -> Result<(), E>,
    ) -> Result<HipGraph, E> {
        refuse_in_callback()?;
        let _counted = Counted::new();
        let recording = self.begin_capture()?;
        record()?;
        let ended = recording.end();
        std::mem::forget(recording);
        let (graph, Capture { mut blocks, code, status }) = ended?;

        let handle = instantiate(&self.context, &graph)?;
        blocks.push(Block::empty(self));
        blocks.sort_by_key(Arc::as_ptr);
        blocks.dedup_by_key(|block| Arc::as_ptr(block));
        Ok(HipGraph {
            executable: Arc::new(Executable { handle, _graph: graph, _code: code, status }),
            blocks,
            context: self.context.clone(),
        })
    }

    /// Refuses every later capture, for an owner whose work uses memory that a graph could not hold.
    #[doc(hidden)]
    pub fn __forbid_capture(&self, reason: &'static str) {
        self.queue.lock().never_captures = Some(reason);
    }

    fn begin_capture(&self) -> Result<Recording<'_>> {
        let mut capturing = self.capturing.write();
        let mut queue = self.queue.lock();
        queue.refuse_in_capture("beginning another capture")?;
        if let Some(reason) = queue.never_captures {
            return Err(Error::invalid(format!("this stream cannot be captured: {reason}")));
        }
        // From here on the stream cannot be waited for, so nothing may be in flight.
        self.drain()?;
        self.begin_in_hip()?;
        (*capturing, queue.capture) = (true, Some(Capture::default()));
        Ok(Recording(self))
    }

    fn begin_in_hip(&self) -> Result<()> {
        // Relaxed, so that this and other threads may allocate, and any thread may end it.
        // SAFETY: the stream is live.
        unsafe { call!(hip::hipStreamBeginCapture(self.as_raw(), hipStreamCaptureMode::hipStreamCaptureModeRelaxed)) }
    }

    fn end_in_hip(&self) -> Result<Handle<ihipGraph>> {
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
    pub fn launch(&self, stream: &Arc<HipStream>) -> Result<()> {
        stream.context.check_owns(&self.context, "the graph")?;
        let mut queue = stream.claim(&self.blocks.iter().collect::<smallvec::SmallVec<[_; 32]>>())?;
        queue.refuse_in_capture("replaying a graph")?;
        if self.blocks.iter().any(|block| block.is_lent_to_host()) {
            return Err(Error::invalid(
                "the graph uses a host buffer that is being read or written; drop that guard first",
            ));
        }
        queue.hold(&self.executable);
        if let Some(status) = &self.executable.status {
            stream.watch(status, &queue);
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
        f.debug_struct("HipGraph").field("buffers", &(self.blocks.len() - 1)).finish_non_exhaustive()
    }
}
