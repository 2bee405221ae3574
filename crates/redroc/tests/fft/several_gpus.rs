//! Tests rocFFT's transforms of data that is spread over two GPUs, against rustfft's transform of the whole.
//!
//! A *brick* is a box of the array's indices, which one GPU holds. A *field* is a list of bricks that tile the array.
//! *Slabs* are the bricks that come from cutting along one axis.
//!
//! `forward` and `inverse` make a `Case`: a transform with a random input and rustfft's output, which `assert_output`
//! compares to within rounding. Axis 0 of a shape is the batch. Lengths, seeds and probabilities are arbitrary.

use std::ops::Range;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use redroc::ErrorKind;
use redroc::fft::{Brick, DistributedPlan, Field, Transform, f16};
use redroc::hip::{HipContext, HipSlice};
use redroc_tests::{assert_refused, isolated};

use crate::host::{C32, Case, Element, forward, inverse, offsets, packed_strides};

pub fn gpus() -> [Arc<HipContext>; 2] {
    [0, 1].map(|gpu| HipContext::new(gpu).expect("these tests need `cargo redroc --gpus 2`"))
}

/// A field of bricks with these ranges, on alternate GPUs.
fn field(bricks: &[&[Range<usize>]]) -> Field {
    Field::new(bricks.iter().zip(gpus().iter().cycle()).map(|(ranges, gpu)| Brick::new(gpu, ranges)))
}

/// Where a brick's elements are in the whole array, if that is packed: row-major with no gaps.
fn places(brick: &Brick, shape: &[usize]) -> Vec<usize> {
    let strides = packed_strides(shape);
    let lengths = brick.ranges().iter().map(Range::len).collect::<Vec<_>>();
    let corner: usize = brick.ranges().iter().zip(&strides).map(|(range, stride)| range.start * stride).sum();
    offsets(&lengths, &strides).iter().map(|offset| corner + offset).collect()
}

/// A buffer of zeros for each brick, on its GPU.
fn zeros<T: Element>(field: &Field) -> Vec<HipSlice<T>> {
    field.bricks().iter().map(|brick| brick.context().default_stream().alloc_zeros(brick.len()).unwrap()).collect()
}

/// Checks a case with its input in the field `from` and its output in `to`. An error is the plan's refusal.
#[track_caller]
fn check<I: Element, O: Element>(case: &Case<I, O>, from: &Field, to: &Field) -> redroc::Result<()> {
    let ranges = |field: &Field| {
        field.bricks().iter().map(|brick| (brick.context().ordinal(), brick.ranges().to_vec())).collect::<Vec<_>>()
    };
    println!("{:?} to {:?}", ranges(from), ranges(to));
    let plan = case.transform.plan_distributed(from, to)?;
    case.assert_output(execute(&case.transform, &plan, [from, to], &case.packed_input()));
    Ok(())
}

/// Deals a packed input out to its bricks, runs the plan, and joins the output's bricks.
pub fn execute<I: Element, O: Element>(
    transform: &Transform<I, O>,
    plan: &DistributedPlan<I, O>,
    [from, to]: [&Field; 2],
    whole: &[I],
) -> Vec<O> {
    let mut input = zeros(from);
    let mut output = zeros(to);
    for (brick, buffer) in from.bricks().iter().zip(&mut input) {
        let values: Vec<_> = places(brick, &transform.input_shape()).iter().map(|&place| whole[place]).collect();
        buffer.stream().memcpy_htod(&values, buffer).unwrap();
    }
    plan.execute(&mut input, &mut output).unwrap();

    let mut whole = vec![O::zeroed(); transform.output_shape().iter().product()];
    for (brick, buffer) in to.bricks().iter().zip(&output) {
        let values = buffer.stream().clone_dtoh(buffer).unwrap();
        for (place, value) in places(brick, &transform.output_shape()).into_iter().zip(values) {
            whole[place] = value;
        }
    }
    whole
}

/// Checks a case whose input is cut in two along `input_axis`, and whose output along `output_axis`.
#[track_caller]
fn check_slabs<I: Element, O: Element>(case: &Case<I, O>, input_axis: usize, output_axis: usize) {
    let from = Field::split(&case.transform.input_shape(), input_axis, &gpus()).unwrap();
    let to = Field::split(&case.transform.output_shape(), output_axis, &gpus()).unwrap();
    check(case, &from, &to).unwrap();
}

