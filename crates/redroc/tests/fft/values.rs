//! Tests that each kind of rocFFT transform, in each precision, placement and layout, gives the values that rustfft
//! does.
//!
//! `forward` and `inverse` make a case: a transform with a random input and rustfft's output. Its `check` runs it out
//! of place, `check_in_place` in one buffer, and `check_strided` with the given input and output strides, of which the
//! first is the batch's. Each new length compiles kernels, so the tests share a few arbitrary small ones.
//!
//! Each element must be within the precision's tolerance times the largest expected magnitude. `inverse` expects the
//! signal times its length, since rocFFT does not normalise.

use redroc::fft::{Complex, Real, Transform, f16};

use crate::host::{C32, C64, Element, forward, inverse};
use crate::stream;

/// Checks complex and real transforms in both directions, two of them in place and two out of place.
fn every_kind<T: Real + Element>(lengths: &[usize]) {
    forward(Transform::<Complex<T>, Complex<T>>::forward(lengths).batch(3)).check();
    inverse(Transform::<Complex<T>, Complex<T>>::inverse(lengths).batch(3)).check_in_place();
    forward(Transform::<T, _>::real_forward(lengths).batch(3)).check_in_place();
    inverse(Transform::<_, T>::real_inverse(lengths).batch(3)).check();
}

#[test]
fn every_kind_works_in_half_precision() {
    every_kind::<f16>(&[8]);
}

#[test]
fn every_kind_works_in_single_precision() {
    every_kind::<f32>(&[8]);
}

#[test]
fn every_kind_works_in_double_precision() {
    every_kind::<f64>(&[8]);
}

#[test]
fn every_kind_works_at_an_odd_length() {
    every_kind::<f32>(&[5]);
}

#[test]
fn every_kind_works_in_two_dimensions() {
    every_kind::<f32>(&[5, 8]);
}

#[test]
fn every_kind_works_in_three_dimensions() {
    every_kind::<f32>(&[4, 5, 8]);
}

/// `every_kind` runs the real forward transform only in place, and the inverse only out of place.
#[test]
fn real_transforms_work_in_the_other_placement() {
    for lengths in [&[8][..], &[5]] {
        forward(Transform::<f32, _>::real_forward(lengths).batch(3)).check();
        inverse(Transform::<_, f32>::real_inverse(lengths).batch(3)).check_in_place();
    }
}

/// rocFFT transforms a length of 19 by Bluestein's algorithm, a longer convolution that needs a work buffer.
#[test]
fn a_large_prime_length_gets_its_work_buffer() {
    let case = forward(Transform::<C64, C64>::forward(&[19]));
    assert!(case.transform.plan(&stream()).unwrap().workspace_bytes() > 0);
    case.check();
}

#[test]
fn lengths_of_one_change_nothing() {
    for lengths in [&[1][..], &[1, 1, 1], &[8, 1], &[1, 8, 1]] {
        forward(Transform::<C32, C32>::forward(lengths).batch(2)).check();
    }
    for lengths in [&[1][..], &[2], &[1, 8], &[5, 1]] {
        forward(Transform::<f32, _>::real_forward(lengths).batch(2)).check_in_place();
        inverse(Transform::<_, f32>::real_inverse(lengths).batch(2)).check();
    }
}

#[test]
fn the_output_is_scaled() {
    // A case's `scale` applies to both the transform and the expected output.
    forward(Transform::<C32, C32>::forward(&[8])).scale(-2.5).check();
    inverse(Transform::<_, f32>::real_inverse(&[5, 8])).scale(1.0 / 40.0).check();
}

#[test]
fn strides_can_pad_interleave_and_transpose() {
    let case = forward(Transform::<C32, C32>::forward(&[5, 8]).batch(2));
    // Rows and signals are padded, by different amounts in the input and the output.
    case.check_strided(&[61, 11, 1], &[50, 9, 1]).unwrap();
    // The input's two signals are interleaved, and the output is column-major.
    case.check_strided(&[1, 16, 2], &[40, 1, 5]).unwrap();
    // Three dimensions, with padded output. A batch of one never uses its stride.
    forward(Transform::<C32, C32>::forward(&[4, 5, 8])).check_strided(&[0, 40, 8, 1], &[0, 61, 11, 1]).unwrap();
}

#[test]
fn an_empty_transform_does_nothing() {
    for (batch, lengths) in [(0, &[8][..]), (2, &[0]), (1, &[8, 0]), (1, &[0, 8, 8])] {
        let case = forward(Transform::<f32, _>::real_forward(lengths).batch(batch));
        case.check();
        case.check_in_place();
    }
}

#[test]
fn views_are_transformed_and_their_neighbours_kept() {
    let stream = stream();
    let case = forward(Transform::<f32, _>::real_forward(&[8]));
    // One buffer holds a 9, the 8 inputs, room for 5 complex outputs, and two more nines.
    let mut all = stream.clone_htod(&[&[9.0], &case.packed_input()[..], &[9.0; 12]].concat()).unwrap();
    let (mut input, mut rest) = all.split_at_mut(9).unwrap();
    let plan = case.transform.plan(&stream).unwrap();
    plan.execute(&mut input.slice_mut(1..).unwrap(), &mut rest.reinterpret_mut().unwrap()).unwrap();

    let all = stream.clone_dtoh(&all).unwrap();
    // The 5 complex outputs are the 10 real elements after the inputs.
    case.assert_output(bytemuck::cast_slice(&all[9..19]).to_vec());
    assert_eq!([all[0], all[19], all[20]], [9.0; 3]);
}
