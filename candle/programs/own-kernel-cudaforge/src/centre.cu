// Subtracts from each row its mean. A warp takes a row, and a block has WARPS warps, which the build script sets.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

#include "warp.cuh"

template <typename T> __device__ void centre(const T* x, T* out, uint32_t rows, uint32_t columns) {
    const uint32_t row = blockIdx.x * WARPS + threadIdx.x / warpSize;
    const uint32_t lane = threadIdx.x % warpSize;
    if (row >= rows) return;
    x += row * columns;
    out += row * columns;

    float sum = 0;
    for (uint32_t i = lane; i < columns; i += warpSize) sum += static_cast<float>(x[i]);
    const T mean = warp_sum(sum) / columns;
    for (uint32_t i = lane; i < columns; i += warpSize) out[i] = x[i] - mean;
}

#define CENTRE(NAME, T)                                                                    \
    extern "C" __global__ void NAME(const T* x, T* out, uint32_t rows, uint32_t columns) { \
        centre(x, out, rows, columns);                                                     \
    }

CENTRE(centre_f16, __half)
#if __CUDA_ARCH__ >= 800
CENTRE(centre_bf16, __nv_bfloat16)
#endif
