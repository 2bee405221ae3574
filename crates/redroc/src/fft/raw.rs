//! The calls that create a rocFFT plan, which `plan` and `distributed` share, and the library's set-up and statuses.
//!
//! rocFFT makes a plan in two steps: options are set on a *plan description*, and `rocfft_plan_create` then compiles
//! the kernels. [`PlanBuilder`] holds the description between the two steps.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use parking_lot::Mutex;
use redroc_sys::rocfft::{self, rocfft_array_type, rocfft_result_placement, rocfft_status, rocfft_transform_type};

use super::layout::DataLayout;
use super::side::PerSide;
use super::transform::{Description, Kind};
use crate::hip::HipContext;
use crate::hip::call::Status;
use crate::hip::library::{create, prepare_library_retry, unless_faulted};
use crate::{Error, ErrorKind, Result};

/// An owned rocFFT object, which is destroyed when it is dropped.
pub(super) type FftHandle<T> = crate::hip::handle::Handle<T, rocfft_status>;

impl Status for rocfft_status {
    #[inline]
    fn is_success(self) -> bool {
        self == Self::rocfft_status_success
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::rocfft_status_failure => (ErrorKind::Other, "ROCFFT_LAYER=1 makes rocFFT print the cause"),
            // rocFFT's other known statuses each report an invalid argument.
            _ if self.name().is_some() => (ErrorKind::InvalidArgument, ""),
            _ => (ErrorKind::Other, ""),
        };
        Error::from_status(kind, call, self.0 as i32, self.name(), advice)
    }
}

/// Sets the library up, once. It is never cleaned up, since that would end other code's plans too.
fn set_up() -> Result<()> {
    static DONE: Mutex<bool> = Mutex::new(false);
    crate::hip::loading::load(&redroc_sys::rocfft::LIBRARY)?;
    let mut done = DONE.lock();
    if !*done {
        // SAFETY: this call has no arguments, and this crate has no plan yet.
        unsafe { call!(rocfft::rocfft_setup()) }?;
        *done = true;
    }
    Ok(())
}

/// The library's major, minor and patch version.
fn library_version() -> Result<Vec<u32>> {
    // The length is arbitrary, and far more than a version such as `1.0.32` needs.
    let mut text = [0u8; 128];
    // SAFETY: the buffer has that many bytes.
    unsafe { call!(rocfft::rocfft_get_version_string(text.as_mut_ptr().cast(), text.len())) }?;
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    Ok(text.split('.').take(3).map_while(|number| number.parse().ok()).collect())
}

/// Refuses the transforms that rocFFT's change log says were wrong before 1.0.32.
fn check_output_strides(version: &[u32], output: &DataLayout) -> Result<()> {
    const FIXED_IN: [u32; 3] = [1, 0, 32];
    let packed = DataLayout::packed(&output.shape);
    // Axis 0 is the batch, and axes of length 1 are not passed to rocFFT.
    let transformed_axes = || (1..output.shape.len()).filter(|&axis| output.shape[axis] > 1);
    let is_three_dimensional = transformed_axes().count() == 3;
    let is_packed = transformed_axes().all(|axis| output.strides[axis] == packed.strides[axis]);

    if version < &FIXED_IN[..] && is_three_dimensional && !is_packed {
        let message = "rocFFT before 1.0.32 gives wrong values for some 3-D transforms with `output_strides`; \
                       pack the output, or use ROCm 6.4 or later";
        crate::install_checks::refuse(ErrorKind::Unsupported, message)?;
    }
    Ok(())
}

/// A plan in the making, for a transform that has been checked and is not empty.
pub(super) struct PlanBuilder<'a> {
    description: &'a Description,
    /// rocFFT's plan description, to which a distributed plan adds its fields.
    pub handle: FftHandle<rocfft::rocfft_plan_description_t>,
}

impl<'a> PlanBuilder<'a> {
    /// Starts a plan with the transform's scale. It makes the GPU current, which it must still be at
    /// [`finish`](Self::finish).
    pub fn new(context: &HipContext, description: &'a Description) -> Result<Self> {
        context.bind_to_thread()?;
        set_up()?;
        // `create!` calls the C constructor, and pairs the new object with the destructor to run on drop.
        // SAFETY: the call writes only the new handle, which nothing else owns.
        let handle = unsafe { create!(rocfft::rocfft_plan_description_create(), rocfft_plan_description_destroy) }?;
        // SAFETY: the handle is live.
        unsafe { call!(rocfft::rocfft_plan_description_set_scale_factor(handle.raw(), description.scale)) }?;
        Ok(Self { description, handle })
    }

