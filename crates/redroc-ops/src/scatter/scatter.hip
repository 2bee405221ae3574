// Kernels that write or add to a tensor's elements by index, without atomics. plan.rs sorts the indices and plans the
// launches.
//
// A line is the elements along the indexed axis. Each line's indices come sorted, with the positions that they had, so
// the indices that name one element of the target form a run. An index's rank is its place in that order:
//
//   indices as given   7 2 7 5 2
//   rank               0 1 2 3 4
//   sorted             2 2 5 7 7
//   positions          1 4 3 0 2     where the source's elements are
//
// Thread layout: one thread for each rank of each line, or of V adjacent lines that share their indices. Only one
// thread of each run writes, so nothing depends on timing. `Index` is the element type of the indices.
#include "group.h"
#include "indices.h"
#include "pack.h"
#include "walk.h"

// So that no thread adds up a long run alone, there are levels of partial sums. Level 0 is the source, in the order of
// the ranks. A chunk of level l is 1 << (l · CHUNK_SHIFT) ranks, aligned to that size. Its sum exists only if the chunk
// lies within one run. plan.rs has the same number.
constexpr int CHUNK_SHIFT = 5;

// The operands of the walk. The first three are a line's offset in the source, the target and the sorted indices. LINE
// and RANK are not tensors, but give the line's number, and the rank within it.
enum Operand { SOURCE, TARGET, SORTED, LINE, RANK, OPERANDS };

struct Plan {
    // A Walk turns a flat index into an offset in each tensor, or operand.
    Walk<OPERANDS> walk;
    // Added to what the walk gives, for the axes that the host loops over.
    i64 origin[OPERANDS];
    // The indexed axis of the target.
    IndexedAxis indexed_axis;
    // The length of a line, and the strides within one. The positions have the layout of the sorted indices.
    i64 length;
    i64 source_stride;
    i64 sorted_stride;
    // The number of lines.
    i64 lines;
    // How many levels of sums above level 0 are ready.
    i64 levels;
};

// One thread's view of its V adjacent lines. I is the type of indices and offsets: i32 where they all fit, or else i64.
template <class T, class Index, class I, int V> struct Line {
    using C = Computed<T>;
    const Plan& plan;
    const T* source;
    const Index* indices;
    // Null if a line has just one element.
    const I* positions;
    I offsets[OPERANDS];

    // Finds this thread's line and rank in a tile. Returns false if the thread is past the last.
    INLINE bool locate(I tile) {
        const I flat_index = tile * BLOCK + threadIdx.x;
        if (flat_index >= I(plan.walk.count)) return false;
        plan.walk.locate(flat_index, offsets);
        UNROLL for (int k = 0; k < OPERANDS; k++) offsets[k] += I(plan.origin[k]);
        return true;
    }

    INLINE Index index_at(I rank) const { return indices[offsets[SORTED] + rank * I(plan.sorted_stride)]; }
    INLINE I target_offset(Index index) const { return offsets[TARGET] + I(index) * I(plan.indexed_axis.stride); }

    // The source's elements for a rank. The position is clamped because it comes from a workspace, which holds garbage
    // if the sort that fills it went into a graph capture and has not run (workspace.rs). A Pack is up to 16 bytes of
    // adjacent elements, which one instruction moves.
    INLINE Pack load_source(I rank) const {
        const I listed = positions ? positions[offsets[SORTED] + rank * I(plan.sorted_stride)] : rank;
        const I position = smaller<Bits<I>>(listed, plan.length - 1);
        return Pack::load<V>(source + (offsets[SOURCE] + position * I(plan.source_stride)));
    }

    // Where the sum is kept of the chunk that starts at a rank. The sums are a matrix with a column for each line, and
    // a row for each chunk of level 1, then of level 2, and so on.
    INLINE I sum_offset(int level, I rank) const {
        I row = rank >> (level * CHUNK_SHIFT);
        for (int below = 1; below < level; below++) row += I(plan.length) >> (below * CHUNK_SHIFT);
        return row * I(plan.lines) + offsets[LINE];
    }

    // Whether a chunk of a level starts at `rank`, and ends within the same run. `index` is the index at `rank`.
    INLINE bool has_chunk(int level, I rank, Index index) const {
        const I to_last = (I(1) << (level * CHUNK_SHIFT)) - 1;
        return (rank & to_last) == 0 && to_last < I(plan.length) - rank && index_at(rank + to_last) == index;
    }

    // Adds to `total` the chunk of a level that starts at a rank.
    INLINE void add_chunk(C (&total)[V], const C* sums, int level, I rank) const {
        if (level == 0) {
            const Pack pack = load_source(rank);
            // `widen` converts a narrow float to f32, and leaves other types as they are.
            UNROLL for (int v = 0; v < V; v++) total[v] = Plus{}(total[v], widen(pack.get<T>(v)));
        } else {
            const C* sum = sums + sum_offset(level, rank);
            UNROLL for (int v = 0; v < V; v++) total[v] = Plus{}(total[v], sum[v]);
        }
    }
};

