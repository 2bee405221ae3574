// Exchanges between threads. They work within runs of 32 lanes, so that both wave sizes do the same.
// Every thread of the block must take part, and blocks have one axis.
#pragma once
#include "common.h"

constexpr int LANES = 32;

// The value of the lane whose number differs from this one's by the bits of `mask`.
template <class T> INLINE T exchange(T value, int mask) {
    if constexpr (sizeof(T) == 8) {
        const u64 bits = to_bits(value);
        return from_bits<T>(u64(exchange(u32(bits >> 32), mask)) << 32 | exchange(u32(bits), mask));
    } else {
#ifdef __HIP_PLATFORM_NVIDIA__
        return from_bits<T>(__shfl_xor_sync(~0u, to_bits(value), mask));
#else
        return from_bits<T>(__shfl_xor(to_bits(value), mask, LANES));
#endif
    }
}

// Merges the values of each aligned group of `size` threads, a power of two, and gives all of them
// the result. `merge` must be commutative. A struct needs an overload of `exchange`.
template <class T, class Merge> INLINE T group_reduce(T value, int size, Merge merge) {
    UNROLL for (int mask = 1; mask < LANES; mask *= 2) {
        if (mask < size) value = merge(value, exchange(value, mask));
    }
    if (size > LANES) {
        __shared__ T partial[1024 / LANES];
        const int runs = size / LANES, run = threadIdx.x / LANES;
        if (threadIdx.x % LANES == 0) partial[run] = value;
        __syncthreads();
        value = partial[(run & -runs) | (threadIdx.x & (runs - 1))];
        __syncthreads();
        for (int mask = 1; mask < runs; mask *= 2) value = merge(value, exchange(value, mask));
    }
    return value;
}

struct Plus {
    template <class T> INLINE T operator()(T a, T b) const { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
};
