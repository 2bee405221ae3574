//! Tests the intrinsics and types that CUDA source has without an `#include`.

use crate::{Input, Table, cuda};

/// Words whose bytes and halves are at the ends of their ranges.
const WORDS: [u32; 9] =
    [0, 1, 0x7f7f_7f7f, 0x8080_8080, 0xffff_ffff, 0x8000_7fff, 0x01ff_807f, 0x1234_abcd, 0xfe81_0002];

/// `A`, `B` and `C` are the inputs as words. The rest is what CUDA source commonly defines for itself.
const HEAD: &str = "
#include <cuda.h>
#include <cuda_runtime.h>
#include <math_constants.h>
#include <cuda/std/limits>
#define A unsigned(a)
#define B unsigned(b)
#define C unsigned(c)
__device__ void operator+=(float2& v, float2 w) { v.x += w.y; }
__device__ float own_operator(float2 v) { v += v; return v.x; }
__device__ int own_warp_size() { const int warpSize = 5; return warpSize; }
__device__ unsigned block_height() { const dim3 size = blockDim; return size.y; }
static_assert(alignof(float4) == 16 && alignof(short2) == 4 && sizeof(float3) == 12 && alignof(double4) == 16);
#if defined(__HIP_PLATFORM_AMD__) || !defined(__CUDACC__) || CUDA_VERSION < 12000
#error the source would not take its CUDA branch
#endif";

type Operation = fn(i64, i64) -> i64;

/// The parts of a word, from the lowest.
fn parts(word: f64, bits: u32, is_signed: bool) -> impl Iterator<Item = i64> {
    (0..32).step_by(bits as usize).map(move |shift| {
        let part = (word as i64 >> shift) & ((1 << bits) - 1);
        if is_signed && part >> (bits - 1) == 1 { part - (1 << bits) } else { part }
    })
}

fn dot(left: impl Iterator<Item = i64>, right: impl Iterator<Item = i64>, input: Input) -> u32 {
    (left.zip(right).map(|(a, b)| a * b).sum::<i64>() + input.c as i64) as u32
}

#[test]
fn intrinsics_match_the_host() {
    let mut table = Table::of_pairs(&WORDS.map(f64::from));
    dot_products(&mut table);
    for bits in [8, 16] {
        operations_on_parts(&mut table, bits);
    }

    table.exact("min(A, int(B))", |input| input.a.min(input.b));
    table.exact("max(size_t(A) << 8, 300) / 7", |input| ((input.a * 256.0).max(300.0) / 7.0).floor());
    table.exact("min(blockDim.x, 20) % 7", |_| 5);
    table.exact("max(0.25f, a)", |input| input.a.max(0.25));
    table.exact("__saturatef(a / b)", |input| if input.a > 0.0 { (input.a / input.b).min(1.0) as f32 } else { 0.0 });
    table.exact("__fadd_rn(__fmul_rn(a, b), -float(a * b))", |input| {
        input.a as f32 * input.b as f32 - (input.a * input.b) as f32
    });
    table.exact("__fsqrt_rn(a)", |input| (input.a as f32).sqrt());
    table.exact("__ldg(inputs + 3 * i) - __ldcg(inputs + 3 * i + 1)", |input| input.a - input.b);
    table.exact("own_operator({1, 2})", |_| 3);
    table.exact("own_warp_size()", |_| 5);
    table.exact("block_height()", |_| 8);
    table.exact("CUDART_PI_F + M_PI", |_| f64::from(std::f32::consts::PI) + std::f64::consts::PI);
    table.exact("cuda::std::numeric_limits<short>::lowest()", |_| i16::MIN);
    table.exact("__CUDA_ARCH__", |_| 890);
    // `-nostdinc` hides the host's include folders.
    table.check(if crate::is_amd() { cuda().option("-nostdinc") } else { cuda() }, HEAD);
}

fn dot_products(table: &mut Table) {
    for (cast, is_signed) in [("int", true), ("unsigned", false)] {
        let call = |name| format!("unsigned({name}({cast}(A), {cast}(B), {cast}(C)))");
        let bytes = |word| parts(word, 8, is_signed);
        let halves = |word| parts(word, 16, is_signed);
        table.exact(call("__dp4a"), |input| dot(bytes(input.a), bytes(input.b), input));
        table.exact(call("__dp2a_lo"), |input| dot(halves(input.a), bytes(input.b), input));
        table.exact(call("__dp2a_hi"), |input| dot(halves(input.a), bytes(input.b).skip(2), input));
    }
    table.exact("__dp4a(make_char4(-1, 2, -128, 4), make_char4(5, 6, -128, -8), int(i))", |input| {
        16359 + input.i as i32
    });
}

fn operations_on_parts(table: &mut Table, bits: u32) {
    // Each has a name, whether its parts are signed, whether it saturates, and what it does.
    let operations: [(&str, bool, bool, Operation); 12] = [
        ("add", false, false, |a, b| a + b),
        ("sub", false, false, |a, b| a - b),
        ("addss", true, true, |a, b| a + b),
        ("subss", true, true, |a, b| a - b),
        ("addus", false, true, |a, b| a + b),
        ("subus", false, true, |a, b| a - b),
        ("cmpeq", false, false, |a, b| -i64::from(a == b)),
        ("cmplts", true, false, |a, b| -i64::from(a < b)),
        ("cmpgeu", false, false, |a, b| -i64::from(a >= b)),
        ("mins", true, false, i64::min),
        ("maxu", false, false, i64::max),
        ("absdiffs", true, false, |a, b| (a - b).abs()),
    ];
    let range = 1i64 << bits;
    for (name, is_signed, saturates, operation) in operations {
        let lowest = if is_signed { -range / 2 } else { 0 };
        table.exact(format!("__v{name}{}(A, B)", 32 / bits), |input| {
            let results =
                parts(input.a, bits, is_signed).zip(parts(input.b, bits, is_signed)).map(|(a, b)| operation(a, b));
            let results = results.map(|x| if saturates { x.clamp(lowest, lowest + range - 1) } else { x });
            results.zip(0..).map(|(x, place)| (x.rem_euclid(range) as u32) << (place * bits)).sum::<u32>()
        });
    }
}
