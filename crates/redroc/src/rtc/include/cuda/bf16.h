// Stands in for <cuda_bf16.h>.
#pragma once

#include "redroc/cuda/fp16.h"

#define REDROC_FORMAT redroc_cuda::Bfloat16
#define REDROC_ONE __nv_bfloat16
#define REDROC_ONE_RAW __nv_bfloat16_raw
#define REDROC_TWO __nv_bfloat162
#define REDROC_TWO_RAW __nv_bfloat162_raw
#define REDROC_NAME(before, after) before##bfloat16##after
#define REDROC_DUPLICATE __bfloat162bfloat162
#ifdef __CUDA_NO_BFLOAT16_CONVERSIONS__
#define REDROC_NO_CONVERSIONS
#endif
#ifdef __CUDA_NO_BFLOAT16_OPERATORS__
#define REDROC_NO_OPERATORS
#endif
#ifdef __CUDA_NO_BFLOAT162_OPERATORS__
#define REDROC_NO_PAIR_OPERATORS
#endif
#include "redroc/cuda/float16.h"

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
