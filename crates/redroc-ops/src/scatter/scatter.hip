// Writes by index. The indices of each line come sorted, with the places that they had, so those that
// name one element form a run. One thread writes that element, and nothing depends on timing.
#include "group.h"
#include "indices.h"
#include "pack.h"
#include "walk.h"

// So that no thread adds a long run alone, each level holds the sums of aligned chunks of the level
// below, wherever a chunk lies within one run. Level 0 is the source.
constexpr int CHUNK_SHIFT = 5;

// The offsets of a line in the source, in the target and among the sorted indices; the line's number;
// and a rank in its sorted order.
enum Operand { SOURCE, TARGET, SORTED, LINE, RANK, OPERANDS };

struct Plan {
    Walk<OPERANDS> walk;
    i64 origin[OPERANDS];
    IndexedAxis axis;
    // Within a line.
    i64 length, source_step, sorted_step;
    i64 lines;
    // How many levels of sums are ready.
    i64 levels;
};

// What one thread sees of its V neighbouring lines.
template <class T, class Index, class I, int V> struct Line {
    using C = Computed<T>;
    const Plan& plan;
    const T* source;
    const Index* indices;
    const I* places;
    I at[OPERANDS];

    // Whether there is any work for this thread.
    INLINE bool locate(I tile) {
        const I item = tile * BLOCK + threadIdx.x;
        if (item >= I(plan.walk.count)) return false;
        plan.walk.locate(item, at);
        UNROLL for (int k = 0; k < OPERANDS; k++) at[k] += I(plan.origin[k]);
        return true;
    }

    INLINE Index index(I rank) const { return indices[at[SORTED] + rank * I(plan.sorted_step)]; }
    INLINE I target(Index index) const { return at[TARGET] + I(index) * I(plan.axis.stride); }

    INLINE Pack load(I rank) const {
        const I listed = places ? places[at[SORTED] + rank * I(plan.sorted_step)] : rank;
        const I place = smaller<Bits<I>>(listed, plan.length - 1);
        return Pack::load<V>(source + (at[SOURCE] + place * I(plan.source_step)));
    }

    // Where the sum is kept of the chunk that starts at a rank.
    INLINE I chunk(int level, I rank) const {
        I row = rank >> (level * CHUNK_SHIFT);
        for (int below = 1; below < level; below++) row += I(plan.length) >> (below * CHUNK_SHIFT);
        return row * I(plan.lines) + at[LINE];
    }

    // Whether a chunk of a level starts at a rank that has this index, and ends within its run.
    INLINE bool has_chunk(int level, I rank, Index own) const {
        const I rest = (I(1) << (level * CHUNK_SHIFT)) - 1;
        return (rank & rest) == 0 && rest < I(plan.length) - rank && index(rank + rest) == own;
    }

    INLINE void add(C (&total)[V], const C* sums, int level, I rank) const {
        if (level == 0) {
            const Pack pack = load(rank);
            UNROLL for (int v = 0; v < V; v++) total[v] = Plus{}(total[v], widen(pack.get<T>(v)));
        } else {
            const C* sum = sums + chunk(level, rank);
            UNROLL for (int v = 0; v < V; v++) total[v] = Plus{}(total[v], sum[v]);
        }
    }
};

// The last of each run is written.
template <class T, class Index, class I, int V>
__global__ void __launch_bounds__(BLOCK)
    scatter(const Plan plan, const T* source, const Index* indices, const I* places, T* target, const Report report) {
    FOR_EACH_TILE(I, tile, tiles_of<I>(plan.walk.count, BLOCK)) {
        Line<T, Index, I, V> line{plan, source, indices, places};
        if (!line.locate(tile)) break;
        const I rank = line.at[RANK];
        const Index own = line.index(rank);
        if (rank + 1 < I(plan.length) && line.index(rank + 1) == own) continue;
        if (plan.axis.admits(own, report)) line.load(rank).template store<V>(target + line.target(own));
    }
}

// Makes the next level. The walk visits the first rank of each of its chunks.
template <class T, class Index, class I, int V>
__global__ void __launch_bounds__(BLOCK)
    sum_chunks(const Plan plan, const T* source, const Index* indices, const I* places, Computed<T>* sums) {
    const int below = plan.levels;
    FOR_EACH_TILE(I, tile, tiles_of<I>(plan.walk.count, BLOCK)) {
        Line<T, Index, I, V> line{plan, source, indices, places};
        if (!line.locate(tile)) break;
        const I rank = line.at[RANK];
        if (!line.has_chunk(below + 1, rank, line.index(rank))) continue;
        Computed<T> total[V] = {};
        for (I i = 0; i < 1 << CHUNK_SHIFT; i++) line.add(total, sums, below, rank + (i << (below * CHUNK_SHIFT)));
        UNROLL for (int v = 0; v < V; v++) sums[line.chunk(below + 1, rank) + v] = total[v];
    }
}

// The first of each run adds all of it, in the largest chunks that fit.
template <class T, class Index, class I, int V>
__global__ void __launch_bounds__(BLOCK)
    scatter_add(const Plan plan, const T* source, const Index* indices, const I* places, T* target,
                const Computed<T>* sums, const Report report) {
    FOR_EACH_TILE(I, tile, tiles_of<I>(plan.walk.count, BLOCK)) {
        Line<T, Index, I, V> line{plan, source, indices, places};
        if (!line.locate(tile)) break;
        I rank = line.at[RANK];
        const Index own = line.index(rank);
        if ((rank > 0 && line.index(rank - 1) == own) || !plan.axis.admits(own, report)) continue;

        const Pack old = Pack::load<V>(target + line.target(own));
        Computed<T> total[V];
        UNROLL for (int v = 0; v < V; v++) total[v] = widen(old.get<T>(v));
        do {
            int level = 0;
            while (level < int(plan.levels) && line.has_chunk(level + 1, rank, own)) level++;
            line.add(total, sums, level, rank);
            rank += I(1) << (level * CHUNK_SHIFT);
        } while (rank < I(plan.length) && line.index(rank) == own);
        Pack result{};
        UNROLL for (int v = 0; v < V; v++) result.set(v, convert<T>(total[v]));
        result.store<V>(target + line.target(own));
    }
}
