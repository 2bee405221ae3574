// Flash attention: softmax(masks(scale · q·kᵀ))·v, whose scores never leave the registers. plan.rs plans the launch.
//
// A workgroup takes a block of one head's queries, and each of its waves has some of them to itself. It goes through
// the keys a block at a time:
//
//   1. scores[key][query] = k·qᵀ, with the queries as the columns of the tiles (tile.h)
//   2. The scores become weights, as powers of two relative to a reference that follows each query's highest score.
//   3. sums[value's column][query] += vᵀ·weights
//
// A lane thus has one or two queries in each tile, and the weights are already where the second product needs them. The
// values arrive in LDS during step 1, and the next keys during steps 2 and 3.
//
// Wide values are cut into slices, each of which has its own workgroups, so that the sums fit in the registers.
#include "extras.h"
#include "masks.h"
#include "panel.h"

// Where a wave keeps its queries. With InCache it reads them from global memory again for each block of keys.
enum QueryPlace { InRegisters, InLds, InCache };

// A reference moves only once a score is this far above it, which is rare, so that the sums seldom need rescaling.
// `SLACK` in plan.rs is the same.
constexpr f32 SLACK = 8;

// How the work is cut up. M is a family of tile.h. Zeros pad the queries and keys to KEY_WIDTH, and the values to a
// multiple of SLICE_WIDTH. Both are multiples of 16.
template <class M, int KEY_WIDTH, int SLICE_WIDTH, int WAVES, int QueryTiles, int KeyTiles,
          QueryPlace PLACE, int LDS_BYTES, int Occupancy>
struct Blocking {
    using Cores = M;
    using T = typename M::Element;
    static constexpr int THREADS = WAVES * M::LANES;
    // As in tiling.h.
    static constexpr int OCCUPANCY = Occupancy;
    static constexpr int QUERY_TILES = QueryTiles;
    static constexpr int KEY_TILES = KeyTiles;
    static constexpr int VALUE_TILES = SLICE_WIDTH / TILE;
    static constexpr int QUERIES = WAVES * QUERY_TILES * TILE;
    static constexpr int KEYS = KEY_TILES * TILE;
    static constexpr int KEY_BYTES = KEY_WIDTH * sizeof(T);
    static constexpr int SLICE_BYTES = SLICE_WIDTH * sizeof(T);

    using KeyCopy = PanelCopy<KEYS, KEY_BYTES, THREADS>;
    using ValueCopy =
        If<M::LOADS_TRANSPOSED, PanelCopy<KEYS, SLICE_BYTES, THREADS>, TransposingCopy<T, KEYS, SLICE_BYTES, THREADS>>;
    using QueryCopy = PanelCopy<QUERIES, KEY_BYTES, THREADS>;
    static_assert(KeyCopy::BYTES + ValueCopy::BYTES + (PLACE == InLds) * QueryCopy::BYTES <= LDS_BYTES);
    using Scores = typename M::Sums[KEY_TILES][QUERY_TILES];
    using Sums = typename M::Sums[VALUE_TILES][QUERY_TILES];

    static INLINE u8* key_panel() { return workgroup_memory(); }
    static INLINE u8* value_panel() { return key_panel() + KeyCopy::BYTES; }
    static INLINE u8* query_panel() { return value_panel() + ValueCopy::BYTES; }

    static INLINE u32 wave_query() { return threadIdx.x / M::LANES * QUERY_TILES * TILE; }
    // Which of the block's queries is this lane's column c of a tile.
    static INLINE u32 own_query(int tile, int c) { return wave_query() + tile * TILE + M::column(c); }

    // A wave's queries, as right factors. One past the last of the `count` repeats the last.
    struct Queries {
        static constexpr int STEPS = KEY_WIDTH / M::DEPTH;
        const u8* rows[QUERY_TILES][M::COLUMNS];
        typename M::Right held[PLACE == InRegisters ? STEPS : 1][QUERY_TILES];

