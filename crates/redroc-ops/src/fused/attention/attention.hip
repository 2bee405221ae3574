// Attention for a few queries: softmax(scores(q·kᵀ))·v, where `scores` is a program (program.h) that scales, caps or
// masks. The scores never reach global memory. mod.rs plans the launches.
//
// A head of keys and values serves several rows: each query of each head that shares it. A workgroup takes up to G of
// one head's rows, and one split, which is a range of the keys. It goes through the split a tile of keys at a time:
//
//   1. Four threads share each key, and find its score for every row.
//   2. One warp takes each row. It updates the row's maximum, and turns the scores into weights.
//   3. Each thread takes one pack of the values' columns, for some of the keys, and adds it to every row's sums.
//
// When a row's maximum grows, its total and its sums so far are scaled down to match. With several splits each leaves
// its maximum, total and sums in a workspace, and `merge_splits` finishes the rows in the same way.
#include "dot.h"
#include "program.h"

// `MAX_SPLITS` in mod.rs is the same.
constexpr int MAX_SPLITS = 32;
constexpr int WARPS = BLOCK / LANES;
constexpr int LANES_PER_KEY = 4;
// The keys that a workgroup's threads hold side by side. A tile is one or two such sweeps.
constexpr int SWEEP_KEYS = BLOCK / LANES_PER_KEY;

// The start of a maximum. Unlike -∞, it gives masked keys a weight of 0, and not NaN, even if no other key is known.
constexpr f32 LOWEST_FINITE = -0x1.fffffep127f;

// The words that mod.rs writes, in order. A divisor takes two. A tensor's are its address and its strides.
enum {
    KEYS = 1,
    KEYS_PER_SPLIT,
    ROWS,
    // A power of two that keeps the total of the weights at or below 1, so that no sum overflows before its mean does.
    WEIGHT_SCALE,
    OUT,
    WORKSPACE,
    // Divisors: of a row's number by the queries in a head, and of a head's number by the length of its inner axis.
    QUERIES,
    INNER_HEADS = QUERIES + 2,
    // Strides along the outer and inner axes of the heads, the heads that share keys, and the queries.
    Q = INNER_HEADS + 2,
    // Strides along the outer and inner axes of the heads, and the keys.
    K = Q + 5,
    V = K + 4,
};

// What one split has found for one row, before the row's sums. `PARTIAL_HEADER` in mod.rs counts its floats.
struct alignas(16) PartialHeader {
    f32 maximum;
    f32 total;
};

// The workspace has a header and then `width` sums, for each split of each row.
INLINE u64 partial_offset(u64 row, u32 splits, u32 split, u32 width) {
    return (row * splits + split) * (sizeof(PartialHeader) / sizeof(f32) + width);
}

constexpr int power_of_two_at_least(int n) { return n <= 1 ? 1 : 2 * power_of_two_at_least((n + 1) / 2); }

// Adds to `sum` the dot product of a pack of a key and as many elements of a query.
template <class T, class Staged> INLINE f32 add_query_dot(const Pack& key, const Staged* query, f32 sum) {
    constexpr int LEN = 16 / sizeof(T);
    if constexpr (same<Staged, T>) {
        return add_dot<T>(key, Pack::load<LEN>(query), sum);
    } else {
        const Pack halves[2] = {Pack::load<4>(query), Pack::load<4>(query + 4)};
        UNROLL for (int i = 0; i < LEN; i++) sum = fmaf(widen(key.get<T>(i)), halves[i / 4].get<f32>(i % 4), sum);
        return sum;
    }
}

// The queries are stored as QT, and the keys and values as T. S is the type that separate kernels would have given the
// result, which is stored as Out. Queries and keys have D elements, and values WIDTH. The last step of `Scores` gives a
// Score, from the dot product that it is given.
template <int N, class QT, class T, class S, class Out, int D, int WIDTH, int G, int TILE_KEYS, class Score,
          class Scores>
