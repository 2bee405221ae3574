// Kernels for the matrix product out = x·w, where x has few rows. x is m×k, w is k×n and out is m×n. strategy.rs lays
// out the threads.
//
// The time goes into reading w, so a pass multiplies up to M rows of x by one reading of it, in packs of V elements.
// Sums are in f32. A method, `Dots` or `Columns`, makes one pass with the workgroups along the grid's x axis. The
// kernels at the end of the file run it for each product along y.
#include "group.h"
#include "pack.h"
#include "routes.h"
#include "walk.h"

// The least occupancy: workgroups for a multiprocessor on NVIDIA, and waves for a SIMD on AMD. Asking for no
// more than this leaves the compiler registers for all of a thread's loads.
constexpr int MIN_OCCUPANCY = 2;

struct Plan {
    i64 m;
    i64 k;
    i64 n;
    i64 x_stride_m;
    i64 x_stride_k;
    i64 w_stride_k;
    i64 w_stride_n;
    i64 out_stride_m;
    i64 out_stride_n;
    // 1 << neighbours_shift consecutive threads lie along the densest axis of w, which is the one with the smaller
    // stride.
    i64 neighbours_shift;
};

// For a w that is densest along k.
//
// Thread layout: a group of consecutive threads shares each column of w, and a workgroup takes a tile of as many
// columns as it has groups. Lane l reads the packs l, l + group_size, and so on, U at a time, with the same packs of
// each row of x. The group then adds up its lanes' dot products. I is the type of indices and offsets: i32 where they
// all fit, or else i64.
template <class I, int V, int M> struct Dots {
    // Writes `scale` times the product of the first `rows` rows of x, which is at most M.
    template <class T> static INLINE void run(const Plan& plan, const T* x, const T* w, T* out, int rows, f32 scale) {
        constexpr int U = 4;
        const int shift = plan.neighbours_shift;
        const int group_size = 1 << shift;
        const int lane = threadIdx.x & (group_size - 1);
        const I n = plan.n;
        const I packs = I(plan.k) / V;
        const I x_pack_stride = V > 1 ? V : plan.x_stride_k;
        const I w_pack_stride = V > 1 ? V : plan.w_stride_k;

        // The bound is n over the columns in a tile, rounded up, with a shift for the division. A workgroup takes every
        // gridDim.x-th tile, since the grid may be smaller than the work.
        FOR_EACH_TILE(I, tile, (n + (BLOCK >> shift) - 1) >> (BLOCK_SHIFT - shift)) {
            // A group past the last column repeats that column, and stores nothing.
            const I column = tile * (BLOCK >> shift) + (threadIdx.x >> shift);
            const T* w_column = w + smaller(column, n - 1) * I(plan.w_stride_n);
            f32 sums[M] = {};

            for (I first = lane; first < packs; first += U * group_size) {
                // Past the end, the first pack is read again and ignored, so that no load waits for a branch.
                const auto pack_at = [&](int u) {
                    return first + u * group_size < packs ? first + u * group_size : first;
                };
                // A Pack is up to 16 bytes of adjacent elements, which one instruction moves.
                Pack weights[U];
                UNROLL for (int u = 0; u < U; u++) weights[u] = Pack::load<V>(w_column + pack_at(u) * w_pack_stride);

                UNROLL for (int m = 0; m < M; m++) {
                    if (m > 0 && m >= rows) break;
                    Pack inputs[U];
                    UNROLL for (int u = 0; u < U; u++) {
                        inputs[u] = Pack::load<V>(x + (m * I(plan.x_stride_m) + pack_at(u) * x_pack_stride));
                    }
                    // A single dependent FMA chain, whose first steps touch every pack, makes the compiler issue all
                    // loads early.
                    UNROLL for (int i = 0; i < U * V; i++) {
                        const int u = i % U;
                        const int v = i / U;
                        // `widen` converts a narrow float to f32, and leaves other types as they are.
                        const f32 sum =
                            fmaf(widen(inputs[u].template get<T>(v)), widen(weights[u].template get<T>(v)), sums[m]);
                        sums[m] = first + u * group_size < packs ? sum : sums[m];
                    }
                }
            }

            UNROLL for (int m = 0; m < M; m++) {
                if (m > 0 && m >= rows) break;
                // `group_reduce` (group.h) gives every thread the sum over its group. All threads must call it.
                const f32 sum = group_reduce(sums[m], group_size, Plus());
                if (lane == 0 && column < n) {
                    out[m * I(plan.out_stride_m) + column * I(plan.out_stride_n)] = convert<T>(sum * scale);
                }
            }
        }
    }
};

