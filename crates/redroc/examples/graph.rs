//! Captures two steps of a diffusion once, replays them, and checks against the host.

use redroc::hip::{HipContext, HipSlice, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void diffuse(const unsigned* from, unsigned* to, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) to[i] = (from[(i + n - 1) % n] + 2 * from[i] + from[(i + 1) % n]) / 4;
}"#;
const N: usize = 1000;
const REPLAYS: usize = 25;

fn main() -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let stream = context.new_stream()?;
    let diffuse = context.load_module(&redroc::rtc::compile(SOURCE)?)?.load_function("diffuse")?;
    let step = |from: &HipSlice<u32>, to: &mut HipSlice<u32>| {
        let n = N as u32;
        // SAFETY: the kernel touches the first `n` elements of each buffer, and both have that many.
        unsafe { stream.launch_builder(&diffuse).arg(from).arg(to).arg(&n).launch(LaunchConfig::for_num_elems(n)) }
    };

    let mut heat: Vec<u32> = (0..N).map(|i| if i % 100 == 0 { 1 << 20 } else { 0 }).collect();
    let mut heat_gpu = stream.clone_htod(&heat)?;
    let graph = stream.capture(|| {
        // The graph keeps this buffer.
        let mut between = stream.alloc_zeros(N)?;
        step(&heat_gpu, &mut between)?;
        step(&between, &mut heat_gpu)
    })?;
    for _ in 0..REPLAYS {
        graph.launch(&stream)?;
    }

    for _ in 0..2 * REPLAYS {
        heat = (0..N).map(|i| (heat[(i + N - 1) % N] + 2 * heat[i] + heat[(i + 1) % N]) / 4).collect();
    }
    assert!(stream.clone_dtoh(&heat_gpu)? == heat, "the GPU's values differ from the host's");
    println!("{REPLAYS} replays of a two-kernel graph are right");
    Ok(())
}
