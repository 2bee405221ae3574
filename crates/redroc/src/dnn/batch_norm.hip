// The kernels of batch normalisation and its gradient, for `batch_norm.rs`.
//
// The elements that share a mean are a segment (see `kernels/segments.h`): a channel, or one position in every sample.
// Its elements are its members, and the threads of a reduction share them out. Training runs the reduction `measure`
// and then the elementwise `normalise`, and inference only `normalise`. The backward pass runs `measure_gradients` and
// then `normalise_backward`.
//
// MIOpen takes the variance as E[x²] − E[x]², which cancels when the mean is large. `measure` uses shifted data: it
// sums the deviations from an origin that is one of the elements, and so lies close to the mean.
//
// 1. Each thread sums d = x − origin and d², with its own first element as the origin. It does so in f32, and again in
//    f64 if the squares leave the range of f32.
// 2. In f64, it moves its sums to the segment's first element as the origin. For n elements and a shift of s,
//    Σ (d + s) = Σ d + n s, and Σ (d + s)² = Σ d² + s (2 Σ d + n s).
// 3. With one origin, the sums of all threads simply add up.
//
// `reduce_segments` drives a reduction: `fold` gives one thread's sums, `Plus` adds them up, and one thread calls
// `finish` with a segment's totals. A long segment takes two launches: the first leaves sums in `partials`, and the
// second adds those.

// A segment's statistics in one batch. It has the size of `Statistics` in `batch_norm.rs`.
struct Statistics {
    // The mean is the sum of these two, since one f32 may be too coarse beside the deviations.
    f32 mean_high;
    f32 mean_low;
    // 1 / √(variance + epsilon).
    f32 inverse_std;

    INLINE f32 normalise(f32 x) const { return (x - mean_high - mean_low) * inverse_std; }
};

// An infinite origin would turn an infinite mean into NaN, so 0 takes its place.
INLINE f32 as_origin(f32 x) { return is_finite(x) ? x : 0; }

// Σ d and Σ d² over this thread's members, where d = x − origin, computed in the type `Real`.
template <class Real, class T> INLINE SumPair deviation_sums(f32 origin, const SegmentThread& thread, const T* x) {
    Real sum = 0;
    Real squares = 0;
    thread.for_each_member([&](u64 offset, u32) {
        const Real deviation = Real(f32(x[offset])) - origin;
        sum += deviation;
        squares += deviation * deviation;
    });
    return {sum, squares};
}

// Writes each segment's `statistics`, and moves its running mean and its running unbiased variance towards the batch's.
// `x_segments` always describes `x`, whereas the `plan` of a second launch describes the partial results.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    measure(const Segments plan, const Segments x_segments, f64 epsilon, f64 momentum, const T* x,
            Statistics* statistics, f32* running_means, f32* running_variances, SumPair* partials) {
    const SegmentThread thread(plan);
    const auto segment_origin = [&]() -> f64 { return as_origin(x[x_segments.starts.offset(thread.segment)]); };

    // In each `SumPair` here, `first` is the sum of the deviations, and `second` is the sum of their squares.
    const auto fold = [&]() -> SumPair {
        // `thread.first` is the number of the thread's first member, and `thread.offset` locates a member.
        const f32 own_origin = as_origin(x[thread.offset(thread.first)]);
        SumPair own = deviation_sums<f32>(own_origin, thread, x);
        if (!squares_fit_f32(own.second)) own = deviation_sums<f64>(own_origin, thread, x);

        const f64 count = thread.member_count();
        const f64 shift = own_origin - segment_origin();
        return {own.first + count * shift, own.second + shift * (2 * own.first + count * shift)};
    };

    const auto finish = [&](SumPair sums) {
        const f64 count = x_segments.length;
        const f64 mean_deviation = sums.first / count;
        const f64 mean = segment_origin() + mean_deviation;

        // Σ (x − mean)². Rounding can take it below zero. The comparison lets a NaN through.
        const f64 difference = sums.second - sums.first * mean_deviation;
        const f64 squares = difference < 0 ? 0 : difference;
        statistics[thread.segment] = {f32(mean), f32(mean - f32(mean)), f32(rsqrt(squares / count + epsilon))};

        const auto update = [&](f32& running, f64 batch) { running = (1 - momentum) * running + momentum * batch; };
        update(running_means[thread.segment], mean);
        update(running_variances[thread.segment], squares / (count - 1));
    };

    reduce_segments(thread, partials, SumPair{}, fold, Plus{}, finish);
}

