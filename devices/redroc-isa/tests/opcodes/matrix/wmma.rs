//! Tests the emulator's WMMA, RDNA 3's wave matrix multiply-accumulate, against 16 × 16 products computed on the host.
//!
//! Lane `i` holds row `i` of A and column `i` of B, packed, and every further group of 16 lanes holds a copy. C and D
//! lie row after row across the lanes, and then on through the registers. A 16-bit element of C or D has a register to
//! itself, in the half that `op_sel` chooses.

use super::{Matrix, element_bits, exact_limit, multiply_add};
use crate::harness::encode::{LongFields, vgpr};
use crate::harness::{Cases, FloatResult, Place, Rig};
use crate::numbers::{BFLOAT, F16, F32, I32, Type};

const SIZE: usize = 16;
const BF16: Type = Type::Float(BFLOAT);

// The first vector register of each matrix.
// Each matrix takes at most eight registers.
const A: usize = 0;
const B: usize = 8;
const C: usize = 16;
const D: usize = 24;
const REGISTERS: usize = 32;

/// The mnemonic, the type of A and B, and the type of C and D.
const FLOAT_SHAPES: [(&str, Type, Type); 4] = [
    ("v_wmma_f32_16x16x16_f16", F16, F32),
    ("v_wmma_f32_16x16x16_bf16", BF16, F32),
    ("v_wmma_f16_16x16x16_f16", F16, F16),
    ("v_wmma_bf16_16x16x16_bf16", BF16, BF16),
];

/// The mnemonic, and the bits of an element of A and B.
const INTEGER_SHAPES: [(&str, u32); 2] = [("v_wmma_i32_16x16x16_iu8", 8), ("v_wmma_i32_16x16x16_iu4", 4)];

/// One instruction's types and modifiers.
#[derive(Clone, Copy)]
struct Product {
    a: Type,
    b: Type,
    result: Type,
    /// C and D are in the high halves of their registers.
    high_half: bool,
    /// An integer result saturates.
    clamp: bool,
    /// An element of A is infinite, which must reach its row of D and no other.
    has_infinity: bool,
}

pub fn cases(cases: &mut Cases) {
    for (mnemonic, input, result) in FLOAT_SHAPES {
        cases.add(mnemonic, move |rig| {
            let plain = Product { a: input, b: input, result, high_half: false, clamp: false, has_infinity: false };
            check(rig, plain);
            check(rig, Product { high_half: result.bits() == 16, has_infinity: true, ..plain });
        });
    }

    for (mnemonic, bits) in INTEGER_SHAPES {
        cases.add(mnemonic, move |rig| {
            let types = [Type::Unsigned(bits), Type::Signed(bits)];
            // Every combination of three bits: A is signed, B is signed, and the result saturates.
            for variant in 0..8 {
                let a = types[variant % 2];
                let b = types[variant / 2 % 2];
                check(rig, Product { a, b, result: I32, high_half: false, clamp: variant >= 4, has_infinity: false });
            }
        });
    }
}

/// Requires the instruction to write D, and to leave the rest of a wave's random registers as they were.
fn check(rig: &mut Rig, product: Product) {
    let lanes = rig.target.lanes;
    // Float elements are whole numbers up to this magnitude, at which every sum is exact.
    let limit = exact_limit(product.result, SIZE);
    let mut a = Matrix::random(&mut rig.random, [SIZE; 2], product.a, limit);
    let b = Matrix::random(&mut rig.random, [SIZE; 2], product.b, limit);
    let c = Matrix::random(&mut rig.random, [SIZE; 2], product.result, limit);
    if product.has_infinity {
        a.elements[rig.random.below(SIZE * SIZE)] = f64::INFINITY;
    }

    let shift = if product.high_half { 16 } else { 0 };
    let place = |register| Place { register, shift, bits: product.result.bits() };
    let register_and_lane = |row, column| ((SIZE * row + column) / lanes, (SIZE * row + column) % lanes);

    let mut before = rig.state(REGISTERS);
    before.exec = rig.target.all_lanes();
    // `Place::element(first, bits, k)` is the `k`th value of those packed into the registers from `first` on.
    for lane in 0..lanes {
        for k in 0..SIZE {
            before.vectors.set(
                Place::element(A, product.a.bits(), k),
                lane,
                element_bits(product.a, a.at(lane % SIZE, k)),
            );
            before.vectors.set(
                Place::element(B, product.b.bits(), k),
                lane,
                element_bits(product.b, b.at(k, lane % SIZE)),
            );
        }
    }
    for (row, column, value) in c.entries() {
        let (register, lane) = register_and_lane(row, column);
        before.vectors.set(place(C + register), lane, element_bits(product.result, value));
    }

    let mut expected = before.clone();
    for (row, column, value) in multiply_add(&a, &b, &c).entries() {
        let (register, lane) = register_and_lane(row, column);
        // `encode` saturates an integer, and `element_bits` wraps it.
        let bits = if product.clamp { product.result.encode(value) } else { element_bits(product.result, value) };
        expected.vectors.set(place(D + register), lane, bits);
    }

    // No error is allowed (`ulps: 0`), but marking the results as floats lets any NaN pass for another. Infinity times
    // zero gives a NaN.
    let mut floats = Vec::new();
    if let Some(format) = product.result.format() {
        floats.extend((D..D + SIZE * SIZE / lanes).map(|register| FloatResult {
            place: place(register),
            format,
            ulps: 0,
        }));
    }
    rig.check_floats(&encode(rig, product), &before, expected, &floats);
}

fn encode(rig: &Rig, product: Product) -> Vec<u32> {
    let is_signed = |ty| u32::from(matches!(ty, Type::Signed(_)));
    let fields = LongFields {
        destination: D,
        sources: [A, B, C].map(vgpr),
        // For integers, `neg` says which of A and B are signed.
        neg: is_signed(product.a) | (is_signed(product.b) << 1),
        // Bit 2 is that of the third source, C.
        op_sel: u32::from(product.high_half) << 2,
        // The default: each source's high 16 bits stay in their place.
        op_sel_hi: 0b111,
        clamp: product.clamp,
        ..LongFields::default()
    };
    rig.target.long(rig.opcode, fields)
}
