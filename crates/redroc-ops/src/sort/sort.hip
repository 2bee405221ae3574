// A merge sort. `sort_parts` makes sorted runs of up to a tile, and `merge_runs` joins them in pairs.
// When only a line's first items are wanted, every step drops the rest of each run.
#include "tile.h"
#include "walk.h"

template <class T> INLINE T clamped(T x, T low, T high) { return smaller(larger(x, low), high); }

// One pass over every line.
struct Plan {
    // The input, the values and the indices: from line to line, and within one.
    Walk<3> lines;
    i64 steps[3];
    Coding coding;
    // The items that it reads and writes for each line, and for each run but a line's last.
    i64 length, out_length, run, out_run;
    // It works on `count` parts: so many for each line, and for each pair of runs.
    Divisor per_line, per_pair;
    i64 count;
    // In `sort_parts`, the logarithms of `run`, and of a power of two that holds `out_run`.
    u32 run_shift, kept_shift;
    u64 index_bytes;
    // The last place in a line of the input.
    i64 last_place;
};

// A pass writes items for the next, or if it is the last, those of the results that are wanted.
template <class T, class Item, class I> struct Sink {
    const T* in;
    Item* items;
    T* values;
    void* indices;

    INLINE void put(const Plan& plan, I line, I rank, Item item) const {
        if (items) {
            items[line * I(plan.out_length) + rank] = item;
            return;
        }
        I at[3];
        plan.lines.locate(line, at);
        if (values) {
            const Bits<T> key = item.key();
            T value = from_bits<T>(plan.coding.decode(key));
            if (plan.coding.is_shared(key)) {
                value = in[at[0] + clamped<I>(item.place(), 0, plan.last_place) * I(plan.steps[0])];
            }
            values[at[1] + rank * I(plan.steps[1])] = value;
        }
        const I to = at[2] + rank * I(plan.steps[2]);
        if (plan.index_bytes == 4) static_cast<u32*>(indices)[to] = item.place();
        if (plan.index_bytes == 8) static_cast<u64*>(indices)[to] = item.place();
    }
};

// Sorts each part of `run` items, from `earlier` if there was an earlier pass. A tile holds one part or more.
template <class T, class Item, class I>
__global__ void __launch_bounds__(BLOCK)
    sort_parts(const Plan plan, const T* in, const Item* earlier, Item* later, T* values, void* indices) {
    constexpr int N = Item::PER_THREAD, FIRST_SHIFT = N == 16 ? 4 : 3;
    __shared__ Tile<Item> shared;
    const Sink<T, Item, I> sink{in, later, values, indices};
    const int parts = Tile<Item>::SIZE >> plan.run_shift, group = 1 << (plan.run_shift - FIRST_SHIFT);
    const int own = threadIdx.x * N;
    FOR_EACH_TILE(I, tile, tiles_of<I>(plan.count, parts)) {
        const int present = smaller<I>(parts, I(plan.count) - tile * parts);
        Item items[N];
        bool active = own < present << plan.run_shift;
        if (active) {
            // Items know their places, so a thread may take any of its part's. Neighbours take neighbours.
            const I part = tile * parts + (own >> plan.run_shift), line = plan.per_line.divide(part);
            const I first = ((part - line * I(plan.per_line.value)) << plan.run_shift) + (threadIdx.x & (group - 1));
            const I last = plan.length - 1;
            if (earlier) {
                UNROLL for (int u = 0; u < N; u++) {
                    items[u] = earlier[line * I(plan.length) + smaller<I>(first + u * group, last)];
                }
            } else {
                const T* x = in + plan.lines.offset(line);
                UNROLL for (int u = 0; u < N; u++) {
                    const I place = smaller<I>(first + u * group, last);
                    items[u] = Item::make(plan.coding.encode(to_bits(x[place * I(plan.steps[0])])), place);
                }
            }
            UNROLL for (int u = 0; u < N; u++) {
                items[u] = Item::pick(first + u * group <= last, items[u], filler<Item>());
            }
            sort_own(items);
        }
        shared.replace(items, active);

        // Runs of 1 << shift lie end to end. Once they stop growing, each round needs half the threads.
        int shift = FIRST_SHIFT;
        for (int runs = group / 2; runs > 0; runs /= 2) {
            const int out_shift = smaller<int>(shift + 1, plan.kept_shift), begin = own >> out_shift << (shift + 1);
            active = own < (present * runs) << out_shift;
            if (active) {
                shared.merge(begin, begin + (1 << shift), begin + (2 << shift), own & ((1 << out_shift) - 1), items);
            }
            shared.replace(items, active);
            shift = out_shift;
        }

        for (int slot = threadIdx.x; slot < present << shift; slot += BLOCK) {
            const I part = tile * parts + (slot >> shift), line = plan.per_line.divide(part);
            const I within = slot & ((1 << shift) - 1);
            const I rank = (part - line * I(plan.per_line.value)) * I(plan.out_run) + within;
            if (within < I(plan.out_run) && rank < I(plan.out_length)) sink.put(plan, line, rank, shared[slot]);
        }
    }
}

