//! Tests the methods of GPU arrays on awkward data: extreme scales, a large mean, constants, NaN and infinities.
//!
//! Each element of a result, at index `at`, is compared with a formula in `f64`, within a bound from
//! [`crate::rig::sweep`]. An element passes if it lies between the expected value less and plus its error, each rounded
//! to the element type. So even `Expected::exactly` allows that one rounding. An expected NaN or infinity must be
//! matched.

use redroc_tests::samples::Expected;

use crate::rig::sweep::*;
use crate::*;

// `methods` becomes a quick test of the first type at two lengths, and an ignored test of every type at more lengths.
sweep!(methods: f32 f64);

/// Checks a few methods of each family on two rows of `length` elements.
fn methods<T: HostElement + Float>(rig: &mut Rig, length: usize) {
    let download = |array: Result<Array<T>>| array.unwrap().to_ndarray().unwrap();
    // The right operand of the matrix product at the end.
    let other = rig.ordinary::<T>(&[length, 2]);
    let columns = rows_of(&other.t().to_owned());
    let other = Array::from_ndarray(&rig.stream, &other).unwrap();

    for (name, values) in rig.awkward::<T>(&[2, length]) {
        let x = Array::from_ndarray(&rig.stream, &values).unwrap();
        let rows = rows_of(&values);
        let all = rows.concat();

        // `sum_of` expects the sum of some terms in any order. For each term it allows an error of the compute type's
        // epsilon (that of `f32`, or `f64` for an `f64` result) times the sum of the terms' magnitudes.
        assert_each(("sum", &name), &download(x.sum_axis(1)), |at| sum_of::<T>(&rows[at[0]]));
        // A mean is checked as the sum of the elements, each divided by their number.
        let shares = Vec::from_iter(all.iter().map(|x| x / all.len() as f64));
        assert_each(("mean", &name), &download(x.mean_axes([0, 1])), |_| sum_of::<T>(&shares));
        // `first_extreme` finds the first NaN, or else the first maximum (for 1.0) or minimum (for -1.0).
        assert_each(("max", &name), &download(x.max_axes([0, 1])), |_| {
            Expected::exactly(all[first_extreme(&all, 1.0)])
        });
        assert_eq!(x.argmin().unwrap(), first_extreme(&all, -1.0), "{name}");

        assert_each(("cumsum", &name), &download(x.cumsum(1)), |at| sum_of::<T>(&rows[at[0]][..=at[1]]));
        assert_each(("maximum", &name), &download(x.maximum(T::from_f64(0.0))), |at| {
            Expected::exactly(values[at].f64().clamp(0.0, f64::INFINITY))
        });

        let logs = Vec::from_iter(rows.iter().map(|row| log_softmax_of(row)));
        // `probability(log)` expects `exp(log)` within a relative error of 32 − 2·log epsilons. The 32 is a margin for
        // `exp`, the row's sum and the division, and the rest is for the error in `exp`'s argument.
        assert_each(("softmax", &name), &download(x.softmax(1)), |at| probability::<T>(logs[at[0]][at[1]]));

        // The order is stable, with NaN highest.
        let orders = Vec::from_iter(rows.iter().map(|row| argsort_of(row)));
        assert_each(("sorted", &name), &download(x.sorted(1, SortOrder::Ascending)), |at| {
            Expected::exactly(rows[at[0]][orders[at[0]][at[1]]])
        });

        assert_each(("matmul", &name), &download(x.matmul(&other)), |at| {
            sum_of::<T>(&Vec::from_iter(rows[at[0]].iter().zip(&columns[at[1]]).map(|(x, w)| x * w)))
        });
    }
}
