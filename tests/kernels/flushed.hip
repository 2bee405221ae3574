// Single precision with denormals flushed to zero, as `-fgpu-flush-denormals-to-zero` asks.
//
// Each CASE (see `case.h`) runs on the host and on the GPU with the seeded inputs `in`, and what SAME records must be
// equal in both runs. `in.f` holds floats.

CASE(flushed) {
    const float a = in.f[0], b = in.f[1], c = in.f[2];
    SAME(a + b), SAME(a - c), SAME(a * b), SAME(fmaf(a, b, c)), SAME(a < b), SAME(a == 0), SAME(a * 0x1p-100f);
}
