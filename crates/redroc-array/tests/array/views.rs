//! Tests that slices and other views of a GPU array read and write the same elements as those of `ndarray`.

use crate::*;

/// A random index or range for each axis of `shape`, and sometimes a new axis. Bounds and steps may be negative.
fn random_slices(rig: &mut Rig, shape: &[usize]) -> Vec<SliceInfoElem> {
    let rng = &mut rig.rng;
    let mut slices = Vec::new();
    for len in shape.iter().map(|&len| len as isize) {
        // Draw 0 gives a single index, draw 1 a range with an end, and the others a range that is open at its end.
        slices.push(match rng.random_range(0..4) {
            0 if len > 0 => SliceInfoElem::Index(rng.random_range(-len as i64..len as i64) as isize),
            kind => {
                // Both are at least `-len`. `start` is at most `len / 2`, and `end` at most `len`.
                let [start, end] = [len / 2, len].map(|most| rng.random_range(-len as i64..=most as i64) as isize);
                SliceInfoElem::Slice {
                    start,
                    end: (kind == 1).then_some(end),
                    step: *[1, 1, 2, -1, -3].choose(rng).unwrap(),
                }
            }
        });
    }
    if rng.random() {
        slices.insert(rng.random_range(0..=slices.len()), SliceInfoElem::NewAxis);
    }
    slices
}

#[test]
fn slices_read_and_write_what_ndarrays_do() -> Result<()> {
    let mut rig = Rig::new(1);
    for _ in 0..100 {
        // From 0 to 4 axes. `pair` gives the same random values on the host and, with random strides, on the GPU.
        let shape = rig.any_shape(0);
        let (mut a, mut x) = rig.pair::<i32>(&shape);
        let slices = random_slices(&mut rig, &shape);
        assert_same(&x.slice(&slices)?, &a.slice(&*slices));

        let (b, y) = rig.pair(a.slice(&*slices).shape());
        a.slice_mut(&*slices).assign(&b);
        x.slice_mut(&slices)?.assign(&y)?;
        assert_same(&x, &a);
    }
    Ok(())
}

#[test]
fn axes_are_moved_added_dropped_and_repeated() -> Result<()> {
    let mut rig = Rig::new(2);
    for _ in 0..30 {
        let shape = rig.any_shape(1);
        let (mut a, mut x) = rig.pair::<i32>(&shape);
        let order = rig.axis_order(shape.len());
        assert_same(&x.t(), &a.t());
        assert_same(&x.permute(&order)?, &a.view().permuted_axes(&*order));

        let axis = order[0];
        let mut larger = shape.clone();
        larger.insert(axis, 3);
        // `repeated` borrows from `x`, so it outlives the temporary views that it is made through.
        let repeated = x.view().insert_axis(axis)?.broadcast(&larger)?;
        assert_same(&repeated, &a.view().insert_axis(Axis(axis)).broadcast(larger).unwrap());

        let reversed = Vec::from_iter(shape.iter().rev().copied());
        assert_same(&x.to_owned()?.into_shape(&reversed)?, &a.to_shape(&*reversed).unwrap());
        // Some strides allow no flat view. The error must then suggest a copy.
        match x.reshape([a.len()]) {
            Ok(flat) => assert_same(&flat, &a.flatten()),
            refusal => drop(assert_refused(refusal, &["to_owned"])),
        }

        if !a.is_empty() {
            let index: Vec<usize> = shape.iter().map(|&len| rig.rng.random_range(0..len)).collect();
            assert_eq!(x.get(&index)?, a[&*index]);
            assert_same(&x.index_axis(axis, index[axis])?, &a.index_axis(Axis(axis), index[axis]));
            a.index_axis_mut(Axis(axis), index[axis]).fill(5);
            x.index_axis_mut(axis, index[axis])?.assign(5)?;
            assert_same(&x, &a);
        }
    }
    Ok(())
}

#[test]
fn views_that_do_not_fit_are_refused() -> Result<()> {
    let x = Array::<i32>::zeros(&Rig::new(0).stream, [2, 3])?;
    assert_refused(x.slice(s![..]), &["1 axes", "[2, 3]"]);
    assert_refused(x.slice(s![.., 3]), &["3 is not within axis 1", "[2, 3]"]);
    assert_refused(x.slice(s![-3.., NewAxis, ..]), &["-3.. is not within axis 0"]);
    assert_refused(x.slice(s![.., ..4]), &["..4 is not within axis 1"]);

    // Row 0, and its columns from `start` in steps of `step`.
    let stepped = |start, step| [SliceInfoElem::Index(0), SliceInfoElem::Slice { start, end: None, step }];
    assert_refused(x.slice(stepped(0, 0)), &["step"]);
    assert_refused(x.slice(stepped(isize::MIN, 1)), &["not within"]);
    // The most negative step is valid although its negation overflows. It picks one element.
    assert_eq!(x.slice(stepped(0, isize::MIN))?.shape(), [1]);

    assert_refused(x.reshape([4, 2]), &["[2, 3]", "[4, 2]"]);
    assert_refused(x.t().reshape([6]), &["[3, 2]", "[6]", "to_owned"]);
    assert_refused(x.permute([0, 0]), &["[0, 0]", "[2, 3]"]);
    assert_refused(x.broadcast([2, 4]), &["[2, 3]", "[2, 4]"]);
    assert_refused(x.get([0, 3]), &["[0, 3]", "[2, 3]"]);
    assert_refused(x.get([0]), &["[0]", "[2, 3]"]);
    Ok(())
}
