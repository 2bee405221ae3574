//! Tests that hipBLASLt's product refuses shapes that do not fit, and that the rest stay within their buffers.
//!
//! [`Case`] compares each product that runs with the host's. With the `direct` allocator a buffer has no slack, so the
//! emulator faults at any access outside it.
//!
//! `Case::new([m, n, k], orders)` is just `a·b`. Its `run::<Input, Output>` returns redroc's refusal, once it has seen
//! that the output is unchanged. With `Some(most)` it also tries that many algorithms.

use half::{bf16, f16};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use redroc::ErrorKind;
use redroc::blaslt::{HipBlasLt, MatmulOptions, MatmulPref, MatrixLayout};
use redroc::hip::{DevicePtr, HipSlice};
use redroc::matrix::{Layout, Matrix, MatrixMut, Order};
use redroc_tests::{assert_refused, isolated};

use crate::case::{ACTIVATIONS, BIASES, Bias, Case, Excess, Number, STORAGE_ORDERS, buffer_len, dense};
use crate::{handle, stream};

#[test]
fn a_refusal_names_the_argument() {
    let lt = handle();
    let good = Case::new([2, 3, 4], [Order::RowMajor; 3]);
    let row = Layout::row_major;
    // An `Excess` makes buffers too long, or too short, by some elements.
    let bias_excess = |bias| Excess { bias, ..Excess::NONE };
    for (case, text) in [
        (Case { b: row(5, 3), ..good }, "`a` is 2×4, so `b` needs 4 rows, but it is 5×3"),
        (Case { d: row(3, 2), ..good }, "`d` is 3×2, but the product is 2×3"),
        (Case { c: Some(row(2, 2)), ..good }, "`c` is 2×2, but `d` is 2×3"),
        (Case { c: Some(Layout::col_major(2, 3)), ..good }, "`c` is ColMajor and `d` is RowMajor"),
        (Case { b: good.b.batched(2, 0), ..good }, "`b` is a batch of 2"),
        (Case { d: good.d.batched(65_536, 6), ..good }, "`d` is a batch of 65536, but the most is 65535"),
        (Case { bias: Bias::PerRow, excess: bias_excess(1), ..good }, "`bias` holds 3 elements, but `d` has 2 rows"),
        (Case { bias: Bias::PerColumn, excess: bias_excess(-1), ..good }, "`bias` holds 2 elements, but `d` has 3 col"),
    ] {
        let error = assert_refused(case.run::<f32, f32>(&lt, None), &["matmul: ", text]);
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn a_matrix_beyond_32_bit_offsets_is_refused() {
    let lt = handle();
    let small = lt.stream().alloc_zeros::<f32>(2).unwrap();
    let mut d = lt.stream().alloc_zeros::<f32>(2).unwrap();
    let address = small.device_ptr(lt.stream()).unwrap();
    // SAFETY: the length is false, but every call on it is refused before it reaches the GPU.
    let huge = unsafe { HipSlice::<f32>::from_raw(lt.stream(), address, 1 << 32, ()) };
    let one = Layout::col_major(1, 1);
    // One row, with this leading dimension. Below, `batched` takes a count and a stride.
    let wide = |cols, ld| Layout::col_major(1, cols).with_ld(ld);
    for (a, d_layout, text) in [
        // One past the limit of 4 MiB, which is 2²⁰ elements of `f32`.
        (wide(2, (1 << 20) + 1), one, "`a` has a leading dimension of 1048577, but the most is 1048576"),
        // That leading dimension is allowed, but 512 steps of it reach 2³¹ bytes.
        (wide(513, 1 << 20), one, "`a` has a span in bytes of 2147483652"),
        // Strides and dimensions must fit `i32`.
        (one.batched(2, 1 << 31), one.batched(2, 1), "`a` has a stride of 2147483648"),
        (wide(1 << 31, 1), one, "`a` has a dimension of 2147483648"),
    ] {
        let b = Matrix::new(&huge, Layout::col_major(a.cols, 1)).unwrap();
        let a = Matrix::new(&huge, a).unwrap();
        let d = MatrixMut::new(&mut d, d_layout).unwrap();
        assert_refused(lt.algorithms(a, b, &d, MatmulOptions::new(), 1), &[text]);
    }
}

#[test]
fn a_layout_that_the_library_would_truncate_is_refused() {
    let good = Layout::col_major(3, 2);
    assert_refused(MatrixLayout::new::<f32>(Layout::col_major(1, 1 << 31)), &["a dimension is 2147483648"]);
    assert_refused(MatrixLayout::new::<f32>(good.with_ld(usize::MAX)), &["`ld` is"]);
    assert_refused(MatrixLayout::new::<f32>(good.with_ld(2)), &["`ld` must be at least 3"]);
    assert_refused(MatrixLayout::new::<f32>(good.batched(1 << 32, 6)), &["`batch` is"]);
    assert_refused(MatrixLayout::new::<f32>(good.batched(2, 1 << 32)), &["`stride` is"]);
}

/// The right value, or once in 25 calls one that may be wrong: 0, 1, off by one, or past a 32-bit or 64-bit limit.
fn or_wrong(rng: &mut SmallRng, right: usize) -> usize {
    let wrong = [0, 1, right.saturating_sub(1), right.saturating_add(1), 1 << 31, (1 << 32) + 1, usize::MAX];
    if rng.random_ratio(1, 25) { *wrong.choose(rng).unwrap() } else { right }
}

/// A layout with a little random padding, any of whose numbers may be wrong.
fn arbitrary_layout(rng: &mut SmallRng, order: Order, rows: usize, cols: usize, batch: usize) -> Layout {
    let layout = dense(order, or_wrong(rng, rows), or_wrong(rng, cols));
    let ld = layout.ld.saturating_add(rng.random_range(0..3));
    let layout = layout.with_ld(or_wrong(rng, ld));
    let stride = buffer_len(layout) + rng.random_range(0..3);
    layout.batched(or_wrong(rng, batch), or_wrong(rng, stride))
}

/// Mostly none, and now and then a buffer that is a little too short or too long.
fn arbitrary_excess(rng: &mut SmallRng) -> Excess {
    let mut draw = || if rng.random_ratio(1, 20) { rng.random_range(-2..3i8).into() } else { 0 };
    Excess { a: draw(), b: draw(), c: draw(), d: draw(), bias: draw() }
}

/// A small product with random options, whose layouts and buffers may be wrong.
fn arbitrary_case(rng: &mut SmallRng) -> Case {
    // Half of the sizes are below 5, so that empty matrices and vectors are common.
    let [m, n, k] = [(); 3].map(|()| if rng.random() { rng.random_range(0..5) } else { rng.random_range(0..40) });
    let [a, b, d] = [(); 3].map(|()| *STORAGE_ORDERS.choose(rng).unwrap());
    let batch = rng.random_range(1..4);
    Case {
        a: arbitrary_layout(rng, a, m, k, batch),
        b: arbitrary_layout(rng, b, k, n, batch),
        c: rng.random_bool(0.4).then(|| arbitrary_layout(rng, d, m, n, batch)),
        d: arbitrary_layout(rng, d, m, n, batch),
        alpha: *[1.0, -0.5, 0.0].choose(rng).unwrap(),
        beta: *[0.0, 1.0, -2.0].choose(rng).unwrap(),
        bias: *BIASES.choose(rng).unwrap(),
        activation: *ACTIVATIONS.choose(rng).unwrap(),
        excess: arbitrary_excess(rng),
        // How many elements into its allocation each operand begins.
        offset: rng.random_range(0..3),
    }
}

#[test]
fn arbitrary_shapes_are_refused_or_right() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let lt = handle();
        // The seed, the 2000 cases and the probabilities of wrong values are arbitrary.
        let rng = &mut SmallRng::seed_from_u64(4);
        let mut ran = 0;
        let types = [
            Case::run::<f32, f32>,
            Case::run::<f16, f16>,
            Case::run::<bf16, bf16>,
            Case::run::<f16, f32>,
            Case::run::<bf16, f32>,
        ];
        for (which, run) in types.iter().enumerate().cycle().take(2000) {
            let case = arbitrary_case(rng);
            // The last two of `types` widen to `f32`, and their kernels may need at least 8 rows and columns.
            let widens = which >= 3;
            let is_bf16_to_f32 = which == 4;
            let is_small = case.d.rows.min(case.d.cols) < 8;
            let may_lack_kernel = (widens && is_small) || (is_bf16_to_f32 && case.lacks_kernel::<bf16, f32>(&lt));

            match run(&case, &lt, None) {
                Ok(_) => ran += 1,
                Err(error) if may_lack_kernel && error.to_string().contains("finds no algorithm") => {}
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}\n{case:?}");
                    let text = error.to_string();
                    // A refusal by `matmul` itself must start with an argument's name.
                    assert!(!text.starts_with("matmul") || text.starts_with("matmul: `"), "{text}");
                }
            }
        }

        // Both outcomes must be common, or the test shows little. The range is a loose margin: 30% to 80% of the cases
        // must run.
        assert!((600..1600).contains(&ran), "{ran} ran");
    });
}

