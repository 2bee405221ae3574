//! The emulator behaves as hardware does where programs rely on it, and lets no fault pass unseen.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each launch is of a kernel written beside it")]

mod exit;
mod registers;
mod tearing;

use redroc::hip::{HipContext, HipFunction, LaunchConfig};
use redroc_tests::Child;

fn threads(count: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (count, 1, 1), shared_mem_bytes: 0 }
}

fn kernel(source: &str, name: &str) -> HipFunction {
    let context = HipContext::new(0).unwrap();
    context.load_module(&redroc::rtc::compile(source).unwrap()).unwrap().load_function(name).unwrap()
}

/// A child process with one emulated GPU, and the checker off.
fn on(processor: &str, part: &str) -> Child {
    Child::new(part).env("REDROC_EMU_GPUS", processor).env("REDROC_EMU_CHECK", "0")
}
