// Decodes GGUF's formats for blocks of quantized weights into one common form, which is all that the kernels know.
//
// A block holds 32 or 256 weights. Here it is seen as runs of 16 adjacent weights, each with one scale and one offset.
// A thread decodes a piece at a time: the two runs of a block that are cheapest to read together, usually because
// their codes share bytes. Those runs need not be adjacent.
//
// A format is a struct with these members, where p numbers a piece in its block, and r is 0 or 1:
//
//   BYTES, PIECES, ALIGN    the block's size, its number of pieces, and the alignment of its address
//   HAS_OFFSETS             whether a run's offset can be other than 0
//   CENTRE                  if not 0, every run's offset is this many times its scale
//   SCALE_PER_RUN           whether the two runs of each 32 weights can differ in their scales or offsets
//   run(block, p, r)        decodes run r of piece p
//   run_index(p, r)         which of the block's runs that is, in the order of the weights
//   piece_of, half_of       the p and the r of the run with a given index
#pragma once
// Nearly every format has scales of f16, whatever the kernel's name says.
#ifndef WITH_F16
#define WITH_F16
#endif
#include "pack.h"

constexpr int RUN_LEN = 16;
// `PIECE_LEN` in mod.rs is the same.
constexpr int PIECE_LEN = 2 * RUN_LEN;

// Multiplying a byte by this copies it into all four bytes of a word.
constexpr u32 EACH_BYTE = 0x01010101;

// Weight i is scale · codes[i] − offset, where the codes are signed bytes.
struct Run {
    // A Pack is up to 16 bytes of adjacent elements, which one instruction moves.
    Pack codes;
    f32 scale;
    f32 offset;
};

struct Piece {
    Run runs[2];
};

// Loads 16 bytes from an address that is a multiple of ALIGN. It touches no other bytes, which may be past the buffer.
template <int ALIGN> INLINE Pack load_16_bytes(const u8* from) {
    if constexpr (ALIGN == 16) {
        return Pack::load<16>(from);
    } else if constexpr (ALIGN == 4) {
        const u32* words = reinterpret_cast<const u32*>(from);
        return {{words[0], words[1], words[2], words[3]}};
    } else {
#ifdef __AMDGCN__
        // AMD's GPUs load 16 bytes from any address in one instruction.
        Pack pack;
        __builtin_memcpy(&pack, __builtin_assume_aligned(from, 2), sizeof pack);
#else
        // The bytes are three aligned words and two halfwords, in one of two ways:
        //
        //   skew 0   | word | word | word | half | last |
        //   skew 2   | half | word | word | word | last |
        const u32 skew = u32(u64(from)) & 2;
        const u32* words = reinterpret_cast<const u32*>(from + skew);
        // The half is at byte 12 for a skew of 0, and at byte 0 for a skew of 2.
        const u32 half = *reinterpret_cast<const u16*>(from + (12 - 6 * skew));
        const u32 last = *reinterpret_cast<const u16*>(from + 14);
        // The wanted bytes start at byte 4 − skew of these words, so each word of the result is a funnel shift.
        const u32 window[5] = {half << 16, words[0], words[1], words[2], skew ? last : last << 16 | half};
        Pack pack;
        UNROLL for (int i = 0; i < 4; i++) {
            pack.words[i] = u32((u64(window[i + 1]) << 32 | window[i]) >> (32 - 8 * skew));
        }
#endif
        return pack;
    }
}

// `widen` converts a narrow float to f32, and leaves other types as they are.
INLINE f32 load_f16(const u8* from) { return widen(*reinterpret_cast<const f16*>(from)); }

// From each of 16 bytes, takes the BITS bits that start at the bit `from`, and moves them to start at the bit TO.
template <int BITS, int TO = 0> INLINE Pack bit_field(Pack bytes, int from) {
    UNROLL for (int i = 0; i < 4; i++) {
        bytes.words[i] = (bytes.words[i] >> from << TO) & (EACH_BYTE * (((1 << BITS) - 1) << TO));
    }
    return bytes;
}

INLINE Pack operator|(Pack a, Pack b) {
    UNROLL for (int i = 0; i < 4; i++) a.words[i] |= b.words[i];
    return a;
}

// The members that most formats share. In a block of 256, the pieces are the runs (0, 2), (1, 3), (4, 6), (5, 7)…
template <int Bytes, int Pieces> struct Format {
    static constexpr int BYTES = Bytes;
    static constexpr int PIECES = Pieces;
    // `BlockFormat::alignment` in format.rs is the same.
    static constexpr int ALIGN = Bytes % 16 == 0 ? 16 : Bytes % 4 == 0 ? 4 : 2;
    static constexpr bool HAS_OFFSETS = true;
    static constexpr int CENTRE = 0;
    static constexpr bool SCALE_PER_RUN = false;
    static INLINE int run_index(int p, int r) { return Pieces == 1 ? r : (p & 6) * 2 + 2 * r + (p & 1); }
    static INLINE int piece_of(int index) { return Pieces == 1 ? 0 : (index >> 1 & 6) | (index & 1); }
    static INLINE int half_of(int index) { return Pieces == 1 ? index : index >> 1 & 1; }
};

