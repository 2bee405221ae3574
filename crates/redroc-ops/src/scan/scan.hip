// The kernel for inclusive scans along the lines of a tensor, with a reducer R from reducers.h. A line is the elements
// whose indices differ only along the scanned axis. mod.rs plans the launch.
//
// A group of threads works through a line in rounds. In each round:
//
//   1. Each thread loads its segment, PER_THREAD consecutive elements, and scans it in registers.
//   2. The group scans the segments' totals, so that each thread learns the total of the segments before its own.
//   3. Each thread merges that, and the carry from earlier rounds, into its segment, and stores it.
//
// Thread layout: a workgroup takes a tile of several lines. Some bits of a thread's number are its lane in its group,
// and the others pick the line. The lane is the low bits if the input's stride is smallest along a line, and the high
// bits if it is smallest across the lines. Either way, neighbouring threads read neighbouring memory.
//
// A long line is cut into splits, one for each blockIdx.y, and takes two launches: one for the total of each split,
// and once those are scanned, one for the results. No workgroup waits for another.
#include "pack.h"
#include "reducers.h"
#include "walk.h"

// The length of a thread's segment. `PER_THREAD` in mod.rs is the same.
constexpr int PER_THREAD = 8;

// The operands of the walk.
enum { IN, OUT };

struct Plan {
    // The start of each line. A Walk turns a flat index into an offset in each tensor, or operand.
    Walk<2> lines;
    // The strides within a line.
    i64 in_stride;
    i64 out_stride;
    // The elements in a line, and in each split but the last.
    i64 length;
    i64 split_len;
    // A thread's lane is `lane_bits` bits of its number, from the bit `lane_shift` up.
    u32 lane_shift;
    u32 lane_bits;
};

// The vector width for elements of T: a full pack, but no more than a segment.
template <class T> constexpr int VECTOR_WIDTH = sizeof(T) > 1 ? 16 / sizeof(T) : PER_THREAD;

// Whether a segment is contiguous, whole and aligned, so that it can be moved in packs. I is the type of indices and
// offsets: i32 where they all fit, or else i64.
template <class T, class I> INLINE bool is_packable(const T* start, I stride, I remaining) {
    return stride == 1 && remaining >= PER_THREAD && u64(start) % (VECTOR_WIDTH<T> * sizeof(T)) == 0;
}

// Loads at most `remaining` elements, and leaves the rest of the segment as it is.
template <class C, class T, class I>
INLINE void load_segment(C (&segment)[PER_THREAD], const T* from, I stride, I remaining) {
    constexpr int V = VECTOR_WIDTH<T>;
    if (is_packable(from, stride, remaining)) {
        UNROLL for (int u = 0; u < PER_THREAD; u += V) {
            // A Pack is up to 16 bytes of adjacent elements, which one instruction moves.
            const Pack pack = Pack::load<V>(from + u);
            UNROLL for (int v = 0; v < V; v++) segment[u + v] = convert<C>(pack.get<T>(v));
        }
    } else {
        UNROLL for (int u = 0; u < PER_THREAD; u++) {
            if (u < remaining) segment[u] = convert<C>(from[u * stride]);
        }
    }
}

// Stores at most `remaining` elements.
template <class C, class T, class I>
INLINE void store_segment(const C (&segment)[PER_THREAD], T* to, I stride, I remaining) {
    constexpr int V = VECTOR_WIDTH<T>;
    if (is_packable(to, stride, remaining)) {
        UNROLL for (int u = 0; u < PER_THREAD; u += V) {
            Pack pack{};
            UNROLL for (int v = 0; v < V; v++) pack.set(v, convert<T>(segment[u + v]));
            pack.store<V>(to + u);
        }
    } else {
        UNROLL for (int u = 0; u < PER_THREAD; u++) {
            if (u < remaining) to[u * stride] = convert<T>(segment[u]);
        }
    }
}

