//! The number formats of operands in the emulator's opcode tests, and conversion between their bits and the values that
//! the tests compute expected results with.
//!
//! Integers become `i128`, which holds the exact result of any operation. Floats become `f64`, and are rounded to their
//! format once at the end. None of this is shared with the interpreter.

/// A value with the lowest `count` bits set, for a count up to 64.
pub const fn ones(count: u32) -> u64 {
    if count == 64 { u64::MAX } else { (1 << count) - 1 }
}

/// Bit `index` of `bits`.
pub fn bit(bits: u64, index: usize) -> bool {
    (bits >> index) & 1 == 1
}

/// The `count` bits of `value` that start at bit `low`.
pub fn field(value: i128, low: i128, count: i128) -> i128 {
    (value >> low) & ((1 << count) - 1)
}

/// The same bits as [`field`], as a two's complement number.
pub fn signed_field(value: i128, low: i128, count: i128) -> i128 {
    if count == 0 { 0 } else { value >> low << (128 - count) >> (128 - count) }
}

/// The position of the lowest set bit among `width`, or -1.
pub fn first_one_from_bottom(value: i128, width: i128) -> i128 {
    (0..width).find(|&index| field(value, index, 1) == 1).unwrap_or(-1)
}

/// How many of `width` bits lie above the highest set bit, or -1 if none is set.
pub fn first_one_from_top(value: i128, width: i128) -> i128 {
    (0..width).find(|&skipped| field(value, width - 1 - skipped, 1) == 1).unwrap_or(-1)
}

/// How many of `width` bits lie above the highest that differs from the sign, or -1 if none differs.
pub fn first_unlike_sign(value: i128, width: i128) -> i128 {
    first_one_from_top(if value < 0 { !value } else { value }, width)
}

/// Two to a power between -1022 and 1023.
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    pub exponent_bits: u32,
    pub fraction_bits: u32,
    specials: Specials,
}

/// Which bits of a format stand for no finite number.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Specials {
    /// The greatest exponent is for infinity and NaN.
    Ieee,
    /// There is no infinity, and only the greatest magnitude is NaN.
    NanAtTop,
    /// There is no infinity, NaN takes the place of negative zero, and the bias is larger by one.
    NanForNegativeZero,
}

pub const HALF: Format = Format { exponent_bits: 5, fraction_bits: 10, specials: Specials::Ieee };
pub const BFLOAT: Format = Format { exponent_bits: 8, fraction_bits: 7, specials: Specials::Ieee };
pub const SINGLE: Format = Format { exponent_bits: 8, fraction_bits: 23, specials: Specials::Ieee };
pub const DOUBLE: Format = Format { exponent_bits: 11, fraction_bits: 52, specials: Specials::Ieee };
// The 8-bit floats of the Open Compute Project (OCP), and those that are "finite, NaN, unsigned zero" (FNUZ).
pub const FP8_OCP: Format = Format { exponent_bits: 4, fraction_bits: 3, specials: Specials::NanAtTop };
pub const BF8_OCP: Format = Format { exponent_bits: 5, fraction_bits: 2, specials: Specials::Ieee };
pub const FP8_FNUZ: Format = Format { specials: Specials::NanForNegativeZero, ..FP8_OCP };
pub const BF8_FNUZ: Format = Format { specials: Specials::NanForNegativeZero, ..BF8_OCP };

