// ReLU in place, which leaves a NaN as it is.
//
// An element is taken as an unsigned integer of its own size, and INFINITY_BITS are those of its type's infinity.
// The matrix has `runs` runs of `run` elements, `ld` apart, and the second axis of the grid counts the batch.
template <typename Bits, Bits INFINITY_BITS>
__global__ void relu(Bits* d, unsigned run, unsigned runs, unsigned ld, unsigned stride) {
    constexpr Bits SIGN = Bits(1) << (8 * sizeof(Bits) - 1);
    d += (unsigned long long)blockIdx.y * stride;
    for (unsigned index = blockIdx.x * blockDim.x + threadIdx.x; index < run * runs; index += gridDim.x * blockDim.x) {
        Bits& element = d[index / run * ld + index % run];
        if (element >= SIGN && element <= (SIGN | INFINITY_BITS)) element = 0;
    }
}
