// Sorting and merging within one block.
#pragma once
#include "items.h"

// How many of the first `count` items in the merger of two sorted runs come from `a`.
template <class I, class A, class B> INLINE I taken_from_first(A a, I a_length, B b, I b_length, I count) {
    I low = larger<I>(0, count - b_length), high = smaller(count, a_length);
    while (low < high) {
        const I middle = low + ((high - low) >> 1);
        if (b(count - 1 - middle) < a(middle)) high = middle;
        else low = middle + 1;
    }
    return low;
}

// Batcher's odd-even network. Its indices are constants, so the items stay in registers.
template <int Run = 1, int Gap = 1, class Item, int N> INLINE void sort_own(Item (&items)[N]) {
    UNROLL for (int i = 0; i < N - Gap; i++) {
        if (i / (2 * Run) == (i + Gap) / (2 * Run) && ((i & Gap) == 0) == (Gap == Run)) {
            const Item a = items[i], b = items[i + Gap];
            const bool swapped = b < a;
            items[i] = Item::pick(swapped, b, a);
            items[i + Gap] = Item::pick(swapped, a, b);
        }
    }
    if constexpr (Gap > 1) sort_own<Run, Gap / 2>(items);
    else if constexpr (2 * Run < N) sort_own<2 * Run, 2 * Run>(items);
}

// A block's items in shared memory. A gap after each thread's share spreads them over the banks.
template <class Item> struct Tile {
    static constexpr int N = Item::PER_THREAD, SIZE = BLOCK * N;
    Item slots[SIZE + BLOCK];

    INLINE Item& operator[](int slot) { return slots[slot + u32(slot) / N]; }
    INLINE Item before(int end, int slot) { return slot < end ? Item((*this)[slot]) : filler<Item>(); }

    // Replaces the share of each thread that is `active`, once no thread reads the tile any more.
    INLINE void replace(const Item (&items)[N], bool active) {
        __syncthreads();
        if (active) {
            UNROLL for (int u = 0; u < N; u++) slots[threadIdx.x * (N + 1) + u] = items[u];
        }
        __syncthreads();
    }

    // The N items after the first `skip` in the merger of the slots [begin, middle) and [middle, end).
    INLINE void merge(int begin, int middle, int end, int skip, Item (&items)[N]) {
        const auto first = [&](int i) { return (*this)[begin + i]; };
        const auto second = [&](int i) { return (*this)[middle + i]; };
        const int taken = taken_from_first(first, middle - begin, second, end - middle, skip);
        int i = begin + taken, j = middle + skip - taken;
        Item a = before(middle, i), b = before(end, j);
        UNROLL for (int u = 0; u < N; u++) {
            const bool from_b = b < a;
            items[u] = Item::pick(from_b, b, a);
            if (u == N - 1) break;
            i += !from_b, j += from_b;
            const Item next = before(from_b ? end : middle, from_b ? j : i);
            a = Item::pick(from_b, a, next), b = Item::pick(from_b, next, b);
        }
    }
};
