//! The emulator's reports of what a kernel did wrong.
//!
//! A [`Fault`] is a [`Cause`] together with the thread and the instruction behind it. Some causes stop the kernel, and
//! [`Runner::run`](crate::Runner::run) returns them. The others are *findings* of the optional checker of races,
//! overruns and uninitialised data. They go to [`Host::finding`](crate::Host::finding) while the kernel goes on.

use crate::decode::DecodeError;

/// A kernel did something that stops it, or that the checker objects to.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What the kernel did.
    pub cause: Cause,
    /// The instruction's address.
    pub pc: u64,
    /// The instruction, if it decodes.
    pub instruction: Option<String>,
    /// The workgroup's index in the grid.
    pub workgroup: [u32; 3],
    /// The thread's index in the workgroup. If a whole wave is at fault, this is the wave's first thread.
    pub thread: [u32; 3],
    /// That thread's wave in the workgroup.
    pub wave: usize,
    /// That thread's lane in the wave.
    pub lane: usize,
}

/// A memory access by one lane, or by a whole wave.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The first byte. For shared and scratch memory, its offset.
    pub address: u64,
    /// How many bytes.
    pub bytes: usize,
    /// Whether it changes memory.
    pub write: bool,
    /// The lane that makes the access, or zero for a whole wave.
    pub(crate) lane: usize,
}

impl std::fmt::Display for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (verb, preposition) = if self.write { ("store", "to") } else { ("load", "from") };
        write!(f, "{verb} of {} bytes {preposition} {:#x}", self.bytes, self.address)
    }
}

/// A load of uninitialised data.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// The flat address that was read.
    pub address: u64,
    /// The instruction's address.
    pub pc: u64,
}

/// Where uninitialised data starts to matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Sink {
    /// The data decides the address of an access.
    #[error("an address")]
    Address,
    /// The data decides a branch, or which lanes are active.
    #[error("a branch")]
    Branch,
    /// The data is stored in the host's memory.
    #[error("the host")]
    Host,
}

/// The earlier of two accesses that race. It holds the index of the wave that made it, or `None` if several did.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Rival {
    /// A load.
    #[error("{} loaded from there with no barrier between", name_waves(.0))]
    Load(Option<usize>),
    /// A store.
    #[error("{} stored there with no barrier between", name_waves(.0))]
    Store(Option<usize>),
    /// An atomic.
    #[error("{} made an atomic change there with no barrier between", name_waves(.0))]
    Atomic(Option<usize>),
    /// Another lane of the same instruction.
    #[error("another lane stores a different value there at the same time")]
    Neighbour,
}

fn name_waves(wave: &Option<usize>) -> String {
    wave.map_or("other waves".into(), |wave| format!("wave {wave}"))
}

/// The kinds of [`Fault`].
#[derive(Clone, Debug, thiserror::Error)]
pub enum Cause {
    /// An access outside every allocation.
    #[error("out-of-bounds {0}")]
    OutOfBounds(Access),
    /// An atomic at an address that is no multiple of its size.
    #[error("misaligned atomic {0}")]
    Misaligned(Access),
    /// An access beyond a thread's private memory, whose size is given.
    #[error("stack overflow or private array overrun: {0} in {1} bytes of scratch memory")]
    Scratch(Access, usize),
    /// Words that are no instruction.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// Something that the hardware does and the emulator does not.
    #[error("the emulator does not implement {0}")]
    Unsupported(&'static str),
    /// A jump out of the code.
    #[error("jump to an address that holds no code")]
    Jump,
    /// `abort`, a failed `assert` or `__builtin_trap`.
    #[error("the kernel aborted")]
    Trap,
    /// The host's limit on a kernel's time has passed.
    #[error("it has not ended within the time limit")]
    Overdue,

    // The remaining causes are the checker's findings, which do not stop the kernel.
    /// A vector load that starts inside an allocation and ends outside.
    #[error("a {0} runs over the end of its allocation")]
    Straddle(Access),
    /// An access beyond the workgroup's shared memory, whose size is given.
    #[error("out-of-bounds {0} in {1} bytes of shared memory")]
    SharedRange(Access, usize),
    /// Two accesses to shared memory in no fixed order.
    #[error("race in shared memory: {0}, and {1}")]
    Race(Access, Rival),
    /// A use of data that nothing has written.
    #[error("uninitialised data reaches {sink}")]
    Uninitialised {
        /// What the data decides.
        sink: Sink,
        /// The wave's latest load of such data.
        origin: Origin,
        /// The first lane that the data matters to.
        lane: usize,
    },
    /// A barrier that this lane does not reach, and others do.
    #[error("a barrier is reached by only part of the workgroup, and not by this thread")]
    Barrier(usize),
}

impl Cause {
    /// The memory access at fault, if the cause is an access.
    pub fn access(&self) -> Option<Access> {
        match *self {
            Self::OutOfBounds(access) | Self::Misaligned(access) | Self::Straddle(access) => Some(access),
            Self::Scratch(access, _) | Self::SharedRange(access, _) | Self::Race(access, _) => Some(access),
            _ => None,
        }
    }

    /// The lane at fault, or zero if the whole wave is.
    pub(crate) fn lane(&self) -> usize {
        match *self {
            Self::Uninitialised { lane, .. } | Self::Barrier(lane) => lane,
            _ => self.access().map_or(0, |access| access.lane),
        }
    }
}
