// A sum over the threads of a warp.
#pragma once

#include <cuda_runtime.h>

__device__ __forceinline__ float warp_sum(float value) {
#pragma unroll
    for (int distance = warpSize / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(0xffffffff, value, distance);
    }
    return value;
}
