//! One wave's registers.
//!
//! As on the hardware, a 64-lane wave is two halves of 32 lanes that take each vector instruction in
//! turn. Vector operations are therefore written, and compiled, for one width only.

use std::ops::Range;

use crate::decode::{EXEC, FLOATS, Operand, Special, VCC};
use crate::host::{PRIVATE_APERTURE, SHARED_APERTURE};

pub(crate) const LANES: usize = 32;

/// One register of one half of a wave.
pub(crate) type Lanes<T = u32> = [T; LANES];

/// Pairs of registers beyond the architecture's, for lowering an instruction to several steps.
pub(crate) const TEMPORARIES: [Operand; 3] = [Operand::Vector(512), Operand::Vector(514), Operand::Vector(516)];
pub(crate) const SAVED_EXEC: Operand = Operand::Scalar(128);
/// After room for the longest operand that a temporary can stand for, a pair for each operand of one step.
pub(crate) const SPARE: usize = 520;

/// The vector registers of one half of a wave.
pub(crate) type Registers = [Lanes; SPARE + 8];

/// How an operand's bits are to be read, which decides what its constants and modifiers mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// No operand.
    Nothing,
    /// A lane's bit of a scalar mask.
    Bit,
    B16,
    F16,
    Bf16,
    B32,
    F32,
    U64,
    I64,
    F64,
}

/// The `MODE` register.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mode(pub u32);

impl Mode {
    /// Both two-bit fields have one setting for `f32`, and one for the other types.
    #[inline]
    fn field(self, low: u32, kind: Kind) -> u32 {
        self.0 >> (low + if kind == Kind::F32 { 0 } else { 2 }) & 3
    }

    /// To nearest, up, down, or towards zero.
    #[inline]
    pub fn rounding(self, kind: Kind) -> u32 {
        self.field(0, kind)
    }

    #[inline]
    pub fn flushes_inputs(self, kind: Kind) -> bool {
        matches!(kind, Kind::F16 | Kind::F32 | Kind::F64) && self.field(4, kind) & 1 == 0
    }

    #[inline]
    pub fn flushes_outputs(self, kind: Kind) -> bool {
        matches!(kind, Kind::F16 | Kind::F32 | Kind::F64) && self.field(4, kind) & 2 == 0
    }

    pub fn clamps_nan_to_zero(self) -> bool {
        self.0 >> 8 & 1 != 0
    }

    /// Whether conversions to 8-bit floats stop at the largest value.
    pub fn saturates(self) -> bool {
        self.0 >> 23 & 1 != 0
    }

    #[inline]
    pub fn ieee(self) -> bool {
        self.0 >> 9 & 1 != 0
    }
}

#[repr(C, align(64))]
pub(crate) struct Wave {
    pub vectors: [Registers; 2],
    /// Indexed by any `u8`, so that access needs no bounds check. Only the first 128 exist.
    pub scalars: [u32; 256],
    pub scc: bool,
    pub wide: bool,
    pub mode: Mode,
    /// The address of the instruction after the current block, unless a branch changes it.
    pub pc: u64,
    /// This wave's place in its workgroup.
    pub index: usize,
}

impl Wave {
    pub fn new() -> Box<Self> {
        // SAFETY: every field is valid as zeros.
        unsafe { Box::new_zeroed().assume_init() }
    }

    #[inline]
    pub fn halves(&self) -> Range<usize> {
        0..1 + usize::from(self.wide)
    }

    #[inline]
    pub fn lanes(&self) -> usize {
        LANES * self.halves().end
    }

    /// The active lanes of one half.
    #[inline]
    pub fn active(&self, half: usize) -> u32 {
        self.scalars[usize::from(EXEC) + (half & 1)]
    }

    #[inline]
    pub fn exec(&self) -> u64 {
        self.mask(Operand::Scalar(EXEC))
    }

    /// Reads a bit per lane.
    #[inline]
    pub fn mask(&self, operand: Operand) -> u64 {
        if self.wide { self.scalar(operand, Kind::U64) } else { self.scalar(operand, Kind::B32) }
    }

    #[inline]
    pub fn set_mask(&mut self, operand: Operand, bits: u64) {
        self.set_scalar(operand, if self.wide { Kind::U64 } else { Kind::B32 }, bits);
    }

