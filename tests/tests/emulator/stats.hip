// Kernels whose cost can be counted by hand, for `stats.rs`. `t` is the thread's number.

typedef int Words2 __attribute__((ext_vector_type(2)));
typedef int Words4 __attribute__((ext_vector_type(4)));

// One load from global memory. The empty `asm` uses the value, so that the load stays.
#define LOAD(name, Type, index)                         \
    extern "C" __global__ void name(const Type* data) { \
        const unsigned t = threadIdx.x;                 \
        asm volatile("" : : "v"(data[index]));          \
    }

LOAD(packed, int, t)
LOAD(shifted, int, t + 1)
LOAD(strided, int, 32 * t)
LOAD(in_pairs, int, t / 2)
LOAD(wide_and_reversed, Words4, 63 - t)

extern "C" __global__ void sparse_store(int* data) {
    if (threadIdx.x % 16 == 0) data[threadIdx.x] = 1;
}

// One access to shared memory, at an address in bytes. It is in assembly, so that the compiler cannot choose another.
#define SHARED(name, Type, instruction, address)                                                \
    extern "C" __global__ void name(int*) {                                                     \
        const unsigned t = threadIdx.x;                                                         \
        Type value = {};                                                                        \
        asm volatile(instruction "\n s_waitcnt lgkmcnt(0)" : "+v"(value) : "v"(address) : "memory"); \
    }

SHARED(words, int, "ds_read_b32 %0, %1", 4 * t)
SHARED(every_other_word, int, "ds_read_b32 %0, %1", 8 * t)
SHARED(one_bank, int, "ds_write_b32 %1, %0", 128 * t)
SHARED(one_word, int, "ds_read_b32 %0, %1", 0 * t)
SHARED(two_words_of_one_bank, int, "ds_read_b32 %0, %1", 128 * (t % 2))
SHARED(bytes, int, "ds_read_u8 %0, %1", t)
SHARED(two_addresses, Words2, "ds_read2_b32 %0, %1 offset1:32", 4 * t)
SHARED(double_words, Words2, "ds_read_b64 %0, %1", 8 * t)
SHARED(every_other_double_word, Words2, "ds_read_b64 %0, %1", 16 * t)
SHARED(wide_reads, Words4, "ds_read_b128 %0, %1", 16 * t)
SHARED(wide_writes, Words4, "ds_write_b128 %1, %0", 16 * t)
// Each four lanes have a row of their own. Lanes 0 to 15 use its first 16 banks, and lanes 16 to 31 the others.
#define STAGGERED (128 * (t / 4) + 64 * (t / 16 % 2) + 16 * (t % 4))
SHARED(staggered_reads, Words4, "ds_read_b128 %0, %1", STAGGERED)
SHARED(staggered_writes, Words4, "ds_write_b128 %1, %0", STAGGERED)

extern "C" __global__ void five_products(int*) {
#pragma nounroll
    for (int step = 0; step < 5; step++) {
#ifdef __GFX9__
        asm volatile("v_mfma_i32_16x16x16i8 v[0:3], v4, v4, 0" : : : "v0", "v1", "v2", "v3", "v4");
#elif defined(__GFX12__)
        asm volatile("v_wmma_i32_16x16x16_iu4 v[0:7], v8, v8, 0"
                     :
                     :
                     : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8");
#else
        asm volatile("v_wmma_i32_16x16x16_iu4 v[0:7], v[8:9], v[8:9], 0"
                     :
                     :
                     : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9");
#endif
    }
}
