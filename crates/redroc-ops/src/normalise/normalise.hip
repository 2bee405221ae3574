// The kernels of softmax, log-softmax, RMS norm and layer norm. plan.rs plans the launches.
//
// Each operation measures two numbers for a row, a centre and a total (`Measures` in plan.h), and then shifts and
// scales the row by them. A group of threads holds the row in registers meanwhile, so it is read from memory once.
//
//               centre        total
//   softmax     the maximum   Σ exp(x − centre)
//   RMS norm    0             Σ x²
//   layer norm  the mean      Σ (x − centre)²
//
// A row too long for registers is cut into chunks, and takes three launches: `normalise` measures each chunk,
// `merge_chunks` merges the measures of each row, and `normalise` reads each chunk again to write the output.
// `plan.stage` is MEASURE for the first of those launches and APPLY for the last. It is WHOLE for a row of one chunk.
//
// A norm whose squares overflow or underflow is noticed here, and done again by rescale.h.
// That second attempt first multiplies the row by a factor: the large power of two Rescaling::UP, or its inverse DOWN.
// `scale_factors` is the array in the workspace that has each chunk's factor, which is 1 for the first attempt.
#include "group.h"
#include "pack.h"
#include "plan.h"
#include "rescale.h"

struct Larger {
    template <class C> INLINE C operator()(C a, C b) const { return fmax(a, b); }
};

// The starting value of a maximum. Unlike -∞, it lets a chunk that is all -∞ add 0, and not NaN, to its row's total.
template <class C> INLINE C lowest_finite() {
    return same<C, f64> ? C(-0x1.fffffffffffffp1023) : C(-0x1.fffffep127);
}

