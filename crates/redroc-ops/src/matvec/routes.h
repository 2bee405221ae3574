// Looks up which expert makes each row in a mixture of experts, for the dense and the quantized product kernels.
// routes.rs fills `Routes` in.
//
// A launch has one slot for each row of the output. A slot says which expert's matrix to use, and which row to write.
#pragma once
#include "common.h"

// One slot's product: out[out_row] = scale · x[x_row] · w[expert].
struct Route {
    u32 expert;
    u32 x_row;
    u32 out_row;
    f32 scale;
};

struct Routes {
    u32 out_rows;
    u32 experts;
    // How many rows of the output are made from each row of the input.
    u32 share;

    // Looks up a slot's route. If an index is out of range, it raises the report and returns false.
    //
    // `chosen` has each slot's expert. `order` has each slot's row of the output, or is null if that is the slot's own
    // number. `scales` has a factor for each row of the output, or is null. Raising the report makes the stream's next
    // synchronisation fail.
    INLINE bool find(u32 slot, const u32* chosen, const u32* order, const f32* scales, const Report& report,
                     Route& route) const {
        const u32 expert = chosen[slot];
        const u32 out_row = order ? order[slot] : slot;
        if (expert >= experts || out_row >= out_rows) {
            report.raise();
            return false;
        }
        route = {expert, out_row / share, out_row, scales ? scales[out_row] : 1.0f};
        return true;
    }
};
