//! Tests reductions, scans, sorts, norms, pooling and activation functions on awkward data: extreme scales, a large
//! mean, constants, NaN and infinities.
//!
//! Each element of a result, at index `at`, is compared with a formula in `f64`. An element passes if it lies between
//! the expected value less and plus its error, each rounded to the element type. So even `Expected::exactly` allows
//! that one rounding. An expected NaN or infinity must be matched.
//!
//! Errors are counted in *roundings*. One is a relative error of the machine epsilon of `f32`, or of `f64` for an `f64`
//! result. `within_roundings(value, n, size)` allows n roundings of a number as large as `size`.

use redroc_tests::samples::Expected;

use crate::rig::sweep::*;
use crate::*;

// Each function becomes a quick test of the first type at two lengths, and an ignored test of every type at more
// lengths.
sweep!(reductions: f32 f16 bf16 f64);
sweep!(scans_and_sorts: f32 f16 bf16 f64);
sweep!(softmaxes: f32 f16 bf16 f64);
sweep!(norms: f32 f16 bf16 f64);
sweep!(poolings: f32 f16 bf16 f64);
sweep!(functions: f32 bf16);

/// Runs an operation on a contiguous copy of `x`, and downloads its result, which has `shape`. The result starts as the
/// marker `UNWRITTEN`, so that a missed element shows.
pub fn run<T: HostElement, Out: HostElement>(
    rig: &Rig,
    x: &ArrayD<T>,
    shape: &[usize],
    operation: impl FnOnce(&Tensor, &mut TensorMut) -> redroc::Result<()>,
) -> ArrayD<Out> {
    let mut out = rig.dense(&ArrayD::from_elem(shape, Out::from_i64(UNWRITTEN)));
    operation(&rig.dense(x).tensor(), &mut out.tensor_mut()).unwrap();
    out.read()
}

/// Reduces three rows along axis 1, and then sums their columns along axis 0.
fn reductions<T: HostElement>(rig: &mut Rig, length: usize) {
    for (name, x) in rig.awkward::<T>(&[3, length]) {
        let rows = rows_of(&x);
        let reduced =
            |reduction| -> ArrayD<T> { run(rig, &x, &[3], |x, out| reduce(&rig.stream, reduction, x, &[1], out)) };
        // `sum_of` expects a sum in any order. For each term, it allows one rounding of the sum of the terms'
        // magnitudes.
        assert_each(("sum", &name), &reduced(Reduction::Sum), |at| sum_of::<T>(&rows[at[0]]));
        assert_each(("mean", &name), &reduced(Reduction::Mean), |at| {
            let sum = sum_of::<T>(&rows[at[0]]);
            Expected { value: sum.value / length as f64, error: sum.error / length as f64 }
        });

        assert_each(("product", &name), &reduced(Reduction::Product), |at| {
            let product = rows[at[0]].iter().product();
            within_roundings::<T>(product, length as f64, product)
        });

        for (reduction, index_reduction, sign) in
            [(Reduction::Max, Reduction::ArgMax, 1.0), (Reduction::Min, Reduction::ArgMin, -1.0)]
        {
            // The first NaN, or else the first maximum (sign 1) or minimum (sign −1).
            let extreme_index = |at: &[usize]| first_extreme(&rows[at[0]], sign);
            assert_each((reduction, &name), &reduced(reduction), |at| {
                Expected::exactly(rows[at[0]][extreme_index(at)])
            });
            let indices: ArrayD<u32> = run(rig, &x, &[3], |x, out| reduce(&rig.stream, index_reduction, x, &[1], out));
            assert_each((index_reduction, &name), &indices, |at| Expected::exactly(extreme_index(at) as f64));
        }

        let columns = rows_of(&x.t().to_owned());
        let sums: ArrayD<T> = run(rig, &x, &[length], |x, out| reduce(&rig.stream, Reduction::Sum, x, &[0], out));
        assert_each(("sums of columns", &name), &sums, |at| sum_of::<T>(&columns[at[0]]));
    }
}

