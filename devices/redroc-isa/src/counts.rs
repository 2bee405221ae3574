//! Statistics of an interpreted kernel. `run` counts the instructions, and each memory access counts its own bytes.

/// What workgroups have done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Instructions, each counted once for its whole wave.
    pub instructions: u64,
    /// Bytes that lanes loaded, outside shared and scratch memory.
    pub bytes_read: u64,
    /// Bytes that lanes stored, outside shared and scratch memory.
    pub bytes_written: u64,
    /// Bytes that whole waves loaded: arguments, constants, and other values that all lanes share.
    pub scalar_bytes_read: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
        self.scalar_bytes_read += other.scalar_bytes_read;
    }
}
