//! Why a kernel was stopped.

use crate::DecodeError;

/// A kernel did something that stops it.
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
}

/// A memory access by one lane, or by a whole wave.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The first byte. For scratch memory, its offset.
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
}

impl Cause {
    /// The memory access at fault, if it was one.
    pub fn access(&self) -> Option<Access> {
        match *self {
            Self::OutOfBounds(access) | Self::Misaligned(access) | Self::Scratch(access, _) => Some(access),
            _ => None,
        }
    }
}
