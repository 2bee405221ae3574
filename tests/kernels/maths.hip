// Compares the device maths library with the host's, within the units in the last place (ulps) that the two together
// may be off.
//
// Each CASE (see `case.h`) runs on the host and on the GPU with the seeded inputs `in`, and what SAME records must be
// equal in both runs. NEAR allows the number of ulps that it is given first. `in.n` holds integers, and `in.d`, `in.f`
// and `in.h` floats of 64, 32 and 16 bits.

// `a` and `b` are any floats, and `unit` is from -1 to 1.
template <class T>
__device__ void library(T a, T b, T unit, Recorder& out) {
    NEAR(2, sin(a)), NEAR(2, cos(a)), NEAR(3, tan(a)), NEAR(3, atan(a)), NEAR(3, atan2(a, b));
    NEAR(3, asin(unit)), NEAR(3, acos(unit)), NEAR(3, atanh(unit)), NEAR(3, asinh(a)), NEAR(3, acosh(a));
    NEAR(3, sinh(a)), NEAR(3, cosh(a)), NEAR(3, tanh(a));
    NEAR(2, exp(a)), NEAR(2, exp2(a)), NEAR(2, expm1(a)), NEAR(2, exp(unit * 700));
    NEAR(3, log(a)), NEAR(2, log2(a)), NEAR(3, log10(a)), NEAR(2, log1p(a));
    NEAR(2, pow(a, b)), NEAR(2, pow(fabs(a), unit)), NEAR(4, cbrt(a)), NEAR(2, hypot(a, b));
    NEAR(3, erf(a)), NEAR(6, erfc(a)), NEAR(10, tgamma(fabs(unit) * 20)), NEAR(6, lgamma(fabs(a) + 3));
}

// Multiplying by a large odd constant scatters an integer's bits, and the scale then brings it between -1 and 1.
CASE(single_maths) { library<float>(in.f[0], in.f[1], i32(in.n[0] * 0x9e3779b1) * 0x1p-31f, out); }
CASE(double_maths) { library<double>(in.d[0], in.d[1], i64(in.n[0] * 0x9e3779b97f4a7c15) * 0x1p-63, out); }

#ifdef __HIP_DEVICE_COMPILE__
#define HALF(name, value) __ocml_##name##_f16(value)
#define TO_HALF(mode, value) __ocml_cvt##mode##_f16_f32(value)
#else
#define HALF(name, value) f16(name(double(value)))
#define TO_HALF(mode, value) to_half_##mode(value)

// The host's conversions to f16, rounding towards positive infinity (rtp), negative infinity (rtn) or zero (rtz).
static f16 to_half_rtp(float value) {
    const f16 nearest = value;
    const u16 bits = bits_as<u16>(nearest);
    // If the nearest is too low, the next one up has bits that are one more, or one less when it is negative.
    return float(nearest) < value ? bits_as<f16>(u16(bits >> 15 ? bits - 1 : bits + 1)) : nearest;
}
static f16 to_half_rtn(float value) { return -to_half_rtp(-value); }
static f16 to_half_rtz(float value) { return value < 0 ? to_half_rtp(value) : to_half_rtn(value); }
#endif

CASE(half_maths) {
    const f16 a = in.h[0];
    NEAR(2, HALF(sin, a)), NEAR(2, HALF(cos, a)), NEAR(2, HALF(exp, a)), NEAR(2, HALF(exp2, a));
    NEAR(2, HALF(log, a)), NEAR(2, HALF(log2, a)), NEAR(1, HALF(sqrt, a));
    SAME(TO_HALF(rtp, in.f[0])), SAME(TO_HALF(rtn, in.f[0])), SAME(TO_HALF(rtz, in.f[0]));
}
