//! Tests each of rocRAND's GPU generators, in every distribution and type, against rocRAND's own generator for the CPU
//! (`Host`) and against the distribution's moments.
//!
//! `assert_moments(what, values, mean, variance, kurtosis)` and `assert_poisson` want the mean and the variance within
//! five standard errors. A normal distribution's kurtosis is 3. The seed and the offsets are arbitrary.
//!
//! `Mt19937` takes too long to start on the emulator, and is tested in `twister.rs`.

use bytemuck::Pod;
use half::f16;
use redroc::hip::HipViewMut;
use redroc::rand::{Pseudo, Quasi, RocRand};
use redroc::sys::rocrand::{self as raw, __half, rocrand_generator, rocrand_rng_type as Type};

use crate::host::{Host, Outcome, succeeds};
use crate::sweep::normal_quantile;
use crate::{assert_moments, assert_poisson, stream};

const SEED: u64 = 0x0123_4567_89ab_cdef;
/// The coordinates in each point of a quasi-random sequence.
const DIMENSIONS: usize = 3;
/// The number of elements in each draw. It is odd, and a whole number of points.
const LEN: usize = 667 * DIMENSIONS;
/// With [`STD`], the parameters of the normal and log-normal distributions. Both are exact in `f16`.
const MEAN: f64 = 0.5;
const STD: f64 = 0.25;

/// A generator and its reference, which are given the same calls.
struct Pair {
    device: RocRand,
    /// `None` on ROCm 5.7, which has no generator for the CPU, so that only the moments are checked.
    host: Option<Host>,
    /// How far each buffer starts after an aligned address.
    skip: usize,
}

impl Pair {
    /// Draws from both, checks that the device left its neighbours alone, and gives both results.
    fn draw<T: Pod>(
        &mut self,
        on_device: impl FnOnce(&RocRand, &mut HipViewMut<T>) -> redroc::Result<()>,
        on_host: impl FnOnce(rocrand_generator, *mut T) -> Outcome,
    ) -> (Vec<T>, Option<Vec<T>>) {
        // Successive draws start 1, 2, 3 and 0 elements into a larger buffer, so that they differ in alignment.
        self.skip = (self.skip + 1) % 4;
        let stream = self.device.stream();
        let inside = self.skip..self.skip + LEN;
        // The 32 spare elements are an arbitrary margin, in which a stray write shows.
        let mut buffer = stream.alloc_zeros::<T>(LEN + 32).unwrap();
        on_device(&self.device, &mut buffer.slice_mut(inside.clone()).unwrap()).unwrap();

        let mut around = stream.clone_dtoh(&buffer).unwrap();
        let values = around.drain(inside).collect();
        assert!(bytemuck::cast_slice::<T, u8>(&around).iter().all(|&byte| byte == 0));
        (values, self.host.as_ref().map(|host| host.draw(self.skip, LEN, on_host)))
    }
}

/// Asserts that the device's values are within `tolerance` of the host's, and gives them. They need not be equal, since
/// the GPU's logarithms and sines are not the host's.
#[track_caller]
fn agreed<T: Into<f64> + Copy>(what: &str, (device, host): (Vec<T>, Option<Vec<T>>), tolerance: f64) -> Vec<f64> {
    let device: Vec<f64> = device.into_iter().map(Into::into).collect();
    for (i, (seen, expected)) in device.iter().zip(host.into_iter().flatten().map(Into::into)).enumerate() {
        assert!((seen - expected).abs() <= tolerance, "{what}: element {i} is {seen}, not {expected}");
    }
    device
}

/// Asserts that values are uniform from 0 to 1, which has the mean ½, the variance 1/12 and the kurtosis 1.8.
#[track_caller]
fn assert_unit(what: &str, values: impl IntoIterator<Item = f64>) {
    let values = values.into_iter().inspect(|x| assert!((0.0..=1.0).contains(x), "{what}: {x}"));
    assert_moments(what, values, 0.5, 1.0 / 12.0, 1.8);
}

/// The same number, as the raw bindings take it.
fn c_half(value: f16) -> __half {
    __half { __x: value.to_bits() }
}

/// Checks each width of integer, which must equal the host's. A *word* is a generator's raw output, of 32 bits or, if
/// *wide*, of 64. Only a generator of wide words is checked for `u64`.
fn check_integers(pair: &mut Pair, has_wide_words: bool) {
    macro_rules! check {
        ($type:ty, $function:ident) => {
            let (device, host) = pair.draw::<$type>(
                |generator, out| generator.fill_with_uniform(out),
                |generator, out| unsafe { raw::$function(generator, out, LEN) },
            );
            assert!(host.is_none_or(|host| host == device), stringify!($function));
            assert_unit(stringify!($type), device.iter().map(|&x| x as f64 / <$type>::MAX as f64));
        };
    }
    check!(u8, rocrand_generate_char);
    check!(u16, rocrand_generate_short);
    check!(u32, rocrand_generate);
    if has_wide_words {
        check!(u64, rocrand_generate_long_long);
    }
}