#[test]
fn slabs_of_complex_data_are_transformed() {
    let case = forward(Transform::<C32, C32>::forward(&[5, 8]).batch(2));
    // The input is cut between rows (axis 1), and the output between columns (axis 2).
    check_slabs(&case, 1, 2);
    // Both are cut between the batch's signals.
    check_slabs(&case, 0, 0);
    check_slabs(&inverse(Transform::<C32, C32>::inverse(&[4, 5, 8])), 1, 1);
}

#[test]
fn slabs_of_real_data_are_transformed_in_each_precision() {
    // The last two arguments are the axes along which the input and the output are cut.
    check_slabs(&forward(Transform::<f32, _>::real_forward(&[5, 8])), 1, 1);
    check_slabs(&inverse(Transform::<_, f32>::real_inverse(&[5, 8])), 2, 1);
    check_slabs(&inverse(Transform::<_, f64>::real_inverse(&[8]).batch(3)), 0, 0);
    check_slabs(&inverse(Transform::<_, f16>::real_inverse(&[8]).batch(3)), 0, 0);
}

#[test]
fn bricks_may_be_empty_or_out_of_order() {
    let case = forward(Transform::<C32, C32>::forward(&[1, 8]));
    // The end of the row, its start, and a brick with no elements.
    let bricks = field(&[&[0..1, 0..1, 3..8], &[0..1, 0..1, 0..3], &[0..0, 0..1, 0..8]]);
    check(&case, &bricks, &bricks).unwrap();
    check_slabs(&forward(Transform::<C32, C32>::forward(&[8]).batch(0)), 0, 1);
}

/// Cuts a shape into a few bricks, in any order and on either GPU.
fn arbitrary_field(rng: &mut SmallRng, shape: &[usize]) -> Field {
    let mut bricks = vec![shape.iter().map(|&length| 0..length).collect::<Vec<_>>()];
    for _ in 0..rng.random_range(0..3) {
        let axis = rng.random_range(0..shape.len());
        let cut = rng.random_range(0..=shape[axis]);
        // The cut goes through every brick, or only through the first.
        let count = if rng.random_bool(0.7) { bricks.len() } else { 1 };
        for index in 0..count {
            let mut new = bricks[index].clone();
            let cut = cut.clamp(new[axis].start, new[axis].end);
            bricks[index][axis].end = cut;
            new[axis].start = cut;
            bricks.push(new);
        }
    }

    // Now and then one range is replaced, so that the bricks are unlikely to tile the shape.
    if rng.random_bool(0.1) {
        bricks[0][rng.random_range(0..shape.len())] = rng.random_range(0..4)..rng.random_range(0..10);
    }
    bricks.shuffle(rng);
    Field::new(bricks.iter().map(|ranges| Brick::new(&gpus()[rng.random_range(0..2)], ranges)))
}

#[test]
fn arbitrary_fields_are_refused_or_right() {
    /// Checks a case on arbitrary fields, and returns whether it ran.
    fn attempt<I: Element, O: Element>(rng: &mut SmallRng, case: &Case<I, O>) -> bool {
        let from = arbitrary_field(rng, &case.transform.input_shape());
        let to = arbitrary_field(rng, &case.transform.output_shape());
        let outcome = check(case, &from, &to);
        if outcome.is_ok() {
            return true;
        }
        // The second text matches both `input` and `output`.
        assert_refused(outcome, &["brick", "put`"]);
        false
    }

    // The `direct` allocator gives each buffer an allocation of exactly its size, so the emulated GPU faults at any
    // access past its end.
    isolated(&[("REDROC_ALLOCATOR", "direct")], || {
        let mut rng = SmallRng::seed_from_u64(3);
        let mut ran = 0;
        for round in 0..90 {
            let batch = rng.random_range(1..3);
            ran += usize::from(match round % 3 {
                0 => attempt(&mut rng, &forward(Transform::<C32, C32>::forward(&[5, 8]).batch(batch))),
                1 => attempt(&mut rng, &forward(Transform::<f32, _>::real_forward(&[5, 8]).batch(batch))),
                _ => attempt(&mut rng, &inverse(Transform::<_, f32>::real_inverse(&[5, 8]).batch(batch))),
            });
        }
        // Both outcomes must occur: at least 20 of the 90 ran (a loose margin), and at least one was refused.
        assert!((20..90).contains(&ran), "{ran} ran");
    });
}

