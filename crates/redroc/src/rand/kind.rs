//! The pseudo-random algorithms and quasi-random sequences that a rocRAND generator can run.
//!
//! Users choose a [`Pseudo`] or a [`Quasi`]. A generator keeps its choice as a [`Kind`], which knows rocRAND's code for
//! it.

use redroc_sys::rocrand::rocrand_rng_type as RngType;

/// A pseudo-random algorithm.
///
/// Philox and Threefry are counter-based: seeding and seeking cost nothing. The others keep a state
/// for each of many threads, which the first fill after a new seed or offset must compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pseudo {
    /// Philox on four 32-bit words, in 10 rounds.
    #[default]
    Philox4x32,
    /// Threefry on two 32-bit words, in 20 rounds.
    Threefry2x32,
    /// Threefry on two 64-bit words, in 20 rounds.
    Threefry2x64,
    /// Threefry on four 32-bit words, in 20 rounds.
    Threefry4x32,
    /// Threefry on four 64-bit words, in 20 rounds.
    Threefry4x64,
    /// Marsaglia's XORWOW, which is the default of rocRAND's C interface.
    Xorwow,
    /// The combined multiple recursive generator MRG31k3p.
    Mrg31k3p,
    /// The combined multiple recursive generator MRG32k3a.
    Mrg32k3a,
    /// The combined Tausworthe generator LFSR113.
    Lfsr113,
    /// The Mersenne Twister for graphics processors. It takes no offset.
    Mtgp32,
    /// The Mersenne Twister. It takes no offset, is by far the slowest to start, and needs ROCm 6.
    Mt19937,
}

/// A quasi-random sequence, whose points cover the unit cube more evenly than random ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quasi {
    /// Sobol's sequence, with 32 bits to a coordinate.
    #[default]
    Sobol32,
    /// Sobol's sequence, with 64 bits to a coordinate.
    Sobol64,
    /// [`Sobol32`](Self::Sobol32), under rocRAND's fixed scrambling.
    ScrambledSobol32,
    /// [`Sobol64`](Self::Sobol64), under rocRAND's fixed scrambling.
    ScrambledSobol64,
}

/// The algorithm of a generator, of either family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Pseudo(Pseudo),
    Quasi(Quasi),
}

impl Kind {
    /// rocRAND's code for the algorithm.
    pub fn raw(self) -> RngType {
        match self {
            Self::Pseudo(Pseudo::Philox4x32) => RngType::ROCRAND_RNG_PSEUDO_PHILOX4_32_10,
            Self::Pseudo(Pseudo::Threefry2x32) => RngType::ROCRAND_RNG_PSEUDO_THREEFRY2_32_20,
            Self::Pseudo(Pseudo::Threefry2x64) => RngType::ROCRAND_RNG_PSEUDO_THREEFRY2_64_20,
            Self::Pseudo(Pseudo::Threefry4x32) => RngType::ROCRAND_RNG_PSEUDO_THREEFRY4_32_20,
            Self::Pseudo(Pseudo::Threefry4x64) => RngType::ROCRAND_RNG_PSEUDO_THREEFRY4_64_20,
            Self::Pseudo(Pseudo::Xorwow) => RngType::ROCRAND_RNG_PSEUDO_XORWOW,
            Self::Pseudo(Pseudo::Mrg31k3p) => RngType::ROCRAND_RNG_PSEUDO_MRG31K3P,
            Self::Pseudo(Pseudo::Mrg32k3a) => RngType::ROCRAND_RNG_PSEUDO_MRG32K3A,
            Self::Pseudo(Pseudo::Lfsr113) => RngType::ROCRAND_RNG_PSEUDO_LFSR113,
            Self::Pseudo(Pseudo::Mtgp32) => RngType::ROCRAND_RNG_PSEUDO_MTGP32,
            Self::Pseudo(Pseudo::Mt19937) => RngType::ROCRAND_RNG_PSEUDO_MT19937,
            Self::Quasi(Quasi::Sobol32) => RngType::ROCRAND_RNG_QUASI_SOBOL32,
            Self::Quasi(Quasi::Sobol64) => RngType::ROCRAND_RNG_QUASI_SOBOL64,
            Self::Quasi(Quasi::ScrambledSobol32) => RngType::ROCRAND_RNG_QUASI_SCRAMBLED_SOBOL32,
            Self::Quasi(Quasi::ScrambledSobol64) => RngType::ROCRAND_RNG_QUASI_SCRAMBLED_SOBOL64,
        }
    }

    pub fn is_quasi(self) -> bool {
        matches!(self, Self::Quasi(_))
    }

    /// Whether one step of the generator gives 64 bits, and not 32.
    pub fn has_64_bit_words(self) -> bool {
        matches!(
            self,
            Self::Pseudo(Pseudo::Threefry2x64 | Pseudo::Threefry4x64)
                | Self::Quasi(Quasi::Sobol64 | Quasi::ScrambledSobol64)
        )
    }
}
