//! Tests BLAS's norms, extremes, rotations and divisions over the whole range of each type, and with values that are
//! not finite.
//!
//! A norm is compared with one that the host accumulates with `hypot`, and a rotation with the equations that define
//! it. The inputs of the other tests are built so that the answer is known. Tolerances are small multiples of the
//! type's machine epsilon ε, plus the spacing of subnormal numbers where a result can be subnormal. The multiples (4, 8
//! and 16) are margins, not derived bounds: each must cover the few roundings in one rotation or division.
//!
//! The host computes in `Z`, a complex `f64`: `T::narrow` rounds that to `T`, and `wide` converts back. The `Rig`
//! uploads operands with a random increment or leading dimension.

use num_complex::{Complex32, Complex64 as Z};
use redroc::blas::{Amax, Amin, Diagonal, Fill, Nrm2, Real, Rotation, Rotg, Rotmg, Side, Trsm, Trsv};
use redroc::matrix::Order::ColMajor;
use redroc_tests::assert_refused;
use redroc_tests::awkward::{NOT_FINITE, ORDERS};

use crate::common::findings::format_of;
use crate::common::handles::without_hiprtc;
use crate::host::{Host, Tested, Wide, pairs};
use crate::rig::{Rig, Storage};

// `for_each_type!` makes a test of each listed function for `f32`, `f64` and their complex forms, and gives it a new
// `Rig`.
for_each_type!(
    norms_are_right_at_every_scale,
    extremes_are_found_or_else_a_nan,
    rotations_are_right_at_every_scale,
    solves_divide_by_any_normal_number
);

/// A length that takes three workgroups, since redroc's reductions give each 2048 elements.
const LONG: usize = 5000;

/// Seven powers of two, of which the first five are the format's own scales. Those at indices 0 and 4 are near the ends
/// of the type's range, those at 1 and 3 have squares that underflow and overflow, and the one at 2 is 1. Then come the
/// ends themselves: a subnormal number at index 5, and a quarter of the largest power of two at index 6.
fn scales<T: Wide>() -> Vec<f64> {
    let format = format_of::<T>();
    // Dividing the smallest normal number by 1024 gives a subnormal one that has lost 10 bits of precision.
    let ends = [f64::from(format.min_exponent).exp2() / 1024.0, f64::from(format.max_exponent - 2).exp2()];
    format.scales().into_iter().chain(ends).collect()
}

/// The distance between the subnormal numbers.
fn subnormal_spacing<T: Wide>() -> f64 {
    let format = format_of::<T>();
    f64::from(format.min_exponent).exp2() * format.epsilon
}

fn column(values: &[Z]) -> Host {
    Host::new(values.len(), 1, |i, _| values[i])
}

/// The norm from both forms of the routine: returned to the host, and left on the GPU.
fn norms<T: Tested>(rig: &mut Rig, x: &Host) -> [f64; 2] {
    let x = rig.vector::<T>(x);
    let mut result = rig.stream.clone_htod(&[T::Real::from(-1.0)]).unwrap();
    rig.blas.nrm2_into(x.get(), &mut result).unwrap();
    [rig.blas.nrm2(x.get()).unwrap().into(), rig.stream.clone_dtoh(&result).unwrap()[0].into()]
}

