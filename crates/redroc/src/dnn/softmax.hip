// The kernels of softmax, log-softmax and their gradients, for `softmax.rs`. They replace MIOpen's, which sum f16 in
// f16.
//
// A line is the set of elements that differ only in their index along the softmax's axis, such as one row of a matrix.
// Each is a segment of `kernels/segments.h`: its elements are the members that a team of threads, within one workgroup,
// reduces. A line is never shared between workgroups, so one team sees all of it. The team keeps no elements, and reads
// the line again for each step.

// The sum of `term(offset)` over a line, returned to each thread of the team.
// A thread adds up short batches of terms and then the batches' sums, so that a long line loses few digits.
template <class Term> INLINE f32 line_sum(const SegmentThread& thread, Term term) {
    // The exact length is not critical. It must keep both the sum within a batch and the sum of the batches short.
    constexpr u32 STEPS_PER_BATCH = 16;
    f32 total = 0;
    // `thread` has the members `first`, `first + step` and so on, below `end`. A batch is a part of those, and
    // `for_each_member` gives its lambda the offset of each.
    SegmentThread batch = thread;
    for (; batch.first < thread.end; batch.first += STEPS_PER_BATCH * thread.step) {
        batch.end = min(thread.end, batch.first + STEPS_PER_BATCH * thread.step);
        f32 batch_sum = 0;
        batch.for_each_member([&](u64 offset, u32) { batch_sum += term(offset); });
        total += batch_sum;
    }
    // `merge_team` combines a value from each thread of the team, and returns the result to all of them.
    return thread.merge_team(total, Plus{});
}

// y = exp(x - largest) / Σ exp(x - largest), or the logarithm of that. Subtracting the line's largest element keeps the
// exponentials from overflowing. If a line has a NaN, a +∞ or only -∞, then some `x - largest` is NaN, and so are the
// total and every result.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE) softmax(const Segments lines, u32 is_logarithm, const T* x, T* y) {
    const SegmentThread thread(lines);

    f32 largest = -INF;
    thread.for_each_member([&](u64 offset, u32) { largest = fmaxf(largest, f32(x[offset])); });
    largest = thread.merge_team(largest, [](f32 a, f32 b) { return fmaxf(a, b); });

    // The fast `__expf` is enough here: the total is at least 1, so its smallest terms need not be accurate.
    const f32 total = line_sum(thread, [&](u64 offset) { return __expf(f32(x[offset]) - largest); });

    if (is_logarithm) {
        const f32 log_total = logf(total);
        thread.for_each_member([&](u64 offset, u32) { y[offset] = T(f32(x[offset]) - largest - log_total); });
    } else {
        const f32 inverse = 1 / total;
        thread.for_each_member([&](u64 offset, u32) { y[offset] = T(expf(f32(x[offset]) - largest) * inverse); });
    }
}

// dx = dy - exp(y) · Σ dy for a log-softmax, and dx = y · (dy - Σ y · dy) for a softmax. The sums are over a line.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    softmax_backward(const Segments lines, u32 is_logarithm, const T* y, const T* dy, T* dx) {
    const SegmentThread thread(lines);
    if (is_logarithm) {
        const f32 total = line_sum(thread, [&](u64 offset) { return f32(dy[offset]); });
        thread.for_each_member([&](u64 offset, u32) {
            dx[offset] = T(f32(dy[offset]) - expf(f32(y[offset])) * total);
        });
    } else {
        const f32 dot = line_sum(thread, [&](u64 offset) { return f32(y[offset]) * f32(dy[offset]); });
        thread.for_each_member([&](u64 offset, u32) { dx[offset] = T(f32(y[offset]) * (f32(dy[offset]) - dot)); });
    }
}
