// Stands in for <cuda_fp16.h>. HIP's own `__half` is switched off in CUDA mode, since it lacks some of CUDA's names.
#pragma once

#define REDROC_FORMAT redroc_cuda::Half
#define REDROC_ONE __half
#define REDROC_ONE_RAW __half_raw
#define REDROC_TWO __half2
#define REDROC_TWO_RAW __half2_raw
#define REDROC_NAME(before, after) before##half##after
#define REDROC_DUPLICATE __half2half2
#ifdef __CUDA_NO_HALF_CONVERSIONS__
#define REDROC_NO_CONVERSIONS
#endif
#ifdef __CUDA_NO_HALF_OPERATORS__
#define REDROC_NO_OPERATORS
#endif
#ifdef __CUDA_NO_HALF2_OPERATORS__
#define REDROC_NO_PAIR_OPERATORS
#endif
// Source for older GPUs defines its own `atomicAdd`.
#if __CUDA_ARCH__ < 700
#define REDROC_NO_ATOMIC
#endif
#include "redroc/cuda/float16.h"

typedef __half half, nv_half, __nv_half;
typedef __half2 half2, nv_half2, __nv_half2;
typedef __half_raw __nv_half_raw;
typedef __half2_raw __nv_half2_raw;

#define CUDART_ZERO_FP16 __ushort_as_half(0x0000)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(0x0001)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
