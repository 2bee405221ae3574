// Conversions between `float` and the other types, on which the 16-bit and 8-bit floats are built.
//
// Every number reaches a narrow type by way of `float`. Rounding twice to nearest could give the wrong neighbour, so
// the first step *rounds to odd*: it truncates, and sets the last bit if anything was lost. The second step then
// gives what a single rounding would, in any direction.
#pragma once

namespace redroc_cuda {

// The directions have the names of CUDA's suffixes: to nearest even, towards zero, down and up.
enum class Direction { rn, rz, rd, ru };

REDROC_INLINE float round_to_odd(float x) { return x; }

REDROC_INLINE float round_to_odd(double x) {
    const float nearest = float(x);
    if (nearest == x || x != x) return nearest;
    const bool grew = __builtin_fabs(double(nearest)) > __builtin_fabs(x);
    return bit_cast<float>((bit_cast<unsigned>(nearest) - grew) | 1);
}

template <class Integer> REDROC_INLINE float round_to_odd(Integer x) {
    if constexpr (sizeof(Integer) <= 2) return float(x);
    const unsigned long long magnitude = x < 0 ? 0ull - x : x;
    // A `float` keeps 24 of the 64 bits.
    const int lost_bits = 40 - __builtin_clzll(magnitude | 1 << 23);
    const unsigned long long kept = magnitude >> lost_bits;
    const float rounded = __builtin_ldexpf(float(unsigned(kept) | (kept << lost_bits != magnitude)), lost_bits);
    return x < 0 ? -rounded : rounded;
}

// Saturates. A NaN gives 0, or for 64 bits only the top bit.
template <class Integer> REDROC_INLINE Integer to_integer(float x, Direction direction) {
    constexpr bool is_signed = Integer(-1) < 0;
    constexpr Integer highest = Integer(~0ull >> (64 - 8 * sizeof(Integer) + is_signed));
    constexpr Integer lowest = Integer(~highest);
    if (x != x) return sizeof(Integer) == 8 ? Integer(1ull << 63) : 0;
    if (direction == Direction::rn) x = __builtin_rintf(x);
    if (direction == Direction::rd) x = __builtin_floorf(x);
    if (direction == Direction::ru) x = __builtin_ceilf(x);
    return x >= float(highest) ? highest : x <= float(lowest) ? lowest : Integer(x);
}

// The two 16-bit formats. Each works on a number's bits.

struct Half {
    static REDROC_INLINE float widen(unsigned short bits) { return bit_cast<_Float16>(bits); }
    static REDROC_INLINE unsigned short nearest(float x) { return bit_cast<unsigned short>(_Float16(x)); }
    static REDROC_INLINE unsigned short fma(unsigned short a, unsigned short b, unsigned short c) {
        const _Float16 result = __builtin_fmaf16(bit_cast<_Float16>(a), bit_cast<_Float16>(b), bit_cast<_Float16>(c));
        return bit_cast<unsigned short>(result);
    }
};

// This format is the upper half of a `float`.
struct Bfloat16 {
    static REDROC_INLINE float widen(unsigned short bits) { return bit_cast<float>(unsigned(bits) << 16); }
    static REDROC_INLINE unsigned short nearest(float x) {
        const unsigned bits = bit_cast<unsigned>(x);
        // Just under half a step is added, or exactly half to an odd number, so that a tie goes to the even one.
        return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
    // This rounds twice, since few of AMD's GPUs have the instruction.
    static REDROC_INLINE unsigned short fma(unsigned short a, unsigned short b, unsigned short c) {
        return nearest(__builtin_fmaf(widen(a), widen(b), widen(c)));
    }
};

// The bits of `number` in a 16-bit format. If the nearest value is on the wrong side, its neighbour is the answer.
template <class Format, class Number>
REDROC_INLINE unsigned short narrow(Number number, Direction direction = Direction::rn) {
    const float x = round_to_odd(number);
    const unsigned short bits = Format::nearest(x);
    if (direction == Direction::rn) return bits;

    const float nearest_size = __builtin_fabsf(Format::widen(bits));
    const bool away_from_zero = direction == (x < 0 ? Direction::rd : Direction::ru);
    return away_from_zero ? bits + (nearest_size < __builtin_fabsf(x)) : bits - (nearest_size > __builtin_fabsf(x));
}
}
