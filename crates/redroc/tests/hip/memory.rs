//! Tests GPU buffers, views, copies and fills against the same operations on slices on the host.
//!
//! Bad ranges, casts and sizes must be refused and change nothing. Lengths and values are arbitrary unless a comment
//! says otherwise.

use bytemuck::Pod;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use redroc::ErrorKind;
use redroc::hip::{Copy2d, Rows};
use redroc_tests::assert_refused;

use crate::*;

#[test]
fn the_device_describes_itself() {
    assert!(redroc::hip::is_available());
    let count = redroc::hip::device_count().unwrap();
    let context = context();
    let gpu = context.properties();
    assert!(!gpu.name.is_empty() && gpu.multiprocessors > 0 && [32, 64].contains(&gpu.warp_size), "{gpu:?}");
    // An address such as `0000:01:00.0` has 12 characters.
    assert_eq!((gpu.max_threads_per_block, gpu.pci_address.len()), (1024, 12));
    let memory = context.memory_info().unwrap();
    assert!(memory.free <= memory.total && memory.total == gpu.total_memory);
    for ordinal in [count, usize::MAX] {
        assert_refused(HipContext::new(ordinal), &[&format!("no GPU {ordinal}")]);
    }
}

#[test]
fn copies_of_every_size_arrive_whole() {
    let stream = stream();
    let mut rng = SmallRng::seed_from_u64(1);
    for len in [0, 1, 3, 257, 4096, 70_001, 5 << 20] {
        let data: Vec<u8> = (0..len).map(|_| rng.random()).collect();
        let copy = stream.clone_dtod(&stream.clone_htod(&data).unwrap()).unwrap();
        assert!(stream.clone_dtoh(&copy).unwrap() == data, "{len} bytes");
        assert!(stream.clone_dtoh(&stream.alloc_zeros::<u8>(len).unwrap()).unwrap().iter().all(|&byte| byte == 0));
    }
}

#[test]
fn views_reach_only_their_own_elements() {
    let stream = stream();
    let mut buffer = stream.clone_htod(&[0u32, 1, 2, 3, 4, 5, 6, 7]).unwrap();
    // A view of a view selects elements 1 and 2. `affine` multiplies them by 10 and adds 0, and they are then copied to
    // elements 6 and 7.
    affine(&stream, &mut buffer.slice_mut(1..7).unwrap().slice_mut(..=1).unwrap(), 10, 0).unwrap();
    let (front, mut back) = buffer.split_at_mut(5).unwrap();
    stream.memcpy_dtod(&front.slice(1..3).unwrap(), &mut back.slice_mut(1..).unwrap()).unwrap();
    assert_eq!(stream.clone_dtoh(&buffer).unwrap(), [0, 10, 20, 3, 4, 5, 10, 20]);
    assert_eq!(stream.clone_dtoh(&buffer.slice(2..3).unwrap().reinterpret::<u16>().unwrap()).unwrap(), [20, 0]);
    assert!(buffer.slice(8..).unwrap().is_empty());
}

#[test]
#[allow(clippy::reversed_empty_ranges)]
fn bad_ranges_and_casts_are_refused() {
    let mut buffer = stream().alloc_zeros::<u8>(9).unwrap();
    assert_refused(buffer.slice(4..10), &["4..10", "9 elements"]);
    assert_refused(buffer.slice(5..4), &["5..4"]);
    assert_refused(buffer.slice(..=usize::MAX), &["9 elements"]);
    assert_refused(buffer.split_at_mut(10), &["0..10"]);
    assert_refused(buffer.reinterpret::<u32>(), &["9 bytes", "u32"]);
    assert_refused(buffer.slice(1..).unwrap().reinterpret::<u32>(), &["aligned"]);
}

#[test]
fn copies_of_unequal_lengths_are_refused_and_change_nothing() {
    let stream = stream();
    let mut four = stream.clone_htod(&[1u8; 4]).unwrap();
    let five = stream.clone_htod(&[2u8; 5]).unwrap();
    let mut host = [3u8; 3];
    assert_refused(stream.memcpy_dtod(&five, &mut four), &["source has 5", "destination 4"]);
    assert_refused(stream.memcpy_htod(&host, &mut four), &["source has 3", "destination 4"]);
    assert_refused(stream.memcpy_dtoh(&four, &mut host), &["source has 4", "destination 3"]);
    assert_eq!((stream.clone_dtoh(&four).unwrap(), host), (vec![1; 4], [3; 3]));
}

