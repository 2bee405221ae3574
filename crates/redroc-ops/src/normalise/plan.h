// What the kernels of softmax and the norms (normalise.hip and rescale.h) share: the plan that plan.rs fills in, and
// the layout of the workspace. A chunk is the stretch of a row that one group of threads holds in registers.
#pragma once
#include "walk.h"

enum Kind { Softmax, LogSoftmax, RmsNorm, LayerNorm };

template <Kind K> constexpr bool is_softmax = K == Softmax || K == LogSoftmax;
template <Kind K> constexpr bool is_norm = !is_softmax<K>;

// What one launch does. WHOLE is for rows of one chunk. For longer rows, MEASURE writes each chunk's statistics, and
// APPLY writes the output from the statistics of the whole row.
enum Stage : u32 { WHOLE, MEASURE, APPLY };

// The operands. The walk has only the first two.
enum { IN, OUT, WEIGHT, BIAS };

struct Plan {
    // The start of each row. A Walk turns a flat index into an offset in each tensor, or operand.
    Walk<2> rows;
    Divisor chunks_per_row;
    // The elements in a row, and in each of its chunks but the last.
    i64 length;
    i64 chunk_len;
    // A tile is one chunk for each group of a workgroup.
    i64 tiles;
    // Each operand's stride along a row.
    i64 strides[4];
    f64 epsilon;
    // A group of 1 << group_shift threads shares a chunk.
    u32 group_shift;
    Stage stage;
    f64 inverse_length;
    // A total below this may have lost digits to underflow. It is 0 where the epsilon hides such a loss.
    f64 min_safe_total;
};

// What is measured of a row or a chunk:
//
//               centre        total
//   softmax     the maximum   Σ exp(x − centre)
//   RMS norm    0             Σ x²
//   layer norm  the mean      Σ (x − centre)²
template <class C> struct Measures {
    C centre;
    C total;
};

// The workspace has the measures of every chunk. After them, for a norm, it has the factor that each chunk was
// multiplied by before it was measured (rescale.h). This finds those factors. I is the type of indices and offsets: i32
// where they all fit, or else i64.
template <class I, class C> INLINE C* scale_factors(const Plan& plan, Measures<C>* measures) {
    return reinterpret_cast<C*>(measures + I(plan.rows.count * plan.chunks_per_row.value));
}
