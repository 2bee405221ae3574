//! Tests `cuda_fp16.h`, `cuda_bf16.h` and `cuda_fp8.h`.
//!
//! In the expressions, `A`, `B` and `C` are the inputs in the 16-bit type `T`, and `AB` and `BC` are pairs of them.

use redroc::hip::{HipContext, LaunchConfig};

use crate::format::{BF16, DIRECTIONS, E4M3, E5M2, F16, Format};
use crate::{Input, Table, cuda};

const HEAD: &str = "
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#define A T(a)
#define B T(b)
#define C T(c)
#define AB T2(A, B)
#define BC T2(B, C)
template <class V> __device__ V updated(V v, V w) { v += w; v *= w; v -= w; v /= w; return v; }
template <class V> __device__ V incremented(V v) { v++; return v; }
template <class V> __device__ V decremented(V v) { return --v; }
";

type Binary = fn(f64, f64) -> f64;
type Comparison = fn(&f64, &f64) -> bool;

#[test]
fn half_matches_the_host() {
    check_16_bits(F16, "half", "__half");
}

#[test]
fn bfloat16_matches_the_host() {
    check_16_bits(BF16, "bfloat16", "__nv_bfloat16");
}

/// `word` stands for the type in the names of functions.
fn check_16_bits(format: Format, word: &str, type_name: &str) {
    let mut table = Table::of_pairs(&format.awkward());
    conversions(&mut table, format, word);
    arithmetic(&mut table, format);
    comparisons(&mut table, format);
    pairs(&mut table, format, word);
    table.check(cuda(), &format!("{HEAD}typedef {type_name} T; typedef {type_name}2 T2;"));
}

fn conversions(table: &mut Table, format: Format, word: &str) {
    let first = |input: Input| format.nearest(input.a);
    table.exact("A", first);
    table.exact(format!("__{word}2float(__double2{word}(a))"), first);
    table.exact(format!("__ushort_as_{word}(__{word}_as_short(A) ^ 0x8000)"), |input| -first(input));
    table.exact("half(A)", |input| F16.nearest(first(input)));
    table.exact("nv_bfloat16(A)", |input| BF16.nearest(first(input)));
    table.exact("(bool)A", |input| first(input) != 0.0);
    table.exact("(unsigned char)A", |input| first(input) as u8);
    table.exact("(int)A", |input| first(input) as i32);
    table.exact("T((unsigned char)i)", |input| input.i as u8);

    for (suffix, direction) in DIRECTIONS {
        let rounded = |x| format.round(x, direction);
        let whole = |input| direction(first(input));
        table.exact(format!("__float2{word}_{suffix}(a)"), |input| rounded((input.a as f32).into()));
        table.exact(format!("__{word}2short_{suffix}(A)"), |input| whole(input) as i16);
        table.exact(format!("__{word}2uint_{suffix}(A)"), |input| whole(input) as u32);
        let to_i64 = |input| if whole(input).is_nan() { i64::MIN } else { whole(input) as i64 };
        table.exact(format!("__{word}2ll_{suffix}(A)"), |input| to_i64(input) as f64);
        // These are within 2 of a multiple of 2²², so some need more bits than a `float` has to break a tie.
        let integer = |input: Input| ((input.i as i64 / 5 - 300) << 22) + input.i as i64 % 5 - 2;
        let expression = format!("__ll2{word}_{suffix}((i / 5 - 300ll) * (1 << 22) + i % 5 - 2)");
        table.exact(expression, |input| rounded(integer(input) as f64));
        table.exact(format!("__int2{word}_{suffix}(7 * i - 9000)"), |input| rounded(7.0 * input.i as f64 - 9000.0));
    }
}

