//! Distributions given by a table of weights.
//!
//! rocRAND samples these only from device code, so a kernel of our own inverts the cumulative
//! distribution. That keeps the order of the words, and so the evenness of a quasi-random sequence.

use std::sync::Arc;

use super::RocRand;
use super::generator::grid_for;
use crate::hip::library::check::named;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtrMut, HipSlice, HipStream};
use crate::{Error, Result};

/// The number of different words.
const WORDS: f64 = (1u64 << 32) as f64;
const KERNELS: KernelFile = KernelFile { name: "discrete.hip", text: include_str!("discrete.hip") };

/// A distribution over consecutive integers, for [`RocRand::fill_with_discrete`].
///
/// ```
/// use redroc::rand::{Discrete, RocRand};
///
/// let stream = redroc::hip::HipContext::new(0)?.default_stream();
/// let loaded_die = Discrete::new(&stream, &[1.0, 1.0, 1.0, 1.0, 1.0, 5.0], 1)?;
/// let mut throws = stream.alloc_zeros(100)?;
/// RocRand::new(7, stream.clone())?.fill_with_discrete(&mut throws, &loaded_die)?;
/// assert!(stream.clone_dtoh(&throws)?.iter().all(|throw| (1..=6).contains(throw)));
/// # Ok::<(), redroc::Error>(())
/// ```
#[derive(Debug)]
pub struct Discrete {
    /// For each value, how many words give it or a smaller one.
    bounds: HipSlice<u64>,
    /// The index of the last bound.
    last: u32,
    first: u32,
    gpu: usize,
}

impl Discrete {
    /// Gives the value `first + i` a probability in proportion to `weights[i]`, on `stream`'s GPU.
    ///
    /// The weights must be finite, not negative and not all zero. Probabilities are rounded to
    /// multiples of 2⁻³², and a value of weight zero is never drawn.
    pub fn new(stream: &Arc<HipStream>, weights: &[f64], first: u32) -> Result<Self> {
        let invalid = |problem: String| Error::invalid(format!("Discrete::new: {problem}"));
        if let Some((i, bad)) = weights.iter().enumerate().find(|(_, weight)| !(0.0..f64::INFINITY).contains(*weight)) {
            return Err(invalid(format!("`weights[{i}]` is {bad}, but must be finite and not negative")));
        }
        let largest = weights.iter().copied().fold(0.0, f64::max);
        if largest == 0.0 {
            return Err(invalid("`weights` must have an element above zero".into()));
        }
        let last = u32::try_from(weights.len() - 1).ok().filter(|&last| first.checked_add(last).is_some());
        let last = last.ok_or_else(|| {
            invalid(format!("`first` is {first}, so the last of {} `weights` is for no `u32`", weights.len()))
        })?;

        // Scaled, so that the sum cannot overflow.
        let sums = weights.iter().scan(0.0, |sum, weight| {
            *sum += weight / largest;
            Some(*sum)
        });
        let total = sums.clone().fold(0.0, f64::max);
        let bounds: Vec<u64> = sums.map(|sum| (sum / total * WORDS).round() as u64).collect();
        Ok(Self { bounds: stream.clone_htod(&bounds)?, last, first, gpu: stream.context().ordinal() })
    }
}

impl RocRand {
    /// Fills with values drawn from `distribution`, one from each uniform `u32`.
    ///
    /// A generator's first such fill loads a small kernel, which is compiled once and then cached.
    pub fn fill_with_discrete(&self, out: &mut impl DevicePtrMut<u32>, distribution: &Discrete) -> Result<()> {
        named("fill_with_discrete", || self.discrete(out, distribution))
    }

    pub(super) fn discrete(&self, out: &mut impl DevicePtrMut<u32>, table: &Discrete) -> Result<()> {
        let gpu = self.stream().context().ordinal();
        if table.gpu != gpu {
            return Err(Error::invalid(format!(
                "`distribution` is on GPU {}, but the generator is on GPU {gpu}",
                table.gpu
            )));
        }
        let len = out.as_view().len();
        if len == 0 {
            return Ok(());
        }
        let kernel = self.kernels.get(self.stream().context(), KERNELS, "look_up")?;
        self.stream().outside_capture("calling a maths library", || {
            self.uniform(out.as_view())?;
            let config = grid_for(len);
            let mut out = out.as_view_mut();
            let len = len as u64;
            let mut launch = self.stream().launch_builder(&kernel);
            launch.arg(&mut out).arg(&len).arg(&table.bounds).arg(&table.last).arg(&table.first);
            // SAFETY: the kernel touches `len` elements of `out`, and reads no bound after the last.
            unsafe { launch.launch(config) }
        })
    }
}
