// One interface to the matrix cores of every GPU. Products, convolutions and attention are written once over it.
//
// This header alone names a matrix instruction, and it alone has inline PTX, with which the same kernels run on NVIDIA.
//
// The lanes of a wave together hold a tile of 16×16 sums in f32. `multiply` adds the product of two factors to it:
//
//   sums[row][column] += Σ left[row][k] · right[column][k],   for DEPTH values of k
//
// Both factors are read from rows in which k runs along adjacent elements. A family of GPUs is a template over the
// factors' type, and cores.rs chooses one. It has these members:
//
//   LANES                   the lanes that share a tile
//   DEPTH, DEPTH_BYTES      how much of a factor's row one `multiply` takes
//   COLUMNS, ROWS           a lane has the sums of ROWS rows in each of COLUMNS columns, at `sums[c * ROWS + i]`
//   column(c), row(i)       which columns and rows those are. The rows come in runs of ADJACENT, and
//                           row(i) is row(0) + row_offset(i).
//   load_left, load_right   read a factor from 16 rows in LDS (shared memory), which are `pitch` bytes apart
//   gather_right            reads a right factor from any memory, given the row for each of the lane's columns
//   as_right(sums, step)    makes sums the right factor of another product, whose k is their row. There are
//                           16 / DEPTH steps.
//   across_column           merges a value over the lanes that share a column
//
// For lane l of a wave:
//
//   | Family  | column(c)    | row(i)                        | Elements of a factor's row that the lane holds |
//   | Rdna3   | l % 16       | 2i + l / 16                   | all 16, so both half-waves hold the same       |
//   | Rdna4   | l % 16       | 8 (l / 16) + i                | 8, from 8 (l / 16) on                          |
//   | Cdna    | l % 16       | 4 (l / 16) + i                | 4, from 4 (l / 16) on                          |
//   | Nvidia  | l / 4 + 8c   | 2 (l % 4) + i % 2 + 8 (i / 2) | 2 from 2 (l % 4) on, and 2 more 8 further on   |
//   | NoCores | l / 4 + 8c   | the same; in f32, l % 4 + 4i  | a whole pack, of each row that it has a sum of |
#pragma once
#include "dot.h"
#include "group.h"

constexpr int TILE = 16;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define HAS_NVIDIA_CORES
#endif

template <int WORDS> struct Factor {
    u32 words[WORDS];

    // The address must be a multiple of 16 bytes, or of the factor's size if that is less.
    static INLINE Factor load(const u8* from) {
        constexpr int LEN = WORDS < 4 ? WORDS : 4;
        Factor factor;
        UNROLL for (int first = 0; first < WORDS; first += LEN) {
            const Pack pack = Pack::load<LEN>(reinterpret_cast<const u32*>(from) + first);
            UNROLL for (int i = 0; i < LEN; i++) factor.words[first + i] = pack.words[i];
        }
        return factor;
    }
};

// The high halves of two words, with that of `low` first.
INLINE u32 high_halves(u32 low, u32 high) {
#ifdef __AMDGCN__
    // Each byte of the selector picks a byte: 0 to 3 are the second operand's, and 4 to 7 the first's.
    return __builtin_amdgcn_perm(high, low, 0x07060302);
#else
    return __byte_perm(low, high, 0x7632);
#endif
}

