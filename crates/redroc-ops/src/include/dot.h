// Dot products of packs, with the instructions that multiply several narrow elements at once where the GPU has them.
#pragma once
#include "pack.h"

// Whether the GPU has the instruction behind a builtin. Asking the compiler leaves no list of GPUs to keep up.
#ifdef __AMDGCN__
#define HAS_AMD_BUILTIN(name) __has_builtin(name)
#else
#define HAS_AMD_BUILTIN(name) 0
#endif

// A pack that one instruction moves when it is copied, for arrays in LDS (shared memory).
struct alignas(16) AlignedPack {
    Pack pack;
};

// Adds to `sum` the dot product of two words of four signed bytes.
INLINE i32 add_byte_dot(u32 a, u32 b, i32 sum) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    return __dp4a(i32(a), i32(b), sum);
#elif HAS_AMD_BUILTIN(__builtin_amdgcn_sudot4)
    // Each `true` makes the operand after it signed. The `false`, here and below, turns clamping off.
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif HAS_AMD_BUILTIN(__builtin_amdgcn_sdot4)
    return __builtin_amdgcn_sdot4(a, b, sum, false);
#else
    UNROLL for (int i = 0; i < 32; i += 8) sum += static_cast<signed char>(a >> i) * static_cast<signed char>(b >> i);
    return sum;
#endif
}

// The same for 16 signed bytes.
INLINE i32 add_byte_dot(const Pack& a, const Pack& b, i32 sum) {
    UNROLL for (int i = 0; i < 4; i++) sum = add_byte_dot(a.words[i], b.words[i], sum);
    return sum;
}

// One instruction for the dot product of two words that each hold a pair of T, if it EXISTS.
template <class T> struct PairDot {
    static constexpr bool EXISTS = false;
};

// On CDNA 2 this instruction takes subnormal f16 for zero, so it is left unused on the whole of that family.
#if HAS_AMD_BUILTIN(__builtin_amdgcn_fdot2) && !defined(__GFX9__)
template <> struct PairDot<f16> {
    static constexpr bool EXISTS = true;
    using Pair = _Float16 __attribute__((ext_vector_type(2)));
    static INLINE f32 add(u32 a, u32 b, f32 sum) {
        return __builtin_amdgcn_fdot2(__builtin_bit_cast(Pair, a), __builtin_bit_cast(Pair, b), sum, false);
    }
};
#endif

#if HAS_AMD_BUILTIN(__builtin_amdgcn_fdot2_f32_bf16)
template <> struct PairDot<bf16> {
    static constexpr bool EXISTS = true;
    using Pair = short __attribute__((ext_vector_type(2)));
    static INLINE f32 add(u32 a, u32 b, f32 sum) {
        return __builtin_amdgcn_fdot2_f32_bf16(__builtin_bit_cast(Pair, a), __builtin_bit_cast(Pair, b), sum, false);
    }
};
#endif

// Adds to `sum` the dot product of two full packs of floats.
template <class T> INLINE f32 add_dot(const Pack& a, const Pack& b, f32 sum) {
    if constexpr (PairDot<T>::EXISTS) {
        UNROLL for (int i = 0; i < 4; i++) sum = PairDot<T>::add(a.words[i], b.words[i], sum);
    } else {
        UNROLL for (int i = 0; i < 16 / sizeof(T); i++) sum = fmaf(widen(a.get<T>(i)), widen(b.get<T>(i)), sum);
    }
    return sum;
}