/// Sets `out` to `function` of the exact normal values (quantiles) that a host generator's next words stand for.
///
/// # Safety
///
/// `generator` must be a live host generator, and `out` must have room for [`LEN`] elements.
unsafe fn quantiles<T>(
    generator: rocrand_generator,
    has_wide_words: bool,
    out: *mut T,
    function: impl Fn(f64) -> T,
) -> Outcome {
    let mut words = vec![0u64; LEN];
    let outcome = if has_wide_words {
        unsafe { raw::rocrand_generate_long_long(generator, words.as_mut_ptr(), LEN) }
    } else {
        let mut narrow = vec![0u32; LEN];
        let outcome = unsafe { raw::rocrand_generate(generator, narrow.as_mut_ptr(), LEN) };
        words = narrow.into_iter().map(u64::from).collect();
        outcome
    };
    for (index, word) in words.into_iter().enumerate() {
        let value = MEAN + STD * normal_quantile(word, if has_wide_words { 64 } else { 32 });
        unsafe { out.add(index).write(function(value)) };
    }
    outcome
}

/// Checks the uniform, normal and log-normal distributions in each floating-point type.
fn check_floats(pair: &mut Pair, has_wide_words: bool) {
    // The host's quasi-random normal values have only about three digits, so exact quantiles take their place.
    let quasi = pair.device.dimensions() > 1;
    // Takes a type, its conversions from `f64` and to C, the tolerance of a normal value, and three raw functions. The
    // tolerances (1e-2, 1e-5 and 1e-11) are margins, not derived bounds. They must cover the difference between the
    // GPU's logarithms and sines and the host's.
    macro_rules! check {
        ($type:ty, $from:expr, $to_c:expr, $tolerance:expr, $uniform:ident, $normal:ident, $log_normal:ident) => {
            let mean: $type = $from(MEAN);
            let std: $type = $from(STD);
            let tolerance = $tolerance;
            let both = pair.draw::<$type>(
                |generator, out| generator.fill_with_uniform(out),
                |generator, out| unsafe { raw::$uniform(generator, out.cast(), LEN) },
            );
            let values = agreed(stringify!($uniform), both, <$type>::EPSILON.into());
            // Uniform floats are above 0, and may be 1.
            assert!(!values.contains(&0.0));
            assert_unit(stringify!($uniform), values);

            let both = pair.draw(
                |generator, out| generator.fill_with_normal(out, mean, std),
                |generator, out| match quasi {
                    true => unsafe { quantiles::<$type>(generator, has_wide_words, out, $from) },
                    false => unsafe { raw::$normal(generator, out.cast(), LEN, $to_c(mean), $to_c(std)) },
                },
            );
            assert_moments(stringify!($normal), agreed(stringify!($normal), both, tolerance), MEAN, STD * STD, 3.0);

            let both = pair.draw(
                |generator, out| generator.fill_with_log_normal(out, mean, std),
                |generator, out| match quasi {
                    true => unsafe { quantiles::<$type>(generator, has_wide_words, out, |value| $from(value.exp())) },
                    false => unsafe { raw::$log_normal(generator, out.cast(), LEN, $to_c(mean), $to_c(std)) },
                },
            );
            // The exponential magnifies the error of a normal value by its own result. The factor 4 covers results up
            // to exp(`MEAN` + 3.5·`STD`).
            let logarithms = agreed(stringify!($log_normal), both, 4.0 * tolerance).into_iter().map(f64::ln);
            assert_moments(stringify!($log_normal), logarithms, MEAN, STD * STD, 3.0);
        };
    }
    check!(
        f16,
        f16::from_f64,
        c_half,
        1e-2,
        rocrand_generate_uniform_half,
        rocrand_generate_normal_half,
        rocrand_generate_log_normal_half
    );
    check!(
        f32,
        |x| x as f32,
        f32::from,
        1e-5,
        rocrand_generate_uniform,
        rocrand_generate_normal,
        rocrand_generate_log_normal
    );
    check!(
        f64,
        f64::from,
        f64::from,
        1e-11,
        rocrand_generate_uniform_double,
        rocrand_generate_normal_double,
        rocrand_generate_log_normal_double
    );
}

/// Checks Poisson counts, which must equal the host's wherever rocRAND makes them.
fn check_poisson(pair: &mut Pair) {
    // rocRAND samples a table for a mean of up to 4000, and rounds a normal value above that. This has one of each.
    for lambda in [6.5, 1e5] {
        let (device, host) = pair.draw(
            |generator, out| generator.fill_with_poisson(out, lambda),
            |generator, out| unsafe { raw::rocrand_generate_poisson(generator, out, LEN, lambda) },
        );
        assert_poisson(&device, lambda);
        // Above a mean of 4000, redroc makes quasi-random counts from a table of its own, and the host only
        // approximates them. `sweep.rs` compares them with the exact quantiles.
        let uses_own_table = pair.device.dimensions() > 1 && lambda > 4000.0;
        assert!(uses_own_table || host.is_none_or(|host| host == device), "Poisson {lambda}");
    }
}

