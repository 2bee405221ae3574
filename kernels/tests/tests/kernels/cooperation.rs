//! Tests the shuffles, reductions, shared memory and atomics of Rust kernels, at the GPU's wave size, against the same
//! sums and permutations worked out on the host.

use redroc_kernel_tests::cooperation::*;

use crate::*;

/// The number of lanes in a wave.
fn lanes() -> usize {
    HipContext::new(0).unwrap().properties().warp_size as usize
}

/// Numbers from 1 to 1,009 in no order. The polynomial is arbitrary.
fn scattered(len: u32) -> impl Iterator<Item = u32> {
    (0..len).map(|i| (i * i * 79 + 31 * i + 500) % 1009 + 1)
}

#[test]
fn shuffles_and_votes_span_the_wave() {
    // Each thread records `shuffle`, `shuffle_up`, `shuffle_down`, `shuffle_xor`, a shuffle of one byte, a ballot, two
    // votes, and the wave's size.
    let size = lanes();
    // One block of 128 threads. `buffer_after` uploads the values, launches on that buffer, and returns what it then
    // holds.
    for (i, found) in
        buffer_after(&[[0; 8]; 128], |stream, out| shuffles(stream, config_1d(1, 128), out)).into_iter().enumerate()
    {
        let lane = i % size;
        // What lane `from` of this thread's wave holds: its global index, in both 32-bit halves. The lanes and
        // distances below repeat the kernel's.
        let value_of = |from: usize| (i - lane + from) as u64 * 0x1_0000_0001;
        // A lane keeps its own value if `shuffle_up` or `shuffle_down` would reach outside the wave. `shuffle` takes
        // its lane modulo the wave's size.
        let up = if lane >= 3 { lane - 3 } else { lane };
        let down = if lane + 17 < size { lane + 17 } else { lane };
        // The ballot of every third lane. Only a wave of 64 has a lane 40, and only one of 32 has all lanes below 40.
        let thirds = (0..size).step_by(3).map(|bit| 1 << bit).sum();
        // Bit 0 is `any(lane == 40)`, and bit 1 is `all(lane < 40)`.
        let votes = if size == 64 { 1 } else { 2 };
        let moved =
            [value_of((3 * lane + 100) % size), value_of(up), value_of(down), value_of(lane ^ 21), value_of(5) & 0xff];
        assert_eq!((&found[..5], &found[5..]), (&moved[..], &[thirds, votes, size as u64][..]));
    }
}

#[test]
fn a_wave_reduces_over_its_active_lanes_only() {
    // `least_odd` gives each thread with an odd value the least odd value of its wave. Other threads take no part.
    // The first 64 values are all odd, so at either wave size there is a full wave, which `reduce` handles on a path of
    // its own. The later waves have gaps, and the last is partial.
    let x: Vec<u32> = scattered(150).enumerate().map(|(i, x)| if i < 64 { x | 1 } else { x }).collect();
    let out = buffer_after(&[0; 150], |stream, out| least_odd(stream, config_1d(1, 150), &stream.clone_htod(&x)?, out));
    for (x, out) in x.chunks(lanes()).zip(out.chunks(lanes())) {
        let least = *x.iter().filter(|&x| x % 2 == 1).min().unwrap();
        // `least` where the value is odd, and still 0 elsewhere.
        assert_eq!(out, Vec::from_iter(x.iter().map(|x| x % 2 * least)));
    }
}

#[test]
fn a_block_of_any_shape_reduces() {
    // One thread; one more than a wave of 32; three axes and a partial wave; whole waves; the largest block.
    // `config_3d` takes the size of the grid, and then of a block.
    for block in [(1, 1, 1), (33, 1, 1), (7, 5, 3), (256, 1, 1), (32, 32, 1)] {
        let x: Vec<f64> = scattered(block.0 * block.1 * block.2).map(f64::from).collect();
        let out = buffer_after(&vec![0.0; 2 * x.len()], |stream, out| {
            // Each thread stores a pair: the sum and the minimum of the whole block's values.
            of_block(stream, config_3d((1, 1, 1), block), &stream.clone_htod(&x)?, out)
        });
        assert_eq!(out, [x.iter().sum(), x.iter().copied().fold(f64::MAX, f64::min)].repeat(x.len()));
    }
}

#[test]
fn static_and_dynamic_shared_arrays_are_apart() {
    // Room for 120 `u64`s, and 3 spare bytes that must not count as another.
    let config = LaunchConfig { shared_mem_bytes: 8 * 120 + 3, ..config_1d(1, 100) };
    let out = buffer_after(&Vec::from_iter(0..100), |stream, out| reverse_thrice(stream, config, out));
    // The kernel reverses the values through two static shared arrays and the dynamic one, adding 1, 2 and 3. It then
    // adds what the first array still holds, in thousands, and the dynamic array's length, in millions.
    assert_eq!(out, Vec::from_iter((0..100).map(|i| (99 - i + 6) + (99 - i + 1) * 1000 + 120_000_000)));
}

#[test]
fn atomics_lose_no_update() {
    /// Checks `tally` on each type. The offset gives the signed types negative values. The offset's size, and the
    /// launch of 3 blocks of 40 threads, are arbitrary.
    macro_rules! check {
        ($($ty:ty: $offset:literal),*) => {$({
            let x: Vec<$ty> = scattered(150).map(|x| x as $ty - $offset).collect();
            // `tally` updates these atomically: the sum, the minimum (from 500, above the least value), the maximum and
            // the count. It also swaps each value into slot 4, and adds the value that it displaced to slot 5.
            let start = [0, 500, 0, 0, 0, 0].map(|x| x as $ty);
            let out = buffer_after(&start, |stream, out| tally(stream, config_1d(3, 40), &stream.clone_htod(&x)?, out));
            let pick = |better: fn($ty, $ty) -> $ty| x.iter().copied().reduce(better).unwrap();
            assert_eq!(out[..4], [x.iter().sum(), pick(<$ty>::min), pick(<$ty>::max), 150 as $ty]);
            assert_eq!(out[4] + out[5], out[0]);
        })*};
    }
    check!(u32: 1, i32: 400, u64: 1, i64: 400, f32: 400.0, f64: 400.0);

    let bits = buffer_after(&[!0, 0, 0], |stream, out| {
        tally_bits(stream, config_1d(1, 3), &stream.clone_htod(&[3u32, 6, 10])?, out)
    });
    // The and, the or and the xor of the values.
    assert_eq!(bits, [2, 15, 15]);
    let bits = buffer_after(&[!0, 0, 0], |stream, out| {
        tally_bits(stream, config_1d(1, 2), &stream.clone_htod(&[-1i64, 1 << 40])?, out)
    });
    assert_eq!(bits, [1 << 40, -1, !(1 << 40)]);
}
