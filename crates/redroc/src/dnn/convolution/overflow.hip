// Restores the infinities in a convolution's 16-bit result, for `passes.rs`. `kernels/common.h` supplies the
// elementwise loop.
//
// MIOpen's GEMM algorithm for a convolution's backward-data pass clamps an overflow to the largest finite number, which
// hides the overflow. This kernel turns each such number into +∞, in place. It cannot tell a clamped value from a
// result that really is that number.

// T is f16 or bf16.
template <class T> __global__ void __launch_bounds__(WORKGROUP_SIZE) restore_overflow(u32 len, T* values) {
    constexpr f32 LARGEST_F16 = 0x1.ffcp15f;
    constexpr f32 LARGEST_BF16 = 0x1.fep127f;
    const f32 largest = __is_same(T, f16) ? LARGEST_F16 : LARGEST_BF16;

    // Each thread gets a range of consecutive elements, which it loads and stores as one vector.
    with_own_range(len, [&](auto range) {
        const auto vector = range.load(values);
        UNROLL for (u32 i = 0; i < range.LEN; i++) {
            if (f32(vector.elements[i]) == largest) values[range.start + i] = T(INF);
        }
    });
}
