// Differential tests of shared memory, barriers, atomics, shuffles and ballots.
//
// Each CASE (see `case.h`) runs on the host and on the GPU with the seeded inputs `in`, and what SAME records must be
// equal in both runs. `in.n` holds integers, and `in.d`, `in.f` and `in.h` floats of 64, 32 and 16 bits. `memory` is
// zeroed global memory that is compared afterwards.

// Each thread writes to shared memory, and reads what others wrote. THREAD is the index in a block of THREADS, which is
// at most 256.
template <class T>
__device__ void exchange(T value, const Inputs& in, Recorder& out) {
    __shared__ T values[2 * 256];
    values[THREAD] = value, values[THREAD + THREADS] = T(value + 1);
    __syncthreads();
    const u32 other = in.n[1] % THREADS;
    SAME(values[other]), SAME(values[other + 1]), SAME(values[other + 64]);
    __syncthreads();
}

template <int WORDS>
struct alignas(WORDS == 3 ? 16 : 4 * WORDS) Words {
    u32 word[WORDS];
};

// The same with accesses of two to four words. The results go to global memory.
template <int WORDS>
__device__ void exchange_words(const Inputs& in, Recorder& out, u64* memory) {
    __shared__ Words<WORDS> values[256];
    Words<WORDS> own;
    for (int index = 0; index < WORDS; index++) own.word[index] = in.n[index];
    for (int index = 0; index < WORDS; index++) values[THREAD].word[index] = own.word[index];
    __syncthreads();
    const Words<WORDS> other = values[in.n[0] % THREADS];
    u32* global = (u32*)(memory + 2 * (blockIdx.x * THREADS + THREAD));
    for (int index = 0; index < WORDS; index++) global[index] ^= other.word[index];
}

// Through a pointer that may lead to any kind of memory.
template <class T>
__device__ __noinline__ T bump(T* place) {
    return *place = T(*place + 3);
}

CASE(shared) {
    exchange<i8>(in.n[0], in, out), exchange<u8>(in.n[0], in, out), exchange<i16>(in.n[0], in, out), exchange<u16>(in.n[0], in, out);
    exchange<u32>(in.n[0] >> 33, in, out), exchange<u64>(in.n[0], in, out), exchange<f16>(in.h[0], in, out);
    exchange_words<2>(in, out, memory), exchange_words<3>(in, out, memory), exchange_words<4>(in, out, memory);

    // A prefix sum over the block, with barriers in a loop.
    __shared__ u64 sums[256];
    sums[THREAD] = in.n[2];
    for (u32 step = 1; step < THREADS; step *= 2) {
        __syncthreads();
        const u64 earlier = THREAD >= step ? sums[THREAD - step] : 0;
        __syncthreads();
        sums[THREAD] += earlier;
    }
    // Private, shared and global memory.
    u64 own = in.n[3], *places[] = {&own, &sums[THREAD], &memory[2 * (blockIdx.x * THREADS + THREAD)]};
    u64* place = places[in.n[0] % 3];
    SAME(bump(place)), SAME(bump((i8*)place + 1)), SAME(bump((i16*)place + 1)), SAME(bump((u32*)place + 1));
    SAME(own), SAME(sums[THREAD]);
}

// On a place of the thread's own, each atomic's result is known.
template <class T>
__device__ void in_turn(T* place, const Inputs& in, Recorder& out) {
    const T a = in.n[0], b = in.n[1], c = in.n[2];
    SAME(atomicExch(place, a)), SAME(atomicAdd(place, b)), SAME(atomicMin(place, c)), SAME(atomicMax(place, a));
    SAME(atomicXor(place, b)), SAME(atomicOr(place, c)), SAME(atomicAnd(place, a)), SAME(atomicCAS(place, in.n[3] & 1 ? *place : b, c));
    SAME(*place);
}

// On a place that all threads share, only operations whose order does not matter.
__device__ void together(u64* places, const Inputs& in) {
    atomicAdd(places, in.n[0]), atomicMax(places + 1, in.n[1]), atomicXor(places + 2, in.n[2]);
    u32* words = (u32*)(places + 3);
    atomicAdd(words, u32(in.n[0])), atomicAdd(words + 1, 1u), atomicSub(words + 2, u32(in.n[1])), atomicOr(words + 3, 1u << in.n[2] % 19);
    atomicMin((i32*)words + 4, i32(in.n[3])), atomicInc(words + 5, 37u), atomicDec(words + 6, 41u), atomicAdd(words + 8 + in.n[0] % 4, 3u);
    atomicAdd((float*)words + 7, float(in.n[0] % 8)), unsafeAtomicAdd((float*)words + 12, float(in.n[1] % 8));
    atomicAdd((double*)(places + 10), double(i16(in.n[1]))), atomicMax((float*)words + 13, float(i32(in.n[2])));
}

CASE(atomics) {
    // Here and in `memory`, all threads share the first 16 words, and each then has one of its own.
    __shared__ u64 shared[16 + 256];
    shared[16 + THREAD] = shared[THREAD % 16] = 0;
    __syncthreads();
    together(shared, in), together(memory, in);
    u64* places[] = {&shared[16 + THREAD], &memory[16 + blockIdx.x * THREADS + THREAD]};
    in_turn(places[0], in, out), in_turn((u32*)places[0], in, out), in_turn((i32*)places[0], in, out);
    in_turn(places[1], in, out), in_turn((u32*)places[1], in, out), in_turn((i32*)places[1], in, out);
    in_turn(places[in.n[3] >> 1 & 1], in, out);
    __syncthreads();
    SAME(shared[THREAD % 16]);
}

#ifdef __HIP_DEVICE_COMPILE__
extern "C" __device__ u32 __ockl_wfred_add_u32(u32), __ockl_wfred_xor_u32(u32), __ockl_wfscan_add_u32(u32, bool);
#endif

// RDNA 3 shuffles within 32 lanes, whatever the size of the wave. The test defines NATIVE_LANES as the GPU's default
// wave size.
constexpr int WIDTH = NATIVE_LANES;

CASE(lanes) {
    const u32 a = in.n[0], by = blockIdx.x + 1;
    SAME(__shfl(a, in.n[1] % WIDTH, WIDTH));
    SAME(__shfl(in.d[0], 5, 8));
    SAME(__shfl_up(in.f[0], by, WIDTH));
    SAME(__shfl_up(in.n[0], 3, 16));
    SAME(__shfl_down(a, by, WIDTH));
    SAME(__shfl_down(in.n[0], 1, 4));
    u32 sum = a;
    for (int mask = WIDTH / 2; mask > 0; mask /= 2) sum += __shfl_xor(sum, mask, WIDTH);
    SAME(sum);
    SAME(__ballot(a & 1));
    SAME(__any(a % 50 == 0));
    SAME(__all(a % 50 != 0));
    if (in.n[1] & 2) {
        SAME(__ballot(in.f[0] > 0));
    } else {
        SAME(__ballot(1));
    }
#if OPTIMISED
    // AMD's own reductions, which are built from the hardware's lane patterns. They compile only
    // once other generations' patterns have been optimised away.
    SAME(__ockl_wfred_add_u32(a));
    SAME(__ockl_wfred_xor_u32(a));
    SAME(__ockl_wfscan_add_u32(a, true));
    SAME(__ockl_wfscan_add_u32(a, false));
#endif
}
