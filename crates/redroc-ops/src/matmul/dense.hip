// The kernels for products of two matrices of floats.
#include "tiled.h"

// For f16, bf16 and f32. The parameters are those of `multiply_blocks`.
template <class G, class Offset, class Out, int V, bool IS_MIXTURE>
__global__ void __launch_bounds__(G::THREADS, G::OCCUPANCY)
    dense_product(const Plan plan, const u8* x, const u8* w, Out* out, const Group* groups, const Slot* slots) {
    multiply_blocks<G, Offset, StoredRows<G, G::COLUMNS, Offset>, Out, V, IS_MIXTURE>(plan, x, w, out, groups, slots);
}

// For f64, which runs here only on a GPU that rocBLAS cannot serve. A block is 16×16, with a thread for each sum.
template <class T>
__global__ void __launch_bounds__(BLOCK) plain_product(const Plan plan, const u8* x, const u8* w, T* out) {
    __shared__ T x_panel[TILE][TILE + 1];
    __shared__ T w_panel[TILE][TILE + 1];
    const u32 down = threadIdx.x / TILE;
    const u32 across = threadIdx.x % TILE;
    FOR_EACH_TILE(u32, block, plan.blocks) {
        const u32 outer = plan.row_blocks.divide(block);
        const u32 batch = plan.column_blocks.divide(outer);
        const u32 row = (block - outer * u32(plan.row_blocks.value)) * TILE + down;
        const u32 first_column = (outer - batch * u32(plan.column_blocks.value)) * TILE;
        const u8* const x_row = x + batch * plan.x_batch_stride + smaller(row, plan.m - 1) * plan.x_row_stride;
        const u8* const w_row =
            w + batch * plan.w_batch_stride + smaller(first_column + down, plan.n - 1) * plan.w_row_stride;

        T sum = 0;
        for (u32 k = across; k - across < plan.k; k += TILE) {
            x_panel[down][across] = k < plan.k ? reinterpret_cast<const T*>(x_row)[k] : 0;
            w_panel[down][across] = k < plan.k ? reinterpret_cast<const T*>(w_row)[k] : 0;
            __syncthreads();
            UNROLL for (int i = 0; i < TILE; i++) sum = fma(x_panel[down][i], w_panel[across][i], sum);
            __syncthreads();
        }
        const u32 column = first_column + across;
        if (row < plan.m && column < plan.n) {
            out[batch * plan.out_strides[0] + row * plan.out_strides[1] + column * plan.out_strides[2]] = sum;
        }
    }
}
