// The check that every index from a tensor passes before it is used.
#pragma once
#include "common.h"

struct IndexedAxis {
    u64 length;
    i64 stride;
    // Whether the index type's highest value stands for no element.
    u64 padded;

    // Whether an index names an element. If it neither does nor is padding, the stream is told.
    template <class Index> INLINE bool admits(Index index, const Report& report) const {
        if (padded && index == highest<Index>()) return false;
        if (u64(i64(index)) < length) return true;
        report.raise();
        return false;
    }
};
