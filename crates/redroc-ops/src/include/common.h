// What every tensor kernel includes: loops over a grid, the element types and conversion between them, and fault
// reports. dtype.rs has the same types on the host.
//
// The kernels name their template parameters alike:
//
//   T, In, Out   element types as they are stored
//   C            the compute type, which arithmetic is done in: f32 for the narrower floats
//   I            the index type, for offsets and counts: i32 where they all fit, and otherwise i64
//   V            the vector width: the elements in one pack, which one load or store moves (pack.h)
//   U            the unroll factor: how many loads a thread issues before it uses the first
//
// A workgroup is what HIP calls a block. A tile is the work that it does in one pass of its outer loop.
#pragma once

// compile.rs defines this where it has switched off hipRTC's own header.
#ifdef OWN_INTRINSICS
#include "intrinsics.h"
#endif

// compile.rs defines WITH_F16 only for an instantiation that names f16, since NVIDIA's header is slow to compile.
#if defined(WITH_F16) && defined(__HIP_PLATFORM_NVIDIA__)
#include <hip/hip_fp16.h>
#endif

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

// Runs a statement for each of this workgroup's tiles. A grid may have fewer workgroups than there are tiles.
#define FOR_EACH_TILE(I, tile, tiles) for (I tile = blockIdx.x; tile < I(tiles); tile += gridDim.x)
// Runs a statement for each of this thread's indices below `count`, in a grid whose workgroups have BLOCK threads.
// The index advances in unsigned arithmetic, so that the step past the end cannot overflow.
#define FOR_EACH_INDEX(I, index, count) \
    for (I index = Bits<I>(blockIdx.x) * BLOCK + threadIdx.x; Bits<I>(index) < Bits<I>(count); \
         index = index + Bits<I>(gridDim.x) * BLOCK)

// Threads per workgroup, unless a kernel says otherwise. `BLOCK` in kernel.rs is the same.
constexpr int BLOCK_SHIFT = 8;
constexpr int BLOCK = 1 << BLOCK_SHIFT;

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i16 = short;
using i32 = int;
using i64 = long long;
using f32 = float;
using f64 = double;
// The narrow floats are only stored. Arithmetic on them is done in f32.
struct f8e4m3 { u8 bits; };
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

// Stand-ins for std::is_same_v and std::conditional_t, so that no standard header is needed.
template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <bool, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool Condition, class A, class B> using If = typename Choice<Condition, A, B>::Type;

template <class T> constexpr bool is_narrow_float = same<T, f8e4m3> || same<T, f16> || same<T, bf16>;
template <class T> constexpr bool is_float = is_narrow_float<T> || same<T, f32> || same<T, f64>;
// The compute type for elements of T.
template <class T> using Computed = If<is_narrow_float<T>, f32, T>;
// An unsigned integer of 32 or 64 bits that holds the bits of a T.
template <class T> using Bits = If<sizeof(T) == 8, u64, u32>;
// The type in which sums and products of a T wrap, and are never undefined.
template <class T> using Wrapping = If<is_float<T>, T, Bits<T>>;

template <class T> INLINE T smaller(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T larger(T a, T b) { return b > a ? b : a; }
template <class T> INLINE T div_ceil(T count, T size) { return (count + size - 1) / size; }

// The ends of a compute type's range: for floats, the infinities.
template <class T> INLINE T highest() {
    // The bits of +∞ in an f32.
    if constexpr (is_float<T>) return __uint_as_float(0x7f800000);
    // All ones, less the sign bit if T is signed.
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

// The inverse of `to_bits`. Bits above the element's are ignored.
template <class T> INLINE T from_bits(Bits<T> bits) {
    if constexpr (is_narrow_float<T>) return T{decltype(T::bits)(bits)};
    else if constexpr (same<T, f32>) return __uint_as_float(bits);
    else if constexpr (same<T, f64>) return __longlong_as_double(bits);
    else return T(bits);
}

// f8e4m3 has a sign, 4 bits of exponent with a bias of 7, and 3 bits of fraction. Magnitudes below 8 are subnormal,
// in units of 2^-9. The magnitude 0x7f is NaN, and there is no infinity. Shifted left by 20, a normal magnitude lines
// up with the fields of an f32, whose bias is greater by 120.
constexpr int F8_REBIAS = 120 << 23;

// Converts a stored element to its compute type, exactly.
template <class T> INLINE T widen(T x) { return x; }
INLINE f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
INLINE f32 widen(f8e4m3 x) {
    const u32 magnitude = x.bits & 0x7f;
    const u32 bits = magnitude == 0x7f ? 0x7fc00000
                     : magnitude < 8   ? __float_as_uint(magnitude * 0x1p-9f)
                                       : (magnitude << 20) + F8_REBIAS;
    return __uint_as_float(bits | u32(x.bits & 0x80) << 24);
}

// Converts an f32 to a narrow float, rounding to the nearest and a tie to even. That rounding is done by adding just
// under half of the last place that is kept, and one more if the bit in that place is set.
template <class T> INLINE T narrow(f32 x);
template <> INLINE bf16 narrow<bf16>(f32 x) {
    const u32 bits = __float_as_uint(x);
    return {u16((x != x ? 0x7fffffff : bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}
template <> INLINE f8e4m3 narrow<f8e4m3>(f32 x) {
    // With no infinity to overflow to, the result saturates at the largest finite value.
    const f32 magnitude = fminf(fabsf(x), 448.0f);
    const u32 bits = __float_as_uint(magnitude);
    // `normal` is the code of a normal result. Below the smallest normal, 2^-6, the code counts units of 2^-9.
    const u32 normal = (bits - F8_REBIAS + 0x7ffff + (bits >> 20 & 1)) >> 20;
    const u32 code = x != x ? 0x7f : magnitude < 0x1p-6f ? u32(rintf(magnitude * 0x1p9f)) : normal;
    return {u8(code | (__float_as_uint(x) >> 24 & 0x80))};
}

#ifdef WITH_F16
INLINE f32 widen(f16 x) { return __half2float(__ushort_as_half(x.bits)); }
template <> INLINE f16 narrow<f16>(f32 x) { return {__half_as_ushort(__float2half(x))}; }
#endif

// Converts as Rust's `as` does: integers wrap, a float saturates at the ends of an integer's range,
// and NaN becomes 0.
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

// Converts a computed result to the type that is stored.
//
// AMD's compiler may join the last step with a conversion to f16, and round once in place of twice. Whether it does
// depends on the code around it, so it is kept from doing so, and every kernel then gives the same bits.
template <class Out, class C> INLINE Out round_result(C result) {
#ifdef __AMDGCN__
    if constexpr (same<Out, f16> && same<C, f32>) asm("" : "+v"(result));
#endif
    return convert<Out>(result);
}

// e^x and a / b. With `Approximate`, f32 uses the fast intrinsics. They are good to about 20 bits, which is plenty
// for a result that is stored in 16.
template <bool Approximate, class C> INLINE C exponential(C x) {
    if constexpr (same<C, f64>) return exp(x);
    else return Approximate ? __expf(x) : expf(x);
}
template <bool Approximate, class C> INLINE C quotient(C a, C b) {
    if constexpr (Approximate && same<C, f32>) return __fdividef(a, b);
    else return a / b;
}

// Lets a kernel make the stream's next synchronisation fail. It must be the last parameter, which
// `Kernel::launch_reporting` supplies.
struct Report {
    // The stream's status word, which the host checks after it waits.
    volatile u32* status_word;
    // Tells the host which message to give.
    u64 fault_number;

    INLINE void raise() const { *status_word = u32(fault_number); }
};
