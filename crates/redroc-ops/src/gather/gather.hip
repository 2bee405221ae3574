// Copies, for each place of the output, what an index picks along one axis of the input.
#include "indices.h"
#include "pack.h"
#include "walk.h"

struct Plan {
    // In bytes for the output and the input, and in elements for the indices.
    Walk<4> walk;
    Stack<4> stack;
    IndexedAxis axis;
};

// Each thread moves U items of BYTES each.
template <class Index, class I, int BYTES, int U>
__global__ void __launch_bounds__(BLOCK)
    gather(const Plan plan, u8* out, const u8* in, const Index* indices, const Report report) {
    const Stack<4>& stack = plan.stack;
    FOR_EACH_INDEX(I, index, plan.walk.count) {
        I at[4];
        plan.walk.locate(index, at);
        Index loaded[U], picked;
        Pack packs[U] = {};
        UNROLL for (int u = 0; u < U; u++) {
            if (stack.has(at, u) && stack.moves<I>(2, u)) loaded[u] = indices[stack.offset(at, 2, u)];
        }
        UNROLL for (int u = 0; u < U; u++) {
            if (!stack.has(at, u)) break;
            if (stack.moves<I>(2, u)) picked = loaded[u];
            if (!plan.axis.admits(picked, report)) continue;
            packs[u] = Pack::load<BYTES>(in + (stack.offset(at, 1, u) + I(picked) * I(plan.axis.stride)));
        }
        UNROLL for (int u = 0; u < U; u++) {
            if (stack.has(at, u)) packs[u].template store<BYTES>(out + stack.offset(at, 0, u));
        }
    }
}
