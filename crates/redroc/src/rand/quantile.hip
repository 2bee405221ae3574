// Turns uniform words into normal or log-normal values, by the inverse of the cumulative distribution.

using f16 = _Float16;
using f32 = float;
using f64 = double;

__device__ inline f32 normal_quantile(f32 probability) { return normcdfinvf(probability); }
__device__ inline f64 normal_quantile(f64 probability) { return normcdfinv(probability); }

// A word stands for the middle of its share of the unit interval, so no value is infinite. The upper half mirrors
// the lower, whose small probabilities a float holds in full. C is the type to compute in. `words` may be `out`.
template <class T, class C, class Word>
__global__ void quantiles(const Word* words, uint64_t len, f64 mean, f64 deviation, uint32_t exponentiate, T* out) {
    const C step = sizeof(Word) == 4 ? 0x1p-32 : 0x1p-64;
    const uint64_t stride = uint64_t(gridDim.x) * blockDim.x;
    for (uint64_t i = uint64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < len; i += stride) {
        const Word word = words[i], mirrored = ~word;
        const C lower = normal_quantile((C(word < mirrored ? word : mirrored) + C(0.5)) * step);
        const C value = fma(word < mirrored ? lower : -lower, C(deviation), C(mean));
        out[i] = T(exponentiate ? exp(value) : value);
    }
}
