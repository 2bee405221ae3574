//! Tests redroc's core, the safe API for compiling and running kernels, through the real HIP (AMD's CUDA-like runtime).
//! The same binary runs on every ROCm release.
//!
//! Results are small enough to work out on the host. Tests of ordering use [`affine`] with a scale of 10, which appends
//! a decimal digit, so that a result such as 123 spells the order in which the steps ran. [`delay`] and [`hold_up`]
//! make a stream late, so that a missing wait changes that result.
//!
//! Run it with `cargo redroc --gpus 2 test`. The modules `amd`, `faults`, `several_gpus` and `stress` need AMD's HIP or
//! two GPUs; the others also run on NVIDIA.

#![allow(clippy::undocumented_unsafe_blocks, reason = "each launch is of a kernel written beside it")]

mod allocator;
mod amd;
mod asynchronous;
mod faults;
mod graphs;
mod headers;
mod launches;
mod memory;
mod miscompiles;
mod misuse;
mod modules;
mod packs;
mod process;
mod rtc;
mod several_gpus;
mod streams;
mod stress;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};

use redroc::hip::{DevicePtrMut, HipContext, HipFunction, HipStream, LaunchConfig};
use redroc::rtc::Compiler;

/// The source of the kernel that [`affine`] launches.
const AFFINE: &str = r#"
extern "C" __global__ void affine(unsigned* x, unsigned scale, unsigned offset, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = x[i] * scale + offset;
}"#;

const ONE_THREAD: LaunchConfig = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

/// The first GPU.
fn context() -> Arc<HipContext> {
    HipContext::new(0).unwrap()
}

/// A new stream on the first GPU.
fn stream() -> Arc<HipStream> {
    context().new_stream().unwrap()
}

/// The major version of the HIP that is loaded.
fn hip_major() -> u32 {
    redroc::hip::version().unwrap().major
}

/// Whether the first GPU is AMD's, real or emulated, and not NVIDIA's.
fn is_amd() -> bool {
    context().properties().arch.processor().starts_with("gfx")
}

/// Compiles `source` for a GPU, and loads the kernel `name` there.
fn kernel_on(context: &Arc<HipContext>, source: &str, name: &str) -> HipFunction {
    let code = Compiler::new().device(context).compile(source).unwrap();
    context.load_module(&code).unwrap().load_function(name).unwrap()
}

/// Like [`kernel_on`], for the first GPU.
fn kernel(source: &str, name: &str) -> HipFunction {
    kernel_on(&context(), source, name)
}

/// The [`AFFINE`] kernel on a GPU. Each GPU loads it once, and keeps it for the life of the process.
fn affine_kernel(context: &Arc<HipContext>) -> HipFunction {
    static BY_ORDINAL: Mutex<BTreeMap<usize, HipFunction>> = Mutex::new(BTreeMap::new());
    let mut loaded = BY_ORDINAL.lock().unwrap();
    loaded.entry(context.ordinal()).or_insert_with(|| kernel_on(context, AFFINE, "affine")).clone()
}

/// Enqueues `x = x * scale + offset`.
fn affine(stream: &Arc<HipStream>, x: &mut impl DevicePtrMut<u32>, scale: u32, offset: u32) -> redroc::Result<()> {
    let function = affine_kernel(stream.context());
    let mut x = x.as_view_mut();
    let n = x.len() as u32;
    let config = LaunchConfig::for_num_elems(n);
    unsafe { stream.launch_builder(&function).arg(&mut x).arg(&scale).arg(&offset).arg(&n).launch(config) }
}

/// Holds up a stream until the result is dropped. HIP runs all callbacks on one thread, and streams share HIP's
/// hardware queues, so a test that uses this runs in a process of its own.
fn hold_up(stream: &HipStream) -> mpsc::Sender<()> {
    let (release, released) = mpsc::channel();
    // Nothing is ever sent, so `recv` blocks until the sender is dropped.
    stream.add_callback(move || while released.recv().is_ok() {}).unwrap();
    release
}

/// Makes a stream's later work start late, so that missing synchronisation shows. The 30 ms must outlast the time that
/// a test takes to enqueue its next steps.
fn delay(stream: &HipStream) {
    stream.add_callback(|| std::thread::sleep(std::time::Duration::from_millis(30))).unwrap();
}
