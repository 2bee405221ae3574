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
    let first = HipContext::new(0)?.default_stream();
    let mut numbers = first.clone_htod(&(0..N).collect::<Vec<_>>())?;

    let count = redroc::hip::device_count()?;
    let mut total = 0;
    for ordinal in (0..count).rev() {
        let context = HipContext::new(ordinal)?;
        // The GPUs may differ, so each gets code of its own.
        let add = context.load_module(&Compiler::new().device(&context).compile(SOURCE)?)?.load_function("add")?;
        let stream = context.default_stream();
        let amount = 1 + ordinal as u32;
        numbers = stream.clone_dtod(&numbers)?;
        // SAFETY: the kernel touches the first `N` elements, which are all of them.
        unsafe {
            stream.launch_builder(&add).arg(&mut numbers).arg(&amount).arg(&N).launch(LaunchConfig::for_num_elems(N))
        }?;
        total += amount;
        println!("GPU {ordinal}: {}", context.properties().name);
    }

    assert!(first.clone_dtoh(&numbers)?.into_iter().eq(total..total + N), "the GPUs' sums differ from the host's");
    println!("the sums are right after a round of {count} GPU(s)");
    Ok(())
}
