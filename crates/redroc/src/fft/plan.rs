//! Plans that run on one GPU.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use redroc_sys::rocfft::{self, rocfft_result_placement as Placement};
use smallvec::SmallVec;

use super::Transform;
use super::layout::Layout;
use super::raw::{Draft, Handle};
use super::transform::Description;
use crate::Result;
use crate::hip::library::check::named;
use crate::hip::library::{Bound, Span, create};
use crate::hip::{DevicePtr, DevicePtrMut, HipStream};

/// A transform from one buffer to another, bound to a stream. [`Transform::plan`] makes it.
///
/// It may be shared between threads, and dropped while its work is in flight.
#[derive(Debug)]
pub struct Plan<I, O> {
    core: Core,
    elements: PhantomData<fn(I) -> O>,
}

/// A transform within one buffer of `I`, bound to a stream. [`Transform::plan_in_place`] makes it.
///
/// It may be shared between threads, and dropped while its work is in flight.
#[derive(Debug)]
pub struct InPlacePlan<I> {
    core: Core,
    elements: PhantomData<fn(I)>,
}

impl<I: Pod, O: Pod> Transform<I, O> {
    /// Plans it from one buffer to another.
    pub fn plan(&self, stream: &Arc<HipStream>) -> Result<Plan<I, O>> {
        let core = named("plan", || Core::new(stream, &self.description, Placement::rocfft_placement_notinplace))?;
        Ok(Plan { core, elements: PhantomData })
    }

    /// Plans it so that the output replaces the input. Strides given for either side serve both.
    ///
    /// Real rows of length `n` are padded to `2 * (n / 2 + 1)` elements, which the spectrum needs.
    /// Other strides must keep each real row where its spectrum is, and leave no gaps within it.
    pub fn plan_in_place(&self, stream: &Arc<HipStream>) -> Result<InPlacePlan<I>> {
        let core =
            named("plan_in_place", || Core::new(stream, &self.description, Placement::rocfft_placement_inplace))?;
        Ok(InPlacePlan { core, elements: PhantomData })
    }
}

impl<I: Pod, O: Pod> Plan<I, O> {
    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.core.stream
    }

    /// The fewest elements that an input may have.
    pub fn input_len(&self) -> usize {
        self.core.layouts[0].len
    }

    /// The fewest elements that an output may have.
    pub fn output_len(&self) -> usize {
        self.core.layouts[1].len
    }

    /// The bytes of workspace that each execution borrows from the stream's allocator.
    pub fn workspace_bytes(&self) -> usize {
        self.core.workspace_bytes
    }

    /// Enqueues the transform. It leaves unspecified values in `input`.
    pub fn execute(&self, input: &mut impl DevicePtrMut<I>, output: &mut impl DevicePtrMut<O>) -> Result<()> {
        let input = input.as_view();
        let output = output.as_view();
        named("execute", || {
            self.core.layouts[0].check_buffer("input", input.len())?;
            self.core.layouts[1].check_buffer("output", output.len())?;
            // SAFETY: both are borrowed mutably, and were checked against their layouts.
            unsafe { self.core.execute(&[input.span(), output.span()], input.raw(), output.raw()) }
        })
    }
}

impl<I: Pod> InPlacePlan<I> {
    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.core.stream
    }

    /// The fewest elements that the buffer may have, with room for both input and output.
    pub fn data_len(&self) -> usize {
        self.core.layouts[0].len
    }

    /// The bytes of workspace that each execution borrows from the stream's allocator.
    pub fn workspace_bytes(&self) -> usize {
        self.core.workspace_bytes
    }

    /// Enqueues the transform. After a real one, [`reinterpret`](crate::hip::HipSlice::reinterpret) views the output.
    pub fn execute(&self, data: &mut impl DevicePtrMut<I>) -> Result<()> {
        let data = data.as_view();
        named("execute", || {
            self.core.layouts[0].check_buffer("data", data.len())?;
            // SAFETY: it is borrowed mutably, and was checked against a layout that covers both sides.
            unsafe { self.core.execute(&[data.span()], data.raw(), data.raw()) }
        })
    }
}

#[derive(Debug)]
struct Core {
    stream: Arc<HipStream>,
    layouts: [Layout; 2],
    workspace_bytes: usize,
    /// An empty transform has none.
    handles: Option<Bound<Handles>>,
}

#[derive(Debug)]
struct Handles {
    plan: Handle<rocfft::rocfft_plan_t>,
    /// Used only under the stream's lock.
    info: Handle<rocfft::rocfft_execution_info_t>,
}

impl Core {
    fn new(stream: &Arc<HipStream>, description: &Description, placement: Placement) -> Result<Self> {
        description.check()?;
        let layouts = match placement {
            Placement::rocfft_placement_inplace => Layout::in_place(description),
            _ => Layout::apart(description),
        }?;
        if layouts[0].len == 0 {
            return Ok(Self { stream: stream.clone(), layouts, workspace_bytes: 0, handles: None });
        }

        // Planning allocates, which would spoil a capture. It is too slow to do under the stream's lock.
        stream.exclusively(&[], || Ok(()))?;
        let draft = Draft::new(stream.context(), description)?;
        draft.set_layouts(&layouts)?;
        let plan = draft.finish(placement)?;
        // SAFETY: the plan is live.
        let workspace_bytes = unsafe { get!(|bytes| rocfft::rocfft_plan_get_work_buffer_size(plan.raw(), bytes)) }?;
        // SAFETY: the only argument is the place of the handle, which is new.
        let info = unsafe { create!(rocfft::rocfft_execution_info_create(), rocfft_execution_info_destroy) }?;
        // SAFETY: both are live, and the stream is kept for as long as the plan can be executed.
        unsafe { call!(rocfft::rocfft_execution_info_set_stream(info.raw(), stream.as_raw().cast())) }?;
        let handles = Some(Bound::new(Handles { plan, info }, stream.clone()));
        Ok(Self { stream: stream.clone(), layouts, workspace_bytes, handles })
    }

    /// # Safety
    ///
    /// The pointers must be the starts of `buffers`, which may be written and suit the layouts.
    unsafe fn execute(&self, buffers: &[Span], mut input: *mut c_void, mut output: *mut c_void) -> Result<()> {
        let Some(handles) = &self.handles else { return Ok(()) };
        let plan = handles.state().plan.raw();
        let info = handles.state().info.raw();
        let bytes = self.workspace_bytes;
        // Left to itself, rocFFT would allocate one and wait for the GPU to free it.
        let work = (bytes > 0).then(|| self.stream.uninitialised::<u8>(bytes)).transpose()?;
        let work = work.as_ref().map(DevicePtr::as_view);
        let buffers: SmallVec<[_; 3]> = buffers.iter().copied().chain(work.map(|work| work.span())).collect();
        handles.submit(&buffers, |_| {
            if let Some(work) = work {
                // SAFETY: the stream's lock guards `info`, and the buffer has that many bytes.
                unsafe { call!(rocfft::rocfft_execution_info_set_work_buffer(info, work.raw(), bytes)) }?;
            }
            // SAFETY: interleaved data takes one pointer a side, and the caller vouches for them.
            unsafe { call!(once rocfft::rocfft_execute(plan, &raw mut input, &raw mut output, info)) }
        })
    }
}
