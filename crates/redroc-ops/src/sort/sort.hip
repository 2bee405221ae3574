// The kernels of a stable merge sort, which orders each line of a tensor: the elements whose indices differ only along
// the sorted axis. plan.rs divides the sort into passes, and has a drawing of them.
//
// The kernels sort items (items.h), which are keys with their positions. A run is a sorted stretch of items, and a tile
// is as many as a workgroup holds in LDS (tile.h). `sort_parts` makes runs of up to a tile. `find_splits` and
// `merge_runs` then merge pairs of runs. When only a line's first items are wanted, every step drops the rest of
// each run.
//
// A pass's work is counted in parts: a part is up to a tile of one of the runs that the pass makes. An item's rank is
// its index in the line that the pass writes. T is an integer type of the elements' size.
#include "tile.h"
#include "walk.h"

template <class T> INLINE T clamped(T x, T low, T high) { return smaller(larger(x, low), high); }

// The operands of the walk: the input, and the two outputs.
enum { IN, VALUES, INDICES, OPERANDS };

// One pass over every line.
struct Plan {
    // The start of each line. A Walk turns a flat index into an offset in each tensor, or operand.
    Walk<OPERANDS> lines;
    // The strides within a line.
    i64 strides[OPERANDS];
    KeyCoding coding;
    // The items in a line, before the pass and after it.
    i64 length;
    i64 out_length;
    // The items in each run but a line's last, before the pass and after it. For `sort_parts`, `run_len` is the length
    // of the stretches that it sorts.
    i64 run_len;
    i64 out_run_len;
    // The parts of each line, of the merge of each pair of runs, and of the whole pass.
    Divisor parts_per_line;
    Divisor parts_per_pair;
    i64 parts;
    // For `sort_parts`: log2 of `run_len`, and of a power of two that holds `out_run_len`.
    u32 run_shift;
    u32 kept_shift;
    // The size of an element of the indices, or 0 if none are wanted.
    u64 index_bytes;
    // The last position in a line of the input.
    i64 last_position;
};

// Where a pass writes. Every pass but the last writes `items` for the next. The last, for which `items` is null, writes
// whichever of the values and the indices are wanted. I is the type of indices and offsets: i32 where they all fit, or
// else i64.
template <class T, class Item, class I> struct Destination {
    const T* in;
    Item* items;
    T* values;
    void* indices;

    INLINE void write(const Plan& plan, I line, I rank, Item item) const {
        if (items) {
            items[line * I(plan.out_length) + rank] = item;
            return;
        }
        I offsets[OPERANDS];
        plan.lines.locate(line, offsets);
        if (values) {
            const Bits<T> key = item.key();
            T value = from_bits<T>(plan.coding.decode(key));
            // A zero or a NaN is read from the input again, to keep its exact bits. The position is clamped because it
            // may come from a workspace, which holds garbage if the pass before went into a graph capture and has not
            // run (workspace.rs).
            if (plan.coding.is_ambiguous(key)) {
                value = in[offsets[IN] + clamped<I>(item.position(), 0, plan.last_position) * I(plan.strides[IN])];
            }
            values[offsets[VALUES] + rank * I(plan.strides[VALUES])] = value;
        }
        const I to = offsets[INDICES] + rank * I(plan.strides[INDICES]);
        if (plan.index_bytes == 4) static_cast<u32*>(indices)[to] = item.position();
        if (plan.index_bytes == 8) static_cast<u64*>(indices)[to] = item.position();
    }
};

