//! Kernels that exercise what `#[kernel]` accepts: outputs, indices, generics, user types and other crates.
//! `tests/kernels/language.rs` launches them.

use num_complex::Complex;
use redroc_device::prelude::*;

/// Counts the visits to each element, and records its index.
#[kernel]
pub fn visit(mut out: Output<[u32; 2]>) {
    // An `Output` is divided among the threads: of `n` threads, thread `i` gets elements `i`, `i + n` and so on.
    out.iter_mut().for_each(|(i, out)| *out = [out[0] + 1, i as u32]);
}

/// Like [`visit`], in two dimensions.
#[kernel]
pub fn visit_rows(mut out: Output2d<[u32; 2]>) {
    let width = out.width();
    out.iter_mut().for_each(|((x, y), out)| *out = [out[0] + 1, (y * width + x) as u32]);
}

/// Each thread adds 1 to the first of its own elements, if it has any.
#[kernel]
pub fn mark_first(mut out: Output<u8>) {
    if let Some(out) = out.first_mut() {
        *out += 1;
    }
}

/// Copies as many bytes as the shorter buffer has.
#[kernel]
pub fn copy(x: &[u8], mut out: Output<u8>) {
    out.zip_mut(x).for_each(|(out, &x)| *out = x);
}

/// Each thread stores 13 numbers: its index, its block's index, the block's size and the grid's size along x, y and z,
/// and then its rank in the block.
#[kernel]
pub fn indices(out: &[Atomic<u32>]) {
    let own = thread::global_index();
    let all = grid::threads();
    let row = &out[((own.z * all.y + own.y) * all.x + own.x) * 13..][..13];
    for (i, dim) in [thread::index(), block::index(), block::size(), grid::size()].into_iter().enumerate() {
        [dim.x, dim.y, dim.z].into_iter().zip(&row[3 * i..]).for_each(|(value, out)| out.store(value as u32));
    }
    row[12].store(thread::rank() as u32);
}

/// Sums the `N` elements from each index on. It is generic over a type and a constant, and limits its block's size.
/// `instances` lists what it is compiled for.
#[kernel(instances(<f32, 2>, <i64, 3>), max_threads = 64)]
pub fn window_sums<T, const N: usize>(x: &[T], mut out: Output<T>)
where
    T: Number,
{
    for (i, out) in out.iter_mut() {
        *out = x.iter().skip(i).take(N).fold(T::ZERO, |sum, &x| sum + x);
    }
}

/// A quarter turn. It tests an enum as a parameter.
#[derive(Clone, Copy, Value)]
#[repr(u8)]
pub enum Turn {
    Left = 1,
    Right = 5,
}

/// This type tests a struct, with another crate's type in it, as a buffer's element.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Body {
    pub place: Complex<f32>,
    pub name: [u8; 4],
}

/// Turns the bodies whose name starts with the bytes of `stream`. The parameters have the names of the generated
/// launcher's own, with which they must not clash.
#[kernel]
pub fn turn_named(config: Turn, stream: &[u8], mut launch: Output<Body>) {
    // Multiplying by i turns a point a quarter to the left, and by -i to the right.
    let factor = Complex::new(0.0, if matches!(config, Turn::Left) { 1.0 } else { -1.0 });
    launch.iter_mut().filter(|(_, body)| body.name.starts_with(stream)).for_each(|(_, body)| body.place *= factor);
}

fn fibonacci(n: u32) -> u32 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

/// A safe kernel's stack must have a known bound. Recursion leaves it with none, so a launch must be refused.
#[kernel]
pub fn recurse(mut out: Output<u32>) {
    out.iter_mut().for_each(|(_, out)| *out = fibonacci(*out));
}

#[cfg(target_arch = "amdgpu")]
type Differs = u64;
#[cfg(not(target_arch = "amdgpu"))]
type Differs = u8;

/// The host's and the GPU's builds must agree on a kernel's parameters. This output has another type in each, so a
/// launch must be refused.
#[kernel]
pub fn disagree(mut out: Output<Differs>) {
    out.iter_mut().for_each(|(_, out)| *out = 1);
}
