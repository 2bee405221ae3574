//! Tests the emulator's scalar arithmetic, logic and comparisons against AMD's manuals, and the instructions that
//! combine a value with EXEC (the mask of active lanes) or index by the register M0.
//!
//! Each table row defines an operation under each generation's spelling, and a GPU skips those that it lacks. A trial
//! puts the sources in a wave of random scalar registers (`rig.state(0)` has no vector ones), and requires the
//! instruction to change exactly what the row says.

use crate::harness::encode::{LITERAL, inline_integer};
use crate::harness::{Cases, Encoding, Rig, State, edges};
use crate::numbers::{
    I16, I32, I64, Type, U16, U32, U64, field, first_one_from_bottom, first_one_from_top, first_unlike_sign, ones,
    signed_field,
};

// Scalar registers.
const SOURCES: [u32; 2] = [0, 2];
const DESTINATION: u32 = 4;

/// What an operation can read.
#[derive(Clone, Copy)]
struct Inputs {
    a: i128,
    b: i128,
    /// The destination's value beforehand.
    old: i128,
    scc: i128,
}

/// What an operation does to SCC, the scalar condition code.
#[derive(Clone, Copy)]
enum Scc {
    Kept,
    NonZero,
    /// Set if the exact result does not fit its type: a carry, a borrow or a signed overflow.
    Overflow,
    /// Set if this condition holds.
    Is(fn(Inputs) -> bool),
}

