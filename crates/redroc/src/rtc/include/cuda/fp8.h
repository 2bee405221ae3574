// Stands in for <cuda_fp8.h>: two 8-bit floats, which are only for storage, and their conversions.
//
//     format   exponent   fraction   largest         infinity   NaN
//     E4M3     4 bits     3 bits     448, 0x7e       none       0x7f
//     E5M2     5 bits     2 bits     57344, 0x7b     0x7c       above 0x7c
#pragma once

#include "redroc/cuda/bf16.h"

typedef unsigned char __nv_fp8_storage_t;
typedef unsigned short __nv_fp8x2_storage_t;
typedef unsigned __nv_fp8x4_storage_t;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

namespace redroc_cuda {

// Rounds to nearest even.
REDROC_INLINE unsigned char to_fp8(float x, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) {
    if (x != x) return 0x7f;
    const int fraction_bits = format == __NV_E4M3 ? 3 : 2;
    const int lowest_exponent = format == __NV_E4M3 ? -6 : -14;
    const int largest_code = format == __NV_E4M3 ? 0x7e : 0x7b;

    // 65536 overflows both formats, so it can stand for anything larger.
    const float size = __builtin_fminf(__builtin_fabsf(x), 65536.0f);
    const int own_exponent = int(bit_cast<unsigned>(size) >> 23) - 127;
    const int exponent = own_exponent < lowest_exponent ? lowest_exponent : own_exponent;
    // This counts steps from zero, so it includes the leading one, which carries into the exponent's field.
    const int steps = int(__builtin_rintf(__builtin_ldexpf(size, fraction_bits - exponent)));
    int code = ((exponent - lowest_exponent) << fraction_bits) + steps;
    if (code > largest_code) code = saturation == __NV_SATFINITE ? largest_code : largest_code + 1;
    return (bit_cast<unsigned>(x) >> 24 & 0x80) | code;
}

// This is exact.
REDROC_INLINE __half from_fp8(unsigned char bits, __nv_fp8_interpretation_t format) {
    if (format == __NV_E5M2) return __ushort_as_half(bits << 8);
    if ((bits & 0x7f) == 0x7f) return CUDART_NAN_FP16;
    // With its fields in the places of a half's, the number is too small by the difference of the two biases, 2⁸.
    return __hmul(__ushort_as_half((bits & 0x80) << 8 | (bits & 0x7f) << 7), __float2half(256.0f));
}

REDROC_INLINE float as_float(__half x) { return __half2float(x); }
REDROC_INLINE float as_float(__nv_bfloat16 x) { return __bfloat162float(x); }
REDROC_INLINE float as_float(__half_raw x) { return __half2float(x); }
REDROC_INLINE float as_float(__nv_bfloat16_raw x) { return __bfloat162float(x); }
template <class Number> REDROC_INLINE float as_float(Number x) { return round_to_odd(x); }

template <class Pair>
REDROC_INLINE unsigned short to_fp8x2(Pair pair, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) {
    return to_fp8(as_float(pair.x), saturation, format) | to_fp8(as_float(pair.y), saturation, format) << 8;
}

REDROC_INLINE __half2 from_fp8x2(unsigned short bits, __nv_fp8_interpretation_t format) {
    return {from_fp8(bits, format), from_fp8(bits >> 8, format)};
}

template <__nv_fp8_interpretation_t Format> struct Fp8 {
    __nv_fp8_storage_t __x;

    Fp8() = default;
    template <class Number, class = decltype(float(Number()))>
    REDROC_INLINE explicit Fp8(Number x) : __x(to_fp8(as_float(x), __NV_SATFINITE, Format)) {}
    REDROC_INLINE explicit Fp8(__half x) : Fp8(as_float(x)) {}
    REDROC_INLINE explicit Fp8(__nv_bfloat16 x) : Fp8(as_float(x)) {}

    REDROC_INLINE explicit operator __half() const { return from_fp8(__x, Format); }
    REDROC_INLINE explicit operator float() const { return __half2float(from_fp8(__x, Format)); }
    REDROC_INLINE explicit operator double() const { return float(*this); }
    REDROC_INLINE explicit operator __nv_bfloat16() const { return __float2bfloat16(float(*this)); }
    REDROC_INLINE explicit operator bool() const { return (__x & 0x7f) != 0; }
    template <class Integer, class = typename OnlyIf<__is_integral(Integer), void>::Type>
    REDROC_INLINE explicit operator Integer() const { return to_integer<Integer>(float(*this), Direction::rz); }
};

template <__nv_fp8_interpretation_t Format> struct Fp8x2 {
    __nv_fp8x2_storage_t __x;

    Fp8x2() = default;
    template <class Pair, class = decltype(Pair::y)>
    REDROC_INLINE explicit Fp8x2(Pair pair) : __x(to_fp8x2(pair, __NV_SATFINITE, Format)) {}

    REDROC_INLINE explicit operator __half2() const { return from_fp8x2(__x, Format); }
    REDROC_INLINE explicit operator float2() const { return __half22float2(from_fp8x2(__x, Format)); }
};

template <__nv_fp8_interpretation_t Format> struct Fp8x4 {
    __nv_fp8x4_storage_t __x;

    Fp8x4() = default;
    template <class Pair> REDROC_INLINE explicit Fp8x4(Pair low, Pair high)
        : __x(Fp8x2<Format>(low).__x | unsigned(Fp8x2<Format>(high).__x) << 16) {}
    REDROC_INLINE explicit Fp8x4(float4 a) : Fp8x4(float2{a.x, a.y}, float2{a.z, a.w}) {}
    REDROC_INLINE explicit Fp8x4(double4 a) : Fp8x4(double2{a.x, a.y}, double2{a.z, a.w}) {}

    REDROC_INLINE explicit operator float4() const {
        const float2 low = __half22float2(from_fp8x2(__x, Format));
        const float2 high = __half22float2(from_fp8x2(__x >> 16, Format));
        return {low.x, low.y, high.x, high.y};
    }
};
}

