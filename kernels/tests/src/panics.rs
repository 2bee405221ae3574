use redroc_device::prelude::*;

#[kernel]
pub fn gather(x: &[u32], at: &[u32], mut out: Output<u32>) {
    out.iter_mut().for_each(|(i, out)| *out = x[at[i] as usize]);
}

#[cold]
fn divide(a: u32, b: u32) -> u32 {
    bulk!(block::index().z == 9);
    a / b
}

/// The other waves wait at a barrier for the one that panics, in a function of its own.
#[kernel(instances(<7>))]
pub fn divide_and_sum<const N: u32>(x: &[u32], mut out: Output<u32>) {
    let total = block::sum(divide(divide(N, x[0]), x[thread::rank()]));
    out.iter_mut().for_each(|(_, out)| *out = total);
}
