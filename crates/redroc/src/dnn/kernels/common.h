// What redroc's own neural-network kernels share: element types, index arithmetic, and the loop of an elementwise
// kernel. `mod.rs` puts this text before each `.hip` file, and builds the `Divisor` and `Axes` that kernels receive.
//
// The element type is only for storage. Arithmetic is in f32, or in f64 where f32 would overflow.

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
// For loops of few iterations, where unrolling only makes the code longer.
#define NO_UNROLL _Pragma("nounroll")

using u32 = unsigned int;
using u64 = unsigned long long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

// A bfloat16: the upper half of an f32.
struct bf16 {
    unsigned short bits;

    bf16() = default;

    // Rounds to the nearest, and a tie to even: it adds just under half a unit of the last place that is kept, and one
    // more if that place is odd. A NaN is set apart, since the sum could turn it into an infinity or a zero.
    INLINE explicit bf16(f32 x) {
        const u32 wide = __float_as_uint(x);
        bits = x != x ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }

    INLINE operator f32() const { return __uint_as_float(u32(bits) << 16); }
};

// These two must equal the constants of the same names in `mod.rs`.
constexpr u32 WORKGROUP_SIZE = 256;
constexpr u32 VECTOR_WIDTH = 4;

constexpr f32 INF = __builtin_huge_valf();

template <class Real> INLINE bool is_finite(Real x) { return __builtin_isfinite(x); }

// This thread's number in the whole grid.
INLINE u32 thread_index() { return blockIdx.x * WORKGROUP_SIZE + threadIdx.x; }

// Divides an index below 2^31 by `value`, as index × (2^32 + magic) >> (32 + shift). `__umulhi` gives the high 32 bits
// of a product. `mod.rs` derives the constants.
struct Divisor {
    u32 value;
    u32 magic;
    u32 shift;

    INLINE u32 divide(u32 index) const { return (__umulhi(index, magic) + index) >> shift; }

    // For the size of the innermost axis of a row-major `index`: returns the coordinate on that axis (the remainder),
    // and leaves the index over the other axes (the quotient) in `index`.
    INLINE u32 take_coordinate(u32& index) const {
        const u32 quotient = divide(index);
        const u32 remainder = index - quotient * value;
        index = quotient;
        return remainder;
    }
};

// A `dnn` tensor has up to five axes: batch, channels and three spatial ones. All but the outermost are inner.
constexpr u32 MAX_INNER_AXES = 4;

// Turns a row-major index over up to five axes into an offset.
struct Axes {
    // The axes other than the outermost, from the innermost outwards.
    u32 inner_count;
    Divisor inner_sizes[MAX_INNER_AXES];
    u32 inner_strides[MAX_INNER_AXES];
    // The outermost axis needs no size: its coordinate is what is left of the index.
    u32 outer_stride;

    INLINE u32 offset(u32 index) const {
        u32 offset = 0;
        UNROLL for (u32 axis = 0; axis < MAX_INNER_AXES; axis++) {
            if (axis >= inner_count) break;
            offset += inner_sizes[axis].take_coordinate(index) * inner_strides[axis];
        }
        return offset + index * outer_stride;
    }
};

// N consecutive elements that are loaded or stored in one access. AMD's GPUs need no more alignment for such an access
// than that of one element.
template <class T, u32 N> struct Vector {
    T elements[N];
};

// The N consecutive indices from `start`. A thread of an elementwise kernel works on the same range of each tensor.
template <u32 N> struct Range {
    static constexpr u32 LEN = N;
    u32 start;

    template <class T> INLINE Vector<T, N> load(const T* tensor) const {
        return *reinterpret_cast<const Vector<T, N>*>(tensor + start);
    }

    // Stores `compute(i)`, rounded to T, as element i of the range.
    template <class T, class Compute> INLINE void store(T* tensor, Compute compute) const {
        Vector<T, N> vector;
        UNROLL for (u32 i = 0; i < N; i++) vector.elements[i] = T(compute(i));
        *reinterpret_cast<Vector<T, N>*>(tensor + start) = vector;
    }

    // Loads from a smaller tensor that is broadcast along some axes. `axes` maps an index of the range to an offset in
    // that tensor, and `fetch(offset)` reads the value there.
    template <class Fetch> INLINE auto load_broadcast(const Axes& axes, Fetch fetch) const {
        Vector<decltype(fetch(0u)), N> vector;
        const bool has_inner = axes.inner_count > 0;
        const u32 innermost_stride = has_inner ? axes.inner_strides[0] : axes.outer_stride;
        const u32 first = axes.offset(start);

        if (has_inner && axes.inner_sizes[0].value % N != 0) {
            // The range may cross the end of the innermost axis, so each element needs its own offset.
            UNROLL for (u32 i = 0; i < N; i++) vector.elements[i] = fetch(axes.offset(start + i));
        } else if (innermost_stride == 0) {
            // The innermost axis is broadcast, so the whole range has one value.
            const auto repeated = fetch(first);
            UNROLL for (u32 i = 0; i < N; i++) vector.elements[i] = repeated;
        } else {
            UNROLL for (u32 i = 0; i < N; i++) vector.elements[i] = fetch(first + i * innermost_stride);
        }
        return vector;
    }
};

// The body of an elementwise kernel over `len` elements: calls `work` with this thread's range of VECTOR_WIDTH
// elements. If that range would pass the end, `work` is called for each remaining element, with a range of one.
template <class Work> INLINE void with_own_range(u32 len, Work work) {
    const u32 start = thread_index() * VECTOR_WIDTH;
    if (start + VECTOR_WIDTH <= len) {
        work(Range<VECTOR_WIDTH>{start});
    } else {
        NO_UNROLL for (u32 index = start; index < len; index++) work(Range<1>{index});
    }
}
