// Included before CUDA source. It adds what nvcc declares without an #include to what hipRTC has built in.
//
// Most of CUDA's built-ins have the same name and meaning in HIP. Where the meaning differs, a macro leads the name to
// a function of ours. These headers use no standard header, so that they work with every set in `headers.rs`.
#pragma once

#if HIP_VERSION_MAJOR < 6
#error "CUDA source needs HIP 6 or later"
#endif

#define REDROC_INLINE __host__ __device__ inline __attribute__((always_inline))
#define REDROC_DEVICE __device__ inline __attribute__((always_inline))

namespace redroc_cuda {
template <class To, class From> REDROC_INLINE To bit_cast(const From& from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}
}

#include "redroc/cuda/warp.h"
#include "redroc/cuda/intrinsics.h"
#include "redroc/cuda/vectors.h"
#include "redroc/cuda/unsupported.h"

// Source that supports both makers takes its CUDA branch, since its HIP branch would clash with these headers.
#undef __HIP__
#undef __HIPCC__
#undef __HIP_PLATFORM_AMD__
#define __CUDACC__ 1
#define __CUDA_ARCH__ REDROC_CUDA_ARCH

// The release of CUDA whose names these headers follow.
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 4
#define __CUDACC_VER_BUILD__ 0
#define CUDA_VERSION 12040
#define CUDART_VERSION 12040

// CUDA's second argument counts blocks on a multiprocessor. HIP would take it for a number of waves.
#undef __launch_bounds__
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define __grid_constant__
#define __builtin_align__(bytes) __attribute__((aligned(bytes)))
