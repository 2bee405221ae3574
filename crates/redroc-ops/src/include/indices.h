// The bounds check that an index read from a tensor must pass before a gather or scatter kernel uses it.
#pragma once
#include "common.h"

// The axis that indices pick along. indices.rs fills this in.
struct IndexedAxis {
    u64 length;
    i64 stride;
    // Whether the index type's highest value stands for no element.
    u64 padded;

    // Whether an index names an element. One that does not, and is not padding, raises the report. Raising the report
    // makes the stream's next synchronisation fail.
    template <class Index> INLINE bool check(Index index, const Report& report) const {
        if (padded && index == highest<Index>()) return false;
        // A negative index becomes too large, so one comparison checks both ends.
        if (u64(i64(index)) < length) return true;
        report.raise();
        return false;
    }
};
