//! Tests softmax, log-softmax, the RMS norm and the layer norm against their formulas in `f64`.
//!
//! A workgroup holds a row of `f32` in registers if it has up to 8,192 elements for a norm, or 16,384 for a softmax. A
//! longer row is cut into *chunks* of 4,096, whose statistics another kernel merges.

use ndarray::Array1;

use crate::*;

/// Applies a function of a whole row along an axis.
fn by_rows<T: HostElement>(
    values: &ArrayD<T>,
    axis: usize,
    function: impl Fn(Array1<f64>) -> Array1<f64>,
) -> ArrayD<T> {
    let mut result = values.mapv(T::f64);
    for mut row in result.lanes_mut(Axis(axis)) {
        function(row.to_owned()).assign_to(&mut row);
    }
    result.mapv(T::from_f64)
}

/// The logarithm of the softmax, shifted by the row's maximum so that no exponential overflows.
fn log_softmax_of(row: Array1<f64>) -> Array1<f64> {
    let shifted = &row - row.fold(f64::NEG_INFINITY, |most, &x| most.max(x));
    &shifted - shifted.exp().sum().ln()
}

/// Checks all four operations on `values`. With `dense`, every tensor is contiguous and the softmax is along the last
/// axis; otherwise the layouts and that axis are random.
fn check_normalisations<T: HostElement>(rig: &mut Rig, values: &ArrayD<T>, dense: bool) {
    let shape = values.shape();
    let last = values.ndim() - 1;
    let axis = if dense || rig.rng.random() { last } else { rig.rng.random_range(0..=last) };
    let weight = rig.ordinary::<T>(&shape[last..]);
    let bias = rig.ordinary::<T>(&shape[last..]);

    let mut upload = |values: &ArrayD<T>| if dense { rig.dense(values) } else { rig.input(values) };
    let x = upload(values);
    // The values only give `out` its shape and type. Each operation overwrites them.
    let mut out = upload(values);
    let weights = upload(&weight);
    let biases = upload(&bias);
    let case = (&x.layout, axis);
    let x = &x.tensor();
    let weights = weights.tensor();
    let biases = biases.tensor();

    let [weight, bias] = [weight, bias].map(|factor| Array1::from_iter(factor.mapv(T::f64)));
    // `T::EPSILON` is the relative error of one rounding to `T`. A 16-bit result is computed in `f32`, so only its own
    // rounding shows. Wider ones show the row's sums too. The 2 is one rounding on the GPU and one on the host. The 200
    // is a margin, not a derived bound, and must cover the sums of rows of up to 20,001 elements.
    let tolerance = T::EPSILON * if size_of::<T>() == 2 { 2.0 } else { 200.0 };
    // 0.01 is the epsilon that both norms are given below.
    let divided_by_rms = |row: Array1<f64>| &row / (row.pow2().sum() / row.len() as f64 + 0.01).sqrt();

    log_softmax(&rig.stream, x, axis, &mut out.tensor_mut()).unwrap();
    // Each element must be within `tolerance·(1 + |expected|)`, and NaN matches NaN. The gaps between the elements in
    // the buffer must be unchanged too.
    out.assert_near(&by_rows(values, axis, log_softmax_of), tolerance, case);

    softmax(&rig.stream, x, axis, &mut out.tensor_mut()).unwrap();
    let expected = by_rows(values, axis, |row| log_softmax_of(row).exp());
    // The tolerance has an absolute part, which would hide errors in the small probabilities of a long row. So it is
    // scaled down once the largest probability is below 1/50, which is a chosen threshold and not a derived one.
    let largest = expected.fold(0.0, |most, x| x.f64().max(most));
    out.assert_near(&expected, tolerance * (50.0 * largest).min(1.0), case);

    // Half the time the norms get the weight and the bias, and otherwise neither.
    let has_factors = rig.rng.random::<bool>();
    let weights = has_factors.then_some(&weights);
    let biases = has_factors.then_some(&biases);
    rms_norm(&rig.stream, x, weights, 0.01, &mut out.tensor_mut()).unwrap();
    out.assert_near(
        &by_rows(values, last, |row| if has_factors { divided_by_rms(row) * &weight } else { divided_by_rms(row) }),
        tolerance,
        case,
    );

    layer_norm(&rig.stream, x, weights, biases, 0.01, &mut out.tensor_mut()).unwrap();
    let standardised = |row: Array1<f64>| divided_by_rms(&row - row.sum() / row.len() as f64);
    let expected =
        by_rows(values, last, |row| if has_factors { standardised(row) * &weight + &bias } else { standardised(row) });
    out.assert_near(&expected, tolerance, case);
}

fn rows_of_any_layout_are_normalised<T: HostElement>() {
    let mut rig = Rig::new(11);
    for round in 0..40 {
        // From 1 to 4 axes. One value in 300 is an edge case, such as NaN or an infinity.
        let shape = any_shape(&mut rig, 1);
        let values = rig.with_extremes::<T>(&shape, 300);
        // Every third round is contiguous.
        check_normalisations(&mut rig, &values, round % 3 == 0);
    }
}
for_types!(rows_of_any_layout_are_normalised: f16 bf16 f32 f64);

#[test]
fn rows_whose_squares_overflow_are_normalised_in_any_layout() {
    let mut rig = Rig::new(13);
    // Short and long rows, each with a length that allows 16-byte accesses (64, 8,196) and one that does not. The last
    // is also cut into chunks for a norm.
    for shape in [[5, 3, 17], [3, 2, 64], [1, 3, 1031], [1, 2, 8196]] {
        // `ordinary` values are within ±4, so the squares are near 2²⁰⁰, and `f32` ends at 2¹²⁸.
        let values = rig.ordinary::<f32>(&shape) * 2f32.powi(100);
        // Once contiguous, and twice in random layouts.
        for dense in [true, false, false] {
            check_normalisations(&mut rig, &values, dense);
        }
    }
}

#[test]
fn rows_too_long_for_registers_are_normalised() {
    let mut rig = Rig::new(12);
    // The longest row that a softmax holds whole, one 16-byte access more, and an odd length that is read singly.
    for width in [16_384, 16_388, 20_001] {
        // A slope, so that the chunks differ.
        let mut values = rig.ordinary::<f32>(&[2, width]) + Array1::linspace(-3.0, 5.0, width);
        check_normalisations(&mut rig, &values, true);
        // The second row's first two chunks and part of its third are masked out, as in attention.
        values.slice_mut(ndarray::s![1, ..9000]).fill(f32::NEG_INFINITY);
        check_normalisations(&mut rig, &values, true);
    }
}

#[test]
fn unsuitable_operands_are_refused() {
    let mut rig = Rig::new(0);
    let x = rig.output::<f32>(&[2, 3]);
    let short = rig.output::<f32>(&[2]);
    let integers = rig.output::<i32>(&[2, 3]);
    let mut out = rig.output::<f32>(&[2, 3]);
    let mut wide = rig.output::<f64>(&[2, 3]);
    let x = &x.tensor();
    let out = &mut out.tensor_mut();
    let stream = &rig.stream;

    assert_refused(softmax(stream, x, 2, out), &["no axis 2"]);
    assert_refused(softmax(stream, &integers.tensor(), 1, out), &["floats", "i32"]);
    assert_refused(softmax(stream, x, 1, &mut wide.tensor_mut()), &["f64", "f32"]);
    assert_refused(rms_norm(stream, x, Some(&short.tensor()), 0.0, out), &["weight", "[2]", "[3]"]);
}
