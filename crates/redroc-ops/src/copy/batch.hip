// Several small, independent copies of rows in one launch. Each has its own blocks along y.
#include "walk.h"

// In units of 16 bytes.
struct RowCopy {
    const uint4* from;
    uint4* to;
    Divisor width;
    i64 from_pitch, to_pitch, count;
};

template <int N> struct Copies {
    RowCopy all[N];
};

template <int N> __global__ void __launch_bounds__(BLOCK) copy_rows(const Copies<N> copies) {
    RowCopy copy = copies.all[0];
    UNROLL for (int k = 1; k < N; k++) {
        if (blockIdx.y == k) copy = copies.all[k];
    }
    const int index = blockIdx.x * BLOCK + threadIdx.x;
    if (index >= copy.count) return;
    const int row = copy.width.divide(index), column = index - row * int(copy.width.value);
    copy.to[row * copy.to_pitch + column] = copy.from[row * copy.from_pitch + column];
}