    /// Reads an operand that is the same for every lane.
    #[inline(always)]
    pub fn scalar(&self, operand: Operand, kind: Kind) -> u64 {
        let double = matches!(kind, Kind::U64 | Kind::I64 | Kind::F64);
        let bits = match operand {
            Operand::Scalar(n) if double => {
                u64::from(self.scalars[usize::from(n)]) | u64::from(self.scalars[usize::from(n.wrapping_add(1))]) << 32
            }
            Operand::Scalar(n) => self.scalars[usize::from(n)].into(),
            Operand::Integer(value) => value as u64,
            Operand::Literal(bits) => match kind {
                Kind::F64 => u64::from(bits) << 32,
                Kind::I64 => bits as i32 as u64,
                _ => bits.into(),
            },
            other => self.rare_scalar(other, kind, double),
        };
        if double { bits } else { bits & 0xffff_ffff }
    }

    fn rare_scalar(&self, operand: Operand, kind: Kind, double: bool) -> u64 {
        match operand {
            Operand::Float(index) => {
                let value = FLOATS[usize::from(index)];
                match kind {
                    _ if double => value.to_bits(),
                    Kind::F16 => half::f16::from_f32(value as f32).to_bits().into(),
                    Kind::Bf16 => ((value as f32).to_bits() >> 16).into(),
                    _ => (value as f32).to_bits().into(),
                }
            }
            Operand::Special(Special::SharedBase) => SHARED_APERTURE,
            Operand::Special(Special::SharedLimit) => SHARED_APERTURE | 0xffff_ffff,
            Operand::Special(Special::PrivateBase) => PRIVATE_APERTURE,
            Operand::Special(Special::PrivateLimit) => PRIVATE_APERTURE | 0xffff_ffff,
            Operand::Special(Special::VccIsZero) => (self.mask(Operand::Scalar(VCC)) == 0).into(),
            Operand::Special(Special::ExecIsZero) => (self.exec() == 0).into(),
            Operand::Special(Special::Scc) => self.scc.into(),
            _ => 0,
        }
    }

    #[inline(always)]
    pub fn set_scalar(&mut self, operand: Operand, kind: Kind, bits: u64) {
        if let Operand::Scalar(n) = operand {
            self.scalars[usize::from(n)] = bits as u32;
            if matches!(kind, Kind::U64 | Kind::I64 | Kind::F64) {
                self.scalars[usize::from(n.wrapping_add(1))] = (bits >> 32) as u32;
            }
        }
    }

    /// Reads one word of an operand for one half, without modifiers.
    #[inline(always)]
    pub fn word(&self, operand: Operand, word: usize, half: usize, kind: Kind) -> Lanes {
        match operand {
            Operand::Vector(n) => self.vectors[half & 1][usize::from(n) + word],
            uniform => [(self.scalar(uniform, kind) >> (32 * (word & 1))) as u32; LANES],
        }
    }

    /// Reads a 64-bit operand for one half, without modifiers.
    #[inline(always)]
    pub fn double(&self, operand: Operand, half: usize, kind: Kind) -> Lanes<u64> {
        let low = self.word(operand, 0, half, kind);
        let high = self.word(operand, 1, half, kind);
        each(|lane| u64::from(low[lane]) | u64::from(high[lane]) << 32)
    }

    /// Writes one word of a vector operand, in the given lanes of one half.
    #[inline(always)]
    pub fn set_word(&mut self, operand: Operand, word: usize, half: usize, lanes: u32, values: &Lanes) {
        if let Operand::Vector(n) = operand {
            let register = &mut self.vectors[half & 1][usize::from(n) + word];
            if lanes == u32::MAX {
                *register = *values;
            } else {
                blend(register, lanes, values);
            }
        }
    }

    /// Reads a 32-bit operand across the whole wave.
    pub fn all_lanes(&self, operand: Operand, word: usize) -> [u32; 2 * LANES] {
        let halves = [0, 1].map(|half| self.word(operand, word, half, Kind::B32));
        let mut all = [0; 2 * LANES];
        all.copy_from_slice(halves.as_flattened());
        all
    }

    /// Writes a vector register in the given lanes of the whole wave.
    #[inline(always)]
    pub fn set_lanes(&mut self, operand: Operand, word: usize, lanes: u64, value: impl Fn(usize) -> u32) {
        for half in self.halves() {
            self.set_word(
                operand,
                word,
                half,
                (lanes >> (LANES * half)) as u32,
                &each(|lane| value(LANES * half + lane)),
            );
        }
    }
}

#[inline]
fn blend(register: &mut Lanes, lanes: u32, values: &Lanes) {
    for lane in 0..LANES {
        let keep = (lanes >> lane & 1).wrapping_sub(1);
        register[lane] = register[lane] & keep | values[lane] & !keep;
    }
}

/// Computes a value per lane, in a loop that the compiler vectorises.
#[inline(always)]
pub(crate) fn each<T: Copy + Default>(mut value: impl FnMut(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); LANES];
    for (lane, place) in values.iter_mut().enumerate() {
        *place = value(lane);
    }
    values
}

/// The positions of a mask's set bits, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
