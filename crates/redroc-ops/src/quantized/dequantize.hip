// Turns rows of blocks into floats.
#include "formats.h"
#include "walk.h"

struct Plan {
    // In each row.
    Divisor pieces;
    // The pieces of the output, and the rows of the input.
    u32 count, rows;
};

// `picked` lists the input's rows, or is null for all. A tile passes through shared memory, so that
// neighbouring threads write neighbouring bytes.
template <class F, class T>
__global__ void __launch_bounds__(BLOCK)
    dequantize(const Plan plan, const u8* __restrict__ blocks, const u32* picked, T* __restrict__ out,
               const Report report) {
    constexpr int V = 16 / sizeof(T), PACKS = 32 / V;
    __shared__ uint4 staged[BLOCK * PACKS];
    T* const values = reinterpret_cast<T*>(staged);
    FOR_EACH_TILE(u32, tile, tiles_of<u32>(plan.count, BLOCK)) {
        const u32 index = tile * BLOCK + threadIdx.x, length = smaller<u32>(BLOCK, plan.count - tile * BLOCK) * 32;
        if (index < plan.count) {
            const u32 row = plan.pieces.divide(index), from = picked ? picked[row] : row, pieces = plan.pieces.value;
            Piece piece = {};
            if (from < plan.rows)
                piece = decode<F>(blocks + u64(from) * (pieces / F::PIECES) * F::BYTES, 0, index - row * pieces);
            else report.raise();
            UNROLL for (int i = 0; i < PACKS; i++) {
                const int r = i * V / 16, first = i * V % 16;
                const Run& run = piece.runs[r];
                Pack pack = {};
                UNROLL for (int v = 0; v < V; v++) {
                    const i32 code = static_cast<signed char>(run.codes.get<u8>(first + v));
                    pack.set(v, convert<T>(fmaf(run.scale, code, -run.offset)));
                }
                pack.store<V>(values + 16 * place_of<F>(threadIdx.x, r) + first);
            }
        }
        __syncthreads();
        T* const to = out + u64(tile) * (BLOCK * 32);
        if (u64(to) % 16 == 0) {
            ROLLED for (u32 i = threadIdx.x * V; i < length; i += BLOCK * V)
                Pack::load<V>(values + i).template store<V>(to + i);
        } else {
            ROLLED for (u32 i = threadIdx.x; i < length; i += BLOCK) to[i] = values[i];
        }
        __syncthreads();
    }
}
