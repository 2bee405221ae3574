// Kernels that reduce a tensor along any of its axes, with a reducer R from reducers.h. plan.rs chooses the kernel and
// its thread layout.
//
// Each thread adds some elements to a state of its own, and the threads that share an output then merge their states.
// `reduce_rows` is for an input that is densest (has its smallest stride) along a reduced axis, and `reduce_columns`
// for one that is densest along a kept axis, which the output has too. Either way, neighbouring threads read
// neighbouring memory.
//
// A long reduction is cut into splits, one for each blockIdx.y. Each split leaves a partial state for each output, and
// `reduce_partials` merges those. There are no atomics and no step depends on timing, so results repeat exactly.
#include "pack.h"
#include "reducers.h"
#include "walk.h"

// The operands of the walk over the kept axes.
enum { IN, OUT };

struct Plan {
    // The axes that the output has too. For `reduce_columns`, a step is a pack of columns. A Walk turns a flat index
    // into an offset in each tensor, or operand.
    Walk<2> kept;
    // The axes that are reduced, in the input. For `reduce_rows`, a step is a pack.
    Walk<1> reduced;
    // The elements that make up each output.
    i64 length;
    // The steps of `reduced` in each split but the last. For `reduce_partials`, the number of splits.
    i64 split_len;
    // From the output of one column of a pack to that of the next.
    i64 out_stride;
    // 1 << neighbours_shift consecutive threads lie along the input's densest axis.
    u32 neighbours_shift;
    // Whether each row is dense: one run of adjacent elements, which may then have any alignment and length.
    u32 dense_rows;
};

// A state is a running result, such as a sum, or a maximum with its index. `R::identity` is the state of no elements,
// `R::add` takes in an element and its index, `R::merge` joins two states, and `R::finish` turns one into the result.
template <class R> using StateOf = typename R::State;

// Stores the result for output number `output` at `out`. If there are several splits, it stores this split's state
// instead, in `partials`, which has a row of `outputs` states for each split. I is the type of indices and offsets: i32
// where they all fit, or else i64.
template <class R, class I, class Out>
INLINE void store_result(const Plan& plan, StateOf<R> state, Out* out, StateOf<R>* partials, I output, I outputs) {
    if (gridDim.y == 1) *out = convert<Out>(R::finish(state, plan.length));
    else partials[i64(blockIdx.y) * outputs + output] = state;
}

// Thread layout: a group of consecutive threads shares each row, and a workgroup takes a tile of as many rows as it has
// groups. Lane l of a group reads the packs l, l + group_size, and so on, U at a time.
//
// A dense row need not be aligned. The elements before its first aligned pack and after its last are read singly:
//
//   | head | pack 0 | pack 1 | … | pack n − 1 | tail |
template <class R, class I, int V, class In, class Out>
__global__ void __launch_bounds__(BLOCK) reduce_rows(const Plan plan, const In* in, Out* out, StateOf<R>* partials) {
    using C = typename R::Value;
    // The loads that a thread has in flight, a tuning choice: four packs, or eight single elements.
    constexpr int U = V > 1 ? 4 : 8;
    const int group_size = 1 << plan.neighbours_shift;
    const int lane = threadIdx.x & (group_size - 1);
    const I rows = plan.kept.count;
    const I length = plan.length;

    // The bound is `rows` over the rows in a tile, rounded up, with a shift for the division. A workgroup takes every
    // gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(I, tile, (rows + (BLOCK >> plan.neighbours_shift) - 1) >> (BLOCK_SHIFT - plan.neighbours_shift)) {
        const I row = tile * (BLOCK >> plan.neighbours_shift) + (threadIdx.x >> plan.neighbours_shift);
        StateOf<R> state = R::identity();
        I offsets[2] = {};
        if (row < rows) {
            plan.kept.locate(row, offsets);
            const In* x = in + offsets[IN];
            // `-u64(x) % 16` is the number of bytes from x to the next multiple of 16.
            const I head = plan.dense_rows ? smaller<I>(length, -u64(x) % 16 / sizeof(In)) : 0;
            const I packs = (length - head) / V;

            // The first split takes the head.
            if (V > 1 && blockIdx.y == 0) {
                for (I i = lane; i < head; i += group_size) R::add(state, convert<C>(x[i]), i);
            }

            const I split_begin = blockIdx.y * I(plan.split_len);
            const I split_end = split_begin + smaller<I>(packs - split_begin, plan.split_len);
            for (I first = split_begin + lane; first < split_end; first += U * group_size) {
                // A Pack is up to 16 bytes of adjacent elements, which one instruction moves.
                Pack loaded[U];
                UNROLL for (int u = 0; u < U; u++) {
                    if (first + u * group_size < split_end) {
                        loaded[u] = Pack::load<V>(x + head + plan.reduced.offset(first + u * group_size));
                    }
                }
                // The index of each pack's first element is stepped, which saves a product for each pack.
                I index = head + first * V;
                UNROLL for (int u = 0; u < U; u++) {
                    if (first + u * group_size >= split_end) break;
                    if (u > 0) index += group_size * V;
                    UNROLL for (int v = 0; v < V; v++) {
                        R::add(state, convert<C>(loaded[u].template get<In>(v)), I(index + v));
                    }
                }
            }

            // The last split takes the tail.
            if (V > 1 && blockIdx.y == gridDim.y - 1) {
                for (I i = head + packs * V + lane; i < length; i += group_size) R::add(state, convert<C>(x[i]), i);
            }
        }

        state = group_reduce(state, group_size, [](StateOf<R> a, StateOf<R> b) { return R::merge(a, b); });
        if (row < rows && lane == 0) store_result<R>(plan, state, out + offsets[OUT], partials, row, rows);
    }
}

