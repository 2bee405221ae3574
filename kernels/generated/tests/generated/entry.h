// `ENTRY(7)` defines `entry_7`: on the GPU a kernel that runs `program_7`, and on the host one thread of it.
//
// `program_7` is the random program of seed 7, and returns a checksum. `main.rs` joins this file, the definitions of
// types such as `u32`, and the programs, compiles that for both sides, and compares `out`. All threads read the tables
// `words` and `bytes` and the input `common`. On the host, the caller passes one thread's `own` and `out`.

// A block has at most 128 threads. Each has 8 elements of `out` and 4 of `own`, and adds its checksum to its `out[0]`.
#define PARAMETERS const u32 *words, const i8 *bytes, const u64 *common, const u64 *own, u64 *out

#ifdef __HIP__
#define ENTRY(seed)                                                                 \
    extern "C" __global__ void __launch_bounds__(128) entry_##seed(PARAMETERS) {    \
        out += 8 * threadIdx.x;                                                     \
        u64 sum = program_##seed(words, bytes, common, own + 4 * threadIdx.x, out); \
        out[0] += sum;                                                              \
    }
#else
#define __device__
#define ENTRY(seed) \
    extern "C" u64 entry_##seed(PARAMETERS) { return program_##seed(words, bytes, common, own, out); }
#endif
