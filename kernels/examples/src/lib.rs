//! The kernels of the `rust_*` examples, and of the benchmark against HIP C++.
//!
//! `build.rs` compiles them for the GPU. On the host, each `#[kernel]` is a function that launches it.

#![no_std]

use redroc_device::prelude::*;

/// Adds `a` times `x` to `y`. `instances` lists the types that the kernel is compiled for.
#[kernel(instances(<f32>, <f64>))]
pub fn axpy<T: Float>(a: T, x: &[T], mut y: Output<T>) {
    // An `Output` is divided among the threads, so each iterates over its own elements alone.
    for (y, &x) in y.zip_mut(x) {
        *y = a.mul_add(x, *y);
    }
}

/// Adds up the values of a full wave, the 32 or 64 threads that run in step. Only the first lane gets the whole sum.
fn wave_sum(mut value: f32) -> f32 {
    let mut distance = wave::size() / 2;
    while distance > 0 {
        value += wave::shuffle_down(value, distance);
        distance /= 2;
    }
    value
}

/// Adds the elements of `x` to `total[0]`. Blocks must be one row of whole waves.
///
/// `block::sum` does the same for any block; this spells the steps out.
#[kernel]
pub fn sum(x: &[f32], total: &[Atomic<f32>]) {
    // `shared!` declares an array in the block's shared memory. A block has at most 32 waves.
    let wave_sums = shared!([f32; 32]);
    // Each thread adds up its share of `x`, and each wave the sums of its threads.
    let thread_sum = grid::stride(x.len()).fold(0.0, |sum, i| sum + x[i]);
    let own_wave_sum = wave_sum(thread_sum);

    let thread = thread::index().x;
    if wave::lane() == 0 {
        wave_sums[thread / wave::size()].store(own_wave_sum);
    }
    block::barrier();

    // The first wave adds up the sums of the waves, and its first thread adds that to the total.
    if thread < wave::size() {
        let waves = block::size().x / wave::size();
        let block_sum = wave_sum(if thread < waves { wave_sums[thread].load() } else { 0.0 });
        if thread == 0 {
            total[0].fetch_add(block_sum);
        }
    }
}

/// A rectangle of the complex plane, and how long to iterate in it.
#[derive(Clone, Copy, Value)]
#[repr(C)]
pub struct View {
    /// The most steps for one point.
    pub limit: u8,
    /// The top left corner.
    pub corner: [f32; 2],
    /// The distance between pixels.
    pub pitch: f32,
}

impl View {
    /// How many steps a pixel's point takes to escape. The host can call this too.
    pub fn steps(&self, x: usize, y: usize) -> u8 {
        // The orbit repeats z ← z² + c, and has escaped once |z| > 2. A complex number is a pair `(re, im)`.
        let c = (self.corner[0] + x as f32 * self.pitch, self.corner[1] - y as f32 * self.pitch);
        let orbit = core::iter::successors(Some(c), |&(re, im)| Some((re * re - im * im + c.0, 2.0 * re * im + c.1)));
        orbit.take(self.limit.into()).take_while(|(re, im)| re * re + im * im <= 4.0).count() as u8
    }
}

/// Draws the Mandelbrot set, as the steps that each pixel takes to escape.
#[kernel]
pub fn mandelbrot(view: View, mut image: Output2d<u8>) {
    for ((x, y), pixel) in image.iter_mut() {
        *pixel = view.steps(x, y);
    }
}

/// The side of [`matmul`]'s tiles.
pub const TILE: usize = 16;

/// Multiplies `n` × `n` matrices through tiles in shared memory, with raw pointers as in C++.
///
/// # Safety
///
/// Each buffer must hold `n * n` elements, and `n` must be a multiple of [`TILE`] below 65,536. The
/// launch must have one thread for each element, in blocks of `TILE` × `TILE`.
#[kernel(max_threads = 256)]
pub unsafe fn matmul(n: u32, a: *const f32, b: *const f32, c: *mut f32) {
    // With both tiles in one array, a thread's two stores are a known distance apart, and become one instruction.
    let tile_a = shared!([[f32; TILE]; 2 * TILE]).as_ptr();
    let tile_b = tile_a.wrapping_add(TILE);
    let x = thread::index().x;
    let y = thread::index().y;
    let column = (block::index().x * TILE + x) as u32;
    let row = (block::index().y * TILE + y) as u32;

    // In each round, the block loads a tile of `a` and a tile of `b`, with one element of each for a thread.
    // Each thread then multiplies its row of the first tile by its column of the second.
    let mut sum = 0.0;
    let mut start = 0;
    while start < n {
        // SAFETY: the caller's promise keeps each index in bounds, and each thread writes its own element of each tile.
        unsafe {
            // A tile's pointer steps by rows, so `tile.add(y).cast::<f32>().add(x)` is the address of `tile[y][x]`.
            *tile_a.add(y).cast::<f32>().add(x) = *a.add((row * n + start + x as u32) as usize);
            *tile_b.add(y).cast::<f32>().add(x) = *b.add(((start + y as u32) * n + column) as usize);
        }
        block::barrier();
        for k in 0..TILE {
            // SAFETY: both tiles are full, and nothing writes them between the barriers.
            sum = unsafe { (*tile_a.add(y))[k].mul_add(*tile_b.add(k).cast::<f32>().add(x), sum) };
        }
        block::barrier();
        start += TILE as u32;
    }
    // SAFETY: this element is in bounds, and no other thread writes it.
    unsafe { *c.add((row * n + column) as usize) = sum };
}
