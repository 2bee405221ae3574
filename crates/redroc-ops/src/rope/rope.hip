// The kernel for rotary position embeddings, which rotates each pair of elements by an angle whose cosine and sine are
// given. mod.rs plans the launch, and draws where the pairs lie in a row.
//
// Thread layout: each thread has one flat index of the walk. It loads two packs of V elements, which hold V pairs, and
// one pack each of cosines and sines. Neighbouring threads take neighbouring pairs of a row.
#include "pack.h"
#include "walk.h"

// The operands of the walk.
enum { OUT, IN, COS, SIN, OPERANDS };

struct Plan {
    // Each thread's first pack. A Walk turns a flat index into an offset in each tensor, or operand.
    Walk<OPERANDS> walk;
    // The offset from a thread's first pack to its second.
    i64 out_second_pack;
    i64 in_second_pack;
};

// With ADJACENT_PAIRS, a pair is two adjacent elements. Otherwise it has one element in each pack. I is the type of
// indices and offsets: i32 where they all fit, or else i64.
template <class T, class I, int V, bool ADJACENT_PAIRS>
__global__ void __launch_bounds__(BLOCK) rope(const Plan plan, T* out, const T* in, const T* cosines, const T* sines) {
    const I count = plan.walk.count;
    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(I, tile, div_ceil<I>(count, BLOCK)) {
        const I index = tile * BLOCK + threadIdx.x;
        if (index >= count) break;
        I offsets[OPERANDS];
        plan.walk.locate(index, offsets);

        // A Pack is up to 16 bytes of adjacent elements, which one instruction moves.
        const Pack packs[2] = {Pack::load<V>(in + offsets[IN]),
                               Pack::load<V>(in + (offsets[IN] + I(plan.in_second_pack)))};
        const Pack cos_pack = Pack::load<V>(cosines + offsets[COS]);
        const Pack sin_pack = Pack::load<V>(sines + offsets[SIN]);

        Pack rotated[2] = {};
        UNROLL for (int pair = 0; pair < V; pair++) {
            // The pair's two elements, counted through both packs.
            const int i = ADJACENT_PAIRS ? 2 * pair : pair;
            const int j = ADJACENT_PAIRS ? i + 1 : i + V;
            // `widen` converts a narrow float to f32, and leaves other types as they are.
            const Computed<T> x = widen(packs[i / V].template get<T>(i % V));
            const Computed<T> y = widen(packs[j / V].template get<T>(j % V));
            const Computed<T> cosine = widen(cos_pack.get<T>(pair));
            const Computed<T> sine = widen(sin_pack.get<T>(pair));
            // Which product is fused with the sum is spelled out, so that `Rotate` in program.h gives the same bits.
            rotated[i / V].set(i % V, round_result<T>(fma(x, cosine, -y * sine)));
            rotated[j / V].set(j % V, round_result<T>(fma(y, cosine, x * sine)));
        }
        rotated[0].template store<V>(out + offsets[OUT]);
        rotated[1].template store<V>(out + (offsets[OUT] + I(plan.out_second_pack)));
    }
}
