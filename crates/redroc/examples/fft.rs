//! Finds the two tones in a signal, removes one, and transforms back.
//!
//! Run it with `cargo redroc run --features fft --example fft`.

use std::f32::consts::TAU;

use redroc::fft::Transform;
use redroc::hip::HipContext;

const N: usize = 64;

fn tone(cycles: usize, sample: usize) -> f32 {
    (TAU * (cycles * sample % N) as f32 / N as f32).sin()
}

fn main() -> redroc::Result<()> {
    let stream = HipContext::new(0)?.default_stream();
    let forward = Transform::real_forward(&[N]).plan(&stream)?;
    let inverse = Transform::real_inverse(&[N]).scale(1.0 / N as f64).plan(&stream)?;

    let samples: Vec<f32> = (0..N).map(|i| tone(3, i) + 0.5 * tone(20, i)).collect();
    let mut signal = stream.clone_htod(&samples)?;
    let mut spectrum = stream.alloc_zeros(forward.output_len())?;
    forward.execute(&mut signal, &mut spectrum)?;

    let bins = stream.clone_dtoh(&spectrum)?;
    let peaks: Vec<usize> = (0..bins.len()).filter(|&bin| bins[bin].norm() > 1.0).collect();
    println!("the signal has tones of {peaks:?} cycles");
    assert_eq!(peaks, [3, 20]);

    stream.memset_zeros(&mut spectrum.slice_mut(10..)?)?;
    inverse.execute(&mut spectrum, &mut signal)?;

    let filtered = stream.clone_dtoh(&signal)?;
    assert!(filtered.iter().enumerate().all(|(i, sample)| (sample - tone(3, i)).abs() < 1e-5));
    println!("after a low-pass filter, only the tone of 3 cycles is left");
    Ok(())
}
