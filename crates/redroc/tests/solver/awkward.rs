//! Makes the awkward matrices on which `sweep.rs` runs every dense solver routine. They have what real data has, and
//! random data lacks.
//!
//! Each [`Kind`] turns a random matrix into an awkward one. Its methods start from a random matrix with the structure
//! that a family of routines needs: general, Hermitian, positive definite or diagonally dominant.

use num_complex::Complex64 as Z;

use crate::common::findings::format_of;
use crate::host::{Host, Number};
use crate::rig::Rig;

/// What is awkward about a matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Random, times the power of two with this index in `Format::scales`: 0 and 4 are near the ends of the type's
    /// range, 1 and 3 have squares that underflow and overflow, and 2 is one.
    Scaled(usize),
    /// Random, times 2⁻¹⁴. The solver scales a matrix up against underflow only if its mean magnitude is below 2⁻¹⁶, so
    /// this one just stays as it is.
    Small,
    /// Random, plus a constant so large that the random part keeps only a third of the type's bits.
    LargeMean,
    /// diag(1, 2, …).
    Diagonal,
    Identity,
    Zero,
    /// All elements equal, so of rank one. Its rounding errors have rank one too, so the part that is still to be
    /// reduced shrinks at each step until it underflows.
    Constant,
    /// Of rank three at most, since its rows and its columns repeat.
    Periodic,
    /// Random, with zeros in one row and one column.
    ZeroColumn,
    /// Two random blocks on the diagonal.
    Blocks,
    /// Random, with no imaginary parts.
    RealValued,
    /// A multiple of the identity plus a matrix of rank one, so all eigenvalues but one are equal.
    Repeated,
    /// Wilkinson's tridiagonal matrix, whose eigenvalues come in close pairs.
    Clustered,
    /// Random, with rows and columns that shrink until the last element is barely a normal number.
    Graded,
    /// The same, from the smallest up.
    GradedUp,
    /// Random, with a first row and column whose squares are the very smallest subnormal numbers.
    TinyColumn,
}

impl Kind {
    pub const ALL: [Self; 20] = [
        Self::Scaled(0),
        Self::Scaled(1),
        Self::Scaled(2),
        Self::Scaled(3),
        Self::Scaled(4),
        Self::Small,
        Self::LargeMean,
        Self::Diagonal,
        Self::Identity,
        Self::Zero,
        Self::Constant,
        Self::Periodic,
        Self::ZeroColumn,
        Self::Blocks,
        Self::RealValued,
        Self::Repeated,
        Self::Clustered,
        Self::Graded,
        Self::GradedUp,
        Self::TinyColumn,
    ];

    pub fn lacks_full_rank(self) -> bool {
        matches!(self, Self::Zero | Self::Constant | Self::Periodic | Self::ZeroColumn)
    }

    pub fn general<T: Number>(self, rig: &mut Rig, rows: usize, cols: usize) -> Host {
        self.apply_to::<T>(&random::<T>(rig, rows, cols))
    }

    pub fn hermitian<T: Number>(self, rig: &mut Rig, n: usize) -> Host {
        self.apply_to::<T>(&random::<T>(rig, n, n).hermitian()).hermitian()
    }

    /// Hermitian, and positive definite unless it lacks full rank.
    pub fn definite<T: Number>(self, rig: &mut Rig, n: usize) -> Host {
        self.apply_to::<T>(&random::<T>(rig, n, n).hermitian().dominant()).hermitian()
    }

    /// A matrix that needs no pivoting, unless it lacks full rank.
    pub fn dominant<T: Number>(self, rig: &mut Rig, rows: usize, cols: usize) -> Host {
        self.apply_to::<T>(&random::<T>(rig, rows, cols).dominant())
    }

    /// Makes a matrix of this kind from a random one. Its elements are exact in `T`.
    fn apply_to<T: Number>(self, random: &Host) -> Host {
        let format = format_of::<T>();
        let longest = random.rows.max(random.cols);
        let middle = random.rows.min(random.cols) / 2;

        // A row's factor and a column's together reach nine tenths of the way down the exponent range.
        let grade =
            |index: usize| (f64::from(format.min_exponent) * 0.45 * index as f64 / longest as f64).round().exp2();
        // About the square root of the smallest subnormal number.
        let tiny = (f64::from(format.min_exponent) / 2.0 + format.epsilon.log2() / 2.0).ceil().exp2();
        let tiny_if_first = |index: usize| if index == 0 { tiny } else { 1.0 };
        let only_if = |condition: bool, value: Z| if condition { value } else { Z::ZERO };

        let element = |i: usize, j: usize, value: Z| match self {
            Self::Scaled(index) => value * format.scales()[index],
            Self::Small => value / 16_384.0,
            Self::LargeMean => value + format.large_mean(),
            Self::Diagonal => only_if(i == j, Z::from(1.0 + i as f64)),
            Self::Identity => only_if(i == j, Z::ONE),
            Self::Zero => Z::ZERO,
            Self::Constant => Z::from(0.3),
            Self::Periodic => random.at(i % 3, j % 3),
            Self::ZeroColumn => only_if(i != middle && j != middle, value),
            Self::Blocks => only_if((i < middle) == (j < middle), value),
            Self::RealValued => Z::from(value.re),
            Self::Repeated => random.at(i, 0) * random.at(0, j) / 4.0 + only_if(i == j, Z::from(2.0)),
            // The distance from the middle row. Adding 3 outweighs the two ones beside it, so the matrix is definite.
            Self::Clustered if i == j => Z::from(3.0 + (i as f64 - (longest - 1) as f64 / 2.0).abs()),
            Self::Clustered => only_if(i.abs_diff(j) == 1, Z::ONE),
            Self::Graded => value * grade(i) * grade(j),
            Self::GradedUp => value * grade(longest - 1 - i) * grade(longest - 1 - j),
            Self::TinyColumn if i == j => value * tiny_if_first(i),
            Self::TinyColumn => value * tiny_if_first(i) * tiny_if_first(j),
        };
        random.map(|i, j, value| T::narrow(element(i, j, value)).wide())
    }
}

/// One seeded random matrix, whose elements have parts between −1 and 1.
fn random<T: Number>(rig: &mut Rig, rows: usize, cols: usize) -> Host {
    rig.random::<T>(rows, cols, 1).members.swap_remove(0)
}
