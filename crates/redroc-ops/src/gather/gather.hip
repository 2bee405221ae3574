// The kernel of `gather` and `index_select`. For each position of the output, it copies what an index picks along one
// axis of the input. mod.rs plans the launch.
//
// The kernel moves items of BYTES bytes: one element, or several adjacent elements that share an index.
//
// Thread layout: each thread has one flat index of the walk, and takes U steps along the unrolled axis (walk.h), with
// one item at each. Neighbouring threads write neighbouring items. A thread loads all its indices, then all its items,
// and then stores, so that the loads of each kind are in flight together.
#include "indices.h"
#include "pack.h"
#include "walk.h"

// The operands of the walk. POSITION is the position on the unrolled axis.
enum { OUT, IN, INDICES, POSITION, OPERANDS };

struct Plan {
    // Offsets are in bytes for the output and the input, and in elements for the indices. The input's offset leaves out
    // the indexed axis. A Walk turns a flat index into an offset in each tensor, or operand.
    Walk<OPERANDS> walk;
    UnrolledAxis<OPERANDS> unrolled;
    // The stride is in bytes.
    IndexedAxis indexed_axis;
};

// `Index` is the element type of `indices`. BYTES is the size of an item, and U the items for each thread. I is the
// type of indices and offsets: i32 where they all fit, or else i64. Raising the report makes the stream's next
// synchronisation fail.
template <class Index, class I, int BYTES, int U>
__global__ void __launch_bounds__(BLOCK)
    gather(const Plan plan, u8* out, const u8* in, const Index* indices, const Report report) {
    const UnrolledAxis<OPERANDS>& unrolled = plan.unrolled;
    // A thread may take several indices, since the grid may be smaller than the work.
    FOR_EACH_INDEX(I, index, plan.walk.count) {
        I offsets[OPERANDS];
        plan.walk.locate(index, offsets);

        Index loaded_indices[U];
        // The index of the current step. It carries over if the steps share one.
        Index picked;
        // An item stays zero if its index is padding or out of range. A Pack is up to 16 bytes of adjacent elements,
        // which one instruction moves.
        Pack items[U] = {};

        UNROLL for (int u = 0; u < U; u++) {
            // A step may lie past the axis's end. If all steps share one index, only step 0 needs to load it.
            if (unrolled.in_bounds(offsets, u) && unrolled.needs_load<I>(INDICES, u)) {
                loaded_indices[u] = indices[unrolled.offset(offsets, INDICES, u)];
            }
        }
        UNROLL for (int u = 0; u < U; u++) {
            if (!unrolled.in_bounds(offsets, u)) break;
            if (unrolled.needs_load<I>(INDICES, u)) picked = loaded_indices[u];
            // The check fails for padding (an index that stands for no element), and for an index out of range. Only
            // the second raises the report.
            if (!plan.indexed_axis.check(picked, report)) continue;
            const I offset = unrolled.offset(offsets, IN, u) + I(picked) * I(plan.indexed_axis.stride);
            items[u] = Pack::load<BYTES>(in + offset);
        }
        UNROLL for (int u = 0; u < U; u++) {
            if (unrolled.in_bounds(offsets, u)) items[u].template store<BYTES>(out + unrolled.offset(offsets, OUT, u));
        }
    }
}
