// Products of up to M rows with the rows of a quantized matrix, in 8-bit integers.
//
// A block takes TILE rows of the matrix, and eight columns for each of its threads at a time. The
// threads round those columns of the input to bytes, in shared memory, while the weights are on their
// way. Then each multiplies one piece of the input with that piece of EACH rows.
#include "formats.h"
#include "group.h"
#include "routes.h"

constexpr int MOST_THREADS = 512, TILE = 16, EACH = 4;

struct Plan {
    // x is m×k in aligned packs, w is n×k and out is m×n.
    i64 x_m, out_m, out_n;
    u32 m, k, n, row_blocks;
    // A block has 4 << shift threads.
    u32 shift;
    // Of TILE rows, in the matrix.
    u32 tiles;
};

// `sum` and the products of four signed bytes with four others.
INLINE i32 dot(u32 a, u32 b, i32 sum) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
    return __dp4a(i32(a), i32(b), sum);
#elif defined(__GFX11__) || defined(__GFX12__)
    return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);
#elif defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || \
    defined(__gfx950__) || defined(__gfx1030__)
    return __builtin_amdgcn_sdot4(a, b, sum, false);
#else
    UNROLL for (int i = 0; i < 32; i += 8) sum += static_cast<signed char>(a >> i) * static_cast<signed char>(b >> i);
    return sum;
#endif
}

INLINE i32 dot(const Pack& a, const Pack& b, i32 sum) {
    UNROLL for (int i = 0; i < 4; i++) sum = dot(a.words[i], b.words[i], sum);
    return sum;
}