fn norms_are_right_at_every_scale<T: Tested>(rig: &mut Rig) {
    let format = format_of::<T>();
    let check = |rig: &mut Rig, x: Host| {
        let x = x.map(|_, _, value| T::narrow(value).wide());
        let expected = x.values.iter().fold(0.0, |norm, value| value.norm().hypot(norm));
        // One ε for each term of the sum, and a margin of four for the scaling and the square root.
        let tolerance = (x.rows + 4) as f64 * format.epsilon * expected + subnormal_spacing::<T>();
        for norm in norms::<T>(rig, &x) {
            // A norm that is too large for the type must come out as infinity.
            if T::Real::narrow(expected.into()).wide().is_finite() {
                assert!((norm - expected).abs() <= tolerance, "{norm:e}, not {expected:e}, for {} elements", x.rows);
            } else {
                assert_eq!(norm, f64::INFINITY);
            }
        }
    };

    // `ORDERS` has sizes around those of rocBLAS's blocks. The lengths here are 1, 33, 130 and `LONG`.
    for (scale, n) in pairs(scales::<T>(), [1, ORDERS[2], ORDERS[8], LONG]) {
        let x = rig.random::<T>(n, 1);
        check(rig, x.times(scale));
    }

    // `nrm2` sums small, medium and large elements apart. To cross those limits wherever they are, runs of eight
    // consecutive powers of two start among the subnormal numbers and move up the range in about 80 steps.
    for exponent in (format.min_exponent - 20..format.max_exponent - 8).step_by(format.max_exponent as usize / 40) {
        check(rig, Host::new(8, 1, |i, _| Z::new(1.3, -0.7) * f64::from(exponent + i as i32).exp2()));
    }

    // Every scale in one vector.
    check(rig, column(&scales::<T>().into_iter().map(Z::from).collect::<Vec<_>>()));
    // All zeros.
    check(rig, Host::new(LONG, 1, |_, _| Z::ZERO));
    let x = rig.random::<T>(LONG, 1);
    // Small differences about a large mean.
    check(rig, x.map(|_, _, value| value + format.large_mean()));

    // An infinity makes the norm infinite, unless there is a NaN too.
    for (value, n) in pairs(NOT_FINITE, [3, LONG]) {
        let mut x = rig.random::<T>(n, 1);
        x.values[1] = value.into();
        // A NaN must give a norm of NaN, and an infinity of either sign +∞.
        let is_right = |norm: &f64| if value.is_nan() { norm.is_nan() } else { *norm == f64::INFINITY };
        assert!(norms::<T>(rig, &x).iter().all(is_right));
        // A NaN must win over an infinity, even one in the other part of the same element.
        x.values[n - 1] = if T::IS_COMPLEX { Z::new(f64::INFINITY, f64::NAN) } else { f64::NAN.into() };
        assert!(norms::<T>(rig, &x).iter().all(|norm| norm.is_nan()));
    }
}

/// Asserts that both forms of `amax` and `amin` find these indices.
#[track_caller]
fn assert_extremes<T: Tested>(rig: &mut Rig, x: &Host, [largest, least]: [usize; 2]) {
    let inc = rig.pick(&[1, 3]);
    let x = rig.strided::<T>(x, inc);
    assert_eq!([rig.blas.amax(x.get()).unwrap(), rig.blas.amin(x.get()).unwrap()], [Some(largest), Some(least)]);
    let mut positions = rig.stream.clone_htod(&[-1; 2]).unwrap();
    rig.blas.amax_one_based_into(x.get(), &mut positions.slice_mut(..1).unwrap()).unwrap();
    rig.blas.amin_one_based_into(x.get(), &mut positions.slice_mut(1..).unwrap()).unwrap();
    assert_eq!(rig.stream.clone_dtoh(&positions).unwrap(), [largest as i32 + 1, least as i32 + 1]);
}

fn extremes_are_found_or_else_a_nan<T: Tested>(rig: &mut Rig) {
    for (scale, n) in scales::<T>().into_iter().zip(ORDERS).chain([(1.0, LONG)]) {
        // At the last scale, the parts of a complex element have a sum that overflows.
        // The last two elements tie as the largest, and the first of them must win. The least is at an arbitrary 7.
        let mut x = Host::new(n, 1, |_, _| Z::new(-5.0, 5.0) * scale);
        x.values[n - 2] = Z::new(6.0, -5.0) * scale;
        x.values[n - 1] = x.values[n - 2];
        x.values[7] = Z::new(4.0, 5.0) * scale;
        assert_extremes::<T>(rig, &x, [n - 2, 7]);
        x.values[n - 3] = f64::NEG_INFINITY.into();
        assert_extremes::<T>(rig, &x, [n - 3, 7]);
        // Each NaN comes before the earlier ones, and both routines must find the first.
        for first_nan in [n - 1, n / 2, 0] {
            x.values[first_nan] = if T::IS_COMPLEX { Z::new(0.0, f64::NAN) } else { f64::NAN.into() };
            assert_extremes::<T>(rig, &x, [first_nan; 2]);
        }
    }
    // If all elements are equal, the first is both extremes.
    for value in [0.0, f64::INFINITY] {
        assert_extremes::<T>(rig, &Host::new(LONG, 1, |_, _| value.into()), [0, 0]);
    }
}

/// redroc compiles its own kernels for these routines. `without_hiprtc` runs them in a child process that has no
/// compiler, where redroc must do without those kernels.
#[test]
fn norms_and_extremes_are_right_without_hiprtc() {
    without_hiprtc(&[&redroc::sys::rocblas::LIBRARY], || {
        let rig = &mut Rig::new();
        norms_are_right_at_every_scale::<f32>(rig);
        extremes_are_found_or_else_a_nan::<Z>(rig);
        crate::level1::reductions_match_the_host::<Complex32>(rig);
    });
}

