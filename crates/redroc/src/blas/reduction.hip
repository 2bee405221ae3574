// Reductions of a vector that rocBLAS gets wrong: nrm2 at extreme scales, and amax and amin with a NaN.
//
// An element is PARTS numbers of type Real: one if it is real, and two if complex. A reduction is a type
// that holds a partial result. It starts as all zeros, and can take in an element or another partial result.

constexpr int THREADS = 256;

// Where the squares of a type need scaling, and by how much. Each sum has room for 2^32 squares.
template <typename Real> struct Range;

template <> struct Range<float> {
    static constexpr float SMALL = 0x1p-63f, UP = 0x1p86f, LARGE = 0x1p47f, DOWN = 0x1p-81f;
};

template <> struct Range<double> {
    static constexpr double SMALL = 0x1p-500, UP = 0x1p600, LARGE = 0x1p480, DOWN = 0x1p-600;
};

// The Euclidean norm in one pass, by Blue's method: small, moderate and large numbers each have their own
// sum of squares, at their own scale.
template <typename R, int P> struct Norm {
    using Real = R;
    using Result = R;
    static constexpr int PARTS = P;
    Real small, moderate, large;

    __device__ void take(const Real* element, int) {
        for (int part = 0; part < PARTS; part++) {
            Real size = fabs(element[part]);
            if (size < Range<Real>::SMALL) {
                small += (size * Range<Real>::UP) * (size * Range<Real>::UP);
            } else if (size > Range<Real>::LARGE) {
                large += (size * Range<Real>::DOWN) * (size * Range<Real>::DOWN);
            } else {
                moderate += size * size;
            }
        }
    }

    __device__ void merge(const Norm& other) {
        small += other.small;
        moderate += other.moderate;
        large += other.large;
    }

    __device__ Result result() const {
        // Every NaN is in the moderate sum, and `hypot` would let an infinity hide it.
        if (isnan(moderate)) return moderate;
        return hypot(sqrt(large) / Range<Real>::DOWN, hypot(sqrt(moderate), sqrt(small) / Range<Real>::UP));
    }
};

// The position, from 1, of the first NaN, or else of the first element with the largest or least |re| + |im|.
template <typename R, int P, bool LARGEST> struct Extreme {
    using Real = R;
    using Result = int;
    using Rank = unsigned long long;
    static constexpr int PARTS = P;
    static constexpr Rank INFINITE = 1ull << 63, NOT_A_NUMBER = ~0ull;
    // The highest wins. Zero stands for no element.
    Rank rank;
    int position;

    // An integer that grows with |re| + |im|, also where that sum overflows. A double's bits do so.
    static __device__ Rank magnitude(Real re, Real im) {
        if (isinf(re) || isinf(im)) return INFINITE;
        if (!isinf(re + im)) return __double_as_longlong(re + im);
        constexpr Rank DOUBLING = 1ull << 52;
        return __double_as_longlong(re / 2 + im / 2) + DOUBLING;
    }

    __device__ void take(const Real* element, int index) {
        Real re = fabs(element[0]);
        Real im = PARTS == 2 ? fabs(element[PARTS - 1]) : Real(0);
        Rank ordered = 1 + (LARGEST ? magnitude(re, im) : INFINITE - magnitude(re, im));
        merge({isnan(re) || isnan(im) ? NOT_A_NUMBER : ordered, index + 1});
    }

    __device__ void merge(const Extreme& other) {
        if (other.rank > rank || (other.rank == rank && other.position < position)) *this = other;
    }

    __device__ Result result() const { return position; }
};

template <typename Real, int PARTS> using Largest = Extreme<Real, PARTS, true>;
template <typename Real, int PARTS> using Least = Extreme<Real, PARTS, false>;

// Reduces `len` elements of `x` and the first `count` of `partials`. A launch of one workgroup writes the result.
// In a larger one, `count` must be zero, and each workgroup writes one of `partials`.
template <typename Reduction>
__global__ __launch_bounds__(THREADS) void reduce(const typename Reduction::Real* x, int len, int inc,
                                                  Reduction* partials, int count,
                                                  typename Reduction::Result* result) {
    static_assert(sizeof(Reduction) <= 24, "the host allots 24 bytes to a partial result");
    Reduction own = {};
    for (long long index = blockIdx.x * THREADS + threadIdx.x; index < len; index += gridDim.x * THREADS) {
        own.take(x + index * inc * Reduction::PARTS, int(index));
    }
    for (int index = threadIdx.x; index < count; index += THREADS) own.merge(partials[index]);

    __shared__ Reduction shared[THREADS];
    shared[threadIdx.x] = own;
    for (unsigned half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) shared[threadIdx.x].merge(shared[threadIdx.x + half]);
    }
    if (threadIdx.x != 0) return;
    if (gridDim.x == 1) {
        *result = shared[0].result();
    } else {
        partials[blockIdx.x] = shared[0];
    }
}