        INLINE Queries(const u8* first, u32 stride, u32 count) {
            UNROLL for (int i = 0; i < QUERY_TILES * M::COLUMNS; i++) {
                const u32 query = own_query(i / M::COLUMNS, i % M::COLUMNS);
                rows[i / M::COLUMNS][i % M::COLUMNS] = first + smaller(query, count - 1) * stride;
            }
            if constexpr (PLACE == InLds) {
                QueryCopy copy;
                copy.begin_matrix(query_panel(), first, stride, count);
                // A direct transfer is waited for together with the first keys.
                if (!M::LOADS_TRANSPOSED) copy.finish(query_panel());
            } else if constexpr (PLACE == InRegisters) {
                UNROLL for (int i = 0; i < STEPS * QUERY_TILES; i++)
                    held[i / QUERY_TILES][i % QUERY_TILES] = gather(i / QUERY_TILES, i % QUERY_TILES);
            }
        }

        INLINE typename M::Right gather(int step, int tile) const {
            const u8* at_step[M::COLUMNS];
            UNROLL for (int c = 0; c < M::COLUMNS; c++) at_step[c] = rows[tile][c] + step * M::DEPTH_BYTES;
            return M::gather_right(at_step);
        }

        INLINE typename M::Right factor(int step, int tile) const {
            constexpr int PITCH = QueryCopy::PITCH;
            if constexpr (PLACE == InRegisters) return held[step][tile];
            else if constexpr (PLACE == InCache) return gather(step, tile);
            else
                return M::load_right(query_panel() + (wave_query() + tile * TILE) * PITCH + step * M::DEPTH_BYTES,
                                     PITCH);
        }
    };

    static INLINE void add_dots(const Queries& queries, Scores& scores) {
        const auto add_step = [&](int step) {
            typename M::Right right[QUERY_TILES];
            UNROLL for (int q = 0; q < QUERY_TILES; q++) right[q] = queries.factor(step, q);
            UNROLL for (int k = 0; k < KEY_TILES; k++) {
                const u8* const rows = key_panel() + k * TILE * KeyCopy::PITCH + step * M::DEPTH_BYTES;
                const typename M::Left left = M::load_left(rows, KeyCopy::PITCH);
                UNROLL for (int q = 0; q < QUERY_TILES; q++) M::multiply(scores[k][q], left, right[q]);
            }
            settle_all(scores);
        };
        // A long step needs no unrolling, and the compiler would load more at once than the registers hold.
        if constexpr (PLACE == InCache || M::DEPTH < TILE) {
            _Pragma("unroll 2") for (int step = 0; step < Queries::STEPS; step++) add_step(step);
        } else {
            UNROLL for (int step = 0; step < Queries::STEPS; step++) add_step(step);
        }
    }

    static INLINE void add_weighted_values(const Scores& weights, Sums& sums) {
        constexpr int PITCH = ValueCopy::PITCH;
        UNROLL for (int key = 0; key < KEYS; key += M::DEPTH) {
            typename M::Right right[QUERY_TILES];
            UNROLL for (int q = 0; q < QUERY_TILES; q++)
                right[q] = M::as_right(weights[key / TILE][q], key % TILE / M::DEPTH);
            UNROLL for (int v = 0; v < VALUE_TILES; v++) {
                typename M::Left left;
                if constexpr (M::LOADS_TRANSPOSED)
                    left = M::load_left_transposed(value_panel() + key * PITCH + v * TILE * sizeof(T), PITCH);
                else left = M::load_left(value_panel() + v * TILE * PITCH + key * sizeof(T), PITCH);
                UNROLL for (int q = 0; q < QUERY_TILES; q++) M::multiply(sums[v][q], left, right[q]);
            }
            settle_all(sums);
        }
    }

