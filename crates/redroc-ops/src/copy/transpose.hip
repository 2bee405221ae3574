// Kernels that copy a batch of matrices from row-major to column-major. transpose.rs plans the launch.
//
// A workgroup copies one square tile at a time. It reads the tile along rows and writes it along columns, so that both
// the loads and the stores cover runs of adjacent bytes. `transpose_packs` turns the data in registers, and needs sizes
// and addresses that allow vector accesses. `transpose` turns it in LDS (shared memory), and takes any sizes and
// addresses.
#include "pack.h"
#include "walk.h"

// The operands of the walk.
enum { OUT, IN };

struct Plan {
    // The first element of each matrix. A Walk turns a flat index into an offset in each tensor, or operand.
    Walk<2> matrices;
    // How many tiles cover a matrix's width and its height.
    Divisor tiles_across;
    Divisor tiles_down;
    i64 rows;
    i64 columns;
    // The leading dimensions. The input has a stride of 1 within a row, and the output within a column.
    i64 in_row_stride;
    i64 out_column_stride;
    // The number of tiles in all matrices.
    i64 tiles;
};

// Where a tile is. Tiles are numbered across a matrix, then down it, and then through the batch. I is the type of
// indices and offsets: i32 where they all fit, or else i64.
template <class I> struct Tile {
    // The tile's top left corner within its matrix.
    I row;
    I column;
    // The matrix's offset in the output and the input.
    I matrix[2];

    INLINE Tile(const Plan& plan, I number, int side) {
        // A band is a row of tiles. This one is counted through the whole batch.
        const I band = plan.tiles_across.divide(number);
        const I matrix_number = plan.tiles_down.divide(band);
        column = (number - band * I(plan.tiles_across.value)) * side;
        row = (band - matrix_number * I(plan.tiles_down.value)) * side;
        plan.matrices.locate(matrix_number, matrix);
    }
};

// Each thread loads a square of V×V elements as V packs, one for each row, and stores it as one pack for each column.
// The numbers of rows and columns are multiples of V.
//
// Thread layout: a tile is 16×16 squares. 32 lanes cover 8×4 or 4×8 squares, so that loads and stores both use whole
// 64-byte runs:
//
//              along →
//   across     0 …   7 | 128 … 135
//     ↓        8 …  15 | 136 … 143
//              ⋮
//            120 … 127 | 248 … 255
template <class T, class I, int V>
__global__ void __launch_bounds__(BLOCK) transpose_packs(const Plan plan, T* out, const T* in) {
    constexpr int SQUARES_PER_SIDE = 16;
    const int along = threadIdx.x / 128 * 8 + threadIdx.x % 8;
    const int across = threadIdx.x / 8 % SQUARES_PER_SIDE;
    // On an H200, 2-byte elements are faster with neighbours in a row, and 4-byte ones with neighbours in a column.
    const int square_column = sizeof(T) < 4 ? along : across;
    const int square_row = sizeof(T) < 4 ? across : along;

    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(I, number, plan.tiles) {
        const Tile<I> tile(plan, number, SQUARES_PER_SIDE * V);
        const I column = tile.column + square_column * V;
        const I row = tile.row + square_row * V;
        if (row >= I(plan.rows) || column >= I(plan.columns)) continue;

        // A Pack is up to 16 bytes of adjacent elements, which one instruction moves.
        Pack row_packs[V];
        // Pointers are stepped, since an index would cost a multiplication and a widening for each access.
        const T* from = in + (tile.matrix[IN] + row * I(plan.in_row_stride) + column);
        T* to = out + (tile.matrix[OUT] + column * I(plan.out_column_stride) + row);
        UNROLL for (int r = 0; r < V; r++) {
            if (r > 0) from += plan.in_row_stride;
            row_packs[r] = Pack::load<V>(from);
        }
        UNROLL for (int c = 0; c < V; c++) {
            if (c > 0) to += plan.out_column_stride;
            Pack column_pack{};
            UNROLL for (int r = 0; r < V; r++) column_pack.set(r, row_packs[r].template get<T>(c));
            column_pack.store<V>(to);
        }
    }
}

// Copies a tile of 64×64 elements into LDS by rows, and out of it by columns. T is an integer type.
//
// Thread layout: the workgroup is 64 threads wide and 4 high, and passes over the tile 16 times. While reading, x is
// the column and y the row. While writing, they change places.
template <class T, class I> __global__ void __launch_bounds__(BLOCK) transpose(const Plan plan, T* out, const T* in) {
    constexpr int SIDE = 64;
    constexpr int HEIGHT = BLOCK / SIDE;
    constexpr int PASSES = SIDE / HEIGHT;
    // The extra column spreads each column of the tile over all LDS banks.
    __shared__ Bits<T> staged[SIDE][SIDE + 1];
    const int x = threadIdx.x % SIDE;
    const int y = threadIdx.x / SIDE;

    FOR_EACH_TILE(I, number, plan.tiles) {
        const Tile<I> tile(plan, number, SIDE);
        const int rows = smaller<I>(plan.rows - tile.row, SIDE);
        const int columns = smaller<I>(plan.columns - tile.column, SIDE);

        T loaded[PASSES] = {};
        UNROLL for (int i = 0; i < PASSES; i++) {
            const int r = y + i * HEIGHT;
            if (r < rows && x < columns) {
                loaded[i] = in[tile.matrix[IN] + (tile.row + r) * I(plan.in_row_stride) + tile.column + x];
            }
        }
        UNROLL for (int i = 0; i < PASSES; i++) staged[y + i * HEIGHT][x] = loaded[i];
        __syncthreads();

        UNROLL for (int i = 0; i < PASSES; i++) {
            const int c = y + i * HEIGHT;
            if (c < columns && x < rows) {
                out[tile.matrix[OUT] + (tile.column + c) * I(plan.out_column_stride) + tile.row + x] = staged[x][c];
            }
        }
        __syncthreads();
    }
}