/// Runs every check on a generator and its reference, which must be at the same place in the same sequence.
fn check_all(device: RocRand, host: Option<Host>, has_wide_words: bool) {
    let mut pair = Pair { device, host, skip: 0 };
    check_integers(&mut pair, has_wide_words);
    check_floats(&mut pair, has_wide_words);
    check_poisson(&mut pair);
}

/// Checks a pseudo-random generator, from an offset if it can skip ahead. `kind` is rocRAND's name for it.
fn check_pseudo(algorithm: Pseudo, kind: Type) {
    let mut device = RocRand::pseudo(algorithm, SEED, stream()).unwrap();
    let host = Host::new(kind).inspect(|host| succeeds(unsafe { raw::rocrand_set_seed(host.0, SEED) }));
    // MTGP32 takes no offset, and LFSR113 takes one only from ROCm 6 on.
    let can_skip = match algorithm {
        Pseudo::Mtgp32 => false,
        Pseudo::Lfsr113 => redroc::hip::version().unwrap().major >= 6,
        _ => true,
    };
    if can_skip {
        device.set_offset(12_345).unwrap();
        host.iter().for_each(|host| succeeds(unsafe { raw::rocrand_set_offset(host.0, 12_345) }));
    } else {
        assert_eq!(device.set_offset(12_345).unwrap_err().kind(), redroc::ErrorKind::Unsupported);
        if algorithm == Pseudo::Lfsr113 {
            // Without skipping, ROCm 5.7 steps each thread to its start, which takes the emulator minutes.
            return;
        }
    }
    check_all(device, host, matches!(algorithm, Pseudo::Threefry2x64 | Pseudo::Threefry4x64));
}

/// Checks a quasi-random generator, from an offset. `kind` is rocRAND's name for it.
fn check_quasi(sequence: Quasi, kind: Type) {
    let mut device = RocRand::quasi(sequence, DIMENSIONS, stream()).unwrap();
    device.set_offset(77).unwrap();
    let host = Host::new(kind).inspect(|host| unsafe {
        succeeds(raw::rocrand_set_quasi_random_generator_dimensions(host.0, DIMENSIONS as u32));
        succeeds(raw::rocrand_set_offset(host.0, 77));
    });
    check_all(device, host, matches!(sequence, Quasi::Sobol64 | Quasi::ScrambledSobol64));
}

/// Makes a test of each row `name: check(algorithm, rocRAND's name for it);`.
macro_rules! tests {
    ($($name:ident: $check:ident($algorithm:expr, $kind:ident);)*) => {$(
        #[test]
        fn $name() {
            $check($algorithm, Type::$kind);
        }
    )*};
}

tests! {
    philox_matches_the_host: check_pseudo(Pseudo::Philox4x32, ROCRAND_RNG_PSEUDO_PHILOX4_32_10);
    threefry2x32_matches_the_host: check_pseudo(Pseudo::Threefry2x32, ROCRAND_RNG_PSEUDO_THREEFRY2_32_20);
    threefry2x64_matches_the_host: check_pseudo(Pseudo::Threefry2x64, ROCRAND_RNG_PSEUDO_THREEFRY2_64_20);
    threefry4x32_matches_the_host: check_pseudo(Pseudo::Threefry4x32, ROCRAND_RNG_PSEUDO_THREEFRY4_32_20);
    threefry4x64_matches_the_host: check_pseudo(Pseudo::Threefry4x64, ROCRAND_RNG_PSEUDO_THREEFRY4_64_20);
    xorwow_matches_the_host: check_pseudo(Pseudo::Xorwow, ROCRAND_RNG_PSEUDO_XORWOW);
    mrg31k3p_matches_the_host: check_pseudo(Pseudo::Mrg31k3p, ROCRAND_RNG_PSEUDO_MRG31K3P);
    mrg32k3a_matches_the_host: check_pseudo(Pseudo::Mrg32k3a, ROCRAND_RNG_PSEUDO_MRG32K3A);
    lfsr113_matches_the_host: check_pseudo(Pseudo::Lfsr113, ROCRAND_RNG_PSEUDO_LFSR113);
    mtgp32_matches_the_host: check_pseudo(Pseudo::Mtgp32, ROCRAND_RNG_PSEUDO_MTGP32);
    sobol32_matches_the_host: check_quasi(Quasi::Sobol32, ROCRAND_RNG_QUASI_SOBOL32);
    sobol64_matches_the_host: check_quasi(Quasi::Sobol64, ROCRAND_RNG_QUASI_SOBOL64);
    scrambled_sobol32_matches_the_host: check_quasi(Quasi::ScrambledSobol32, ROCRAND_RNG_QUASI_SCRAMBLED_SOBOL32);
    scrambled_sobol64_matches_the_host: check_quasi(Quasi::ScrambledSobol64, ROCRAND_RNG_QUASI_SCRAMBLED_SOBOL64);
}
