//! rocFFT's set-up, statuses and plan handles.

use std::ptr::{null, null_mut};

use parking_lot::Mutex;
use redroc_sys::rocfft::{self, rocfft_array_type, rocfft_result_placement, rocfft_status, rocfft_transform_type};

use super::layout::Layout;
use super::transform::{Description, Kind};
use crate::hip::HipContext;
use crate::hip::call::Status;
use crate::hip::library::{create, unless_faulted};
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
        let (complex, real, half_spectrum) = (
            rocfft_array_type::rocfft_array_type_complex_interleaved,
            rocfft_array_type::rocfft_array_type_real,
            rocfft_array_type::rocfft_array_type_hermitian_interleaved,
        );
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
        let kind = match self.description.kind {
            Kind::Forward => rocfft_transform_type::rocfft_transform_type_complex_forward,
            Kind::Inverse => rocfft_transform_type::rocfft_transform_type_complex_inverse,
            Kind::RealForward => rocfft_transform_type::rocfft_transform_type_real_forward,
            Kind::RealInverse => rocfft_transform_type::rocfft_transform_type_real_inverse,
        };
        let shape = self.description.reorder(self.description.shape.clone());
        let (rank, mut plan) = (shape.len() - 1, null_mut());
        // SAFETY: the description is live, and `shape` has more than `rank` lengths.
        let outcome = crate::hip::loading::compiling(|| unsafe {
            call!(rocfft::rocfft_plan_create(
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
