// The kernels that reduce a tensor over any axes, for `reduction.rs`. They replace MIOpen's, whose norms overflow and
// underflow, and whose maximum starts from the lowest finite number.
//
// The elements of `x` that make one element of `y` are a segment, and each of them is a member of it. `reduce_segments`
// of `kernels/segments.h` drives both kernels, which only say how to fold a thread's members, combine two states, and
// finish a segment. A long segment takes two launches: the first leaves states in `partials`, and the second combines
// those states.

// In the order of `Reduction` in `reduction.rs`.
enum Reduction : u32 { SUM, PRODUCT, MEAN, MIN, MAX, ABS_MAX, NORM1, NORM2 };

// The sum of x², |x| or x over this thread's members, computed in the type `Real`.
template <class Real, class T> INLINE Real sum_of_terms(const SegmentThread& thread, u32 reduction, const T* x) {
    Real sum = 0;
    const auto add_all = [&](auto term) {
        // The lambda gets each member's offset in `x`, and its number within the segment.
        thread.for_each_member([&](u64 offset, u32) { sum += term(Real(f32(x[offset]))); });
    };

    if (reduction == NORM2) {
        add_all([](Real x) { return x * x; });
    } else if (reduction == NORM1) {
        add_all([](Real x) { return fabs(x); });
    } else {
        add_all([](Real x) { return x; });
    }
    return sum;
}

// Sums, means, norms and products, of segments of `length` elements.
//
// A thread sums in f32, and again in f64 only if the sum leaves the range of f32. Products, and all merging of
// threads' results, are in f64.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    accumulate(const Segments plan, u32 reduction, u32 length, const T* x, T* y, f64* partials) {
    const SegmentThread thread(plan);

    const auto fold = [&]() -> f64 {
        if (reduction == PRODUCT) {
            f64 product = 1;
            thread.for_each_member([&](u64 offset, u32) { product *= f32(x[offset]); });
            return product;
        }
        const f32 sum = sum_of_terms<f32>(thread, reduction, x);
        // Squares can also underflow, so `squares_fit_f32` refuses a tiny sum as well as an infinite one.
        const bool fits_f32 = reduction == NORM2 ? squares_fit_f32(sum) : is_finite(sum);
        return fits_f32 ? sum : sum_of_terms<f64>(thread, reduction, x);
    };

    const auto combine = [&](f64 a, f64 b) { return reduction == PRODUCT ? a * b : a + b; };

    const auto finish = [&](f64 total) {
        const f64 result = reduction == MEAN ? total / length : reduction == NORM2 ? sqrt(total) : total;
        y[thread.segment] = T(f32(result));
    };

    const f64 identity = reduction == PRODUCT ? 1.0 : 0.0;
    reduce_segments(thread, partials, identity, fold, combine, finish);
}

// An unsigned integer that sorts as the float does. Both zeros get one key, and a NaN gets the highest.
INLINE u32 sort_key(f32 x) {
    constexpr u32 SIGN_BIT = 0x80000000;
    const u32 bits = __float_as_uint(x);
    // A negative float's bits grow as it falls, so they are inverted. The others get the top bit, to sort above them.
    return x != x ? ~0u : x < 0 ? ~bits : bits | SIGN_BIT;
}

// Minima and maxima, with their indices unless `indices` is null.
//
// Each member becomes a 64-bit candidate: its sort key in the high half, and the complement of its number in the low
// half. An integer maximum then finds the first NaN, or else the first extreme. A minimum is the maximum of -x.
//
// `x_segments` always describes `x`, whereas the `plan` of a second launch describes the partial results.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE) choose(const Segments plan, const Segments x_segments, u32 reduction,
                                                         const T* x, T* y, u32* indices, u64* partials) {
    const SegmentThread thread(plan);
    const auto higher = [](u64 a, u64 b) { return a > b ? a : b; };

    const auto fold = [&] {
        u64 best = 0;
        thread.for_each_member([&](u64 offset, u32 member) {
            const f32 value = x[offset];
            const u32 key = sort_key(reduction == MIN ? -value : reduction == ABS_MAX ? fabsf(value) : value);
            best = higher(best, u64(key) << 32 | ~member);
        });
        return best;
    };

    const auto finish = [&](u64 best) {
        // The key has lost the sign of a zero, so the value is read again.
        const u32 member = ~u32(best);
        const f32 value = x[x_segments.starts.offset(thread.segment) + x_segments.members.offset(member)];
        y[thread.segment] = T(reduction == ABS_MAX ? fabsf(value) : value);
        if (indices) indices[thread.segment] = member;
    };

    reduce_segments(thread, partials, u64(0), fold, higher, finish);
}
