//! Tests the edge cases of GPU arrays: broadcast and empty arrays, graphs, and several streams. Results are compared
//! with `ndarray`'s, or with values worked out in the test.
//!
//! Seeds and sizes are arbitrary unless a comment explains them.

use crate::*;

#[test]
fn repeated_elements_are_reduced_scanned_sorted_and_picked() -> Result<()> {
    let mut rig = Rig::new(1);
    // A row, a column and a single element, each broadcast to 37 × 5.
    for small in [[1, 5], [37, 1], [1, 1]] {
        // Small finite values on the host, and their upload with random strides.
        let a = rig.ordinary::<f64>(&small);
        let x = rig.array(&a);
        let a = a.broadcast(vec![37, 5]).unwrap();
        let x = x.broadcast([37, 5])?;
        let list = Array::from_slice(&rig.stream, [1], &[3i64])?;
        // The tolerances are margins for summing up to 37 terms in another order, and for another `exp`. 1e-14 is about
        // 45 times `f64::EPSILON`. A cumulative sum gets more, since its terms can cancel. `assert_near` scales each by
        // `1 + |wanted|`.
        for axis in [0, 1] {
            assert_near(&x.mean_axis(axis)?, &a.mean_axis(Axis(axis)).unwrap(), 1e-14);
            assert_near(&x.softmax(axis)?, &(a.exp() / a.exp().sum_axis(Axis(axis)).insert_axis(Axis(axis))), 1e-14);
            assert_same(&x.index_select(axis, &list.broadcast([4])?)?, &a.select(Axis(axis), &[3; 4]));

            let mut sums = a.to_owned();
            sums.accumulate_axis_inplace(Axis(axis), |&before, x| *x += before);
            assert_near(&x.cumsum(axis)?, &sums, 1e-13);

            let mut sorted = a.to_owned();
            for mut line in sorted.lanes_mut(Axis(axis)) {
                let mut values = line.to_vec();
                values.sort_by(f64::total_cmp);
                line.assign(&ndarray::aview1(&values));
            }
            assert_same(&x.sorted(axis, SortOrder::Ascending)?, &sorted);
        }
    }
    Ok(())
}

#[test]
fn an_empty_array_with_a_huge_axis_costs_nothing() -> Result<()> {
    const HUGE: usize = isize::MAX as usize;
    let stream = &Rig::new(0).stream;
    let mut x = Array::<f64>::zeros(stream, [HUGE, 0])?;
    let list = Array::<i64>::zeros(stream, [1])?;

    let same_shaped = [x.to_owned()?, (&x + 1.0)?, x.cumsum(0)?, x.softmax(1)?, x.sorted(0, SortOrder::Ascending)?];
    assert!(same_shaped.iter().all(|result| result.shape() == [HUGE, 0]));
    assert_eq!((x.sum()?, x.to_string(), x.to_ndarray()?.len()), (0.0, "[[]]".into(), 0));
    assert_eq!(x.slice(s![-1..;-7, ..])?.t().shape(), [0, 1]);
    assert_eq!(x.argmax_axis(0)?.shape(), [0]);
    // `top_k` returns the values and their indices.
    assert_eq!(x.top_k(0, 9, SortOrder::Descending)?.1.shape(), [9, 0]);
    assert_eq!(x.index_select(0, &list)?.shape(), [1, 0]);
    assert_eq!(x.t().matmul(&x)?.shape(), [0, 0]);
    x.index_add(0, &list, 1.0)?;

    assert_refused(x.matmul(&x.t()), &["too many"]);
    assert_refused(Array::concatenate(0, &[x.view(), x.view(), x.view()]), &["too many"]);
    // Each of these would need memory for `HUGE` elements.
    assert!(x.sum_axis(1).is_err() && list.broadcast([HUGE])?.to_vec().is_err());
    Ok(())
}

#[test]
fn a_wrong_axis_is_named_before_any_memory_is_taken() -> Result<()> {
    let one = Array::<f64>::ones(&Rig::new(0).stream, [])?;
    // No memory could hold a result of this size.
    let x = one.broadcast([1 << 50])?;
    for result in [x.sum_axis(1), x.cumsum(1), x.softmax(1), x.log_softmax(1), x.sorted(1, SortOrder::Ascending)] {
        assert_refused(result, &["no axis 1"]);
    }
    assert_refused(x.argsort(1, SortOrder::Ascending), &["no axis 1"]);
    Ok(())
}

#[test]
fn a_graph_replays_operations_that_need_working_memory() -> Result<()> {
    let stream = &Rig::new(0).stream;
    // One workgroup sorts 2,048 `f64`s. A longer sort needs a temporary buffer, which the graph must keep alive.
    let mut x = Array::<f64>::zeros(stream, [2100])?;
    let mut result = None;
    let graph = stream.capture(|| {
        let sorted = x.sorted(0, SortOrder::Descending)?;
        sorted.cumsum(0).map(|sums| result = Some(sums))
    })?;

    for step in [1.0, 2.0] {
        x.assign(Array::from_ndarray(stream, &ndarray::Array1::range(0.0, 2100.0 * step, step))?)?;
        graph.launch(stream)?;
        // The sum of the three largest elements.
        assert_eq!(result.as_ref().unwrap().get([2])?, (2099.0 + 2098.0 + 2097.0) * step);
    }
    Ok(())
}

#[test]
fn every_way_to_the_host_reports_an_index_out_of_range() -> Result<()> {
    let stream = &Rig::new(0).stream;
    let other = &Rig::new(0).stream;
    let x = Array::<i32>::ones(stream, [3])?;
    // Index 3 is one past the end. Only the kernel finds that, so the error must come with the next download.
    let indices = Array::from_slice(stream, [2], &[0i64, 3])?;

    let ways: [&dyn Fn(Array<i32>) -> Result<()>; 7] = [
        &|y| y.get([0]).map(drop),
        &|y| y.sum().map(drop),
        // Even a download of no elements.
        &|y| y.slice(s![..0])?.to_vec().map(drop),
        &|y| y.to_ndarray().map(drop),
        &|y| pollster::block_on(y.to_vec_async()?).map(drop),
        &|y| pollster::block_on(y.to_ndarray_async()?).map(drop),
        // A download on another stream, of a copy that was made there.
        &|y| y.to_stream(other)?.to_vec().map(drop),
    ];
    for way in ways {
        assert_refused(way(x.index_select(0, &indices)?), &["out of range"]);
    }
    Ok(())
}