// Sorts each stretch of `run_len` items into a run, which is one part. It reads `in_items`, or `in` if that is null.
//
// Thread layout: a workgroup takes a tile of one or more parts, and consecutive threads share each part. Each thread
// sorts N items in registers. Then, in rounds, the workgroup merges pairs of runs in LDS, with each thread making N
// items of a merge, until each part is one run.
template <class T, class Item, class I>
__global__ void __launch_bounds__(BLOCK)
    sort_parts(const Plan plan, const T* in, const Item* in_items, Item* out_items, T* values, void* indices) {
    constexpr int N = Item::PER_THREAD;
    // log2 of N, which is 16 or 8.
    constexpr int N_SHIFT = N == 16 ? 4 : 3;
    __shared__ Tile<Item> shared;
    const Destination<T, Item, I> destination{in, out_items, values, indices};
    const int parts_per_tile = Tile<Item>::SIZE >> plan.run_shift;
    const int threads_per_part = 1 << (plan.run_shift - N_SHIFT);
    const int own_slot = threadIdx.x * N;

    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(I, tile, div_ceil<I>(plan.parts, parts_per_tile)) {
        const int parts_here = smaller<I>(parts_per_tile, I(plan.parts) - tile * parts_per_tile);

        // Load N items, and sort them.
        Item items[N];
        // A slot is a place in the LDS tile. A thread is active if its slots lie within the parts that exist.
        bool active = own_slot < parts_here << plan.run_shift;
        if (active) {
            const I part = tile * parts_per_tile + (own_slot >> plan.run_shift);
            const I line = plan.parts_per_line.divide(part);
            // Items know their positions, so a thread may take any of its part's. For coalesced loads, neighbouring
            // threads take neighbouring items. Past the line's end they load the last item, and discard it below.
            const I first = ((part - line * I(plan.parts_per_line.value)) << plan.run_shift) +
                            (threadIdx.x & (threads_per_part - 1));
            const I last = plan.length - 1;
            if (in_items) {
                UNROLL for (int u = 0; u < N; u++) {
                    items[u] = in_items[line * I(plan.length) + smaller<I>(first + u * threads_per_part, last)];
                }
            } else {
                const T* x = in + plan.lines.offset(line);
                UNROLL for (int u = 0; u < N; u++) {
                    const I position = smaller<I>(first + u * threads_per_part, last);
                    items[u] = Item::make(plan.coding.encode(to_bits(x[position * I(plan.strides[IN])])), position);
                }
            }
            UNROLL for (int u = 0; u < N; u++) {
                // The sentinel sorts after all other items.
                items[u] = Item::select(first + u * threads_per_part <= last, items[u], sentinel<Item>());
            }
            sort_in_registers(items);
        }
        // Each active thread writes its N items to its slots, between two barriers.
        shared.store_own(items, active);

        // Merge. Before each round, runs of 1 << shift items lie end to end, and the round leaves `runs` for each part.
        // Once the runs are as long as what is kept, they stop growing, and each round needs half the threads.
        int shift = N_SHIFT;
        for (int runs = threads_per_part / 2; runs > 0; runs /= 2) {
            const int out_shift = smaller<int>(shift + 1, plan.kept_shift);
            // The first slot of the pair of runs whose merge this thread's slots will hold.
            const int pair = own_slot >> out_shift << (shift + 1);
            active = own_slot < (parts_here * runs) << out_shift;
            if (active) {
                // The arguments are the slots at which the two runs begin, meet and end, and the first of the N ranks
                // that this thread makes of their merge.
                shared.merge(pair, pair + (1 << shift), pair + (2 << shift), own_slot & ((1 << out_shift) - 1), items);
            }
            shared.store_own(items, active);
            shift = out_shift;
        }

        // Write the runs out, without their padding.
        for (int slot = threadIdx.x; slot < parts_here << shift; slot += BLOCK) {
            const I part = tile * parts_per_tile + (slot >> shift);
            const I line = plan.parts_per_line.divide(part);
            const I rank_in_run = slot & ((1 << shift) - 1);
            const I rank = (part - line * I(plan.parts_per_line.value)) * I(plan.out_run_len) + rank_in_run;
            if (rank_in_run < I(plan.out_run_len) && rank < I(plan.out_length)) {
                destination.write(plan, line, rank, shared[slot]);
            }
        }
    }
}

