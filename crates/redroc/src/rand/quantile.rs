//! Makes normal and log-normal values on the GPU from a quasi-random sequence.
//!
//! Each *word* of the sequence, a uniform integer of 32 or 64 bits, must become its own quantile of the distribution,
//! so that the points stay evenly spread. rocRAND inverts the error function to only about three digits in every type,
//! and gives the mean for the lowest and the highest word. So rocRAND is asked for uniform words, and the kernel of
//! `quantile.hip` maps those.

use super::generator::grid_stride_launch;
use super::{NormalElement, RocRand, UniformElement};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

const KERNELS: KernelFile = KernelFile { name: "quantile.hip", text: include_str!("quantile.hip") };

/// A normal distribution, or the log-normal one whose logarithm has this mean and standard deviation.
#[derive(Clone, Copy)]
pub(super) struct Distribution {
    pub mean: f64,
    pub std: f64,
    pub is_log_normal: bool,
}

impl RocRand {
    /// Fills `out` with the quantile of each of the sequence's next words.
    pub(super) fn generate_quantiles<T: NormalElement>(
        &self,
        out: &mut impl DevicePtrMut<T>,
        distribution: Distribution,
    ) -> Result<()> {
        if self.kind.has_64_bit_words() {
            self.quantiles_of_words::<T, u64>("uint64_t", out, distribution)
        } else {
            self.quantiles_of_words::<T, u32>("uint32_t", out, distribution)
        }
    }

    /// `Word` is the type of the generator's words, and `word_type` is its name in C++.
    fn quantiles_of_words<T: NormalElement, Word: UniformElement>(
        &self,
        word_type: &str,
        out: &mut impl DevicePtrMut<T>,
        distribution: Distribution,
    ) -> Result<()> {
        let out = out.as_view();
        let len = out.len();
        if len == 0 {
            return Ok(());
        }

        let stream = self.stream();
        let kernel_name = format!("quantiles<{}, {word_type}>", T::KERNEL_TYPES);
        let kernel = self.kernels.get(stream.context(), KERNELS, &kernel_name)?;
        // No graph capture may begin between the steps, since it would record the kernel without running it.
        stream.outside_capture("calling a maths library", || {
            // This empty call refuses a buffer on another GPU before the sequence moves on.
            stream.submit_without_owner(&[out.span()], || Ok(()))?;

            // Words of the same size as the elements are generated in place.
            let scratch: HipSlice<Word>;
            let words = if size_of::<Word>() == size_of::<T>() {
                out.reinterpret::<Word>()?
            } else {
                scratch = stream.uninitialised(len)?;
                scratch.as_view()
            };
            self.generate_uniform(words)?;

            let count = len as u64;
            let is_log_normal = u32::from(distribution.is_log_normal);
            let mut launch = stream.launch_builder(&kernel);
            launch.arg(&words).arg(&count).arg(&distribution.mean).arg(&distribution.std).arg(&is_log_normal).arg(&out);
            // SAFETY: the kernel touches `len` elements of each buffer, and is instantiated for their types. `out` is
            // borrowed mutably, and a thread reads its word before it writes the element in the same place.
            unsafe { launch.launch(grid_stride_launch(len)) }
        })
    }
}