__global__ void __launch_bounds__(BLOCK) attention(const Words<N> words) {
    constexpr int SWEEPS = TILE_KEYS / SWEEP_KEYS;
    constexpr int LEN = 16 / sizeof(T);
    constexpr int KEY_PACKS = D / LEN;
    constexpr int KEY_STEPS = (KEY_PACKS + LANES_PER_KEY - 1) / LANES_PER_KEY;
    constexpr int VALUE_PACKS = WIDTH / LEN;
    constexpr int LANES_PER_VALUE = power_of_two_at_least(VALUE_PACKS < LANES_PER_KEY ? LANES_PER_KEY : VALUE_PACKS);
    constexpr int VALUE_SLICES = BLOCK / LANES_PER_VALUE;
    constexpr int VALUE_STEPS = TILE_KEYS / VALUE_SLICES;
    // The lanes of a warp first add up their slices' sums, which leaves this many sums for each column.
    constexpr int SHARES = LANES_PER_VALUE < LANES ? WARPS : VALUE_SLICES;
    // The rows whose scores the four lanes of a key add up together.
    constexpr int SCATTERED = G < LANES_PER_KEY ? G : LANES_PER_KEY;
    constexpr bool APPROXIMATE = is_narrow_float<S>;
    using Staged = If<same<QT, T> && PairDot<T>::EXISTS, T, f32>;

    alignas(16) __shared__ Staged queries[G][D];
    __shared__ f32 scores[G][TILE_KEYS];
    alignas(16) __shared__ f32 weights[TILE_KEYS][G];
    alignas(16) __shared__ f32 rescales[G];
    __shared__ f32 totals[G];
    alignas(16) __shared__ f32 shares[SHARES][G][WIDTH];

    const int rows = words.at[ROWS];
    const int first_row = blockIdx.y * G;
    const int head = blockIdx.x;
    const int outer_head = words.divisor(INNER_HEADS).divide(head);
    const int inner_head = head - outer_head * int(words.at[INNER_HEADS]);
    const auto head_offset = [&](int at) {
        return outer_head * i64(words.at[at + 1]) + inner_head * i64(words.at[at + 2]);
    };
    const T* const keys = words.template pointer<const T>(K) + head_offset(K);
    const T* const values = words.template pointer<const T>(V) + head_offset(V);
    const int first_key = blockIdx.z * int(words.at[KEYS_PER_SPLIT]);
    const int end_key = smaller<int>(first_key + words.at[KEYS_PER_SPLIT], words.at[KEYS]);

    // A row of this workgroup, as the program of the scores sees it. A row past the last repeats the last.
    const auto locate = [&](int g) {
        const int row = smaller(first_row + g, rows - 1);
        const int sharer = words.divisor(QUERIES).divide(row);
        return Row<Scores, i32, 1, N>{words, {outer_head, inner_head, sharer, row - sharer * int(words.at[QUERIES])}};
    };

    const int warp = threadIdx.x / LANES;
    const int warp_lane = threadIdx.x % LANES;
    const int key_in_sweep = threadIdx.x / LANES_PER_KEY;
    const int key_lane = threadIdx.x % LANES_PER_KEY;
    const int slice = threadIdx.x / LANES_PER_VALUE;
    const int value_pack = threadIdx.x % LANES_PER_VALUE;
    const bool has_value_pack = value_pack < VALUE_PACKS;

    f32 maximum = LOWEST_FINITE;
    f32 total = 0;
    f32 sums[G][LEN] = {};
    for (int tile = first_key; tile < end_key; tile += TILE_KEYS) {
        // All the tile's loads are issued first. A key past the end repeats the last, and its values are zero.
        const auto own_key = [&](int sweep) { return smaller(tile + sweep * SWEEP_KEYS + key_in_sweep, end_key - 1); };
        Pack key_packs[SWEEPS][KEY_STEPS];
        UNROLL for (int sweep = 0; sweep < SWEEPS; sweep++) {
            const T* const key = keys + own_key(sweep) * i64(words.at[K + 3]) + key_lane * LEN;
            UNROLL for (int step = 0; step < KEY_STEPS; step++) {
                const int first = step * LANES_PER_KEY;
                if (first + key_lane < KEY_PACKS) key_packs[sweep][step] = Pack::load<LEN>(key + first * LEN);
            }
        }
        Pack value_packs[VALUE_STEPS];
        const auto load_values = [&](bool is_whole_tile) {
            // A thread with no pack of its own repeats the last, and its sums are not used.
            const int column = smaller(value_pack, VALUE_PACKS - 1) * LEN;
            const T* value = values + (tile + slice) * i64(words.at[V + 3]) + column;
            UNROLL for (int step = 0; step < VALUE_STEPS; step++) {
                const bool exists = is_whole_tile || tile + slice + step * VALUE_SLICES < end_key;
                value_packs[step] = exists ? Pack::load<LEN>(value) : Pack{};
                value += VALUE_SLICES * i64(words.at[V + 3]);
            }
        };
        if (tile + TILE_KEYS <= end_key) {
            load_values(true);
        } else {
            load_values(false);
        }

        if (tile == first_key) {
            if (warp < G) {
                const auto row = locate(warp);
                const i64 offset = row.outer[2] * i64(words.at[Q + 3]) + row.outer[3] * i64(words.at[Q + 4]);
                const QT* const query = words.template pointer<const QT>(Q) + head_offset(Q) + offset;
                UNROLL for (int first = 0; first < D; first += LANES) {
                    const int column = first + warp_lane;
                    if (column < D) queries[warp][column] = convert<Staged>(query[column]);
                }
            }
            __syncthreads();
        }

        // 1. The scores.
        UNROLL for (int first = 0; first < G; first += SCATTERED) {
            f32 dots[SWEEPS][SCATTERED] = {};
            UNROLL for (int step = 0; step < KEY_STEPS; step++) {
                const int pack = step * LANES_PER_KEY + key_lane;
                if (pack >= KEY_PACKS) break;
                UNROLL for (int g = 0; g < SCATTERED; g++) {
                    UNROLL for (int sweep = 0; sweep < SWEEPS; sweep++) {
                        const Staged* const query = &queries[first + g][pack * LEN];
                        dots[sweep][g] = add_query_dot<T>(key_packs[sweep][step], query, dots[sweep][g]);
                    }
                }
            }
            const int g = first + key_lane % SCATTERED;
            auto row = locate(g);
            UNROLL for (int sweep = 0; sweep < SWEEPS; sweep++) {
                row.given[0] = sum_and_scatter(dots[sweep], LANES_PER_KEY);
                const f32 score = widen(row.template result<Scores::STEPS - 1, Score>(own_key(sweep), 0));
                const int key_in_tile = sweep * SWEEP_KEYS + key_in_sweep;
                if (key_lane < SCATTERED) scores[g][key_in_tile] = tile + key_in_tile < end_key ? score : lowest<f32>();
            }
        }
        __syncthreads();

        // 2. The weights. Each lane keeps the total of its own.
        if (warp < G) {
            f32 own[TILE_KEYS / LANES];
            f32 highest_own = maximum;
            UNROLL for (int i = 0; i < TILE_KEYS / LANES; i++) {
                own[i] = scores[warp][warp_lane + i * LANES];
                highest_own = fmaxf(highest_own, own[i]);
            }
            const f32 new_maximum = group_reduce(highest_own, LANES, [](f32 a, f32 b) { return fmaxf(a, b); });
            const f32 rescale = exponential<APPROXIMATE>(maximum - new_maximum);
            maximum = new_maximum;
            total *= rescale;
            UNROLL for (int i = 0; i < TILE_KEYS / LANES; i++) {
                const f32 weight = exponential<APPROXIMATE>(own[i] - maximum) * words.float_at(WEIGHT_SCALE);
                weights[warp_lane + i * LANES][warp] = weight;
                total += weight;
            }
            if (warp_lane == 0) rescales[warp] = rescale;
        }
        __syncthreads();

        // 3. The weighted values.
        if (tile != first_key) {
            UNROLL for (int i = 0; i < G * LEN; i++) sums[i / LEN][i % LEN] *= rescales[i / LEN];
        }
        UNROLL for (int step = 0; step < VALUE_STEPS; step++) {
            UNROLL for (int g = 0; g < G; g++) {
                const f32 weight = weights[slice + step * VALUE_SLICES][g];
                UNROLL for (int i = 0; i < LEN; i++) {
                    sums[g][i] = fmaf(weight, widen(value_packs[step].template get<T>(i)), sums[g][i]);
                }
            }
        }
    }

    // The slices' sums are added up: by shuffles within a warp, and then through LDS (shared memory).
    const int share = LANES_PER_VALUE < LANES ? warp : slice;
    UNROLL for (int g = 0; g < G; g++) {
        UNROLL for (int mask = LANES_PER_VALUE; mask < LANES; mask *= 2) {
            UNROLL for (int i = 0; i < LEN; i++) sums[g][i] += exchange(sums[g][i], mask);
        }
    }
    if (has_value_pack && warp_lane < LANES_PER_VALUE) {
        UNROLL for (int i = 0; i < G * LEN; i++) {
            shares[share][i / LEN][value_pack * LEN + i % LEN] = sums[i / LEN][i % LEN];
        }
    }

    const u32 splits = gridDim.z;
    const u64 first_out_row = u64(head) * rows + first_row;
    f32* const workspace = words.template pointer<f32>(WORKSPACE);
    if (warp < G) {
        total = group_reduce(total, LANES, Plus{});
        if (warp_lane == 0) totals[warp] = total;
        if (warp_lane == 0 && splits > 1 && first_row + warp < rows) {
            f32* const header = workspace + partial_offset(first_out_row + warp, splits, blockIdx.z, WIDTH);
            *reinterpret_cast<float2*>(header) = make_float2(maximum, total);
        }
    }
    __syncthreads();

    for (int index = threadIdx.x; index < G * WIDTH && first_row + index / WIDTH < rows; index += BLOCK) {
        const int g = index / WIDTH;
        const int column = index % WIDTH;
        f32 sum = 0;
        UNROLL for (int other = 0; other < SHARES; other++) sum += shares[other][g][column];
        if (splits > 1) {
            f32* const header = workspace + partial_offset(first_out_row + g, splits, blockIdx.z, WIDTH);
            reinterpret_cast<f32*>(reinterpret_cast<PartialHeader*>(header) + 1)[column] = sum;
        } else {
            Out* const out_row = words.template pointer<Out>(OUT) + (first_out_row + g) * WIDTH;
            out_row[column] = convert<Out>(convert<S>(sum / totals[g]));
        }
    }
}

