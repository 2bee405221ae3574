// The kernel for sliding windows and resampling over images: unfolding, folding, transposed convolution, pooling and
// resizing. plan.rs plans the launch.
//
// Thread layout: one thread for each element of the output, in the order of the output's memory. From the thread's flat
// index, the walk (walk.h) gives the offsets of its image in the input and of its filter in the weight, and two
// coordinates, y and x. An operation is a struct whose `compute` makes the element from those. No thread shares
// anything with another.
//
// A window's taps, the elements that it covers, are `dilation` apart. It moves by `window_stride` from one position to
// the next. At the position p, tap t covers the coordinate p · window_stride + t · dilation − padding.
#include "walk.h"

// The height or the width.
struct ImageAxis {
    // The input's length and stride. For Fold and ConvTranspose, the input has an element for each window position.
    i64 length;
    i64 stride;
    // The window's size, and the stride from tap to tap in the tensor that has an axis for them.
    i64 taps;
    i64 tap_stride;
    i64 padding;
    i64 dilation;
    Divisor window_stride;
    // Resampling reads the output's coordinate c from (c + centre) · scale − centre.
    f64 scale;
    f64 centre;

    // I is the type of indices and offsets: i32 where they all fit, or else i64.
    template <class I> INLINE bool contains(I coordinate) const { return coordinate >= 0 && coordinate < I(length); }

    // Visits the input's coordinates under a window that starts at `start` in the padded input. Taps on the padding
    // are skipped without a loop, since there may be 2^31 of them.
    template <class I, class Visit> INLINE void for_each_covered(I start, Visit visit) const {
        start -= I(padding);
        // The first tap inside the image is ⌈−start / dilation⌉.
        for (I tap = start < 0 ? (-start - 1) / I(dilation) + 1 : 0; tap < I(taps); tap++) {
            const I coordinate = start + tap * I(dilation);
            if (coordinate >= I(length)) break;
            visit(coordinate);
        }
    }

    // The window's position at which a tap covers a coordinate, or -1 if there is none. It may be past the input's end.
    template <class I> INLINE I position_covering(I coordinate, I tap) const {
        const I start = coordinate + I(padding) - tap * I(dilation);
        if (start < 0) return -1;
        const I position = window_stride.divide(start);
        return position * I(window_stride.value) == start ? position : -1;
    }

    // The point of the input that resampling reads for a coordinate of the output.
    template <class I> INLINE f64 source_of(I coordinate) const {
        return fmin(fmax((coordinate + centre) * scale - centre, 0.0), f64(length - 1));
    }

    template <class I> INLINE I clamp_to_end(I coordinate) const { return smaller(coordinate, I(length - 1)); }
};

// What the walk gives: three offsets, and then two coordinates.
enum { OUT, IN, WEIGHT, Y, X, OPERANDS };

struct Plan {
    Walk<OPERANDS> walk;
    ImageAxis down;
    ImageAxis across;
    // The channels that a transposed convolution sums over, and their strides.
    i64 channels;
    i64 in_channel_stride;
    i64 weight_channel_stride;

    template <class T, class I> INLINE T read(const T* image, I y, I x) const {
        return image[y * I(down.stride) + x * I(across.stride)];
    }
};

// The type for a sum of elements. Sums of integers wrap.
template <class T> using Total = If<is_float<T>, Computed<T>, u64>;

// Copies the element at (y, x) of the padded input.
struct Unfold {
    template <class T, class I> static INLINE T compute(const Plan& plan, const T* in, const T*, I y, I x) {
        y -= I(plan.down.padding);
        x -= I(plan.across.padding);
        return plan.down.contains(y) && plan.across.contains(x) ? plan.read(in, y, x) : T{};
    }
};

// Calls `visit` with each element under the window that starts at (y, x) of the padded input.
template <class T, class I, class Visit>
INLINE void for_each_in_window(const Plan& plan, const T* in, I y, I x, Visit visit) {
    plan.down.for_each_covered(y, [&](I row) {
        // `widen` converts a narrow float to f32, and leaves other types as they are.
        plan.across.for_each_covered(x, [&](I column) { visit(widen(plan.read(in, row, column))); });
    });
}

// The highest element in a window. Once `best` is NaN, `larger` keeps it.
struct MaxPool {
    template <class T, class I> static INLINE T compute(const Plan& plan, const T* in, const T*, I y, I x) {
        Computed<T> best = lowest<Computed<T>>();
        for_each_in_window(plan, in, y, x,
                           [&](Computed<T> value) { best = value != value ? value : larger(best, value); });
        return convert<T>(best);
    }
};

