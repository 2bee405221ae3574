//! Kernels that panic on some inputs.

use redroc_device::prelude::*;

/// Picks `x[at[i]]`, and so panics at an index out of bounds.
#[kernel]
pub fn gather(x: &[u32], at: &[u32], mut out: Output<u32>) {
    out.iter_mut().for_each(|(i, out)| *out = x[at[i] as usize]);
}

/// A division behind a real call, which panics if `b` is 0. `bulk!` adds enough dead code to prevent inlining; no
/// launch has a block at z = 9.
#[cold]
fn divide(a: u32, b: u32) -> u32 {
    bulk!(block::index().z == 9);
    a / b
}

/// Sums `N / x[0] / x[thread]` over the block. A wave that divides by zero panics inside `divide`, while the other
/// waves wait for it at the barrier in `block::sum`.
#[kernel(instances(<7>))]
pub fn divide_and_sum<const N: u32>(x: &[u32], mut out: Output<u32>) {
    let total = block::sum(divide(divide(N, x[0]), x[thread::rank()]));
    out.iter_mut().for_each(|(_, out)| *out = total);
}
