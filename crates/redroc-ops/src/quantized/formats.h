// GGUF's block formats. Each decodes to pieces, which are all that the kernels know.
#pragma once
#ifndef WITH_F16
#define WITH_F16
#endif
#include "pack.h"

#define ROLLED _Pragma("unroll 1")

constexpr u32 EACH_BYTE = 0x01010101;

// 16 neighbouring weights, each of which is `scale` times a signed byte, less `offset`.
struct Run {
    Pack codes;
    f32 scale, offset;
};

// 32 weights of one block. They are the two runs that are cheapest to read together.
struct Piece {
    Run runs[2];
};

// The 16 bytes at an address that is a multiple of ALIGN, and no others.
template <int ALIGN> INLINE Pack sixteen(const u8* from) {
    if constexpr (ALIGN == 16) {
        return Pack::load<16>(from);
    } else if constexpr (ALIGN == 4) {
        const u32* words = reinterpret_cast<const u32*>(from);
        return {{words[0], words[1], words[2], words[3]}};
    } else {
        // Three aligned words, with either a half on each side or two halves after them.
        const u32 skew = u32(u64(from)) & 2;
        const u32* words = reinterpret_cast<const u32*>(from + skew);
        const u32 one = *reinterpret_cast<const u16*>(from + (12 - 6 * skew)),
                  last = *reinterpret_cast<const u16*>(from + 14);
        const u32 stream[5] = {one << 16, words[0], words[1], words[2], skew ? last : last << 16 | one};
        Pack pack;
        UNROLL for (int i = 0; i < 4; i++)
            pack.words[i] = u32((u64(stream[i + 1]) << 32 | stream[i]) >> (32 - 8 * skew));
        return pack;
    }
}

INLINE f32 half_at(const u8* from) { return widen(*reinterpret_cast<const f16*>(from)); }

// From each byte, BITS bits that start at `from`, moved to start at TO.
template <int BITS, int TO = 0> INLINE Pack field(Pack bytes, int from) {
    UNROLL for (int i = 0; i < 4; i++)
        bytes.words[i] = bytes.words[i] >> from << TO & EACH_BYTE * (((1 << BITS) - 1) << TO);
    return bytes;
}

INLINE Pack operator|(Pack a, Pack b) {
    UNROLL for (int i = 0; i < 4; i++) a.words[i] |= b.words[i];
    return a;
}

// A format has blocks of BYTES, with PIECES each. `run` decodes run r of a block's piece p, and
// `place` says which of the block's runs that is.
template <int Bytes, int Pieces> struct Blocks {
    static constexpr int BYTES = Bytes, PIECES = Pieces, ALIGN = Bytes % 16 == 0 ? 16 : Bytes % 4 == 0 ? 4 : 2;
    static constexpr bool OFFSETS = true;
    static INLINE int place(int p, int r) { return Pieces == 1 ? r : (p & 6) * 2 + 2 * r + (p & 1); }
};

// A scale, perhaps a minimum, perhaps each weight's fifth bit, and 32 nibbles.
template <int BITS, bool MINIMUM> struct Nibbles : Blocks<18 + 2 * MINIMUM + 4 * (BITS - 4), 1> {
    static INLINE Run run(const u8* block, int, int r) {
        Pack codes = field<4>(sixteen<Nibbles::ALIGN>(block + (Nibbles::BYTES - 16)), 4 * r);
        if constexpr (BITS == 5) {
            const u32 fifths = reinterpret_cast<const u16*>(block)[1 + MINIMUM + r];
            // The product has a copy of four bits at every seventh place, so one of them starts each byte.
            UNROLL for (int i = 0; i < 4; i++) codes.words[i] |= ((fifths >> 4 * i & 15) * 0x204081 & EACH_BYTE) << 4;
        }
        const f32 scale = half_at(block);
        return {codes, scale, MINIMUM ? -half_at(block + 2) : scale * (1 << (BITS - 1))};
    }
};
struct Q4_0 : Nibbles<4, false> {};
struct Q4_1 : Nibbles<4, true> {};
struct Q5_0 : Nibbles<5, false> {};
struct Q5_1 : Nibbles<5, true> {};

