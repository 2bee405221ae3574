// Cumulative reductions. A long line is split along y among blocks, and takes two passes: one for the
// total of each split, and once those are scanned, one for the results. No block waits for another.
#include "pack.h"
#include "reducers.h"
#include "walk.h"

// Each thread takes this many neighbours in a line at a time.
constexpr int SHARE = 8;

struct Plan {
    // The input and the output: from line to line, and within one.
    Walk<2> lines;
    i64 in_step, out_step;
    // Elements per line, and per split.
    i64 length, chunk;
    // The threads of one line differ in `bits` bits of their numbers, from the bit `shift` up.
    // Those are the lowest or the highest.
    u32 shift, bits;
};

template <class T> constexpr int PACKED = sizeof(T) > 1 ? 16 / sizeof(T) : SHARE;

template <class T, class I> INLINE bool is_packed(const T* start, I step, I left) {
    return step == 1 && left >= SHARE && u64(start) % (PACKED<T> * sizeof(T)) == 0;
}

// Of the `left` elements that remain. The rest of the share stays as it is.
template <class C, class T, class I> INLINE void load_share(C (&share)[SHARE], const T* from, I step, I left) {
    constexpr int V = PACKED<T>;
    if (is_packed(from, step, left)) {
        UNROLL for (int u = 0; u < SHARE; u += V) {
            const Pack pack = Pack::load<V>(from + u);
            UNROLL for (int v = 0; v < V; v++) share[u + v] = convert<C>(pack.get<T>(v));
        }
    } else {
        UNROLL for (int u = 0; u < SHARE; u++) {
            if (u < left) share[u] = convert<C>(from[u * step]);
        }
    }
}

template <class C, class T, class I> INLINE void store_share(const C (&share)[SHARE], T* to, I step, I left) {
    constexpr int V = PACKED<T>;
    if (is_packed(to, step, left)) {
        UNROLL for (int u = 0; u < SHARE; u += V) {
            Pack pack{};
            UNROLL for (int v = 0; v < V; v++) pack.set(v, convert<T>(share[u + v]));
            pack.store<V>(to + u);
        }
    } else {
        UNROLL for (int u = 0; u < SHARE; u++) {
            if (u < left) to[u * step] = convert<T>(share[u]);
        }
    }
}

// Among the threads whose numbers differ only in the bits of `peers`: gives the merger of the earlier
// ones' values, and makes `value` that of all.
template <class R, class C> INLINE C scan_peers(C& value, u32 peers) {
    C before = R::start();
    UNROLL for (int mask = 1; mask < LANES; mask *= 2) {
        if (peers & mask) {
            const C other = exchange(value, mask);
            if (threadIdx.x & mask) before = R::merge(other, before);
            value = R::merge(value, other);
        }
    }
    if (peers >= LANES) {
        __shared__ C values[BLOCK];
        values[threadIdx.x] = value;
        __syncthreads();
        value = R::start();
        UNROLL for (int run = 0; run < BLOCK / LANES; run++) {
            const u32 other = run * LANES + threadIdx.x % LANES;
            if (other == threadIdx.x) before = R::merge(value, before);
            if (((other ^ threadIdx.x) & ~peers) == 0) value = R::merge(value, values[other]);
        }
        __syncthreads();
    }
    return before;
}

// Without `out`, it writes the total of each split. With it, it starts each from the scanned totals.
template <class R, class I, class In, class Out>
__global__ void __launch_bounds__(BLOCK) scan(const Plan plan, const In* in, Out* out, typename R::Value* totals) {
    using C = typename R::Value;
    const u32 peers = ((1 << plan.bits) - 1) << plan.shift;
    const int lane = (threadIdx.x & peers) >> plan.shift, across = BLOCK >> plan.bits;
    const I lines = plan.lines.count, in_step = plan.in_step, out_step = plan.out_step;
    const I begin = blockIdx.y * I(plan.chunk), end = begin + smaller<I>(plan.length - begin, plan.chunk);
    FOR_EACH_TILE(I, tile, tiles_of<I>(lines, across)) {
        const I line = tile * across + (plan.shift == 0 ? threadIdx.x >> plan.bits : threadIdx.x & ~peers);
        const I split = line * I(gridDim.y) + I(blockIdx.y);
        I at[2] = {};
        C carried = R::start();
        if (line < lines) {
            plan.lines.locate(line, at);
            if (out && blockIdx.y > 0) carried = totals[split - 1];
        }
        for (I start = begin; start < end; start += SHARE << plan.bits) {
            const I first = start + lane * SHARE, left = line < lines ? end - first : 0;
            C share[SHARE];
            UNROLL for (int u = 0; u < SHARE; u++) share[u] = R::start();
            if (left > 0) load_share(share, in + (at[0] + first * in_step), in_step, left);
            UNROLL for (int u = 1; u < SHARE; u++) share[u] = R::merge(share[u - 1], share[u]);
            C total = share[SHARE - 1];
            const C before = R::merge(carried, scan_peers<R>(total, peers));
            carried = R::merge(carried, total);
            if (out && left > 0) {
                UNROLL for (int u = 0; u < SHARE; u++) share[u] = R::merge(before, share[u]);
                store_share(share, out + (at[1] + first * out_step), out_step, left);
            }
        }
        if (!out && line < lines && lane == 0) totals[split] = carried;
    }
}
