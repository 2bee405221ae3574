//! The reference for the rocFFT tests: transforms by rustfft in `f64`, and the comparison of a plan's output with them.
//!
//! [`forward`] and [`inverse`] make a [`Case`] from a transform, with a random signal and its spectrum. The case's
//! `check` methods plan and run it in some layout. In every shape, axis 0 is the batch. *Packed* means row-major with
//! no gaps.

use std::fmt::Debug;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::fft::{Complex, Transform, f16};
use redroc::hip::Pod;
use rustfft::{FftDirection, FftPlanner};

pub type C32 = Complex<f32>;
pub type C64 = Complex<f64>;

/// What fills a buffer around its elements. It is arbitrary, but far above the signals, so that a stray read shows.
const GAP: C64 = C64::new(77.0, 77.0);

/// A real or complex element type, with conversions to and from the reference's `C64`.
pub trait Element: Pod + Debug + PartialEq {
    const IS_REAL: bool;
    /// The error allowed, relative to the largest expected value. It is about 10 ε in `f16`, 80 ε in `f32` and 450 ε in
    /// `f64`. ε is the distance from 1 to the type's next number. These are margins, not derived bounds: they must
    /// cover the rounding of the input and of each pass of the transform.
    const TOLERANCE: f64;
    /// Rounds to this type. Real types drop the imaginary part.
    fn narrow(value: C64) -> Self;
    fn widen(self) -> C64;
}

// Implements `Element` for a real type, given its tolerance and its conversion from `f64`.
macro_rules! element {
    ($type:ty, $tolerance:expr, $narrow:expr) => {
        impl Element for $type {
            const IS_REAL: bool = true;
            const TOLERANCE: f64 = $tolerance;
            fn narrow(value: C64) -> Self {
                $narrow(value.re)
            }
            fn widen(self) -> C64 {
                f64::from(self).into()
            }
        }
    };
}
element!(f16, 1e-2, f16::from_f64);
element!(f32, 1e-5, |x| x as f32);
element!(f64, 1e-13, |x| x);

impl<T: Element> Element for Complex<T> {
    const IS_REAL: bool = false;
    const TOLERANCE: f64 = T::TOLERANCE;
    fn narrow(value: C64) -> Self {
        Self::new(T::narrow(value.re.into()), T::narrow(value.im.into()))
    }
    fn widen(self) -> C64 {
        C64::new(self.re.widen().re, self.im.widen().re)
    }
}

/// Each element's index in a buffer, in row-major order.
pub fn offsets(shape: &[usize], strides: &[usize]) -> Vec<usize> {
    let mut offsets = vec![0];
    for (&length, &stride) in shape.iter().zip(strides) {
        offsets = offsets.iter().flat_map(|start| (0..length).map(move |index| start + index * stride)).collect();
    }
    offsets
}

/// The strides of a packed array of this shape.
pub fn packed_strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|inner| shape[inner..].iter().product()).collect()
}

/// A transform with an input and the output that it should give, both packed.
pub struct Case<I, O> {
    pub transform: Transform<I, O>,
    pub input: Vec<C64>,
    pub output: Vec<C64>,
}

/// The case of a forward transform: from a random signal to its spectrum.
pub fn forward<I: Element, O: Element>(transform: Transform<I, O>) -> Case<I, O> {
    let (input, output) = signal_and_spectrum(&transform.input_shape(), I::IS_REAL);
    Case { transform, input, output }
}

/// The case of an inverse transform: from the spectrum back to the signal, times its length, since rocFFT does not
/// normalise.
pub fn inverse<I: Element, O: Element>(transform: Transform<I, O>) -> Case<I, O> {
    let shape = transform.output_shape();
    let (signal, input) = signal_and_spectrum(&shape, O::IS_REAL);
    let gain = shape[1..].iter().product::<usize>() as f64;
    Case { transform, input, output: signal.iter().map(|x| x * gain).collect() }
}

/// A seeded random signal with parts from −1 to 1, and its spectrum.
fn signal_and_spectrum(shape: &[usize], is_real: bool) -> (Vec<C64>, Vec<C64>) {
    let mut rng = SmallRng::seed_from_u64(7);
    let mut draw = || rng.random_range(-1.0..1.0);
    let signal: Vec<_> =
        (0..shape.iter().product()).map(|_| C64::new(draw(), if is_real { 0.0 } else { draw() })).collect();

    // A transform of several dimensions is one along each axis in turn, the batch excepted.
    let mut spectrum = signal.clone();
    let strides = packed_strides(shape);
    for (&length, &stride) in shape.iter().zip(&strides).skip(1) {
        let fft = FftPlanner::new().plan_fft(length, FftDirection::Forward);
        // Each element whose index along this axis is zero starts one 1-D transform.
        for start in (0..signal.len()).filter(|index| index / stride % length == 0) {
            let mut along_axis: Vec<_> = (0..length).map(|index| spectrum[start + index * stride]).collect();
            fft.process(&mut along_axis);
            for (index, value) in along_axis.into_iter().enumerate() {
                spectrum[start + index * stride] = value;
            }
        }
    }

    // A real signal's spectrum is symmetric, so only the first half of each row is stored.
    // `row` is the length of the last axis. The pattern leaves out a length of zero, at which `chunks` would panic.
    if let Some(&row @ 1..) = shape.last().filter(|_| is_real) {
        spectrum = spectrum.chunks(row).flat_map(|values| &values[..row / 2 + 1]).copied().collect();
    }
    (signal, spectrum)
}

