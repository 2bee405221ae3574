//! Tests copies, casts and fills of tensors. A copy must give back the host's values exactly, and a cast what Rust's
//! `as` gives.

use half::{bf16, f16};

use crate::*;

fn copy_moves_every_element_between_any_layouts<T: HostElement>() {
    let mut rig = Rig::new(1);
    for _ in 0..60 {
        // From 0 to 4 axes. One value in 20 is an edge case, such as NaN or an integer's limit.
        let shape = any_shape(&mut rig, 0);
        let values = rig.with_extremes::<T>(&shape, 20);
        // `input` and `output` choose random strides, and `output` starts full of a marker that shows a missed element.
        let x = rig.input(&values);
        let mut out = rig.output::<T>(&shape);
        copy(&rig.stream, &x.tensor(), &mut out.tensor_mut()).unwrap();
        // A tolerance of 0 asks for equal values, though NaN matches NaN and −0 matches 0. The gaps between the
        // elements in the buffer must be unchanged too.
        out.assert_near(&values, 0.0, &x.layout);

        let value = T::from_i64(rig.rng.random_range(-9..9));
        fill(&rig.stream, value, &mut out.tensor_mut()).unwrap();
        out.assert_near(&ArrayD::from_elem(shape, value), 0.0, "fill");
    }
}
for_types!(copy_moves_every_element_between_any_layouts: u8 u32 i32 i64 f16 bf16 f32 f64);

fn transposes_cover_whole_and_partial_tiles<T: HostElement>() {
    let mut rig = Rig::new(2);
    // A transpose moves square tiles. If the lengths and the offset are aligned, it uses vector accesses and tiles of
    // 32 to 128 elements a side, by type. Otherwise it moves single elements, in tiles of 64. The cases are:
    // - 136 × 144: aligned, with whole and partial tiles;
    // - 16 × 24: aligned, a batch, and with the shortest side that is tiled at all;
    // - 67 × 131: odd lengths, with whole and partial tiles;
    // - 64 × 64: one whole tile, misaligned by its offset.
    for (shape, offset) in [([1, 136, 144], 0), ([3, 16, 24], 16), ([2, 67, 131], 0), ([1, 64, 64], 1)] {
        let values = rig.ordinary::<T>(&shape);
        // Each matrix of the input is column-major.
        let strides = [shape[1] * shape[2], 1, shape[1]].map(|stride| stride as isize);
        let x = rig.place(&values, Layout::new(&shape, &strides, offset).unwrap());
        let mut out = rig.dense(&values.mapv(|_| T::from_i64(0)));
        copy(&rig.stream, &x.tensor(), &mut out.tensor_mut()).unwrap();
        out.assert_near(&values, 0.0, &x.layout);
    }
}
for_types!(transposes_cover_whole_and_partial_tiles: u8 bf16 f32 f64);

#[test]
fn copy_handles_more_axes_than_one_launch() {
    let mut rig = Rig::new(3);
    // `many_axes` is a layout of nine axes of length 2 that cannot be merged. A kernel walks at most six, so the host
    // must loop over the rest.
    let values = rig.ordinary::<f32>(&[2; 9]);
    let x = rig.place(&values, many_axes());
    let mut out = rig.output::<f32>(&[2; 9]);
    copy(&rig.stream, &x.tensor(), &mut out.tensor_mut()).unwrap();
    out.assert_near(&values, 0.0, "nine axes");
}

/// Checks a cast from one type to another against the host's.
fn check_cast<From: HostElement, To: HostElement>(rig: &mut Rig) {
    // A high odd power spreads floats over a wide range, so that casts overflow, saturate and underflow.
    let spread = |x: From| if From::DTYPE.is_float() { From::from_f64(x.f64().powi(17)) } else { x };
    // An odd length leaves a tail after the last vector access.
    let values = rig.with_extremes::<From>(&[301], 10).mapv(spread);
    let convert = |x: From| if From::DTYPE.is_float() { To::from_f64(x.f64()) } else { To::from_i64(x.i64()) };

    let mut out = rig.dense(&values.mapv(|_| To::from_i64(0)));
    copy(&rig.stream, &rig.dense(&values).tensor(), &mut out.tensor_mut()).unwrap();
    out.assert_near(&values.mapv(convert), 0.0, From::DTYPE);
}

