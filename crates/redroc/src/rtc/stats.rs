//! Counts where the code of this process's calls to [`Compiler::compile`](super::Compiler::compile) came from.

use std::time::Duration;

use crate::CodeObject;
use crate::hip::lock::{Mutex, Rank};

/// How this process got its kernels. Each successful call of [`Compiler::compile`](super::Compiler::compile) counts
/// once. What HIP and the maths libraries compile for themselves does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompilerStats {
    /// How many were compiled.
    pub compiled: usize,
    /// The time that compiling them took.
    pub compile_time: Duration,
    /// How many came from the disk cache, or from another thread that was compiling the same.
    pub cached: usize,
    /// How many came from a [pack](super::Pack).
    pub packed: usize,
}

const NONE: CompilerStats = CompilerStats { compiled: 0, compile_time: Duration::ZERO, cached: 0, packed: 0 };
static STATS: Mutex<CompilerStats> = Mutex::new(Rank::CompilerStats, NONE);

/// How this process has got its kernels so far.
pub fn compiler_stats() -> CompilerStats {
    *STATS.lock()
}

/// Counts code that took `time` to get.
pub(super) fn count(code: &CodeObject, time: Duration) {
    let mut stats = STATS.lock();
    if code.was_packed() {
        stats.packed += 1;
    } else if code.was_cached() {
        stats.cached += 1;
    } else {
        stats.compiled += 1;
        stats.compile_time += time;
    }
}
