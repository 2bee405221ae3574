//! What the sweeps share: awkward tensors, and bounds on their results.
//!
//! Each element is compared with a formula in `f64`, whose NaNs and infinities are NumPy's and PyTorch's. Its
//! error is bounded by a number of roundings of the terms that it is made from.

use ndarray::{ArrayD, Dimension};
use redroc_ops::DType;
use redroc_tests::awkward::Format;
use redroc_tests::samples::{Expected, samples};

use super::{Host, Rig};

fn format<T: Host>() -> Format {
    match T::DTYPE {
        DType::F16 => Format::F16,
        DType::BF16 => Format::BF16,
        DType::F32 => Format::F32,
        _ => Format::F64,
    }
}

impl Rig {
    /// Awkward tensors of one shape, each with its name.
    pub fn awkward<T: Host>(&mut self, shape: &[usize]) -> Vec<(String, ArrayD<T>)> {
        let ordinary = Vec::from_iter(self.tame::<f64>(shape) / 2.0);
        let tensor = |values| ArrayD::from_shape_vec(shape, values).unwrap().mapv(T::from_f64);
        samples(format::<T>(), &ordinary).into_iter().map(|sample| (sample.name, tensor(sample.values))).collect()
    }
}

/// A result for `T` that is computed in `f32` or `f64`, with this many roundings of terms whose sizes add up to `size`.
pub fn within<T: Host>(value: f64, roundings: f64, size: f64) -> Expected {
    let computed = if T::DTYPE == DType::F64 { Format::F64 } else { Format::F32 };
    // A subnormal intermediate has an absolute error.
    let smallest = 2f64.powi(computed.min_exponent);
    Expected { value, error: roundings * computed.epsilon * (size.abs() + smallest) }
}

/// A sum in any order. Each term brings half a rounding, and the host's own sum may bring as much.
pub fn sum_of<T: Host>(terms: &[f64]) -> Expected {
    within::<T>(terms.iter().sum(), terms.len() as f64, terms.iter().map(|term| term.abs()).sum())
}

/// The place of the first NaN, or else of the first highest value times `sign`.
pub fn first_extreme(values: &[f64], sign: f64) -> usize {
    let better = |best: usize, place: usize| if sign * values[place] > sign * values[best] { place } else { best };
    values.iter().position(|value| value.is_nan()).unwrap_or((0..values.len()).fold(0, better))
}

pub fn log_softmax_of(row: &[f64]) -> Vec<f64> {
    let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log_total = row.iter().map(|x| (x - largest).exp()).sum::<f64>().ln();
    row.iter().map(|x| x - largest - log_total).collect()
}

/// The probability with this logarithm. An exponential turns its argument's absolute error into a relative one.
pub fn probability<T: Host>(log: f64) -> Expected {
    let expected = within::<T>(log.exp(), 32.0 - 2.0 * log, log.exp());
    // The rough exponential of the 16-bit types may flush a subnormal result.
    let flushed = if size_of::<T>() == 2 { f32::MIN_POSITIVE.into() } else { 0.0 };
    Expected { error: expected.error.max(flushed), ..expected }
}

/// The places of a row in a stable ascending order, with NaN as the highest.
pub fn sorted_places(row: &[f64]) -> Vec<usize> {
    let mut places = Vec::from_iter(0..row.len());
    places.sort_by(|&a, &b| row[a].partial_cmp(&row[b]).unwrap_or(row[a].is_nan().cmp(&row[b].is_nan())));
    places
}

/// The rows of a matrix.
pub fn rows_of<T: Host>(matrix: &ArrayD<T>) -> Vec<Vec<f64>> {
    matrix.outer_iter().map(|row| row.iter().map(|x| x.f64()).collect()).collect()
}

#[track_caller]
pub fn expect<T: Host>(what: impl std::fmt::Debug, actual: &ArrayD<T>, expected: impl Fn(&[usize]) -> Expected) {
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
                let rig = &mut $crate::rig::Rig::new(40);
                [33, 64].into_iter().for_each(|length| super::$function::<$quick>(rig, length));
            }

            #[test]
            #[ignore = "slow: every length and type"]
            fn whole_sweep() {
                let rig = &mut $crate::rig::Rig::new(41);
                for length in redroc_tests::awkward::ORDERS {
                    super::$function::<$quick>(rig, length);
                    $(super::$function::<$slow>(rig, length);)*
                }
            }
        }
    };
}
