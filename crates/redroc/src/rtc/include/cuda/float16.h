// A 16-bit float and its pair, with their conversions, arithmetic and operators. `fp16.h` and `bf16.h` each include
// this file, after they define these macros:
//
//     REDROC_FORMAT                 the format, from `rounding.h`
//     REDROC_ONE, REDROC_TWO        the names of the type and its pair; with `_RAW`, those of their bare bits
//     REDROC_NAME(before, after)    a function's name, with the type's word in the middle
//     REDROC_DUPLICATE              the one name that has that word twice
//     REDROC_NO_…                   optional, to leave a part out
//
// These are not templates, since source relies on implicit conversions of the arguments. Arithmetic is done in `float`,
// which has enough bits for the second rounding to change nothing. The compiler narrows that to 16-bit instructions.

#include "redroc/cuda/rounding.h"

// The types.

struct alignas(2) REDROC_ONE_RAW { unsigned short x; };
struct alignas(4) REDROC_TWO_RAW { unsigned short x, y; };

struct alignas(2) REDROC_ONE {
    using Format = REDROC_FORMAT;
    unsigned short __x;

    REDROC_ONE() = default;
    REDROC_INLINE constexpr REDROC_ONE(const REDROC_ONE_RAW& raw) : __x(raw.x) {}
    REDROC_INLINE operator REDROC_ONE_RAW() const { return {__x}; }

#ifndef REDROC_NO_CONVERSIONS
#define REDROC_FROM(T) REDROC_INLINE REDROC_ONE(T x) : __x(redroc_cuda::narrow<REDROC_FORMAT>(x)) {}
#define REDROC_TO(T)                                                                              \
    REDROC_INLINE operator T() const {                                                            \
        return redroc_cuda::to_integer<T>(REDROC_FORMAT::widen(__x), redroc_cuda::Direction::rz); \
    }
#define REDROC_BOTH_SIGNS(T) REDROC_FROM(T) REDROC_FROM(unsigned T) REDROC_TO(T) REDROC_TO(unsigned T)
    REDROC_FROM(float) REDROC_FROM(double)
    REDROC_TO(char) REDROC_TO(signed char) REDROC_TO(unsigned char)
    REDROC_BOTH_SIGNS(short) REDROC_BOTH_SIGNS(int) REDROC_BOTH_SIGNS(long) REDROC_BOTH_SIGNS(long long)
    // From the other 16-bit type.
    template <class Other, class OtherFormat = typename Other::Format>
    REDROC_INLINE explicit REDROC_ONE(const Other& other) : REDROC_ONE(OtherFormat::widen(other.__x)) {}
    REDROC_INLINE operator float() const { return REDROC_FORMAT::widen(__x); }
    REDROC_INLINE constexpr operator bool() const { return (__x & 0x7fff) != 0; }
#undef REDROC_BOTH_SIGNS
#undef REDROC_TO
#undef REDROC_FROM
#endif
};

struct alignas(4) REDROC_TWO {
    REDROC_ONE x, y;

    REDROC_TWO() = default;
    REDROC_INLINE constexpr REDROC_TWO(const REDROC_ONE& low, const REDROC_ONE& high) : x(low), y(high) {}
    REDROC_INLINE REDROC_TWO(const REDROC_TWO_RAW& raw) : x(REDROC_ONE_RAW{raw.x}), y(REDROC_ONE_RAW{raw.y}) {}
    REDROC_INLINE operator REDROC_TWO_RAW() const { return {x.__x, y.__x}; }
};

// Conversions.

#define REDROC_BITS(bits) REDROC_ONE(REDROC_ONE_RAW{(unsigned short)(bits)})
#define REDROC_WIDEN(a) REDROC_FORMAT::widen((a).__x)
#define REDROC_NARROW(...) REDROC_BITS(redroc_cuda::narrow<REDROC_FORMAT>(__VA_ARGS__))

