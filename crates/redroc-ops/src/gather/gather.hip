// Copies, for each place of the output, what an index picks along one axis of the input.
#include "indices.h"
#include "pack.h"
#include "walk.h"

struct Plan {
    // In bytes for the output and the input, and in elements for the indices.
    Walk<3> walk;
    IndexedAxis axis;
};

// Each thread moves U items of BYTES each.
template <class Index, class I, int BYTES, int U>
__global__ void __launch_bounds__(BLOCK)
    gather(const Plan plan, u8* out, const u8* in, const Index* indices, const Report report) {
    const I count = plan.walk.count;
    FOR_EACH_TILE(I, tile, tiles_of<I>(count, U * BLOCK)) {
        const I first = tile * (U * BLOCK) + threadIdx.x;
        I at[U][3];
        Index picked[U];
        Pack packs[U] = {};
        UNROLL for (int u = 0; u < U; u++) {
            if (first + u * BLOCK >= count) break;
            plan.walk.locate(first + u * BLOCK, at[u]);
            picked[u] = indices[at[u][2]];
        }
        UNROLL for (int u = 0; u < U; u++) {
            if (first + u * BLOCK >= count) break;
            if (plan.axis.admits(picked[u], report)) packs[u] = Pack::load<BYTES>(in + (at[u][1] + I(picked[u]) * I(plan.axis.stride)));
        }
        UNROLL for (int u = 0; u < U; u++) {
            if (first + u * BLOCK >= count) break;
            packs[u].template store<BYTES>(out + at[u][0]);
        }
    }
}
