// Shuffles and reductions that let the threads of a workgroup combine their values.
//
// A wave has 32 or 64 lanes, depending on the GPU. Shuffles here stay within 32 lanes, a "warp", and larger groups go
// through LDS (shared memory). So values are combined in the same order, and round alike, at both wave sizes.
//
// Every thread of the workgroup must make the call, and workgroups must be one-dimensional.
#pragma once
#include "common.h"

// The lanes in a warp.
constexpr int LANES = 32;
constexpr int MAX_WORKGROUP_THREADS = 1024;

// Gives the `value` of the lane whose number is this lane's XOR `mask`.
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

// Merges the values of each aligned group of `size` threads, and gives every thread its group's result.
//
// `size` is a power of two. `merge` must be commutative, so that both sides of an exchange get the same result.
// If T is a struct, it needs an overload of `exchange`.
template <class T, class Merge> INLINE T group_reduce(T value, int size, Merge merge) {
    // A butterfly within each warp.
    UNROLL for (int mask = 1; mask < LANES; mask *= 2) {
        if (mask < size) value = merge(value, exchange(value, mask));
    }
    if (size > LANES) {
        // Each warp publishes its result. Its lanes then take one each of the group's results, for a second butterfly.
        __shared__ T warp_results[MAX_WORKGROUP_THREADS / LANES];
        const int warps = size / LANES;
        const int warp = threadIdx.x / LANES;
        if (threadIdx.x % LANES == 0) warp_results[warp] = value;
        __syncthreads();
        // `warp & -warps` is the group's first warp, and the low bits of the thread's number pick one of its warps.
        value = warp_results[(warp & -warps) | (threadIdx.x & (warps - 1))];
        __syncthreads();
        for (int mask = 1; mask < warps; mask *= 2) value = merge(value, exchange(value, mask));
    }
    return value;
}

// Addition in which integers wrap.
struct Plus {
    // Arithmetic in Wrapping<T> wraps, where a signed T would overflow.
    template <class T> INLINE T operator()(T a, T b) const { return T(Wrapping<T>(a) + Wrapping<T>(b)); }
};

// Adds up each of N values over every aligned group of `size` lanes, and gives lane l the total of `values[l % N]`.
//
// Both are powers of two, and N ≤ size ≤ LANES. Each step halves the values that a lane keeps, so this takes far fewer
// shuffles than N reductions. The order of the additions is that of `group_reduce`, whatever N is.
template <int N> INLINE f32 sum_and_scatter(f32 (&values)[N], int size) {
    UNROLL for (int mask = 1; mask < N; mask *= 2) {
        const bool keeps_odd = threadIdx.x & mask;
        UNROLL for (int i = 0; i < N / (2 * mask); i++) {
            const f32 even = values[2 * i];
            const f32 odd = values[2 * i + 1];
            values[i] = (keeps_odd ? odd : even) + exchange(keeps_odd ? even : odd, mask);
        }
    }
    f32 sum = values[0];
    UNROLL for (int mask = N; mask < LANES; mask *= 2) {
        if (mask < size) sum += exchange(sum, mask);
    }
    return sum;
}
