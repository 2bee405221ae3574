// Local response normalisation: y = x · base^-beta, where base = k + weight · Σ x² over a region.
// Each element has its own sum over its region, so that no value reaches beyond its neighbours.
// What is kept of a base is its inverse square root, which fits in f32 even where the base does not.

// An axis along which the region extends `reach` places each way.
struct Side {
    Divisor stride, size;
    u32 reach;
};

struct Region {
    // Across channels, the outer side has no reach.
    Side inner, outer;
    f32 weight, beta, k;
    // Whether each aligned run of RUN elements has one place on both sides, and so regions of one form.
    u32 has_runs;

    // Calls `visit` with the offset of each element in the region about `index`.
    template <class Visit> INLINE void for_each(u32 index, Visit visit) const {
        // How many places the region has before the element, and in all.
        struct Extent {
            u32 before, count;
        };
        const auto extent = [&](const Side& side) -> Extent {
            u32 line = side.stride.divide(index);
            const u32 place = side.size.take_digit(line);
            const u32 before = min(place, side.reach);
            return {before, before + 1 + min(side.size.value - 1 - place, side.reach)};
        };
        const Extent columns = extent(inner);
        const Extent rows = extent(outer);
        u32 start = index - rows.before * outer.stride.value - columns.before * inner.stride.value;
        ROLLED for (u32 row = 0; row < rows.count; row++, start += outer.stride.value) {
            ROLLED for (u32 column = 0; column < columns.count; column++) visit(start + column * inner.stride.value);
        }
    }

    // The bases of N neighbours, computed in the type C.
    template <class C, u32 N, class T> INLINE Run<C, N> bases(Share<N> share, const T* x) const {
        Run<C, N> sums = {};
        for_each(share.start, [&](u32 offset) {
            const auto xs = Share<N>{offset}.load(x);
            UNROLL for (u32 i = 0; i < N; i++) sums.elements[i] += C(xs.elements[i]) * C(xs.elements[i]);
        });
        UNROLL for (u32 i = 0; i < N; i++) sums.elements[i] = k + weight * sums.elements[i];
        return sums;
    }

    // Calls `work` with this thread's share of `len` elements.
    template <class Work> INLINE void with_share(u32 len, Work work) const {
        const u32 start = thread_index() * (has_runs ? RUN : 1);
        if (start >= len) return;
        if (has_runs) work(Share<RUN>{start});
        else work(Share<1>{start});
    }

    // value · base^-beta. It takes two steps, since the whole power may underflow where the result does not.
    INLINE f32 scale(f32 value, f32 inverse_root) const {
        const f32 half_power = beta == 0 ? 1 : exp2f(beta * log2f(inverse_root));
        return value * half_power * half_power;
    }
};

// `inverse_roots` may be null.
template <class T>
__global__ void __launch_bounds__(BLOCK) lrn(const Region region, u32 len, const T* x, T* y, f32* inverse_roots) {
    region.with_share(len, [&](auto share) {
        const auto bases = region.bases<f32>(share, x);
        auto roots = bases;
        UNROLL for (u32 i = 0; i < share.LEN; i++) {
            roots.elements[i] = rsqrtf(bases.elements[i]);
            if (!is_finite(bases.elements[i])) {
                roots.elements[i] = rsqrt(region.bases<f64>(Share<1>{share.start + i}, x).elements[0]);
            }
        }
        const auto xs = share.load(x);
        share.store(y, [&](u32 i) { return region.scale(xs.elements[i], roots.elements[i]); });
        if (inverse_roots) share.store(inverse_roots, [&](u32 i) { return roots.elements[i]; });
    });
}

// dx = dy · base^-beta − 2 · beta · weight · x · Σ dy · y / base.
template <class T>
__global__ void __launch_bounds__(BLOCK)
    lrn_backward(const Region region, u32 len, const T* x, const T* y, const T* dy, const f32* inverse_roots, T* dx) {
    region.with_share(len, [&](auto share) {
        const auto xs = share.load(x);
        f32 sums[share.LEN] = {};
        region.for_each(share.start, [&](u32 offset) {
            const decltype(share) neighbours{offset};
            const auto ys = neighbours.load(y);
            const auto dys = neighbours.load(dy);
            const auto roots = neighbours.load(inverse_roots);
            UNROLL for (u32 i = 0; i < share.LEN; i++) {
                // Each base grows with x², so this order keeps the products within range.
                const f32 root = roots.elements[i];
                sums[i] += (f32(dys.elements[i]) * root) * (f32(xs.elements[i]) * root) * f32(ys.elements[i]);
            }
        });
        const auto dys = share.load(dy);
        const auto roots = share.load(inverse_roots);
        share.store(dx, [&](u32 i) {
            return region.scale(dys.elements[i], roots.elements[i]) - 2 * region.beta * region.weight * sums[i];
        });
    });
}
