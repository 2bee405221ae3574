//! Tests the standard and HIP headers that ordinary kernels include, which must work in run-time compilation without a
//! C++ library on the host.
//!
//! Each test evaluates C++ expressions in a kernel. Limits and constants are compared with Rust's own, and the type
//! traits also with the host's C++ library.

use redroc_tests::assert_refused;

use crate::rtc::{result_of, returning};
use crate::*;

/// Evaluates each expression on the GPU, as on a machine that has no C++ compiler. `head` is the source that goes
/// before the kernel.
#[track_caller]
fn assert_true_without_host_headers(head: &str, expressions: &[impl AsRef<str>]) {
    // `-nostdinc` hides the host's include folders, so each header must come from redroc or from ROCm.
    let compiler = if is_amd() { Compiler::new().option("-nostdinc") } else { Compiler::new() };

    // `returning(expression)` is the source of a kernel `k` that writes the expression to `*out`, and `result_of` runs
    // it. Here that is the number of the first false expression, counted from 1, or else 0.
    let checks = expressions.iter().zip(1..).map(|(text, number)| format!("!({}) ? {number} :\n", text.as_ref()));
    let chain = checks.collect::<String>() + "0";
    let code = compiler.compile(format!("{head}\n{}", returning(&chain))).unwrap();
    assert_eq!(code.log(), "");
    let first_false = result_of(&code, "k") as usize;
    assert!(first_false == 0, "false: {}", expressions[first_false - 1].as_ref());
}

#[test]
fn the_commonest_names_need_no_include() {
    let expressions =
        ["out != NULL", "(uintptr_t)out % 8 == 0", "sizeof(std::size_t) == 8", "INFINITY > 3e38f", "NAN != NAN"];
    assert_true_without_host_headers("", &expressions);
    assert_true_without_host_headers("struct S { char a; int b; };", &["offsetof(S, b) == 4"]);
}

#[test]
fn limits_are_those_of_rusts_types() {
    let mut expressions = Vec::new();
    // Each row has a Rust type, its C++ name, and the prefixes of its C macros, such as `INT8` for `INT8_MAX`.
    macro_rules! integers {
        ($($type:ty, $cpp:literal, $($prefix:literal)*;)*) => {$(
            let limits = format!("std::numeric_limits<{}>", $cpp);
            expressions.push(format!("{limits}::max() == {}ULL", <$type>::MAX));
            // Both sides add 1, since C++ has no literal for the smallest 64-bit integer.
            expressions.push(format!("(long long){limits}::min() + 1 == {}LL", <$type>::MIN + 1));
            expressions.push(format!("{limits}::digits10 == {}", <$type>::MAX.ilog10()));
            $(
                expressions.push(format!("{}_MAX == {limits}::max()", $prefix));
                if <$type>::MIN != 0 {
                    expressions.push(format!("{}_MIN == {limits}::lowest()", $prefix));
                }
            )*
        )*};
    }
    integers! {
        i8, "std::int8_t", "INT8" "SCHAR";
        u8, "std::uint8_t", "UINT8" "UCHAR";
        i16, "std::int16_t", "INT16" "SHRT";
        u16, "std::uint16_t", "UINT16" "USHRT";
        i32, "std::int32_t", "INT32" "INT";
        u32, "std::uint32_t", "UINT32" "UINT";
        i64, "std::int64_t", "INT64" "LLONG" "LONG" "PTRDIFF" "INTPTR";
        u64, "std::uint64_t", "UINT64" "ULLONG" "ULONG" "SIZE" "UINTPTR";
    }

    // Each row has a Rust type, its C++ name, the prefix of its C macros, and the suffix of its literals.
    macro_rules! floats {
        ($($type:ty, $cpp:literal, $prefix:literal, $suffix:literal;)*) => {$(
            let limits = format!("std::numeric_limits<{}>", $cpp);
            let values = [<$type>::MAX, <$type>::MIN_POSITIVE, <$type>::EPSILON, <$type>::from_bits(1)];
            let names = [("MAX", "max"), ("MIN", "min"), ("EPSILON", "epsilon"), ("TRUE_MIN", "denorm_min")];
            for (value, (name, function)) in values.into_iter().zip(names) {
                let c_macro = format!("{}_{name}", $prefix);
                expressions.push(format!("{c_macro} == {value:e}{} && {limits}::{function}() == {c_macro}", $suffix));
            }
            expressions.push(format!(
                "{limits}::digits == {} && {limits}::digits10 == {}",
                <$type>::MANTISSA_DIGITS,
                <$type>::DIGITS
            ));
            expressions.push(format!(
                "{limits}::min_exponent == {} && {limits}::max_exponent == {}",
                <$type>::MIN_EXP,
                <$type>::MAX_EXP
            ));
            expressions.push(format!(
                "isinf({limits}::infinity()) && isnan({limits}::quiet_NaN()) && {limits}::lowest() < 0"
            ));
        )*};
    }
    floats! {
        f32, "float", "FLT", "f";
        f64, "double", "DBL", "";
    }
    let head = "#include <cstdint>\n#include <limits>\n#include <limits.h>\n#include <float.h>\n#include <cfloat>";
    assert_true_without_host_headers(head, &expressions);
}