/// Scans and sorts two rows along axis 1.
fn scans_and_sorts<T: HostElement>(rig: &mut Rig, length: usize) {
    let shape = &[2, length];
    for (name, x) in rig.awkward::<T>(shape) {
        let rows = rows_of(&x);
        let prefix = |at: &[usize]| &rows[at[0]][..=at[1]];
        let scanned = |kind| -> ArrayD<T> { run(rig, &x, shape, |x, out| scan(&rig.stream, kind, x, 1, out)) };
        assert_each(("sums", &name), &scanned(Scan::Sum), |at| sum_of::<T>(prefix(at)));
        assert_each(("products", &name), &scanned(Scan::Product), |at| {
            let product = prefix(at).iter().product();
            within_roundings::<T>(product, length as f64, product)
        });
        for (kind, sign) in [(Scan::Max, 1.0), (Scan::Min, -1.0)] {
            assert_each((kind, &name), &scanned(kind), |at| {
                Expected::exactly(rows[at[0]][first_extreme(prefix(at), sign)])
            });
        }

        // The order is stable, with NaN last.
        let orders = Vec::from_iter(rows.iter().map(|row| argsort_of(row)));
        let sorted: ArrayD<T> = run(rig, &x, shape, |x, out| sort(&rig.stream, x, 1, SortOrder::Ascending, out));
        assert_each(("sort", &name), &sorted, |at| Expected::exactly(rows[at[0]][orders[at[0]][at[1]]]));
        let indices: ArrayD<u32> = run(rig, &x, shape, |x, out| argsort(&rig.stream, x, 1, SortOrder::Ascending, out));
        assert_each(("argsort", &name), &indices, |at| Expected::exactly(orders[at[0]][at[1]] as f64));

        // The three highest of each row, which are the last three in ascending order.
        let best: ArrayD<T> = run(rig, &x, &[2, 3], |x, out| {
            let mut indices = rig.dense(&ArrayD::<u32>::zeros(&[2, 3][..]));
            top_k(&rig.stream, x, 1, SortOrder::Descending, out, &mut indices.tensor_mut())
        });
        assert_each(("top_k", &name), &best, |at| Expected::exactly(rows[at[0]][orders[at[0]][length - 1 - at[1]]]));
    }
}

fn softmaxes<T: HostElement>(rig: &mut Rig, length: usize) {
    let shape = &[2, length];
    for (name, x) in rig.awkward::<T>(shape) {
        let logs = Vec::from_iter(rows_of(&x).iter().map(|row| log_softmax_of(row)));
        let log = |at: &[usize]| logs[at[0]][at[1]];
        let y: ArrayD<T> = run(rig, &x, shape, |x, out| softmax(&rig.stream, x, 1, out));
        // This expects `exp(log)` within 32 − 2·log roundings, and lets a 16-bit type flush a subnormal `f32` to 0.
        assert_each(("softmax", &name), &y, |at| probability::<T>(log(at)));

        let y: ArrayD<T> = run(rig, &x, shape, |x, out| log_softmax(&rig.stream, x, 1, out));
        // `log` is never positive, so this allows 32 roundings of 1 and two of the result. The 32 is a margin for the
        // row's sum and its logarithm, and the two are for the subtractions.
        assert_each(("log_softmax", &name), &y, |at| within_roundings::<T>(log(at), 2.0, 16.0 - log(at)));
    }
}

/// A sum in halves, whose error grows only with the logarithm of its length.
fn pairwise_sum(terms: impl Iterator<Item = f64>) -> f64 {
    let mut terms = Vec::from_iter(terms);
    while terms.len() > 1 {
        terms = terms.chunks(2).map(|pair| pair.iter().sum()).collect();
    }
    terms[0]
}

/// Returns `row / √(mean(row²) + epsilon)` and the divisor, with no square that could leave the range of `f64`.
fn divided_by_rms(row: &[f64], epsilon: f64) -> (Vec<f64>, f64) {
    // The largest finite magnitude scales the row. It is never zero or infinite, so dividing by it makes no new NaN.
    let unit = row.iter().filter(|x| x.is_finite()).fold(f64::MIN_POSITIVE, |most, x| x.abs().max(most));
    // `hypot` below is √(rms² + epsilon), computed without forming the square.
    let rms = unit * (pairwise_sum(row.iter().map(|x| (x / unit).powi(2))) / row.len() as f64).sqrt();
    let divisor = rms.hypot(epsilon.sqrt());
    (row.iter().map(|x| x / divisor).collect(), divisor)
}

/// Checks the RMS norm and the layer norm of each row of `x`, with no weight or bias.
fn check_norms<T: HostElement>(rig: &Rig, name: &str, x: &ArrayD<T>, epsilon: f64) {
    /// A thread adds up to 32 terms, and then come the merges and an inverse square root. The count is a margin of that
    /// order, and not a worst-case bound.
    const ROUNDINGS: f64 = 32.0;
    let rows = rows_of(x);
    let scaled = Vec::from_iter(rows.iter().map(|row| divided_by_rms(row, epsilon).0));
    let y: ArrayD<T> = run(rig, x, x.shape(), |x, out| rms_norm(&rig.stream, x, None, epsilon, out));
    assert_each(("rms_norm", name, epsilon), &y, |at| {
        within_roundings::<T>(scaled[at[0]][at[1]], ROUNDINGS, scaled[at[0]][at[1]])
    });

    let standardise = |row: &Vec<f64>| -> Vec<Expected> {
        // The mean is taken relative to the first element, so that a large mean costs the host no precision.
        let shift = pairwise_sum(row.iter().map(|x| (x - row[0]) / row.len() as f64));
        let deviations = Vec::from_iter(row.iter().map(|x| x - row[0] - shift));
        let (values, divisor) = divided_by_rms(&deviations, epsilon);
        let largest = values.iter().fold(0.0, |most, value| value.abs().max(most));
        // The mean is rounded once, as PyTorch's is. That of a constant row is exact.
        let mean_rounding = if largest == 0.0 { 0.0 } else { (row[0] + shift).abs() / divisor };
        // Subtracting the mean cancels, so each error scales with the row's largest result and not with its own.
        values.into_iter().map(|value| within_roundings::<T>(value, 1.0, ROUNDINGS * largest + mean_rounding)).collect()
    };
    let standard = Vec::from_iter(rows.iter().map(standardise));
    let y: ArrayD<T> = run(rig, x, x.shape(), |x, out| layer_norm(&rig.stream, x, None, None, epsilon, out));
    assert_each(("layer_norm", name, epsilon), &y, |at| standard[at[0]][at[1]]);
}

