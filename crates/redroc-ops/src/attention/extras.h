// Three options of flash attention, which cost nothing in a kernel that is compiled without them. extras.rs says what
// each means.
#pragma once
#include "masks.h"

// The keys from `first` up to `end`.
struct KeyRange {
    i32 first;
    i32 end;

    INLINE bool contains(i32 key) const { return first <= key && key < end; }
};

// The options for one head of one sequence.
template <bool HasSlopes, bool IsPaged, bool HasSpans> struct Extras {
    static constexpr bool HAS_SLOPES = HasSlopes;
    static constexpr bool IS_PAGED = IsPaged;
    static constexpr bool HAS_SPANS = HasSpans;

    const ExtrasPlan& plan;
    // In the scores' units.
    f32 slope = 0;
    const u32* pages;
    const KeyRange* spans;

    INLINE Extras(const ExtrasPlan& plan, const f32* slopes, const u32* pages, const KeyRange* spans, u32 head,
                  u64 sequence)
        : plan(plan), pages(pages + sequence * plan.pages_per_sequence),
          spans(spans + sequence * plan.spans_per_sequence) {
        constexpr f32 LOG2_E = 1.44269504f;
        if constexpr (HAS_SLOPES) slope = slopes[head] * LOG2_E;
    }

    // The row that holds a key. A page that does not exist is reported, and the first stands in for it.
    INLINE i32 row_of(i32 key, const Report& report) const {
        if constexpr (!IS_PAGED) return key;
        u32 page = pages[u32(key) / plan.page_len];
        if (page >= plan.page_count) {
            report.raise();
            page = 0;
        }
        return page * plan.page_len + u32(key) % plan.page_len;
    }

    // Extends `keys` over every span that holds one of these positions, up to the last of `key_count` keys.
    INLINE KeyRange with_spans(KeyRange keys, KeyRange positions, i32 key_count) const {
        for (u32 i = 0; HAS_SPANS && i < plan.spans_per_sequence; i++) {
            const KeyRange span = spans[i];
            if (larger(span.first, positions.first) < smaller(span.end, positions.end))
                keys = {smaller(keys.first, span.first), larger(keys.end, smaller(span.end, key_count))};
        }
        return keys;
    }

    INLINE bool share_a_span(i32 position, i32 key) const {
        bool is_shared = false;
        for (u32 i = 0; HAS_SPANS && i < plan.spans_per_sequence; i++)
            is_shared |= spans[i].contains(position) && spans[i].contains(key);
        return is_shared;
    }
};
