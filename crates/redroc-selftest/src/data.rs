//! Makes the inputs of the self-test's checks, moves them to the GPU and back, and compares results.
//!
//! The host holds every number as an `f64`, whatever its type on the GPU, so that one reference serves all types.

use anyhow::{Result, bail, ensure};
use half::{bf16, f16};
use redroc::hip::{DevicePtr, HipSlice};

use super::Stream;

/// A type of element on the GPU.
pub trait Number: redroc_ops::Element {
    /// The gap between 1 and the next number.
    const EPSILON: f64;
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($type:ty: $epsilon:expr, $from_f64:expr;)*) => {$(
        impl Number for $type {
            const EPSILON: f64 = $epsilon;
            fn from_f64(value: f64) -> Self {
                $from_f64(value)
            }
            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

numbers! {
    f64: f64::EPSILON, std::convert::identity;
    f32: f32::EPSILON as f64, |value| value as f32;
    f16: f16::EPSILON.to_f64_const(), f16::from_f64;
    bf16: bf16::EPSILON.to_f64_const(), bf16::from_f64;
    u32: 1.0, |value| value as u32;
}

/// Bits that look random, and depend only on the arguments. This is the output function of SplitMix64.
pub fn random_bits(seed: u64, index: usize) -> u64 {
    let mut bits = ((seed << 40) + index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Whole numbers from `-limit` to `limit`. Small ones make sums exact in any order, so that no tolerance is needed.
pub fn integers(seed: u64, len: usize, limit: u64) -> Vec<f64> {
    (0..len).map(|index| (random_bits(seed, index) % (2 * limit + 1)) as f64 - limit as f64).collect()
}

/// Multiples of 1/64 from −2 to 2, which even `bf16` holds exactly.
pub fn fractions(seed: u64, len: usize) -> Vec<f64> {
    integers(seed, len, 128).iter().map(|value| value / 64.0).collect()
}

pub fn upload<T: Number>(stream: &Stream, values: &[f64]) -> Result<HipSlice<T>> {
    let converted: Vec<T> = values.iter().map(|&value| T::from_f64(value)).collect();
    Ok(stream.clone_htod(&converted)?)
}

pub fn download<T: Number>(stream: &Stream, buffer: &impl DevicePtr<T>) -> Result<Vec<f64>> {
    Ok(stream.clone_dtoh(buffer)?.into_iter().map(T::to_f64).collect())
}

pub fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

/// The row-major product `a·bᵀ`, where the rows of both have `depth` elements.
pub fn times_transposed(a: &[f64], b: &[f64], depth: usize) -> Vec<f64> {
    let mut product = Vec::new();
    for row in a.chunks(depth) {
        product.extend(b.chunks(depth).map(|column| dot(row, column)));
    }
    product
}

/// The transpose of a row-major matrix whose rows have `columns` elements.
pub fn transposed(matrix: &[f64], columns: usize) -> Vec<f64> {
    let rows = matrix.len() / columns;
    (0..matrix.len()).map(|index| matrix[index % rows * columns + index / rows]).collect()
}

pub fn expect_equal(what: &str, found: &[f64], expected: &[f64]) -> Result<()> {
    expect_close(what, found, expected, 0.0)
}

/// Fails unless every error is within `tolerance` times the largest expected magnitude. A NaN is never close.
pub fn expect_close(what: &str, found: &[f64], expected: &[f64], tolerance: f64) -> Result<()> {
    ensure!(found.len() == expected.len(), "{what}: there are {} values, not {}", found.len(), expected.len());
    let limit = tolerance * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let is_close = |index: usize| (found[index] - expected[index]).abs() <= limit;
    let mut wrong = (0..found.len()).filter(|&index| !is_close(index));
    let Some(first) = wrong.next() else { return Ok(()) };
    bail!(
        "{what}: {} of {} values are wrong; the first, at index {first}, is {} and should be {}",
        wrong.count() + 1,
        found.len(),
        found[first],
        expected[first]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comparison_refuses_a_nan_a_short_result_and_an_error_beyond_its_tolerance() {
        let compare = |found: &[f64]| expect_close("x", found, &[1.0, -10.0], 0.01).map_err(|error| error.to_string());
        assert_eq!(compare(&[1.05, -10.05]), Ok(()));
        assert!(compare(&[1.0, -10.2]).unwrap_err().contains("at index 1, is -10.2 and should be -10"));
        assert!(compare(&[f64::NAN, f64::INFINITY]).unwrap_err().contains("2 of 2 values"));
        assert!(compare(&[1.0]).is_err());
    }
}
