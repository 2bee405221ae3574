//! Finds the two tones in a signal, removes one, and transforms back.
//!
//! Run it with `cargo redroc run --features fft --example fft`.

use std::f32::consts::TAU;

use redroc::fft::Transform;
use redroc::hip::HipContext;

/// The number of samples.
const N: usize = 64;
/// The two tones, in cycles over the whole signal. A tone of k cycles appears in bin k of the spectrum.
const LOW_TONE: usize = 3;
const HIGH_TONE: usize = 20;
/// The filter removes this bin and all higher ones.
const CUTOFF: usize = 10;

/// One sample of a sine wave that makes `cycles` cycles in `N` samples.
fn tone(cycles: usize, sample: usize) -> f32 {
    (TAU * (cycles * sample % N) as f32 / N as f32).sin()
}

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let forward = Transform::real_forward(&[N]).plan(&stream)?;
    // The transforms are not normalised, so the round trip needs a factor of 1/N.
    let inverse = Transform::real_inverse(&[N]).scale(1.0 / N as f64).plan(&stream)?;

    let samples: Vec<f32> = (0..N).map(|i| tone(LOW_TONE, i) + 0.5 * tone(HIGH_TONE, i)).collect();
    let mut signal = stream.clone_htod(&samples)?;
    // The spectrum of a real signal is symmetric, so only its first N / 2 + 1 complex bins are stored.
    let mut spectrum = stream.alloc_zeros(forward.output_len())?;
    // rocFFT may use the input as scratch space, which is why it is borrowed mutably.
    forward.execute(&mut signal, &mut spectrum)?;

    let bins = stream.clone_dtoh(&spectrum)?;
    // A tone of amplitude A gives its bin a magnitude of A × N / 2. The other bins hold only rounding errors. The
    // threshold of 1 lies between those errors and the weaker tone's 16.
    let peaks: Vec<usize> = (0..bins.len()).filter(|&bin| bins[bin].norm() > 1.0).collect();
    println!("the signal has tones of {peaks:?} cycles");
    assert_eq!(peaks, [LOW_TONE, HIGH_TONE]);

    stream.memset_zeros(&mut spectrum.slice_mut(CUTOFF..)?)?;
    inverse.execute(&mut spectrum, &mut signal)?;

    let filtered = stream.clone_dtoh(&signal)?;
    for (i, sample) in filtered.iter().enumerate() {
        // The limit is a margin for two transforms in `f32`, whose numbers near 1 are about 1e-7 apart.
        assert!((sample - tone(LOW_TONE, i)).abs() < 1e-5);
    }
    println!("after a low-pass filter, only the tone of {LOW_TONE} cycles is left");
    Ok(())
}
