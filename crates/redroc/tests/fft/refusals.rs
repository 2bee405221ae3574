//! Tests that a Fourier transform which cannot be planned or executed is refused, with an error that names the argument
//! at fault.
//!
//! Strides have one entry for the batch, and then one for each length. A real signal of length 8 has a spectrum of 5
//! complex values, so in place its row takes 10 real elements.

use redroc::ErrorKind;
use redroc::fft::Transform;
use redroc_tests::assert_refused;

use crate::host::C32;
use crate::stream;

/// A forward transform of single-precision complex numbers.
fn complex(lengths: &[usize]) -> Transform<C32, C32> {
    Transform::forward(lengths)
}

#[test]
fn a_bad_description_is_refused() {
    let stream = stream();
    for (transform, part) in [
        (complex(&[]), "`lengths` has 0 entries"),
        // rocFFT transforms up to three dimensions.
        (complex(&[2; 4]), "`lengths` has 4 entries"),
        (complex(&[8]).scale(f64::NAN), "`scale` is NaN"),
        (complex(&[8]).scale(f64::INFINITY), "`scale` is inf"),
        (complex(&[8]).input_strides(&[1]), "`input_strides` has 1 entries, but needs 2"),
        (complex(&[8]).output_strides(&[]), "`output_strides` has 0 entries"),
        (complex(&[8]).input_strides(&[8, 0]), "`input_strides` [8, 0] overlap"),
        (complex(&[8]).batch(2).output_strides(&[7, 1]), "axis 0 needs a stride of at least 8"),
        (complex(&[usize::MAX; 3]), "span more than"),
        // 2³¹ elements, which is one more than an input or output may span.
        (complex(&[8]).batch(1 << 28), "span more than"),
        (complex(&[8]).output_strides(&[1, usize::MAX]), "span more than"),
    ] {
        let error = assert_refused(transform.plan(&stream), &["plan:", part]);
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert_refused(transform.plan_in_place(&stream), &["plan_in_place:", part]);
    }
}

#[test]
fn strides_that_disagree_in_place_are_refused() {
    let stream = stream();
    let real = || Transform::<f32, _>::real_forward(&[8]).batch(2);
    let unequal = complex(&[8]).input_strides(&[8, 1]).output_strides(&[16, 2]);
    assert_refused(unequal.plan_in_place(&stream), &["must be equal"]);
    // Real rows that are 8 apart leave no room for the 5 complex elements that overwrite each.
    assert_refused(real().input_strides(&[8, 1]).plan_in_place(&stream), &["complex elements", "`input_strides`"]);
    // An odd real stride is no whole number of complex elements.
    assert_refused(real().input_strides(&[11, 1]).plan_in_place(&stream), &["twice the complex one"]);
    // In place, the elements of a row must be contiguous.
    assert_refused(real().output_strides(&[10, 2]).plan_in_place(&stream), &["must end in 1"]);
}

#[test]
fn a_short_buffer_is_refused() {
    let stream = stream();
    let transform = Transform::<f32, _>::real_forward(&[8]).batch(3);
    let plan = transform.plan(&stream).unwrap();
    let in_place = transform.plan_in_place(&stream).unwrap();
    // A batch of three needs 3·8 real inputs and 3·5 complex outputs, or 3·10 real elements in place.
    let real = |len| stream.alloc_zeros(len).unwrap();
    let complex = |len| stream.alloc_zeros(len).unwrap();
    assert_refused(
        plan.execute(&mut real(23), &mut complex(15)),
        &["execute: `input` holds 23 elements, but shape [3, 8] with strides [8, 1] needs 24"],
    );
    assert_refused(plan.execute(&mut real(24), &mut complex(14)), &["`output` holds 14", "needs 15"]);
    assert_refused(in_place.execute(&mut real(29)), &["`data` holds 29", "needs 30"]);
}

#[test]
fn real_rows_of_even_length_at_odd_offsets_are_refused() {
    // A stride of 9 starts every other row at an odd offset.
    let forward = Transform::<f32, _>::real_forward(&[5, 8]).input_strides(&[45, 9, 1]).plan(&stream());
    assert_eq!(assert_refused(forward, &["`input_strides`", "odd offsets"]).kind(), ErrorKind::Unsupported);
    let inverse = Transform::<_, f32>::real_inverse(&[8]).batch(2).output_strides(&[9, 1]).plan(&stream());
    assert_refused(inverse, &["`output_strides`", "odd offsets"]);
}