// For a w that is densest along n.
//
// Thread layout: the workgroup is a rectangle of `width` × `height` threads, in row-major order, where `width` is at
// most a warp of LANES. It takes a tile of `width` packs of V columns. Each thread goes down its pack, reading every
// `height`th row of w, U at a time. The sums are then added up the rectangle: by shuffles within each warp, and through
// LDS (shared memory) between the warps.
template <class I, int V, int M> struct Columns {
    // Writes `scale` times the product of the first `rows` rows of x, which is at most M.
    template <class T> static INLINE void run(const Plan& plan, const T* x, const T* w, T* out, int rows, f32 scale) {
        // The rows of w that a thread loads at once. Several rows of x need more registers for their inputs and sums.
        constexpr int U = M > 1 ? 4 : 8;
        constexpr int WARPS = BLOCK / LANES;
        __shared__ f32 warp_sums[WARPS][LANES * V];
        const int shift = plan.neighbours_shift;
        const int width = 1 << shift;
        const int height = BLOCK >> shift;
        const I k = plan.k;
        const I packs = I(plan.n) / V;

        FOR_EACH_TILE(I, tile, (packs + width - 1) >> shift) {
            // A thread past the last pack repeats that pack, and its sums are not stored.
            const T* w_columns =
                w + smaller<I>(tile * width + (threadIdx.x & (width - 1)), packs - 1) * V * I(plan.w_stride_n);
            f32 sums[M][V] = {};

            for (I first = threadIdx.x >> shift; first < k; first += U * height) {
                // Rows past the end stay zero.
                Pack weights[U] = {};
                T inputs[U][M] = {};
                UNROLL for (int u = 0; u < U; u++) {
                    const I row = first + u * height;
                    if (row >= k) continue;
                    weights[u] = Pack::load<V>(w_columns + row * I(plan.w_stride_k));
                    UNROLL for (int m = 0; m < M; m++) {
                        // A row of x past the last repeats the last, and its sums are not stored.
                        inputs[u][m] = x[smaller(m, rows - 1) * I(plan.x_stride_m) + row * I(plan.x_stride_k)];
                    }
                }
                UNROLL for (int u = 0; u < U; u++) {
                    UNROLL for (int i = 0; i < M * V; i++) {
                        sums[i / V][i % V] += widen(inputs[u][i / V]) * widen(weights[u].template get<T>(i % V));
                    }
                }
            }

            UNROLL for (int m = 0; m < M; m++) {
                if (m > 0 && m >= rows) break;
                // `exchange` (group.h) reads the lane whose number differs by XOR with `mask`. Masks from `width` up
                // pair lanes that have the same columns, so each lane ends with its warp's sum for those columns.
                for (int mask = width; mask < LANES; mask *= 2) {
                    UNROLL for (int v = 0; v < V; v++) sums[m][v] += exchange(sums[m][v], mask);
                }
                if (threadIdx.x % LANES < width) {
                    UNROLL for (int v = 0; v < V; v++) {
                        warp_sums[threadIdx.x / LANES][threadIdx.x % LANES * V + v] = sums[m][v];
                    }
                }
                __syncthreads();

                // One thread finishes each column of the tile.
                const I column = tile * width * V + threadIdx.x;
                if (threadIdx.x < width * V && column < I(plan.n)) {
                    f32 sum = 0;
                    UNROLL for (int warp = 0; warp < WARPS; warp++) sum += warp_sums[warp][threadIdx.x];
                    out[m * I(plan.out_stride_m) + column * I(plan.out_stride_n)] = convert<T>(sum * scale);
                }
                __syncthreads();
            }
        }
    }
};

// The operands of the walk over passes. FIRST_ROW is no tensor: it is the number of the pass's first row of x.
enum { X, W, OUT, FIRST_ROW, OPERANDS };

// A batch of products. `passes` has a step for each group of M rows in each product. A Walk turns a flat index into an
// offset in each tensor, or operand.
template <template <class, int, int> class Method, class T, class I, int V, int M>
__global__ void __launch_bounds__(BLOCK, MIN_OCCUPANCY)
    matvec(const Plan plan, const Walk<OPERANDS> passes, const T* __restrict__ x, const T* __restrict__ w,
           T* __restrict__ out) {
    for (I pass = blockIdx.y; pass < I(passes.count); pass += gridDim.y) {
        I offsets[OPERANDS];
        passes.locate(pass, offsets);
        Method<I, V, M>::run(plan, x + offsets[X], w + offsets[W], out + offsets[OUT],
                             M > 1 ? int(smaller<I>(M, I(plan.m) - offsets[FIRST_ROW])) : 1, 1.0f);
    }
}

// A mixture of experts, with one pass of a single row for each slot. A slot computes one row of the output:
// out[out_row] = scale · x[x_row] · w[expert]. `find` (routes.h) reads the slot's expert from `chosen`, its output row
// from `order` and its factor from `scales`. If an index is out of range, `find` raises the report and returns false.
// Raising the report makes the stream's next synchronisation fail.
template <template <class, int, int> class Method, class T, class I, int V>
__global__ void __launch_bounds__(BLOCK, MIN_OCCUPANCY)
    matvec_routed(const Plan plan, const Routes routes, i64 expert_stride, const T* __restrict__ x,
                  const T* __restrict__ w, T* __restrict__ out, const u32* chosen, const u32* order, const f32* scales,
                  const Report report) {
    for (u32 slot = blockIdx.y; slot < routes.out_rows; slot += gridDim.y) {
        Route route;
        if (!routes.find(slot, chosen, order, scales, report, route)) continue;
        Method<I, V, 1>::run(plan, x + route.x_row * plan.x_stride_m, w + route.expert * expert_stride,
                             out + route.out_row * plan.out_stride_m, 1, route.scale);
    }
}
