//! rocFFT's set-up, statuses and plan handles.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use parking_lot::Mutex;
use redroc_sys::rocfft::{self, rocfft_array_type, rocfft_result_placement, rocfft_status, rocfft_transform_type};

use super::layout::Layout;
use super::transform::{Description, Kind};
use crate::hip::HipContext;
use crate::hip::call::Status;
use crate::hip::library::{create, prepare_library_retry, unless_faulted};
use crate::{Error, ErrorKind, Result};

pub(super) type Handle<T> = crate::hip::handle::Handle<T, rocfft_status>;

impl Status for rocfft_status {
    #[inline]
    fn is_success(self) -> bool {
        self == Self::rocfft_status_success
    }

    #[cold]
    fn error(self, call: &str) -> Error {
        let (kind, advice) = match self {
            Self::rocfft_status_failure => (ErrorKind::Other, "ROCFFT_LAYER=1 makes rocFFT print the cause"),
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

/// The first three numbers of the library's version.
fn release() -> Result<Vec<u32>> {
    let mut text = [0u8; 128];
    // SAFETY: the buffer has that many bytes.
    unsafe { call!(rocfft::rocfft_get_version_string(text.as_mut_ptr().cast(), text.len())) }?;
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    Ok(text.split('.').take(3).map_while(|number| number.parse().ok()).collect())
}

/// Refuses the transforms that rocFFT's change log says were wrong before 1.0.32.
fn check_output_strides(release: &[u32], output: &Layout) -> Result<()> {
    const CORRECTED: [u32; 3] = [1, 0, 32];
    let packed = Layout::packed(&output.shape);
    let lengths = || (1..output.shape.len()).filter(|&axis| output.shape[axis] > 1);
    if release < &CORRECTED[..]
        && lengths().count() == 3
        && lengths().any(|axis| output.strides[axis] != packed.strides[axis])
    {
        let message = "rocFFT before 1.0.32 gives wrong values for some 3-D transforms with `output_strides`; \
                       pack the output, or use ROCm 6.4 or later";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// A plan in the making, for a transform that has been checked and is not empty.
pub(super) struct Draft<'a> {
    description: &'a Description,
    pub handle: Handle<rocfft::rocfft_plan_description_t>,
}

impl<'a> Draft<'a> {
    /// Makes the GPU current, as it must still be at [`finish`](Self::finish).
    pub fn new(context: &HipContext, description: &'a Description) -> Result<Self> {
        context.bind_to_thread()?;
        set_up()?;
        // SAFETY: the only argument is the place of the handle, which is new.
        let handle = unsafe { create!(rocfft::rocfft_plan_description_create(), rocfft_plan_description_destroy) }?;
        // SAFETY: the handle is live.
        unsafe { call!(rocfft::rocfft_plan_description_set_scale_factor(handle.raw(), description.scale)) }?;
        Ok(Self { description, handle })
    }

    pub fn set_layouts(&self, layouts: &[Layout; 2]) -> Result<()> {
        if self.description.strides.iter().any(Option::is_some) {
            check_output_strides(&release()?, &layouts[1])?;
        }
        let complex = rocfft_array_type::rocfft_array_type_complex_interleaved;
        let real = rocfft_array_type::rocfft_array_type_real;
        let half_spectrum = rocfft_array_type::rocfft_array_type_hermitian_interleaved;
        let (from, to) = match self.description.kind {
            Kind::Forward | Kind::Inverse => (complex, complex),
            Kind::RealForward => (real, half_spectrum),
            Kind::RealInverse => (half_spectrum, real),
        };
        let [input, output] = layouts.each_ref().map(|layout| self.description.reorder(layout.strides.clone()));
        let rank = input.len() - 1;
        // SAFETY: the handle is live, offsets may be null, and each array has more than `rank` strides.
        unsafe {
            call!(rocfft::rocfft_plan_description_set_data_layout(
                self.handle.raw(),
                from,
                to,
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

    pub fn finish(self, placement: rocfft_result_placement) -> Result<Handle<rocfft::rocfft_plan_t>> {
        // The whole attempt is repeated, since a failed one leaves a plan to destroy.
        match self.create_plan(placement) {
            Err(error) if prepare_library_retry(&error) => self.create_plan(placement),
            outcome => outcome,
        }
    }

    fn create_plan(&self, placement: rocfft_result_placement) -> Result<Handle<rocfft::rocfft_plan_t>> {
        let kind = match self.description.kind {
            Kind::Forward => rocfft_transform_type::rocfft_transform_type_complex_forward,
            Kind::Inverse => rocfft_transform_type::rocfft_transform_type_complex_inverse,
            Kind::RealForward => rocfft_transform_type::rocfft_transform_type_real_forward,
            Kind::RealInverse => rocfft_transform_type::rocfft_transform_type_real_inverse,
        };
        let shape = self.description.reorder(self.description.shape.clone());
        let rank = shape.len() - 1;
        let mut plan = null_mut();
        // SAFETY: the description is live, and `shape` has more than `rank` lengths.
        let outcome = crate::hip::loading::compiling(|| unsafe {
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
        // SAFETY: rocFFT hands over a plan even when it fails to complete it, and destroying null does nothing.
        let plan = unsafe { Handle::owned(plan, |plan| unless_faulted(|| rocfft::rocfft_plan_destroy(plan))) };
        outcome.map(|()| plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_old_releases_refuse_a_strided_volume() {
        let padded = |shape: [usize; 4]| Layout { shape: shape.into(), strides: vec![244, 61, 11, 1], len: 244 };
        let refusal = check_output_strides(&[1, 0, 31], &padded([1, 4, 5, 8])).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Unsupported);
        check_output_strides(&[1, 0, 32], &padded([1, 4, 5, 8])).unwrap();
        check_output_strides(&[1, 0, 31], &padded([1, 1, 5, 8])).unwrap();
        check_output_strides(&[1, 0, 31], &Layout::packed(&[2, 4, 5, 8])).unwrap();
    }
}
