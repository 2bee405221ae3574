// The masks of attention, and the plan that its two kernels share. plan.rs fills the plan in.
//
// Scores are kept in units of log₂, so that their weights are powers of two.
#pragma once
#include "walk.h"

// `MAX_MASKS` in mod.rs is the same.
constexpr int MAX_MASKS = 2;
// Unlike -∞, this gives a hidden key a weight of 0, and not NaN, when it stands for the highest score so far.
constexpr f32 LOWEST_FINITE = -0x1.fffffep127f;

// In elements: along the three axes of the heads, and then along the queries or the keys.
struct HeadStrides {
    i64 heads[3];
    i64 row;

    INLINE i64 offset(const i32 (&head)[3]) const {
        return head[0] * heads[0] + head[1] * heads[1] + head[2] * heads[2];
    }
};

struct MaskPlan {
    HeadStrides strides;
    i64 key_stride;
    // Of a mask that replaces scores, where the score that it puts in is.
    const void* replacement;
    // What that score, or an element that is added, is multiplied by.
    f32 factor;
    u32 padding;
};

// The sizes of the options in extras.h.
struct ExtrasPlan {
    u32 page_len;
    u32 page_count;
    u32 pages_per_sequence;
    u32 spans_per_sequence;
};

struct Plan {
    // The lengths of the heads' middle and last axes.
    Divisor head_lengths[2];
    Divisor heads;
    HeadStrides q;
    HeadStrides k;
    HeadStrides v;
    HeadStrides out;
    i64 out_column_stride;
    MaskPlan masks[MAX_MASKS];
    // Of the table of blocks. A row of it has an entry for each block of keys.
    HeadStrides table;
    u32 queries;
    u32 keys;
    u32 value_width;
    // The heads, times the slices of the values' width, times the sequences.
    u32 jobs;
    u32 slices;
    // How many keys before and after its own position a query can see.
    i32 before;
    i32 after;
    // A score is scale · dot, or else cap · tanh(scale · dot).
    f32 scale;
    f32 cap;
    // Is added to a row's highest score, to give the score whose weight is 1.
    f32 headroom;
    // The result for a query that sees no key.
    f32 nothing_seen;
    ExtrasPlan extras;
    u32 padding;

    INLINE void locate_head(i32 number, i32 (&head)[3]) const {
        const i32 outer = head_lengths[1].divide(number);
        head[2] = number - outer * i32(head_lengths[1].value);
        head[0] = head_lengths[0].divide(outer);
        head[1] = outer - head[0] * i32(head_lengths[0].value);
    }
};

// What the masks do to a block of queries and keys.
enum BlockKind : u32 { HIDDEN, UNTOUCHED, MIXED };

// A mask's number in the scores' units. The lowest finite number often stands in for -∞, and must stay finite.
template <class T> INLINE f32 scaled(T number, f32 factor) {
    const f32 product = widen(number) * factor;
    const bool is_finite = fabsf(widen(number)) <= -LOWEST_FINITE;
    return is_finite ? fminf(fmaxf(product, LOWEST_FINITE), -LOWEST_FINITE) : product;
}

// A mask whose elements are added to the scores. Unless it is PER_QUERY, all queries have the same.
template <class T, bool PER_QUERY> struct Added {
    using Element = T;
    static constexpr bool VARIES = PER_QUERY;

    static INLINE f32 parameter(const MaskPlan& plan) { return plan.factor; }
    static INLINE bool touches(T element) { return widen(element) != 0; }
    static INLINE f32 apply(f32 score, T element, f32 factor) { return score + scaled(element, factor); }
};

// A mask of integers, which replaces a score where its element IS_SET or else where it is zero. The replacement is
// stored as a Score, or is -∞ if that is void.
template <class T, bool PER_QUERY, bool IS_SET, class Score> struct Replacing {
    using Element = T;
    static constexpr bool VARIES = PER_QUERY;

    static INLINE f32 parameter(const MaskPlan& plan) {
        if constexpr (same<Score, void>) return lowest<f32>();
        else return scaled(*static_cast<const Score*>(plan.replacement), plan.factor);
    }
    static INLINE bool touches(T element) { return (element != 0) == IS_SET; }
    static INLINE f32 apply(f32 score, T element, f32 replacement) { return touches(element) ? replacement : score; }
};

// One head's part of a mask.
template <class Mask> struct HeadMask {
    const typename Mask::Element* first;
    i64 query_stride;
    i64 key_stride;
    f32 parameter;

    INLINE HeadMask(const void* mask, const MaskPlan& plan, const i32 (&head)[3])
        : first(static_cast<const typename Mask::Element*>(mask) + plan.strides.offset(head)),
          query_stride(Mask::VARIES ? plan.strides.row : 0), key_stride(plan.key_stride),
          parameter(Mask::parameter(plan)) {}

    INLINE auto at(u32 query, u32 key) const { return first[query * query_stride + key * key_stride]; }
    INLINE bool touches(u32 query, u32 key) const { return Mask::touches(at(query, key)); }
    INLINE f32 apply(f32 score, u32 query, u32 key) const { return Mask::apply(score, at(query, key), parameter); }
};

struct NoMask;
template <> struct HeadMask<NoMask> {
    INLINE HeadMask(const void*, const MaskPlan&, const i32 (&)[3]) {}
    INLINE bool touches(u32, u32) const { return false; }
    INLINE f32 apply(f32 score, u32, u32) const { return score; }
};
