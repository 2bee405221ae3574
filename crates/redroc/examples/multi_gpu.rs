//! Passes a buffer round all the GPUs, each of which adds to it.
//!
//! `cargo redroc --gpus 2 run --example multi_gpu` emulates two.

use redroc::hip::{HipContext, LaunchConfig};
use redroc::rtc::Compiler;

const SOURCE: &str = r#"
extern "C" __global__ void add(unsigned* x, unsigned amount, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += amount;
}"#;
const N: u32 = 50_000;

fn main() -> redroc::Result<()> {
    let first_stream = HipContext::new(0)?.default_stream();
    let mut numbers = first_stream.clone_htod(&(0..N).collect::<Vec<_>>())?;

    // The buffer starts on GPU 0, and counting down brings it back there.
    let count = redroc::hip::device_count()?;
    let mut total = 0;
    for ordinal in (0..count).rev() {
        let context = HipContext::new(ordinal)?;
        let stream = context.default_stream();

        // The GPUs may differ, so each gets code of its own.
        let code = Compiler::new().device(&context).compile(SOURCE)?;
        let add = context.load_module(&code)?.load_function("add")?;

        // The copy lands on this stream's GPU, and is ordered after the previous GPU's kernel.
        numbers = stream.clone_dtod(&numbers)?;

        let amount = 1 + ordinal as u32;
        let config = LaunchConfig::for_num_elems(N);
        // SAFETY: the kernel touches the first `N` elements, which are all of them.
        unsafe { stream.launch_builder(&add).arg(&mut numbers).arg(&amount).arg(&N).launch(config) }?;
        total += amount;
        println!("GPU {ordinal}: {}", context.properties().name);
    }

    let expected: Vec<u32> = (total..total + N).collect();
    assert!(first_stream.clone_dtoh(&numbers)? == expected, "the GPUs' sums differ from the host's");
    println!("the sums are right after a round of {count} GPU(s)");
    Ok(())
}
