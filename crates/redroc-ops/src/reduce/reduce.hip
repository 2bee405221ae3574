// Reductions over any axes. A long one is split along y among blocks, which leave partial states for
// `reduce_partials`. No step depends on timing, so results repeat exactly.
#include "pack.h"
#include "reducers.h"
#include "walk.h"

struct Plan {
    // The input and the output, along the axes that stay.
    Walk<2> kept;
    Walk<1> reduced;
    // Elements per output, and steps of `reduced` per split.
    i64 length, chunk;
    // Between the outputs of one pack of columns.
    i64 out_step;
    // 1 << shift threads are neighbours along the input's densest axis.
    u32 shift;
    // Whether each row is one dense run, of any alignment and length.
    u32 ragged;
};

template <class R> using StateOf = typename R::State;

// Stores the result for one output, or this split's part of it.
template <class R, class I, class Out>
INLINE void deliver(const Plan& plan, StateOf<R> state, Out* out, StateOf<R>* partials, I output, I outputs) {
    if (gridDim.y == 1) *out = convert<Out>(R::finish(state, plan.length));
    else partials[i64(blockIdx.y) * outputs + output] = state;
}

// For an input that is densest along a reduced axis: a group of threads reads each row in packs of V.
template <class R, class I, int V, class In, class Out>
__global__ void __launch_bounds__(BLOCK) reduce_rows(const Plan plan, const In* in, Out* out, StateOf<R>* partials) {
    using C = typename R::Value;
    constexpr int U = V > 1 ? 4 : 8;
    const int group = 1 << plan.shift, lane = threadIdx.x & (group - 1);
    const I rows = plan.kept.count, length = plan.length;
    FOR_EACH_TILE(I, tile, (rows + (BLOCK >> plan.shift) - 1) >> (8 - plan.shift)) {
        const I row = tile * (BLOCK >> plan.shift) + (threadIdx.x >> plan.shift);
        StateOf<R> state = R::start();
        I at[2] = {};
        if (row < rows) {
            plan.kept.locate(row, at);
            const In* x = in + at[0];
            // The elements before the first aligned pack, and after the last, are read singly.
            const I head = plan.ragged ? smaller<I>(length, -u64(x) % 16 / sizeof(In)) : 0, packs = (length - head) / V;
            if (V > 1 && blockIdx.y == 0) {
                for (I i = lane; i < head; i += group) R::add(state, convert<C>(x[i]), i);
            }
            const I begin = blockIdx.y * I(plan.chunk), end = begin + smaller<I>(packs - begin, plan.chunk);
            for (I first = begin + lane; first < end; first += U * group) {
                Pack loaded[U];
                UNROLL for (int u = 0; u < U; u++) {
                    if (first + u * group < end) {
                        loaded[u] = Pack::load<V>(x + head + plan.reduced.offset(first + u * group));
                    }
                }
                // The index of each pack's first element is stepped, which saves a product for each pack.
                I index = head + first * V;
                UNROLL for (int u = 0; u < U; u++) {
                    if (first + u * group >= end) break;
                    if (u > 0) index += group * V;
                    UNROLL for (int v = 0; v < V; v++) {
                        R::add(state, convert<C>(loaded[u].template get<In>(v)), I(index + v));
                    }
                }
            }
            if (V > 1 && blockIdx.y == gridDim.y - 1) {
                for (I i = head + packs * V + lane; i < length; i += group) R::add(state, convert<C>(x[i]), i);
            }
        }
        state = group_reduce(state, group, [](StateOf<R> a, StateOf<R> b) { return R::merge(a, b); });
        if (row < rows && lane == 0) deliver<R>(plan, state, out + at[1], partials, row, rows);
    }
}

// Merges `size` states, in rows of `width`, into the first row. Both are powers of two.
template <class R> INLINE void merge_rows(StateOf<R>* states, int size, int width) {
    for (int half = size / 2; half >= width; half /= 2) {
        __syncthreads();
        for (int i = threadIdx.x; i < half; i += BLOCK) states[i] = R::merge(states[i], states[i + half]);
    }
    __syncthreads();
}

// For an input that is densest along a kept axis: each thread reads down a pack of V columns.
template <class R, class I, int V, class In, class Out>
__global__ void __launch_bounds__(BLOCK) reduce_columns(const Plan plan, const In* in, Out* out, StateOf<R>* partials) {
    constexpr int U = V > 1 ? 4 : 8;
    __shared__ StateOf<R> shared[BLOCK * V];
    const int across = 1 << plan.shift, down = BLOCK >> plan.shift;
    const I columns = plan.kept.count;
    const I begin = blockIdx.y * I(plan.chunk), end = begin + smaller<I>(plan.length - begin, plan.chunk);
    FOR_EACH_TILE(I, tile, (columns + across - 1) >> plan.shift) {
        const I column = tile * across + (threadIdx.x & (across - 1));
        StateOf<R> states[V];
        UNROLL for (int v = 0; v < V; v++) states[v] = R::start();
        if (column < columns) {
            const In* x = in + plan.kept.offset(column);
            for (I first = begin + (threadIdx.x >> plan.shift); first < end; first += U * down) {
                Pack loaded[U];
                UNROLL for (int u = 0; u < U; u++) {
                    if (first + u * down < end) loaded[u] = Pack::load<V>(x + plan.reduced.offset(first + u * down));
                }
                UNROLL for (int u = 0; u < U; u++) {
                    if (first + u * down >= end) break;
                    UNROLL for (int v = 0; v < V; v++) {
                        const auto value = convert<typename R::Value>(loaded[u].template get<In>(v));
                        R::add(states[v], value, I(first + u * down));
                    }
                }
            }
        }
        UNROLL for (int v = 0; v < V; v++) shared[threadIdx.x * V + v] = states[v];
        merge_rows<R>(shared, BLOCK * V, across * V);
        for (int i = threadIdx.x; i < across * V && tile * across + i / V < columns; i += BLOCK) {
            I at[2];
            plan.kept.locate(I(tile * across + i / V), at);
            deliver<R, I>(plan, shared[i], out + (at[1] + i % V * I(plan.out_step)), partials,
                          tile * across * V + i, columns * V);
        }
        __syncthreads();
    }
}

// Merges `chunk` rows of partial states, each with one state for every step of `kept`.
template <class R, class I, class Out>
__global__ void __launch_bounds__(BLOCK) reduce_partials(const Plan plan, const StateOf<R>* partials, Out* out) {
    constexpr int U = 8;
    __shared__ StateOf<R> shared[BLOCK];
    const int across = 1 << plan.shift, down = BLOCK >> plan.shift, splits = plan.chunk;
    const I outputs = plan.kept.count, output = blockIdx.x * across + (threadIdx.x & (across - 1));
    StateOf<R> state = R::start();
    for (int first = threadIdx.x >> plan.shift; first < splits && output < outputs; first += U * down) {
        StateOf<R> loaded[U];
        UNROLL for (int u = 0; u < U; u++) {
            loaded[u] = R::start();
            if (first + u * down < splits) loaded[u] = partials[i64(first + u * down) * outputs + output];
        }
        UNROLL for (int u = 0; u < U; u++) state = R::merge(state, loaded[u]);
    }
    shared[threadIdx.x] = state;
    merge_rows<R>(shared, BLOCK, across);
    if (threadIdx.x < across && output < outputs) {
        I at[2];
        plan.kept.locate(output, at);
        out[at[1]] = convert<Out>(R::finish(shared[threadIdx.x], plan.length));
    }
}