// Finishes the rows from their splits. Its words are the workspace, the output, the width of a row and the splits.
//
// Thread layout: blockIdx.x is the row, and blockIdx.y picks 128 of its columns, four for each lane. Lane s of every
// warp works out the factor of split s, and each warp adds up every eighth split.
template <int N, class S, class Out> __global__ void __launch_bounds__(BLOCK) merge_splits(const Words<N> words) {
    constexpr int STEPS = MAX_SPLITS / WARPS;
    __shared__ f32 factors[MAX_SPLITS];
    alignas(16) __shared__ f32 shares[WARPS][4 * LANES];
    const f32* const workspace = words.template pointer<const f32>(1);
    const u32 width = words.at[3];
    const u32 splits = words.at[4];
    const u32 warp = threadIdx.x / LANES;
    const u32 lane = threadIdx.x % LANES;
    const u32 first_column = blockIdx.y * 4 * LANES;
    const auto header = [&](u32 split) {
        return reinterpret_cast<const PartialHeader*>(workspace + partial_offset(blockIdx.x, splits, split, width));
    };

    Pack partials[STEPS] = {};
    UNROLL for (int step = 0; step < STEPS; step++) {
        const u32 split = warp + step * WARPS;
        const u32 column = first_column + 4 * lane;
        if (split < splits && column < width) {
            partials[step] = Pack::load<4>(reinterpret_cast<const f32*>(header(split) + 1) + column);
        }
    }

    if (warp == 0) {
        float2 own = make_float2(LOWEST_FINITE, 0);
        if (lane < splits) own = *reinterpret_cast<const float2*>(header(lane));
        const f32 maximum = group_reduce(own.x, LANES, [](f32 a, f32 b) { return fmaxf(a, b); });
        const f32 rescale = exponential<is_narrow_float<S>>(own.x - maximum);
        factors[lane] = rescale / group_reduce(own.y * rescale, LANES, Plus{});
    }
    __syncthreads();

    UNROLL for (int i = 0; i < 4; i++) {
        f32 sum = 0;
        UNROLL for (int step = 0; step < STEPS; step++) {
            sum = fmaf(factors[warp + step * WARPS], partials[step].get<f32>(i), sum);
        }
        shares[warp][4 * lane + i] = sum;
    }
    __syncthreads();

    const u32 column = first_column + threadIdx.x;
    if (threadIdx.x < 4 * LANES && column < width) {
        f32 sum = 0;
        UNROLL for (int other = 0; other < WARPS; other++) sum += shares[other][threadIdx.x];
        words.template pointer<Out>(2)[u64(blockIdx.x) * width + column] = convert<Out>(convert<S>(sum));
    }
}