fn casts_are_those_of_rust<T: HostElement>() {
    let to_integers = [check_cast::<T, u8>, check_cast::<T, u32>, check_cast::<T, i32>, check_cast::<T, i64>];
    let to_floats = [check_cast::<T, f16>, check_cast::<T, bf16>, check_cast::<T, f32>, check_cast::<T, f64>];
    for check in to_integers.iter().chain(&to_floats) {
        check(&mut Rig::new(4));
    }
}
for_types!(casts_are_those_of_rust: u8 u32 i32 i64 f16 bf16 f32 f64);

#[test]
fn misaligned_views_are_cast() {
    let mut rig = Rig::new(4);
    let values = rig.with_extremes::<f32>(&[301], 10);
    let shifted = |offset| Layout::new(&[301], &[1], offset).unwrap();
    // The offsets of the input and the output: each is misaligned in turn.
    for [from, to] in [[1, 0], [0, 1]] {
        let x = rig.place(&values, shifted(from));
        let mut out = rig.place(&values.mapv(|_| bf16::ONE), shifted(to));
        copy(&rig.stream, &x.tensor(), &mut out.tensor_mut()).unwrap();
        out.assert_near(&values.mapv(bf16::from_f32), 0.0, [from, to]);
    }
}

#[test]
fn eight_bit_floats_convert_exactly_and_round_to_even() {
    let rig = Rig::new(0);
    // E4M3 has a sign, 4 bits of exponent with a bias of 7, and 3 bits of fraction. It has no infinity: the
    // magnitude 126 is the largest finite one, and 127 is NaN.
    let value = |code: u8| {
        let exponent = i32::from((code >> 3) & 15);
        let fraction = f32::from(code & 7);
        // A subnormal counts steps of 2⁻⁹. Otherwise this is (1 + fraction / 8) · 2^(exponent − 7).
        let magnitude = if exponent == 0 { fraction / 512.0 } else { (8.0 + fraction) * 2f32.powi(exponent - 10) };
        (if code & 127 == 127 { f32::NAN } else { magnitude }).copysign(if code < 128 { 1.0 } else { -1.0 })
    };

    let codes = ndarray::Array::from_iter(0..=255u8).into_dyn();
    let mut narrow = rig.dense(&codes);
    let mut wide = rig.dense(&codes.mapv(f32::from));
    let x = Tensor::from_bytes(&narrow.buffer, DType::F8E4M3, narrow.layout.clone()).unwrap();
    copy(&rig.stream, &x, &mut wide.tensor_mut()).unwrap();
    wide.assert_near(&codes.mapv(value), 0.0, "widening");

    // A tie between two codes rounds to the even one, and a value beyond the largest saturates.
    // `halfway` is the midpoint from a code to the next. The largest finite code has no next, so its value is taken
    // nine times instead, which is far out of range. NaN stays NaN. `even` is the code that each must round to.
    let halfway = |code: u8| if code & 127 < 126 { (value(code) + value(code + 1)) / 2.0 } else { value(code) * 9.0 };
    let even = |code: u8| if code & 127 < 126 { code + code % 2 } else { code };
    for (from, expected) in [(codes.mapv(value), codes.clone()), (codes.mapv(halfway), codes.mapv(even))] {
        let mut out = TensorMut::from_bytes(&mut narrow.buffer, DType::F8E4M3, narrow.layout.clone()).unwrap();
        copy(&rig.stream, &rig.dense(&from).tensor(), &mut out).unwrap();
        // A NaN's sign does not matter.
        let unsigned_nan = |code: u8| if code == 255 { 127 } else { code };
        assert_eq!(narrow.read().mapv(unsigned_nan), expected.mapv(unsigned_nan));
    }
}