// To the precision of f16, but with no limit to the range.
INLINE f32 to_eleven_bits(f32 x) {
    const u32 bits = to_bits(x);
    return x != x ? x : from_bits<f32>((bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu);
}

// A thread's eight elements of the input.
template <class X> struct Eight {
    static constexpr int V = 16 / sizeof(X);
    Pack packs[8 / V];

    INLINE void load(const X* from) {
        UNROLL for (int i = 0; i < 8 / V; i++) packs[i] = Pack::load<V>(from + i * V);
    }

    INLINE f32 operator[](int i) const { return widen(packs[i / V].template get<X>(i % V)); }
};

// Part of a row of the input, as bytes that have one scale for every 32.
template <class F> struct alignas(16) Rounded {
    u8 codes[MOST_THREADS * 8];
    // For each run, its scale, and the sum that the weights' offset multiplies.
    float2 factors[MOST_THREADS / 2];

    template <class X> INLINE void fill(const Eight<X>& x) {
        // Sizes are compared as integers, among which NaN is the highest. The floor keeps the quotient finite.
        u32 size = to_bits(0x1p-118f);
        UNROLL for (int i = 0; i < 8; i++) size = larger(size, to_bits(x[i]) & 0x7fffffff);
        const f32 top = from_bits<f32>(group_reduce(size, 4, [](u32 a, u32 b) { return larger(a, b); }));
        const f32 inverse = quotient<true>(127.0f, top);
        Pack pack = {};
        // In this sum, a float's last bits are those of the nearest integer.
        UNROLL for (int i = 0; i < 8; i++) pack.set(i, u8(to_bits(fmaf(x[i], inverse, 0x1.8p23f))));
        pack.store<8>(codes + 8 * threadIdx.x);

        f32 scale = top * (1.0f / 127), sum = 0;
        if constexpr (F::PIECES == 1) {
            // The formats of 32 weights are multiplied with Q8_1, which has the sum before rounding.
            UNROLL for (int i = 0; i < 8; i++) sum += x[i];
            scale = to_eleven_bits(scale), sum = F::OFFSETS ? to_eleven_bits(group_reduce(sum, 4, Plus())) : 0;
        } else if constexpr (F::OFFSETS) {
            sum = scale * group_reduce(dot(pack.words[0], EACH_BYTE, dot(pack.words[1], EACH_BYTE, 0)), 2, Plus());
        }
        if (threadIdx.x % 2 == 0) factors[threadIdx.x / 2] = make_float2(scale, sum);
    }

    // With the sum in `offset`.
    INLINE Run run(u32 place) const { return {Pack::load<16>(codes + 16 * place), factors[place].x, factors[place].y}; }
};

template <class F> INLINE f32 add_product(const Piece& w, const Piece& x, f32 sum) {
    constexpr bool ONE_SCALE = F::PIECES == 1;
    UNROLL for (int r = 0; r < 2 - ONE_SCALE; r++) {
        const i32 codes =
            dot(w.runs[r].codes, x.runs[r].codes, ONE_SCALE ? dot(w.runs[1].codes, x.runs[1].codes, 0) : 0);
        if constexpr (F::OFFSETS) sum = fmaf(-w.runs[r].offset, x.runs[r].offset, sum);
        sum = fmaf(w.runs[r].scale * x.runs[r].scale, codes, sum);
    }
    return sum;
}

// A row's result does not depend on M, or on the rows beside it.
template <class F, int M, class X, class Out>
INLINE void multiply(const Plan& plan, const X* x, const u8* w, Out* out, int rows, f32 scale) {
    __shared__ Rounded<F> rounded[M];
    alignas(16) __shared__ f32 partial[EACH][MOST_THREADS];
    const u32 across = 1 << plan.shift, lane = threadIdx.x & (across - 1), own = (threadIdx.x >> plan.shift) * EACH;
    const u32 pieces = plan.k / 32;
    FOR_EACH_TILE(u32, tile, plan.tiles) {
        const u8* const blocks = w + u64(tile * TILE) * plan.row_blocks * F::BYTES;
        const u32 last = plan.n - 1 - tile * TILE;
        f32 sums[M][EACH] = {};
        ROLLED for (u32 first = 0; first < pieces; first += across) {
            // An input that fits is rounded once for all of this block's tiles.
            const int stale = M > 1 || tile == blockIdx.x || across < pieces ? rows : 0;
            Eight<X> inputs[M] = {};
            UNROLL for (int m = 0; m < M; m++) {
                if (first + threadIdx.x / 4 < pieces && m < stale)
                    inputs[m].load(x + m * plan.x_m + (first * 32 + threadIdx.x * 8));
            }
            const auto round = [&] {
                UNROLL for (int m = 0; m < M; m++) {
                    if (m < stale) rounded[m].fill(inputs[m]);
                }
            };
            // There are not the registers for several rows of the input beside the weights.
            if (M > 1) round();
            // A piece past the last meets zeros, and a row past the last is not stored.
            Piece weights[EACH];
            UNROLL for (int i = 0; i < EACH; i++) {
                weights[i] =
                    decode<F>(blocks, smaller(own + i, last) * plan.row_blocks, smaller(first + lane, pieces - 1));
            }
            if (M == 1) round();
            __syncthreads();
            UNROLL for (int m = 0; m < M; m++) {
                if (m >= rows) break;
                const Piece input = {{rounded[m].run(place_of<F>(lane, 0)), rounded[m].run(place_of<F>(lane, 1))}};
                UNROLL for (int i = 0; i < EACH; i++) sums[m][i] = add_product<F>(weights[i], input, sums[m][i]);
            }
            __syncthreads();
        }
        UNROLL for (int m = 0; m < M; m++) {
            if (m >= rows) break;
            if (m > 0) __syncthreads();
            UNROLL for (int i = 0; i < EACH; i++) partial[i][threadIdx.x] = sums[m][i];
            __syncthreads();
            // A group of threads sums each row's parts, four to a thread.
            const u32 group = across / 4, i = lane >> (plan.shift - 2), place = lane & (group - 1),
                      row = tile * TILE + own + i;
            const float4 four = *reinterpret_cast<const float4*>(&partial[i][threadIdx.x - lane + 4 * place]);
            const f32 sum = group_reduce((four.x + four.y) + (four.z + four.w), group, Plus());
            if (place == 0 && row < plan.n) out[m * plan.out_m + row * plan.out_n] = convert<Out>(sum * scale);
        }
    }
}

// The least occupancy, as in matvec.hip. Only the leanest kernel has the registers for two.
template <class F, int M> constexpr int RESIDENT = same<F, Q4K> && M == 1 ? 2 : 1;

template <class F, class X, class Out, int M>
__global__ void __launch_bounds__(MOST_THREADS, (RESIDENT<F, M>))
    product(const Plan plan, const X* __restrict__ x, const u8* __restrict__ w, Out* __restrict__ out) {
    for (u32 first = blockIdx.y * M; first < plan.m; first += gridDim.y * M) {
        multiply<F, M>(plan, x + first * plan.x_m, w, out + first * plan.out_m,
                       M > 1 ? smaller<u32>(M, plan.m - first) : 1, 1.0f);
    }
}

template <class F, class X, class Out>
__global__ void __launch_bounds__(MOST_THREADS, 1)
    product_routed(const Plan plan, const Routes routes, const X* __restrict__ x, const u8* __restrict__ w,
                   Out* __restrict__ out, const u32* chosen, const u32* order, const f32* scales, const Report report) {
    for (u32 slot = blockIdx.y; slot < routes.slots; slot += gridDim.y) {
        Route route;
        if (!routes.find(slot, chosen, order, scales, report, route)) continue;
        const u8* expert = w + u64(route.expert) * plan.n * plan.row_blocks * F::BYTES;
        multiply<F, 1>(plan, x + route.from * plan.x_m, expert, out + route.to * plan.out_m, 1, route.scale);
    }
}
