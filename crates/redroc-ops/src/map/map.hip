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
        // All loads are under way before any is waited for.
        Pack loaded[U][N + 1], packs[N + 1];
        // Pointers are stepped, since an index would cost a product and a widening for each access.
        const auto load_all = [&](const In*... cursors) {
            UNROLL for (int u = 0; u < U; u++) {
                int k = 0;
                const auto load = [&](auto*& from) {
                    if (stack.moves<I>(k + 1, u)) {
                        from += u == 0 ? i64(at[k + 1]) : stack.steps[k + 1];
                        loaded[u][k] = V > 1 && plan.repeated >> k & 1 ? Pack::repeat<V>(*from) : Pack::load<V>(from);
                    }
                    k++;
                };
                if (stack.has(at, u)) (load(cursors), ...);
            }
        };
        load_all(in...);
        Out* to = out + at[0];
        UNROLL for (int u = 0; u < U; u++) {
            if (!stack.has(at, u)) break;
            if (u > 0) to += stack.steps[0];
            UNROLL for (int k = 0; k < N; k++) {
                if (stack.moves<I>(k + 1, u)) packs[k] = loaded[u][k];
            }
            Pack result{};
            UNROLL for (int v = 0; v < V; v++) {
                int k = 0;
                ((values.inputs[k] = convert<C>(packs[k].template get<In>(v)), k++), ...);
                result.set(v, convert<Out>(E::template evaluate<ROUGH>(values)));
            }
            result.store<V>(to);
        }
    }

    if (V > 1 && blockIdx.x == 0 && threadIdx.x < plan.tail) {
        const I index = plan.tail_start + threadIdx.x;
        int k = 0;
        ((values.inputs[k] = convert<C>(in[plan.repeated >> k & 1 ? 0 : index]), k++), ...);
        out[index] = convert<Out>(E::template evaluate<ROUGH>(values));
    }
}
