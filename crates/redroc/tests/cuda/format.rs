//! Rounds to the narrow floating-point formats on the host. It scales in `f64`, and shares no method with the headers.

/// Rounds to a whole number, in one of the four directions.
pub type Direction = fn(f64) -> f64;

/// Each direction, after CUDA's suffix for it.
pub const DIRECTIONS: [(&str, Direction); 4] =
    [("rn", f64::round_ties_even), ("rz", f64::trunc), ("rd", f64::floor), ("ru", f64::ceil)];

#[derive(Clone, Copy)]
pub struct Format {
    pub fraction_bits: i32,
    /// The exponent of the smallest normal number.
    pub lowest_exponent: i32,
    pub largest: f64,
}

pub const F16: Format = Format { fraction_bits: 10, lowest_exponent: -14, largest: 65504.0 };
pub const BF16: Format = Format { fraction_bits: 7, lowest_exponent: -126, largest: 3.3895313892515355e38 };
pub const E4M3: Format = Format { fraction_bits: 3, lowest_exponent: -6, largest: 448.0 };
pub const E5M2: Format = Format { fraction_bits: 2, lowest_exponent: -14, largest: 57344.0 };

impl Format {
    pub fn epsilon(self) -> f64 {
        libm::ldexp(1.0, -self.fraction_bits)
    }

    pub fn nearest(self, x: f64) -> f64 {
        self.round(x, f64::round_ties_even)
    }

    /// The nearest finite value.
    pub fn saturated(self, x: f64) -> f64 {
        self.nearest(x).clamp(-self.largest, self.largest)
    }

    pub fn round(self, x: f64, direction: Direction) -> f64 {
        if !x.is_finite() || x == 0.0 {
            return x;
        }
        let step = libm::ldexp(self.epsilon(), libm::ilogb(x).max(self.lowest_exponent));
        let rounded = direction(x / step) * step;
        if rounded.abs() <= self.largest {
            return rounded;
        }
        let rounds_towards_zero = direction(0.75f64.copysign(x)) == 0.0;
        if rounds_towards_zero { self.largest.copysign(x) } else { f64::INFINITY.copysign(x) }
    }

    /// Ties and their neighbours, the ends of the range and of the integers' ranges, and what is not finite.
    pub fn awkward(self) -> Vec<f64> {
        let half_step = self.epsilon() / 2.0;
        let smallest = libm::ldexp(self.epsilon(), self.lowest_exponent);
        let overflow = self.largest + libm::ldexp(half_step, libm::ilogb(self.largest));
        let ties = [1.0 + half_step, 1.0 + 3.0 * half_step, smallest / 2.0, 1.5 * smallest, overflow];
        // A `float` cannot tell these neighbours from the tie, so they show a second rounding.
        let mut values = Vec::from_iter(ties.into_iter().flat_map(|tie| [tie.next_down(), tie, tie.next_up()]));
        values.extend([0.0, 0.3, 2.5, 3.5, 300.7, 40000.0, 3e9, 1e19, 1e300, 1e-300, self.largest, f64::INFINITY]);
        values.iter().flat_map(|&value| [value, -value]).chain([f64::NAN]).collect()
    }
}
