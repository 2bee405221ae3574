//! Adds up a buffer with shuffles, shared memory and one atomic for each block, and checks the sum.

use redroc::hip::{HipContext, LaunchConfig};
use redroc_kernel_examples::sum;

fn main() -> redroc::Result<()> {
    let context = HipContext::new(0)?;
    let stream = context.default_stream();

    // Small whole numbers, so that the sum is exact in any order.
    // The length and the modulus are arbitrary; the sum stays below 2²⁴, up to which `f32` holds every integer.
    let x: Vec<f32> = (0..100_003).map(|i| (i % 17) as f32).collect();
    let mut total = stream.alloc_zeros(1)?;
    // Far fewer threads than elements: each first adds up its own share.
    sum(&stream, LaunchConfig::for_num_elems(16 * 256), &stream.clone_htod(&x)?, &mut total)?;

    let total = stream.clone_dtoh(&total)?[0];
    assert_eq!(total, x.iter().sum::<f32>());
    println!("the sum of {} elements is {total}, in waves of {}", x.len(), context.properties().warp_size);
    Ok(())
}
