// Softmax and the norms. Each finds two numbers for a row, a centre and a total, and then scales the
// row by them. A group of threads holds a row in registers, so it is read once. A longer row is cut
// into chunks, which are measured, merged, and then read again.
//
// A norm does not change when its row is multiplied by a number, and its epsilon by that number's square.
// So a row whose squares overflow or underflow is done again, multiplied by a power of two. That
// second attempt reads from memory in plain loops, so that it takes no registers from the first.
#include "group.h"
#include "pack.h"
#include "walk.h"

enum Kind { Softmax, LogSoftmax, RmsNorm, LayerNorm };
enum Stage : u32 { WHOLE, MEASURE, APPLY };

struct Plan {
    // The input and the output.
    Walk<2> rows;
    // How many chunks a row has.
    Divisor chunks;
    i64 length, chunk, tiles;
    // Along a row: the input, the output, the weight and the bias.
    i64 steps[4];
    f64 epsilon;
    // 1 << shift threads share a chunk.
    u32 shift;
    Stage stage;
    f64 inverse_length;
    // A total below this may have lost digits to underflow. It is 0 where the epsilon hides that.
    f64 least_total;
};

// For a softmax, the maximum and the sum of exp(x - centre). For a norm, the mean or 0, and the sum
// of (x - centre)².
template <class C> struct Measures {
    C centre, total;
};

// After the measures of all pieces, a norm keeps the factor that each piece was multiplied by.
template <class I, class C> INLINE C* factors_after(const Plan& plan, Measures<C>* measures) {
    return reinterpret_cast<C*>(measures + I(plan.rows.count * plan.chunks.value));
}

// The squares of the 8-bit and 16-bit types other than bf16 always fit in f32.
template <Kind K, class T>
constexpr bool may_rescale = (K == RmsNorm || K == LayerNorm) && !same<T, f16> && !same<T, f8e4m3>;

template <class C> struct Range {
    static constexpr C SMALLEST_NORMAL = same<C, f64> ? C(0x1p-1022) : C(0x1p-126);
    // The factors that bring a row which is too small, or too large, well within range.
    static constexpr C UP = same<C, f64> ? C(0x1p768) : C(0x1p96);
    static constexpr C DOWN = 1 / UP;
    // About a mean above this, a deviation is either zero or not tiny.
    static constexpr C SMALL_MEAN = 0x1p-10;

    // A positive epsilon stays positive, so that a constant row does not come to 0 / 0.
    static INLINE C scaled_epsilon(f64 epsilon, C factor) {
        const C scaled = C(epsilon * factor * factor);
        return epsilon > 0 && factor < 1 ? larger(scaled, SMALLEST_NORMAL) : scaled;
    }
};

struct Larger {
    template <class C> INLINE C operator()(C a, C b) const { return fmax(a, b); }
};

// The lowest finite number. As a maximum, it lets a chunk of -∞ add nothing to its row's total.
template <class C> INLINE C least() { return same<C, f64> ? C(-0x1.fffffffffffffp1023) : C(-0x1.fffffep127); }

// The second attempt at one of a block's tiles. It finds again which pieces failed, with a margin for rounding,
// and redoes those. Each thread writes the elements that it wrote in the first attempt.
template <Kind K, int V, class T, class I, class C>
INLINE void normalise_scaled(const Plan& plan, I tile, const T* in, T* out, const T* weight, const T* bias,
                             Measures<C>* measures) {
    const int group = 1 << plan.shift, lane = threadIdx.x & (group - 1);
    const I piece = tile * I(blockDim.x >> plan.shift) + I(threadIdx.x >> plan.shift), row = plan.chunks.divide(piece);
    // In elements, from the row's start.
    const I begin = (piece - row * I(plan.chunks.value)) * I(plan.chunk);
    const int count = row < I(plan.rows.count) ? smaller<I>(I(plan.length) - begin, plan.chunk) : 0;
    I at[2] = {};
    if (count > 0) plan.rows.locate(row, at);

    C centre = 0, total = 0, factor = 1;
    const auto for_each = [&](auto visit) {
        _Pragma("nounroll") for (int i = 0; (i / V * group + lane) * V < count; i++) {
            visit(begin + (i / V * group + lane) * V + i % V);
        }
    };
    const auto step = [&](int operand) { return V > 1 ? I(1) : I(plan.steps[operand]); };
    const auto scaled = [&](I column) { return widen(in[at[0] + column * step(0)]) * factor; };
    const auto sum = [&](auto term) {
        C sum = 0;
        for_each([&](I column) { sum += term(scaled(column)); });
        return group_reduce(sum, group, Plus{});
    };

    if (plan.stage != APPLY) {
        // The first pass chooses the factor.
        _Pragma("nounroll") for (int pass = 0; pass < 2; pass++) {
            const bool too_large = !(2 * total < highest<C>());
            const bool too_small = total < 2 * C(plan.least_total) && fabs(centre) < Range<C>::SMALL_MEAN;
            if (pass == 1) factor = too_large ? Range<C>::DOWN : too_small ? Range<C>::UP : 1;
            if (K == LayerNorm) {
                const C pivot = count > 0 ? scaled(begin) : 0;
                centre = pivot + sum([&](C x) { return x - pivot; }) / C(count);
            }
            total = sum([&](C x) { return (x - centre) * (x - centre); });
        }
    } else if (count > 0) {
        const Measures<C> merged = measures[row * I(plan.chunks.value)];
        centre = merged.centre, total = merged.total;
        factor = factors_after<I>(plan, measures)[row * I(plan.chunks.value)];
    }
    if (count == 0 || factor == 1) return;
    if (plan.stage == MEASURE) {
        if (lane == 0) measures[piece] = {centre, total}, factors_after<I>(plan, measures)[piece] = factor;
        return;
    }

    const C scale = rsqrt(total / C(plan.length) + Range<C>::scaled_epsilon(plan.epsilon, factor));
    for_each([&](I column) {
        C y = (scaled(column) - centre) * scale;
        if (weight) y *= widen(weight[column * step(2)]);
        if (K == LayerNorm && bias) y += widen(bias[column * step(3)]);
        out[at[1] + column * step(1)] = convert<T>(y);
    });
}

