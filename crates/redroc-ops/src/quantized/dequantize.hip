// The kernel that expands rows of quantized blocks of the format F to floats of the type T. dequantize.rs plans the
// launch.
//
// Thread layout: each thread decodes one piece of 32 weights (formats.h), and a workgroup takes a tile of BLOCK
// consecutive pieces of the output. A piece is two runs of 16 adjacent weights. Those runs need not be adjacent, and a
// thread's 32 results are too many for coalesced stores. So the tile is assembled in LDS (shared memory), and then
// copied out with neighbouring threads writing neighbouring bytes.
#include "formats.h"
#include "tile.h"
#include "walk.h"

struct Plan {
    Divisor pieces_per_row;
    // The pieces of the whole output.
    u32 out_pieces;
    // The rows of the input, which bound the picked indices.
    u32 in_rows;
};

// A pack of a run's weights, from number `first` on. A weight is scale · code − offset.
template <class F, class T> INLINE Pack expand(const Run& run, int first) {
    // No weight then needs a test for NaN before it is rounded to bf16.
    const f32 scale = usual_nan(run.scale);
    const f32 offset = usual_nan(run.offset);

    Pack pack = {};
    UNROLL for (int word = 0; word < 4 / sizeof(T); word++) {
        const u32 codes = computed_here(run.codes.words[first / 4 + word]);
        f32 weights[4];
        UNROLL for (int i = 0; i < 4; i++) {
            // Only the formats without offsets have negative codes.
            const u8 code = codes >> 8 * i;
            weights[i] = fmaf(scale, F::HAS_OFFSETS ? f32(code) : f32(static_cast<signed char>(code)), -offset);
        }
        if constexpr (same<T, bf16>) {
            pack.words[2 * word] = round_pair_to_even(weights[0], weights[1]);
            pack.words[2 * word + 1] = round_pair_to_even(weights[2], weights[3]);
        } else {
            UNROLL for (int i = 0; i < 4; i++) pack.set(4 * word + i, convert<T>(weights[i]));
        }
    }
    return pack;
}

// `picked` has the input's row for each row of the output, or is null for every row in order. Raising the report makes
// the stream's next synchronisation fail.
template <class F, class T>
__global__ void __launch_bounds__(BLOCK)
    dequantize(const Plan plan, const u8* __restrict__ blocks, const u32* picked, T* __restrict__ out,
               const Report report) {
    constexpr int V = 16 / sizeof(T);
    constexpr int PACKS_PER_PIECE = PIECE_LEN / V;
    __shared__ uint4 staged_packs[BLOCK * PACKS_PER_PIECE];
    T* const staged = reinterpret_cast<T*>(staged_packs);

    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(u32, tile, div_ceil<u32>(plan.out_pieces, BLOCK)) {
        const u32 index = tile * BLOCK + threadIdx.x;
        const u32 tile_len = smaller<u32>(BLOCK, plan.out_pieces - tile * BLOCK) * PIECE_LEN;

        if (index < plan.out_pieces) {
            const u32 out_row = plan.pieces_per_row.divide(index);
            const u32 in_row = picked ? picked[out_row] : out_row;
            const u32 pieces = plan.pieces_per_row.value;
            // The piece stays zero if its row is out of range.
            Piece piece = {};
            if (in_row < plan.in_rows) {
                // A block has F::PIECES pieces in F::BYTES bytes. The 0 is the row's first block, counted from the
                // pointer.
                piece = decode<F>(blocks + u64(in_row) * (pieces / F::PIECES) * F::BYTES, 0, index - out_row * pieces);
            } else {
                report.raise();
            }

            UNROLL for (int i = 0; i < PACKS_PER_PIECE; i++) {
                // Pack i is the weights from `first` on of run r.
                const int r = i * V / RUN_LEN;
                const int first = i * V % RUN_LEN;
                const Run& run = piece.runs[r];
                const Pack pack = expand<F, T>(run, first);
                // A tile starts at the start of a block, so its runs are numbered like a row's.
                pack.store<V>(staged + RUN_LEN * run_index_in_row<F>(threadIdx.x, r) + first);
            }
        }
        __syncthreads();

        T* const to = out + u64(tile) * (BLOCK * PIECE_LEN);
        // Vector stores need an aligned output. Otherwise the tile is copied one element at a time.
        if (u64(to) % 16 == 0) {
            NO_UNROLL for (u32 i = threadIdx.x * V; i < tile_len; i += BLOCK * V) {
                Pack::load<V>(staged + i).template store<V>(to + i);
            }
        } else {
            NO_UNROLL for (u32 i = threadIdx.x; i < tile_len; i += BLOCK) to[i] = staged[i];
        }
        __syncthreads();
    }
}