// A scale, and signed bytes from START on.
template <class Scale, int START, int Bytes, int Pieces> struct Signed : Blocks<Bytes, Pieces> {
    static constexpr bool OFFSETS = false;
    static INLINE int place(int p, int r) { return 2 * p + r; }
    static INLINE Run run(const u8* block, int p, int r) {
        return {sixteen<Signed::ALIGN>(block + START + 16 * place(p, r)), widen(*reinterpret_cast<const Scale*>(block)),
                0.0f};
    }
};
struct Q8_0 : Signed<f16, 2, 34, 1> {};
struct Q8_1 : Signed<f16, 4, 36, 1> {};
struct Q8K : Signed<f32, 4, 292, 8> {};

// The two low bits of a run's weights, from 64 bytes of which each half holds 128 weights.
template <int ALIGN> INLINE Pack crumbs(const u8* from, int p, int r) {
    return field<2>(sixteen<ALIGN>(from + 8 * (p & 4) + 16 * (p & 1)), 2 * (p & 2) + 2 * r);
}

// Four bits each of scale and minimum for 16 runs, the weights, and the two that scale those.
struct Q2K : Blocks<84, 8> {
    static INLINE Run run(const u8* block, int p, int r) {
        const u32 both = block[place(p, r)];
        return {crumbs<ALIGN>(block + 16, p, r), half_at(block + 80) * i32(both & 15),
                half_at(block + 82) * i32(both >> 4)};
    }
};

// The weights' third bits, their others, the low four and high two bits of 16 scales, and a scale for those.
struct Q3K : Blocks<110, 8> {
    static INLINE Run run(const u8* block, int p, int r) {
        const int at = place(p, r), low = block[96 + (at & 7)] >> (at & 8) / 2 & 15,
                  high = block[104 + (at & 3)] >> (p & 6) & 3;
        const f32 scale = half_at(block + 108) * ((low | high << 4) - 32);
        return {crumbs<ALIGN>(block + 32, p, r) | field<1, 2>(sixteen<ALIGN>(block + 16 * (p & 1)), (p & 6) + r), scale,
                4 * scale};
    }
};

// Two scales, for the six-bit scales and minima of every 32 weights that follow; perhaps fifth bits; and nibbles.
template <int BITS> struct ScaledNibbles : Blocks<144 + 32 * (BITS - 4), 8> {
    static INLINE Run run(const u8* block, int p, int r) {
        const Pack head = sixteen<16>(block);
        Pack codes = field<4>(sixteen<16>(block + (ScaledNibbles::BYTES - 128) + 16 * p), 4 * r);
        if constexpr (BITS == 5) codes = codes | field<1, 4>(sixteen<16>(block + 16 + 16 * (p & 1)), (p & 6) + r);
        // The first four of each kind fill a word, but for two bits a byte. Those top the last four's nibbles.
        const auto six_bits = [&](u32 word, u32 nibbles) {
            const u32 shift = 8 * (p & 2), low = p < 4 ? 0 : 0x0f0f;
            const u32 two = (word >> (shift + (p & 4) / 2) & (0x3f3f ^ low)) | (nibbles >> shift & low);
            return i32(r ? two >> 8 : two & 0xff);
        };
        return {codes, widen(head.get<f16>(0)) * six_bits(head.words[1], head.words[3]),
                widen(head.get<f16>(1)) * six_bits(head.words[2], head.words[3] >> 4)};
    }
};
struct Q4K : ScaledNibbles<4> {};
struct Q5K : ScaledNibbles<5> {};

// The weights' low four bits, their high two, a signed byte to scale each run, and a scale for those.
struct Q6K : Blocks<210, 8> {
    static INLINE int place(int p, int r) { return 2 * (p & 4) + 4 * r + (p & 3); }
    static INLINE Run run(const u8* block, int p, int r) {
        const Pack high = field<2, 4>(sixteen<ALIGN>(block + 128 + 8 * (p & 4) + 16 * (p & 1)), (p & 2) + 4 * r);
        const f32 scale = half_at(block + 208) * i32(static_cast<signed char>(block[192 + place(p, r)]));
        return {field<4>(sixteen<ALIGN>(block + 16 * p), 4 * r) | high, scale, 32 * scale};
    }
};

// One of the pieces of the row that starts `skipped` blocks on.
template <class F> INLINE Piece decode(const u8* blocks, u32 skipped, u32 piece) {
    const u8* block = blocks + u64(skipped + piece / F::PIECES) * F::BYTES;
    return {{F::run(block, piece % F::PIECES, 0), F::run(block, piece % F::PIECES, 1)}};
}

// Which of the row's runs is run r of that piece.
template <class F> INLINE u32 place_of(u32 piece, int r) {
    return piece / F::PIECES * (2 * F::PIECES) + F::place(piece % F::PIECES, r);
}
