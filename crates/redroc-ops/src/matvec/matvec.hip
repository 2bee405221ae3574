// Products of up to M rows with a matrix, which is read once, in packs of V. Sums are in f32.
#include "group.h"
#include "pack.h"
#include "routes.h"
#include "walk.h"

// The least occupancy: blocks for a multiprocessor on NVIDIA, and waves for a SIMD on AMD. Asking for no
// more than this leaves the compiler registers for all of a thread's loads.
constexpr int RESIDENT = 2;

struct Plan {
    // x is m×k, w is k×n and out is m×n.
    i64 m, k, n;
    i64 x_m, x_k, w_k, w_n, out_m, out_n;
    // 1 << shift threads are neighbours along the matrix's densest axis.
    i64 shift;
};

// For a matrix that is densest along k: a group of threads makes each column's dot products.
template <class I, int V, int M> struct Dots {
    template <class T> static INLINE void run(const Plan& plan, const T* x, const T* w, T* out, int rows, f32 scale) {
        constexpr int U = 4;
        const int shift = plan.shift, group = 1 << shift, lane = threadIdx.x & (group - 1);
        const I n = plan.n, packs = I(plan.k) / V, x_step = V > 1 ? V : plan.x_k, w_step = V > 1 ? V : plan.w_k;
        FOR_EACH_TILE(I, tile, (n + (BLOCK >> shift) - 1) >> (8 - shift)) {
            const I column = tile * (BLOCK >> shift) + (threadIdx.x >> shift);
            const T* weights = w + smaller(column, n - 1) * I(plan.w_n);
            f32 sums[M] = {};
            for (I first = lane; first < packs; first += U * group) {
                // Past the end, the first pack is read again, so that no load waits for a branch.
                const auto at = [&](int u) { return first + u * group < packs ? first + u * group : first; };
                Pack loaded[U];
                UNROLL for (int u = 0; u < U; u++) loaded[u] = Pack::load<V>(weights + at(u) * w_step);
                UNROLL for (int m = 0; m < M; m++) {
                    if (m > 0 && m >= rows) break;
                    Pack inputs[U];
                    UNROLL for (int u = 0; u < U; u++)
                        inputs[u] = Pack::load<V>(x + (m * I(plan.x_m) + at(u) * x_step));
                    // One chain that soon needs every pack keeps the compiler from putting loads off.
                    UNROLL for (int i = 0; i < U * V; i++) {
                        const int u = i % U, v = i / U;
                        const f32 sum =
                            fmaf(widen(inputs[u].template get<T>(v)), widen(loaded[u].template get<T>(v)), sums[m]);
                        sums[m] = first + u * group < packs ? sum : sums[m];
                    }
                }
            }
            UNROLL for (int m = 0; m < M; m++) {
                if (m > 0 && m >= rows) break;
                const f32 sum = group_reduce(sums[m], group, Plus());
                if (lane == 0 && column < n) out[m * I(plan.out_m) + column * I(plan.out_n)] = convert<T>(sum * scale);
            }
        }
    }
};

// For a matrix that is densest along n: each thread sums down a pack of columns. At most LANES are neighbours.
template <class I, int V, int M> struct Columns {
    template <class T> static INLINE void run(const Plan& plan, const T* x, const T* w, T* out, int rows, f32 scale) {
        constexpr int U = M > 1 ? 4 : 8, RUNS = BLOCK / LANES;
        __shared__ f32 partial[RUNS][LANES * V];
        const int shift = plan.shift, across = 1 << shift, down = BLOCK >> shift;
        const I k = plan.k, packs = I(plan.n) / V;
        FOR_EACH_TILE(I, tile, (packs + across - 1) >> shift) {
            const T* weights =
                w + smaller<I>(tile * across + (threadIdx.x & (across - 1)), packs - 1) * V * I(plan.w_n);
            f32 sums[M][V] = {};
            for (I first = threadIdx.x >> shift; first < k; first += U * down) {
                Pack loaded[U] = {};
                T inputs[U][M] = {};
                UNROLL for (int u = 0; u < U; u++) {
                    const I row = first + u * down;
                    if (row >= k) continue;
                    loaded[u] = Pack::load<V>(weights + row * I(plan.w_k));
                    UNROLL for (int m = 0; m < M; m++)
                        inputs[u][m] = x[smaller(m, rows - 1) * I(plan.x_m) + row * I(plan.x_k)];
                }
                UNROLL for (int u = 0; u < U; u++) {
                    UNROLL for (int i = 0; i < M * V; i++) {
                        sums[i / V][i % V] += widen(inputs[u][i / V]) * widen(loaded[u].template get<T>(i % V));
                    }
                }
            }
            UNROLL for (int m = 0; m < M; m++) {
                if (m > 0 && m >= rows) break;
                for (int mask = across; mask < LANES; mask *= 2) {
                    UNROLL for (int v = 0; v < V; v++) sums[m][v] += exchange(sums[m][v], mask);
                }
                if (threadIdx.x % LANES < across) {
                    UNROLL for (int v = 0; v < V; v++)
                        partial[threadIdx.x / LANES][threadIdx.x % LANES * V + v] = sums[m][v];
                }
                __syncthreads();
                const I column = tile * across * V + threadIdx.x;
                if (threadIdx.x < across * V && column < I(plan.n)) {
                    f32 sum = 0;
                    UNROLL for (int run = 0; run < RUNS; run++) sum += partial[run][threadIdx.x];
                    out[m * I(plan.out_m) + column * I(plan.out_n)] = convert<T>(sum * scale);
                }
                __syncthreads();
            }
        }
    }
};

// Each step of `batch` has offsets in x, w and out, and the number of its first row.
template <template <class, int, int> class Method, class T, class I, int V, int M>
__global__ void __launch_bounds__(BLOCK, RESIDENT)
    matvec(const Plan plan, const Walk<4> batch, const T* __restrict__ x, const T* __restrict__ w,
           T* __restrict__ out) {
    for (I step = blockIdx.y; step < I(batch.count); step += gridDim.y) {
        I at[4];
        batch.locate(step, at);
        Method<I, V, M>::run(plan, x + at[0], w + at[1], out + at[2],
                             M > 1 ? int(smaller<I>(M, I(plan.m) - at[3])) : 1, 1.0f);
    }
}

template <template <class, int, int> class Method, class T, class I, int V>
__global__ void __launch_bounds__(BLOCK, RESIDENT)
    matvec_routed(const Plan plan, const Routes routes, i64 w_expert, const T* __restrict__ x, const T* __restrict__ w,
                  T* __restrict__ out, const u32* chosen, const u32* order, const f32* scales, const Report report) {
    for (u32 slot = blockIdx.y; slot < routes.slots; slot += gridDim.y) {
        Route route;
        if (!routes.find(slot, chosen, order, scales, report, route)) continue;
        Method<I, V, 1>::run(plan, x + route.from * plan.x_m, w + route.expert * w_expert, out + route.to * plan.out_m,
                             1, route.scale);
    }
}
