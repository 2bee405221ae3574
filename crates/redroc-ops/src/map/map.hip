// Computes an expression of any number of inputs, for each element.
#include "expr.h"
#include "pack.h"
#include "walk.h"

struct Plan {
    // In packs: the output, and then each input.
    Walk<8> walk;
    u64 constants[MAX_CONSTANTS];
    // A bit for each input that has one value for a whole pack.
    u32 repeated;
    // The elements after the last pack. Only a walk with one axis has any.
    u32 tail;
};

// Expression E in type C, with indices of type I. Each thread takes U packs of V elements.
template <class E, class C, class I, int V, int U, class Out, class... In>
__global__ void __launch_bounds__(BLOCK) map(const Plan plan, Out* out, const In*... in) {
    constexpr int N = sizeof...(In);
    constexpr bool ROUGH = is_narrow_float<Out>;
    const I count = plan.walk.count;
    Values<C, N> values{{}, plan.constants};

    FOR_EACH_TILE(I, tile, tiles_of<I>(count, U * BLOCK)) {
        const I first = tile * (U * BLOCK) + threadIdx.x;
        // All loads are under way before any is waited for.
        Pack packs[U][N + 1];
        I at[U][N + 1];
        UNROLL for (int u = 0; u < U; u++) {
            if (first + u * BLOCK >= count) break;
            plan.walk.locate(first + u * BLOCK, at[u]);
            int k = 0;
            ((packs[u][k] = V > 1 && plan.repeated >> k & 1 ? Pack::repeat<V>(in[at[u][k + 1]])
                                                            : Pack::load<V>(in + at[u][k + 1]),
              k++),
             ...);
        }
        UNROLL for (int u = 0; u < U; u++) {
            if (first + u * BLOCK >= count) break;
            Pack result{};
            UNROLL for (int v = 0; v < V; v++) {
                int k = 0;
                ((values.inputs[k] = convert<C>(packs[u][k].template get<In>(v)), k++), ...);
                result.set(v, convert<Out>(E::template evaluate<ROUGH>(values)));
            }
            result.store<V>(out + at[u][0]);
        }
    }

    if (V > 1 && blockIdx.x == 0 && threadIdx.x < plan.tail) {
        const I index = count * V + threadIdx.x;
        int k = 0;
        ((values.inputs[k] = convert<C>(in[plan.repeated >> k & 1 ? 0 : index]), k++), ...);
        out[index] = convert<Out>(E::template evaluate<ROUGH>(values));
    }
}
