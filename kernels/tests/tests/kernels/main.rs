//! Runs the kernels of `src/`, and compares what they give with the host's results.

mod cooperation;
mod language;
mod maths;
mod miscompiles;
mod mismatches;
mod panics;

use std::sync::Arc;

use redroc::ErrorKind;
use redroc::hip::{HipContext, HipSlice, HipStream, LaunchConfig, Pod};
use redroc_tests::assert_refused;

fn stream() -> Arc<HipStream> {
    HipContext::new(0).unwrap().new_stream().unwrap()
}

fn shape(grid_dim: (u32, u32, u32), block_dim: (u32, u32, u32)) -> LaunchConfig {
    LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }
}

fn row(blocks: u32, threads: u32) -> LaunchConfig {
    shape((blocks, 1, 1), (threads, 1, 1))
}

/// What a launch makes of a buffer with these values.
#[track_caller]
fn after<T: Pod>(values: &[T], launch: impl FnOnce(&Arc<HipStream>, &mut HipSlice<T>) -> redroc::Result<()>) -> Vec<T> {
    let stream = stream();
    let mut buffer = stream.clone_htod(values).unwrap();
    launch(&stream, &mut buffer).unwrap();
    stream.clone_dtoh(&buffer).unwrap()
}