// Merges a table of `size` states in LDS, in rows of `width`, into its first row. Both numbers are powers of two.
// Each round folds the lower half of the table onto the upper half.
template <class R> INLINE void merge_rows(StateOf<R>* states, int size, int width) {
    for (int half = size / 2; half >= width; half /= 2) {
        __syncthreads();
        for (int i = threadIdx.x; i < half; i += BLOCK) states[i] = R::merge(states[i], states[i + half]);
    }
    __syncthreads();
}

// Thread layout: the workgroup is a rectangle of `width` × `height` threads, in row-major order, and takes a tile of
// `width` packs of V columns. Each thread goes down its pack, reading every `height`th row, U at a time, with a state
// for each column. The states of the threads that share a pack are then merged in LDS.
template <class R, class I, int V, class In, class Out>
__global__ void __launch_bounds__(BLOCK) reduce_columns(const Plan plan, const In* in, Out* out, StateOf<R>* partials) {
    constexpr int U = V > 1 ? 4 : 8;
    __shared__ StateOf<R> table[BLOCK * V];
    const int width = 1 << plan.neighbours_shift;
    const int height = BLOCK >> plan.neighbours_shift;
    const I packs = plan.kept.count;
    const I split_begin = blockIdx.y * I(plan.split_len);
    const I split_end = split_begin + smaller<I>(plan.length - split_begin, plan.split_len);

    FOR_EACH_TILE(I, tile, (packs + width - 1) >> plan.neighbours_shift) {
        const I pack = tile * width + (threadIdx.x & (width - 1));
        StateOf<R> states[V];
        UNROLL for (int v = 0; v < V; v++) states[v] = R::identity();
        if (pack < packs) {
            const In* x = in + plan.kept.offset(pack);
            for (I row = split_begin + (threadIdx.x >> plan.neighbours_shift); row < split_end; row += U * height) {
                Pack loaded[U];
                UNROLL for (int u = 0; u < U; u++) {
                    if (row + u * height < split_end) {
                        loaded[u] = Pack::load<V>(x + plan.reduced.offset(row + u * height));
                    }
                }
                UNROLL for (int u = 0; u < U; u++) {
                    if (row + u * height >= split_end) break;
                    UNROLL for (int v = 0; v < V; v++) {
                        const auto value = convert<typename R::Value>(loaded[u].template get<In>(v));
                        R::add(states[v], value, I(row + u * height));
                    }
                }
            }
        }

        UNROLL for (int v = 0; v < V; v++) table[threadIdx.x * V + v] = states[v];
        merge_rows<R>(table, BLOCK * V, width * V);

        // The first row of the table has the state of each column i of the tile.
        for (int i = threadIdx.x; i < width * V && tile * width + i / V < packs; i += BLOCK) {
            I offsets[2];
            plan.kept.locate(I(tile * width + i / V), offsets);
            store_result<R, I>(plan, table[i], out + (offsets[OUT] + i % V * I(plan.out_stride)), partials,
                               tile * width * V + i, packs * V);
        }
        __syncthreads();
    }
}

// Merges the partial states that the splits left, and writes the results.
//
// Thread layout: as in `reduce_columns`, with a column for each output and a row for each split. Each workgroup takes
// just one tile.
template <class R, class I, class Out>
__global__ void __launch_bounds__(BLOCK) reduce_partials(const Plan plan, const StateOf<R>* partials, Out* out) {
    constexpr int U = 8;
    __shared__ StateOf<R> table[BLOCK];
    const int width = 1 << plan.neighbours_shift;
    const int height = BLOCK >> plan.neighbours_shift;
    const int splits = plan.split_len;
    const I outputs = plan.kept.count;
    const I output = blockIdx.x * width + (threadIdx.x & (width - 1));

    StateOf<R> state = R::identity();
    for (int split = threadIdx.x >> plan.neighbours_shift; split < splits && output < outputs; split += U * height) {
        StateOf<R> loaded[U];
        UNROLL for (int u = 0; u < U; u++) {
            loaded[u] = R::identity();
            if (split + u * height < splits) loaded[u] = partials[i64(split + u * height) * outputs + output];
        }
        UNROLL for (int u = 0; u < U; u++) state = R::merge(state, loaded[u]);
    }

    table[threadIdx.x] = state;
    merge_rows<R>(table, BLOCK, width);
    if (threadIdx.x < width && output < outputs) {
        I offsets[2];
        plan.kept.locate(output, offsets);
        out[offsets[OUT]] = convert<Out>(R::finish(table[threadIdx.x], plan.length));
    }
}
