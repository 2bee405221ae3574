//! Makes the operands with which the maths libraries' sweeps test routines of the form α·first·second + β·output.
//!
//! A *sweep* is a test that runs a routine once for each kind of [`Data`]. [`Operands`] makes the scalars and matrices
//! of that kind, as [`Exact`] values that the test both uploads and computes its expected result from.
//!
//! The fixed numbers here (the seed, α, β and the constant 0.3) are arbitrary.

use num_complex::Complex64 as Z;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc_tests::awkward::{Format, NOT_FINITE};

use super::exact::Exact;
use super::number::Wide;

/// An operand's place in α·first·second + β·output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    First,
    Second,
    Output,
}

/// What is awkward about a case. Everything else in it is random, with parts of magnitudes from ½ to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    /// The first factor and the output are multiplied by the scale with this index in [`Format::scales`].
    ///
    /// Those are five powers of two. The ones at indices 0 and 4 are near the ends of the type's range, those at 1 and
    /// 3 have squares that underflow and overflow, and the one at 2 is 1.
    Scaled(usize),
    /// The first factor is multiplied by the scale with this index, and the second divided by it.
    Opposed(usize),
    /// Both factors are positive, and so large that each of their products overflows.
    Overflowing,
    /// The first factor has a large mean.
    LargeMean,
    /// The first factor is zero.
    Zero,
    /// The first factor is the identity.
    Identity,
    /// The first factor's elements are all the same, so it has rank one.
    Constant,
    /// The first factor's rows shrink from about 1 towards the square root of the smallest normal number.
    Graded,
    /// One operand has this value (NaN, +∞ or −∞) in the middle, on both sides of its diagonal.
    NotFinite(Role, f64),
    /// α is zero, and both factors are all NaN.
    ZeroAlpha,
    /// β is zero, and the output is all NaN.
    ZeroBeta,
}

impl Data {
    pub fn all() -> Vec<Self> {
        let mut all = vec![Self::LargeMean, Self::Zero, Self::Identity, Self::Constant, Self::Graded];
        all.extend((0..5).map(Self::Scaled));
        // Scale 2 is one, which `Scaled` covers.
        all.extend([0, 1, 3, 4].map(Self::Opposed));
        all.extend([Self::Overflowing, Self::ZeroAlpha, Self::ZeroBeta]);
        for role in [Role::First, Role::Second, Role::Output] {
            all.extend(NOT_FINITE.map(|value| Self::NotFinite(role, value)));
        }
        all
    }
}

/// Makes the operands for one kind of data, from a fixed seed.
pub struct Operands {
    pub data: Data,
    /// The range and precision of the elements, which set the scales.
    pub format: Format,
    pub rng: SmallRng,
}

impl Operands {
    pub fn new(data: Data, format: Format) -> Self {
        Self { data, format, rng: SmallRng::seed_from_u64(11) }
    }

    pub fn alpha<T: Wide>(&self) -> T {
        T::narrow(if self.data == Data::ZeroAlpha { Z::ZERO } else { Z::new(1.5, 0.5) })
    }

    pub fn beta<T: Wide>(&self) -> T {
        T::narrow(if self.data == Data::ZeroBeta { Z::ZERO } else { Z::new(-0.75, 0.25) })
    }

    pub fn first<T: Wide>(&mut self, rows: usize, cols: usize) -> Exact {
        self.operand::<T>(Role::First, rows, cols, 1.0)
    }

    /// A first factor for a routine that multiplies it by itself. It gets the square root of the data's scale, so that
    /// the product has the whole scale.
    pub fn root<T: Wide>(&mut self, rows: usize, cols: usize) -> Exact {
        self.operand::<T>(Role::First, rows, cols, 0.5)
    }

    pub fn second<T: Wide>(&mut self, rows: usize, cols: usize) -> Exact {
        self.operand::<T>(Role::Second, rows, cols, 1.0)
    }

    pub fn output<T: Wide>(&mut self, rows: usize, cols: usize) -> Exact {
        self.operand::<T>(Role::Output, rows, cols, 1.0)
    }

    /// A matrix for `role`, whose elements are exact in `T`. The data's scale is raised to `power`.
    fn operand<T: Wide>(&mut self, role: Role, rows: usize, cols: usize, power: f64) -> Exact {
        let scales = self.format.scales();
        let middle = |len: usize| len / 2;
        let before_middle = |len: usize| (len / 2).saturating_sub(1);
        // Where `Data::NotFinite` puts its value. A vector has only the first of these places.
        let not_finite_at = [(middle(rows), before_middle(cols)), (before_middle(rows), middle(cols))];
        let not_finite_at = &not_finite_at[..if rows == 1 || cols == 1 { 1 } else { 2 }];
        // The power of two by which `Data::Graded` multiplies a row.
        let grade = |row: usize| (f64::from(self.format.min_exponent / 2) * row as f64 / rows as f64).round().exp2();

        Exact::new(rows, cols, |i, j| {
            let mut part = || self.rng.random_range(0.5..1.0) * if self.rng.random() { 1.0 } else { -1.0 };
            let random = Z::new(part(), part());
            let value = match (self.data, role) {
                (Data::Scaled(index), Role::First | Role::Output) => random * scales[index].powf(power),
                (Data::Opposed(index), Role::First) => random * scales[index].powf(power),
                (Data::Opposed(index), Role::Second) => random / scales[index],
                (Data::Overflowing, Role::First | Role::Second) => Z::from(random.re.abs() * scales[3]),
                (Data::LargeMean, Role::First) => random + self.format.large_mean(),
                (Data::Zero, Role::First) => Z::ZERO,
                (Data::Identity, Role::First) => Z::from(f64::from(i == j)),
                (Data::Constant, Role::First) => Z::from(0.3),
                (Data::Graded, Role::First) => random * grade(i),
                (Data::NotFinite(target, value), _) if target == role && not_finite_at.contains(&(i, j)) => {
                    value.into()
                }
                (Data::ZeroAlpha, Role::First | Role::Second) | (Data::ZeroBeta, Role::Output) => f64::NAN.into(),
                _ => random,
            };
            // Rounding to `T` and back makes the host's input the very value that the GPU gets.
            T::narrow(value).wide()
        })
    }
}