// Thread layout: a group of consecutive threads shares each chunk, and a workgroup takes a tile of as many chunks as it
// has groups. Each thread holds P packs of V elements: lane l has the packs l, l + group_size, and so on.
//
// `weight` and `bias` may be null. `measures` is the workspace, which the stage WHOLE does not use. The launch bounds
// are `MAX_SOFTMAX_GROUP` and `MAX_NORM_GROUP` of plan.rs. I is the type of indices and offsets: i32 where they all
// fit, or else i64.
template <Kind K, class T, class I, int V, int P>
__global__ void __launch_bounds__(is_softmax<K> ? 1024 : 512)
    normalise(const Plan plan, const T* in, T* out, const T* weight, const T* bias, Measures<Computed<T>>* measures) {
    using C = Computed<T>;
    constexpr bool APPROXIMATE = is_narrow_float<T>;
    const int group_size = 1 << plan.group_shift;
    const int lane = threadIdx.x & (group_size - 1);
    const int chunks_per_tile = blockDim.x >> plan.group_shift;
    const I chunks = plan.rows.count * plan.chunks_per_row.value;
    const auto pack_stride = [&](int operand) { return V > 1 ? I(V) : I(plan.strides[operand]); };

    // The weights and biases are kept from tile to tile, for as long as the chunks start at the same column. A Pack is
    // up to 16 bytes of adjacent elements, which one instruction moves.
    Pack weights[P];
    Pack biases[P];
    // The column, in packs, that they were loaded for. -1 means that none are loaded yet.
    I weights_begin = -1;

    // A norm must be done again if a total was too small, infinite or NaN. `max_excess` is the most by which the bits
    // of any total exceeded those of the smallest safe one. In wrapping arithmetic, all three faults make the excess
    // huge, so one maximum notes them all.
    const Bits<C> min_safe_bits = to_bits(C(plan.min_safe_total));
    Bits<C> max_excess = 0;

    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(I, tile, plan.tiles) {
        const I chunk = tile * chunks_per_tile + (threadIdx.x >> plan.group_shift);
        const I row = plan.chunks_per_row.divide(chunk);
        // The chunk's start within its row, and its length, in packs. A group past the last chunk has none, but goes
        // on, since `group_reduce` needs every thread.
        const I begin = (chunk - row * I(plan.chunks_per_row.value)) * (group_size * P);
        const int count = chunk < chunks ? smaller<I>(I(plan.length) / V - begin, group_size * P) : 0;
        I offsets[2] = {};
        if (count > 0) plan.rows.locate(row, offsets);

        // Load.
        Pack packs[P];
        UNROLL for (int p = 0; p < P; p++) {
            const int i = lane + p * group_size;
            if (i < count) packs[p] = Pack::load<V>(in + (offsets[IN] + (begin + i) * pack_stride(IN)));
        }
        if (is_norm<K> && plan.stage != MEASURE && begin != weights_begin) {
            weights_begin = begin;
            UNROLL for (int p = 0; p < P; p++) {
                const I i = begin + lane + p * group_size;
                weights[p] = Pack::repeat<V>(convert<T>(1));
                biases[p] = {};
                if (lane + p * group_size >= count) continue;
                if (weight) weights[p] = Pack::load<V>(weight + i * pack_stride(WEIGHT));
                if (K == LayerNorm && bias) biases[p] = Pack::load<V>(bias + i * pack_stride(BIAS));
            }
        }
        // Folds this thread's elements into `value`.
        const auto fold = [&](C value, auto add) {
            UNROLL for (int p = 0; p < P; p++) {
                if (lane + p * group_size >= count) break;
                // `widen` converts a narrow float to f32, and leaves other types as they are.
                UNROLL for (int v = 0; v < V; v++) value = add(value, widen(packs[p].template get<T>(v)));
            }
            return value;
        };

        // Measure the chunk, or read the measures of its whole row.
        C centre = 0;
        C total = 1;
        if (plan.stage != APPLY) {
            // `group_reduce` (group.h) merges a value over a group of threads, and gives each of them the result.
            if (is_softmax<K>) centre = group_reduce(fold(lowest_finite<C>(), Larger{}), group_size, Larger{});
            if (K == LayerNorm) {
                // Summing the differences from the first element makes the mean of a constant row exact.
                const C pivot = count > 0 ? widen(in[offsets[IN] + begin * pack_stride(IN)]) : 0;
                const auto add = [&](C sum, C x) { return sum + (x - pivot); };
                centre = pivot + group_reduce(fold(0, add), group_size, Plus{}) / C(larger(count, 1) * V);
            }
            const auto add = [&](C sum, C x) {
                return sum + (is_softmax<K> ? exponential<APPROXIMATE>(x - centre) : (x - centre) * (x - centre));
            };
            total = group_reduce(fold(0, add), group_size, Plus{});
            max_excess = larger(max_excess, to_bits(total) - min_safe_bits);
        } else if (count > 0) {
            const Measures<C> merged = measures[row * I(plan.chunks_per_row.value)];
            centre = K == RmsNorm ? 0 : merged.centre;
            total = merged.total;
            // If the row was measured at another scale, only the second attempt can write it correctly.
            if (is_norm<K> && scale_factors<I>(plan, measures)[row * I(plan.chunks_per_row.value)] != 1) {
                max_excess = ~Bits<C>(0);
            }
        }
        if (plan.stage == MEASURE) {
            if (count > 0 && lane == 0) measures[chunk] = {centre, total};
            if (is_norm<K> && count > 0 && lane == 0) scale_factors<I>(plan, measures)[chunk] = 1;
            continue;
        }

        // Write the output. Log-softmax subtracts its `scale`, and the others multiply by theirs.
        const C scale = K == Softmax      ? 1 / total
                        : K == LogSoftmax ? log(total)
                                          : rsqrt(total * C(plan.inverse_length) + C(plan.epsilon));
        UNROLL for (int p = 0; p < P; p++) {
            if (lane + p * group_size >= count) break;
            const I i = begin + lane + p * group_size;
            Pack result{};
            UNROLL for (int v = 0; v < V; v++) {
                const C x = widen(packs[p].template get<T>(v)) - centre;
                C y = K == Softmax ? exponential<APPROXIMATE>(x) * scale : K == LogSoftmax ? x - scale : x * scale;
                if (is_norm<K>) y *= widen(weights[p].template get<T>(v));
                if (K == LayerNorm) y += widen(biases[p].template get<T>(v));
                result.set(v, convert<T>(y));
            }
            result.store<V>(out + (offsets[OUT] + i * pack_stride(OUT)));
        }
    }

    if constexpr (may_rescale<K, T>) {
        // `highest` is +∞. A finite total that is at least the smallest safe one has a smaller excess than +∞ has.
        const bool failed = max_excess >= to_bits(highest<C>()) - min_safe_bits;
        // Measuring needs every thread of the workgroup, so if any group failed, all of them try again.
        if (chunks_per_tile == 1 ? failed : __syncthreads_or(failed)) {
            FOR_EACH_TILE(I, tile, plan.tiles) normalise_rescaled<K, V>(plan, tile, in, out, weight, bias, measures);
        }
    }
}

