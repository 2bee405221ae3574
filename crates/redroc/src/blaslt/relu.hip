// ReLU in place on the result of a matrix product. Unlike hipBLASLt's own, it leaves a NaN as it is. `relu.rs` compiles
// and launches it.
//
// The kernel works on bits, so one template serves f32, f16 and bf16. Bits is an unsigned integer of the element's
// size, and INFINITY_BITS are the bits of the type's positive infinity.
//
// `d` is a batch of column-major matrices, `stride` elements apart. The grid's x axis covers the elements of one
// matrix, and its y axis picks the matrix.
template <typename Bits, Bits INFINITY_BITS>
__global__ void relu(Bits* d, unsigned rows, unsigned cols, unsigned ld, unsigned stride) {
    constexpr Bits SIGN = Bits(1) << (8 * sizeof(Bits) - 1);
    d += (unsigned long long)blockIdx.y * stride;
    for (unsigned index = blockIdx.x * blockDim.x + threadIdx.x; index < rows * cols; index += gridDim.x * blockDim.x) {
        Bits& element = d[index / rows * ld + index % rows];
        // As integers, the negative numbers run from -0 to -infinity. Everything above that is a NaN.
        if (element >= SIGN && element <= (SIGN | INFINITY_BITS)) element = 0;
    }
}
