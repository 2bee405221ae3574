// Softmax and the norms. Each finds two numbers for a row, a centre and a total, and then scales the
// row by them. A group of threads holds a row in registers, so it is read once. A longer row is cut
// into chunks, which are measured, merged, and then read again.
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
};

// For a softmax, the maximum and the sum of exp(x - centre). For a norm, the mean or 0, and the sum
// of (x - centre)².
template <class C> struct Measures {
    C centre, total;
};

struct Larger {
    template <class C> INLINE C operator()(C a, C b) const { return fmax(a, b); }
};

// The lowest finite number. As a maximum, it lets a chunk of -∞ add nothing to its row's total.
template <class C> INLINE C least() { return same<C, f64> ? C(-0x1.fffffffffffffp1023) : C(-0x1.fffffep127); }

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
            if (K == LayerNorm) centre = group_reduce(fold(0, Plus{}), group, Plus{}) / C(count * V);
            const auto add = [&](C sum, C x) {
                return sum + (SOFT ? exponential<ROUGH>(x - centre) : (x - centre) * (x - centre));
            };
            total = group_reduce(fold(0, add), group, Plus{});
        } else if (count > 0) {
            const Measures<C> merged = measures[row * I(plan.chunks.value)];
            centre = K == RmsNorm ? 0 : merged.centre, total = merged.total;
        }
        if (plan.stage == MEASURE) {
            if (count > 0 && lane == 0) measures[piece] = {centre, total};
            continue;
        }

        const C scale = K == Softmax ? 1 / total : SOFT ? log(total) : rsqrt(total / C(plan.length) + C(plan.epsilon));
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
}

// Puts the measures of each whole row in the place of its first chunk's.
template <Kind K, class C>
__global__ void __launch_bounds__(BLOCK) merge_chunks(const Plan plan, Measures<C>* measures) {
    constexpr bool SOFT = K == Softmax || K == LogSoftmax;
    const i64 chunks = plan.chunks.value;
    const auto size = [&](i64 i) { return C(smaller(plan.length - i * plan.chunk, plan.chunk)); };
    FOR_EACH_TILE(i64, row, plan.rows.count) {
        Measures<C>* own = measures + row * chunks;
        C centre = SOFT ? least<C>() : 0, total = 0;
        for (i64 i = threadIdx.x; i < chunks; i += BLOCK) {
            centre = SOFT ? Larger{}(centre, own[i].centre) : centre + own[i].centre * size(i);
        }
        centre = SOFT ? group_reduce(centre, BLOCK, Larger{}) : group_reduce(centre, BLOCK, Plus{}) / C(plan.length);
        for (i64 i = threadIdx.x; i < chunks; i += BLOCK) {
            const C away = own[i].centre - centre;
            total += SOFT ? own[i].total * exponential<false>(away) : own[i].total + away * away * size(i);
        }
        total = group_reduce(total, BLOCK, Plus{});
        if (threadIdx.x == 0) *own = {centre, total};
    }
}
