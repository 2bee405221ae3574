//! Normal and log-normal values from a quasi-random sequence.
//!
//! rocRAND inverts the error function to about three digits in every type, and gives the mean for the lowest
//! and highest words. So a kernel of our own maps its words.

use super::generator::grid_for;
use super::{NormalElement, RocRand, UniformElement};
use crate::Result;
use crate::hip::library::own_kernels::KernelFile;
use crate::hip::{DevicePtr, DevicePtrMut, HipSlice};

const KERNELS: KernelFile = KernelFile { name: "quantile.hip", text: include_str!("quantile.hip") };

/// A normal distribution, or its exponential.
#[derive(Clone, Copy)]
pub(super) struct Normal {
    pub mean: f64,
    pub std: f64,
    pub exponentiate: bool,
}

impl RocRand {
    pub(super) fn quantiles<T: NormalElement>(&self, out: &mut impl DevicePtrMut<T>, normal: Normal) -> Result<()> {
        match self.kind.is_wide() {
            true => self.quantiles_of::<T, u64>("uint64_t", out, normal),
            false => self.quantiles_of::<T, u32>("uint32_t", out, normal),
        }
    }

    fn quantiles_of<T: NormalElement, Word: UniformElement>(
        &self,
        word_type: &str,
        out: &mut impl DevicePtrMut<T>,
        normal: Normal,
    ) -> Result<()> {
        let len = out.as_view().len();
        if len == 0 {
            return Ok(());
        }
        let stream = self.stream();
        let kernel =
            self.kernels.get(stream.context(), KERNELS, &format!("quantiles<{}, {word_type}>", T::KERNEL_TYPES))?;
        stream.outside_capture("calling a maths library", || {
            // A buffer on another GPU is refused before the sequence moves on.
            stream.exclusively(&[out.as_view().span()], || Ok(()))?;
            let out = out.as_view();
            let scratch: HipSlice<Word>;
            let words = if size_of::<Word>() == size_of::<T>() {
                out.reinterpret::<Word>()?
            } else {
                scratch = stream.uninitialised(len)?;
                scratch.as_view()
            };
            self.uniform(words)?;
            let count = len as u64;
            let exponentiate = u32::from(normal.exponentiate);
            let mut launch = stream.launch_builder(&kernel);
            launch.arg(&words).arg(&count).arg(&normal.mean).arg(&normal.std).arg(&exponentiate).arg(&out);
            // SAFETY: the kernel touches `len` elements of each buffer, and is named after their types. `out` is
            // borrowed mutably, and a thread reads its word before it writes the element in the same place.
            unsafe { launch.launch(grid_for(len)) }
        })
    }
}
