// What all of `dnn`'s own kernels share: element types, indexing, and the loop of an elementwise kernel.
// Elements are only stored in their type. Arithmetic is in f32, or in f64 where f32 would overflow.

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
// For loops of a few turns, which unrolling only lengthens.
#define ROLLED _Pragma("nounroll")

using u32 = unsigned int;
using u64 = unsigned long long;
using f16 = _Float16;
using f32 = float;
using f64 = double;

struct bf16 {
    unsigned short bits;

    bf16() = default;
    // Rounds to the nearest, and a tie to even.
    INLINE explicit bf16(f32 x) {
        const u32 wide = __float_as_uint(x);
        bits = x != x ? 0x7fff : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    INLINE operator f32() const { return __uint_as_float(u32(bits) << 16); }
};

constexpr u32 BLOCK = 256;
constexpr f32 INF = __builtin_huge_valf();

template <class C> INLINE bool is_finite(C x) { return __builtin_isfinite(x); }

INLINE u32 thread_index() { return blockIdx.x * BLOCK + threadIdx.x; }

// Divides an index below 2^31 with a multiplication and a shift.
struct Divisor {
    u32 value, magic, shift;

    INLINE u32 divide(u32 index) const { return (__umulhi(index, magic) + index) >> shift; }

    // Removes the last digit of `index` in this base, and gives it.
    INLINE u32 take_digit(u32& index) const {
        const u32 quotient = divide(index);
        const u32 digit = index - quotient * value;
        index = quotient;
        return digit;
    }
};

// Turns a row-major index over up to five axes into an offset.
struct Axes {
    // Of the axes within the outermost, from the innermost out.
    u32 inner_count;
    Divisor inner_sizes[4];
    u32 inner_strides[4];
    u32 outer_stride;

    INLINE u32 offset(u32 index) const {
        u32 offset = 0;
        UNROLL for (u32 axis = 0; axis < 4; axis++) {
            if (axis >= inner_count) break;
            offset += inner_sizes[axis].take_digit(index) * inner_strides[axis];
        }
        return offset + index * outer_stride;
    }
};

// Neighbouring elements that move in one access. AMD's GPUs need no more alignment for that than an element's.
template <class T, u32 N> struct Run {
    T elements[N];
};

// How many neighbours a thread takes at a time, where it can.
constexpr u32 RUN = 4;

// A thread's share of each tensor of an elementwise kernel: N elements from `start`.
template <u32 N> struct Share {
    static constexpr u32 LEN = N;
    u32 start;

    template <class T> INLINE Run<T, N> load(const T* tensor) const {
        return *reinterpret_cast<const Run<T, N>*>(tensor + start);
    }

    // Stores `make(i)` as element i of the share.
    template <class T, class Make> INLINE void store(T* tensor, Make make) const {
        Run<T, N> run;
        UNROLL for (u32 i = 0; i < N; i++) run.elements[i] = T(make(i));
        *reinterpret_cast<Run<T, N>*>(tensor + start) = run;
    }

    // For each element, `fetch` of its offset in a tensor that is repeated along some axes.
    template <class Fetch> INLINE auto broadcast(const Axes& axes, Fetch fetch) const {
        Run<decltype(fetch(0u)), N> run;
        const bool has_inner = axes.inner_count > 0;
        const u32 step = has_inner ? axes.inner_strides[0] : axes.outer_stride;
        const u32 first = axes.offset(start);
        if (has_inner && axes.inner_sizes[0].value % N != 0) {
            // The share may cross the end of the innermost axis.
            UNROLL for (u32 i = 0; i < N; i++) run.elements[i] = fetch(axes.offset(start + i));
        } else if (step == 0) {
            const auto repeated = fetch(first);
            UNROLL for (u32 i = 0; i < N; i++) run.elements[i] = repeated;
        } else {
            UNROLL for (u32 i = 0; i < N; i++) run.elements[i] = fetch(first + i * step);
        }
        return run;
    }
};

// Calls `work` with this thread's share of `len` elements. The last few come one at a time.
template <class Work> INLINE void for_each_share(u32 len, Work work) {
    const u32 start = thread_index() * RUN;
    if (start + RUN <= len) {
        work(Share<RUN>{start});
    } else {
        ROLLED for (u32 index = start; index < len; index++) work(Share<1>{index});
    }
}
