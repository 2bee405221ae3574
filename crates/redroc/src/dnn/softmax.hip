// Softmax and its gradient. One block holds each whole group, and reads it once for each step.

// The sum of `term(offset)` over a group. A thread adds in short parts, so a long group loses few digits.
template <class Term> INLINE f32 group_sum(const Lane& lane, Term term) {
    constexpr u32 STEPS = 16;
    f32 total = 0;
    Lane part = lane;
    for (; part.first < lane.end; part.first += STEPS * lane.step) {
        part.end = min(lane.end, part.first + STEPS * lane.step);
        f32 sum = 0;
        part.for_each([&](u64 offset, u32) { sum += term(offset); });
        total += sum;
    }
    return lane.merge(total, Plus{});
}

// With a NaN, a +∞ or only -∞ in a group, some `x - largest` is NaN, and so are the total and every result.
template <class T>
__global__ void __launch_bounds__(BLOCK) softmax(const Groups groups, u32 logarithm, const T* x, T* y) {
    const Lane lane(groups);
    f32 largest = -INF;
    lane.for_each([&](u64 offset, u32) { largest = fmaxf(largest, f32(x[offset])); });
    largest = lane.merge(largest, [](f32 a, f32 b) { return fmaxf(a, b); });
    // The total is at least 1, so its smallest terms need not be accurate.
    const f32 total = group_sum(lane, [&](u64 offset) { return __expf(f32(x[offset]) - largest); });
    if (logarithm) {
        const f32 log_total = logf(total);
        lane.for_each([&](u64 offset, u32) { y[offset] = T(f32(x[offset]) - largest - log_total); });
    } else {
        const f32 inverse = 1 / total;
        lane.for_each([&](u64 offset, u32) { y[offset] = T(expf(f32(x[offset]) - largest) * inverse); });
    }
}

template <class T>
__global__ void __launch_bounds__(BLOCK)
    softmax_backward(const Groups groups, u32 logarithm, const T* y, const T* dy, T* dx) {
    const Lane lane(groups);
    if (logarithm) {
        const f32 total = group_sum(lane, [&](u64 offset) { return f32(dy[offset]); });
        lane.for_each([&](u64 offset, u32) { dx[offset] = T(f32(dy[offset]) - expf(f32(y[offset])) * total); });
    } else {
        const f32 dot = group_sum(lane, [&](u64 offset) { return f32(y[offset]) * f32(dy[offset]); });
        lane.for_each([&](u64 offset, u32) { dx[offset] = T(f32(y[offset]) * (f32(dy[offset]) - dot)); });
    }
}
