//! Plans and runs Fourier transforms on one GPU, with rocFFT.
//!
//! [`Plan`] and [`InPlacePlan`] carry the element types, and check each buffer's length. Both wrap an [`UntypedPlan`],
//! which owns rocFFT's plan, and for each execution takes workspace from the stream's allocator and enqueues the
//! transform.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use redroc_sys::rocfft::{self, rocfft_result_placement as Placement};
use smallvec::SmallVec;

use super::Transform;
use super::layout::DataLayout;
use super::raw::{FftHandle, PlanBuilder};
use super::side::PerSide;
use super::transform::Description;
use crate::Result;
use crate::hip::library::check::named;
use crate::hip::library::{Span, StreamBound, create};
use crate::hip::{DevicePtr, DevicePtrMut, HipStream};

/// A transform from one buffer to another, bound to a stream. [`Transform::plan`] makes it.
///
/// It may be shared between threads, and dropped while its work is in flight.
#[derive(Debug)]
pub struct Plan<I, O> {
    untyped: UntypedPlan,
    elements: PhantomData<fn(I) -> O>,
}

/// A transform within one buffer of `I`, bound to a stream. [`Transform::plan_in_place`] makes it.
///
/// It may be shared between threads, and dropped while its work is in flight.
#[derive(Debug)]
pub struct InPlacePlan<I> {
    untyped: UntypedPlan,
    elements: PhantomData<fn(I)>,
}

impl<I: Pod, O: Pod> Transform<I, O> {
    /// Plans the transform from one buffer to another. This compiles kernels, which can take seconds.
    ///
    /// # Errors
    ///
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if there are not 1 to 3 lengths, if the scale is not
    ///   finite, if the strides are too few, too many or overlap, if the input or the output spans more than 2³¹ − 1
    ///   elements, or while the stream is capturing.
    /// - [`Unsupported`](crate::ErrorKind::Unsupported) where rocFFT would give wrong values: for a scale that the
    ///   element type cannot hold, for contiguous real rows of even length at odd offsets, and before ROCm 6.4 for a
    ///   3-D transform whose output is not packed.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable) if rocFFT is not installed, and
    ///   [`Other`](crate::ErrorKind::Other) if it finds no plan.
    pub fn plan(&self, stream: &Arc<HipStream>) -> Result<Plan<I, O>> {
        let untyped =
            named("plan", || UntypedPlan::new(stream, &self.description, Placement::rocfft_placement_notinplace))?;
        Ok(Plan { untyped, elements: PhantomData })
    }

    /// Plans the transform so that the output replaces the input. Strides given for either side serve both.
    ///
    /// Real rows of length `n` are padded to `2 * (n / 2 + 1)` elements, which the spectrum needs.
    /// Other strides must keep each real row where its spectrum is, and leave no gaps within it.
    ///
    /// # Errors
    ///
    /// As for [`plan`](Self::plan). Also [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the strides of the
    /// two sides disagree, or break that rule.
    pub fn plan_in_place(&self, stream: &Arc<HipStream>) -> Result<InPlacePlan<I>> {
        let untyped = named("plan_in_place", || {
            UntypedPlan::new(stream, &self.description, Placement::rocfft_placement_inplace)
        })?;
        Ok(InPlacePlan { untyped, elements: PhantomData })
    }
}

impl<I: Pod, O: Pod> Plan<I, O> {
    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.untyped.stream
    }

    /// The fewest elements that an input may have.
    pub fn input_len(&self) -> usize {
        self.untyped.layouts.input.len
    }

    /// The fewest elements that an output may have.
    pub fn output_len(&self) -> usize {
        self.untyped.layouts.output.len
    }

    /// The bytes of workspace that each execution borrows from the stream's allocator.
    pub fn workspace_bytes(&self) -> usize {
        self.untyped.workspace_bytes
    }

    /// Enqueues the transform. It leaves unspecified values in `input`.
    ///
    /// # Errors
    ///
    /// - [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a buffer is shorter than
    ///   [`input_len`](Self::input_len) or [`output_len`](Self::output_len), if the GPU cannot reach a buffer, or while
    ///   the stream is capturing.
    /// - [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the workspace cannot be allocated.
    /// - [`Other`](crate::ErrorKind::Other) if rocFFT fails to launch the transform.
    pub fn execute(&self, input: &mut impl DevicePtrMut<I>, output: &mut impl DevicePtrMut<O>) -> Result<()> {
        let input = input.as_view();
        let output = output.as_view();
        named("execute", || {
            self.untyped.layouts.input.check_buffer("input", input.len())?;
            self.untyped.layouts.output.check_buffer("output", output.len())?;
            // SAFETY: both are borrowed mutably, and were checked against their layouts.
            unsafe { self.untyped.execute(&[input.span(), output.span()], input.raw(), output.raw()) }
        })
    }
}

impl<I: Pod> InPlacePlan<I> {
    /// The stream that its work runs on.
    pub fn stream(&self) -> &Arc<HipStream> {
        &self.untyped.stream
    }

    /// The fewest elements that the buffer may have, with room for both input and output.
    pub fn data_len(&self) -> usize {
        self.untyped.layouts.input.len
    }

