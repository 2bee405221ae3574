// The powers of two by which a norm scales a row whose squares overflow or underflow. rescale.h explains the method.
#pragma once
#include "common.h"

// The constants of rescaling, for the compute type C.
template <class C> struct Rescaling {
    static constexpr C SMALLEST_NORMAL = same<C, f64> ? C(0x1p-1022) : C(0x1p-126);
    // The factors that bring a row which is too small, or too large, well within range. Each exponent is three quarters
    // of that at which the type overflows: 1024 for f64, and 128 for f32.
    static constexpr C UP = same<C, f64> ? C(0x1p768) : C(0x1p96);
    static constexpr C DOWN = 1 / UP;
    // A row whose mean is above this is not scaled up: its deviations are either zero or not tiny. The exact value is a
    // margin: the mean times UP must stay finite.
    static constexpr C SMALL_MEAN = 0x1p-10;

    // A positive epsilon stays positive, so that a constant row does not come to 0 / 0.
    static INLINE C scaled_epsilon(f64 epsilon, C factor) {
        const C scaled = C(epsilon * factor * factor);
        return epsilon > 0 && factor < 1 ? larger(scaled, SMALLEST_NORMAL) : scaled;
    }
};
