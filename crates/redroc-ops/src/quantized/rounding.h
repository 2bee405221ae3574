// Rounds activations to signed bytes that have one scale for every 32, so that quantized weights can multiply them with
// dot products of bytes.
#pragma once
#include "dot.h"
#include "formats.h"
#include "group.h"

// One thread's eight elements. Each is about scale · code.
struct RoundedEight {
    Pack codes;
    f32 scale;

    // The sum of the rounded elements of each `threads` neighbouring threads, which are 2 or 4.
    INLINE f32 sum_over(int threads) const {
        // A dot product with ones adds up the codes.
        const i32 own_sum = add_byte_dot(codes.words[0], EACH_BYTE, add_byte_dot(codes.words[1], EACH_BYTE, 0));
        return scale * group_reduce(own_sum, threads, Plus());
    }
};

// Each four neighbouring threads share a scale. A whole warp must make the call.
template <class X> INLINE RoundedEight round_to_bytes(const X (&x)[8]) {
    // Magnitudes are compared as integers, among which NaN is the highest. Starting from 2^-118 keeps 127 /
    // max_magnitude finite: the quotient is then below 2^125, and f32 ends at 2^128.
    u32 max_bits = to_bits(0x1p-118f);
    UNROLL for (int i = 0; i < 8; i++) max_bits = larger(max_bits, to_bits(widen(x[i])) & 0x7fffffff);
    const f32 max_magnitude = from_bits<f32>(group_reduce(max_bits, 4, [](u32 a, u32 b) { return larger(a, b); }));
    // `true` allows the fast, approximate division.
    const f32 inverse_scale = quotient<true>(127.0f, max_magnitude);

    Pack codes = {};
    // Adding 1.5 · 2^23 rounds to an integer, and leaves that integer in the float's low bits.
    UNROLL for (int i = 0; i < 8; i++) codes.set(i, u8(to_bits(fmaf(widen(x[i]), inverse_scale, 0x1.8p23f))));

    // Bytes hold no infinity: its code is the low byte of a NaN, which differs between GPUs. Adding zero times the
    // magnitude makes the scale NaN then, and so the product too.
    return {codes, fmaf(0.0f, max_magnitude, max_magnitude * (1.0f / 127))};
}
