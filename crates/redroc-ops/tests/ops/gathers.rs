//! Tests reading by index: `index_select` against `ndarray`'s `select`, and `gather` against a look-up of each element.

use redroc::ErrorKind;

use crate::*;

/// Indices into an axis of `length`. They are below 255, so that every index type holds them.
fn random_indices<I: HostElement>(rig: &mut Rig, shape: &[usize], length: usize) -> ArrayD<I> {
    ArrayD::from_shape_simple_fn(shape, || I::from_i64(rig.rng.random_range(0..length.min(255) as i64)))
}

/// Checks both operations on random tensors, with elements of type `T` and indices of type `I`.
fn check_select_and_gather<T: HostElement, I: HostElement>() {
    let mut rig = Rig::new(7);
    for _ in 0..60 {
        // From 1 to 4 axes.
        let shape = any_shape(&mut rig, 1);
        let axis = rig.rng.random_range(0..shape.len());
        // One value in 20 is an edge case, such as NaN or an integer's limit.
        let values = rig.with_extremes::<T>(&shape, 20);
        // `input` and `output` choose random strides, and `output` starts full of a marker that shows a missed element.
        let x = rig.input(&values);
        let count = if shape[axis] == 0 { 0 } else { rig.rng.random_range(0..6) };

        // `index_select` takes a list of whole slices.
        let list = random_indices::<I>(&mut rig, &[count], shape[axis]);
        let picked = Vec::from_iter(list.iter().map(|index| index.i64() as usize));
        let expected = values.select(Axis(axis), &picked);
        let list = rig.input(&list);
        let mut out = rig.output::<T>(expected.shape());
        index_select(&rig.stream, &x.tensor(), Indices::new(&list.tensor(), axis), &mut out.tensor_mut()).unwrap();
        // A tolerance of 0 asks for equal values, though NaN matches NaN and −0 matches 0. The gaps between the
        // elements in the buffer must be unchanged too.
        out.assert_near(&expected, 0.0, (&x.layout, axis));

        // `gather` takes an index for each element. Its other axes may be shorter than those of `x`. Here the division
        // gives 1 for one draw in four, and 0 otherwise.
        let mut smaller: Vec<usize> =
            shape.iter().map(|len| len.saturating_sub(rig.rng.random_range(0..4) / 3)).collect();
        smaller[axis] = count;
        let indices = random_indices::<I>(&mut rig, &smaller, shape[axis]);
        let expected = ArrayD::from_shape_fn(&smaller[..], |mut index| {
            index[axis] = indices[index.slice()].i64() as usize;
            values[index]
        });
        let indices = rig.input(&indices);
        let mut out = rig.output::<T>(&smaller);
        gather(&rig.stream, &x.tensor(), Indices::new(&indices.tensor(), axis), &mut out.tensor_mut()).unwrap();
        out.assert_near(&expected, 0.0, (&x.layout, axis));
    }
}

fn elements_of_every_type_are_picked<T: HostElement>() {
    check_select_and_gather::<T, u32>();
}
for_types!(elements_of_every_type_are_picked: u8 u32 i32 i64 f16 bf16 f32 f64);

fn indices_of_every_type_pick<I: HostElement>() {
    check_select_and_gather::<i64, I>();
}
for_types!(indices_of_every_type_pick: u8 i32 i64);

#[test]
fn an_index_out_of_range_is_an_error_and_the_stream_goes_on() {
    let rig = Rig::new(0);
    // Selects one element and downloads it, which is when a bad index is reported. With `padded`, the last argument,
    // the index type's maximum means "no element" and gives 0.
    let select = |x: &[i64], index: i64, padded: bool| {
        let x = rig.dense(&ndarray::arr1(x).into_dyn());
        let list = rig.dense(&ndarray::arr1(&[index]).into_dyn());
        let list = list.tensor();
        let mut out = rig.dense(&ndarray::arr1(&[5i64]).into_dyn());
        let indices = if padded { Indices::new(&list, 0).padded() } else { Indices::new(&list, 0) };
        index_select(&rig.stream, &x.tensor(), indices, &mut out.tensor_mut()).unwrap();
        rig.stream.clone_dtoh(&out.buffer)
    };

    // Just past the end, negative, 0 if cut to 32 bits, and the type's limits. A valid index must work after each.
    for index in [3, -1, 1 << 32, i64::MIN, i64::MAX] {
        assert_eq!(assert_refused(select(&[1, 2, 3], index, false), &["out of range"]).kind(), ErrorKind::Fault);
        assert_eq!(select(&[1, 2, 3], 2, false).unwrap(), [3]);
    }
    // An empty input has no valid index.
    assert_refused(select(&[], 0, false), &["out of range"]);
    // Padding excuses only the maximum.
    assert_refused(select(&[1, 2, 3], 3, true), &["out of range"]);
    assert_eq!(select(&[1, 2, 3], i64::MAX, true).unwrap(), [0]);
}

#[test]
fn unsuitable_indices_are_refused() {
    let mut rig = Rig::new(0);
    let x = rig.output::<f32>(&[2, 3]);
    let list = rig.output::<u32>(&[3, 3]);
    let mut out = rig.output::<f32>(&[3, 3]);
    let x = &x.tensor();
    let list = &list.tensor();
    let out = &mut out.tensor_mut();
    let stream = &rig.stream;

    assert_refused(gather(stream, x, Indices::new(x, 0), out), &["integers", "f32"]);
    assert_refused(gather(stream, x, Indices::new(list, 2), out), &["no axis 2"]);
    // Along the axis that is not indexed, the indices have 3 rows and `x` only 2.
    assert_refused(gather(stream, x, Indices::new(list, 1), out), &["[3, 3]", "[2, 3]"]);
    assert_refused(index_select(stream, x, Indices::new(list, 0), out), &["one axis"]);
}
