// Batch normalisation. A group is the elements that share a mean: a channel, or a place in each sample.
//
// E[x²] − E[x]² cancels when the mean is large. So each thread sums deviations from one of its own elements, in
// f32, and again in f64 if their squares leave the range of f32. It then moves its sums, in f64, to a pivot that
// the whole group shares, where the sums of all threads simply add up.

struct Statistics {
    // The mean is the sum of these two, since one f32 may be too coarse beside the deviations.
    f32 mean, mean_rest;
    f32 inverse_deviation;

    INLINE f32 normalise(f32 x) const { return (x - mean - mean_rest) * inverse_deviation; }
};

// An infinite pivot would turn an infinite mean into NaN.
INLINE f32 as_pivot(f32 x) { return is_finite(x) ? x : 0; }

// The sum of a thread's deviations from `pivot` and that of their squares, computed in the type C.
template <class C, class T> INLINE Sums deviations_from(f32 pivot, const Lane& lane, const T* x) {
    C sum = 0, squares = 0;
    lane.for_each([&](u64 offset, u32) {
        const C deviation = C(f32(x[offset])) - pivot;
        sum += deviation;
        squares += deviation * deviation;
    });
    return {sum, squares};
}

// `elements` has the groups of `x`, since those of a second launch are the partial results.
template <class T>
__global__ void __launch_bounds__(BLOCK)
    measure(const Groups groups, const Groups elements, f64 epsilon, f64 momentum, const T* x, Statistics* statistics,
            f32* running_means, f32* running_variances, Sums* partials) {
    const Lane lane(groups);
    const auto shared_pivot = [&]() -> f64 { return as_pivot(x[elements.starts.offset(lane.group)]); };
    const auto fold = [&]() -> Sums {
        const f32 own_pivot = as_pivot(x[lane.offset(lane.first)]);
        Sums own = deviations_from<f32>(own_pivot, lane, x);
        if (!is_trustworthy(own.second)) own = deviations_from<f64>(own_pivot, lane, x);
        const f64 count = lane.member_count();
        const f64 shift = own_pivot - shared_pivot();
        return {own.first + count * shift, own.second + shift * (2 * own.first + count * shift)};
    };
    const auto finish = [&](Sums sums) {
        const f64 count = elements.length;
        const f64 shift = sums.first / count;
        const f64 mean = shared_pivot() + shift;
        const f64 difference = sums.second - sums.first * shift;
        const f64 squares = difference < 0 ? 0 : difference;
        statistics[lane.group] = {f32(mean), f32(mean - f32(mean)), f32(rsqrt(squares / count + epsilon))};
        const auto update = [&](f32& running, f64 batch) { running = (1 - momentum) * running + momentum * batch; };
        update(running_means[lane.group], mean);
        update(running_variances[lane.group], squares / (count - 1));
    };
    reduce_groups(lane, partials, Sums{}, fold, Plus{}, finish);
}

// For training, with the batch's `statistics`. For inference those are null, and the running ones serve.
template <class T>
__global__ void __launch_bounds__(BLOCK)
    normalise(u32 len, const Axes group_axes, const T* x, const f32* scales, const f32* biases,
              const Statistics* statistics, f32 epsilon, const f32* running_means, const f32* running_variances, T* y) {
    struct Parameters {
        Statistics statistics;
        f32 scale, bias;
    };
    for_each_share(len, [&](auto share) {
        const auto xs = share.load(x);
        const auto parameters = share.broadcast(group_axes, [&](u32 group) -> Parameters {
            if (statistics) return {statistics[group], scales[group], biases[group]};
            const Statistics running = {running_means[group], 0, rsqrtf(running_variances[group] + epsilon)};
            return {running, scales[group], biases[group]};
        });
        share.store(y, [&](u32 i) {
            const Parameters own = parameters.elements[i];
            return own.statistics.normalise(xs.elements[i]) * own.scale + own.bias;
        });
    });
}

// Over a group: the means of `dy`, and of `dy` times the normalised `x`.
struct GradientMeans {
    f32 plain, weighted;
};

template <class C, class T> INLINE Sums gradient_sums(const Lane& lane, Statistics own, const T* x, const T* dy) {
    C plain = 0, weighted = 0;
    lane.for_each([&](u64 offset, u32) {
        const C gradient = f32(dy[offset]);
        plain += gradient;
        weighted += gradient * own.normalise(x[offset]);
    });
    return {plain, weighted};
}

template <class T>
__global__ void __launch_bounds__(BLOCK)
    measure_gradients(const Groups groups, u32 length, const T* x, const T* dy, const Statistics* statistics,
                      f32* dscales, f32* dbiases, GradientMeans* means, Sums* partials) {
    const Lane lane(groups);
    const auto fold = [&] {
        const Statistics own = statistics[lane.group];
        const Sums sums = gradient_sums<f32>(lane, own, x, dy);
        return is_finite(sums.first + sums.second) ? sums : gradient_sums<f64>(lane, own, x, dy);
    };
    const auto finish = [&](Sums sums) {
        dbiases[lane.group] = sums.first;
        dscales[lane.group] = sums.second;
        means[lane.group] = {f32(sums.first / length), f32(sums.second / length)};
    };
    reduce_groups(lane, partials, Sums{}, fold, Plus{}, finish);
}

template <class T>
__global__ void __launch_bounds__(BLOCK)
    normalise_backward(u32 len, const Axes group_axes, const T* x, const T* dy, const f32* scales,
                       const Statistics* statistics, const GradientMeans* means, T* dx) {
    struct Parameters {
        Statistics statistics;
        GradientMeans means;
        f32 scale;
    };
    for_each_share(len, [&](auto share) {
        const auto xs = share.load(x);
        const auto dys = share.load(dy);
        const auto parameters = share.broadcast(group_axes, [&](u32 group) -> Parameters {
            return {statistics[group], means[group], scales[group]};
        });
        share.store(dx, [&](u32 i) {
            const Parameters own = parameters.elements[i];
            const f32 normalised = own.statistics.normalise(xs.elements[i]);
            const f32 centred = f32(dys.elements[i]) - own.means.plain - normalised * own.means.weighted;
            return centred * own.statistics.inverse_deviation * own.scale;
        });
    });
}
