//! Captures two steps of a diffusion in a graph, replays the graph, and checks against the host.
//!
//! A replay enqueues all the captured work with one call. The graph has two steps because each step writes to another
//! buffer than it reads, and the second brings the values back to where the next replay starts.
//!
//! `cargo redroc run --example graph`

use redroc::hip::{HipContext, HipSlice, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void diffuse(const unsigned* from, unsigned* to, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) to[i] = (from[(i + n - 1) % n] + 2 * from[i] + from[(i + 1) % n]) / 4;
}"#;
/// The number of cells, which form a ring.
const N: usize = 1000;
const REPLAYS: usize = 25;

/// One step on the host, to check the GPU's against: each cell becomes a weighted mean of itself and its neighbours.
fn diffuse_on_host(heat: &[u32]) -> Vec<u32> {
    (0..N).map(|i| (heat[(i + N - 1) % N] + 2 * heat[i] + heat[(i + 1) % N]) / 4).collect()
}

fn main() -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let stream = context.new_stream()?;
    let code = redroc::rtc::compile(SOURCE)?;
    let diffuse = context.load_module(&code)?.load_function("diffuse")?;
    let step = |from: &HipSlice<u32>, to: &mut HipSlice<u32>| {
        let n = N as u32;
        // SAFETY: the kernel touches the first `n` elements of each buffer, and both have that many.
        unsafe { stream.launch_builder(&diffuse).arg(from).arg(to).arg(&n).launch(LaunchConfig::for_num_elems(n)) }
    };

    // Every hundredth cell starts hot.
    let mut heat: Vec<u32> = (0..N).map(|i| if i % 100 == 0 { 1 << 20 } else { 0 }).collect();
    let mut heat_gpu = stream.clone_htod(&heat)?;

    // The work in the closure is recorded, not run.
    let graph = stream.capture(|| {
        // The graph keeps this buffer alive after the closure ends.
        let mut between = stream.alloc_zeros(N)?;
        step(&heat_gpu, &mut between)?;
        step(&between, &mut heat_gpu)
    })?;
    for _ in 0..REPLAYS {
        graph.launch(&stream)?;
    }

    for _ in 0..2 * REPLAYS {
        heat = diffuse_on_host(&heat);
    }
    assert!(stream.clone_dtoh(&heat_gpu)? == heat, "the GPU's values differ from the host's");
    println!("{REPLAYS} replays of a two-kernel graph are right");
    Ok(())
}