// Each thread holds P packs of V elements.
template <Kind K, class T, class I, int V, int P>
__global__ void __launch_bounds__(K == Softmax || K == LogSoftmax ? 1024 : 512)
    normalise(const Plan plan, const T* in, T* out, const T* weight, const T* bias, Measures<Computed<T>>* measures) {
    using C = Computed<T>;
    constexpr bool ROUGH = is_narrow_float<T>, SOFT = K == Softmax || K == LogSoftmax;
    const int group = 1 << plan.shift, lane = threadIdx.x & (group - 1), per_block = blockDim.x >> plan.shift;
    const I pieces = plan.rows.count * plan.chunks.value;
    const auto step = [&](int operand) { return V > 1 ? I(V) : I(plan.steps[operand]); };
    // Kept for as long as this group stays with the same columns.
    Pack weights[P], biases[P];
    I factors_begin = -1;
    // How far above `least_total` any total has been. In these wrapping integers, one that is below it, infinite
    // or NaN is the farthest, so one maximum notes all three.
    const Bits<C> least_bits = to_bits(C(plan.least_total));
    Bits<C> farthest = 0;

    FOR_EACH_TILE(I, tile, plan.tiles) {
        const I piece = tile * per_block + (threadIdx.x >> plan.shift), row = plan.chunks.divide(piece);
        // In packs, from the row's start.
        const I begin = (piece - row * I(plan.chunks.value)) * (group * P);
        const int count = piece < pieces ? smaller<I>(I(plan.length) / V - begin, group * P) : 0;
        I at[2] = {};
        if (count > 0) plan.rows.locate(row, at);

        Pack packs[P];
        UNROLL for (int p = 0; p < P; p++) {
            const int i = lane + p * group;
            if (i < count) packs[p] = Pack::load<V>(in + (at[0] + (begin + i) * step(0)));
        }
        if (!SOFT && plan.stage != MEASURE && begin != factors_begin) {
            factors_begin = begin;
            UNROLL for (int p = 0; p < P; p++) {
                const I i = begin + lane + p * group;
                weights[p] = Pack::repeat<V>(convert<T>(1)), biases[p] = {};
                if (lane + p * group >= count) continue;
                if (weight) weights[p] = Pack::load<V>(weight + i * step(2));
                if (K == LayerNorm && bias) biases[p] = Pack::load<V>(bias + i * step(3));
            }
        }
        const auto fold = [&](C value, auto add) {
            UNROLL for (int p = 0; p < P; p++) {
                if (lane + p * group >= count) break;
                UNROLL for (int v = 0; v < V; v++) value = add(value, widen(packs[p].template get<T>(v)));
            }
            return value;
        };

        C centre = 0, total = 1;
        if (plan.stage != APPLY) {
            if (SOFT) centre = group_reduce(fold(least<C>(), Larger{}), group, Larger{});
            if (K == LayerNorm) {
                // Taken about the first element, the mean of a constant row is exact.
                const C pivot = count > 0 ? widen(in[at[0] + begin * step(0)]) : 0;
                const auto add = [&](C sum, C x) { return sum + (x - pivot); };
                centre = pivot + group_reduce(fold(0, add), group, Plus{}) / C(larger(count, 1) * V);
            }
            const auto add = [&](C sum, C x) {
                return sum + (SOFT ? exponential<ROUGH>(x - centre) : (x - centre) * (x - centre));
            };
            total = group_reduce(fold(0, add), group, Plus{});
            farthest = larger(farthest, to_bits(total) - least_bits);
        } else if (count > 0) {
            const Measures<C> merged = measures[row * I(plan.chunks.value)];
            centre = K == RmsNorm ? 0 : merged.centre, total = merged.total;
            if (!SOFT && factors_after<I>(plan, measures)[row * I(plan.chunks.value)] != 1) farthest = ~Bits<C>(0);
        }
        if (plan.stage == MEASURE) {
            if (count > 0 && lane == 0) measures[piece] = {centre, total};
            if (!SOFT && count > 0 && lane == 0) factors_after<I>(plan, measures)[piece] = 1;
            continue;
        }

        const C scale = K == Softmax ? 1 / total
                        : SOFT       ? log(total)
                                     : rsqrt(total * C(plan.inverse_length) + C(plan.epsilon));
        UNROLL for (int p = 0; p < P; p++) {
            if (lane + p * group >= count) break;
            const I i = begin + lane + p * group;
            Pack result{};
            UNROLL for (int v = 0; v < V; v++) {
                const C x = widen(packs[p].template get<T>(v)) - centre;
                C y = K == Softmax ? exponential<ROUGH>(x) * scale : SOFT ? x - scale : x * scale;
                if (!SOFT) y *= widen(weights[p].template get<T>(v));
                if (K == LayerNorm) y += widen(biases[p].template get<T>(v));
                result.set(v, convert<T>(y));
            }
            result.store<V>(out + (at[1] + i * step(1)));
        }
    }

    if constexpr (may_rescale<K, T>) {
        const bool failed = farthest >= to_bits(highest<C>()) - least_bits;
        // Every thread of a block must take part in a measurement.
        if (per_block == 1 ? failed : __syncthreads_or(failed)) {
            FOR_EACH_TILE(I, tile, plan.tiles) normalise_scaled<K, V>(plan, tile, in, out, weight, bias, measures);
        }
    }
}

