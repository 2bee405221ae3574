// The kernel of elementwise arithmetic on two tensors, for `tensor_ops.rs`. `kernels/common.h` supplies the elementwise
// loop.
//
// This replaces MIOpen's kernel, which rounds factors and products to the element type, and whose minimum and maximum
// drop a NaN. Here everything is in f32 until the store, and a NaN in either operand gives NaN.

// In the order of `TensorOp`.
enum Operation : u32 { ADD, MUL, MIN, MAX };

// c = operation(alpha · a, beta · b) + gamma · c.
//
// `a` and `c` have `len` elements, and `b_axes` maps an index in `a` or `c` to an offset in `b`, which is broadcast.
// `a` and `b` may be `c`. With a `gamma` of zero, `c` is not read, so a NaN in `c` is overwritten.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    combine(u32 operation, u32 len, const Axes b_axes, f32 alpha, const T* a, f32 beta, const T* b, f32 gamma, T* c) {
    // Each thread gets a range of consecutive elements, which it loads and stores as one vector.
    with_own_range(len, [&](auto range) {
        const auto a_values = range.load(a);
        // The lambda is called with the offset in `b` that matches each element of the range.
        const auto scaled_b_values = range.load_broadcast(b_axes, [&](u32 offset) { return beta * f32(b[offset]); });

        const auto apply = [&](auto formula) {
            const auto result = [&](u32 i) -> f32 {
                return formula(alpha * f32(a_values.elements[i]), scaled_b_values.elements[i]);
            };
            // `store` writes what `result` gives for each index in the range.
            if (gamma == 0) return range.store(c, result);

            const auto c_values = range.load(c);
            range.store(c, [&](u32 i) { return result(i) + gamma * f32(c_values.elements[i]); });
        };

        // In MIN and MAX, `a != a` selects a NaN in `a`. A NaN in `b` makes the comparison false, which selects `b`.
        switch (operation) {
            case ADD: return apply([](f32 a, f32 b) { return a + b; });
            case MUL: return apply([](f32 a, f32 b) { return a * b; });
            case MIN: return apply([](f32 a, f32 b) { return a <= b || a != a ? a : b; });
            default: return apply([](f32 a, f32 b) { return a >= b || a != a ? a : b; });
        }
    });
}
