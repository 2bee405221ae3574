// Makes inline PTX and the launch of a kernel from host code fail with a message that names them.
#pragma once

namespace redroc_cuda {
// Whether the text between an `asm` statement's parentheses has more than empty strings before its operands.
constexpr bool has_instructions(const char* text) {
    while (*text == '"' || *text == ' ') text++;
    return *text != ':' && *text != 0;
}
template <bool Value> struct Constant { enum { value = Value }; };
}

// Each `asm` statement is replaced by one that makes the assembler report an error. So PTX does no harm in a function
// that no kernel calls. A statement with no instructions stays a compiler barrier.
#define REDROC_REFUSE_PTX(...)                                                                                  \
    (".if %0\n.error \"inline PTX is not supported on AMD GPUs; write it in C++ or with an intrinsic\"\n.endif" \
     : : "n"(int(redroc_cuda::Constant<redroc_cuda::has_instructions(#__VA_ARGS__)>::value)) : "memory")

// These macros take arguments, so they leave alone a `volatile` that qualifies a type.
#define asm(...) asm REDROC_REFUSE_PTX(__VA_ARGS__)
#define volatile(...) volatile REDROC_REFUSE_PTX(__VA_ARGS__)
#define __volatile__(...) __volatile__ REDROC_REFUSE_PTX(__VA_ARGS__)
// The host's C library renames functions with `__asm__`.
#ifndef REDROC_HOST_HEADERS
#define __asm__(...) __asm__ REDROC_REFUSE_PTX(__VA_ARGS__)
#endif

typedef struct CUstream_st* cudaStream_t;

// clang turns `<<<…>>>` into a call of one of these two functions, depending on its options. It does not ask whether
// that function is available, so the message is on the conversion of the first argument.
struct redroc_launch {
    template <class Grid>
    __attribute__((unavailable("host launch code (<<<...>>>) is not supported; launch the kernel from Rust")))
    __host__ __device__ redroc_launch(const Grid&);
};
__host__ __device__ int hipConfigureCall(redroc_launch, ...);
__host__ __device__ int __hipPushCallConfiguration(redroc_launch, ...);
