//! What a kernel did wrong.

use crate::DecodeError;

/// A kernel did something that stops it, or that the checker objects to.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What it did.
    pub cause: Cause,
    /// The instruction's address.
    pub pc: u64,
    /// The instruction, if it decodes.
    pub instruction: Option<String>,
    /// The workgroup's index in the grid.
    pub workgroup: [u32; 3],
    /// The thread's index in the workgroup; for a whole wave's doing, its first thread.
    pub thread: [u32; 3],
    /// That thread's wave in the workgroup.
    pub wave: usize,
    /// Its lane in the wave.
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
    /// What it read, as a flat address.
    pub address: u64,
    /// The instruction's address.
    pub pc: u64,
}

/// Where uninitialised data starts to matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Sink {
    /// An access goes somewhere else for it.
    #[error("an address")]
    Address,
    /// Lanes go another way for it.
    #[error("a branch")]
    Branch,
    /// It is stored in the host's memory.
    #[error("the host")]
    Host,
}

/// The earlier of two accesses that race, with its wave if only one made it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Rival {
    /// A load.
    #[error("{} loaded from there with no barrier between", waves(.0))]
    Load(Option<usize>),
    /// A store.
    #[error("{} stored there with no barrier between", waves(.0))]
    Store(Option<usize>),
    /// An atomic.
    #[error("{} made an atomic change there with no barrier between", waves(.0))]
    Atomic(Option<usize>),
    /// Another lane of the same instruction.
    #[error("another lane stores a different value there at the same time")]
    Neighbour,
}

fn waves(wave: &Option<usize>) -> String {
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

    // Those that follow are the checker's, and do not stop the kernel.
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
        /// What it decides.
        sink: Sink,
        /// The wave's latest load of such data.
        origin: Origin,
        /// The first lane that it matters to.
        lane: usize,
    },
    /// A barrier that this lane does not reach, and others do.
    #[error("a barrier is reached by only part of the workgroup, and not by this thread")]
    Barrier(usize),
}

impl Cause {
    /// The memory access at fault, if it was one.
    pub fn access(&self) -> Option<Access> {
        match *self {
            Self::OutOfBounds(access) | Self::Misaligned(access) | Self::Straddle(access) => Some(access),
            Self::Scratch(access, _) | Self::SharedRange(access, _) | Self::Race(access, _) => Some(access),
            _ => None,
        }
    }

    pub(crate) fn lane(&self) -> usize {
        match *self {
            Self::Uninitialised { lane, .. } | Self::Barrier(lane) => lane,
            _ => self.access().map_or(0, |access| access.lane),
        }
    }
}
