//! The emulator behaves as hardware does where programs rely on it, and lets no fault pass unseen.
//!
//! Each test runs in a child process, since the emulator's settings and a fault both last as long as the process.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each launch is of a kernel written beside it")]

mod exit;
mod registers;
mod schedule;
mod stats;
mod targets;
mod tearing;
mod threads;

use redroc::hip::{HipContext, HipFunction, LaunchConfig};
use redroc_tests::Child;

/// One workgroup of `count` threads.
fn one_workgroup(count: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (count, 1, 1), shared_mem_bytes: 0 }
}

/// Compiles `source` and loads its kernel `name` on the first GPU.
fn kernel(source: &str, name: &str) -> HipFunction {
    let context = HipContext::new(0).unwrap();
    context.load_module(&redroc::rtc::compile(source).unwrap()).unwrap().load_function(name).unwrap()
}

/// A child process with one emulated GPU of `processor`, and the emulator's memory checker off. `part` tells a test's
/// children apart.
fn emulated(processor: &str, part: &str) -> Child {
    Child::new(part).env("REDROC_EMU_GPUS", processor).env("REDROC_EMU_CHECK", "0")
}
