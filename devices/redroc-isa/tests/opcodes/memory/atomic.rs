//! Defines what each atomic operation makes of the value in memory, for the tests of the emulator's memory
//! instructions.

use crate::harness::Random;
use crate::numbers::{BFLOAT, DOUBLE, Format, HALF, I32, I64, SINGLE, Type, U32, U64};
use crate::vector::float::{greatest_number, least_number};

/// The new value from the old one, the data and the second data. A compare-and-swap compares with the second data.
#[derive(Clone, Copy)]
enum Update {
    Integer(fn(i128, i128, i128) -> i128),
    Float(fn(f64, f64, f64) -> f64),
    /// Adds two 16-bit floats to two others.
    AddPairs(Format),
}

#[derive(Clone)]
pub struct Atomic {
    /// The operation's name in RDNA 3's mnemonics, such as `min`.
    pub name: &'static str,
    /// The type's name in RDNA 3's mnemonics, such as `i32`.
    pub suffix: String,
    pub ty: Type,
    update: Update,
}

/// The operation's name, the letter of its type (`b` for bits, `u` for unsigned, `i` for signed), and its definition.
/// The result is exact, and is then wrapped to the type.
type IntegerRow = (&'static str, char, fn(i128, i128, i128) -> i128);

const INTEGER_ATOMICS: &[IntegerRow] = &[
    ("swap", 'b', |_, data, _| data),
    ("cmpswap", 'b', |old, data, compared| if old == compared { data } else { old }),
    ("add", 'u', |old, data, _| old + data),
    ("sub", 'u', |old, data, _| old - data),
    ("rsub", 'u', |old, data, _| data - old),
    // Clamped subtraction, under both its names, and conditional subtraction.
    ("csub", 'u', |old, data, _| (old - data).max(0)),
    ("sub_clamp", 'u', |old, data, _| (old - data).max(0)),
    ("cond_sub", 'u', |old, data, _| if old >= data { old - data } else { old }),
    ("min", 'i', |old, data, _| old.min(data)),
    ("min", 'u', |old, data, _| old.min(data)),
    ("max", 'i', |old, data, _| old.max(data)),
    ("max", 'u', |old, data, _| old.max(data)),
    ("and", 'b', |old, data, _| old & data),
    ("or", 'b', |old, data, _| old | data),
    ("xor", 'b', |old, data, _| old ^ data),
    // `inc` and `dec` count round the range from 0 to `limit`.
    ("inc", 'u', |old, limit, _| if old >= limit { 0 } else { old + 1 }),
    ("dec", 'u', |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 }),
    ("mskor", 'b', |old, cleared, set| old & !cleared | set),
    ("wrap", 'b', |old, step, refill| if old >= step { old - step } else { old + refill }),
];