// The last thread of each run copies its element to the target. The sort is stable, so that element was last in the
// source too. Raising the report makes the stream's next synchronisation fail.
template <class T, class Index, class I, int V>
__global__ void __launch_bounds__(BLOCK) scatter(const Plan plan, const T* source, const Index* indices,
                                                 const I* positions, T* target, const Report report) {
    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(I, tile, div_ceil<I>(plan.walk.count, BLOCK)) {
        Line<T, Index, I, V> line{plan, source, indices, positions};
        if (!line.locate(tile)) break;
        const I rank = line.offsets[RANK];
        const Index index = line.index_at(rank);
        if (rank + 1 < I(plan.length) && line.index_at(rank + 1) == index) continue;
        if (plan.indexed_axis.check(index, report)) {
            line.load_source(rank).template store<V>(target + line.target_offset(index));
        }
    }
}

// Makes the next level of sums. Here the walk visits only the first rank of each chunk of that level.
template <class T, class Index, class I, int V>
__global__ void __launch_bounds__(BLOCK)
    sum_chunks(const Plan plan, const T* source, const Index* indices, const I* positions, Computed<T>* sums) {
    const int below = plan.levels;
    FOR_EACH_TILE(I, tile, div_ceil<I>(plan.walk.count, BLOCK)) {
        Line<T, Index, I, V> line{plan, source, indices, positions};
        if (!line.locate(tile)) break;
        const I rank = line.offsets[RANK];
        if (!line.has_chunk(below + 1, rank, line.index_at(rank))) continue;

        Computed<T> total[V] = {};
        for (I i = 0; i < 1 << CHUNK_SHIFT; i++) {
            line.add_chunk(total, sums, below, rank + (i << (below * CHUNK_SHIFT)));
        }
        UNROLL for (int v = 0; v < V; v++) sums[line.sum_offset(below + 1, rank) + v] = total[v];
    }
}

// The first thread of each run adds the whole run to the target's element, in the largest chunks that fit.
template <class T, class Index, class I, int V>
__global__ void __launch_bounds__(BLOCK)
    scatter_add(const Plan plan, const T* source, const Index* indices, const I* positions, T* target,
                const Computed<T>* sums, const Report report) {
    FOR_EACH_TILE(I, tile, div_ceil<I>(plan.walk.count, BLOCK)) {
        Line<T, Index, I, V> line{plan, source, indices, positions};
        if (!line.locate(tile)) break;
        I rank = line.offsets[RANK];
        const Index index = line.index_at(rank);
        if ((rank > 0 && line.index_at(rank - 1) == index) || !plan.indexed_axis.check(index, report)) continue;

        const Pack old = Pack::load<V>(target + line.target_offset(index));
        Computed<T> total[V];
        UNROLL for (int v = 0; v < V; v++) total[v] = widen(old.get<T>(v));
        do {
            int level = 0;
            while (level < int(plan.levels) && line.has_chunk(level + 1, rank, index)) level++;
            line.add_chunk(total, sums, level, rank);
            rank += I(1) << (level * CHUNK_SHIFT);
        } while (rank < I(plan.length) && line.index_at(rank) == index);

        Pack result{};
        UNROLL for (int v = 0; v < V; v++) result.set(v, convert<T>(total[v]));
        result.store<V>(target + line.target_offset(index));
    }
}
