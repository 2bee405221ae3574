// How a mixture of experts is laid out for a tiled product: its slots (routes.h) sorted by expert, and cut into groups
// that one block of the product takes. groups.rs has the same sizes.
#pragma once
#include "common.h"

struct Slot {
    // If it is out of range, the slot's result is not stored.
    u32 out_row;
    f32 scale;
};

// `len` slots, from number `first` on, which all have one matrix of weights. It may be empty.
struct Group {
    u32 matrix;
    u32 first;
    u32 len;

    // A workspace may hold anything (workspace.rs), so what is read from it is kept within its bounds.
    INLINE Group clamped(u32 matrices, u32 slots) const {
        const u32 own_first = smaller(first, slots);
        return {smaller(matrix, matrices - 1), own_first, smaller(len, slots - own_first)};
    }
};