// One part of a merging pass: up to a tile of the merge of two runs, `a` and `b`.
template <class Item, class I> struct MergePart {
    // `b` comes directly after `a` in memory. It is empty if `a` is the last run of its line.
    const Item* a;
    const Item* b;
    I line;
    // The rank of the part's first item.
    I rank;
    I a_length;
    I b_length;
    // The part is the items [begin, end) of the merge.
    I begin;
    I end;

    INLINE MergePart(const Plan& plan, const Item* items, I part) {
        line = plan.parts_per_line.divide(part);
        part -= line * I(plan.parts_per_line.value);
        const I pair = plan.parts_per_pair.divide(part);
        const I pair_start = 2 * pair * I(plan.run_len);
        const I remaining = I(plan.length) - pair_start;
        a_length = smaller<I>(remaining, plan.run_len);
        b_length = smaller<I>(remaining - a_length, plan.run_len);
        a = items + (line * I(plan.length) + pair_start);
        b = a + a_length;
        begin = (part - pair * I(plan.parts_per_pair.value)) * Tile<Item>::SIZE;
        end = smaller<I>(begin + Tile<Item>::SIZE, smaller<I>(a_length + b_length, plan.out_run_len));
        rank = pair * I(plan.out_run_len) + begin;
    }

    // A split says how many of the merge's first `count` items come from `a`. This forces one that was read from a
    // workspace into the range that the runs' lengths allow.
    INLINE I clamp_split(I split, I count) const {
        return clamped(split, larger<I>(0, count - b_length), smaller(count, a_length));
    }
};

// Finds the split at the end of each part: how many items of the first run the merge has used by then.
//
// Thread layout: one thread for each part, which does a binary search in global memory.
template <class Item, class I>
__global__ void __launch_bounds__(BLOCK) find_splits(const Plan plan, const Item* items, I* splits) {
    FOR_EACH_TILE(I, tile, div_ceil<I>(plan.parts, BLOCK)) {
        const I number = tile * BLOCK + threadIdx.x;
        if (number >= I(plan.parts)) break;
        const MergePart<Item, I> part(plan, items, number);
        const auto first = [&](I i) { return part.a[i]; };
        const auto second = [&](I i) { return part.b[i]; };
        splits[number] = merge_path(first, part.a_length, second, part.b_length, part.end);
    }
}

// Merges pairs of runs.
//
// Thread layout: a workgroup takes one part at a time. The splits at the part's two ends say which stretch of each run
// it needs. It copies both stretches to LDS, each thread merges N items, and the workgroup writes them out in order.
template <class T, class Item, class I>
__global__ void __launch_bounds__(BLOCK)
    merge_runs(const Plan plan, const T* in, const Item* in_items, Item* out_items, T* values, void* indices,
               const I* splits) {
    constexpr int N = Item::PER_THREAD;
    __shared__ Tile<Item> shared;
    const Destination<T, Item, I> destination{in, out_items, values, indices};

    FOR_EACH_TILE(I, number, plan.parts) {
        const MergePart<Item, I> part(plan, in_items, number);
        const int count = part.end - part.begin;
        const int own_slot = threadIdx.x * N;

        // The slots [0, middle) take items of `a`, and [middle, count) those of `b`. Adding a slot's number to
        // `a_base` or `b_base` gives its item's index from the start of `a`.
        const I a_base = part.begin == 0 ? 0 : part.clamp_split(splits[number - 1], part.begin);
        const int middle = clamped<I>(part.clamp_split(splits[number], part.end) - a_base, 0, count);
        const I b_base = part.a_length + (part.begin - a_base) - middle;
        Item items[N];
        UNROLL for (int u = 0; u < N; u++) {
            const int slot = smaller<int>(threadIdx.x + u * BLOCK, count - 1);
            items[u] = part.a[(slot < middle ? a_base : b_base) + slot];
        }
        UNROLL for (int u = 0; u < N; u++) shared[threadIdx.x + u * BLOCK] = items[u];
        __syncthreads();

        if (own_slot < count) shared.merge(0, middle, count, own_slot, items);
        shared.store_own(items, own_slot < count);

        for (int slot = threadIdx.x; slot < count; slot += BLOCK) {
            destination.write(plan, part.line, part.rank + slot, shared[slot]);
        }
        __syncthreads();
    }
}