    /// The bytes of workspace that each execution borrows from the stream's allocator.
    pub fn workspace_bytes(&self) -> usize {
        self.untyped.workspace_bytes
    }

    /// Enqueues the transform. After a real transform, [`reinterpret`](crate::hip::HipSlice::reinterpret) views the
    /// output.
    ///
    /// # Errors
    ///
    /// As for [`Plan::execute`], with [`data_len`](Self::data_len) as the length that the buffer needs.
    pub fn execute(&self, data: &mut impl DevicePtrMut<I>) -> Result<()> {
        let data = data.as_view();
        named("execute", || {
            self.untyped.layouts.input.check_buffer("data", data.len())?;
            // SAFETY: `data` is borrowed mutably, and was checked against a layout that covers both sides.
            unsafe { self.untyped.execute(&[data.span()], data.raw(), data.raw()) }
        })
    }
}

/// A plan for one stream, in place or not, without its element types.
#[derive(Debug)]
struct UntypedPlan {
    stream: Arc<HipStream>,
    layouts: PerSide<DataLayout>,
    workspace_bytes: usize,
    /// `None` for an empty transform, which does nothing.
    handles: Option<StreamBound<Handles>>,
}

/// rocFFT's objects. [`StreamBound`] keeps them alive until the work that uses them is done.
#[derive(Debug)]
struct Handles {
    plan: FftHandle<rocfft::rocfft_plan_t>,
    /// The stream and the workspace of an execution. It is used only under the stream's lock.
    info: FftHandle<rocfft::rocfft_execution_info_t>,
}

impl UntypedPlan {
    fn new(stream: &Arc<HipStream>, description: &Description, placement: Placement) -> Result<Self> {
        description.check()?;
        // Each side's (input's and output's) shape and strides, and the `len` in elements that its buffer needs.
        let layouts = match placement {
            Placement::rocfft_placement_inplace => DataLayout::in_place(description),
            _ => DataLayout::out_of_place(description),
        }?;
        if layouts.input.len == 0 {
            return Ok(Self { stream: stream.clone(), layouts, workspace_bytes: 0, handles: None });
        }

        // Planning allocates, which would spoil a capture, so this empty call refuses a stream that is capturing. The
        // planning itself is too slow to do under the stream's lock.
        stream.submit_without_owner(&[], || Ok(()))?;
        let builder = PlanBuilder::new(stream.context(), description)?;
        builder.set_layouts(&layouts)?;
        let plan = builder.finish(placement)?;

        // `get!` checks the C function's status, and returns what it writes through the argument between the bars.
        // SAFETY: the plan is live.
        let workspace_bytes = unsafe { get!(|bytes| rocfft::rocfft_plan_get_work_buffer_size(plan.raw(), bytes)) }?;
        // `create!` calls the C constructor, and pairs the new object with the destructor to run on drop.
        // SAFETY: the call writes only the new handle, which nothing else owns.
        let info = unsafe { create!(rocfft::rocfft_execution_info_create(), rocfft_execution_info_destroy) }?;
        // SAFETY: `info` is live, and the stream is kept for as long as the plan can be executed.
        unsafe { call!(rocfft::rocfft_execution_info_set_stream(info.raw(), stream.as_raw().cast())) }?;
        let handles = Some(StreamBound::new(Handles { plan, info }, stream.clone()));
        Ok(Self { stream: stream.clone(), layouts, workspace_bytes, handles })
    }

    /// Enqueues the transform from `input` to `output`, which are equal for a plan in place.
    ///
    /// # Safety
    ///
    /// The pointers must be the starts of `buffers`, which may be written and suit the layouts.
    unsafe fn execute(&self, buffers: &[Span], mut input: *mut c_void, mut output: *mut c_void) -> Result<()> {
        let Some(handles) = &self.handles else { return Ok(()) };
        let plan = handles.state().plan.raw();
        let info = handles.state().info.raw();

        // Without a workspace from the caller, rocFFT would allocate its own, and wait for the GPU to free it.
        let bytes = self.workspace_bytes;
        let workspace = if bytes > 0 { Some(self.stream.uninitialised::<u8>(bytes)?) } else { None };
        let workspace = workspace.as_ref().map(DevicePtr::as_view);

        let workspace_span = workspace.map(|view| view.span());
        // Up to three buffers: the input, the output and the workspace.
        let buffers: SmallVec<[_; 3]> = buffers.iter().copied().chain(workspace_span).collect();
        // `submit` locks the stream, orders the call after earlier work on `buffers`, and keeps the plan alive until
        // the GPU is done. It fails during a graph capture.
        handles.submit(&buffers, |_| {
            if let Some(workspace) = workspace {
                // SAFETY: the stream's lock guards `info`, and the buffer has that many bytes.
                unsafe { call!(rocfft::rocfft_execution_info_set_work_buffer(info, workspace.raw(), bytes)) }?;
            }
            // With `once`, `call!` does not retry when memory is short.
            // SAFETY: rocFFT takes an array of pointers for each side. Interleaved data needs only one,
            // and the caller vouches for both.
            unsafe { call!(once rocfft::rocfft_execute(plan, &raw mut input, &raw mut output, info)) }
        })
    }
}
