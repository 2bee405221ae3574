//! Inputs for the tests of the GPU maths libraries. They have what real data has and tidy test data lacks: extreme
//! scales, a large mean, values that are not finite, and sizes on both sides of the libraries' block sizes.
//!
//! A *sweep* is a test that runs a library's routines on such inputs. Every library's sweep takes them from here, so
//! that they all cover the same ground.

/// Orders (sides of square matrices) and lengths on both sides of 32, 64 and 128, where kernels switch to blocked
/// algorithms.
pub const ORDERS: [usize; 9] = [31, 32, 33, 63, 64, 66, 127, 128, 130];

/// The values that a routine must pass on or refuse, and never turn into a plausible number.
pub const NOT_FINITE: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

/// The range and precision of a floating-point type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    /// The smallest normal number is two to this power.
    pub min_exponent: i32,
    /// The largest finite number is just under twice two to this power.
    pub max_exponent: i32,
    /// The distance from 1 to the next larger number.
    pub epsilon: f64,
}

impl Format {
    /// IEEE half precision.
    pub const F16: Self = Self { min_exponent: -14, max_exponent: 15, epsilon: 1.0 / 1024.0 };
    /// The range of `f32`, with eight significant bits.
    pub const BF16: Self = Self { min_exponent: -126, max_exponent: 127, epsilon: 1.0 / 128.0 };
    /// Single precision.
    pub const F32: Self = Self { min_exponent: -126, max_exponent: 127, epsilon: f32::EPSILON as f64 };
    /// Double precision.
    pub const F64: Self = Self { min_exponent: -1022, max_exponent: 1023, epsilon: f64::EPSILON };

    /// Powers of two across the range, from the smallest. Multiplying by one loses no bits.
    ///
    /// The outer two are an eighth of the way in from the range's ends, which leaves room for sums. The next two are
    /// two thirds of the way out, and so past the halfway points where a square underflows or overflows. Both fractions
    /// are chosen margins.
    pub fn scales(self) -> [f64; 5] {
        let exponents: [i32; 5] = [
            self.min_exponent - self.min_exponent / 8,
            self.min_exponent * 2 / 3,
            0,
            self.max_exponent * 2 / 3,
            self.max_exponent - self.max_exponent / 8,
        ];
        exponents.map(|exponent| 2f64.powi(exponent))
    }

    /// A mean beside which values that differ by about 1 keep a third of their bits.
    ///
    /// A variance computed as `E[x²] − E[x]²` cancels completely at such a mean.
    pub fn large_mean(self) -> f64 {
        // `-log2(epsilon)` is the number of fraction bits. The mean is two to the power of two thirds of that.
        (-self.epsilon.log2() * 2.0 / 3.0).floor().exp2()
    }
}
