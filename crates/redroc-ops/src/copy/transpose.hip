// Copies matrices whose input is dense along one axis and whose output is dense along the other.
#include "pack.h"
#include "walk.h"

struct Plan {
    // To the corner of each tile, in the output and the input.
    Walk<2> batches;
    Divisor tiles_across, tiles_down;
    // The input has `rows` dense rows, `in_step` apart. The output has `columns`, `out_step` apart.
    i64 rows, columns, in_step, out_step, tiles;
};

template <class I> struct Tile {
    I row, column, at[2];

    INLINE Tile(const Plan& plan, I tile, int size) {
        const I rest = plan.tiles_across.divide(tile), batch = plan.tiles_down.divide(rest);
        column = (tile - rest * I(plan.tiles_across.value)) * size;
        row = (rest - batch * I(plan.tiles_down.value)) * size;
        plan.batches.locate(batch, at);
    }
};

// Each thread turns a square of V×V elements in its registers, and a block has 16×16 of those.
// 32 lanes cover 8×4 or 4×8 squares, so that loads and stores both use whole 64-byte runs.
template <class T, class I, int V>
__global__ void __launch_bounds__(BLOCK) transpose_packs(const Plan plan, T* out, const T* in) {
    // Eight neighbouring lanes go along one side of the tile, and the next eight are one square further on the other.
    const int along = threadIdx.x / 128 * 8 + threadIdx.x % 8;
    const int across = threadIdx.x / 8 % 16;
    // On an H200, 2-byte elements are faster with neighbours in a row, and 4-byte ones with neighbours in a column.
    const int square_column = sizeof(T) < 4 ? along : across;
    const int square_row = sizeof(T) < 4 ? across : along;
    FOR_EACH_TILE(I, index, plan.tiles) {
        const Tile<I> tile(plan, index, 16 * V);
        const I column = tile.column + square_column * V;
        const I row = tile.row + square_row * V;
        if (row >= I(plan.rows) || column >= I(plan.columns)) continue;
        Pack packs[V];
        // Pointers are stepped, since an index would cost a multiplication and a widening for each access.
        const T* from = in + (tile.at[1] + row * I(plan.in_step) + column);
        T* to = out + (tile.at[0] + column * I(plan.out_step) + row);
        UNROLL for (int r = 0; r < V; r++) {
            if (r > 0) from += plan.in_step;
            packs[r] = Pack::load<V>(from);
        }
        UNROLL for (int c = 0; c < V; c++) {
            if (c > 0) to += plan.out_step;
            Pack turned{};
            UNROLL for (int r = 0; r < V; r++) turned.set(r, packs[r].template get<T>(c));
            turned.store<V>(to);
        }
    }
}

// For any sizes and alignment, through shared memory.
template <class T, class I> __global__ void __launch_bounds__(BLOCK) transpose(const Plan plan, T* out, const T* in) {
    constexpr int SIZE = 64, STEP = BLOCK / SIZE;
    // The extra column spreads a column of the tile over the banks.
    __shared__ Bits<T> shared[SIZE][SIZE + 1];
    const int x = threadIdx.x % SIZE, y = threadIdx.x / SIZE;
    FOR_EACH_TILE(I, index, plan.tiles) {
        const Tile<I> tile(plan, index, SIZE);
        const int rows = smaller<I>(plan.rows - tile.row, SIZE), columns = smaller<I>(plan.columns - tile.column, SIZE);
        T own[SIZE / STEP] = {};
        UNROLL for (int i = 0; i < SIZE / STEP; i++) {
            const int r = y + i * STEP;
            if (r < rows && x < columns) own[i] = in[tile.at[1] + (tile.row + r) * I(plan.in_step) + tile.column + x];
        }
        UNROLL for (int i = 0; i < SIZE / STEP; i++) shared[y + i * STEP][x] = own[i];
        __syncthreads();
        UNROLL for (int i = 0; i < SIZE / STEP; i++) {
            const int c = y + i * STEP;
            if (c < columns && x < rows) {
                out[tile.at[0] + (tile.column + c) * I(plan.out_step) + tile.row + x] = shared[x][c];
            }
        }
        __syncthreads();
    }
}