// Q4_0, Q4_1, Q5_0 and Q5_1: 32 codes of BITS bits.
//
//   | f16 scale | f16 minimum, if MINIMUM | 32 fifth bits, if BITS is 5 | 16 bytes of nibbles |
//
// Run 0 has the low nibbles, and run 1 the high. Without a minimum, the codes are centred on half their range.
template <int BITS, bool MINIMUM> struct Nibbles : Format<18 + 2 * MINIMUM + 4 * (BITS - 4), 1> {
    static constexpr int CENTRE = MINIMUM ? 0 : 1 << (BITS - 1);
    static INLINE Run run(const u8* block, int, int r) {
        Pack codes = bit_field<4>(load_16_bytes<Nibbles::ALIGN>(block + (Nibbles::BYTES - 16)), 4 * r);
        if constexpr (BITS == 5) {
            // Counted in halfwords, the 16 bits of run r follow the scale and any minimum.
            const u32 fifth_bits = reinterpret_cast<const u16*>(block)[1 + MINIMUM + r];
            // This spreads four bits over four bytes. The product has a copy of the four at every seventh bit, so bit j
            // of copy j lands on bit 0 of byte j.
            UNROLL for (int i = 0; i < 4; i++) {
                codes.words[i] |= ((fifth_bits >> 4 * i & 15) * 0x204081 & EACH_BYTE) << 4;
            }
        }
        const f32 scale = load_f16(block);
        // A run's offset is subtracted, so a minimum is negated. Centring subtracts half the range, times the scale.
        return {codes, scale, MINIMUM ? -load_f16(block + 2) : scale * CENTRE};
    }
};
struct Q4_0 : Nibbles<4, false> {};
struct Q4_1 : Nibbles<4, true> {};
struct Q5_0 : Nibbles<5, false> {};
struct Q5_1 : Nibbles<5, true> {};

// Q8_0, Q8_1 and Q8K: a scale, and signed bytes from the byte START on. Any sums that the block has are not needed.
template <class Scale, int START, int Bytes, int Pieces> struct SignedBytes : Format<Bytes, Pieces> {
    static constexpr bool HAS_OFFSETS = false;
    static INLINE int run_index(int p, int r) { return 2 * p + r; }
    static INLINE int piece_of(int index) { return index >> 1; }
    static INLINE int half_of(int index) { return index & 1; }
    static INLINE Run run(const u8* block, int p, int r) {
        return {load_16_bytes<SignedBytes::ALIGN>(block + START + RUN_LEN * run_index(p, r)),
                widen(*reinterpret_cast<const Scale*>(block)), 0.0f};
    }
};
struct Q8_0 : SignedBytes<f16, 2, 34, 1> {};
struct Q8_1 : SignedBytes<f16, 4, 36, 1> {};
struct Q8K : SignedBytes<f32, 4, 292, 8> {};

// The low two bits of a run's codes in Q2K and Q3K, from 64 bytes. Each half of those holds 128 weights: bits 0 and 1
// of its 32 bytes have the first 32, bits 2 and 3 the next 32, and so on.
template <int ALIGN> INLINE Pack low_two_bits(const u8* from, int p, int r) {
    // Bit 2 of p picks the half, and bit 0 the 16 bytes within it. Bit 1 and r pick the pair of bits.
    return bit_field<2>(load_16_bytes<ALIGN>(from + 8 * (p & 4) + 16 * (p & 1)), 2 * (p & 2) + 2 * r);
}

//   0    a byte for each run: its scale in the low nibble, and its minimum in the high
//   16   the 2-bit codes
//   80   an f16 that multiplies the scales
//   82   an f16 that multiplies the minima
struct Q2K : Format<84, 8> {
    static constexpr bool SCALE_PER_RUN = true;
    static INLINE Run run(const u8* block, int p, int r) {
        const u32 scale_and_minimum = block[run_index(p, r)];
        return {low_two_bits<ALIGN>(block + 16, p, r), load_f16(block + 80) * i32(scale_and_minimum & 15),
                load_f16(block + 82) * i32(scale_and_minimum >> 4)};
    }
};

//   0     the third bit of each code: bit j of the 32 bytes is for the weights from 32j on
//   32    the low two bits of each code; codes are centred on 4
//   96    the low four bits of each run's scale
//   104   the high two bits of each run's scale; scales are centred on 32
//   108   an f16 that multiplies the scales
struct Q3K : Format<110, 8> {
    static constexpr int CENTRE = 4;
    static constexpr bool SCALE_PER_RUN = true;
    static INLINE Run run(const u8* block, int p, int r) {
        const int index = run_index(p, r);
        // Runs 0 to 7 have the low nibbles, and runs 8 to 15 the high: `(index & 8) / 2` is a shift of 0 or 4.
        const int scale_low = block[96 + (index & 7)] >> (index & 8) / 2 & 15;
        // Each four runs have the next pair of bits: `p & 6` is 2 · (index / 4).
        const int scale_high = block[104 + (index & 3)] >> (p & 6) & 3;
        const f32 scale = load_f16(block + 108) * ((scale_low | scale_high << 4) - 32);
        return {low_two_bits<ALIGN>(block + 32, p, r) |
                    bit_field<1, 2>(load_16_bytes<ALIGN>(block + 16 * (p & 1)), (p & 6) + r),
                scale, CENTRE * scale};
    }
};