impl Format {
    pub const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.fraction_bits
    }

    pub const fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    pub const fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - !matches!(self.specials, Specials::NanForNegativeZero) as i32
    }

    /// The bits of positive infinity, in an IEEE format.
    pub const fn infinity(self) -> u64 {
        ones(self.exponent_bits) << self.fraction_bits
    }

    /// The bit that marks a NaN as quiet.
    pub const fn quiet_bit(self) -> u64 {
        1 << (self.fraction_bits - 1)
    }

    /// The bits of a quiet NaN.
    pub const fn nan(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.infinity() | self.quiet_bit(),
            Specials::NanAtTop => self.sign_bit() - 1,
            Specials::NanForNegativeZero => self.sign_bit(),
        }
    }

    /// Whether the format has no infinity, and these are the bits of its NaN.
    fn is_non_ieee_nan(self, bits: u64) -> bool {
        match self.specials {
            Specials::Ieee => false,
            Specials::NanAtTop => bits & ones(self.bits() - 1) == self.nan(),
            Specials::NanForNegativeZero => bits & ones(self.bits()) == self.nan(),
        }
    }

    /// The bits of the greatest finite value.
    pub const fn greatest_finite(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.infinity() - 1,
            Specials::NanAtTop | Specials::NanForNegativeZero => self.nan() - 1,
        }
    }

    /// The value of the lowest [`Self::bits`] bits. A signalling NaN stays signalling.
    pub fn decode(self, bits: u64) -> f64 {
        if self.bits() == 64 {
            return f64::from_bits(bits);
        }
        let negative = bits & self.sign_bit() != 0;
        let exponent = (bits >> self.fraction_bits) & ones(self.exponent_bits);
        let fraction = bits & ones(self.fraction_bits);

        let magnitude = if self.specials == Specials::Ieee && exponent == ones(self.exponent_bits) {
            // Infinity or NaN. The fraction moves to the top of a double's, which keeps the quiet bit.
            f64::from_bits(DOUBLE.infinity() | (fraction << (DOUBLE.fraction_bits - self.fraction_bits)))
        } else if self.is_non_ieee_nan(bits) {
            f64::NAN
        } else if exponent == 0 {
            fraction as f64 * power_of_two(1 - self.bias() - self.fraction_bits as i32)
        } else {
            let significand = fraction | (1 << self.fraction_bits);
            significand as f64 * power_of_two(exponent as i32 - self.bias() - self.fraction_bits as i32)
        };
        if negative { -magnitude } else { magnitude }
    }

    /// The bits of the nearest value, with ties going to the even one.
    pub fn encode(self, value: f64) -> u64 {
        self.encode_rounding(value, f64::round_ties_even)
    }

    /// The bits of `value`, where `round` makes a whole number of its magnitude in units of the last place.
    /// A magnitude that is then too large becomes infinity, or NaN in a format without infinity.
    pub fn encode_rounding(self, value: f64, round: fn(f64) -> f64) -> u64 {
        if self.bits() == 64 {
            return value.to_bits();
        }
        if value.is_nan() {
            return self.nan();
        }
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        // Infinity becomes the largest finite value, which then overflows below like any other that is too large.
        let magnitude = value.abs().min(f64::MAX);

        // The value's power of two, but no lower than that of the least normal value, whose scale subnormals share.
        let exponent = ((magnitude.to_bits() >> 52) as i32 - DOUBLE.bias()).max(1 - self.bias());
        let units = round(magnitude * power_of_two(self.fraction_bits as i32 - exponent)) as u64;
        // The significand's leading one adds one to the exponent field, and so does a carry out of the rounding.
        let bits = (((exponent + self.bias() - 1) as u64) << self.fraction_bits) + units;

        match self.specials {
            // What follows the greatest finite value is infinity or NaN.
            Specials::Ieee | Specials::NanAtTop => sign | bits.min(self.greatest_finite() + 1),
            Specials::NanForNegativeZero if bits > self.greatest_finite() => self.nan(),
            Specials::NanForNegativeZero if bits == 0 => 0,
            Specials::NanForNegativeZero => sign | bits,
        }
    }

    /// The nearest value that the format holds.
    pub fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value))
    }

    /// The exponent field of a value in this format.
    pub fn biased_exponent(self, value: f64) -> i32 {
        ((self.encode(value) >> self.fraction_bits) & ones(self.exponent_bits)) as i32
    }

    /// Replaces a value that is subnormal in this format by a zero of the same sign.
    pub fn flush(self, value: f64) -> f64 {
        if value.abs() < power_of_two(1 - self.bias()) { 0f64.copysign(value) } else { value }
    }

    /// Whether a result is within `ulps` units in the last place of the expected one. Any NaN passes for another.
    pub fn accepts(self, expected: u64, actual: u64, ulps: u64) -> bool {
        let expected_value = self.decode(expected);
        let actual_value = self.decode(actual);
        if expected_value.is_nan() || actual_value.is_nan() {
            return expected_value.is_nan() && actual_value.is_nan();
        }
        // An approximate zero may have either sign. Otherwise neighbouring floats have neighbouring bits, so the
        // difference of the bits counts units in the last place.
        let approximate_zeros = ulps > 0 && expected_value == 0.0 && actual_value == 0.0;
        approximate_zeros || expected.abs_diff(actual) <= ulps
    }
}

