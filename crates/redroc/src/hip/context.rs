//! Finds and opens GPUs through HIP.
//!
//! A [`HipContext`] holds what all work on one GPU shares: its properties, its allocator, its default stream and the
//! kernel failures that its streams have yet to report. `stream`, `memory` and `kernel` add further methods to it.
//!
//! HIP directs most calls to the calling thread's *current device*, so this crate makes the right GPU current before
//! such a call, with [`HipContext::bind_to_thread`].

use std::cell::Cell;
use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use redroc_sys::hip::{hipError_t, hipLimit_t};

use super::call::forget_last_error;
use super::lock::{Mutex, Rank};
use super::memory::Allocators;
use super::stream::{SharedFailures, outside_all_captures};
use super::{DeviceProperties, HipStream, loading, process, temporary_folder};
use crate::{Error, ErrorKind, Result};

/// Whether HIP loads and has a GPU. It prints nothing and never panics.
pub fn is_available() -> bool {
    device_count().is_ok_and(|count| count > 0)
}

/// The number of GPUs, which may be zero.
///
/// # Errors
///
/// Fails if HIP itself is missing or broken, and with the [common errors](crate::hip#common-errors).
pub fn device_count() -> Result<usize> {
    match start_hip() {
        Ok(count) => Ok(usize::try_from(count).unwrap_or(0)),
        Err(error) if error.is(hipError_t::hipErrorNoDevice) => Ok(0),
        Err(error) => Err(error),
    }
}

/// Has HIP open the GPUs, and gives their number. Where there is none, this is the call that says so on every release.
pub(super) fn start_hip() -> Result<i32> {
    // `get!` checks the status, and returns what the call writes through `count`.
    // SAFETY: the only argument is the result's place.
    let count = unsafe { get!(|count| hip::hipGetDeviceCount(count)) }?;
    if count > 0 {
        // HIP does not work in a child that is forked from here on, so calls must fail in such a child.
        process::handle_fork();
    }
    Ok(count)
}

/// A version of HIP. The patch number is a build number, which does not always rise, so it has no
/// order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Version {
    /// The 7 of 7.2. HIP's interface may break when it changes.
    pub major: u32,
    /// The 2 of 7.2.
    pub minor: u32,
    /// The build number.
    pub patch: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

/// The version of the HIP runtime in use.
///
/// # Errors
///
/// Fails if HIP is missing, and with the other [common errors](crate::hip#common-errors).
pub fn version() -> Result<Version> {
    // SAFETY: the only argument is the result's place.
    let number = unsafe { get!(|number| hip::hipRuntimeGetVersion(number)) }? as u32;
    // HIP packs the version in decimal: two digits for the minor number, and five for the patch.
    Ok(Version { major: number / 10_000_000, minor: number / 100_000 % 100, patch: number % 100_000 })
}

/// A GPU's memory, in bytes. What other processes have allocated counts as used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// What can still be allocated. Blocks in the allocator's cache do not count.
    pub free: usize,
    /// The size of the GPU's memory.
    pub total: usize,
}

/// One GPU. A process has a single context for each, which lasts until it exits.
pub struct HipContext {
    /// The GPU's number, in the type that HIP takes.
    device: i32,
    properties: DeviceProperties,
    pub(super) allocators: Allocators,
    pub(super) failures: SharedFailures,
    /// Set while the GPU is opened. A stream refers to its context, so it cannot be made before the context.
    default_stream: OnceLock<Arc<HipStream>>,
    /// Every stream of this GPU, for the exit handler to wait for.
    streams: Mutex<Vec<Weak<HipStream>>>,
    /// The GPUs whose memory this one's kernels may use.
    peers: Mutex<Vec<usize>>,
}

/// The GPUs that have been opened. A lock's `Rank` is its place in the order in which locks must be taken.
static CONTEXTS: Mutex<Vec<Arc<HipContext>>> = Mutex::new(Rank::Contexts, Vec::new());

thread_local! {
    /// The device that this crate last made current on this thread, or -1 if there is none.
    static CURRENT_DEVICE: Cell<i32> = const { Cell::new(-1) };
}