// Q4K and Q5K. Every 32 weights have a scale and a minimum of six bits.
//
//   0    an f16 that multiplies the scales
//   2    an f16 that multiplies the minima
//   4    scales 0 to 3, in the low six bits of a byte each; the high two bits are the high bits of scales 4 to 7
//   8    the same for the minima
//   12   the low four bits of scales 4 to 7 in the low nibbles, and those of minima 4 to 7 in the high nibbles
//   16   if BITS is 5, the fifth bit of each code: bit j of the 32 bytes is for the weights from 32j on
//   then 128 bytes of nibbles: each 32 bytes have 32 weights in their low nibbles, and the next 32 in their high
template <int BITS> struct ScaledNibbles : Format<144 + 32 * (BITS - 4), 8> {
    static INLINE Run run(const u8* block, int p, int r) {
        const Pack header = load_16_bytes<16>(block);
        Pack codes = bit_field<4>(load_16_bytes<16>(block + (ScaledNibbles::BYTES - 128) + 16 * p), 4 * r);
        if constexpr (BITS == 5) {
            codes = codes | bit_field<1, 4>(load_16_bytes<16>(block + 16 + 16 * (p & 1)), (p & 6) + r);
        }
        // This run's scale or minimum, which is number (p & 6) + r. It is extracted for both runs of the piece at once,
        // a byte each. From number 4 on, the low four bits come from `nibbles` and only the high two from `word`.
        const auto six_bits = [&](u32 word, u32 nibbles) {
            const u32 shift = 8 * (p & 2);
            const u32 nibble_mask = p < 4 ? 0 : 0x0f0f;
            const u32 both_runs =
                (word >> (shift + (p & 4) / 2) & (0x3f3f ^ nibble_mask)) | (nibbles >> shift & nibble_mask);
            return i32(r ? both_runs >> 8 : both_runs & 0xff);
        };
        return {codes, widen(header.get<f16>(0)) * six_bits(header.words[1], header.words[3]),
                widen(header.get<f16>(1)) * six_bits(header.words[2], header.words[3] >> 4)};
    }
};
struct Q4K : ScaledNibbles<4> {};
struct Q5K : ScaledNibbles<5> {};

//   0     the low four bits of each code: each 64 bytes have 64 weights in their low nibbles, and 64 in their high
//   128   the high two bits of each code, laid out as for `low_two_bits`; codes are centred on 32
//   192   each run's scale, as a signed byte
//   208   an f16 that multiplies the scales
struct Q6K : Format<210, 8> {
    static constexpr int CENTRE = 32;
    static constexpr bool SCALE_PER_RUN = true;
    static INLINE int run_index(int p, int r) { return 2 * (p & 4) + 4 * r + (p & 3); }
    static INLINE int piece_of(int index) { return (index >> 1 & 4) | (index & 3); }
    static INLINE int half_of(int index) { return index >> 2 & 1; }
    static INLINE Run run(const u8* block, int p, int r) {
        const Pack high_bits =
            bit_field<2, 4>(load_16_bytes<ALIGN>(block + 128 + 8 * (p & 4) + 16 * (p & 1)), (p & 2) + 4 * r);
        const f32 scale = load_f16(block + 208) * i32(static_cast<signed char>(block[192 + run_index(p, r)]));
        return {bit_field<4>(load_16_bytes<ALIGN>(block + 16 * p), 4 * r) | high_bits, scale, CENTRE * scale};
    }
};

// Decodes a piece of the row that starts at the block `first_block` of `blocks`. `piece` counts through the whole row.
template <class F> INLINE Piece decode(const u8* blocks, u32 first_block, u32 piece) {
    const u8* block = blocks + u64(first_block + piece / F::PIECES) * F::BYTES;
    return {{F::run(block, piece % F::PIECES, 0), F::run(block, piece % F::PIECES, 1)}};
}

// Which of a row's runs is run r of one of its pieces.
template <class F> INLINE u32 run_index_in_row(u32 piece, int r) {
    return piece / F::PIECES * (2 * F::PIECES) + F::run_index(piece % F::PIECES, r);
}

// Decodes the weights from 32 · `number` on, in the row that starts at `blocks`. Unlike a piece's, its runs are
// adjacent.
template <class F> INLINE Piece decode_adjacent(const u8* blocks, u32 number) {
    const u8* block = blocks + u64(number / F::PIECES) * F::BYTES;
    const auto run = [&](int index) { return F::run(block, F::piece_of(index), F::half_of(index)); };
    return {{run(number % F::PIECES * 2), run(number % F::PIECES * 2 | 1)}};
}
