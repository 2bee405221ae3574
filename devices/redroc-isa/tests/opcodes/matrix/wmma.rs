//! Tests the emulator's WMMA, RDNA's wave matrix multiply-accumulate, against products computed on the host.
//!
//! C and D are 16 × 16, A is 16 × `depth`, and B is `depth` × 16. A lane's number modulo 16 is its row of A, and its
//! column of B, C and D. The generations differ in what each *group* of 16 lanes holds:
//!
//! | | RDNA 3 | RDNA 4 |
//! | --- | --- | --- |
//! | A and B | A copy of all | Its own part |
//! | C and D | Every second or fourth row | Eight or four rows in a run |
//! | A 16-bit element of C or D | Has a register, in the half that `op_sel` chooses | Shares a register |

use super::{Matrix, element_bits, exact_limit, multiply_add};
use crate::harness::encode::{INLINE_ONE, LongFields, inline_integer, vgpr};
use crate::harness::{Cases, FloatResult, Place, Rig, Target};
use crate::numbers::{BF8_OCP, BFLOAT, F16, F32, FP8_OCP, I32, Type, bit};

const SIZE: usize = 16;
const BF16: Type = Type::Float(BFLOAT);
const E4M3: Type = Type::Float(FP8_OCP);
const E5M2: Type = Type::Float(BF8_OCP);

// The first vector register of each matrix.
// Each matrix takes at most eight registers.
const A: usize = 0;
const B: usize = 8;
const C: usize = 16;
const D: usize = 24;
const REGISTERS: usize = 32;

/// The mnemonic, and the types of A, of B, and of C and D.
const FLOAT_SHAPES: [(&str, [Type; 3]); 8] = [
    ("v_wmma_f32_16x16x16_f16", [F16, F16, F32]),
    ("v_wmma_f32_16x16x16_bf16", [BF16, BF16, F32]),
    ("v_wmma_f16_16x16x16_f16", [F16; 3]),
    ("v_wmma_bf16_16x16x16_bf16", [BF16; 3]),
    ("v_wmma_f32_16x16x16_fp8_fp8", [E4M3, E4M3, F32]),
    ("v_wmma_f32_16x16x16_fp8_bf8", [E4M3, E5M2, F32]),
    ("v_wmma_f32_16x16x16_bf8_fp8", [E5M2, E4M3, F32]),
    ("v_wmma_f32_16x16x16_bf8_bf8", [E5M2, E5M2, F32]),
];

/// The mnemonic, the bits of an element of A and B, and the depth.
const INTEGER_SHAPES: [(&str, u32, usize); 3] =
    [("v_wmma_i32_16x16x16_iu8", 8, 16), ("v_wmma_i32_16x16x16_iu4", 4, 16), ("v_wmma_i32_16x16x32_iu4", 4, 32)];

/// One instruction's types and modifiers.
#[derive(Clone, Copy)]
struct Product {
    a: Type,
    b: Type,
    result: Type,
    depth: usize,
    /// On RDNA 3, C and D are in the high halves of their registers.
    high_half: bool,
    /// An integer result saturates.
    clamp: bool,
    /// An element of A is infinite, or NaN in a format without infinity. It must reach its row of D and no other.
    has_infinity: bool,
    /// A bit each for A, B and C. `neg` negates the low half of each register of A and B, and `neg_hi` the high half.
    /// For C, `neg_hi` takes the absolute value and `neg` then negates.
    neg: u32,
    neg_hi: u32,
    /// The operand code and the value of a constant that stands for every element of C.
    constant_addend: Option<(u32, f64)>,
}

impl Product {
    fn new([a, b, result]: [Type; 3], depth: usize) -> Self {
        Self {
            a,
            b,
            result,
            depth,
            high_half: false,
            clamp: false,
            has_infinity: false,
            neg: 0,
            neg_hi: 0,
            constant_addend: None,
        }
    }
}

pub fn cases(cases: &mut Cases) {
    for (mnemonic, types) in FLOAT_SHAPES {
        cases.add(mnemonic, move |rig| {
            let plain = Product::new(types, SIZE);
            check(rig, plain);
            let high_half = plain.result.bits() == 16 && !rig.target.generation.wmma_splits_inputs;
            check(rig, Product { high_half, has_infinity: true, ..plain });

            // The 8-bit floats take no modifiers. Between them, the two products set each of the other bits.
            let allowed = if plain.a.bits() == 8 { 0b100 } else { 0b111 };
            let [neg, neg_hi] = [rig.random.word(), rig.random.word()];
            check(rig, Product { neg: neg & allowed, neg_hi: neg_hi & allowed, ..plain });
            check(rig, Product { neg: !neg & allowed, neg_hi: !neg_hi & allowed, ..plain });

            // The manuals do not say what an inline float means as a `bf16` addend.
            let constant = if plain.result == BF16 { (inline_integer(0), 0.0) } else { (INLINE_ONE, 1.0) };
            check(rig, Product { constant_addend: Some(constant), ..plain });
        });
    }

    for (mnemonic, bits, depth) in INTEGER_SHAPES {
        cases.add(mnemonic, move |rig| {
            let types = [Type::Unsigned(bits), Type::Signed(bits)];
            // Every combination of three bits: A is signed, B is signed, and the result saturates.
            for variant in 0..8 {
                let plain = Product::new([types[variant % 2], types[variant / 2 % 2], I32], depth);
                let constant_addend = (variant == 1).then_some((inline_integer(-3), -3.0));
                check(rig, Product { clamp: variant >= 4, constant_addend, ..plain });
            }
        });
    }
}