// Two floats, rounded to a 16-bit type, in one word with `low` first.
//
// AMD's GPUs have no conversion to bf16, so there a tie rounds away from zero, which takes one addition. A NaN with
// every high bit of its fraction set then becomes a zero, unless it has been through `usual_nan`.
template <class T> INLINE u32 round_pair(f32 low, f32 high) {
#ifdef HAS_NVIDIA_CORES
    u32 pair;
    if constexpr (same<T, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    if constexpr (same<T, bf16>) return high_halves(to_bits(low) + 0x8000, to_bits(high) + 0x8000);
    else return to_bits(narrow<T>(low)) | to_bits(narrow<T>(high)) << 16;
#endif
}

INLINE f32 usual_nan(f32 x) { return x != x ? from_bits<f32>(0x7fc00000) : x; }

// `round_pair` for bf16, with a tie to even on every GPU.
INLINE u32 round_pair_to_even(f32 low, f32 high) {
#ifdef HAS_NVIDIA_CORES
    return round_pair<bf16>(low, high);
#else
    const auto rounded = [](f32 x) { return to_bits(x) + 0x7fff + (to_bits(x) >> 16 & 1); };
    return high_halves(rounded(low), rounded(high));
#endif
}

// A value that the compiler knows nothing about. What is computed from it cannot be moved to before this point, such as
// out of a loop, where it would take registers all the while.
INLINE u32 computed_here(u32 value) {
#ifdef __AMDGCN__
    asm volatile("" : "+v"(value));
#else
    asm volatile("" : "+r"(value));
#endif
    return value;
}

// 2^x in one instruction, which is good to about the last bit. A result below the normal range is 0.
INLINE f32 fast_exp2(f32 x) {
#ifdef __AMDGCN__
    return __builtin_amdgcn_exp2f(x);
#else
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#endif
}

// Moves one pack from global memory to LDS while the thread does other work. It is there, for this thread, after `wait`
// and `finish`. It may arrive at any time from `begin` on. A pack that does not `exist` is zeros, and is not read.
struct Transfer {
#ifdef HAS_NVIDIA_CORES
    INLINE void begin(u8* to, const u8* from, bool exists) {
        const u32 address = __cvta_generic_to_shared(to);
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(exists ? 16 : 0));
    }
    static INLINE void wait() { asm volatile("cp.async.wait_all;" ::: "memory"); }
    INLINE void finish(u8*) const {}
#else
    Pack held;
    INLINE void begin(u8*, const u8* from, bool exists) { held = exists ? Pack::load<16>(from) : Pack{}; }
    static INLINE void wait() {}
    INLINE void finish(u8* to) const { held.store<16>(to); }
#endif
};

// Keeps the loads that come after this from starting, and the work before it from being put off, until these sums are
// done. AMD's compiler would otherwise hold the factors of many multiplications at once, and run out of registers.
template <class Sums> INLINE void settle(Sums& sums) {
#ifdef __AMDGCN__
    if constexpr (__is_class(Sums)) {
        UNROLL for (f32& sum : sums.at) asm volatile("" : "+v"(sum) : : "memory");
    } else {
        asm volatile("" : "+v"(sums) : : "memory");
    }
#endif
}

template <class Sums, int ROWS, int COLUMNS> INLINE void settle_all(Sums (&tiles)[ROWS][COLUMNS]) {
    UNROLL for (int i = 0; i < ROWS * COLUMNS; i++) settle(tiles[i / COLUMNS][i % COLUMNS]);
}

// The layout in which four neighbouring lanes share two columns.
template <int Adjacent> struct QuadLayout {
    static constexpr int LANES = 32;
    static constexpr int COLUMNS = 2;
    static constexpr int ROWS = 4;
    static constexpr int ADJACENT = Adjacent;
    static constexpr bool LOADS_TRANSPOSED = false;

    struct Sums {
        f32 at[COLUMNS * ROWS];
        INLINE f32& operator[](int index) { return at[index]; }
        INLINE f32 operator[](int index) const { return at[index]; }
    };

    static INLINE int column(int c) { return threadIdx.x % LANES / 4 + 8 * c; }
    static INLINE int row_offset(int i) { return i % ADJACENT + 4 * ADJACENT * (i / ADJACENT); }
    static INLINE int row(int i) { return ADJACENT * (threadIdx.x % 4) + row_offset(i); }

    template <class Merge> static INLINE f32 across_column(f32 value, Merge merge) {
        value = merge(value, exchange(value, 1));
        return merge(value, exchange(value, 2));
    }
};

