//! What the tests of the emulator's matrix instructions share. Those compute D = A × B + C, on matrices that are spread
//! over a whole wave's registers.
//!
//! A case makes the matrices as plain arrays, multiplies them here, and places the elements in registers by the layout
//! that AMD's matrix instruction calculator gives. The manuals do not fix the order of a sum, so float elements are
//! whole numbers that are small enough for every partial sum to be exact.

pub mod mfma;
pub mod wmma;

use crate::harness::Random;
use crate::numbers::Type;

/// A matrix of numbers, which are exact in `f64` for integer types too.
#[derive(Clone)]
struct Matrix {
    columns: usize,
    elements: Vec<f64>,
}

impl Matrix {
    /// Any integers of an integer type, or whole numbers up to `limit` that a float type holds.
    fn random(random: &mut Random, [rows, columns]: [usize; 2], ty: Type, limit: usize) -> Self {
        let mut element = || match ty {
            // A format holds every whole number up to `2 << fraction_bits`.
            Type::Float(format) => format.decode(random.whole(format, limit.min(2 << format.fraction_bits))),
            // A mix of edge cases, values of modest size, and any bits.
            _ => ty.float(random.awkward(ty)),
        };
        Self { columns, elements: (0..rows * columns).map(|_| element()).collect() }
    }

    fn at(&self, row: usize, column: usize) -> f64 {
        self.elements[row * self.columns + column]
    }

    /// Every element, with its row and column.
    fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        self.elements.iter().enumerate().map(|(index, &value)| (index / self.columns, index % self.columns, value))
    }

    fn negated(&self) -> Self {
        Self { columns: self.columns, elements: self.elements.iter().map(|value| -value).collect() }
    }
}

/// A × B + C.
fn multiply_add(a: &Matrix, b: &Matrix, c: &Matrix) -> Matrix {
    let mut d = c.clone();
    for (row, column, mut sum) in c.entries() {
        for k in 0..a.columns {
            sum += a.at(row, k) * b.at(k, column);
        }
        d.elements[row * c.columns + column] = sum;
    }
    d
}

/// The largest magnitude for float elements at which a sum of `depth` products and an addend is exact in `result`.
fn exact_limit(result: Type, depth: usize) -> usize {
    let precision = result.format().map_or(0, |format| format.fraction_bits + 1);
    // Whole numbers are exact up to 2 to the power `precision`, and each of the `depth + 1` terms is at most the limit
    // squared.
    ((1usize << precision) / (depth + 1)).isqrt()
}

/// The bits of an element. An integer that is out of range wraps round.
fn element_bits(ty: Type, value: f64) -> u64 {
    match ty {
        Type::Float(format) => format.encode(value),
        _ => ty.wrap(value as i128),
    }
}
