// What is sorted: a key that orders as an unsigned integer, with its element's place in the line.
// No two items of a line are equal, so any way of sorting them is stable.
#pragma once
#include "common.h"

// For elements of up to 32 bits, in lines of fewer than 2^32.
struct Narrow {
    static constexpr int PER_THREAD = 16;
    u64 both;

    static INLINE Narrow make(u64 key, u64 place) { return {key << 32 | u32(place)}; }
    static INLINE Narrow pick(bool first, Narrow a, Narrow b) { return {first ? a.both : b.both}; }
    INLINE u32 key() const { return both >> 32; }
    INLINE u32 place() const { return both; }
    INLINE bool operator<(Narrow other) const { return both < other.both; }
};

struct alignas(16) Wide {
    static constexpr int PER_THREAD = 8;
    u64 high, low;

    static INLINE Wide make(u64 key, u64 place) { return {key, place}; }
    static INLINE Wide pick(bool first, Wide a, Wide b) { return {first ? a.high : b.high, first ? a.low : b.low}; }
    INLINE u64 key() const { return high; }
    INLINE u64 place() const { return low; }
    INLINE bool operator<(Wide other) const { return (high < other.high) | ((high == other.high) & (low < other.low)); }
};

// Comes after every real item.
template <class Item> INLINE Item filler() { return Item::make(~0ull, ~0ull); }

// Turns an element's bits into a key and back. It is an argument, so types of one size share kernels.
struct Coding {
    // The sign's bit, or 0.
    u64 sign;
    // For a float, the bits of the largest magnitude that is not NaN. For an integer, 0.
    u64 largest;
    // All ones for a descending order.
    u64 flip;

    template <class B> INLINE B encode(B bits) const {
        const B zero = sign, size = bits & (zero - 1);
        const B ordered = size > B(largest) ? zero + B(largest) + 1 : bits & zero ? zero - size : zero + size;
        return (largest ? ordered : bits ^ zero) ^ B(flip);
    }

    // Both zeros have one key, and so have all NaNs.
    template <class B> INLINE bool is_shared(B key) const {
        key ^= B(flip);
        return largest && (key == B(sign) || key > B(sign + largest));
    }

    template <class B> INLINE B decode(B key) const {
        const B zero = sign;
        key ^= B(flip);
        return largest && key < zero ? (zero - key) | zero : key ^ zero;
    }
};
