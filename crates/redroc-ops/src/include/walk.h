// Turns a thread's flat index into an offset in each of several tensors of one shape, called the operands.
// walk.rs simplifies the axes and fills these structs in.
#pragma once
#include "common.h"

// The most axes that one launch walks. `MAX_RANK` in walk.rs is the same.
constexpr int MAX_RANK = 6;

// A divisor, prepared so that dividing a 32-bit index takes a multiplication and a shift.
struct Divisor {
    i64 value;
    // The low 32 bits of the 33-bit multiplier 2^(32 + shift) / value + 1.
    u32 magic;
    u32 shift;

    // index / value, for an index that is not negative. I is the type of indices and offsets: i32 where they all fit,
    // or else i64.
    template <class I> INLINE I divide(I index) const {
        // Adding the index accounts for the multiplier's top bit.
        if constexpr (sizeof(I) == 4) return (__umulhi(u32(index), magic) + u32(index)) >> shift;
        else return u64(index) / u64(value);
    }
};

// The axes of N operands. The flat index counts through them in row-major order.
//
// Every array here is read at a constant index, so that the compiler reads it from the kernel's arguments and makes
// no copy.
template <int N> struct Walk {
    // The number of flat indices.
    i64 count;
    // The number of axes, less the outermost.
    i64 inner_axes;
    // The inner axes' lengths, from the innermost out. The outermost axis needs no division.
    Divisor lengths[MAX_RANK - 1];
    // The inner axes' strides in the same order, with the outermost axis's always in the last slot.
    i64 strides[MAX_RANK][N];

    // Finds the offsets of a flat index in the first M operands.
    template <class I, int M> INLINE void locate(I index, I (&offsets)[M]) const {
        UNROLL for (int k = 0; k < M; k++) offsets[k] = 0;
        if (int(inner_axes) != 0) {
            UNROLL for (int axis = 0; axis < MAX_RANK - 1; axis++) {
                if (axis >= int(inner_axes)) break;
                const I outer_index = lengths[axis].divide(index);
                const I position = index - outer_index * I(lengths[axis].value);
                UNROLL for (int k = 0; k < M; k++) offsets[k] += position * I(strides[axis][k]);
                index = outer_index;
            }
        }
        UNROLL for (int k = 0; k < M; k++) offsets[k] += index * I(strides[MAX_RANK - 1][k]);
    }

    // The offset of a flat index in the first operand.
    template <class I> INLINE I offset(I index) const {
        I offsets[1];
        locate(index, offsets);
        return offsets[0];
    }
};

// Several steps that one thread takes along one axis, from the `offsets` that `Walk::locate` gave it. The steps share
// the cost of that call, and an operand that is broadcast along the axis is read only once.
//
// The last operand is no tensor: its offset is the position on the axis. `Axes::unrolled` has a drawing.
template <int N> struct UnrolledAxis {
    // From one step to the next, in each operand.
    i64 strides[N];
    // The first position that is past the axis.
    i64 end;

    template <class I> INLINE bool in_bounds(const I (&offsets)[N], int step) const {
        return offset(offsets, N - 1, step) < I(end);
    }

    // An operand's offset at a step.
    template <class I> INLINE I offset(const I (&offsets)[N], int operand, int step) const {
        return offsets[operand] + step * I(strides[operand]);
    }

    // Whether an operand must be loaded at a step. One that is broadcast along the axis is loaded only at step 0.
    template <class I> INLINE bool needs_load(int operand, int step) const {
        return step == 0 || I(strides[operand]) != 0;
    }
};
