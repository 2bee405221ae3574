//! Uploads, computes and downloads on several streams at once, and awaits the results.

use redroc::hip::{HipContext, LaunchConfig};

const SOURCE: &str = r#"
extern "C" __global__ void square(unsigned* x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= x[i];
}"#;
const PARTS: u32 = 4;
const PART: u32 = 10_000;

async fn squares() -> redroc::Result<Vec<u32>> {
    let context = HipContext::new(0)?;
    let square = context.load_module(&redroc::rtc::compile(SOURCE)?)?.load_function("square")?;

    // Nothing in this loop waits for the GPU.
    let mut downloads = Vec::new();
    for part in 0..PARTS {
        let stream = context.new_stream()?;
        let mut input = stream.alloc_pinned::<u32>(PART as usize)?;
        input.write()?.iter_mut().zip(part * PART..).for_each(|(place, number)| *place = number);
        let mut numbers = stream.clone_dtod(&input)?;
        // SAFETY: the kernel touches the first `PART` elements, which are all of them.
        unsafe {
            stream.launch_builder(&square).arg(&mut numbers).arg(&PART).launch(LaunchConfig::for_num_elems(PART))
        }?;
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
    assert!(squares.into_iter().eq((0..PARTS * PART).map(|n| n * n)), "the GPU's squares differ from the host's");
    println!("{} squares from {PARTS} streams are right", PARTS * PART);
    Ok(())
}
