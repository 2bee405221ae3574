// The kernel that makes several small, independent copies of rows in one launch. batch.rs collects the copies.
//
// Thread layout: workgroups have BLOCK threads, and blockIdx.y picks the copy. Along x, each thread moves one unit of
// 16 bytes, counted in row-major order. The grid is as wide as the largest copy needs, so the threads past a smaller
// copy's end do nothing.
#include "walk.h"

// All sizes are in units of 16 bytes.
struct RowCopy {
    const uint4* from;
    uint4* to;
    // The length of a row.
    // A Divisor (walk.h) holds a number, `value`, and divides by it with a multiplication and a shift.
    Divisor width;
    // From the start of one row to the start of the next.
    i64 from_pitch;
    i64 to_pitch;
    // The size of all rows together.
    i64 units;
};

template <int N> struct Copies {
    RowCopy all[N];
};

template <int N> __global__ void __launch_bounds__(BLOCK) copy_rows(const Copies<N> copies) {
    // This is `copies.all[blockIdx.y]`, with constant indices so that the array is read from the kernel's arguments.
    RowCopy copy = copies.all[0];
    UNROLL for (int k = 1; k < N; k++) {
        if (blockIdx.y == k) copy = copies.all[k];
    }

    const int unit = blockIdx.x * BLOCK + threadIdx.x;
    if (unit >= copy.units) return;
    const int row = copy.width.divide(unit);
    const int column = unit - row * int(copy.width.value);
    copy.to[row * copy.to_pitch + column] = copy.from[row * copy.from_pitch + column];
}
