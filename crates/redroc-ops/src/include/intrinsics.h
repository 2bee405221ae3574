// The few parts of HIP's device API that the tensor kernels use, written over clang's built-ins and ROCm's device
// library.
//
// hipRTC has all of that API built in, but reading it takes longer than compiling a typical kernel. So where it can,
// `compile.rs` switches hipRTC's header off and has this file included first. Elsewhere, as on NVIDIA, this file is not
// read and the same names come from the compiler. A kernel that needs one more HIP function adds it here.
#pragma once

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
// The most threads in a workgroup and, if given, the fewest waves that must fit on a SIMD at once.
#define __launch_bounds__(threads, ...) \
    __attribute__((amdgpu_flat_work_group_size(1, threads) __VA_OPT__(, amdgpu_waves_per_eu(__VA_ARGS__))))

#define INTRINSIC static __device__ __forceinline__

// ---- The thread's place in the grid

extern "C" {
__device__ __attribute__((const)) __SIZE_TYPE__ __ockl_get_local_id(unsigned axis);
__device__ __attribute__((const)) __SIZE_TYPE__ __ockl_get_local_size(unsigned axis);
__device__ __attribute__((const)) __SIZE_TYPE__ __ockl_get_group_id(unsigned axis);
__device__ __attribute__((const)) __SIZE_TYPE__ __ockl_get_num_groups(unsigned axis);
}

// Each of HIP's variables becomes a value with all three axes. The optimiser drops the queries of unused axes.
struct GridAxes {
    unsigned x, y, z;
};
#define QUERY_AXES(query) (GridAxes{unsigned(query(0)), unsigned(query(1)), unsigned(query(2))})
#define threadIdx QUERY_AXES(__ockl_get_local_id)
#define blockDim QUERY_AXES(__ockl_get_local_size)
#define blockIdx QUERY_AXES(__ockl_get_group_id)
#define gridDim QUERY_AXES(__ockl_get_num_groups)

// ---- Threads that work together

// The fences make every thread's earlier writes, to LDS and to global memory, visible to the whole workgroup.
INTRINSIC void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

extern "C" __device__ int __ockl_wgred_or_i32(int value);
INTRINSIC int __syncthreads_or(bool vote) { return __ockl_wgred_or_i32(vote); }

// The value of lane `own ^ mask`. HIP checks that this lane is within the caller's run of `width` lanes. Here the
// caller must keep `mask` below `width`.
INTRINSIC unsigned __shfl_xor(unsigned value, int mask, int /* width */) {
    // Each instruction counts the lanes below this one, in one half of a 64-lane wave.
    unsigned lane = __builtin_amdgcn_mbcnt_lo(~0u, 0);
    if (__builtin_amdgcn_wavefrontsize() == 64) lane = __builtin_amdgcn_mbcnt_hi(~0u, lane);
    // The instruction names the source lane by a byte address, four bytes to a lane.
    return __builtin_amdgcn_ds_bpermute((lane ^ mask) * sizeof value, value);
}

// ---- Short vectors, and the bits of numbers

// They are plain structs, as in HIP. With clang's vector types, elementwise kernels take up to a fifth more
// instructions on CDNA.
#define VECTOR(bytes) struct alignas(bytes)
VECTOR(8) uint2 { unsigned x, y; };
VECTOR(16) uint4 { unsigned x, y, z, w; };
VECTOR(8) float2 { float x, y; };
VECTOR(16) float4 { float x, y, z, w; };
INTRINSIC uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
INTRINSIC uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
INTRINSIC float2 make_float2(float x, float y) { return {x, y}; }

using __half = _Float16;
INTRINSIC float __half2float(__half x) { return x; }
INTRINSIC __half __float2half(float x) { return __half(x); }

#define BIT_CAST(name, From, To) \
    INTRINSIC To name(From x) { return __builtin_bit_cast(To, x); }
BIT_CAST(__float_as_uint, float, unsigned)
BIT_CAST(__uint_as_float, unsigned, float)
BIT_CAST(__double_as_longlong, double, long long)
BIT_CAST(__longlong_as_double, long long, double)
BIT_CAST(__half_as_ushort, __half, unsigned short)
BIT_CAST(__ushort_as_half, unsigned short, __half)

// ---- Maths

INTRINSIC unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

// The fast forms, which are less exact. The hardware has an instruction for 2 to a power.
INTRINSIC float __expf(float x) { return __builtin_amdgcn_exp2f(x * 1.44269504f /* log2(e) */); }
INTRINSIC float __fdividef(float a, float b) { return a / b; }

// Each function has three spellings, as in C++: `expf(float)`, `exp(float)` and `exp(double)`. The first argument's
// type chooses between the last two.
#define OVERLOAD(name, T, target) \
    template <class... Rest> INTRINSIC T name(T first, Rest... rest) { return target(first, rest...); }
#define MATHS(name, for_float, for_double) \
    OVERLOAD(name##f, float, for_float) OVERLOAD(name, float, for_float) OVERLOAD(name, double, for_double)

// LLVM expands these itself.
#define FROM_LLVM(name) MATHS(name, __builtin_##name##f, __builtin_##name)
FROM_LLVM(ceil)
FROM_LLVM(fabs)
FROM_LLVM(floor)
FROM_LLVM(fma)
FROM_LLVM(fmax)
FROM_LLVM(fmin)
FROM_LLVM(rint)
FROM_LLVM(round)
FROM_LLVM(sqrt)

// These come from OCML, the maths part of ROCm's device library.
#define DECLARE_UNARY(name)                                \
    extern "C" __device__ float __ocml_##name##_f32(float); \
    extern "C" __device__ double __ocml_##name##_f64(double);
#define DECLARE_BINARY(name)                                      \
    extern "C" __device__ float __ocml_##name##_f32(float, float); \
    extern "C" __device__ double __ocml_##name##_f64(double, double);
#define FROM_OCML(declare, name) declare(name) MATHS(name, __ocml_##name##_f32, __ocml_##name##_f64)
FROM_OCML(DECLARE_UNARY, cos)
FROM_OCML(DECLARE_UNARY, erf)
FROM_OCML(DECLARE_UNARY, expm1)
FROM_OCML(DECLARE_UNARY, rsqrt)
FROM_OCML(DECLARE_UNARY, sin)
FROM_OCML(DECLARE_UNARY, tanh)
FROM_OCML(DECLARE_BINARY, fmod)
FROM_OCML(DECLARE_BINARY, pow)

// LLVM expands these for `float` only.
#define FROM_BOTH(name) DECLARE_UNARY(name) MATHS(name, __builtin_##name##f, __ocml_##name##_f64)
FROM_BOTH(exp)
FROM_BOTH(log)
