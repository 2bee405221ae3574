//! The scalar types of the random test programs, with their literals and conversions in Rust and in C++. `support.h`
//! gives C++ the names that they have in Rust.

use std::fmt;

use rand::Rng;

use crate::{Generator, Language};

/// A scalar type. The number is its width in bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Bool,
    Signed(u32),
    Unsigned(u32),
    Float(u32),
}

use Type::{Bool, Float, Signed, Unsigned};

impl Type {
    pub const U32: Self = Unsigned(32);
    pub const U64: Self = Unsigned(64);
    // Every program uses `bool`, `i8` and `u32`, and draws a few more types from these three lists.
    pub const OTHER_INTEGERS: [Self; 6] = [Unsigned(8), Signed(16), Unsigned(16), Signed(32), Signed(64), Unsigned(64)];
    pub const WIDE_INTEGERS: [Self; 2] = [Signed(128), Unsigned(128)];
    pub const FLOATS: [Self; 2] = [Float(32), Float(64)];

    pub fn is_integer(self) -> bool {
        matches!(self, Signed(_) | Unsigned(_))
    }

    pub fn bits(self) -> u32 {
        match self {
            Bool => 1,
            Signed(bits) | Unsigned(bits) | Float(bits) => bits,
        }
    }

    /// The pattern that converts a value of this type, at `@`, to another type.
    pub fn cast(self, to: Self, language: Language) -> String {
        match (language, self, to) {
            _ if self == to => "@".into(),
            // Few integers are zero, so one bit makes a fairer condition.
            (_, Signed(_) | Unsigned(_), Bool) => "((@ & 1) != 0)".into(),
            (_, Float(_), Bool) => "(@ > 1.0)".into(),
            // C++ leaves a float outside the integer's range undefined. `truncate`, in `support.h`, gives 0 for it.
            (Language::Hip, Float(_), Signed(_) | Unsigned(_)) => format!("truncate<{to}>(@)"),
            (Language::Hip, ..) => format!("(({to})@)"),
            // Rust has no direct cast from `bool` to a float.
            (Language::Rust, Bool, Float(_)) => format!("(@ as u8 as {to})"),
            (Language::Rust, ..) => format!("(@ as {to})"),
        }
    }

    /// The source of a `u64` that depends on every bit of the variable `name`, for the checksum. All NaNs give one
    /// value.
    pub fn digest(self, name: &str, language: Language) -> String {
        match self {
            Float(_) => format!("digest_{self}({name})"),
            _ if self.bits() == 128 => {
                format!("digest_u128({})", self.cast(Unsigned(128), language).replace('@', name))
            }
            _ => self.cast(Self::U64, language).replace('@', name),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Bool => f.write_str("bool"),
            Signed(bits) => write!(f, "i{bits}"),
            Unsigned(bits) => write!(f, "u{bits}"),
            Float(bits) => write!(f, "f{bits}"),
        }
    }
}

impl Generator {
    /// The source of a random constant.
    pub fn literal(&mut self, ty: Type) -> String {
        match ty {
            Bool => self.rng.random::<bool>().to_string(),
            Float(_) => {
                let value: f64 = self.choose(&[0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 0.1, -7.25, 255.0, 1e10, 1e-30]);
                self.language.pick(format!("({value:?}{ty})"), format!("{ty}({value:?})"))
            }
            Signed(bits) | Unsigned(bits) => {
                let value = self.integer_bits(bits);
                match self.language {
                    Language::Rust if ty == Unsigned(bits) => format!("{value}{ty}"),
                    // The bits may be too large for a signed literal, so they are written unsigned and cast.
                    Language::Rust => format!("({value}u{bits} as {ty})"),
                    // C++ has no literals of 128 bits.
                    Language::Hip if bits == 128 => format!("{ty}(u128({}u) << 64 | {}u)", value >> 64, value as u64),
                    Language::Hip => format!("{ty}({value}u)"),
                }
            }
        }
    }

    /// The bits of a random integer of this width. It favours the values that compilers treat specially: small ones of
    /// both signs, powers of two, and masks of low bits.
    fn integer_bits(&mut self, bits: u32) -> u128 {
        let power_of_two: u128 = 1 << self.rng.random_range(..bits);
        let small: u128 = self.rng.random_range(..12u128);
        let any: u128 = self.rng.random();
        // `small` is listed twice to make it twice as likely.
        let value = self.choose(&[small, small, small.wrapping_neg(), power_of_two, power_of_two - 1, any]);
        let mask = u128::MAX >> (128 - bits);
        value & mask
    }
}
