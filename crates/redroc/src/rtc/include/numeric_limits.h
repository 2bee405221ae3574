// Gives kernels `std::numeric_limits` for the built-in types, since hipRTC has no <limits>.
#pragma once

#include "redroc/float.h"
#include "redroc/type_traits.h"

namespace redroc_limits {

// The limits of an integer type of up to 64 bits, or of `bool`.
template <class T> struct Integer {
    static constexpr bool is_specialized = true;
    static constexpr bool is_integer = true;
    static constexpr bool is_exact = true;
    static constexpr bool is_iec559 = false;
    static constexpr bool has_infinity = false;
    static constexpr bool has_quiet_NaN = false;
    static constexpr bool is_signed = std::is_signed_v<T>;
    static constexpr int radix = 2;
    static constexpr int digits = std::is_same_v<T, bool> ? 1 : 8 * int(sizeof(T)) - is_signed;
    // 301/1000 is just under log10(2).
    static constexpr int digits10 = digits * 301 / 1000;

    // `digits` is the number of value bits, so the maximum is that many ones. A signed minimum is -1 - max.
    static constexpr T max() noexcept { return T(~0ULL >> (64 - digits)); }
    static constexpr T min() noexcept { return is_signed ? T(-1 - (long long)(~0ULL >> (64 - digits))) : T(0); }
    static constexpr T lowest() noexcept { return min(); }
    static constexpr T epsilon() noexcept { return 0; }
    static constexpr T infinity() noexcept { return 0; }
    static constexpr T quiet_NaN() noexcept { return 0; }
    static constexpr T denorm_min() noexcept { return 0; }
};

// The limits of `float` if `T` has four bytes, and otherwise those of `double`.
template <class T> struct Float {
    template <class U> static constexpr U choose(U for_float, U for_double) { return sizeof(T) == 4 ? for_float : for_double; }

    static constexpr bool is_specialized = true;
    static constexpr bool is_integer = false;
    static constexpr bool is_exact = false;
    static constexpr bool is_iec559 = true;
    static constexpr bool has_infinity = true;
    static constexpr bool has_quiet_NaN = true;
    static constexpr bool is_signed = true;
    static constexpr int radix = 2;
    static constexpr int digits = choose(FLT_MANT_DIG, DBL_MANT_DIG);
    static constexpr int digits10 = choose(FLT_DIG, DBL_DIG);
    static constexpr int max_digits10 = choose(FLT_DECIMAL_DIG, DBL_DECIMAL_DIG);
    static constexpr int min_exponent = choose(FLT_MIN_EXP, DBL_MIN_EXP);
    static constexpr int max_exponent = choose(FLT_MAX_EXP, DBL_MAX_EXP);

    static constexpr T max() noexcept { return T(choose<double>(FLT_MAX, DBL_MAX)); }
    static constexpr T min() noexcept { return T(choose<double>(FLT_MIN, DBL_MIN)); }
    static constexpr T lowest() noexcept { return -max(); }
    static constexpr T epsilon() noexcept { return T(choose<double>(FLT_EPSILON, DBL_EPSILON)); }
    static constexpr T infinity() noexcept { return T(__builtin_huge_val()); }
    static constexpr T quiet_NaN() noexcept { return T(__builtin_nan("")); }
    static constexpr T denorm_min() noexcept { return T(choose<double>(FLT_TRUE_MIN, DBL_TRUE_MIN)); }
};

struct Unknown {
    static constexpr bool is_specialized = false;
};

// Whichever of the three structs above suits `T`.
template <class T>
using LimitsOf = std::conditional_t<std::is_integral_v<T>, Integer<T>,
                               std::conditional_t<std::is_floating_point_v<T>, Float<T>, Unknown>>;
}

namespace std {
template <class T> struct numeric_limits : redroc_limits::LimitsOf<remove_cv_t<T>> {};
}