fn norms<T: HostElement>(rig: &mut Rig, length: usize) {
    for (name, x) in rig.awkward::<T>(&[2, length]) {
        // The usual epsilon, and none, which leaves nothing to hide squares that underflow.
        for epsilon in [1e-5, 0.0] {
            check_norms(rig, &name, &x, epsilon);
        }
    }
}

#[test]
fn a_constant_row_has_a_layer_norm_of_zero() {
    let rig = &Rig::new(42);
    // Constants so large that an error of one rounding in the mean would show in the result.
    for constant in [1000.1, 1.1e6, 3.3e37] {
        let x = ArrayD::<f32>::from_elem(&[1, 33][..], constant);
        let y: ArrayD<f32> = run(rig, &x, x.shape(), |x, out| layer_norm(&rig.stream, x, None, None, 1e-5, out));
        assert_each(constant, &y, |_| Expected::exactly(0.0));
    }
}

/// A thread holds 16 `f32`s, and a workgroup has 128 to 512 threads. So two rows of 1,000 share a workgroup, a row of
/// 2,048 has its own, and one of over 8,192 is cut into chunks of 4,096.
#[test]
fn long_rows_are_normalised_at_any_scale() {
    let rig = &mut Rig::new(43);
    for length in [1000, 2048, 8196] {
        norms::<f32>(rig, length);
    }
    // No chunk's sum of squares overflows, but the row's does.
    // Each square is 2¹¹⁵. A chunk of 4,096 sums to 2¹²⁷ and the row to 2¹²⁹, while `f32` ends at 2¹²⁸.
    let x = rig.ordinary::<f32>(&[1, 16_384]).mapv(|x| x.signum() * 2f32.powf(57.5));
    check_norms(rig, "a sum that overflows last", &x, 1e-5);
}

#[test]
#[ignore = "slow: every type"]
fn whole_sweep_of_long_rows() {
    let rig = &mut Rig::new(44);
    // The second length is just over 16,384, the longest row that any of these three holds in one workgroup.
    for length in [1000, 16_392] {
        norms::<half::bf16>(rig, length);
        norms::<f64>(rig, length);
        softmaxes::<f32>(rig, length);
    }
}

/// Pools two rows with a window of 2 × 3, padded so that there is one output for each column.
fn poolings<T: HostElement>(rig: &mut Rig, length: usize) {
    let window = Window::new([2, 3]).padding([0, 1]);
    let shape = &[1, 1, 1, length];
    for (name, x) in rig.awkward::<T>(&[1, 1, 2, length]) {
        let covered = |at: &[usize]| {
            // The window covers the output's own column and one on each side, where those exist.
            let columns = at[3].saturating_sub(1)..length.min(at[3] + 2);
            Vec::from_iter(x.slice(ndarray::s![0, 0, .., columns]).iter().map(|x| x.f64()))
        };
        let y: ArrayD<T> = run(rig, &x, shape, |x, out| max_pool(&rig.stream, x, window, out));
        assert_each(("max_pool", &name), &y, |at| Expected::exactly(covered(at)[first_extreme(&covered(at), 1.0)]));

        let y: ArrayD<T> = run(rig, &x, shape, |x, out| avg_pool(&rig.stream, x, window, out));
        // Padding counts as zeros, so the divisor is always the window's 6 elements.
        assert_each(("avg_pool", &name), &y, |at| sum_of::<T>(&Vec::from_iter(covered(at).iter().map(|x| x / 6.0))));
    }
}

/// The activation functions. GELU's reference is its `tanh` form rewritten as a sigmoid, which does not cancel.
fn functions<T: HostElement>(rig: &mut Rig, length: usize) {
    type Function = fn(f64) -> f64;
    fn sigmoid(x: f64) -> f64 {
        1.0 / (1.0 + (-x).exp())
    }
    let input = || Expr::input(0);
    let cases: [(Expr, Function); 5] = [
        (input().relu(), |x| x.clamp(0.0, f64::INFINITY)),
        (input().tanh(), f64::tanh),
        (input().sigmoid(), sigmoid),
        (input().silu(), |x| x * sigmoid(x)),
        (input().gelu(), |x| x * sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3)))),
    ];

    for (name, x) in rig.awkward::<T>(&[length]) {
        for (expression, function) in &cases {
            let y: ArrayD<T> = run(rig, &x, &[length], |x, out| map(&rig.stream, expression, &[x], out));
            assert_each((expression, &name), &y, |at| {
                let value = function(x[at].f64());
                // 16 is a margin, not a derived bound. It must cover the GPU's exponential and the arithmetic around
                // it.
                within_roundings::<T>(value, 16.0, value)
            });
        }
    }
}
