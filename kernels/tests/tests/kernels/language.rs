//! Tests the parameters, outputs and indices of Rust kernels, and the language features that they may use. The expected
//! values are worked out in each test, and a launch that would be unsound must be refused.

use num_complex::Complex;
use redroc_kernel_tests::language::*;

use crate::*;

/// What `visit` leaves if exactly one thread had each element. The kernel makes each `[number of visits, index]`, and
/// `visit_rows` does the same in two dimensions.
fn visited_once(len: u32) -> Vec<[u32; 2]> {
    (0..len).map(|i| [1, i]).collect()
}

#[test]
fn each_element_has_one_thread_in_any_shape() {
    // `buffer_after` uploads the values, launches on that buffer, and returns what it then holds. `config_1d` takes the
    // number of blocks, and then of threads in each. With 257 elements, the launches have one thread for all, more
    // threads than elements, an uneven share for each thread, and the largest block.
    for len in [0, 1, 257] {
        for config in [config_1d(1, 1), config_1d(2, 256), config_1d(3, 7), config_1d(1, 1024)] {
            assert_eq!(
                buffer_after(&vec![[0; 2]; len as usize], |stream, out| visit(stream, config, out)),
                visited_once(len)
            );
        }
    }
    // Two empty outputs, one column, and sides that no launch's number of threads divides, except 1. `config_3d` takes
    // the size of the grid, and then of a block.
    for (width, height) in [(0, 0), (5, 0), (1, 9), (19, 11)] {
        for config in
            [config_1d(1, 1), config_1d(2, 64), config_3d((2, 3, 1), (3, 2, 1)), config_3d((1, 1, 1), (32, 32, 1))]
        {
            let out =
                buffer_after(&vec![[0; 2]; width * height], |stream, out| visit_rows(stream, config, (out, width)));
            assert_eq!(out, visited_once((width * height) as u32));
        }
    }
    // Each thread of `mark_first` adds 1 to the element at its own index, if there is one, and to no other.
    assert_eq!(buffer_after(&[0; 3], |stream, out| mark_first(stream, config_1d(1, 2), out)), [1, 1, 0]);
    assert_eq!(buffer_after(&[0; 3], |stream, out| mark_first(stream, config_1d(0, 2), out)), [0, 0, 0]);
    assert_eq!(
        buffer_after(&[0; 4], |stream, out| mark_first(stream, config_1d(1, 64), &mut out.slice_mut(1..3)?)),
        [0, 1, 1, 0]
    );
}

#[test]
fn zipping_stops_at_the_shorter_buffer() {
    assert_eq!(
        buffer_after(&[0; 3], |stream, out| copy(stream, config_1d(1, 64), &stream.clone_htod(&[1, 2])?, out)),
        [1, 2, 0]
    );
    assert_eq!(
        buffer_after(&[0; 1], |stream, out| copy(stream, config_1d(1, 64), &stream.clone_htod(&[1, 2])?, out)),
        [1]
    );
}

#[test]
fn a_shape_in_which_threads_would_share_elements_is_refused() {
    let stream = stream();
    let mut out = stream.alloc_zeros(6).unwrap();
    // `visit`'s output is divided among the threads along x alone, and that of `visit_rows` along x and y. A second
    // thread along any other axis would get the same elements. The texts are parts of the error's message.
    assert_refused(visit(&stream, config_3d((1, 2, 1), (8, 1, 1)), &mut out), &["`visit`", "1 along y"]);
    assert_refused(visit(&stream, config_3d((1, 1, 1), (8, 1, 2)), &mut out), &["1 along z"]);
    assert_refused(visit_rows(&stream, config_3d((1, 1, 2), (2, 2, 1)), (&mut out, 3)), &["1 along z"]);
    // 2³² threads along x, whose indices would wrap.
    assert_refused(visit(&stream, config_1d(1 << 24, 256), &mut out), &["a grid of these blocks"]);
    // None of these divides the 6 elements.
    for width in [0, 4, usize::MAX] {
        assert_refused(visit_rows(&stream, config_1d(1, 1), (&mut out, width)), &["`visit_rows`", "no whole rows"]);
    }
}