impl HipContext {
    /// Returns the context of the GPU with this number, counting from 0.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Unavailable`] if HIP is missing or has no such GPU.
    /// - [`ErrorKind::InvalidArgument`] if `REDROC_ALLOCATOR` or a variable for a memory limit cannot be parsed.
    /// - [`ErrorKind::Io`] if ROCm's compiler cannot write to the temporary folder.
    /// - The [common errors](crate::hip#common-errors).
    pub fn new(ordinal: usize) -> Result<Arc<Self>> {
        /// Keeps two threads from each making a context for one GPU.
        static OPENING: Mutex<()> = Mutex::new(Rank::OpenContext, ());

        process::refuse_after_fork()?;
        let _opening = OPENING.lock();
        match Self::already_open(ordinal) {
            Some(context) => Ok(context),
            None => Self::open(ordinal),
        }
    }

    fn open(ordinal: usize) -> Result<Arc<Self>> {
        let count = start_hip()?;
        let Some(device) = i32::try_from(ordinal).ok().filter(|&device| device < count) else {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("there is no GPU {ordinal}: HIP sees {count}, numbered from 0"),
            ));
        };
        let properties = DeviceProperties::of(device)?;
        let context = Arc::new(Self {
            device,
            allocators: Allocators::from_environment(properties.total_memory)?,
            properties,
            streams: Mutex::new(Rank::ContextStreams, Vec::new()),
            failures: SharedFailures::new(),
            default_stream: OnceLock::new(),
            peers: Mutex::new(Rank::Peers, Vec::new()),
        });

        // HIP compiles its kernels for copies and fills when a GPU's first stream is made.
        // HIP 7 crashes if that compiler cannot write its files, so the folder is tried first.
        temporary_folder::check(&context.properties.arch)?;
        // `compiling` keeps other threads from loading a maths library meanwhile, which could deadlock inside ROCm.
        let stream = loading::compiling(|| context.new_stream())?;
        context.default_stream.get_or_init(|| stream);

        CONTEXTS.lock().push(context.clone());
        // Exit handlers run newest first. HIP has just registered its own, and ours must wait for the GPU before HIP's
        // handlers destroy HIP's state.
        process::handle_exit_first();
        Ok(context)
    }

    fn already_open(ordinal: usize) -> Option<Arc<Self>> {
        CONTEXTS.lock().iter().find(|context| context.ordinal() == ordinal).cloned()
    }

    /// The context of the calling thread's current device, if that has been opened.
    pub(super) fn current() -> Option<Arc<Self>> {
        let ordinal = usize::try_from(CURRENT_DEVICE.get()).ok()?;
        Self::already_open(ordinal)
    }

    /// Adds a new stream to those that the exit handler waits for, and forgets those that have been dropped.
    pub(super) fn register_stream(&self, stream: &Arc<HipStream>) {
        let mut streams = self.streams.lock();
        streams.retain(|stream| stream.strong_count() > 0);
        streams.push(Arc::downgrade(stream));
    }

    /// The live streams of every GPU.
    #[allow(dead_code, reason = "only Linux has an exit handler")]
    pub(super) fn all_streams() -> Vec<Arc<HipStream>> {
        let contexts: Vec<Arc<Self>> = CONTEXTS.lock().clone();
        contexts.iter().flat_map(|context| context.streams.lock().clone()).filter_map(|weak| weak.upgrade()).collect()
    }

    /// The GPU's number, which is also HIP's raw handle for it.
    #[inline]
    pub fn ordinal(&self) -> usize {
        self.device as usize
    }

    /// The GPU's name, architecture and limits.
    pub fn properties(&self) -> &DeviceProperties {
        &self.properties
    }

    /// A stream that all users of this GPU share. It is a stream like those of `new_stream`, not HIP's null stream.
    pub fn default_stream(&self) -> Arc<HipStream> {
        self.default_stream.wait().clone()
    }

    /// Makes this GPU the calling thread's current device, for raw HIP calls.
    ///
    /// This crate's own calls do so as needed, and do not put the earlier device back.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn bind_to_thread(&self) -> Result<()> {
        // SAFETY: this call takes an integer only.
        unsafe { call!(hip::hipSetDevice(self.device)) }?;
        CURRENT_DEVICE.set(self.device);
        Ok(())
    }

    /// Makes a call that HIP refuses unless this GPU is current. It saves the `hipSetDevice` when the GPU is already
    /// current, which matters for launches.
    #[inline]
    pub(super) fn while_current(&self, call: impl Fn() -> Result<()>) -> Result<()> {
        if CURRENT_DEVICE.get() == self.device {
            match call() {
                // Other code may have made another device current, which `CURRENT_DEVICE` does not see. The call is
                // then made again below.
                Err(error) if error.is(hipError_t::hipErrorInvalidHandle) => forget_last_error(),
                outcome => return outcome,
            }
        }
        self.bind_to_thread()?;
        call()
    }

    /// Waits for all work on this GPU, on every stream.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::InvalidArgument`] while any stream of the process captures a graph.
    /// - [`ErrorKind::Fault`] if a kernel on any of this GPU's streams, even a dropped one, has panicked or failed a
    ///   check since that was last reported.
    /// - The [common errors](crate::hip#common-errors).
    pub fn synchronize(&self) -> Result<()> {
        self.bind_to_thread()?;
        // SAFETY: this call has no arguments.
        outside_all_captures("waiting for a whole GPU", || unsafe { call!(hip::hipDeviceSynchronize()) })?;
        self.check_for_fault()?;
        // HIP knows nothing of a kernel's panic or failed check. This reads such failures from the streams' status
        // words, the host memory in which kernels record them.
        self.take_kernel_fault()
    }

    /// Fails if HIP has seen a fault. Call this after every wait.
    ///
    /// HIP looks for a fault as each call begins, so a wait that a fault cuts short still succeeds. Any cheap call
    /// afterwards reports the fault.
    pub(super) fn check_for_fault(&self) -> Result<()> {
        self.bind_to_thread()
    }

    /// How much of the GPU's memory is free.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        let mut info = MemoryInfo { free: 0, total: 0 };
        self.bind_to_thread()?;
        // SAFETY: both arguments are places for results.
        unsafe { call!(hip::hipMemGetInfo(&mut info.free, &mut info.total)) }?;
        Ok(info)
    }

    /// Sets each thread's stack for later launches of kernels that recurse or call through pointers.
    /// HIP's default is 1,024 bytes.
    ///
    /// # Errors
    ///
    /// Fails if HIP refuses the size, and with the [common errors](crate::hip#common-errors).
    pub fn set_stack_size(&self, bytes: usize) -> Result<()> {
        self.bind_to_thread()?;
        // SAFETY: this call takes integers only.
        unsafe { call!(hip::hipDeviceSetLimit(hipLimit_t::hipLimitStackSize, bytes)) }
            .map_err(|error| error.prefixed(format_args!("cannot give each thread a stack of {bytes} bytes")))
    }

    /// Whether this GPU's kernels can be given access to the other's memory.
    ///
    /// # Errors
    ///
    /// Only the [common errors](crate::hip#common-errors).
    pub fn can_access_peer(&self, peer: &Self) -> Result<bool> {
        if self.device == peer.device {
            return Ok(true);
        }
        // SAFETY: this call takes the result's place and two integers.
        let can_access = unsafe { get!(|can| hip::hipDeviceCanAccessPeer(can, self.device, peer.device)) }?;
        Ok(can_access != 0)
    }

    /// Lets this GPU's kernels use the other's buffers, apart from those of a pool. Copies with `memcpy_dtod` between
    /// GPUs work without it.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] unless [`can_access_peer`](Self::can_access_peer) holds, and the
    /// [common errors](crate::hip#common-errors).
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        if self.reaches(peer.ordinal()) {
            return Ok(());
        }
        if !self.can_access_peer(peer)? {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("GPU {} cannot reach the memory of GPU {}", self.device, peer.device),
            ));
        }
        self.bind_to_thread()?;
        // The 0 is the flags. Access that is enabled already counts as success, so HIP's last error is cleared.
        // SAFETY: this call takes integers only.
        match unsafe { call!(hip::hipDeviceEnablePeerAccess(peer.device, 0)) } {
            Err(error) if error.is(hipError_t::hipErrorPeerAccessAlreadyEnabled) => forget_last_error(),
            outcome => outcome?,
        }
        self.peers.lock().push(peer.ordinal());
        Ok(())
    }

    /// Whether this GPU's kernels may use the memory of GPU `ordinal`.
    #[inline]
    pub(super) fn reaches(&self, ordinal: usize) -> bool {
        ordinal == self.ordinal() || self.peers.lock().contains(&ordinal)
    }

    /// Checks that `what`, which belongs to the GPU `owner`, may be used on a stream of this GPU.
    #[inline]
    pub(super) fn check_owns(&self, owner: &Self, what: impl fmt::Display) -> Result<()> {
        if owner.device == self.device {
            return Ok(());
        }
        Err(Error::invalid(format!("{what} belongs to GPU {}, but the stream to GPU {}", owner.device, self.device)))
    }
}

impl fmt::Debug for HipContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HipContext")
            .field("ordinal", &self.device)
            .field("name", &self.properties.name)
            .finish_non_exhaustive()
    }
}
