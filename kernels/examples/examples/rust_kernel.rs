//! Launches a kernel that is written in Rust, without `unsafe`, and checks the result.

use redroc::hip::{HipContext, LaunchConfig};
use redroc_kernel_examples::axpy;

fn main() -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let stream = context.default_stream();

    let a = 2.5f32;
    let n = 100_000;
    let x: Vec<f32> = (0..n).map(|i| (i % 1000) as f32).collect();
    let x_gpu = stream.clone_htod(&x)?;
    let mut y = stream.clone_htod(&vec![1.0; x.len()])?;

    // Enqueues the kernel, which adds `a * x` to `y`, with a thread for each element. The download below waits for it.
    axpy(&stream, LaunchConfig::for_num_elems(n), a, &x_gpu, &mut y)?;
    assert!(stream.clone_dtoh(&y)?.into_iter().eq(x.iter().map(|x| a * x + 1.0)), "the GPU's values differ");
    println!("axpy of {n} elements is right on {}", context.properties().arch);
    Ok(())
}
