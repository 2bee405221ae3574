// The matrix product out = x·wᵀ, where x has few rows. x is m×k, w is n×k and out is m×n. mod.rs plans the launch, and
// dense.hip and blocks.hip each supply one kind of weights.
//
// One program (program.h) computes x, so a norm needs no launch of its own. The product has several parts that share
// x, each with its own matrix, or pair of matrices, and a program that turns its sums into what is stored.
//
// A workgroup first stages x in LDS (shared memory), in the form that the weights multiply fastest. A piece is what
// one thread multiplies at once, and a unit is R rows of weights that share each piece of x. Each workgroup has a
// range of the units, and hands one to each of its groups of threads in every round:
//
//              lane 0    lane 1    …    lane 0    lane 1
//   group 0  | piece 0 | piece 1 | … | piece G | piece G+1 | …       unit 0: rows 0 to R − 1
//   group 1  | piece 0 | piece 1 | … | piece G | piece G+1 | …       unit 1, and so on
//
// If x does not fit in LDS, every round stages it again, a chunk at a time. The order of a sum depends only on the size
// of a group. So a row's result is the same whatever other rows there are.
//
// A kind of weights is a struct with these members:
//
//   LEN, Weights, Staged        the weights in a piece, and the types of a piece of w and of x
//   stage(pieces, index, x, …)  stores eight adjacent elements of x
//   load(row, lane, step)       reads the piece `lane + step` of a row, where `step` is a multiple of 8
//   add_product(w, x, sum)
#pragma once
#include "program.h"

// The words that describe the whole product. mod.rs writes them in this order.
enum { X_ROWS = 1, ROW_LEN, ROW_BYTES, GROUP_SHIFT, CHUNK_PIECES, UNITS, UNITS_PER_WORKGROUP };

// One matrix, or a PAIR whose sums for the same column go to the program P together. The words from AT on are the
// part's first unit, its number of columns, and the addresses of its matrices.
template <int AT, bool PAIR, class P> struct Part {
    template <int R> static constexpr u32 COLUMNS = PAIR ? R / 2 : R;

    // The unit's number within this part. It is too large for a unit of any other part.
    template <int N> static INLINE u32 own_unit(const Words<N>& words, u32 unit) { return unit - u32(words.at[AT]); }

    // Finds a unit's rows, unless the unit is an earlier part's. A column past the last repeats the last.
    template <int R, int N> static INLINE void find_rows(const Words<N>& words, u32 unit, const u8* (&rows)[R]) {
        if (unit < u32(words.at[AT])) return;
        UNROLL for (int i = 0; i < R; i++) {
            const u32 column = own_unit(words, unit) * COLUMNS<R> + (PAIR ? i / 2 : i);
            const u64 offset = smaller(column, u32(words.at[AT + 1]) - 1) * words.at[ROW_BYTES];
            rows[i] = words.template pointer<const u8>(AT + 2 + (PAIR ? i % 2 : 0)) + offset;
        }
    }

    // Runs the program on the sum of the unit's row i, if the unit is this part's. `next_sum` is that of row i + 1.
    template <class I, int R, int N>
    static INLINE void finish(const Words<N>& words, u32 unit, u32 i, I out_row, f32 sum, f32 next_sum) {
        const u64 column = u64(own_unit(words, unit)) * COLUMNS<R> + (PAIR ? i / 2 : i);
        if (column >= words.at[AT + 1] || (PAIR && i % 2 != 0)) return;
        Row<P, I, 1, N>{words, {out_row}, {sum, next_sum}}.store(I(column));
    }
};

// W is the kind of weights. A pass multiplies up to M rows of x, and a thread has U pieces of each of R rows of weights
// in flight. The last step of the program `Input` gives x, as an X. I is the type of the programs' offsets.
template <class W, int M, int THREADS, int R, int U, class I, class X, class Input, class... Parts>
struct MatrixProduct {
    using Staged = typename W::Staged;
    static constexpr int WORKGROUP = THREADS;
    static constexpr int ROWS_PER_PASS = M;
    // The least occupancy: workgroups for a multiprocessor on NVIDIA, and waves for a SIMD on AMD.
    static constexpr int MIN_OCCUPANCY = M == 1 && THREADS <= 512 ? 2 : 1;

    // Stages `pieces` pieces of a row of x, from `first_piece` on. The whole workgroup takes part.
    template <int N> static INLINE void stage(const Words<N>& words, I x_row, u32 first_piece, u32 pieces, Staged* to) {
        Row<Input, I, 8, N> row{words, {x_row}};
        Input::measure(row, RowGroup<I>{THREADS, int(threadIdx.x), I(words.at[ROW_LEN])});

        // Staging may shuffle values, so a warp goes on for as long as any of its lanes has work.
        const u32 eights = pieces * W::LEN / 8;
        for (u32 index = threadIdx.x; index - threadIdx.x % LANES < eights; index += THREADS) {
            const I column = first_piece * W::LEN + 8 * smaller(index, eights - 1);
            X x[8];
            UNROLL for (int v = 0; v < 8; v++) x[v] = row.template result<Input::STEPS - 1, X>(column, v);
            W::stage(to, index, x, index < eights);
        }
    }

