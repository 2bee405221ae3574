//! Statistics of an interpreted kernel.
//!
//! `run` counts the instructions, and each memory access counts its own bytes. The other figures take time to work out,
//! and stay zero unless [`Dispatch::measure`](crate::Dispatch::measure) asks for them.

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

    /// The sum over all vector accesses, outside shared and scratch memory, of the cache lines that each touched.
    pub lines_touched: u64,
    /// The same sum, had each access's bytes been packed into as few lines as hold them.
    pub lines_needed: u64,
    /// The cycles for which accesses kept the banks of shared memory busy.
    pub bank_cycles: u64,
    /// Those of the cycles that were needed only because lanes wanted different words of one bank.
    pub bank_conflicts: u64,
    /// Those of the instructions that multiply matrices.
    pub matrix_instructions: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.bytes_read += other.bytes_read;
        self.bytes_written += other.bytes_written;
        self.scalar_bytes_read += other.scalar_bytes_read;
        self.lines_touched += other.lines_touched;
        self.lines_needed += other.lines_needed;
        self.bank_cycles += other.bank_cycles;
        self.bank_conflicts += other.bank_conflicts;
        self.matrix_instructions += other.matrix_instructions;
    }
}
