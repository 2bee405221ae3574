// Turns an index into offsets in several tensors of one shape. walk.rs fills these in.
#pragma once
#include "common.h"

constexpr int MAX_RANK = 6;

struct Divisor {
    i64 value;
    u32 magic, shift;

    // Of an index that is not negative.
    template <class I> INLINE I divide(I index) const {
        if constexpr (sizeof(I) == 4) return (__umulhi(u32(index), magic) + u32(index)) >> shift;
        else return u64(index) / u64(value);
    }
};

// Every array is read at a constant index, so that a walk stays among the kernel's arguments.
template <int N> struct Walk {
    i64 count;
    // How many axes there are within the outermost. They come first, from the innermost out.
    i64 inner;
    Divisor lengths[MAX_RANK - 1];
    // The last are the outermost axis's.
    i64 strides[MAX_RANK][N];

    // For the first M operands.
    template <class I, int M> INLINE void locate(I index, I (&offsets)[M]) const {
        UNROLL for (int k = 0; k < M; k++) offsets[k] = 0;
        if (int(inner) != 0) {
            UNROLL for (int axis = 0; axis < MAX_RANK - 1; axis++) {
                if (axis >= int(inner)) break;
                const I rest = lengths[axis].divide(index), here = index - rest * I(lengths[axis].value);
                UNROLL for (int k = 0; k < M; k++) offsets[k] += here * I(strides[axis][k]);
                index = rest;
            }
        }
        UNROLL for (int k = 0; k < M; k++) offsets[k] += index * I(strides[MAX_RANK - 1][k]);
    }

    // For the first operand.
    template <class I> INLINE I offset(I index) const {
        I offsets[1];
        locate(index, offsets);
        return offsets[0];
    }
};

// Several steps for one thread along one axis, which cost one `locate` between them, and over which
// an operand that stays put is read once. The last operand is the position along that axis.
template <int N> struct Stack {
    i64 steps[N];
    i64 end;

    template <class I> INLINE bool has(const I (&offsets)[N], int step) const {
        return offset(offsets, N - 1, step) < I(end);
    }
    template <class I> INLINE I offset(const I (&offsets)[N], int operand, int step) const {
        return offsets[operand] + step * I(steps[operand]);
    }
    template <class I> INLINE bool moves(int operand, int step) const { return step == 0 || I(steps[operand]) != 0; }
};
