//! Uploads, computes and downloads on several streams at once, and awaits the results.
//!
//! `cargo redroc run --example async_streams`

use redroc::hip::{HipContext, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void square(unsigned* x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= x[i];
}"#;
/// The numbers are cut into this many parts, and each part gets a stream.
const PARTS: u32 = 4;
const PART_LEN: u32 = 10_000;

/// The squares of the first `PARTS * PART_LEN` whole numbers.
async fn squares() -> redroc::Result<Vec<u32>> {
    let context = HipContext::new(0)?;
    let code = redroc::rtc::compile(SOURCE)?;
    let square = context.load_module(&code)?.load_function("square")?;

    // Nothing in this loop waits for the GPU.
    let mut downloads = Vec::new();
    for part in 0..PARTS {
        let stream = context.new_stream()?;

        // The GPU can read pinned host memory by itself, so the upload is only enqueued.
        let mut input = stream.alloc_pinned::<u32>(PART_LEN as usize)?;
        for (element, number) in input.write()?.iter_mut().zip(part * PART_LEN..) {
            *element = number;
        }
        // A pinned buffer counts as device memory, so the upload is a device-to-device (`dtod`) copy.
        let mut numbers = stream.clone_dtod(&input)?;

        let config = LaunchConfig::for_num_elems(PART_LEN);
        // SAFETY: the kernel touches the first `PART_LEN` elements, which are all of them.
        unsafe { stream.launch_builder(&square).arg(&mut numbers).arg(&PART_LEN).launch(config) }?;
        // This enqueues the device-to-host copy, and returns a future of the `Vec`.
        downloads.push(stream.clone_dtoh_async(&numbers)?);
    }

    let mut all = Vec::new();
    for download in downloads {
        all.extend(download.await?);
    }
    Ok(all)
}

fn main() -> redroc::Result<()> {
    // Any executor will do.
    let squares = pollster::block_on(squares())?;
    let expected: Vec<u32> = (0..PARTS * PART_LEN).map(|n| n * n).collect();
    assert!(squares == expected, "the GPU's squares differ from the host's");
    println!("{} squares from {PARTS} streams are right", PARTS * PART_LEN);
    Ok(())
}
