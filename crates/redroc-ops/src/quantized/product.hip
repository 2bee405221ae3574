// Kernels for the product out = x·wᵀ, where x has few rows and w is quantized blocks of the format F. x is m×k, w is
// n×k and out is m×n. product.rs plans the launch.
//
// x is rounded to signed bytes with one scale for every 32, so that the inner loop is dot products of bytes. A run is
// 16 adjacent weights, each w_scale · code − offset, and a piece is the two runs that one thread decodes together
// (formats.h). A run's share of a result is
//
//   w_scale · x_scale · Σ (code · x_code)  −  offset · Σ x
//
// Thread layout: a workgroup is four groups of consecutive threads, and takes a tile of TILE_ROWS rows of w. Each group
// has ROWS_PER_GROUP of those rows, and each lane one piece of 32 columns at a time:
//
//              lane 0    lane 1    …         next round →
//   group 0  | piece 0 | piece 1 | … |       rows 0 to 3
//   group 1  | piece 0 | piece 1 | … |       rows 4 to 7, and so on
//
// In each round, all threads first round those columns of x into LDS (shared memory), eight each, while the weights are
// being loaded. Each thread then multiplies one piece of x by that piece of its rows. After the last round, each group
// adds up its lanes' sums.
#include "formats.h"
#include "group.h"
#include "routes.h"

// Four groups of 128 threads, which is the largest group that product.rs chooses.
constexpr int MAX_THREADS = 512;
// `TILE_ROWS` in product.rs is the same.
constexpr int TILE_ROWS = 16;
constexpr int ROWS_PER_GROUP = 4;

struct Plan {
    // The rows of x have a stride of 1, and are made of aligned packs: product.rs copies any other x first.
    i64 x_stride_m;
    i64 out_stride_m;
    i64 out_stride_n;
    u32 m;
    u32 k;
    u32 n;
    // The quantized blocks in a row of w.
    u32 blocks_per_row;
    // A group has 1 << group_shift threads.
    u32 group_shift;
    // The tiles that cover w.
    u32 tiles;
};

// Whether the GPU has the instruction behind a builtin. Asking the compiler leaves no list of GPUs to keep up.
#ifdef __AMDGCN__
#define HAS_AMD_BUILTIN(name) __has_builtin(name)
#else
#define HAS_AMD_BUILTIN(name) 0
#endif

// Adds to `sum` the dot product of two words of four signed bytes, in one instruction where the GPU has one.
INLINE i32 dot(u32 a, u32 b, i32 sum) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    return __dp4a(i32(a), i32(b), sum);
#elif HAS_AMD_BUILTIN(__builtin_amdgcn_sudot4)
    // Each `true` makes the operand after it signed. The `false`, here and below, turns clamping off.
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif HAS_AMD_BUILTIN(__builtin_amdgcn_sdot4)
    return __builtin_amdgcn_sdot4(a, b, sum, false);
#else
    UNROLL for (int i = 0; i < 32; i += 8) sum += static_cast<signed char>(a >> i) * static_cast<signed char>(b >> i);
    return sum;
#endif
}

// The same for 16 signed bytes. A Pack is up to 16 bytes of adjacent elements, which one instruction moves.
INLINE i32 dot(const Pack& a, const Pack& b, i32 sum) {
    UNROLL for (int i = 0; i < 4; i++) sum = dot(a.words[i], b.words[i], sum);
    return sum;
}

