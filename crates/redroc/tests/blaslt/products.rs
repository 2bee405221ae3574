//! Tests every form of hipBLASLt's product, in every pair of types.
//!
//! `Case::new([m, n, k], orders)` is just `a·b`, and its other fields add options. [`Case::check`] makes inputs whose
//! sums are exact, and compares the result with plain loops on the host. The rest of the output's buffer must be
//! unchanged. A refusal fails the test, unless the GPU is known to lack the kernel. Sizes, paddings and scalars with no
//! comment are arbitrary.

use half::{bf16, f16};
use redroc::blaslt::Activation;
use redroc::matrix::{Layout, Order};

use crate::case::{ACTIVATIONS, BIASES, Bias, Case, Excess, Number, STORAGE_ORDERS, buffer_len, supported_size};
use crate::handle;

/// The eight combinations of storage orders for `a`, `b` and `d`.
fn all_orders() -> impl Iterator<Item = [Order; 3]> {
    // Each of the three bits of a number chooses one operand's order.
    (0..8).map(|bits| [0, 1, 2].map(|bit| STORAGE_ORDERS[(bits >> bit) & 1]))
}

fn padded(layout: Layout, padding: usize) -> Layout {
    layout.with_ld(layout.ld + padding)
}

/// The *epilogue* is the bias and the activation. `supported_size` adds 8 to m and n for the types whose kernels need
/// that many.
fn every_order_and_epilogue_matches_the_host<T: Number, D: Number>() {
    let lt = handle();
    for orders in all_orders() {
        for bias in BIASES {
            for activation in ACTIVATIONS {
                Case { bias, activation, ..Case::new(supported_size::<T, D>([7, 5, 9]), orders) }.check::<T, D>(&lt);
            }
        }
    }
}

fn padded_matrices_of_several_tiles_are_scaled_and_added<T: Number, D: Number>() {
    let lt = handle();
    for (index, orders) in all_orders().enumerate() {
        // A tile is the part of `d` that one workgroup computes. Odd sizes just past 128 and 32 leave partial ones.
        let case = Case::new([131, 35, 37], orders);
        let a = padded(case.a, 3);
        let b = padded(case.b, 1);
        let d = padded(case.d, 2);
        // Every other case adds a separate `c`, and the rest add the old `d`.
        let c = (index % 2 == 0).then(|| padded(case.d, 5));
        Case { a, b, c, d, alpha: -0.5, beta: 2.0, bias: BIASES[index % 3], offset: 1, ..case }.check::<T, D>(&lt);
    }
}

fn batches_may_be_spaced_repeated_or_side_by_side<T: Number, D: Number>() {
    let lt = handle();
    // `batched(count, stride)` makes batches of three. `spaced` leaves a gap of 5 elements after each matrix.
    let spaced = |layout: Layout| layout.batched(3, buffer_len(layout) + 5);
    // `side_by_side` interleaves the matrices, so that one column (or row) of each comes in turn.
    let side_by_side = |layout: Layout| layout.with_ld(3 * layout.ld).batched(3, layout.ld);
    for (orders, bias) in all_orders().zip(BIASES.into_iter().cycle()) {
        let case = Case {
            beta: 0.5,
            bias,
            activation: Activation::Relu,
            ..Case::new(supported_size::<T, D>([6, 9, 5]), orders)
        };
        let Case { a, b, d, .. } = case;
        Case { a: spaced(a), b: spaced(b), d: spaced(d), ..case }.check::<T, D>(&lt);
        // A stride of zero repeats `a`, and a single `c` serves the whole batch.
        Case { a: a.batched(3, 0), b: spaced(b), c: Some(d), d: spaced(d), ..case }.check::<T, D>(&lt);
        Case { a: side_by_side(a), d: side_by_side(d), ..case }.check::<T, D>(&lt);
    }
}

fn empty_products_and_vectors_work<T: Number, D: Number>() {
    let lt = handle();
    for (orders, bias) in all_orders().zip(BIASES.into_iter().cycle()) {
        // Each size is [m, n, k]. A 0 makes that dimension empty, an m of 1 gives a single row, and an n of 1 a column.
        for size in [[0, 3, 2], [3, 0, 2], [3, 2, 0], [0, 0, 0], [1, 1, 1], [1, 5, 3], [5, 1, 3]] {
            let case = Case {
                beta: -1.0,
                bias,
                activation: Activation::Relu,
                ..Case::new(supported_size::<T, D>(size), orders)
            };
            case.check::<T, D>(&lt);
            Case { beta: 0.0, ..case }.check::<T, D>(&lt);
            Case { alpha: 0.0, ..case }.check::<T, D>(&lt);
            // An empty batch must write nothing. `d` gets four spare elements, in which a write would show.
            Case { d: case.d.batched(0, 0), excess: Excess { d: 4, ..Excess::NONE }, ..case }.check::<T, D>(&lt);
        }
    }
}

fn each_offered_algorithm_matches_the_host<T: Number, D: Number>() {
    let case = Case { beta: 1.0, bias: Bias::PerColumn, ..Case::new([19, 21, 33], [Order::RowMajor; 3]) };
    let lt = handle();
    // For gfx90a, the kernels from `bf16` to `f32` take no bias.
    let case = if case.lacks_kernel::<T, D>(&lt) { Case { bias: Bias::None, ..case } } else { case };
    // Checks up to four algorithms.
    let algorithms = case.run::<T, D>(&lt, Some(4)).unwrap();
    assert!((1..=4).contains(&algorithms.len()), "{algorithms:?}");
}

/// Makes a module for each of the given generic functions, with a test for each pair of input and output types.
macro_rules! in_every_type {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;
            in_every_type!($test: in_f32 f32 f32, in_f16 f16 f16, in_bf16 bf16 bf16);
            in_every_type!($test: f16_to_f32 f16 f32, bf16_to_f32 bf16 f32);
        }
    )*};
    ($test:ident: $($name:ident $input:ident $output:ident),*) => {$(
        #[test]
        fn $name() {
            $test::<$input, $output>();
        }
    )*};
}

in_every_type!(
    every_order_and_epilogue_matches_the_host,
    padded_matrices_of_several_tiles_are_scaled_and_added,
    batches_may_be_spaced_repeated_or_side_by_side,
    empty_products_and_vectors_work,
    each_offered_algorithm_matches_the_host
);