// The mean of a window, in which padding counts as zeros.
struct AvgPool {
    template <class T, class I> static INLINE T compute(const Plan& plan, const T* in, const T*, I y, I x) {
        using Signed = If<is_float<T>, Computed<T>, i64>;
        Total<T> total = 0;
        for_each_in_window(plan, in, y, x, [&](Computed<T> value) { total += value; });
        return convert<T>(Signed(total) / Signed(plan.down.taps * plan.across.taps));
    }
};

// For each position of the window at which some tap covers (y, x) of the output, calls `visit` with the offset of that
// position and the offset of that tap. Gathering like this lets Fold and ConvTranspose do without atomics.
template <class I, class Visit> INLINE void for_each_window_covering(const Plan& plan, I y, I x, Visit visit) {
    for (I i = 0; i < I(plan.down.taps); i++) {
        const I row = plan.down.position_covering(y, i);
        if (!plan.down.contains(row)) continue;
        for (I j = 0; j < I(plan.across.taps); j++) {
            const I column = plan.across.position_covering(x, j);
            if (!plan.across.contains(column)) continue;
            visit(row * I(plan.down.stride) + column * I(plan.across.stride),
                  i * I(plan.down.tap_stride) + j * I(plan.across.tap_stride));
        }
    }
}

// The sum of the patches' elements that cover (y, x). The input has axes for both the positions and the taps.
struct Fold {
    template <class T, class I> static INLINE T compute(const Plan& plan, const T* in, const T*, I y, I x) {
        Total<T> total = 0;
        for_each_window_covering(plan, y, x, [&](I position, I tap) { total += widen(in[position + tap]); });
        return convert<T>(total);
    }
};

// The sum, over the windows that cover (y, x) and over the input's channels, of the input times the weight.
struct ConvTranspose {
    template <class T, class I> static INLINE T compute(const Plan& plan, const T* in, const T* weight, I y, I x) {
        Total<T> total = 0;
        for_each_window_covering(plan, y, x, [&](I position, I tap) {
            _Pragma("unroll 4") for (I c = 0; c < I(plan.channels); c++) {
                const Total<T> value = widen(in[position + c * I(plan.in_channel_stride)]);
                total += value * Total<T>(widen(weight[tap + c * I(plan.weight_channel_stride)]));
            }
        });
        return convert<T>(total);
    }
};

// Copies the element in which the source of (y, x) lies.
struct Nearest {
    template <class T, class I> static INLINE T compute(const Plan& plan, const T* in, const T*, I y, I x) {
        return plan.read(in, plan.down.clamp_to_end(I(plan.down.source_of(y))),
                         plan.across.clamp_to_end(I(plan.across.source_of(x))));
    }
};

// Interpolates among the four elements around the source of (y, x): along two rows, and then between them.
struct Bilinear {
    template <class T, class I> static INLINE T compute(const Plan& plan, const T* in, const T*, I y, I x) {
        using C = If<is_float<T>, Computed<T>, f64>;
        const f64 source_y = plan.down.source_of(y);
        const f64 source_x = plan.across.source_of(x);
        const I top = plan.down.clamp_to_end(I(source_y));
        const I left = plan.across.clamp_to_end(I(source_x));

        const auto interpolate = [](C a, C b, C fraction) {
            // An element of no weight is left out, since 0 × ∞ is NaN.
            if (fraction == 0) return a;
            if (fraction == 1) return b;
            // Integers use a + (b − a) · fraction, which is exactly `a` if a = b. The other form may round to just
            // below that, and truncation would then lose 1.
            return is_float<T> ? a * (1 - fraction) + b * fraction : a + (b - a) * fraction;
        };
        const auto along_row = [&](I row) {
            const T a = plan.read(in, row, left);
            const T b = plan.read(in, row, plan.across.clamp_to_end(left + 1));
            return interpolate(convert<C>(a), convert<C>(b), C(source_x - left));
        };
        return convert<T>(interpolate(along_row(top), along_row(plan.down.clamp_to_end(top + 1)), C(source_y - top)));
    }
};

// `weight` is null for every operation but ConvTranspose.
template <class Operation, class T, class I>
__global__ void __launch_bounds__(BLOCK) image(const Plan plan, T* out, const T* in, const T* weight) {
    const I count = plan.walk.count;
    // A workgroup takes every gridDim.x-th tile, since the grid may be smaller than the work.
    FOR_EACH_TILE(I, tile, div_ceil<I>(count, BLOCK)) {
        const I index = tile * BLOCK + threadIdx.x;
        if (index >= count) break;
        I walked[OPERANDS];
        plan.walk.locate(index, walked);
        out[walked[OUT]] = Operation::compute(plan, in + walked[IN], weight + walked[WEIGHT], walked[Y], walked[X]);
    }
}
