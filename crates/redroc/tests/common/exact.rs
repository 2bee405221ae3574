//! The reference for the maths libraries' sweeps over awkward data: matrix expressions on the host, with the bound on a
//! computed result's error.
//!
//! A sum of n products, in any order, is wrong by at most about n·ε times the sum of the terms' magnitudes. Here ε is
//! the distance from 1 to the type's next number, and *a rounding* is one relative error of ε. So each element carries
//! that sum beside its value. An exact zero stands for an element that a routine does not read, and its product with a
//! NaN is zero.

use num_complex::Complex64 as Z;
use redroc_tests::awkward::Format;

use super::number::Wide;

/// A matrix in double precision: either an input, or the result of an expression with what bounds its error.
#[derive(Clone, Debug)]
pub struct Exact {
    pub rows: usize,
    pub cols: usize,
    /// In row-major order.
    values: Vec<Z>,
    /// For each value, the sum of the magnitudes of its terms.
    magnitudes: Vec<f64>,
    /// The most rounding errors that reach one value.
    roundings: usize,
}

/// `a / b`, without squaring the parts of `b`, which could overflow or underflow.
fn divide(a: Z, b: Z) -> Z {
    a * (b.conj() / b.norm()) / b.norm()
}

/// `a * b`. Real factors are multiplied as such, since a complex product would turn an infinity into NaN.
fn multiply(a: Z, b: Z) -> Z {
    if a.im == 0.0 && b.im == 0.0 { Z::from(a.re * b.re) } else { a * b }
}

impl Exact {
    /// An input, which has no error. `value` gets each row and column, in row-major order.
    pub fn new(rows: usize, cols: usize, mut value: impl FnMut(usize, usize) -> Z) -> Self {
        let values: Vec<Z> = (0..rows * cols).map(|at| value(at / cols, at % cols)).collect();
        Self { rows, cols, magnitudes: values.iter().map(|value| value.norm()).collect(), values, roundings: 0 }
    }

    pub fn at(&self, i: usize, j: usize) -> Z {
        self.values[i * self.cols + j]
    }

    /// Another input, made from this one's elements.
    pub fn map(&self, mut value: impl FnMut(usize, usize, Z) -> Z) -> Self {
        Self::new(self.rows, self.cols, |i, j| value(i, j, self.at(i, j)))
    }

    /// Applies a function to each value, and keeps the error bound. So the function's slope must not be much above 1.
    pub fn apply(mut self, function: impl Fn(Z) -> Z) -> Self {
        self.values.iter_mut().for_each(|value| *value = function(*value));
        self
    }

    /// The transpose.
    pub fn t(&self) -> Self {
        // Element `at` of the transpose is in its row `at / self.rows` and column `at % self.rows`.
        let source = |at: usize| at % self.rows * self.cols + at / self.rows;
        let values = (0..self.values.len()).map(|at| self.values[source(at)]).collect();
        let magnitudes = (0..self.magnitudes.len()).map(|at| self.magnitudes[source(at)]).collect();
        Self { rows: self.cols, cols: self.rows, values, magnitudes, roundings: self.roundings }
    }

    /// The conjugate transpose.
    pub fn h(&self) -> Self {
        self.t().apply(|value| value.conj())
    }

    /// Keeps the main diagonal and this many below and above it, with zeros elsewhere.
    pub fn band(&self, below: usize, above: usize) -> Self {
        self.map(|i, j, value| if i <= j + below && j <= i + above { value } else { Z::ZERO })
    }

    /// This matrix's lower triangle, mirrored.
    pub fn symmetric(&self) -> Self {
        self.map(|i, j, value| if i < j { self.at(j, i) } else { value })
    }

    /// This matrix's lower triangle, mirrored and conjugated.
    pub fn hermitian(&self) -> Self {
        self.symmetric().map(|i, j, value| match i.cmp(&j) {
            std::cmp::Ordering::Less => value.conj(),
            std::cmp::Ordering::Equal => value.re.into(),
            std::cmp::Ordering::Greater => value,
        })
    }

    /// Makes the diagonal dominate, by dividing the other elements by a power of two, which is exact.
    pub fn dominant(&self) -> Self {
        // If all elements are of about one size, the rest of a row then adds up to about a quarter of its diagonal.
        let divisor = (4 * self.rows).next_power_of_two() as f64;
        self.map(|i, j, value| if i == j { value } else { value / divisor })
    }

    /// Multiplies by a scalar. A factor of zero gives zeros even from NaNs, as α and β do in BLAS.
    pub fn times(&self, factor: impl Wide) -> Self {
        let factor = factor.wide();
        if factor == Z::ZERO {
            return Self::new(self.rows, self.cols, |_, _| Z::ZERO);
        }
        let values = self.values.iter().map(|&value| multiply(value, factor)).collect();
        let magnitudes = self.magnitudes.iter().map(|size| size * factor.norm()).collect();
        Self { values, magnitudes, roundings: self.roundings + 1, ..*self }
    }