fn arithmetic(table: &mut Table, format: Format) {
    let round = |x| format.nearest(x);
    let unit = |x: f64| if x > 0.0 { x.min(1.0) } else { 0.0 };
    let operations: [(&str, &str, Binary); 4] = [
        ("+", "add", |a, b| a + b),
        ("-", "sub", |a, b| a - b),
        ("*", "mul", |a, b| a * b),
        ("/", "div", |a, b| a / b),
    ];
    for (sign, name, operation) in operations {
        let apply = |a, b| round(operation(round(a), round(b)));
        table.exact(format!("A {sign} B"), |input| apply(input.a, input.b));
        table.exact(format!("(AB {sign} BC).y"), |input| apply(input.b, input.c));
        if name != "div" {
            table.exact(format!("fabsf(__h{name}2_sat(AB, BC).x)"), |input| unit(apply(input.a, input.b)));
        }
    }
    table.exact("-A", |input| -round(input.a));
    table.exact("__habs2(AB).y", |input| round(input.b).abs());
    table.exact("incremented(A)", |input| round(round(input.a) + 1.0));
    table.exact("decremented(AB).y", |input| round(round(input.b) - 1.0));
    table.exact("updated(A, B)", |input| {
        let b = round(input.b);
        round(round(round(round(round(input.a) + b) * b) - b) / b)
    });
    table
        .exact("__hadd_rn(__hmul_rn(A, B), C)", |input| round(round(round(input.a) * round(input.b)) + round(input.c)));
    let fused = |input: Input| round(round(input.a).mul_add(round(input.b), round(input.c)));
    // `bfloat16` rounds by way of `float`, so it may be one step off.
    let fused_tolerance = if format.fraction_bits == BF16.fraction_bits { format.epsilon() } else { 0.0 };
    table.close("__hfma2(AB, BC, T2(C, A)).x", fused_tolerance, fused);

    // The sign of a zero does not count in these.
    let tiny = f64::EPSILON;
    let nan_or = |input: Input, x| if input.a.is_nan() || input.b.is_nan() { f64::NAN } else { x };
    table.close("__hmax2(AB, BC).x", tiny, |input| round(input.a.max(input.b)));
    table.close("__hmin(A, B)", tiny, |input| round(input.a.min(input.b)));
    table.close("__hmax_nan(A, B)", tiny, |input| nan_or(input, round(input.a.max(input.b))));
    table.close("__hmin2_nan(AB, BC).x", tiny, |input| nan_or(input, round(input.a.min(input.b))));

    type Unary = fn(f64) -> f64;
    #[rustfmt::skip]
    let functions: [(&str, Unary); 14] = [
        ("ceil", f64::ceil), ("floor", f64::floor), ("rint", f64::round_ties_even), ("trunc", f64::trunc),
        ("sqrt", f64::sqrt), ("rsqrt", |x| x.sqrt().recip()), ("rcp", f64::recip), ("exp", f64::exp),
        ("exp2", f64::exp2), ("log", f64::ln), ("log2", f64::log2), ("log10", f64::log10), ("sin", f64::sin),
        ("cos", f64::cos),
    ];
    for (name, function) in functions {
        table.close(format!("h2{name}(AB).x"), format.epsilon(), |input| round(function(round(input.a))));
    }
}

fn comparisons(table: &mut Table, format: Format) {
    let round = |x| format.nearest(x);
    let comparisons: [(&str, &str, Comparison); 6] = [
        ("==", "eq", f64::eq),
        ("!=", "ne", f64::ne),
        ("<", "lt", f64::lt),
        ("<=", "le", f64::le),
        (">", "gt", f64::gt),
        (">=", "ge", f64::ge),
    ];
    for (sign, name, compare) in comparisons {
        let holds = |a, b| compare(&round(a), &round(b));
        let ordered = |a: f64, b: f64| holds(a, b) && !a.is_nan() && !b.is_nan();
        let unordered = |a: f64, b: f64| holds(a, b) || a.is_nan() || b.is_nan();
        table.exact(format!("A {sign} B"), |input| holds(input.a, input.b));
        table.exact(format!("AB {sign} BC"), |input| holds(input.a, input.b) && holds(input.b, input.c));
        table.exact(format!("__h{name}2(AB, BC).y"), |input| ordered(input.b, input.c));
        table.exact(format!("__h{name}u2_mask(AB, BC)"), |input| {
            0xffff * u32::from(unordered(input.a, input.b)) + 0xffff_0000 * u32::from(unordered(input.b, input.c))
        });
    }
    table.exact("__hisnan2(AB).y", |input| input.b.is_nan());
    table.exact("__hisinf(A)", |input| if round(input.a).is_infinite() { input.a.signum() } else { 0.0 });
}

fn pairs(table: &mut Table, format: Format, word: &str) {
    let of_a = [
        "__low2float(AB)".to_owned(),
        "__lowhigh2highlow(AB).y".to_owned(),
        format!("__low2{word}(make_{word}2(A, B))"),
        format!("__low2{word}2(AB).y"),
        format!("__lows2{word}2(BC, AB).y"),
        format!("__{word}2{word}2(A).y"),
    ];
    let of_b = [
        "__high2float(AB)".to_owned(),
        format!("__high2{word}(__halves2{word}2(A, B))"),
        format!("__high2{word}2(AB).x"),
        format!("__highs2{word}2(AB, BC).x"),
        format!("__{word}22float2(AB).y"),
    ];
    let of_b_as_float = [
        format!("__floats2{word}2_rn(a, b).y"),
        format!("__float22{word}2_rn(make_float2(a, b)).y"),
        format!("__float2{word}2_rn(b).y"),
    ];
    for expression in of_a {
        table.exact(expression, |input| format.nearest(input.a));
    }
    for expression in of_b {
        table.exact(expression, |input| format.nearest(input.b));
    }
    for expression in of_b_as_float {
        table.exact(expression, |input| format.nearest((input.b as f32).into()));
    }
}

