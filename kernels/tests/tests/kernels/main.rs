//! Tests GPU kernels that are written in Rust, by running those of `src/` and comparing what they give with the host's
//! results.
//!
//! Each module launches the kernels of the module of the same name there, whose docs say what they compute.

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

/// A launch with these dimensions of the grid and of each block.
fn config_3d(grid_dim: (u32, u32, u32), block_dim: (u32, u32, u32)) -> LaunchConfig {
    LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }
}

/// A launch of `blocks` blocks of `threads` threads, along x.
fn config_1d(blocks: u32, threads: u32) -> LaunchConfig {
    config_3d((blocks, 1, 1), (threads, 1, 1))
}

/// Uploads `values`, calls `launch` with a new stream and the buffer, and returns what the buffer then holds.
#[track_caller]
fn buffer_after<T: Pod>(
    values: &[T],
    launch: impl FnOnce(&Arc<HipStream>, &mut HipSlice<T>) -> redroc::Result<()>,
) -> Vec<T> {
    let stream = stream();
    let mut buffer = stream.clone_htod(values).unwrap();
    launch(&stream, &mut buffer).unwrap();
    stream.clone_dtoh(&buffer).unwrap()
}
