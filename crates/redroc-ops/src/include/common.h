// Element types, and conversion between them.
#pragma once

// The launcher defines WITH_F16 for an instantiation that names f16. NVIDIA's header is slow to read.
#if defined(WITH_F16) && defined(__HIP_PLATFORM_NVIDIA__)
#include <hip/hip_fp16.h>
#endif

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

// Runs a statement for each of this block's tiles. A grid may have fewer blocks than there are tiles.
#define FOR_EACH_TILE(I, tile, tiles) for (I tile = blockIdx.x; tile < I(tiles); tile += gridDim.x)
// The same for each of this thread's indices, in blocks of BLOCK. The sum is unsigned so that it cannot overflow.
#define FOR_EACH_INDEX(I, index, count) \
    for (I index = Bits<I>(blockIdx.x) * BLOCK + threadIdx.x; Bits<I>(index) < Bits<I>(count); \
         index = index + Bits<I>(gridDim.x) * BLOCK)

constexpr int BLOCK = 256;

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
// These are only stored. Arithmetic on them is done in f32.
struct f8e4m3 { u8 bits; };
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <bool, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool Condition, class A, class B> using If = typename Choice<Condition, A, B>::Type;

template <class T> constexpr bool is_narrow_float = same<T, f8e4m3> || same<T, f16> || same<T, bf16>;
template <class T> constexpr bool is_float = is_narrow_float<T> || same<T, f32> || same<T, f64>;
template <class T> using Computed = If<is_narrow_float<T>, f32, T>;
template <class T> using Bits = If<sizeof(T) == 8, u64, u32>;
// The type in which sums and products of a T wrap, and are never undefined.
template <class T> using Wrapping = If<is_float<T>, T, Bits<T>>;

template <class T> INLINE T smaller(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T larger(T a, T b) { return b > a ? b : a; }
template <class T> INLINE T tiles_of(T count, T size) { return (count + size - 1) / size; }

// The ends of a computed type's range: for floats, the infinities.
template <class T> INLINE T highest() {
    if constexpr (is_float<T>) return __uint_as_float(0x7f800000);
    else return T(~0ull >> (64 - 8 * sizeof(T) + (T(-1) < T(1))));
}
template <class T> INLINE T lowest() {
    if constexpr (is_float<T>) return -highest<T>();
    else return T(~highest<T>());
}

// An element's bits, with zeros above them.
template <class T> INLINE Bits<T> to_bits(T x) {
    if constexpr (is_narrow_float<T>) return x.bits;
    else if constexpr (same<T, f32>) return __float_as_uint(x);
    else if constexpr (same<T, f64>) return __double_as_longlong(x);
    else if constexpr (same<T, i16>) return u16(x);
    else return x;
}

// Bits above the element's are ignored.
template <class T> INLINE T from_bits(Bits<T> bits) {
    if constexpr (is_narrow_float<T>) return T{decltype(T::bits)(bits)};
    else if constexpr (same<T, f32>) return __uint_as_float(bits);
    else if constexpr (same<T, f64>) return __longlong_as_double(bits);
    else return T(bits);
}

template <class T> INLINE T widen(T x) { return x; }
INLINE f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
INLINE f32 widen(f8e4m3 x) {
    const u32 size = x.bits & 0x7f;
    const u32 bits =
        size == 0x7f ? 0x7fc00000 : size < 8 ? __float_as_uint(size * 0x1p-9f) : (size << 20) + (120 << 23);
    return __uint_as_float(bits | u32(x.bits & 0x80) << 24);
}

// Each rounds to the nearest, and a tie to even.
template <class T> INLINE T narrow(f32 x);
template <> INLINE bf16 narrow<bf16>(f32 x) {
    const u32 bits = __float_as_uint(x);
    return {u16((x != x ? 0x7fffffff : bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}
template <> INLINE f8e4m3 narrow<f8e4m3>(f32 x) {
    const f32 size = fminf(fabsf(x), 448.0f);
    const u32 bits = __float_as_uint(size);
    const u32 normal = (bits - (120 << 23) + 0x7ffff + (bits >> 20 & 1)) >> 20;
    const u32 code = x != x ? 0x7f : size < 0x1p-6f ? u32(rintf(size * 0x1p9f)) : normal;
    return {u8(code | (__float_as_uint(x) >> 24 & 0x80))};
}

#ifdef WITH_F16
INLINE f32 widen(f16 x) { return __half2float(__ushort_as_half(x.bits)); }
template <> INLINE f16 narrow<f16>(f32 x) { return {__half_as_ushort(__float2half(x))}; }
#endif

// As Rust's `as`: integers wrap, a float saturates at an integer's ends, and NaN becomes 0.
template <class To, class From> INLINE To convert(From from) {
    if constexpr (same<To, From>) {
        return from;
    } else {
        using Wide = Computed<From>;
        const Wide x = widen(from);
        if constexpr (is_narrow_float<To>) return narrow<To>(f32(x));
        else if constexpr (is_float<To> || !is_float<Wide>) return To(x);
        else return x != x ? To(0)
                  : x <= Wide(lowest<To>()) ? lowest<To>()
                  : x >= Wide(highest<To>()) ? highest<To>() : To(x);
    }
}

// Rough forms are good to about 20 bits, which is plenty for a result that is stored in 16.
template <bool Rough, class C> INLINE C exponential(C x) {
    if constexpr (same<C, f64>) return exp(x);
    else return Rough ? __expf(x) : expf(x);
}
template <bool Rough, class C> INLINE C quotient(C a, C b) {
    if constexpr (Rough && same<C, f32>) return __fdividef(a, b);
    else return a / b;
}

// A kernel's last parameter, through which it makes the stream's next synchronisation fail.
struct Report {
    volatile u32* word;
    u64 number;
    INLINE void raise() const { *word = u32(number); }
};
