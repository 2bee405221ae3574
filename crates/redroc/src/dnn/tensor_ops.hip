// Elementwise arithmetic on two tensors, of which the second may be repeated.

// In the order of `TensorOp`.
enum Operation : u32 { ADD, MUL, MIN, MAX };

// `a` and `b` may be `c`. With a `gamma` of zero, `c` is not read.
template <class T>
__global__ void __launch_bounds__(BLOCK)
    combine(u32 operation, u32 len, const Axes b_axes, f32 alpha, const T* a, f32 beta, const T* b, f32 gamma, T* c) {
    for_each_share(len, [&](auto share) {
        const auto as = share.load(a);
        const auto bs = share.broadcast(b_axes, [&](u32 offset) { return beta * f32(b[offset]); });
        const auto apply = [&](auto of) {
            const auto result = [&](u32 i) -> f32 { return of(alpha * f32(as.elements[i]), bs.elements[i]); };
            if (gamma == 0) return share.store(c, result);
            const auto cs = share.load(c);
            share.store(c, [&](u32 i) { return result(i) + gamma * f32(cs.elements[i]); });
        };
        switch (operation) {
            case ADD: return apply([](f32 a, f32 b) { return a + b; });
            case MUL: return apply([](f32 a, f32 b) { return a * b; });
            case MIN: return apply([](f32 a, f32 b) { return a <= b || a != a ? a : b; });
            default: return apply([](f32 a, f32 b) { return a >= b || a != a ? a : b; });
        }
    });
}
