// The kernels of local response normalisation and its gradient, for `lrn.rs`. They build on `kernels/common.h`.
//
//     y = x · base^-beta,  where base = k + weight · Σ x² over a window centred on the element.
//
// MIOpen slides one running sum along the channels, which carries a NaN, or a large value's rounding error, to all the
// channels that follow. Here each element has its own sum, so a value affects only the windows that hold it.
//
// The backward pass needs each base. It is saved as its inverse square root, which fits in f32 even where the base
// does not.

// An axis of the tensor, along which the window extends `radius` elements each way. A `Divisor` divides quickly by its
// `value`.
struct WindowAxis {
    Divisor stride;
    Divisor size;
    u32 radius;
};

// The settings, for tensors of one shape. It has the layout of `Window` in `lrn.rs`.
struct Window {
    // Within a channel, these are W and H. Across channels, `inner` is C, and `outer` has a radius of 0.
    WindowAxis inner;
    WindowAxis outer;
    // alpha divided by the number of elements in a whole window.
    f32 weight;
    f32 beta;
    f32 k;
    // Whether the elements of each aligned vector have equal coordinates on both axes. Their windows are then clipped
    // alike and lie side by side, so that a thread can walk VECTOR_WIDTH windows at once.
    u32 is_vectorised;

    // Calls `visit` with the offset of each element in the window around the element at offset `centre`.
    template <class Visit> INLINE void for_each_neighbour(u32 centre, Visit visit) const {
        // The window on one axis, clipped to the tensor: how many elements precede the centre, and how many there are.
        struct Extent {
            u32 before;
            u32 count;
        };
        const auto extent_along = [&](const WindowAxis& axis) -> Extent {
            // The coordinate is centre / stride % size. `take_coordinate` returns the remainder.
            u32 outer_index = axis.stride.divide(centre);
            const u32 coordinate = axis.size.take_coordinate(outer_index);
            const u32 before = min(coordinate, axis.radius);
            return {before, before + 1 + min(axis.size.value - 1 - coordinate, axis.radius)};
        };
        const Extent columns = extent_along(inner);
        const Extent rows = extent_along(outer);

        u32 row_start = centre - rows.before * outer.stride.value - columns.before * inner.stride.value;
        NO_UNROLL for (u32 row = 0; row < rows.count; row++, row_start += outer.stride.value) {
            NO_UNROLL for (u32 column = 0; column < columns.count; column++) {
                visit(row_start + column * inner.stride.value);
            }
        }
    }

    // The base of each element of `range`, computed in the type `Real`. A `Range<N>` is the N consecutive elements from
    // offset `start`, which its `load` returns as one `Vector`.
    template <class Real, u32 N, class T> INLINE Vector<Real, N> bases(Range<N> range, const T* x) const {
        Vector<Real, N> sums = {};
        for_each_neighbour(range.start, [&](u32 offset) {
            const auto xs = Range<N>{offset}.load(x);
            UNROLL for (u32 i = 0; i < N; i++) sums.elements[i] += Real(xs.elements[i]) * Real(xs.elements[i]);
        });
        UNROLL for (u32 i = 0; i < N; i++) sums.elements[i] = k + weight * sums.elements[i];
        return sums;
    }

    // Calls `work` with this thread's range of the `len` elements: a whole vector, or a single element.
    template <class Work> INLINE void with_thread_range(u32 len, Work work) const {
        const u32 start = thread_index() * (is_vectorised ? VECTOR_WIDTH : 1);
        if (start >= len) return;
        if (is_vectorised) {
            work(Range<VECTOR_WIDTH>{start});
        } else {
            work(Range<1>{start});
        }
    }

    // value · base^-beta. It multiplies twice by base^(-beta / 2), since the whole power may underflow where the result
    // does not.
    INLINE f32 scale(f32 value, f32 inverse_root) const {
        const f32 half_power = beta == 0 ? 1 : exp2f(beta * log2f(inverse_root));
        return value * half_power * half_power;
    }
};

// Writes `y`, and 1 / √base for each element unless `inverse_roots` is null.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    lrn(const Window window, u32 len, const T* x, T* y, f32* inverse_roots) {
    window.with_thread_range(len, [&](auto range) {
        const auto bases = window.bases<f32>(range, x);
        auto roots = bases;
        UNROLL for (u32 i = 0; i < range.LEN; i++) {
            roots.elements[i] = rsqrtf(bases.elements[i]);
            // A base that overflows f32 is computed again in f64.
            if (!is_finite(bases.elements[i])) {
                roots.elements[i] = rsqrt(window.bases<f64>(Range<1>{range.start + i}, x).elements[0]);
            }
        }

        const auto xs = range.load(x);
        // `store` writes what its lambda gives for each index in the range.
        range.store(y, [&](u32 i) { return window.scale(xs.elements[i], roots.elements[i]); });
        if (inverse_roots) range.store(inverse_roots, [&](u32 i) { return roots.elements[i]; });
    });
}

// dx = dy · base^-beta − 2 · beta · weight · x · Σ (dy · y / base), with the sum over the element's window.
template <class T>
__global__ void __launch_bounds__(WORKGROUP_SIZE)
    lrn_backward(const Window window, u32 len, const T* x, const T* y, const T* dy, const f32* inverse_roots, T* dx) {
    window.with_thread_range(len, [&](auto range) {
        const auto xs = range.load(x);

        // x · Σ (dy · y / base) for each element of the range.
        f32 sums[range.LEN] = {};
        window.for_each_neighbour(range.start, [&](u32 offset) {
            const decltype(range) neighbours{offset};
            const auto ys = neighbours.load(y);
            const auto dys = neighbours.load(dy);
            const auto roots = neighbours.load(inverse_roots);
            UNROLL for (u32 i = 0; i < range.LEN; i++) {
                // A neighbour's base grows with this element's x², so this order keeps the products within range.
                const f32 root = roots.elements[i];
                sums[i] += (f32(dys.elements[i]) * root) * (f32(xs.elements[i]) * root) * f32(ys.elements[i]);
            }
        });

        const auto dys = range.load(dy);
        const auto roots = range.load(inverse_roots);
        range.store(dx, [&](u32 i) {
            return window.scale(dys.elements[i], roots.elements[i]) - 2 * window.beta * window.weight * sums[i];
        });
    });
}
