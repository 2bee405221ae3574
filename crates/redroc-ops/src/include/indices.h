// This is part of `redroc-ops`, a library of GPU kernels for strided tensors.
//
// The bounds check that every index from a tensor must pass before gather or scatter uses it.
//
// From common.h: INLINE marks an inlined device function. Raising a Report makes the stream's next synchronisation
// fail.
#pragma once
#include "common.h"

// The axis that indices pick along. indices.rs fills this in.
struct IndexedAxis {
    u64 length;
    i64 stride;
    // Whether the index type's highest value stands for no element.
    u64 padded;

    // Whether an index names an element. One that does not, and is not padding, raises the report.
    template <class Index> INLINE bool check(Index index, const Report& report) const {
        if (padded && index == highest<Index>()) return false;
        // A negative index becomes too large, so one comparison checks both ends.
        if (u64(i64(index)) < length) return true;
        report.raise();
        return false;
    }
};
