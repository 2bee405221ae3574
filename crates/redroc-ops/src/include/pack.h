// Vector loads and stores for the tensor kernels. A pack is up to 16 bytes of adjacent elements, which one instruction
// moves.
//
// A pack is four untyped words, whatever it holds, with the elements in memory order. Narrow elements stay packed,
// and so take few registers, until `get` extracts them.
#pragma once
#include "common.h"

// An index into a pack must be a constant once loops are unrolled. Otherwise the compiler moves the pack from
// registers to scratch memory.
struct Pack {
    u32 words[4];

    // Loads V elements. The address must be a multiple of their total size.
    template <int V, class T> static INLINE Pack load(const T* from) {
        constexpr int BYTES = V * sizeof(T);
        if constexpr (BYTES == 16) {
            const uint4 all = *reinterpret_cast<const uint4*>(from);
            return {{all.x, all.y, all.z, all.w}};
        } else if constexpr (BYTES == 8) {
            const uint2 all = *reinterpret_cast<const uint2*>(from);
            return {{all.x, all.y}};
        } else {
            static_assert(BYTES == 4 || BYTES <= 2, "no access has that size");
            // If<c, A, B> is the type A if c holds, or else B.
            return {{*reinterpret_cast<const If<BYTES == 4, u32, If<BYTES == 2, u16, u8>>*>(from)}};
        }
    }

    // Stores the first V elements, to an address that is aligned as for `load`.
    template <int V, class T> INLINE void store(T* to) const {
        constexpr int BYTES = V * sizeof(T);
        if constexpr (BYTES == 16) *reinterpret_cast<uint4*>(to) = make_uint4(words[0], words[1], words[2], words[3]);
        else if constexpr (BYTES == 8) *reinterpret_cast<uint2*>(to) = make_uint2(words[0], words[1]);
        else *reinterpret_cast<If<BYTES == 4, u32, If<BYTES == 2, u16, u8>>*>(to) = words[0];
    }

    // Element i, of a pack that holds elements of T.
    template <class T> INLINE T get(int i) const {
        if constexpr (sizeof(T) == 8) return from_bits<T>(u64(words[2 * i + 1]) << 32 | words[2 * i]);
        // The element starts at byte i · sizeof(T): over 4 that is its word, and the remainder its byte in the word.
        else return from_bits<T>(words[i * sizeof(T) / 4] >> (i * sizeof(T) % 4 * 8));
    }

    // Sets element i, whose bits must still be zero: the value is ORed in.
    template <class T> INLINE void set(int i, T x) {
        if constexpr (sizeof(T) == 8) {
            words[2 * i] = u32(to_bits(x));
            words[2 * i + 1] = u32(to_bits(x) >> 32);
        } else {
            words[i * sizeof(T) / 4] |= to_bits(x) << (i * sizeof(T) % 4 * 8);
        }
    }

    // A pack of V copies of x.
    template <int V, class T> static INLINE Pack repeat(T x) {
        Pack pack{};
        UNROLL for (int i = 0; i < V; i++) pack.set(i, x);
        return pack;
    }
};