    // Adds the products of COUNT of this thread's pieces, from `lane + step` on. `x` has the staged piece `lane`.
    template <int COUNT>
    static INLINE void add_pieces(const u8* const (&weights)[R], u32 lane, u32 step, u32 group_size, const Staged* x,
                                  u32 x_pitch, int rows, f32 (&sums)[M * R]) {
        typename W::Weights pieces[COUNT][R];
        UNROLL for (int u = 0; u < COUNT; u++) {
            UNROLL for (int i = 0; i < R; i++) pieces[u][i] = W::load(weights[i], lane, step + u * group_size);
        }
        UNROLL for (int m = 0; m < M; m++) {
            if (m > 0 && m >= rows) break;
            UNROLL for (int u = 0; u < COUNT; u++) {
                const Staged input = x[m * x_pitch + step + u * group_size];
                UNROLL for (int i = 0; i < R; i++) {
                    sums[m * R + i] = W::add_product(pieces[u][i], input, sums[m * R + i]);
                }
            }
        }
    }

    // Gives lane j of each group the group's total of `sums[j]`.
    static INLINE f32 add_up(f32 (&sums)[M * R], u32 group_size, u32 lane) {
        f32 sum = sum_and_scatter(sums, smaller<int>(group_size, LANES));
        if (group_size > LANES) {
            __shared__ f32 warp_sums[THREADS / LANES][M * R];
            const u32 warp = threadIdx.x / LANES;
            if (threadIdx.x % LANES < M * R) warp_sums[warp][threadIdx.x % LANES] = sum;
            __syncthreads();
            if (lane < M * R) {
                for (u32 other = 1; other < group_size / LANES; other++) sum += warp_sums[warp + other][lane];
            }
            __syncthreads();
        }
        return sum;
    }

    // Multiplies `rows` rows of x, from `x_row` on, by the weights that start `weights_offset` bytes into each matrix.
    // The sums are multiplied by `scale`, and go to the rows from `out_row` on.
    template <int N>
    static INLINE void pass(const Words<N>& words, I x_row, I out_row, int rows, u64 weights_offset, f32 scale) {
        extern __shared__ uint4 dynamic_memory[];
        Staged* const staged = reinterpret_cast<Staged*>(dynamic_memory);

        const u32 group_shift = words.at[GROUP_SHIFT];
        const u32 group_size = 1 << group_shift;
        const u32 lane = threadIdx.x & (group_size - 1);
        const u32 pieces = u32(words.at[ROW_LEN]) / W::LEN;
        const u32 chunk_pieces = words.at[CHUNK_PIECES];
        const u32 first_unit = blockIdx.x * u32(words.at[UNITS_PER_WORKGROUP]);
        const u32 end_unit = smaller<u32>(first_unit + words.at[UNITS_PER_WORKGROUP], words.at[UNITS]);

        for (u32 round_start = first_unit; round_start < end_unit; round_start += THREADS >> group_shift) {
            // A group with no unit left still takes part in the barriers and shuffles.
            const u32 unit = round_start + (threadIdx.x >> group_shift);
            const bool has_unit = unit < end_unit;
            const u8* weights[R] = {};
            (Parts::find_rows(words, unit, weights), ...);
            UNROLL for (int i = 0; i < R; i++) weights[i] += weights_offset;

            f32 sums[M * R] = {};
            for (u32 first_piece = 0; first_piece < pieces; first_piece += chunk_pieces) {
                const u32 count = smaller(chunk_pieces, pieces - first_piece);
                if (round_start == first_unit || count < pieces) {
                    // The first barrier keeps the last chunk or pass in LDS until every thread has read it.
                    if (count < pieces) __syncthreads();
                    _Pragma("unroll 1") for (int m = 0; m < rows; m++) {
                        stage(words, x_row + m, first_piece, count, staged + m * chunk_pieces);
                    }
                    __syncthreads();
                }
                if (!has_unit) continue;

                const Staged* const x = staged + lane - first_piece;
                const u32 end = first_piece + count;
                u32 step = first_piece;
                if constexpr (U > 1) {
                    _Pragma("unroll 1") for (; lane + step + (U - 1) * group_size < end; step += U * group_size) {
                        add_pieces<U>(weights, lane, step, group_size, x, chunk_pieces, rows, sums);
                    }
                }
                _Pragma("unroll 1") for (; lane + step < end; step += group_size) {
                    add_pieces<1>(weights, lane, step, group_size, x, chunk_pieces, rows, sums);
                }
            }

            const f32 sum = add_up(sums, group_size, lane) * scale;
            const f32 next_sum = exchange(sum, 1);
            if (has_unit && lane < rows * R) {
                (Parts::template finish<I, R>(words, unit, lane % R, out_row + I(lane / R), sum, next_sum), ...);
            }
        }
    }
};

// The grid's y axis goes over the passes. The three pointers are not read. They repeat the addresses of buffers that
// `redroc` tracks, so that it orders the launch after other streams' work on them.
template <int N, class P>
__global__ void __launch_bounds__(P::WORKGROUP, P::MIN_OCCUPANCY)
    product(const Words<N> words, const void*, const void*, const void*) {
    constexpr u32 M = P::ROWS_PER_PASS;
    if constexpr (M == 1) {
        P::pass(words, 0, 0, 1, 0, 1.0f);
    } else {
        const u32 x_rows = words.at[X_ROWS];
        for (u32 first_row = blockIdx.y * M; first_row < x_rows; first_row += gridDim.y * M) {
            P::pass(words, first_row, first_row, smaller(M, x_rows - first_row), 0, 1.0f);
            // The next pass overwrites the staged rows.
            __syncthreads();
        }
    }
}