#[test]
fn every_algorithm_stays_within_ragged_matrices() {
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        // With no limit on the workspace, no algorithm is left out for needing too much.
        let lt = HipBlasLt::with_pref(MatmulPref::new(usize::MAX).unwrap(), stream()).unwrap();
        for (a, b) in STORAGE_ORDERS.into_iter().flat_map(|a| STORAGE_ORDERS.map(|b| (a, b))) {
            // Prime sizes, so that no kernel's tiles divide them.
            let case = Case::new([13, 11, 67], [a, b, Order::ColMajor]);
            let a = case.a.batched(2, buffer_len(case.a));
            let d = case.d.batched(2, buffer_len(case.d));
            let case = Case { a, d, beta: 1.0, bias: Bias::PerRow, offset: 1, ..case };
            for run in [Case::run::<f32, f32>, Case::run::<f16, f16>, Case::run::<bf16, bf16>] {
                run(&case, &lt, Some(usize::MAX)).unwrap();
            }
        }
    });
}

/// The batch is one axis of the kernels' grid, which is limited to 65,535 workgroups.
#[test]
fn the_largest_batch_is_computed_to_its_end() {
    let case = Case::new([1, 1, 1], [Order::ColMajor; 3]);
    Case { a: case.a.batched(65_535, 1), d: case.d.batched(65_535, 1), ..case }.check::<f32, f32>(&handle());
}

#[test]
fn the_largest_leading_dimension_stays_within_its_buffer() {
    fn check<T: Number>(lt: &HipBlasLt, orders: [Order; 3]) {
        let case = Case::new([2, 2, 2], orders);
        // `matmul` allows a leading dimension of up to 4 MiB.
        let ld = (4 << 20) / size_of::<T>();
        Case { a: case.a.with_ld(ld), b: case.b.with_ld(ld - 1), ..case }.check::<T, T>(lt);
    }
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let lt = handle();
        for order in STORAGE_ORDERS {
            check::<f32>(&lt, [order, order, Order::ColMajor]);
            check::<f16>(&lt, [order, order, Order::ColMajor]);
        }
    });
}