typedef redroc_cuda::Fp8<__NV_E4M3> __nv_fp8_e4m3;
typedef redroc_cuda::Fp8<__NV_E5M2> __nv_fp8_e5m2;
typedef redroc_cuda::Fp8x2<__NV_E4M3> __nv_fp8x2_e4m3;
typedef redroc_cuda::Fp8x2<__NV_E5M2> __nv_fp8x2_e5m2;
typedef redroc_cuda::Fp8x4<__NV_E4M3> __nv_fp8x4_e4m3;
typedef redroc_cuda::Fp8x4<__NV_E5M2> __nv_fp8x4_e5m2;

// Defines the conversions from `One` and from its pair. `AsPair` is a type whose halves are numbers, and not bits.
#define REDROC_TO_FP8(word, One, Pair, AsPair)                                                              \
    REDROC_INLINE __nv_fp8_storage_t __nv_cvt_##word##_to_fp8(One x, __nv_saturation_t saturation,          \
                                                              __nv_fp8_interpretation_t format) {           \
        return redroc_cuda::to_fp8(redroc_cuda::as_float(x), saturation, format);                           \
    }                                                                                                       \
    REDROC_INLINE __nv_fp8x2_storage_t __nv_cvt_##word##2_to_fp8x2(Pair pair, __nv_saturation_t saturation, \
                                                                   __nv_fp8_interpretation_t format) {      \
        return redroc_cuda::to_fp8x2(AsPair(pair), saturation, format);                                     \
    }
REDROC_TO_FP8(float, float, float2, float2)
REDROC_TO_FP8(double, double, double2, double2)
REDROC_TO_FP8(halfraw, __half_raw, __half2_raw, __half2)
REDROC_TO_FP8(bfloat16raw, __nv_bfloat16_raw, __nv_bfloat162_raw, __nv_bfloat162)
#undef REDROC_TO_FP8

REDROC_INLINE __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t bits, __nv_fp8_interpretation_t format) {
    return redroc_cuda::from_fp8(bits, format);
}
REDROC_INLINE __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t bits, __nv_fp8_interpretation_t format) {
    return redroc_cuda::from_fp8x2(bits, format);
}
