// Which expert's matrix each product of a mixture takes, and where its result goes. routes.rs fills this in.
#pragma once
#include "common.h"

struct Route {
    u32 expert, from, to;
    f32 scale;
};

struct Routes {
    u32 slots, experts;
    // How many rows of the output are made from each row of the input.
    u32 share;

    // Whether a slot's indices are in range. If not, the stream is told. `order` and `scales` may be null.
    INLINE bool find(u32 slot, const u32* chosen, const u32* order, const f32* scales, const Report& report,
                     Route& route) const {
        const u32 expert = chosen[slot], to = order ? order[slot] : slot;
        if (expert >= experts || to >= slots) {
            report.raise();
            return false;
        }
        route = {expert, to / share, to, scales ? scales[to] : 1.0f};
        return true;
    }
};