#[test]
fn results_that_stay_on_the_device_are_not_waited_for() {
    let Rig { blas, stream, .. } = &Rig::new();
    // The norm is 5·2⁸⁰, though the squares overflow `f32`.
    let x = stream.clone_htod(&[3.0 * 2f32.powi(80), 4.0 * 2f32.powi(80)]).unwrap();
    let mut norm = stream.alloc_zeros::<f32>(1).unwrap();
    let mut position = stream.alloc_zeros::<i32>(1).unwrap();
    let mut enqueue = || {
        blas.nrm2_into(&x, &mut norm).unwrap();
        Amax::<f32>::amax_one_based_into(blas, &x, &mut position).unwrap();
    };
    enqueue();

    // The call above has compiled redroc's kernels. The same calls are now made on a stream that is blocked.
    let (release, released) = std::sync::mpsc::channel::<()>();
    let (report, reported) = std::sync::mpsc::channel();
    // The callback blocks the stream until `release`, and reports whether that came within a minute. A call that waited
    // for the stream would keep `release` from being sent until the callback had timed out.
    let hold = move || report.send(released.recv_timeout(std::time::Duration::from_secs(60)).is_ok()).unwrap();
    stream.add_callback(hold).unwrap();
    enqueue();
    _ = release.send(());
    assert!(reported.recv().unwrap());
    assert!((stream.clone_dtoh(&norm).unwrap()[0] / 2f32.powi(80) - 5.0).abs() < 1e-5);
    // The larger element is the second, and this position counts from 1.
    assert_eq!(stream.clone_dtoh(&position).unwrap(), [2]);
}

fn rotations_are_right_at_every_scale<T: Tested>(rig: &mut Rig) {
    let tolerance = 8.0 * format_of::<T>().epsilon;
    for (scale_a, scale_b) in pairs(scales::<T>(), scales::<T>()) {
        // At the last scale, the sum of the two magnitudes overflows, though r does not.
        let a = T::narrow(Z::new(5.0, 1.0) * scale_a);
        let b = T::narrow(Z::new(-4.0, 2.0) * scale_b);
        let (Rotation { c, s }, r) = rig.blas.rotg(a, b).unwrap();
        let a = a.wide();
        let b = b.wide();
        let c = c.wide();
        let s = s.wide();
        let r = r.wide();

        let error = tolerance * r.norm() + 4.0 * subnormal_spacing::<T>();
        assert!(r.is_finite() && (c * c + s * s.conj() - 1.0).norm() <= tolerance, "{a:e}, {b:e}");
        assert!((c * a + s * b - r).norm() <= error && (c * b - s.conj() * a).norm() <= error, "{a:e}, {b:e}");
    }

    // 7/4 of the largest power of two is finite, but √2 times that is not. So r overflows, and the angle is still 45°.
    let huge = T::narrow((7.0 * scales::<T>()[6]).into());
    let (Rotation { c, s }, r) = rig.blas.rotg(huge, huge).unwrap();
    assert!([c.wide(), s.wide()].iter().all(|part| (part - 0.5f64.sqrt()).norm() <= tolerance));
    assert_eq!(r.wide().re, f64::INFINITY);

    // An input that is not finite must show in r, and not turn into a plausible number.
    for (value, other) in pairs(NOT_FINITE, [0.0, 1.0]) {
        let [value, other] = [value, other].map(|value| T::narrow(value.into()));
        for (a, b) in [(value, other), (other, value)] {
            // `rotg` returns the rotation, and then r.
            assert!(!rig.blas.rotg(a, b).unwrap().1.wide().is_finite(), "{a:?}, {b:?}");
        }
    }
}

