//! The operations that the random test programs use, as patterns of Rust and C++ source which `expression` and
//! `statement` fill in.
//!
//! A program tests the compilers by running on the host and on the GPU, which must agree. So each operation is defined
//! for all operands, and floats use only exactly rounded ones. The C++ helpers, such as `quotient` and `smaller`, are
//! in `support.h`.
//!
//! | In a pattern | Stands for |
//! | --- | --- |
//! | `$T` | The type that the pattern is being filled in for |
//! | `@t`, `@b`, `@n` | Any expression of `$T`, of `bool`, of `u32` |
//! | `$U` | An unsigned type as wide, in which C++ wraps. It is never narrower than `int`, or it would be promoted. |
//! | `$M` | The largest shift of `$T` |
//! | `$A` | An array of `$T` |

/// A pattern in Rust, and one in C++. The two need not mean the same, since no result is compared across languages.
pub type Form = [&'static str; 2];

const SELECT: Form = ["(if @b { @t } else { @t })", "(@b ? @t : @t)"];
const ADD: Form = ["@t.wrapping_add(@t)", "$T($U(@t) + $U(@t))"];
const SUBTRACT: Form = ["@t.wrapping_sub(@t)", "$T($U(@t) - $U(@t))"];
const MULTIPLY: Form = ["@t.wrapping_mul(@t)", "$T($U(@t) * $U(@t))"];
const XOR: Form = ["(@t ^ @t)", "$T(@t ^ @t)"];

/// What a variation (a slightly changed copy of an earlier expression) may do to an integer, with a literal as the
/// second operand.
pub const STEPS: &[Form] = &[ADD, SUBTRACT, MULTIPLY, XOR];

/// The common operations on integers.
pub const INTEGER: &[Form] = &[
    ADD,
    SUBTRACT,
    MULTIPLY,
    XOR,
    ["(@t & @t)", "$T(@t & @t)"],
    ["(@t | @t)", "$T(@t | @t)"],
    ["(!@t)", "$T(~@t)"],
    ["@t.wrapping_neg()", "$T(-$U(@t))"],
    ["@t.wrapping_shl(@n)", "$T($U(@t) << (@n & $M))"],
    ["@t.wrapping_shr(@n)", "$T(@t >> (@n & $M))"],
    ["@t.min(@t)", "smaller(@t, @t)"],
    ["@t.max(@t)", "larger(@t, @t)"],
    SELECT,
];

/// Operations on integers that are drawn less often, as real programs have fewer of them.
pub const RARER_INTEGER: &[Form] = &[
    ["@t.checked_div(@t).unwrap_or(1)", "quotient(@t, @t)"],
    ["@t.checked_rem(@t).unwrap_or(1)", "modulus(@t, @t)"],
    ["(@t / 7)", "$T(@t / 7)"],
    ["(@t % 10)", "$T(@t % 10)"],
    ["@t.saturating_add(@t)", "saturating_add(@t, @t)"],
    ["@t.saturating_sub(@t)", "saturating_sub(@t, @t)"],
    ["(@t.abs_diff(@t) as $T)", "distance<$U>(@t, @t)"],
    ["@t.rotate_left(@n)", "$T(rotate(u64(@t), @n))"],
    ["(@t.count_ones() as $T)", "$T(__builtin_popcountll(u64(@t)))"],
    // `| 1`, since `__builtin_clzll` is undefined for 0.
    ["(@t.leading_zeros() as $T)", "$T(__builtin_clzll(u64(@t) | 1))"],
    ["(@t.trailing_zeros() as $T)", "$T(__builtin_ffsll(i64(@t)))"],
    ["@t.swap_bytes()", "$T(__builtin_bswap32(u32(@t)))"],
    ["@t.reverse_bits()", "$T(__builtin_bswap64(u64(@t)))"],
    // The C++ forms of these two take the high half of a product: of 64-bit numbers, and then of 32-bit ones.
    ["@t.saturating_mul(@t)", "$T(u128(u64(@t)) * u64(@t) >> 64)"],
    ["@t.midpoint(@t)", "$T(i64(i32(@t)) * i32(@t) >> 32)"],
    // The C++ form is a multiply-add of narrow integers.
    ["(@t.cmp(&@t) as $T)", "$T(i16(@t) * i8(@t) + u8(@t))"],
];

/// Operations on floats.
pub const FLOAT: &[Form] = &[
    ["(@t + @t)", "(@t + @t)"],
    ["(@t - @t)", "(@t - @t)"],
    ["(@t * @t)", "(@t * @t)"],
    ["(@t / @t)", "(@t / @t)"],
    ["(@t % @t)", "$T(__builtin_trunc(@t))"],
    ["(-@t)", "(-@t)"],
    ["@t.abs()", "$T(__builtin_fabs(@t))"],
    ["@t.clamp(-1.0, 1.0)", "$T(__builtin_floor(@t))"],
    SELECT,
];

/// Operations on `bool`s.
pub const LOGICAL: &[Form] = &[
    ["(!@b)", "(!@b)"],
    ["(@b && @b)", "(@b && @b)"],
    ["(@b || @b)", "(@b || @b)"],
    ["(@b ^ @b)", "(@b != @b)"],
    SELECT,
];

/// Operations that give a `bool` from operands of any type.
pub const COMPARISON: &[Form] = &[
    ["(@t < @t)", "(@t < @t)"],
    ["(@t <= @t)", "(@t <= @t)"],
    ["(@t > @t)", "(@t > @t)"],
    ["(@t >= @t)", "(@t >= @t)"],
    ["(@t == @t)", "(@t == @t)"],
    ["(@t != @t)", "(@t != @t)"],
];

/// Statements that call Rust's `core` on an array of 8 integers. They can use four variables: `v` is a `$T`, `i` and
/// `j` are indices, and `part` is a range of at least one element. A statement with a result leaves it in `v`.
pub const CORE: &[&str] = &[
    "$A[part].sort_unstable();",
    "$A[part].sort_unstable_by_key(|x| *x ^ v);",
    "$A[..4].sort_unstable_by(|x, y| y.cmp(x));",
    "$A.rotate_left(i);",
    "$A[part].rotate_right(1);",
    "$A[part].reverse();",
    "$A.swap(i, j);",
    "$A[part].fill(v);",
    "$A.copy_within(i / 2..i / 2 + j / 2, j / 2);",
    "let (low, high) = $A.split_at_mut(4); low[..i / 2].swap_with_slice(&mut high[..i / 2]);",
    "let copy = $A.map(|x| x ^ v); $A[..i].copy_from_slice(&copy[8 - i..]);",
    "for chunk in $A.chunks_mut(i + 1) { chunk[0] ^= chunk[chunk.len() - 1] >> 1; }",
    "for pair in $A[part].chunks_exact_mut(2) { pair.swap(0, 1); }",
    "for (k, x) in $A.iter_mut().enumerate().skip(i).step_by(j + 1) { *x = x.wrapping_add(k as $T); }",
    "for x in $A.iter_mut().rev().take(i) { core::mem::swap(x, &mut v); }",
    "v = $A[part].windows(2).filter(|pair| pair[0] < pair[1]).count() as $T;",
    "v = $A.rchunks(i + 1).fold(v, |all, chunk| all.rotate_left(3) ^ chunk[0]);",
    "$A.sort_unstable(); v = $A.binary_search(&v).map_or_else(|k| k as $T, |k| $A[k]);",
    "$A[part.clone()].sort_unstable(); v = $A[part].partition_point(|x| *x < v) as $T;",
    "v = $A[part].iter().copied().max().unwrap_or(v);",
    "v = $A.iter().enumerate().min_by_key(|(_, x)| **x ^ v).map_or(0, |(k, _)| k as $T);",
    "v = $A.iter().position(|x| *x > v).map_or(v, |k| k as $T);",
    "v = $A[part].iter().rposition(|x| x & 1 == 0).map_or(v, |k| k as $T);",
    "v = $A.iter().zip(&$A[i..]).fold(v, |all, (x, y)| all.wrapping_add(x.wrapping_mul(*y)));",
    "v = $A[i..].iter().chain(&$A[..j]).take_while(|x| **x != v).fold(0, |all: $T, x| all.rotate_left(1) ^ x);",
    "v = $A.iter().cycle().skip(i).take(j).fold(v, |all, x| all.wrapping_mul(3) ^ x);",
    "v = $A[part].iter().try_fold(v, |all, x| all.checked_add(*x)).unwrap_or(9);",
    "v = $A.split(|x| *x < v).map(<[$T]>::len).max().unwrap_or(0) as $T;",
    "v = $A[part].contains(&v) as $T + 2 * $A[i..].is_sorted() as $T;",
    "v = $A[..i].cmp(&$A[j..]) as $T;",
    "v = ($A[..i / 2] == $A[j / 2..][..i / 2]) as $T;",
    "v = ($A[part].iter().fold(0u128, |all, x| all.wrapping_mul(0x1_0000_0001) ^ *x as u128) >> (9 * i)) as $T;",
    "v = (($A[i] as i128).wrapping_mul($A[j] as i128) >> (17 * j)) as $T;",
    "let mut raw = v.to_le_bytes(); raw.rotate_left(i % size_of::<$T>()); v = $T::from_be_bytes(raw);",
    "v = $A.get(i + j).or($A[..j].last()).map_or(v, |x| x.wrapping_pow(i as u32));",
];