// An exclusive scan over a group: the threads whose numbers differ only in the bits of `lane_mask`.
// Returns the total of the earlier threads' values, and replaces `value` by the total of the whole group.
template <class R, class C> INLINE C scan_group(C& value, u32 lane_mask) {
    C prefix = R::identity();
    // A butterfly within each warp of 32 lanes. At each level, the upper half adds the lower half's total.
    UNROLL for (int mask = 1; mask < LANES; mask *= 2) {
        if (lane_mask & mask) {
            // `exchange` (group.h) gives the value of the lane whose number differs by XOR with `mask`.
            const C other = exchange(value, mask);
            if (threadIdx.x & mask) prefix = R::merge(other, prefix);
            value = R::merge(value, other);
        }
    }
    // If the group spans several warps, each thread adds up their totals in order, through LDS.
    if (lane_mask >= LANES) {
        __shared__ C warp_totals[BLOCK];
        warp_totals[threadIdx.x] = value;
        __syncthreads();
        value = R::identity();
        UNROLL for (int warp = 0; warp < BLOCK / LANES; warp++) {
            const u32 other = warp * LANES + threadIdx.x % LANES;
            // On reaching this thread's own warp, `value` holds the total of the group's earlier warps.
            if (other == threadIdx.x) prefix = R::merge(value, prefix);
            // Whether `other` is in this thread's group.
            if (((other ^ threadIdx.x) & ~lane_mask) == 0) value = R::merge(value, warp_totals[other]);
        }
        __syncthreads();
    }
    return prefix;
}

// `totals` has an element for each split of each line, and is unused if there is one split.
//
// If `out` is null, the kernel writes each split's total to `totals`. Otherwise `totals` has been scanned, and the
// kernel starts each split from the element before its own.
template <class R, class I, class In, class Out>
__global__ void __launch_bounds__(BLOCK) scan(const Plan plan, const In* in, Out* out, typename R::Value* totals) {
    using C = typename R::Value;
    const u32 lane_mask = ((1 << plan.lane_bits) - 1) << plan.lane_shift;
    const int lane = (threadIdx.x & lane_mask) >> plan.lane_shift;
    const int lines_per_tile = BLOCK >> plan.lane_bits;
    const I lines = plan.lines.count;
    const I in_stride = plan.in_stride;
    const I out_stride = plan.out_stride;
    const I split_begin = blockIdx.y * I(plan.split_len);
    const I split_end = split_begin + smaller<I>(plan.length - split_begin, plan.split_len);

    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(I, tile, div_ceil<I>(lines, lines_per_tile)) {
        const I line =
            tile * lines_per_tile + (plan.lane_shift == 0 ? threadIdx.x >> plan.lane_bits : threadIdx.x & ~lane_mask);
        const I total_index = line * I(gridDim.y) + I(blockIdx.y);
        I offsets[2] = {};
        C carry = R::identity();
        // A thread past the last line touches no memory, but goes on, since `scan_group` needs every thread.
        if (line < lines) {
            plan.lines.locate(line, offsets);
            if (out && blockIdx.y > 0) carry = totals[total_index - 1];
        }

        for (I round_begin = split_begin; round_begin < split_end; round_begin += PER_THREAD << plan.lane_bits) {
            const I first = round_begin + lane * PER_THREAD;
            const I remaining = line < lines ? split_end - first : 0;

            C segment[PER_THREAD];
            UNROLL for (int u = 0; u < PER_THREAD; u++) segment[u] = R::identity();
            if (remaining > 0) load_segment(segment, in + (offsets[IN] + first * in_stride), in_stride, remaining);
            UNROLL for (int u = 1; u < PER_THREAD; u++) segment[u] = R::merge(segment[u - 1], segment[u]);

            C total = segment[PER_THREAD - 1];
            const C prefix = R::merge(carry, scan_group<R>(total, lane_mask));
            carry = R::merge(carry, total);

            if (out && remaining > 0) {
                UNROLL for (int u = 0; u < PER_THREAD; u++) segment[u] = R::merge(prefix, segment[u]);
                store_segment(segment, out + (offsets[OUT] + first * out_stride), out_stride, remaining);
            }
        }
        if (!out && line < lines && lane == 0) totals[total_index] = carry;
    }
}