// y = (x − mean) / √(variance + epsilon) · scale + bias. `segment_axes` maps an element's index to its segment.
//
// Training passes the batch's `statistics`. Inference passes null, and only then are `epsilon` and the running
// statistics used.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    normalise(u32 len, const Axes segment_axes, const T* x, const f32* scales, const f32* biases,
              const Statistics* statistics, f32 epsilon, const f32* running_means, const f32* running_variances, T* y) {
    struct Parameters {
        Statistics statistics;
        f32 scale;
        f32 bias;
    };

    // Each thread gets a range of consecutive elements, which it loads and stores as one vector.
    with_own_range(len, [&](auto range) {
        const auto xs = range.load(x);
        // The lambda is called with the segment of each element in the range.
        const auto parameters = range.load_broadcast(segment_axes, [&](u32 segment) -> Parameters {
            if (statistics) return {statistics[segment], scales[segment], biases[segment]};
            const Statistics running = {running_means[segment], 0, rsqrtf(running_variances[segment] + epsilon)};
            return {running, scales[segment], biases[segment]};
        });

        range.store(y, [&](u32 i) {
            const Parameters own = parameters.elements[i];
            return own.statistics.normalise(xs.elements[i]) * own.scale + own.bias;
        });
    });
}

// The two means over a segment that `dx` depends on. Below, x̂ is the normalised `x`.
// It has the size of `GradientMeans` in `batch_norm.rs`.
struct GradientMeans {
    f32 dy;
    f32 dy_times_normalised;
};

// Σ dy and Σ dy · x̂ over this thread's members, computed in the type `Real`.
template <class Real, class T>
INLINE SumPair gradient_sums(const SegmentThread& thread, Statistics statistics, const T* x, const T* dy) {
    Real sum = 0;
    Real weighted_sum = 0;
    thread.for_each_member([&](u64 offset, u32) {
        const Real gradient = f32(dy[offset]);
        sum += gradient;
        weighted_sum += gradient * statistics.normalise(x[offset]);
    });
    return {sum, weighted_sum};
}

// For each segment of `length` elements, writes dbias = Σ dy, dscale = Σ dy · x̂, and both as `means`.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    measure_gradients(const Segments plan, u32 length, const T* x, const T* dy, const Statistics* statistics,
                      f32* dscales, f32* dbiases, GradientMeans* means, SumPair* partials) {
    const SegmentThread thread(plan);

    const auto fold = [&] {
        const Statistics own = statistics[thread.segment];
        const SumPair sums = gradient_sums<f32>(thread, own, x, dy);
        // If either sum overflowed in f32, both are computed again in f64.
        return is_finite(sums.first + sums.second) ? sums : gradient_sums<f64>(thread, own, x, dy);
    };

    const auto finish = [&](SumPair sums) {
        dbiases[thread.segment] = sums.first;
        dscales[thread.segment] = sums.second;
        means[thread.segment] = {f32(sums.first / length), f32(sums.second / length)};
    };

    reduce_segments(thread, partials, SumPair{}, fold, Plus{}, finish);
}

// dx = (dy − mean(dy) − x̂ · mean(dy · x̂)) / √(variance + epsilon) · scale.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    normalise_backward(u32 len, const Axes segment_axes, const T* x, const T* dy, const f32* scales,
                       const Statistics* statistics, const GradientMeans* means, T* dx) {
    struct Parameters {
        Statistics statistics;
        GradientMeans means;
        f32 scale;
    };

    with_own_range(len, [&](auto range) {
        const auto xs = range.load(x);
        const auto dys = range.load(dy);
        const auto parameters = range.load_broadcast(segment_axes, [&](u32 segment) -> Parameters {
            return {statistics[segment], means[segment], scales[segment]};
        });

        range.store(dx, [&](u32 i) {
            const Parameters own = parameters.elements[i];
            const f32 normalised = own.statistics.normalise(xs.elements[i]);
            const f32 centred = f32(dys.elements[i]) - own.means.dy - normalised * own.means.dy_times_normalised;
            return centred * own.statistics.inverse_std * own.scale;
        });
    });
}
