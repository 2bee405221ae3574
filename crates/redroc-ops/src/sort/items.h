// What the sort kernels compare. An item is a key, which orders as an unsigned integer, and its element's position in
// the input's line, which is the elements along the sorted axis. Positions break ties, so no two items of a line are
// equal, and any way of sorting them is stable.
//
// The two item types have the same members. `PER_THREAD` is how many items a thread holds: 128 bytes of either type.
// `select` is `first ? a : b`, done on the integers inside.
#pragma once
#include "common.h"

// For elements of up to 32 bits, in lines of fewer than 2^32. One 64-bit comparison orders two items.
struct Narrow {
    static constexpr int PER_THREAD = 16;
    u64 bits;

    static INLINE Narrow make(u64 key, u64 position) { return {key << 32 | u32(position)}; }
    static INLINE Narrow select(bool first, Narrow a, Narrow b) { return {first ? a.bits : b.bits}; }
    INLINE u32 key() const { return bits >> 32; }
    INLINE u32 position() const { return bits; }
    INLINE bool operator<(Narrow other) const { return bits < other.bits; }
};

// For any elements and lines.
struct alignas(16) Wide {
    static constexpr int PER_THREAD = 8;
    u64 high;
    u64 low;

    static INLINE Wide make(u64 key, u64 position) { return {key, position}; }
    static INLINE Wide select(bool first, Wide a, Wide b) { return {first ? a.high : b.high, first ? a.low : b.low}; }
    INLINE u64 key() const { return high; }
    INLINE u64 position() const { return low; }
    INLINE bool operator<(Wide other) const { return (high < other.high) | ((high == other.high) & (low < other.low)); }
};

// An item that comes after every real one. It pads a sorted stretch of items that is too short.
template <class Item> INLINE Item sentinel() { return Item::make(~0ull, ~0ull); }

// Turns an element's bits into a key, and back. It is an argument and not a type, so that all element types of one size
// share their kernels.
//
// An integer's key is its bits with any sign bit flipped. A float's key is `sign_bit` plus or minus its magnitude:
//
//   -∞ … -1 … ±0 … 1 … ∞   NaN
//             │         │   └ one more than that of ∞
//         sign_bit      └ sign_bit + max_magnitude
struct KeyCoding {
    // The element type's sign bit, or 0 if it is unsigned.
    u64 sign_bit;
    // For a float, the bits of the largest magnitude that is not NaN. For an integer, 0.
    u64 max_magnitude;
    // XORed into every key: all ones for a descending order, and otherwise 0.
    u64 flip;

    template <class B> INLINE B encode(B bits) const {
        const B sign = sign_bit;
        const B magnitude = bits & (sign - 1);
        const B float_key = magnitude > B(max_magnitude) ? sign + B(max_magnitude) + 1
                            : bits & sign                ? sign - magnitude
                                                         : sign + magnitude;
        return (max_magnitude ? float_key : bits ^ sign) ^ B(flip);
    }

    // Whether several bit patterns have this key, so that `decode` cannot tell which it was. Both zeros have one key,
    // and so have all NaNs.
    template <class B> INLINE bool is_ambiguous(B key) const {
        key ^= B(flip);
        return max_magnitude && (key == B(sign_bit) || key > B(sign_bit + max_magnitude));
    }

    template <class B> INLINE B decode(B key) const {
        const B sign = sign_bit;
        key ^= B(flip);
        // A float's key below `sign` is a negative number, whose magnitude is the distance. Otherwise, as for an
        // integer, flipping the sign bit gives the element back.
        return max_magnitude && key < sign ? (sign - key) | sign : key ^ sign;
    }
};