// Where each lane works out its own sums, from one PIECE of each of their rows and columns.
template <class Piece, int ADJACENT> struct LanewiseLayout : QuadLayout<ADJACENT> {
    using Quads = QuadLayout<ADJACENT>;
    static constexpr int DEPTH_BYTES = sizeof(Piece);

    struct Left {
        Piece rows[Quads::ROWS];
    };
    struct Right {
        Piece columns[Quads::COLUMNS];
    };

    static INLINE Left load_left(const u8* first, int pitch) {
        Left left;
        UNROLL for (int i = 0; i < Quads::ROWS; i++) left.rows[i] = Piece::load(first + Quads::row(i) * pitch);
        return left;
    }
    static INLINE Right gather_right(const u8* const (&rows)[2]) {
        return {{Piece::load(rows[0]), Piece::load(rows[1])}};
    }
    static INLINE Right load_right(const u8* first, int pitch) {
        return gather_right({first + Quads::column(0) * pitch, first + Quads::column(1) * pitch});
    }
};

// For GPUs without matrix cores, and for f32 on those whose cores would round it.
template <class T> struct NoCores : LanewiseLayout<Factor<4>, 4 / sizeof(T)> {
    using Layout = LanewiseLayout<Factor<4>, 4 / sizeof(T)>;
    using Element = T;
    using Sums = typename Layout::Sums;
    using Left = typename Layout::Left;
    using Right = typename Layout::Right;
    static constexpr int DEPTH = 16 / sizeof(T);

    static INLINE Pack as_pack(const Factor<4>& x) { return {{x.words[0], x.words[1], x.words[2], x.words[3]}}; }

    static INLINE void multiply(Sums& sums, const Left& left, const Right& right) {
        UNROLL for (int i = 0; i < 8; i++) {
            sums[i] = add_dot<T>(as_pack(left.rows[i % 4]), as_pack(right.columns[i / 4]), sums[i]);
        }
        settle(sums);
    }

    // The value that lane number LANE of this lane's four has.
    template <int LANE> static INLINE u32 from_quad(u32 value) {
#ifdef __AMDGCN__
        // The pattern names the source of each of the four lanes in two bits. Each 0xf leaves all lanes enabled.
        return __builtin_amdgcn_mov_dpp(value, 0x55 * LANE, 0xf, 0xf, true);
#else
        return __shfl_sync(~0u, value, LANE, 4);
#endif
    }

    // Each of the four lanes has one word of the pack.
    static INLINE Right as_right(const Sums& sums, int step) {
        Right right;
        UNROLL for (int c = 0; c < 2; c++) {
            u32 own;
            if constexpr (same<T, f32>) own = to_bits(sums[4 * c + step]);
            else own = round_pair<T>(sums[4 * c + 2 * step], sums[4 * c + 2 * step + 1]);
            right.columns[c] = {{from_quad<0>(own), from_quad<1>(own), from_quad<2>(own), from_quad<3>(own)}};
        }
        return right;
    }
};