#[test]
fn maths_and_the_c_library_are_there() {
    use std::f64::consts::*;
    let constants = [("E", E), ("LOG2E", LOG2_E), ("LOG10E", LOG10_E), ("LN2", LN_2), ("LN10", LN_10), ("PI", PI)];
    let fractions = [("PI_2", FRAC_PI_2), ("PI_4", FRAC_PI_4), ("1_PI", FRAC_1_PI), ("2_PI", FRAC_2_PI)];
    let roots = [("2_SQRTPI", FRAC_2_SQRT_PI), ("SQRT2", SQRT_2), ("SQRT1_2", FRAC_1_SQRT_2)];
    let named = constants.into_iter().chain(fractions).chain(roots);
    let mut expressions: Vec<String> = named.map(|(name, value)| format!("M_{name} == {value:e}")).collect();
    // `*out` is 0, which the compiler does not know.
    expressions.push(format!("std::abs(std::sin(*out + 1000.0f) - {:e}) < 1e-6", 1000f64.sin()));
    expressions.extend(
        [
            "std::sqrt(*out + 9.0) == 3 && sizeof(std::sqrt(9.0f)) == 4 && std::isinf(HUGE_VAL)",
            "std::min(2, 1) == 1 && std::max(2.0, 1.0) == 2 && std::clamp(7, 1, 3) == 3",
            "[] { int a = 1, b = 2; std::swap(a, b); std::memcpy(&b, &a, 4); return a + b; }() == 4",
        ]
        .map(String::from),
    );
    let names = "cmath math.h cstdio stdio.h cstdlib stdlib.h cstring string.h cassert stdbool.h utility algorithm";
    let head: String = names.split(' ').map(|name| format!("#include <{name}>\n")).collect();
    assert_true_without_host_headers(&head, &expressions);
}

/// Expressions over `<type_traits>` that must all be true.
const TRAITS: [&str; 14] = [
    "std::is_same<int, int>::value && !std::is_same_v<int, const int>",
    "std::is_integral_v<const long> && !std::is_integral_v<float> && std::is_floating_point<double>::value",
    "std::is_signed_v<float> && std::is_unsigned_v<bool> && !std::is_unsigned_v<int*> && std::is_arithmetic_v<char>",
    "std::is_pointer_v<int* const> && !std::is_pointer_v<int[2]> && std::is_array_v<int[2]> && std::is_void_v<void>",
    "std::is_const_v<int* const> && !std::is_const_v<const int*> && std::is_function_v<int()>",
    "std::is_lvalue_reference_v<int&> && std::is_rvalue_reference_v<int&&> && !std::is_reference_v<int>",
    "std::is_same_v<std::conditional_t<false, int, char>, char> && sizeof(std::enable_if_t<true, short>) == 2",
    "std::is_same_v<std::decay_t<const int (&)[2]>, const int*> && std::is_same_v<std::decay_t<const int&>, int>",
    "std::is_same_v<std::remove_pointer_t<const int* const>, const int> && \
     std::is_same_v<std::decay_t<int()>, int (*)()>",
    "std::is_same_v<std::make_unsigned_t<const long>, const unsigned long> && std::make_signed_t<uint8_t>(255) == -1",
    "std::is_same_v<std::common_type_t<char, int, float>, float> && std::is_same_v<std::underlying_type_t<E>, short>",
    "std::is_enum_v<E> && std::is_class_v<B> && std::is_base_of_v<A, B> && std::is_trivially_copyable_v<B>",
    "std::is_convertible_v<B*, A*> && !std::is_convertible_v<A*, B*> && std::integral_constant<int, 3>{} == 3",
    "std::is_base_of_v<std::true_type, std::is_pointer<int*>> && \
     std::is_base_of_v<std::false_type, std::is_same<A, B>>",
];

