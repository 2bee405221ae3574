//! Tests that a Fourier transform with arbitrary arguments is refused by name, or gives right values with no stray
//! access.
//!
//! The tests count the calls that ran, so that both outcomes are covered. Seeds, probabilities and numbers of rounds
//! are arbitrary.
//!
//! `forward` and `inverse` make a `Case`: a transform with a random input and rustfft's output. Its `check_` methods
//! run it with the given strides and compare the two, or return the plan's refusal. Axis 0 of a shape is the batch.

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use redroc::ErrorKind;
use redroc::fft::Transform;
use redroc_tests::{assert_refused, isolated};

use crate::host::{C32, Case, Element, forward, inverse};
use crate::stream;

/// Gives each buffer an allocation of exactly its size, so that the emulator faults at any access outside it.
const NO_SLACK: &[(&str, &str)] = &[("REDROC_ALLOCATOR", "direct")];

/// Strides that are mostly valid: padded, and sometimes in another order.
fn random_strides(rng: &mut SmallRng, shape: &[usize]) -> Vec<usize> {
    let mut axes: Vec<_> = (0..shape.len()).rev().collect();
    if rng.random_bool(0.3) {
        axes.shuffle(rng);
    }

    let mut strides = vec![0; shape.len()];
    // The innermost stride is 2 a quarter of the time. Each further one spans the axis before, plus up to 2 of padding.
    let mut next = *[1, 1, 1, 2].choose(rng).unwrap();
    for axis in axes {
        strides[axis] = next;
        next = next * shape[axis].max(1) + rng.random_range(0..3);
    }

    // Now and then one stride overlaps the others, or is enormous.
    if rng.random_bool(0.15) {
        strides[rng.random_range(0..shape.len())] = *[0, 1, 3, 1 << 31, usize::MAX / 2].choose(rng).unwrap();
    }
    strides
}

/// Checks a case with random strides, in place or not, and returns whether it ran. A refusal must name the strides.
fn attempt<I: Element, O: Element>(rng: &mut SmallRng, case: &Case<I, O>) -> bool {
    let transform = case.transform.clone();
    let input = random_strides(rng, &transform.input_shape());
    let output = random_strides(rng, &transform.output_shape());
    // A third of the attempts are in place. Those set the strides only of a complex input or output, from which the
    // other's follow.
    let outcome = match rng.random_range(0..3) {
        0 if I::IS_REAL => case.check_in_place_strided(&transform.output_strides(&output), &output),
        0 => case.check_in_place_strided(&transform.input_strides(&input), &input),
        _ => case.check_strided(&input, &output),
    };
    if outcome.is_ok() {
        return true;
    }
    // The text matches both `input_strides` and `output_strides`. The kind must be a specific one, and not `Other`.
    assert_ne!(assert_refused(outcome, &["put_strides`"]).kind(), ErrorKind::Other);
    false
}

/// Makes `rounds` attempts, each with a random kind of transform and one of the `choices` of lengths.
fn arbitrary_strides(choices: &[&[usize]], rounds: usize) {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut ran = 0;
    for _ in 0..rounds {
        let lengths = choices.choose(&mut rng).unwrap();
        let batch = rng.random_range(1..4);
        ran += usize::from(match rng.random_range(0..3) {
            0 => attempt(&mut rng, &forward(Transform::<C32, C32>::forward(lengths).batch(batch))),
            1 => attempt(&mut rng, &forward(Transform::<f32, _>::real_forward(lengths).batch(batch))),
            _ => attempt(&mut rng, &inverse(Transform::<_, f32>::real_inverse(lengths).batch(batch))),
        });
    }
    // At least a third of the attempts must have run, and at least one must have been refused.
    assert!((rounds / 3..rounds).contains(&ran), "{ran} of {rounds} ran");
}

#[test]
fn arbitrary_strides_are_refused_or_right() {
    // Even and odd lengths in one to three dimensions. Each new length compiles kernels, so there are few.
    isolated(NO_SLACK, || arbitrary_strides(&[&[8], &[5], &[1, 8], &[5, 8], &[5, 5], &[4, 5, 8]], 300));
}

#[test]
fn arbitrary_sizes_and_buffers_are_refused_or_stay_in_bounds() {
    isolated(NO_SLACK, || {
        let stream = stream();
        let mut rng = SmallRng::seed_from_u64(2);
        let mut ran = 0;
        for _ in 0..300 {
            // A repeated choice is likelier. 2³¹ is one past the most elements that an input or output may span.
            let sizes = [0, 1, 8, 8, 8, 1 << 31, usize::MAX];
            let mut lengths = vec![*sizes.choose(&mut rng).unwrap()];
            // Up to three more lengths, which is one too many for rocFFT's three dimensions.
            lengths.extend((0..rng.random_range(0..4)).map(|_| *[0, 1, 1, 1, usize::MAX].choose(&mut rng).unwrap()));
            let transform = Transform::<C32, C32>::forward(&lengths).batch(*sizes.choose(&mut rng).unwrap());

            // A buffer that is from one element too short to two too long.
            let mut buffer_near =
                |len: usize| stream.alloc_zeros((len + 2).saturating_sub(rng.random_range(0..4))).unwrap();
            let out_of_place = transform
                .plan(&stream)
                .and_then(|plan| plan.execute(&mut buffer_near(plan.input_len()), &mut buffer_near(plan.output_len())));
            let in_place =
                transform.plan_in_place(&stream).and_then(|plan| plan.execute(&mut buffer_near(plan.data_len())));

            for outcome in [out_of_place, in_place] {
                match outcome.map_err(|error| error.to_string()) {
                    Ok(()) => ran += 1,
                    Err(text) => assert!(
                        ["`lengths`", "`input`", "`output`", "`data`"].iter().any(|name| text.contains(name)),
                        "{text}"
                    ),
                }
            }
            stream.synchronize().unwrap();
        }
        // Of 600 calls, at least 100 must run and over 100 be refused. These are loose margins.
        assert!((100..500).contains(&ran), "{ran} ran");
    });
}