#ifdef HAS_NVIDIA_CORES
// `mma` multiplies a matrix A of 16 rows by a matrix B of 8 columns. Here A is the right factor, and the left is two
// Bs, since only then do a lane's sums lie where it needs them in `as_right`.
template <class T> struct Nvidia : QuadLayout<2> {
    using Element = T;
    using Left = Factor<4>;
    using Right = Factor<4>;
    static constexpr int DEPTH = 16;
    static constexpr int DEPTH_BYTES = 32;
    static constexpr bool LOADS_TRANSPOSED = true;

// Loads four matrices of 8×8. Each eight lanes give the addresses of one matrix's rows.
#define LOAD_MATRICES(form, from)                                                                          \
    Factor<4> factor;                                                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"                \
                 : "=r"(factor.words[0]), "=r"(factor.words[1]), "=r"(factor.words[2]), "=r"(factor.words[3]) \
                 : "r"(u32(__cvta_generic_to_shared(from))));                                              \
    return factor

    static INLINE Left load_left(const u8* first, int pitch) {
        const int lane = threadIdx.x % LANES;
        LOAD_MATRICES("", first + (lane % 8 + lane / 16 * 8) * pitch + lane / 8 % 2 * 16);
    }
    static INLINE Right load_right(const u8* first, int pitch) {
        const int lane = threadIdx.x % LANES;
        LOAD_MATRICES("", first + lane % 16 * pitch + lane / 16 * 16);
    }
    // Like `load_left`, where the rows in memory go over k.
    static INLINE Left load_left_transposed(const u8* first, int pitch) {
        const int lane = threadIdx.x % LANES;
        LOAD_MATRICES(".trans", first + lane % 16 * pitch + lane / 16 * 16);
    }
    static INLINE Right gather_right(const u8* const (&rows)[2]) {
        const auto word = [&](int c, int half) {
            return reinterpret_cast<const u32*>(rows[c])[4 * half + threadIdx.x % 4];
        };
        return {{word(0, 0), word(1, 0), word(0, 1), word(1, 1)}};
    }

#define MMA(type)                                                                                                  \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
        "{%0, %1, %2, %3};"                                                                                        \
        : "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 4]), "+f"(sums[i + 5])                                   \
        : "r"(right.words[0]), "r"(right.words[1]), "r"(right.words[2]), "r"(right.words[3]), "r"(left.words[i]),  \
          "r"(left.words[i + 1]))

    static INLINE void multiply(Sums& sums, const Left& left, const Right& right) {
        UNROLL for (int i = 0; i < 4; i += 2) {
            if constexpr (same<T, f16>) MMA("f16");
            else MMA("bf16");
        }
    }

    static INLINE Right as_right(const Sums& sums, int) {
        const auto pair = [&](int i) { return round_pair<T>(sums[i], sums[i + 1]); };
        return {{pair(0), pair(4), pair(2), pair(6)}};
    }
};
#endif

#ifdef __AMDGCN__
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));

// What AMD's families share: a lane has one column, and WORDS words of a factor's row.
template <class T, int Lanes, int WORDS, int Adjacent> struct AmdLayout {
    using Element = T;
    using Left = Factor<WORDS>;
    using Right = Factor<WORDS>;
    static constexpr int LANES = Lanes;
    static constexpr int COLUMNS = 1;
    static constexpr int ROWS = TILE * TILE / LANES;
    static constexpr int ADJACENT = Adjacent;
    static constexpr int DEPTH = 16;
    static constexpr int DEPTH_BYTES = DEPTH * sizeof(T);
    static constexpr bool LOADS_TRANSPOSED = false;
    using Sums = Vector<f32, ROWS>;

    // Which 16 lanes this one is among.
    static INLINE int group() { return threadIdx.x % LANES / TILE; }
    static INLINE int column(int) { return threadIdx.x % TILE; }
    static INLINE int row_offset(int i) { return ADJACENT == 1 ? 2 * i : i; }
    static INLINE int row(int i) { return ADJACENT * group() + row_offset(i); }

    static INLINE Right gather_right(const u8* const (&rows)[1]) {
        return Right::load(rows[0] + group() * sizeof(Right) % DEPTH_BYTES);
    }
    static INLINE Right load_right(const u8* first, int pitch) { return gather_right({first + column(0) * pitch}); }
    static INLINE Left load_left(const u8* first, int pitch) { return load_right(first, pitch); }

    // The value of lane `own ^ mask`. The instruction names a lane by a byte address.
    static INLINE u32 from_lane(u32 value, int mask) {
        return __builtin_amdgcn_ds_bpermute((threadIdx.x % LANES ^ mask) * sizeof value, value);
    }
    template <class Merge> static INLINE f32 across_column(f32 value, Merge merge) {
        UNROLL for (int mask = TILE; mask < LANES; mask *= 2) {
            value = merge(value, from_bits<f32>(from_lane(to_bits(value), mask)));
        }
        return value;
    }

    // The lane's own sums, as elements.
    static INLINE Factor<ROWS * sizeof(T) / 4> rounded(const Sums& sums) {
        Factor<ROWS * sizeof(T) / 4> own;
        UNROLL for (int i = 0; i < ROWS * sizeof(T) / 4; i++) {
            if constexpr (same<T, f32>) own.words[i] = to_bits<f32>(sums[i]);
            else own.words[i] = round_pair<T>(sums[2 * i], sums[2 * i + 1]);
        }
        return own;
    }
    static INLINE auto as_right(const Sums& sums, int) { return rounded(sums); }

    // A factor, in the type that the compiler's built-ins take.
    static INLINE auto operand(const Left& factor) {
        return __builtin_bit_cast(Vector<If<same<T, f16>, _Float16, i16>, 2 * WORDS>, factor);
    }
};
#endif

