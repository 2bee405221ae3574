// The elementwise kernel, which computes an expression of up to seven inputs for each element of the output. mod.rs
// plans the launch.
//
// Thread layout: each thread has one flat index of the walk, and from there takes U steps along the unrolled axis
// (walk.h). At each step it makes one pack of V elements, and neighbouring threads make neighbouring packs. A thread
// issues all its loads first and computes afterwards, so that the loads' latencies overlap.
//
// If the tensors have a single axis whose length is no multiple of V, the first threads of workgroup 0 also do one
// each of the elements after the last pack, the tail.
#include "expr.h"
#include "pack.h"
#include "walk.h"

// Operand 0 is the output, and operand k + 1 is input k. The last is the position on the unrolled axis, which leaves
// room for seven inputs.
constexpr int OPERANDS = 9;

struct Plan {
    // One flat index for each thread. A step along the inner axis is a whole pack. A Walk turns a flat index into an
    // offset in each tensor, or operand.
    Walk<OPERANDS> walk;
    UnrolledAxis<OPERANDS> unrolled;
    // The bits of the expression's constants, in the compute type.
    u64 constants[MAX_CONSTANTS];
    // The index of the first element after the last whole pack, and how many such elements there are.
    i64 tail_start;
    u32 tail_len;
    // Bit k is set if input k is a splat: it is broadcast along the inner axis, so that one element fills a whole pack.
    u32 splat_inputs;
};

// Evaluates the expression E (expr.h) in the compute type C. A pack has V elements, and a thread makes U packs. I is
// the type of indices and offsets: i32 where they all fit, or else i64.
template <class E, class C, class I, int V, int U, class Out, class... In>
__global__ void __launch_bounds__(BLOCK) map(const Plan plan, Out* out, const In*... in) {
    constexpr int INPUTS = sizeof...(In);
    // A result that is stored in 16 bits or fewer may use the fast, less exact exponential and division.
    constexpr bool APPROXIMATE = is_narrow_float<Out>;
    const UnrolledAxis<OPERANDS>& unrolled = plan.unrolled;
    Values<C, INPUTS> values{{}, plan.constants};

    // A thread may take several indices, since the grid may be smaller than the work.
    FOR_EACH_INDEX(I, index, plan.walk.count) {
        I offsets[OPERANDS];
        plan.walk.locate(index, offsets);

        // The packs of every step, and of the current step. The spare slot keeps the arrays from being empty. A Pack is
        // up to 16 bytes of adjacent elements, which one instruction moves.
        Pack loaded[U][INPUTS + 1];
        Pack current[INPUTS + 1];

        // Load one input at a time, so that all of an input's packs are in flight together.
        int input = 0;
        const auto load_input = [&](const auto* from) {
            // The pointer is stepped, since an index would cost a product and a widening for each access.
            const auto load_steps = [&](auto read) {
                UNROLL for (int u = 0; u < U; u++) {
                    // An input that is broadcast along the unrolled axis is loaded only at step 0.
                    if (!unrolled.needs_load<I>(input + 1, u)) break;
                    if (unrolled.in_bounds(offsets, u)) {
                        from += u == 0 ? i64(offsets[input + 1]) : unrolled.strides[input + 1];
                        loaded[u][input] = read(from);
                    }
                }
            };
            if (V > 1 && plan.splat_inputs >> input & 1) {
                load_steps([](auto* element) { return Pack::repeat<V>(*element); });
            } else {
                load_steps([](auto* elements) { return Pack::load<V>(elements); });
            }
            input++;
        };
        // A fold expression: it calls `load_input` on each input's pointer in turn.
        (load_input(in), ...);

        // Compute and store one pack for each step.
        UNROLL for (int u = 0; u < U; u++) {
            if (!unrolled.in_bounds(offsets, u)) break;
            // The output steps its index: stores through a stepped pointer run slower on an H200.
            if (u > 0) offsets[0] += I(unrolled.strides[0]);
            UNROLL for (int k = 0; k < INPUTS; k++) {
                // A broadcast input keeps its pack from step 0.
                if (unrolled.needs_load<I>(k + 1, u)) current[k] = loaded[u][k];
            }
            Pack result{};
            UNROLL for (int v = 0; v < V; v++) {
                // The inputs differ in type, so this is a fold over `In` and not a loop over k.
                int k = 0;
                ((values.inputs[k] = convert<C>(current[k].template get<In>(v)), k++), ...);
                result.set(v, round_result<Out>(E::template evaluate<APPROXIMATE>(values)));
            }
            result.store<V>(out + offsets[0]);
        }
    }

    // The tail. Every operand has a stride of 1 or is a splat here, since V > 1 and there is one axis.
    if (V > 1 && blockIdx.x == 0 && threadIdx.x < plan.tail_len) {
        const I index = plan.tail_start + threadIdx.x;
        int k = 0;
        ((values.inputs[k] = convert<C>(in[plan.splat_inputs >> k & 1 ? 0 : index]), k++), ...);
        out[index] = round_result<Out>(E::template evaluate<APPROXIMATE>(values));
    }
}
