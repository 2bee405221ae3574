//! Runs a Rust kernel on two streams at once, awaits both, and checks the results.

use redroc::hip::{HipContext, LaunchConfig};
use redroc_kernel_examples::axpy;

async fn run() -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let x: Vec<f64> = (0..50_000).map(f64::from).collect();

    let mut downloads = Vec::new();
    for a in [2.0, -0.5] {
        let stream = context.new_stream()?;
        let x_gpu = stream.clone_htod(&x)?;
        let mut y = stream.alloc_zeros(x.len())?;
        // The kernel adds `a * x` to `y`. Its 2,048 threads are far fewer than the elements, so each takes several.
        axpy(&stream, LaunchConfig::for_num_elems(2048), a, &x_gpu, &mut y)?;
        // The copy is only enqueued, so the next stream's work starts without a wait for this one.
        downloads.push((a, stream.clone_dtoh_async(&y)?));
    }
    for (a, download) in downloads {
        assert!(download.await?.into_iter().eq(x.iter().map(|x| a * x)), "the GPU's values differ");
        println!("{a} times {} elements is right", x.len());
    }
    Ok(())
}

fn main() -> redroc::Result<()> {
    pollster::block_on(run())
}