#[test]
fn indices_and_sizes_have_three_dimensions() {
    // The grid has 10 × 6 × 12 threads, and each stores 13 numbers.
    let out = buffer_after(&[0; 13 * 720], |stream, out| indices(stream, config_3d((2, 3, 4), (5, 2, 3)), out));
    for (i, found) in (0..).zip(out.chunks(13)) {
        let x = i % 10;
        let y = i / 10 % 6;
        let z = i / 60;
        let rank = x % 5 + y % 2 * 5 + z % 3 * 10;
        // The index in the block, the block's index, the block's size, the grid's size, and the rank.
        assert_eq!(found, [x % 5, y % 2, z % 3, x / 5, y / 2, z / 3, 5, 2, 3, 2, 3, 4, rank]);
    }
}

#[test]
fn each_listed_instance_runs_within_its_block_limit() {
    // `window_sums::<_, N>` sums the `N` elements from each index on. It is compiled for `<f32, 2>` and `<i64, 3>`.
    let pairs = buffer_after(&[0.0f32; 3], |stream, out| {
        window_sums::<_, 2>(stream, config_1d(1, 64), &stream.clone_htod(&[1.0, 2.0, 4.0])?, out)
    });
    assert_eq!(pairs, [3.0, 6.0, 4.0]);
    let other_stream = stream();
    let x = stream().clone_htod(&[1i64, 2, -4]).unwrap();
    assert_eq!(
        buffer_after(&[0; 3], |stream, out| window_sums::<_, 3>(stream, config_1d(1, 64), &x, out)),
        [-1, -2, -4]
    );
    // The kernel has `max_threads = 64`.
    let too_large = window_sums::<_, 3>(&other_stream, config_1d(1, 65), &x, &mut other_stream.alloc_zeros(3).unwrap());
    assert_refused(too_large, &["`window_sums<i64, 3>`", "from 1 to 64"]);
}

#[test]
fn enums_structs_slice_comparison_and_other_crates_work() {
    let body = |name: &[u8; 4], re, im| Body { place: Complex::new(re, im), name: *name };
    let bodies = [body(b"Mars", 1.0, 2.0), body(b"Moon", 1.0, 2.0)];
    // The kernel multiplies by -i, a quarter turn to the right, each body whose name starts with "Moo".
    let turned = buffer_after(&bodies, |stream, out| {
        turn_named(stream, config_1d(1, 2), Turn::Right, &stream.clone_htod(b"Moo")?, out)
    });
    assert_eq!(turned, [bodies[0], body(b"Moon", 2.0, -1.0)]);
}

#[test]
fn a_safe_kernel_whose_stack_has_no_bound_is_refused() {
    let stream = stream();
    assert_refused(
        // The kernel computes Fibonacci numbers by recursion, which could overflow the GPU's unchecked stack. Only an
        // `unsafe fn` kernel may recurse.
        recurse(&stream, config_1d(1, 1), &mut stream.alloc_zeros(1).unwrap()),
        &["`recurse`", "`unsafe fn`"],
    );
}

#[test]
fn parameters_that_differ_between_host_and_gpu_are_refused() {
    let stream = stream();
    // Through a `cfg`, this kernel's output has `u8` elements on the host and `u64` on the GPU.
    assert_refused(disagree(&stream, config_1d(1, 1), &mut stream.alloc_zeros(1).unwrap()), &["`disagree`", "`cfg`"]);
}

#[test]
fn an_unlisted_gpu_gets_bitcode_or_a_clear_error() {
    // In a process of its own, on a GPU that `build.rs` does not list. The embedded bitcode must then be compiled at
    // run time, and before HIP 7 ROCm's LLVM is too old to read it.
    redroc_tests::isolated(&[("REDROC_EMU_GPUS", "gfx1102")], || {
        let stream = stream();
        assert_eq!(stream.context().properties().arch.processor(), "gfx1102");
        let mut out = stream.alloc_zeros(300).unwrap();
        let launched = visit(&stream, config_1d(1, 64), &mut out);
        if redroc::hip::version().unwrap().major >= 7 {
            launched.unwrap();
            assert_eq!(stream.clone_dtoh(&out).unwrap(), visited_once(300));
        } else {
            assert_refused(launched, &["[gfx1100, gfx90a]", "HIP_ARCH=gfx1102", "its LLVM is version"]);
        }
    });
}