// Up to a tile of the merger of two runs: its items [begin, end), which start at `rank` in their line.
template <class Item, class I> struct Piece {
    const Item *a, *b;
    I line, rank, a_length, b_length, begin, end;

    INLINE Piece(const Plan& plan, const Item* items, I part) {
        line = plan.per_line.divide(part);
        part -= line * I(plan.per_line.value);
        const I pair = plan.per_pair.divide(part), start = 2 * pair * I(plan.run), left = I(plan.length) - start;
        a_length = smaller<I>(left, plan.run), b_length = smaller<I>(left - a_length, plan.run);
        a = items + (line * I(plan.length) + start), b = a + a_length;
        begin = (part - pair * I(plan.per_pair.value)) * Tile<Item>::SIZE;
        end = smaller<I>(begin + Tile<Item>::SIZE, smaller<I>(a_length + b_length, plan.out_run));
        rank = pair * I(plan.out_run) + begin;
    }

    // How many of the first `count` items come from `a`, within what the runs' lengths allow.
    INLINE I split(I found, I count) const {
        return clamped(found, larger<I>(0, count - b_length), smaller(count, a_length));
    }
};

// For each piece, how much of the first run is used up at its end.
template <class Item, class I>
__global__ void __launch_bounds__(BLOCK) find_splits(const Plan plan, const Item* items, I* splits) {
    FOR_EACH_TILE(I, tile, tiles_of<I>(plan.count, BLOCK)) {
        const I part = tile * BLOCK + threadIdx.x;
        if (part >= I(plan.count)) break;
        const Piece<Item, I> piece(plan, items, part);
        const auto first = [&](I i) { return piece.a[i]; };
        const auto second = [&](I i) { return piece.b[i]; };
        splits[part] = taken_from_first(first, piece.a_length, second, piece.b_length, piece.end);
    }
}

template <class T, class Item, class I>
__global__ void __launch_bounds__(BLOCK)
    merge_runs(const Plan plan, const T* in, const Item* earlier, Item* later, T* values, void* indices,
               const I* splits) {
    constexpr int N = Item::PER_THREAD;
    __shared__ Tile<Item> shared;
    const Sink<T, Item, I> sink{in, later, values, indices};
    FOR_EACH_TILE(I, part, plan.count) {
        const Piece<Item, I> piece(plan, earlier, part);
        const int count = piece.end - piece.begin, own = threadIdx.x * N;
        const I a_begin = piece.begin == 0 ? 0 : piece.split(splits[part - 1], piece.begin);
        const int middle = clamped<I>(piece.split(splits[part], piece.end) - a_begin, 0, count);
        const I b_begin = piece.a_length + (piece.begin - a_begin) - middle;
        Item items[N];
        UNROLL for (int u = 0; u < N; u++) {
            const int slot = smaller<int>(threadIdx.x + u * BLOCK, count - 1);
            items[u] = piece.a[(slot < middle ? a_begin : b_begin) + slot];
        }
        UNROLL for (int u = 0; u < N; u++) shared[threadIdx.x + u * BLOCK] = items[u];
        __syncthreads();
        if (own < count) shared.merge(0, middle, count, own, items);
        shared.replace(items, own < count);
        for (int slot = threadIdx.x; slot < count; slot += BLOCK) {
            sink.put(plan, piece.line, piece.rank + slot, shared[slot]);
        }
        __syncthreads();
    }
}