type FloatRow = (&'static str, fn(f64, f64, f64) -> f64);

const FLOAT_ATOMICS: &[FloatRow] = &[
    ("add", |old, data, _| old + data),
    ("min", |old, data, _| if data < old { data } else { old }),
    ("max", |old, data, _| if data > old { data } else { old }),
    ("min_num", |old, data, _| least_number(old, data)),
    ("max_num", |old, data, _| greatest_number(old, data)),
    ("cmpswap", |old, data, compared| if old == compared { data } else { old }),
];

impl Atomic {
    /// Every operation at every width, whether or not a target has it.
    pub fn all() -> Vec<Self> {
        let mut atomics = Vec::new();
        for (unsigned, signed, format) in [(U32, I32, SINGLE), (U64, I64, DOUBLE)] {
            for &(name, letter, update) in INTEGER_ATOMICS {
                let ty = if letter == 'i' { signed } else { unsigned };
                atomics.push(Self {
                    name,
                    suffix: format!("{letter}{}", ty.bits()),
                    ty,
                    update: Update::Integer(update),
                });
            }
            for &(name, update) in FLOAT_ATOMICS {
                let ty = Type::Float(format);
                // `name` replaces the `*` with the type's suffix, such as `f32`.
                atomics.push(Self { name, suffix: ty.name("*"), ty, update: Update::Float(update) });
            }
        }
        for (suffix, format) in [("f16", HALF), ("bf16", BFLOAT)] {
            atomics.push(Self { name: "pk_add", suffix: suffix.into(), ty: U32, update: Update::AddPairs(format) });
        }
        atomics
    }

    /// The mnemonics for an encoding other than LDS's. The older ones name no type, but for some floats on CDNA.
    pub fn mnemonics(&self, prefix: &str) -> String {
        let Self { name, suffix, .. } = self;
        let typed = format!("{prefix}_atomic_{name}_{suffix}");
        let letter = match (*name, self.ty) {
            (_, Type::Float(_)) => "f",
            ("min" | "max", Type::Signed(_)) => "s",
            ("min" | "max", _) => "u",
            _ => "",
        };
        let width = if self.ty.bits() == 64 { "_x2" } else { "" };
        format!("{typed} {prefix}_atomic_{letter}{name}{width}")
    }

    pub fn bytes(&self) -> usize {
        self.ty.bits() as usize / 8
    }

    /// Whether several lanes that update one address leave the same value in any order.
    pub fn commutes(&self) -> bool {
        let in_any_order = ["add", "sub", "min", "max", "and", "or", "xor"];
        matches!(self.update, Update::Integer(_)) && in_any_order.contains(&self.name)
    }

    /// The bits of an old value, the data and the second data, which often equal the old value.
    ///
    /// Floats are normal numbers, because what atomics do with subnormals and NaN differs by memory and by target.
    /// A float compare-and-swap also meets zeros of opposite signs, which are equal. RDNA 4's manual defines
    /// the `num` forms fully, so those meet both zeros and a NaN too.
    pub fn draw(&self, random: &mut Random) -> [u64; 3] {
        if let ("cmpswap", Type::Float(format)) = (self.name, self.ty)
            && random.one_in(4)
        {
            // Memory holds +0, and the value to compare with is -0.
            return [0, random.ordinary(format), format.sign_bit()];
        }
        if let ("min_num" | "max_num", Type::Float(format)) = (self.name, self.ty)
            && random.flag()
        {
            let signalling_nan = format.infinity() | 1;
            let number = random.ordinary(format);
            let [a, b] = random.pick(&[[0, format.sign_bit()], [format.nan(), number], [signalling_nan, number]]);
            return if random.flag() { [a, b, 0] } else { [b, a, 0] };
        }
        let old = self.draw_value(random);
        let data = if random.one_in(6) { old } else { self.draw_value(random) };
        let second = if random.flag() { old } else { self.draw_value(random) };
        [old, data, second]
    }

    /// An `ordinary` float has a magnitude from 1/16 to 256. An `awkward` integer is an edge case, a value of modest
    /// size, or any bits.
    fn draw_value(&self, random: &mut Random) -> u64 {
        match (self.update, self.ty) {
            (Update::AddPairs(format), _) => random.ordinary(format) | (random.ordinary(format) << 16),
            (_, Type::Float(format)) => random.ordinary(format),
            _ => random.awkward(self.ty),
        }
    }

    /// The bits that memory holds afterwards.
    pub fn apply(&self, old: u64, data: u64, second: u64) -> u64 {
        let ty = self.ty;
        match self.update {
            Update::Integer(update) => ty.wrap(update(ty.integer(old), ty.integer(data), ty.integer(second))),
            Update::Float(update) => ty.encode(update(ty.float(old), ty.float(data), ty.float(second))),
            Update::AddPairs(format) => {
                let sum =
                    |shift: u32| format.encode(format.decode(old >> shift) + format.decode(data >> shift)) << shift;
                sum(0) | sum(16)
            }
        }
    }
}
