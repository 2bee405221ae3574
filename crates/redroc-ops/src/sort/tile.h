// The steps of the sort kernels that stay within one workgroup: a sorting network for a thread's own items, and merges
// of runs in LDS (shared memory). An item is a key with its position (items.h), and a run is a sorted stretch of items.
//
// Merges use the "merge path" method. A thread that is to make the items from rank r on finds, by a binary search, how
// many of the first r come from each run. From there it merges its few items serially, independently of other threads.
#pragma once
#include "items.h"

// How many of the first `count` items in the merge of two runs come from the first run. `a(i)` and `b(i)` give the
// runs' items. I is the type of indices and offsets: i32 where they all fit, or else i64.
template <class I, class A, class B> INLINE I merge_path(A a, I a_length, B b, I b_length, I count) {
    I low = larger<I>(0, count - b_length);
    I high = smaller(count, a_length);
    while (low < high) {
        const I middle = low + ((high - low) >> 1);
        // If a(middle) were among the first `count`, then b(count − 1 − middle) could not be. When that item of b is
        // the smaller of the two, a(middle) is therefore not among them, and at most `middle` come from a.
        if (b(count - 1 - middle) < a(middle)) high = middle;
        else low = middle + 1;
    }
    return low;
}

// Sorts a thread's items with Batcher's odd-even network. Its indices are constants, so the items stay in registers.
//
// Each instantiation is one layer of the network. It compares items that are `Gap` apart, as a step in merging pairs of
// runs of the length `Run`. For each `Run`, the gap halves from `Run` down to 1.
template <int Run = 1, int Gap = 1, class Item, int N> INLINE void sort_in_registers(Item (&items)[N]) {
    UNROLL for (int i = 0; i < N - Gap; i++) {
        // Both must be in one pair of runs. The first layer starts from the even groups of `Gap`, and the rest from
        // the odd ones.
        if (i / (2 * Run) == (i + Gap) / (2 * Run) && ((i & Gap) == 0) == (Gap == Run)) {
            const Item a = items[i];
            const Item b = items[i + Gap];
            const bool swapped = b < a;
            items[i] = Item::select(swapped, b, a);
            items[i + Gap] = Item::select(swapped, a, b);
        }
    }
    if constexpr (Gap > 1) sort_in_registers<Run, Gap / 2>(items);
    else if constexpr (2 * Run < N) sort_in_registers<2 * Run, 2 * Run>(items);
}

// A workgroup's items in LDS. Thread t owns the N slots from t·N on. One slot of padding after each thread's slots
// spreads the threads over the LDS banks.
template <class Item> struct Tile {
    static constexpr int N = Item::PER_THREAD;
    static constexpr int SIZE = BLOCK * N;
    Item padded[SIZE + BLOCK];

    INLINE Item& operator[](int slot) { return padded[slot + u32(slot) / N]; }

    // The item in a slot of a run that ends at `end`, or past that the sentinel, which sorts after all others.
    INLINE Item item_or_sentinel(int end, int slot) { return slot < end ? Item((*this)[slot]) : sentinel<Item>(); }

    // Each `active` thread overwrites its own slots. Every thread must call this: the barriers wait for earlier reads
    // of the tile, and make the new items visible.
    INLINE void store_own(const Item (&items)[N], bool active) {
        __syncthreads();
        if (active) {
            UNROLL for (int u = 0; u < N; u++) padded[threadIdx.x * (N + 1) + u] = items[u];
        }
        __syncthreads();
    }

    // Gives the N items from `rank` on in the merge of the runs in the slots [begin, middle) and [middle, end).
    INLINE void merge(int begin, int middle, int end, int rank, Item (&items)[N]) {
        const auto first = [&](int i) { return (*this)[begin + i]; };
        const auto second = [&](int i) { return (*this)[middle + i]; };
        const int from_first = merge_path(first, middle - begin, second, end - middle, rank);

        // The next slot of each run, and the item in it.
        int i = begin + from_first;
        int j = middle + rank - from_first;
        Item a = item_or_sentinel(middle, i);
        Item b = item_or_sentinel(end, j);
        UNROLL for (int u = 0; u < N; u++) {
            const bool from_b = b < a;
            items[u] = Item::select(from_b, b, a);
            if (u == N - 1) break;
            i += !from_b;
            j += from_b;
            const Item next = item_or_sentinel(from_b ? end : middle, from_b ? j : i);
            a = Item::select(from_b, a, next);
            b = Item::select(from_b, next, b);
        }
    }
};