#[test]
fn too_large_an_allocation_is_an_error_that_leaves_the_gpu_usable() {
    let stream = stream();
    let too_much = 2 * stream.context().properties().total_memory;
    for error in [
        assert_refused(stream.alloc_zeros::<u8>(too_much), &[&format!("cannot allocate {too_much} bytes"), "free"]),
        assert_refused(stream.alloc_zeros::<u8>(isize::MAX as usize), &["cannot allocate"]),
        // The size in bytes would wrap round to 8.
        assert_refused(stream.alloc_zeros::<u64>(usize::MAX / 8 + 2), &["overflows"]),
        assert_refused(stream.alloc_pinned::<u64>(usize::MAX / 4), &["overflows"]),
    ] {
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    }
    assert_eq!(stream.clone_dtoh(&stream.alloc_zeros::<u8>(2).unwrap()).unwrap(), [0, 0]);
}

/// Fills one range and one rectangle of a buffer with `value`, and asserts that exactly those elements changed.
fn check_fills<T: Pod + PartialEq + std::fmt::Debug>(value: T) {
    let stream = stream();
    let mut buffer = stream.alloc_zeros::<T>(1003).unwrap();
    stream.fill(&mut buffer.slice_mut(1..700).unwrap(), value).unwrap();
    // 11 rows of 2 elements, each starting 20 after the last. The final row ends exactly where the buffer does.
    stream.fill_2d(&mut buffer.slice_mut(801..).unwrap(), Rows { width: 2, height: 11, pitch: 20 }, value).unwrap();
    let is_filled = |index: usize| (1..700).contains(&index) || (index >= 801 && (index - 801) % 20 < 2);
    let expected: Vec<T> = (0..1003).map(|index| if is_filled(index) { value } else { T::zeroed() }).collect();
    assert!(stream.clone_dtoh(&buffer).unwrap() == expected, "filling with {value:?}");
}

#[test]
fn fills_work_for_every_element_type() {
    check_fills(7u8);
    check_fills(f16::from_f32(1.5));
    check_fills(bf16::from_f32(-3.25));
    check_fills(1.1f32);
    check_fills(-1i64);
    check_fills(std::f64::consts::PI);
    check_fills(Complex32::new(1.0, -2.0));
    check_fills(Complex64::new(0.1, 0.2));
    // Elements whose size is no power of two, and one of no size.
    check_fills([1u8, 2, 3]);
    check_fills([1u16, 2, 3]);
    check_fills(());
}

#[test]
fn half_and_complex_elements_reach_kernels() {
    let source = r#"
        #include <hip/hip_fp16.h>
        extern "C" __global__ void scale(__half* h, unsigned short* b, float2* c, __half by, float2 turn) {
            *h = __float2half(__half2float(*h) * __half2float(by));
            // A bf16 is the high half of a float.
            *b = __float_as_uint(__uint_as_float(unsigned(*b) << 16) * __half2float(by)) >> 16;
            *c = make_float2(c->x * turn.x - c->y * turn.y, c->x * turn.y + c->y * turn.x);
        }"#;
    let stream = stream();
    let scale = kernel(source, "scale");
    let by = f16::from_f32(2.0);
    let turn = Complex32::new(0.5, 2.0);
    let start = Complex32::new(3.0, 4.0);
    let mut h = stream.clone_htod(&[f16::from_f32(1.25)]).unwrap();
    let mut b = stream.clone_htod(&[bf16::from_f32(-3.0)]).unwrap();
    let mut c = stream.clone_htod(&[start]).unwrap();
    unsafe { stream.launch_builder(&scale).arg(&mut h).arg(&mut b).arg(&mut c).arg(&by).arg(&turn).launch(ONE_THREAD) }
        .unwrap();
    assert_eq!(stream.clone_dtoh(&h).unwrap(), [f16::from_f32(2.5)]);
    assert_eq!(stream.clone_dtoh(&b).unwrap(), [bf16::from_f32(-6.0)]);
    assert_eq!(stream.clone_dtoh(&c).unwrap(), [start * turn]);
}