    // Replaces each score by `change(score, query, key)`. Both count from the start of the block.
    template <class Change> static INLINE void change_scores(Scores& scores, Change change) {
        UNROLL for (int k = 0; k < KEY_TILES; k++) {
            const u32 first_key = computed_here(M::row(0));
            UNROLL for (int q = 0; q < QUERY_TILES; q++) {
                UNROLL for (int i = 0; i < M::COLUMNS * M::ROWS; i++) {
                    scores[k][q][i] = change(scores[k][q][i], own_query(q, i / M::ROWS),
                                             first_key + k * TILE + M::row_offset(i % M::ROWS));
                }
                settle(scores[k][q]);
            }
        }
    }
};

// The softmax so far, for each of a lane's queries.
template <class B> struct Softmax {
    using M = typename B::Cores;

    // The score whose weight is 1.
    f32 references[B::QUERY_TILES][M::COLUMNS];
    // The total of this lane's own weights.
    f32 totals[B::QUERY_TILES][M::COLUMNS];
    typename B::Sums sums;

    template <class Visit> static INLINE void for_each_query(Visit visit) {
        UNROLL for (int q = 0; q < B::QUERY_TILES; q++) {
            UNROLL for (int c = 0; c < M::COLUMNS; c++) visit(q, c, c * M::ROWS);
        }
    }

    INLINE Softmax() : totals{}, sums{} {
        for_each_query([&](int q, int c, int) { references[q][c] = LOWEST_FINITE; });
    }

    // Turns a block's scores into weights.
    INLINE void weigh(typename B::Scores& scores, f32 headroom) {
        for_each_query([&](int q, int c, int first) {
            f32 highest_score = scores[0][q][first];
            UNROLL for (int i = 1; i < B::KEY_TILES * M::ROWS; i++)
                highest_score = fmaxf(highest_score, scores[i / M::ROWS][q][first + i % M::ROWS]);
            const f32 wanted = M::across_column(highest_score, [](f32 a, f32 b) { return fmaxf(a, b); }) + headroom;

            if (wanted - references[q][c] > SLACK) {
                const f32 factor = fast_exp2(references[q][c] - wanted);
                references[q][c] = wanted;
                totals[q][c] *= factor;
                UNROLL for (int i = 0; i < B::VALUE_TILES * M::ROWS; i++)
                    sums[i / M::ROWS][q][first + i % M::ROWS] *= factor;
            }
            UNROLL for (int i = 0; i < B::KEY_TILES * M::ROWS; i++) {
                const f32 weight = fast_exp2(scores[i / M::ROWS][q][first + i % M::ROWS] - references[q][c]);
                scores[i / M::ROWS][q][first + i % M::ROWS] = weight;
                totals[q][c] += weight;
            }
        });
    }

    // Stores the first `width` columns of the first `queries` results.
    template <bool IS_PACKED, class Out>
    INLINE void store(const Plan& plan, Out* first_row, u32 queries, u32 width) const {
        constexpr int V = !IS_PACKED ? 1 : M::ADJACENT * sizeof(Out) > 16 ? 16 / sizeof(Out) : M::ADJACENT;
        for_each_query([&](int q, int c, int first) {
            const f32 total = M::across_column(totals[q][c], Plus());
            const f32 inverse = 1 / total;
            const u32 query = computed_here(B::own_query(q, c));
            if (query >= queries) return;
            const u32 first_column = computed_here(M::row(0));
            const i64 column_stride = IS_PACKED ? 1 : plan.out_column_stride;
            Out* const start = first_row + query * plan.out.row + first_column * column_stride;
            UNROLL for (int i = 0; i < B::VALUE_TILES * M::ROWS; i += V) {
                Pack pack{};
                UNROLL for (int v = 0; v < V; v++) {
                    const f32 sum = sums[i / M::ROWS][q][first + i % M::ROWS + v];
                    pack.set(v, convert<Out>(total == 0 ? plan.nothing_seen : sum * inverse));
                }
                const u32 offset = i / M::ROWS * TILE + M::row_offset(i % M::ROWS);
                if (first_column + offset < width) pack.store<V>(start + offset * column_stride);
            }
        });
    }
};

