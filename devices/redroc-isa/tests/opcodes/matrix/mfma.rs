//! Tests the emulator's MFMA, CDNA's matrix fused multiply-add, against products computed on the host. One instruction
//! computes one or more independent products, called *blocks*.
//!
//! In each block C and D are `size` × `size`, A is `size` × `depth`, and B is `depth` × `size`.

use super::{Matrix, element_bits, exact_limit, multiply_add};
use crate::harness::encode::{LongFields, inline_integer, vgpr};
use crate::harness::{Cases, Place, Registers, Rig, State};
use crate::numbers::{BF8_FNUZ, BFLOAT, F16, F32, F64, FP8_FNUZ, I32, Type, bit};

const LANES: usize = 64;

const BF16: Type = Type::Float(BFLOAT);
const I8: Type = Type::Signed(8);
const E4M3: Type = Type::Float(FP8_FNUZ);
const E5M2: Type = Type::Float(BF8_FNUZ);

/// The mnemonics on gfx90a and gfx942, the size, depth and number of blocks, and the types of A, B and the result.
type Row = (&'static str, [usize; 3], [Type; 3]);

const SHAPES: &[Row] = &[
    ("v_mfma_f32_32x32x1f32 v_mfma_f32_32x32x1_2b_f32", [32, 1, 2], [F32; 3]),
    ("v_mfma_f32_16x16x1f32 v_mfma_f32_16x16x1_4b_f32", [16, 1, 4], [F32; 3]),
    ("v_mfma_f32_4x4x1f32 v_mfma_f32_4x4x1_16b_f32", [4, 1, 16], [F32; 3]),
    ("v_mfma_f32_32x32x2f32 v_mfma_f32_32x32x2_f32", [32, 2, 1], [F32; 3]),
    ("v_mfma_f32_16x16x4f32 v_mfma_f32_16x16x4_f32", [16, 4, 1], [F32; 3]),
    // The two `xf32` opcodes keep 11 bits of each factor, which the elements here do not exceed.
    ("v_mfma_f32_32x32x4_xf32", [32, 4, 1], [F32; 3]),
    ("v_mfma_f32_16x16x8_xf32", [16, 8, 1], [F32; 3]),
    ("v_mfma_f64_16x16x4f64 v_mfma_f64_16x16x4_f64", [16, 4, 1], [F64; 3]),
    ("v_mfma_f64_4x4x4f64 v_mfma_f64_4x4x4_4b_f64", [4, 4, 4], [F64; 3]),
    ("v_mfma_f32_32x32x4f16 v_mfma_f32_32x32x4_2b_f16", [32, 4, 2], [F16, F16, F32]),
    ("v_mfma_f32_16x16x4f16 v_mfma_f32_16x16x4_4b_f16", [16, 4, 4], [F16, F16, F32]),
    ("v_mfma_f32_4x4x4f16 v_mfma_f32_4x4x4_16b_f16", [4, 4, 16], [F16, F16, F32]),
    ("v_mfma_f32_32x32x8f16 v_mfma_f32_32x32x8_f16", [32, 8, 1], [F16, F16, F32]),
    ("v_mfma_f32_16x16x16f16 v_mfma_f32_16x16x16_f16", [16, 16, 1], [F16, F16, F32]),
    ("v_mfma_f32_32x32x4bf16_1k v_mfma_f32_32x32x4_2b_bf16", [32, 4, 2], [BF16, BF16, F32]),
    ("v_mfma_f32_16x16x4bf16_1k v_mfma_f32_16x16x4_4b_bf16", [16, 4, 4], [BF16, BF16, F32]),
    ("v_mfma_f32_4x4x4bf16_1k v_mfma_f32_4x4x4_16b_bf16", [4, 4, 16], [BF16, BF16, F32]),
    ("v_mfma_f32_32x32x8bf16_1k v_mfma_f32_32x32x8_bf16", [32, 8, 1], [BF16, BF16, F32]),
    ("v_mfma_f32_16x16x16bf16_1k v_mfma_f32_16x16x16_bf16", [16, 16, 1], [BF16, BF16, F32]),
    ("v_mfma_f32_32x32x2bf16", [32, 2, 2], [BF16, BF16, F32]),
    ("v_mfma_f32_16x16x2bf16", [16, 2, 4], [BF16, BF16, F32]),
    ("v_mfma_f32_4x4x2bf16", [4, 2, 16], [BF16, BF16, F32]),
    ("v_mfma_f32_32x32x4bf16", [32, 4, 1], [BF16, BF16, F32]),
    ("v_mfma_f32_16x16x8bf16", [16, 8, 1], [BF16, BF16, F32]),
    ("v_mfma_i32_32x32x4i8 v_mfma_i32_32x32x4_2b_i8", [32, 4, 2], [I8, I8, I32]),
    ("v_mfma_i32_16x16x4i8 v_mfma_i32_16x16x4_4b_i8", [16, 4, 4], [I8, I8, I32]),
    ("v_mfma_i32_4x4x4i8 v_mfma_i32_4x4x4_16b_i8", [4, 4, 16], [I8, I8, I32]),
    ("v_mfma_i32_32x32x8i8", [32, 8, 1], [I8, I8, I32]),
    ("v_mfma_i32_16x16x16i8", [16, 16, 1], [I8, I8, I32]),
    ("v_mfma_i32_32x32x16_i8", [32, 16, 1], [I8, I8, I32]),
    ("v_mfma_i32_16x16x32_i8", [16, 32, 1], [I8, I8, I32]),
    ("v_mfma_f32_32x32x16_fp8_fp8", [32, 16, 1], [E4M3, E4M3, F32]),
    ("v_mfma_f32_32x32x16_fp8_bf8", [32, 16, 1], [E4M3, E5M2, F32]),
    ("v_mfma_f32_32x32x16_bf8_fp8", [32, 16, 1], [E5M2, E4M3, F32]),
    ("v_mfma_f32_32x32x16_bf8_bf8", [32, 16, 1], [E5M2, E5M2, F32]),
    ("v_mfma_f32_16x16x32_fp8_fp8", [16, 32, 1], [E4M3, E4M3, F32]),
    ("v_mfma_f32_16x16x32_fp8_bf8", [16, 32, 1], [E4M3, E5M2, F32]),
    ("v_mfma_f32_16x16x32_bf8_fp8", [16, 32, 1], [E5M2, E4M3, F32]),
    ("v_mfma_f32_16x16x32_bf8_bf8", [16, 32, 1], [E5M2, E5M2, F32]),
];

// The first register of each matrix. D follows C.
// A and B take at most two registers each.
const A: usize = 0;
const B: usize = 2;
const C: usize = 4;

#[derive(Clone, Copy)]
struct Shape {
    size: usize,
    depth: usize,
    blocks: usize,
    a: Type,
    b: Type,
    result: Type,
}

#[derive(Clone, Copy, Default)]
struct Modifiers {
    /// Which of A, B, and C with D are in accumulation registers, CDNA's second file of vector registers.
    in_accumulators: [bool; 3],
    /// C is the constant zero.
    no_addend: bool,
    /// `cbsz` and `abid`: each group of 2^`group_bits` blocks uses the A of its `group_source`th block.
    group_bits: usize,
    group_source: usize,
    /// `blgp`: how B's lanes are rearranged.
    lane_pattern: usize,
    /// For `f64` on gfx942, the field of `blgp` has a bit each to negate A, B and C.
    negations: u64,
}

pub fn cases(cases: &mut Cases) {
    for &(mnemonics, [size, depth, blocks], [a, b, result]) in SHAPES {
        let shape = Shape { size, depth, blocks, a, b, result };
        // Each GPU runs this for those of the mnemonics that it has.
        cases.add(mnemonics, move |rig| {
            check(rig, shape, Modifiers::default());
            let modifiers = choose_modifiers(rig, shape);
            check(rig, shape, modifiers);
        });
    }
}

fn choose_modifiers(rig: &mut Rig, shape: Shape) -> Modifiers {
    let random = &mut rig.random;
    let in_accumulators = [random.flag(), random.flag(), true];
    let mut modifiers = Modifiers { in_accumulators, no_addend: random.one_in(4), ..Modifiers::default() };
    if shape.result == F64 && rig.target.generation.f64_mfma_negates {
        // Any of the seven non-empty sets of A, B and C.
        modifiers.negations = 1 + random.below(7) as u64;
    } else if shape.result != F64 && shape.blocks > 1 {
        modifiers.group_bits = random.below(shape.blocks.ilog2() as usize + 1);
        modifiers.group_source = random.below(1 << modifiers.group_bits);
        // `blgp` has three bits, and so eight patterns.
        modifiers.lane_pattern = random.below(8);
    }
    modifiers
}

impl Shape {
    /// Where step `k` of a row of A, or of a column of B, lies: its place (a register and a range of its bits) from
    /// `first_register`, and its lane. Lanes run through the rows, then the blocks, then the runs of steps that one
    /// lane holds.
    fn input(self, first_register: usize, block: usize, row: usize, k: usize) -> (Place, usize) {
        // How many consecutive steps of `k` a lane holds: all elements of A, shared among the 64 lanes.
        let run = self.depth * self.size * self.blocks / LANES;
        let lane = row + self.size * (block + self.blocks * (k / run));
        (Place::element(first_register, self.a.bits(), k % run), lane)
    }

    /// Where an element of C or D lies. A lane holds a strip of four rows of one column, or a single `f64`. The strips
    /// fill the lanes column by column, and then go on in the next registers.
    fn output(self, first_register: usize, block: usize, row: usize, column: usize) -> (Place, usize) {
        let strip_rows = if self.result == F64 { 1 } else { 4 };
        let strip = match self.result {
            // The blocks are interleaved row by row.
            F64 => row * self.blocks + block,
            _ => (block * self.size + row) / strip_rows,
        };
        let slot = strip * self.size + column;
        let index = slot / LANES * strip_rows + row % strip_rows;
        (Place::element(first_register, self.result.bits(), index), slot % LANES)
    }

    /// How many registers C takes, and so does D.
    fn output_registers(self) -> usize {
        self.blocks * self.size * self.size / LANES * self.result.bits() as usize / 32
    }
}

/// The lane whose B a lane uses.
fn rearranged(lane: usize, pattern: usize) -> usize {
    match pattern {
        0 => lane,
        // The low half of the wave twice, or the high half twice.
        1 | 2 => lane % 32 + 32 * (pattern - 1),
        // A rotation by 16 lanes.
        3 => (lane + 16) % LANES,
        // One quarter of the wave, four times.
        _ => lane % 16 + 16 * (pattern - 4),
    }
}

fn file(state: &mut State, accumulators: bool) -> &mut Registers {
    if accumulators { &mut state.accumulators } else { &mut state.vectors }
}

/// Requires the instruction to write D, and change nothing else. The state is random and has some lanes off, since
/// matrix instructions ignore EXEC, the mask of active lanes.
fn check(rig: &mut Rig, shape: Shape, modifiers: Modifiers) {
    let Shape { size, depth, .. } = shape;
    let [a_in_accumulators, b_in_accumulators, c_in_accumulators] = modifiers.in_accumulators;
    let first_of_d = C + shape.output_registers();
    let register_count = first_of_d + shape.output_registers();

    // With C and D in accumulation registers, the vector registers need room only for A and B, which end at `C`.
    let mut before = rig.state(if c_in_accumulators { C } else { register_count });
    if c_in_accumulators {
        before.accumulators = Registers::random(&mut rig.random, register_count, LANES);
    }
    // Fills the registers. B's matrices are not kept, since `read_b` reads them back with the lanes rearranged. Float
    // elements are whole numbers up to `limit`, at which every sum is exact, so results must match bit for bit.
    let limit = exact_limit(shape.result, depth);
    let mut a_blocks = Vec::new();
    let mut c_blocks = Vec::new();
    for block in 0..shape.blocks {
        let a = Matrix::random(&mut rig.random, [size, depth], shape.a, limit);
        for (row, k, value) in a.entries() {
            let (place, lane) = shape.input(A, block, row, k);
            file(&mut before, a_in_accumulators).set(place, lane, element_bits(shape.a, value));
        }
        for (k, column, value) in Matrix::random(&mut rig.random, [depth, size], shape.b, limit).entries() {
            let (place, lane) = shape.input(B, block, column, k);
            file(&mut before, b_in_accumulators).set(place, lane, element_bits(shape.b, value));
        }
        let mut c = Matrix::random(&mut rig.random, [size, size], shape.result, limit);
        for (row, column, value) in c.entries() {
            let (place, lane) = shape.output(C, block, row, column);
            file(&mut before, c_in_accumulators).set(place, lane, element_bits(shape.result, value));
        }
        if modifiers.no_addend {
            c.elements.fill(0.0);
        }
        a_blocks.push(a);
        c_blocks.push(c);
    }

    let mut expected = before.clone();
    for (block, c) in c_blocks.iter().enumerate() {
        // The two shifts round down to the first block of this block's group.
        let a = &a_blocks[(block >> modifiers.group_bits << modifiers.group_bits) | modifiers.group_source];
        let b = &read_b(file(&mut before, b_in_accumulators), shape, block, modifiers.lane_pattern);
        // `index` is the matrix's bit of `negations`: 0 for A, 1 for B, and 2 for C.
        let signed =
            |matrix: &Matrix, index| if bit(modifiers.negations, index) { matrix.negated() } else { matrix.clone() };
        for (row, column, value) in multiply_add(&signed(a, 0), &signed(b, 1), &signed(c, 2)).entries() {
            let (place, lane) = shape.output(first_of_d, block, row, column);
            file(&mut expected, c_in_accumulators).set(place, lane, element_bits(shape.result, value));
        }
    }
    rig.check(&encode(rig, first_of_d, modifiers), &before, expected);
}

/// The B that a block uses once the lanes are rearranged.
fn read_b(registers: &Registers, shape: Shape, block: usize, lane_pattern: usize) -> Matrix {
    let mut elements = Vec::new();
    for k in 0..shape.depth {
        for column in 0..shape.size {
            let (place, lane) = shape.input(B, block, column, k);
            elements.push(shape.b.float(registers.get(place, rearranged(lane, lane_pattern))));
        }
    }
    Matrix { columns: shape.size, elements }
}

/// MFMA keeps its own modifiers in the fields of VOP3P's.
fn encode(rig: &Rig, destination: usize, modifiers: Modifiers) -> Vec<u32> {
    let [a_in_accumulators, b_in_accumulators, c_in_accumulators] = modifiers.in_accumulators;
    let fields = LongFields {
        destination,
        sources: [vgpr(A), vgpr(B), if modifiers.no_addend { inline_integer(0) } else { vgpr(C) }],
        abs: modifiers.group_bits as u32,
        op_sel: modifiers.group_source as u32,
        neg: modifiers.lane_pattern as u32 | modifiers.negations as u32,
        op_sel_hi: u32::from(a_in_accumulators) | (u32::from(b_in_accumulators) << 1),
        clamp: c_in_accumulators,
        ..LongFields::default()
    };
    rig.target.long(rig.opcode, fields)
}
