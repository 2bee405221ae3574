// The built-ins that HIP has and CUDA spells differently. HIP's cross-lane functions take no mask:
// the lanes that are active take part. `rtc` has NVRTC include this file before every source.
#pragma once

#define __HIPCC_RTC__ 1
#define __HIP_PLATFORM_NVIDIA__ 1
#define __HIP_DEVICE_COMPILE__ 1

#define __shfl(...) __shfl_sync(__activemask(), __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(__activemask(), __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(__activemask(), __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(__activemask(), __VA_ARGS__)
#define __ballot(predicate) ((unsigned long long)__ballot_sync(__activemask(), predicate))
#define __any(predicate) __any_sync(__activemask(), predicate)
#define __all(predicate) __all_sync(__activemask(), predicate)
#define __lane_id() ((threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32)
#define __builtin_trap() __trap()
// Clang's built-ins for infinity and for a quiet NaN, as the bits of a float and of a double. A payload is ignored.
#define __builtin_huge_valf() __int_as_float(0x7f800000)
#define __builtin_huge_val() __longlong_as_double(0x7ff0000000000000)
#define __builtin_nanf(payload) __int_as_float(0x7fc00000)
#define __builtin_nan(payload) __longlong_as_double(0x7ff8000000000000)
#define __builtin_offsetof(type, member) ((size_t)&((type*)0)->member)
#define unsafeAtomicAdd atomicAdd

// The mangled symbol of `named<pointers<decltype(kernel)>::type>` spells out a `bool` for each of the kernel's
// parameters, which is true for a pointer. `signature.rs` asks for that symbol and reads it.
namespace hip_on_cuda {
template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T*> = true;
template <class T> constexpr bool is_pointer<T&> = true;

template <bool...> struct answers {};
// Anything but a function, such as a variable, gets an empty list. A pointer to a kernel gets the kernel's list.
template <class T> struct pointers { using type = answers<>; };
template <class... T> struct pointers<void(T...)> { using type = answers<is_pointer<T>...>; };
template <class T> struct pointers<T*> : pointers<T> {};

// Never read. It exists so that the answers appear in a symbol.
template <class Answers> __device__ char named;
}
