// HIP's execution model on the host. A block's threads are coroutines, which run in turn until each
// meets a barrier or a cross-lane call.
//
// The differential test puts this before a file of cases, defines LANES and FLUSH_DENORMALS, and calls `run_on_host`.
// Blocks run one after another, so shared memory is a static and an atomic is a plain update.

#include <math.h>
#include <string.h>
#include <ucontext.h>
#include <xmmintrin.h>

#include <algorithm>
#include <vector>

#define __global__
#define __device__
#define __constant__
#define __shared__ static
#define __noinline__ __attribute__((noinline))

using std::max;
using std::min;

struct dim3 {
    unsigned x, y, z;
};
static dim3 threadIdx, blockIdx, blockDim, gridDim;
static const int warpSize = LANES;

namespace host {
using u64 = unsigned long long;
// What a thread waits at. Source lines lie between READY and BARRIER, so the least value is the earliest call.
enum { READY = 0, BARRIER = 1 << 30, ENDED };

// A GPU thread. `offered` is the value that it brings to the cross-lane call at which it waits.
struct Thread {
    ucontext_t context;
    std::vector<char> stack;
    int waits_at;  // READY, BARRIER, ENDED, or the line of a cross-lane call
    u64 offered;
};

static std::vector<Thread> threads;
static ucontext_t scheduler;
static unsigned current;
// What the lanes that met at the latest cross-lane call offered, and a mask of those lanes.
static u64 offers[64], met;
static void (*kernel)(void*, void*, void*);
static void** arguments;

// Suspends the current thread, and returns to the scheduler.
static void wait_at(int place) {
    threads[current].waits_at = place;
    swapcontext(&threads[current].context, &scheduler);
}

// Runs a thread until it next waits.
static void resume(unsigned index) {
    current = index;
    threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
    swapcontext(&scheduler, &threads[index].context);
}

// Runs the threads from `first` to `end` until each is at a barrier or has ended.
// Lanes that have diverged join up again in source order, as structured code does on a GPU.
static void run_wave(unsigned first, unsigned end) {
    for (int place = READY; place < BARRIER;) {
        met = 0;
        for (unsigned index = first; index < end; index++) {
            met |= u64(threads[index].waits_at == place) << (index - first);
            offers[index - first] = threads[index].offered;
        }
        for (unsigned index = first; index < end; index++)
            if (met >> (index - first) & 1) resume(index);
        place = ENDED;
        for (unsigned index = first; index < end; index++) place = min(place, threads[index].waits_at);
    }
}

// Runs every wave up to a barrier, releases them all, and repeats until every thread has ended.
static void run_block() {
    for (Thread& thread : threads) {
        // 128 KiB, since the cases recurse and have large arrays.
        thread.stack.resize(1 << 17);
        thread.waits_at = READY;
        getcontext(&thread.context);
        thread.context.uc_stack = {thread.stack.data(), 0, thread.stack.size()};
        makecontext(&thread.context, [] { kernel(arguments[0], arguments[1], arguments[2]), wait_at(ENDED); }, 0);
    }
    for (bool waiting = true; waiting;) {
        for (unsigned first = 0; first < threads.size(); first += LANES) run_wave(first, min<unsigned>(first + LANES, threads.size()));
        waiting = false;
        for (Thread& thread : threads)
            if (thread.waits_at == BARRIER) thread.waits_at = READY, waiting = true;
    }
}

static int lane() { return current % LANES; }

// Offers `value`, and waits for the wave's other lanes that reach the call at `line`.
template <class T>
void meet(int line, T value) {
    memcpy(&threads[current].offered, &value, sizeof value);
    wait_at(line);
}

// What `lane` offered at the latest cross-lane call.
template <class T>
T offer(int lane) {
    T value;
    memcpy(&value, &offers[lane], sizeof value);
    return value;
}

// `place` is within the lane's own group of `width`; outside it, the lane keeps its value.
template <class T>
T shuffle(int line, T value, int place, int width) {
    meet(line, value);
    return place < 0 || place >= width ? value : offer<T>(lane() / width * width + place);
}

static u64 ballot(int line, bool predicate) {
    meet(line, predicate);
    u64 votes = 0;
    for (int lane = 0; lane < LANES; lane++) votes |= u64(met >> lane & 1 && offer<bool>(lane)) << lane;
    return votes;
}

// Combines the values of the first `count` lanes.
template <class T, class F>
T fold(int line, T value, int count, T result, F combine) {
    meet(line, value);
    for (int lane = 0; lane < count; lane++)
        if (met >> lane & 1) result = combine(result, offer<T>(lane));
    return result;
}

// An atomic operation: applies `change`, and returns the old value.
template <class T, class F>
T update(T* place, F change) {
    T old = *place;
    *place = change(old);
    return old;
}
}  // namespace host

extern "C" void run_on_host(void (*kernel)(void*, void*, void*), void** arguments, unsigned blocks, const dim3* block) {
    host::kernel = kernel, host::arguments = arguments;
    blockDim = *block, gridDim = {blocks, 1, 1};
    host::threads.resize(block->x * block->y * block->z);
    unsigned mode = _mm_getcsr();
    // These bits of MXCSR are flush-to-zero and denormals-are-zero.
    if (FLUSH_DENORMALS) _mm_setcsr(mode | 0x8040);
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) host::run_block();
    _mm_setcsr(mode);
}

#define __syncthreads() host::wait_at(host::BARRIER)
#define __threadfence()
#define __lane_id() host::lane()
#define __shfl(value, from, width) host::shuffle(__LINE__, value, (from) & ((width) - 1), width)
#define __shfl_up(value, by, width) host::shuffle(__LINE__, value, host::lane() % (width) - int(by), width)
#define __shfl_down(value, by, width) host::shuffle(__LINE__, value, host::lane() % (width) + int(by), width)
#define __shfl_xor(value, mask, width) host::shuffle(__LINE__, value, (host::lane() % (width)) ^ (mask), width)
#define __ballot(predicate) host::ballot(__LINE__, predicate)
#define __any(predicate) int(__ballot(predicate) != 0)
#define __all(predicate) int(__ballot(!(predicate)) == 0)
#define __ockl_wfred_add_u32(value) host::fold(__LINE__, value, LANES, 0u, std::plus<>())
#define __ockl_wfred_xor_u32(value) host::fold(__LINE__, value, LANES, 0u, std::bit_xor<>())
#define __ockl_wfscan_add_u32(value, inclusive) host::fold(__LINE__, value, host::lane() + (inclusive), 0u, std::plus<>())

#define ATOMIC(name, result) \
    template <class T>       \
    T name(T* place, T value) { return host::update(place, [=](T old) -> T { return result; }); }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicExch, value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)
ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
ATOMIC(unsafeAtomicAdd, old + value)

template <class T>
T atomicCAS(T* place, T expected, T value) {
    return host::update(place, [=](T old) { return old == expected ? value : old; });
}