#[test]
fn any_rectangle_is_copied_exactly_or_refused() {
    let stream = stream();
    let mut rng = SmallRng::seed_from_u64(2);
    let mut copied = 0;
    for _ in 0..200 {
        // Now and then a size is so large that arithmetic on it overflows.
        let mut size = |most: usize| if rng.random_ratio(1, 30) { usize::MAX / 2 } else { rng.random_range(0..most) };
        // A pitch is the number of elements from the start of one row to the start of the next.
        let shape = Copy2d { width: size(9), height: size(7), src_pitch: size(20), dst_pitch: size(20) };
        // How many elements a buffer with this pitch needs. No length will do if the rows overlap.
        let needed = |pitch: usize| match shape {
            Copy2d { width, .. } if pitch < width => usize::MAX,
            Copy2d { width: 0, .. } | Copy2d { height: 0, .. } => 0,
            Copy2d { width, height, .. } => (height - 1).saturating_mul(pitch).saturating_add(width),
        };
        // The least length that will do, or one time in eight one less. The cap of 200 is above what any sound shape
        // here needs, and keeps the impossible ones from being allocated.
        let [src_len, dst_len] = [shape.src_pitch, shape.dst_pitch]
            .map(|pitch| needed(pitch).min(200).saturating_sub(rng.random_ratio(1, 8).into()));
        let src: Vec<u16> = (1..=src_len as u16).collect();
        let blank = vec![0u16; dst_len];
        let src_gpu = stream.clone_htod(&src).unwrap();
        let mut host = blank.clone();
        let [mut uploaded, mut moved] = [(); 2].map(|()| stream.clone_htod(&blank).unwrap());
        let outcomes = [
            stream.memcpy_2d_htod(&src, &mut uploaded, shape),
            stream.memcpy_2d_dtod(&src_gpu, &mut moved, shape),
            stream.memcpy_2d_dtoh(&src_gpu, &mut host, shape),
        ];

        let mut expected = blank;
        if needed(shape.src_pitch) <= src_len && needed(shape.dst_pitch) <= dst_len {
            outcomes.into_iter().for_each(|outcome| outcome.unwrap_or_else(|error| panic!("{shape:?}: {error}")));
            for row in (0..shape.height).take_while(|_| shape.width > 0) {
                expected[row * shape.dst_pitch..][..shape.width]
                    .copy_from_slice(&src[row * shape.src_pitch..][..shape.width]);
                copied += 1;
            }
        } else {
            let culprit = if needed(shape.src_pitch) > src_len { "`src`" } else { "`dst`" };
            outcomes.into_iter().for_each(|outcome| drop(assert_refused(outcome, &[culprit])));
        }
        for actual in [stream.clone_dtoh(&uploaded).unwrap(), stream.clone_dtoh(&moved).unwrap(), host] {
            assert_eq!(actual, expected, "{shape:?}");
        }
    }
    // Enough rows were copied for the test to mean something. The 100 is a loose margin.
    assert!(copied > 100);
}

#[test]
fn host_buffers_start_as_zeros_and_reading_waits_for_the_gpu() {
    let stream = stream();
    // This buffer is filled and dropped at once. It leaves a block of nines in the cache, for the next allocation to
    // reuse.
    stream.alloc_pinned::<u32>(300).unwrap().write().unwrap().fill(9);
    for mut host in [stream.alloc_pinned::<u32>(300).unwrap(), stream.alloc_managed(300).unwrap()] {
        assert_eq!(*host.read().unwrap(), [0; 300]);
        host.write().unwrap()[299] = 4;
        // The kernel, which sets `x = x * 2 + 1`, starts late, so a read that did not wait would see the old values.
        delay(&stream);
        affine(&stream, &mut host, 2, 1).unwrap();
        assert_eq!(host.read().unwrap()[298..], [1, 9]);
    }
    assert!(stream.alloc_managed::<u64>(0).unwrap().read().unwrap().is_empty());
}
