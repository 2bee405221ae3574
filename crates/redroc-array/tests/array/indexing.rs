//! Tests reading and writing GPU arrays by arrays of indices, against `ndarray`'s `select` and loops on the host.
//!
//! Seeds, sizes and numbers of rounds are arbitrary unless a comment explains them.

use crate::*;

#[test]
fn indices_read_and_write_their_elements() -> Result<()> {
    let mut rig = Rig::new(1);
    for _ in 0..15 {
        // A shape with at least one axis.
        let mut shape = rig.any_shape(1);
        let axis = rig.rng.random_range(0..shape.len());
        let count = rig.rng.random_range(0..7);
        // `a` is the indexed array, whose length along the axis is 5. `b` holds the values that are written to it, and
        // its length there is `count`. `x` and `y` are their copies on the GPU, with random strides.
        shape[axis] = 5;
        let mut a = rig.ordinary::<i32>(&shape);
        let mut x = rig.array(&a);
        shape[axis] = count;
        let b = rig.ordinary::<i32>(&shape);
        // `list` picks whole slices along the axis, and `picks` has an index for each element of `b`.
        let [list, picks] = [&[count][..], &shape].map(|shape| rig.ordinary::<i64>(shape).mapv(|x| x.rem_euclid(5)));
        let y = rig.array(&b);
        let gpu_list = rig.array(&list);
        let gpu_picks = rig.array(&picks);

        // The index in `a` that `picks` gives to the element of `b` at `at`.
        let picked = |mut at: ndarray::IxDyn| {
            at[axis] = picks[&at] as usize;
            at
        };

        let list = Vec::from_iter(list.iter().map(|&index| index as usize));
        assert_same(&x.index_select(axis, &gpu_list)?, &a.select(Axis(axis), &list));
        assert_same(&x.gather(axis, &gpu_picks)?, &ArrayD::from_shape_fn(&*shape, |at| a[picked(at)]));

        // If several indices name one element, the last wins, as it does in the loop on the host.
        x.scatter(axis, &gpu_picks, &y)?;
        b.indexed_iter().for_each(|(at, &value)| a[picked(at)] = value);
        assert_same(&x, &a);

        x.scatter_add(axis, &gpu_picks, 3)?;
        b.indexed_iter().for_each(|(at, _)| a[picked(at)] += 3);
        assert_same(&x, &a);

        x.view_mut().index_add(axis, &gpu_list.view(), y.view())?;
        for (&index, slice) in list.iter().zip(b.axis_iter(Axis(axis))) {
            a.index_axis_mut(Axis(axis), index).scaled_add(1, &slice);
        }
        assert_same(&x, &a);
    }
    Ok(())
}

#[test]
fn an_index_out_of_range_is_an_error_from_the_next_wait() -> Result<()> {
    let stream = &Rig::new(0).stream;
    let mut x = Array::<i32>::ones(stream, [3])?;
    // Index 3 is one past the end.
    let indices = Array::from_slice(stream, [2], &[0i64, 3])?;
    assert_refused(x.index_select(0, &indices)?.to_vec(), &["out of range"]);
    x.scatter(0, &indices, 7)?;
    // Printing waits for the GPU, so it shows the error, once. The valid index was still written.
    assert!(x.to_string().contains("out of range"));
    assert_eq!(x.to_string(), "[7, 1, 1]");
    // The indices have two axes, but the array has one.
    assert_refused(x.gather(0, &indices.insert_axis(0)?), &["[1, 2]", "[3]"]);
    Ok(())
}
