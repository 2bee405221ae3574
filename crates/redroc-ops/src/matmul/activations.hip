// The kernels that round activations for a product with quantized weights. activations.rs plans the launches.
#include "blocks.h"
#include "rounding.h"
#include "walk.h"

// Converts contiguous elements, of which there are `eights` times eight. A thread takes U eights, BLOCK apart.
template <int U>
__global__ void __launch_bounds__(BLOCK) narrow_to_bf16(u32 eights, const f32* __restrict__ x, bf16* __restrict__ out) {
    FOR_EACH_TILE(u32, tile, div_ceil<u32>(eights, U * BLOCK)) {
        const u64 first = u64(tile) * (U * BLOCK);
        const u32 count = smaller<u64>(eights - first, U * BLOCK);
        Pack halves[U][2];
        UNROLL for (int u = 0; u < U; u++) {
            const f32* const from = x + 8 * first + 8 * smaller<u32>(threadIdx.x + u * BLOCK, count - 1);
            UNROLL for (int half = 0; half < 2; half++) halves[u][half] = Pack::load<4>(from + 4 * half);
        }
        UNROLL for (int u = 0; u < U; u++) {
            const auto element = [&](int i) { return usual_nan(halves[u][i / 4].template get<f32>(i % 4)); };
            Pack pack;
            UNROLL for (int i = 0; i < 4; i++) pack.words[i] = round_pair<bf16>(element(2 * i), element(2 * i + 1));
            if (threadIdx.x + u * BLOCK < count) pack.store<8>(out + 8 * first + 8 * (threadIdx.x + u * BLOCK));
        }
    }
}

// Rounds rows of x, which are aligned packs and `row_stride` elements apart, for `ByteDots`. A thread takes eight
// elements, of which there are `eights` in all.
template <class F, class X>
__global__ void __launch_bounds__(BLOCK) round_rows(const Divisor eights_per_row, u64 eights, i64 row_stride,
                                                    const X* __restrict__ x, BytePiece* __restrict__ out) {
    constexpr int LEN = 16 / sizeof(X);
    // Rounding shuffles values, so a warp goes on for as long as any of its lanes has work.
    FOR_EACH_INDEX(u32, index, div_ceil<u32>(eights, LANES) * LANES) {
        const u32 own = smaller<u32>(index, eights - 1);
        const u32 row = eights_per_row.divide(own);
        const X* const from = x + row * row_stride + 8 * u64(own - row * u32(eights_per_row.value));
        X elements[8];
        UNROLL for (int i = 0; i < 8; i++) elements[i] = Pack::load<LEN>(from + i / LEN * LEN).template get<X>(i % LEN);

        const RoundedEight rounded = round_to_bytes(elements);
        const f32 sum = rounded.sum_over(F::SCALE_PER_RUN ? 2 : 4);
        if (index >= eights) continue;
        BytePiece& piece = out[index / 4];
        const u32 run = index / 2 % 2;
        rounded.codes.store<2>(piece.codes[run].words + 2 * (index % 2));
        if (index % 2 == 0) piece.scales[run] = rounded.scale;
        else piece.offsets[run] = sum;
    }
}