// A stretch of the queries or of the keys.
struct Sequence {
    u32 first;
    i32 len;

    // Sequence number `index`, from a list of starts. Without a list it is all of them. A bad one is reported, and
    // empty.
    static INLINE Sequence find(const u32* starts, u32 index, u32 all, const Report& report) {
        if (!starts) return {0, i32(all)};
        const u32 first = starts[index];
        const u32 end = starts[index + 1];
        if (first <= end && end <= all) return {first, i32(end - first)};
        report.raise();
        return {0, 0};
    }

    // The same for keys in pages, of which a sequence has `room`. Its keys count from its own first page.
    static INLINE Sequence find_paged(const u32* starts, u32 index, u32 room, const Report& report) {
        const u32 first = starts[index];
        const u32 end = starts[index + 1];
        if (first <= end && end - first <= room) return {0, i32(end - first)};
        report.raise();
        return {0, 0};
    }
};

// B is a `Blocking`, and E an `Extras`. If the output IS_PACKED, its rows are aligned packs. `table` is from
// `survey_masks`, or is null.
//
// Thread layout: the grid's x and z axes go over the jobs, and y over the blocks of queries, from the last. So the
// workgroups that run together share a few heads' keys, and under a causal mask the longest start first.
template <class B, class Out, bool IS_PACKED, bool IS_CAPPED, class FirstMask, class SecondMask, class E>
__global__ void __launch_bounds__(B::THREADS, B::OCCUPANCY)
    flash_attention(const Plan plan, const typename B::T* q, const typename B::T* k, const typename B::T* v, Out* out,
                    const void* first_mask, const void* second_mask, const u32* table, const u32* query_starts,
                    const u32* key_starts, const f32* slopes, const u32* pages, const KeyRange* spans,
                    const Report report) {
    using T = typename B::T;
    constexpr int SLICE_WIDTH = B::VALUE_TILES * TILE;
    const auto bytes = [](const T* elements) { return reinterpret_cast<const u8*>(elements); };

    const u32 job = blockIdx.z * gridDim.x + blockIdx.x;
    if (job >= plan.jobs) return;
    const u32 outer = plan.heads.divide(job);
    i32 head[3];
    plan.locate_head(job - outer * u32(plan.heads.value), head);
    const u32 first_column = outer % plan.slices * SLICE_WIDTH;
    const u32 sequence = outer / plan.slices;
    const E extras(plan.extras, slopes, pages, spans, head[1] * plan.head_lengths[1].value + head[2], sequence);
    const Sequence queries = Sequence::find(query_starts, sequence, plan.queries, report);
    const u32 paged_room = plan.extras.pages_per_sequence * plan.extras.page_len;
    const Sequence keys = E::IS_PAGED ? Sequence::find_paged(key_starts, sequence, paged_room, report)
                                      : Sequence::find(key_starts, sequence, plan.keys, report);
    q += plan.q.offset(head) + queries.first * plan.q.row;
    k += plan.k.offset(head) + keys.first * plan.k.row;
    v += plan.v.offset(head) + keys.first * plan.v.row + first_column;
    out += plan.out.offset(head) + queries.first * plan.out.row + first_column * plan.out_column_stride;

    for (i32 query_block = div_ceil(queries.len, B::QUERIES) - 1 - i32(blockIdx.y); query_block >= 0;
         query_block -= gridDim.y) {
        const i32 first_query = query_block * B::QUERIES;
        const i32 query_count = smaller(queries.len - first_query, B::QUERIES);
        // The last query is at the last key's position. These are the keys that the block's first query sees.
        const i32 position = first_query + keys.len - queries.len;
        const i32 first_seen = position - plan.before;
        const i32 last_seen = position + plan.after;
        const KeyRange window = {first_seen, smaller(last_seen + query_count, keys.len)};
        const KeyRange seen = extras.with_spans(window, {position, position + query_count}, keys.len);
        const i32 end_key = seen.end;

        const u32* const kinds = table + plan.table.offset(head) + query_block * plan.table.row;
        const auto kind_at = [&](i32 key) {
            return same<FirstMask, NoMask> ? UNTOUCHED : table ? kinds[u32(key) / B::KEYS] : MIXED;
        };
        const auto skip_hidden = [&](i32 key) {
            while (key < end_key && kind_at(key) == HIDDEN) key += B::KEYS;
            return key;
        };
        typename B::KeyCopy key_copy;
        const auto begin_keys = [&](i32 key) {
            if (key >= end_key) return;
            const T* const first = k + extras.row_of(key, report) * plan.k.row;
            key_copy.begin_matrix(B::key_panel(), bytes(first), plan.k.row * sizeof(T), keys.len - key);
        };

        const typename B::Queries own_queries(bytes(q + first_query * plan.q.row), plan.q.row * sizeof(T), query_count);
        Softmax<B> softmax;
        i32 key = skip_hidden(larger(seen.first, 0) / B::KEYS * B::KEYS);
        begin_keys(key);
        while (key < end_key) {
            key_copy.finish(B::key_panel());
            __syncthreads();
            typename B::ValueCopy value_copy;
            const T* const first_value = v + extras.row_of(key, report) * plan.v.row;
            value_copy.begin_matrix(B::value_panel(), bytes(first_value), plan.v.row * sizeof(T), keys.len - key);
            const bool is_mixed = kind_at(key) == MIXED;
            const i32 next_key = skip_hidden(key + B::KEYS);

            typename B::Scores scores = {};
            B::add_dots(own_queries, scores);
            value_copy.finish(B::value_panel());
            __syncthreads();
            begin_keys(next_key);

            B::change_scores(scores, [&](f32 dot, u32, u32) {
                return IS_CAPPED ? plan.cap * tanhf(plan.scale * dot) : plan.scale * dot;
            });
            if constexpr (E::HAS_SLOPES) {
                B::change_scores(scores, [&](f32 score, i32 query_in_block, i32 key_in_block) {
                    return score - extras.slope * fabsf(f32(position + query_in_block - key - key_in_block));
                });
            }
            if (is_mixed) {
                const HeadMask<FirstMask> first(first_mask, plan.masks[0], head);
                const HeadMask<SecondMask> second(second_mask, plan.masks[1], head);
                B::change_scores(scores, [&](f32 score, u32 query_in_block, u32 key_in_block) {
                    const u32 own_query = first_query + smaller<u32>(query_in_block, query_count - 1);
                    const u32 own_key = smaller<u32>(key + key_in_block, keys.len - 1);
                    return second.apply(first.apply(score, own_query, own_key), own_query, own_key);
                });
            }
            const i32 last_key = key + B::KEYS - 1;
            if (key < first_seen + query_count - 1 || last_key > last_seen || last_key >= keys.len) {
                B::change_scores(scores, [&](f32 score, i32 query_in_block, i32 key_in_block) {
                    const bool is_seen = key_in_block >= first_seen + query_in_block - key &&
                                         key_in_block <= smaller(last_seen + query_in_block, keys.len - 1) - key;
                    const i32 own_key = key + key_in_block;
                    const bool is_in_span =
                        own_key < keys.len && extras.share_a_span(position + query_in_block, own_key);
                    return is_seen || is_in_span ? score : lowest<f32>();
                });
            }

            softmax.weigh(scores, plan.headroom);
            B::add_weighted_values(scores, softmax.sums);
            key = next_key;
        }
        // If no block was seen, the queries may still be on their way to where the next ones go.
        Transfer::wait();
        softmax.template store<IS_PACKED>(plan, out + first_query * plan.out.row, query_count,
                                          plan.value_width - first_column);
    }
}
