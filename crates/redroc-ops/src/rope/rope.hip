// Turns pairs of elements by an angle each.
#include "pack.h"
#include "walk.h"

struct Plan {
    // The output, the input, the cosines and the sines.
    Walk<4> walk;
    // From a thread's first pack to its second, in the output and in the input.
    i64 second[2];
};

// Each thread turns the V pairs in two packs. A pair is two NEIGHBOURS, or has one element in each pack.
template <class T, class I, int V, bool NEIGHBOURS>
__global__ void __launch_bounds__(BLOCK) rope(const Plan plan, T* out, const T* in, const T* cosines, const T* sines) {
    const I count = plan.walk.count;
    FOR_EACH_TILE(I, tile, tiles_of<I>(count, BLOCK)) {
        const I index = tile * BLOCK + threadIdx.x;
        if (index >= count) break;
        I at[4];
        plan.walk.locate(index, at);
        const Pack packs[2] = {Pack::load<V>(in + at[1]), Pack::load<V>(in + (at[1] + I(plan.second[1])))};
        const Pack cos_pack = Pack::load<V>(cosines + at[2]), sin_pack = Pack::load<V>(sines + at[3]);
        Pack turned[2] = {};
        UNROLL for (int v = 0; v < V; v++) {
            const int i = NEIGHBOURS ? 2 * v : v, j = NEIGHBOURS ? i + 1 : i + V;
            const Computed<T> x = widen(packs[i / V].template get<T>(i % V));
            const Computed<T> y = widen(packs[j / V].template get<T>(j % V));
            const Computed<T> c = widen(cos_pack.get<T>(v)), s = widen(sin_pack.get<T>(v));
            turned[i / V].set(i % V, convert<T>(x * c - y * s));
            turned[j / V].set(j % V, convert<T>(x * s + y * c));
        }
        turned[0].template store<V>(out + at[0]);
        turned[1].template store<V>(out + (at[0] + I(plan.second[0])));
    }
}
