//! Lists of [awkward](crate::awkward) values, and the comparison of a result with its expected value.
//!
//! A *sweep* is a test that runs one routine on each of the [`samples`]. It computes every result on the host too, as
//! an [`Expected`] with a bound on the error.

use crate::awkward::{Format, NOT_FINITE};

/// An input of a sweep.
#[derive(Clone, Debug)]
pub struct Sample {
    /// What is awkward about it, for a failure's message.
    pub name: String,
    /// The caller rounds these to its element type.
    pub values: Vec<f64>,
}

/// Awkward variations on `ordinary`, which holds random values of about 1.
pub fn samples(format: Format, ordinary: &[f64]) -> Vec<Sample> {
    let mut samples: Vec<Sample> = Vec::new();
    // Adds a sample whose elements `change` makes from the index and value of each ordinary one.
    let mut add = |name: String, change: &dyn Fn(usize, f64) -> f64| {
        let values = ordinary.iter().enumerate().map(|(index, &value)| change(index, value)).collect();
        samples.push(Sample { name, values });
    };

    // Five powers of two, from near the bottom of the float type's range to near its top.
    let scales = format.scales();
    for scale in scales {
        add(format!("scale {scale:e}"), &|_, value| value * scale);
    }
    // The mean is so large that the values keep only a third of their bits.
    add("a large mean".into(), &|_, value| value + format.large_mean());
    // The second largest scale is finite, but its square is not.
    let square_overflows = scales[3];
    add("an outlier".into(), &|index, value| if index == 0 { square_overflows } else { value });
    // The last two constants are arbitrary but use every bit, so their sums round and a mean may miss them.
    for constant in [0.0, 1000.1, -1.1 * square_overflows] {
        add(format!("all {constant:e}"), &|_, _| constant);
    }

    // One NaN or infinity, as the first element or well inside.
    for not_finite in NOT_FINITE {
        for place in [0, ordinary.len() * 2 / 3] {
            add(format!("{not_finite} at {place}"), &|index, value| if index == place { not_finite } else { value });
        }
    }
    add("all -inf".into(), &|_, _| f64::NEG_INFINITY);
    add("-inf in the first half".into(), &|index, value| {
        if index < ordinary.len() / 2 { f64::NEG_INFINITY } else { value }
    });
    samples
}

/// An exact result, and how far a computed one may be from it before it is rounded to its type.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    /// The result, which may be NaN or infinite.
    pub value: f64,
    /// The absolute error allowed to a finite result.
    pub error: f64,
}

impl Expected {
    /// A result that must be right but for its last rounding.
    pub fn exactly(value: f64) -> Self {
        Self { value, error: 0.0 }
    }

    /// Whether `actual` is what `round` makes of a value within the error. So a result that is too large
    /// or too small for its type must overflow or underflow, and only NaN matches NaN.
    pub fn admits(self, actual: f64, round: impl Fn(f64) -> f64) -> bool {
        if !self.value.is_finite() {
            return actual == self.value || (actual.is_nan() && self.value.is_nan());
        }
        // An error that came out as NaN or infinite allows nothing.
        let error = if self.error.is_finite() { self.error } else { 0.0 };
        (round(self.value - error)..=round(self.value + error)).contains(&actual)
    }
}
