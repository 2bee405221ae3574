//! Compares each maths function of Rust kernels with the host's C library, over its whole range.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc_device::{bf16, f16};
use redroc_kernel_tests::maths::Function::*;
use redroc_kernel_tests::maths::{Function, apply, scale};

use crate::*;

/// How many inputs there are of each of the four random kinds: any bits, and three ranges round zero.
const SAMPLES: usize = 1024;

unsafe extern "C" {
    #[link_name = "erf"]
    safe fn host_erf(x: f64) -> f64;
}

/// The host's version of a function. One with a single argument ignores the second.
type Reference = fn(f64, f64) -> f64;

/// Each function, its documented bound in ulp (units in the last place), the range round zero in which its results vary
/// most, and the host's version. A bound of 0 is for an exactly defined result. The other bounds repeat the docs of
/// `redroc_device::Float`, and this test is their evidence. For the `f32` exponentials and logarithms, they include 1
/// ulp for the hardware's approximate instructions. The ranges of `exp`, `exp2`, `exp_m1`, `sinh` and `cosh` reach past
/// the overflow of `f64`, and those of `tanh` and `erf` to where the result rounds to 1. `asin` and `acos` get their
/// whole domain, and the other ranges are arbitrary.
const FUNCTIONS: [(Function, u64, f64, Reference); 31] = [
    (abs, 0, 1.0, |x, _| x.abs()),
    (floor, 0, 9.0, |x, _| x.floor()),
    (ceil, 0, 9.0, |x, _| x.ceil()),
    (trunc, 0, 9.0, |x, _| x.trunc()),
    (round, 0, 9.0, |x, _| x.round()),
    (round_ties_even, 0, 9.0, |x, _| x.round_ties_even()),
    (mul_add, 0, 9.0, |x, y| x.mul_add(y, y)),
    (sqrt, 0, 9.0, |x, _| x.sqrt()),
    (div, 0, 9.0, |x, y| x / y),
    (rem, 0, 99.0, |x, y| x % y),
    (cbrt, 1, 9.0, |x, _| x.cbrt()),
    (hypot, 1, 9.0, f64::hypot),
    (exp, 2, 750.0, |x, _| x.exp()),
    (exp2, 2, 1080.0, |x, _| x.exp2()),
    (exp_m1, 1, 750.0, |x, _| x.exp_m1()),
    (ln, 3, 9.0, |x, _| x.ln()),
    (log2, 2, 9.0, |x, _| x.log2()),
    (log10, 3, 9.0, |x, _| x.log10()),
    (ln_1p, 1, 9.0, |x, _| x.ln_1p()),
    (powf, 1, 200.0, f64::powf),
    (sin, 1, 1e3, |x, _| x.sin()),
    (cos, 1, 1e3, |x, _| x.cos()),
    (tan, 1, 1e3, |x, _| x.tan()),
    (asin, 1, 1.0, |x, _| x.asin()),
    (acos, 1, 1.0, |x, _| x.acos()),
    (atan, 1, 9.0, |x, _| x.atan()),
    (atan2, 2, 9.0, f64::atan2),
    (sinh, 2, 720.0, |x, _| x.sinh()),
    (cosh, 2, 720.0, |x, _| x.cosh()),
    (tanh, 2, 20.0, |x, _| x.tanh()),
    (erf, 1, 6.0, |x, _| host_erf(x)),
];

/// Makes a test that every function keeps its bound for the float type `$ty`.
macro_rules! compare {
    ($name:ident, $ty:ident) => {
        #[test]
        fn $name() {
            // The edge cases, which are tried in every pair and with both signs. 0.5 and 2.5 are ties for rounding, and
            // `from_bits(1)` is the least subnormal.
            let special = [0.0, 0.5, 1.0, 2.5, $ty::from_bits(1), $ty::MIN_POSITIVE, $ty::MAX, $ty::INFINITY, $ty::NAN];
            let special = [special, special.map(|x| -x)].concat();
            // The seed is arbitrary.
            let mut rng = SmallRng::seed_from_u64(7);
            let mut failures = Vec::new();

            for (function, bound, reach, reference) in FUNCTIONS {
                let mut x: Vec<[$ty; 2]> = special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y])).collect();
                x.extend((0..SAMPLES).map(|_| [(); 2].map(|()| $ty::from_bits(rng.random()))));
                // The table's range, a seventh of it (an arbitrary fraction), and ±2.
                for reach in [reach as $ty, reach as $ty / 7.0, 2.0] {
                    x.extend((0..SAMPLES).map(|_| [(); 2].map(|()| rng.random_range(-reach..reach))));
                }

                let config = LaunchConfig::for_num_elems(x.len() as u32);
                // The kernel `apply` evaluates `function` on each pair `[x, y]`, with `y` for every argument after the
                // first. `buffer_after` returns what the output then holds.
                let out = buffer_after(&vec![0.0; x.len()], |stream, out| {
                    apply(stream, config, function, &stream.clone_htod(&x)?, out)
                });

                let errors = x.iter().zip(out).map(|(&[x, y], found)| {
                    let wanted = match function {
                        // Through f64, an f32 would be rounded twice.
                        mul_add => x.mul_add(y, y),
                        _ => reference(x.into(), y.into()) as $ty,
                    };
                    // NaNs may differ in sign and payload, so any two count as equal.
                    let both_nan = found.is_nan() && wanted.is_nan();
                    // Neighbouring floats of one sign have neighbouring bit patterns.
                    let ulps = if both_nan { 0 } else { u64::from(found.to_bits().abs_diff(wanted.to_bits())) };
                    (ulps, [x, y, found, wanted])
                });
                let (worst, case) = errors.max_by_key(|&(error, _)| error).unwrap();
                println!("{} {function:?}: {worst} ulp", stringify!($ty));
                if worst > bound {
                    failures.push(format!("{function:?}: {worst} ulp in {case:?}"));
                }
            }
            assert!(failures.is_empty(), "{failures:#?}");
        }
    };
}

compare!(f32_functions_keep_their_bounds, f32);
compare!(f64_functions_keep_their_bounds, f64);

#[test]
fn every_f16_and_bf16_converts_as_on_the_host() {
    macro_rules! check {
        ($($ty:ident),*) => {$({
            let x = Vec::from_iter((0..=u16::MAX).map($ty::from_bits));
            // Not a power of two, so that most products have to be rounded.
            let factor = $ty::from_f32(0.3);
            // Four blocks of 256 threads widen each value to `f32`, multiply it by the factor, and round it back.
            let config = config_1d(4, 256);
            let out = buffer_after(&x, |stream, out| scale(stream, config, factor, &stream.clone_htod(&x)?, out));
            for (x, found) in x.into_iter().zip(out) {
                // A NaN must stay one, but its sign and payload may differ from the host's.
                assert!(found.to_bits() == (x * factor).to_bits() || x.is_nan() && found.is_nan(), "{x}: {found}");
            }
        })*};
    }
    check!(f16, bf16);
}
