// The slow path of the RMS and layer norm kernels, for a row whose squares overflow or underflow.
//
// A norm does not change when its row is multiplied by a number, and its epsilon by that number's square. So such a row
// is done again, multiplied by a power of two that brings it within range. This second attempt reads from memory in
// loops that are not unrolled, so that it takes no registers from the first attempt in normalise.hip.
//
// A chunk is the stretch of a row that one group of threads holds. Its centre is its mean, or 0 for an RMS norm, and
// its total is the sum of its squared distances from that centre (plan.h).
#pragma once
#include "group.h"
#include "plan.h"
#include "rescaling.h"

// Whether a kernel has the slow path. The squares of f16 and f8e4m3 always fit in f32.
template <Kind K, class T> constexpr bool may_rescale = is_norm<K> && !same<T, f16> && !same<T, f8e4m3>;

// The second attempt at one tile. It finds again which chunks failed, with a margin for rounding, and redoes those.
//
// The thread layout is that of `normalise`, so each thread overwrites only the elements that it wrote itself. I is the
// type of indices and offsets: i32 where they all fit, or else i64.
template <Kind K, int V, class T, class I, class C>
INLINE void normalise_rescaled(const Plan& plan, I tile, const T* in, T* out, const T* weight, const T* bias,
                               Measures<C>* measures) {
    const int group_size = 1 << plan.group_shift;
    const int lane = threadIdx.x & (group_size - 1);
    const I chunk = tile * I(blockDim.x >> plan.group_shift) + I(threadIdx.x >> plan.group_shift);
    const I row = plan.chunks_per_row.divide(chunk);
    // The chunk's start within its row, and its length, in elements.
    const I begin = (chunk - row * I(plan.chunks_per_row.value)) * I(plan.chunk_len);
    const int count = row < I(plan.rows.count) ? smaller<I>(I(plan.length) - begin, plan.chunk_len) : 0;
    I offsets[2] = {};
    if (count > 0) plan.rows.locate(row, offsets);

    C centre = 0;
    C total = 0;
    C factor = 1;
    // Visits the columns of this thread's packs, one at a time.
    const auto for_each_column = [&](auto visit) {
        // `i` counts this thread's elements, V to a pack. Its packs lie `group_size` packs apart, starting at `lane`.
        _Pragma("nounroll") for (int i = 0; (i / V * group_size + lane) * V < count; i++) {
            visit(begin + (i / V * group_size + lane) * V + i % V);
        }
    };
    const auto stride = [&](int operand) { return V > 1 ? I(1) : I(plan.strides[operand]); };
    // `widen` converts a narrow float to f32, and leaves other types as they are.
    const auto scaled = [&](I column) { return widen(in[offsets[IN] + column * stride(IN)]) * factor; };
    const auto sum_over_chunk = [&](auto term) {
        C sum = 0;
        for_each_column([&](I column) { sum += term(scaled(column)); });
        return group_reduce(sum, group_size, Plus{});
    };

    // A row of one chunk is measured and written in one launch. A longer row has two: the stage MEASURE stores each
    // chunk's measures, and the stage APPLY finds those of the whole row in the place of its first chunk.
    if (plan.stage != APPLY) {
        // Pass 0 measures the chunk as it is. Pass 1 chooses the factor from that, and measures the scaled chunk.
        _Pragma("nounroll") for (int pass = 0; pass < 2; pass++) {
            // The factors of 2 are the margin. The negation makes a NaN count as too large.
            const bool too_large = !(2 * total < highest<C>());
            const bool too_small = total < 2 * C(plan.min_safe_total) && fabs(centre) < Rescaling<C>::SMALL_MEAN;
            if (pass == 1) factor = too_large ? Rescaling<C>::DOWN : too_small ? Rescaling<C>::UP : 1;
            if (K == LayerNorm) {
                const C pivot = count > 0 ? scaled(begin) : 0;
                centre = pivot + sum_over_chunk([&](C x) { return x - pivot; }) / C(count);
            }
            total = sum_over_chunk([&](C x) { return (x - centre) * (x - centre); });
        }
    } else if (count > 0) {
        const Measures<C> merged = measures[row * I(plan.chunks_per_row.value)];
        centre = merged.centre;
        total = merged.total;
        factor = scale_factors<I>(plan, measures)[row * I(plan.chunks_per_row.value)];
    }

    // With a factor of 1, the first attempt was right.
    if (count == 0 || factor == 1) return;
    if (plan.stage == MEASURE) {
        if (lane == 0) {
            measures[chunk] = {centre, total};
            scale_factors<I>(plan, measures)[chunk] = factor;
        }
        return;
    }

    const C scale = rsqrt(total / C(plan.length) + Rescaling<C>::scaled_epsilon(plan.epsilon, factor));
    for_each_column([&](I column) {
        C y = (scaled(column) - centre) * scale;
        if (weight) y *= widen(weight[column * stride(WEIGHT)]);
        if (K == LayerNorm && bias) y += widen(bias[column * stride(BIAS)]);
        out[offsets[OUT] + column * stride(OUT)] = convert<T>(y);
    });
}
