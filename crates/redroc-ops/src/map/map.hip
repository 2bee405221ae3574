// Computes an expression of any number of inputs, for each element.
#include "expr.h"
#include "pack.h"
#include "walk.h"

// The output, up to seven inputs, and the stack's position.
constexpr int OPERANDS = 9;

struct Plan {
    // In packs.
    Walk<OPERANDS> walk;
    Stack<OPERANDS> stack;
    u64 constants[MAX_CONSTANTS];
    // Where the elements after the last pack start, and how many there are. Only a single axis leaves any.
    i64 tail_start;
    u32 tail;
    // A bit for each input that has one value for a whole pack.
    u32 repeated;
};

// Expression E in type C, with indices of type I. Each thread takes U packs of V elements.
template <class E, class C, class I, int V, int U, class Out, class... In>
__global__ void __launch_bounds__(BLOCK) map(const Plan plan, Out* out, const In*... in) {
    constexpr int N = sizeof...(In);
    constexpr bool ROUGH = is_narrow_float<Out>;
    const Stack<OPERANDS>& stack = plan.stack;
    Values<C, N> values{{}, plan.constants};

    FOR_EACH_INDEX(I, index, plan.walk.count) {
        I at[OPERANDS];
        plan.walk.locate(index, at);
        // The loads come first, an input at a time, so that all of an input's packs are under way together.
        Pack loaded[U][N + 1], packs[N + 1];
        int input = 0;
        const auto load_input = [&](const auto* from) {
            // The pointer is stepped, since an index would cost a product and a widening for each access.
            const auto load_packs = [&](auto read) {
                UNROLL for (int u = 0; u < U; u++) {
                    if (!stack.moves<I>(input + 1, u)) break;
                    if (stack.has(at, u)) {
                        from += u == 0 ? i64(at[input + 1]) : stack.steps[input + 1];
                        loaded[u][input] = read(from);
                    }
                }
            };
            if (V > 1 && plan.repeated >> input & 1) load_packs([](auto* value) { return Pack::repeat<V>(*value); });
            else load_packs([](auto* pack) { return Pack::load<V>(pack); });
            input++;
        };
        (load_input(in), ...);
        UNROLL for (int u = 0; u < U; u++) {
            if (!stack.has(at, u)) break;
            // The output steps its index: stores through a stepped pointer run slower on an H200.
            if (u > 0) at[0] += I(stack.steps[0]);
            UNROLL for (int k = 0; k < N; k++) {
                if (stack.moves<I>(k + 1, u)) packs[k] = loaded[u][k];
            }
            Pack result{};
            UNROLL for (int v = 0; v < V; v++) {
                int k = 0;
                ((values.inputs[k] = convert<C>(packs[k].template get<In>(v)), k++), ...);
                result.set(v, convert<Out>(E::template evaluate<ROUGH>(values)));
            }
            result.store<V>(out + at[0]);
        }
    }

    if (V > 1 && blockIdx.x == 0 && threadIdx.x < plan.tail) {
        const I index = plan.tail_start + threadIdx.x;
        int k = 0;
        ((values.inputs[k] = convert<C>(in[plan.repeated >> k & 1 ? 0 : index]), k++), ...);
        out[index] = convert<Out>(E::template evaluate<ROUGH>(values));
    }
}
