// CUDA's intrinsics for integers, floats and memory that HIP lacks, or to which it gives another meaning.
#pragma once

// Floats.

namespace redroc_cuda {
// These round their result, so they are never fused into a multiply-add.
template <class T> REDROC_INLINE T add(T a, T b) { _Pragma("clang fp contract(off)") return a + b; }
template <class T> REDROC_INLINE T subtract(T a, T b) { _Pragma("clang fp contract(off)") return a - b; }
template <class T> REDROC_INLINE T multiply(T a, T b) { _Pragma("clang fp contract(off)") return a * b; }

// Clamps to [0, 1]. A NaN gives 0.
REDROC_INLINE float clamp_to_unit(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }
}

#define __fadd_rn redroc_cuda::add<float>
#define __fsub_rn redroc_cuda::subtract<float>
#define __fmul_rn redroc_cuda::multiply<float>
#define __dadd_rn redroc_cuda::add<double>
#define __dsub_rn redroc_cuda::subtract<double>
#define __dmul_rn redroc_cuda::multiply<double>
#define __fsqrt_rn sqrtf
#define __saturatef redroc_cuda::clamp_to_unit

// `min` and `max` of two different types. HIP's return a `double`, even for two integers.

namespace redroc_cuda {
template <bool Condition, class T> struct OnlyIf {};
template <class T> struct OnlyIf<true, T> { using Type = T; };

template <class A, class B>
using Mixed = typename OnlyIf<__is_arithmetic(A) && __is_arithmetic(B) && !__is_same(A, B), decltype(A() + B())>::Type;
}

// The first type is spelt out, which makes these a better match than HIP's template.
#define REDROC_MIXED(A)                                                                                              \
    template <class B, class T = redroc_cuda::Mixed<A, B>> REDROC_DEVICE T min(A a, B b) { return min(T(a), T(b)); } \
    template <class B, class T = redroc_cuda::Mixed<A, B>> REDROC_DEVICE T max(A a, B b) { return max(T(a), T(b)); }
#define REDROC_BOTH_SIGNS(A) REDROC_MIXED(signed A) REDROC_MIXED(unsigned A)
REDROC_BOTH_SIGNS(char) REDROC_BOTH_SIGNS(short) REDROC_BOTH_SIGNS(int) REDROC_BOTH_SIGNS(long)
REDROC_BOTH_SIGNS(long long) REDROC_MIXED(char) REDROC_MIXED(float) REDROC_MIXED(double)
#undef REDROC_BOTH_SIGNS
#undef REDROC_MIXED

// Dot products of bytes.

#if REDROC_CUDA_ARCH >= 610
REDROC_DEVICE int __dp4a(int a, int b, int sum) {
    return amd_mixed_dot(redroc_cuda::bit_cast<char4>(a), redroc_cuda::bit_cast<char4>(b), sum, false);
}
REDROC_DEVICE unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    return amd_mixed_dot(redroc_cuda::bit_cast<uchar4>(a), redroc_cuda::bit_cast<uchar4>(b), sum, false);
}

// The two halves of `a` times the two low, or the two high, bytes of `b`.
REDROC_DEVICE int __dp2a_lo(int a, int b, int sum) {
    return unsigned(sum) + short(a) * (signed char)b + short(a >> 16) * (signed char)(b >> 8);
}
REDROC_DEVICE unsigned __dp2a_lo(unsigned a, unsigned b, unsigned sum) {
    return sum + (a & 0xffff) * (b & 0xff) + (a >> 16) * (b >> 8 & 0xff);
}
REDROC_DEVICE int __dp2a_hi(int a, int b, int sum) { return __dp2a_lo(a, b >> 16, sum); }
REDROC_DEVICE unsigned __dp2a_hi(unsigned a, unsigned b, unsigned sum) { return __dp2a_lo(a, b >> 16, sum); }
#endif

// Operations on each byte, or each half, of a word.

namespace redroc_cuda {
// Applies `operation` to each pair of parts, as `int`s. Its result wraps around, unless `Saturates`.
template <class Part, bool Saturates, class Operation>
REDROC_DEVICE unsigned each_part(unsigned a, unsigned b, Operation operation) {
    constexpr int bits = 8 * sizeof(Part);
    constexpr int ones = (1 << bits) - 1;
    constexpr int lowest = Part(-1) < 0 ? -(1 << (bits - 1)) : 0;
    unsigned word = 0;
    for (int shift = 0; shift < 32; shift += bits) {
        int part = operation(Part(a >> shift), Part(b >> shift));
        if (Saturates) part = min(max(part, lowest), lowest + ones);
        word |= unsigned(part & ones) << shift;
    }
    return word;
}
}