#[test]
fn fp8_matches_the_host() {
    let values = [E4M3.awkward(), E5M2.awkward()].concat();
    // There are enough threads for `i` to take each of the 256 codes.
    let mut table = Table::new(values.iter().cycle().take(256).map(|&value| [value, -value / 3.0, 0.0]));
    for (name, format) in [("e4m3", E4M3), ("e5m2", E5M2)] {
        let kind = format!("__NV_{}", name.to_uppercase());
        let decoded = |bits: &str| format!("__half2float(__nv_cvt_fp8_to_halfraw({bits}, {kind}))");
        let of_float = |x: f64| format.saturated((x as f32).into());
        // E4M3 has no infinity.
        let unsaturated = |x| Some(format.nearest(x)).filter(|x| x.is_finite() || name == "e5m2").unwrap_or(f64::NAN);

        table.exact(decoded("i"), |input| decode(format, input.i as u8));
        table.exact(decoded(&format!("__nv_cvt_double_to_fp8(a, __NV_NOSAT, {kind})")), |input| unsaturated(input.a));
        table.exact(format!("float(__nv_fp8_{name}(a))"), |input| format.saturated(input.a));
        table.exact(format!("float(__nv_fp8_{name}(half(a)))"), |input| format.saturated(F16.nearest(input.a)));
        table.exact(format!("int(__nv_fp8_{name}(3 * i))"), |input| format.saturated(3.0 * input.i as f64));
        table.exact(format!("float2(__nv_fp8x2_{name}(make_float2(a, b))).y"), |input| of_float(input.b));
        table.exact(format!("float4(__nv_fp8x4_{name}(make_float4(0, 0, a, b))).z"), |input| of_float(input.a));
    }
    table.check(cuda(), "#include <cuda_fp8.h>");
}

/// The value of an 8-bit float.
fn decode(format: Format, bits: u8) -> f64 {
    let exponent = i32::from(bits & 0x7f) >> format.fraction_bits;
    let fraction = f64::from(bits % (1 << format.fraction_bits)) * format.epsilon();
    let significand = if exponent == 0 { fraction } else { 1.0 + fraction };
    let size = match libm::ldexp(significand, format.lowest_exponent + (exponent - 1).max(0)) {
        size if size <= format.largest => size,
        _ if fraction == 0.0 => f64::INFINITY,
        _ => f64::NAN,
    };
    if bits < 0x80 { size } else { -size }
}

#[test]
fn atomics_lose_no_update_and_leave_their_neighbours_alone() {
    let source = r#"
        #include <cuda_bf16.h>
        extern "C" __global__ void count(unsigned short* bits) {
            const float step = threadIdx.x % 2;
            atomicAdd((half*)bits + 1, step);
            atomicAdd((nv_bfloat16*)bits + 2, -step);
            atomicAdd((half2*)bits + 2, __floats2half2_rn(1, step));
            atomicAdd_block((nv_bfloat162*)bits + 3, __floats2bfloat162_rn(step, 1));
            for (unsigned short seen = 0, old; (old = atomicCAS(bits + 9, seen, seen + 1)) != seen;) seen = old;
        }"#;
    let context = HipContext::new(0).unwrap();
    let stream = context.default_stream();
    let kernel = context.load_module(&cuda().compile(source).unwrap()).unwrap().load_function("count").unwrap();
    let mut bits = stream.clone_htod(&[7u16, 0, 0, 7, 0, 0, 0, 0, 7, 0]).unwrap();
    let config = LaunchConfig { grid_dim: (2, 1, 1), block_dim: (100, 1, 1), shared_mem_bytes: 0 };
    unsafe { stream.launch_builder(&kernel).arg(&mut bits).launch(config) }.unwrap();

    let f16 = |x| half::f16::from_f32(x).to_bits();
    let bf16 = |x| half::bf16::from_f32(x).to_bits();
    let expected = [7, f16(100.0), bf16(-100.0), 7, f16(200.0), f16(100.0), bf16(100.0), bf16(200.0), 7, 200];
    assert_eq!(stream.clone_dtoh(&bits).unwrap(), expected);
}