#[test]
fn bricks_that_do_not_tile_the_shape_are_refused() {
    let transform = Transform::<C32, C32>::forward(&[8]).batch(2);
    let whole = field(&[&[0..2, 0..8]]);
    for (bad, part) in [
        (field(&[]), "hold 0 elements, but shape [2, 8] has 16"),
        (field(&[&[0..2, 0..7]]), "hold 14 elements"),
        (field(&[&[0..2, 0..8, 0..1]]), "needs 2 ranges"),
        (field(&[&[0..2, 0..usize::MAX]]), "is not within shape [2, 8]"),
        (field(&[&[0..2, 0..4], &[0..2, 3..7]]), "overlaps brick 0"),
    ] {
        assert_refused(transform.plan_distributed(&bad, &whole), &["`input`", part]);
        assert_refused(transform.plan_distributed(&whole, &bad), &["`output`", part]);
    }
    assert_refused(transform.input_strides(&[8, 1]).plan_distributed(&whole, &whole), &["`input_strides`"]);
    assert_refused(Field::split(&[2, 8], 2, &gpus()), &["`axis` is 2"]);
    assert_refused(Field::split(&[2, 8], 0, &[]), &["`contexts`"]);
}

#[test]
fn buffers_that_do_not_suit_their_bricks_are_refused() {
    let slabs = Field::split(&[2, 8], 0, &gpus()).unwrap();
    let plan = Transform::<C32, C32>::forward(&[8]).batch(2).plan_distributed(&slabs, &slabs).unwrap();
    let mut input = zeros(&slabs);
    let mut output = zeros(&slabs);
    assert_refused(plan.execute(&mut input[..1], &mut output), &["`input` has 1 buffers", "2 bricks"]);
    output[1] = gpus()[1].default_stream().alloc_zeros(7).unwrap();
    assert_refused(plan.execute(&mut input, &mut output), &["`output[1]` holds 7 elements", "needs 8"]);
    // Each input buffer is now on the other brick's GPU.
    input.reverse();
    assert_refused(plan.execute(&mut input, &mut output), &["`input[0]`", "on GPU 1"]);
}

#[test]
fn fields_that_rocfft_mishandles_are_refused() {
    let transform = Transform::<C32, C32>::forward(&[8]).batch(2);
    let whole = field(&[&[0..2, 0..8]]);
    // Two bricks, both on GPU 0.
    let one_gpu = Field::split(&[2, 8], 0, &[gpus()[0].clone(), gpus()[0].clone()]).unwrap();
    // The first signal is whole, and the second is cut in two.
    let mixed = field(&[&[0..1, 0..8], &[1..2, 0..4], &[1..2, 4..8]]);
    for (outcome, part) in [
        (transform.clone().scale(0.5).plan_distributed(&whole, &whole), "`scale`"),
        (transform.plan_distributed(&one_gpu, &whole), "all on one GPU"),
        (transform.plan_distributed(&whole, &mixed), "`output` must all be cut along the same axes"),
    ] {
        assert_eq!(assert_refused(outcome, &[part]).kind(), ErrorKind::Unsupported);
    }
    let real = Transform::<_, f32>::real_inverse(&[8]).batch(2).plan_distributed(&field(&[&[0..2, 0..5]]), &whole);
    // The output is one whole brick here, and so is not cut along the batch.
    assert_refused(real, &["real `output` must be cut along axis 0 alone"]);
}

#[test]
fn a_plan_runs_on_the_gpu_of_its_stream() {
    let [first, second] = gpus().map(|gpu| gpu.new_stream().unwrap());
    let case = forward(Transform::<C32, C32>::forward(&[8]));
    let plan = case.transform.plan_in_place(&second).unwrap();
    let mut data = second.clone_htod(&case.packed_input()).unwrap();
    assert_refused(plan.execute(&mut first.alloc_zeros(8).unwrap()), &["on GPU 0"]);
    plan.execute(&mut data).unwrap();
    case.assert_output(second.clone_dtoh(&data).unwrap());
}

#[test]
fn a_capture_on_any_stream_refuses_the_transform_and_survives() {
    isolated(&[], || {
        let captured = crate::stream();
        let whole = field(&[&[0..1, 0..8]]);
        let plan = Transform::<C32, C32>::forward(&[8]).plan_distributed(&whole, &whole).unwrap();
        let mut input = zeros(&whole);
        let mut output = zeros(&whole);
        let record = || {
            assert_refused(plan.execute(&mut input, &mut output), &["execute: ", "capturing"]);
            Ok::<_, redroc::Error>(())
        };
        captured.capture(record).unwrap();
        plan.execute(&mut input, &mut output).unwrap();
        // The graph that is being recorded at the drop must still replay.
        crate::common::handles::drop_in_a_capture(&captured, plan);
    });
}
