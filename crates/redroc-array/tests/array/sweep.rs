//! These tests are of `redroc-array`, which has N-dimensional arrays on the GPU in the manner of `ndarray`.
//!
//! Arrays of awkward data: extreme scales, a large mean, constants, NaN and infinities.
//!
//! Each element of a result, at index `at`, is compared with a formula in `f64`, within a bound from
//! [`crate::rig::sweep`].
//!
//! `Rig` holds a stream and a seeded generator. Its `awkward` gives one named tensor for each kind of hard data, and
//! `ordinary` one of small finite values. `sum_of` bounds a sum of terms in any order, and `probability` a softmax's
//! result, given its logarithm. `first_extreme` finds the first NaN, or else the first maximum (sign 1) or minimum
//! (sign −1). `sweep!` makes tests of a function that takes a length: a quick one for the first type at 33 and 64, and
//! an ignored one for every type at lengths around 32, 64 and 128. `rows_of` gives a matrix's rows as `f64`s.
//! `log_softmax_of` and `argsort_of` (stable, with NaN highest) work on one such row.
//!
//! `assert_each` checks each element against the `Expected` (a value and an error) that a closure gives for its index.
//! An element passes if it lies between `value − error` and `value + error`, each rounded to the element type. So even
//! `Expected::exactly` allows that one rounding, and a value beyond the type's range must overflow. An expected NaN
//! needs a NaN, and an infinity the same infinity. The roundings that an error counts are those of `f32`, or of `f64`
//! for an `f64` result. `sum_of` allows one for each term, of the sum of the terms' magnitudes. `probability(log)`
//! expects `exp(log)` within 32 − 2·log roundings, and lets a 16-bit type flush a subnormal `f32` to 0. One *rounding*
//! is a relative error of `f32::EPSILON`, or of `f64::EPSILON` for an `f64` result. An absolute error in `exp`'s
//! argument becomes a relative error in its result, hence the term that grows with −log. The 32 must cover `exp`
//! itself, the row's sum and the division.

use redroc_tests::samples::Expected;

use crate::rig::sweep::*;
use crate::*;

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

        assert_each(("sum", &name), &download(x.sum_axis(1)), |at| sum_of::<T>(&rows[at[0]]));
        // A mean is checked as the sum of the elements, each divided by their number.
        let shares = Vec::from_iter(all.iter().map(|x| x / all.len() as f64));
        assert_each(("mean", &name), &download(x.mean_axes([0, 1])), |_| sum_of::<T>(&shares));
        assert_each(("max", &name), &download(x.max_axes([0, 1])), |_| {
            Expected::exactly(all[first_extreme(&all, 1.0)])
        });
        assert_eq!(x.argmin().unwrap(), first_extreme(&all, -1.0), "{name}");

        assert_each(("cumsum", &name), &download(x.cumsum(1)), |at| sum_of::<T>(&rows[at[0]][..=at[1]]));
        assert_each(("maximum", &name), &download(x.maximum(T::from_f64(0.0))), |at| {
            Expected::exactly(values[at].f64().clamp(0.0, f64::INFINITY))
        });

        let logs = Vec::from_iter(rows.iter().map(|row| log_softmax_of(row)));
        assert_each(("softmax", &name), &download(x.softmax(1)), |at| probability::<T>(logs[at[0]][at[1]]));

        let orders = Vec::from_iter(rows.iter().map(|row| argsort_of(row)));
        assert_each(("sorted", &name), &download(x.sorted(1, SortOrder::Ascending)), |at| {
            Expected::exactly(rows[at[0]][orders[at[0]][at[1]]])
        });

        assert_each(("matmul", &name), &download(x.matmul(&other)), |at| {
            sum_of::<T>(&Vec::from_iter(rows[at[0]].iter().zip(&columns[at[1]]).map(|(x, w)| x * w)))
        });
    }
}