/// The mnemonics, the types of the result and of both sources, the exact result, and the effect on SCC.
/// An operation with a 16-bit second source has it in the instruction, and its first source is its destination.
type Row = (&'static str, [Type; 3], fn(Inputs) -> i128, Scc);

const ARITHMETIC: &[Row] = &[
    ("s_add_u32 s_add_co_u32", [U32; 3], |x| x.a + x.b, Scc::Overflow),
    ("s_add_i32 s_add_co_i32", [I32; 3], |x| x.a + x.b, Scc::Overflow),
    ("s_sub_u32 s_sub_co_u32", [U32; 3], |x| x.a - x.b, Scc::Overflow),
    ("s_sub_i32 s_sub_co_i32", [I32; 3], |x| x.a - x.b, Scc::Overflow),
    ("s_addc_u32 s_add_co_ci_u32", [U32; 3], |x| x.a + x.b + x.scc, Scc::Overflow),
    ("s_subb_u32 s_sub_co_ci_u32", [U32; 3], |x| x.a - x.b - x.scc, Scc::Overflow),
    ("s_add_nc_u64", [U64; 3], |x| x.a + x.b, Scc::Kept),
    ("s_sub_nc_u64", [U64; 3], |x| x.a - x.b, Scc::Kept),
    // The product may not fit `i128`, but its low bits are right.
    ("s_mul_u64", [U64; 3], |x| x.a.wrapping_mul(x.b), Scc::Kept),
    ("s_lshl1_add_u32", [U32; 3], |x| 2 * x.a + x.b, Scc::Overflow),
    ("s_lshl2_add_u32", [U32; 3], |x| 4 * x.a + x.b, Scc::Overflow),
    ("s_lshl3_add_u32", [U32; 3], |x| 8 * x.a + x.b, Scc::Overflow),
    ("s_lshl4_add_u32", [U32; 3], |x| 16 * x.a + x.b, Scc::Overflow),
    ("s_mul_i32", [I32; 3], |x| x.a * x.b, Scc::Kept),
    ("s_mul_hi_u32", [U32; 3], |x| (x.a * x.b) >> 32, Scc::Kept),
    ("s_mul_hi_i32", [I32; 3], |x| (x.a * x.b) >> 32, Scc::Kept),
    ("s_abs_i32", [I32; 3], |x| x.a.abs(), Scc::NonZero),
    ("s_absdiff_i32", [I32; 3], |x| signed_field(x.a - x.b, 0, 32).abs(), Scc::NonZero),
    ("s_min_i32", [I32; 3], |x| x.a.min(x.b), Scc::Is(|x| x.a < x.b)),
    ("s_min_u32", [U32; 3], |x| x.a.min(x.b), Scc::Is(|x| x.a < x.b)),
    ("s_max_i32", [I32; 3], |x| x.a.max(x.b), Scc::Is(|x| x.a >= x.b)),
    ("s_max_u32", [U32; 3], |x| x.a.max(x.b), Scc::Is(|x| x.a >= x.b)),
    ("s_movk_i32", [I32, I32, I16], |x| x.b, Scc::Kept),
    ("s_cmovk_i32", [I32, I32, I16], |x| if x.scc == 1 { x.b } else { x.old }, Scc::Kept),
    ("s_addk_i32 s_addk_co_i32", [I32, I32, I16], |x| x.a + x.b, Scc::Overflow),
    ("s_mulk_i32", [I32, I32, I16], |x| x.a * x.b, Scc::Kept),
];

/// `field(value, low, count)` takes `count` bits from bit `low` up, so `field(-1, 0, n)` is a mask of `n` bits.
const BIT_FIELDS: &[Row] = &[
    ("s_lshl_b32", [U32; 3], |x| x.a << (x.b % 32), Scc::NonZero),
    ("s_lshl_b64", [U64, U64, U32], |x| x.a << (x.b % 64), Scc::NonZero),
    ("s_lshr_b32", [U32; 3], |x| x.a >> (x.b % 32), Scc::NonZero),
    ("s_lshr_b64", [U64, U64, U32], |x| x.a >> (x.b % 64), Scc::NonZero),
    ("s_ashr_i32", [I32, I32, U32], |x| x.a >> (x.b % 32), Scc::NonZero),
    ("s_ashr_i64", [I64, I64, U32], |x| x.a >> (x.b % 64), Scc::NonZero),
    ("s_bfe_u32", [U32; 3], |x| field(x.a, x.b % 32, extracted_width(x.b)), Scc::NonZero),
    ("s_bfe_u64", [U64, U64, U32], |x| field(x.a, x.b % 64, extracted_width(x.b)), Scc::NonZero),
    ("s_bfe_i32", [I32, I32, U32], |x| signed_field(x.a, x.b % 32, extracted_width(x.b)), Scc::NonZero),
    ("s_bfe_i64", [I64, I64, U32], |x| signed_field(x.a, x.b % 64, extracted_width(x.b)), Scc::NonZero),
    ("s_bfm_b32", [U32; 3], |x| field(-1, 0, x.a % 32) << (x.b % 32), Scc::Kept),
    ("s_bfm_b64", [U64, U32, U32], |x| field(-1, 0, x.a % 64) << (x.b % 64), Scc::Kept),
    ("s_bitset0_b32", [U32; 3], |x| x.old & !(1 << (x.a % 32)), Scc::Kept),
    ("s_bitset0_b64", [U64, U32, U32], |x| x.old & !(1 << (x.a % 64)), Scc::Kept),
    ("s_bitset1_b32", [U32; 3], |x| x.old | (1 << (x.a % 32)), Scc::Kept),
    ("s_bitset1_b64", [U64, U32, U32], |x| x.old | (1 << (x.a % 64)), Scc::Kept),
    // These set only SCC. A result of `x.old` says that the destination register must not change.
    ("s_bitcmp0_b32", [U32; 3], |x| x.old, Scc::Is(|x| field(x.a, x.b % 32, 1) == 0)),
    ("s_bitcmp0_b64", [U32, U64, U32], |x| x.old, Scc::Is(|x| field(x.a, x.b % 64, 1) == 0)),
    ("s_bitcmp1_b32", [U32; 3], |x| x.old, Scc::Is(|x| field(x.a, x.b % 32, 1) == 1)),
    ("s_bitcmp1_b64", [U32, U64, U32], |x| x.old, Scc::Is(|x| field(x.a, x.b % 64, 1) == 1)),
    ("s_brev_b32", [U32; 3], |x| (x.a as u32).reverse_bits().into(), Scc::Kept),
    ("s_brev_b64", [U64; 3], |x| (x.a as u64).reverse_bits().into(), Scc::Kept),
    ("s_bcnt0_i32_b32", [U32; 3], |x| (x.a as u32).count_zeros().into(), Scc::NonZero),
    ("s_bcnt0_i32_b64", [U32, U64, U32], |x| (x.a as u64).count_zeros().into(), Scc::NonZero),
    ("s_bcnt1_i32_b32", [U32; 3], |x| x.a.count_ones().into(), Scc::NonZero),
    ("s_bcnt1_i32_b64", [U32, U64, U32], |x| x.a.count_ones().into(), Scc::NonZero),
    ("s_ff0_i32_b32", [I32, U32, U32], |x| first_one_from_bottom(!x.a, 32), Scc::Kept),
    ("s_ff0_i32_b64", [I32, U64, U32], |x| first_one_from_bottom(!x.a, 64), Scc::Kept),
    ("s_ctz_i32_b32 s_ff1_i32_b32", [I32, U32, U32], |x| first_one_from_bottom(x.a, 32), Scc::Kept),
    ("s_ctz_i32_b64 s_ff1_i32_b64", [I32, U64, U32], |x| first_one_from_bottom(x.a, 64), Scc::Kept),
    ("s_clz_i32_u32 s_flbit_i32_b32", [I32, U32, U32], |x| first_one_from_top(x.a, 32), Scc::Kept),
    ("s_clz_i32_u64 s_flbit_i32_b64", [I32, U64, U32], |x| first_one_from_top(x.a, 64), Scc::Kept),
    ("s_cls_i32 s_flbit_i32", [I32; 3], |x| first_unlike_sign(x.a, 32), Scc::Kept),
    ("s_cls_i32_i64 s_flbit_i32_i64", [I32, I64, U32], |x| first_unlike_sign(x.a, 64), Scc::Kept),
    ("s_sext_i32_i8", [I32; 3], |x| signed_field(x.a, 0, 8), Scc::Kept),
    ("s_sext_i32_i16", [I32; 3], |x| signed_field(x.a, 0, 16), Scc::Kept),
    ("s_pack_ll_b32_b16", [U32; 3], |x| field(x.a, 0, 16) | (field(x.b, 0, 16) << 16), Scc::Kept),
    ("s_pack_lh_b32_b16", [U32; 3], |x| field(x.a, 0, 16) | (field(x.b, 16, 16) << 16), Scc::Kept),
    ("s_pack_hl_b32_b16", [U32; 3], |x| field(x.a, 16, 16) | (field(x.b, 0, 16) << 16), Scc::Kept),
    ("s_pack_hh_b32_b16", [U32; 3], |x| field(x.a, 16, 16) | (field(x.b, 16, 16) << 16), Scc::Kept),
    (
        "s_bitreplicate_b64_b32",
        [U64, U32, U32],
        |x| (0..32).map(|i| (3 * field(x.a, i, 1)) << (2 * i)).sum(),
        Scc::Kept,
    ),
];

/// The width that the second source of `s_bfe` asks for. Beyond 64 bits it makes no difference. The width is in bits 16
/// to 22 of `control`.
fn extracted_width(control: i128) -> i128 {
    field(control, 16, 7).min(64)
}

/// Whether any of the four lanes of a quad is on in a lane mask, as 0 or 1.
fn quad_is_used(mask: i128, quad: i128) -> i128 {
    (field(mask, 4 * quad, 4) != 0).into()
}

/// Mnemonics with `*` for `b32` or `b64`, the result, and the effect on SCC.
type BitwiseRow = (&'static str, fn(Inputs) -> i128, Scc);

const BITWISE: &[BitwiseRow] = &[
    ("s_mov_*", |x| x.a, Scc::Kept),
    ("s_cmov_*", |x| if x.scc == 1 { x.a } else { x.old }, Scc::Kept),
    ("s_cselect_*", |x| if x.scc == 1 { x.a } else { x.b }, Scc::Kept),
    ("s_not_*", |x| !x.a, Scc::NonZero),
    ("s_and_*", |x| x.a & x.b, Scc::NonZero),
    ("s_or_*", |x| x.a | x.b, Scc::NonZero),
    ("s_xor_*", |x| x.a ^ x.b, Scc::NonZero),
    ("s_nand_*", |x| !(x.a & x.b), Scc::NonZero),
    ("s_nor_*", |x| !(x.a | x.b), Scc::NonZero),
    ("s_xnor_*", |x| !(x.a ^ x.b), Scc::NonZero),
    ("s_and_not1_* s_andn2_*", |x| x.a & !x.b, Scc::NonZero),
    ("s_or_not1_* s_orn2_*", |x| x.a | !x.b, Scc::NonZero),
    ("s_quadmask_*", |x| (0..16).map(|quad| quad_is_used(x.a, quad) << quad).sum(), Scc::NonZero),
    ("s_wqm_*", |x| (0..16).map(|quad| (15 * quad_is_used(x.a, quad)) << (4 * quad)).sum(), Scc::NonZero),
];

/// A condition's part of the mnemonic, and its meaning.
type Condition = (&'static str, fn(Inputs) -> bool);

const CONDITIONS: &[Condition] = &[
    ("eq", |x| x.a == x.b),
    ("lg", |x| x.a != x.b),
    ("gt", |x| x.a > x.b),
    ("ge", |x| x.a >= x.b),
    ("lt", |x| x.a < x.b),
    ("le", |x| x.a <= x.b),
];

/// Mnemonics with `*` for `b32` or `b64`, and the new EXEC from the source and the old EXEC.
type ExecRow = (&'static str, fn(u64, u64) -> u64);

const EXEC_UPDATES: &[ExecRow] = &[
    ("s_and_saveexec_*", |a, exec| a & exec),
    ("s_or_saveexec_*", |a, exec| a | exec),
    ("s_xor_saveexec_*", |a, exec| a ^ exec),
    ("s_nand_saveexec_*", |a, exec| !(a & exec)),
    ("s_nor_saveexec_*", |a, exec| !(a | exec)),
    ("s_xnor_saveexec_*", |a, exec| !(a ^ exec)),
    ("s_and_not0_saveexec_* s_andn1_saveexec_* s_and_not0_wrexec_* s_andn1_wrexec_*", |a, exec| !a & exec),
    ("s_and_not1_saveexec_* s_andn2_saveexec_* s_and_not1_wrexec_* s_andn2_wrexec_*", |a, exec| a & !exec),
    ("s_or_not0_saveexec_* s_orn1_saveexec_*", |a, exec| !a | exec),
    ("s_or_not1_saveexec_* s_orn2_saveexec_*", |a, exec| a | !exec),
];

pub fn cases(cases: &mut Cases) {
    for &(mnemonics, types, result, scc) in ARITHMETIC.iter().chain(BIT_FIELDS) {
        Operation { types, result, scc }.add(cases, mnemonics);
    }

    for &(condition, holds) in CONDITIONS {
        // A comparison sets only SCC, so the destination keeps its old value. `ty.name` puts the type in place of `*`.
        let comparison = |types| Operation { types, result: |x| x.old, scc: Scc::Is(holds) };
        for ty in [I32, U32, U64] {
            comparison([ty; 3]).add(cases, &ty.name(&format!("s_cmp_{condition}_*")));
        }
        for (ty, immediate) in [(I32, I16), (U32, U16)] {
            comparison([ty, ty, immediate]).add(cases, &ty.name(&format!("s_cmpk_{condition}_*")));
        }
    }

    for (ty, suffix) in [(U32, "b32"), (U64, "b64")] {
        for &(pattern, result, scc) in BITWISE {
            Operation { types: [ty; 3], result, scc }.add(cases, &pattern.replace('*', suffix));
        }
        // A wave of 32 lanes has no upper half of EXEC to compare.
        if ty.bits() as usize <= cases.target.lanes {
            for &(pattern, update) in EXEC_UPDATES {
                cases.add(&pattern.replace('*', suffix), move |rig| check_exec_update(rig, ty, update));
            }
        }
        // The arguments are M0, and what it adds to the source's and to the destination's number. 6 is an arbitrary
        // even number, which keeps a pair of registers aligned.
        cases.add(&format!("s_movrels_{suffix}"), move |rig| check_relative_move(rig, ty, 6, [6, 0]));
        cases.add(&format!("s_movreld_{suffix}"), move |rig| check_relative_move(rig, ty, 6, [0, 6]));
    }
    // Here M0 has the source's index in its low half, and the destination's in its high half.
    cases.add("s_movrelsd_2_b32", |rig| check_relative_move(rig, U32, 3 | (9 << 16), [3, 9]));
}

#[derive(Clone, Copy)]
struct Operation {
    types: [Type; 3],
    result: fn(Inputs) -> i128,
    scc: Scc,
}

impl Operation {
    fn add(self, cases: &mut Cases, mnemonics: &str) {
        cases.add(mnemonics, move |rig| match rig.target.shortest_encoding(rig.opcode) {
            // SOPK is the encoding with a 16-bit immediate.
            Encoding::Sopk => self.check_with_immediates(rig),
            _ => self.check_with_registers(rig),
        });
    }

    fn check_with_registers(self, rig: &mut Rig) {
        /// How many of each source's edge values meet each of the other's.
        /// This count and the next are arbitrary.
        const EDGES: usize = 4;
        const RANDOM_PAIRS: usize = 10;
        let [_, a_type, b_type] = self.types;

        let body = rig.target.scalar(rig.opcode, DESTINATION, SOURCES);
        for trial in 0..EDGES * EDGES + RANDOM_PAIRS {
            // The first edge values are 0, 1, -1 and the signed minimum. An `awkward` value is an edge value, one of
            // modest size, or any bits.
            let [a, b] = match trial < EDGES * EDGES {
                true => [edges(a_type, trial / EDGES), edges(b_type, trial % EDGES)],
                false => [rig.random.awkward(a_type), rig.random.awkward(b_type)],
            };
            let mut before = rig.state(0);
            before.set_scalar(SOURCES[0], a_type.bits(), a);
            before.set_scalar(SOURCES[1], b_type.bits(), b);
            self.check(rig, &body, &before, [a, b]);
        }

        // Constants in place of the first source. An inline integer is sign-extended to 64 bits.
        let before = rig.state(0);
        let b = before.scalar(SOURCES[1], b_type.bits());
        let (a, body) = if a_type.bits() == 64 {
            (-3i64 as u64, rig.target.scalar(rig.opcode, DESTINATION, [inline_integer(-3), SOURCES[1]]))
        } else {
            let literal = rig.random.word();
            (
                literal.into(),
                [rig.target.scalar(rig.opcode, DESTINATION, [LITERAL, SOURCES[1]]), vec![literal]].concat(),
            )
        };
        self.check(rig, &body, &before, [a, b]);
    }

    fn check_with_immediates(self, rig: &mut Rig) {
        let [_, register_type, immediate_type] = self.types;
        // The greatest immediate without the sign bit, the least with it, and any.
        for immediate in [0x7fff, 0x8000, rig.random.word() as u16] {
            let body = rig.target.sopk(rig.opcode, DESTINATION, immediate);
            let same_value = register_type.wrap(immediate_type.integer(immediate.into()));
            // The immediate as the opcode extends it, the immediate zero-extended, zero, the limits of `i32`, and any.
            for a in [same_value, immediate.into(), 0, 0x7fff_ffff, 0x8000_0000, rig.random.word().into()] {
                let mut before = rig.state(0);
                before.set_scalar(DESTINATION, 32, a);
                self.check(rig, &body, &before, [a, immediate.into()]);
            }
        }
    }

    /// Checks one execution, whose sources have the given bits.
    fn check(self, rig: &mut Rig, body: &[u32], before: &State, [a, b]: [u64; 2]) {
        let [result_type, a_type, b_type] = self.types;
        let old = result_type.integer(before.scalar(DESTINATION, result_type.bits()));
        let inputs = Inputs { a: a_type.integer(a), b: b_type.integer(b), old, scc: before.scc.into() };
        let exact = (self.result)(inputs);

        let mut expected = before.clone();
        expected.set_scalar(DESTINATION, result_type.bits(), result_type.wrap(exact));
        expected.scc = match self.scc {
            Scc::Kept => before.scc,
            Scc::NonZero => result_type.wrap(exact) != 0,
            // Saturating changes a value just if it is out of the type's range.
            Scc::Overflow => result_type.saturate(exact) != exact,
            Scc::Is(condition) => condition(inputs),
        };
        rig.check(body, before, expected);
    }
}

/// A `saveexec` instruction returns the old EXEC, and a `wrexec` one the new. A 32-bit one changes only the low half.
fn check_exec_update(rig: &mut Rig, ty: Type, update: fn(u64, u64) -> u64) {
    let width = ones(ty.bits());
    let body = rig.target.scalar(rig.opcode, DESTINATION, SOURCES);
    let some = rig.random.some_lanes(rig.target.lanes);
    for exec in [0, some, rig.target.all_lanes()] {
        for source in [0, exec, !exec, rig.random.bits()] {
            let mut before = rig.state(0);
            before.exec = exec;
            before.set_scalar(SOURCES[0], ty.bits(), source);

            let updated = update(source, exec) & width;
            let mut expected = before.clone();
            expected.exec = exec & !width | updated;
            expected.scc = updated != 0;
            expected.set_scalar(DESTINATION, ty.bits(), if rig.opcode.contains("wrexec") { updated } else { exec });
            rig.check(&body, &before, expected);
        }
    }
}

/// Checks a move whose source and destination lie that many registers further on, given this value of M0.
fn check_relative_move(rig: &mut Rig, ty: Type, m0: u32, [source_offset, destination_offset]: [u32; 2]) {
    let mut before = rig.state(0);
    before.m0 = m0;
    let mut expected = before.clone();
    let value = before.scalar(SOURCES[0] + source_offset, ty.bits());
    expected.set_scalar(DESTINATION + destination_offset, ty.bits(), value);
    rig.check(&rig.target.scalar(rig.opcode, DESTINATION, SOURCES), &before, expected);
}
