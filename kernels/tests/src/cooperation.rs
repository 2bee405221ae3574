//! Kernels for tests, whose threads work together: shuffles, votes, reductions, shared memory and atomics.
//! `tests/kernels/cooperation.rs` launches them.

use redroc_device::prelude::*;

/// Each thread records the result of every kind of shuffle and vote in its wave, the 32 or 64 threads (lanes) that run
/// in step. Its value has its index in both 32-bit halves, so a shuffle that moves only one half shows.
#[kernel]
pub fn shuffles(mut out: Output<[u64; 8]>) {
    let lane = wave::lane();
    let own = thread::global_index().x as u64 * 0x1_0000_0001;
    // The lanes and distances are arbitrary, but `3 * lane + 100` is past the wave's end, so it has to wrap. Only a
    // wave of 64 has a lane 40, so the two votes depend on the wave's size.
    let values = [
        wave::shuffle(own, 3 * lane + 100),
        wave::shuffle_up(own, 3),
        wave::shuffle_down(own, 17),
        wave::shuffle_xor(own, 21),
        wave::shuffle(own as u8, 5).into(),
        wave::ballot(lane.is_multiple_of(3)),
        u64::from(wave::any(lane == 40)) + 2 * u64::from(wave::all(lane < 40)),
        wave::size() as u64,
    ];
    // An `Output` gives each thread only its own elements, of which the first is at the thread's global index.
    *out.first_mut().unwrap() = values;
}

/// Writes the least odd value of each wave. Only the threads with odd values take part.
#[kernel]
pub fn least_odd(x: &[u32], mut out: Output<u32>) {
    for (i, out) in out.iter_mut().filter(|&(i, _)| x[i] % 2 == 1) {
        *out = wave::reduce(x[i], u32::min);
    }
}

/// Each thread stores the sum and the minimum of its whole block's values.
#[kernel]
pub fn of_block(x: &[f64], out: &[Atomic<f64>]) {
    // The thread's number in its block.
    let i = thread::rank();
    let own = x[thread::rank()];
    out[2 * i].store(block::sum(own));
    out[2 * i + 1].store(block::reduce(own, f64::min));
}

/// Reverses through one static array, another, and the dynamic one, adding 1, 2 and 3 on the way. The result also has
/// what the first array still holds, in thousands, and the dynamic array's length, in millions.
#[kernel]
pub fn reverse_thrice(mut out: Output<u64>) {
    let i = thread::rank();
    let n = out.len();
    let own = out.first_mut().unwrap();
    let arrays = [shared!([u64; 100]), shared!([u64; 100]), Shared::dynamic()];
    for (step, array) in (1..).zip(arrays) {
        array[n - 1 - i].store(*own + step);
        block::barrier();
        *own = array[i].load();
    }
    *own += arrays[0][i].load() * 1000 + arrays[2].len() as u64 * 1_000_000;
}

/// Leaves the sum, the minimum, the maximum and the count of `x` in `out[0..4]`. Each value is also swapped through
/// `out[4]` into the sum in `out[5]`, so `out[4] + out[5]` equals `out[0]`.
#[kernel(instances(<u32>, <i32>, <u64>, <i64>, <f32>, <f64>))]
pub fn tally<T: Number>(x: &[T], out: &[Atomic<T>]) {
    // `grid::stride(n)` is this thread's share of `0..n`.
    for value in grid::stride(x.len()).map(|i| x[i]) {
        out[0].fetch_add(value);
        out[1].fetch_min(value);
        out[2].fetch_max(value);
        // Adds 1 to the count. A failed exchange gives the current value, with which to try again.
        let mut seen = T::ZERO;
        while let Err(now) = out[3].compare_exchange(seen, seen + T::ONE) {
            seen = now;
        }
        grid::fence();
        out[5].fetch_add(out[4].swap(value));
    }
}

/// Folds `x` into `out[0..3]` with atomic and, or and xor.
#[kernel(instances(<u32>, <i64>))]
pub fn tally_bits<T: Integer>(x: &[T], out: &[Atomic<T>]) {
    for value in grid::stride(x.len()).map(|i| x[i]) {
        out[0].fetch_and(value);
        out[1].fetch_or(value);
        out[2].fetch_xor(value);
    }
}