REDROC_INLINE float REDROC_NAME(__, 2float)(REDROC_ONE a) { return REDROC_WIDEN(a); }
REDROC_INLINE REDROC_ONE REDROC_NAME(__float2, )(float x) { return REDROC_NARROW(x); }
REDROC_INLINE REDROC_ONE REDROC_NAME(__double2, )(double x) { return REDROC_NARROW(x); }
REDROC_INLINE short REDROC_NAME(__, _as_short)(REDROC_ONE a) { return a.__x; }
REDROC_INLINE unsigned short REDROC_NAME(__, _as_ushort)(REDROC_ONE a) { return a.__x; }
REDROC_INLINE REDROC_ONE REDROC_NAME(__short_as_, )(short bits) { return REDROC_BITS(bits); }
REDROC_INLINE REDROC_ONE REDROC_NAME(__ushort_as_, )(unsigned short bits) { return REDROC_BITS(bits); }

#define REDROC_FROM(T, word, direction)                                    \
    REDROC_INLINE REDROC_ONE REDROC_NAME(__##word##2, _##direction)(T x) { \
        return REDROC_NARROW(x, redroc_cuda::Direction::direction);        \
    }
#define REDROC_TO(T, word, direction)                                                          \
    REDROC_INLINE T REDROC_NAME(__, 2##word##_##direction)(REDROC_ONE a) {                     \
        return redroc_cuda::to_integer<T>(REDROC_WIDEN(a), redroc_cuda::Direction::direction); \
    }
#define REDROC_DIRECTIONS(DEFINE, T, word) \
    DEFINE(T, word, rn) DEFINE(T, word, rz) DEFINE(T, word, rd) DEFINE(T, word, ru)
#define REDROC_INTEGER(T, word) REDROC_DIRECTIONS(REDROC_FROM, T, word) REDROC_DIRECTIONS(REDROC_TO, T, word)
REDROC_DIRECTIONS(REDROC_FROM, float, float)
REDROC_INTEGER(short, short)
REDROC_INTEGER(unsigned short, ushort)
REDROC_INTEGER(int, int)
REDROC_INTEGER(unsigned, uint)
REDROC_INTEGER(long long, ll)
REDROC_INTEGER(unsigned long long, ull)
REDROC_TO(signed char, char, rz)
REDROC_TO(unsigned char, uchar, rz)
#undef REDROC_INTEGER
#undef REDROC_DIRECTIONS
#undef REDROC_TO
#undef REDROC_FROM

// Making pairs, and taking them apart.

REDROC_INLINE REDROC_TWO REDROC_NAME(make_, 2)(REDROC_ONE low, REDROC_ONE high) { return {low, high}; }
REDROC_INLINE REDROC_TWO REDROC_NAME(__halves2, 2)(REDROC_ONE low, REDROC_ONE high) { return {low, high}; }
REDROC_INLINE REDROC_TWO REDROC_DUPLICATE(REDROC_ONE a) { return {a, a}; }
REDROC_INLINE REDROC_TWO REDROC_NAME(__floats2, 2_rn)(float x, float y) { return {REDROC_NARROW(x), REDROC_NARROW(y)}; }
REDROC_INLINE REDROC_TWO REDROC_NAME(__float2, 2_rn)(float x) { return REDROC_DUPLICATE(REDROC_NARROW(x)); }
REDROC_INLINE REDROC_TWO REDROC_NAME(__float22, 2_rn)(float2 a) { return {REDROC_NARROW(a.x), REDROC_NARROW(a.y)}; }
REDROC_INLINE float2 REDROC_NAME(__, 22float2)(REDROC_TWO a) { return {REDROC_WIDEN(a.x), REDROC_WIDEN(a.y)}; }
REDROC_INLINE float __low2float(REDROC_TWO a) { return REDROC_WIDEN(a.x); }
REDROC_INLINE float __high2float(REDROC_TWO a) { return REDROC_WIDEN(a.y); }
REDROC_INLINE REDROC_ONE REDROC_NAME(__low2, )(REDROC_TWO a) { return a.x; }
REDROC_INLINE REDROC_ONE REDROC_NAME(__high2, )(REDROC_TWO a) { return a.y; }
REDROC_INLINE REDROC_TWO REDROC_NAME(__low2, 2)(REDROC_TWO a) { return {a.x, a.x}; }
REDROC_INLINE REDROC_TWO REDROC_NAME(__high2, 2)(REDROC_TWO a) { return {a.y, a.y}; }
REDROC_INLINE REDROC_TWO REDROC_NAME(__lows2, 2)(REDROC_TWO a, REDROC_TWO b) { return {a.x, b.x}; }
REDROC_INLINE REDROC_TWO REDROC_NAME(__highs2, 2)(REDROC_TWO a, REDROC_TWO b) { return {a.y, b.y}; }
REDROC_INLINE REDROC_TWO __lowhigh2highlow(REDROC_TWO a) { return {a.y, a.x}; }