    pub fn plus(&self, other: &Self) -> Self {
        assert_eq!((self.rows, self.cols), (other.rows, other.cols));
        let values = self.values.iter().zip(&other.values).map(|(a, b)| a + b).collect();
        let magnitudes = self.magnitudes.iter().zip(&other.magnitudes).map(|(a, b)| a + b).collect();
        Self { values, magnitudes, roundings: self.roundings + other.roundings + 1, ..*self }
    }

    /// The matrix product. Terms with an exact zero are skipped.
    pub fn product(&self, right: &Self) -> Self {
        assert_eq!(self.cols, right.rows);
        let mut result = Self::new(self.rows, right.cols, |_, _| Z::ZERO);
        result.roundings = self.roundings + right.roundings + self.cols;

        // Each left element (i, l) adds its multiple of row l of `right` to row i of the result. `right_row` and
        // `result_row` are the offsets at which those rows start. A NaN's magnitude is not zero, so it is kept.
        for left_at in (0..self.values.len()).filter(|&at| self.magnitudes[at] != 0.0) {
            let right_row = left_at % self.cols * right.cols;
            let result_row = left_at / self.cols * right.cols;
            for j in (0..right.cols).filter(|j| right.magnitudes[right_row + j] != 0.0) {
                result.values[result_row + j] += multiply(self.values[left_at], right.values[right_row + j]);
                result.magnitudes[result_row + j] += self.magnitudes[left_at] * right.magnitudes[right_row + j];
            }
        }
        result
    }

    /// The X for which this triangular matrix times X is `b`, by substitution.
    ///
    /// The same substitution on magnitudes, with no cancellation, bounds the error.
    pub fn solve(&self, b: &Self) -> Self {
        let n = self.rows;
        let is_lower = (0..n).all(|i| (i + 1..n).all(|j| self.at(i, j) == Z::ZERO));
        // Each of the n steps adds two roundings to the bound.
        let mut x = Self { roundings: b.roundings + 2 * n, ..b.clone() };

        for i in (0..n).map(|step| if is_lower { step } else { n - 1 - step }) {
            for j in 0..b.cols {
                let at = i * b.cols + j;
                // In a triangular matrix, the other non-zero elements of row `i` belong to rows that are solved.
                for known in (0..n).filter(|&known| known != i && self.magnitudes[i * n + known] != 0.0) {
                    let term = multiply(self.at(i, known), x.at(known, j));
                    x.values[at] -= term;
                    x.magnitudes[at] += self.magnitudes[i * n + known] * x.magnitudes[known * b.cols + j];
                }
                x.values[at] = divide(x.values[at], self.at(i, i));
                x.magnitudes[at] /= self.magnitudes[i * n + i];
            }
        }
        x
    }

    /// Whether `got` is right for one element. Sums are taken in a type of at least single precision, and
    /// then rounded to `format`.
    ///
    /// What is not finite, or too large for the format, must come out so. A real infinity must keep its sign.
    pub fn admits<T: Wide>(&self, i: usize, j: usize, got: T, format: Format) -> bool {
        let expected = self.at(i, j);
        let got = got.wide();
        if !expected.is_finite() {
            let is_real_infinity = !T::IS_COMPLEX && expected.re.is_infinite() && expected.im == 0.0;
            return if is_real_infinity { got == expected } else { !got.is_finite() };
        }

        // The bound of the module's comment, with a margin of two roundings and a factor of two. One more ε is for the
        // rounding to `format`. Where a step underflows, its error is absolute.
        let steps = 2.0 * (self.roundings + 2) as f64;
        let relative = steps * format.epsilon.min(Format::F32.epsilon) + format.epsilon;
        let least_subnormal = f64::from(format.min_exponent).exp2() * format.epsilon;
        // A sum of magnitudes that overflowed `f64` is capped, so that the tolerance stays finite.
        let tolerance = relative * self.magnitudes[i * self.cols + j].min(f64::MAX) + steps * least_subnormal;
        if got.is_finite() {
            return (got - expected).norm() <= tolerance;
        }

        // A result that is not finite passes only if a value within the tolerance would overflow `T`.
        let overflows = !T::narrow((expected.l1_norm() + tolerance).into()).wide().is_finite();
        overflows && (T::IS_COMPLEX || got.re == f64::INFINITY.copysign(expected.re))
    }

    /// Checks elements, each with its row and column.
    #[track_caller]
    pub fn assert_admits<T: Wide>(&self, elements: impl IntoIterator<Item = (usize, usize, T)>, format: Format) {
        for (i, j, got) in elements {
            assert!(self.admits(i, j, got, format), "({i}, {j}) is {:e}, not {:e}", got.wide(), self.at(i, j));
        }
    }
}
