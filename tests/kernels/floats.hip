// Differential tests of the operations that IEEE 754 defines exactly, on inputs that include denormals, infinities and
// NaN.
//
// Each CASE (see `case.h`) runs on the host and on the GPU with the seeded inputs `in`, and what SAME records must be
// equal in both runs. `in.n` holds integers, and `in.d`, `in.f` and `in.h` floats of 64, 32 and 16 bits.

// Each step rounds to T, where the host would keep an f16 in more bits.
template <class T>
__device__ void exact(T a, T b, T c, Recorder& out) {
    const T product = a * b;
    SAME(T(a + b)), SAME(T(a - b)), SAME(product), SAME(T(a / b)), SAME(T(T(1) / c)), SAME(T(product + c));
    SAME(T(-a * b)), SAME(T(a * T(0.5))), SAME(T(T(4) - a)), SAME(T(a + T(1.25)));
    SAME(a < b), SAME(a <= b), SAME(a > c), SAME(a >= c), SAME(a == b), SAME(a != b), SAME(a != a);
    SAME(!(a < c)), SAME(!(a <= c)), SAME(!(b > c)), SAME(!(b >= c)), SAME(a < b || a > b), SAME(a == a && b == b);
    SAME(T(a < b ? -c : c));
}

// A conversion to an integer is undefined out of range, so each has a guard.
template <class T>
__device__ void conversions(T a, const Inputs& in, Recorder& out) {
    SAME(f16(a)), SAME(float(a)), SAME(double(a));
    const double wide = a;
    if (wide > -129 && wide < 128) SAME(i8(a));
    if (wide > -32769 && wide < 32768) SAME(i16(a));
    if (wide > -1 && wide < 65536) SAME(u16(a));
    if (wide > -0x1p31 && wide < 0x1p31) SAME(i32(a));
    if (wide > -1 && wide < 0x1p32) SAME(u32(a));
    if (wide > -0x1p63 && wide < 0x1p63) SAME(i64(a));
    if (wide > -1 && wide < 0x1p64) SAME(u64(a));
    const u64 n = in.n[0];
    SAME(T(u8(n))), SAME(T(u8(n >> 8))), SAME(T(u8(n >> 16))), SAME(T(u8(n >> 24))), SAME(T(i8(n))), SAME(T(i16(n))), SAME(T(u16(n)));
    SAME(T(i32(n))), SAME(T(u32(n))), SAME(T(i64(n))), SAME(T(n));
}

// The functions of the maths library whose results are exact.
template <class T>
__device__ void functions(T a, T b, T c, int by, Recorder& out) {
    SAME(fma(a, b, c)), SAME(fma(-a, fabs(b), -c)), SAME(fma(a, T(3.7), c)), SAME(fma(a, b, T(1e-3))), SAME(sqrt(a)), SAME(fabs(a));
    SAME(floor(a)), SAME(ceil(a)), SAME(trunc(a)), SAME(rint(a)), SAME(round(a)), SAME(copysign(a, b));
    // C leaves open which zero these give.
    SAME(fmin(a, b) + T(0)), SAME(fmax(a, b) + T(0)), SAME(fmin(fmin(a, b), c) + T(0)), SAME(fmax(fmin(a, b), c) + T(0));
    SAME(fmin(fmax(a * b, T(0)), T(1)) + T(0)), SAME(fmin(fmax(a + b, T(2)), T(4)));
    SAME(ldexp(a, by)), SAME(ldexp(a, by * 9)), SAME(fmod(a, b)), SAME(remainder(a, b) + T(0)), SAME(nextafter(a, b)), SAME(logb(a));
    int exponent;
    SAME(frexp(a, &exponent));
    if (isfinite(a)) SAME(exponent);
    SAME(bool(isnan(a))), SAME(bool(isinf(a))), SAME(bool(__builtin_isnormal(a))), SAME(bool(signbit(a)));
}

CASE(halves) {
    exact(in.h[0], in.h[1], in.h[2], out), conversions(in.h[0], in, out);
    SAME(f16(floorf(in.h[0]))), SAME(f16(ceilf(in.h[0]))), SAME(f16(truncf(in.h[0]))), SAME(f16(rintf(in.h[0])));
    SAME(fmaf(in.h[0], in.h[1], in.f[2])), SAME(fmaf(-float(in.h[3]), in.f[1], fabsf(in.h[2]))), SAME(f16(fmaf(in.h[0], in.f[1], in.h[2])));
    SAME(f16(fmaxf(in.h[0], in.h[1]) + 0.0f)), SAME(f16(fminf(in.h[0], in.h[1]) + 0.0f));

    typedef f16 Pair __attribute__((vector_size(4)));
    const Pair a = {in.h[0], in.h[1]}, b = {in.h[3], in.h[2]};
    const Pair results[] = {a + b, a - b, a * b, a * f16(2), b + f16(0.3f)};
    for (Pair result : results) SAME(f16(result[0])), SAME(f16(result[1]));
#ifdef __HIP_DEVICE_COMPILE__
    const Pair fused = __builtin_elementwise_fma(a, b, -a);
    const f16 single = __builtin_fmaf16(a[0], b[1], b[0]);
#else
    // The host has no fused f16 operation, so it computes in double, where the product is exact.
    const Pair fused = {f16(double(a[0]) * double(b[0]) - double(a[0])), f16(double(a[1]) * double(b[1]) - double(a[1]))};
    const f16 single = f16(double(a[0]) * double(b[1]) + double(b[0]));
#endif
    SAME(f16(fused[0])), SAME(f16(fused[1])), SAME(single);
}

CASE(singles) {
    exact(in.f[0], in.f[1], in.f[2], out), conversions(in.f[0], in, out), functions(in.f[0], in.f[1], in.f[2], i8(in.n[0]), out);
}

CASE(doubles) {
    exact(in.d[0], in.d[1], in.d[2], out), conversions(in.d[0], in, out), functions(in.d[0], in.d[1], in.d[2], 3 * i8(in.n[0]), out);
}

// Quotients at the edges of the range, where division's helpers must scale.
CASE(division) {
    for (int step = 0; step < 100; step++) {
        // Multiplying by large odd constants scatters the bits, and the shifts below then make tiny operands.
        const u64 a = (in.n[0] + step) * 0x9e3779b97f4a7c15, b = (in.n[1] ^ a >> 29) * 0xbf58476d1ce4e5b9;
        SAME(bits_as<double>(a) / bits_as<double>(b)), SAME(bits_as<float>(u32(a >> 32)) / bits_as<float>(u32(b >> 32)));
        // On odd steps, the mask sets the divisor's high exponent bits, which makes it huge or not finite.
        SAME(bits_as<double>(a >> step % 20) / bits_as<double>(b | 0x7fcull << 52 * (step & 1)));
        SAME(bits_as<float>(u32(a >> 32) >> step % 16) / bits_as<float>(u32(b >> 32) >> step % 13));
        SAME(bits_as<f16>(u16(a >> 48)) / bits_as<f16>(u16(b >> 48)));
    }
}