// Rounds to the 11 significant bits of an f16, with a tie to even, but keeps the range of an f32.
INLINE f32 round_to_f16_precision(f32 x) {
    const u32 bits = to_bits(x);
    // The low 13 bits are dropped, after adding just under half of the last kept place, and one more if it is odd.
    return x != x ? x : from_bits<f32>((bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu);
}

// The eight adjacent elements of x that one thread rounds.
template <class X> struct EightInputs {
    static constexpr int V = 16 / sizeof(X);
    Pack packs[8 / V];

    INLINE void load(const X* from) {
        UNROLL for (int i = 0; i < 8 / V; i++) packs[i] = Pack::load<V>(from + i * V);
    }

    // `widen` converts a narrow float to f32, and leaves other types as they are.
    INLINE f32 operator[](int i) const { return widen(packs[i / V].template get<X>(i % V)); }
};

// One round's columns of a row of x, in LDS, as signed bytes that have one scale for every 32.
template <class F> struct alignas(16) RoundedInput {
    u8 codes[MAX_THREADS * 8];
    // For each run, its scale, and the sum that the weights' offset multiplies.
    float2 scale_and_sum[MAX_THREADS / 2];

    // Every thread of the workgroup must call this. Two neighbouring threads make a run, and four share a scale.
    template <class X> INLINE void fill(const EightInputs<X>& x) {
        // Magnitudes are compared as integers, among which NaN is the highest. Starting from 2^-118 keeps 127 /
        // max_magnitude finite: the quotient is then below 2^125, and f32 ends at 2^128.
        u32 max_bits = to_bits(0x1p-118f);
        UNROLL for (int i = 0; i < 8; i++) max_bits = larger(max_bits, to_bits(x[i]) & 0x7fffffff);
        // `group_reduce` (group.h) merges a value over each aligned group of threads, here four, and gives each the
        // result.
        const f32 max_magnitude = from_bits<f32>(group_reduce(max_bits, 4, [](u32 a, u32 b) { return larger(a, b); }));
        // `true` allows the fast, approximate division.
        const f32 inverse_scale = quotient<true>(127.0f, max_magnitude);

        Pack pack = {};
        // Adding 1.5 · 2^23 rounds to an integer, and leaves that integer in the float's low bits.
        UNROLL for (int i = 0; i < 8; i++) pack.set(i, u8(to_bits(fmaf(x[i], inverse_scale, 0x1.8p23f))));
        pack.store<8>(codes + 8 * threadIdx.x);

        // Bytes hold no infinity: its code is the low byte of a NaN, which differs between GPUs. Adding zero times the
        // magnitude makes the scale NaN then, and so the product too.
        f32 scale = fmaf(0.0f, max_magnitude, max_magnitude * (1.0f / 127));
        f32 sum = 0;
        // F::PIECES counts the pieces in a block of the format: 1 for blocks of 32 weights, and 8 for blocks of 256.
        if constexpr (F::PIECES == 1) {
            // ggml multiplies the formats of 32 weights with an input in its format Q8_1. That has the scale, and the
            // sum of all 32 elements before rounding, as f16.
            UNROLL for (int i = 0; i < 8; i++) sum += x[i];
            scale = round_to_f16_precision(scale);
            sum = F::HAS_OFFSETS ? round_to_f16_precision(group_reduce(sum, 4, Plus())) : 0;
        } else if constexpr (F::HAS_OFFSETS) {
            // The other formats take the sum of each run after rounding.
            // EACH_BYTE has a 1 in each byte, so a dot product with it adds up the codes.
            sum = scale * group_reduce(dot(pack.words[0], EACH_BYTE, dot(pack.words[1], EACH_BYTE, 0)), 2, Plus());
        }
        if (threadIdx.x % 2 == 0) scale_and_sum[threadIdx.x / 2] = make_float2(scale, sum);
    }

    // One run, with its sum in the field `offset`.
    INLINE Run run(u32 index) const {
        return {Pack::load<16>(codes + RUN_LEN * index), scale_and_sum[index].x, scale_and_sum[index].y};
    }
};

// Adds to `sum` the dot product of a piece of weights and a piece of the rounded input.
template <class F> INLINE f32 add_product(const Piece& w, const Piece& x, f32 sum) {
    // In a block of 32, both runs have the same scale and offset, and are done as one.
    constexpr bool ONE_SCALE = F::PIECES == 1;
    UNROLL for (int r = 0; r < 2 - ONE_SCALE; r++) {
        const i32 codes =
            dot(w.runs[r].codes, x.runs[r].codes, ONE_SCALE ? dot(w.runs[1].codes, x.runs[1].codes, 0) : 0);
        if constexpr (F::HAS_OFFSETS) sum = fmaf(-w.runs[r].offset, x.runs[r].offset, sum);
        sum = fmaf(w.runs[r].scale * x.runs[r].scale, codes, sum);
    }
    return sum;
}

// Writes `scale` times the product of the first `rows` rows of x, which is at most M, with the workgroups along the
// grid's x axis. A row's result does not depend on M, or on the rows beside it.
template <class F, int M, class X, class Out>
INLINE void multiply(const Plan& plan, const X* x, const u8* w, Out* out, int rows, f32 scale) {
    __shared__ RoundedInput<F> rounded[M];
    alignas(16) __shared__ f32 lane_sums[ROWS_PER_GROUP][MAX_THREADS];
    const u32 group_size = 1 << plan.group_shift;
    const u32 lane = threadIdx.x & (group_size - 1);
    // This group's first row, within the tile.
    const u32 group_row = (threadIdx.x >> plan.group_shift) * ROWS_PER_GROUP;
    const u32 pieces = plan.k / PIECE_LEN;

    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(u32, tile, plan.tiles) {
        const u8* const blocks = w + u64(tile * TILE_ROWS) * plan.blocks_per_row * F::BYTES;
        // The last row of w, counted from the tile's first.
        const u32 last_row = plan.n - 1 - tile * TILE_ROWS;
        f32 sums[M][ROWS_PER_GROUP] = {};

        NO_UNROLL for (u32 first_piece = 0; first_piece < pieces; first_piece += group_size) {
            // A single row of x that fits in one round is still in LDS from this workgroup's first tile.
            const int rows_to_round = M > 1 || tile == blockIdx.x || group_size < pieces ? rows : 0;
            EightInputs<X> inputs[M] = {};
            UNROLL for (int m = 0; m < M; m++) {
                // Four threads, of eight elements each, load one piece.
                if (first_piece + threadIdx.x / 4 < pieces && m < rows_to_round) {
                    inputs[m].load(x + m * plan.x_stride_m + (first_piece * PIECE_LEN + threadIdx.x * 8));
                }
            }
            const auto round_inputs = [&] {
                UNROLL for (int m = 0; m < M; m++) {
                    if (m < rows_to_round) rounded[m].fill(inputs[m]);
                }
            };

            // One row is rounded after the loads of the weights are issued, to overlap them. Several rows must be
            // rounded first, since they would not fit in registers beside the weights.
            if (M > 1) round_inputs();
            // Both indices are clamped. A piece past the last meets zeros in x, and a row past the last is not stored.
            Piece weights[ROWS_PER_GROUP];
            UNROLL for (int i = 0; i < ROWS_PER_GROUP; i++) {
                weights[i] = decode<F>(blocks, smaller(group_row + i, last_row) * plan.blocks_per_row,
                                       smaller(first_piece + lane, pieces - 1));
            }
            if (M == 1) round_inputs();
            __syncthreads();

            UNROLL for (int m = 0; m < M; m++) {
                if (m >= rows) break;
                const Piece input = {
                    {rounded[m].run(run_index_in_row<F>(lane, 0)), rounded[m].run(run_index_in_row<F>(lane, 1))}};
                UNROLL for (int i = 0; i < ROWS_PER_GROUP; i++) {
                    sums[m][i] = add_product<F>(weights[i], input, sums[m][i]);
                }
            }
            __syncthreads();
        }

        UNROLL for (int m = 0; m < M; m++) {
            if (m >= rows) break;
            if (m > 0) __syncthreads();
            UNROLL for (int i = 0; i < ROWS_PER_GROUP; i++) lane_sums[i][threadIdx.x] = sums[m][i];
            __syncthreads();

            // Quarter i of the group adds up the sums for its row i. Each thread starts with those of four lanes.
            const u32 quarter_size = group_size / 4;
            const u32 i = lane >> (plan.group_shift - 2);
            const u32 quarter_lane = lane & (quarter_size - 1);
            const u32 row = tile * TILE_ROWS + group_row + i;
            const float4 four = *reinterpret_cast<const float4*>(&lane_sums[i][threadIdx.x - lane + 4 * quarter_lane]);
            const f32 sum = group_reduce((four.x + four.y) + (four.z + four.w), quarter_size, Plus());
            if (quarter_lane == 0 && row < plan.n) {
                out[m * plan.out_stride_m + row * plan.out_stride_n] = convert<Out>(sum * scale);
            }
        }
    }
}

// The least occupancy: workgroups for a multiprocessor on NVIDIA, and waves for a SIMD on AMD. Only the leanest kernel
// has the registers for two.
template <class F, int M> constexpr int MIN_OCCUPANCY = same<F, Q4K> && M == 1 ? 2 : 1;

// One product. The grid's y axis goes over the rows of x, M at a time.
template <class F, class X, class Out, int M>
__global__ void __launch_bounds__(MAX_THREADS, (MIN_OCCUPANCY<F, M>))
    product(const Plan plan, const X* __restrict__ x, const u8* __restrict__ w, Out* __restrict__ out) {
    for (u32 first_row = blockIdx.y * M; first_row < plan.m; first_row += gridDim.y * M) {
        multiply<F, M>(plan, x + first_row * plan.x_stride_m, w, out + first_row * plan.out_stride_m,
                       M > 1 ? smaller<u32>(M, plan.m - first_row) : 1, 1.0f);
    }
}

// A mixture of experts. The grid's y axis goes over the slots, each of which computes one row of the output:
// out[out_row] = scale · x[x_row] · w[expert]ᵀ. `find` (routes.h) reads the slot's expert from `chosen`, its output row
// from `order` and its factor from `scales`. If an index is out of range, `find` raises the report and returns false.
// Raising the report makes the stream's next synchronisation fail.
template <class F, class X, class Out>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    product_routed(const Plan plan, const Routes routes, const X* __restrict__ x, const u8* __restrict__ w,
                   Out* __restrict__ out, const u32* chosen, const u32* order, const f32* scales, const Report report) {
    for (u32 slot = blockIdx.y; slot < routes.out_rows; slot += gridDim.y) {
        Route route;
        if (!routes.find(slot, chosen, order, scales, report, route)) continue;
        const u8* expert = w + u64(route.expert) * plan.n * plan.blocks_per_row * F::BYTES;
        multiply<F, 1>(plan, x + route.x_row * plan.x_stride_m, expert, out + route.out_row * plan.out_stride_m, 1,
                       route.scale);
    }
}
