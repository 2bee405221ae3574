// Turns words (a generator's uniform integers, of 32 or 64 bits) into normal or log-normal values, by the inverse of
// the cumulative distribution. `quantile.rs` runs it for quasi-random sequences, because rocRAND's own inverse has only
// about three digits.

using f16 = _Float16;
using f32 = float;
using f64 = double;

// The value below which a standard normal variable falls with this probability.
__device__ inline f32 normal_quantile(f32 probability) { return normcdfinvf(probability); }
__device__ inline f64 normal_quantile(f64 probability) { return normcdfinv(probability); }

// A word w of n bits stands for the probability (w + 0.5) / 2^n. That is never 0 or 1, so no quantile is infinite.
//
// A float holds a probability near 0 in full, but rounds one near 1. So a word in the upper half is mirrored into the
// lower half, and its quantile is negated.
//
// T is the output's type, and `Real` is the type to compute in. `words` may be `out`.
template <class T, class Real, class Word>
__global__ void quantiles(const Word* words, uint64_t len, f64 mean, f64 deviation, uint32_t is_log_normal, T* out) {
    const Real probability_per_word = sizeof(Word) == 4 ? 0x1p-32 : 0x1p-64;
    const uint64_t stride = uint64_t(gridDim.x) * blockDim.x;
    for (uint64_t i = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < len; i += stride) {
        const Word word = words[i];
        const Word mirrored = ~word;
        const bool is_in_lower_half = word < mirrored;

        const Real tail_probability = (Real(is_in_lower_half ? word : mirrored) + Real(0.5)) * probability_per_word;
        const Real lower_quantile = normal_quantile(tail_probability);
        const Real value = fma(is_in_lower_half ? lower_quantile : -lower_quantile, Real(deviation), Real(mean));
        out[i] = T(is_log_normal ? exp(value) : value);
    }
}