// The measures of a whole row, from those of its chunks. The whole workgroup takes part.
//
// The row's centre comes first. Each chunk's total is then moved from the chunk's own centre to the row's, and summed.
// For a norm, chunk i was measured at the scale `factors[i]`, and the result is at the scale `factor`.
template <Kind K, class C>
INLINE Measures<C> merge_row(const Plan& plan, const Measures<C>* measures, const C* factors, C factor) {
    const i64 chunks = plan.chunks_per_row.value;
    const auto length_of = [&](i64 i) { return C(smaller(plan.length - i * plan.chunk_len, plan.chunk_len)); };
    const auto ratio = [&](i64 i) { return is_softmax<K> ? C(1) : factor / factors[i]; };
    const auto centre_of = [&](i64 i) { return measures[i].centre * ratio(i); };

    // As in `normalise`, a mean is summed as differences from a pivot.
    const C pivot = centre_of(0);
    C centre = is_softmax<K> ? lowest_finite<C>() : 0;
    C total = 0;
    for (i64 i = threadIdx.x; i < chunks; i += BLOCK) {
        centre = is_softmax<K> ? Larger{}(centre, centre_of(i)) : centre + (centre_of(i) - pivot) * length_of(i);
    }
    centre = is_softmax<K> ? group_reduce(centre, BLOCK, Larger{})
                           : pivot + group_reduce(centre, BLOCK, Plus{}) / C(plan.length);

    for (i64 i = threadIdx.x; i < chunks; i += BLOCK) {
        const C distance = centre_of(i) - centre;
        // Softmax: Σ exp(x − centre) is the chunk's total times exp(distance). Norms: Σ (x − centre)² is the chunk's
        // rescaled total plus distance² for each of its elements.
        total += is_softmax<K> ? measures[i].total * exponential<false>(distance)
                               : measures[i].total * ratio(i) * ratio(i) + distance * distance * length_of(i);
    }
    return {centre, group_reduce(total, BLOCK, Plus{})};
}

// Overwrites the measures and the factor of each row's first chunk with those of the whole row.
//
// Thread layout: a workgroup takes one row at a time, and its threads stride over the row's chunks.
template <Kind K, class C>
__global__ void __launch_bounds__(BLOCK) merge_chunks(const Plan plan, Measures<C>* measures) {
    const i64 chunks = plan.chunks_per_row.value;
    FOR_EACH_TILE(i64, row, plan.rows.count) {
        Measures<C>* row_measures = measures + row * chunks;
        C* row_factors = scale_factors<i64>(plan, measures) + row * chunks;

        // The row takes the smallest of its chunks' factors, or a smaller one if its total overflows even so.
        C factor = is_norm<K> ? Rescaling<C>::UP : 1;
        if (is_norm<K>) {
            for (i64 i = threadIdx.x; i < chunks; i += BLOCK) factor = smaller(factor, row_factors[i]);
            factor = group_reduce(factor, BLOCK, [](C a, C b) { return smaller(a, b); });
        }
        Measures<C> merged;
        for (;; factor *= Rescaling<C>::DOWN) {
            merged = merge_row<K>(plan, row_measures, row_factors, factor);
            if (is_softmax<K> || merged.total < highest<C>() || factor == Rescaling<C>::DOWN) break;
        }

        if (threadIdx.x == 0) {
            *row_measures = merged;
            *row_factors = factor;
        }
    }
}