// Arithmetic. Each macro defines a function of `a`, `b` and `c`, and the function that applies it to pairs.

#define REDROC_UNARY(one, two, ...)                                    \
    REDROC_INLINE REDROC_ONE one(REDROC_ONE a) { return __VA_ARGS__; } \
    REDROC_INLINE REDROC_TWO two(REDROC_TWO a) { return {one(a.x), one(a.y)}; }
#define REDROC_BINARY(one, two, ...)                                                 \
    REDROC_INLINE REDROC_ONE one(REDROC_ONE a, REDROC_ONE b) { return __VA_ARGS__; } \
    REDROC_INLINE REDROC_TWO two(REDROC_TWO a, REDROC_TWO b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define REDROC_TERNARY(one, two, ...)                                                              \
    REDROC_INLINE REDROC_ONE one(REDROC_ONE a, REDROC_ONE b, REDROC_ONE c) { return __VA_ARGS__; } \
    REDROC_INLINE REDROC_TWO two(REDROC_TWO a, REDROC_TWO b, REDROC_TWO c) {                       \
        return {one(a.x, b.x, c.x), one(a.y, b.y, c.y)};                                           \
    }
#define REDROC_SATURATE(a) REDROC_NARROW(redroc_cuda::clamp_to_unit(REDROC_WIDEN(a)))
#define REDROC_ARITHMETIC(name, function)                                                                \
    REDROC_BINARY(name, name##2, REDROC_NARROW(redroc_cuda::function(REDROC_WIDEN(a), REDROC_WIDEN(b)))) \
    REDROC_BINARY(name##_rn, name##2_rn, name(a, b))                                                     \
    REDROC_BINARY(name##_sat, name##2_sat, REDROC_SATURATE(name(a, b)))
#define REDROC_MATHS(name, ...) REDROC_UNARY(h##name, h2##name, REDROC_NARROW(__VA_ARGS__(REDROC_WIDEN(a))))

REDROC_INLINE bool __hisnan(REDROC_ONE a) { return __builtin_isnan(REDROC_WIDEN(a)); }
REDROC_INLINE int __hisinf(REDROC_ONE a) { return __builtin_isinf(REDROC_WIDEN(a)) ? (a.__x >> 15 ? -1 : 1) : 0; }
REDROC_INLINE REDROC_TWO __hisnan2(REDROC_TWO a) { return REDROC_NAME(__floats2, 2_rn)(__hisnan(a.x), __hisnan(a.y)); }

REDROC_UNARY(__hneg, __hneg2, REDROC_BITS(a.__x ^ 0x8000))
REDROC_UNARY(__habs, __habs2, REDROC_BITS(a.__x & 0x7fff))
REDROC_ARITHMETIC(__hadd, add)
REDROC_ARITHMETIC(__hsub, subtract)
REDROC_ARITHMETIC(__hmul, multiply)
REDROC_BINARY(__hdiv, __h2div, REDROC_NARROW(REDROC_WIDEN(a) / REDROC_WIDEN(b)))
REDROC_BINARY(__hmax, __hmax2, REDROC_NARROW(__builtin_fmaxf(REDROC_WIDEN(a), REDROC_WIDEN(b))))
REDROC_BINARY(__hmin, __hmin2, REDROC_NARROW(__builtin_fminf(REDROC_WIDEN(a), REDROC_WIDEN(b))))
REDROC_BINARY(__hmax_nan, __hmax2_nan, __hisnan(a) || __hisnan(b) ? REDROC_BITS(0x7fff) : __hmax(a, b))
REDROC_BINARY(__hmin_nan, __hmin2_nan, __hisnan(a) || __hisnan(b) ? REDROC_BITS(0x7fff) : __hmin(a, b))
REDROC_TERNARY(__hfma, __hfma2, REDROC_BITS(REDROC_FORMAT::fma(a.__x, b.__x, c.__x)))
REDROC_TERNARY(__hfma_sat, __hfma2_sat, REDROC_SATURATE(__hfma(a, b, c)))
REDROC_TERNARY(__hfma_relu, __hfma2_relu, __hmax_nan(__hfma(a, b, c), REDROC_BITS(0)))

// `a * b + c` for complex numbers.
REDROC_INLINE REDROC_TWO __hcmadd(REDROC_TWO a, REDROC_TWO b, REDROC_TWO c) {
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
}

REDROC_MATHS(ceil, ceilf)
REDROC_MATHS(floor, floorf)
REDROC_MATHS(rint, rintf)
REDROC_MATHS(trunc, truncf)
REDROC_MATHS(sqrt, sqrtf)
REDROC_MATHS(rsqrt, rsqrtf)
REDROC_MATHS(rcp, 1.0f /)
REDROC_MATHS(exp, expf)
REDROC_MATHS(exp2, exp2f)
REDROC_MATHS(exp10, exp10f)
REDROC_MATHS(log, logf)
REDROC_MATHS(log2, log2f)
REDROC_MATHS(log10, log10f)
REDROC_MATHS(sin, sinf)
REDROC_MATHS(cos, cosf)
#undef REDROC_MATHS
#undef REDROC_ARITHMETIC
#undef REDROC_SATURATE
#undef REDROC_TERNARY
#undef REDROC_BINARY
#undef REDROC_UNARY

// Comparisons. For pairs there are three forms: 1.0 or 0.0 in each half, a mask in each half, and whether both hold.

#define REDROC_COMPARISON(word, ...)                                                          \
    REDROC_INLINE bool __h##word(REDROC_ONE left, REDROC_ONE right) {                         \
        const float a = REDROC_WIDEN(left);                                                   \
        const float b = REDROC_WIDEN(right);                                                  \
        return __VA_ARGS__;                                                                   \
    }                                                                                         \
    REDROC_INLINE REDROC_TWO __h##word##2(REDROC_TWO a, REDROC_TWO b) {                       \
        return REDROC_NAME(__floats2, 2_rn)(__h##word(a.x, b.x), __h##word(a.y, b.y));        \
    }                                                                                         \
    REDROC_INLINE unsigned __h##word##2_mask(REDROC_TWO a, REDROC_TWO b) {                    \
        return (__h##word(a.x, b.x) ? 0xffffu : 0) | (__h##word(a.y, b.y) ? 0xffff0000u : 0); \
    }                                                                                         \
    REDROC_INLINE bool __hb##word##2(REDROC_TWO a, REDROC_TWO b) { return __h##word(a.x, b.x) && __h##word(a.y, b.y); }
// With a NaN, the plain form is false, and the one that ends in `u`, for "unordered", is true.
#define REDROC_COMPARISONS(word, ...) \
    REDROC_COMPARISON(word, __VA_ARGS__) REDROC_COMPARISON(word##u, __builtin_isunordered(a, b) || (__VA_ARGS__))
REDROC_COMPARISONS(eq, a == b)
REDROC_COMPARISONS(ne, a < b || a > b)
REDROC_COMPARISONS(lt, a < b)
REDROC_COMPARISONS(le, a <= b)
REDROC_COMPARISONS(gt, a > b)
REDROC_COMPARISONS(ge, a >= b)
#undef REDROC_COMPARISONS
#undef REDROC_COMPARISON

// Operators.

#define REDROC_OPERATOR(T, sign, function)                                           \
    REDROC_INLINE T operator sign(const T& a, const T& b) { return function(a, b); } \
    REDROC_INLINE T& operator sign##=(T& a, const T& b) { return a = function(a, b); }
#define REDROC_STEP(T, sign, function, one)                               \
    REDROC_INLINE T& operator sign(T& a) { return a = function(a, one); } \
    REDROC_INLINE T operator sign(T& a, int) { const T old = a; sign a; return old; }
#define REDROC_TEST(T, sign, function) \
    REDROC_INLINE bool operator sign(const T& a, const T& b) { return function(a, b); }
// `two` is empty for single values, and `2` for pairs. `both` is then `b`.
#define REDROC_OPERATORS(T, two, both, one)                                        \
    REDROC_OPERATOR(T, +, __hadd##two) REDROC_OPERATOR(T, -, __hsub##two)          \
    REDROC_OPERATOR(T, *, __hmul##two) REDROC_OPERATOR(T, /, __h##two##div)        \
    REDROC_STEP(T, ++, __hadd##two, one) REDROC_STEP(T, --, __hsub##two, one)      \
    REDROC_TEST(T, ==, __h##both##eq##two) REDROC_TEST(T, !=, __h##both##neu##two) \
    REDROC_TEST(T, <, __h##both##lt##two) REDROC_TEST(T, <=, __h##both##le##two)   \
    REDROC_TEST(T, >, __h##both##gt##two) REDROC_TEST(T, >=, __h##both##ge##two)   \
    REDROC_INLINE T operator+(const T& a) { return a; }                            \
    REDROC_INLINE T operator-(const T& a) { return __hneg##two(a); }
#ifndef REDROC_NO_OPERATORS
REDROC_OPERATORS(REDROC_ONE, , , REDROC_NARROW(1.0f))
#endif
#ifndef REDROC_NO_PAIR_OPERATORS
REDROC_OPERATORS(REDROC_TWO, 2, b, REDROC_DUPLICATE(REDROC_NARROW(1.0f)))
#endif
#undef REDROC_OPERATORS
#undef REDROC_TEST
#undef REDROC_STEP
#undef REDROC_OPERATOR

// Atomics.

#ifndef REDROC_NO_ATOMIC
REDROC_DEVICE REDROC_ONE atomicAdd(REDROC_ONE* address, REDROC_ONE a) {
    return redroc_cuda::atomic_update<unsigned short>(address, [a](REDROC_ONE old) { return __hadd(old, a); });
}
#endif
REDROC_DEVICE REDROC_TWO atomicAdd(REDROC_TWO* address, REDROC_TWO a) {
    return redroc_cuda::atomic_update<unsigned>(address, [a](REDROC_TWO old) { return __hadd2(old, a); });
}

#undef REDROC_NARROW
#undef REDROC_WIDEN
#undef REDROC_BITS
#undef REDROC_NO_ATOMIC
#undef REDROC_NO_PAIR_OPERATORS
#undef REDROC_NO_OPERATORS
#undef REDROC_NO_CONVERSIONS
#undef REDROC_DUPLICATE
#undef REDROC_NAME
#undef REDROC_TWO_RAW
#undef REDROC_TWO
#undef REDROC_ONE_RAW
#undef REDROC_ONE
#undef REDROC_FORMAT