#if HAS_AMD_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12)
template <class T> struct Rdna4 : AmdLayout<T, 32, 4, 8> {
    static INLINE void multiply(Vector<f32, 8>& sums, const Factor<4>& left, const Factor<4>& right) {
        const auto a = Rdna4::operand(left);
        const auto b = Rdna4::operand(right);
        if constexpr (same<T, f16>) sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, sums);
        else sums = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, sums);
    }
};
#elif HAS_AMD_BUILTIN(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32)
template <class T> struct Rdna3 : AmdLayout<T, 32, 8, 1> {
    static INLINE void multiply(Vector<f32, 8>& sums, const Factor<8>& left, const Factor<8>& right) {
        const auto a = Rdna3::operand(left);
        const auto b = Rdna3::operand(right);
        if constexpr (same<T, f16>) sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, sums);
        else sums = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, sums);
    }

    // The first half-wave has the even rows and the second the odd ones. Each needs all, so they swap and interleave.
    static INLINE Factor<8> as_right(const Vector<f32, 8>& sums, int) {
        const Factor<4> own = Rdna3::rounded(sums);
        // As in `high_halves`, where bytes 0 to 3 are this lane's, and 4 to 7 the other's.
        const u32 low_halves = Rdna3::group() == 0 ? 0x05040100 : 0x01000504;
        Factor<8> all;
        UNROLL for (int i = 0; i < 4; i++) {
            // Each digit of the two constants names a lane's source in the other half-wave.
            const u32 other =
                __builtin_amdgcn_permlanex16(own.words[i], own.words[i], 0x76543210, 0xfedcba98, false, false);
            all.words[2 * i] = __builtin_amdgcn_perm(other, own.words[i], low_halves);
            all.words[2 * i + 1] = __builtin_amdgcn_perm(other, own.words[i], low_halves + 0x02020202);
        }
        return all;
    }
};
#elif HAS_AMD_BUILTIN(__builtin_amdgcn_mfma_f32_16x16x16bf16_1k)
template <class T> struct Cdna : AmdLayout<T, 64, sizeof(T), 4> {
    // The three zeros switch off ways to share operands between lanes.
    static INLINE void multiply(Vector<f32, 4>& sums, const Factor<sizeof(T)>& left, const Factor<sizeof(T)>& right) {
        if constexpr (same<T, f32>) {
            UNROLL for (int i = 0; i < 4; i++) {
                const f32 a = from_bits<f32>(left.words[i]);
                sums = __builtin_amdgcn_mfma_f32_16x16x4f32(a, from_bits<f32>(right.words[i]), sums, 0, 0, 0);
            }
        } else if constexpr (same<T, f16>) {
            sums = __builtin_amdgcn_mfma_f32_16x16x16f16(Cdna::operand(left), Cdna::operand(right), sums, 0, 0, 0);
        } else {
            sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(Cdna::operand(left), Cdna::operand(right), sums, 0, 0, 0);
        }
    }
};
#endif
