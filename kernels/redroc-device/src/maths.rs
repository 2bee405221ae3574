//! Gives kernels the floating-point functions that `core` lacks.
//!
//! LLVM's intrinsics are used only where they are right on AMD's GPUs. LLVM's f64 `exp` and `log` are wrong on those
//! GPUs, and its f32 `sin` is the hardware's rough one. Every other function comes from the `libm` crate, as do all of
//! them on the host.
//!
//! Stable Rust cannot name an intrinsic. So each is declared here as an external `redroc_…` function, whose definition
//! `redroc-build` links in.

use core::ops::Neg;

use libm::Libm;

use crate::Number;

/// Calls the intrinsic if one is named and the target is the GPU, and otherwise `libm`'s function.
macro_rules! compute {
    ($ty:ident, $libm:ident, _, $($argument:ident),*) => {
        Libm::<$ty>::$libm($($argument),*)
    };
    ($ty:ident, $libm:ident, $intrinsic:ident, $($argument:ident),*) => {
        cfg_select! {
            target_arch = "amdgpu" => {{
                unsafe extern "C" {
                    safe fn $intrinsic($(_: compute!(@type $ty $argument)),*) -> $ty;
                }
                $intrinsic($($argument),*)
            }}
            _ => Libm::<$ty>::$libm($($argument),*),
        }
    };
    // Lets the declaration above repeat the type once for each argument.
    (@type $ty:ident $argument:ident) => { $ty };
}

/// Defines [`Float`] and both its implementations, from lines of
/// `method(further arguments) = libm's function, f32 intrinsic, f64 intrinsic;`. A `_` stands for no intrinsic.
macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($($more:ident),*) = $libm:ident, $single:tt, $double:tt;)*) => {
        /// `f32` or `f64`, with the methods that `std` would give it. It cannot be implemented outside
        /// this crate.
        ///
        /// Each bound is in units in the last place (ulp), for both types. The bounds are tested on samples against the
        /// host's C library, and are not proved. The `f32` exponentials and logarithms use approximate instructions, so
        /// their bounds include 1 ulp for the hardware's error. Subnormal numbers are kept.
        pub trait Float: Number + Neg<Output = Self> {
            $($(#[$doc])* #[must_use] fn $name(self $(, $more: Self)*) -> Self;)*
        }

        impl Float for f32 {
            $(#[inline] fn $name(self $(, $more: Self)*) -> Self { compute!(f32, $libm, $single, self $(, $more)*) })*
        }

        impl Float for f64 {
            $(#[inline] fn $name(self $(, $more: Self)*) -> Self { compute!(f64, $libm, $double, self $(, $more)*) })*
        }
    };
}

functions! {
    /// The absolute value.
    abs() = fabs, _, _;
    /// Rounds down.
    floor() = floor, redroc_floor32, redroc_floor64;
    /// Rounds up.
    ceil() = ceil, redroc_ceil32, redroc_ceil64;
    /// Rounds towards zero.
    trunc() = trunc, redroc_trunc32, redroc_trunc64;
    /// Rounds to the nearest integer, with ties away from zero.
    round() = round, redroc_round32, redroc_round64;
    /// Rounds to the nearest integer, with ties to even.
    round_ties_even() = roundeven, redroc_roundeven32, redroc_roundeven64;
    /// `self * a + b`, rounded once. Rust never fuses the operators by itself.
    mul_add(a, b) = fma, redroc_fma32, redroc_fma64;
    /// The square root, correctly rounded.
    sqrt() = sqrt, redroc_sqrt32, redroc_sqrt64;
    /// The cube root, within 1 ulp.
    cbrt() = cbrt, _, _;
    /// The length of the vector `(self, other)`, within 1 ulp.
    hypot(other) = hypot, _, _;
    /// e to this power, within 2 ulp.
    exp() = exp, redroc_expf, _;
    /// 2 to this power, within 2 ulp.
    exp2() = exp2, redroc_exp2f, _;
    /// `exp(self) - 1`, within 1 ulp.
    exp_m1() = expm1, _, _;
    /// The natural logarithm, within 3 ulp.
    ln() = log, redroc_logf, _;
    /// The logarithm to base 2, within 2 ulp.
    log2() = log2, redroc_log2f, _;
    /// The logarithm to base 10, within 3 ulp.
    log10() = log10, redroc_log10f, _;
    /// `ln(1 + self)`, within 1 ulp.
    ln_1p() = log1p, _, _;
    /// Raises the number to a power, within 1 ulp.
    powf(exponent) = pow, _, _;
    /// The sine, within 1 ulp for any argument.
    sin() = sin, _, _;
    /// The cosine, within 1 ulp for any argument.
    cos() = cos, _, _;
    /// The tangent, within 1 ulp for any argument.
    tan() = tan, _, _;
    /// The arcsine, within 1 ulp.
    asin() = asin, _, _;
    /// The arccosine, within 1 ulp.
    acos() = acos, _, _;
    /// The arctangent, within 1 ulp.
    atan() = atan, _, _;
    /// The angle of the point `(x, self)`, within 2 ulp.
    atan2(x) = atan2, _, _;
    /// The hyperbolic sine, within 2 ulp.
    sinh() = sinh, _, _;
    /// The hyperbolic cosine, within 2 ulp.
    cosh() = cosh, _, _;
    /// The hyperbolic tangent, within 2 ulp.
    tanh() = tanh, _, _;
    /// The error function, within 1 ulp.
    erf() = erf, _, _;
}
