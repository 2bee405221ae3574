// Activation functions and their gradients. The function is an argument, so one kernel serves all nine.

// In the order of `Activation::code`.
enum Function : u32 { IDENTITY, SIGMOID, TANH, RELU, CLIPPED_RELU, LEAKY_RELU, ELU, SOFTPLUS, ABS };

// The exponential never overflows, so the smallest results keep their digits.
INLINE f32 sigmoid(f32 x) {
    const f32 small = expf(-fabsf(x));
    return (x >= 0 ? 1 : small) / (1 + small);
}

// `y` may be `x`. Each comparison is written so that a NaN passes.
template <class T>
__global__ void __launch_bounds__(BLOCK) activate(u32 function, f32 parameter, u32 len, const T* x, T* y) {
    for_each_share(len, [&](auto share) {
        const auto xs = share.load(x);
        const auto apply = [&](auto of) { share.store(y, [&](u32 i) -> f32 { return of(f32(xs.elements[i])); }); };
        switch (function) {
            case SIGMOID: return apply([](f32 x) { return sigmoid(x); });
            case TANH: return apply([](f32 x) { return tanhf(x); });
            case RELU: return apply([](f32 x) { return x <= 0 ? 0 : x; });
            case CLIPPED_RELU: return apply([&](f32 x) { return x <= 0 ? 0 : x > parameter ? parameter : x; });
            case LEAKY_RELU: return apply([&](f32 x) { return x > 0 ? x : parameter * x; });
            case ELU: return apply([&](f32 x) { return x > 0 ? x : parameter * expm1f(x); });
            case SOFTPLUS: return apply([](f32 x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); });
            case ABS: return apply([](f32 x) { return fabsf(x); });
            default: return apply([](f32 x) { return x; });
        }
    });
}

template <class T>
__global__ void __launch_bounds__(BLOCK)
    activate_backward(u32 function, f32 parameter, u32 len, const T* x, const T* y, const T* dy, T* dx) {
    for_each_share(len, [&](auto share) {
        const auto dys = share.load(dy);
        // Each gradient needs only one of `x` and `y`.
        const auto values = share.load(function == SIGMOID || function == TANH ? y : x);
        const auto apply = [&](auto of) {
            share.store(dx, [&](u32 i) -> f32 { return of(f32(values.elements[i]), f32(dys.elements[i])); });
        };
        switch (function) {
            case SIGMOID: return apply([](f32 y, f32 dy) { return dy * (y * (1 - y)); });
            case TANH: return apply([](f32 y, f32 dy) { return dy * ((1 - y) * (1 + y)); });
            case RELU: return apply([](f32 x, f32 dy) { return x <= 0 ? 0 : dy; });
            case CLIPPED_RELU: return apply([&](f32 x, f32 dy) { return x <= 0 || x >= parameter ? 0 : dy; });
            case LEAKY_RELU: return apply([&](f32 x, f32 dy) { return x > 0 ? dy : parameter * dy; });
            case ELU: return apply([&](f32 x, f32 dy) { return x > 0 ? dy : dy * (parameter * expf(x)); });
            case SOFTPLUS: return apply([](f32 x, f32 dy) { return dy * sigmoid(x); });
            case ABS: return apply([](f32 x, f32 dy) { return dy * f32((x > 0) - (x < 0)); });
            default: return apply([](f32, f32 dy) { return dy; });
        }
    });
}
