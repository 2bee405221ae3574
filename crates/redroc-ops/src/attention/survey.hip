// Finds what the masks of attention do to each block of queries and keys (masks.h), so that attention can skip the
// hidden blocks, and need not read the masks for the untouched ones. Heads with the same masks share the table.
//
// Thread layout: a workgroup takes one block. The plan's heads are those that have a table of their own.
#include "group.h"
#include "masks.h"

// A block has QUERIES × KEYS scores.
template <int QUERIES, int KEYS, class First, class Second>
__global__ void __launch_bounds__(BLOCK)
    survey_masks(const Plan plan, const void* first_mask, const void* second_mask, u32 blocks, u32* table) {
    const u32 key_blocks = div_ceil<u32>(plan.keys, KEYS);
    const u32 query_blocks = div_ceil<u32>(plan.queries, QUERIES);
    FOR_EACH_TILE(u32, block, blocks) {
        i32 head[3];
        plan.locate_head(block / key_blocks / query_blocks, head);
        const HeadMask<First> first(first_mask, plan.masks[0], head);
        const HeadMask<Second> second(second_mask, plan.masks[1], head);
        // A place past the end repeats the last.
        const u32 key = smaller<u32>(block % key_blocks * KEYS + threadIdx.x % KEYS, plan.keys - 1);
        const u32 first_query = block / key_blocks % query_blocks * QUERIES;

        bool is_touched = false;
        bool is_seen = false;
        UNROLL for (u32 row = 0; row < QUERIES; row += BLOCK / KEYS) {
            const u32 query =
                smaller<u32>(first_query + smaller<u32>(row + threadIdx.x / KEYS, QUERIES - 1), plan.queries - 1);
            is_touched |= first.touches(query, key) | second.touches(query, key);
            is_seen |= second.apply(first.apply(0, query, key), query, key) != lowest<f32>();
        }
        const u32 found = group_reduce<u32>(is_touched | is_seen << 1, BLOCK, [](u32 a, u32 b) { return a | b; });
        if (threadIdx.x == 0) table[block] = (found & 2) == 0 ? HIDDEN : found & 1 ? MIXED : UNTOUCHED;
    }
}
