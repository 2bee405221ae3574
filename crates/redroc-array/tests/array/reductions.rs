//! Tests the reductions, cumulative forms, softmax and sorting of GPU arrays against `ndarray`'s folds and the standard
//! library's sort.
//!
//! `a` is on the host, and `x` is its copy on the GPU, to which `rig.pair` and `rig.array` give random strides. Seeds,
//! sizes and numbers of rounds are arbitrary unless a comment explains them.
//!
//! A *line* is the elements whose indices differ only along the operation's axis, such as a row of a matrix.

use crate::*;

#[test]
fn sums_cover_any_axes() -> Result<()> {
    let mut rig = Rig::new(1);
    for _ in 0..25 {
        // A shape of 0 to 4 axes.
        let shape = rig.any_shape(0);
        let (a, x) = rig.pair::<i32>(&shape);
        let mut axes = rig.axis_order(shape.len());
        axes.truncate(rig.rng.random_range(0..=shape.len()));

        let sum = |a: ArrayD<i32>, axis| a.fold_axis(Axis(axis), 0i32, |sum, x| sum.wrapping_add(*x));
        // From the last axis down, so that removing one does not renumber the others.
        let wanted = (0..shape.len()).rev().filter(|axis| axes.contains(axis)).fold(a.clone(), sum);
        assert_same(&x.sum_axes(&axes)?, &wanted);
        assert_eq!(x.sum()?, a.fold(0i32, |sum, x| sum.wrapping_add(*x)));
    }
    Ok(())
}

#[test]
fn each_reduction_computes_its_function() -> Result<()> {
    let mut rig = Rig::new(2);
    let a = rig.ordinary::<f64>(&[3, 5, 6]);
    let x = Array::from_ndarray(&rig.stream, &a)?;
    // The index and value of the first minimum. A maximum is the minimum of the negated values.
    let first_minimum =
        |values: &mut dyn Iterator<Item = f64>| values.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    let lowest = first_minimum(&mut a.iter().copied());
    let highest = first_minimum(&mut a.iter().map(|x| -x));
    assert_eq!(((x.argmin()?, x.min()?), (x.argmax()?, -x.max()?)), (lowest, highest));
    // Here and below, 1e-14 and 1e-13 are about 45 and 450 times `f64::EPSILON`. They are margins for combining up to
    // 100 elements in another order, and for the GPU's own `exp` and `ln`. `assert_near` scales them by `1 + |wanted|`.
    assert!((x.mean()? - a.mean().unwrap()).abs() < 1e-14 && (x.product()? / a.product() - 1.0).abs() < 1e-13);

    // For each line along the last axis, the index and value of the minimum of `sign` times its elements.
    let minima = |sign: f64| a.map_axis(Axis(2), |line| first_minimum(&mut line.iter().map(|x| sign * x)));
    assert_same(&x.min_axis(2)?, &minima(1.0).mapv(|line| line.1));
    assert_same(&x.max_axis(2)?, &minima(-1.0).mapv(|line| -line.1));
    assert_same(&x.argmin_axis(2)?, &minima(1.0).mapv(|line| line.0 as i64));
    assert_same(&x.argmax_axis(2)?, &minima(-1.0).mapv(|line| line.0 as i64));
    assert_near(&x.mean_axis(2)?, &a.mean_axis(Axis(2)).unwrap(), 1e-14);
    assert_near(&x.product_axis(2)?, &a.product_axis(Axis(2)), 1e-14);
    Ok(())
}

#[test]
fn lines_accumulate_normalise_and_sort() -> Result<()> {
    let mut rig = Rig::new(3);
    for _ in 0..8 {
        let ndim = rig.rng.random_range(1..4);
        // A shape of at most 100 elements.
        let shape = rig.shape(ndim, 100);
        let axis = rig.rng.random_range(0..ndim);
        let a = rig.ordinary::<f64>(&shape);
        let x = rig.array(&a);

        let results = [x.cumsum(axis)?, x.cumprod(axis)?, x.cummin(axis)?, x.cummax(axis)?];
        for (got, merge) in results.iter().zip([|a, b| a + b, |a, b| a * b, f64::min, f64::max]) {
            let mut wanted = a.clone();
            wanted.accumulate_axis_inplace(Axis(axis), |&before, x| *x = merge(before, *x));
            assert_near(got, &wanted, 1e-13);
        }

        let wanted = a.exp() / a.exp().sum_axis(Axis(axis)).insert_axis(Axis(axis));
        assert_near(&x.softmax(axis)?, &wanted, 1e-14);
        assert_near(&x.log_softmax(axis)?, &wanted.ln(), 1e-14);

        let mut wanted = a.clone();
        for mut line in wanted.lanes_mut(Axis(axis)) {
            let mut sorted = line.to_vec();
            sorted.sort_by(f64::total_cmp);
            line.assign(&ndarray::arr1(&sorted));
        }
        assert_same(&x.sorted(axis, SortOrder::Ascending)?, &wanted);
        // From here on `wanted` is in descending order. Gathering by the sort's indices must give the sorted values.
        wanted.invert_axis(Axis(axis));
        assert_same(&x.gather(axis, &x.argsort(axis, SortOrder::Descending)?)?, &wanted);

        let k = rig.rng.random_range(0..=shape[axis]);
        let (best, places) = x.top_k(axis, k, SortOrder::Descending)?;
        assert_same(&best, &wanted.slice_axis(Axis(axis), (..k).into()));
        assert_same(&x.gather(axis, &places)?, &wanted.slice_axis(Axis(axis), (..k).into()));
    }
    Ok(())
}

#[test]
fn missing_axes_and_elements_are_refused() -> Result<()> {
    let x = Array::<f64>::zeros(&Rig::new(0).stream, [2, 0])?;
    for refusal in [x.sum_axis(2), x.cumsum(2), x.softmax(2), x.sorted(2, SortOrder::Ascending)] {
        assert_refused(refusal, &["[2, 0]", "no axis 2"]);
    }
    assert_refused(x.max_axes([0, 0]), &["twice"]);
    assert_refused(x.argmax(), &["[2, 0]", "empty"]);
    assert_refused(x.top_k(0, usize::MAX, SortOrder::Descending), &["[2, 0]", "fewer than"]);
    // The mean of no elements is 0 / 0, and is not refused.
    assert!(x.mean()?.is_nan());
    Ok(())
}
