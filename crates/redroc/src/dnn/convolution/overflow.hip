// Turns the largest finite number of a 16-bit type back into the infinity that MIOpen clamped to it.
template <class T> __global__ void __launch_bounds__(BLOCK) restore_overflow(u32 len, T* values) {
    const f32 largest = __is_same(T, f16) ? 0x1.ffcp15f : 0x1.fep127f;
    for_each_share(len, [&](auto share) {
        const auto run = share.load(values);
        UNROLL for (u32 i = 0; i < share.LEN; i++) {
            if (f32(run.elements[i]) == largest) values[share.start + i] = T(INF);
        }
    });
}
