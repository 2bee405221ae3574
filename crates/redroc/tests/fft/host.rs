//! Expected values, and the comparison of a plan's output with them.

use std::fmt::Debug;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redroc::fft::{Complex, Transform, f16};
use redroc::hip::Pod;
use rustfft::{FftDirection, FftPlanner};

pub type C32 = Complex<f32>;
pub type C64 = Complex<f64>;

/// What fills a buffer around its elements.
const GAP: C64 = C64::new(77.0, 77.0);

pub trait Element: Pod + Debug + PartialEq {
    const IS_REAL: bool;
    /// Relative to the largest expected value.
    const TOLERANCE: f64;
    fn narrow(value: C64) -> Self;
    fn widen(self) -> C64;
}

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
    shape.iter().zip(strides).fold(vec![0], |outer, (&length, &stride)| {
        outer.iter().flat_map(|start| (0..length).map(move |index| start + index * stride)).collect()
    })
}

pub fn packed(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|inner| shape[inner..].iter().product()).collect()
}

/// A transform with an input and the output that it should give, both packed.
pub struct Case<I, O> {
    pub transform: Transform<I, O>,
    pub input: Vec<C64>,
    pub output: Vec<C64>,
}

pub fn forward<I: Element, O: Element>(transform: Transform<I, O>) -> Case<I, O> {
    let (input, output) = signal_and_spectrum(&transform.input_shape(), I::IS_REAL);
    Case { transform, input, output }
}

pub fn inverse<I: Element, O: Element>(transform: Transform<I, O>) -> Case<I, O> {
    let shape = transform.output_shape();
    let (signal, input) = signal_and_spectrum(&shape, O::IS_REAL);
    let gain = shape[1..].iter().product::<usize>() as f64;
    Case { transform, input, output: signal.iter().map(|x| x * gain).collect() }
}

fn signal_and_spectrum(shape: &[usize], is_real: bool) -> (Vec<C64>, Vec<C64>) {
    let mut rng = SmallRng::seed_from_u64(7);
    let mut draw = || rng.random_range(-1.0..1.0);
    let signal: Vec<_> =
        (0..shape.iter().product()).map(|_| C64::new(draw(), if is_real { 0.0 } else { draw() })).collect();

    let mut spectrum = signal.clone();
    let strides = packed(shape);
    for (&length, &stride) in shape.iter().zip(&strides).skip(1) {
        let fft = FftPlanner::new().plan_fft(length, FftDirection::Forward);
        for start in (0..signal.len()).filter(|index| index / stride % length == 0) {
            let mut line: Vec<_> = (0..length).map(|index| spectrum[start + index * stride]).collect();
            fft.process(&mut line);
            (0..length).for_each(|index| spectrum[start + index * stride] = line[index]);
        }
    }
    if let Some(&row @ 1..) = shape.last().filter(|_| is_real) {
        spectrum = spectrum.chunks(row).flat_map(|values| &values[..row / 2 + 1]).copied().collect();
    }
    (signal, spectrum)
}

pub fn scatter<T: Element>(values: &[C64], offsets: &[usize], len: usize) -> Vec<T> {
    let mut buffer = vec![T::narrow(GAP); len];
    offsets.iter().zip(values).for_each(|(&offset, &value)| buffer[offset] = T::narrow(value));
    buffer
}

impl<I: Element, O: Element> Case<I, O> {
    pub fn scale(mut self, factor: f64) -> Self {
        self.output.iter_mut().for_each(|value| *value *= factor);
        Self { transform: self.transform.scale(factor), ..self }
    }

    pub fn packed_input(&self) -> Vec<I> {
        self.input.iter().copied().map(I::narrow).collect()
    }

    #[track_caller]
    pub fn assert_output(&self, found: impl IntoIterator<Item = O>) {
        let found: Vec<_> = found.into_iter().map(O::widen).collect();
        assert_eq!(found.len(), self.output.len());
        let limit = O::TOLERANCE * self.output.iter().map(|value| value.norm()).fold(1.0, f64::max);
        for (index, (found, expected)) in found.iter().zip(&self.output).enumerate() {
            assert!((found - expected).norm() <= limit, "{index}: {found}, not {expected}, in {:?}", self.transform);
        }
    }

    /// Runs it out of place, with the default strides.
    #[track_caller]
    pub fn check(&self) {
        let strides = [packed(&self.transform.input_shape()), packed(&self.transform.output_shape())];
        self.check_layout(&self.transform, &strides[0], &strides[1]).unwrap();
    }

    /// Runs it out of place. An error is the plan's refusal.
    #[track_caller]
    pub fn check_strided(&self, input: &[usize], output: &[usize]) -> redroc::Result<()> {
        self.check_layout(&self.transform.clone().input_strides(input).output_strides(output), input, output)
    }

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
        let mut output = stream.clone_htod(&scatter::<O>(&[], &[], plan.output_len())).unwrap();
        plan.execute(&mut input, &mut output).unwrap();
        let output = stream.clone_dtoh(&output).unwrap();
        self.assert_output(to.iter().map(|&offset| output[offset]));
        Ok(())
    }

    /// Runs it in place, with the default strides.
    #[track_caller]
    pub fn check_in_place(&self) {
        let complex = packed(&if I::IS_REAL { self.transform.output_shape() } else { self.transform.input_shape() });
        self.check_shared(&self.transform, &complex).unwrap();
    }

    /// Runs a form of it in place, whose complex side has these strides. An error is the plan's refusal.
    #[track_caller]
    pub fn check_shared(&self, transform: &Transform<I, O>, complex: &[usize]) -> redroc::Result<()> {
        println!("in place: {transform:?}");
        let stream = crate::stream();
        let plan = transform.plan_in_place(&stream)?;
        let side = |shape: Vec<usize>, is_real| {
            let outer = complex[..complex.len() - 1].iter().map(|stride| 2 * stride);
            offsets(&shape, &if is_real { outer.chain([1]).collect() } else { complex.to_vec() })
        };
        let from = side(transform.input_shape(), I::IS_REAL);
        let to = side(transform.output_shape(), O::IS_REAL);
        let mut data = stream.clone_htod(&scatter::<I>(&self.input, &from, plan.data_len())).unwrap();
        plan.execute(&mut data).unwrap();
        let output: Vec<O> = stream.clone_dtoh(&data.reinterpret().unwrap()).unwrap();
        self.assert_output(to.iter().map(|&offset| output[offset]));
        Ok(())
    }
}
