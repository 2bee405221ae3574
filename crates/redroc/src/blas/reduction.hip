// Reductions of a vector that rocBLAS gets wrong: nrm2 at extreme scales, and amax and amin with a NaN. `reduction.rs`
// compiles and launches them.
//
// An element is PARTS numbers of type Real: one if it is real, and two if it is complex. The one kernel, `reduce`, is a
// template over a reduction: a type that holds a partial result, starts as all zeros, and has these methods:
//
//   take(element, index)   adds one element of the vector
//   merge(other)           adds another partial result
//   result()               gives the final value

// The size of a workgroup. It must equal THREADS in `reduction.rs`.
constexpr int THREADS = 256;

// The thresholds and factors of Blue's method. A number below SMALL is multiplied by UP before it is squared, and a
// number above LARGE by DOWN. They are chosen so that each sum has room for 2^32 squares. For a float, the square of
// LARGE is 2^94, and 2^32 of those make 2^126, which is still finite. The square of SMALL is 2^-126, the least normal
// float.
template <typename Real> struct NormScaling;

template <> struct NormScaling<float> {
    static constexpr float SMALL = 0x1p-63f;
    static constexpr float UP = 0x1p86f;
    static constexpr float LARGE = 0x1p47f;
    static constexpr float DOWN = 0x1p-81f;
};

template <> struct NormScaling<double> {
    static constexpr double SMALL = 0x1p-500;
    static constexpr double UP = 0x1p600;
    static constexpr double LARGE = 0x1p480;
    static constexpr double DOWN = 0x1p-600;
};

// The Euclidean norm in one pass, by Blue's method: small, moderate and large numbers each have their own
// sum of squares, at their own scale.
template <typename R, int P> struct Norm {
    using Real = R;
    using Result = R;
    static constexpr int PARTS = P;

    // The three sums of squares.
    Real small;
    Real moderate;
    Real large;

    __device__ void take(const Real* element, int) {
        for (int part = 0; part < PARTS; part++) {
            Real size = fabs(element[part]);
            if (size < NormScaling<Real>::SMALL) {
                small += (size * NormScaling<Real>::UP) * (size * NormScaling<Real>::UP);
            } else if (size > NormScaling<Real>::LARGE) {
                large += (size * NormScaling<Real>::DOWN) * (size * NormScaling<Real>::DOWN);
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
        return hypot(sqrt(large) / NormScaling<Real>::DOWN,
                     hypot(sqrt(moderate), sqrt(small) / NormScaling<Real>::UP));
    }
};

// The position, from 1, of the first NaN, or else of the first element with the largest or least |re| + |im|.
//
// Each element gets an integer rank, and the highest rank wins. Ranks run from 0 for no element, through the numbers
// from the least wanted to the most wanted, to NOT_A_NUMBER. Between equal ranks the lower position wins, so the order
// of merging does not matter.
template <typename R, int P, bool LARGEST> struct Extreme {
    using Real = R;
    using Result = int;
    using Rank = unsigned long long;
    static constexpr int PARTS = P;
    // The magnitude of an infinity, which is above that of every finite element.
    static constexpr Rank INFINITE = 1ull << 63;
    static constexpr Rank NOT_A_NUMBER = ~0ull;

    // The best element so far.
    Rank rank;
    int position;

    // An integer that grows with re + im, for parts that are not negative. The bits of such a double grow with its
    // value. Where the sum overflows, it is taken of the halves, and doubled by adding 1 to the exponent field.
    static __device__ Rank magnitude(Real re, Real im) {
        if (isinf(re) || isinf(im)) return INFINITE;
        if (!isinf(re + im)) return __double_as_longlong(re + im);
        constexpr Rank EXPONENT_UNIT = 1ull << 52;
        return __double_as_longlong(re / 2 + im / 2) + EXPONENT_UNIT;
    }

    __device__ void take(const Real* element, int index) {
        Real re = fabs(element[0]);
        Real im = PARTS == 2 ? fabs(element[PARTS - 1]) : Real(0);
        // Adding 1 keeps rank 0 for "no element". To find the least, the subtraction reverses the order.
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

// Reduces `len` elements of `x`, `inc` apart, together with the first `partial_count` of `partials`.
//
// A launch of one workgroup writes `result`. In a launch of several, `partial_count` must be zero, and each workgroup
// writes its own entry of `partials`, for a second launch to merge.
template <typename Reduction>
__global__ __launch_bounds__(THREADS) void reduce(const typename Reduction::Real* x, int len, int inc,
                                                  Reduction* partials, int partial_count,
                                                  typename Reduction::Result* result) {
    static_assert(sizeof(Reduction) <= 24, "the host allots 24 bytes to a partial result");

    // Each thread reduces its share of the input.
    Reduction thread_result = {};
    for (long long index = blockIdx.x * THREADS + threadIdx.x; index < len; index += gridDim.x * THREADS) {
        thread_result.take(x + index * inc * Reduction::PARTS, int(index));
    }
    for (int index = threadIdx.x; index < partial_count; index += THREADS) thread_result.merge(partials[index]);

    // The workgroup merges its threads' results in shared memory (LDS), halving their number at each step.
    __shared__ Reduction shared[THREADS];
    shared[threadIdx.x] = thread_result;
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
