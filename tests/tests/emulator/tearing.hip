// A writer stores one count in every word of a wide access, again and again, while a reader loads it.
// The mnemonics are CDNA's, which the assembler takes for RDNA 3 too.
//
// A *word* has 4 bytes. An aligned pair of words is *torn* if the reader finds two different counts in it.
// `tearing.rs` runs the two kernels at once on the emulator, one thread each, and requires that no pair is torn.

template <int N> using Words = unsigned __attribute__((ext_vector_type(N)));

// What the reader reports: how many pairs of words were torn, how often the count changed, and that the writer may
// stop.
struct Tally {
    unsigned torn, changes, done;
};

// A raw buffer that ends `bytes` after `base`.
__device__ Words<4> descriptor(char* base, unsigned bytes) {
// The descriptor's last word holds its format and bounds-checking flags, which RDNA 3 and CDNA lay out differently.
#ifdef __GFX11__
    unsigned format = 0x31004000;
#else
    unsigned format = 0x20000;
#endif
    return {(unsigned)(size_t)base, (unsigned)((size_t)base >> 32), bytes, format};
}

// Waits until the wave's vector (`vmcnt`) and scalar (`lgkmcnt`) memory loads are complete.
#define WAIT "\n s_waitcnt vmcnt(0) lgkmcnt(0)"

// An access of N words through a pointer, as one instruction that the compiler cannot split. `base` is the operand that
// a global access takes for its scalar base address, where `off` means none. A flat access has no such operand.
#define POINTER_ACCESS(Name, N, space, suffix, base)                                                                  \
    struct Name {                                                                                                     \
        static constexpr int words = N;                                                                               \
        __device__ static void store(char* at, unsigned count) {                                                      \
            asm volatile(#space "_store_" #suffix " %0, %1" base WAIT : : "v"(at), "v"((Words<N>)count) : "memory");  \
        }                                                                                                             \
        __device__ static Words<N> load(char* at) {                                                                   \
            Words<N> found;                                                                                           \
            asm volatile(#space "_load_" #suffix " %0, %1" base WAIT : "=v"(found) : "v"(at) : "memory");             \
            return found;                                                                                             \
        }                                                                                                             \
    };

POINTER_ACCESS(Global2, 2, global, dwordx2, ", off")
POINTER_ACCESS(Global3, 3, global, dwordx3, ", off")
POINTER_ACCESS(Global4, 4, global, dwordx4, ", off")
POINTER_ACCESS(Flat4, 4, flat, dwordx4, "")

// An access of four words to a buffer that is only N words long. The bounds check drops the words beyond its end.
template <int N> struct Buffer {
    static constexpr int words = N;
    __device__ static void store(char* at, unsigned count) {
        asm volatile("buffer_store_dwordx4 %0, off, %1, 0" WAIT : : "v"((Words<4>)count), "s"(descriptor(at, 4 * N)) : "memory");
    }
    __device__ static Words<4> load(char* at) {
        Words<4> found;
        asm volatile("buffer_load_dwordx4 %0, off, %1, 0" WAIT : "=v"(found) : "s"(descriptor(at, 4 * N)) : "memory");
        return found;
    }
};

// Vector stores, read by a scalar load.
struct Scalar4 : Global4 {
    __device__ static Words<4> load(char* at) {
        Words<4> found;
        asm volatile("s_load_dwordx4 %0, %1, 0" WAIT : "=s"(found) : "s"(at) : "memory");
        return found;
    }
};

template <class Access> __global__ void writer(char* memory, unsigned offset, volatile Tally* tally) {
    for (unsigned count = 1; !tally->done; count++) Access::store(memory + offset, count);
}

// Makes an arbitrary 30,000 loads, and more until it has seen the count change three times, which shows that the writer
// was running too.
template <class Access> __global__ void reader(char* memory, unsigned offset, volatile Tally* tally) {
    unsigned torn = 0, changes = 0, last = 0;
    for (unsigned loads = 0; loads < 30000 || changes < 3; loads++) {
        auto found = Access::load(memory + offset);
        for (int word = 0; word + 1 < Access::words; word++) {
            bool starts_aligned_pair = (offset + 4 * word) % 8 == 0;
            torn += starts_aligned_pair && found[word] != found[word + 1];
        }
        changes += found[0] != last;
        last = found[0];
    }
    tally->torn = torn;
    tally->changes = changes;
    tally->done = 1;
}
