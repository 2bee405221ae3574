// Sliding windows and resampling. Each thread makes one element of the output.
#include "walk.h"

// The height or the width.
struct Side {
    // Of the input.
    i64 length, step;
    // Of the window. Its taps are `tap_step` apart in a tensor that has them.
    i64 taps, tap_step, padding, dilation;
    Divisor stride;
    // Resampling reads place p of the output from (p + centre) · scale − centre.
    f64 scale, centre;

    template <class I> INLINE bool holds(I place) const { return place >= 0 && place < I(length); }

    // Visits the input's places under a window. Taps on padding take no time, since there may be 2^31 of them.
    template <class I, class Visit> INLINE void for_each_held(I start, Visit visit) const {
        start -= I(padding);
        for (I tap = start < 0 ? (-start - 1) / I(dilation) + 1 : 0; tap < I(taps); tap++) {
            const I place = start + tap * I(dilation);
            if (place >= I(length)) break;
            visit(place);
        }
    }

    // The window's position at which a tap covers a place. The input may not hold it.
    template <class I> INLINE I position(I place, I tap) const {
        const I start = place + I(padding) - tap * I(dilation);
        if (start < 0) return -1;
        const I steps = stride.divide(start);
        return steps * I(stride.value) == start ? steps : -1;
    }

    template <class I> INLINE f64 source(I place) const {
        return fmin(fmax((place + centre) * scale - centre, 0.0), f64(length - 1));
    }

    template <class I> INLINE I within(I place) const { return smaller(place, I(length - 1)); }
};

// What the walk gives: three offsets, and then two coordinates.
enum { OUT, IN, WEIGHT, Y, X, OPERANDS };

struct Plan {
    Walk<OPERANDS> walk;
    Side down, across;
    // The channels that a transposed convolution sums over.
    i64 channels, in_step, weight_step;

    template <class T, class I> INLINE T read(const T* in, I y, I x) const {
        return in[y * I(down.step) + x * I(across.step)];
    }
};

// Sums of integers wrap.
template <class T> using Total = If<is_float<T>, Computed<T>, u64>;

// Each of these makes an element from the input and the weight at its offsets, and its coordinates.

struct Unfold {
    template <class T, class I> static INLINE T make(const Plan& plan, const T* in, const T*, I y, I x) {
        y -= I(plan.down.padding), x -= I(plan.across.padding);
        return plan.down.holds(y) && plan.across.holds(x) ? plan.read(in, y, x) : T{};
    }
};

// Calls `visit` with each element under the window that starts at a place of the padded input.
template <class T, class I, class Visit>
INLINE void for_each_covered(const Plan& plan, const T* in, I y, I x, Visit visit) {
    plan.down.for_each_held(y, [&](I row) {
        plan.across.for_each_held(x, [&](I column) { visit(widen(plan.read(in, row, column))); });
    });
}

struct MaxPool {
    template <class T, class I> static INLINE T make(const Plan& plan, const T* in, const T*, I y, I x) {
        Computed<T> best = lowest<Computed<T>>();
        for_each_covered(plan, in, y, x, [&](Computed<T> one) { best = one != one ? one : larger(best, one); });
        return convert<T>(best);
    }
};

struct AvgPool {
    template <class T, class I> static INLINE T make(const Plan& plan, const T* in, const T*, I y, I x) {
        using Signed = If<is_float<T>, Computed<T>, i64>;
        Total<T> total = 0;
        for_each_covered(plan, in, y, x, [&](Computed<T> value) { total += value; });
        return convert<T>(Signed(total) / Signed(plan.down.taps * plan.across.taps));
    }
};

// Calls `visit` with the offsets of each position of the window, and its tap, that covers a place.
template <class I, class Visit> INLINE void for_each_covering(const Plan& plan, I y, I x, Visit visit) {
    for (I i = 0; i < I(plan.down.taps); i++) {
        const I row = plan.down.position(y, i);
        if (!plan.down.holds(row)) continue;
        for (I j = 0; j < I(plan.across.taps); j++) {
            const I column = plan.across.position(x, j);
            if (!plan.across.holds(column)) continue;
            visit(row * I(plan.down.step) + column * I(plan.across.step),
                  i * I(plan.down.tap_step) + j * I(plan.across.tap_step));
        }
    }
}

struct Fold {
    template <class T, class I> static INLINE T make(const Plan& plan, const T* in, const T*, I y, I x) {
        Total<T> total = 0;
        for_each_covering(plan, y, x, [&](I position, I tap) { total += widen(in[position + tap]); });
        return convert<T>(total);
    }
};

struct ConvTranspose {
    template <class T, class I> static INLINE T make(const Plan& plan, const T* in, const T* weight, I y, I x) {
        Total<T> total = 0;
        for_each_covering(plan, y, x, [&](I position, I tap) {
            _Pragma("unroll 4") for (I c = 0; c < I(plan.channels); c++) {
                const Total<T> value = widen(in[position + c * I(plan.in_step)]);
                total += value * Total<T>(widen(weight[tap + c * I(plan.weight_step)]));
            }
        });
        return convert<T>(total);
    }
};

struct Nearest {
    template <class T, class I> static INLINE T make(const Plan& plan, const T* in, const T*, I y, I x) {
        return plan.read(in, plan.down.within(I(plan.down.source(y))), plan.across.within(I(plan.across.source(x))));
    }
};

struct Bilinear {
    template <class T, class I> static INLINE T make(const Plan& plan, const T* in, const T*, I y, I x) {
        using C = If<is_float<T>, Computed<T>, f64>;
        const f64 row = plan.down.source(y), column = plan.across.source(x);
        const I top = plan.down.within(I(row)), left = plan.across.within(I(column));
        const auto mix = [](C a, C b, C share) {
            // An element of no weight is left out, since 0 × ∞ is NaN.
            if (share == 0) return a;
            if (share == 1) return b;
            // The second form is exact between equals, which matters to a result that is truncated.
            return is_float<T> ? a * (1 - share) + b * share : a + (b - a) * share;
        };
        const auto along = [&](I line) {
            const T a = plan.read(in, line, left), b = plan.read(in, line, plan.across.within(left + 1));
            return mix(convert<C>(a), convert<C>(b), C(column - left));
        };
        return convert<T>(mix(along(top), along(plan.down.within(top + 1)), C(row - top)));
    }
};

template <class Operation, class T, class I>
__global__ void __launch_bounds__(BLOCK) image(const Plan plan, T* out, const T* in, const T* weight) {
    const I count = plan.walk.count;
    FOR_EACH_TILE(I, tile, tiles_of<I>(count, BLOCK)) {
        const I index = tile * BLOCK + threadIdx.x;
        if (index >= count) break;
        I at[OPERANDS];
        plan.walk.locate(index, at);
        out[at[OUT]] = Operation::make(plan, in + at[IN], weight + at[WEIGHT], at[Y], at[X]);
    }
}
