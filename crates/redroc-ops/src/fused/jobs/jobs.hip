// The kernel that runs a few independent programs (program.h) in one launch. mod.rs plans it.
//
// Thread layout: workgroups have BLOCK threads, and blockIdx.y picks the job. A job's words, from AT on, are its number
// of items, and then a divisor for the length of each axis but the outermost, from the innermost out.
#include "program.h"

// Sets a row's indices along the outer axes from its number. The divisors of those axes start at the word AT.
template <int AT, class C> INLINE void locate_row(C& row, typename C::Index number) {
    using I = typename C::Index;
    constexpr int AXES = C::Steps::OUTER_AXES;
    UNROLL for (int axis = AXES - 1; axis > 0; axis--) {
        const Divisor len = row.words.divisor(AT + 2 * (AXES - 1 - axis));
        const I rest = len.divide(number);
        row.outer[axis] = number - rest * I(len.value);
        number = rest;
    }
    row.outer[0] = number;
}

// For a program that measures no row. An item is V adjacent elements, and each thread takes one.
template <class I, int V, int AT, class P> struct EachElement {
    template <int N> static INLINE void run(const Words<N>& words) {
        FOR_EACH_INDEX(I, item, words.at[AT]) {
            Row<P, I, V, N> row{words};
            I item_in_row = item;
            if constexpr (P::OUTER_AXES > 0) {
                const Divisor items_per_row = words.divisor(AT + 1);
                const I number = items_per_row.divide(item);
                item_in_row -= number * I(items_per_row.value);
                locate_row<AT + 3>(row, number);
            }
            row.store(item_in_row * V);
        }
    }
};

// For a program with a norm or a reduction. An item is a row, which a GROUP of threads measures and then computes,
// V elements at a time. If the program ONLY_REDUCES, it has nothing to store after the first column.
template <class I, int GROUP, int V, bool ONLY_REDUCES, int AT, class P> struct EachRow {
    template <int N> static INLINE void run(const Words<N>& words) {
        constexpr int GROUPS = BLOCK / GROUP;
        const I rows = words.at[AT];
        const RowGroup<I> group{GROUP, int(threadIdx.x % GROUP), I(words.divisor(AT + 1).value)};
        for (I number = blockIdx.x * GROUPS + threadIdx.x / GROUP; number < rows; number += gridDim.x * GROUPS) {
            Row<P, I, V, N> row{words};
            locate_row<AT + 3>(row, number);
            P::measure(row, group);
            const I end = ONLY_REDUCES ? 1 : group.row_len;
            for (I column = group.lane * V; column < end; column += GROUP * V) row.store(column);
        }
    }
};

template <int N, class... Jobs> __global__ void __launch_bounds__(BLOCK) jobs(const Words<N> words) {
    int job = 0;
    ((sizeof...(Jobs) == 1 || blockIdx.y == job++ ? Jobs::run(words) : void()), ...);
}
