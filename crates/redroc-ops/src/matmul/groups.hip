// Sorts the slots of a mixture of experts by their expert, and lists the groups (groups.h). groups.rs plans the launch.
//
// Each expert has a workgroup, which counts the slots of lower experts and so finds where its own go. With `start` such
// slots, its groups begin at number start / group_len + expert. That leaves room for all lower experts' groups, without
// knowing how many they have. The entries that remain between are empty.
//
// The order of an expert's slots depends on timing. No result does, since each row of a product is computed alike.
#include "group.h"
#include "groups.h"
#include "routes.h"

INLINE u32 take_number(u32* counter) {
#ifdef __AMDGCN__
    return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
#else
    return atomicAdd(counter, 1);
#endif
}

// `routes.find` describes the three lists. There are out_rows / group_len + experts groups.
__global__ void __launch_bounds__(BLOCK)
    list_groups(const Routes routes, u32 group_len, const u32* chosen, const u32* order, const f32* scales,
                Group* groups, Slot* slots, const Report report) {
    __shared__ u32 next_slot;
    FOR_EACH_TILE(u32, expert, routes.experts) {
        u32 lower = 0;
        for (u32 slot = threadIdx.x; slot < routes.out_rows; slot += BLOCK) lower += chosen[slot] < expert;
        const u32 start = group_reduce(lower, BLOCK, Plus());
        if (threadIdx.x == 0) next_slot = start;
        __syncthreads();
        for (u32 slot = threadIdx.x; slot < routes.out_rows; slot += BLOCK) {
            // The last expert takes those that are out of range too. `find` reports them, and they get no row.
            if (smaller(chosen[slot], routes.experts - 1) != expert) continue;
            Route route;
            const bool is_valid = routes.find(slot, chosen, order, scales, report, route);
            slots[take_number(&next_slot)] = is_valid ? Slot{route.out_row, route.scale} : Slot{~0u, 0};
        }
        __syncthreads();

        const u32 end = next_slot;
        const u32 first_group = start / group_len + expert;
        const u32 end_group = end / group_len + expert + 1;
        for (u32 group = first_group + threadIdx.x; group < end_group; group += BLOCK) {
            const u32 first = smaller(start + (group - first_group) * group_len, end);
            groups[group] = {expert, first, smaller(group_len, end - first)};
        }
        __syncthreads();
    }
}
