// Weights in quantized blocks of the format F (formats.h), for the matrix product of product.h.
//
// x is staged as signed bytes with one scale for every 32, so that the inner loop is dot products of bytes. A run is 16
// adjacent weights, each w_scale · code − offset, and a piece is two runs. A run's share of a result is
//
//   w_scale · x_scale · Σ (code · x_code)  −  offset · Σ x
#include "formats.h"
#include "product.h"
#include "rounding.h"
#include "routes.h"

// Rounds to the 11 significant bits of an f16, with a tie to even, but keeps the range of an f32.
INLINE f32 round_to_f16_precision(f32 x) {
    const u32 bits = to_bits(x);
    // The low 13 bits are dropped, after adding just under half of the last kept place, and one more if it is odd.
    return x != x ? x : from_bits<f32>((bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu);
}

// The two runs of x that meet one piece of weights. At 48 bytes apart, neighbouring lanes' pieces are in different
// banks of LDS.
struct alignas(16) RoundedPiece {
    Pack codes[2];
    // For each run, its scale, and the sum that the weights' offset multiplies.
    float2 scale_and_sum[2];
};

template <class F> struct Blocks {
    static constexpr int LEN = PIECE_LEN;
    using Weights = Piece;
    using Staged = RoundedPiece;
    // In a block of 32, both runs have the same scale and offset.
    static constexpr bool ONE_SCALE = F::PIECES == 1;

    // Where a row's run is staged, as twice its piece plus its place in that piece. This inverts `F::run_index`.
    static INLINE u32 slot_of_run(u32 run) {
        // Four bits for each run of a block. The compiler works the table out.
        u64 slots = 0;
        UNROLL for (int slot = 0; slot < 2 * F::PIECES; slot++) {
            slots |= u64(slot) << 4 * F::run_index(slot / 2, slot % 2);
        }
        const u32 run_in_block = run % (2 * F::PIECES);
        return run - run_in_block + (u32(slots >> 4 * run_in_block) & 15);
    }

    // Two neighbouring threads make a run, and four share a scale.
    template <class X> static INLINE void stage(Staged* pieces, u32 index, const X (&x)[8], bool is_in_row) {
        const RoundedEight rounded = round_to_bytes(x);
        f32 scale = rounded.scale;
        f32 sum = 0;
        if constexpr (ONE_SCALE) {
            // ggml multiplies the formats of 32 weights with an input in its format Q8_1. That has the scale, and the
            // sum of all 32 elements before rounding, as f16.
            UNROLL for (int i = 0; i < 8; i++) sum += widen(x[i]);
            scale = round_to_f16_precision(scale);
            sum = F::HAS_OFFSETS ? round_to_f16_precision(group_reduce(sum, 4, Plus())) : 0;
        } else if constexpr (F::HAS_OFFSETS) {
            // The other formats take the sum of each run after rounding.
            sum = rounded.sum_over(2);
        }

        if (!is_in_row) return;
        const u32 slot = slot_of_run(index / 2);
        RoundedPiece& piece = pieces[slot / 2];
        rounded.codes.store<2>(piece.codes[slot % 2].words + 2 * (index % 2));
        if (index % 2 == 0) piece.scale_and_sum[slot % 2] = make_float2(scale, sum);
    }

    // `step` is a whole number of blocks, so a lane has the same piece of every block, and prepares its shifts once.
    static INLINE Piece load(const u8* row, u32 lane, u32 step) {
        return decode<F>(row, step / F::PIECES, lane);
    }

    static INLINE f32 add_product(const Piece& w, const Staged& x, f32 sum) {
        UNROLL for (int r = 0; r < 2 - ONE_SCALE; r++) {
            const i32 other_run = ONE_SCALE ? add_byte_dot(w.runs[1].codes, x.codes[1], 0) : 0;
            const i32 codes = add_byte_dot(w.runs[r].codes, x.codes[r], other_run);
            if constexpr (F::HAS_OFFSETS) sum = fmaf(-w.runs[r].offset, x.scale_and_sum[r].y, sum);
            sum = fmaf(w.runs[r].scale * x.scale_and_sum[r].x, codes, sum);
        }
        return sum;
    }
};

// A mixture of experts, whose matrices are `expert_bytes` apart. The grid's y axis goes over the slots, each of which
// computes one row of the output: out[out_row] = scale · x[x_row] · w[expert]ᵀ. `find` (routes.h) reads the slot's
// expert from `chosen`, its output row from `order` and its factor from `scales`. If an index is out of range, it
// raises the report and returns false. The three unnamed pointers are as for `product`.
template <int N, class P>
__global__ void __launch_bounds__(P::WORKGROUP, 1)
    product_routed(const Words<N> words, const void*, const void*, const void*, const Routes routes, u64 expert_bytes,
                   const u32* chosen, const u32* order, const f32* scales, const Report report) {
    for (u32 slot = blockIdx.y; slot < routes.out_rows; slot += gridDim.y) {
        Route route;
        if (!routes.find(slot, chosen, order, scales, report, route)) continue;
        P::pass(words, route.x_row, route.out_row, 1, route.expert * expert_bytes, route.scale);
        // The next pass overwrites the staged row.
        __syncthreads();
    }
}
