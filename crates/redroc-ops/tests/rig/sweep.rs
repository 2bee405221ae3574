//! Awkward input tensors, and bounds on the errors of results, for the numerical tests that are called sweeps.
//!
//! A sweep runs an operation on each of the awkward samples of `redroc_tests::samples`: extreme scales, a large mean,
//! constants, NaN and infinities.
//!
//! Each element is compared with a formula in `f64`, whose NaNs and infinities are NumPy's and PyTorch's. Its error is
//! bounded by a number of roundings of the terms that it is made from. A *rounding* is the unit of these bounds: the
//! machine epsilon of the type that the kernel computes in (2⁻²³ for `f32`, 2⁻⁵² for `f64`), times the terms'
//! magnitude. One correctly rounded operation is off by at most half of that unit.

use ndarray::{ArrayD, Dimension};
use redroc_ops::DType;
use redroc_tests::awkward::Format;
use redroc_tests::samples::{Expected, samples};

use super::{HostElement, Rig};

/// The range and precision of the float type `T`.
fn float_format<T: HostElement>() -> Format {
    match T::DTYPE {
        DType::F16 => Format::F16,
        DType::BF16 => Format::BF16,
        DType::F32 => Format::F32,
        _ => Format::F64,
    }
}

impl Rig {
    /// Awkward tensors of one shape, each with its name.
    pub fn awkward<T: HostElement>(&mut self, shape: &[usize]) -> Vec<(String, ArrayD<T>)> {
        // `samples` derives its tensors from values of about 1, and `ordinary` draws them within ±4.
        let ordinary = Vec::from_iter(self.ordinary::<f64>(shape) / 2.0);
        let tensor = |values| ArrayD::from_shape_vec(shape, values).unwrap().mapv(T::from_f64);
        samples(float_format::<T>(), &ordinary).into_iter().map(|sample| (sample.name, tensor(sample.values))).collect()
    }
}

/// Expects `value` of a result of type `T`, to within `roundings` roundings of terms whose magnitudes add up to `size`.
/// Kernels compute `f64` results in `f64`, and all others in `f32`.
pub fn within_roundings<T: HostElement>(value: f64, roundings: f64, size: f64) -> Expected {
    let computed = if T::DTYPE == DType::F64 { Format::F64 } else { Format::F32 };
    // A subnormal intermediate has an absolute error.
    let smallest = 2f64.powi(computed.min_exponent);
    Expected { value, error: roundings * computed.epsilon * (size.abs() + smallest) }
}

/// Expects the sum of `terms`, in any order. Each addition on the GPU is off by up to half a rounding, and so is each
/// addition on the host. The bound is therefore one rounding for each term.
pub fn sum_of<T: HostElement>(terms: &[f64]) -> Expected {
    within_roundings::<T>(terms.iter().sum(), terms.len() as f64, terms.iter().map(|term| term.abs()).sum())
}

/// The index of the first NaN, or else of the first maximum (`sign` is 1) or minimum (`sign` is −1).
pub fn first_extreme(values: &[f64], sign: f64) -> usize {
    let better = |best: usize, index: usize| if sign * values[index] > sign * values[best] { index } else { best };
    values.iter().position(|value| value.is_nan()).unwrap_or((0..values.len()).fold(0, better))
}

/// The logarithm of the softmax of a row, shifted by the row's maximum so that no exponential overflows.
pub fn log_softmax_of(row: &[f64]) -> Vec<f64> {
    let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log_total = row.iter().map(|x| (x - largest).exp()).sum::<f64>().ln();
    row.iter().map(|x| x - largest - log_total).collect()
}

/// Expects the probability whose logarithm is `log`. An exponential turns its argument's absolute error into a relative
/// one, so the bound grows with `-log`.
pub fn probability<T: HostElement>(log: f64) -> Expected {
    // `log` is never positive, so the count is 32 + 2·|log|. The second term allows the exponential's argument, whose
    // size is at most |log|, an error of two roundings. The 32 is a margin, not a derived bound: it must cover the
    // row's sum, the exponential itself and the division.
    let expected = within_roundings::<T>(log.exp(), 32.0 - 2.0 * log, log.exp());
    // For 16-bit types the kernel uses a faster, less exact exponential, which may flush a subnormal result to 0.
    let flushed = if size_of::<T>() == 2 { f32::MIN_POSITIVE.into() } else { 0.0 };
    Expected { error: expected.error.max(flushed), ..expected }
}

/// The indices of a row in a stable ascending order, with NaN as the highest.
pub fn argsort_of(row: &[f64]) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..row.len());
    indices.sort_by(|&a, &b| row[a].partial_cmp(&row[b]).unwrap_or(row[a].is_nan().cmp(&row[b].is_nan())));
    indices
}

/// The rows of a matrix.
pub fn rows_of<T: HostElement>(matrix: &ArrayD<T>) -> Vec<Vec<f64>> {
    matrix.outer_iter().map(|row| row.iter().map(|x| x.f64()).collect()).collect()
}

/// Checks every element of `actual` against what `expected` gives for its index. An element passes if it lies between
/// `value − error` and `value + error`, each rounded to the element type. So even `Expected::exactly` allows that one
/// rounding, and a value beyond the type's range must overflow. An expected NaN needs a NaN, and an infinity the same
/// infinity.
#[track_caller]
pub fn assert_each<T: HostElement>(
    what: impl std::fmt::Debug,
    actual: &ArrayD<T>,
    expected: impl Fn(&[usize]) -> Expected,
) {
    for (index, value) in actual.indexed_iter() {
        let expected = expected(index.slice());
        assert!(
            expected.admits(value.f64(), |x| T::from_f64(x).f64()),
            "{what:?}: {:?} of {:?} {} is {:e}, not {:e} ± {:e}",
            index.slice(),
            actual.shape(),
            T::DTYPE,
            value.f64(),
            expected.value,
            expected.error
        );
    }
}

/// Makes tests of a generic function that takes a length: in the quick tier for the first type and two lengths,
/// and in the full tier for every type and length.
#[macro_export]
macro_rules! sweep {
    ($function:ident: $quick:ident $($slow:ident)*) => {
        mod $function {
            #[allow(unused_imports)]
            use half::{bf16, f16};

            #[test]
            fn $quick() {
                // 40 is the random generator's seed, and is arbitrary.
                let rig = &mut $crate::rig::Rig::new(40);
                // One length that leaves a remainder after 16-byte accesses and 32-lane groups, and one that does not.
                for length in [33, 64] {
                    super::$function::<$quick>(rig, length);
                }
            }

            #[test]
            #[ignore = "slow: every length and type"]
            fn whole_sweep() {
                // 41 is another arbitrary seed.
                let rig = &mut $crate::rig::Rig::new(41);
                // Lengths around 32, 64 and 128.
                for length in redroc_tests::awkward::ORDERS {
                    super::$function::<$quick>(rig, length);
                    $(super::$function::<$slow>(rig, length);)*
                }
            }
        }
    };
}
