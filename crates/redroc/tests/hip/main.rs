//! The safe API, through the real HIP. The same binary runs on every ROCm release.
//!
//! Run it with `cargo redroc --gpus 2 test`. The modules `amd`, `faults`, `several_gpus` and
//! `stress` need AMD's HIP or two GPUs; the others also run on NVIDIA.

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
mod process;
mod rtc;
mod several_gpus;
mod streams;
mod stress;

use std::sync::{Arc, Mutex, mpsc};

use redroc::hip::{DevicePtrMut, HipContext, HipFunction, HipStream, LaunchConfig};
use redroc::rtc::Compiler;

const AFFINE: &str = r#"
extern "C" __global__ void affine(unsigned* x, unsigned scale, unsigned offset, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = x[i] * scale + offset;
}"#;

const ONE_THREAD: LaunchConfig = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

fn context() -> Arc<HipContext> {
    HipContext::new(0).unwrap()
}

fn stream() -> Arc<HipStream> {
    context().new_stream().unwrap()
}

fn hip_major() -> u32 {
    redroc::hip::version().unwrap().major
}

fn is_amd() -> bool {
    context().properties().arch.processor().starts_with("gfx")
}

fn kernel_on(context: &Arc<HipContext>, source: &str, name: &str) -> HipFunction {
    context.load_module(&Compiler::new().device(context).compile(source).unwrap()).unwrap().load_function(name).unwrap()
}

fn kernel(source: &str, name: &str) -> HipFunction {
    kernel_on(&context(), source, name)
}

/// Enqueues `x = x * scale + offset`.
fn affine(stream: &Arc<HipStream>, x: &mut impl DevicePtrMut<u32>, scale: u32, offset: u32) -> redroc::Result<()> {
    static LOADED: Mutex<Vec<(usize, HipFunction)>> = Mutex::new(Vec::new());
    let function = {
        let mut loaded = LOADED.lock().unwrap();
        let gpu = stream.context().ordinal();
        if loaded.iter().all(|(known, _)| *known != gpu) {
            loaded.push((gpu, kernel_on(stream.context(), AFFINE, "affine")));
        }
        loaded.iter().find(|(known, _)| *known == gpu).unwrap().1.clone()
    };
    let mut x = x.as_view_mut();
    let n = x.len() as u32;
    unsafe {
        stream
            .launch_builder(&function)
            .arg(&mut x)
            .arg(&scale)
            .arg(&offset)
            .arg(&n)
            .launch(LaunchConfig::for_num_elems(n))
    }
}

/// Holds up a stream until the result is dropped. HIP runs all callbacks on one thread, and streams
/// share its queues, so a test that uses this runs in a process of its own.
fn hold_up(stream: &HipStream) -> mpsc::Sender<()> {
    let (release, released) = mpsc::channel();
    stream.add_callback(move || while released.recv().is_ok() {}).unwrap();
    release
}

/// Makes a stream's later work start late, so that missing synchronisation shows.
fn delay(stream: &HipStream) {
    stream.add_callback(|| std::thread::sleep(std::time::Duration::from_millis(30))).unwrap();
}