/// How an operand's bits are read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Unsigned(u32),
    Signed(u32),
    Float(Format),
    /// The lane's own bit of a lane mask in scalar registers.
    Mask,
}

pub const U16: Type = Type::Unsigned(16);
pub const U32: Type = Type::Unsigned(32);
pub const U64: Type = Type::Unsigned(64);
pub const I16: Type = Type::Signed(16);
pub const I32: Type = Type::Signed(32);
pub const I64: Type = Type::Signed(64);
pub const F16: Type = Type::Float(HALF);
pub const F32: Type = Type::Float(SINGLE);
pub const F64: Type = Type::Float(DOUBLE);

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) => bits,
            Self::Float(format) => format.bits(),
            Self::Mask => 1,
        }
    }

    pub fn format(self) -> Option<Format> {
        if let Self::Float(format) = self { Some(format) } else { None }
    }

    /// Puts the type's suffix, such as `i16`, in place of each `*` in a mnemonic.
    pub fn name(self, pattern: &str) -> String {
        let letter = match self {
            Self::Unsigned(_) | Self::Mask => 'u',
            Self::Signed(_) => 'i',
            Self::Float(_) => 'f',
        };
        pattern.replace('*', &format!("{letter}{}", self.bits()))
    }

    /// The integer that the low bits stand for. A float gives its bits.
    pub fn integer(self, bits: u64) -> i128 {
        match self {
            Self::Signed(count) => signed_field(bits.into(), 0, count.into()),
            _ => (bits & ones(self.bits())).into(),
        }
    }

    /// The number that the low bits stand for, which is exact for floats and for integers of up to 32 bits.
    pub fn float(self, bits: u64) -> f64 {
        match self {
            Self::Float(format) => format.decode(bits),
            _ => self.integer(bits) as f64,
        }
    }

    /// The low bits of an integer.
    pub fn wrap(self, value: i128) -> u64 {
        value as u64 & ones(self.bits())
    }

    /// The nearest integer in the type's range.
    pub fn saturate(self, value: i128) -> i128 {
        match self {
            Self::Signed(bits) => value.clamp(-1 << (bits - 1), ones(bits - 1).into()),
            _ => value.clamp(0, ones(self.bits()).into()),
        }
    }

    /// The bits of a number. For an integer type it is cut towards zero and saturated, and NaN becomes zero.
    pub fn encode(self, value: f64) -> u64 {
        match self {
            Self::Float(format) => format.encode(value),
            _ => self.wrap(self.saturate(value as i128)),
        }
    }
}

#[test]
fn formats_agree_with_rusts_own_and_with_their_published_limits() {
    let mut random = crate::harness::Random::new("formats");
    // The number of random trials is arbitrary.
    for _ in 0..5000 {
        let single = f32::from_bits(random.awkward(F32) as u32);
        let product = f64::from(single) * SINGLE.decode(random.awkward(F32));
        assert!(SINGLE.accepts((product as f32).to_bits().into(), SINGLE.encode(product), 0), "{product:e}");
        assert!(HALF.accepts(half::f16::from_f32(single).to_bits().into(), HALF.encode(single.into()), 0));
        assert!(single.is_nan() || SINGLE.decode(single.to_bits().into()) == f64::from(single));
    }
    // The greatest and the least positive value of each 8-bit format.
    let limits = |format: Format| [format.decode(format.greatest_finite()), format.decode(1)];
    assert_eq!(limits(FP8_OCP), [448.0, power_of_two(-9)]);
    assert_eq!(limits(BF8_OCP), [57344.0, power_of_two(-16)]);
    assert_eq!(limits(FP8_FNUZ), [240.0, power_of_two(-10)]);
    assert_eq!(limits(BF8_FNUZ), [57344.0, power_of_two(-17)]);
}