    /// Tells rocFFT the element types and strides of the input and the output.
    pub fn set_layouts(&self, layouts: &PerSide<DataLayout>) -> Result<()> {
        if self.description.has_strides() {
            check_output_strides(&library_version()?, &layouts.output)?;
        }

        let complex = rocfft_array_type::rocfft_array_type_complex_interleaved;
        let real = rocfft_array_type::rocfft_array_type_real;
        let half_spectrum = rocfft_array_type::rocfft_array_type_hermitian_interleaved;
        let (input_type, output_type) = match self.description.kind {
            Kind::Forward | Kind::Inverse => (complex, complex),
            Kind::RealForward => (real, half_spectrum),
            Kind::RealInverse => (half_spectrum, real),
        };

        // Each list has a stride for each of the `rank` lengths, and then the distance between transforms.
        // `to_rocfft_axes` puts the fastest axis first and the batch last, and drops needless axes of length 1.
        let input = self.description.to_rocfft_axes(&layouts.input.strides);
        let output = self.description.to_rocfft_axes(&layouts.output.strides);
        let rank = input.len() - 1;
        // SAFETY: the handle is live, offsets may be null, and each array has more than `rank` strides.
        unsafe {
            // The two nulls are the offsets of the input and the output within their buffers.
            call!(rocfft::rocfft_plan_description_set_data_layout(
                self.handle.raw(),
                input_type,
                output_type,
                null(),
                null(),
                rank,
                input.as_ptr(),
                input[rank],
                rank,
                output.as_ptr(),
                output[rank],
            ))
        }
    }

    /// Creates the plan. If that may have failed for lack of memory, cached memory is freed and it is tried once more.
    pub fn finish(self, placement: rocfft_result_placement) -> Result<FftHandle<rocfft::rocfft_plan_t>> {
        // The whole attempt is repeated, since a failed one leaves a plan to destroy.
        match self.create_plan(placement) {
            Err(error) if prepare_library_retry(&error) => self.create_plan(placement),
            outcome => outcome,
        }
    }

    fn create_plan(&self, placement: rocfft_result_placement) -> Result<FftHandle<rocfft::rocfft_plan_t>> {
        let kind = match self.description.kind {
            Kind::Forward => rocfft_transform_type::rocfft_transform_type_complex_forward,
            Kind::Inverse => rocfft_transform_type::rocfft_transform_type_complex_inverse,
            Kind::RealForward => rocfft_transform_type::rocfft_transform_type_real_forward,
            Kind::RealInverse => rocfft_transform_type::rocfft_transform_type_real_inverse,
        };
        // The list has the `rank` lengths, and then the number of transforms.
        let shape = self.description.to_rocfft_axes(&self.description.shape);
        let rank = shape.len() - 1;

        let mut plan = null_mut();
        // `compiling` keeps other threads from loading a maths library meanwhile, which could deadlock with hipRTC.
        // SAFETY: the description is live, and `shape` has more than `rank` lengths.
        let outcome = crate::hip::loading::compiling(|| unsafe {
            // With `once`, `call!` does not retry when memory is short.
            call!(once rocfft::rocfft_plan_create(
                &raw mut plan,
                placement,
                kind,
                self.description.precision,
                rank,
                shape.as_ptr(),
                shape[rank],
                self.handle.raw(),
            ))
        });
        // After a GPU fault the destructor could abort, so `unless_faulted` then leaks the plan.
        // SAFETY: rocFFT hands over a plan even when it fails to complete it, and destroying null does nothing.
        let plan = unsafe { FftHandle::owned(plan, |plan| unless_faulted(|| rocfft::rocfft_plan_destroy(plan))) };
        outcome.map(|()| plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_releases_refuse_a_strided_volume() {
        // A batch of 4×5×8 volumes, with arbitrary padding: rows are 11 apart, planes 61, and volumes 4 × 61.
        let padded = |shape: [usize; 4]| DataLayout { shape: shape.into(), strides: vec![244, 61, 11, 1], len: 244 };
        // The last release before the fix refuses a padded 3-D output.
        let refusal = check_output_strides(&[1, 0, 31], &padded([1, 4, 5, 8])).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Unsupported);
        assert!(refusal.to_string().contains("REDROC_SKIP_CHECKS=1"), "{refusal}");
        // The first release with the fix accepts it.
        check_output_strides(&[1, 0, 32], &padded([1, 4, 5, 8])).unwrap();
        // With a length of 1 the transform is 2-D, which the old release gets right.
        check_output_strides(&[1, 0, 31], &padded([1, 1, 5, 8])).unwrap();
        // The old release also gets a 3-D output with no padding right.
        check_output_strides(&[1, 0, 31], &DataLayout::packed(&[2, 4, 5, 8])).unwrap();
    }
}
