//! Draws the Mandelbrot set with a Rust kernel, checks each pixel on the host, and writes a PNG.
//!
//! The file is the first argument, or else `mandelbrot.png` in the temporary folder.

use std::fs::File;
use std::path::PathBuf;

use redroc::hip::{HipContext, LaunchConfig};
use redroc_kernel_examples::{View, mandelbrot};

const WIDTH: usize = 450;
const HEIGHT: usize = 360;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let stream = HipContext::new(0)?.default_stream();
    // At most 64 steps for a point, from the top left corner -2.2 + 1.2i. The pixels' pitch makes the image 3.0 wide.
    let view = View { limit: 64, corner: [-2.2, 1.2], pitch: 3.0 / WIDTH as f32 };

    let mut image = stream.alloc_zeros::<u8>(WIDTH * HEIGHT)?;
    // The kernel stores the steps that each pixel's point takes to escape. These 128 × 128 threads are fewer than the
    // pixels, so each thread takes several.
    let config = LaunchConfig { grid_dim: (8, 8, 1), block_dim: (16, 16, 1), shared_mem_bytes: 0 };
    mandelbrot(&stream, config, view, (&mut image, WIDTH))?;
    let steps = stream.clone_dtoh(&image)?;
    assert!((0..steps.len()).all(|i| steps[i] == view.steps(i % WIDTH, i / WIDTH)), "the GPU's pixels differ");

    let path = std::env::args_os().nth(1).map_or_else(|| std::env::temp_dir().join("mandelbrot.png"), PathBuf::from);
    // A point that never escapes has `limit` steps, and is black. Times 4, the other counts span a byte's greys.
    let shades: Vec<u8> = steps.iter().map(|&steps| steps % view.limit * 4).collect();
    let mut png = png::Encoder::new(File::create(&path)?, WIDTH as u32, HEIGHT as u32).write_header()?;
    png.write_image_data(&shades)?;
    png.finish()?;
    println!("all {} pixels are right; wrote {}", steps.len(), path.display());
    Ok(())
}
