// The tiled product out = x·wᵀ, where x is m×k and w is n×k. tiled.rs plans the launch, and dense.hip and quantized.hip
// each supply one kind of weights.
//
// A workgroup computes one block of the output (tiling.h). Blocks are numbered along the rows first, so that those
// which run together share their weights, then along the columns, and then through the batch.
//
// In a mixture of experts the rows of a block are a group: some slots that all have one expert. groups.hip lists them.
#pragma once
#include "groups.h"
#include "tiling.h"
#include "walk.h"

struct Plan {
    Divisor row_blocks;
    Divisor column_blocks;
    // In a mixture, how many rows of the output are made from each row of x.
    Divisor share;
    // In bytes. In a mixture, the weights' batch is the experts.
    i64 x_row_stride;
    i64 x_batch_stride;
    i64 w_row_stride;
    i64 w_batch_stride;
    // In elements: along the batch, the rows and the columns.
    i64 out_strides[3];
    u32 blocks;
    u32 m;
    u32 n;
    u32 k;
    // If not 0, the batch is not of products but of shares of one product's k, and each has this many.
    u32 split_len;
    u32 experts;
};

// G is the tiling, and Weights the source for w. A thread stores V elements at a time. `groups` and `slots` are null
// unless it IS_MIXTURE.
template <class G, class Offset, class Weights, class Out, int V, bool IS_MIXTURE>
INLINE void multiply_blocks(const Plan& plan, const u8* x, const u8* w, Out* out, const Group* groups,
                            const Slot* slots) {
    FOR_EACH_TILE(u32, block, plan.blocks) {
        const u32 outer = plan.row_blocks.divide(block);
        const u32 batch = plan.column_blocks.divide(outer);
        const u32 row_block = block - outer * u32(plan.row_blocks.value);
        const u32 first_column = (outer - batch * u32(plan.column_blocks.value)) * G::COLUMNS;
        const u32 columns = plan.n - first_column;

        Group group = {batch, row_block * G::ROWS, plan.m - row_block * G::ROWS};
        if constexpr (IS_MIXTURE) {
            group = groups[row_block].clamped(plan.experts, plan.m);
            if (group.len == 0) continue;
        }
        const auto out_row = [&](u32 row) { return IS_MIXTURE ? slots[group.first + row].out_row : group.first + row; };

        StoredRows<G, G::ROWS, Offset> left(x + batch * plan.x_batch_stride, plan.k, [&](u32 row) {
            const u32 own = out_row(smaller(row, group.len - 1));
            return (IS_MIXTURE ? plan.share.divide(smaller(own, plan.m - 1)) : own) * Offset(plan.x_row_stride);
        });
        Weights right(w + group.matrix * plan.w_batch_stride + first_column * plan.w_row_stride, plan.k,
                      [&](u32 column) { return smaller(column, columns - 1) * Offset(plan.w_row_stride); });

        const u32 first_k = batch * plan.split_len;
        const u32 end_k = plan.split_len != 0 ? smaller(first_k + plan.split_len, plan.k) : plan.k;
        typename G::Sums sums = {};
        G::multiply(left, right, first_k, end_k, sums);

        Out* const corner = out + batch * plan.out_strides[0] + first_column * plan.out_strides[2];
        const auto rounded = [&](u32 row, u32, const f32(&values)[V]) {
            const f32 scale = IS_MIXTURE ? slots[group.first + row].scale : 1;
            Pack pack{};
            UNROLL for (int v = 0; v < V; v++) pack.set(v, convert<Out>(values[v] * scale));
            return pack;
        };
        G::template for_each_sum<V>(sums, group.len, columns, rounded, [&](u32 row, u32 column, const Pack& pack) {
            if (IS_MIXTURE && out_row(row) >= plan.m) return;
            pack.store<V>(corner + out_row(row) * plan.out_strides[1] + column * (V > 1 ? 1 : plan.out_strides[2]));
        });
    }
}