/// A subnormal diagonal has no reciprocal, and may give a solution that is not finite, but never a wrong number.
fn solves_divide_by_any_normal_number<T: Tested>(rig: &mut Rig) {
    let format = format_of::<T>();
    let least_normal = f64::from(format.min_exponent).exp2();
    let top = f64::from(format.max_exponent).exp2();
    for (scale, n) in pairs([least_normal / 1024.0, least_normal, top], [3, ORDERS[5]]) {
        // The right-hand sides equal the diagonal, so every element of a solution is 1.
        let pivot = T::narrow(Z::new(1.25, -0.5) * scale).wide();
        let diagonal = Host::new(n, n, |i, j| if i == j { pivot } else { Z::ZERO });
        let a = rig.triangle::<T>(&diagonal, Storage::Full, Fill::Lower, ColMajor);
        let mut x = rig.vector::<T>(&Host::new(n, 1, |_, _| pivot));
        let mut y = rig.matrix::<T>(&Host::new(n, 2, |_, _| pivot), ColMajor);
        rig.blas.trsv(a.get(), Diagonal::NonUnit, x.get_mut()).unwrap();
        rig.blas.trsm(Side::Left, T::narrow(Z::ONE), a.get(), Diagonal::NonUnit, y.get_mut()).unwrap();
        // Each stored element comes with its row and column.
        for (_, _, one) in x.elements().into_iter().chain(y.elements()) {
            let is_excused = scale < least_normal && !one.wide().is_finite();
            assert!(is_excused || (one.wide() - 1.0).norm() <= 16.0 * format.epsilon, "{one:?} at scale {scale:e}");
        }
    }
}

/// Checks that the matrix from `rotmg`, with its weights multiplied in, is a rotation onto the first axis.
fn modified_rotations<T: Real + Wide>(rig: &mut Rig) {
    let format = format_of::<T>();
    let tolerance = 16.0 * format.epsilon;
    let scales = format.scales();
    // The weights get only the three middle scales.
    let inner = [scales[1], 1.0, scales[3]];
    for ((scale_d1, scale_d2), (scale_x, scale_y)) in pairs(pairs(inner, inner), pairs(scales, scales)) {
        // d1, d2, x1 and y1: two weights, and the pair to rotate. The factors are arbitrary.
        let inputs = [1.5 * scale_d1, 1.25 * scale_d2, 3.0 * scale_x, -2.0 * scale_y];
        // The weighted pair, which the matrix rotates in effect.
        let weighted = [inputs[0].sqrt() * inputs[2], inputs[1].sqrt() * inputs[3]];
        let length = weighted[0].hypot(weighted[1]);
        // Cases whose weighted length is near or beyond the ends of the type's range are skipped.
        if !(scales[0]..scales[4]).contains(&length) {
            continue;
        }
        let [mut d1, mut d2, mut x1, y1] = inputs.map(|value| T::narrow(value.into()));
        let h = rig.blas.rotmg(&mut d1, &mut d2, &mut x1, y1).unwrap().0;

        let [d1, d2, x1]: [f64; 3] = [d1.into(), d2.into(), x1.into()];
        // Element (i, j) of the true rotation is √(new weight i) · H(i, j) / √(old weight j).
        let with_weights =
            |row: [T; 2], weight: f64| [0, 1].map(|j| weight.sqrt() * Into::<f64>::into(row[j]) / inputs[j].sqrt());
        let rotation = [with_weights(h[0], d1), with_weights(h[1], d2)];
        let image = rotation.map(|row| row[0] * (weighted[0] / length) + row[1] * (weighted[1] / length));
        // The image lies on the first axis and agrees with the new `x1`, and the rows are orthonormal.
        let errors = [
            image[0] - d1.sqrt() * x1 / length,
            image[1],
            rotation[0][0].hypot(rotation[0][1]) - 1.0,
            rotation[1][0].hypot(rotation[1][1]) - 1.0,
            rotation[0][0] * rotation[1][0] + rotation[0][1] * rotation[1][1],
        ];
        assert!(errors.iter().all(|error| error.abs() <= tolerance), "{errors:?} for {inputs:?}");
    }

    for value in NOT_FINITE {
        for [x, y] in [[value, 1.0], [1.0, value]] {
            let [mut d1, mut d2, mut x1, y1] = [1.0, 1.0, x, y].map(|value| T::narrow(value.into()));
            rig.blas.rotmg(&mut d1, &mut d2, &mut x1, y1).unwrap();
            // A coordinate that is not finite is accepted, and must show in the result.
            assert!(!x1.wide().is_finite());
        }
        let [mut d1, mut d2, mut x1, y1] = [value, 1.0, 1.0, 1.0].map(|value| T::narrow(value.into()));
        assert_refused(rig.blas.rotmg(&mut d1, &mut d2, &mut x1, y1), &["`d1` must be finite"]);
    }
}

#[test]
fn modified_rotations_are_right_at_every_scale() {
    modified_rotations::<f32>(&mut Rig::new());
    modified_rotations::<f64>(&mut Rig::new());
}
