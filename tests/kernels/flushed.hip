// Single precision with denormals flushed to zero, as `-fgpu-flush-denormals-to-zero` asks.
//
// CASE defines a kernel that runs on both the host and the GPU, with seeded inputs `in` (integers `n`, and floats `d`,
// `f` and `h` of 64, 32 and 16 bits). SAME records a value that must be equal on both sides.

CASE(flushed) {
    const float a = in.f[0], b = in.f[1], c = in.f[2];
    SAME(a + b), SAME(a - c), SAME(a * b), SAME(fmaf(a, b, c)), SAME(a < b), SAME(a == 0), SAME(a * 0x1p-100f);
}