/// The include and the types that [`TRAITS`] needs.
const TRAITS_HEAD: &str = "#include <type_traits>\nenum E : short {}; struct A {}; struct B : A {};";

#[test]
fn type_traits_answer_as_the_hosts_do() {
    assert_true_without_host_headers(TRAITS_HEAD, &TRAITS);
}

#[test]
fn source_may_define_the_supplied_names_itself() {
    // Each head defines a name that redroc supplies too. Each expression is 8 if the other names still work.
    for (head, expression) in [
        ("typedef unsigned long uint64_t;", "sizeof(uint64_t)"),
        ("typedef unsigned long long uint64_t; typedef char int8_t;", "sizeof(uint64_t) * sizeof(int8_t)"),
        ("typedef unsigned long long uintptr_t;", "sizeof(uintptr_t) * uint8_t(257)"),
        ("#include <float.h>\ntypedef char int8_t;", "FLT_DIG + 2"),
    ] {
        // Before HIP 7, hipRTC declares the 64-bit integers itself.
        if hip_major() >= 7 || !head.contains("unsigned long uint") {
            let code = redroc::rtc::compile(format!("{head}\n{}", returning(expression))).unwrap();
            assert_eq!(result_of(&code, "k"), 8);
        }
    }

    // A source with an error of its own must not be blamed for the redefinition as well.
    let error = assert_refused(redroc::rtc::compile(format!("typedef char int8_t;\n{}", returning("typo"))), &["typo"]);
    assert!(!error.to_string().contains("int8_t"), "{error}");
}

/// These need AMD's hipRTC.
mod amd {
    use super::*;

    #[test]
    fn the_rest_of_the_hosts_library_can_be_included() {
        let source = "#include <cstdint>\n#include <cmath>\n#include <array>\n#include <tuple>\n#include <algorithm>\n";
        let body = "std::get<1>(std::make_tuple(1, std::array<std::uint64_t, 2>{3, 4}))[1] + std::floor(1.5)";
        let code = redroc::rtc::compile(source.to_owned() + &returning(body));
        match hip_major() {
            7.. => assert_eq!(result_of(&code.unwrap(), "k"), 5),
            // Earlier releases declare a part of `std` themselves, which no real library agrees with.
            _ => drop(assert_refused(code, &["error"])),
        }
        // `<array>` brings in the host's C++ library, so this checks `TRAITS` against the real `<type_traits>`.
        if hip_major() >= 7 {
            let checks: String = TRAITS.map(|expression| format!("static_assert({expression});\n")).concat();
            redroc::rtc::compile(format!("#include <array>\n{TRAITS_HEAD}\n{checks}")).unwrap();
        }
    }

    #[test]
    fn cooperative_groups_and_hips_constants_are_built_in() {
        let head = "#include <hip/hip_cooperative_groups.h>\n#include <hip/hip_math_constants.h>";
        let expressions = ["cooperative_groups::this_thread_block().size() == 1", "int(HIP_PI_F * 100) == 314"];
        assert_true_without_host_headers(head, &expressions);
    }

    #[test]
    fn narrow_floats_come_from_the_installs_headers() {
        let head = "#include <hip/hip_bf16.h>\n#include <hip/hip_fp8.h>";
        if hip_major() < 6 {
            return drop(assert_refused(redroc::rtc::compile(head), &["hip/hip_bf16.h needs HIP 6"]));
        }
        // `bf16` has 8 significant bits, so near 1001 it steps by 4. E4M3 has 4, so near 19.5 it steps by 2.
        let expressions =
            ["__bfloat162float(__float2bfloat16(*out + 1001.0f)) == 1000", "float(__hip_fp8_e4m3(*out + 19.5f)) == 20"];
        assert_true_without_host_headers(head, &expressions);
    }
}
