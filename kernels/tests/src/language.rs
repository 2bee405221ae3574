use num_complex::Complex;
use redroc_device::prelude::*;

#[kernel]
pub fn visit(mut out: Output<[u32; 2]>) {
    out.iter_mut().for_each(|(i, out)| *out = [out[0] + 1, i as u32]);
}

#[kernel]
pub fn visit_rows(mut out: Output2d<[u32; 2]>) {
    let width = out.width();
    out.iter_mut().for_each(|((x, y), out)| *out = [out[0] + 1, (y * width + x) as u32]);
}

#[kernel]
pub fn mark_first(mut out: Output<u8>) {
    if let Some(out) = out.first_mut() {
        *out += 1;
    }
}

#[kernel]
pub fn copy(x: &[u8], mut out: Output<u8>) {
    out.zip_mut(x).for_each(|(out, &x)| *out = x);
}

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

#[kernel(instances(<f32, 2>, <i64, 3>), max_threads = 64)]
pub fn window_sums<T, const N: usize>(x: &[T], mut out: Output<T>)
where
    T: Number,
{
    for (i, out) in out.iter_mut() {
        *out = x.iter().skip(i).take(N).fold(T::ZERO, |sum, &x| sum + x);
    }
}

#[derive(Clone, Copy, Value)]
#[repr(u8)]
pub enum Turn {
    Left = 1,
    Right = 5,
}

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Body {
    pub place: Complex<f32>,
    pub name: [u8; 4],
}

/// Its parameters have the names of the launcher's own.
#[kernel]
pub fn turn_named(config: Turn, stream: &[u8], mut launch: Output<Body>) {
    let factor = Complex::new(0.0, if matches!(config, Turn::Left) { 1.0 } else { -1.0 });
    launch.iter_mut().filter(|(_, body)| body.name.starts_with(stream)).for_each(|(_, body)| body.place *= factor);
}

fn fibonacci(n: u32) -> u32 {
    if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

#[kernel]
pub fn recurse(mut out: Output<u32>) {
    out.iter_mut().for_each(|(_, out)| *out = fibonacci(*out));
}

#[cfg(target_arch = "amdgpu")]
type Differs = u64;
#[cfg(not(target_arch = "amdgpu"))]
type Differs = u8;

#[kernel]
pub fn disagree(mut out: Output<Differs>) {
    out.iter_mut().for_each(|(_, out)| *out = 1);
}