#define REDROC_PARTS_OF(Part, name, saturates, ...)                                                     \
    REDROC_DEVICE unsigned name(unsigned x, unsigned y) {                                               \
        return redroc_cuda::each_part<Part, saturates>(x, y, [](int a, int b) { return __VA_ARGS__; }); \
    }
// Defines `name4` for bytes and `name2` for halves.
#define REDROC_PARTS(sign, name, saturates, ...)                \
    REDROC_PARTS_OF(sign char, name##4, saturates, __VA_ARGS__) \
    REDROC_PARTS_OF(sign short, name##2, saturates, __VA_ARGS__)
// Defines those for signed parts, with an `s` after `name`, and for unsigned parts, with a `u`.
#define REDROC_PARTS_OF_BOTH_SIGNS(name, ...) \
    REDROC_PARTS(signed, name##s, false, __VA_ARGS__) REDROC_PARTS(unsigned, name##u, false, __VA_ARGS__)

REDROC_PARTS(unsigned, __vadd, false, a + b)
REDROC_PARTS(unsigned, __vsub, false, a - b)
REDROC_PARTS(signed, __vaddss, true, a + b)
REDROC_PARTS(signed, __vsubss, true, a - b)
REDROC_PARTS(unsigned, __vaddus, true, a + b)
REDROC_PARTS(unsigned, __vsubus, true, a - b)
REDROC_PARTS(unsigned, __vcmpeq, false, -(a == b))
REDROC_PARTS(unsigned, __vcmpne, false, -(a != b))
REDROC_PARTS_OF_BOTH_SIGNS(__vcmplt, -(a < b))
REDROC_PARTS_OF_BOTH_SIGNS(__vcmple, -(a <= b))
REDROC_PARTS_OF_BOTH_SIGNS(__vcmpgt, -(a > b))
REDROC_PARTS_OF_BOTH_SIGNS(__vcmpge, -(a >= b))
REDROC_PARTS_OF_BOTH_SIGNS(__vmin, min(a, b))
REDROC_PARTS_OF_BOTH_SIGNS(__vmax, max(a, b))
REDROC_PARTS_OF_BOTH_SIGNS(__vabsdiff, max(a, b) - min(a, b))
#undef REDROC_PARTS_OF_BOTH_SIGNS
#undef REDROC_PARTS
#undef REDROC_PARTS_OF

// Memory. The hints for NVIDIA's caches are dropped.

namespace redroc_cuda {
template <class T> REDROC_DEVICE T load(const T* address) { return *address; }
template <class T, class Value> REDROC_DEVICE void store(T* address, Value value) { *address = value; }

// For the loads that bypass the nearest cache, and so see what another block has written.
template <class T> REDROC_DEVICE T load_fresh(const T* address) {
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
    return *address;
}

// Replaces `*address` with `change(*address)` atomically, and returns the old value. `Bits` is an integer of that size.
template <class Bits, class T, class Change> REDROC_DEVICE T atomic_update(T* address, Change change) {
    Bits* const place = reinterpret_cast<Bits*>(address);
    Bits old = __hip_atomic_load(place, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    while (!__hip_atomic_compare_exchange_strong(place, &old, bit_cast<Bits>(change(bit_cast<T>(old))),
                                                 __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)) {}
    return bit_cast<T>(old);
}
}

#define __ldg redroc_cuda::load
#define __ldca redroc_cuda::load
#define __ldcs redroc_cuda::load
#define __ldlu redroc_cuda::load
#define __ldcg redroc_cuda::load_fresh
#define __ldcv redroc_cuda::load_fresh
#define __stcg redroc_cuda::store
#define __stcs redroc_cuda::store
#define __stwb redroc_cuda::store
#define __stwt redroc_cuda::store

// This is a template so that HIP's own function wins, in the releases that have one.
template <class = void>
REDROC_DEVICE unsigned short atomicCAS(unsigned short* address, unsigned short expected, unsigned short value) {
    __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                         __HIP_MEMORY_SCOPE_AGENT);
    return expected;
}

// What is atomic for the whole GPU is atomic for a block.
#define atomicAdd_block atomicAdd
#define atomicSub_block atomicSub
#define atomicMin_block atomicMin
#define atomicMax_block atomicMax
#define atomicAnd_block atomicAnd
#define atomicOr_block atomicOr
#define atomicXor_block atomicXor
#define atomicInc_block atomicInc
#define atomicDec_block atomicDec
#define atomicExch_block atomicExch
#define atomicCAS_block atomicCAS

// Control.

REDROC_DEVICE void __trap() { __builtin_trap(); }
// CUDA promises no least time for this, so the shortest sleep will do.
REDROC_DEVICE void __nanosleep(unsigned) { __builtin_amdgcn_s_sleep(1); }