// The measures of a whole row, from those of its chunks. For a norm, they are first brought to `factor`.
template <Kind K, class C>
INLINE Measures<C> merge_row(const Plan& plan, const Measures<C>* own, const C* factors, C factor) {
    constexpr bool SOFT = K == Softmax || K == LogSoftmax;
    const i64 chunks = plan.chunks.value;
    const auto size = [&](i64 i) { return C(smaller(plan.length - i * plan.chunk, plan.chunk)); };
    const auto ratio = [&](i64 i) { return SOFT ? C(1) : factor / factors[i]; };
    const auto centre_of = [&](i64 i) { return own[i].centre * ratio(i); };
    const C pivot = centre_of(0);
    C centre = SOFT ? least<C>() : 0, total = 0;
    for (i64 i = threadIdx.x; i < chunks; i += BLOCK) {
        centre = SOFT ? Larger{}(centre, centre_of(i)) : centre + (centre_of(i) - pivot) * size(i);
    }
    centre = SOFT ? group_reduce(centre, BLOCK, Larger{})
                  : pivot + group_reduce(centre, BLOCK, Plus{}) / C(plan.length);
    for (i64 i = threadIdx.x; i < chunks; i += BLOCK) {
        const C away = centre_of(i) - centre;
        total += SOFT ? own[i].total * exponential<false>(away)
                      : own[i].total * ratio(i) * ratio(i) + away * away * size(i);
    }
    return {centre, group_reduce(total, BLOCK, Plus{})};
}

// Puts the measures of each whole row in the place of its first chunk's.
template <Kind K, class C>
__global__ void __launch_bounds__(BLOCK) merge_chunks(const Plan plan, Measures<C>* measures) {
    constexpr bool NORM = K == RmsNorm || K == LayerNorm;
    const i64 chunks = plan.chunks.value;
    FOR_EACH_TILE(i64, row, plan.rows.count) {
        Measures<C>* own = measures + row * chunks;
        C* factors = factors_after<i64>(plan, measures) + row * chunks;
        // The row takes the smallest of its chunks' factors, or a smaller one if its total overflows even so.
        C factor = NORM ? Range<C>::UP : 1;
        if (NORM) {
            for (i64 i = threadIdx.x; i < chunks; i += BLOCK) factor = smaller(factor, factors[i]);
            factor = group_reduce(factor, BLOCK, [](C a, C b) { return smaller(a, b); });
        }
        Measures<C> merged;
        for (;; factor *= Range<C>::DOWN) {
            merged = merge_row<K>(plan, own, factors, factor);
            if (!NORM || merged.total < highest<C>() || factor == Range<C>::DOWN) break;
        }
        if (threadIdx.x == 0) *own = merged, *factors = factor;
    }
}