impl Product {
    /// Where step `k` of a row of A, or of a column of B, lies: which of a lane's packed values it is, and the groups
    /// of lanes that hold it.
    fn input(self, target: Target, k: usize) -> (usize, std::ops::Range<usize>) {
        if !target.generation.wmma_splits_inputs {
            return (k, 0..target.lanes / SIZE);
        }
        let (index, group) = match (target.lanes, self.a.bits(), self.depth) {
            (32, 16, _) => (k / 8 * 4 + k % 4, k / 4 % 2),
            // Sixteen 4-bit values fill only two groups, even in a wave that has four.
            (32, 8, _) | (_, 4, 16) => (k % 8, k / 8),
            (32, _, _) => (k % 16, k / 16),
            (_, 16, _) => (k % 4, k / 4),
            (_, 8, _) => (k % 4, k / 4 % 2 * 2 + k / 8),
            _ => (k % 8, k / 8 % 2 * 2 + k / 16),
        };
        (index, group..group + 1)
    }

    /// Where a row of C or D lies: its place from `first_register` on, and its group of lanes.
    fn output(self, target: Target, first_register: usize, row: usize) -> (Place, usize) {
        let bits = self.result.bits();
        if !target.generation.wmma_splits_inputs {
            let groups = target.lanes / SIZE;
            let shift = if self.high_half { 16 } else { 0 };
            return (Place { register: first_register + row / groups, shift, bits }, row % groups);
        }
        match target.lanes {
            32 => (Place::element(first_register, bits, row % 8), row / 8),
            _ => (Place::element(first_register, bits, row % 4), row / 4 % 2 * 2 + row / 8),
        }
    }

    /// The value to store for step `k` of A (source 0) or B (source 1), so that the modifiers make `value` of it.
    fn before_negation(self, source: usize, k: usize, value: f64) -> f64 {
        // In every layout the even steps are in the low halves.
        let negations = if k.is_multiple_of(2) { self.neg } else { self.neg_hi };
        if bit(negations.into(), source) { -value } else { value }
    }

    /// What the instruction adds, where its registers hold this element of C.
    fn addend(self, stored: f64) -> f64 {
        let value = self.constant_addend.map_or(stored, |(_, constant)| constant);
        let value = if bit(self.neg_hi.into(), 2) { value.abs() } else { value };
        if bit(self.neg.into(), 2) { -value } else { value }
    }
}

/// Requires the instruction to write D, and to leave the rest of a wave's random registers as they were.
fn check(rig: &mut Rig, product: Product) {
    let target = rig.target;
    let depth = product.depth;
    // Float elements are whole numbers up to this magnitude, at which every sum is exact.
    let limit = exact_limit(product.result, depth);
    let mut a = Matrix::random(&mut rig.random, [SIZE, depth], product.a, limit);
    let b = Matrix::random(&mut rig.random, [depth, SIZE], product.b, limit);
    let mut c = Matrix::random(&mut rig.random, [SIZE; 2], product.result, limit);
    if let (true, Type::Float(format)) = (product.has_infinity, product.a) {
        a.elements[rig.random.below(SIZE * depth)] = format.round(f64::INFINITY);
    }

    let mut before = rig.state(REGISTERS);
    before.exec = target.all_lanes();
    for k in 0..depth {
        let (index, groups) = product.input(target, k);
        for line in 0..SIZE {
            let a_bits = element_bits(product.a, product.before_negation(0, k, a.at(line, k)));
            let b_bits = element_bits(product.b, product.before_negation(1, k, b.at(k, line)));
            for lane in groups.clone().map(|group| SIZE * group + line) {
                before.vectors.set(Place::element(A, product.a.bits(), index), lane, a_bits);
                before.vectors.set(Place::element(B, product.b.bits(), index), lane, b_bits);
            }
        }
    }
    for (row, column, value) in c.entries() {
        let (place, group) = product.output(target, C, row);
        before.vectors.set(place, SIZE * group + column, element_bits(product.result, value));
    }
    for element in &mut c.elements {
        *element = product.addend(*element);
    }

    let mut expected = before.clone();
    let mut floats = Vec::new();
    for (row, column, value) in multiply_add(&a, &b, &c).entries() {
        let (place, group) = product.output(target, D, row);
        // `encode` saturates an integer, and `element_bits` wraps it.
        let bits = if product.clamp { product.result.encode(value) } else { element_bits(product.result, value) };
        expected.vectors.set(place, SIZE * group + column, bits);
        // No error is allowed (`ulps: 0`), but marking the results as floats lets any NaN pass for another. Infinity
        // times zero gives a NaN.
        if let (0, 0, Type::Float(format)) = (group, column, product.result) {
            floats.push(FloatResult { place, format, ulps: 0 });
        }
    }
    rig.check_floats(&encode(rig, product), &before, expected, &floats);
}

fn encode(rig: &Rig, product: Product) -> Vec<u32> {
    let is_signed = |ty| u32::from(matches!(ty, Type::Signed(_)));
    let addend = product.constant_addend.map_or(vgpr(C), |(code, _)| code);
    let fields = LongFields {
        destination: D,
        sources: [vgpr(A), vgpr(B), addend],
        // For integers, `neg` says which of A and B are signed.
        neg: product.neg | is_signed(product.a) | (is_signed(product.b) << 1),
        abs: product.neg_hi,
        // Bit 2 is that of the third source, C.
        op_sel: u32::from(product.high_half) << 2,
        // The default: each source's high 16 bits stay in their place.
        op_sel_hi: 0b111,
        clamp: product.clamp,
        ..LongFields::default()
    };
    rig.target.long(rig.opcode, fields)
}