/// A buffer of `len` elements with `values` at `offsets`, and [`GAP`] everywhere else.
pub fn scatter<T: Element>(values: &[C64], offsets: &[usize], len: usize) -> Vec<T> {
    let mut buffer = vec![T::narrow(GAP); len];
    for (&offset, &value) in offsets.iter().zip(values) {
        buffer[offset] = T::narrow(value);
    }
    buffer
}

impl<I: Element, O: Element> Case<I, O> {
    /// Has the transform scale its output, and expects that.
    pub fn scale(mut self, factor: f64) -> Self {
        self.output.iter_mut().for_each(|value| *value *= factor);
        Self { transform: self.transform.scale(factor), ..self }
    }

    pub fn packed_input(&self) -> Vec<I> {
        self.input.iter().copied().map(I::narrow).collect()
    }

    /// Asserts that a packed output is the expected one, within [`Element::TOLERANCE`].
    #[track_caller]
    pub fn assert_output(&self, found: impl IntoIterator<Item = O>) {
        let found: Vec<_> = found.into_iter().map(O::widen).collect();
        assert_eq!(found.len(), self.output.len());
        let limit = O::TOLERANCE * self.output.iter().map(|value| value.norm()).fold(1.0, f64::max);
        for (index, (found, expected)) in found.iter().zip(&self.output).enumerate() {
            assert!((found - expected).norm() <= limit, "{index}: {found}, not {expected}, in {:?}", self.transform);
        }
    }

    /// Runs the transform out of place, with the default strides.
    #[track_caller]
    pub fn check(&self) {
        let input_strides = packed_strides(&self.transform.input_shape());
        let output_strides = packed_strides(&self.transform.output_shape());
        self.check_layout(&self.transform, &input_strides, &output_strides).unwrap();
    }

    /// Runs the transform out of place, with these strides. An error is the plan's refusal.
    #[track_caller]
    pub fn check_strided(&self, input: &[usize], output: &[usize]) -> redroc::Result<()> {
        self.check_layout(&self.transform.clone().input_strides(input).output_strides(output), input, output)
    }

    /// Runs `transform`, whose input has the strides `from` and whose output has the strides `to`.
    #[track_caller]
    fn check_layout(&self, transform: &Transform<I, O>, from: &[usize], to: &[usize]) -> redroc::Result<()> {
        println!("{transform:?}");
        let stream = crate::stream();
        let plan = transform.plan(&stream)?;
        let from = offsets(&transform.input_shape(), from);
        let to = offsets(&transform.output_shape(), to);
        let extent = |offsets: &[usize]| offsets.last().map_or(0, |last| last + 1);
        assert_eq!((plan.input_len(), plan.output_len()), (extent(&from), extent(&to)));

        let mut input = stream.clone_htod(&scatter::<I>(&self.input, &from, plan.input_len())).unwrap();
        // With no values to place, the output buffer starts as all `GAP`.
        let mut output = stream.clone_htod(&scatter::<O>(&[], &[], plan.output_len())).unwrap();
        plan.execute(&mut input, &mut output).unwrap();
        let output = stream.clone_dtoh(&output).unwrap();
        self.assert_output(to.iter().map(|&offset| output[offset]));
        Ok(())
    }

    /// Runs the transform in place, with the default strides.
    #[track_caller]
    pub fn check_in_place(&self) {
        let complex_shape = if I::IS_REAL { self.transform.output_shape() } else { self.transform.input_shape() };
        self.check_in_place_strided(&self.transform, &packed_strides(&complex_shape)).unwrap();
    }

    /// Runs `transform`, a form of this case's whose complex array (input or output) has the strides `complex`, in
    /// place. An error is the plan's refusal.
    #[track_caller]
    pub fn check_in_place_strided(&self, transform: &Transform<I, O>, complex: &[usize]) -> redroc::Result<()> {
        println!("in place: {transform:?}");
        let stream = crate::stream();
        let plan = transform.plan_in_place(&stream)?;

        // A real row starts where its complex row does, which is twice as many real elements in.
        let real: Vec<usize> = complex[..complex.len() - 1].iter().map(|stride| 2 * stride).chain([1]).collect();
        let from = offsets(&transform.input_shape(), if I::IS_REAL { &real } else { complex });
        let to = offsets(&transform.output_shape(), if O::IS_REAL { &real } else { complex });

        let mut data = stream.clone_htod(&scatter::<I>(&self.input, &from, plan.data_len())).unwrap();
        plan.execute(&mut data).unwrap();
        // The same buffer now has the output, whose element type may differ from the input's.
        let output: Vec<O> = stream.clone_dtoh(&data.reinterpret().unwrap()).unwrap();
        self.assert_output(to.iter().map(|&offset| output[offset]));
        Ok(())
    }
}
