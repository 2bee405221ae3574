// The kernels of a neural network's activation functions and their gradients, for `activation.rs`. `kernels/common.h`
// supplies the elementwise loop.
//
// These replace MIOpen's kernels, which mishandle NaNs and infinities. The function is an argument, so one kernel
// serves all nine. The switch is outside the loop over a thread's elements, and every thread takes the same case.

// `Activation::kernel_arguments` has the same numbers.
enum Function : u32 { IDENTITY, SIGMOID, TANH, RELU, CLIPPED_RELU, LEAKY_RELU, ELU, SOFTPLUS, ABS };

// 1 / (1 + exp(-x)), in a form whose exponential never overflows, so that the smallest results keep their digits.
INLINE f32 sigmoid(f32 x) {
    const f32 exponential = expf(-fabsf(x));
    return (x >= 0 ? 1 : exponential) / (1 + exponential);
}

// y = function(x), where `y` may be `x`. `parameter` is the ceiling, the slope or the alpha of a function that has one.
// A comparison with a NaN is false, so each is written with the branch that propagates `x` as its false branch.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE) activate(u32 function, f32 parameter, u32 len, const T* x, T* y) {
    // Each thread gets a range of consecutive elements, which it loads and stores as one vector.
    with_own_range(len, [&](auto range) {
        // `store` calls its lambda for each index `i` in the range, and rounds the results to T.
        const auto xs = range.load(x);
        const auto apply = [&](auto formula) {
            range.store(y, [&](u32 i) -> f32 { return formula(f32(xs.elements[i])); });
        };

        switch (function) {
            case SIGMOID: return apply([](f32 x) { return sigmoid(x); });
            case TANH: return apply([](f32 x) { return tanhf(x); });
            case RELU: return apply([](f32 x) { return x <= 0 ? 0 : x; });
            case CLIPPED_RELU: return apply([&](f32 x) { return x <= 0 ? 0 : x > parameter ? parameter : x; });
            case LEAKY_RELU: return apply([&](f32 x) { return x > 0 ? x : parameter * x; });
            case ELU: return apply([&](f32 x) { return x > 0 ? x : parameter * expm1f(x); });
            // ln(1 + exp(x)), in a form whose exponential never overflows.
            case SOFTPLUS: return apply([](f32 x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); });
            case ABS: return apply([](f32 x) { return fabsf(x); });
            default: return apply([](f32 x) { return x; });
        }
    });
}

// dx = dy · function'(x), where `x` and `y` are those of the forward pass.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    activate_backward(u32 function, f32 parameter, u32 len, const T* x, const T* y, const T* dy, T* dx) {
    with_own_range(len, [&](auto range) {
        const auto dys = range.load(dy);
        // Each derivative is written in terms of either `y` or `x`, so only one of the two is loaded.
        const auto forward_values = range.load(function == SIGMOID || function == TANH ? y : x);
        const auto apply = [&](auto formula) {
            range.store(dx, [&](u32 i) -> f32 {
                return formula(f32(forward_values.elements[i]), f32(dys.elements[i]));
            });
        };

        switch (function) {
            case SIGMOID: return apply([](f32 y, f32 dy) { return dy * (y * (1 - y)); });
            case TANH: return apply([](f32 y, f32 dy) { return dy * ((1 - y) * (1 + y)); });
            case RELU: return apply([](f32 x, f32 dy) { return x <= 0 ? 0 : dy; });
            case CLIPPED_RELU: return apply([&](f32 x, f32 dy) { return x <= 0 || x >= parameter ? 0 : dy; });
            case LEAKY_RELU: return apply([&](f32 x, f32 dy) { return x > 0 ? dy : parameter * dy; });
            case ELU: return apply([&](f32 x, f32 dy) { return x > 0 ? dy : dy * (parameter * expf(x)); });
            case SOFTPLUS: return apply([](f32 x, f32 dy) { return dy * sigmoid(x); });
            // The difference of the two comparisons is the sign of x: 1, 0 or -1.
            case ABS: return apply([](f32 x, f32 dy) { return dy * f32((x > 0) - (x < 0)); });
            default: return apply([](f32, f32 dy) { return dy; });
        }
    });
}
