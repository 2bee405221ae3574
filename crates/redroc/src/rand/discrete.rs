//! Draws random integers on the GPU from a distribution that is given by a table of weights.
//!
//! rocRAND samples such distributions only from device code, so redroc uses inverse transform sampling.
//! [`Discrete::new`] turns the weights into a cumulative table that divides the 2³² possible words (a generator's
//! uniform 32-bit integers) among the values. A fill has rocRAND write uniform words, and the kernel of `discrete.hip`
//! then replaces each word by its value. A larger word never gives a smaller value, so a quasi-random sequence keeps
//! its evenness.

use std::sync::Arc;

use super::RocRand;
use super::generator::grid_stride_launch;
use crate::hip::library::check::named;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtrMut, HipSlice, HipStream};
use crate::{Error, Result};

/// The number of different 32-bit words.
const WORD_COUNT: f64 = (1u64 << 32) as f64;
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
    /// The cumulative table: for each value, how many words give that value or a smaller one.
    bounds: HipSlice<u64>,
    /// The index of the last bound.
    last_index: u32,
    /// The value that the first bound belongs to.
    first_value: u32,
    /// The ordinal of the GPU that has `bounds`.
    gpu: usize,
}

impl Discrete {
    /// Gives the value `first + i` a probability in proportion to `weights[i]`, on `stream`'s GPU.
    ///
    /// Probabilities are rounded to multiples of 2⁻³², and a value of weight zero is never drawn.
    ///
    /// # Errors
    ///
    /// If a weight is negative or not finite, no weight is above zero, or the last value would be above `u32::MAX`;
    /// and as for [`HipStream::clone_htod`].
    pub fn new(stream: &Arc<HipStream>, weights: &[f64], first: u32) -> Result<Self> {
        let refuse = |problem: &str| Err(Error::invalid(format!("Discrete::new: {problem}")));
        for (i, weight) in weights.iter().enumerate() {
            if !(0.0..f64::INFINITY).contains(weight) {
                return refuse(&format!("`weights[{i}]` is {weight}, but must be finite and not negative"));
            }
        }
        let largest = weights.iter().copied().fold(0.0, f64::max);
        if largest == 0.0 {
            return refuse("`weights` must have an element above zero");
        }
        let last_index = weights.len() - 1;
        if last_index > (u32::MAX - first) as usize {
            return refuse(&format!("`first` is {first}, so the last of {} `weights` is for no `u32`", weights.len()));
        }

        let bounds = stream.clone_htod(&cumulative_bounds(weights, largest))?;
        Ok(Self { bounds, last_index: last_index as u32, first_value: first, gpu: stream.context().ordinal() })
    }
}

/// The running sums of `weights`, scaled so that the last is exactly 2³².
fn cumulative_bounds(weights: &[f64], largest: f64) -> Vec<u64> {
    // Relative to the largest weight, the sum cannot overflow.
    let relative_weights = weights.iter().map(|weight| weight / largest);
    let total: f64 = relative_weights.clone().sum();

    let mut bounds = Vec::with_capacity(weights.len());
    let mut running_sum = 0.0;
    for weight in relative_weights {
        running_sum += weight;
        bounds.push((running_sum / total * WORD_COUNT).round() as u64);
    }
    bounds
}

impl RocRand {
    /// Fills with values drawn from `distribution`, one from each uniform `u32`.
    ///
    /// A generator's first such fill loads a small kernel, which is compiled once and then cached.
    ///
    /// # Errors
    ///
    /// If `distribution` was made for another GPU, and the [common errors](crate::rand#errors).
    pub fn fill_with_discrete(&self, out: &mut impl DevicePtrMut<u32>, distribution: &Discrete) -> Result<()> {
        named("fill_with_discrete", || self.generate_discrete(out, distribution))
    }

    /// The body of [`fill_with_discrete`](Self::fill_with_discrete), which some Poisson fills also run.
    pub(super) fn generate_discrete(&self, out: &mut impl DevicePtrMut<u32>, table: &Discrete) -> Result<()> {
        let stream = self.stream();
        let gpu = stream.context().ordinal();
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

        let kernel = self.kernels.get(stream.context(), KERNELS, "look_up")?;
        // No graph capture may begin between the two steps, since it would record the second without running it.
        stream.outside_capture("calling a maths library", || {
            // rocRAND fills `out` with words, and the kernel then replaces each in place.
            self.generate_uniform(out.as_view())?;

            let mut words = out.as_view_mut();
            let count = len as u64;
            let mut launch = stream.launch_builder(&kernel);
            launch.arg(&mut words).arg(&count).arg(&table.bounds).arg(&table.last_index).arg(&table.first_value);
            // SAFETY: the kernel touches `len` elements of `out`, and reads no bound after the last.
            unsafe { launch.launch(grid_stride_launch(len)) }
        })
    }
}
