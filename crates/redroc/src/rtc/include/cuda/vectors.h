// CUDA's vector types, such as `float4`, which are plain structs. HIP's are classes with operators, which would
// clash with those that CUDA source defines for itself. `headers/cuda.rs` writes the macros that lead each name here.
#pragma once

#define REDROC_VECTORS(name, T)                                                               \
    struct alignas(2 * sizeof(T)) redroc_##name##2 { T x, y; };                               \
    struct redroc_##name##3 { T x, y, z; };                                                   \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) redroc_##name##4 { T x, y, z, w; };    \
    REDROC_INLINE redroc_##name##2 redroc_make_##name##2(T x, T y) { return {x, y}; }         \
    REDROC_INLINE redroc_##name##3 redroc_make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    REDROC_INLINE redroc_##name##4 redroc_make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

REDROC_VECTORS(char, signed char)
REDROC_VECTORS(uchar, unsigned char)
REDROC_VECTORS(short, short)
REDROC_VECTORS(ushort, unsigned short)
REDROC_VECTORS(int, int)
REDROC_VECTORS(uint, unsigned)
REDROC_VECTORS(longlong, long long)
REDROC_VECTORS(ulonglong, unsigned long long)
REDROC_VECTORS(float, float)
REDROC_VECTORS(double, double)
#undef REDROC_VECTORS

#include "redroc/cuda/vector_names.h"

// HIP's `dim3` cannot be made in host code, whose errors would then hide the one that explains a launch.
struct redroc_dim3 {
    unsigned x, y, z;
    REDROC_INLINE constexpr redroc_dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    // This takes `blockDim` and its kin.
    template <class Sizes, class = decltype(Sizes::z)>
    REDROC_INLINE constexpr redroc_dim3(const Sizes& sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
};
#define dim3 redroc_dim3

#if REDROC_CUDA_ARCH >= 610
REDROC_DEVICE int __dp4a(char4 a, char4 b, int sum) {
    return __dp4a(redroc_cuda::bit_cast<int>(a), redroc_cuda::bit_cast<int>(b), sum);
}
REDROC_DEVICE unsigned __dp4a(uchar4 a, uchar4 b, unsigned sum) {
    return __dp4a(redroc_cuda::bit_cast<unsigned>(a), redroc_cuda::bit_cast<unsigned>(b), sum);
}
#endif
