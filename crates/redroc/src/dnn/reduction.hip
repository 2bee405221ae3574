// Reductions over any axes.

// In the order of `Reduction`.
enum Reduction : u32 { SUM, PRODUCT, MEAN, MIN, MAX, ABS_MAX, NORM1, NORM2 };

// The sum of a thread's terms, in the type C.
template <class C, class T> INLINE C sum_of_terms(const Lane& lane, u32 reduction, const T* x) {
    C sum = 0;
    const auto add = [&](auto term) { lane.for_each([&](u64 offset, u32) { sum += term(C(f32(x[offset]))); }); };
    if (reduction == NORM2) add([](C x) { return x * x; });
    else if (reduction == NORM1) add([](C x) { return fabs(x); });
    else add([](C x) { return x; });
    return sum;
}

// Sums, means, norms and products. A thread whose sum leaves the range of f32 adds its terms again in f64.
template <class T>
__global__ void __launch_bounds__(BLOCK)
    accumulate(const Groups groups, u32 reduction, u32 length, const T* x, T* y, f64* partials) {
    const Lane lane(groups);
    const auto fold = [&]() -> f64 {
        if (reduction == PRODUCT) {
            f64 product = 1;
            lane.for_each([&](u64 offset, u32) { product *= f32(x[offset]); });
            return product;
        }
        const f32 sum = sum_of_terms<f32>(lane, reduction, x);
        const bool is_good = reduction == NORM2 ? is_trustworthy(sum) : is_finite(sum);
        return is_good ? sum : sum_of_terms<f64>(lane, reduction, x);
    };
    const auto combine = [&](f64 a, f64 b) { return reduction == PRODUCT ? a * b : a + b; };
    const auto finish = [&](f64 total) {
        y[lane.group] = T(f32(reduction == MEAN ? total / length : reduction == NORM2 ? sqrt(total) : total));
    };
    reduce_groups(lane, partials, reduction == PRODUCT ? 1.0 : 0.0, fold, combine, finish);
}

// An integer that orders as the float does, with one rank for both zeros, and the highest for NaN.
INLINE u32 rank_of(f32 x) {
    const u32 bits = __float_as_uint(x);
    return x != x ? ~0u : x < 0 ? ~bits : bits | 0x80000000;
}

// Minima and maxima. A candidate is a rank above the complement of a member's number, so the highest
// candidate is the first NaN, or else the first extreme. `elements` has the groups of `x`, since those of a
// second launch are the partial results. `indices` may be null.
template <class T>
__global__ void __launch_bounds__(BLOCK)
    choose(const Groups groups, const Groups elements, u32 reduction, const T* x, T* y, u32* indices, u64* partials) {
    const Lane lane(groups);
    const auto higher = [](u64 a, u64 b) { return a > b ? a : b; };
    const auto fold = [&] {
        u64 best = 0;
        lane.for_each([&](u64 offset, u32 member) {
            const f32 value = x[offset];
            const u32 rank = rank_of(reduction == MIN ? -value : reduction == ABS_MAX ? fabsf(value) : value);
            best = higher(best, u64(rank) << 32 | ~member);
        });
        return best;
    };
    const auto finish = [&](u64 best) {
        const u32 member = ~u32(best);
        const f32 value = x[elements.starts.offset(lane.group) + elements.members.offset(member)];
        y[lane.group] = T(reduction == ABS_MAX ? fabsf(value) : value);
        if (indices) indices[lane.group] = member;
    };
    reduce_groups(lane, partials, u64(0), fold, higher, finish);
}
